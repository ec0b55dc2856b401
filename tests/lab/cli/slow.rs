//! `quorate explain` against what then happens, `quorate status` and `quorate move`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use super::*;
use crate::client::Process;

/// Returns the manager's steps so far that a forecast would list, in order.
fn steps_taken(namespace: &TestNamespace, owner: &str) -> Vec<String> {
    let reasons = "CreateMachine AddLearner EnrolHost PromoteLearner MoveLeader DrainMember RemoveMember DeleteMachine \
                   ReleaseMachine ProposeCluster CommitCluster";
    let mut events = namespace.list("Event");
    events.retain(|event| {
        event["involvedObject"]["name"] == owner
            && reasons.split(' ').any(|reason| event["reason"] == reason)
    });
    // An event that is repeated becomes a series.
    let mut steps = Vec::new();
    for event in &events {
        let times = [
            event["eventTime"].as_str(),
            event["series"]["lastObservedTime"].as_str(),
        ];
        steps.extend(
            times
                .into_iter()
                .flatten()
                .map(|time| (time, event["message"].as_str().unwrap().to_string())),
        );
    }
    steps.sort();
    steps.into_iter().map(|(_, step)| step).collect()
}

/// Applies the objects, and checks that the manager takes the steps that `explain` listed. Returns
/// those steps.
fn apply_and_check_forecast(
    namespace: &TestNamespace,
    owner: &str,
    objects: &[Value],
    settle: impl Fn() -> Vec<String>,
) -> Vec<String> {
    let old = settle();
    let earlier = steps_taken(namespace, owner).len();
    let forecast = quorate_in(namespace, "explain -f -", &yaml(objects)).unwrap();
    namespace.apply(objects);
    let new: Vec<_> = settle()
        .into_iter()
        .filter(|machine| !old.contains(machine))
        .collect();
    let mut happened = steps_taken(namespace, owner).split_off(earlier);
    let joined = happened.iter().filter_map(|step| {
        new.iter()
            .find(|machine| *step == format!("Promote {machine}"))
    });
    for (machine, number) in joined.collect::<Vec<_>>().into_iter().zip(1..) {
        for step in &mut happened {
            *step = step.replace(machine, &format!("new-{number}"));
        }
    }
    let predicted: Vec<_> = forecast_steps(&forecast)
        .iter()
        .map(|step| step.split(" (new-").next().unwrap().to_string())
        .collect();
    assert_eq!(predicted, happened, "{forecast}");
    predicted
}

#[test]
fn the_steps_that_are_foretold_are_taken() {
    let namespace = TestNamespace::new("foretold");
    let [cluster, lab, mut template, etcd] = EtcdSetup::with_replicas(3).objects();
    namespace.apply(&[cluster, lab, template.clone(), etcd.clone()]);

    // The new template is in the same file, so it does not exist yet.
    template["metadata"]["name"] = json!("larger");
    let larger = with_spec(&etcd, json!({"infrastructureTemplate": {"name": "larger"}}));
    namespace.wait_for_etcd();
    let alone = quorate_in(
        &namespace,
        "explain -f -",
        &yaml(std::slice::from_ref(&larger)),
    );
    assert_contains(
        &alone.unwrap_err(),
        "LabMachineTemplate larger does not exist",
    );
    let rollout = apply_and_check_forecast(&namespace, ETCD, &[template, larger.clone()], || {
        namespace.wait_for_etcd()
    });
    assert_eq!(
        rollout
            .iter()
            .filter(|step| step.starts_with("Promote"))
            .count(),
        3
    );

    // A field that is left out of the file goes back to its default.
    let shrinking = apply_and_check_forecast(
        &namespace,
        ETCD,
        &[with_spec(&larger, json!({"replicas": null}))],
        || namespace.wait_for_etcd(),
    );
    assert_eq!(
        shrinking
            .iter()
            .filter(|step| step.starts_with("Delete"))
            .count(),
        2
    );
}

/// Returns what would change if `explain` wrote anything.
fn resource_versions_and_machines(namespace: &TestNamespace) -> (Vec<Value>, Vec<String>) {
    let objects = ["EtcdadmCluster", "EtcdadmConfig", "Secret"]
        .into_iter()
        .flat_map(|kind| namespace.list(kind));
    (
        objects
            .map(|object| object["metadata"]["resourceVersion"].clone())
            .collect::<Vec<_>>(),
        namespace.names("Machine"),
    )
}

