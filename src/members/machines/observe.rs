//! From a group's objects, and a look at its hosts, to a `MachineGroup`.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::link::{Link, LinkKeys};
use super::machine::GroupFacts;
use super::{MachineGroup, MachineState, Policy, ownership, restore, shutdown};
use crate::api::capi::Cluster;
use crate::api::reason::Reason;
use crate::api::settings::{Settings, SpecError};
use crate::api::version::EtcdVersion;
use crate::engine::membership::{self, Formation, Member, Obstacle, Platform};
use crate::engine::record::{Record, Remediation};
use crate::engine::restore::Restores;
use crate::engine::rotation::{self, Rotation};
use crate::engine::{Clients, EtcdState};
use crate::etcd::client::Dialler;
use crate::etcd::enrolment::Enrolment;
use crate::etcd::member::MemberList;
use crate::etcd::probe::{Probe, ProbeRequest, ProbeResult, Target};
use crate::etcd::report::Heard;
use crate::machines::BootstrapData;
use crate::machines::provider::ProviderObject;
use crate::members::observe::{ProbedEtcd, StoredEtcd};
use crate::objects::{ApiError, Namespace, Owner};

/// All of a group that the management cluster's API server tells.
pub struct GroupObjects<'a> {
    pub owner: Owner,
    pub cluster: Cluster,
    pub stored: StoredEtcd,
    pub policy: Policy,
    pub template: Result<ProviderObject, SpecError>,
    /// Whether anything but the record says that this etcd has held data.
    pub has_held_data: bool,
    pub leftovers: Vec<BootstrapData>,
    pub machines: Vec<MachineState>,
    pub retired: restore::Retired,
    pub restores: Restores,
    /// The wanted count, unless the spec's cannot be used.
    pub replicas: Option<usize>,
    pub runs_etcd: bool,
    pub has_links: bool,
    /// The members' settings, if the spec can be read.
    pub wanted_settings: Option<&'a Settings>,
    /// The version that applies because the spec names none.
    pub default_version: Option<EtcdVersion>,
    /// The path of the spec's etcd settings, for messages.
    pub settings_field: &'static str,
    /// The path of the spec's field for etcd's quota, for messages.
    pub quota_field: &'static str,
}

