//! Decides what a VirtualCluster needs next. No I/O.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::blueprint::{Blueprint, Component, Role};
use super::exposure::Exposure;
use super::observe::{Observed, SystemNamespace};
use super::record::TenantRecord;
use super::report::{Failure, Report, State};
use super::secrets::{self, Issuer, Key};
use super::validation::ValidatedSpec;
use super::version::{EffectiveVersion, accepted_config_map};
use super::{FINALIZER, claim, immutable, namespace, network, rolling};
use crate::api::capi::{Cluster, is_deleting};
use crate::api::tenancy::ClusterVersionSpec;
use crate::controllers::immutable::FirstValues;
use crate::fingerprint::fingerprint;
use crate::hosted::{DesiredObjects, Write};
use crate::kubeadm::Network;
use crate::objects::has_finalizer;
use crate::workload::node_list::Access;

pub enum Step {
    AddFinalizer,
    RemoveFinalizer,
    Record(TenantRecord),
    CreateNamespace,
    DeleteNamespace,
    Generate(Vec<Key>),
    Write(Vec<Write>),
}

pub struct Plan {
    pub step: Option<Step>,
    pub report: Report,
    /// When the next certificate is due.
    pub renewal: Option<Timestamp>,
}

/// Plans for a VirtualCluster that is not paused.
pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    let namespace = observed.owned_namespace().map(ResourceExt::name_any);
    let mut plan = Plan {
        step: None,
        report: Report::new(State::Deleting, namespace),
        renewal: None,
    };
    if is_deleting(&observed.cluster) {
        plan.step = deletion_step(observed);
    } else {
        let state = plan.reconcile_and_check_data(observed, now);
        plan.report.state = state.unwrap_or_else(State::Failed);
    }
    plan
}

/// Deletes the namespace, and removes the finalizer once the namespace is gone.
fn deletion_step(observed: &Observed) -> Option<Step> {
    match observed.owned_namespace() {
        Some(namespace) if is_deleting(namespace) => None,
        Some(_) => Some(Step::DeleteNamespace),
        None if has_finalizer(&observed.cluster, FINALIZER) => Some(Step::RemoveFinalizer),
        None => None,
    }
}

/// Returns how the manager reaches the tenant's API, if an API server's pod is ready.
pub fn api_access(observed: &Observed, now: Timestamp) -> Option<Access> {
    let cluster = &observed.cluster;
    if !observed.has_ready_api_server() || is_deleting(cluster) {
        return None;
    }
    let blueprint = EffectiveVersion::choose(observed, &ValidatedSpec::of(cluster).ok()?)
        .ok()?
        .blueprint;
    let service = observed
        .live_objects
        .get(blueprint.api_server.service_name())?;
    let endpoint = Exposure::of(service, &[]).cluster_endpoint?;
    let network = Network::at(
        &Cluster::new(&cluster.name_any(), Default::default()),
        &endpoint,
    )
    .ok()?;
    let ca = secrets::authority(&DesiredObjects::new(
        &observed.live_objects,
        &namespace::ownership(cluster, None),
        now,
    ))
    .ok()?;
    Some(Access {
        network,
        ca,
        is_local: true,
    })
}

impl Plan {
    /// A cluster that has lost its data is reconciled as before, so that the user can put the data back,
    /// but it is not Running.
    fn reconcile_and_check_data(
        &mut self,
        observed: &Observed,
        now: Timestamp,
    ) -> Result<State, Failure> {
        let record = TenantRecord::of(&observed.cluster)?;
        let mut first_values = immutable::first_values(record.as_ref(), observed);
        let state = self.reconcile_objects(observed, record.is_some(), first_values.as_mut(), now);
        if let Some(loss) = record.as_ref().and_then(|record| record.loss(observed)) {
            return Err(Failure::DataLost(loss));
        }
        if let Some(mut new) = TenantRecord::updated(record.as_ref(), observed) {
            new.first_values = first_values.unwrap_or_default();
            if Some(&new) != record.as_ref() {
                self.step = Some(Step::Record(new));
            }
        }
        let was_reached = record.is_some_and(|record| record.kube_system_uid.is_some());
        let unconfirmed = was_reached && observed.kube_system == SystemNamespace::Unseen;
        match state? {
            State::Running | State::EtcdOutdated(..) if unconfirmed => Ok(State::Busy(
                "Waiting for its API to answer the manager, which checks that it has its data"
                    .into(),
            )),
            state => Ok(state),
        }
    }

