//! What real infrastructure providers are known to do, played by the lab's.

mod slow {
    use std::io::ErrorKind;
    use std::net::{IpAddr, TcpStream};
    use std::time::Duration;

    use serde_json::{Value, json};

    use crate::steps::{ALL_ZONES, are_all_new};
    use crate::support::{EtcdSetup, TestNamespace, control_plane_objects, wait_for, wait_until};

    fn only_object(namespace: &TestNamespace, kind: &str) -> Value {
        let [object] = namespace.list(kind).try_into().unwrap();
        object
    }

    /// Makes a change that replaces the only member, and checks that the data stays.
    fn replace_member(namespace: &TestNamespace, old: &[String], change: Value) {
        namespace.etcdctl(&["put", "key", "kept"]);
        namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": change}));
        assert!(are_all_new(&namespace.wait_for_replacement(&old[0]), old));
        assert_eq!(
            namespace.etcdctl(&["get", "--print-value-only", "key"]),
            "kept"
        );
    }

    #[test]
    fn etcd_hosts_that_report_only_after_bootstrap_and_are_never_provisioned_form_and_are_replaced()
    {
        let namespace = TestNamespace::new("late");
        let hosts = json!({"addressesAfterBootstrap": true, "neverProvisioned": true});
        let held = json!({"preEtcdadmCommands": ["until [ -e /go ]; do sleep 0.2; done"]});
        namespace.apply(
            &EtcdSetup::with_replicas(1)
                .hosts(hosts)
                .config(held)
                .objects(),
        );
        let first = namespace.wait_for_machines(1);
        let status = || namespace.get("LabMachine", &first[0])["status"].take();
        wait_until("the host is up", || {
            status()["conditions"][0]["reason"] == "Bootstrapping"
        });
        namespace.wait_for_etcd_reason("Ready", "WaitingForHosts", "no IP address yet");
        assert!(status()["addresses"].is_null());
        namespace.exec(&first[0], "touch /go");
        assert_eq!(namespace.wait_for_etcd(), first);

        replace_member(&namespace, &first, json!({"preEtcdadmCommands": null}));
        assert!(only_object(&namespace, "Machine")["status"]["addresses"].is_null());
    }

    /// Some providers look for the Node only once the control plane is initialized, so
    /// initialization must not wait for provisioning.
    #[test]
    fn a_control_plane_is_initialized_before_its_host_is_provisioned() {
        let namespace = TestNamespace::new("nodefirst");
        let mut objects = control_plane_objects(json!({"replicas": 1}));
        objects[2]["spec"]["template"]["spec"] = json!({"addressesAfterBootstrap": true, "neverProvisioned": true, "reportUnresolvableName": true});
        namespace.apply(&objects);
        wait_until("the control plane is initialized", || {
            let status = only_object(&namespace, "Cluster")["status"].take();
            status["initialization"]["controlPlaneInitialized"] == true
        });
        let machines = namespace.wait_for_machines(1);
        assert!(only_object(&namespace, "Machine")["spec"]["providerID"].is_null());

        namespace.patch(
            &format!("labmachine/{}", machines[0]),
            json!({"spec": {"neverProvisioned": false}}),
        );
        assert_eq!(namespace.wait_for_control_plane(), machines);
    }

    /// Quorate keeps the host of a deleted Machine running, but cannot keep it behind the load balancer.
    #[test]
    fn the_only_host_is_replaced_though_the_endpoint_drops_it_when_its_machine_is_deleted() {
        let namespace = TestNamespace::new("dropped");
        let mut objects = control_plane_objects(json!({"replicas": 1}));
        objects[2]["spec"]["template"]["spec"] = json!({"leaveEndpointWhenDeleted": true});
        namespace.apply(&objects);
        let first = namespace.wait_for_control_plane();
        namespace.workload_kubectl("create configmap kept");

        namespace.set_zones_down(ALL_ZONES);
        namespace.kubectl(&["delete", "machine", &first[0], "--wait=false"]);
        wait_until("the endpoint has no host", || {
            namespace
                .try_workload_kubectl("get --raw=/version")
                .is_err()
        });
        namespace.exec(&first[0], "curl -fsk https://127.0.0.1:6443/readyz");

        namespace.set_zones_down(&[]);
        wait_until("the Machine is gone", || {
            namespace.get("Machine", &first[0]).is_null()
        });
        assert!(are_all_new(&namespace.wait_for_control_plane(), &first));
        namespace.workload_kubectl("get configmap kept");
    }

    /// Other tests of private hosts would pass just as well if the lab's firewall were open.
    #[test]
    fn a_private_host_answers_other_hosts_and_not_the_management_cluster() {
        let private = TestNamespace::new("firewalled");
        let mut objects = EtcdSetup::with_replicas(1).objects();
        objects[1]["spec"]["privateHosts"] = json!(true);
        private.apply(&objects);
        let public = private.neighbour("open");
        let other = public.start_etcd(EtcdSetup::with_replicas(1)).remove(0);
        let address: IpAddr = wait_for("the host has an address", || {
            let machine = private.list("LabMachine").pop()?;
            machine["status"]["addresses"][1]["address"]
                .as_str()?
                .parse()
                .ok()
        });
        wait_for("another host connects", || {
            public
                .try_exec(&other, &format!(": </dev/tcp/{address}/2379"))
                .ok()
        });
        let attempt = TcpStream::connect_timeout(&(address, 2379).into(), Duration::from_secs(3));
        assert_eq!(attempt.unwrap_err().kind(), ErrorKind::TimedOut);
    }

    #[test]
    fn a_name_that_does_not_resolve_is_never_dialled_or_published() {
        let namespace = TestNamespace::new("unresolved");
        let first = namespace
            .start_etcd(EtcdSetup::with_replicas(1).hosts(json!({"reportUnresolvableName": true})));
        let reported = only_object(&namespace, "LabMachine")["status"]["addresses"].take();
        assert_eq!(
            [&reported[0]["type"], &reported[1]["type"]],
            ["InternalDNS", "ExternalIP"]
        );
        assert_eq!(
            namespace.etcd_status()["endpoints"],
            format!("https://{}:2379", reported[1]["address"].as_str().unwrap())
        );
        replace_member(&namespace, &first, json!({"quota": "1Gi"}));
    }

    #[test]
    fn a_provider_of_the_v1beta1_contract_gets_members_in_each_failure_domain() {
        let namespace = TestNamespace::new("legacy");
        let [mut cluster, mut lab, mut template, mut etcd] = EtcdSetup::with_replicas(3).objects();
        lab["kind"] = json!("LegacyLabCluster");
        lab["spec"] = json!({});
        template["kind"] = json!("LegacyLabMachineTemplate");
        cluster["spec"]["infrastructureRef"]["kind"] = lab["kind"].clone();
        etcd["spec"]["infrastructureTemplate"]["kind"] = template["kind"].clone();
        namespace.apply(&[cluster, lab, template, etcd]);
        let first = namespace.wait_for_etcd();
        let mut placed: Vec<_> = ALL_ZONES
            .iter()
            .map(|zone| namespace.machine_in(zone))
            .collect();
        placed.sort();
        assert_eq!(placed, first);
        let ready = namespace.kubectl(&[
            "get",
            "legacylabmachines",
            "-o",
            "jsonpath={.items[*].status.ready}",
        ]);
        assert_eq!(ready, "true true true");

        namespace.kubectl(&["delete", "machine", &first[0], "--wait=false"]);
        assert_eq!(namespace.wait_for_replacement(&first[0]).len(), 3);
        assert!(namespace.get("LabMachine", &first[0]).is_null());
    }
}