#[test]
fn explain_writes_nothing_and_does_not_blame_etcd_for_its_own_route() {
    let namespace = TestNamespace::new("far");
    let objects = EtcdSetup::with_replicas(1)
        .config(json!({"version": "3.5.37"}))
        .objects();
    namespace.apply(&objects);
    let machine = namespace.wait_for_etcd().remove(0);
    let etcd = &objects[3];
    let editor = create_user(&namespace, "editor", &["get", "list", "patch"]);
    let viewer = create_user(&namespace, "viewer", &["get", "list"]);
    let grown = [with_spec(etcd, json!({"replicas": 3}))];
    let near = forecast_steps(&quorate_with(&namespace, "explain -f -", &grown).unwrap());

    // The manager stops probing, so its last status stays while the host is out of reach.
    namespace.pause();
    namespace.control_host("isolate", &machine);
    let before = (
        resource_versions_and_machines(&namespace),
        steps_taken(&namespace, ETCD),
    );
    let present = quorate_with(&namespace, "explain demo", &[]).unwrap();
    for part in [
        "paused by spec.paused of Cluster demo",
        &format!("etcd on {machine} cannot be reached"),
        "Nothing to do",
    ] {
        assert_contains(&present, part);
    }
    assert!(!present.to_lowercase().contains("quorum"), "{present}");
    assert_eq!(
        forecast_steps(&quorate_with(&namespace, "explain -f -", &grown).unwrap()),
        near
    );
    // The version that runs is not the default, and only a Secret records it.
    let unnamed = [with_spec(
        etcd,
        json!({"etcdadmConfigSpec": {"version": null}}),
    )];
    assert_contains(
        &quorate_with(&namespace, &format!("explain {editor} -f -"), &unnamed).unwrap(),
        "No Machine would be",
    );
    let skipping_a_minor = [with_spec(
        etcd,
        json!({"etcdadmConfigSpec": {"version": "3.7.4"}}),
    )];
    assert_contains(
        &quorate_with(
            &namespace,
            &format!("explain {editor} -f -"),
            &skipping_a_minor,
        )
        .unwrap_err(),
        "Quorate would refuse the spec",
    );
    assert_contains(
        &quorate_with(
            &namespace,
            "explain -f -",
            &[with_spec(etcd, json!({"replica": 3}))],
        )
        .unwrap_err(),
        "unknown field",
    );
    let typo = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": ETCD}, "stringdata": {"a": "b"}});
    let refusal = quorate_with(&namespace, "explain -f -", &[typo]).unwrap_err();
    assert!(
        refusal.contains(r#"unknown field "stringdata""#) && !refusal.contains("tls.crt"),
        "{refusal}"
    );
    assert_contains(
        &quorate_with(&namespace, &format!("explain {viewer} demo"), &[]).unwrap(),
        "Nothing to do",
    );
    assert_contains(
        &quorate_with(&namespace, &format!("explain {viewer} -f -"), &grown).unwrap_err(),
        "takes the right to write",
    );
    assert_eq!(
        (
            resource_versions_and_machines(&namespace,),
            steps_taken(&namespace, ETCD)
        ),
        before
    );

    namespace
        .try_kubectl(&["delete", "eac", ETCD, "--wait=false"], "")
        .unwrap();
    assert_contains(
        &quorate_with(&namespace, "explain demo", &[]).unwrap(),
        "It is being deleted.",
    );
    namespace.resume();
}

#[test]
fn a_control_plane_is_explained_with_its_etcd() {
    let namespace = TestNamespace::new("plane");
    let objects =
        control_plane_objects(json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 1}}}));
    let creation = quorate_with(&namespace, "explain -f -", &objects).unwrap();
    assert_contains(
        &creation,
        "EtcdadmCluster demo-etcd\n  It is new.\n  Machines to create: 1.",
    );
    // The Cluster that names a new control plane need not be in the file.
    namespace.apply(&objects[..3]);
    assert_contains(
        &quorate_with(&namespace, "explain -f -", &objects[3..]).unwrap(),
        "EtcdadmCluster demo-etcd\n  It is new.",
    );
    namespace.apply(&objects);
    let machine = namespace.wait_for_control_plane().remove(0);
    let control_plane = &objects[3];
    let member = namespace.wait_for_etcd().remove(0);
    assert_eq!(
        quorate_with(&namespace, "explain demo", &[])
            .unwrap()
            .matches("Nothing to do")
            .count(),
        2
    );

    let editor = create_user(&namespace, "editor", &["get", "list", "patch"]);
    let command = json!({"kubeadmConfigSpec": {"preKubeadmCommands": ["true"]}});
    for words in ["explain -f -".into(), format!("explain {editor} -f -")] {
        let forecast = |spec: &Value| {
            quorate_with(
                &namespace,
                &words,
                &[with_spec(control_plane, spec.clone())],
            )
        };
        assert_contains(
            &forecast(&json!({"addons": {"coreDNS": {"enabled": false}}})).unwrap(),
            "No Machine would be",
        );
        assert_contains(
            &forecast(&json!({"version": "v1.35.0"})).unwrap_err(),
            "first finish an upgrade to v1.34",
        );
        for replacing in [&json!({"version": "v1.34.3"}), &command] {
            let forecast = forecast(replacing).unwrap();
            assert_eq!(
                forecast_steps(&forecast)[1..],
                [format!(
                    "Delete {machine}, since it came from an earlier spec"
                )],
                "{forecast}"
            );
        }
        let quota =
            forecast(&json!({"etcd": {"dedicated": {"etcdadmConfigSpec": {"quota": "3Gi"}}}}))
                .unwrap();
        assert_contains(&quota, &format!("Let the host of {member} go"));
        assert!(!quota.contains(&format!("Delete {machine}")), "{quota}");
    }
    apply_and_check_forecast(
        &namespace,
        "demo",
        &[with_spec(control_plane, command)],
        || namespace.wait_for_control_plane(),
    );
}

