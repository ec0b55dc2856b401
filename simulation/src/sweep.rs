//! A crash, and a lost reply, after every single write of some fixed scenarios.

use crate::fakes::WriteFault;
use crate::faults::{Edit, Fault, Outage, ScheduledFault, triggers};
use crate::initial_state::{Clients, InitialState, Stage};
use crate::model::desired::{SHORT_CERTIFICATE_LIFETIME, Subject};
use crate::model::{MINUTE, SECOND, Time, World};
use crate::random::Random;
use crate::runner::{self, finish};

struct Scenario {
    name: &'static str,
    initial_state: InitialState,
    /// The time from the start until the fault.
    delay: Time,
    fault: Fault,
}

/// These scenarios have the strategy InPlace.
const IN_PLACE: &[Scenario] = &[
    Scenario {
        name: "upgrade etcd in place",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: MINUTE,
        fault: Fault::Edit(Edit::Upgrade),
    },
    Scenario {
        name: "rotate the Kubernetes CAs in place",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 1),
        delay: MINUTE,
        fault: Fault::Edit(Edit::RotateClusterKeys),
    },
];

const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "restore a snapshot",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::LIVE_RESTORE),
    },
    Scenario {
        name: "start from a snapshot",
        initial_state: InitialState::etcd(Stage::New, 3, Clients::None),
        delay: 0,
        fault: Fault::Trigger(&triggers::LIVE_RESTORE),
    },
    Scenario {
        name: "recover a survivor",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::SURVIVOR),
    },
    Scenario {
        name: "create",
        initial_state: InitialState::etcd(Stage::New, 3, Clients::Following),
        delay: 0,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "rollout",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "rollout under a listing control plane",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Listing),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "rollout of one member",
        initial_state: InitialState::etcd(Stage::Settled, 1, Clients::Following),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "heal",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Outage(Outage::Kill),
    },
    Scenario {
        name: "roll kubeadm's hosts",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Kubeadm, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "move to dedicated etcd",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::MoveEtcd),
    },
    Scenario {
        name: "move to stacked etcd",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Dedicated),
        delay: SECOND,
        fault: Fault::Edit(Edit::MoveEtcd),
    },
    Scenario {
        name: "adopt",
        initial_state: InitialState::etcd(Stage::Etcdadm, 3, Clients::Listing),
        delay: 0,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "scale down",
        initial_state: InitialState::etcd(Stage::Settled, 5, Clients::Following),
        delay: SECOND,
        fault: Fault::Edit(Edit::ScaleDown),
    },
    Scenario {
        name: "scale up",
        initial_state: InitialState::etcd(Stage::Settled, 1, Clients::None),
        delay: SECOND,
        fault: Fault::Edit(Edit::ScaleUp),
    },
    Scenario {
        name: "raise the quota",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Outage(Outage::NoSpace),
    },
    Scenario {
        name: "win space back",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        delay: SECOND,
        fault: Fault::Outage(Outage::FillWithRevisions),
    },
    Scenario {
        name: "defragment",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        delay: SECOND,
        fault: Fault::Outage(Outage::Fragment),
    },
    Scenario {
        name: "replace a corrupt member",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Outage(Outage::Corrupt),
    },
    Scenario {
        name: "find wrong data",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Outage(Outage::Damage),
    },
    Scenario {
        name: "rotate the CAs",
        initial_state: InitialState::etcd(Stage::Settled, 1, Clients::Following),
        delay: MINUTE,
        fault: Fault::Edit(Edit::RotateCa),
    },
    Scenario {
        name: "restore objects",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Following),
        delay: SECOND,
        fault: Fault::Edit(Edit::RestoreObjects),
    },
    Scenario {
        name: "renew",
        initial_state: InitialState::etcd(Stage::ShortLived, 1, Clients::Following),
        delay: SHORT_CERTIFICATE_LIFETIME + 60 * SECOND,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "two leaders",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::None),
        delay: 3 * MINUTE,
        fault: Fault::Trigger(&triggers::TWO_LEADERS),
    },
    Scenario {
        name: "restore a control plane",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::TOTAL_LOSS),
    },
    Scenario {
        name: "upgrade before the first Node",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::New, 1),
        delay: 0,
        fault: Fault::Trigger(&triggers::EARLY_UPGRADE),
    },
    Scenario {
        name: "create a control plane",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::New, 3),
        delay: 0,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "replace its only host",
        initial_state: InitialState::control_plane(Subject::Stacked, Stage::Settled, 1),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "roll it",
        initial_state: InitialState::control_plane(Subject::External, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::Template),
    },
    Scenario {
        name: "lose all its hosts",
        initial_state: InitialState::control_plane(Subject::External, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Outage(Outage::KillAll),
    },
    Scenario {
        name: "create a control plane with dedicated etcd",
        initial_state: InitialState::etcd(Stage::New, 1, Clients::Dedicated),
        delay: 0,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "restore its etcd",
        initial_state: InitialState::etcd(Stage::Settled, 1, Clients::Dedicated),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::LIVE_RESTORE),
    },
    Scenario {
        name: "delete its Cluster",
        initial_state: InitialState::etcd(Stage::Settled, 3, Clients::Dedicated),
        delay: SECOND,
        fault: Fault::Edit(Edit::DeleteCluster),
    },
    Scenario {
        name: "create pods",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::New, 3),
        delay: 0,
        fault: Fault::Nothing,
    },
    Scenario {
        name: "update pods in place",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::Quota),
    },
    Scenario {
        name: "replace a pod",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::DeleteClaimAndPod),
    },
    Scenario {
        name: "restore pods",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::LIVE_RESTORE),
    },
    Scenario {
        name: "recover a pod",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Trigger(&triggers::SURVIVOR),
    },
    Scenario {
        name: "rotate the CAs of pods",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: MINUTE,
        fault: Fault::Edit(Edit::RotateCa),
    },
    Scenario {
        name: "delete a hosted Cluster",
        initial_state: InitialState::control_plane(Subject::Pods, Stage::Settled, 3),
        delay: SECOND,
        fault: Fault::Edit(Edit::DeleteCluster),
    },
];

