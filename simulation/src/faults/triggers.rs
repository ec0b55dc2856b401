//! Coincidences that chance brings about once in ten thousand histories or less, set up for the sweep and the cases.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::ResourceExt;
use quorate::api::capi::Machine;
use quorate::api::names;
use quorate::etcd::member::Alarm;

use super::{Edit, Recovery, Repair};
use crate::model::capi::{has_hook, is_deleted};
use crate::model::hosts::Phase;
use crate::model::{SECOND, World};

/// A fault, `then`, that is injected as soon as `when` holds. A history in which that never happens fails.
#[derive(Debug)]
pub struct Trigger {
    pub when: fn(&World) -> bool,
    pub then: fn(&mut World) -> Option<()>,
}

/// The old leader still names itself, and the new one has no Machine through which it could be asked.
pub const TWO_LEADERS: Trigger = Trigger {
    when: |world| world.clusters[0].leader != 0,
    then: |world| {
        let leader = world.clusters[0].leader;
        let old = world
            .hosts
            .iter()
            .position(|host| host.member_ref == Some((0, leader)))?;
        let new = (old + 1) % world.hosts.len();
        world.hosts[old].partition = 1;
        world.repair_later(Repair::Rejoin(world.hosts[old].name.clone()));
        world.react();
        world.clusters[0].make_leader(world.hosts[new].member_ref?.1);
        world.force_delete(new);
        Some(())
    },
};

/// No Node tells yet which version the first API server runs.
pub const EARLY_UPGRADE: Trigger = Trigger {
    when: |world| world.api_server().is_some(),
    then: |world| {
        world.edit_spec(|desired| desired.host_spec.minor += 1);
        Some(())
    },
};

/// From here on, only the Cluster's endpoint leads to the hosts.
pub const PRIVATE_HOSTS: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        world.network.is_private = true;
        Some(())
    },
};

pub const LIVE_RESTORE: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        world
            .recover(Recovery::TakeSnapshot)
            .and_then(|()| world.recover(Recovery::FromSnapshot))
    },
};

pub const SURVIVOR: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        world
            .recover(Recovery::KillMost)
            .and_then(|()| world.recover(Recovery::FromSurvivor))
    },
};

pub const TOTAL_LOSS: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        let steps = [
            Recovery::TakeSnapshot,
            Recovery::KillEveryHost,
            Recovery::FromSnapshot,
        ];
        steps
            .into_iter()
            .try_for_each(|recovery| world.recover(recovery))
    },
};

/// A live member without a Machine keeps the cluster from being taken over.
pub const EARLY_RESTORE: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        world.force_delete(0);
        (LIVE_RESTORE.then)(world)
    },
};

pub const ONLY_A_STRANGER_LEADS: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        world.destroy(vec![0]);
        world.start_stranger(1, false, true)
    },
};

/// The members have their quorum, where the manager cannot reach them.
pub const ONLY_A_STRANGER_ANSWERS: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        for host in &mut world.hosts[1..] {
            host.unreachable = true;
        }
        world.start_stranger(0, false, true)
    },
};

const OTHER_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/other";

/// No member reaches another, and each says so.
pub const PARTITIONED_AND_HOOKED: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        for (host, partition) in world.hosts.iter_mut().zip(1..) {
            host.partition = partition;
            world.api.edit(&host.name, |machine: &mut Machine| {
                machine
                    .annotations_mut()
                    .insert(OTHER_HOOK.into(), String::new());
            });
        }
        Some(())
    },
};

/// The Machines that the fence has deleted are still there.
pub const THE_KEPT_HOST_IS_A_STRANGER: Trigger = Trigger {
    when: |world| {
        world
            .machines()
            .filter(|machine| is_deleted(*machine))
            .count()
            == 2
    },
    then: |world| {
        let kept = world.hosts.iter().position(|host| {
            world
                .api
                .get::<Machine>(&host.name)
                .is_some_and(|machine| !is_deleted(machine))
        })?;
        world.start_stranger(kept, false, true)
    },
};

pub const REACHABLE_AND_UNHOOKED: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        for host in &mut world.hosts {
            host.unreachable = false;
            host.partition = 0;
            world.api.edit(&host.name, |machine: &mut Machine| {
                machine.annotations_mut().remove(OTHER_HOOK);
            });
        }
        Some(())
    },
};

pub const CALLED_OFF_ONCE_ENROLLED: Trigger = Trigger {
    when: |world| {
        let enrolled = world.machines().filter(|machine| {
            machine
                .annotations()
                .contains_key(names::ENROLMENT_ANNOTATION)
        });
        enrolled
            .filter_map(|machine| world.host(&machine.name_any()))
            .any(|host| !host.is_foreign)
    },
    then: |world| world.recover(Recovery::CallOff),
};

/// The old cluster has just been fenced, and the restore is not past its point of no return.
pub const CALLED_OFF_ONCE_FENCED: Trigger = Trigger {
    when: |world| world.clusters[0].alarms.contains(&Alarm::fence()),
    then: |world| world.recover(Recovery::CallOff),
};

/// The restore has broken the quorum of the only old member, and has yet to switch.
pub const CALLED_OFF_TOO_LATE: Trigger = Trigger {
    when: |world| world.clusters[0].voters().count() == 2,
    then: |world| world.recover(Recovery::CallOff),
};

