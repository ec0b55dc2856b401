//! The order in which a controller takes its actions.

use k8s_openapi::jiff::Timestamp;

use super::membership::{self, Formation, Planner};
use super::restore::{self, Progress};
use super::{
    Action, Backend, EtcdState, Operation, maintenance, membership_action, recovery, setup, upgrade,
};
use crate::api::condition::Cause;
use crate::api::reason::Reason;

/// Every action belongs to a stage, and a pass takes the first action that is not backing off. So
/// this list is the order of all that the controller of an etcd or a control plane does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The finalizer, the record and the CAs. Every other action builds on these, so none is taken
    /// while one of them is missing.
    Prerequisites,
    /// Tying a host that another controller set up to its member. No other action is taken
    /// meanwhile, since that member would seem to have no host.
    Adoption,
    /// Rebuilding a lost record. Without one, nothing else is known to be safe (rule 3).
    Recovery,
    /// A restore, which the user has asked for and which makes the rest moot.
    Restore,
    /// Owning, enrolling and clearing away hosts. The planner can use a host only after this.
    Hosts,
    /// Recording that the API has answered, and letting users and workers in.
    Initialization,
    /// Storing what has been seen of hosts, so that timeouts run on if the manager restarts.
    Observations,
    /// Telling clients where etcd is. They must know new members before old ones leave (rule 6).
    Clients,
    /// Alarms, wrong data, space and CAs. These yield to a step of the planner by themselves,
    /// unless writes or the data are at stake.
    Maintenance,
    /// The planner's step.
    Membership,
    /// The snapshot before an upgrade, which is worth taking only of a cluster that is not healing.
    UpgradeSnapshot,
    /// Having hosts fetch and check an update in place, which must hold up no healing.
    Preparation,
    /// Labels, conditions and leftovers, on which neither data nor availability depends.
    Housekeeping,
    /// Add-ons in the workload cluster. They come late because its API may be slow to answer.
    Addons,
    /// Notes that change nothing, and must be made even while all else stands still.
    Notes,
}

/// What a cluster's controller is concerned with in this pass.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Normal,
    RecordLost,
    /// A restore has been asked for, and no empty cluster may form before it begins.
    AwaitingRestore,
    Restoring,
}

impl Mode {
    fn allows(self, stage: Stage) -> bool {
        match stage {
            Stage::Notes => true,
            Stage::Recovery => self == Self::RecordLost,
            Stage::Prerequisites | Stage::Restore => self != Self::RecordLost,
            Stage::Hosts => matches!(self, Self::Normal | Self::Restoring),
            _ => self == Self::Normal,
        }
    }
}

/// What to do about an etcd cluster, and why.
pub struct Plan<Op = Operation> {
    /// The actions in order. Each is safe by itself.
    pub actions: Vec<Action<Op>>,
    /// The planner's answer, whether or not other actions come first; or why it does not apply.
    pub membership: Result<membership::Plan, Cause>,
    /// How the restore stands that is under way or asked for.
    pub restore: Option<Cause>,
    /// The next moment at which time alone may bring an action.
    pub deadline: Option<Timestamp>,
}

impl<Op> Plan<Op> {
    pub fn is_settled(&self) -> bool {
        self.membership == Ok(membership::Plan::Settled)
    }
}

/// Collects the actions of the engine, the back end and the controller, and puts them in order.
pub struct PlanBuilder<'a, Op = Operation> {
    etcd: &'a EtcdState,
    staged: Vec<(Stage, Action<Op>)>,
    membership: membership::Plan,
    /// What is reported in place of the planner's answer, in a normal pass or without a record.
    instead: Option<Cause>,
    restore: Option<Cause>,
    deadlines: Vec<Timestamp>,
    now: Timestamp,
}

impl<'a, Op: From<Operation>> PlanBuilder<'a, Op> {
    /// Starts with the actions of the engine and the back end. `prerequisites` are the controller's
    /// own, which come before those of etcd.
    pub fn new(
        backend: &'a dyn Backend,
        planner: Planner,
        prerequisites: Option<Action>,
        now: Timestamp,
    ) -> Self {
        let etcd = backend.etcd();
        let mut builder = Self {
            etcd,
            staged: Vec::new(),
            membership: planner(&etcd.membership, now),
            instead: None,
            restore: None,
            deadlines: backend.deadlines(),
            now,
        };
        builder.add(Stage::Prerequisites, prerequisites);
        builder.add(Stage::Prerequisites, setup::next(backend));
        if let Some(Progress {
            actions,
            cause,
            deadline,
        }) = restore::next(backend, planner, now)
        {
            builder.add(Stage::Restore, actions);
            builder.restore = Some(cause);
            builder.wake_at(deadline);
        }
        for (stage, action) in backend.own_actions(now) {
            builder.add(stage, [action]);
        }
        if etcd.is_record_lost() {
            builder.add(Stage::Recovery, recovery::rebuild_record(backend));
            builder.instead = Some(recovery::record_missing(etcd));
        } else {
            builder.add_running_cluster(backend);
        }
        builder
    }

