//! The real `clusterctl move`, to a second management cluster over the same hosts.

/// A guard that takes the second management cluster down however the test ends.
pub struct SecondClusterGuard;

impl Drop for SecondClusterGuard {
    fn drop(&mut self) {
        crate::support::try_run("quorate-lab", &["down-second"], "").ok();
    }
}

mod slow {
    use std::collections::BTreeMap;
    use std::os::unix::fs::PermissionsExt;
    use std::process::{Command, Stdio};

    use serde_json::{Value, json};

    use super::SecondClusterGuard;
    use crate::steps::are_all_new;
    use crate::support::{
        RUNTIME, TestNamespace, control_plane_objects, lab_path, run, try_run, wait_for, wait_until,
    };

    /// The kinds that a cluster is made of.
    const KINDS: &str = "clusters,labclusters,labmachinetemplates,labmachines,machines,machinehealthchecks,\
                         quoratecontrolplanes,etcdadmclusters,etcdadmconfigs,kubeadmconfigs,secrets,etcdsnapshots";

    /// The test's namespace in either management cluster.
    struct ManagementNamespace {
        kubeconfig: String,
        namespace: String,
    }

    impl ManagementNamespace {
        #[track_caller]
        fn kubectl(&self, arguments: &[&str]) -> String {
            run(
                "kubectl",
                &[
                    &[
                        "--kubeconfig",
                        &self.kubeconfig,
                        "--namespace",
                        &self.namespace,
                    ],
                    arguments,
                ]
                .concat(),
            )
        }

        fn list(&self, what: &[&str]) -> Vec<Value> {
            let list: Value =
                serde_json::from_str(&self.kubectl(&[&["get", "--output=json"], what].concat()))
                    .unwrap();
            list["items"].as_array().unwrap().clone()
        }

        /// Returns each object's `data`, which only Secrets have, by `KIND/NAME`.
        fn contents(&self) -> BTreeMap<String, Value> {
            let entry = |object: &Value| {
                (
                    format!("{}/{}", object["kind"].as_str().unwrap(), name(object)),
                    object["data"].clone(),
                )
            };
            self.list(&[KINDS]).iter().map(entry).collect()
        }

        fn machines_labelled(&self, label: &str) -> Vec<String> {
            self.list(&[
                "machines",
                "--selector",
                &format!("cluster.x-k8s.io/{label}"),
            ])
            .iter()
            .map(name)
            .collect()
        }

        /// Waits until the control plane and its etcd are ready for their present specs, and each
        /// host has its Node.
        #[track_caller]
        fn wait_until_settled(&self, namespace: &TestNamespace) {
            wait_for("the cluster has settled", || {
                let [control_plane, etcd] = self.list(&["qcp,etcdadmclusters"]).try_into().ok()?;
                let ready = [&control_plane, &etcd]
                    .iter()
                    .all(|object| namespace.condition_of(object, "Ready")["status"] == "True");
                (ready
                    && control_plane["status"]["readyReplicas"]
                        == control_plane["spec"]["replicas"])
                    .then_some(())
            });
        }
    }

    fn name(object: &Value) -> String {
        object["metadata"]["name"].as_str().unwrap().into()
    }

    /// Returns systemd's ids of the running kubelet and etcd, which a restart would change.
    fn invocation_ids(namespace: &TestNamespace, host: &str, member: &str) -> [String; 2] {
        [
            namespace.exec(host, "systemctl show -p InvocationID kubelet"),
            namespace.exec(member, "systemctl show -p InvocationID etcd"),
        ]
    }

