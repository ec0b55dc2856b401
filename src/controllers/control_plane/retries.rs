//! KubeadmControlPlane's limits on remediating a Machine that itself replaced a failed one. No I/O.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::control_plane::Remediation;
use crate::engine::membership::{self, Host, HostProblem, Protection, Step, Timeouts};

/// A Machine whose remediation has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    machine: String,
    at: Timestamp,
    /// How many remediations in a row have failed before this one.
    retry_count: i32,
}

pub struct Limits {
    max_retry: Option<i32>,
    retry_period: SignedDuration,
    /// A failure this long after the last remediation is not taken for the same one.
    min_healthy_period: SignedDuration,
}

impl Limits {
    /// Returns the spec's limits, if it sets any.
    pub fn of(spec: &Remediation) -> Option<Self> {
        spec.max_retry.or(spec.retry_period_seconds)?;
        let seconds = |given: Option<i32>, default| {
            SignedDuration::from_secs(given.unwrap_or(default).into())
        };
        Some(Self {
            max_retry: spec.max_retry,
            retry_period: seconds(spec.retry_period_seconds, 0),
            min_healthy_period: seconds(spec.min_healthy_period_seconds, 3600),
        })
    }

    /// Protects each host whose remediation would be a retry that the limits do not allow yet.
    /// Returns when the protections end.
    pub fn protect(
        &self,
        hosts: &mut [Host],
        attempts: &[Attempt],
        now: Timestamp,
    ) -> Vec<Timestamp> {
        let mut ends = Vec::new();
        for host in hosts.iter_mut().filter(|host| host.stays()) {
            let Some(last) = self.retried(host, attempts, now) else {
                continue;
            };
            let is_exhausted = self.max_retry.is_some_and(|most| last.retry_count >= most);
            let wait = if is_exhausted {
                self.min_healthy_period
            } else {
                self.retry_period.min(self.min_healthy_period)
            };
            if now < last.at + wait {
                host.protection
                    .get_or_insert(Protection::RetryLimit(last.at + wait));
                ends.push(last.at + wait);
            }
        }
        ends
    }

    /// Adds the first remediation that is about to begin to `attempts`. Returns its Machine.
    pub fn note<'a>(
        &self,
        observed: &'a membership::Observed,
        plan: &membership::Plan,
        attempts: &mut Vec<Attempt>,
        now: Timestamp,
    ) -> Option<&'a str> {
        let is_given_up = |host: &Host| matches!(plan, membership::Plan::Step(Step::Remediate(HostProblem { host: name, .. })) if *name == host.name);
        let host = observed.staying().find(|host| {
            let begins = is_given_up(host)
                || (observed.needs_remediation(host) && !observed.is_protected(host));
            begins && attempts.iter().all(|attempt| attempt.machine != host.name)
        })?;
        attempts.push(Attempt {
            machine: host.name.clone(),
            at: now,
            retry_count: self
                .retried(host, attempts, now)
                .map_or(0, |last| last.retry_count.saturating_add(1)),
        });
        attempts.drain(..attempts.len().saturating_sub(Timeouts::REMEMBERED));
        Some(&host.name)
    }

    /// Returns the remediation that the host was created for, if a failure of the host now would be that one's.
    fn retried<'a>(
        &self,
        host: &Host,
        attempts: &'a [Attempt],
        now: Timestamp,
    ) -> Option<&'a Attempt> {
        if attempts.iter().any(|attempt| attempt.machine == host.name) {
            return None;
        }
        // Creation times are whole seconds.
        let last = attempts
            .iter()
            .rfind(|attempt| attempt.at.as_second() <= host.created.as_second())?;
        (now < last.at + self.min_healthy_period).then_some(last)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::membership::{Contact, Platform, ReplaceReason};

    /// Returns when each Machine is remediated, in minutes, if each fails a minute after its creation.
    fn remediations(spec: serde_json::Value) -> Vec<i64> {
        let limits = Limits::of(&serde_json::from_value(spec).unwrap()).unwrap();
        let at = |minutes: i64| Timestamp::from_second(minutes * 60).unwrap();
        let mut observed =
            membership::Observed::new(Platform::Machines, 1, Timeouts::new(None, None));
        let mut attempts = Vec::new();
        let mut times = Vec::new();
        for minute in 1..100 {
            let created = times.last().copied().unwrap_or(0);
            let mut host = Host::new(
                format!("m{created}"),
                at(created),
                Contact::Unavailable(String::new()),
            );
            host.replace_reasons.push(ReplaceReason::Remediation);
            observed.hosts = vec![host];
            limits.protect(&mut observed.hosts, &attempts, at(minute));
            if limits
                .note(
                    &observed,
                    &membership::Plan::Settled,
                    &mut attempts,
                    at(minute),
                )
                .is_some()
            {
                times.push(minute);
            }
        }
        times
    }

    #[test]
    fn retries_are_spaced_and_counted_until_the_healthy_period_is_over() {
        assert_eq!(remediations(json!({"maxRetry": 2})), [1, 2, 3, 63, 64, 65]);
        assert_eq!(
            remediations(json!({"maxRetry": 0, "minHealthyPeriodSeconds": 2400})),
            [1, 41, 81]
        );
        assert_eq!(
            remediations(json!({"retryPeriodSeconds": 1800})),
            [1, 31, 61, 91]
        );
        assert_eq!(
            remediations(json!({"maxRetry": 1, "retryPeriodSeconds": 600})),
            [1, 11, 71, 81]
        );
    }
}
