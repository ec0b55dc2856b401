//! Failures of hosts, etcd, the network and the manager.

use quorate::etcd::member::Alarm;

use super::Repair;
use crate::fakes::WriteFault;
use crate::model::capi::is_deleted;
use crate::model::desired::Subject;
use crate::model::etcd::Etcd;
use crate::model::hosts::{Defect, Host};
use crate::model::{World, trace};
use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// The manager is killed between any two of its requests.
    KillManager,
    CrashAfterWrite,
    LoseReply,
    MissEvents,
    Reboot,
    PowerCut,
    Kill,
    Wipe,
    Readdress,
    Stranger,
    Isolate,
    Split,
    /// The manager loses its route to one host, or to all.
    LoseRoute,
    LoseAllRoutes,
    SlowDisk,
    NeverBoots,
    NeverStarts,
    NeverCatchesUp,
    NoSpace,
    /// Free pages fill half the file.
    Fragment,
    /// Earlier revisions fill the quota.
    FillWithRevisions,
    Corrupt,
    /// A member's data goes wrong, and etcd raises no alarm.
    Damage,
    Fence,
    SilenceClient,
    /// A control-plane component fails for good.
    BreakComponent,
    /// Every host of a control plane dies.
    KillAll,
    /// The user's own etcd is down.
    ExternalEtcdDown,
    /// The kubelet of a member's pod is down, while the member runs on.
    StopKubelet,
}

impl Outage {
    pub const WEIGHTS: [(Self, u64); 29] = [
        (Self::StopKubelet, 4),
        (Self::BreakComponent, 3),
        (Self::KillAll, 4),
        (Self::ExternalEtcdDown, 3),
        (Self::KillManager, 3),
        (Self::CrashAfterWrite, 3),
        (Self::LoseReply, 3),
        (Self::MissEvents, 3),
        (Self::Reboot, 8),
        (Self::PowerCut, 2),
        (Self::Kill, 6),
        (Self::Wipe, 2),
        (Self::Readdress, 2),
        (Self::Stranger, 2),
        (Self::Isolate, 6),
        (Self::Split, 2),
        (Self::LoseRoute, 6),
        (Self::LoseAllRoutes, 2),
        (Self::SlowDisk, 2),
        (Self::NeverBoots, 2),
        (Self::NeverStarts, 2),
        (Self::NeverCatchesUp, 2),
        (Self::NoSpace, 1),
        (Self::Fragment, 3),
        (Self::FillWithRevisions, 2),
        (Self::Corrupt, 3),
        (Self::Damage, 4),
        (Self::Fence, 1),
        (Self::SilenceClient, 5),
    ];

    pub fn draw(subject: Subject, random: &mut Random) -> Self {
        loop {
            let outage = random.weighted(&Self::WEIGHTS);
            let applies = match subject {
                Subject::Pods => outage.applies_to_pods(),
                _ => outage != Self::StopKubelet,
            };
            if applies {
                return outage;
            }
        }
    }

    /// Returns whether the outage can happen to pods. For a pod, a host that dies or reboots is its Node.
    fn applies_to_pods(self) -> bool {
        use Outage::*;
        !matches!(
            self,
            BreakComponent
                | KillAll
                | ExternalEtcdDown
                | SilenceClient
                | Stranger
                | Readdress
                | NeverBoots
        )
    }
}

