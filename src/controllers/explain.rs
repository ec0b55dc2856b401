//! A pass that stops before it acts, for `quorate explain`.
//!
//! The command may run far from the hosts. What it cannot see for itself it takes from status, so
//! that a fault in its own route is never mistaken for one in etcd.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::control_plane::external_etcd::ExternalEtcd;
use super::driver::Reconciled;
use super::{Error, teardown};
use crate::api::capi::{self, Cluster};
use crate::api::condition::{Cause, Condition};
use crate::api::etcdadm_cluster::{EtcdadmCluster, MemberStatus, majority};
use crate::api::names;
use crate::api::settings::SpecError;
use crate::api::version::EtcdVersion;
use crate::engine::membership::{self, Contact, Formation, ReplaceReason};
use crate::engine::restore::preview::{self, Evidence, Preview};
use crate::engine::status::member_from_status;
use crate::engine::{Backend, EtcdState};
use crate::etcd::probe::ProbeResult;
use crate::machines::Machines;
use crate::members::machines::{MachineGroup, update};

/// The user's view of one namespace.
pub struct Observer<'a> {
    pub machines: Machines<'a>,
    /// Whether the user may not read Secrets, which then all seem to be absent.
    pub secrets_forbidden: bool,
    pub now: Timestamp,
}

pub struct Explanation {
    /// What keeps the manager from acting for now.
    pub pause: Option<String>,
    pub finding: Finding,
}

pub enum Finding {
    Deleting,
    /// The manager leaves the object entirely alone.
    Idle(Cause),
    Active(Box<Assessment>),
}

/// What a pass makes of an object that it reconciles.
pub struct Assessment {
    /// The conditions that the manager would write now; or why only the manager can tell.
    pub conditions: Result<Vec<Condition>, Limitation>,
    /// Why nothing can be made from the spec.
    pub refusal: Option<SpecError>,
    /// What is accepted, and worth knowing.
    pub remarks: Vec<String>,
    /// Where the planner would start from, if the object has hosts; or why that is not known.
    pub start: Result<Option<Start>, String>,
    /// A control plane's own EtcdadmCluster, if that would be created or changed.
    pub etcd: Option<EtcdadmCluster>,
    /// The steps of a move between stacked and dedicated etcd, which no single planner can forecast.
    pub etcd_move: Vec<String>,
    /// What each EtcdRestore of the object's own etcd would do, by name.
    pub restores: BTreeMap<String, Result<Preview, Limitation>>,
}

/// The state from which the planner's steps are forecast.
pub struct Start {
    pub membership: membership::Observed,
    /// Whether the hosts run a control plane.
    pub runs_control_plane: bool,
    /// Whether Quorate keeps a KubeadmControlPlane's list of endpoints.
    pub sets_endpoints: bool,
}

/// Why the user sees less than the manager does.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Limitation {
    #[error("you may not read Secrets")]
    SecretsForbidden,
    #[error("{0} cannot be reached from here")]
    NoRoute(String),
    #[error("a restore runs the manager's image, which only the manager knows")]
    ImageUnknown,
}

impl Start {
    /// Returns the start for hosts that run only etcd.
    pub(super) fn of(membership: membership::Observed) -> Self {
        Self {
            membership,
            runs_control_plane: false,
            sets_endpoints: false,
        }
    }
}

impl Limitation {
    fn no_route_to(members: &[&str]) -> Option<Self> {
        if members.is_empty() {
            return None;
        }
        Some(Self::NoRoute(format!("etcd on {}", members.join(", "))))
    }
}

