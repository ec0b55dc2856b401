//! The reads that both back ends make.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;

pub use super::comparison::ComparedHost;
use super::{comparison, lineage};
use crate::api::backup::{
    Backup, EtcdSnapshot, Moment, RESTORE_LABEL, Store, TimeOrRevision, UPGRADE_LABEL,
};
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::MemberStatus;
use crate::api::etcdadm_config::EtcdadmConfigSpec;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::is_host_name;
use crate::api::reason::Reason;
use crate::api::restore::{EtcdRestore, SnapshotSource};
use crate::api::{capi, non_blank};
use crate::api::{settings, version};
use crate::engine::maintenance::corruption::DataFindings;
use crate::engine::maintenance::space::WORTHWHILE;
use crate::engine::record::Record;
use crate::engine::restore::snapshot::OldDataSnapshots;
use crate::engine::restore::{RestoreRequest, Restores};
use crate::engine::upgrade::{Upgrade, Versions};
use crate::engine::{EtcdCas, Secrets};
use crate::etcd::client::Dialler;
use crate::etcd::probe::{Probe, ProbeRequest, Target};
use crate::objects::{ApiError, Namespace, Owner};
use crate::transfer::job::{HistorySelector, SnapshotSelector};

/// Reads the owner's Secrets, and the `named` ones whoever made them.
pub async fn read_secrets(
    namespace: &Namespace,
    cluster: &str,
    owner: &Owner,
    named: &[ClusterSecret],
) -> Result<Secrets, ApiError> {
    let ours = namespace.objects().list(&owner.selector()).await?;
    read_other_secrets(namespace, Secrets::new(cluster, ours), named).await
}

/// Adds those of the `named` Secrets that someone else has made.
pub async fn read_other_secrets(
    namespace: &Namespace,
    mut secrets: Secrets,
    named: &[ClusterSecret],
) -> Result<Secrets, ApiError> {
    for which in named {
        if secrets.get(*which).is_none() {
            let found = namespace
                .objects::<Secret>()
                .get(&secrets.name(*which))
                .await?;
            secrets.others.extend(found);
        }
    }
    Ok(secrets)
}

/// A Cluster's Secrets, and what they hold for etcd.
pub struct StoredEtcd {
    pub secrets: Secrets,
    pub record: Option<Record>,
    pub cas: EtcdCas,
}

impl StoredEtcd {
    /// Opens the record and the CAs. The error is a reason to leave this etcd entirely alone.
    pub fn open(
        secrets: Secrets,
        owner: &Owner,
        client_ca: ClusterSecret,
        now: Timestamp,
    ) -> Result<Self, Cause> {
        let record = Record::of(&secrets, owner)?;
        Ok(Self {
            cas: EtcdCas::load(&secrets, client_ca, now),
            record,
            secrets,
        })
    }

    /// Returns the version that new members run while the spec names none.
    pub fn etcd_version(&self) -> &str {
        self.record
            .as_ref()
            .map_or(version::DEFAULT, |record| &record.etcd_version)
    }

    /// Returns the same for Machines that are made from this spec, for this version of Kubernetes.
    pub fn etcd_version_for(&self, spec: &EtcdadmConfigSpec, kubernetes: Option<&str>) -> String {
        match &self.record {
            Some(record) => record.etcd_version.clone(),
            None => settings::default_version(spec, kubernetes),
        }
    }

    pub fn is_restoring(&self) -> bool {
        self.record
            .as_ref()
            .is_some_and(|record| record.restore.is_some())
    }

    /// Returns the request that tells this cluster's members at these targets from any others.
    pub fn probe_request(&self, targets: Vec<Target>) -> ProbeRequest {
        let record = self.record.as_ref();
        let restore = record.and_then(|record| record.restore.as_ref());
        ProbeRequest {
            targets,
            identity: record.and_then(Record::identity),
            floor: restore.map(|restore| restore.revision_floor),
        }
    }
}

/// What the members have told the manager.
pub struct ProbedEtcd {
    pub probe: Probe,
    pub findings: DataFindings,
    /// Whether a member that may be due for defragmenting is sending a snapshot.
    pub sends_snapshot: bool,
}

impl ProbedEtcd {
    /// Probes the members, and compares their data if that is due. `hosts` are in the order of the
    /// request's targets.
    pub async fn read(
        request: ProbeRequest,
        hosts: &[ComparedHost],
        dialler: &Dialler,
        now: Timestamp,
    ) -> Self {
        // A restore is the cure for wrong data, and must not be held back by it.
        let is_restoring = request.floor.is_some();
        let probe = request.probe(dialler).await;
        let (probe, findings) = if is_restoring {
            (probe, DataFindings::default())
        } else {
            comparison::compare_if_due(probe, hosts, dialler, now).await
        };
        Self {
            sends_snapshot: sends_large_snapshot(&probe, dialler).await,
            probe,
            findings,
        }
    }

    /// Returns the result of a probe after which nothing else was asked.
    pub fn of(probe: Probe) -> Self {
        Self {
            probe,
            findings: DataFindings::default(),
            sends_snapshot: false,
        }
    }
}

