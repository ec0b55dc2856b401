//! What a pass would find of an EtcdadmCluster.

use kube::ResourceExt;

use super::{no_cluster, observe, plan, status, validation};
use crate::api::capi::Cluster;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::{names, non_blank};
use crate::cloudinit;
use crate::controllers::explain::{self, Assessment, Explanation, Finding, Observer};
use crate::controllers::{Error, etcdadm_config, secret_values};
use crate::engine::membership;
use crate::etcd::client::Dialler;

/// Looks at an EtcdadmCluster, which may differ from the stored one.
pub async fn explain(
    object: EtcdadmCluster,
    observer: &Observer<'_>,
) -> Result<Explanation, Error> {
    observer
        .explain(
            &object,
            |object, cluster, _| cluster.ok_or_else(|| no_cluster(object)),
            |cluster| assess(object.clone(), cluster, observer),
        )
        .await
}

async fn assess(
    mut object: EtcdadmCluster,
    cluster: Cluster,
    observer: &Observer<'_>,
) -> Result<Finding, Error> {
    let now = observer.now;
    if observer.secrets_forbidden {
        name_version(&mut object, observer).await?;
    }
    let dialler = Dialler::default();
    let mut observed =
        match observe::observe(&object, cluster, &observer.machines, &dialler, now).await? {
            Ok(observed) => observed,
            Err(cause) => return Ok(Finding::Idle(cause)),
        };
    let reported = object.status.clone().unwrap_or_default();
    let restores = observer.preview_restores(
        &observed.group,
        &reported.members,
        object.spec.backup.is_some(),
    );
    let conditions = match observer.limitation(&observed.group.etcd, &reported.members) {
        None => {
            let plan = plan::plan(&observed, membership::plan, now);
            Ok(status::status(&observed, &plan, None, now).conditions)
        }
        Some(limitation) => {
            let wanted = observed
                .validated
                .as_ref()
                .ok()
                .map(|validated| (&validated.settings.version, validation::CONFIG_FIELD));
            observer.use_reported(&mut observed.group, &reported.members, wanted);
            observed.group.etcd.membership.clients = observed.etcd_clients();
            Err(limitation)
        }
    };
    let caveats = validation::caveats(&object, observed.validated.as_ref().ok());
    let mut assessment = Assessment::new(
        &observed.group,
        conditions,
        &reported.conditions,
        caveats,
        observer,
    );
    if let Ok(Some(start)) = &mut assessment.start {
        start.sets_endpoints = observed.is_listed();
    }
    assessment.restores = restores;
    if let Ok(spec) = &observed.validated
        && !observer.secrets_forbidden
    {
        // The manager finds this only as it makes a host's bootstrap data.
        let extras = &spec.settings.extras;
        let values = secret_values(observer.machines.namespace, extras).await?;
        if let Err(error) = cloudinit::check(extras, &values) {
            let remark = format!("No host can be made or updated while {error}.");
            assessment.remarks.push(remark);
        }
    }
    Ok(Finding::Active(Box::new(assessment)))
}

/// A spec that names no version means the one in the record, which is a Secret. That is the oldest that runs, with the
/// suffix that it was installed under.
async fn name_version(object: &mut EtcdadmCluster, observer: &Observer<'_>) -> Result<(), Error> {
    let members = object
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.members);
    let Some(running) = explain::versions(members).into_iter().min() else {
        return Ok(());
    };
    let name = object.name_any();
    let configs = observer.machines.namespace.objects::<EtcdadmConfig>();
    let configs = configs
        .list(&[(names::ETCD_CLUSTER_LABEL, Some(&name))])
        .await?;
    let mut installed = configs
        .iter()
        .filter_map(|config| Some(etcdadm_config::settings(config).ok()?.version));
    let version = installed
        .find(|version| version.number() == running.number())
        .unwrap_or(running);
    let config = object.spec.etcdadm_config_spec.get_or_insert_default();
    if non_blank(&config.version).is_none() {
        config.version = Some(version.to_string());
    }
    Ok(())
}
