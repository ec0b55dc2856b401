//! Takes a running cluster over from KubeadmControlPlane, and hands it back.
//!
//! Nothing is kept between steps. Each is planned from the objects as they are, so a command that was
//! killed goes on where it stopped, in either direction. Machines change hands only while both control
//! planes have reported that they are paused.

mod checks;
mod state;
mod step;
mod take_over;
mod undo;

use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::control_plane::QuorateControlPlane;
use crate::api::{names, reading};
use crate::controllers::control_plane::adoption;
use crate::convert::{self, ConvertError, Note};
use crate::kubeadm::overlay;
use crate::machines::Machines;
use crate::machines::provider::Providers;
use crate::objects::{ApiError, Namespace};
pub use state::State;
pub use step::Step;

/// How long a controller has to report.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_PERIOD: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum AdoptError {
    #[error("there is no Cluster {0} in namespace {1}")]
    NoCluster(String, String),
    #[error("Cluster {0} has no KubeadmControlPlane, and no adopted one that could be handed back")]
    NoKubeadmControlPlane(String),
    #[error("{}", .0.join("; "))]
    Refused(Vec<String>),
    #[error(
        "gave up after {} s on this step: {}. Run the command again to go on, or run it in the other direction",
        PATIENCE.as_secs(), .0
    )]
    TimedOut(String),
    #[error("an object is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Controller(#[from] crate::controllers::Error),
}

/// What the checks have settled on.
pub struct Adoption {
    /// The KubeadmControlPlane as a QuorateControlPlane.
    pub converted: Value,
    pub notes: Vec<Note>,
    /// The value of `STORE_ANNOTATION` for the Machines.
    topology: String,
    /// Tells the controller what the hosts were made from.
    origin: String,
    /// The fields of `spec.addons` for the add-ons that the cluster does not have.
    absent_addons: Vec<&'static str>,
}

pub enum Direction {
    TakeOver(Adoption),
    Undo,
}

impl Adoption {
    pub fn convert(state: &State) -> Result<Self, AdoptError> {
        let (converted, notes) = convert::stored(state.untracked_kubeadm_manifest()?)?;
        Ok(Self {
            converted,
            notes,
            topology: String::new(),
            origin: String::new(),
            absent_addons: Vec::new(),
        })
    }

    /// Returns the QuorateControlPlane, as it belongs in a repository.
    pub fn manifest(&self) -> Value {
        let patches = self.absent_addons.iter().copied().map(take_over::addon_off);
        patches.fold(self.converted.clone(), overlay)
    }

    /// Checks all that can be checked before a Machine changes hands. `defaulted` is the manifest as the
    /// API server would store it.
    pub async fn check(
        &mut self,
        state: &State,
        defaulted: Value,
        namespace: &Namespace,
    ) -> Result<(), AdoptError> {
        let metadata = json!({"metadata": {
            "labels": {names::CLUSTER_NAME_LABEL: state.cluster.name_any()},
            "annotations": {names::CONTROL_PLANE_RECORD_ANNOTATION: adoption::initial_record()},
        }});
        let typed =
            |object| reading::from_value::<QuorateControlPlane>(overlay(object, metadata.clone()));
        let converted = typed(defaulted)?;
        self.topology = adoption::etcd_topology(&converted, &state.cluster, namespace).await?;
        if state.any_machine_is_ours() {
            return Ok(());
        }
        let object = match &state.quorate {
            Some(existing) => typed(json!(existing))?,
            None => converted.clone(),
        };
        refuse(checks::same_control_plane(&object, &converted))?;
        let hosts = take_over::machines_afterwards(state, self)?;
        let machines = Machines {
            namespace,
            providers: &Providers::unwatched(),
        };
        let preview =
            adoption::preview(&object, &converted, &state.cluster, &hosts, &machines).await?;
        refuse(preview.refusals)?;
        self.origin = preview.origin;
        self.absent_addons = preview.absent_addons;
        Ok(())
    }
}

fn refuse(reasons: Vec<String>) -> Result<(), AdoptError> {
    if reasons.is_empty() {
        Ok(())
    } else {
        Err(AdoptError::Refused(reasons))
    }
}

/// Refuses a Cluster whose objects alone rule an adoption out.
pub fn check_objects(state: &State) -> Result<(), AdoptError> {
    refuse(checks::take_over(state))
}

impl Direction {
    /// Returns the steps that are left. Only the first can be taken before the objects are read again.
    pub fn steps(&self, state: &State) -> Result<Vec<Step>, AdoptError> {
        match self {
            Self::TakeOver(adoption) => {
                check_objects(state)?;
                Ok(take_over::steps(state, adoption))
            }
            Self::Undo => {
                refuse(checks::undo(state))?;
                undo::steps(state)
            }
        }
    }

    /// Takes every step, and calls `begin` with the description of each.
    pub async fn run(
        &self,
        cluster: &str,
        namespace: &Namespace,
        mut begin: impl FnMut(&str),
    ) -> Result<(), AdoptError> {
        let mut last = (String::new(), Instant::now());
        loop {
            let state = State::read(cluster, namespace).await?;
            let Some(step) = self.steps(&state)?.into_iter().next() else {
                return Ok(());
            };
            if step.description != last.0 {
                begin(&step.description);
                last = (step.description.clone(), Instant::now());
            } else if last.1.elapsed() > PATIENCE {
                return Err(AdoptError::TimedOut(step.describe_wait()));
            } else {
                sleep(POLL_PERIOD).await;
            }
            match step.take(namespace).await {
                Err(error) if !error.is_race() => return Err(error.into()),
                _ => {}
            }
        }
    }
}
