//! One step of an adoption or of its undoing, and the steps that both have.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::state::{self, State};
use crate::api::{capi, names};
use crate::kubeadm::overlay;
use crate::members::machines::ownership;
use crate::objects::{self, ApiError, Handle, Namespace};

/// The value of the paused annotation, which tells this command's pause from a person's.
pub const OUR_PAUSE: &str = "quorate adopt";

/// The field manager of `kubectl apply`, from which kubectl's server-side apply and GitOps tools take fields over.
const APPLY_MANAGER: &str = "kubectl-client-side-apply";

/// The fields of a control plane's status that Cluster API reads.
const CONTRACT_FIELDS: [&str; 7] = [
    "initialization",
    "replicas",
    "readyReplicas",
    "availableReplicas",
    "upToDateReplicas",
    "selector",
    "version",
];

pub struct Step {
    /// What the step does, as a command without a full stop.
    pub description: String,
    change: Change,
}

enum Change {
    /// Create the object, under this field manager.
    Create(ApiResource, Value, &'static str),
    Patch(Handle, Value),
    PatchStatus(Handle, Value),
    Delete(Handle),
    /// Delete the object, leave all that it owns, and remove its controller's finalizer.
    Orphan(Handle, &'static str),
    /// Wait for a controller, which may have said why it is not done.
    Wait(Option<String>),
}

impl Step {
    fn new(description: impl Into<String>, change: Change) -> Self {
        Self {
            description: description.into(),
            change,
        }
    }

    pub(super) fn create(description: String, resource: ApiResource, object: Value) -> Self {
        Self::new(description, Change::Create(resource, object, "quorate"))
    }

    pub(super) fn patch(description: String, object: Handle, patch: Value) -> Self {
        Self::new(description, Change::Patch(object, patch))
    }

    pub(super) fn delete(description: String, object: Handle) -> Self {
        Self::new(description, Change::Delete(object))
    }

    pub(super) fn describe_wait(&self) -> String {
        match &self.change {
            Change::Wait(Some(why)) => {
                format!("{} ({})", self.description, why.trim_end_matches('.'))
            }
            _ => self.description.clone(),
        }
    }

    pub(super) async fn take(&self, namespace: &Namespace) -> Result<(), ApiError> {
        let api = |handle: &Handle| namespace.dynamic(&handle.resource);
        match &self.change {
            Change::Create(resource, object, manager) => {
                let object = serde_json::from_value(object.clone())
                    .map_err(|error| self.error(kube::Error::SerdeError(error)))?;
                let params = PostParams {
                    field_manager: Some((*manager).into()),
                    ..PostParams::default()
                };
                let result = plain_api(resource, namespace)
                    .create(&params, &object)
                    .await;
                result.map(drop).map_err(|error| self.error(error))
            }
            Change::Patch(handle, patch) => api(handle).patch(&handle.object, patch.clone()).await,
            Change::PatchStatus(handle, status) => {
                let api = api(handle);
                api.patch_shared_status(&handle.object, status.clone())
                    .await
            }
            Change::Delete(handle) => api(handle).delete(&handle.object).await,
            Change::Orphan(handle, finalizer) => match self.orphan(handle, namespace).await? {
                Some(left) if objects::has_finalizer(&left, finalizer) => {
                    let patch = objects::remove_finalizer_patch(&left, finalizer);
                    api(handle).patch(&left, patch).await
                }
                _ => Ok(()),
            },
            Change::Wait(_) => Ok(()),
        }
    }

    /// Returns the object, unless it is gone already. This also overrides a deletion that was to cascade.
    async fn orphan(
        &self,
        Handle { resource, object }: &Handle,
        namespace: &Namespace,
    ) -> Result<Option<DynamicObject>, ApiError> {
        let api = plain_api(resource, namespace);
        let params = DeleteParams::orphan().preconditions(Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version(),
        });
        let result = api.delete_opt(&object.name_any(), &params).await;
        let outcome = result.map_err(|error| self.error(error))?;
        Ok(outcome.and_then(|outcome| outcome.left()))
    }

    fn error(&self, cause: kube::Error) -> ApiError {
        ApiError::new(format!("take the step \"{}\"", self.description), cause)
    }
}

fn plain_api(resource: &ApiResource, namespace: &Namespace) -> Api<DynamicObject> {
    Api::namespaced_with(namespace.client(), &namespace.name, resource)
}

/// One of the two control planes, whether or not it exists yet.
pub(super) struct Side<'a> {
    resource: ApiResource,
    finalizer: &'static str,
    name: &'a str,
    pub object: Option<&'a DynamicObject>,
}