#[test]
fn a_stacked_rollout_is_foretold_from_near_and_far() {
    let namespace = TestNamespace::new("stacked");
    let objects = control_plane_objects(json!({"replicas": 1}));
    namespace.apply(&objects);
    let machine = namespace.wait_for_control_plane().remove(0);
    let changed = [with_spec(
        &objects[3],
        json!({"etcd": {"stacked": {"quota": "3Gi"}}}),
    )];
    let editor = create_user(&namespace, "editor", &["get", "list", "patch"]);
    let without_secrets = quorate_in(
        &namespace,
        &format!("explain {editor} -f -"),
        &yaml(&changed),
    )
    .unwrap();

    let control_plane = || namespace.get("QuorateControlPlane", "demo");
    namespace.patch("cluster/demo", json!({"spec": {"paused": true}}));
    wait_until("the control plane is paused", || {
        namespace.condition_of(&control_plane(), "Paused")["status"] == "True"
    });
    namespace.control_host("isolate", &machine);
    let far = quorate_in(&namespace, "explain -f -", &yaml(&changed)).unwrap();
    assert_contains(&far, "cannot be reached from here");
    namespace.control_host("rejoin", &machine);
    namespace.resume();
    wait_for("explain reaches the host again", || {
        quorate_in(&namespace, "explain demo", "")
            .ok()
            .filter(|output| output.lines().count() == 2)
    });

    let near = apply_and_check_forecast(&namespace, "demo", &changed, || {
        namespace.wait_for_control_plane()
    });
    assert_eq!(&forecast_steps(&without_secrets)[1..], &near[1..]);
    assert_eq!(&forecast_steps(&far)[1..], &near[1..]);
}

