//! All that the engine knows of one etcd cluster.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;

use super::action::required;
use super::maintenance::corruption::{self, DataFindings};
use super::maintenance::space::{self, Attempt};
use super::membership::{self, Formation, Host, Platform, Rollout};
use super::record::{self, Record, RestoreState};
use super::restore::Restores;
use super::upgrade::{self, Upgrade};
use super::{Action, EtcdCas, NotObserved, Operation, Secrets};
use crate::api::names::ClusterSecret;
use crate::api::network::{Addresses, client_url};
use crate::api::version::EtcdVersion;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::member::{Alarm, Change, Report};
use crate::etcd::probe::{Offer, Probe, ProbeResult, Target};
use crate::objects::Owner;

/// One look at an etcd cluster. A back end fills it in, and then calls [`EtcdState::assess`].
pub struct EtcdState {
    pub owner: Owner,
    pub cluster_name: String,
    pub secrets: Secrets,
    /// The owners of the record's and the CAs' Secrets.
    pub secret_owners: Vec<OwnerReference>,
    pub record: Option<Record>,
    pub cas: EtcdCas,
    /// The CAs that were made before this time are replaced once it has passed.
    pub rotate_cas_after: Option<Timestamp>,
    /// Until then, the last phase of a rotation waits to share its rollout with a step of the Kubernetes CAs' rotation.
    pub defers_dropping_cas_until: Option<Timestamp>,
    /// Whether anything but the record says that this etcd has held data (rule 3).
    pub has_held_data: bool,
    /// The planner's input. Its hosts, `details` and the probe's targets are in the same order;
    /// [`EtcdState::hosts`] gives them together.
    pub membership: membership::Observed,
    pub details: Vec<HostDetails>,
    pub probe: Probe,
    pub findings: DataFindings,
    /// Whether only an alarm is reason enough to defragment, as while a snapshot is being sent.
    pub defers_defragmentation: bool,
    /// The versions that the voters run.
    pub versions: Vec<EtcdVersion>,
    /// The version that the spec asks for, if the spec can be read.
    pub wanted_version: Option<EtcdVersion>,
    /// The version that applies because the spec names none, for hosts that install the first etcd
    /// they have which is this version or a later patch.
    pub default_version: Option<EtcdVersion>,
    /// Whether new hosts can be made from the spec.
    pub spec_is_usable: bool,
    /// The path of the spec's field for etcd's quota, for messages.
    pub quota_field: &'static str,
    pub upgrade: Upgrade,
    pub restores: Restores,
    pub clients: Clients,
    pub observed_at: Timestamp,
}

/// What the engine knows of a host beyond what the planner is told.
#[derive(Clone, Default)]
pub struct HostDetails {
    /// The address at which clients reach the host's member.
    pub address: Option<IpAddr>,
    /// Whether the host has been seen to run a healthy member of this cluster.
    pub has_served: bool,
    /// Whether another controller set the host up.
    pub is_foreign: bool,
    /// The addresses of a foreign host that has yet to be tied to its member.
    pub unadopted_addresses: Option<Addresses>,
    /// The version that the host's member runs, even while that is down.
    pub version: Option<EtcdVersion>,
    /// The version that the host was told to install. It may have taken a later patch release.
    pub given_version: Option<EtcdVersion>,
    /// The quota that the host's member was given.
    pub quota_bytes: Option<u64>,
    pub defragmentation: Option<Attempt>,
    /// Whether `HostNote::WrongData` is stored.
    pub is_noted_as_wrong: bool,
    /// Whether `HostNote::NeedsRemediation` is stored.
    pub is_noted_for_remediation: bool,
    /// When the host's certificates expire, as far as the back end knows.
    pub certificate_expiry: Option<Timestamp>,
    /// Whether the member may run with the CAs of an earlier phase of their rotation.
    pub has_old_cas: bool,
    pub survivor_data: SurvivorData,
}

/// How a host's data can be had while its member does not answer.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SurvivorData {
    #[default]
    Impossible,
    /// A host that is up offers its data, a while after it has started without a quorum.
    Offer,
    /// The host's volume can be read at any time.
    Volume,
}

