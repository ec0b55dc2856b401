//! Changes of the spec.

use serde_json::{Value, json};

use crate::client::while_writing;
use crate::steps::{are_all_new, hostless};
use crate::support::{EtcdSetup, TestNamespace, wait_for, wait_until};

fn config(config: Value) -> Value {
    json!({"etcdadmConfigSpec": config})
}

#[test]
fn a_new_template_replaces_one_member_at_a_time_and_loses_no_write() {
    let namespace = TestNamespace::new("rollout");
    let old = namespace.start_etcd(EtcdSetup::with_replicas(3));
    let [_, _, mut template, _] = EtcdSetup::with_replicas(3).objects();
    template["metadata"]["name"] = json!("larger");
    namespace.apply(&[template]);
    while_writing(&namespace, || {
        namespace.patch_etcd_spec(json!({"infrastructureTemplate": {"name": "larger"}}));
        namespace.wait_for_etcd_reason(
            "EtcdMachinesSpecUpToDate",
            "EtcdRollingUpdateInProgress",
            "it came from an earlier spec",
        );
        assert_eq!(namespace.etcd_status()["ready"], false);
        let (new, most) = namespace.wait_for_rollout();
        assert!(
            are_all_new(&new, &old) && most == 4,
            "{new:?}, at most {most}"
        );
    });
    let count = |reason| namespace.etcd_events(reason).len();
    assert_eq!(
        [
            "AddLearner",
            "PromoteLearner",
            "DrainMember",
            "RemoveMember"
        ]
        .map(count),
        [3; 4]
    );
    assert!(count("MoveLeader") >= 1);
    assert!(
        ["zone-a", "zone-b", "zone-c"]
            .iter()
            .all(|zone| !namespace.machine_in(zone).is_empty())
    );
    let up_to_date = namespace.kubectl(&[
        "get",
        "machines",
        "-o",
        "jsonpath={..conditions[?(@.type=='UpToDate')].status}",
    ]);
    assert_eq!(up_to_date.as_str(), "True True True");
    assert_eq!(&namespace.etcd_status()["upToDateReplicas"], &json!(3));
}

#[test]
fn labels_annotations_and_timeouts_change_in_place() {
    let namespace = TestNamespace::new("in-place");
    let template = |metadata: Value| json!({"machineTemplate": {"metadata": metadata}});
    namespace.apply(
        &hostless(1)
            .spec(template(json!({"labels": {"old": "1"}})))
            .objects(),
    );
    let machine = namespace.wait_for_machines(1).remove(0);
    namespace.kubectl(&["label", "machine", &machine, "theirs=1"]);

    namespace.patch_etcd_spec(template(
        json!({"labels": {"old": null, "new": "2"}, "annotations": {"note": "a: b"}}),
    ));
    namespace.patch_etcd_spec(
        json!({"machineTemplate": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 7}}}}),
    );
    for kind in ["Machine", "LabMachine", "EtcdadmConfig"] {
        wait_until(kind, || {
            let metadata = namespace.get(kind, &machine)["metadata"].take();
            let seen = json!([
                metadata["labels"]["old"],
                metadata["labels"]["new"],
                metadata["annotations"]["note"]
            ]);
            seen == json!([null, "2", "a: b"])
        });
    }
    wait_until("the timeout is set", || {
        namespace.get("Machine", &machine)["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == 7
    });
    assert_eq!(
        namespace.get("Machine", &machine)["metadata"]["labels"]["theirs"],
        "1"
    );

    namespace.patch_etcd_spec(template(
        json!({"labels": {"cluster.x-k8s.io/control-plane": ""}}),
    ));
    namespace.wait_for_etcd_reason(
        "SpecValid",
        "InvalidSpec",
        "may not set cluster.x-k8s.io/control-plane",
    );
    assert_eq!(namespace.names("Machine"), [machine]);
}

mod slow {
    use super::*;

