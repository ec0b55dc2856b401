//! `quorate recover`: prints the manifests that bring a Cluster back from its store alone.

use std::path::PathBuf;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::snapshot::{Source, parse_moment, read_identity, read_text};
use super::{CommandError, terminal};
use crate::api::backup::{Lineage, Moment, TimeOrRevision};
use crate::api::restore::{self, EtcdRestore, EtcdRestoreSpec, SnapshotSource};
use crate::engine::rotation::secret_value;
use crate::kubeadm::yaml;
use crate::snapshots::{Archive, Recovery, SnapshotError};

#[derive(clap::Args)]
#[command(mut_arg("from", |from| from.required(true)))]
pub struct Options {
    /// The Cluster's name
    cluster: String,

    /// A file of age-keygen with the store's private key
    #[arg(short, long, value_name = "FILE")]
    identity: PathBuf,

    /// The moment to restore: a time such as 2027-01-02T15:04:05Z, a revision, or an age such as 30m
    #[arg(long, value_name = "MOMENT", value_parser = parse_moment, default_value = "latest")]
    at: Moment,

    /// The key of a snapshot from since the Cluster's last restore, where the store has several Clusters of the name
    #[arg(long)]
    key: Option<String>,

    #[command(flatten)]
    source: Source,
}

pub async fn run(options: Options) -> Result<(), CommandError> {
    let cluster = options.cluster.trim();
    let no_store = || SnapshotError::Invalid("--from must name the store".into());
    let archive = Archive {
        client: options.source.open()?.ok_or_else(no_store)?,
        keys: read_identity(&options.identity)?,
    };
    let mut source = SnapshotSource::default();
    let lineage = if let Some(key) = &options.key {
        source.key = Some(key.trim().into());
        archive.lineage_of(key).await?.1
    } else {
        source.latest_of = Some(cluster.into());
        Lineage::unknown()
    };
    source.at = Some(TimeOrRevision::Text(options.at.to_string()));
    let located = archive
        .locate(cluster, (&lineage, Timestamp::MAX), options.at)
        .await?;
    let data = located.point;
    // The newest keys are the ones that clients have, whichever data is restored.
    let newest = archive.histories(cluster, &lineage).await?.pop();
    let formation = newest.unwrap_or(located.history).formation;
    let recovery = archive.read_recovery((cluster, &formation)).await?;

    terminal::print_error(format!(
        "these manifests restore {data}. They hold private keys"
    ));
    if options.key.is_some()
        && let Some(later) = archive.successor((cluster, &formation)).await?
    {
        terminal::print_error(format!(
            "the store has a later history of that name, as after a restore. If it is this Cluster's, use --key {}",
            later.key
        ));
    }
    for object in &recovery.missing {
        terminal::print_error(format!("the store lacks {object}, which they refer to"));
    }
    if (recovery.objects.iter()).any(|object| object["spec"]["topology"].is_object()) {
        terminal::print_error("apply the Cluster's ClusterClass and its templates first");
    }
    let identity = read_text(&options.identity)?;
    for object in manifests(cluster, recovery, source, identity) {
        terminal::print(&format!("---\n{}", yaml::to_text(&object)?))?;
    }
    Ok(())
}

/// The EtcdRestore comes before the control plane, so that no empty etcd is formed.
fn manifests(
    cluster: &str,
    recovery: Recovery,
    mut source: SnapshotSource,
    identity: String,
) -> Vec<Value> {
    let (mut objects, others): (Vec<_>, Vec<_>) =
        (recovery.objects.into_iter()).partition(|object| object["apiVersion"] == "v1");
    let name = format!("{cluster}-recovery");
    let store = source.store.insert(recovery.store);
    let key_name = &mut store.encryption.get_or_insert_default().secret_name;
    let is_key =
        |one: &Value| one["kind"] == "Secret" && one["metadata"]["name"] == json!(key_name);
    if !objects.iter().any(is_key) {
        let data = json!({"key.txt": secret_value(identity)});
        let metadata = json!({"name": key_name.insert(format!("{name}-key"))});
        objects.push(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}),
        );
    }
    let spec = EtcdRestoreSpec {
        cluster_name: cluster.into(),
        source: restore::Source {
            snapshot: Some(source),
            survivor: None,
        },
        ..EtcdRestoreSpec::default()
    };
    objects.push(json!(EtcdRestore::new(&name, spec)));
    objects.extend(others);
    objects
}
