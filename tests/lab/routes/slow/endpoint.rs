//! A control plane of which the management cluster reaches only the endpoint.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::client::{Process, free_address};
use crate::restore::{restore_object, snapshot_source};
use crate::routes::{BlockedRoute, NOBODY, private_control_plane};
use crate::steps::are_all_new;
use crate::support::{TestNamespace, control_plane_objects, run, try_run, wait_for, wait_until};

fn wait_for_relayed_route(namespace: &TestNamespace) {
    namespace.wait_for_control_plane_reason(
        "RecoveryRouteAvailable",
        "NoRouteToHosts",
        "only through the Kubernetes API",
    );
}

fn endpoint(namespace: &TestNamespace) -> String {
    wait_for("the Cluster has an endpoint", || {
        let cluster = namespace.get("Cluster", "demo");
        Some(
            cluster["spec"]["controlPlaneEndpoint"]["host"]
                .as_str()?
                .into(),
        )
    })
}

#[test]
fn it_forms_is_backed_up_heals_scales_and_rolls() {
    let namespace = TestNamespace::exclusive("private");
    let remediation = json!({"unhealthyTimeoutSeconds": 90});
    namespace.apply(&private_control_plane(json!({"remediation": remediation})));
    let first = namespace.wait_for_control_plane();
    assert!(
        namespace
            .events_of("QuorateControlPlane", "AddLearner")
            .is_empty()
    );
    // A new manager has none of the connections from before the API server took its port.
    run("quorate-lab", &["restart-manager"]);
    wait_for_relayed_route(&namespace);
    let ca_key = namespace.secret("demo-etcd", "tls.key");
    let line_of_key = ca_key.lines().nth(5).unwrap();
    for machine in &first {
        let search = format!(
            "! grep -rqF -- {line_of_key} /etc /var/lib/quorate /var/lib/cloud /opt/quorate/*.sh"
        );
        namespace.exec(machine, &search);
        namespace.exec(machine, "! systemctl is-active quorate-relay-public.socket");
    }

    let (store, _) = namespace.folder_store();
    namespace.take_snapshot("saved", &store);
    namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
    namespace.wait_for_restore_reason("it", "NoRouteToHosts", "Nothing is changed");
    namespace.kubectl(&["delete", "etcdrestore", "it"]);
    assert_eq!(namespace.machines_labelled("control-plane"), first);

    let writes = namespace.while_writing_to_api(|| {
        namespace.lose_host(&first[0]);
        wait_until("the dead Machine is gone", || {
            namespace.get("Machine", &first[0]).is_null()
        });
        assert_eq!(namespace.wait_for_control_plane().len(), 3);
        namespace.patch_control_plane_spec(json!({"replicas": 1}));
        let last = namespace.wait_for_control_plane();
        namespace.patch_control_plane_spec(
            json!({"kubeadmConfigSpec": {"postKubeadmCommands": ["true"]}}),
        );
        assert!(are_all_new(&namespace.wait_for_control_plane(), &last));
    });
    println!("{writes:?}");
    assert!(writes.acknowledged > 100 && writes.lost == 0);
    wait_until("the one-time credentials are gone", || {
        !namespace.names("Secret").concat().contains("-mailbox")
    });
    namespace.delete_cluster();
}

