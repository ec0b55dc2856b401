//! Conditions in the shape that aws/etcdadm-controller's users already read.

use crate::api::reason::Reason;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest message, in bytes. Cluster API copies our messages into its own conditions, which
/// hold at most 10240 bytes.
const MAX_MESSAGE: usize = 4096;

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The type of the condition, in CamelCase.
    #[serde(rename = "type")]
    pub kind: String,
    /// The status of the condition: True, False or Unknown.
    pub status: String,
    /// The severity of the reason: Error, Warning or Info. It is set only while the condition has a
    /// cause to report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<String>,
    /// The reason for the status, as one CamelCase word for programs to match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A human-readable explanation of the status, and of what to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The time at which the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// Why a condition is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub severity: Severity,
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(severity: Severity, reason: Reason, message: impl ToString) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self {
            severity,
            reason,
            message,
        }
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason.as_deref() == Some(reason.as_str())
    }
}

/// A list of conditions being brought up to date.
pub struct Conditions<'a> {
    list: &'a mut Vec<Condition>,
    now: Timestamp,
}

impl<'a> Conditions<'a> {
    pub fn new(list: &'a mut Vec<Condition>, now: Timestamp) -> Self {
        Self { list, now }
    }

    /// Makes the condition true unless there is a cause.
    pub fn set(&mut self, kind: &str, cause: Option<Cause>) {
        self.put(kind, cause.is_none(), cause);
    }

    /// Sets a condition that is true while an activity, which `message` describes, is in progress.
    pub fn set_activity(&mut self, kind: Reason, message: Option<String>) {
        self.set_abnormal(
            kind.as_str(),
            message.map(|message| Cause::new(Severity::Info, kind, message)),
        );
    }

    /// Sets a condition of negative polarity, which is true while there is a cause.
    pub fn set_abnormal(&mut self, kind: &str, cause: Option<Cause>) {
        self.put(kind, cause.is_some(), cause);
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.put("Paused", paused, None);
    }

    fn put(&mut self, kind: &str, is_true: bool, cause: Option<Cause>) {
        let index = self.list.iter().position(|old| old.kind == kind);
        let mut last_transition_time = Time(self.now);
        if let Some(index) = index
            && self.list[index].is_true() == is_true
            && let Some(time) = &self.list[index].last_transition_time
        {
            last_transition_time = time.clone();
        }
        let reason = match &cause {
            Some(cause) => Some(cause.reason.as_str()),
            // Cluster API mirrors Available on the Cluster, and requires a reason even while it is
            // true.
            None if is_true && kind == "Available" => Some(kind),
            None => None,
        };
        let condition = Condition {
            kind: kind.into(),
            status: if is_true { "True" } else { "False" }.into(),
            severity: cause.as_ref().map(|cause| format!("{:?}", cause.severity)),
            reason: reason.map(String::from),
            message: cause.map(|cause| cause.message),
            last_transition_time: Some(last_transition_time),
        };
        match index {
            Some(index) => self.list[index] = condition,
            None => self.list.push(condition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cause = |message| Some(Cause::new(Severity::Info, Reason::InProgress, message));
        let mut list = Vec::new();
        Conditions::new(&mut list, at(1)).set("Ready", cause("one"));
        Conditions::new(&mut list, at(2)).set("Ready", cause("two"));
        assert_eq!(list[0].message.as_deref(), Some("two"));
        assert_eq!(list[0].last_transition_time, Some(Time(at(1))));

        Conditions::new(&mut list, at(3)).set("Ready", None);
        assert_eq!(list.len(), 1);
        assert_eq!(list[0].severity, None);
        assert_eq!(list[0].last_transition_time, Some(Time(at(3))));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(
            Cause::new(Severity::Error, Reason::InvalidSpec, "€".repeat(5000)).message,
            "€".repeat(1365)
        );
    }
}
