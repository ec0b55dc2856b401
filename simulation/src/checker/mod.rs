//! Holds the controller to the safety rules. It shares no code with the planner, and goes by what is true in the models.
//!
//! No controller can know of a fault that lands after it has looked. So a step is judged by what was true at some moment
//! of its pass, and a member that still names a leader counts as healthy.

mod availability;
mod control_plane;
pub mod deletion;
pub mod machines;
pub mod maintenance;
pub mod marks;
pub mod members;
mod new_hosts;
pub mod outcome;
pub mod pods;
pub mod reachability;
mod record;
pub mod renewal;
mod replacement;
pub mod restore;
mod secrets;
pub mod status;
pub mod updates;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::names;

use crate::model::capi::is_deleted;
use crate::model::certificates::Trust;
use crate::model::desired::{Desired, Subject};
use crate::model::etcd::{Etcd, Member};
use crate::model::hosts::Host;
use crate::model::{Time, World, trace};
pub use control_plane::addon;
pub use secrets::secret;

/// A member that is further behind than this is not healthy.
const MAX_LAG: u64 = 5000;

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: &'static str,
    pub text: String,
}

/// The last time at which something was true, or `Time::MAX` while it is.
#[derive(Clone, Copy, Default)]
struct LastTrue(Time);

impl LastTrue {
    fn set(&mut self, holds: bool, now: Time) {
        self.0 = if holds { Time::MAX } else { self.0.min(now) };
    }

    /// Returns whether it has been true at any moment from `time` on.
    fn held_since(self, time: Time) -> bool {
        self.0 >= time
    }
}

/// What the checker remembers of the world.
#[derive(Clone, Default)]
pub struct CheckerState {
    pub violation: Option<Violation>,
    /// The index of the cluster that has been committed or adopted.
    pub committed: Option<usize>,
    /// Whether clients have been told of that cluster. From then on they write.
    pub published: bool,
    /// Whether the record has been deleted, and no longer names a cluster.
    pub record_lost: bool,
    /// Whether a lost record has ever been written again.
    has_replaced_a_record: bool,
    /// How often the Secrets of etcd's CAs have been written.
    ca_writes: u32,
    ca_writes_before_pass: u32,
    pub owner: deletion::Owner,
    pub objects_restored: bool,
    /// Objects were restored without their owners while a Secret of the other controller's still lacked our label.
    pub disowned: bool,
    /// The last cluster that was committed, and then made a proposal again.
    reopened: Option<usize>,
    pub restores: restore::Restores,
    /// A fault is in force, or the manager is down.
    disturbed: LastTrue,
    /// Something stands in the way of renewing certificates.
    renewal_hindered: LastTrue,
    /// Whether the user has ever asked for a rotation of the Kubernetes CAs.
    pub rotates_cluster_keys: bool,
    /// Whether the user has been given a kubeconfig.
    pub has_kubeconfig: bool,
    /// What the user wanted when the spec of the dedicated etcd was last passed on.
    pub desired_of_dedicated_etcd: Option<Desired>,
    pub elected: Time,
    /// The index of the last write that a client was told is safe.
    pub acknowledged: u64,
    recorded_tokens: Vec<String>,
    quorum: LastTrue,
    healthy: BTreeMap<u64, LastTrue>,
    pub pass_start: Time,
    /// The control plane had asked the dedicated members to leave. It passes a reverted spec on only in its next pass.
    dedicated_may_leave: bool,
    /// All that the user has wanted during this pass.
    pub desired_in_pass: Vec<Desired>,
    /// At the start of the pass: the hosts that were not being deleted, and those that were held for API servers.
    staying: Vec<(Subject, String)>,
    held: Vec<String>,
    /// The lowest Kubernetes minors that Nodes have had since the controller last found everything healthy.
    lowest: Vec<u32>,
    /// The Kubernetes minors that any host has been a Node with.
    pub minors_run: BTreeSet<u32>,
    /// The highest that the oldest API server's minor has been during this pass.
    add_on_limit: Option<u32>,
    /// Whether the controller has once found everything healthy.
    pub has_settled: bool,
    all_unreachable: LastTrue,
    /// The signer and the bundle that were last written to etcd's CA Secret.
    trust: Option<Trust>,
}

