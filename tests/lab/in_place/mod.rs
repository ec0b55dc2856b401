//! Updates in place, and the rotation of the Kubernetes CAs.

mod slow {
    mod control_plane;
    mod etcd;
    mod hosted;
    mod rotation;
}

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::{forecast_steps, quorate_with};
use crate::support::{EtcdSetup, TestNamespace, wait_until};

fn strategy() -> Value {
    json!({"strategy": {"type": "InPlace"}})
}

/// Returns a time for `rotateCAAfter` that is later than any CA's creation.
fn now() -> String {
    std::thread::sleep(std::time::Duration::from_secs(1));
    format!("{:.0}", Timestamp::now())
}

impl TestNamespace {
    /// Waits until the EtcdadmCluster has worked through its present spec.
    #[track_caller]
    fn wait_for_updated_etcd(&self) -> Vec<String> {
        wait_until("etcd is up to date", || {
            let is_true = |kind| self.etcd_condition(kind)["status"] == "True";
            is_true("EtcdCAUpToDate") && is_true("Ready")
        });
        self.wait_for_etcd()
    }
}

#[test]
fn a_member_takes_an_update_and_goes_back_from_a_bad_one() {
    let namespace = TestNamespace::new("in-place");
    let file = |content: &str| json!([{"path": "/etc/greeting", "content": content, "permissions": "0640"}]);
    let setup = EtcdSetup::with_replicas(1).spec(json!({"rollout": strategy()}));
    let machines =
        namespace.start_etcd(setup.config(json!({"files": file("{{ ds.meta_data.hostname }}")})));
    let machine = &machines[0];
    namespace.etcdctl(&["put", "key", "value"]);

    namespace.wait_for_links(1);
    let forecast = |config: Value| {
        let mut etcd = namespace.get("EtcdadmCluster", "demo-etcd");
        etcd["metadata"] = json!({"name": "demo-etcd", "labels": etcd["metadata"]["labels"]});
        etcd["spec"]["etcdadmConfigSpec"] = config;
        quorate_with(&namespace, "explain -f -", &[etcd]).unwrap()
    };
    let steps = forecast_steps(&forecast(json!({"quota": "3Gi", "files": file("")})));
    assert_eq!(steps, [format!("Update {machine} in place")]);
    let replacement = forecast(json!({"preEtcdadmCommands": ["true"]}));
    let why = format!("{machine} has to be replaced: commands cannot change in place");
    assert!(replacement.contains(&why), "{replacement}");

    let config = json!({"quota": "3Gi", "files": file("$(hello) {{ ds.meta_data.hostname }}\n")});
    namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": config}));
    assert_eq!(namespace.wait_for_etcd(), machines);
    let quota = "grep QUOTA /etc/etcd/etcd.env; stat -c %a /etc/greeting; cat /etc/greeting";
    let updated = format!("ETCD_QUOTA_BACKEND_BYTES=3221225472\n640\n$(hello) {machine}");
    assert_eq!(namespace.exec(machine, quota), updated);

    // The only member is down, so the host goes back with nobody to talk to.
    let bad = json!({"quota": "4Gi", "extraArgs": {"log-level": "loud"}, "files": file("")});
    namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": bad}));
    let message = namespace.wait_for_etcd_reason("Ready", "UpdateRolledBack", machine);
    assert!(
        message.contains("etcd does not start") && message.contains("loud"),
        "{message}"
    );
    assert_eq!(namespace.exec(machine, quota), updated);

    namespace.patch_etcd_spec(
        json!({"etcdadmConfigSpec": {"extraArgs": {"log-level": null, "no-such": "1"}}}),
    );
    namespace.wait_for_etcd_reason(
        "Ready",
        "CannotPrepareUpdate",
        "does not know the flag no-such",
    );

    let onto_a_folder = json!([file("")[0], {"path": "/etc/ssl", "content": ""}]);
    let config = json!({"extraArgs": null, "files": onto_a_folder});
    namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": config}));
    namespace.wait_for_etcd_reason("Ready", "CannotPrepareUpdate", "/etc/ssl is a folder");

    namespace.patch_etcd_spec(json!({"etcdadmConfigSpec": {"files": file("")}}));
    assert_eq!(namespace.wait_for_etcd(), machines);
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );
    wait_until("the link's keys are gone", || {
        let keys = namespace.etcdctl(&["get", "--prefix", "--keys-only", "/quorate/"]);
        keys == "/quorate/formation"
    });
}
