//! The part of an EtcdadmCluster that says when Machines are replaced. It holds even if none can be made from the rest.

use std::num::ParseIntError;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names;
use crate::api::policy::Fetching;
use crate::engine::membership::Timeouts;
use crate::members::machines::Policy;
use crate::pki::YEAR;

/// The period of the checks that `healthcheck-retries` counts.
const RETRY_SECONDS: i32 = 30;

pub fn retries(object: &EtcdadmCluster) -> Result<Option<u16>, ParseIntError> {
    object
        .annotations()
        .get(names::HEALTHCHECK_RETRIES_ANNOTATION)
        .map(|text| text.trim().parse())
        .transpose()
}

pub fn of(object: &EtcdadmCluster, ca_expiry: Option<Timestamp>) -> Policy {
    let spec = &object.spec;
    let rollout = spec.rollout.clone().unwrap_or_default();
    let remediation = spec.remediation.clone().unwrap_or_default();
    let retries = retries(object).unwrap_or_default();
    let counted = retries.map(|retries| i32::from(retries) * RETRY_SECONDS);
    let validity = validity(
        spec.certificates
            .as_ref()
            .and_then(|certificates| certificates.member_validity_seconds),
    );
    Policy {
        // A single member cannot go first.
        max_surge: rollout
            .max_surge
            .unwrap_or(1)
            .max((spec.replicas < 3).into()) as usize,
        in_place: (rollout.strategy.as_ref())
            .and_then(|strategy| Fetching::of(&strategy.kind, &strategy.in_place, None)),
        rollout_after: rollout.after.map(|time| time.0),
        rotate_after: spec
            .certificates
            .as_ref()
            .and_then(|certificates| certificates.authorities.rotate_after()),
        timeouts: match retries {
            Some(0) => Timeouts {
                startup: None,
                unhealthy: None,
            },
            _ => Timeouts::new(
                remediation.startup_timeout_seconds,
                remediation.unhealthy_timeout_seconds.or(counted),
            ),
        },
        validity,
        renew_before: validity / 3,
        latest_expiry: ca_expiry,
    }
}

pub fn client_validity(object: &EtcdadmCluster) -> SignedDuration {
    validity(
        object
            .spec
            .certificates
            .as_ref()
            .and_then(|certificates| certificates.client_validity_seconds),
    )
}

fn validity(seconds: Option<i32>) -> SignedDuration {
    seconds.map_or(YEAR, |seconds| SignedDuration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_field_overrules_the_annotation_unless_that_turns_healing_off() {
        let seconds = |retries: &str, field: Option<i32>| {
            let object = json!({
                "metadata": {"annotations": {names::HEALTHCHECK_RETRIES_ANNOTATION: retries}},
                "spec": {"infrastructureTemplate": {}, "remediation": {"unhealthyTimeoutSeconds": field}},
            });
            of(&serde_json::from_value(object).unwrap(), None)
                .timeouts
                .unhealthy
                .map(|time| time.as_secs())
        };
        assert_eq!(
            [seconds(" 4\n", None), seconds("4", Some(20))],
            [Some(120), Some(20)]
        );
        assert_eq!(
            [seconds("0", Some(20)), seconds("4", Some(0))],
            [None, None]
        );
        assert_eq!([seconds("-1", None), seconds("many", None)], [Some(300); 2]);
    }
}