impl Scenario {
    fn world(&self) -> World {
        let mut world = self.initial_state.world();
        world.random = Random(1);
        world.link.applied = 0;
        let mut faults = vec![ScheduledFault::after(self.delay, self.fault)];
        if IN_PLACE.iter().any(|other| other.name == self.name) {
            faults.insert(0, ScheduledFault::after(0, Fault::Edit(Edit::Strategy)));
        }
        world.play(faults);
        world
    }

    /// Returns the world with one write fault. An even variant crashes after write `variant / 2`, counted from zero, and
    /// an odd variant loses that write's reply.
    fn variant(&self, variant: u64) -> World {
        let fault = if variant.is_multiple_of(2) {
            WriteFault::Crash
        } else {
            WriteFault::LostReply
        };
        let mut world = self.world();
        world.link.armed = Some((variant / 2 + 1, fault));
        world
    }

    fn sweep(&self) -> Result<(), String> {
        let name = self.name;
        let undisturbed = finish(self.world());
        if undisturbed.checker.violation.is_some() {
            return runner::explain(name, || self.world());
        }
        let writes = undisturbed.link.applied;
        let totals = runner::run_many(0..2 * writes, None, 1, "variant", |variant| {
            self.variant(variant)
        });
        if let Some(variant) = totals.failures.keys().next() {
            return runner::explain(name, || self.variant(*variant));
        }
        let end = if undisturbed.is_cluster_deleted() {
            "end: Cluster deleted"
        } else {
            "end: converged"
        };
        let expected = [
            ("fault: crash after a write", writes),
            ("fault: lost reply", writes),
            (end, 2 * writes),
        ];
        if writes == 0
            || expected
                .iter()
                .any(|(what, count)| totals.counts.get(*what) != Some(count))
        {
            return Err(format!(
                "scenario \"{name}\" did not have a fault after each of {writes} writes, and converge"
            ));
        }
        println!("{name}: a crash and a lost reply after each of {writes} writes");
        Ok(())
    }
}

pub fn run() -> Result<(), String> {
    IN_PLACE
        .iter()
        .chain(SCENARIOS)
        .try_for_each(Scenario::sweep)
}
