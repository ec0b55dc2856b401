//! No value that the CRDs admit makes a planner panic. In a debug build an overflow is a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::{NOW, deleted, held_by, host, host_probe, machine, pool_machine, probed};
use crate::api::crds::Provider;
use crate::api::extremes;
use crate::api::pool::{PoolHost, PoolMachine};
use crate::api::reading;
use crate::controllers::pool::host::plan::may_yet_be_wiped;
use crate::controllers::pool::host::remote::State;
use crate::controllers::pool::machine::{Observed, plan};
use crate::ssh::SshError;

static KINDS: LazyLock<Vec<(String, Value)>> =
    LazyLock::new(|| extremes::kinds(&Provider::Infrastructure.crds()));

/// Names the case if it panics.
pub fn check(case: &str, test: impl FnOnce()) {
    assert!(catch_unwind(AssertUnwindSafe(test)).is_ok(), "{case}");
}

/// Tests copies of an object, each with one extreme value in one field of its spec or status.
pub fn for_each_extreme<T: Serialize + DeserializeOwned>(usual: &T, test: impl Fn(T)) {
    let usual = json!(usual);
    let (kind, schema) = KINDS
        .iter()
        .find(|(kind, _)| usual["kind"] == *kind)
        .unwrap();
    for part in ["spec", "status"] {
        let fields = extremes::fields(schema, part);
        assert!(!fields.is_empty(), "{kind} {part}");
        for field in fields {
            for value in field.extremes() {
                let case = format!("{kind} {field} = {:.60}", value.to_string());
                let mut object = usual.clone();
                field.set(&mut object, value);
                check(&case, || test(reading::from_value(object).unwrap()));
            }
        }
    }
}

fn plan_machine(observed: &Observed) {
    observed.status(plan(observed).err(), NOW);
}

#[test]
fn any_pool_host_is_planned_for() {
    let results = [
        Ok(host_probe(None)),
        Ok(host_probe(Some(("m", State::Succeeded)))),
        Err(SshError::KeyChanged),
    ];
    for usual in [
        json!({}),
        held_by("m", false, "Claimed"),
        held_by("m", true, "Wiping"),
    ] {
        for_each_extreme(&host("b", usual), |extreme: PoolHost| {
            let mut observed = probed(json!({}));
            observed.object = extreme.clone();
            observed.hosts = vec![host("a", json!({})), extreme.clone()];
            for result in &results {
                observed.status(result, NOW);
                if let Ok(host_probe) = result {
                    observed.request(host_probe, true);
                    observed.is_clean(host_probe);
                }
            }
            let claimant = machine(json!({}), vec![extreme.clone()]);
            may_yet_be_wiped(&extreme, std::slice::from_ref(&claimant.object));
            plan_machine(&claimant);
        });
    }
}

#[test]
fn any_pool_machine_is_planned_for() {
    let free = host("a", json!({}));
    let mut serving = held_by("m", false, "Claimed");
    serving["status"]["facts"] = json!({"hostname": "a"});
    serving["status"]["conditions"] = json!([{"type": "Bootstrapped", "status": "True"}]);
    let hosts = [free.clone(), host("a", serving)];
    for usual in [json!({}), deleted()] {
        for_each_extreme(&pool_machine("m", usual), |extreme: PoolMachine| {
            for host in &hosts {
                plan_machine(&Observed {
                    object: extreme.clone(),
                    ..machine(json!({}), vec![host.clone()])
                });
            }
            let mut other = machine(json!({}), vec![free.clone()]);
            other
                .machines
                .push(from_value(json!({"metadata": {"name": "m"}, "spec": {}})).unwrap());
            other.pool_machines.push(extreme);
            plan_machine(&other);
        });
    }
}
