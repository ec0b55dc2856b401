//! The link to each host, from the controller's side: its Secret, and the actions that carry tasks and reports
//! through etcd. No I/O.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::bootstrap::one_line;
use super::{MachineGroup, MachineState, mailbox};
use crate::api::capi::Machine;
use crate::api::{names, reading};
use crate::engine::action::BackoffScope;
use crate::engine::rotation::secret_value;
use crate::engine::{Action, EtcdState, Operation, Secrets, Stage};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::link::{self, Files, Outcome, Report, SealError, SealedTask, Trust, Verb};
use crate::etcd::member::Change;
use crate::etcd::probe::Probe;
use crate::objects::{self, Handle};
use crate::pki::Pair;
use crate::scrub::Scrubber;

const KEY: &str = "link";
const FORMAT: u32 = 1;
/// What the controller leaves under a host's key for tasks to have it report, followed by the time.
const CALL: &str = "report ";
/// How long a host has for its first report. One that has booted from an earlier release's user data never sends one.
const CALL_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// A Machine's link, as its Secret has it.
#[derive(Clone)]
pub struct Link {
    secret: Handle,
    is_owned_by_machine: bool,
    stored: Stored,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    /// The version of this stored form.
    format: u32,
    /// The mailbox's client certificate and its key, which sign tasks. No host ever had them.
    signer_certificate: String,
    signer_key: String,
    /// The mailbox's server certificate, whose key vouches for the host's.
    mailbox_certificate: String,
    /// The host's public key, from its first report.
    host_key: Option<ByteString>,
    /// The host's last signing request.
    request: Option<ByteString>,
    /// The highest sequence number that was given out or reported.
    sequence: u32,
    task: Option<Task>,
}

/// The last task. It is stored before it is sent, and sent again until the host has reported its end.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub verb: Verb,
    pub update: PreparedUpdate,
    /// When the task was made or, once it has ended, when that was heard.
    pub at: Timestamp,
    sealed: SealedTask,
    pub outcome: Option<Outcome>,
    /// The host's error, without secrets.
    pub error: String,
}

/// What the controller keeps of an update while the host prepares and applies it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreparedUpdate {
    /// The fingerprint of all that the host is to have.
    pub target: String,
    /// The merge patches that record the update on the Machine, and on its bootstrap data or config.
    pub machine_patch: Value,
    pub bootstrap_patch: Value,
    /// The values in the update that no error may quote.
    pub secrets: Vec<String>,
}

/// Quorate's keys in the etcd that the hosts use, with a voter that takes writes.
pub struct LinkKeys {
    voter: Endpoint,
    keys: Vec<(String, String)>,
}

impl LinkKeys {
    /// Returns the keys, if a quorum has confirmed them and no alarm would refuse a task.
    pub fn of(probe: &Probe) -> Option<Self> {
        let (voter, report) = probe.request.preferred_voter(&probe.results)?;
        let keys = probe.member_list.as_ref()?.keys.iter();
        let is_links = |key: &str| key.starts_with(link::TASKS) || key.starts_with(link::REPORTS);
        report.alarms.is_empty().then(|| Self {
            voter: voter.clone(),
            keys: keys.filter(|(key, _)| is_links(key)).cloned().collect(),
        })
    }

    fn get(&self, prefix: &str, machine: &str) -> Option<&str> {
        let mut keys = self.keys.iter();
        let (_, value) = keys.find(|(key, _)| key.strip_prefix(prefix) == Some(machine))?;
        Some(value)
    }

    pub(super) fn send(&self, machine: &str, text: String) -> Operation {
        let key = format!("{}{machine}", link::TASKS);
        Operation::Etcd(self.voter.clone(), Change::Put { key, value: text })
    }

    /// The task's key goes first, since a host reports for as long as that exists.
    fn clear(&self, machine: &str) -> [Operation; 2] {
        [link::TASKS, link::REPORTS].map(|prefix| {
            let key = format!("{prefix}{machine}");
            Operation::Etcd(self.voter.clone(), Change::Delete { key })
        })
    }
}

fn secret_of<'a>(secrets: &'a Secrets, machine: &Machine) -> Option<&'a Secret> {
    secrets.ours_named(&names::link_secret(machine.bootstrap_name()?))
}

impl Link {
    pub(super) fn of(secrets: &Secrets, machine: &Machine) -> Option<Self> {
        let secret = secret_of(secrets, machine)?;
        let stored: Stored = reading::from_str(&objects::text(secret, KEY)).ok()?;
        (stored.format == FORMAT).then(|| Self {
            secret: Handle::of(secret),
            is_owned_by_machine: objects::is_owned_by(secret, machine),
            stored,
        })
    }