/// One host has its certificates, and there is no proposal.
pub const CA_LOST_ONCE_ENROLLED: Trigger = Trigger {
    when: |world| {
        world
            .hosts
            .iter()
            .any(|host| matches!(host.phase, Phase::Mailbox(Some(_))))
    },
    then: |world| world.delete_secret_with_backup("c-managed-etcd-peer"),
};

pub const CA_AND_RECORD_LOST: Trigger = Trigger {
    when: |world| world.secret_text("c-managed-etcd", "rotation").is_some(),
    then: |world| {
        world
            .delete_secret_with_backup("c-managed-etcd-peer")
            .and_then(|()| world.edit(Edit::DeleteRecord))
    },
};

pub const HELD_STRANGER: Trigger = Trigger {
    when: |world| world.machines().any(has_hook),
    then: |world| {
        let held = world
            .hosts
            .iter()
            .position(|host| world.api.get(&host.name).is_some_and(has_hook))?;
        world
            .start_stranger(held, false, true)
            .and_then(|()| world.edit(Edit::DeleteRecord))
    },
};

pub const ENDPOINTS_LOST_IN_A_RESTORE: Trigger = Trigger {
    when: |world| world.checker.restores.open,
    then: |world| world.api.remove::<Secret>("c-etcd-init").map(drop),
};

/// Two voters are left, and the leader is the one that stays.
pub const LAST_MEMBER_DIVERGES: Trigger = Trigger {
    when: |world| world.clusters[0].voters().count() == 2,
    then: |world| {
        let etcd = &mut world.clusters[0];
        let now = world.now;
        etcd.alarms.insert(Alarm {
            member_id: etcd.leader,
            name: "CORRUPT".into(),
        });
        etcd.member_mut(etcd.leader)?.diverged = Some(now);
        Some(())
    },
};

/// One alarm names the leader and another member 0, so the user deletes the leader's Machine.
pub const LEADER_JUDGED_WRONG: Trigger = Trigger {
    when: |world| world.clusters[0].leader != 0,
    then: |world| {
        (LAST_MEMBER_DIVERGES.then)(world)?;
        world.clusters[0].alarms.insert(Alarm::fence());
        let name = world.host_of(0, world.clusters[0].leader)?.name.clone();
        world.api.delete::<Machine>(&name, world.now);
        Some(())
    },
};

pub const DISARMED_ONCE_IT_HAS_LEFT: Trigger = Trigger {
    when: |world| {
        world.clusters[0]
            .members
            .iter()
            .all(|member| member.diverged.is_none())
    },
    then: |world| {
        world.clusters[0].alarms.clear();
        Some(())
    },
};

/// The API servers have just moved to one member, whose host then outlives its Machine.
pub const LISTED_HOST_LOSES_MACHINE: Trigger = Trigger {
    when: |world| world.clients.iter().all(|client| client.knows.len() == 1),
    then: |world| {
        world.force_delete(world.host_at(world.clients.first()?.knows[0].1)?);
        Some(())
    },
};

/// A Machine gets the last short-lived certificate, at the start of a second and as they are made to last a year.
pub const DUE_AT_CREATION: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        for old in world.clients.clone() {
            world.remove_kubeadm_machine(&old.name);
        }
        world.kubeadm.replicas = 1;
        world.now = world.now + SECOND - world.now % SECOND;
        world.create_kubeadm_machine();
        world.edit_spec(|desired| desired.short_lived = false);
        Some(())
    },
};

/// etcd has raised NOSPACE already, and its data is over the quota.
pub const FULL: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        let etcd = &mut world.clusters[0];
        etcd.bytes = 3 << 30;
        etcd.alarms.insert(Alarm {
            member_id: etcd.members[0].id,
            name: "NOSPACE".into(),
        });
        Some(())
    },
};

pub const WRONG_DATA_ON_A_DELETED_CLAIM: Trigger = Trigger {
    when: |_| true,
    then: |world| {
        let (cluster, id) = world.hosts[0].member_ref?;
        world.clusters[cluster].member_mut(id)?.diverged = Some(world.now);
        world
            .api
            .delete::<PersistentVolumeClaim>(&world.hosts[0].name, world.now);
        Some(())
    },
};

pub const RECORD_LOST_BEFORE_THE_COMMIT: Trigger = Trigger {
    when: |world| !world.clusters.is_empty(),
    then: |world| world.edit(Edit::DeleteRecord),
};

pub const FIRST_HOST_DIES: Trigger = Trigger {
    when: |world| !world.hosts.is_empty(),
    then: |world| {
        world.destroy(vec![0]);
        Some(())
    },
};

/// The controller has just noted whose data is wrong. The other hosts die, and the user asks for a recovery.
pub const ONLY_WRONG_DATA_SURVIVES: Trigger = Trigger {
    when: |world| {
        world.machines().any(|machine| {
            machine
                .annotations()
                .contains_key(names::DATA_DIFFERS_ANNOTATION)
        })
    },
    then: |world| {
        let is_sound = |at: &usize| {
            world
                .member_of(&world.hosts[*at])
                .is_some_and(|member| member.diverged.is_none())
        };
        world.destroy((0..world.hosts.len()).filter(is_sound).collect());
        world.recover(Recovery::FromSurvivor)
    },
};
