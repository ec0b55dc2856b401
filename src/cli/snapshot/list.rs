//! `quorate snapshot list`: shows the EtcdSnapshots of a namespace, or the snapshots in a store.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::size;
use super::source::Source;
use crate::api::backup::{EtcdSnapshot, Manifest, Trigger};
use crate::api::capi;
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::cli::CommandError;
use crate::cli::connection::Target;
use crate::cli::terminal::{self, table_row};
use crate::controllers::backup::BackupOwner;
use crate::objects::{ApiError, Namespace};
use crate::snapshots::{Archive, Keys, SnapshotError};

#[derive(clap::Args)]
pub struct Options {
    /// List only this Cluster's snapshots
    cluster: Option<String>,

    /// The format. json prints the manifests of the verified snapshots
    #[arg(short, long, value_name = "FORMAT", value_parser = ["table", "json"], default_value = "table")]
    output: String,

    #[command(flatten)]
    source: Source,
}

#[derive(Default)]
struct Snapshots {
    verified: Vec<Manifest>,
    pending: Vec<EtcdSnapshot>,
    /// What continuous backups can restore: a Cluster, and the first and the last time.
    restorable: Vec<(String, Timestamp, Timestamp)>,
}

pub async fn run(options: Options, target: &Target) -> Result<(), CommandError> {
    let cluster = options.cluster.as_deref().map(str::trim);
    let snapshots = match options.source.open()? {
        Some(client) => {
            let archive = Archive {
                client,
                keys: Keys::default(),
            };
            list_store(&archive, cluster).await?
        }
        None => list_objects(&target.open().await?, cluster).await?,
    };
    if options.output == "json" {
        return Ok(terminal::print(&format!(
            "{:#}\n",
            json!(snapshots.verified)
        ))?);
    }
    if snapshots.verified.is_empty() && snapshots.pending.is_empty() {
        terminal::print_error("there are no snapshots");
        return Ok(());
    }
    let mut rows = table_row([
        "NAME", "CLUSTER", "TAKEN", "TRIGGER", "REVISION", "ETCD", "SIZE", "KEY",
    ]);
    rows.extend(snapshots.verified.into_iter().map(verified_row));
    rows.extend(snapshots.pending.iter().map(pending_row));
    terminal::print(&terminal::align(&rows)?)?;
    if !snapshots.restorable.is_empty() {
        let mut rows = table_row(["CLUSTER", "RESTORABLE FROM", "UNTIL"]);
        for (cluster, from, until) in snapshots.restorable {
            rows += &table_row([cluster, from.to_string(), until.to_string()]);
        }
        terminal::print(&format!("\n{}", terminal::align(&rows)?))?;
    }
    Ok(())
}

async fn list_store(archive: &Archive, cluster: Option<&str>) -> Result<Snapshots, SnapshotError> {
    let verified = archive.list(cluster).await?;
    let continuous = verified
        .iter()
        .filter(|one| one.trigger == Trigger::Continuous);
    let ids: BTreeSet<_> = continuous
        .map(|one| (&*one.cluster, &*one.formation))
        .collect();
    let mut restorable = Vec::new();
    for id in ids {
        let history = archive.history(id, &verified).await?;
        let ranges = history.on_side_of(Timestamp::MIN).ranges().into_iter();
        restorable.extend(ranges.map(|range| (id.0.into(), range.from.time, range.until.time)));
    }
    restorable.sort();
    Ok(Snapshots {
        verified,
        pending: Vec::new(),
        restorable,
    })
}

/// Returns what the statuses of the Clusters' etcds say can be restored.
async fn reported_ranges<K: BackupOwner>(
    namespace: &Namespace,
    cluster: Option<&str>,
) -> Result<Vec<(String, Timestamp, Timestamp)>, ApiError> {
    let mut ranges = Vec::new();
    for owner in namespace.objects::<K>().list(&[]).await? {
        let name = capi::cluster_name(&owner).unwrap_or_default();
        let reported = owner
            .reported()
            .and_then(|status| status.restorable.as_ref());
        let own = reported.filter(|_| cluster.is_none_or(|cluster| cluster == name));
        ranges
            .extend((own.into_iter().flatten()).map(|one| (name.into(), one.from.0, one.until.0)));
    }
    Ok(ranges)
}

/// Lists the EtcdSnapshots of one Cluster or of all. The verified ones are sorted, oldest first.
async fn list_objects(namespace: &Namespace, cluster: Option<&str>) -> Result<Snapshots, ApiError> {
    let mut snapshots = Snapshots::default();
    for snapshot in namespace.objects::<EtcdSnapshot>().list(&[]).await? {
        if cluster.is_some_and(|name| snapshot.spec.cluster_name != name) {
            continue;
        }
        match snapshot.record() {
            Some(record) => snapshots.verified.push(record.manifest),
            None => snapshots.pending.push(snapshot),
        }
    }
    snapshots
        .verified
        .sort_by_key(|manifest| (manifest.taken_at, manifest.revision));
    if (snapshots.verified.iter()).any(|one| one.trigger == Trigger::Continuous) {
        snapshots.restorable = [
            reported_ranges::<EtcdadmCluster>(namespace, cluster).await?,
            reported_ranges::<QuorateControlPlane>(namespace, cluster).await?,
            reported_ranges::<QuorateHostedControlPlane>(namespace, cluster).await?,
        ]
        .concat();
    }
    Ok(snapshots)
}

fn verified_row(manifest: Manifest) -> String {
    table_row([
        manifest.name,
        manifest.cluster,
        manifest.taken_at.to_string(),
        manifest.trigger.as_str().into(),
        manifest.revision.to_string(),
        manifest.etcd_version,
        size(manifest.stored_bytes),
        manifest.key,
    ])
}

fn pending_row(snapshot: &EtcdSnapshot) -> String {
    let reason = snapshot
        .not_ready_condition()
        .and_then(|ready| ready.reason.as_deref());
    let taken = format!("not yet: {}", reason.unwrap_or("new"));
    table_row([
        snapshot.name_any().as_str(),
        &snapshot.spec.cluster_name,
        &taken,
        snapshot.trigger().as_str(),
        "-",
        "-",
        "-",
        "-",
    ])
}
