//! The link's protocol, without its I/O: the tasks that the controller leaves in etcd for a host, and the host's
//! reports. `bootstrap/link.sh` is the other side.
//!
//! Any client of etcd can read and write these keys. So both are signed, and whatever may be secret is encrypted.

#[cfg(test)]
pub(crate) mod tests;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::pki::{self, Pair, PkiError};

const PROTOCOL: &str = "1";
pub const TASKS: &str = "/quorate/tasks/";
pub const REPORTS: &str = "/quorate/reports/";
/// Every probe reads the tasks of up to 18 hosts, and an answer of etcd may have 4 MiB.
pub const MAX_TASK_BYTES: usize = 200 << 10;

/// Returns the script that runs the link on a Machine's host. A Machine's name needs no quoting.
pub fn script(machine: &str) -> String {
    format!(
        "machine={machine}\n{}",
        include_str!("../../bootstrap/link.sh")
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    /// Fetch and check all that an update needs.
    Prepare,
    /// Put the prepared update into effect.
    Apply,
}

/// How a task has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// The task has changed nothing that runs.
    Failed,
    RolledBack,
}

#[derive(Debug, thiserror::Error)]
pub enum SealError {
    #[error(transparent)]
    Pki(#[from] PkiError),
    #[error("the host's task would be {0} bytes, and the limit is {MAX_TASK_BYTES}")]
    TooLarge(usize),
}

/// The files that a task brings, by name. One is `task.sh`, which the host runs.
pub type Files = Vec<(String, Vec<u8>)>;

pub struct Task<'a> {
    pub machine: &'a str,
    /// A host takes a task only if this is higher than that of any that it has taken.
    pub sequence: u32,
    pub verb: Verb,
    pub files: &'a Files,
}

/// A task as it lies in etcd, with the password of its files and of the host's error.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SealedTask {
    pub text: String,
    password: String,
}

impl Task<'_> {
    /// Encrypts the task for the host's key, and signs it with the client's key of the Machine's mailbox.
    pub fn seal(&self, signer: &Pair, host_key: &[u8]) -> Result<SealedTask, SealError> {
        let envelopes = pki::envelopes();
        let password = hex::encode(pki::random::<32>());
        let mut files = String::new();
        for (name, content) in self.files {
            files += &format!("{name} {}\n", BASE64_STANDARD.encode(content));
        }
        let mut text = format!(
            "protocol {PROTOCOL}\nmachine {}\nsequence {}\nverb {}\n",
            self.machine, self.sequence, self.verb
        );
        text += &line("certificate", signer.certificate.as_bytes());
        text += &line("password", &envelopes.wrap(host_key, &password)?);
        text += &line("files", &envelopes.encrypt(&password, files.into())?);
        text += &line("signature", &envelopes.sign(&signer.key, text.as_bytes())?);
        match text.len() {
            bytes if bytes > MAX_TASK_BYTES => Err(SealError::TooLarge(bytes)),
            _ => Ok(SealedTask { text, password }),
        }
    }
}

fn line(name: &str, value: &[u8]) -> String {
    format!("{name} {}\n", BASE64_STANDARD.encode(value))
}

/// Returns the name by which a host's report refers to a task.
pub fn digest_of(task: &str) -> String {
    hex::encode(digest(&SHA256, task.as_bytes()))
}

/// What tells a host's reports from forged ones.
pub enum Trust<'a> {
    /// The server certificate of the Machine's mailbox, whose key has signed the host's own.
    Mailbox(&'a str),
    HostKey(&'a [u8]),
}

/// A host's report, whose signature has been checked.
pub struct Report {
    pub host_key: ByteString,
    /// The sequence number of the last task that the host has taken, or 0.
    pub sequence: u32,
    /// A signing request for the key that the host's member is to have next.
    pub request: Option<ByteString>,
    task_digest: String,
    outcome: Option<Outcome>,
    error: Vec<u8>,
}

impl Report {
    /// Reads a report, unless it is malformed, another Machine's or not signed by the host.
    pub fn open(text: &str, machine: &str, trust: Trust) -> Option<Self> {
        let envelopes = pki::envelopes();
        let (signed, signature) = text.rsplit_once("signature ")?;
        let signature = BASE64_STANDARD.decode(signature.trim()).ok()?;
        let word = |name: &str| {
            let mut lines = signed.lines();
            lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
        };
        let bytes = |name| BASE64_STANDARD.decode(word(name)?).ok();
        let host_key = bytes("key")?;
        let is_trusted = match trust {
            Trust::Mailbox(server) => envelopes.is_signed_for(server, &host_key, &bytes("proof")?),
            Trust::HostKey(known) => known == host_key,
        };
        if !is_trusted
            || !envelopes.is_signed_by(&host_key, signed.as_bytes(), &signature)
            || word("protocol")? != PROTOCOL
            || word("machine")? != machine
        {
            return None;
        }
        Some(Self {
            host_key: ByteString(host_key),
            sequence: word("sequence")?.parse().ok()?,
            request: bytes("csr").map(ByteString),
            task_digest: word("task").unwrap_or_default().into(),
            outcome: word("state").and_then(|state| state.parse().ok()),
            error: bytes("error").unwrap_or_default(),
        })
    }

    pub fn is_about(&self, task: &SealedTask) -> bool {
        self.task_digest == digest_of(&task.text)
    }

    /// Returns how the task has ended, if it has, and the host's error. That may hold secrets.
    pub fn outcome_of(&self, task: &SealedTask) -> Option<(Outcome, String)> {
        let outcome = self.outcome.filter(|_| self.is_about(task))?;
        let error = pki::envelopes().decrypt(&task.password, &self.error);
        let error = String::from_utf8_lossy(&error.unwrap_or_default()).into();
        Some((outcome, error))
    }
}
