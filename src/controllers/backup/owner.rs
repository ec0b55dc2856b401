//! The kinds that have `spec.backup`.

use crate::api::backup::{Backup, BackupStatus};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::controllers::driver::Reconciled;

/// A kind that can run an etcd.
pub trait BackupOwner: Reconciled {
    /// Returns `spec.backup` if this object runs the etcd itself.
    fn backup(&self) -> Option<&Backup> {
        self.backup_in_spec()
    }

    fn backup_in_spec(&self) -> Option<&Backup>;

    /// Returns `status.backup`.
    fn reported(&self) -> Option<&BackupStatus>;
}

impl BackupOwner for EtcdadmCluster {
    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}

impl BackupOwner for QuorateControlPlane {
    fn backup(&self) -> Option<&Backup> {
        let etcd = &self.spec.etcd;
        // A move to dedicated etcd may have to wait before it begins.
        if (etcd.dedicated.is_some() && !self.is_on_stacked_etcd()) || etcd.cluster_ref.is_some() {
            return None;
        }
        self.spec.backup.as_ref()
    }

    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}

impl BackupOwner for QuorateHostedControlPlane {
    fn backup_in_spec(&self) -> Option<&Backup> {
        self.spec.backup.as_ref()
    }

    fn reported(&self) -> Option<&BackupStatus> {
        self.status.as_ref()?.backup.as_ref()
    }
}