/// This is a cloud behind a company's proxy: Nodes have no address until the cloud controller is
/// installed, the load balancer checks /readyz, and the manager gets out only through `HTTPS_PROXY`.
#[test]
fn it_forms_through_https_proxy_and_before_there_is_a_cloud_controller() {
    let namespace = TestNamespace::exclusive("egress");
    let flags = json!([{"name": "cloud-provider", "value": "external"}]);
    let config = json!({
        "initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}},
        "preKubeadmCommands": ["until [ -e /run/go-on ]; do sleep 1; done"],
    });
    namespace.apply(&private_control_plane(
        json!({"replicas": 1, "kubeadmConfigSpec": config}),
    ));
    let machine = namespace.wait_for_machines(1).remove(0);
    let endpoint = endpoint(&namespace);
    check_stand_in(&endpoint);

    let proxy = free_address();
    let settings = format!(
        "Listen 127.0.0.1\nPort {}\nConnectPort 6443\nBasicAuth quorate open-sesame\n",
        proxy.port()
    );
    let settings = namespace.file("tinyproxy.conf", &settings);
    run(
        "chmod",
        &["-R", "a+rX", namespace.folder.path().to_str().unwrap()],
    );
    let _proxy = Process::start(
        Command::new("tinyproxy")
            .args(["-d", "-c", &settings])
            .uid(NOBODY),
    );
    let packets = format!("ip daddr {endpoint} tcp dport 6443");
    let _cut = BlockedRoute::make("egress", &packets);
    let restart_manager = |no_proxy: &str| {
        let mut command = Command::new("quorate-lab");
        command.env(
            "QUORATE_LAB_HTTPS_PROXY",
            format!("http://quorate:open%2Dsesame@{proxy}"),
        );
        command.env("QUORATE_LAB_NO_PROXY", no_proxy);
        assert!(command.arg("restart-manager").status().unwrap().success());
    };
    restart_manager("127.0.0.1");
    namespace.exec(&machine, "touch /run/go-on");
    let is_true =
        |kind| namespace.condition_of(&namespace.control_plane(), kind)["status"] == "True";
    wait_until("the control plane is available", || is_true("Available"));

    restart_manager("127.0.0.1,10.77.224.0/19");
    namespace.wait_for_control_plane_reason("Available", "NotAvailable", "no answer from");
    namespace.wait_for_control_plane_reason(
        "EtcdClusterHealthy",
        "EtcdUnreachable",
        "no answer from",
    );
    restart_manager("127.0.0.1");
    wait_until("etcd is reached again", || is_true("EtcdClusterHealthy"));
    wait_for_relayed_route(&namespace);
}

/// Checks that a host with no API server yet passes a health check, and relays nothing without the key.
fn check_stand_in(endpoint: &str) {
    let url = format!("https://{endpoint}:6443/readyz");
    let get = |more: &[&str]| {
        let arguments = [
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--max-time",
            "5",
            &url,
        ];
        try_run("curl", &[&arguments, more].concat(), "")
    };
    wait_for("the health check passes", || get(&["--insecure"]).ok());
    let ask =
        format!("exec 3<>/dev/tcp/{endpoint}/6443; echo 'Q127.0.0.1 2378 guess' >&3; cat <&3");
    assert_eq!(run("bash", &["-c", &ask]), "");
}

#[test]
fn a_snapshot_is_restored_into_a_new_cluster() {
    let namespace = TestNamespace::new("private-restore");
    let (store, _) = namespace.folder_store();
    let objects = private_control_plane(json!({"replicas": 1}));
    namespace.apply(&objects);
    namespace.wait_for_control_plane();
    namespace.workload_kubectl("create configmap saved");
    namespace.take_snapshot("saved", &store);
    let keys = ["demo-ca", "demo-sa", "demo-proxy"].map(|name| {
        let secret = namespace.get("Secret", name);
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": secret["data"]})
    });
    namespace.kubectl(&["delete", "cluster", "demo", "--timeout=300s"]);
    wait_until("the keys are gone", || {
        namespace.get("Secret", "demo-ca") == Value::Null
    });

    namespace.apply(&keys);
    let source = json!({"snapshot": {"latestOf": "demo", "store": store}});
    namespace.apply(&[restore_object("it", source)]);
    namespace.apply(&objects);
    namespace.wait_for_restore("it");
    namespace.wait_for_control_plane();
    namespace.workload_kubectl("get configmap saved");
}

#[test]
fn a_route_that_lacks_the_port_for_restores_is_reported() {
    let namespace = TestNamespace::new("port-2378");
    namespace.apply(&control_plane_objects(json!({"replicas": 1})));
    let machine = namespace.wait_for_control_plane().remove(0);
    let wait_for_route = || {
        let condition = "--for=condition=RecoveryRouteAvailable";
        namespace.kubectl(&["wait", condition, "--timeout=120s", "qcp/demo"])
    };
    wait_for_route();
    let rule = "priority 7 to 10.77.0.1 ipproto tcp sport 2378 blackhole";
    namespace.exec(&machine, &format!("ip rule add {rule}"));
    namespace.wait_for_control_plane_reason(
        "RecoveryRouteAvailable",
        "NoRouteToHosts",
        "needs port 2378",
    );
    namespace.exec(&machine, &format!("ip rule del {rule}"));
    wait_for_route();
}