/// How far etcd's clients have followed its changes.
pub struct Clients {
    /// The clients that may have the CAs of an earlier phase of a rotation, once that is known.
    pub with_old_cas: Option<Vec<String>>,
    /// Whether all use the cluster that the last restore made.
    pub have_switched: bool,
    /// The ids of the members that any endpoint follower may have on its list, removed or not.
    pub followed_members: BTreeSet<u64>,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            with_old_cas: Some(Vec::new()),
            have_switched: true,
            followed_members: BTreeSet::new(),
        }
    }
}

/// Everything about one host.
#[derive(Clone, Copy)]
pub struct HostState<'a> {
    pub host: &'a Host,
    pub details: &'a HostDetails,
    /// Where the host was probed.
    pub target: &'a Target,
    pub probed: &'a ProbeResult,
    /// The data that the host offers for want of a quorum.
    pub offer: Option<&'a Offer>,
}

impl<'a> HostState<'a> {
    pub fn name(self) -> &'a str {
        &self.host.name
    }

    /// Returns what the member at the host's address has said, whichever cluster it belongs to.
    pub fn report(self) -> Option<&'a Report> {
        match self.probed {
            ProbeResult::Member(report, _) => Some(report),
            _ => None,
        }
    }

    /// Returns where the host's member has answered, or else where it should.
    pub fn endpoint(self) -> Result<Endpoint, NotObserved> {
        let answered_at = self.report().map(|report| report.address);
        let endpoints = &self.target.members;
        let answered = endpoints
            .iter()
            .find(|endpoint| Some(endpoint.address) == answered_at);
        required(
            answered.or(endpoints.first()).cloned(),
            "the address of a member",
        )
    }

    /// Returns the quota in force. etcd reports it only from 3.6 on.
    pub fn quota_bytes(self) -> Option<u64> {
        self.report()
            .and_then(|report| report.quota_bytes)
            .or(self.details.quota_bytes)
    }
}

impl EtcdState {
    /// Tells the planner what no single host shows: whose data is wrong, and who defragments.
    pub fn assess(&mut self) {
        corruption::flag_wrong_data(self);
        // A restore is the cure for wrong data, and must not be held back by it.
        if self.restore().is_none() {
            self.membership.data = corruption::data_state(self);
            space::flag_defragmenting(self);
        }
    }

    /// Notes what an upgrade waits for, and holds the rollout meanwhile.
    pub fn set_upgrade(&mut self, upgrade: Upgrade) {
        self.upgrade = upgrade;
        let is_held = upgrade::hold(self).is_some();
        self.membership.rollout = if is_held {
            Rollout::Held
        } else {
            Rollout::Allowed
        };
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostState<'_>> {
        self.membership
            .hosts
            .iter()
            .enumerate()
            .map(|(index, host)| HostState {
                host,
                details: &self.details[index],
                target: &self.probe.request.targets[index],
                probed: &self.probe.results[index],
                offer: self.probe.offers.get(&index),
            })
    }

