//! What hosts report of their bootstrap, on their Machines. The report is stored there, so that it
//! outlasts the route to the host, and `quorate logs` needs no route at all.

use std::fmt;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::metadata::set_conditions;
use super::{MachineGroup, MachineState};
use crate::api::capi::{Machine, MachineCondition};
use crate::api::reason::Reason;
use crate::api::{names, reading};
use crate::engine::Action;
use crate::engine::membership::{ControlPlaneHealth, Host};
use crate::etcd::report::{BootstrapReport, Heard, Progress};
use crate::objects::{self, ApiError, Handle, Namespace};
use crate::scrub::Scrubber;

const CONDITION: &str = "BootstrapSucceeded";
const FORMAT: u32 = 1;
const MAX_ERROR_BYTES: usize = 600;
const MAX_LOG_BYTES: usize = 6 << 10;
/// A stage that is retried words its error a little differently each time, and each write wakes
/// Cluster API. So a stored error stands for this long.
const ERROR_LASTS: SignedDuration = SignedDuration::from_secs(20);

/// The report of a host that has failed or is slow, without its secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    /// The version of this stored form.
    format: u32,
    pub stage: String,
    /// Whether the stage has failed. If not, it has been running for half a minute.
    pub failed: bool,
    pub error: String,
    pub log: String,
    /// When the manager read the report.
    pub at: Timestamp,
}

/// What is known of one host's bootstrap.
#[derive(Default)]
pub struct Bootstrap {
    pub heard: Heard,
    /// The trouble in what was heard.
    pub fresh: Option<Trouble>,
    pub stored: Option<Trouble>,
}

impl Trouble {
    pub fn stored_on(machine: &Machine) -> Option<Self> {
        let text = machine.annotations().get(names::REPORT_ANNOTATION)?;
        reading::from_str(text)
            .ok()
            .filter(|stored: &Self| stored.format == FORMAT)
    }

    /// `user_data` is the host's, and tells which values are secret.
    fn new(report: &BootstrapReport, user_data: &str, now: Timestamp) -> Self {
        let scrubber = Scrubber::for_status(user_data);
        Self {
            format: FORMAT,
            stage: report.stage.clone(),
            failed: report.progress == Progress::Failed,
            error: one_line(&scrubber.scrub(&report.error)),
            log: end_of(&scrubber.scrub(&report.log), MAX_LOG_BYTES).into(),
            at: now,
        }
    }

    fn is_of_same_stage(&self, other: &Self) -> bool {
        self.stage == other.stage && self.failed == other.failed
    }
}

/// Prints the trouble as a clause.
impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.failed {
            "has failed"
        } else {
            "has been running for over 30 s"
        };
        write!(f, "stage {} {state}", self.stage)?;
        if self.error.is_empty() {
            return Ok(());
        }
        write!(f, ": {}", self.error)
    }
}

/// Returns the end of a host's error, as one line for a message.
pub(super) fn one_line(error: &str) -> String {
    let mut lines: Vec<_> = error.lines().map(without_log_header).collect();
    lines.dedup();
    end_of(&lines.join("; "), MAX_ERROR_BYTES).into()
}

/// Drops the time and the process id with which Kubernetes' programs begin a line, as in
/// `E0102 15:04:05.000000 12 run.go:72] `.
fn without_log_header(line: &str) -> &str {
    let line = line.trim();
    let has_header = line.starts_with(['I', 'W', 'E', 'F'])
        && line
            .get(1..5)
            .is_some_and(|date| date.chars().all(|c| c.is_ascii_digit()));
    match line.split_once("] ") {
        Some((_, message)) if has_header => message,
        _ => line,
    }
}

fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

impl Bootstrap {
    pub fn of(machine: &Machine) -> Self {
        Self {
            stored: Trouble::stored_on(machine),
            ..Self::default()
        }
    }

    /// Returns the trouble to tell of. That is the stored one, whose words change seldom.
    pub fn trouble(&self) -> Option<&Trouble> {
        self.stored.as_ref()
    }

    pub fn failure(&self) -> Option<&Trouble> {
        self.trouble().filter(|trouble| trouble.failed)
    }

    /// Whether the host has answered, now or when it was in trouble.
    pub fn has_reported(&self) -> bool {
        matches!(self.heard, Heard::Report(_)) || self.stored.is_some()
    }

    /// Returns when the stored error gives way to the fresh one, if they differ.
    pub fn rewrite_due(&self) -> Option<Timestamp> {
        let (stored, fresh) = self.stored.as_ref().zip(self.fresh.as_ref())?;
        (stored.error != fresh.error).then(|| stored.at + ERROR_LASTS)
    }

    /// Returns what the Machine should hold.
    fn wanted(&self, is_up: bool, now: Timestamp) -> Option<&Trouble> {
        let is_current = |stored: &Trouble, fresh| {
            stored.is_of_same_stage(fresh) && self.rewrite_due().is_none_or(|due| now < due)
        };
        match (&self.heard, &self.stored, &self.fresh) {
            (_, Some(stored), Some(fresh)) if is_current(stored, fresh) => Some(stored),
            (Heard::Report(_), _, fresh) => fresh.as_ref(),
            (Heard::Nothing, ..) if is_up => None,
            (_, stored, _) => stored.as_ref(),
        }
    }
}

