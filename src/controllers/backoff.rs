//! Which actions have failed lately, and when they are tried again.
//!
//! A failed action can itself cause events, so a delayed requeue alone would not slow it down.

use std::collections::BTreeMap;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::condition::{Cause, Severity};
use crate::api::reason::Reason;
use crate::engine::Action;
use crate::engine::action::BackoffScope;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A bound on the work of finding a delay. Every delay reaches its longest well before this.
const MAX_DOUBLINGS: usize = 32;
/// How long a failure that time alone ends is tried again quickly, and not reported.
const ROUTINE_LIMIT: SignedDuration = SignedDuration::from_secs(30);

/// Returns the wait after a number of failures in a row.
pub fn backoff(failures: u32) -> Duration {
    doubling_delay(FIRST_DELAY, LONGEST_DELAY, failures)
}

/// Returns a delay that is `first` after one failure, and doubles with each further one until it
/// reaches `longest`.
pub fn doubling_delay(first: Duration, longest: Duration, failures: u32) -> Duration {
    let delays = ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest)
        .with_max_times(MAX_DOUBLINGS)
        .build();
    delays.take(failures as usize).last().unwrap_or(first)
}

/// The failures of one object's actions.
#[derive(Default)]
pub struct Backoff {
    generation: Option<i64>,
    failures: BTreeMap<String, Failure>,
}

struct Failure {
    since: Timestamp,
    /// How many attempts in a row have failed in a way that is reported.
    count: u32,
    retry_at: Timestamp,
    cause: Option<Cause>,
}

fn key<Op>(action: &Action<Op>) -> &str {
    match action.backoff {
        BackoffScope::Reason | BackoffScope::CleanUp => action.reason,
        BackoffScope::Description => &action.description,
    }
}

impl Backoff {
    /// Forgets the failures of actions that are no longer planned, and all after an edit of the
    /// spec. Clearing up after a failure does not end it.
    pub fn retain<Op>(&mut self, planned: &[&Action<Op>], generation: Option<i64>) {
        if self.generation != generation {
            self.generation = generation;
            self.failures.clear();
        }
        if planned
            .iter()
            .all(|action| action.backoff != BackoffScope::CleanUp)
        {
            self.failures
                .retain(|failed, _| planned.iter().any(|action| key(action) == failed));
        }
    }

    /// Returns how long the action has yet to wait.
    pub fn delay<Op>(&self, action: &Action<Op>, now: Timestamp) -> Duration {
        let Some(failure) = self.failures.get(key(action)) else {
            return Duration::ZERO;
        };
        match Duration::try_from(failure.retry_at.duration_since(now)) {
            // A clock that is set back must not stop an action for longer than any back-off.
            Ok(delay) if delay <= LONGEST_DELAY => delay,
            _ => Duration::ZERO,
        }
    }

    pub fn note_success<Op>(&mut self, action: &Action<Op>) {
        self.failures.remove(key(action));
    }

    /// Notes a failure. One that `is_routine` is part of normal work, unless it lasts.
    pub fn note_failure<Op>(
        &mut self,
        action: &Action<Op>,
        error: &impl std::fmt::Display,
        is_routine: bool,
        now: Timestamp,
    ) {
        let first = Failure {
            since: now,
            count: 0,
            retry_at: now,
            cause: None,
        };
        let failure = self.failures.entry(key(action).into()).or_insert(first);
        if is_routine && now.duration_since(failure.since).abs() <= ROUTINE_LIMIT {
            failure.retry_at = now + FIRST_DELAY;
            failure.cause = None;
            return;
        }
        failure.count = failure.count.saturating_add(1);
        failure.retry_at = now + backoff(failure.count);
        let message = format!("{}: {error}.", action.description);
        failure.cause = Some(Cause::new(Severity::Warning, Reason::StepFailed, message));
    }

    /// Returns a failure that the user should know of.
    pub fn cause(&self) -> Option<Cause> {
        self.failures
            .values()
            .find_map(|failure| failure.cause.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_action_backs_off_alone_until_the_spec_changes() {
        let failing = Action::new("Failing", "Do something", ());
        let other = Action::new("Other", "Do something else", ());
        let mut backoff = Backoff::default();
        let mut now = Timestamp::UNIX_EPOCH;
        for milliseconds in [250, 500, 1000] {
            backoff.retain(&[&failing, &other], Some(1));
            assert!(backoff.delay(&failing, now).is_zero());
            backoff.note_failure(&failing, &"no", false, now);
            assert_eq!(
                backoff.delay(&failing, now),
                Duration::from_millis(milliseconds)
            );
            assert!(backoff.delay(&other, now).is_zero());
            now += Duration::from_millis(milliseconds);
        }
        assert_eq!(backoff.cause().unwrap().reason, Reason::StepFailed);

        backoff.note_failure(&failing, &"no", false, now);
        backoff.retain(&[&failing, &other], Some(2));
        assert!(backoff.delay(&failing, now).is_zero());
        assert!(backoff.cause().is_none());
    }

    #[test]
    fn a_routine_failure_is_reported_only_if_it_lasts() {
        let action = Action::new("AddLearner", "Add a learner", ());
        let mut backoff = Backoff::default();
        for (second, is_reported) in [(0, false), (30, false), (31, true)] {
            backoff.note_failure(
                &action,
                &"not yet",
                true,
                Timestamp::from_second(second).unwrap(),
            );
            assert_eq!(backoff.cause().is_some(), is_reported);
        }
    }

    #[test]
    fn a_delay_doubles_until_it_reaches_the_longest() {
        let first = Duration::from_secs(60);
        let longest = Duration::from_secs(900);
        for (failures, seconds) in [(0, 60), (1, 60), (2, 120), (4, 480), (5, 900), (99, 900)] {
            let delay = doubling_delay(first, longest, failures);
            assert_eq!(delay, Duration::from_secs(seconds));
        }
    }

    #[test]
    fn no_wait_is_longer_than_thirty_seconds() {
        assert_eq!(backoff(u32::MAX), Duration::from_secs(30));
    }
}
