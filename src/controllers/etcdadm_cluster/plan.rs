//! The next step for an EtcdadmCluster: its own bookkeeping first, then whatever the membership planner says.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::observe::{Observed, oldest_version};
use super::record::{Proposal, Record};
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::api::{capi, version};
use crate::etcd::enrolment::Enrolment;
use crate::etcd::member::FormationMark;
use crate::etcd::survey::Sighting;
use crate::membership::{self, Formation};
use crate::{machines, objects};

pub struct Plan {
    /// Each is safe by itself, and the first is the one to take unless it has just failed.
    pub steps: Vec<Step>,
    /// Where membership stands, whether or not bookkeeping comes first; or why it must not be touched.
    pub membership: Result<membership::Plan, Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Give the EtcdadmCluster its finalizer, its Cluster's label and its Cluster as an owner.
    Claim,
    Record(Record),
    /// Put a lost record together from what a quorum of members says.
    Recover(Record),
    CreateCa(ClusterSecret),
    OwnTemplate,
    OwnSecret(String),
    Hold(String),
    Sweep(String),
    /// Store a host's key and address on its Machine. Only these are ever signed for.
    Accept(String, Enrolment),
    CloseMailbox(String),
    LabelReady(String),
    Publish(ClusterSecret),
    Membership(membership::Step),
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    if observed.has_history() && !observed.is_committed() {
        let message = format!(
            "This etcd has formed, but Secret {} does not say so, and no quorum of members that Quorate enrolled is there \
             to ask. Nothing is changed and no new cluster is formed. Restore the Secret, or bring the hosts back.",
            observed.secrets.name(ClusterSecret::Record)
        );
        return Plan {
            steps: recover(observed).map(Step::Recover).into_iter().collect(),
            membership: Err(Cause::new(Severity::Error, "RecordMissing", message)),
        };
    }
    let membership = membership::plan(&observed.membership, now);
    let change = match &membership {
        membership::Plan::Step(membership::Step::Create { .. }) if leftover(observed).is_some() => None,
        membership::Plan::Step(step) => Some(Step::Membership(step.clone())),
        _ => None,
    };
    let steps = match set_up(observed) {
        Some(step) => vec![step],
        None => [own(observed), leftover(observed), enrol(observed), publish(observed).map(Step::Publish), change]
            .into_iter()
            .flatten()
            .collect(),
    };
    Plan { steps, membership: Ok(membership) }
}

fn recover(observed: &Observed) -> Option<Record> {
    observed.membership.members.as_ref()?;
    let (_, report) = observed.survey.spokesman(&observed.sightings)?;
    let FormationMark::Holds(id) = &report.formation else { return None };
    let mut record = Record::new(oldest_version(&observed.sightings)?.to_string());
    record.proposal = Some(Proposal { id: id.clone(), founders: Vec::new() });
    record.cluster_id = Some(report.cluster_id);
    Some(record)
}

fn set_up(observed: &Observed) -> Option<Step> {
    let Observed { object, cluster, secrets, .. } = observed;
    let labelled = object.labels().get(names::CLUSTER_NAME_LABEL) == cluster.metadata.name.as_ref();
    if !(labelled
        && objects::is_owned_by(object, cluster)
        && object.finalizers().iter().any(|name| name == names::FINALIZER))
    {
        return Some(Step::Claim);
    }

    // The record follows a version that the spec names, so that taking the name out again changes nothing.
    let vetted = !observed.is_committed() || oldest_version(&observed.sightings).is_some();
    let usable = observed.wish.as_ref().ok().filter(|_| vetted && observed.template.is_ok());
    let wanted = usable.map(|wish| wish.settings.version.to_string());
    let Some(record) = &observed.record else {
        return Some(Step::Record(Record::new(wanted.unwrap_or_else(|| version::DEFAULT.into()))));
    };
    if let Some(etcd_version) = wanted.filter(|wanted| *wanted != record.etcd_version) {
        let mut record = record.clone();
        record.etcd_version = etcd_version;
        return Some(Step::Record(record));
    }

    // Rule 7. No certificate is signed before there is a proposal.
    let missing = [ClusterSecret::Ca, ClusterSecret::PeerCa].into_iter().find(|which| secrets.get(*which).is_none());
    missing.filter(|_| observed.membership.formation == Formation::None).map(Step::CreateCa)
}

/// Owner references decide what `clusterctl move` carries and what is deleted with the cluster.
fn own(observed: &Observed) -> Option<Step> {
    let object = &observed.object;
    let machines = observed.sites.iter().map(|site| &site.parts.machine);
    let loose = machines
        .filter(|machine| !capi::is_deleting(*machine))
        .find(|machine| !machines::is_held(machine) || !objects::is_owned_by(*machine, object));
    let secret = observed.secrets.ours.iter().find(|secret| secret.owner_references().is_empty());
    let template =
        observed.template.as_ref().ok().filter(|found| !objects::is_owned_by(&found.object, &observed.cluster));
    (loose.map(|machine| Step::Hold(machine.name_any())))
        .or_else(|| secret.map(|secret| Step::OwnSecret(secret.name_any())))
        .or_else(|| template.map(|_| Step::OwnTemplate))
}