    fn add_running_cluster(&mut self, backend: &dyn Backend) {
        let etcd = self.etcd;
        let now = self.now;
        self.add(
            Stage::Maintenance,
            maintenance::next(etcd, &self.membership, now),
        );
        match &self.membership {
            membership::Plan::Step(step) => match membership_action::plan(backend, step, now) {
                Ok(action) => self.add(Stage::Membership, action),
                Err(refusal) => self.instead = Some(refusal),
            },
            membership::Plan::Wait(_) => {}
            membership::Plan::Settled => {
                self.instead = upgrade::hold(etcd);
                if let Some(wait) = backend.remaining_wait() {
                    self.membership = membership::Plan::Wait(wait);
                }
            }
        }
        self.add(Stage::UpgradeSnapshot, upgrade::next(etcd, now));
        self.add(Stage::Housekeeping, restore::finish(etcd));
        self.wake_at(membership::deadline(&etcd.membership, now));
        self.wake_at(maintenance::deadlines(etcd, now));
    }

    /// Returns the planner's answer.
    pub fn membership(&self) -> &membership::Plan {
        &self.membership
    }

    /// Adds actions after those that their stage has already.
    pub fn add<Narrower>(
        &mut self,
        stage: Stage,
        actions: impl IntoIterator<Item = Action<Narrower>>,
    ) where
        Op: From<Narrower>,
    {
        self.staged
            .extend(actions.into_iter().map(|action| (stage, action.widen())));
    }

    /// Whether a stage has any action.
    pub fn has(&self, stage: Stage) -> bool {
        self.staged.iter().any(|(other, _)| *other == stage)
    }

    /// Drops the actions of a stage, for a controller that must do something else first.
    pub fn clear(&mut self, stage: Stage) {
        self.staged.retain(|(other, _)| *other != stage);
    }

    /// Puts off the planner's step, and reports why.
    pub fn hold_step(&mut self, cause: Cause) {
        self.clear(Stage::Membership);
        self.instead = Some(cause);
    }

    /// Replaces the engine's way of getting a record, for a cluster that never had one.
    pub fn take_over(&mut self, action: Option<Action>, cause: Cause) {
        self.clear(Stage::Recovery);
        self.add(Stage::Recovery, action);
        self.instead = Some(cause);
    }

    /// Asks for a pass at each of these moments.
    pub fn wake_at(&mut self, times: impl IntoIterator<Item = Timestamp>) {
        self.deadlines.extend(times);
    }

    fn mode(&self) -> Mode {
        let is_requested = self.restore.is_some();
        if self.etcd.restore().is_some() {
            Mode::Restoring
        } else if self.etcd.is_record_lost() {
            // Members that can still be taken over are, so that they can be fenced.
            let can_recover = self.has(Stage::Recovery);
            if is_requested && !can_recover {
                Mode::AwaitingRestore
            } else {
                Mode::RecordLost
            }
        } else if is_requested && self.etcd.membership.formation == Formation::None {
            Mode::AwaitingRestore
        } else {
            Mode::Normal
        }
    }

    pub fn finish(mut self) -> Plan<Op> {
        let mode = self.mode();
        self.staged.retain(|(stage, _)| mode.allows(*stage));
        self.staged.sort_by_key(|(stage, _)| *stage);
        if self.has(Stage::Prerequisites) || self.has(Stage::Adoption) {
            self.staged.truncate(1);
        }
        let instead = match (mode, &self.restore) {
            (Mode::AwaitingRestore | Mode::Restoring, Some(restore)) => {
                let message = format!("A restore has taken over. {}", restore.message);
                Some(Cause::new(restore.severity, Reason::Restoring, message))
            }
            _ => self.instead,
        };
        Plan {
            actions: self.staged.into_iter().map(|(_, action)| action).collect(),
            membership: instead.map_or(Ok(self.membership), Err),
            restore: self.restore,
            deadline: self
                .deadlines
                .into_iter()
                .filter(|time| *time > self.now)
                .min(),
        }
    }
}