    #[test]
    fn a_cluster_with_dedicated_etcd_moves_untouched_and_is_then_changed_from_the_target() {
        let namespace = TestNamespace::new("moving");
        namespace.apply(&control_plane_objects(
            json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 1}}}),
        ));
        let _second = SecondClusterGuard;
        let side = |kubeconfig| ManagementNamespace {
            kubeconfig,
            namespace: namespace.name.clone(),
        };
        let source = side(lab_path("KUBECONFIG").to_str().unwrap().into());
        let target = side(run("quorate-lab", &["up-second"]));
        let host = namespace.wait_for_control_plane().remove(0);
        let member = namespace.wait_for_etcd().remove(0);
        let workload = namespace.workload_config_maps();
        let kept = serde_json::from_value(json!({"metadata": {"name": "kept"}})).unwrap();
        RUNTIME
            .block_on(workload.create(&Default::default(), &kept))
            .unwrap();
        let running = invocation_ids(&namespace, &host, &member);
        assert!(running.iter().all(|id| !id.ends_with('=')), "{running:?}");

        let arguments = [
            "move",
            "--namespace",
            &namespace.name,
            "--to-kubeconfig",
            &target.kubeconfig,
        ];
        let refusal = try_run("clusterctl", &arguments, "").unwrap_err();
        assert!(
            refusal.contains(&format!("{member} is still provisioning the node")),
            "{refusal}"
        );
        fail_a_move_under_a_health_check(&namespace, &host, &member);

        let snapshot = namespace.take_snapshot("kept", &namespace.folder_store().0);
        let before = source.contents();
        let writes = namespace.while_writing_to_api(|| {
            run("quorate", &arguments);
            target.wait_until_settled(&namespace);
        });
        assert!(
            writes.acknowledged > 0 && writes.lost == 0 && writes.failures.is_empty(),
            "{writes:?}"
        );
        assert_eq!(
            Vec::from_iter(source.contents().into_keys()),
            [""; 0],
            "left behind"
        );
        let after = target.contents();
        assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
        assert_eq!(
            before
                .iter()
                .find(|(key, data)| after[*key] != **data)
                .map(|(key, _)| key),
            None,
            "changed"
        );
        assert_eq!(
            target.kubectl(&[
                "get",
                "machine",
                &member,
                "--output=jsonpath={.status.nodeRef}"
            ]),
            ""
        );
        assert_eq!(invocation_ids(&namespace, &host, &member,), running);
        target.kubectl(&["wait", "--for=condition=Ready", "etcdsnapshot/kept"]);
        assert_eq!(
            target.list(&["etcdsnapshots"])[0]["status"]["key"],
            snapshot["key"]
        );
        target.kubectl(&["delete", "etcdsnapshot", "kept"]);

        // Both changes need the CAs and records that came along.
        let spec = json!({"spec": {"replicas": 2, "etcd": {"dedicated": {"etcdadmConfigSpec": {"quota": "1Gi"}}}}});
        target.kubectl(&[
            "patch",
            "qcp",
            "demo",
            "--type=merge",
            "--patch",
            &spec.to_string(),
        ]);
        let old = [member];
        wait_until("the member is replaced", || {
            are_all_new(&target.machines_labelled("etcd-cluster"), &old)
        });
        target.wait_until_settled(&namespace);
        assert!(target.machines_labelled("control-plane").contains(&host));
        RUNTIME.block_on(workload.get("kept")).unwrap();

        target.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
        wait_until("nothing is left", || target.contents().is_empty());
        assert!(
            namespace
                .try_exec(&host, "true")
                .unwrap_err()
                .contains("no Machine named")
        );
    }

    fn machine_condition(namespace: &TestNamespace, machine: &str, condition_type: &str) -> Value {
        namespace.condition_of(&namespace.get("Machine", machine), condition_type)
    }

    /// Holds clusterctl back until a MachineHealthCheck has seen the member's stand-in name, then
    /// lets it miss its target.
    fn fail_a_move_under_a_health_check(namespace: &TestNamespace, host: &str, member: &str) {
        let gate = "#!/bin/sh\nread -r _\nexec \"$QUORATE_LAB_STATE/bin/clusterctl\" \"$@\"\n";
        std::fs::set_permissions(
            namespace.file("clusterctl", gate),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        let mut command = Command::new("quorate");
        command
            .args(["move", "--namespace", &namespace.name, "--to-kubeconfig"])
            .arg(namespace.folder.path().join("missing"));
        command.env(
            "PATH",
            format!(
                "{}:{}",
                namespace.folder.path().display(),
                std::env::var("PATH").unwrap()
            ),
        );
        let moving = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        wait_until("the Node is missed", || {
            machine_condition(namespace, member, "NodeHealthy")["reason"] == "NodeDeleted"
        });
        let selector = json!({"matchLabels": {"cluster.x-k8s.io/cluster-name": "demo"}});
        namespace.apply(&[json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineHealthCheck", "metadata": {"name": "all"},
            "spec": {"clusterName": "demo", "selector": selector},
        })]);
        wait_until("the MachineHealthCheck has run", || {
            machine_condition(namespace, host, "HealthCheckSucceeded")["status"] == "True"
        });

        let output = moving.wait_with_output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("missing"),
            "{output:?}"
        );
        let machine = namespace.get("Machine", member);
        assert_eq!(
            json!([
                machine["status"]["nodeRef"],
                machine["metadata"]["deletionTimestamp"]
            ]),
            json!([null, null])
        );
        assert_eq!(
            machine_condition(namespace, member, "OwnerRemediated"),
            Value::Null
        );
        assert_eq!(
            [
                namespace.wait_for_control_plane(),
                namespace.wait_for_etcd()
            ],
            [[host], [member]]
        );
    }
}
