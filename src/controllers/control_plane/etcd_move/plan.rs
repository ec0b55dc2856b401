//! The control plane's part in a move of etcd. No I/O.

use kube::ResourceExt;
use serde_json::json;

use super::{MoveStage, OwnEtcd};
use crate::api::capi;
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::{EtcdadmCluster, MemberStatus};
use crate::api::etcdadm_config::{EtcdadmConfigSpec, Quota};
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::api::settings::{self, Settings};
use crate::api::version::EtcdVersion;
use crate::controllers::control_plane::external_etcd::is_ours;
use crate::controllers::control_plane::observe::Observed;
use crate::controllers::control_plane::{dedicated, validation};
use crate::controllers::teardown;
use crate::engine::membership::{Protection, Rollout};
use crate::engine::{Action, Operation, Stage};
use crate::etcd::routes::RouteState;
use crate::machines::has_pre_terminate_hook;
use crate::members::machines::handover::{self, Receiver};
use crate::members::machines::metadata::MEMBER_CONDITION;
use crate::objects::{self, Handle};

impl Observed {
    pub fn move_stage(&self) -> Option<MoveStage> {
        self.own_etcd.as_ref()?.stage
    }

    /// Whether an EtcdadmCluster manages members on the control plane's hosts, or is about to.
    pub fn shares_hosts(&self) -> bool {
        matches!(
            self.move_stage(),
            Some(MoveStage::ToDedicated | MoveStage::ToStacked)
        )
    }

    fn own_etcdadm_cluster(&self) -> Option<&EtcdadmCluster> {
        let found = self.own_etcd.as_ref()?.found.as_ref();
        found.filter(|etcd| is_ours(etcd, &self.object))
    }

    fn reported_members(&self) -> &[MemberStatus] {
        let status = self.object.status.as_ref();
        status.map_or(&[], |status| &status.etcd.members)
    }
}

pub fn actions(observed: &Observed) -> Vec<(Stage, Action)> {
    let Some(own) = &observed.own_etcd else {
        return Vec::new();
    };
    let staged = [
        (Stage::Prerequisites, claim(observed, own)),
        (Stage::Observations, publish_health(observed)),
        // Until this is done, the EtcdadmCluster would hand the members straight back.
        (Stage::Clients, keep_dedicated_members(observed, own)),
        (Stage::Clients, hand_over(observed)),
        (Stage::Clients, withdraw_refused_version(observed)),
        (Stage::Clients, ask_for_members_back(observed)),
        (Stage::Clients, delete_emptied_cluster(observed, own)),
    ];
    staged
        .into_iter()
        .filter_map(|(stage, action)| Some((stage, action?)))
        .collect()
}

fn claim(observed: &Observed, own: &OwnEtcd) -> Option<Action> {
    if own.is_delegated {
        return None;
    }
    handover::claim(observed.etcd(), names::ETCD_CLUSTER_LABEL, &own.name)
}

/// The EtcdadmCluster does not ask the API about Nodes, and goes by these annotations.
fn publish_health(observed: &Observed) -> Option<Action> {
    observed.group.machines.iter().find_map(|state| {
        let machine = &state.parts.machine;
        let health = observed
            .shares_hosts()
            .then(|| json!(state.control_plane).to_string());
        let is_released = capi::is_deleting(machine) && !has_pre_terminate_hook(machine);
        if is_released || machine.annotations().get(names::HEALTH_ANNOTATION) == health.as_ref() {
            return None;
        }
        let patch = json!({"metadata": {"annotations": {names::HEALTH_ANNOTATION: health}}});
        let description = format!("Note how the control plane on {} is doing", state.name());
        Some(Action::patch(
            "NoteHealth",
            Handle::of(machine),
            patch,
            description,
        ))
    })
}

fn hand_over(observed: &Observed) -> Option<Action> {
    let etcd = observed.own_etcdadm_cluster()?;
    let is_ready = observed.move_stage() == Some(MoveStage::HandingOver)
        && obstacle(observed).is_none()
        && observed.group.template.is_ok()
        && dedicated::keep(observed).is_none()
        && !teardown::is_forced(etcd);
    let receiver = Receiver {
        reference: objects::reference(etcd, true),
        label: names::ETCD_CLUSTER_LABEL,
        ca: ClusterSecret::Ca,
    };
    is_ready.then(|| handover::give(observed.etcd(), &receiver))
}

