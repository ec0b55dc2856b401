//! The part of an EtcdadmCluster that says when Machines are replaced. It holds even if none can be made from the rest.

use std::num::ParseIntError;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names;
use crate::membership::Patience;
use crate::pki::YEAR;

const UNHEALTHY_SECONDS: i64 = 300;
const STARTUP_SECONDS: i64 = 1200;
/// The period of the checks that `healthcheck-retries` counts.
const RETRY_SECONDS: i64 = 30;

pub struct Policy {
    pub max_surge: usize,
    pub rollout_after: Option<Timestamp>,
    pub patience: Patience,
    pub member_validity: SignedDuration,
    pub client_validity: SignedDuration,
}

pub fn retries(object: &EtcdadmCluster) -> Result<Option<u16>, ParseIntError> {
    object.annotations().get(names::HEALTHCHECK_RETRIES_ANNOTATION).map(|text| text.trim().parse()).transpose()
}

impl Policy {
    pub fn of(object: &EtcdadmCluster) -> Self {
        let spec = &object.spec;
        let (rollout, remediation) =
            (spec.rollout.clone().unwrap_or_default(), spec.remediation.clone().unwrap_or_default());
        let certificates = spec.certificates.clone().unwrap_or_default();
        let retries = retries(object).unwrap_or_default();
        let timeout = |field: Option<i32>, default: i64| {
            let seconds = field.map_or(default, i64::from);
            (seconds > 0 && retries != Some(0)).then(|| SignedDuration::from_secs(seconds))
        };
        let validity = |field: Option<i32>| field.map_or(YEAR, |seconds| SignedDuration::from_secs(seconds.into()));
        let unhealthy = retries.map_or(UNHEALTHY_SECONDS, |retries| i64::from(retries) * RETRY_SECONDS);
        Self {
            // A single member cannot go first.
            max_surge: rollout.max_surge.unwrap_or(1).max((spec.replicas < 3).into()) as usize,
            rollout_after: rollout.after.map(|time| time.0),
            patience: Patience {
                startup: timeout(remediation.startup_timeout_seconds, STARTUP_SECONDS),
                unhealthy: timeout(remediation.unhealthy_timeout_seconds, unhealthy),
            },
            member_validity: validity(certificates.member_validity_seconds),
            client_validity: validity(certificates.client_validity_seconds),
        }
    }
}

/// When to renew a certificate: `lead` before it expires, unless its successor would have to expire as soon.
pub fn renewal(expiry: Timestamp, lead: SignedDuration, successor_limit: Timestamp) -> Option<Timestamp> {
    expiry.checked_sub(lead).ok().filter(|_| expiry < successor_limit)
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
            Policy::of(&serde_json::from_value(object).unwrap()).patience.unhealthy.map(|time| time.as_secs())
        };
        assert_eq!([seconds(" 4\n", None), seconds("4", Some(20))], [Some(120), Some(20)]);
        assert_eq!([seconds("0", Some(20)), seconds("4", Some(0))], [None, None]);
        assert_eq!([seconds("-1", None), seconds("many", None)], [Some(300); 2]);
    }
}
