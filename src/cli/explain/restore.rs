//! `quorate explain -f` for the EtcdRestores in the file.

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Client, Resource, ResourceExt};
use serde::Deserialize;

use super::report::Report;
use super::{NamespaceView, convert, losses, take_dedicated_etcd};
use crate::api::backup::Backup;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::reason::Reason;
use crate::api::restore::{EtcdRestore, SnapshotSource};
use crate::cli::dry_run::Applied;
use crate::cli::lookup::{self, Kind, Name};
use crate::cli::{CommandError, connection};
use crate::controllers::control_plane::external_etcd::EtcdTopology;
use crate::members::observe::locate;
use crate::objects::Namespace;

/// The reasons for which the manager would fail as this machine does.
const LASTING: [Reason; 4] = [
    Reason::ChangesMissing,
    Reason::SnapshotNotFound,
    Reason::AmbiguousSnapshot,
    Reason::WrongKey,
];

pub fn is_restore(group: &str, kind: &str) -> bool {
    group == EtcdRestore::group(&()) && kind == EtcdRestore::kind(&())
}

fn cluster_name(restore: &DynamicObject) -> &str {
    restore.data["spec"]["clusterName"]
        .as_str()
        .unwrap_or_default()
}

/// Returns the file's EtcdRestores that `name` refers to, by their own name or their Cluster's.
pub fn select<'a>(applied: &'a [Applied], name: &Name) -> Vec<&'a DynamicObject> {
    let mut restores = Vec::new();
    for change in applied {
        let object = &change.after;
        let is_selected = match name {
            Name::Any => true,
            Name::Bare(name) => object.name_any() == *name || cluster_name(object) == name,
            Name::Cluster(name) => cluster_name(object) == name,
            Name::Object(..) => false,
        };
        if is_selected && is_restore(&change.resource.group, &change.resource.kind) {
            restores.push(object);
        }
    }
    restores
}

/// Prints what the restore would do once the objects are applied. Returns whether it would go ahead.
pub async fn explain(
    client: &Client,
    restore: &DynamicObject,
    applied: &[Applied],
) -> Result<bool, CommandError> {
    let name = restore.name_any();
    let namespace = restore.namespace().unwrap_or_default();
    let cluster = cluster_name(restore);
    let mut report = Report::new(format!("EtcdRestore {name}"));
    let view = NamespaceView::new(client, &namespace, applied).await?;
    for (kind, object) in objects_of_cluster(client, &namespace, cluster, applied).await? {
        let mut explanation = view.explain_object(kind, &object, Some(&object)).await;
        if let Some(mut etcd) = take_dedicated_etcd(&mut explanation) {
            etcd.metadata.namespace = Some(namespace.clone());
            let etcd = convert(&etcd).map_err(std::io::Error::from)?;
            explanation = view.explain_object(Kind::EtcdadmCluster, &etcd, None).await;
        } else if !runs_etcd(kind, &object) {
            continue;
        }
        if report.explain_restore(&name, explanation) {
            let namespace = connection::namespace(client.clone(), namespace);
            explain_losses(&mut report, &namespace, restore, &object).await?;
        }
        return Ok(report.print()?);
    }
    report.fail(format_args!(
        "It would wait, since Cluster {cluster} has no etcd that Quorate runs."
    ));
    Ok(report.print()?)
}

/// Says which writes the restore would undo. Only the store tells that, and this machine may not reach it.
async fn explain_losses(
    report: &mut Report,
    namespace: &Namespace,
    restore: &DynamicObject,
    owner: &DynamicObject,
) -> Result<(), CommandError> {
    let source = SnapshotSource::deserialize(&restore.data["spec"]["source"]["snapshot"]);
    let Ok(source) = source else {
        return Ok(());
    };
    let backup = Backup::deserialize(&owner.data["spec"]["backup"]).ok();
    let located = locate(namespace, &source, Timestamp::now(), backup.as_ref()).await?;
    let unknown = "Every write since then would be lost. Which those are cannot be told from here";
    let Some((store, selector)) = located.ok().filter(|(store, _)| store.s3.is_some()) else {
        report.say(format_args!("{unknown}; see quorate snapshot changes."));
        return Ok(());
    };
    match losses::describe(namespace, &store, selector).await {
        Ok(lines) => lines.iter().for_each(|line| report.say(line)),
        Err(error) if LASTING.contains(&error.reason()) => {
            report.fail(format_args!("The store cannot give that: {error}."));
        }
        Err(error) => report.say(format_args!("{unknown}, since {error}.")),
    }
    Ok(())
}

/// Returns Quorate's objects of a Cluster as they would be. A control plane comes first, since it may
/// change its EtcdadmCluster.
async fn objects_of_cluster(
    client: &Client,
    namespace: &str,
    cluster: &str,
    applied: &[Applied],
) -> Result<Vec<(Kind, DynamicObject)>, CommandError> {
    let name = Name::Cluster(cluster.into());
    let mut objects = lookup::list(client, Some(namespace), &name).await?.objects;
    for change in applied {
        let object = &change.after;
        if let Some(kind) = Kind::of(&change.resource.group, &change.resource.kind)
            && object.metadata.namespace.as_deref() == Some(namespace)
            && name.matches(kind, object)
        {
            objects
                .retain(|(other, stored)| *other != kind || stored.name_any() != object.name_any());
            objects.push((kind, object.clone()));
        }
    }
    objects.sort_by_key(|(kind, _)| *kind);
    Ok(objects)
}

/// Whether the object's own hosts run etcd. Those of a control plane do unless it names another etcd.
/// An object that cannot be read counts too, so that the report says why it cannot.
fn runs_etcd(kind: Kind, object: &DynamicObject) -> bool {
    match kind {
        Kind::EtcdadmCluster => true,
        Kind::QuorateControlPlane => match convert::<QuorateControlPlane>(object) {
            Ok(control_plane) => EtcdTopology::of(&control_plane) == EtcdTopology::Stacked,
            Err(_) => true,
        },
        Kind::QuorateHostedControlPlane => match convert::<QuorateHostedControlPlane>(object) {
            Ok(control_plane) => control_plane.spec.etcd.is_pods(),
            Err(_) => true,
        },
    }
}
