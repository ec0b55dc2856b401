use serde_json::{Value, json};

use super::*;

fn member(name: &str, more: Value) -> Value {
    let mut member = json!({
        "machine": name, "id": name, "peerURL": "", "leader": false, "learner": false, "healthy": true,
        "version": "3.6.17", "databaseSize": "1Mi", "certificateExpiry": "2027-12-01T10:00:00Z",
    });
    json_patch::merge(&mut member, &more);
    member
}

fn summary(kind: Kind, name: &str, status: Value) -> Summary {
    let labels = json!({"cluster.x-k8s.io/cluster-name": "demo"});
    let metadata = json!({"name": name, "namespace": "ns", "generation": 2, "labels": labels});
    Summary::of(
        kind,
        &serde_json::from_value(
            json!({"metadata": metadata, "spec": {"replicas": 3}, "status": status}),
        )
        .unwrap(),
    )
}

fn etcd(members: Value) -> Summary {
    let ready = json!({"type": "Ready", "status": "False", "reason": "MembersUnhealthy", "message": "c\tis\n\u{9b}down."});
    let certificates =
        json!({"caExpiry": "2036-01-01T00:00:00Z", "clientExpiry": "2027-11-01T00:00:00Z"});
    let status = json!({
        "observedGeneration": 2, "replicas": 2, "upToDateReplicas": 1,
        "members": members, "conditions": [ready], "certificates": certificates,
    });
    summary(Kind::EtcdadmCluster, "demo-etcd", status)
}

#[test]
fn a_fault_of_the_backups_has_a_line_of_its_own() {
    let status =
        json!({"backup": {"reason": "InvalidSchedule", "message": "The schedule is wrong."}});
    let text = table::text(&[summary(Kind::EtcdadmCluster, "a", status)], false).unwrap();
    assert!(text.contains("Backups: The schedule is wrong."), "{text}");
}

