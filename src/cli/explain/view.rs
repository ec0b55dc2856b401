//! The API server as the controllers' code is shown it: read-only, and as it would be after a change.

use std::collections::BTreeMap;
use std::sync::Arc;

use hyper::{Method, Request, Response, StatusCode};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::client::Body;
use kube::{Api, Client};
use serde_json::{Value, json};
use tower::BoxError;

use crate::api::capi;
use crate::objects::ApiError;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/";

pub struct View {
    pub real: Client,
    /// Objects that would be new or changed, by `key`.
    pub changed: BTreeMap<String, Value>,
    /// Whether Secrets are to seem absent.
    pub secrets_forbidden: bool,
}

/// An object's path without its version. A file may name another than the controllers ask for.
pub fn key(path: &str) -> String {
    let mut parts: Vec<_> = path.split('/').collect();
    // A Cluster's versions differ in what is read of it.
    if let ["", "apis", group, version, ..] = &mut parts[..]
        && *group != capi::GROUP
    {
        *version = "";
    }
    parts.join("/")
}

/// Whether the user may not read the namespace's Secrets.
pub async fn forbids_secrets(client: &Client, namespace: &str) -> Result<bool, ApiError> {
    let list = Api::<Secret>::namespaced(client.clone(), namespace)
        .list_metadata(&ListParams::default().limit(1))
        .await;
    match list.map_err(|cause| ApiError::new("list Secrets".into(), cause)) {
        Err(error) if !error.is_forbidden() => Err(error),
        answer => Ok(answer.is_err()),
    }
}

impl View {
    pub fn client(self) -> Client {
        let view = Arc::new(self);
        let service = tower::service_fn(move |request| {
            let view = view.clone();
            async move { view.answer(request).await }
        });
        Client::new(service, "default")
    }

    async fn answer(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let path = request.uri().path().to_string();
        if request.method() != Method::GET {
            return failure(
                StatusCode::METHOD_NOT_ALLOWED,
                "MethodNotAllowed",
                "quorate explain writes nothing",
            );
        }
        if let Some(object) = self.changed.get(&key(&path)) {
            return reply(StatusCode::OK, object);
        }
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "api", "v1", "namespaces", _, "secrets"] if self.secrets_forbidden => {
                return reply(StatusCode::OK, &json!({"metadata": {}, "items": []}));
            }
            ["", "api", "v1", "namespaces", _, "secrets", _] if self.secrets_forbidden => {
                return failure(StatusCode::NOT_FOUND, "NotFound", "it cannot be read");
            }
            _ => {}
        }
        let response = self.real.send(request).await?;
        if response.status() == StatusCode::OK && path.ends_with("/etcdrestores") {
            let mut list = serde_json::from_slice(&response.into_body().collect_bytes().await?)?;
            apply_to_list(&self.changed, &path, &mut list);
            return reply(StatusCode::OK, &list);
        }
        if response.status() != StatusCode::FORBIDDEN {
            return Ok(response);
        }
        if let Some((plural, group)) = path
            .strip_prefix(CRDS)
            .and_then(|name| name.split_once('.'))
        {
            return self.crd(plural, group).await;
        }
        // The controllers would take it that the manager lacks the right, and conclude something from that.
        let status: Value = serde_json::from_slice(&response.into_body().collect_bytes().await?)
            .unwrap_or_default();
        failure(
            StatusCode::FAILED_DEPENDENCY,
            "",
            status["message"].as_str().unwrap_or("it is forbidden"),
        )
    }

    /// Few users may read CRDs. The controllers want only a kind's versions from one, and anyone may ask for those.
    async fn crd(&self, plural: &str, group: &str) -> Result<Response<Body>, BoxError> {
        let known = self
            .real
            .list_api_groups()
            .await?
            .groups
            .into_iter()
            .find(|known| known.name == group);
        let mut served = Vec::new();
        // Providers share groups, and each has versions of its own.
        for version in known.into_iter().flat_map(|group| group.versions) {
            let kinds = self
                .real
                .list_api_group_resources(&version.group_version)
                .await?
                .resources;
            if kinds.iter().any(|kind| kind.name == plural) {
                served.push(version.version);
            }
        }
        if served.is_empty() {
            return failure(StatusCode::NOT_FOUND, "NotFound", "there is no such kind");
        }
        reply(
            StatusCode::OK,
            &json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": served.join("_")}}}),
        )
    }
}

/// Puts the new and changed objects into the list at `path`. The controllers find EtcdRestores by
/// listing them all, and every other object that a file can change by its name.
fn apply_to_list(changed: &BTreeMap<String, Value>, path: &str, list: &mut Value) {
    let Some(items) = list["items"].as_array_mut() else {
        return;
    };
    let prefix = format!("{}/", key(path));
    for (key, object) in changed {
        if let Some(name) = key.strip_prefix(&prefix) {
            items.retain(|item| item["metadata"]["name"] != name);
            items.push(object.clone());
        }
    }
}

fn reply(status: StatusCode, body: &Value) -> Result<Response<Body>, BoxError> {
    Ok(Response::builder()
        .status(status)
        .body(body.to_string().into_bytes().into())?)
}

fn failure(status: StatusCode, reason: &str, message: &str) -> Result<Response<Body>, BoxError> {
    reply(
        status,
        &json!({"status": "Failure", "code": status.as_u16(), "reason": reason, "message": message}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_the_files_objects_of_its_own_namespace() {
        let path =
            |namespace: &str| format!("/apis/a.example/v1/namespaces/{namespace}/etcdrestores");
        let object = |name: &str, spec: &str| json!({"metadata": {"name": name}, "spec": spec});
        let mut changed = BTreeMap::new();
        for (namespace, name) in [("one", "b"), ("one", "c"), ("two", "d")] {
            changed.insert(
                key(&format!("{}/{name}", path(namespace))),
                object(name, "new"),
            );
        }
        let mut list = json!({"items": [object("a", "old"), object("b", "old")]});
        apply_to_list(&changed, &path("one"), &mut list);
        assert_eq!(
            list["items"],
            json!([object("a", "old"), object("b", "new"), object("c", "new")])
        );
    }
}
