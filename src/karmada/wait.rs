//! Why a Karmada is not yet as wanted.

use super::archive::ArchiveError;
use super::download::DownloadError;
use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::workload::node_list::WorkloadError;

/// What a Karmada waits for. The variants about the archive have its source as their first field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Wait {
    #[error("Karmada's CRDs are being downloaded from {0}")]
    Downloading(String),
    #[error("Karmada's CRDs could not be downloaded from {0}: {1}")]
    Download(String, DownloadError),
    #[error("Karmada's CRDs are to be in {0}, which does not exist")]
    Missing(String),
    #[error("The archive in {0} cannot be used: {1}")]
    Archive(String, ArchiveError),
    #[error("Karmada waits for its API server")]
    Api,
    #[error("Karmada's objects cannot be kept in its API: {0}")]
    Request(WorkloadError),
    #[error("Karmada's CRDs, hooks and roles are being put in its API")]
    Installing,
    #[error("Waiting for {role} ({why})")]
    Pods {
        role: &'static str,
        why: String,
        failing: bool,
    },
    #[error(
        "The API server cannot reach karmada-aggregated-apiserver: APIService v1alpha1.cluster.karmada.io says {0}"
    )]
    Aggregation(String),
}

impl Wait {
    pub fn cause(&self) -> Cause {
        let (severity, reason) = match self {
            Self::Downloading(_) => (Severity::Info, Reason::DownloadingCRDs),
            Self::Archive(..) | Self::Download(_, DownloadError::Archive(_)) => {
                (Severity::Error, Reason::InvalidCRDArchive)
            }
            Self::Download(..) | Self::Missing(_) => {
                (Severity::Warning, Reason::CRDArchiveUnavailable)
            }
            Self::Request(error) if !error.may_pass() => {
                (Severity::Warning, Reason::KarmadaFailing)
            }
            Self::Pods { failing: true, .. } => (Severity::Warning, Reason::KarmadaFailing),
            Self::Api
            | Self::Request(_)
            | Self::Installing
            | Self::Pods { .. }
            | Self::Aggregation(_) => (Severity::Info, Reason::KarmadaStarting),
        };
        Cause::new(severity, reason, format!("{self}."))
    }
}