/// An EtcdadmCluster cannot heal while it asks for a version that could not join its members. On the way to `stacked`, the
/// control plane's spec no longer has the field in which to correct that.
fn withdraw_refused_version(observed: &Observed) -> Option<Action> {
    let etcd = observed.own_etcdadm_cluster()?;
    if observed.move_stage() != Some(MoveStage::ToStacked) {
        return None;
    }
    let running = voter_versions(observed.reported_members());
    let newest = running.iter().max()?.to_string();
    let settings = Settings::new(etcd.spec.etcdadm_config_spec.as_ref()?, &newest).ok()?;
    settings.version.may_join(&running).err()?;
    let config = json!({"cloudInitConfig": {"version": newest}});
    let patch = json!({"spec": {"etcdadmConfigSpec": config}});
    let description = format!("Have {} stay on etcd {newest}", etcd.name_any());
    Some(Action::patch("MoveEtcd", Handle::of(etcd), patch, description).notable())
}

/// Lets the dedicated members go once the stacked ones are all there. That stands until the spec is
/// reverted. If a stacked host fails afterwards, a dedicated member may stand in until it is replaced.
fn ask_for_members_back(observed: &Observed) -> Option<Action> {
    let etcd = observed.own_etcdadm_cluster()?;
    if observed.move_stage() != Some(MoveStage::ToStacked) {
        return None;
    }
    let replicas = validation::replicas(&observed.object).ok()?;
    let mut hosts = observed.group.hosts();
    let is_complete = observed.group.machines.len() == replicas
        && hosts.all(|(state, host)| {
            let machine = &state.parts.machine;
            machine.has_stacked_etcd()
                && host.stays()
                && host.serves()
                && machine.condition(MEMBER_CONDITION, "True").is_some()
        });
    let present = etcd.annotations().get(names::MOVE_TO_STACKED_ANNOTATION);
    let wanted = replicas.to_string();
    if present == Some(&wanted) || (present.is_none() && !is_complete) {
        return None;
    }
    let patch = json!({"metadata": {"annotations": {names::MOVE_TO_STACKED_ANNOTATION: wanted}}});
    let description = format!("Have the members of {} leave", etcd.name_any());
    Some(Action::patch("MoveEtcd", Handle::of(etcd), patch, description).notable())
}

/// Takes that request back as soon as the spec is reverted, even if the rest of the spec is not valid.
fn keep_dedicated_members(observed: &Observed, own: &OwnEtcd) -> Option<Action> {
    own.dedicated.as_ref()?;
    let etcd = observed.own_etcdadm_cluster()?;
    etcd.annotations().get(names::MOVE_TO_STACKED_ANNOTATION)?;
    let patch = json!({"metadata": {"annotations": {names::MOVE_TO_STACKED_ANNOTATION: null}}});
    let description = format!("Have the members of {} stay", own.name);
    Some(Action::patch("MoveEtcd", Handle::of(etcd), patch, description).notable())
}

/// Deletes an EtcdadmCluster that manages no member. One whose deletion has been forced is never used again.
fn delete_emptied_cluster(observed: &Observed, own: &OwnEtcd) -> Option<Action> {
    let etcd = observed.own_etcdadm_cluster()?;
    let is_forced = teardown::is_forced(etcd);
    let is_unwanted = own.dedicated.is_none() || is_forced;
    let is_going = is_forced && etcd.metadata.deletion_timestamp.is_some();
    if !own.is_empty || !is_unwanted || is_going {
        return None;
    }
    let patch = json!({"metadata": {"annotations": {names::FORCE_DELETE_ANNOTATION: ""}}});
    let operations = vec![
        Operation::Patch(Handle::of(etcd), patch),
        Operation::Delete(Handle::of(etcd)),
    ];
    let description = format!("Delete EtcdadmCluster {}, which has no member", own.name);
    Some(Action::of_all("DeleteEtcd", description, Ok(operations)).notable())
}

/// Says why the move cannot begin or go on.
pub fn obstacle(observed: &Observed) -> Option<String> {
    let own = observed.own_etcd.as_ref()?;
    match own.stage? {
        MoveStage::HandingOver => handover_obstacle(observed, own),
        MoveStage::ToDedicated | MoveStage::ToStacked if is_restoring(own) => {
            Some("etcd is being restored".into())
        }
        MoveStage::ToStacked => {
            let settings = observed.validated.as_ref().ok()?.build.etcd.as_ref()?;
            check_new_members(settings, observed.reported_members()).err()
        }
        MoveStage::ToDedicated | MoveStage::CleaningUp => None,
    }
}

