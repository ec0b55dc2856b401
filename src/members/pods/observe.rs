//! From a hosted control plane's objects, and a look at its members, to a `PodGroup`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::host::{self, GroupFacts, PodHost};
use super::objects::{self, MemberObjects, SigningCas};
use super::{PodContext, PodGroup, ValidatedSpec, record};
use crate::api::etcdadm_cluster::majority;
use crate::api::hosted::component::PodPlacement;
use crate::api::hosted::etcd::Pods as Spec;
use crate::api::settings::SpecError;
use crate::api::version::EtcdVersion;
use crate::engine::membership::{self, Formation, Obstacle, Platform, StopRequest, Timeouts};
use crate::engine::record::{PodEntry, Record, Remediation};
use crate::engine::restore::Restores;
use crate::engine::{Clients, EtcdState};
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::probe::{Health, Probe, ProbeResult, Target};
use crate::hosted::pod;
use crate::members::observe::{ComparedHost, ProbedEtcd, StoredEtcd};
use crate::objects::Owner;

/// All of a group that the management cluster's API server tells.
pub struct PodInputs<'a> {
    pub owner: Owner,
    pub cluster_name: String,
    pub context: PodContext,
    pub stored: StoredEtcd,
    pub restores: Restores,
    pub spec: Spec,
    /// The placement of all the control plane's pods.
    pub placement: Result<&'a PodPlacement, SpecError>,
    pub image_repository: &'a str,
    /// Whether the control plane's API has answered.
    pub initialized: bool,
}