    /// Asks for a version, and checks that it is refused and that the Machines stay.
    fn assert_version_refused(
        namespace: &TestNamespace,
        version: &str,
        why: &str,
        machines: &[String],
    ) {
        namespace.patch_etcd_spec(config(json!({"version": version})));
        namespace.wait_for_etcd_reason("Ready", "InvalidSpec", why);
        assert_eq!(namespace.names("Machine").as_slice(), machines);
        assert_eq!(&namespace.etcd_status()["ready"], &json!(false));
    }

    /// Returns the settings of a host's etcd whose names differ between versions.
    fn version_dependent_settings(namespace: &TestNamespace, machine: &str) -> String {
        namespace.exec(
            machine,
            "grep -E 'CORRUPT|GATES|NOTIFY' /etc/etcd/etcd.env | xargs",
        )
    }

    #[test]
    fn etcd_goes_from_minor_to_minor_with_the_flags_that_each_takes() {
        let namespace = TestNamespace::new("minors");
        let flags = json!({"experimental-initial-corrupt-check": "true", "watch-progress-notify-interval": "5s"});
        let setup =
            EtcdSetup::with_replicas(3).config(json!({"version": "v3.5.37", "extraArgs": flags}));
        let old = namespace.start_etcd(setup.spec(json!({"rollout": {"maxSurge": 3}})));
        let expected = "ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=true ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s";
        assert_eq!(version_dependent_settings(&namespace, &old[0]), expected);
        assert_version_refused(
            &namespace,
            "3.7.4",
            "first upgrade them all to 3.6.11",
            &old,
        );

        // Without a version in the spec, the cluster keeps its own and does not take Quorate's
        // default.
        namespace.patch_etcd_spec(config(json!({"version": ""})));
        assert_eq!(namespace.wait_for_etcd(), old);
        while_writing(&namespace, || {
            for version in ["3.6.17", "3.7.4"] {
                namespace.patch_etcd_spec(config(json!({"version": version})));
                let (machines, most) = namespace.wait_for_rollout();
                assert!(
                    namespace
                        .etcd_members()
                        .iter()
                        .all(|member| member["version"] == version)
                        && most == 6,
                    "{most}"
                );
                let expected = "ETCD_FEATURE_GATES=CompactHashCheck=true,InitialCorruptCheck=true \
                                ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL=5s";
                assert_eq!(
                    version_dependent_settings(&namespace, &machines[0]),
                    expected
                );
            }
        });
        assert_version_refused(
            &namespace,
            "3.6.17",
            "etcd does not downgrade",
            &namespace.names("Machine"),
        );
    }

    /// Returns the process id of a host's etcd, which is 0 while etcd is stopped.
    fn etcd_pid(namespace: &TestNamespace, machine: &str) -> String {
        namespace.exec(machine, "systemctl show --value --property MainPID etcd")
    }

    #[test]
    fn a_host_stops_etcd_when_asked_and_starts_it_again_if_it_is_not_removed() {
        let namespace = TestNamespace::new("drain");
        let machines = namespace.start_etcd(EtcdSetup::with_replicas(3));
        let processes = || {
            machines
                .iter()
                .map(|machine| etcd_pid(&namespace, machine))
                .collect::<Vec<_>>()
        };
        let before = processes();
        let request = format!(
            "{} 0",
            namespace.etcd_member(&machines[0])["id"].as_str().unwrap()
        );
        wait_for("etcd has stopped", || {
            namespace
                .try_etcdctl(&["put", "/quorate/drain", &request], "")
                .ok()?;
            (etcd_pid(&namespace, &machines[0]) == "0").then_some(())
        });

        wait_until("etcd runs again", || {
            etcd_pid(&namespace, &machines[0]) != "0"
        });
        assert_eq!(namespace.wait_for_etcd(), machines);
        let after = processes();
        assert_eq!(after[1..], before[1..]);
        // The request is still in etcd, and no longer counts.
        std::thread::sleep(std::time::Duration::from_secs(10));
        assert_eq!(processes(), after);
    }

