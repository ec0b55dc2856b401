//! Which steps have failed lately. A failed step can itself cause events, so a delayed requeue would not slow it down.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::plan::Step;
use crate::api::condition::{Cause, Severity};
use crate::controllers::{Error, backoff};

/// For refusals that time alone ends.
const ROUTINE_RETRY: Duration = Duration::from_millis(250);
/// After this many of those in a row, something is wrong after all.
const ROUTINE_LIMIT: u32 = 120;

/// By kind of step.
#[derive(Default)]
pub struct Setbacks {
    generation: Option<i64>,
    failed: BTreeMap<&'static str, Setback>,
}

struct Setback {
    count: u32,
    until: Instant,
    cause: Option<Cause>,
}

impl Setbacks {
    /// The first of the steps that is due, so that one which keeps failing holds up no other.
    pub fn choose<'a>(&mut self, steps: &'a [Step], generation: Option<i64>, now: Instant) -> Option<&'a Step> {
        // Clearing up after a failure does not end it. A new spec may.
        let wanted = |reason| steps.iter().any(|step| step.reason() == reason || matches!(step, Step::Sweep(_)));
        self.failed.retain(|reason, _| self.generation == generation && wanted(*reason));
        self.generation = generation;
        steps.iter().find(|step| self.failed.get(step.reason()).is_none_or(|setback| setback.until <= now))
    }

    pub fn note(&mut self, step: &Step, result: &Result<(), Error>, now: Instant) {
        let earlier = self.failed.remove(step.reason());
        let Err(error) = result else { return };
        let count = earlier.map_or(0, |setback| setback.count) + 1;
        let (delay, cause) = if error.is_routine() && count <= ROUTINE_LIMIT {
            (ROUTINE_RETRY, None)
        } else {
            (backoff(count), Some(Cause::new(Severity::Warning, "StepFailed", format!("{step}: {error}."))))
        };
        self.failed.insert(step.reason(), Setback { count, until: now + delay, cause });
    }

    /// How long until one of the steps is due.
    pub fn delay(&self, steps: &[Step], now: Instant) -> Option<Duration> {
        let delay = |step: &Step| self.failed.get(step.reason()).map_or(Duration::ZERO, |setback| setback.until - now);
        steps.iter().map(delay).min()
    }

    pub fn cause(&self) -> Option<Cause> {
        self.failed.values().find_map(|setback| setback.cause.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::membership;

    #[test]
    fn a_failing_step_backs_off_and_lets_the_next_one_through() {
        let steps = [Step::OwnTemplate, Step::Membership(membership::Step::Commit)];
        let (mut setbacks, mut now) = (Setbacks::default(), Instant::now());
        for milliseconds in [250, 500, 1000] {
            assert_eq!(setbacks.choose(&steps, Some(1), now), Some(&steps[0]));
            setbacks.note(&steps[0], &Err(Error::TimedOut), now);
            assert_eq!(setbacks.choose(&steps, Some(1), now), Some(&steps[1]));
            assert_eq!(setbacks.delay(&steps[..1], now), Some(Duration::from_millis(milliseconds)));
            now += Duration::from_millis(milliseconds);
        }
        assert_eq!(setbacks.cause().unwrap().reason, "StepFailed");

        setbacks.note(&steps[0], &Err(Error::TimedOut), now);
        assert_eq!((setbacks.choose(&steps, Some(2), now), setbacks.cause()), (Some(&steps[0]), None));
    }
}