    /// Whether the host has reported, so that it can be sent tasks.
    pub fn is_established(&self) -> bool {
        self.stored.host_key.is_some()
    }

    pub fn task(&self) -> Option<&Task> {
        self.stored.task.as_ref()
    }

    /// Whether the controller waits for a report.
    pub fn awaits_report(&self) -> bool {
        !self.is_established() || self.task().is_some_and(|task| task.outcome.is_none())
    }

    pub(super) fn signing_request(&self) -> Option<&[u8]> {
        Some(&self.stored.request.as_ref()?.0)
    }

    fn store(&self, change: impl FnOnce(&mut Stored)) -> Operation {
        let mut stored = self.stored.clone();
        change(&mut stored);
        let data = json!({KEY: secret_value(json!(stored).to_string())});
        Operation::Patch(self.secret.clone(), json!({"data": data}))
    }

    pub(super) fn forget_task(&self) -> Operation {
        self.store(|stored| stored.task = None)
    }

    /// Returns the operation that stores the next task, and the text to send after that.
    pub(super) fn begin_task(
        &self,
        machine: &str,
        (verb, files): (Verb, &Files),
        update: PreparedUpdate,
        now: Timestamp,
    ) -> Result<(Operation, String), SealError> {
        let stored = &self.stored;
        let signer = Pair {
            certificate: stored.signer_certificate.clone(),
            key: stored.signer_key.clone(),
        };
        let sequence = stored.sequence.saturating_add(1);
        let task = link::Task {
            machine,
            sequence,
            verb,
            files,
        };
        let sealed = task.seal(&signer, stored.host_key.as_ref().map_or(&[], |key| &key.0))?;
        let text = sealed.text.clone();
        // While a host tries again, its last error still stands.
        let retried = self
            .task()
            .filter(|last| last.update.target == update.target);
        let error = retried.map(|last| last.error.clone()).unwrap_or_default();
        let store = self.store(|stored| {
            stored.sequence = sequence;
            stored.task = Some(Task {
                verb,
                update,
                at: now,
                sealed,
                outcome: None,
                error,
            });
        });
        Ok((store, text))
    }

    fn report(&self, keys: &LinkKeys, machine: &str) -> Option<Report> {
        let trust = match &self.stored.host_key {
            Some(key) => Trust::HostKey(&key.0),
            None => Trust::Mailbox(&self.stored.mailbox_certificate),
        };
        Report::open(keys.get(link::REPORTS, machine)?, machine, trust)
    }
}

/// Returns the operation that keeps what the link needs of a mailbox's credentials, unless that has been done.
pub(super) fn open(etcd: &EtcdState, machine: &Machine, mailbox: &Secret) -> Option<Operation> {
    if secret_of(&etcd.secrets, machine).is_some() {
        return None;
    }
    let credentials = mailbox::from_secret(mailbox);
    let stored = Stored {
        format: FORMAT,
        signer_certificate: credentials.client.certificate,
        signer_key: credentials.client.key,
        mailbox_certificate: credentials.server.certificate,
        host_key: None,
        request: None,
        sequence: 0,
        task: None,
    };
    Some(Operation::CreateSecret(Box::new(objects::secret(
        names::link_secret(machine.bootstrap_name()?),
        etcd.owner.labels.clone(),
        objects::reference(machine, false),
        &[(KEY, &json!(stored).to_string())],
    ))))
}

/// Returns the next action for each link.
pub(super) fn actions(group: &MachineGroup, now: Timestamp) -> Vec<(Stage, Action)> {
    let mut actions = Vec::new();
    for (state, host) in group.hosts().filter(|(state, _)| !state.is_guest) {
        let Some(link) = &state.link else {
            continue;
        };
        let exchange = group.link_keys.as_ref().and_then(|keys| match link.task() {
            _ if !link.is_established() && host.stays() => establish(link, keys, &host.name, now),
            Some(task) if task.outcome.is_none() => follow_task(link, task, state, keys, now),
            _ => clear(keys, &host.name),
        });
        let Some(action) = exchange.or_else(|| give_to_machine(link, &state.parts.machine)) else {
            continue;
        };
        let action = action.with_backoff(BackoffScope::Description);
        // The planner waits for a task's end. Nothing waits for the rest.
        actions.push(match link.task() {
            Some(_) => (Stage::Observations, action),
            None => (Stage::Housekeeping, action.in_background()),
        });
    }
    actions
}

