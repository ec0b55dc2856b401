//! Hosts with an older systemd, cloud-init, OpenSSL and containerd.

mod slow {
    use serde_json::{Value, json};

    use crate::restore::{restore_object, snapshot_source};
    use crate::steps::are_all_new;
    use crate::support::{TestNamespace, control_plane_objects, wait_for};

    /// Creates a control plane with a snapshot store, and returns its Machines once it is ready.
    fn start(namespace: &TestNamespace, mut spec: Value) -> Vec<String> {
        spec["backup"] = json!({"store": namespace.folder_store().0});
        let mut objects = control_plane_objects(spec);
        objects[2]["spec"]["template"]["spec"] = json!({"distribution": "Debian12"});
        namespace.apply(&objects);
        let machines = namespace.wait_for_control_plane();
        for machine in namespace.names("Machine") {
            let script = ". /etc/os-release; echo $VERSION_ID; systemctl --failed --no-legend";
            assert_eq!(namespace.exec(&machine, script), "12");
        }
        machines
    }

    fn wait_for_new_control_plane(namespace: &TestNamespace, old: &[String]) -> Vec<String> {
        wait_for("the control plane is new", || {
            let new = namespace.wait_for_control_plane();
            are_all_new(&new, old).then_some(new)
        })
    }

    /// Takes a snapshot, writes again, and checks that a restore takes back just that write.
    fn assert_restores(namespace: &TestNamespace, control_plane: &[String]) {
        namespace.workload_kubectl("create configmap saved");
        namespace.take_snapshot("saved", &Value::Null);
        namespace.workload_kubectl("create configmap later");
        namespace.apply(&[restore_object("back", snapshot_source("saved"))]);
        namespace.wait_for_restore("back");
        wait_for_new_control_plane(namespace, control_plane);
        assert_eq!(
            namespace.workload_kubectl("get configmap saved later --ignore-not-found -o name"),
            "configmap/saved"
        );
    }

    #[test]
    fn a_stacked_control_plane_forms_rolls_and_is_restored() {
        let namespace = TestNamespace::new("debian-stacked");
        let first = start(&namespace, json!({"replicas": 3}));
        let mut second = Vec::new();
        let writes = namespace.while_writing_to_api(|| {
            namespace.patch("qcp/demo", json!({"spec": {"version": "v1.34.3"}}));
            second = wait_for_new_control_plane(&namespace, &first);
        });
        println!("rollout: {writes:?}");
        assert!(writes.acknowledged > 50 && writes.lost == 0, "{writes:?}");
        assert_restores(&namespace, &second);
    }

    #[test]
    fn dedicated_etcd_forms_rolls_under_its_control_plane_and_is_restored() {
        let namespace = TestNamespace::new("debian-dedicated");
        let control_plane = start(
            &namespace,
            json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 3}}}),
        );
        let first = namespace.wait_for_etcd();
        let writes = namespace.while_writing_to_api(|| {
            let dedicated = json!({"etcdadmConfigSpec": {"quota": "1Gi"}});
            namespace.patch(
                "qcp/demo",
                json!({"spec": {"etcd": {"dedicated": dedicated}}}),
            );
            wait_for("every member is new", || {
                are_all_new(&namespace.wait_for_etcd(), &first).then_some(())
            });
        });
        println!("rollout: {writes:?}");
        assert!(writes.acknowledged > 50 && writes.lost == 0, "{writes:?}");
        assert_eq!(namespace.wait_for_control_plane(), control_plane);
        assert_restores(&namespace, &control_plane);
    }
}