impl Observer<'_> {
    /// Does what the driver and a controller do before they observe, and then calls `assess`.
    ///
    /// `select_cluster` gets the object, the Cluster that it names, and whether its deletion is blocked.
    pub(super) async fn explain<K: Reconciled, Assess: Future<Output = Result<Finding, Error>>>(
        &self,
        object: &K,
        select_cluster: fn(&K, Option<Cluster>, bool) -> Result<Cluster, Cause>,
        assess: impl FnOnce(Cluster) -> Assess,
    ) -> Result<Explanation, Error> {
        let cluster = self.cluster(object).await?;
        let pause = pause(object, cluster.as_ref());
        let conditions = object.status().map_or(&[][..], K::conditions);
        // An object whose deletion is blocked is reconciled as usual.
        let is_blocked = conditions.iter().any(teardown::is_deletion_blocked);
        let is_deleting = capi::is_deleting(object) && !is_blocked;
        if is_deleting || cluster.as_ref().is_some_and(capi::is_deleting) {
            return Ok(Explanation {
                pause,
                finding: Finding::Deleting,
            });
        }
        let finding = match select_cluster(object, cluster, is_blocked) {
            Ok(cluster) => assess(cluster).await?,
            Err(cause) => Finding::Idle(cause),
        };
        Ok(Explanation { pause, finding })
    }

    /// Says what each of the cluster's EtcdRestores would do. `reported` are the members that the
    /// manager found, and `has_store` is whether the cluster has a `spec.backup`.
    pub(super) fn preview_restores(
        &self,
        backend: &dyn Backend,
        reported: &[MemberStatus],
        has_store: bool,
    ) -> BTreeMap<String, Result<Preview, Limitation>> {
        let etcd = backend.etcd();
        let evidence = evidence(etcd, reported);
        let mut previews = BTreeMap::new();
        for request in &etcd.restores.requests {
            // The record of earlier restores is a Secret.
            let preview = if self.secrets_forbidden {
                Err(Limitation::SecretsForbidden)
            } else {
                Ok(preview::preview(
                    backend, request, evidence, has_store, self.now,
                ))
            };
            previews.insert(request.object.name_any(), preview);
        }
        previews
    }

    async fn cluster(&self, object: &impl ResourceExt) -> Result<Option<Cluster>, Error> {
        let Some(name) = capi::cluster_name(object) else {
            return Ok(None);
        };
        let mut cluster = self
            .machines
            .namespace
            .objects::<Cluster>()
            .get(name)
            .await?;
        // The proxy's login would seem to be missing, and without a CA nothing is dialled anyway.
        if self.secrets_forbidden
            && let Some(cluster) = &mut cluster
        {
            cluster
                .annotations_mut()
                .remove(names::PROXY_SECRET_ANNOTATION);
        }
        Ok(cluster)
    }

    /// Returns why this look at etcd is worth less than the manager's, which found `reported`.
    pub(super) fn limitation(
        &self,
        etcd: &EtcdState,
        reported: &[MemberStatus],
    ) -> Option<Limitation> {
        if self.secrets_forbidden {
            return Some(Limitation::SecretsForbidden);
        }
        let is_confirmed = if etcd.is_committed() {
            etcd.membership.members.is_some()
        } else {
            etcd.hosts().any(|host| {
                matches!(
                    host.probed,
                    ProbeResult::Member(..) | ProbeResult::Mailbox { .. }
                )
            })
        };
        let mut unreached = Vec::new();
        for host in etcd.hosts() {
            let is_reported_healthy =
                status_of(reported, host.name()).is_some_and(|status| status.healthy);
            if matches!(host.probed, ProbeResult::Unreachable(_))
                && (!is_confirmed || is_reported_healthy)
            {
                unreached.push(host.name());
            }
        }
        Limitation::no_route_to(&unreached)
    }

    /// Puts what the manager has reported in the place of what was seen of a group of Machines.
    /// `wanted` is the spec's version of etcd, and the field that names it.
    pub(super) fn use_reported(
        &self,
        group: &mut MachineGroup,
        reported: &[MemberStatus],
        wanted: Option<(&EtcdVersion, &str)>,
    ) {
        if self.secrets_forbidden {
            // The obstacle would be the CAs, which only seem to be missing.
            group.etcd.membership.obstacle = None;
            let expiring = ReplaceReason::Certificate;
            for (machine, host) in group.machines.iter().zip(&mut group.etcd.membership.hosts) {
                let outdated = machine.parts.machine.condition("UpToDate", "False");
                if outdated
                    .is_some_and(|condition| condition.message.contains(&expiring.to_string()))
                {
                    host.replace_reasons.push(expiring);
                }
            }
        }
        if !group.etcd.has_members() {
            return;
        }
        if self.secrets_forbidden && (group.etcd.has_held_data || !reported.is_empty()) {
            group.etcd.membership.formation = Formation::Committed(Vec::new());
        }
        if let Some((version, field)) = wanted
            && let Err(error) = version.may_join(&versions(reported))
        {
            group.template = Err(SpecError::new(field, error));
        }
        use_reported_members(&mut group.etcd, reported);
    }
}

/// Returns whose word to take for the quorum. A lost quorum is seen from here as the manager sees it
/// if any host answers, and all that the manager reaches do.
fn evidence(etcd: &EtcdState, reported: &[MemberStatus]) -> Evidence {
    let mut any_answers = etcd.membership.hosts.is_empty();
    let mut misses_a_member = false;
    for host in etcd.hosts() {
        let answers = host.report().is_some();
        any_answers |= answers || host.offer.is_some();
        misses_a_member |=
            !answers && status_of(reported, host.name()).is_some_and(|status| status.healthy);
    }
    if any_answers && !misses_a_member {
        return Evidence::Probe;
    }
    let voters: Vec<_> = reported.iter().filter(|member| !member.learner).collect();
    let healthy = voters.iter().filter(|voter| voter.healthy).count();
    Evidence::Status {
        has_quorum: healthy >= majority(voters.len()),
    }
}

fn status_of<'a>(reported: &'a [MemberStatus], host: &str) -> Option<&'a MemberStatus> {
    reported
        .iter()
        .find(|status| status.machine.as_deref() == Some(host))
}