/// A restore of the management cluster drops the owner, without which the Secret would outlast its Machine.
fn give_to_machine(link: &Link, machine: &Machine) -> Option<Action> {
    let patch = json!({"metadata": {"ownerReferences": [objects::reference(machine, false)]}});
    let note = format!(
        "Give Secret {} to its Machine",
        link.secret.object.name_any()
    );
    (!link.is_owned_by_machine).then(|| Action::patch("HandOver", link.secret.clone(), patch, note))
}

fn call_time(keys: &LinkKeys, machine: &str) -> Option<Timestamp> {
    reading::time(keys.get(link::TASKS, machine)?.strip_prefix(CALL)?)
}

/// Asks for the host's first report, and stores the key in it.
fn establish(link: &Link, keys: &LinkKeys, machine: &str, now: Timestamp) -> Option<Action> {
    let (description, operations) = if let Some(report) = link.report(keys, machine) {
        let mut operations = vec![link.store(|stored| {
            stored.host_key = Some(report.host_key);
            stored.request = report.request;
            stored.sequence = report.sequence;
        })];
        operations.extend(keys.clear(machine));
        (
            format!("Store the key of the link to {machine}"),
            operations,
        )
    } else if let Some(called) = call_time(keys, machine) {
        if now < called + CALL_TIMEOUT {
            return None;
        }
        let mut operations = Vec::from(keys.clear(machine));
        operations.push(Operation::Delete(link.secret.clone()));
        (format!("Do without a link to {machine}"), operations)
    } else {
        let call = keys.send(machine, format!("{CALL}{now}"));
        (format!("Ask {machine} for the key of its link"), vec![call])
    };
    Some(Action::of_all("Link", description, Ok(operations)))
}

/// Keeps a task in etcd until the host has reported its end, and then stores that.
fn follow_task(
    link: &Link,
    task: &Task,
    state: &MachineState,
    keys: &LinkKeys,
    now: Timestamp,
) -> Option<Action> {
    let machine = &state.name();
    let report = link.report(keys, machine);
    let ended = report.as_ref().and_then(|report| {
        // That happens after a restore of the management cluster, which takes the Secret back in time.
        if report.sequence >= link.stored.sequence && !report.is_about(&task.sealed) {
            return Some((Outcome::Failed, "the host has had a later task".into()));
        }
        report.outcome_of(&task.sealed)
    });
    let (Some(report), Some((outcome, error))) = (report, ended) else {
        let is_sent = keys.get(link::TASKS, machine) == Some(&task.sealed.text);
        let send = keys.send(machine, task.sealed.text.clone());
        return (!is_sent).then(|| Action::new("Link", format!("Send {machine} its task"), send));
    };
    let user_data = state.parts.data().map(|data| objects::text(data, "value"));
    let error = Scrubber::new(task.update.secrets.clone(), "").scrub(&error);
    let error = Scrubber::for_status(&user_data.unwrap_or_default()).scrub(&error);
    let mut operations = vec![link.store(|stored| {
        stored.sequence = stored.sequence.max(report.sequence);
        stored.request = report.request;
        stored.task = Some(Task {
            at: now,
            sealed: SealedTask::default(),
            outcome: Some(outcome),
            error: one_line(&error),
            ..task.clone()
        });
    })];
    operations.extend(keys.clear(machine));
    let description = format!("Store the report of {machine}");
    Some(Action::of_all("Link", description, Ok(operations)))
}

fn clear(keys: &LinkKeys, machine: &str) -> Option<Action> {
    keys.get(link::TASKS, machine)
        .or(keys.get(link::REPORTS, machine))?;
    let description = format!("Delete the link's keys of {machine} from etcd");
    Some(Action::of_all(
        "Forget",
        description,
        Ok(keys.clear(machine).into()),
    ))
}

/// Deletes the keys of a Machine that is gone. `clients` are the Machines of other owners that use this etcd.
pub fn clear_stale(group: &MachineGroup, clients: &[Machine]) -> Option<Action> {
    let keys = group
        .link_keys
        .as_ref()
        .filter(|_| group.etcd.has_members())?;
    let mut machines = keys
        .keys
        .iter()
        .filter_map(|(key, _)| (key.strip_prefix(link::TASKS)).or(key.strip_prefix(link::REPORTS)));
    let is_gone = |name: &&str| {
        group.machine(name).is_none() && clients.iter().all(|client| client.name_any() != *name)
    };
    clear(keys, machines.find(is_gone)?).map(Action::in_background)
}

/// Returns when the hosts that have yet to report are given up on.
pub(super) fn deadlines(group: &MachineGroup) -> impl Iterator<Item = Timestamp> {
    let hosts = group.hosts();
    hosts.filter_map(|(_, host)| {
        Some(call_time(group.link_keys.as_ref()?, &host.name)? + CALL_TIMEOUT)
    })
}