fn is_restoring(own: &OwnEtcd) -> bool {
    let record = own.record.as_ref();
    record.is_some_and(|record| record.restore.is_some())
}

fn handover_obstacle(observed: &Observed, own: &OwnEtcd) -> Option<String> {
    let etcd = observed.etcd();
    if own.found.is_some() && observed.own_etcdadm_cluster().is_none() {
        return Some(format!(
            "EtcdadmCluster {} is not this control plane's",
            own.name
        ));
    }
    if let Some(error) = &own.disagreement {
        return Some(error.to_string());
    }
    let kubernetes = own.dedicated.as_ref()?.version.as_ref();
    if kubernetes.is_some_and(|version| version.parse::<EtcdVersion>().is_ok()) {
        return Some(
            "spec.etcd.dedicated.version is a Kubernetes version. etcd's is in its etcdadmConfigSpec".into(),
        );
    }
    if matches!(etcd.probe.route, RouteState::Relayed(_)) {
        return Some(
            "the manager reaches the hosts only through the Kubernetes API, and dedicated etcd needs a route or a bastion".into(),
        );
    }
    let config = own.dedicated.as_ref()?.etcdadm_config_spec.clone();
    let version = &etcd.record.as_ref()?.etcd_version;
    let problem = match Settings::new(&config.unwrap_or_default(), version) {
        Ok(settings) => check_new_members(&settings, observed.reported_members()).err(),
        Err(error) => Some(
            error
                .under("spec.etcd.dedicated.etcdadmConfigSpec")
                .to_string(),
        ),
    };
    problem.or_else(|| handover::obstacle(etcd, ClusterSecret::Ca))
}

fn voter_versions(members: &[MemberStatus]) -> Vec<EtcdVersion> {
    let voters = members.iter().filter(|member| !member.learner);
    voters
        .filter_map(|member| member.version.as_ref()?.parse().ok())
        .collect()
}

/// Checks that members with these settings could join the present ones, and hold their data.
fn check_new_members(settings: &Settings, members: &[MemberStatus]) -> Result<(), String> {
    // They come from status, which a move of the Cluster drops.
    if members.is_empty() {
        return Err("etcd's members have yet to be reported".into());
    }
    (settings.version.may_join(&voter_versions(members))).map_err(|error| error.to_string())?;
    for size in members.iter().filter_map(|one| one.database_size.clone()) {
        let bytes = settings::bytes(&Quota::Quantity(size.clone()));
        if bytes.is_some_and(|bytes| bytes.unsigned_abs() >= settings.quota_bytes()) {
            return Err(format!(
                "the database has {size}, which is more than the new members' quota"
            ));
        }
    }
    Ok(())
}

/// Keeps the control plane's planner, which does not see the members, from taking any away too soon.
pub fn restrain_planner(observed: &mut Observed) {
    if !observed.shares_hosts() {
        return;
    }
    let mut machines = observed.group.machines.iter();
    let has_begun = machines.any(|state| !state.parts.machine.has_stacked_etcd());
    let is_early = !has_begun && lacks_dedicated_members(observed);
    let mut members = observed.external_etcd.status.members.iter();
    let has_quorum = members.any(|member| member.healthy);

    let membership = &mut observed.group.etcd.membership;
    if is_early {
        membership.rollout = Rollout::Held;
    }
    for (state, host) in observed.group.machines.iter().zip(&mut membership.hosts) {
        // Rule 5.
        if !has_quorum && state.parts.machine.has_stacked_etcd() {
            host.protection = Some(Protection::Guest { is_marked: true });
        }
    }
}

fn lacks_dedicated_members(observed: &Observed) -> bool {
    let Some(dedicated) = observed
        .own_etcd
        .as_ref()
        .and_then(|own| own.dedicated.as_ref())
    else {
        return false;
    };
    let is_dedicated = |member: &MemberStatus| {
        let machine = member.machine.as_ref();
        machine.is_some_and(|name| observed.group.machine(name).is_none())
    };
    let members = observed.external_etcd.status.members.iter();
    let voters = members.filter(|member| member.healthy && !member.learner && is_dedicated(member));
    (voters.count() as i32) < dedicated.replicas()
}