impl MachineState {
    /// Takes in what was heard from the host. Trouble needs the host's user data, to have its secrets removed.
    pub(super) async fn hear(
        &mut self,
        heard: Heard,
        namespace: &Namespace,
        now: Timestamp,
    ) -> Result<(), ApiError> {
        if let Some(report) = heard.trouble() {
            let mut data = self.parts.data().cloned();
            if data.is_none()
                && let Some(name) = self.parts.machine.bootstrap_name()
            {
                data = namespace.objects::<Secret>().get(name).await?;
            }
            let user_data = data.map(|data| objects::text(&data, "value"));
            self.bootstrap.fresh = user_data.map(|text| Trouble::new(report, &text, now));
        }
        self.bootstrap.heard = heard;
        Ok(())
    }
}

/// Whether the host runs all that its bootstrap starts, as far as the manager itself can see.
pub(super) fn is_up(group: &MachineGroup, host: &Host) -> bool {
    let has_member = !group.etcd.has_members() || group.etcd.membership.answers(host);
    has_member && (host.control_plane == ControlPlaneHealth::None || host.serves())
}

/// Whether the host is up and has stopped reporting, so that its one-time credentials have no more use.
pub(super) fn is_over(group: &MachineGroup, machine: &MachineState, host: &Host) -> bool {
    is_up(group, host) && machine.bootstrap.heard == Heard::Nothing
}

/// Returns the action that updates the first Machine whose stored report or condition is out of date.
pub(super) fn note(group: &MachineGroup, now: Timestamp) -> Option<Action> {
    let mut staying = group.hosts().filter(|(_, host)| host.stays());
    staying.find_map(|(state, host)| {
        let machine = &state.parts.machine;
        let wanted = state.bootstrap.wanted(is_up(group, host), now);
        if wanted == state.bootstrap.stored.as_ref() {
            return set_condition(machine, wanted, now);
        }
        let text = wanted.map(|trouble| json!(trouble).to_string());
        Some(Action::patch(
            "NoteBootstrap",
            Handle::of(machine),
            json!({"metadata": {"annotations": {names::REPORT_ANNOTATION: text}}}),
            format!("Note how the bootstrap of {} is going", host.name),
        ))
    })
}

/// A Machine has the condition only while there is trouble, so a host that comes up costs no write.
fn set_condition(machine: &Machine, trouble: Option<&Trouble>, now: Timestamp) -> Option<Action> {
    let Some(trouble) = trouble else {
        return set_conditions(machine, Vec::new(), &[CONDITION], now);
    };
    let (status, reason) = if trouble.failed {
        ("False", Reason::BootstrapFailed)
    } else {
        ("Unknown", Reason::Bootstrapping)
    };
    let message = format!("On the host, {trouble}");
    let condition = MachineCondition::new(CONDITION, status, reason.as_str(), message);
    set_conditions(machine, vec![condition], &[], now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn report(text: &str) -> BootstrapReport {
        BootstrapReport::parse(text).unwrap()
    }

    /// Every later release must read this.
    #[test]
    fn format_1_opens_whole() {
        let stored = r#"{"at":"1970-01-01T00:00:00Z","error":"a","failed":true,"format":1,"log":"b\n","stage":"install"}"#;
        let trouble = Trouble::new(&report("1 install failed\na\n--\nb"), "", NOW);
        assert_eq!(json!(trouble).to_string(), stored);
    }

    #[test]
    fn an_error_loses_its_times_its_repeats_and_its_secrets() {
        let line =
            |second| format!("E0102 10:00:0{second}.123456  77 run.go:72] no flag open-sesame\n");
        let text = format!("1 kubelet failed\n{}{}--\nopen-sesame", line(1), line(2));
        let trouble = Trouble::new(&report(&text), "export PASSWORD=open-sesame", NOW);
        assert_eq!(
            trouble.to_string(),
            "stage kubelet has failed: no flag [removed]"
        );
        assert_eq!(trouble.log, "[removed]\n");
    }

    #[test]
    fn a_long_report_keeps_its_end() {
        let long = "é ".repeat(10_000);
        let text = format!("1 host failed\n{long}end\n--\n{long}end");
        let trouble = Trouble::new(&report(&text), "", NOW);
        assert!(trouble.error.len() <= MAX_ERROR_BYTES && trouble.error.ends_with("end"));
        assert!(trouble.log.len() <= MAX_LOG_BYTES && trouble.log.ends_with("end\n"));
    }

    #[test]
    fn stored_trouble_lasts_until_the_host_moves_on_or_is_up() {
        let stored = Trouble::new(&report("1 install failed\nold"), "", NOW);
        let wanted = |heard: Heard, is_up, seconds| {
            let bootstrap = Bootstrap {
                fresh: heard.trouble().map(|report| Trouble::new(report, "", NOW)),
                stored: Some(stored.clone()),
                heard,
            };
            let wanted = bootstrap.wanted(is_up, NOW + SignedDuration::from_secs(seconds));
            wanted.map(|trouble| trouble.error.clone())
        };
        let heard = |text| Heard::Report(report(text));
        let [old, new] = ["old", "new"].map(|error| Some(error.to_string()));
        assert_eq!(wanted(heard("1 install failed\nnew"), false, 19), old);
        assert_eq!(wanted(heard("1 install failed\nnew"), false, 20), new);
        assert_eq!(wanted(heard("1 preflight failed\nnew"), false, 0), new);
        assert_eq!(wanted(heard("1 enrol running"), false, 0), None);
        assert_eq!(wanted(Heard::Nothing, false, 999), old);
        assert_eq!(wanted(Heard::NotYet, true, 999), old);
        assert_eq!(wanted(Heard::Nothing, true, 0), None);
    }
}
