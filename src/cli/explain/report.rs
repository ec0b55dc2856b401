//! What is said about one object. No I/O but for `print`.

use std::fmt::{Display, Write};
use std::io;

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;

use super::ExplainError;
use super::forecast::{End, Event, forecast};
use crate::api::condition::Condition;
use crate::api::reason::Reason;
use crate::cli::terminal::{self, escape_line};
use crate::controllers::explain::{Assessment, Explanation, Finding, Start};
use crate::controllers::teardown::is_deletion_blocked;
use crate::engine::membership::{Platform, Step};
use crate::engine::restore::preview::Preview;
use crate::engine::status::{CA_UP_TO_DATE, HAS_ROOM, KUBERNETES_CA_UP_TO_DATE};

pub struct Report {
    text: String,
    succeeded: bool,
}

/// The conditions that the manager has written.
fn reported(object: &DynamicObject) -> Vec<Condition> {
    serde_json::from_value(object.data["status"]["conditions"].clone()).unwrap_or_default()
}

fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions
        .iter()
        .find(|condition| condition.kind == "Ready")
}

fn sentence(condition: &Condition) -> String {
    let reason = condition.reason.as_ref().unwrap_or(&condition.kind);
    match &condition.message {
        Some(message) if condition.has_reason(Reason::InProgress) => message.clone(),
        Some(message) => format!("{reason}: {message}"),
        None => reason.clone(),
    }
}

impl Report {
    pub fn new(title: String) -> Self {
        Self {
            text: format!("{}\n", escape_line(title)),
            succeeded: true,
        }
    }

    pub fn say(&mut self, line: impl Display) {
        writeln!(self.text, "  {}", escape_line(line)).ok();
    }

    pub fn fail(&mut self, line: impl Display) {
        self.succeeded = false;
        self.say(line);
    }

    /// Returns whether nothing has failed.
    pub fn print(self) -> io::Result<bool> {
        terminal::print(&self.text).map(|()| self.succeeded)
    }

    pub(super) fn explain_current(
        &mut self,
        object: &DynamicObject,
        explanation: Result<Explanation, ExplainError>,
    ) {
        let reported = reported(object);
        let Explanation { pause, finding } = match explanation {
            Ok(explanation) => explanation,
            Err(error) => {
                if reported
                    .iter()
                    .any(|condition| condition.kind == "Paused" && condition.is_true())
                {
                    self.say("It is paused. Until that ends, no step is taken and its status stands still.");
                }
                return self.repeat_status(
                    object,
                    format_args!("it cannot be looked at from here ({error})"),
                );
            }
        };
        if let Some(pause) = &pause {
            self.say(format_args!(
                "It is paused by {pause}. Until that ends, no step is taken and its status stands still."
            ));
        }
        match finding {
            Finding::Deleting => {
                let condition = ready(&reported).filter(|ready| ready.has_reason(Reason::Deleting));
                self.say(
                    format!(
                        "It is being deleted. {}",
                        condition
                            .and_then(|ready| ready.message.as_deref())
                            .unwrap_or_default()
                    )
                    .trim(),
                );
            }
            Finding::Idle(cause) => self.say(format_args!("{}: {}", cause.reason, cause.message)),
            Finding::Active(assessment) => match assessment.conditions {
                Ok(conditions) => {
                    self.conditions(&conditions);
                    // Only the manager knows that a step has failed, or that its route is worse than ours.
                    let is_problem = |condition: &&Condition| {
                        condition
                            .severity
                            .as_deref()
                            .is_some_and(|severity| severity != "Info")
                    };
                    let differs = |condition: &&Condition| {
                        ready(&conditions).is_none_or(|ours| ours.reason != condition.reason)
                    };
                    if let Some(condition) = ready(&reported).filter(is_problem).filter(differs) {
                        self.say(format_args!(
                            "The manager last reported {}",
                            sentence(condition)
                        ));
                    }
                }
                Err(limitation) => self.repeat_status(object, limitation),
            },
        }
    }

