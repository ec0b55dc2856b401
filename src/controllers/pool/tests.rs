//! The plans of PoolMachines and PoolHosts.

pub mod extreme_values;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::host::plan::{self as host_plan, probe_delay};
use super::host::remote::{BootstrapData, HostProbe, Request, State};
use super::machine::{Observed, Step, is_paused, plan};
use crate::api::names::CONTROL_PLANE_LABEL;
use crate::api::pool::{CLAIM_ANNOTATION, Claim, FINALIZER, Phase, PoolHost, PoolMachine};
use crate::ssh::SshError;

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn merged<T: DeserializeOwned>(mut object: Value, more: Value) -> T {
    json_patch::merge(&mut object, &more);
    from_value(object).unwrap()
}

pub fn host(name: &str, more: Value) -> PoolHost {
    let metadata = json!({"name": name, "namespace": "ns"});
    merged(
        json!({"metadata": metadata, "spec": {"address": name, "secretName": "s"}, "status": {"phase": "Free"}}),
        more,
    )
}

/// Returns a PoolMachine whose claim has its name as the id.
pub fn pool_machine(name: &str, more: Value) -> PoolMachine {
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "name": name, "uid": ""});
    let metadata = json!({"name": name, "annotations": {CLAIM_ANNOTATION: name}, "finalizers": [FINALIZER], "ownerReferences": [owner]});
    merged(json!({"metadata": metadata, "spec": {}}), more)
}

pub fn held_by(name: &str, released: bool, phase: &str) -> Value {
    json!({"spec": {"claim": {"machine": name, "id": name, "released": released}}, "status": {"phase": phase}})
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": NOW}})
}

fn machine(more: Value, hosts: Vec<PoolHost>) -> Observed {
    Observed {
        object: pool_machine("m", more),
        machine: from_value(json!({"metadata": {}, "spec": {"bootstrap": {"dataSecretName": "d"}}})).unwrap(),
        cluster: from_value(
            json!({"metadata": {}, "spec": {}, "status": {"initialization": {"infrastructureProvisioned": true}}}),
        )
        .unwrap(),
        hosts,
        machines: Vec::new(),
        pool_machines: Vec::new(),
    }
}

fn next(observed: &Observed) -> String {
    if is_paused(&observed.object, observed.cluster.as_ref()) {
        return String::new();
    }
    match plan(observed) {
        Ok(Some(Step::Claim(host, _))) => format!("claim {}", host.name_any()),
        Ok(Some(Step::Release(host))) => format!("release {}", host.name_any()),
        Ok(Some(Step::RemoveFinalizer(_))) => "leave".into(),
        Ok(Some(_)) => "edit".into(),
        Ok(None) => String::new(),
        Err(cause) => cause.reason.to_string(),
    }
}

#[test]
fn only_a_free_host_that_fits_is_claimed() {
    let fits = json!({"metadata": {"labels": {"disk": "ssd"}}, "spec": {"failureDomain": "a"}});
    let unfit = [
        held_by("other", false, "Free"),
        json!({"status": {"phase": "SetAside"}}),
        json!({"metadata": {"generation": 2}}),
        json!({"metadata": {"labels": {"disk": "hdd"}}}),
        json!({"spec": {"failureDomain": "b"}}),
        deleted(),
    ];
    let hosts = unfit
        .map(|more| host("a", merged(fits.clone(), more)))
        .into();
    let mut observed = machine(
        json!({"spec": {"hostSelector": {"matchLabels": {"disk": "ssd"}}}}),
        hosts,
    );
    observed.machine.as_mut().unwrap().spec.failure_domain = Some("a".into());
    assert_eq!(next(&observed), "NoFreeHost");
    observed.hosts.push(host("b", fits));
    assert_eq!(next(&observed), "claim b");
    observed.machines.push(
        from_value(json!({"metadata": {}, "spec": {"providerID": "quorate://ns/b"}})).unwrap(),
    );
    assert_eq!(next(&observed), "NoFreeHost");
}

#[test]
fn a_worker_leaves_a_host_to_a_control_plane_that_waits() {
    let mut observed = machine(json!({}), vec![host("a", json!({}))]);
    let waiting = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "NoFreeHost"}]}});
    observed.pool_machines.push(pool_machine("plane", waiting));
    observed
        .machines
        .push(from_value(json!({"metadata": {"name": "plane"}, "spec": {}})).unwrap());
    assert_eq!(next(&observed), "claim a");
    observed.machines[0]
        .labels_mut()
        .insert(CONTROL_PLANE_LABEL.into(), String::new());
    assert_eq!(next(&observed), "NoFreeHost");
}

#[test]
fn a_machine_never_has_a_second_host() {
    let held = |name| host(name, held_by("m", false, "Claimed"));
    assert_eq!(
        next(&machine(json!({}), vec![held("a"), held("b")])),
        "release b"
    );
    let booted = json!({"spec": {"providerID": "quorate://ns/a"}});
    assert_eq!(
        next(&machine(booted.clone(), vec![host("a", json!({}))])),
        "HostLost"
    );
    let replaced = host(
        "a",
        json!({"metadata": {"generation": 2}, "status": {"occupant": {"machine": "m", "id": "m"}}}),
    );
    for more in [booted, json!({})] {
        assert_eq!(
            next(&machine(more, vec![host("0", json!({})), replaced.clone()])),
            "claim a"
        );
    }
}