impl World {
    /// Returns `None` if the outage does not apply to this world.
    pub(super) fn start_outage(&mut self, outage: Outage) -> Option<()> {
        let subject = self.desired.subject;
        match outage {
            Outage::BreakComponent => {
                let at = self.pick_host(|host| host.subject != Subject::Etcd)?;
                let all = self.random.one_in(3);
                for (index, host) in self.hosts.iter_mut().enumerate() {
                    host.kube.broken |= host.subject != Subject::Etcd && (all || index == at);
                }
            }
            Outage::KillAll if subject == Subject::Stacked && !self.checker.published => {
                self.destroy((0..self.hosts.len()).collect());
            }
            Outage::KillAll if self.desired.control_plane_subject() == Some(Subject::External) => {
                let has_no_member = |at: &usize| self.hosts[*at].subject == Subject::External;
                self.destroy((0..self.hosts.len()).filter(has_no_member).collect());
            }
            Outage::ExternalEtcdDown if subject == Subject::External => {
                self.kubernetes.external_etcd_down = true;
                self.repair_later(Repair::ExternalEtcdUp);
            }
            Outage::KillAll | Outage::ExternalEtcdDown => return None,
            // An API server would serve the stranger's data, which is beyond any controller.
            Outage::Stranger if self.desired.control_plane_subject().is_some() => return None,
            Outage::StopKubelet => {
                let at = self.pick_host(|host| host.subject == Subject::Pods)?;
                self.hosts[at].pod.is_kubelet_down = true;
                self.repair_later(Repair::StartKubelet(self.hosts[at].name.clone()));
            }
            Outage::KillManager => self.link.crashed = true,
            Outage::CrashAfterWrite => self.link.armed = Some((0, WriteFault::Crash)),
            Outage::LoseReply => self.link.armed = Some((0, WriteFault::LostReply)),
            Outage::MissEvents => {
                self.api.drops_events = true;
                self.repair_later(Repair::DeliverEvents);
            }
            Outage::Reboot => {
                let at = self.pick_host(|_| true)?;
                self.reboot(at);
            }
            Outage::PowerCut => {
                for at in 0..self.hosts.len() {
                    self.reboot(at);
                }
            }
            Outage::Kill => {
                let at = self.pick_expendable_host(|host| host.address.is_some())?;
                self.destroy(vec![at]);
            }
            Outage::Wipe => {
                let at = self.pick_expendable_host(|host| host.member_ref.is_some())?;
                // Without the guard, the host that ran `etcdadm init` forms an empty cluster under the old id.
                let founder = self.hosts[at].is_foreign
                    && self.hosts[at]
                        .join_config()
                        .is_some_and(|join_config| join_config.token.is_some());
                // If it was the only member, nothing is left to tell the two apart by.
                let outnumbered = self
                    .checker
                    .committed
                    .is_some_and(|ours| self.clusters[ours].voters().count() > 1);
                if founder && outnumbered {
                    self.start_stranger(at, true, false)?
                } else if subject == Subject::Pods {
                    self.wipe_volume(at)
                } else {
                    self.hosts[at].destroyed = true
                }
            }
            Outage::Readdress => {
                let at = self.pick_expendable_host(|host| host.address.is_some())?;
                self.reboot(at);
                self.hosts[at].address = Some(self.allocate_address());
            }
            Outage::Stranger => {
                let at = self.pick_expendable_host(|host| host.member_ref.is_some())?;
                if self.clusters[self.published_cluster()?].voters().count() <= 1 {
                    return None;
                }
                let same_id = self.random.one_in(2);
                self.start_stranger(at, same_id, true)?;
            }
            Outage::Isolate => {
                let at = self.pick_host(|_| true)?;
                self.cut_off(at, 3 + at as u8);
            }
            Outage::Split => {
                for at in 0..self.hosts.len() {
                    let partition = self.random.of([1, 2]);
                    self.cut_off(at, partition);
                }
            }
            Outage::LoseRoute => {
                let at = self.pick_host(|_| true)?;
                self.hosts[at].unreachable = true;
                self.repair_later(Repair::RestoreRoute(self.hosts[at].name.clone()));
            }
            Outage::LoseAllRoutes => {
                self.script.all_unreachable = true;
                for host in &mut self.hosts {
                    host.unreachable = true;
                }
                self.repair_later(Repair::RestoreAllRoutes);
            }
            Outage::SlowDisk => {
                let at = self.pick_host(|host| host.member_ref.is_some())?;
                let (cluster, id) = self.hosts[at].member_ref?;
                let member = self.clusters[cluster].member_mut(id)?;
                // Only a voter that is sent entries can fall behind in applying them.
                if member.learner || !member.running || member.known_leader == 0 {
                    return None;
                }
                member.lag = 20_000;
            }
            Outage::NeverBoots => self.script.defects.push(Defect::NoBoot),
            Outage::NeverStarts => self.script.defects.push(Defect::EtcdFails),
            Outage::NeverCatchesUp => self.script.defects.push(Defect::StuckLearner),
            Outage::NoSpace => {
                let at = self.published_cluster()?;
                self.clusters[at].bytes = 3 << 30;
                self.edit_spec(|desired| desired.host_spec.large_quota = true);
            }
            Outage::Fragment => {
                let at = self.published_cluster()?;
                for member in &mut self.clusters[at].members {
                    member.free_bytes = 1 << 29;
                }
            }
            Outage::FillWithRevisions => {
                let at = self.published_cluster()?;
                self.clusters[at].old_revision_bytes = 9 << 30
            }
            Outage::Corrupt => self.corrupt()?,
            Outage::Damage => self.damage()?,
            Outage::Fence => {
                let at = self.published_cluster()?;
                // Whoever lifts it would not know that a restore relies on it.
                if self.script.fenced_since.is_some() || self.script.has_restores() {
                    return None;
                }
                self.clusters[at].alarms.insert(Alarm::fence());
                self.script.fenced_since = Some(self.now);
                self.repair_later(Repair::Unfence(at));
            }
            Outage::SilenceClient => {
                let at = self
                    .random
                    .pick(&(0..self.clients.len()).collect::<Vec<_>>())?;
                self.clients[at].silent = true;
                self.repair_later(Repair::WakeClient(self.clients[at].name.clone()));
            }
        }
        Some(())
    }

