//! `quorate snapshot list`: shows the EtcdSnapshots of a namespace, or the snapshots in a store.

use kube::ResourceExt;
use serde_json::json;

use super::size;
use super::source::Source;
use crate::api::backup::{EtcdSnapshot, Manifest};
use crate::cli::CommandError;
use crate::cli::connection::Target;
use crate::cli::terminal::{self, table_row};
use crate::objects::{ApiError, Namespace};
use crate::snapshots::{Archive, Keys};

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
}

pub async fn run(options: Options, target: &Target) -> Result<(), CommandError> {
    let cluster = options.cluster.as_deref().map(str::trim);
    let snapshots = match options.source.open()? {
        Some(client) => {
            let archive = Archive {
                client,
                keys: Keys::default(),
            };
            Snapshots {
                verified: archive.list(cluster).await?,
                pending: Vec::new(),
            }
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
    Ok(terminal::print(&terminal::align(&rows)?)?)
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