    fn repeat_status(&mut self, object: &DynamicObject, why: impl Display) {
        self.say(format_args!(
            "This is what the manager last reported, since {why}."
        ));
        self.conditions(&reported(object));
        let seen = object.data["status"]["observedGeneration"].as_i64();
        if seen.is_some() && seen != object.metadata.generation {
            self.say("The manager has not looked at the present spec yet.");
        }
    }

    fn conditions(&mut self, conditions: &[Condition]) {
        match ready(conditions) {
            None => self.say("The manager has not reported yet. Is it running, and does it watch this namespace?"),
            Some(ready) if ready.is_true() => self.say("Nothing to do: all is as the spec asks."),
            Some(ready) => self.say(sentence(ready)),
        }
        // What Ready does not sum up.
        let separate = [
            "SpecSupported",
            "CAOutlastsCertificates",
            "ControlPlaneConnected",
            HAS_ROOM,
            CA_UP_TO_DATE,
            KUBERNETES_CA_UP_TO_DATE,
            "RecoveryRouteAvailable",
        ];
        for condition in conditions {
            if is_deletion_blocked(condition)
                || (!condition.is_true() && separate.contains(&condition.kind.as_str()))
            {
                self.say(sentence(condition));
            }
        }
    }

    /// Says what a change would cause. `changed` is whether the spec differs from that of the `stored` object.
    pub(super) fn explain_change(
        &mut self,
        stored: Option<&DynamicObject>,
        changed: bool,
        explanation: Result<Explanation, ExplainError>,
        now: Timestamp,
    ) {
        let Explanation { pause, finding } = match explanation {
            Ok(explanation) => explanation,
            Err(error) => {
                return self.fail(format_args!(
                    "The API server accepts it. Its steps cannot be told: {error}"
                ));
            }
        };
        let Assessment {
            conditions,
            refusal,
            remarks,
            start,
            restores,
            etcd_move,
            ..
        } = match finding {
            Finding::Deleting => {
                return self.say("It is being deleted, so the change would cause nothing.");
            }
            Finding::Idle(cause) => {
                return self.fail(format_args!(
                    "Quorate would leave it alone. {}: {}",
                    cause.reason, cause.message
                ));
            }
            Finding::Active(assessment) => *assessment,
        };
        if let Some(refusal) = refusal {
            return self.fail(format_args!(
                "Quorate would refuse the spec, and make nothing from it: {refusal}."
            ));
        }
        if let (Err(limitation), Some(_)) = (conditions, stored) {
            self.say(format_args!(
                "This starts from what the manager last reported, since {limitation}."
            ));
        }
        if let Some(pause) = pause {
            self.say(format_args!(
                "It is paused by {pause}, so nothing happens until that ends."
            ));
        }
        for remark in &remarks {
            self.say(remark);
        }
        for (name, preview) in &restores {
            if matches!(preview, Ok(Preview::Steps(_) | Preview::UnderWay)) {
                self.say(format_args!(
                    "EtcdRestore {name} comes first, and the steps below leave it out."
                ));
            }
        }
        match stored.map(reported) {
            None => self.say("It is new."),
            Some(_) if !changed => self.say("Its spec stays as it is."),
            Some(conditions) if ready(&conditions).is_some_and(|ready| !ready.is_true()) => {
                self.say("It is not ready now, so some steps may be due without the change.");
            }
            Some(_) => {}
        }
        match start {
            _ if !etcd_move.is_empty() => {
                self.say("etcd moves while the API serves. You can revert the spec at any step.");
                self.numbered(&etcd_move);
            }
            Ok(Some(start)) => self.steps(start, now),
            Ok(None) => self.say("It runs no etcd of its own."),
            Err(why) => self.fail(format_args!(
                "Its steps cannot be told as things stand. {why}"
            )),
        }
    }