    /// Plans the next step. Once the cluster `has_served`, neither its namespace nor its keys are created again.
    /// An edit that the user accepts goes into `first_values`.
    fn reconcile_objects(
        &mut self,
        observed: &Observed,
        has_served: bool,
        first_values: Option<&mut FirstValues>,
        now: Timestamp,
    ) -> Result<State, Failure> {
        let cluster = &observed.cluster;
        let validated = ValidatedSpec::of(cluster)?;
        let mut effective = EffectiveVersion::choose(observed, &validated)?;
        if let Some(first_values) = first_values {
            effective = effective.undo_immutable_edits(first_values, observed, &validated)?;
        }
        let EffectiveVersion {
            spec,
            blueprint,
            refusal,
        } = effective;
        let notes = blueprint
            .components()
            .flat_map(|component| &component.notes)
            .chain(&validated.notes);
        let unused_storage = cluster
            .spec
            .etcd_storage
            .as_ref()
            .and_then(|storage| claim::unused(storage, &observed.live_objects, has_served));
        self.report.notes = Some(unused_storage.into_iter().chain(notes.cloned()).collect());

        if let Some(state) = self.plan_prerequisites(observed, has_served)? {
            return Ok(state);
        }
        let state = self.plan_objects(observed, &validated, &spec, &blueprint, now)?;
        match refusal {
            Some(refusal) => Err(refusal),
            None => Ok(state),
        }
    }

    /// Plans the finalizer, the namespace and the keys. Returns a state while any of them is missing.
    fn plan_prerequisites(
        &mut self,
        observed: &Observed,
        has_served: bool,
    ) -> Result<Option<State>, Failure> {
        let cluster = &observed.cluster;
        let name = namespace::name(cluster);
        let busy = |what: String| Ok(Some(State::Busy(what)));
        if !has_finalizer(cluster, FINALIZER) {
            self.step = Some(Step::AddFinalizer);
            return busy(format!("Creating namespace {name}"));
        }
        match (&observed.namespace, observed.owned_namespace()) {
            (None, _) if has_served => {
                return busy(format!("Namespace {name} was deleted"));
            }
            (None, _) => {
                self.step = Some(Step::CreateNamespace);
                return busy(format!("Creating namespace {name}"));
            }
            (_, None) => return Err(Failure::NamespaceTaken(name)),
            (_, Some(owned_namespace)) if is_deleting(owned_namespace) => {
                return busy(format!(
                    "Namespace {name} was deleted, and is made anew once it has gone"
                ));
            }
            _ => {}
        }
        // Until there is a StatefulSet or a volume, nothing relies on the keys.
        let live_objects = &observed.live_objects;
        let missing: Vec<_> = Key::ALL
            .into_iter()
            .filter(|key| live_objects.get::<Secret>(key.name()).is_none())
            .collect();
        let unused = live_objects.stateful_sets.is_empty()
            && live_objects.pods.is_empty()
            && live_objects.claims.is_empty();
        if !missing.is_empty() && unused && !has_served {
            self.step = Some(Step::Generate(missing));
            return busy("Making its keys".into());
        }
        Ok(None)
    }