/// What the checker remembers of one host.
#[derive(Clone, Default)]
pub struct HostRecord {
    /// Since when the host has been a healthy voter.
    healthy_since: Option<Time>,
    /// The earliest that the controller could have begun to count against the host.
    suspect_since: Option<Time>,
    /// Its Node says that its control plane works.
    serving: LastTrue,
    /// Since when that has also been true.
    served_since: Option<Time>,
    /// Its API server works, or its Node says so.
    answering: LastTrue,
    /// Its Node says that all its pods are ready, though its member may be a learner.
    working: LastTrue,
    /// The manager has a route to it.
    reachable: LastTrue,
    powered: LastTrue,
    /// Since when the user has had it marked to be left alone.
    pub marked_since: Option<Time>,
    /// Since when it has run a member of our cluster that would tell the manager its revision.
    answers_since: Option<Time>,
    /// The controller has had its pod stopped while its member was healthy, and it is not back yet.
    is_restarting: bool,
    /// The number of writes of the CAs when its StatefulSet was last written.
    ca_writes_at_restart: u32,
    /// Since when the controller has had its data down as wrong.
    noted_as_wrong_since: Option<Time>,
}

impl CheckerState {
    /// Returns the hosts of a group that were not being deleted at the start of the pass.
    fn staying(&self, subject: Subject) -> impl Iterator<Item = &String> {
        self.staying
            .iter()
            .filter(move |(group, _)| group.has_same_owner(subject))
            .map(|(_, name)| name)
    }

    /// Returns all that the user has wanted of a group during this pass.
    fn desired(&self, subject: Subject) -> impl Iterator<Item = Desired> {
        self.desired_in_pass
            .iter()
            .map(move |desired| desired.of(subject))
    }

    fn was_healthy(&self, member: &Member) -> bool {
        self.healthy
            .get(&member.id)
            .is_some_and(|until| until.held_since(self.pass_start))
    }

    fn had_quorum(&self) -> bool {
        self.quorum.held_since(self.pass_start)
    }

    fn stayed_healthy(&self, record: &HostRecord) -> bool {
        record
            .healthy_since
            .is_some_and(|since| since < self.pass_start)
    }
}

pub fn fail(world: &mut World, rule: &'static str, text: String) {
    if world.checker.violation.is_none() {
        trace!(world, "VIOLATION of {rule}: {text}");
        world.checker.violation = Some(Violation { rule, text });
    }
}

