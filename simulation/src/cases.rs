//! Runs of faults that random histories come to too rarely for `make test`. Seeds drift, and these do not.

use crate::faults::Fault::{self, Edit, Nothing, Outage, Recovery, Trigger};
use crate::faults::Recovery::{
    CallOff, FromSnapshot, FromSurvivor, KillEveryHost, KillMost, LoseOldRoutes, TakeSnapshot,
};
use crate::faults::{self, ScheduledFault, triggers};
use crate::initial_state::{Clients, InitialState, Stage, VERSIONS};
use crate::model::desired::Subject;
use crate::model::{MINUTE, SECOND, Time, World};
use crate::random::Random;
use crate::runner;

use faults::Edit::*;
use faults::Outage::*;

/// Each case is played with so many different delays and victims.
const VARIANTS: u64 = 16;

pub struct Case {
    pub name: &'static str,
    initial_state: InitialState,
    /// The faults, each with the time since the one before.
    faults: &'static [(Time, Fault)],
}

pub const CASES: &[Case] = &[
    Case {
        name: "restore a cluster that lost every Machine before it was taken over",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Recovery(TakeSnapshot)),
            (0, Edit(DeleteAllMachines)),
            (MINUTE, Recovery(FromSnapshot)),
        ],
    },
    Case {
        name: "call off the restore of a cluster that was not taken over yet",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::EARLY_RESTORE)),
            (0, Trigger(&triggers::CALLED_OFF_ONCE_ENROLLED)),
        ],
    },
    Case {
        name: "restore a cluster that was not taken over yet, where only a stranger has a quorum",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::ONLY_A_STRANGER_LEADS)),
            (MINUTE, Trigger(&triggers::LIVE_RESTORE)),
        ],
    },
    Case {
        name: "recover a cluster that was not taken over yet, where only a stranger answers",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::ONLY_A_STRANGER_ANSWERS)),
            (0, Recovery(FromSurvivor)),
            (10 * MINUTE, Trigger(&triggers::REACHABLE_AND_UNHOOKED)),
        ],
    },
    Case {
        name: "a stranger comes up on the kept host before the others are gone",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::PARTITIONED_AND_HOOKED)),
            (0, Trigger(&triggers::LIVE_RESTORE)),
            (0, Trigger(&triggers::THE_KEPT_HOST_IS_A_STRANGER)),
            (5 * MINUTE, Trigger(&triggers::REACHABLE_AND_UNHOOKED)),
        ],
    },
    Case {
        name: "lose a CA while a new cluster starts from a snapshot",
        initial_state: InitialState::etcd(Stage::New, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::LIVE_RESTORE)),
            (0, Trigger(&triggers::CA_LOST_ONCE_ENROLLED)),
        ],
    },
    Case {
        name: "lose the endpoints while a listed cluster is restored",
        initial_state: InitialState::etcd(Stage::Etcdadm, 1, Clients::Listing),
        faults: &[
            (MINUTE, Trigger(&triggers::LIVE_RESTORE)),
            (0, Trigger(&triggers::ENDPOINTS_LOST_IN_A_RESTORE)),
        ],
    },
    Case {
        name: "rollout.after passes while a restore waits",
        initial_state: InitialState::etcd(Stage::Settled, 1, Clients::None),
        faults: &[
            (0, Recovery(TakeSnapshot)),
            (0, Recovery(KillEveryHost)),
            (0, Recovery(FromSnapshot)),
            (10 * MINUTE, Edit(RolloutAfter)),
            (30 * MINUTE, Nothing),
        ],
    },
    Case {
        name: "rollout.after passes while a takeover waits",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[
            (0, Recovery(KillMost)),
            (0, Recovery(FromSurvivor)),
            (MINUTE, Recovery(CallOff)),
            (MINUTE, Edit(RolloutAfter)),
            (30 * MINUTE, Nothing),
        ],
    },
    Case {
        name: "a control-plane Machine is due for renewal in the second of its creation",
        initial_state: InitialState::etcd(Stage::ShortLived, 1, Clients::Following),
        faults: &[
            (0, Outage(NeverBoots)),
            (0, Trigger(&triggers::DUE_AT_CREATION)),
            (30 * MINUTE, Nothing),
        ],
    },
    Case {
        name: "only one CA is older than rotateCAAfter",
        initial_state: InitialState::etcd(Stage::New, 1, Clients::None),
        faults: &[
            (0, Edit(Typo)),
            (5 * SECOND, Edit(RotateCa)),
            (SECOND, Edit(DeleteCa)),
        ],
    },
    Case {
        name: "lose the peer CA and the record while a cluster that was taken over is rotated",
        initial_state: InitialState::etcd(Stage::Etcdadm, 1, Clients::None),
        faults: &[
            (MINUTE, Edit(RotateCa)),
            (0, Trigger(&triggers::CA_AND_RECORD_LOST)),
        ],
    },
    Case {
        name: "lose the record while only a stranger's Machine has our hook",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[(0, Trigger(&triggers::HELD_STRANGER))],
    },
    Case {
        name: "the member that a scale-down keeps has wrong data",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[
            (0, Edit(ScaleDown)),
            (0, Trigger(&triggers::LAST_MEMBER_DIVERGES)),
        ],
    },
    Case {
        name: "delete the leader under an alarm that names it and one that names nobody",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::LEADER_JUDGED_WRONG)),
            (0, Trigger(&triggers::DISARMED_ONCE_IT_HAS_LEFT)),
        ],
    },
    Case {
        name: "the only listed member loses its Machine",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Listing),
        faults: &[
            (0, Edit(ScaleDown)),
            (0, Trigger(&triggers::LISTED_HOST_LOSES_MACHINE)),
        ],
    },
    Case {
        name: "grow behind a fence, with wrong data",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[(0, Outage(Fence)), (0, Outage(Corrupt)), (0, Edit(ScaleUp))],
    },
    Case {
        name: "take over a cluster that is full",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[(0, Trigger(&triggers::FULL))],
    },
    Case {
        name: "take over a cluster under a CORRUPT alarm",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::None),
        faults: &[(0, Outage(Corrupt))],
    },
    Case {
        name: "rotate a CA that lost its owner before it was taken over",
        initial_state: InitialState::etcd(Stage::Etcdadm, 1, Clients::None),
        faults: &[(0, Edit(RestoreObjects)), (MINUTE, Edit(RotateCa))],
    },
    Case {
        name: "a restore's pod has an image that does not exist",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 1),
        faults: &[
            (0, Trigger(&triggers::LIVE_RESTORE)),
            (0, Edit(Typo)),
            (5 * MINUTE, Nothing),
        ],
    },
    Case {
        name: "a restored pod never starts",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 1),
        faults: &[
            (0, Outage(NeverStarts)),
            (0, Trigger(&triggers::LIVE_RESTORE)),
        ],
    },
    Case {
        name: "a pod with wrong data loses its claim",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        faults: &[(0, Trigger(&triggers::WRONG_DATA_ON_A_DELETED_CLAIM))],
    },
    Case {
        name: "pods lose their record before they have formed",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::New, 3),
        faults: &[(0, Trigger(&triggers::RECORD_LOST_BEFORE_THE_COMMIT))],
    },
    Case {
        name: "the Node of the only founder dies",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::New, 1),
        faults: &[(0, Trigger(&triggers::FIRST_HOST_DIES))],
    },
    Case {
        name: "the only member that is left has been found to have wrong data",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[
            (0, Outage(Damage)),
            (0, Trigger(&triggers::ONLY_WRONG_DATA_SURVIVES)),
        ],
    },
    Case {
        name: "restore a snapshot over a cluster that serves",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[(0, Trigger(&triggers::LIVE_RESTORE))],
    },
    Case {
        name: "call a restore off once it has fenced the cluster",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::LIVE_RESTORE)),
            (0, Trigger(&triggers::CALLED_OFF_ONCE_FENCED)),
        ],
    },
    Case {
        name: "call a restore off too late, while its target is out of reach",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 1),
        faults: &[
            (0, Trigger(&triggers::LIVE_RESTORE)),
            (0, Trigger(&triggers::CALLED_OFF_TOO_LATE)),
            (0, Outage(LoseAllRoutes)),
        ],
    },
    Case {
        name: "restore pods that only the manager cannot reach",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        faults: &[
            (0, Recovery(LoseOldRoutes)),
            (0, Trigger(&triggers::LIVE_RESTORE)),
        ],
    },
    Case {
        name: "the manager regains its route to only one of three pods",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        faults: &[(0, Recovery(LoseOldRoutes)), (MINUTE, Outage(LoseRoute))],
    },
    Case {
        name: "private hosts form, roll and heal",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::New, 3),
        faults: &[
            (0, Trigger(&triggers::PRIVATE_HOSTS)),
            (30 * MINUTE, Edit(Template)),
            (60 * MINUTE, Outage(Kill)),
        ],
    },
    Case {
        name: "the only route to private hosts dies with their quorum",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 3),
        faults: &[
            (0, Trigger(&triggers::PRIVATE_HOSTS)),
            (MINUTE, Recovery(KillMost)),
            (30 * MINUTE, Recovery(FromSurvivor)),
        ],
    },
    Case {
        name: "restore a snapshot before the manager has a route to private hosts",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 3),
        faults: &[
            (0, Trigger(&triggers::PRIVATE_HOSTS)),
            (MINUTE, Recovery(TakeSnapshot)),
            (2 * MINUTE, Recovery(KillMost)),
            (3 * MINUTE, Recovery(FromSnapshot)),
        ],
    },
    Case {
        name: "restore a snapshot over private hosts that serve",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 3),
        faults: &[
            (0, Trigger(&triggers::PRIVATE_HOSTS)),
            (MINUTE, Trigger(&triggers::LIVE_RESTORE)),
        ],
    },
    Case {
        name: "move to stacked etcd while the dedicated one refuses its version and has to heal",
        initial_state: InitialState {
            version: VERSIONS[0],
            ..InitialState::etcd(Stage::Settled, 3, Clients::Dedicated)
        },
        faults: &[
            (0, Edit(Version)),
            (0, Edit(Version)),
            (MINUTE, Edit(MoveEtcd)),
            (0, Outage(Corrupt)),
        ],
    },
    Case {
        name: "nothing leads to a new etcd's hosts",
        initial_state: InitialState::etcd(Stage::New, 3, Clients::None),
        faults: &[
            (0, Trigger(&triggers::PRIVATE_HOSTS)),
            (4 * 60 * MINUTE, Nothing),
        ],
    },
];

impl Case {
    pub fn world(&self, variant: u64) -> World {
        let mut world = self.initial_state.world();
        world.random = Random(variant);
        world.play(
            self.faults
                .iter()
                .map(|&(time, fault)| ScheduledFault::after(time, fault))
                .collect(),
        );
        world
    }
}

pub fn run() -> Result<(), String> {
    let mut first_failure = None;
    for case in CASES {
        let totals = runner::run_many(0..VARIANTS, None, VARIANTS, "variant", |variant| {
            case.world(variant)
        });
        println!(
            "{}: {} of {VARIANTS} variants failed",
            case.name,
            totals.failures.len()
        );
        if let Some(variant) = totals.failures.keys().next() {
            first_failure.get_or_insert((case, *variant));
        }
    }
    match first_failure {
        Some((case, variant)) => runner::explain(case.name, || case.world(variant)),
        None => Ok(()),
    }
}