impl PodInputs<'_> {
    /// Probes the members. etcd is looked at last, since what it says ages fastest.
    pub async fn probe(self, dialler: &Dialler, now: Timestamp) -> PodGroup {
        let StoredEtcd { secrets, cas, .. } = &self.stored;
        let credentials = secrets.credentials(cas.client.as_ref().ok()).map(Arc::new);
        let mut targets = Vec::new();
        let mut hosts = Vec::new();
        for entry in self.entries() {
            // The address of a Service that leads nowhere yet may drop packets, and each probe would
            // wait for it.
            let pod = objects::pod_of(&self.context.live, &entry);
            let has_ip = pod
                .and_then(|pod| pod.status.as_ref()?.pod_ip.as_ref())
                .is_some();
            let mut target = Target::default();
            if let (true, Some(address), Some(credentials)) = (has_ip, entry.address, &credentials)
            {
                target
                    .members
                    .push(Endpoint::new(address, credentials.clone()));
            }
            targets.push(target);
            hosts.push(ComparedHost {
                has_wrong_data: entry.data_differs.is_some(),
                has_served: entry.has_served(),
                is_leaving: entry.leaving,
                unhealthy_since: entry.unhealthy_since,
                name: entry.name,
            });
        }
        let probed =
            ProbedEtcd::read(self.stored.probe_request(targets), &hosts, dialler, now).await;
        self.interpret(probed, now)
    }

    fn stored_entries(&self) -> &[PodEntry] {
        self.stored
            .record
            .as_ref()
            .map_or(&[], |record| &record.pods)
    }

    fn is_committed(&self) -> bool {
        self.stored
            .record
            .as_ref()
            .is_some_and(|record| record.identity().is_some())
    }

    /// Whether anything but a committed record says that this etcd has held data.
    fn has_held_data(&self) -> bool {
        let has_unrecorded_volumes =
            self.stored.record.is_none() && !self.context.live.claims.is_empty();
        self.initialized
            || has_unrecorded_volumes
            || self.stored_entries().iter().any(PodEntry::has_served)
    }

    /// Returns the hosts, in the order in which they are probed.
    pub fn entries(&self) -> Vec<PodEntry> {
        if self.is_committed() || self.stored.is_restoring() || !self.has_held_data() {
            return self.stored_entries().to_vec();
        }
        let spec = self.validate(&[]).ok();
        record::entries_from_objects(self.stored_entries(), &self.context.live, spec.as_ref())
    }

    fn validate(&self, running: &[EtcdVersion]) -> Result<ValidatedSpec, SpecError> {
        let placement = self.placement.clone()?;
        let fallback = self.stored.etcd_version();
        let spec = ValidatedSpec::new(&self.spec, placement, self.image_repository, fallback)
            .map_err(|error| error.under("spec.etcd.pods"))?;
        match spec.version.may_join(running) {
            Ok(()) => Ok(spec),
            Err(problem) => Err(SpecError::new("spec.etcd.pods.version", problem)),
        }
    }

    /// Returns the version on record, if that is of a cluster which has formed.
    fn recorded_version(&self) -> Option<EtcdVersion> {
        if !self.is_committed() {
            return None;
        }
        self.stored.etcd_version().parse().ok()
    }

    /// Returns the versions that a new or restarted member has to work with.
    fn running_versions(&self, entries: &[PodEntry], probe: &Probe) -> Vec<EtcdVersion> {
        // The members of a restored cluster never meet the old ones.
        if !(self.is_committed() || self.has_held_data()) || self.stored.is_restoring() {
            return Vec::new();
        }
        let recorded = self.recorded_version();
        let mut versions = Vec::new();
        for (entry, probed) in entries.iter().zip(&probe.results) {
            let is_healthy = matches!(probed, ProbeResult::Member(_, Health::Good { .. }));
            if is_healthy || entry.has_served() {
                versions.extend(host::version(entry, probed, recorded.as_ref()));
            }
        }
        // No founder has been heard from since the commit.
        if versions.is_empty() {
            versions.extend(recorded);
        }
        versions
    }

    /// Builds the group from what its members have said. This does no I/O.
    pub fn interpret(self, probed: ProbedEtcd, now: Timestamp) -> PodGroup {
        let ProbedEtcd {
            probe,
            findings,
            sends_snapshot,
        } = probed;
        let entries = self.entries();
        let versions = self.running_versions(&entries, &probe);
        let spec = self.validate(&versions);
        let cas = SigningCas::of(&self.stored.secrets, &self.stored.cas, now);
        let obstacle = match (&spec, self.stored.cas.both()) {
            (Err(error), _) => Some(Obstacle::Fault(error.to_string())),
            (_, Err(error)) => Some(Obstacle::Fault(error.to_string())),
            _ => None,
        };

        let mut wanted_sets = BTreeMap::new();
        let mut desired = self.context.desired_objects(now);
        for entry in &entries {
            // Entries that only the live objects suggest are no ground for changing those.
            if !self.stored_entries().contains(entry) {
                continue;
            }
            let member = MemberObjects {
                entry,
                context: &self.context,
            };
            if let Some(set) =
                member.want_prerequisites(&mut desired, spec.as_ref().ok(), cas.as_ref())
            {
                wanted_sets.insert(entry.name.clone(), set);
            }
        }

        let prerequisites = desired.into_part();
        let facts = GroupFacts {
            context: &self.context,
            storage: &self.spec.storage,
            can_create_pods: obstacle.is_none(),
            leader: probe
                .request
                .preferred_voter(&probe.results)
                .map(|(_, report)| report.leader),
            recorded_version: self.recorded_version(),
            trust: cas.as_ref().map(SigningCas::trust),
            now,
        };
        let mut membership = self.membership(&probe, obstacle);
        let mut details = Vec::new();
        for (entry, probed) in entries.iter().zip(&probe.results) {
            let host = PodHost {
                entry,
                probed,
                wanted_set: wanted_sets.get(&entry.name),
                facts: &facts,
            };
            membership.hosts.push(host.host());
            details.push(host.details());
        }
        membership.stop_request = last_stop_request(&entries, &membership);

        let majority_is_ready = self.majority_is_ready(&entries, &probe);
        let mut etcd = EtcdState {
            has_held_data: self.has_held_data(),
            owner: self.owner,
            cluster_name: self.cluster_name,
            secrets: self.stored.secrets,
            secret_owners: vec![self.context.cluster_owner.clone()],
            record: self.stored.record,
            cas: self.stored.cas,
            rotate_cas_after: self.spec.certificates.rotate_after(),
            defers_dropping_cas_until: None,
            membership,
            details,
            probe,
            findings,
            defers_defragmentation: sends_snapshot,
            versions,
            wanted_version: spec.as_ref().ok().map(|spec| spec.version.clone()),
            default_version: None,
            spec_is_usable: spec.is_ok(),
            quota_field: "spec.etcd.pods.quota",
            upgrade: Default::default(),
            restores: self.restores,
            clients: Clients::default(),
            observed_at: now,
        };
        etcd.assess();
        PodGroup {
            etcd,
            spec,
            context: self.context,
            entries,
            wanted_sets,
            prerequisites,
            majority_is_ready,
        }
    }

    /// Returns the planner's input, but for the hosts.
    fn membership(&self, probe: &Probe, obstacle: Option<Obstacle>) -> membership::Observed {
        let record = self.stored.record.as_ref();
        let replicas = self
            .spec
            .replicas
            .and_then(|count| usize::try_from(count).ok());
        // There is no startup timeout: a member that gets no address has a problem that its
        // replacement would have too.
        let timeouts = Timeouts::new(Some(0), self.spec.unhealthy_timeout_seconds);
        let remediations = record.iter().flat_map(|record| &record.remediations);
        membership::Observed {
            formation: record.map_or(Formation::None, Record::formation),
            members: probe.member_list.as_ref().map(|list| list.members.clone()),
            obstacle,
            remediations: remediations.map(Remediation::failure).collect(),
            ..membership::Observed::new(Platform::Pods, replicas.unwrap_or(3).max(1), timeouts)
        }
    }

    /// Whether a majority of the voters is ready. A pod is ready only while its member can read
    /// through a quorum, but the member's own word that it has no leader is more recent.
    fn majority_is_ready(&self, entries: &[PodEntry], probe: &Probe) -> bool {
        let restore = self
            .stored
            .record
            .as_ref()
            .and_then(|record| record.restore.as_ref());
        let mut voters = 0;
        let mut ready = 0;
        for (entry, probed) in entries.iter().zip(&probe.results) {
            // A founder votes from the commit on, even if the manager has not heard from it since.
            let is_voter = entry.has_served() || (entry.is_founder() && self.is_committed());
            if !is_voter || restore.is_some_and(|restore| !restore.is_old(&entry.name)) {
                continue;
            }
            voters += 1;
            let is_leaderless =
                matches!(probed, ProbeResult::Member(report, _) if report.leader == 0);
            if !is_leaderless
                && objects::pod_of(&self.context.live, entry).is_some_and(pod::is_ready)
            {
                ready += 1;
            }
        }
        ready >= majority(voters)
    }
}

fn last_stop_request(
    entries: &[PodEntry],
    membership: &membership::Observed,
) -> Option<StopRequest> {
    let requests = entries
        .iter()
        .zip(&membership.hosts)
        .filter_map(|(entry, host)| {
            Some(StopRequest {
                id: membership.member_of(host)?.id,
                asked: entry.stop_requested?,
            })
        });
    requests.max_by_key(|request| request.asked)
}