#[test]
fn the_tables_show_each_member_once_and_a_malformed_object_among_the_rest() {
    let members = json!([
        member("a", json!({"leader": true, "alarms": ["NOSPACE"]})),
        member("b", json!({"version": "3.5.37"})),
        member(
            "c",
            json!({"healthy": false, "message": "no answer\x1b[2J"})
        ),
        member(
            "d",
            json!({"learner": true, "version": null, "databaseSize": null, "certificateExpiry": null})
        ),
    ]);
    let control_plane = json!({
        "observedGeneration": 2, "readyReplicas": 3, "upToDateReplicas": 3, "version": "v1.34.3", "etcd": {"members": members},
        "conditions": [{"type": "Ready", "status": "True"}, {"type": "Paused", "status": "True"}],
    });
    let broken = summary(Kind::EtcdadmCluster, "broken", json!({"members": [{}]}));
    let all = [
        summary(Kind::QuorateControlPlane, "demo", control_plane),
        etcd(members),
        broken,
    ];
    let expected = r"NAME           CLUSTER  STATE             READY  UP-TO-DATE  KUBERNETES  ETCD    MARGIN  EXPIRES
qcp/demo       demo     Paused,Ready      3/3    3           v1.34.3     3.5.37  0       2027-12-01
eac/demo-etcd  demo     MembersUnhealthy  2/3    1           -           3.5.37  0       2027-11-01
eac/broken     demo     StatusUnreadable  0/3    -           -           -       -       -

MEMBER  OF             ROLE      ETCD    DATABASE  EXPIRES     HEALTH
a       eac/demo-etcd  leader    3.6.17  1Mi       2027-12-01  healthy, alarm NOSPACE
b       eac/demo-etcd  follower  3.5.37  1Mi       2027-12-01  healthy
c       eac/demo-etcd  follower  3.6.17  1Mi       2027-12-01  no answer\u{1b}[2J
d       eac/demo-etcd  learner   -       -         -           healthy

NAME           MESSAGE
eac/demo-etcd  c is \u{9b}down.
eac/broken     Its status cannot be read: missing field `id`.
";
    assert_eq!(table::text(&all, false).unwrap(), expected);
    assert!(
        table::text(&all, true)
            .unwrap()
            .lines()
            .all(|line| line.is_empty()
                || line.starts_with("ns ")
                || line.starts_with("NAMESPACE"))
    );
}

#[test]
fn ready_is_about_the_present_spec() {
    let ready = |generation| {
        let status = json!({"observedGeneration": generation, "conditions": [{"type": "Ready", "status": "True"}]});
        summary(Kind::EtcdadmCluster, "a", status).ready
    };
    assert_eq!(
        [
            ready(1),
            ready(2),
            summary(Kind::EtcdadmCluster, "a", Value::Null).ready
        ],
        [false, true, false]
    );
}

#[test]
fn ready_is_not_shown_beside_too_few_ready_replicas() {
    let conditions = json!([
        {"type": "Ready", "status": "True"},
        {"type": "MachinesReady", "status": "False", "message": "Machine a is not Ready."},
    ]);
    let status = json!({"observedGeneration": 2, "readyReplicas": 0, "conditions": conditions});
    let summaries = [summary(Kind::QuorateControlPlane, "demo", status)];
    let text = table::text(&summaries, false).unwrap();
    assert!(text.contains("  WaitingForReplicas  0/3"), "{text}");
    let message = "It works, and 0 of 3 replicas are ready so far. Machine a is not Ready.";
    assert!(text.contains(message), "{text}");
    // Scripts still get the condition as it is.
    let item = json!(summaries[0]);
    assert_eq!(item["ready"], true);
    assert!(item["reason"].is_null() && item["message"].is_null());
}

#[test]
fn a_ready_cluster_says_that_it_could_not_be_recovered() {
    let conditions = json!([
        {"type": "Ready", "status": "True"},
        {"type": "RecoveryRouteAvailable", "status": "False", "reason": "NoRouteToHosts", "message": "No route."},
    ]);
    let status = json!({"observedGeneration": 2, "readyReplicas": 3, "conditions": conditions});
    let summaries = [summary(Kind::QuorateControlPlane, "demo", status)];
    assert!(
        table::text(&summaries, false)
            .unwrap()
            .contains("No route.")
    );
    assert_eq!(json!(summaries[0])["routeProblem"], "No route.");
}

#[test]
fn a_ready_cluster_says_that_its_rotation_is_held() {
    let conditions = json!([
        {"type": "Ready", "status": "True"},
        {"type": "EtcdCAUpToDate", "status": "True", "message": "Done."},
        {"type": "KubernetesCAUpToDate", "status": "False", "reason": "RotationHeld", "message": "It is held."},
    ]);
    let status = json!({"observedGeneration": 2, "readyReplicas": 3, "conditions": conditions});
    let summaries = [summary(Kind::QuorateControlPlane, "demo", status)];
    let expected = "Kubernetes' CAs: It is held.";
    assert!(table::text(&summaries, false).unwrap().contains(expected));
    assert_eq!(json!(summaries[0])["rotations"], json!([expected]));
}

/// Scripts depend on this shape. Keys may be added, and none may change.
#[test]
fn the_json_keeps_its_shape() {
    let text = json(
        vec![etcd(json!([member("a", json!({"healthy": false}))]))],
        false,
    )
    .unwrap();
    let expected = json!({"items": [{
        "kind": "EtcdadmCluster", "namespace": "ns", "name": "demo-etcd", "cluster": "demo",
        "ready": false, "reason": "MembersUnhealthy", "message": "c\tis\n\u{9b}down.",
        "paused": false, "deleting": false, "current": true,
        "replicas": {"desired": 3, "ready": 2, "upToDate": 1},
        "kubernetesVersion": null, "etcdVersion": "3.6.17", "leader": null, "quorumMargin": -1,
        "certificateExpiry": "2027-11-01T00:00:00Z", "lastBackup": null, "backupTrouble": null, "rotations": [],
        "members": [{
            "machine": "a", "id": "a", "clientURL": null, "role": "follower", "healthy": false, "message": null,
            "version": "3.6.17", "databaseSize": "1Mi", "alarms": [], "certificateExpiry": "2027-12-01T10:00:00Z",
        }],
    }]});
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
    assert!(!text.trim_end().contains(char::is_control));
}
