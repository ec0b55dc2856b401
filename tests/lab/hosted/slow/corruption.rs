//! Members in pods whose data is wrong.

use serde_json::json;

use crate::hosted::{KIND, minimal_sample};
use crate::support::{TestNamespace, run, wait_until};

const WRITTEN: &str = "as-it-was-written";
const BROKEN: &str = "as-the-disk-broke";
const GARBLED: &str = "as-the-wire-broke";

/// Runs a script with `$db` as the member's file.
fn on_database(namespace: &TestNamespace, member: &str, script: &str) -> String {
    let script = format!(
        "db={}/member/snap/db\n{script}",
        namespace.data_folder(member)
    );
    run(
        "quorate-lab",
        &["exec", "management", "--", "sh", "-c", &script],
    )
}

fn database_contains(namespace: &TestNamespace, member: &str, value: &str) -> bool {
    on_database(
        namespace,
        member,
        &format!("grep -qa {value} $db && echo yes || echo no"),
    )
    .trim()
        == "yes"
}

/// Changes a value to one of the same length, in the file of a member that goes on running.
fn overwrite(namespace: &TestNamespace, member: &str, old: &str, new: &str) {
    // The member is frozen meanwhile. It could otherwise reuse a page between the search and the write.
    let script = format!(
        "set -e
        etcd=$(pgrep -f '^[^ ]*etcd .*--name={member} ')
        kill -STOP $etcd
        for offset in $(grep -boa {old} $db | cut -d : -f 1); do
            printf {new} | dd of=$db bs=1 seek=$offset conv=notrunc status=none
        done
        kill -CONT $etcd
        sleep 1"
    );
    wait_until("only the other value is in the file", || {
        on_database(namespace, member, &script);
        database_contains(namespace, member, new) && !database_contains(namespace, member, old)
    });
}

/// Runs `action` while the Cluster is paused. The manager forgets its last comparison during a
/// pause, so it compares right afterwards.
fn while_paused(namespace: &TestNamespace, action: impl FnOnce()) {
    namespace.patch("cluster/demo", json!({"spec": {"paused": true}}));
    wait_until("the control plane is paused", || {
        namespace.condition_of(&namespace.get(KIND, "demo"), "Paused")["status"] == "True"
    });
    action();
    namespace.resume();
}

/// Waits until a member is replaced, and checks that no other is and that no member has a wrong
/// value. Returns the members.
fn assert_repaired(namespace: &TestNamespace, old: &[String], gone: &str) -> Vec<String> {
    namespace.wait_for_member_replacement(gone);
    let new = namespace.wait_for_pod_members();
    assert!(
        old.iter()
            .all(|member| member == gone || new.contains(member)),
        "{old:?} became {new:?}"
    );
    assert!(
        new.iter()
            .all(|member| database_contains(namespace, member, WRITTEN)
                && !database_contains(namespace, member, BROKEN))
    );
    new
}

#[test]
fn a_member_whose_data_differs_is_replaced_and_never_copied() {
    let namespace = TestNamespace::new("hosted-differs");
    namespace.apply(&minimal_sample(
        "demo",
        json!({"expose": {"type": "ClusterIP"}, "etcd": {"pods": {"replicas": 3}}}),
    ));
    let members = namespace.wait_for_pod_members();
    namespace.workload_kubectl(&format!(
        "create configmap kept --from-literal=key={WRITTEN}"
    ));

    // The comparison before a snapshot finds a follower.
    overwrite(&namespace, &members[1], WRITTEN, BROKEN);
    assert_ne!(
        namespace.take_snapshot("first", &namespace.folder_store().0)["machine"],
        members[1]
    );
    let members = assert_repaired(&namespace, &members, &members[1]);

    // The control plane's own comparison finds the leader, which its replacement would copy.
    while_paused(&namespace, || {
        overwrite(&namespace, &members[0], WRITTEN, BROKEN)
    });
    let members = assert_repaired(&namespace, &members, &members[0]);

    while_paused(&namespace, || {
        overwrite(&namespace, &members[1], WRITTEN, BROKEN);
        overwrite(&namespace, &members[2], WRITTEN, GARBLED);
    });
    namespace.wait_for_hosted_reason("Ready", "DataDiffers", "No majority");

    // With one of the two damaged members mended, the other is outvoted.
    while_paused(&namespace, || {
        overwrite(&namespace, &members[2], GARBLED, WRITTEN)
    });
    assert_repaired(&namespace, &members, &members[1]);
}