    #[test]
    fn a_rollout_needs_no_spare_host() {
        let namespace = TestNamespace::new("no-surge");
        let old = namespace
            .start_etcd(EtcdSetup::with_replicas(3).spec(json!({"rollout": {"maxSurge": 0}})));
        while_writing(&namespace, || {
            namespace.request_rollout();
            let (new, most) = namespace.wait_for_rollout();
            assert!(
                are_all_new(&new, &old) && most == 3,
                "{new:?}, at most {most}"
            );
        });
    }

    /// Returns a configuration whose bootstrap fails if this command does.
    fn pre_command(command: &str) -> Value {
        json!({"preEtcdadmCommands": ["set -e", command]})
    }

    #[test]
    fn a_typo_is_corrected_and_a_change_is_reverted() {
        let namespace = TestNamespace::new("typo");
        namespace.apply(
            &EtcdSetup::with_replicas(1)
                .config(pre_command("ture"))
                .objects(),
        );
        let failed = |machine: &String| {
            namespace
                .try_exec(
                    machine,
                    "grep 'pre-commands failed' /var/log/cloud-init-output.log",
                )
                .ok()
        };
        wait_for("the first host fails", || {
            namespace.names("Machine").iter().find_map(failed)
        });
        namespace.patch_etcd_spec(config(pre_command("true")));
        let (old, most) = namespace.wait_for_rollout();
        assert!(most <= 2);

        namespace.patch_etcd_spec(config(pre_command("flase")));
        wait_for("the second host fails", || {
            namespace.names("Machine").iter().find_map(failed)
        });
        namespace.patch_etcd_spec(config(pre_command("true")));
        assert_eq!(namespace.wait_for_rollout(), (old.clone(), 2));

        // A version that does not exist is reverted by taking it out again.
        namespace.patch_etcd_spec(config(json!({"version": "3.6.71", "cloudInitConfig": {"etcdReleaseURL": "http://127.0.0.1:1"}})));
        namespace.wait_for_machines(2);
        namespace.patch_etcd_spec(config(json!({"version": null, "cloudInitConfig": null})));
        assert_eq!(namespace.wait_for_rollout().0, old);

        for command in ["flase", "echo one", "echo two"] {
            namespace.patch_etcd_spec(config(pre_command(command)));
            std::thread::sleep(std::time::Duration::from_secs(2));
            assert!(namespace.names("Machine").len() <= 2);
        }
        let (new, most) = namespace.wait_for_rollout();
        assert!(are_all_new(&new, &old) && most == 2);
        assert_eq!(
            namespace.exec(&new[0], "tail -n 1 /var/lib/quorate/pre-commands"),
            "echo two"
        );
    }

    #[test]
    fn raising_the_quota_ends_a_nospace_alarm() {
        for (version, replicas) in [("3.5.37", 1), ("3.7.4", 3)] {
            let namespace = TestNamespace::new("alarm");
            namespace.start_etcd(
                EtcdSetup::with_replicas(replicas)
                    .config(json!({"version": version, "quota": "1Mi"})),
            );
            let mut keys = (0..).map(|number| format!("big-{number}"));
            wait_for("the quota is full for good", || {
                namespace
                    .try_etcdctl(&["put", &keys.next()?], &"x".repeat(100_000))
                    .err()?;
                namespace.etcd_condition("Ready")["message"]
                    .as_str()?
                    .contains("nothing to win back")
                    .then_some(())
            });
            assert!(
                namespace
                    .etcd_members()
                    .iter()
                    .any(|member| member["alarms"] == json!(["NOSPACE"]))
            );
            assert!(
                namespace
                    .etcd_members()
                    .iter()
                    .all(|member| member["healthy"] == true)
            );

            namespace.patch_etcd_spec(config(json!({"quota": "1Gi"})));
            namespace.wait_for_etcd();
            assert_eq!(
                namespace
                    .try_etcdctl(&["put", "big"], &"x".repeat(400_000))
                    .unwrap(),
                "OK"
            );
        }
    }
}