impl GroupObjects<'_> {
    /// Probes the hosts. etcd is looked at last, since what it says ages fastest. Without a dialler no host
    /// is asked.
    pub async fn probe(
        mut self,
        namespace: &Namespace,
        dialler: Option<&Dialler>,
        now: Timestamp,
    ) -> Result<MachineGroup, ApiError> {
        let mut probed = self.probe_etcd(dialler, now).await;
        let Probe {
            results, reports, ..
        } = &mut probed.probe;
        for (machine, probed) in self.machines.iter_mut().zip(results) {
            // A host that is being restored waits for one connection on the same port.
            let has_reply =
                matches!(probed, ProbeResult::Mailbox { contents, .. } if contents.has_reply());
            let heard = match (machine.mailbox(&self.stored.secrets), dialler) {
                (Some(host), Some(dialler)) if !has_reply => reports.ask(host, dialler).await,
                (Some(_), _) => Heard::NotYet,
                (None, _) => Heard::Nothing,
            };
            machine.hear(heard, namespace, now).await?;
        }
        Ok(self.interpret(probed, now))
    }

    async fn probe_etcd(&self, dialler: Option<&Dialler>, now: Timestamp) -> ProbedEtcd {
        let Some(dialler) = dialler.filter(|_| self.runs_etcd) else {
            return ProbedEtcd::of(empty_probe(self.machines.len()));
        };
        let StoredEtcd { secrets, cas, .. } = &self.stored;
        let credentials = secrets.credentials(cas.client.as_ref().ok()).map(Arc::new);
        let mut targets = Vec::new();
        let mut hosts = Vec::new();
        for machine in &self.machines {
            targets.push(machine.target(secrets, credentials.as_ref()));
            hosts.push(machine.compared_host());
        }
        ProbedEtcd::read(self.stored.probe_request(targets), &hosts, dialler, now).await
    }

    fn interpret(mut self, probed: ProbedEtcd, now: Timestamp) -> MachineGroup {
        let ProbedEtcd {
            probe,
            findings,
            sends_snapshot,
        } = probed;
        self.owner.co_owner = ownership::co_owner(&self.cluster);
        let taken = self.machines.iter().flat_map(MachineState::all_addresses);
        let taken: Vec<_> = taken.collect();
        for (machine, probed) in self.machines.iter_mut().zip(&probe.results) {
            machine.read_enrolment_request(probed, &taken, now);
            machine.link = Link::of(&self.stored.secrets, &machine.parts.machine);
        }
        let versions = self.voter_versions(&probe);
        let wanted_version = self.wanted_settings.map(|settings| &settings.version);
        if let Some(Err(error)) = wanted_version.map(|wanted| wanted.may_join(&versions)) {
            self.template = Err(SpecError::new(self.settings_field, error));
        }

        let StoredEtcd { secrets, cas, .. } = &self.stored;
        let mut with_old_cas = Vec::new();
        if self.runs_etcd
            && let Some(rotation) = Rotation::in_secret(secrets, cas.client_secret)
        {
            with_old_cas = rotation.members;
            let stamp = rotation::stamp(cas);
            let machines = self.machines.iter().map(|state| &state.parts.machine);
            for updated in machines.filter(|machine| MachineState::has_etcd_cas(machine, &stamp)) {
                with_old_cas.retain(|name| *name != updated.name_any());
            }
        }
        let report = probe
            .request
            .preferred_voter(&probe.results)
            .map(|(_, report)| report);
        let facts = GroupFacts {
            policy: &self.policy,
            can_sign: cas.both().is_ok(),
            voter_versions: &versions,
            has_alarms: report.is_some_and(|report| !report.alarms.is_empty()),
            leader: report.map(|report| report.leader),
            with_old_cas: &with_old_cas,
            now,
        };
        let membership = self.membership(&probe, &facts);
        let seen = self.machines.iter().zip(&probe.results);
        let details = seen
            .map(|(machine, probed)| machine.details(probed, &facts))
            .collect();

        let mut etcd = EtcdState {
            cluster_name: self.cluster.name_any(),
            secrets: self.stored.secrets,
            secret_owners: self.owner.with_co_owner(),
            owner: self.owner,
            record: self.stored.record,
            cas: self.stored.cas,
            rotate_cas_after: self.policy.rotate_after,
            defers_dropping_cas_until: None,
            has_held_data: self.has_held_data,
            membership,
            details,
            probe,
            findings,
            // A restore is not over while Machines from before it are left.
            defers_defragmentation: sends_snapshot || !self.retired.to_delete.is_empty(),
            versions,
            wanted_version: wanted_version.cloned(),
            default_version: self.default_version,
            spec_is_usable: self.template.is_ok(),
            quota_field: self.quota_field,
            upgrade: Default::default(),
            restores: self.restores,
            clients: Clients::default(),
            observed_at: now,
        };
        etcd.assess();
        let takes_tasks = etcd.is_committed() && etcd.restore().is_none();
        let mut group = MachineGroup {
            has_links: self.has_links,
            link_keys: LinkKeys::of(&etcd.probe).filter(|_| takes_tasks),
            wanted_quota: self.wanted_settings.map(Settings::quota_bytes),
            etcd,
            cluster: self.cluster,
            policy: self.policy,
            template: self.template,
            machines: self.machines,
            leftovers: self.leftovers,
            retired: self.retired.to_delete,
            left_to_user: self.retired.left_to_user,
            api_answers: false,
        };
        shutdown::note_request(&mut group);
        group
    }

    fn formation(&self) -> Formation {
        if !self.runs_etcd {
            return Formation::ExternalEtcd;
        }
        self.stored
            .record
            .as_ref()
            .map_or(Formation::None, Record::formation)
    }

    fn membership(&self, probe: &Probe, facts: &GroupFacts) -> membership::Observed {
        let seen = self.machines.iter().zip(&probe.results);
        let hosts: Vec<_> = seen
            .map(|(machine, probed)| machine.host(probed, facts))
            .collect();
        // A count that cannot be used must not shrink the cluster.
        let staying = hosts.iter().filter(|host| host.stays()).count();
        let replicas = self.replicas.unwrap_or(staying.max(1));
        let records = self.stored.record.iter();
        let remediations = records.flat_map(|record| &record.remediations);
        membership::Observed {
            max_surge: self.policy.max_surge,
            formation: self.formation(),
            hosts,
            members: probe.member_list.as_ref().map(|list| list.members.clone()),
            failure_domains: self.cluster.failure_domains(),
            obstacle: self.obstacle(),
            remediations: remediations.map(Remediation::failure).collect(),
            stop_request: probe
                .member_list
                .as_ref()
                .and_then(MemberList::stop_request),
            ..membership::Observed::new(Platform::Machines, replicas, self.policy.timeouts)
        }
    }

    fn obstacle(&self) -> Option<Obstacle> {
        if let Err(error) = &self.template {
            return Some(Obstacle::Fault(error.to_string()));
        }
        if self.runs_etcd
            && let Err(error) = self.stored.cas.both()
        {
            return Some(Obstacle::Fault(error.to_string()));
        }
        if self.cluster.infrastructure_provisioned() {
            return None;
        }
        let cluster = self.cluster.name_any();
        let why = format!("the infrastructure of Cluster {cluster} is not provisioned yet");
        Some(Obstacle::Pending(
            Reason::WaitingForClusterInfrastructure,
            why,
        ))
    }

    /// Returns the versions that a new member has to work with.
    fn voter_versions(&self, probe: &Probe) -> Vec<EtcdVersion> {
        // Founders that have yet to be committed hold nothing, and go if the spec has changed. The
        // members of a restored cluster never meet the old ones.
        let has_formed = matches!(self.formation(), Formation::Committed(_)) || self.has_held_data;
        if !has_formed || self.stored.is_restoring() {
            return Vec::new();
        }
        self.machines
            .iter()
            .zip(&probe.results)
            .filter(|(machine, probed)| votes(machine, probed, probe.member_list.as_ref()))
            .filter_map(|(machine, probed)| machine.version(probed))
            .collect()
    }
}

/// Returns the probe of hosts that run no member, and so are not asked.
fn empty_probe(hosts: usize) -> Probe {
    Probe {
        request: ProbeRequest {
            targets: vec![Target::default(); hosts],
            ..ProbeRequest::default()
        },
        results: vec![ProbeResult::None; hosts],
        ..Probe::default()
    }
}

fn votes(machine: &MachineState, probed: &ProbeResult, list: Option<&MemberList>) -> bool {
    match (list, probed) {
        (_, ProbeResult::Member(report, _)) if report.learner => false,
        (Some(list), _) => list
            .members
            .iter()
            .any(|member| !member.learner && runs(machine, probed, member)),
        (None, _) => matches!(probed, ProbeResult::Member(..)),
    }
}

fn runs(machine: &MachineState, probed: &ProbeResult, member: &Member) -> bool {
    match (
        machine.enrolled().and_then(Enrolment::adopted_member),
        probed,
    ) {
        (Some(id), _) => id == member.id,
        (None, ProbeResult::Member(report, _)) if machine.is_foreign() => {
            report.member_id == member.id
        }
        _ => Some(&member.name) == machine.parts.machine.metadata.name.as_ref(),
    }
}