    pub fn host(&self, name: &str) -> Option<HostState<'_>> {
        self.hosts().find(|host| host.name() == name)
    }

    /// Returns the voters' versions, unless all will do for the default version although they differ from it.
    pub fn versions_to_compare(&self) -> &[EtcdVersion] {
        let will_do = |default| {
            self.versions
                .iter()
                .all(|running| running.is_patch_from(default))
        };
        if self.default_version.as_ref().is_some_and(will_do) {
            return &[];
        }
        &self.versions
    }

    pub fn platform(&self) -> Platform {
        self.membership.platform
    }

    /// Whether the hosts run members. Those of a control plane with external etcd do not.
    pub fn has_members(&self) -> bool {
        self.membership.formation != Formation::ExternalEtcd
    }

    pub fn is_committed(&self) -> bool {
        matches!(self.membership.formation, Formation::Committed(_))
    }

    /// Whether this etcd has held data, and no record says which cluster it is.
    pub fn is_record_lost(&self) -> bool {
        self.has_members() && self.has_held_data && !self.is_committed()
    }

    /// Returns the id of the history that clients are to see.
    pub fn formation_id(&self) -> Option<&str> {
        if !self.is_committed() {
            return None;
        }
        Some(&self.record.as_ref()?.proposal.as_ref()?.id)
    }

    /// Returns the state of the restore that is under way.
    pub fn restore(&self) -> Option<&RestoreState> {
        self.record.as_ref()?.restore.as_ref()
    }

    /// Returns when the cluster last switched to restored data.
    pub fn restored_at(&self) -> Option<Timestamp> {
        Some(self.record.as_ref()?.restored.as_ref()?.at)
    }

    /// Returns the healthy voter to ask about the cluster, which is the leader if that answers.
    pub fn preferred_voter(&self) -> Option<(&Endpoint, &Report)> {
        self.probe.request.preferred_voter(&self.probe.results)
    }

    /// Returns the alarms in force, if a healthy voter can tell.
    pub fn alarms(&self) -> Option<&BTreeSet<Alarm>> {
        let (_, report) = self.preferred_voter()?;
        Some(&report.alarms)
    }

    /// Whether a healthy voter reports any alarm.
    pub fn has_alarms(&self) -> bool {
        self.alarms().is_some_and(|alarms| !alarms.is_empty())
    }

    pub fn has_corruption_alarm(&self) -> bool {
        self.alarms()
            .is_some_and(|alarms| alarms.iter().any(Alarm::is_corruption))
    }

    /// Whether a CORRUPT alarm names no member. It is a restore's fence, or all that etcd says of
    /// wrong data.
    pub fn has_unnamed_corruption_alarm(&self) -> bool {
        self.alarms()
            .is_some_and(|alarms| alarms.contains(&Alarm::fence()))
    }

    /// Returns the id and the address of each voter that stays, or of every voter while none does,
    /// in the order of their URLs. They are unknown before the commit and without a quorum.
    pub fn serving_voters(&self) -> Option<Vec<(u64, IpAddr)>> {
        if !self.is_committed() {
            return None;
        }
        let mut staying = Vec::new();
        let mut deleted = Vec::new();
        for HostState { host, details, .. } in self.hosts() {
            if let (Some(voter), Some(address)) = (self.membership.voter_of(host), details.address)
            {
                let list = if host.stays() {
                    &mut staying
                } else {
                    &mut deleted
                };
                list.push((voter.id, address));
            }
        }
        let mut voters = if staying.is_empty() { deleted } else { staying };
        voters.sort_by_cached_key(|(_, address)| client_url(*address));
        (!voters.is_empty()).then_some(voters)
    }

    /// Returns the operation that asks the cluster for a change.
    pub fn request(&self, change: Change) -> Result<Operation, NotObserved> {
        let (endpoint, _) = required(self.preferred_voter(), "a healthy voter")?;
        Ok(Operation::Etcd(endpoint.clone(), change))
    }

    /// Returns the operation that writes the Secret of the record or of a CA.
    pub fn write_secret(&self, which: ClusterSecret, data: &[(&str, &str)]) -> Operation {
        self.secrets
            .write(which, &self.owner.labels, &self.secret_owners, data)
    }

    pub fn write_record(&self, record: &Record) -> Operation {
        self.write_secret(ClusterSecret::Record, &[(record::KEY, &record.to_json())])
    }

    /// Returns the operation that stores the record with a change.
    pub fn amend_record(&self, change: impl FnOnce(&mut Record)) -> Result<Operation, NotObserved> {
        let mut record = required(self.record.clone(), "the record")?;
        change(&mut record);
        Ok(self.write_record(&record))
    }

    /// Returns the action that stores a change to the restore that is under way.
    pub fn amend_restore(&self, change: impl FnOnce(&mut RestoreState)) -> Action {
        let operation = self.amend_record(|record| {
            if let Some(restore) = &mut record.restore {
                change(restore);
            }
        });
        Action::attempt(
            "RecordRestore",
            "Record how far the restore has got",
            operation,
        )
    }
}
