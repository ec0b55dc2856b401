//! A host whose bootstrap fails says why, with no SSH.

use serde_json::json;

use crate::steps::secret;
use crate::support::{EtcdSetup, TestNamespace, manager_log, run, wait_for, wait_until};

impl TestNamespace {
    /// Waits until a Machine's condition names a failed stage and has this text, and checks that
    /// `quorate logs` says the same. Returns the Machine and what the command prints.
    #[track_caller]
    pub fn wait_for_failure(&self, stage: &str, text: &str) -> (String, String) {
        let failed = format!("stage {stage} has failed");
        let machine = wait_for(&format!("{failed} with {text:?}"), || {
            self.list("Machine").into_iter().find_map(|machine| {
                let mut conditions = machine["status"]["conditions"].as_array()?.iter();
                let condition = conditions.find(|one| one["type"] == "BootstrapSucceeded")?;
                let message = condition["message"].as_str()?;
                let is_it = message.contains(&failed) && message.contains(text);
                is_it.then(|| machine["metadata"]["name"].as_str().unwrap().to_string())
            })
        });
        let logs = run("quorate", &["-n", &self.name, "logs", &machine]);
        assert!(logs.contains(&failed) && logs.contains(text), "{logs}");
        (machine, logs)
    }
}

#[test]
fn a_failed_pre_command_is_quoted_without_its_secrets() {
    let namespace = TestNamespace::new("report");
    namespace.apply(&[secret("licence", json!({"text": "tango-foxtrot\n"}))]);
    let file =
        json!({"path": "/licence", "contentFrom": {"secret": {"name": "licence", "key": "text"}}});
    let commands = [
        "PASSWORD=open-sesame",
        "echo an earlier line; echo; echo; echo one; echo two",
        "echo \"the vault refuses $PASSWORD for $(cat /licence)\" >&2; exit 3",
    ];
    let config = json!({"files": [file], "preEtcdadmCommands": commands});
    namespace.apply(&EtcdSetup::with_replicas(1).config(config).objects());

    let error =
        "the vault refuses [removed] for [removed]; quorate: the pre-commands failed with status 3";
    let (_, logs) = namespace.wait_for_failure("pre-commands", error);
    assert!(logs.contains("an earlier line"), "{logs}");
    namespace.wait_for_etcd_reason("Ready", "BootstrapFailed", error);
    let visible = json!([
        namespace.list("Machine"),
        namespace.list("Event"),
        namespace.etcd_status()
    ]);
    let visible = format!("{visible}{logs}{}", manager_log());
    assert!(!visible.contains("open-sesame") && !visible.contains("tango-foxtrot"));
}

mod slow {
    use super::*;
    use crate::routes::private_control_plane;
    use crate::support::control_plane_objects;

    #[test]
    fn old_data_and_a_failed_download_are_reported_until_they_are_mended() {
        let namespace = TestNamespace::new("mended");
        let commands = [
            "mkdir -p /var/lib/etcd/member",
            "mv /var/cache/etcdadm /var/cache/away",
        ];
        let install = json!({"etcdReleaseURL": "http://user:open-sesame@10.77.0.1:9/etcd"});
        let config = json!({"preEtcdadmCommands": commands, "cloudInitConfig": install, "postEtcdadmCommands": ["sleep 15; exit 4"]});
        namespace.apply(&EtcdSetup::with_replicas(1).config(config).objects());

        let (machine, _) = namespace.wait_for_failure("host", "has the data of an earlier etcd");
        // Some providers give up on a host for good if cloud-init fails.
        let result = namespace.exec(
            &machine,
            "cloud-init status --wait >/dev/null; cat /run/cloud-init/result.json",
        );
        assert_eq!(
            result.parse::<serde_json::Value>().unwrap()["v1"]["errors"],
            json!([])
        );
        namespace.exec(&machine, "rmdir /var/lib/etcd/member");
        let (_, logs) =
            namespace.wait_for_failure("install", "Failed to connect to 10.77.0.1 port 9");
        assert!(!logs.contains("open-sesame"));

        namespace.exec(&machine, "mv /var/cache/away /var/cache/etcdadm");
        namespace.wait_for_etcd();
        namespace.wait_for_failure("post-commands", "status 4");
        namespace.exec(
            &machine,
            "rm /var/lib/quorate/post-commands; systemctl start quorate-enrol",
        );
        wait_until("the report and its credentials are gone", || {
            let machine = namespace.get("Machine", &machine).to_string();
            !machine.contains("BootstrapSucceeded")
                && !machine.contains("bootstrap-report")
                && !namespace.names("Secret").concat().contains("-mailbox")
        });
    }

    #[test]
    fn the_first_host_of_a_private_cluster_reports_through_the_endpoint() {
        let namespace = TestNamespace::new("first-host");
        let flags = |name| json!([{"name": name, "value": "1"}]);
        let config = json!({"preKubeadmCommands": ["echo no licence; exit 1"]});
        namespace.apply(&private_control_plane(
            json!({"replicas": 1, "kubeadmConfigSpec": config}),
        ));
        namespace.wait_for_failure("pre-commands", "no licence");

        let config = json!({
            "preKubeadmCommands": ["sysctl -w net.ipv4.ip_forward=0"],
            "clusterConfiguration": {"apiServer": {"extraArgs": flags("no-such-flag")}},
        });
        namespace.patch_control_plane_spec(json!({"kubeadmConfigSpec": config}));
        let (machine, _) =
            namespace.wait_for_failure("preflight", "ip_forward contents are not set to 1");
        namespace.exec(&machine, "sysctl -w net.ipv4.ip_forward=1");
        namespace.wait_for_failure("kube-apiserver", "unknown flag: --no-such-flag");
        namespace.wait_for_control_plane_reason("Ready", "BootstrapFailed", "--no-such-flag");
    }

    #[test]
    fn a_new_host_whose_kubelet_will_not_start_stops_the_rollout_and_says_why() {
        let namespace = TestNamespace::new("kubelet");
        let etcd = json!({"dedicated": {"replicas": 1}});
        namespace.apply(&control_plane_objects(json!({"replicas": 1, "etcd": etcd})));
        let old = namespace.wait_for_control_plane();
        let flags = json!([{"name": "max-podz", "value": "1"}]);
        let config =
            json!({"initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}}});
        namespace.patch_control_plane_spec(json!({"kubeadmConfigSpec": config}));

        let (new, _) = namespace.wait_for_failure("kubelet", "unknown flag: --max-podz");
        assert_ne!(new, old[0]);
        namespace.wait_for_control_plane_reason("Ready", "BootstrapFailed", "--max-podz");
        assert!(namespace.get("Machine", &old[0])["metadata"]["deletionTimestamp"].is_null());
    }
}
