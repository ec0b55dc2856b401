use serde_json::{Value, json};

use super::*;
use crate::api::version;

pub fn settings(spec: Value) -> Result<Settings, SpecError> {
    Settings::new(&serde_json::from_value(spec).unwrap(), version::DEFAULT)
}

#[test]
fn the_newer_version_field_wins_and_the_older_is_reported() {
    let both = json!({"version": "3.4.9", "cloudInitConfig": {"version": "v3.5.16"}, "etcdadmBuiltin": true});
    assert_eq!(
        unused_fields(&serde_json::from_value(both.clone()).unwrap()),
        ["etcdadmBuiltin", "version"]
    );
    let version = |spec| settings(spec).unwrap().version.to_string();
    assert_eq!(version(both), "3.5.16");
    assert_eq!(
        version(json!({"version": "3.4.9", "cloudInitConfig": {"version": ""}})),
        "3.4.9"
    );
    assert_eq!(version(json!({})), version::DEFAULT);
}

#[test]
fn equivalent_specs_give_equal_settings() {
    let clean = json!({
        "cloudInitConfig": {"version": "3.5.16", "installDir": "/opt/bin", "etcdReleaseSHA256": "ab".repeat(32)},
        "quota": 8589934592_i64,
        "extraArgs": {"heartbeat-interval": "200", "log-level": "warn"},
        "cipherSuites": "TLS_A,TLS_B",
        "advertiseNetworks": ["192.0.2.0/24"],
        "preEtcdadmCommands": ["a\nb"],
    });
    let typed = json!({
        "format": "cloud-config",
        "etcdadmBuiltin": true,
        "version": "v3.5.16\n",
        "cloudInitConfig": {"installDir": "/opt/bin/", "etcdReleaseSHA256": format!("sha256:{}\n", "AB".repeat(32))},
        "quota": "8Gi",
        "extraArgs": {"--heartbeat-interval": "200 ", "ETCD_LOG_LEVEL": "warn"},
        "cipherSuites": "TLS_A, TLS_B\n",
        "advertiseNetworks": [" 192.0.2.7/24"],
        "preEtcdadmCommands": ["a\r\nb"],
    });
    assert!(settings(clean).unwrap() == settings(typed).unwrap());
}

#[test]
fn quantities_become_bytes() {
    for (text, bytes) in [
        ("1.5Gi", "1610612736"),
        ("2G", "2000000000"),
        ("16 MiB", "16777216"),
        ("2097152", "2097152"),
    ] {
        assert_eq!(
            settings(json!({"quota": text})).unwrap().flags["quota-backend-bytes"],
            bytes
        );
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let from = json!({"secret": {"name": "s", "key": "k"}});
    let cases = [
        (json!({"format": "bottlerocket"}), "format"),
        (
            json!({"cloudInitConfig": {"version": "latest"}}),
            "cloudInitConfig.version",
        ),
        (
            json!({"cloudInitConfig": {"etcdReleaseURL": "file:///etc"}}),
            "cloudInitConfig.etcdReleaseURL",
        ),
        (
            json!({"cloudInitConfig": {"etcdReleaseSHA256": "abc"}}),
            "cloudInitConfig.etcdReleaseSHA256",
        ),
        (
            json!({"cloudInitConfig": {"installDir": "bin"}}),
            "cloudInitConfig.installDir",
        ),
        (json!({"quota": 8}), "quota"),
        (json!({"quota": "800m"}), "quota"),
        (json!({"quota": "lots"}), "quota"),
        (
            json!({"extraArgs": {"ETCD_FORCE_NEW_CLUSTER": "true"}}),
            r#"extraArgs["ETCD_FORCE_NEW_CLUSTER"]"#,
        ),
        (
            json!({"extraArgs": {"log-level": "warn\nETCD_NAME=x"}}),
            r#"extraArgs["log-level"]"#,
        ),
        (
            json!({"extraArgs": {"--a": "1", "a": "2"}}),
            r#"extraArgs["a"]"#,
        ),
        (json!({"cipherSuites": "AES128-SHA"}), "cipherSuites"),
        (json!({"advertiseNetworks": ["eth0"]}), "advertiseNetworks"),
        (
            json!({"files": [{"path": "/a", "content": "x", "contentFrom": from}]}),
            "files[0].contentFrom",
        ),
        (
            json!({"files": [{"path": "/a", "permissions": "rw-"}]}),
            "files[0].permissions",
        ),
        (
            json!({"users": [{"name": "a", "passwd": "x", "passwdFrom": from}]}),
            "users[0].passwdFrom",
        ),
        (
            json!({"certBundles": [{"name": "a", "data": "x"}]}),
            "certBundles[0].data",
        ),
        (
            json!({"registryMirror": {"endpoint": "a/../../etc"}}),
            "registryMirror.endpoint",
        ),
        (
            json!({"proxy": {"httpProxy": "http://u:hunter2@p\n[Service]"}}),
            "proxy.httpProxy",
        ),
    ];
    for (spec, field) in cases {
        let error = settings(spec).err().unwrap();
        assert_eq!(error.field, field);
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn a_new_cluster_gets_kubeadms_etcd_where_that_is_safe() {
    let default = |kubernetes, install| {
        let spec = serde_json::from_value(json!({"cloudInitConfig": install})).unwrap();
        default_version(&spec, kubernetes)
    };
    assert_eq!(default(Some("v1.34.3"), json!({})), "3.6.5");
    assert_eq!(default(Some(" 1.33.6"), json!({})), "3.5.24");
    // kubeadm v1.34.2 would refuse this one's 3.5.21.
    assert_eq!(default(Some("v1.33.4"), json!({})), version::DEFAULT);
    assert_eq!(default(None, json!({})), version::DEFAULT);
    let mirror = json!({"etcdReleaseURL": "https://mirror.example"});
    assert_eq!(default(Some("v1.34.3"), mirror), version::DEFAULT);
}

#[test]
fn only_a_default_from_kubeadm_gives_way_to_a_later_patch() {
    let takes = |spec, recorded| {
        let spec = serde_json::from_value(spec).unwrap();
        Settings::new(&spec, recorded).unwrap().takes_later_patch()
    };
    assert!(takes(json!({}), "3.6.5"));
    assert!(!takes(json!({"version": "3.6.5"}), "3.6.5"));
    for recorded in [version::DEFAULT, "3.5.21", "3.5.24-eks-1-33-9"] {
        assert!(!takes(json!({}), recorded), "{recorded}");
    }
}