impl<'a> Side<'a> {
    pub fn kubeadm(state: &'a State) -> Self {
        Self {
            resource: state::resource::<crate::api::kubeadm::KubeadmControlPlane>(),
            finalizer: names::KUBEADM_FINALIZER,
            name: &state.name,
            object: state.kubeadm.as_ref(),
        }
    }

    pub fn quorate(state: &'a State) -> Self {
        Self {
            resource: state::resource::<crate::api::control_plane::QuorateControlPlane>(),
            finalizer: names::CONTROL_PLANE_FINALIZER,
            name: &state.name,
            object: state.quorate.as_ref(),
        }
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.resource.kind, self.name)
    }

    pub fn handle(&self) -> Handle {
        let planned = DynamicObject::new(self.name, &self.resource);
        Handle::at(self.resource.clone(), self.object.unwrap_or(&planned))
    }

    /// Whether the control plane is the object's controller.
    pub fn controls(&self, object: &impl ResourceExt) -> bool {
        let mut owners = object.owner_references().iter();
        owners.any(|owner| owner.controller == Some(true) && self.is(owner))
    }

    fn is(&self, owner: &OwnerReference) -> bool {
        owner.kind == self.resource.kind && owner.name == self.name
    }

    /// Returns an object's owners with this control plane as the controller, in place of the `other`.
    pub fn as_controller_of(&self, object: &impl ResourceExt, other: &Self) -> Vec<OwnerReference> {
        let mut owners = object.owner_references().to_vec();
        owners.retain(|owner| !self.is(owner) && !other.is(owner));
        owners.push(OwnerReference {
            api_version: self.resource.api_version.clone(),
            kind: self.resource.kind.clone(),
            name: self.name.into(),
            uid: self.object.and_then(ResourceExt::uid).unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        });
        owners
    }

    fn has_pause(&self) -> bool {
        self.object
            .is_some_and(|object| capi::is_paused(object, None))
    }

    fn reports(&self, kind: &str) -> bool {
        self.object
            .is_some_and(|object| state::is_true(object, kind))
    }

    /// Creates the control plane paused, and as `kubectl apply` would, so that the user's next apply can
    /// change or remove any field.
    pub fn create(&self, manifest: Value) -> Option<Step> {
        let applied = manifest.to_string();
        let annotations = json!({
            names::PAUSED_ANNOTATION: OUR_PAUSE,
            names::LAST_APPLIED_ANNOTATION: applied,
        });
        let object = overlay(manifest, json!({"metadata": {"annotations": annotations}}));
        let change = Change::Create(self.resource.clone(), object, APPLY_MANAGER);
        let step = Step::new(format!("Create {}, paused", self.title()), change);
        self.object.is_none().then_some(step)
    }

    /// Gives the control plane its finalizer, and its Cluster as an owner, without which its controller does not report.
    pub fn tie_to_cluster(&self, state: &State) -> Option<Step> {
        let planned = self.handle().object;
        let object = self.object.unwrap_or(&planned);
        if capi::is_deleting(object) {
            return None;
        }
        let patch = ownership::claim_patch(object, &state.cluster, self.finalizer)?;
        let description = format!("Make the Cluster the owner of {}", self.title());
        Some(Step::patch(description, self.handle(), patch))
    }

    /// Pauses the control plane, and waits until its controller has ended what it was doing.
    pub fn pause(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.object.is_some() && !self.has_pause() {
            let patch = json!({"metadata": {"annotations": {names::PAUSED_ANNOTATION: OUR_PAUSE}}});
            steps.push(Step::patch(
                format!("Pause {}", self.title()),
                self.handle(),
                patch,
            ));
        }
        if !self.has_pause() || !self.reports("Paused") {
            let description = format!("Wait until {} reports that it is paused", self.title());
            let why = "Is its controller running?".to_string();
            steps.push(Step::new(description, Change::Wait(Some(why))));
        }
        steps
    }

    /// Gives the control plane the status of the `other`, so that the Cluster's does not change with its reference.
    pub fn copy_status(&self, other: &Self) -> Option<Step> {
        let source = other.object?;
        let has_status = |object: &DynamicObject| !object.data["status"]["replicas"].is_null();
        if self.object.is_some_and(has_status) || !has_status(source) {
            return None;
        }
        let mut status = json!({});
        for field in CONTRACT_FIELDS {
            status[field] = source.data["status"][field].clone();
        }
        let mut conditions = Vec::new();
        conditions.extend(
            self.object
                .and_then(|own| state::condition(own, "Paused"))
                .cloned(),
        );
        for kind in ["Available", "Initialized"] {
            conditions.extend(state::condition(source, kind).map(|condition| {
                json!({
                    "type": kind,
                    "status": condition["status"],
                    "reason": condition["reason"].as_str().unwrap_or(kind),
                    "message": "",
                    "lastTransitionTime": condition["lastTransitionTime"],
                })
            }));
        }
        status["conditions"] = json!(conditions);
        let description = format!("Give {} the status of {}", self.title(), other.title());
        Some(Step::new(
            description,
            Change::PatchStatus(self.handle(), status),
        ))
    }

    pub fn become_the_clusters(&self, state: &State) -> Option<Step> {
        let reference = state.cluster.spec.control_plane_ref.as_ref()?;
        let patch = json!({"spec": {"controlPlaneRef": {"kind": self.resource.kind}}});
        let description = format!(
            "Name {} in the Cluster's spec.controlPlaneRef",
            self.title()
        );
        (reference.kind != self.resource.kind)
            .then(|| Step::patch(description, Handle::of(&state.cluster), patch))
    }

    /// Deletes the paused control plane and nothing else. Its controller would delete the Machines, and so
    /// never gets to see it again.
    pub fn delete(&self) -> Vec<Step> {
        let Some(object) = self.object else {
            return Vec::new();
        };
        let title = self.title();
        let mut steps = Vec::new();
        if !capi::is_deleting(object) || objects::has_finalizer(object, self.finalizer) {
            let description = format!("Delete {title}, and nothing that it owns");
            let change = Change::Orphan(self.handle(), self.finalizer);
            steps.push(Step::new(description, change));
        }
        let description = format!("Wait until {title} is gone");
        steps.push(Step::new(description, Change::Wait(None)));
        steps
    }

    /// Ends this command's pause, and waits until the controller reports the condition `goal`.
    pub fn resume(&self, goal: &str) -> Vec<Step> {
        let title = self.title();
        let pause = self
            .object
            .map(|object| object.annotations().get(names::PAUSED_ANNOTATION));
        let is_paused_by_us = pause.is_none_or(|value| value.is_some_and(|by| by == OUR_PAUSE));
        let mut steps = Vec::new();
        if is_paused_by_us {
            let patch = json!({"metadata": {"annotations": {names::PAUSED_ANNOTATION: null}}});
            steps.push(Step::patch(
                format!("Unpause {title}"),
                self.handle(),
                patch,
            ));
        }
        // Until then, the status is the copy of the other control plane's.
        let has_reconciled = self.object.is_some_and(state::is_observed);
        if is_paused_by_us || !has_reconciled || self.reports("Paused") || !self.reports(goal) {
            let condition = self
                .object
                .and_then(|object| state::condition(object, goal));
            let why = condition.and_then(|condition| condition["message"].as_str());
            let description = format!("Wait until {title} is {goal}");
            steps.push(Step::new(description, Change::Wait(why.map(String::from))));
        }
        steps
    }
}