    /// Says what the EtcdRestore of this name would do. `explanation` is of the owner of the etcd.
    /// Returns whether the restore would begin.
    pub(super) fn explain_restore(
        &mut self,
        name: &str,
        explanation: Result<Explanation, ExplainError>,
    ) -> bool {
        let begins = match explanation.as_ref().map(|explanation| &explanation.finding) {
            Ok(Finding::Active(assessment)) => {
                matches!(assessment.restores.get(name), Some(Ok(Preview::Steps(_))))
            }
            _ => false,
        };
        self.describe_restore(name, explanation);
        begins
    }

    fn describe_restore(&mut self, name: &str, explanation: Result<Explanation, ExplainError>) {
        let Explanation { pause, finding } = match explanation {
            Ok(explanation) => explanation,
            Err(error) => {
                return self.fail(format_args!(
                    "The API server accepts it. Its steps cannot be told: {error}"
                ));
            }
        };
        let mut assessment = match finding {
            Finding::Deleting => {
                return self.fail("The cluster is being deleted, so nothing would be restored.");
            }
            Finding::Idle(cause) => {
                return self.fail(format_args!(
                    "It would not begin, since Quorate leaves the cluster alone. {}: {}",
                    cause.reason, cause.message
                ));
            }
            Finding::Active(assessment) => assessment,
        };
        if let Some(pause) = pause {
            self.say(format_args!(
                "The cluster is paused by {pause}, so nothing happens until that ends."
            ));
        }
        match (assessment.restores.remove(name), assessment.conditions) {
            (Some(Ok(preview)), _) => self.preview(preview),
            (Some(Err(limitation)), _) | (None, Err(limitation)) => self.fail(format_args!(
                "The API server accepts it. Its steps cannot be told, since {limitation}."
            )),
            (None, Ok(_)) => self.say("It is being deleted, so the change would cause nothing."),
        }
    }

    fn preview(&mut self, preview: Preview) {
        match preview {
            Preview::Finished => self.say("It has been carried out, and does not run again."),
            Preview::UnderWay => {
                self.say("It is under way. Its Ready condition says how far it has got.")
            }
            Preview::Refused(cause) => self.fail(format_args!(
                "Quorate would refuse it. {}: {}",
                cause.reason, cause.message
            )),
            Preview::Waits(cause) => self.say(format_args!(
                "It would wait. {}: {}",
                cause.reason, cause.message
            )),
            Preview::Steps(steps) => self.numbered(&steps),
        }
    }

    fn numbered(&mut self, steps: &[String]) {
        let width = steps.len().to_string().len();
        for (step, number) in steps.iter().zip(1..) {
            self.say(format_args!("{number:width$}. {step}"));
        }
    }

    fn steps(&mut self, start: Start, now: Timestamp) {
        let platform = start.membership.platform;
        let noun = platform.noun();
        let (events, end) = forecast(start, now);
        let created = events
            .iter()
            .filter(|event| matches!(event, Event::Create(..)))
            .count();
        let deleted = events
            .iter()
            .filter(|event| matches!(event, Event::Step(Step::Delete { .. } | Step::Remediate(_))))
            .count();
        let plural = match platform {
            Platform::Machines => "Machines",
            Platform::Pods => "Members",
        };
        match (created, deleted, &end) {
            (0, 0, End::Settled) => self.say(format_args!(
                "No {noun} would be created, replaced or deleted."
            )),
            (0, 0, _) => {}
            _ => self.say(format_args!(
                "{plural} to create: {created}. To delete: {deleted}."
            )),
        }
        let steps: Vec<_> = events
            .iter()
            .map(|event| event.describe(platform))
            .collect();
        self.numbered(&steps);
        match end {
            End::Settled => {}
            End::Stuck(wait) => self.say(format_args!(
                "It would then wait. {}: {}",
                wait.reason(platform),
                wait.describe(platform)
            )),
            End::Unknown => self.fail("The steps do not come to an end."),
        }
    }
}