#[test]
fn status_finds_its_cluster_as_kubectl_does_and_watches_it() {
    let namespace = TestNamespace::new("habits");
    let etcd = EtcdSetup::with_replicas(3).objects()[3].clone();
    namespace.apply(&[etcd]);
    let elsewhere = write_kubeconfig(&namespace, "elsewhere", |config| {
        config["contexts"][0]["name"] = json!("mine");
        config["contexts"][0]["context"]["namespace"] = json!(namespace.name);
        config["current-context"] = json!("");
    });
    let list = format!(
        "KUBECONFIG={elsewhere}.absent:{elsewhere}:{}",
        lab_path("KUBECONFIG").display()
    );
    let listed = |words: &[&str]| try_run("env", &[&[list.as_str(), QUORATE], words].concat(), "");
    assert_contains(
        &listed(&["--context", "mine", "status"]).unwrap(),
        "eac/demo-etcd",
    );
    assert_contains(
        &listed(&["status", "demo"]).unwrap_err(),
        "in namespace default",
    );
    assert_contains(
        &listed(&["status", "--context=other"]).unwrap_err(),
        "no context other",
    );

    let nobody = write_kubeconfig(&namespace, "nobody", |config| {
        config["users"][0]["user"]["as"] = json!("nobody")
    });
    assert_contains(
        &quorate_in(&namespace, &format!("status --kubeconfig {nobody}"), "").unwrap_err(),
        "is forbidden",
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", silent.local_addr().unwrap());
    let nowhere = write_kubeconfig(&namespace, "nowhere", |config| {
        config["clusters"][0]["cluster"]["server"] = json!(server)
    });
    assert_contains(
        &quorate_in(&namespace, &format!("status --kubeconfig {nowhere}"), "").unwrap_err(),
        "no answer in 5 s",
    );
    drop(silent);
    assert_contains(
        &quorate_in(&namespace, &format!("status --kubeconfig {nowhere}"), "").unwrap_err(),
        "Connection refused",
    );

    let mut command = Command::new(QUORATE);
    let mut watch = Process(
        command
            .args(["status", "-wojson", "-n", &namespace.name])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    for replicas in [3, 5] {
        namespace.patch_etcd_spec(json!({"replicas": replicas}));
        let desired = |line: &str| {
            serde_json::from_str::<Value>(line).unwrap()["items"][0]["replicas"]["desired"].take()
        };
        assert!(lines.any(|line| desired(&line.unwrap()) == replicas));
    }
    drop(lines);
    namespace.patch_etcd_spec(json!({"replicas": 7}));
    let exit = wait_for("the watch ends with its reader", || {
        watch.0.try_wait().unwrap()
    });
    assert!(exit.success());
}

/// Returns the name in a Machine's `status.nodeRef`.
fn node_name(namespace: &TestNamespace, machine: &str) -> Option<String> {
    namespace.get("Machine", machine)["status"]["nodeRef"]["name"]
        .as_str()
        .map(String::from)
}

/// Starts `quorate move`, and returns once the mock clusterctl runs.
fn start_move(namespace: &TestNamespace, machine: &str) -> Process {
    let mut command = Command::new(QUORATE);
    command
        .args(["-n", &namespace.name, "move", "--to-directory", "a b"])
        .env("PATH", namespace.folder.path());
    let mut moving = Process(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let line = BufReader::new(moving.0.stdout.as_mut().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        line,
        format!("move -n {} --to-directory a b", namespace.name)
    );
    assert!(
        node_name(namespace, machine,)
            .unwrap()
            .ends_with(".invalid")
    );
    moving
}

/// Waits until the move ends, and returns its exit code and the Machine's Node name.
fn wait_for_exit(
    namespace: &TestNamespace,
    machine: &str,
    mut moving: Process,
) -> (Option<i32>, Option<String>) {
    (
        wait_for("the move ends", || moving.0.try_wait().unwrap()).code(),
        node_name(namespace, machine),
    )
}

fn send_signal(name: &str, moving: &Process) -> String {
    run("sh", &["-c", &format!("kill -{name} {}", moving.0.id())])
}

/// `moving.rs` runs the real clusterctl. The mock here fails or hangs on request.
#[test]
fn move_takes_its_names_back_however_clusterctl_ends() {
    let namespace = TestNamespace::new("lent");
    namespace.apply(&EtcdSetup::with_replicas(1).objects());
    let machine = namespace.wait_for_etcd().remove(0);
    let clusterctl = namespace.file(
        "clusterctl",
        "#!/bin/sh\necho \"$*\"\nread -r status\nexit \"${status:-0}\"\n",
    );
    std::fs::set_permissions(&clusterctl, std::fs::Permissions::from_mode(0o755)).unwrap();

    for (name, status) in [("INT", 130), ("TERM", 143)] {
        let moving = start_move(&namespace, &machine);
        send_signal(name, &moving);
        assert_eq!(
            wait_for_exit(&namespace, &machine, moving),
            (Some(status), None)
        );
    }
    drop(start_move(&namespace, &machine));
    assert!(node_name(&namespace, &machine,).is_some());
    let mut moving = start_move(&namespace, &machine);
    std::io::Write::write_all(moving.0.stdin.as_mut().unwrap(), b"7\n").unwrap();
    assert_eq!(wait_for_exit(&namespace, &machine, moving), (Some(7), None));
    assert_eq!(namespace.wait_for_etcd(), [machine.as_str()]);
}