    /// Plans the objects in the namespace. Each group waits until those before it are written.
    fn plan_objects(
        &mut self,
        observed: &Observed,
        validated: &ValidatedSpec,
        spec: &ClusterVersionSpec,
        blueprint: &Blueprint,
        now: Timestamp,
    ) -> Result<State, Failure> {
        let cluster = &observed.cluster;
        let live_objects = &observed.live_objects;
        let ownership = namespace::ownership(cluster, observed.owned_namespace());
        let mut desired = DesiredObjects::new(live_objects, &ownership, now);
        let ca = secrets::authority(&desired)?;
        desired.want(accepted_config_map(spec));
        let policies = network::policies(blueprint, &observed.management.networks(live_objects));
        policies.want(
            &spec.network_policy.clone().unwrap_or_default(),
            str::to_string,
            &mut desired,
        );
        for service in blueprint
            .components()
            .filter_map(|component| component.service.clone())
        {
            desired.want(service);
        }

        // The certificate has the Service's addresses, and the pods a digest of the certificate.
        let mut state = State::Busy("Making its Services and Secrets".into());
        if desired.writes.is_empty()
            && let Some(service) = live_objects.get(blueprint.api_server.service_name())
        {
            let exposure = Exposure::of(service, &observed.nodes);
            let issuer = Issuer {
                ca,
                namespace: &namespace::name(cluster),
                validated,
                blueprint,
                exposure,
            };
            self.report.endpoint = Some(issuer.desired(&mut desired));
            if desired.writes.is_empty() {
                state = plan_stateful_sets(&mut desired, blueprint);
            }
        }
        self.renewal = desired.renewal;
        if !desired.writes.is_empty() {
            self.step = Some(Step::Write(desired.writes));
        }
        Ok(state)
    }
}

/// Plans the StatefulSets. A component is created or changed only while those before it are ready.
fn plan_stateful_sets(desired: &mut DesiredObjects, blueprint: &Blueprint) -> State {
    let mut state = State::Running;
    for component in blueprint.components() {
        let name = component.role.name();
        let wanted = stateful_set(desired, component);
        let live = desired.keep::<StatefulSet>(name);
        if let Some(live) = live
            && component.role != Role::Etcd
            && immutable_fields(live) != immutable_fields(&wanted)
        {
            desired.delete(live);
            return State::Busy(format!("Replacing StatefulSet {name}"));
        }
        match desired
            .want(wanted)
            .map(|live| rolling::advance(desired, component, live))
        {
            None => return State::Busy(format!("Applying StatefulSet {name}")),
            Some(State::Running) => {}
            Some(outdated @ State::EtcdOutdated(..)) => state = outdated,
            Some(other) => return other,
        }
    }
    desired.prune::<StatefulSet>(|_| true);
    desired.prune::<Service>(|_| true);
    state
}

fn stateful_set(desired: &DesiredObjects, component: &Component) -> StatefulSet {
    let mut spec = component.spec();
    let pod = spec.template.metadata.get_or_insert_default();
    pod.labels
        .get_or_insert_default()
        .extend(desired.ownership.all_labels());
    // etcd reads its certificate again at each handshake, so it never has to restart for one.
    if component.role != Role::Etcd {
        for (_, name) in component.secrets() {
            if let Some(secret) = desired.live_objects.get::<Secret>(name) {
                pod.annotations
                    .get_or_insert_default()
                    .insert(format!("{name}-hash"), fingerprint(&json!(secret.data)));
            }
        }
    }
    // A claim gets only the selector's labels by itself, and one that outlives its StatefulSet must be seen.
    for claim in spec.volume_claim_templates.iter_mut().flatten() {
        claim.labels_mut().extend(desired.ownership.all_labels());
    }
    StatefulSet {
        metadata: component.metadata.clone(),
        spec: Some(spec),
        status: None,
    }
}

/// Returns the fields that no update may change, as far as they can be compared.
fn immutable_fields(set: &StatefulSet) -> impl PartialEq + use<> {
    let StatefulSetSpec {
        selector,
        service_name,
        pod_management_policy,
        volume_claim_templates,
        ..
    } = set.spec.clone().unwrap_or_default();
    let claims: Vec<_> = volume_claim_templates
        .iter()
        .flatten()
        .map(ResourceExt::name_any)
        .collect();
    let labels = selector.match_labels.unwrap_or_default();
    let parallel = pod_management_policy.as_deref() == Some("Parallel");
    (labels, service_name.unwrap_or_default(), parallel, claims)
}
