//! What a pass can do.

use std::fmt;

use serde_json::Value;

use super::record::Record;
use crate::api::names::ClusterSecret;
use crate::etcd::member::Alarm;
use crate::membership;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Edit(Edit),
    Record(Record),
    /// Put a lost record together from what a quorum of members says.
    Recover(Record),
    CreateCa(ClusterSecret),
    /// Make the one CA of an adopted cluster its peer CA as well.
    ShareCa,
    /// Give an adopted cluster a formation id.
    Mark,
    Sweep(String),
    CloseMailbox(String),
    Publish(ClusterSecret),
    Disarm(Alarm),
    /// Delete a follower's report, by its key.
    Forget(String),
    /// Delete a control-plane Machine that knows no member.
    ReplaceClient(String),
    Membership(membership::Step),
}

/// A merge patch that holds only if its subject is still as it was observed.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub purpose: Purpose,
    pub subject: Subject,
    pub patch: Value,
    /// What it does, as a sentence.
    pub note: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    EtcdadmCluster,
    Template,
    Secret(String),
    /// These four go by the etcd Machine's name.
    Machine(String),
    MachineStatus(String),
    Config(String),
    Infrastructure(String),
    ControlPlane,
    Client(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Claim,
    Own,
    /// Store a host's key and address on its Machine. Only these are ever signed for.
    AcceptHost,
    AdoptMachine,
    NoteHealth,
    Inherit,
    ReportMachine,
    NoteClient,
    SetEndpoints,
    RenewControlPlane,
    EndUpgrade,
}

impl Step {
    pub fn edit(purpose: Purpose, subject: Subject, patch: Value, note: impl Into<String>) -> Self {
        Self::Edit(Edit { purpose, subject, patch, note: note.into() })
    }

    /// The step's kind in one word: the reason of its event.
    pub fn reason(&self) -> &'static str {
        use membership::Step as Change;
        match self {
            Self::Edit(Edit { purpose, .. }) => match purpose {
                Purpose::Claim => "Claim",
                Purpose::Own => "Own",
                Purpose::AcceptHost => "AcceptHost",
                Purpose::AdoptMachine => "AdoptMachine",
                Purpose::NoteHealth => "NoteHealth",
                Purpose::Inherit => "Inherit",
                Purpose::ReportMachine => "ReportMachine",
                Purpose::NoteClient => "NoteClient",
                Purpose::SetEndpoints => "SetEndpoints",
                Purpose::RenewControlPlane => "RenewControlPlane",
                Purpose::EndUpgrade => "EndUpgrade",
            },
            Self::Record(_) => "Record",
            Self::Recover(_) => "RecoverRecord",
            Self::CreateCa(_) | Self::ShareCa => "CreateCA",
            Self::Mark => "AdoptCluster",
            Self::Sweep(_) => "Sweep",
            Self::CloseMailbox(_) => "CloseMailbox",
            Self::Publish(_) => "Publish",
            Self::Disarm(_) => "DisarmAlarm",
            Self::Forget(_) => "Forget",
            Self::ReplaceClient(_) => "ReplaceControlPlaneMachine",
            Self::Membership(Change::Create { .. }) => "CreateMachine",
            Self::Membership(Change::Propose { .. }) => "ProposeCluster",
            Self::Membership(Change::Found { .. } | Change::Join { .. }) => "EnrolHost",
            Self::Membership(Change::Commit) => "CommitCluster",
            Self::Membership(Change::Withdraw) => "WithdrawProposal",
            Self::Membership(Change::AddLearner { .. }) => "AddLearner",
            Self::Membership(Change::Promote { .. }) => "PromoteLearner",
            Self::Membership(Change::MoveLeader { .. }) => "MoveLeader",
            Self::Membership(Change::Drain { .. }) => "DrainMember",
            Self::Membership(Change::RemoveMember { .. }) => "RemoveMember",
            Self::Membership(Change::Delete { .. }) => "DeleteMachine",
            Self::Membership(Change::Heal(_)) => "ReplaceFailedMachine",
            Self::Membership(Change::Release { .. }) => "ReleaseMachine",
        }
    }

    /// Whether a user would want an event for it.
    pub fn is_notable(&self) -> bool {
        use Purpose::*;
        match self {
            Self::Edit(edit) => matches!(edit.purpose, AcceptHost | AdoptMachine | SetEndpoints | RenewControlPlane),
            Self::Record(_) | Self::Sweep(_) | Self::CloseMailbox(_) | Self::Forget(_) => false,
            Self::Publish(which) => *which != ClusterSecret::Follower,
            _ => true,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edit(edit) => f.write_str(&edit.note),
            Self::Record(record) => write!(f, "Record etcd version {}", record.etcd_version),
            Self::Recover(_) => write!(f, "Write the record from what the members say"),
            Self::CreateCa(ClusterSecret::PeerCa) => write!(f, "Create the peer CA"),
            Self::CreateCa(_) => write!(f, "Create the CA"),
            Self::ShareCa => write!(f, "Use the CA for peers too, as the running members do"),
            Self::Mark => write!(f, "Give the running cluster a formation id"),
            Self::Sweep(name) => write!(f, "Delete the unfinished Machine {name}"),
            Self::CloseMailbox(name) => write!(f, "Delete the one-time credentials of {name}"),
            Self::Publish(ClusterSecret::Init) => write!(f, "Publish the endpoints"),
            Self::Publish(ClusterSecret::Follower) => write!(f, "Publish the follower's script"),
            Self::Publish(ClusterSecret::CaCertificate) => write!(f, "Publish the CA certificate"),
            Self::Publish(_) => write!(f, "Publish the API server's client certificate"),
            Self::Disarm(alarm) => {
                write!(f, "Disarm the {} alarm of member {:x}, which has left", alarm.name, alarm.member_id)
            }
            Self::Forget(key) => write!(f, "Delete key {key}"),
            Self::ReplaceClient(name) => write!(f, "Delete control-plane Machine {name}, which knows no member"),
            Self::Membership(step) => step.fmt(f),
        }
    }
}