/// Takes the member list and the members' health from the manager's report.
pub(super) fn use_reported_members(etcd: &mut EtcdState, reported: &[MemberStatus]) {
    let has_alarms = reported.iter().any(|member| !member.alarms.is_empty());
    for host in &mut etcd.membership.hosts {
        host.contact = reported_contact(status_of(reported, &host.name));
        host.stops_on_request &= !has_alarms;
    }
    etcd.membership.members = Some(reported.iter().filter_map(member_from_status).collect());
}

fn reported_contact(status: Option<&MemberStatus>) -> Contact {
    if let Some(status) = status
        && status.healthy
        && let Some(member) = member_from_status(status)
    {
        return Contact::Healthy {
            id: member.id,
            leader: status.leader,
            caught_up: true,
        };
    }
    let problem = status.and_then(|status| status.message.clone());
    Contact::Unavailable(problem.unwrap_or("no member yet".into()))
}

/// Names the endpoints of the user's own etcd that are healthy for the manager, and that cannot be
/// reached from here.
pub(super) fn unreached_endpoints(
    external: &ExternalEtcd,
    reported: &[MemberStatus],
) -> Option<Limitation> {
    let results = &external.probe.as_ref()?.results;
    let mut unreached = Vec::new();
    for (member, result) in external.status.members.iter().zip(results) {
        let is_reported_healthy = reported
            .iter()
            .any(|other| other.healthy && other.client_url == member.client_url);
        if is_reported_healthy && !matches!(result, ProbeResult::Member(..)) {
            unreached.extend(member.client_url.as_deref());
        }
    }
    Limitation::no_route_to(&unreached)
}

/// Returns the versions that the voters run.
pub(super) fn versions(members: &[MemberStatus]) -> Vec<EtcdVersion> {
    members
        .iter()
        .filter(|member| !member.learner)
        .filter_map(|member| member.version.as_ref()?.parse().ok())
        .collect()
}

/// Names what has paused the object, if anything has.
fn pause(object: &impl ResourceExt, cluster: Option<&Cluster>) -> Option<String> {
    if !capi::is_paused(object, cluster) {
        return None;
    }
    Some(match cluster {
        Some(cluster) if cluster.spec.paused => {
            format!("spec.paused of Cluster {}", cluster.name_any())
        }
        _ => format!("its annotation {}", names::PAUSED_ANNOTATION),
    })
}

impl Assessment {
    /// Assesses a group of Machines. `reported` are the manager's conditions.
    pub(super) fn new(
        group: &MachineGroup,
        conditions: Result<Vec<Condition>, Limitation>,
        reported: &[Condition],
        caveats: Option<Cause>,
        observer: &Observer,
    ) -> Self {
        let mut remarks = Vec::new();
        remarks.extend(caveats.map(|cause| cause.message));
        remarks.extend(group.etcd.upgrade.wait().map(|cause| cause.message));
        if let Some(after) = group.policy.rollout_after
            && after > observer.now
        {
            remarks.push(format!(
                "Machines are replaced at {after}, as spec.rollout.after says."
            ));
        }
        let mut start = planner_input(&group.etcd, conditions.is_err(), reported);
        if group.policy.in_place.is_some() && observer.secrets_forbidden {
            remarks.push(
                "Which hosts can be updated in place is in Secrets. The steps below replace them instead.".into(),
            );
        } else if let Ok(membership) = &mut start {
            remarks.extend(update::forecast(group, membership));
        }
        Self {
            conditions,
            refusal: group.template.as_ref().err().cloned(),
            remarks,
            start: start.map(Start::of).map(Some),
            etcd: None,
            etcd_move: Vec::new(),
            restores: BTreeMap::new(),
        }
    }
}

/// Returns the planner's input for a forecast, or the manager's word on why there can be none.
pub(super) fn planner_input(
    etcd: &EtcdState,
    is_from_status: bool,
    reported: &[Condition],
) -> Result<membership::Observed, String> {
    let mut membership = etcd.membership.clone();
    // The steps are those that follow once an upgrade has its snapshot.
    membership.rollout = membership::Rollout::Allowed;
    if etcd.is_committed() {
        let healthy = membership
            .voters()
            .filter(|voter| membership.is_healthy(voter))
            .count();
        if is_from_status && healthy < majority(membership.voters().count()) {
            return Err(ready_message(reported));
        }
    } else if !etcd.has_held_data {
        // The CAs, etcd and the Cluster's infrastructure are all on their way, and a proposal is
        // soon made again.
        membership.obstacle = None;
        if etcd.has_members() {
            membership.formation = Formation::None;
            membership.members = None;
            for host in &mut membership.hosts {
                host.contact = Contact::Unavailable("booting".into());
            }
        }
    } else if etcd.has_members() {
        return Err(ready_message(reported));
    }
    Ok(membership)
}

fn ready_message(reported: &[Condition]) -> String {
    let ready = reported.iter().find(|condition| condition.kind == "Ready");
    let message = ready.and_then(|condition| condition.message.clone());
    message.unwrap_or("The manager has not reported yet.".into())
}
