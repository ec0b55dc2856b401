//! Taking over a running cluster: aws/etcdadm-controller's, and our own after a restore.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::client::while_writing;
use crate::steps::are_all_new;
use crate::support::{ETCD, EtcdSetup, TestNamespace, run, wait_for, wait_until};

const ADDRESSES: [&str; 3] = ["10.77.200.11", "10.77.200.12", "10.77.200.13"];

/// Returns the user data for a host as etcdadm leaves it: with the CA's key, certificates signed on
/// the spot, one CA for clients and peers, and a member named after the host.
fn user_data(address: &str, ca: &str, key: &str) -> String {
    let members = ADDRESSES
        .map(|address| format!("vm-{address}=https://{address}:2380"))
        .join(",");
    let script = format!(
        r#"set -e
        mkdir -p /opt/bin; tar -xzf /var/cache/etcdadm/etcd/v3.5.37/*.tar.gz -C /opt/bin --strip-components=1
        cd /etc/etcd/pki
        openssl req -x509 -newkey rsa:2048 -nodes -CA ca.crt -CAkey ca.key -days 365 -subj /CN=vm -keyout server.key -out server.crt \
            -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth -addext subjectAltName=IP:{address},IP:127.0.0.1
        for prefix in ETCD ETCD_PEER; do
            printf "${{prefix}}_%s\n" CERT_FILE=$PWD/server.crt KEY_FILE=$PWD/server.key TRUSTED_CA_FILE=$PWD/ca.crt CLIENT_CERT_AUTH=true
        done >../etcd.env
        printf 'ETCD_%s\n' NAME=vm-{address} DATA_DIR=/var/lib/etcd INITIAL_CLUSTER={members} CIPHER_SUITES=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 \
            INITIAL_ADVERTISE_PEER_URLS=https://{address}:2380 LISTEN_PEER_URLS=https://{address}:2380 \
            ADVERTISE_CLIENT_URLS=https://{address}:2379 LISTEN_CLIENT_URLS=https://{address}:2379,https://127.0.0.1:2379 >>../etcd.env
        systemd-run --unit etcd -p EnvironmentFile=/etc/etcd/etcd.env /opt/bin/etcd"#
    );
    let files = json!([{"path": "/etc/etcd/pki/ca.crt", "content": ca}, {"path": "/etc/etcd/pki/ca.key", "content": key}]);
    format!(
        "#cloud-config\n{}",
        json!({"write_files": files, "runcmd": [script]})
    )
}

/// Returns owner references that name the EtcdadmCluster.
fn owner_references(namespace: &TestNamespace, etcd: &Value, controller: bool) -> Value {
    let uid = &namespace.get("EtcdadmCluster", ETCD)["metadata"]["uid"];
    json!([{"apiVersion": etcd["apiVersion"], "kind": "EtcdadmCluster", "name": ETCD, "uid": uid, "controller": controller}])
}

/// Returns a Secret with Cluster API's type and label.
fn cluster_secret(name: &str, owners: Value, data: Value) -> Value {
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}, "ownerReferences": owners});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret", "metadata": metadata, "stringData": data})
}

/// Creates what aws/etcdadm-controller would have, while the EtcdadmCluster is paused. Returns the
/// names of the Machines.
fn create_etcdadm_controller_cluster(namespace: &TestNamespace) -> Vec<String> {
    let config =
        json!({"etcdadmBuiltin": true, "cipherSuites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"});
    let [cluster, lab, template, mut etcd] =
        EtcdSetup::with_replicas(3).config(config.clone()).objects();
    etcd["metadata"]["annotations"] = json!({"cluster.x-k8s.io/paused": ""});
    etcd["metadata"]["finalizers"] = json!(["etcdcluster.cluster.x-k8s.io"]);
    namespace.apply(&[cluster, lab, template, etcd.clone()]);

    let [key, client_key] = [(); 2].map(|()| run("openssl", &["genrsa", "-traditional", "2048"]));
    let key_file = namespace.file("ca.key", &key);
    let client_file = namespace.file("old.key", &client_key);
    let ca = run(
        "openssl",
        &[
            "req",
            "-x509",
            "-key",
            &key_file,
            "-subj",
            "/CN=kubernetes",
            "-set_serial",
            "0",
            "-days",
            "3650",
        ],
    );
    let signed = [
        "-CA",
        &namespace.file("old-ca.crt", &ca),
        "-CAkey",
        &key_file,
        "-days",
        "365",
        "-addext",
        "basicConstraints=CA:FALSE",
    ];
    let client = run(
        "openssl",
        &[
            &["req", "-x509", "-key", &client_file, "-subj", "/CN=client"][..],
            &signed,
        ]
        .concat(),
    );
    let urls = ADDRESSES
        .map(|address| format!("https://{address}:2379"))
        .join(",");
    let mut objects = vec![
        cluster_secret(
            "demo-managed-etcd",
            owner_references(namespace, &etcd, true),
            json!({"tls.crt": ca, "tls.key": key}),
        ),
        cluster_secret(
            "demo-etcd",
            owner_references(namespace, &etcd, true),
            json!({"tls.crt": ca}),
        ),
        cluster_secret(
            "demo-apiserver-etcd-client",
            owner_references(namespace, &etcd, true),
            json!({"tls.crt": client, "tls.key": client_key}),
        ),
        cluster_secret(
            "demo-etcd-init",
            json!([]),
            json!({"address": ADDRESSES[0], "clientUrls": urls}),
        ),
    ];
    let labels =
        json!({"cluster.x-k8s.io/cluster-name": "demo", "cluster.x-k8s.io/etcd-cluster": ETCD});
    let cloned = json!({
        "cluster.x-k8s.io/cloned-from-name": ETCD,
        "cluster.x-k8s.io/cloned-from-groupkind": "LabMachineTemplate.infrastructure.cluster.x-k8s.io",
    });
    for (number, address) in ADDRESSES.iter().enumerate() {
        let [machine, config_name, host] =
            ["m", "c", "i"].map(|part| format!("{ETCD}-{part}{number}"));
        let object = |group: &str, kind: &str, name: &str, annotations: &Value, spec: Value| {
            let metadata = json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": owner_references(namespace, &etcd, kind == "Machine")});
            json!({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec})
        };
        let spec = json!({
            "clusterName": "demo", "failureDomain": crate::steps::ALL_ZONES[number],
            "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "EtcdadmConfig", "name": config_name}},
            "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "LabMachine", "name": host},
        });
        objects.extend([
            cluster_secret(
                &config_name,
                json!([]),
                json!({"value": user_data(address, &ca, &key)}),
            ),
            object(
                "bootstrap.cluster.x-k8s.io/v1beta1",
                "EtcdadmConfig",
                &config_name,
                &json!({}),
                config.clone(),
            ),
            object(
                "infrastructure.cluster.x-k8s.io/v1beta1",
                "LabMachine",
                &host,
                &cloned,
                json!({"address": address}),
            ),
            object(
                "cluster.x-k8s.io/v1beta2",
                "Machine",
                &machine,
                &json!({}),
                spec,
            ),
        ]);
    }
    namespace.apply(&objects);
    let status = json!({"status": {"initialized": true, "ready": true, "creationComplete": true, "replicas": 3, "endpoints": urls}});
    namespace.kubectl(&[
        "patch",
        "eac",
        ETCD,
        "--subresource=status",
        "--type=merge",
        "--patch",
        &status.to_string(),
    ]);
    wait_for("etcd is healthy", || {
        namespace.try_etcdctl(&["endpoint", "health"], "").ok()
    });
    namespace.names("Machine")
}

#[test]
fn the_other_controllers_cluster_is_adopted_as_it_runs_and_can_then_be_scaled_and_rolled() {
    let namespace = TestNamespace::new("adopt");
    let old = create_etcdadm_controller_cluster(&namespace);
    namespace.etcdctl(&["put", "key", "value"]);
    let published = || {
        [
            "demo-managed-etcd",
            "demo-etcd",
            "demo-apiserver-etcd-client",
        ]
        .map(|name| namespace.secret(name, "tls.crt"))
    };
    let before = published();
    let members = namespace.etcdctl(&["member", "list"]);

    namespace.kubectl(&["annotate", "eac", ETCD, "cluster.x-k8s.io/paused-"]);
    assert_eq!(namespace.wait_for_etcd(), old);
    assert_eq!(published(), before);
    assert_eq!(namespace.etcdctl(&["member", "list"]), members);
    assert_eq!(
        namespace.etcd_status()["etcdVersion"].take(),
        json!("3.5.37")
    );
    assert_eq!(namespace.etcd_events("CreateMachine"), [""; 0]);

    let (store, folder) = namespace.folder_store();
    namespace.patch_etcd_spec(json!({"backup": {"store": store, "continuous": {}}}));
    namespace.wait_for_ranges("EtcdadmCluster", 1);
    namespace.etcdctl(&["put", "/adopted", "value"]);
    namespace.wait_for_change("/adopted", &format!("--from {}", folder.display()));

    while_writing(&namespace, || {
        namespace.scale(1);
        let left = namespace.wait_for_etcd();
        namespace.request_rollout();
        assert!(old.contains(&left[0]) && are_all_new(&namespace.wait_for_etcd(), &left));
        namespace.scale(3);
        namespace.wait_for_etcd();
    });
    assert_eq!(
        namespace.etcdctl(&["get", "key", "--print-value-only"]),
        "value"
    );
    assert_eq!(namespace.etcd_status()["etcdVersion"], "3.5.37");
    namespace.kubectl(&["delete", "eac", ETCD]);
    wait_until("nothing is left", || namespace.names("Secret").is_empty());
}

mod slow {
    use super::*;

    /// Patches every object of a kind.
    fn patch_all(namespace: &TestNamespace, kind: &str, patch: Value) {
        for name in &namespace.names(kind) {
            namespace.patch(&format!("{kind}/{name}"), patch.clone());
        }
    }

    /// The lab ties a host to its LabMachine's UID, so the LabMachines stay, without their owners.
    #[test]
    fn our_own_objects_are_adopted_without_their_status_uids_and_owners() {
        let namespace = TestNamespace::new("restore");
        let machines = namespace.start_etcd(EtcdSetup::with_replicas(3));
        namespace.etcdctl(&["put", "key", "value"]);
        namespace.pause();

        let kinds = ["Secret", "EtcdadmConfig", "Machine", "EtcdadmCluster"];
        let versions = [
            "v1",
            "bootstrap.cluster.x-k8s.io/v1beta1",
            "cluster.x-k8s.io/v1beta2",
            "etcdcluster.cluster.x-k8s.io/v1beta1",
        ];
        let mut copies = Vec::new();
        for (kind, version) in kinds.into_iter().zip(versions) {
            for mut object in namespace.list(kind) {
                let old = object["metadata"].take();
                object["metadata"] = json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
                object["kind"] = json!(kind);
                object["apiVersion"] = json!(version);
                object.as_object_mut().unwrap().remove("status");
                copies.push(object);
            }
        }
        patch_all(
            &namespace,
            "LabMachine",
            json!({"metadata": {"ownerReferences": null}}),
        );
        for kind in kinds {
            patch_all(&namespace, kind, json!({"metadata": {"finalizers": null}}));
            namespace.kubectl(&["delete", kind, "--all", "--wait=false"]);
            wait_until("the objects are gone", || {
                patch_all(&namespace, kind, json!({"metadata": {"finalizers": null}}));
                namespace.names(kind).is_empty()
            });
        }
        namespace
            .try_kubectl(
                &["create", "-f", "-"],
                &json!({"apiVersion": "v1", "kind": "List", "items": copies}).to_string(),
            )
            .unwrap();
        namespace.resume();

        assert_eq!(namespace.wait_for_etcd(), machines);
        assert_eq!(
            namespace.etcdctl(&["get", "key", "--print-value-only"]),
            "value"
        );
        assert_eq!(namespace.etcd_events("CreateMachine").len(), 3);
        let record = BASE64_STANDARD.encode(namespace.secret("demo-etcd-record", "record"));
        assert!(copies.iter().any(|copy| copy["data"]["record"] == record));
        namespace.kubectl(&["delete", "eac", ETCD]);
        wait_until("nothing is left", || {
            namespace.names("Secret").is_empty() && namespace.names("LabMachine").is_empty()
        });
    }
}