/// Says how far the move has got.
pub fn progress(observed: &Observed) -> Option<Cause> {
    let own = observed.own_etcd.as_ref()?;
    let stage = own.stage?;
    if let Some(why) = obstacle(observed) {
        let message = format!("etcd cannot move: {why}.");
        return Some(Cause::new(Severity::Warning, Reason::MovingEtcd, message));
    }
    let name = &own.name;
    let machines = observed.group.machines.iter();
    let stacked = machines
        .filter(|state| state.parts.machine.has_stacked_etcd())
        .count();
    let others = observed.group.machines.len() - stacked;
    let message = match stage {
        MoveStage::HandingOver => format!("Handing etcd over to EtcdadmCluster {name}."),
        MoveStage::ToDedicated if lacks_dedicated_members(observed) => {
            format!("Waiting for the members of EtcdadmCluster {name} to join. See its status.")
        }
        MoveStage::ToDedicated => format!("Machines that still run a member: {stacked}."),
        MoveStage::ToStacked if others > 0 => format!("Machines that run no member yet: {others}."),
        MoveStage::ToStacked => {
            format!("Waiting for the members of EtcdadmCluster {name} to leave. See its status.")
        }
        MoveStage::CleaningUp => format!("Deleting EtcdadmCluster {name}."),
    };
    Some(Cause::new(Severity::Info, Reason::MovingEtcd, message))
}

/// Says so if the new members get a lower quota than the old ones have, since the settings do not carry over.
pub fn quota_change(observed: &Observed) -> Option<String> {
    let own = observed.own_etcd.as_ref()?;
    let stacked = observed.validated.as_ref().ok()?.build.etcd.as_ref()?;
    let dedicated = |config: Option<&EtcdadmConfigSpec>| {
        let config = config.cloned().unwrap_or_default();
        Settings::new(&config, &stacked.version.to_string()).ok()
    };
    let (old, new) = match own.stage? {
        MoveStage::HandingOver => {
            let config = own.dedicated.as_ref()?.etcdadm_config_spec.as_ref();
            (stacked.quota_bytes(), dedicated(config)?.quota_bytes())
        }
        MoveStage::ToStacked => {
            let config = own.found.as_ref()?.spec.etcdadm_config_spec.as_ref();
            (dedicated(config)?.quota_bytes(), stacked.quota_bytes())
        }
        MoveStage::ToDedicated | MoveStage::CleaningUp => return None,
    };
    (new < old).then(|| {
        format!(
            "etcd's quota falls from {}Mi to {}Mi.",
            old >> 20,
            new >> 20
        )
    })
}

/// Lists the steps that are left of the move, for `quorate explain`.
pub fn steps(observed: &Observed) -> Vec<String> {
    let Some((own, stage)) = observed.own_etcd.as_ref().zip(observed.move_stage()) else {
        return Vec::new();
    };
    let name = &own.name;
    let wants_stacked = own.dedicated.is_none();
    let states = observed.group.machines.iter();
    let outdated = states.filter(|state| state.parts.machine.has_stacked_etcd() != wants_stacked);
    let mut dedicated_members: Vec<_> = observed
        .reported_members()
        .iter()
        .filter_map(|member| member.machine.as_ref())
        .filter(|machine| observed.group.machine(machine).is_none())
        .collect();
    dedicated_members.sort();

    let mut steps = Vec::new();
    if stage == MoveStage::HandingOver {
        steps.push(format!(
            "Create EtcdadmCluster {name}, and let it manage etcd's members"
        ));
    }
    if let Some(dedicated) = &own.dedicated {
        for _ in dedicated_members.len() as i32..dedicated.replicas() {
            steps.push("Create an etcd Machine, add it as a learner, and promote it".into());
        }
    }
    for state in outdated {
        let old = state.name();
        if wants_stacked {
            steps.push(
                "Create a control-plane Machine with a member, add that as a learner, and promote it".into(),
            );
            steps.push(format!("Delete {old}, once the new Machine serves"));
        } else {
            steps.push("Create a control-plane Machine without a member".into());
            steps.push(format!(
                "Remove the member on {old} and delete its Machine, once the new one serves"
            ));
        }
    }
    if wants_stacked {
        for machine in dedicated_members {
            steps.push(format!(
                "Remove the member on {machine}, and delete its Machine"
            ));
        }
        steps.push(format!(
            "Take etcd's members back, and delete EtcdadmCluster {name}"
        ));
    }
    steps
}
