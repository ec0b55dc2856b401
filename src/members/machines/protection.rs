//! The annotations and conditions that keep a Machine from being replaced (rule 12).

use kube::ResourceExt;

use crate::api::capi::{self, Machine};
use crate::api::names;
use crate::engine::membership::Protection;

pub const EXTERNALLY_REMEDIATED: &str = "ExternallyRemediated";

/// Returns what protects a Machine. Deleting a Machine is a later word than any protection.
pub fn of(machine: &Machine) -> Option<Protection> {
    let has = |key: &str| machine.annotations().contains_key(key);
    // Quorate puts Cluster API's annotation on every dedicated etcd Machine, so there it says nothing.
    let is_dedicated = machine.labels().contains_key(names::ETCD_CLUSTER_LABEL);
    let skips_remediation = has(names::ETCD_SKIP_REMEDIATION_ANNOTATION)
        || (has(names::SKIP_REMEDIATION_ANNOTATION) && !is_dedicated);
    if capi::is_deleting(machine) {
        None
    } else if has(names::PAUSED_ANNOTATION) {
        Some(Protection::Paused)
    } else if skips_remediation {
        Some(Protection::SkipRemediation)
    } else if is_remediated_externally(machine) {
        Some(Protection::ExternalRemediation)
    } else {
        None
    }
}

pub fn is_paused(machine: &Machine) -> bool {
    of(machine) == Some(Protection::Paused)
}

/// Whether a MachineHealthCheck has made a remediation request. A remediation that gives up hands
/// the Machine back to its owner.
fn is_remediated_externally(machine: &Machine) -> bool {
    let request = machine.condition(EXTERNALLY_REMEDIATED, "False");
    request.is_some_and(|condition| condition.reason == "WaitingForRemediation")
        && machine.condition("HealthCheckSucceeded", "False").is_some()
        && machine.condition("OwnerRemediated", "False").is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn protection(metadata: Value, failing: &[(&str, &str)]) -> Option<Protection> {
        let condition = |(kind, reason): &(&str, &str)| json!({"type": kind, "status": "False", "reason": reason});
        let conditions: Vec<_> = failing.iter().map(condition).collect();
        let machine =
            json!({"metadata": metadata, "spec": {}, "status": {"conditions": conditions}});
        of(&serde_json::from_value(machine).unwrap())
    }

    #[test]
    fn a_dedicated_etcd_machine_needs_a_mark_of_its_own() {
        let dedicated = |key: &str| {
            protection(
                json!({"labels": {names::ETCD_CLUSTER_LABEL: "a"}, "annotations": {key: ""}}),
                &[],
            )
        };
        assert_eq!(dedicated(names::SKIP_REMEDIATION_ANNOTATION), None);
        assert_eq!(
            dedicated(names::ETCD_SKIP_REMEDIATION_ANNOTATION),
            Some(Protection::SkipRemediation)
        );
        assert_eq!(
            dedicated(names::PAUSED_ANNOTATION),
            Some(Protection::Paused)
        );
        let control_plane = json!({"annotations": {names::SKIP_REMEDIATION_ANNOTATION: ""}});
        assert_eq!(
            protection(control_plane, &[]),
            Some(Protection::SkipRemediation)
        );
    }

    #[test]
    fn an_external_remediation_counts_until_it_succeeds_or_gives_up() {
        let unhealthy = ("HealthCheckSucceeded", "");
        let request = ("ExternallyRemediated", "WaitingForRemediation");
        assert_eq!(
            protection(json!({}), &[unhealthy, request]),
            Some(Protection::ExternalRemediation)
        );
        assert_eq!(protection(json!({}), &[request]), None);
        assert_eq!(
            protection(json!({}), &[unhealthy, request, ("OwnerRemediated", "")]),
            None
        );
        assert_eq!(
            protection(
                json!({}),
                &[
                    unhealthy,
                    ("ExternallyRemediated", "RemediationTemplateNotFound")
                ]
            ),
            None
        );
    }
}