/// Whether a member with many free pages is sending a snapshot. If it were told to defragment, it
/// would answer nothing until that has ended. The snapshot of a smaller database is over in seconds.
async fn sends_large_snapshot(probe: &Probe, dialler: &Dialler) -> bool {
    for (_, endpoint, report) in probe.request.healthy_voters(&probe.results) {
        if report.free_bytes >= WORTHWHILE && dialler.is_sending_snapshot(endpoint).await {
            return true;
        }
    }
    false
}

/// Reads what an upgrade of a cluster that has a store waits for.
pub async fn read_upgrade(
    namespace: &Namespace,
    owner: &Owner,
    versions: &Versions<'_>,
) -> Result<Upgrade, ApiError> {
    let selector = [owner.selector()[0], (UPGRADE_LABEL, None)];
    Ok(Upgrade::new(
        versions,
        namespace.objects().list(&selector).await?,
    ))
}

/// Reads a Cluster's EtcdRestores. `reported` are the members that status last listed.
pub async fn read_restores(
    namespace: &Namespace,
    cluster: &str,
    stored: &StoredEtcd,
    backup: Option<&Backup>,
    reported: &[MemberStatus],
) -> Result<Restores, ApiError> {
    let requests = match read_restore_requests(namespace, cluster, backup).await {
        // `quorate explain` is of use without this right.
        Err(error) if error.is_forbidden() && !stored.is_restoring() => Vec::new(),
        result => result?,
    };
    let mut snapshots = OldDataSnapshots::default();
    if stored.is_restoring() {
        let selector = [
            (names::CLUSTER_NAME_LABEL, Some(cluster)),
            (RESTORE_LABEL, None),
        ];
        snapshots.objects = namespace.objects().list(&selector).await?;
        snapshots.has_store = backup.is_some();
    }
    Ok(Restores {
        requests,
        snapshots,
        reported_voters: reported.iter().filter(|member| !member.learner).count(),
        ..Restores::default()
    })
}

/// Finds the requests by their spec and not by a label, so that one which is applied together with
/// its cluster is seen before that cluster forms.
async fn read_restore_requests(
    namespace: &Namespace,
    cluster: &str,
    backup: Option<&Backup>,
) -> Result<Vec<RestoreRequest>, ApiError> {
    let mut requests = Vec::new();
    for object in namespace.objects::<EtcdRestore>().list(&[]).await? {
        if object.spec.cluster_name != cluster || capi::is_deleting(&object) {
            continue;
        }
        let mut snapshot = None;
        if let Some(source) = &object.spec.source.snapshot
            && object.outcome().is_none()
        {
            snapshot = Some(locate(namespace, source, capi::created(&object), backup).await?);
        }
        requests.push(RestoreRequest {
            id: object.id(),
            object,
            snapshot,
        });
    }
    Ok(requests)
}

/// Finds the store and the file that a request names. The inner error is why it has to wait.
pub async fn locate(
    namespace: &Namespace,
    source: &SnapshotSource,
    requested: Timestamp,
    backup: Option<&Backup>,
) -> Result<Result<(Store, SnapshotSelector), Cause>, ApiError> {
    let at = match source.at.as_ref().map(TimeOrRevision::parse).transpose() {
        Ok(at) => at,
        Err(error) => {
            let message = format!("spec.source.snapshot.at {error}. Nothing is changed.");
            return Ok(Err(Cause::new(
                Severity::Error,
                Reason::InvalidSpec,
                message,
            )));
        }
    };
    let mut store = backup.map(|backup| backup.store.clone());
    let selector = if let Some(name) = non_blank(&source.name) {
        match locate_named(namespace, name).await? {
            Ok((own_store, key)) => {
                store = Some(own_store.with_secrets_of(store.as_ref()));
                SnapshotSelector::Key(key)
            }
            Err(cause) => return Ok(Err(cause)),
        }
    } else if let Some(cluster) = non_blank(&source.latest_of) {
        let history = HistorySelector::OfCluster {
            cluster: cluster.into(),
            lineage: lineage::read(namespace, cluster).await?,
            requested,
        };
        SnapshotSelector::Moment(history, at.unwrap_or(Moment::Latest))
    } else {
        let key = non_blank(&source.key).unwrap_or_default().into();
        match at {
            Some(at) => SnapshotSelector::Moment(HistorySelector::OfSnapshot(key), at),
            None => SnapshotSelector::Key(key),
        }
    };
    let Some(store) = source.store.clone().or(store) else {
        let message = "Neither spec.source.snapshot nor the cluster's spec.backup names a store. \
                       Nothing is changed.";
        return Ok(Err(Cause::new(Severity::Warning, Reason::NoStore, message)));
    };
    Ok(Ok((store, selector)))
}

/// Returns the store and the key of an EtcdSnapshot.
async fn locate_named(
    namespace: &Namespace,
    name: &str,
) -> Result<Result<(Store, String), Cause>, ApiError> {
    let mut snapshot = None;
    // Text that cannot be a name would make the request fail.
    if is_host_name(name) {
        snapshot = namespace.objects::<EtcdSnapshot>().get(name).await?;
    }
    let problem = match snapshot.map(|snapshot| snapshot.location()) {
        Some(Some(location)) => return Ok(Ok(location)),
        Some(None) => "has not been verified yet",
        None => "does not exist in this namespace",
    };
    let message = format!("EtcdSnapshot {name} {problem}. Nothing is changed.");
    Ok(Err(Cause::new(
        Severity::Warning,
        Reason::SnapshotNotFound,
        message,
    )))
}
