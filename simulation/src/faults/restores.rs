//! Disasters, and what the user does about them.

use quorate::api::capi::Machine;
use quorate::api::restore::EtcdRestore;
use serde_json::{Value, json};

use super::{Fault, Repair, ScheduledFault};
use crate::model::capi::CLUSTER;
use crate::model::desired::Subject;
use crate::model::restore::SnapshotData;
use crate::model::{MINUTE, SECOND, World};
use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recovery {
    TakeSnapshot,
    /// All hosts but one die for good. The one that is left may reboot.
    KillMost,
    KillEveryHost,
    /// The manager loses its route to the present hosts for some minutes, and reaches new ones.
    LoseOldRoutes,
    FromSnapshot,
    FromSurvivor,
    CallOff,
}

impl Recovery {
    pub const ALL: [Self; 7] = [
        Self::LoseOldRoutes,
        Self::TakeSnapshot,
        Self::KillMost,
        Self::KillEveryHost,
        Self::FromSnapshot,
        Self::FromSurvivor,
        Self::CallOff,
    ];

    /// Inserts a random sequence of these among a history's other faults.
    pub fn insert_sequence(faults: &mut Vec<ScheduledFault>, random: &mut Random) {
        use Recovery::*;
        let sequence: &[_] = random.of([
            &[TakeSnapshot, FromSnapshot][..],
            &[TakeSnapshot, FromSnapshot, CallOff],
            &[TakeSnapshot, FromSnapshot, FromSnapshot],
            &[TakeSnapshot, KillMost, FromSnapshot],
            &[TakeSnapshot, KillEveryHost, FromSnapshot],
            &[TakeSnapshot, LoseOldRoutes, FromSnapshot],
            &[KillMost, FromSurvivor],
            &[KillMost, FromSurvivor, CallOff],
            &[FromSurvivor, FromSnapshot],
        ]);
        let mut at = 0;
        for recovery in sequence {
            at = random.within(at as i64..(at + 2).min(faults.len() + 1) as i64) as usize;
            let time = random.of([SECOND, 30 * SECOND, 4 * MINUTE]);
            let requests = random.within(0..600) as u64;
            let scheduled = ScheduledFault {
                time: random.within(0..time),
                requests: Some(requests),
                fault: Fault::Recovery(*recovery),
            };
            faults.insert(at, scheduled);
            at += 1;
        }
    }
}

impl World {
    pub(super) fn recover(&mut self, recovery: Recovery) -> Option<()> {
        if self.desired.subject == Subject::External {
            return None;
        }
        match recovery {
            Recovery::TakeSnapshot => {
                let ours = self.checker.committed;
                let source = self.pick_host(|host| host.is_in(ours));
                let data = source
                    .and_then(|at| self.data_on(at))
                    .unwrap_or(SnapshotData::plain(self.desired.host_spec.version));
                self.snapshot.insert(data).survivor = None;
            }
            Recovery::KillMost | Recovery::KillEveryHost => {
                if !self.checker.published {
                    return None;
                }
                let spared = self
                    .pick_host(|host| recovery == Recovery::KillMost && host.member_ref.is_some());
                self.destroy(
                    (0..self.hosts.len())
                        .filter(|at| Some(*at) != spared)
                        .collect(),
                );
                if let Some(at) = spared
                    && self.random.one_in(2)
                {
                    self.reboot(at);
                }
            }
            Recovery::LoseOldRoutes => {
                let end = self.now + self.random.within(4 * MINUTE..15 * MINUTE);
                for host in &mut self.hosts {
                    host.unreachable = true;
                    self.script
                        .repairs
                        .push((end, Repair::RestoreRoute(host.name.clone())));
                }
            }
            Recovery::FromSnapshot => {
                self.restore_snapshot();
            }
            Recovery::FromSurvivor => {
                self.recover_survivor(None);
            }
            Recovery::CallOff => {
                let name = format!("restore-{}", self.script.restores);
                self.api.remove::<EtcdRestore>(&name)?;
            }
        }
        Some(())
    }

    pub fn restore_snapshot(&mut self) {
        self.checker.restores.asked |= self.snapshot.is_some();
        self.ask_for_restore(json!({"snapshot": {"key": "key", "store": {"folder": {}}}}));
    }

    pub fn recover_survivor(&mut self, name: Option<&str>) {
        self.checker.restores.asked = true;
        self.ask_for_restore(json!({"survivor": {"machine": name}}));
    }

    fn ask_for_restore(&mut self, source: Value) {
        // The user names the etcd version, as the manual says, since only the record knew it.
        if self.checker.record_lost {
            self.edit_spec(|desired| desired.unnamed = false);
        }
        self.script.restores += 1;
        let name = format!("restore-{}", self.script.restores);
        let object =
            json!({"metadata": {"name": name}, "spec": {"clusterName": CLUSTER, "source": source}});
        self.api.create::<EtcdRestore>(
            serde_json::from_value(object).expect("this is an EtcdRestore"),
            self.now,
        );
    }

    /// Returns whether the record holds what cannot be had from the members again.
    pub(super) fn is_in_a_restore(&self) -> bool {
        let retired = |name: &String| self.api.get::<Machine>(name).is_some();
        self.checker.restores.open
            || self.checker.restores.retired.iter().any(retired)
            || self
                .api
                .all::<EtcdRestore>()
                .any(|restore| restore.outcome().is_none())
    }
}