    /// Returns the index of the committed cluster, once clients have been told of it.
    fn published_cluster(&self) -> Option<usize> {
        if self.checker.published {
            self.checker.committed
        } else {
            None
        }
    }

    /// Raises a CORRUPT alarm. It may name another member than the one whose data is wrong, and with few voters nobody's is.
    fn corrupt(&mut self) -> Option<()> {
        let at = self.published_cluster()?;
        let etcd = &mut self.clusters[at];
        let voters: Vec<_> = etcd.voters().map(|member| member.id).collect();
        let wrong = self.random.pick(&voters)?;
        let other = self.random.pick(&voters)?;
        if voters.len() >= 3 && etcd.members.iter().all(|member| member.diverged.is_none()) {
            etcd.member_mut(wrong)?.diverged = Some(self.now);
        }
        let member_id = self.random.of([wrong, other]);
        etcd.alarms.insert(Alarm {
            member_id,
            name: "CORRUPT".into(),
        });
        trace!(
            self,
            "! the victim is {wrong:x}, and {member_id:x} is blamed"
        );
        Some(())
    }

    /// Gives a member wrong data, with no alarm.
    ///
    /// Damage that strikes just after a comparison, while a member joins or leaves, can become the majority. No controller
    /// could tell that, so this waits for a moment at which no change of membership has begun.
    fn damage(&mut self) -> Option<()> {
        let at = self.published_cluster()?;
        if self.checker.restores.open {
            return None;
        }
        let etcd = &self.clusters[at];
        let has_machine = |id| {
            self.host_of(at, id)
                .is_some_and(|host| self.is_managed(&host.name))
        };
        let sound = etcd
            .members
            .iter()
            .all(|member| !member.learner && member.diverged.is_none() && has_machine(member.id));
        let has_departure =
            self.machines().any(is_deleted) || self.pods.entries.iter().any(|entry| entry.leaving);
        if etcd.members.len() < 3 || !sound || has_departure {
            return None;
        }
        let wrong = self.random.pick(
            &etcd
                .members
                .iter()
                .map(|member| member.id)
                .collect::<Vec<_>>(),
        )?;
        self.clusters[at].member_mut(wrong)?.diverged = Some(self.now);
        trace!(self, "! the victim is {wrong:x}");
        Some(())
    }

    pub(super) fn pick_host(&mut self, fits: impl Fn(&Host) -> bool) -> Option<usize> {
        let candidates: Vec<_> = (0..self.hosts.len())
            .filter(|at| fits(&self.hosts[*at]))
            .collect();
        let at = self.random.pick(&candidates)?;
        trace!(self, "! the victim is {}", self.hosts[at].name);
        Some(at)
    }

    /// Picks a host to lose for good. Mostly the quorum survives that, since a history ends where it does not.
    pub(super) fn pick_expendable_host(&mut self, fits: impl Fn(&Host) -> bool) -> Option<usize> {
        let sound = self.hosts.iter().filter(|host| {
            !host.destroyed && self.member_of(host).is_some_and(|member| !member.learner)
        });
        let voters = self
            .checker
            .committed
            .map_or(0, |at| self.clusters[at].voters().count());
        let affordable = voters == 0 || 2 * sound.count() > voters + 2;
        if !affordable && !self.random.one_in(4) {
            return None;
        }
        self.pick_host(fits)
    }

    pub(super) fn reboot(&mut self, at: usize) {
        if !self.hosts[at].off {
            self.power_off(at);
            self.repair_later(Repair::PowerOn(self.hosts[at].name.clone()));
        }
    }

    fn cut_off(&mut self, at: usize, partition: u8) {
        self.hosts[at].partition = partition;
        self.repair_later(Repair::Rejoin(self.hosts[at].name.clone()));
    }

    /// Has the host serve a cluster of its own, under our certificates.
    pub(super) fn start_stranger(&mut self, at: usize, same_id: bool, marked: bool) -> Option<()> {
        let host = &self.hosts[at];
        let old = host.member_ref?.0;
        let token = format!("stranger-{}", self.clusters.len());
        let mut etcd = Etcd::new(
            &token,
            &[("stranger".into(), host.join_config()?.address)],
            host.host_spec.version,
        );
        if same_id {
            etcd.id = self.clusters[old].id;
            etcd.members[0].id = host.member_ref?.1;
        }
        if marked {
            etcd.keys.insert("/quorate/formation".into(), token);
        }
        self.hosts[at].member_ref = Some((self.clusters.len(), etcd.members[0].id));
        self.clusters.push(etcd);
        Some(())
    }
}