fn leftover(observed: &Observed) -> Option<Step> {
    observed.leftovers.iter().find(|config| !capi::is_deleting(*config)).map(|config| Step::Sweep(config.name_any()))
}

fn enrol(observed: &Observed) -> Option<Step> {
    let mut sites = observed.sites.iter().zip(&observed.membership.hosts).zip(&observed.sightings);
    sites.find_map(|((site, host), sighting)| {
        let machine = &site.parts.machine;
        let has_mailbox = machine.config_name().and_then(|config| observed.secrets.mailbox(config)).is_some();
        let healthy = observed.is_committed()
            && observed.membership.member_of(host).is_some_and(|member| observed.membership.is_healthy(member));
        match (&site.offer, sighting) {
            _ if !host.stays() => None,
            (Some(Ok((_, enrolment))), _) if site.enrolled().is_none() => {
                Some(Step::Accept(site.name(), enrolment.clone()))
            }
            (_, Sighting::Member(report, _))
                if has_mailbox
                    && observed.membership.member_of(host).is_some_and(|member| member.id == report.member_id) =>
            {
                Some(Step::CloseMailbox(site.name()))
            }
            _ if healthy && !machine.labels().contains_key(names::ETCD_READY_LABEL) => {
                Some(Step::LabelReady(site.name()))
            }
            _ => None,
        }
    })
}

/// The first Secret for the control plane that is missing or out of date. There are none before the commit.
pub fn publish(observed: &Observed) -> Option<ClusterSecret> {
    if observed.client_urls().is_some_and(|urls| Some(urls) != observed.secrets.endpoints()) {
        return Some(ClusterSecret::Init);
    }
    let missing = [ClusterSecret::CaCertificate, ClusterSecret::ApiServerClient]
        .into_iter()
        .find(|which| observed.secrets.get(*which).is_none());
    missing.filter(|_| observed.is_committed() && observed.ca.is_ok())
}

impl Step {
    /// The step's kind in one word: the reason of its event.
    pub fn reason(&self) -> &'static str {
        use membership::Step as Change;
        match self {
            Self::Claim => "Claim",
            Self::Record(_) => "Record",
            Self::Recover(_) => "RecoverRecord",
            Self::CreateCa(_) => "CreateCA",
            Self::OwnTemplate | Self::OwnSecret(_) | Self::Hold(_) => "Own",
            Self::Sweep(_) => "Sweep",
            Self::Accept(..) => "AcceptHost",
            Self::CloseMailbox(_) => "CloseMailbox",
            Self::LabelReady(_) => "LabelMachine",
            Self::Publish(_) => "Publish",
            Self::Membership(Change::Create { .. }) => "CreateMachine",
            Self::Membership(Change::Propose { .. }) => "ProposeCluster",
            Self::Membership(Change::Found { .. } | Change::Join { .. }) => "EnrolHost",
            Self::Membership(Change::Commit) => "CommitCluster",
            Self::Membership(Change::Withdraw) => "WithdrawProposal",
            Self::Membership(Change::AddLearner { .. }) => "AddLearner",
            Self::Membership(Change::Promote { .. }) => "PromoteLearner",
            Self::Membership(Change::MoveLeader { .. }) => "MoveLeader",
            Self::Membership(Change::RemoveMember { .. }) => "RemoveMember",
            Self::Membership(Change::Delete { .. }) => "DeleteMachine",
            Self::Membership(Change::Release { .. }) => "ReleaseMachine",
        }
    }

    /// Whether a user would want an event for it.
    pub fn is_notable(&self) -> bool {
        matches!(self, Self::Recover(_) | Self::CreateCa(_) | Self::Accept(..) | Self::Publish(_) | Self::Membership(_))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim => write!(f, "Tie the EtcdadmCluster to its Cluster"),
            Self::Record(record) => write!(f, "Record etcd version {}", record.etcd_version),
            Self::Recover(_) => write!(f, "Recover the record from the members"),
            Self::CreateCa(ClusterSecret::PeerCa) => write!(f, "Create the peer CA"),
            Self::CreateCa(_) => write!(f, "Create the CA"),
            Self::OwnTemplate => write!(f, "Make the Cluster an owner of the machine template"),
            Self::OwnSecret(name) => write!(f, "Own Secret {name}"),
            Self::Hold(name) => write!(f, "Own Machine {name}"),
            Self::Sweep(name) => write!(f, "Delete the unfinished Machine {name}"),
            Self::Accept(name, enrolment) => write!(f, "Accept the key of {name} at {}", enrolment.address),
            Self::CloseMailbox(name) => write!(f, "Delete the one-time credentials of {name}"),
            Self::LabelReady(name) => write!(f, "Label {name} as ready"),
            Self::Publish(ClusterSecret::Init) => write!(f, "Publish the endpoints"),
            Self::Publish(ClusterSecret::CaCertificate) => write!(f, "Publish the CA certificate"),
            Self::Publish(_) => write!(f, "Publish the API server's client certificate"),
            Self::Membership(step) => step.fmt(f),
        }
    }
}
