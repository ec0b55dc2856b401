//! Every request to a Karmada's API.

use std::time::Duration;

use futures::future::try_join_all;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::manifests::{
    CRD, FINGERPRINT_ANNOTATION, Kind, LABEL, Manifest, OTHER_KINDS, RBAC_KINDS,
};
use crate::workload::node_list::{Access, WorkloadError};
use crate::workload::{Workload, api};

const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Quorate's objects in the Karmada's API. CRDs have only their metadata.
pub type KarmadaObjects = Vec<(Kind, DynamicObject)>;

/// A client for the hosted API of one Karmada.
pub struct ApiClient<'a> {
    pub workload: &'a Workload,
    pub access: &'a Access,
}

impl ApiClient<'_> {
    pub async fn list_objects(&self) -> Result<KarmadaObjects, WorkloadError> {
        self.workload
            .call(self.access, LIST_TIMEOUT, list_all)
            .await
    }

    /// Creates or patches an object. For a CRD, `spec` is the spec from the archive.
    pub async fn put(
        &self,
        manifest: &Manifest,
        spec: Option<&Value>,
    ) -> Result<(), WorkloadError> {
        self.workload
            .call(self.access, WRITE_TIMEOUT, |client| {
                put(client, manifest, spec)
            })
            .await
    }

    pub async fn delete(&self, (kind, live): &(Kind, DynamicObject)) -> Result<(), WorkloadError> {
        let delete = |client| async {
            let api = api(client, kind.0, kind.1, live.namespace().as_deref());
            api.delete_opt(&live.name_any(), &DeleteParams::default())
                .await
                .map(drop)
        };
        self.workload.call(self.access, WRITE_TIMEOUT, delete).await
    }
}

async fn list_all(client: Client) -> Result<KarmadaObjects, kube::Error> {
    let mut lists = Vec::new();
    for kind in RBAC_KINDS.into_iter().chain(OTHER_KINDS) {
        lists.push(list(client.clone(), kind));
    }
    Ok(try_join_all(lists).await?.concat())
}

async fn list(client: Client, kind: Kind) -> Result<KarmadaObjects, kube::Error> {
    let api = api(client, kind.0, kind.1, None);
    let ours = ListParams::default().labels(LABEL);
    if kind != CRD {
        return Ok(api
            .list(&ours)
            .await?
            .into_iter()
            .map(|live| (kind, live))
            .collect());
    }
    let mut objects = Vec::new();
    for live in api.list_metadata(&ours).await? {
        let object = DynamicObject {
            types: None,
            metadata: live.metadata,
            data: Value::Null,
        };
        objects.push((kind, object));
    }
    Ok(objects)
}

async fn put(client: Client, manifest: &Manifest, spec: Option<&Value>) -> Result<(), kube::Error> {
    let api = api(client, manifest.kind.0, manifest.kind.1, manifest.namespace);
    let name = &manifest.name;
    let mut object =
        json!({"apiVersion": manifest.kind.0, "kind": manifest.kind.1, "metadata": {"name": name}});
    if let Some(spec) = spec {
        object["spec"] = spec.clone();
    }
    let field_manager = Some("quorate".to_string());
    let params = PatchParams {
        field_manager: field_manager.clone(),
        ..PatchParams::default()
    };
    json_patch::merge(&mut object, &manifest.body);
    let live = match api.get_metadata_opt(name).await? {
        Some(_) => api.patch(name, &params, &Patch::Merge(object)).await?,
        None => {
            let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
            api.create(
                &PostParams {
                    field_manager,
                    ..PostParams::default()
                },
                &object,
            )
            .await?
        }
    };
    if !manifest.is_met_by(&live) {
        let fingerprint = json!({"metadata": {"annotations": {FINGERPRINT_ANNOTATION: manifest.fingerprint(&live)}}});
        api.patch_metadata(name, &params, &Patch::Merge(fingerprint))
            .await?;
    }
    Ok(())
}
