//! Hosts that only a proxy reaches.

mod slow {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use serde_json::json;

    use crate::client::{Process, free_address};
    use crate::routes::{BlockedRoute, NOBODY};
    use crate::steps::secret;
    use crate::support::{EtcdSetup, TestNamespace, manager_log, run};

    const HOSTS: [&str; 2] = ["10.77.200.71", "10.77.200.72"];
    /// The proxies' password. It guards nothing, and microsocks takes it only as an argument.
    const PASSWORD: &str = "open-sesame";

    /// Applies the Secret with the proxy's login.
    fn set_proxy_password(namespace: &TestNamespace, password: &str) {
        namespace.apply(&[secret(
            "login",
            json!({"username": "quorate\n", "password": password}),
        )])
    }

    /// Waits until the Machines are reported as not ready, with this text.
    fn wait_for_machine_problem(namespace: &TestNamespace, text: &str) -> String {
        namespace.wait_for_etcd_reason("EtcdMachinesReady", "MachinesNotReady", text)
    }

    #[test]
    fn a_cluster_is_made_and_replaced_through_proxies_while_the_direct_route_is_cut() {
        let namespace = TestNamespace::new("proxy");
        let packets = format!("ip daddr {{ {} }} tcp dport 2378-2379", HOSTS.join(", "));
        let _cut = BlockedRoute::make("proxy", &packets);
        let objects = EtcdSetup::with_replicas(1)
            .hosts(json!({"address": HOSTS[0]}))
            .objects();
        namespace.apply(&objects);
        wait_for_machine_problem(&namespace, &format!("no answer from {}:2379", HOSTS[0]));

        let http = free_address();
        let socks = free_address();
        namespace.annotate_cluster("proxy", &format!("http://quorate:{PASSWORD}@{http}"));
        namespace.wait_for_etcd_reason("Ready", "InvalidProxy", "those go in a Secret");
        namespace.annotate_cluster("proxy", &format!("http://{http}/"));
        wait_for_machine_problem(
            &namespace,
            &format!(
                "proxy http://{http} for {}:2379 cannot be reached",
                HOSTS[0]
            ),
        );
        let settings = format!(
            "Listen 127.0.0.1\nPort {}\nConnectPort 2379\nBasicAuth quorate {PASSWORD}\n",
            http.port()
        );
        let settings = namespace.file("tinyproxy.conf", &settings);
        run(
            "chmod",
            &["-R", "a+rX", namespace.folder.path().to_str().unwrap()],
        );
        let mut tinyproxy = Process::start(
            Command::new("tinyproxy")
                .args(["-d", "-c", &settings])
                .uid(NOBODY),
        );
        wait_for_machine_problem(&namespace, "wants another login");
        namespace.annotate_cluster("proxy-secret", "login");
        namespace.wait_for_etcd_reason(
            "Ready",
            "InvalidProxy",
            "Secret login, the proxy's login, does not exist",
        );
        set_proxy_password(&namespace, &format!("{PASSWORD}\n"));
        let old = namespace.wait_for_etcd();
        namespace.exec(&old[0], "/opt/bin/etcdctl.sh put key value");

        let flags = [
            "-i",
            "127.0.0.1",
            "-p",
            &socks.port().to_string(),
            "-u",
            "quorate",
            "-P",
            PASSWORD,
        ];
        let _microsocks = Process::start(Command::new("microsocks").args(flags).uid(NOBODY));
        set_proxy_password(&namespace, "wrong");
        namespace.annotate_cluster("proxy", &format!("socks5://{socks}"));
        tinyproxy.kill();
        namespace.wait_for_etcd_reason(
            "Ready",
            "EtcdUnreachable",
            &format!(
                "proxy socks5://{socks} for {}:2379 wants another login",
                HOSTS[0]
            ),
        );
        set_proxy_password(&namespace, PASSWORD);
        assert_eq!(namespace.wait_for_etcd(), old);

        let [.., mut template, _] = objects;
        template["metadata"]["name"] = json!("next");
        template["spec"]["template"]["spec"]["address"] = json!(HOSTS[1]);
        namespace.apply(&[template]);
        namespace.patch_etcd_spec(json!({"infrastructureTemplate": {"name": "next"}}));
        let new = namespace.wait_for_replacement(&old[0]);
        assert_eq!(
            namespace.exec(&new[0], "/opt/bin/etcdctl.sh get key --print-value-only"),
            "value"
        );

        let log = manager_log();
        assert!(!format!("{log}{}", json!(namespace.list("Event"))).contains(PASSWORD));
    }
}
