//! The scripts that apply an update, on a host whose programs are stood in for.

use super::*;
use crate::sandbox::Sandbox;

const TASK_FOLDER: &str = "/var/lib/quorate/link/task-1";
const ENVIRONMENT: &str = "/etc/etcd/etcd.env";
const ETCD: &str = "/opt/bin/etcd";
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const ADDED: &str = "/etc/added";

/// A program is healthy unless its file says "bad". The step that /opt/fault names kills the host, or fails.
const FUNCTIONS: &str = r#"
step() {
	local count fault how
	echo >>/opt/steps && mapfile -t count </opt/steps && read -r fault how </opt/fault
	[ "${#count[@]}" != "$fault" ] || { [ "$how" = fails ] || kill -KILL 0; return 1; }
}
mv() { step && [[ ! -e /opt/read-only || ${*: -1} != /opt/bin/* ]] && command mv "$@"; }
cp() { step && command cp "$@"; }
sync() { :; }
sleep() { SECONDS=$((SECONDS + 100)); }
pgrep() { return 1; }
kubectl() { :; }
systemctl() {
	[ "$1" != is-active ] && step || return
	case $* in
	'stop etcd.service') echo stop >>/opt/log && : >/opt/down ;;
	'start --no-block etcd.service') echo "start $(/opt/bin/etcd)" >>/opt/log && rm -f /opt/down && touch -d tomorrow /var/lib/etcd/member/wal ;;
	esac
}
curl() {
	case ${*: -1} in
	https://127.0.0.1:2379/*) [[ ! -e /opt/down && $(</etc/etcd/etcd.env) != *bad* ]] ;;
	https://b:2379/version) echo "{\"etcdcluster\":\"$(</opt/cluster-version).0\"}" ;;
	https://b:2379/*) ;;
	https://c:2379/*) [ ! -e /opt/peer-is-down ] ;;
	https://api/*) grep -qsv bad /etc/kubernetes/manifests/kube-apiserver.yaml && echo 200 || echo 000 ;;
	*) echo 200 ;;
	esac
}"#;

/// Returns a stacked host of three that has prepared an upgrade of etcd, and of its API server to `manifest`.
fn prepared_host(manifest: &str) -> Sandbox {
    let host = Sandbox::new(FUNCTIONS);
    let members = ["a", "b", "c"]
        .map(|name| format!("echo '1, started, {name}, p, https://{name}:2379, false'\n"));
    host.write("/opt/quorate/etcdctl.sh", members.concat());
    std::os::unix::fs::symlink("/opt/bin", host.path("/opt/quorate/bin")).unwrap();
    for (path, content) in [
        ("/opt/fault", "0 fails\n"),
        ("/opt/cluster-version", "3.5"),
        ("/opt/quorate/enrol.sh", ""),
        ("/var/lib/quorate/kubeadm.yaml", ""),
        ("/var/lib/quorate/update/users", ""),
        ("/var/lib/quorate/update/target", "id"),
        ("/var/lib/etcd/member/wal/0.wal", ""),
        ("/etc/kubernetes/scheduler.conf", " server: https://api"),
        ("/etc/kubernetes/manifests/kube-scheduler.yaml", ""),
        ("/etc/kubernetes/manifests/kube-controller-manager.yaml", ""),
    ] {
        host.write(path, content);
    }
    let environment = "ETCD_ADVERTISE_CLIENT_URLS=https://a:2379\nETCD_DATA_DIR=/var/lib/etcd\n";
    for (tree, word, minor) in [("", "old", 5), ("/var/lib/quorate/update/new", manifest, 6)] {
        host.write(
            &format!("{tree}{ENVIRONMENT}"),
            format!("{environment}# {minor}"),
        );
        host.write(
            &format!("{tree}{ETCD}"),
            format!("echo etcd Version: 3.{minor}.0"),
        );
        host.write(&format!("{tree}{MANIFEST}"), word);
    }
    host.write(&format!("/var/lib/quorate/update/new{ADDED}"), "new");
    let changes = [ENVIRONMENT, ETCD, MANIFEST, ADDED, ""].join("\n");
    host.write("/var/lib/quorate/update/changes", changes);
    for (name, content) in Payload::to_apply("id") {
        host.write(&format!("{TASK_FOLDER}/files/{name}"), content);
    }
    host
}

/// Runs the task as the link does, and returns its outcome.
fn apply(host: &Sandbox) -> String {
    for _ in 0..5 {
        host.run(&[
            &format!("{TASK_FOLDER}/files/task.sh"),
            "apply",
            TASK_FOLDER,
        ]);
        if let Some(outcome) = host.read(&format!("{TASK_FOLDER}/outcome")) {
            return outcome.trim().into();
        }
    }
    panic!("no outcome: {:?}", error(host));
}

fn error(host: &Sandbox) -> String {
    host.read(&format!("{TASK_FOLDER}/error"))
        .unwrap_or_default()
}

/// Returns the last word of each file, if etcd runs.
fn state(host: &Sandbox) -> String {
    assert_eq!(host.read("/opt/down"), None);
    let words = [ENVIRONMENT, ETCD, MANIFEST, ADDED].map(|path| {
        let text = host.read(path).unwrap_or("none".into());
        text.rsplit(' ').next().unwrap().to_string()
    });
    words.join(" ")
}

const OLD: &str = "5 3.5.0 old none";
const NEW: &str = "6 3.6.0 new new";

/// Calls `check` with a host that has had the fault at each step in turn, and the task's outcome.
fn at_each_step(manifest: &str, fault: &str, check: impl Fn(&Sandbox, &str)) {
    let undisturbed = prepared_host(manifest);
    apply(&undisturbed);
    let steps = undisturbed.read("/opt/steps").unwrap().len();
    assert!(steps > 15);
    for step in 1..=steps {
        println!("step {step}");
        let host = prepared_host(manifest);
        host.write("/opt/fault", format!("{step} {fault}\n"));
        check(&host, &apply(&host));
    }
}

#[test]
fn a_reboot_at_any_step_leaves_the_update_to_be_finished() {
    at_each_step("new", "kills", |host, outcome| {
        assert_eq!((outcome, &*state(host)), ("done", NEW));
    });
}

#[test]
fn a_reboot_at_any_step_leaves_the_rollback_to_be_finished() {
    at_each_step("bad", "kills", |host, outcome| {
        assert_eq!((outcome, &*state(host)), ("rolled-back", OLD));
        assert!(error(host).contains("kube-apiserver has not become healthy"));
    });
}

#[test]
fn a_failure_at_any_step_leaves_the_old_files_or_the_new_ones() {
    at_each_step("new", "fails", |host, outcome| {
        assert_eq!(state(host), if outcome == "done" { NEW } else { OLD });
    });
}

#[test]
fn etcd_does_not_go_back_across_an_upgrade_of_its_storage() {
    let host = prepared_host("bad");
    host.write("/opt/cluster-version", "3.6");
    assert_eq!(apply(&host), "rolled-back");
    assert_eq!(state(&host), "6 3.6.0 old none");
    assert!(error(&host).contains("etcd keeps its new version"));
    assert!(!host.read("/opt/log").unwrap().contains("3.5"));
}

#[test]
fn a_file_that_cannot_be_replaced_does_not_hold_up_the_rollback() {
    let host = prepared_host("new");
    host.write("/opt/read-only", "");
    assert_eq!((&*apply(&host), &*state(&host)), ("rolled-back", OLD));
}

#[test]
fn a_file_that_cannot_be_put_back_does_not_keep_the_programs_down() {
    let host = prepared_host("new");
    host.write(&format!("{ADDED}/inside"), "");
    assert_eq!((&*apply(&host), &*state(&host)), ("rolled-back", OLD));
    assert!(error(&host).contains("/etc/added could not be put back"));
}

#[test]
fn a_member_that_the_quorum_needs_is_not_stopped() {
    let host = prepared_host("new");
    host.write("/opt/peer-is-down", "");
    assert_eq!((&*apply(&host), &*state(&host)), ("failed", OLD));
    assert_eq!(host.read("/opt/log"), None);
}

#[test]
fn an_update_other_than_the_prepared_one_is_not_applied() {
    let host = prepared_host("new");
    host.write("/var/lib/quorate/update/target", "other");
    assert_eq!((&*apply(&host), &*state(&host)), ("failed", OLD));
}
