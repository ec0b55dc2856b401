//! Stores that are slow, locked or shared with a namesake.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::backup::assert_refused;
use crate::restore::restore_object;
use crate::steps::secret;
use crate::support::*;

fn copy_slowly(mut from: TcpStream, mut to: TcpStream) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..length]).is_ok()
    {
        thread::sleep(Duration::from_millis(25));
    }
}

/// Returns a store in the lab's bucket, behind a relay on loopback that passes on 160 KiB a second.
fn slow_store(namespace: &TestNamespace) -> Value {
    let mut store = namespace.s3_store();
    let server = store["s3"]["endpoint"]
        .as_str()
        .unwrap()
        .trim_start_matches("http://")
        .to_string();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    store["s3"]["endpoint"] = json!(format!("http://{}", listener.local_addr().unwrap()));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let upstream = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let from = from.try_clone().unwrap();
                let to = to.try_clone().unwrap();
                thread::spawn(move || copy_slowly(from, to));
            }
        }
    });
    store
}

/// etcd 3.5 tells its quota only in its metrics.
#[test]
fn a_slow_store_does_not_let_the_database_grow_to_its_quota() {
    let namespace = TestNamespace::new("slow-store");
    namespace.start_etcd(
        EtcdSetup::with_replicas(1).config(json!({"version": "3.5.37", "quota": "128Mi"})),
    );
    namespace.fill_etcd(50);
    namespace.apply(&[snapshot_object("slow", &slow_store(&namespace))]);
    namespace.wait_for_snapshot_reason("slow", "InProgress", "");
    // Unpaced, a quick machine would fill so small a quota between two of the manager's samples.
    for _ in 0..9 {
        namespace.fill_etcd(5);
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    namespace.wait_for_snapshot_reason("slow", "StoreTooSlow", "grew towards its quota");
    assert_eq!(namespace.etcdctl(&["alarm", "list"]), "");
}

#[test]
fn a_slow_store_gives_its_place_to_another_namespace() {
    let slow = TestNamespace::exclusive("slow-neighbour");
    run(
        "quorate-lab",
        &["restart-manager", "--", "--max-concurrent-snapshots=1"],
    );
    let quick = slow.neighbour("quick-neighbour");
    quick.apply(&EtcdSetup::with_replicas(1).objects());
    slow.start_etcd(EtcdSetup::with_replicas(1));
    quick.wait_for_etcd();
    slow.fill_etcd(40);
    slow.apply(&[snapshot_object("slow", &slow_store(&slow))]);
    slow.wait_for_snapshot_reason("slow", "InProgress", "");

    quick.take_snapshot("quick", &quick.folder_store().0);
    wait_until("the slow snapshot says why it was stopped", || {
        slow.kubectl(&["get", "events"])
            .contains("another namespace was waiting")
    });
}

/// Sends a signed request to the lab's S3 server. `login` is a line of curl's configuration.
fn s3_request(login: &str, words: &[&str]) -> String {
    let common = [
        "--fail-with-body",
        "--silent",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
    ];
    let headers = [
        "--config",
        "-",
        "--header",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
    ];
    try_run("curl", &[&common, &headers[..], words].concat(), login).unwrap()
}

#[test]
fn snapshots_are_taken_and_expired_in_a_bucket_with_object_lock() {
    let namespace = TestNamespace::new("locked");
    let mut store = namespace.s3_store();
    let url = format!(
        "{}/{}",
        store["s3"]["endpoint"].as_str().unwrap(),
        namespace.name
    );
    let login = format!(
        "user = \"lab:{}\"",
        namespace.secret("demo-s3", "AWS_SECRET_ACCESS_KEY")
    );
    let lock = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
        <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
    s3_request(
        &login,
        &[
            "-XPUT",
            "--header",
            "x-amz-bucket-object-lock-enabled: true",
            &url,
        ],
    );
    s3_request(
        &login,
        &[
            "-XPUT",
            "--header",
            "content-type: text/xml",
            "--data-binary",
            lock,
            &format!("{url}?object-lock="),
        ],
    );
    store["s3"]["bucket"] = json!(namespace.name);
    store["s3"]["checksums"] = json!(true);

    namespace.start_etcd(EtcdSetup::with_replicas(1).spec(json!({"backup": {"store": store}})));
    namespace.fill_etcd(7);
    let key = namespace.take_snapshot("locked", &Value::Null)["key"].take();
    let headers = s3_request(
        &login,
        &[
            "--head",
            &format!("{url}/{}/{}.json", namespace.name, key.as_str().unwrap()),
        ],
    );
    assert!(headers.contains("COMPLIANCE"), "{headers}");
    namespace
        .try_snapshot_command(&format!(
            "download locked {}",
            namespace.file_path("locked.db")
        ))
        .unwrap();

    namespace.patch_etcd_spec(
        json!({"backup": {"schedule": "*/2 * * * * *", "retention": {"count": 1}}}),
    );
    let first = wait_for("a snapshot is scheduled", || {
        namespace.snapshots_triggered_by("schedule").first()?["metadata"]["name"]
            .as_str()
            .map(String::from)
    });
    wait_until("the first snapshot has expired", || {
        namespace.get("EtcdSnapshot", &first).is_null()
    });
    namespace.wait_for_backup_reason(Value::Null);
}

#[test]
fn latest_of_passes_over_a_namesake_and_the_clusters_secrets_come_back() {
    let namespace = TestNamespace::new("latest");
    let identity = namespace.file_path("identity");
    let folder = namespace.folder_store().1;
    run("age-keygen", &["-o", &identity]);
    let mut ca = secret("demo-ca", json!({"tls.key": "the-key"}));
    ca["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": "demo"});
    let unrelated = secret("demo-proxy", json!({"password": "hunter2"}));
    namespace.apply(&[
        ca,
        unrelated,
        secret(
            "key",
            json!({"key.txt": fs::read_to_string(&identity).unwrap()}),
        ),
    ]);
    let store = json!({"folder": {}, "encryption": {"secretName": "key"}});
    namespace.start_etcd(EtcdSetup::with_replicas(1).spec(json!({"backup": {"store": store}})));
    let ours = namespace.take_snapshot("ours", &Value::Null)["key"].take();

    let file = namespace.file_path("secrets.json");
    namespace
        .try_snapshot_command(&format!(
            "download ours {file} --secrets --from {} -i {identity}",
            folder.display()
        ))
        .unwrap();
    namespace.kubectl(&["delete", "secret", "demo-ca", "demo-proxy"]);
    namespace.kubectl(&["apply", "-f", &file]);
    assert_eq!(namespace.secret("demo-ca", "tls.key"), "the-key");
    assert_eq!(namespace.get("Secret", "demo-proxy"), Value::Null);

    let theirs = namespace.take_snapshot("theirs", &Value::Null)["key"].take();
    let path = folder.join(format!("{}.json", theirs.as_str().unwrap()));
    let mut manifest: Value = fs::read_to_string(&path).unwrap().parse().unwrap();
    json_patch::merge(
        &mut manifest,
        &json!({"formation": "namesake", "revision": 1_000_000}),
    );
    fs::write(&path, manifest.to_string()).unwrap();
    namespace.kubectl(&["delete", "etcdsnapshot", "theirs"]);
    namespace.apply(&[restore_object(
        "latest",
        json!({"snapshot": {"latestOf": "demo"}}),
    )]);
    assert_eq!(namespace.wait_for_restore("latest")["source"], ours);
}

#[test]
fn saving_fails_at_once_for_an_etcd_that_quorate_does_not_run() {
    let namespace = TestNamespace::new("not-ours");
    let external = json!({"endpoints": ["https://127.0.0.1:1"]});
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "etcd": {"external": external}}),
    ));
    wait_for("the control plane has its Cluster", || {
        namespace.get("QuorateControlPlane", "demo")["metadata"]["ownerReferences"][0]
            .as_object()
            .map(drop)
    });
    assert_refused(
        namespace.try_snapshot_command("save demo --timeout 1m"),
        "does not run the etcd of Cluster demo",
    );
    assert_eq!(namespace.names("EtcdSnapshot"), [""; 0]);
}