#[test]
fn no_two_nodes_get_one_name() {
    let named = json!({"status": {"facts": {"hostname": "ubuntu"}}});
    let hosts = vec![
        host("a", named.clone()),
        host("b", merged(named, held_by("other", false, "Claimed"))),
    ];
    assert_eq!(next(&machine(json!({}), hosts)), "NoFreeHost");
}

#[test]
fn a_deletion_needs_no_other_object_and_a_move_releases_nothing() {
    let next_when_deleted = |more: Value, claim: Value| {
        next(&Observed {
            machine: None,
            cluster: None,
            ..machine(merged(deleted(), more), vec![host("a", claim)])
        })
    };
    assert_eq!(
        next_when_deleted(json!({}), held_by("m", false, "Claimed")),
        "release a"
    );
    assert_eq!(
        next_when_deleted(json!({}), held_by("m", true, "Wiping")),
        "Deleting"
    );
    assert_eq!(
        next_when_deleted(json!({}), held_by("m", true, "SetAside")),
        "leave"
    );
    assert_eq!(
        next_when_deleted(json!({}), held_by("other", false, "Claimed")),
        "leave"
    );
    let moved =
        json!({"metadata": {"annotations": {"clusterctl.cluster.x-k8s.io/delete-for-move": ""}}});
    assert_eq!(next_when_deleted(moved, held_by("m", false, "Claimed")), "");
}

fn host_probe(occupant: Option<(&str, State)>) -> HostProbe {
    let claim = |id: &str| Claim {
        machine: id.into(),
        id: id.into(),
        released: false,
    };
    HostProbe {
        occupant: occupant.map(|(id, state)| (claim(id), state)),
        ..HostProbe::default()
    }
}

fn probed(more: Value) -> host_plan::Observed {
    let bootstrap_data = Ok(BootstrapData {
        user_data: Vec::new(),
        meta_data: json!({}),
        endpoint: String::new(),
        cleanup: String::new(),
        ca: String::new(),
        is_new_cluster: false,
    });
    host_plan::Observed {
        object: host("b", more),
        hosts: Vec::new(),
        holder: None,
        bootstrap_data,
    }
}

#[test]
fn bootstrap_data_runs_once_and_only_a_released_claims_own_things_are_wiped() {
    use State::*;
    for state in [
        None,
        Some(Staged),
        Some(Running),
        Some(Succeeded),
        Some(Failed),
        Some(Wiping),
        Some(Dirty),
    ] {
        let [ours, theirs] = ["m", "other"].map(|id| host_probe(state.map(|state| (id, state))));
        let [held, released] =
            [false, true].map(|released| probed(held_by("m", released, "Claimed")));
        let starts = held
            .request(&ours, true)
            .map(|request| matches!(request, Request::Start(..)));
        assert_eq!(
            starts,
            matches!(state, None | Some(Staged)).then_some(true),
            "{state:?}"
        );
        let wipes = released
            .request(&ours, true)
            .map(|request| matches!(request, Request::Wipe(_)));
        assert_eq!(
            wipes,
            (!matches!(state, None | Some(Wiping))).then_some(true),
            "{state:?}"
        );
        assert_eq!(released.is_clean(&ours), state.is_none());
        assert!(
            state.is_none()
                || (held.request(&theirs, true).is_none()
                    && released.request(&theirs, true).is_none())
        );
    }
}

#[test]
fn a_host_is_free_only_if_it_answers_and_is_clean_and_has_no_twin() {
    let phase =
        |observed: &host_plan::Observed, result| observed.status(&result, NOW).phase.unwrap();
    let mut observed = probed(json!({}));
    assert_eq!(phase(&observed, Ok(host_probe(None))), Phase::Free);
    assert_eq!(
        phase(&observed, Err(SshError::KeyChanged)),
        Phase::Unavailable
    );
    let foreign = HostProbe {
        foreign: vec!["/var/lib/etcd/member".into()],
        ..host_probe(None)
    };
    for host_probe in [
        foreign,
        host_probe(Some(("m", State::Failed))),
        HostProbe {
            lacks: vec!["ip".into()],
            ..host_probe(None)
        },
    ] {
        assert_eq!(phase(&observed, Ok(host_probe.clone())), Phase::SetAside);
        assert!(
            probed(held_by("next", false, "Claimed"))
                .request(&host_probe, true)
                .is_none()
        );
    }
    observed
        .hosts
        .push(host("c", json!({"spec": {"address": " B. "}})));
    assert_eq!(phase(&observed, Ok(host_probe(None))), Phase::Free);
    observed.hosts[0].metadata.name = Some("a".into());
    assert_eq!(phase(&observed, Ok(host_probe(None))), Phase::SetAside);
}

#[test]
fn a_wrong_password_is_tried_ever_more_seldom() {
    let delays = [1, 2, 5, 99].map(|failures| {
        probe_delay(&Err(SshError::Denied("a".into(), "password")), failures).as_secs()
    });
    assert_eq!(delays, [60, 120, 900, 900]);
}
