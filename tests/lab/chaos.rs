//! Random faults among rollouts, updates in place and scaling, under constant writes.

mod slow {
    use std::thread::sleep;
    use std::time::Duration;

    use proptest::prelude::RngExt;
    use proptest::test_runner::{RngAlgorithm, TestRng};
    use serde_json::json;

    use crate::client::while_writing;
    use crate::support::{EtcdSetup, TestNamespace, run, try_run};

    const FAULTS: usize = 50;
    const KINDS: [&str; 5] = ["kill", "reboot", "isolate", "delete", "manager"];
    const JOINS: usize = 5;

    /// A command of `quorate-lab` that will undo a fault.
    struct Repair {
        command: &'static str,
        machine: String,
        /// The number of the fault before which the command is run.
        due: usize,
    }

    /// Returns the command that undoes a fault, if the fault needs one.
    fn repair_command(fault: &str) -> Option<&'static str> {
        match fault {
            "kill" => Some("reboot"),
            "isolate" => Some("rejoin"),
            _ => None,
        }
    }

    /// Runs a command of `quorate-lab` on a Machine's host, and returns whether it worked. The
    /// Machine may be gone by now, or not have a host yet.
    fn try_on_host(namespace: &TestNamespace, command: &str, machine: &str) -> bool {
        let host = format!("{}/{machine}", namespace.name);
        try_run("quorate-lab", &[command, &host], "").is_ok()
    }

    fn set_flags(namespace: &TestNamespace, log_level: &str, variant: usize) {
        let flags = json!({"log-level": log_level, "max-txn-ops": (200 + variant).to_string()});
        namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": {"extraArgs": flags}}));
    }

    /// Strikes while a host applies an update. That begins only in a settled cluster, which the other faults leave no time for.
    fn disturb_updates(namespace: &TestNamespace, random: &mut TestRng) {
        namespace.patch_etcd_spec(json!({"remediation": {"unhealthyTimeoutSeconds": 300}}));
        namespace.wait_for_links(3);
        let machines = namespace.names("Machine");
        // etcd does not start with the level "loud", so the host goes back.
        for (round, level) in ["loud", "info", "warn", "info"].into_iter().enumerate() {
            set_flags(namespace, level, round);
            let message = namespace.wait_for_etcd_reason("Ready", "UpdatingInPlace", "to apply");
            let updating = machines.iter().find(|name| message.contains(*name));
            let any = &machines[random.random_range(0..machines.len())];
            sleep(Duration::from_millis(random.random_range(0..1500)));
            namespace.control_host("reboot", if round < 2 { updating.unwrap() } else { any });
            sleep(Duration::from_millis(random.random_range(0..3000)));
            run("quorate-lab", &["restart-manager"]);
            if level == "loud" {
                namespace.wait_for_etcd_reason("Ready", "UpdateRolledBack", "loud");
            } else {
                assert_eq!(namespace.wait_for_etcd(), machines);
            }
        }
    }

    /// Whether the test goes on. On a busy machine, faults come faster than members can join.
    fn needs_more_faults(namespace: &TestNamespace, faults: usize) -> bool {
        faults < FAULTS
            || (namespace.etcd_events("PromoteLearner").len() < JOINS && faults < 4 * FAULTS)
    }

    #[test]
    fn no_acknowledged_write_is_lost() {
        let seed: u8 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let namespace = TestNamespace::exclusive("chaos");
        namespace.start_etcd(EtcdSetup::with_replicas(3).spec(json!({
            "remediation": {"unhealthyTimeoutSeconds": 20},
            "rollout": {"strategy": {"type": "InPlace"}},
        })));

        while_writing(&namespace, || {
            let mut faults = 0;
            let mut repairs = Vec::new();
            let mut unused = KINDS.to_vec();
            while needs_more_faults(&namespace, faults) {
                let machines = namespace.names("Machine");
                let machine = machines[random.random_range(0..machines.len())].clone();
                let fault = KINDS[random.random_range(0..KINDS.len())];
                let struck = match fault {
                    "delete" => namespace
                        .try_kubectl(&["delete", "machine", &machine, "--wait=false"], "")
                        .is_ok(),
                    "manager" => try_run("quorate-lab", &["restart-manager"], "").is_ok(),
                    _ => try_on_host(&namespace, fault, &machine),
                };
                if !struck {
                    continue;
                }
                faults += 1;
                unused.retain(|kind| *kind != fault);
                println!(
                    "{faults}: {fault} {machine}; {}",
                    namespace.etcd_condition("Ready")["reason"]
                );
                match faults % 10 {
                    2 => namespace.request_rollout(),
                    5 => namespace.patch_etcd_spec(
                        json!({"replicas": 5, "rollout": {"maxSurge": random.random_range(0..3)}}),
                    ),
                    9 => namespace.scale(3),
                    _ => {}
                }

                // Most hosts come back soon, and some too late. Two can be down at once, so the
                // quorum is lost at times.
                if let Some(command) = repair_command(fault) {
                    let due = faults + [1, 1, 2, 6][random.random_range(0..4)];
                    repairs.push(Repair {
                        command,
                        machine,
                        due,
                    });
                }
                sleep(Duration::from_millis(random.random_range(2000..8000)));
                for repair in repairs.extract_if(.., |repair| repair.due <= faults + 1) {
                    try_on_host(&namespace, repair.command, &repair.machine);
                }
            }
            assert!(unused.is_empty(), "these never struck: {unused:?}");
            for repair in repairs {
                try_on_host(&namespace, repair.command, &repair.machine);
            }
            namespace.scale(3);
            assert_eq!(namespace.wait_for_etcd().len(), 3);
            disturb_updates(&namespace, &mut random);
        });
        let count = |reason| namespace.etcd_events(reason).len();
        println!(
            "joined {}, updated {}, rolled back {}, healed {}, quorum lost {}",
            count("PromoteLearner"),
            count("UpdatedInPlace"),
            count("RolledBack"),
            count("ReplaceFailedMachine"),
            count("QuorumLost")
        );
        assert!(count("PromoteLearner") >= JOINS);
        assert!(count("UpdatedInPlace") >= 3 && count("RolledBack") > 0);
    }
}
