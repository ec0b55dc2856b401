//! What has to follow the control plane through a rotation of the Kubernetes CAs: workers, pods and tokens.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::rotation::{Rotation, Step};
use crate::api::capi::{self, Machine, MachineDeployment};
use crate::api::names;
use crate::engine::action::BackoffScope;
use crate::engine::{Action, Secrets};
use crate::objects::{ApiError, Handle, Namespace};
use crate::workload::Workload;
use crate::workload::node_list::Access;
use crate::workload::survey::{Renewal, Survey, SurveyQuery};

/// How many names a message gives of each kind.
const MAX_NAMES: usize = 5;

/// All that is from before the control plane had taken the rotation's present step.
pub struct Followers {
    since: Option<Timestamp>,
    machines: Vec<Machine>,
    deployments: Vec<MachineDeployment>,
    pub survey: Survey,
}

impl Followers {
    /// Reads the followers, if the rotation waits for any and the API answers. `own_nodes` are the control plane's.
    pub async fn read(
        (secrets, cluster): (&Secrets, &str),
        own_nodes: Vec<String>,
        (workload, access): (&Workload, &Access),
        namespace: &Namespace,
    ) -> Result<Option<Self>, ApiError> {
        let Some(rotation) = Rotation::of(secrets).filter(Rotation::awaits_followers) else {
            return Ok(None);
        };
        let query = SurveyQuery {
            since: rotation.since,
            own_nodes,
            has_dropped: rotation.step == Step::Drop,
        };
        let Ok(survey) = workload.survey(access, &query).await else {
            return Ok(None);
        };
        let mut machines = Vec::new();
        let mut deployments = Vec::new();
        if let Some(since) = rotation.since {
            let selector = [(names::CLUSTER_NAME_LABEL, Some(cluster))];
            machines = namespace.objects::<Machine>().list(&selector).await?;
            machines.retain(|machine| is_worker(machine) && capi::created(machine) < since);
            if !machines.is_empty() {
                deployments = namespace.objects().list(&selector).await?;
            }
        }
        Ok(Some(Self {
            since: rotation.since,
            machines,
            deployments,
            survey,
        }))
    }

    /// Returns the actions that have MachineDeployments replace their old Machines. A rollout that the user has set for later
    /// will do that too, and stays.
    pub fn roll_workers(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        for deployment in &self.deployments {
            let name = deployment.name_any();
            let is_its =
                |machine: &Machine| machine.labels().get(names::DEPLOYMENT_LABEL) == Some(&name);
            let after = deployment.spec.rollout.after.as_ref().map(|time| time.0);
            if self.machines.iter().any(is_its) && after < self.since {
                let patch = json!({"spec": {"rollout": {"after": self.since.map(Time)}}});
                let description =
                    format!("Have MachineDeployment {name} replace its Machines, for the new CA");
                let action =
                    Action::patch("RollWorkers", Handle::of(deployment), patch, description);
                actions.push(action.with_backoff(BackoffScope::Description).notable());
            }
        }
        actions
    }

    /// Returns the next action in the workload cluster. Pods are evicted one at a time, and only once the workers are new,
    /// since they could move to an old one.
    pub fn renew(&self, now: Timestamp) -> Option<Action<Renewal>> {
        let since = self.since.filter(|since| *since <= now)?;
        if !self.survey.token_secrets.is_empty() {
            let renewal = Renewal::Tokens(self.survey.token_secrets.clone(), since);
            let description = "Have the Secrets of service-account tokens filled anew";
            return Some(Action::new("RenewTokens", description, renewal).notable());
        }
        if !self.survey.bootstrap_tokens.is_empty() {
            let renewal = Renewal::DeleteSecrets(self.survey.bootstrap_tokens.clone());
            let description = "Delete the bootstrap tokens from before the rotation";
            return Some(Action::new("DeleteTokens", description, renewal).notable());
        }
        if !self.machines.is_empty() || self.survey.pods.iter().any(|pod| pod.is_ending) {
            return None;
        }
        let pod = self.survey.pods.iter().find(|pod| pod.has_controller)?;
        let description = format!("Evict pod {}, which may know only the old CA", pod.id);
        Some(Action::new("RestartPod", description, Renewal::Evict(pod.id.clone())).notable())
    }

    /// Says what has yet to follow, if anything.
    pub(super) fn left(&self, rotation: &Rotation, now: Timestamp) -> Option<String> {
        if rotation.since.is_none_or(|since| now < since) {
            return Some(
                "Waiting for the controller manager to publish the CAs in kube-root-ca.crt.".into(),
            );
        }
        let (rolled, others): (Vec<_>, Vec<_>) = (self.machines.iter())
            .partition(|machine| machine.labels().contains_key(names::DEPLOYMENT_LABEL));
        let has_no_machine = |node: &&String| {
            (self.machines.iter()).all(|machine| machine.node_name() != Some(node))
        };
        let pods = |has_controller| {
            let pods = self.survey.pods.iter();
            pods.filter(move |pod| pod.has_controller == has_controller)
                .map(|pod| pod.id.to_string())
        };
        let name = |machine: &Machine| machine.name_any();
        let tokens = (self.survey.token_secrets.iter())
            .chain(&self.survey.bootstrap_tokens)
            .map(ToString::to_string);
        let sentences = [
            list(
                "These workers are yet to be replaced by their MachineDeployments",
                rolled.into_iter().map(name),
            ),
            list(
                "Replace these Machines, which have no MachineDeployment",
                others.into_iter().map(name),
            ),
            list(
                "Replace these Nodes, which have no Machine",
                self.survey.nodes.iter().filter(has_no_machine).cloned(),
            ),
            list("These pods are yet to be restarted", pods(true)),
            list("Restart these pods, which have no controller", pods(false)),
            list(
                "These token Secrets are yet to be renewed or deleted",
                tokens,
            ),
        ];
        let sentences: Vec<_> = sentences.into_iter().flatten().collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

fn is_worker(machine: &Machine) -> bool {
    let others = [names::CONTROL_PLANE_LABEL, names::ETCD_CLUSTER_LABEL];
    others
        .iter()
        .all(|label| !machine.labels().contains_key(*label))
}

fn list(lead: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let mut names: Vec<_> = names.collect();
    let more = names.len().saturating_sub(MAX_NAMES);
    names.truncate(MAX_NAMES);
    names.extend((more > 0).then(|| format!("and {more} more")));
    (!names.is_empty()).then(|| format!("{lead}: {}.", names.join(", ")))
}