type Verdict = Result<(), (&'static str, String)>;

/// Fails the history if a safety rule is broken. Deleting the Cluster overrides them all.
fn judge(world: &mut World, verdict: impl FnOnce(&World) -> Verdict) {
    if world.is_cluster_deleted() {
        return;
    }
    if let Err((rule, text)) = verdict(world) {
        fail(world, rule, text);
    }
}

macro_rules! require {
    ($holds:expr, $rule:literal, $($text:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(($rule, format!($($text)*)));
        }
    };
}
use require;

fn is_quorum(votes: usize, voters: usize) -> bool {
    2 * votes > voters
}

fn committed_cluster(world: &World) -> Option<&Etcd> {
    world.checker.committed.map(|at| &world.clusters[at])
}

/// Notes what the passes that begin now can know. Passes that overlap begin at the same moment.
pub fn begin_pass(world: &mut World) {
    let mut staying = Vec::new();
    let mut held = Vec::new();
    for machine in world.machines() {
        if !is_deleted(machine) {
            staying.push((
                world.subject_of(machine).unwrap_or_default(),
                machine.name_any(),
            ));
        } else if machines::is_held(world, machine) {
            held.push(machine.name_any());
        }
    }
    for entry in world.pods.entries.iter().filter(|entry| !entry.leaving) {
        staying.push((Subject::Pods, entry.name.clone()));
    }
    world.checker.add_on_limit = control_plane::oldest_server(world);
    let dedicated_may_leave = (world.api.all::<EtcdadmCluster>()).any(|etcd| {
        etcd.annotations()
            .contains_key(names::MOVE_TO_STACKED_ANNOTATION)
    });
    let checker = &mut world.checker;
    checker.staying = staying;
    checker.held = held;
    checker.ca_writes_before_pass = checker.ca_writes;
    checker.pass_start = world.now;
    checker.desired_in_pass.clear();
    checker.dedicated_may_leave = dedicated_may_leave;
    if let Some(passed_on) = checker.desired_of_dedicated_etcd {
        let control_plane = world.desired.as_dedicated().control_plane;
        checker.desired_in_pass.push(Desired {
            control_plane,
            ..passed_on
        });
    }
    checker.desired_in_pass.push(world.desired);
}

/// Records that a controller has found all its hosts healthy and has nothing to write, so it has forgotten earlier failures.
pub fn settled(world: &mut World, subject: Subject) {
    let checker = &mut world.checker;
    if world
        .desired
        .control_plane_subject()
        .is_none_or(|last| last == subject)
    {
        checker.has_settled = true;
        checker
            .lowest
            .drain(..checker.lowest.len().saturating_sub(1));
    }
    for host in &mut world.hosts {
        if host.subject == subject && checker.stayed_healthy(&host.record) {
            host.record.suspect_since = None;
        }
    }
}

/// Records that a fault has just struck or ended, or that the user has acted.
pub fn disturb(world: &mut World) {
    world.checker.disturbed.set(true, world.now);
    world.checker.disturbed.set(false, world.now);
}

/// Records what is true now, and checks the rules that hold at all times. This runs after every change in the world.
pub fn state(world: &mut World) {
    if world.is_cluster_deleted() {
        return;
    }
    let is_disturbed = world.script.has_outage() || world.link.is_down(world.now);
    world.checker.disturbed.set(is_disturbed, world.now);
    renewal::state(world);
    control_plane::record_versions(world);
    restore::state(world);
    let all_unreachable = world.is_all_unreachable();
    world
        .checker
        .all_unreachable
        .set(all_unreachable, world.now);
    for at in 0..world.hosts.len() {
        record_host(world, at);
    }
    judge(world, updates::keys_agree);
    let Some(cluster) = world.checker.committed else {
        return;
    };
    record_members(world, cluster);
    let etcd = &world.clusters[cluster];
    if etcd.leader != 0 && etcd.index < world.checker.acknowledged {
        fail(
            world,
            "durability",
            "the leader lacks a write that was acknowledged".into(),
        );
    } else if world.checker.published
        && let Some(index) = world.clusters[cluster].write()
    {
        world.checker.acknowledged = index;
    }
    judge(world, |world| stops_leave_a_quorum(world, cluster));
}

fn record_host(world: &mut World, at: usize) {
    let now = world.now;
    let host = &world.hosts[at];
    let serves = world.serves(host) && host.kube.seems_to_serve();
    let answers = world.has_api(host) || host.kube.seems_to_answer();
    let is_healthy = match host.subject {
        Subject::External => serves && !world.script.all_unreachable,
        Subject::Etcd | Subject::Stacked | Subject::Pods => is_healthy_voter(world, host),
    };
    let tells_revision = restore::is_reachable_survivor(world, host);
    let is_back = host.record.is_restarting && is_healthy && world.has_lasting_pod(host);
    let is_reachable = !world.is_unreachable(host);
    let host = &mut world.hosts[at];
    let record = &mut host.record;
    record.answering.set(answers, now);
    record.reachable.set(is_reachable, now);
    record.powered.set(!host.off, now);
    record.working.set(host.kube.seems_to_work(), now);
    record.serving.set(host.kube.seems_to_serve(), now);
    record.is_restarting &= !is_back;
    if tells_revision {
        record.answers_since.get_or_insert(now);
    } else {
        record.answers_since = None;
    }
    if serves {
        record.served_since.get_or_insert(now);
    } else {
        record.served_since = None;
    }
    if is_healthy {
        record.healthy_since.get_or_insert(now);
    } else {
        record.healthy_since = None;
        record.suspect_since.get_or_insert(now);
    }
}

fn is_healthy_voter(world: &World, host: &Host) -> bool {
    let Some((cluster, id)) = host.member_ref else {
        return false;
    };
    if world.checker.committed.is_some_and(|ours| ours != cluster) {
        return false;
    }
    let etcd = &world.clusters[cluster];
    etcd.member(id).is_some_and(|member| {
        member.diverged.is_none()
            && !member.learner
            && etcd.in_touch(member)
            && member.lag <= MAX_LAG
    })
}

fn record_members(world: &mut World, cluster: usize) {
    let etcd = &world.clusters[cluster];
    world.checker.quorum.set(etcd.leader != 0, world.now);
    for member in &etcd.members {
        let is_healthy = member.running && member.known_leader != 0 && member.lag <= MAX_LAG;
        let healthy = world.checker.healthy.entry(member.id).or_default();
        healthy.set(is_healthy, world.now);
    }
}

fn stops_leave_a_quorum(world: &World, cluster: usize) -> Verdict {
    let etcd = &world.clusters[cluster];
    let running = etcd.voters().filter(|member| {
        !world
            .host_of(cluster, member.id)
            .is_some_and(|host| host.is_stopped)
    });
    require!(
        is_quorum(running.count(), etcd.voters().count()),
        "rule 1",
        "requests to stop have cost the quorum"
    );
    Ok(())
}
