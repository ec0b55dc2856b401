//! From a member's entry, its objects and its probe to the engine's view of its host.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::objects::{self, WantedSet};
use super::{PodContext, validation};
use crate::api::capi;
use crate::api::hosted::etcd::Storage;
use crate::api::network::peer_url;
use crate::api::settings;
use crate::api::version::EtcdVersion;
use crate::engine::membership::{
    Contact, Host, HostData, InPlace, Lifecycle, ReplaceReason, Restart, Update,
};
use crate::engine::record::PodEntry;
use crate::engine::{HostDetails, SurvivorData};
use crate::etcd::probe::{Health, ProbeResult};
use crate::hosted::pod;
use crate::pki;

/// What etcd says when it is to join a cluster and knows of no peer. A member that has had data is
/// set up so that it says this on an empty volume.
const NO_DATA: &str = "cannot fetch cluster info from peer urls";
/// How long a restart may take before the member is reported as unhealthy. The planner has a
/// deadline of its own at this time.
const RESTART_TIME: SignedDuration = SignedDuration::from_secs(60);

/// The advice for a member that has no data yet, and that may be tied to a Node by its volume.
pub(super) const IF_NODE_IS_GONE: &str =
    "if its volume is on a Node that is gone, delete its claim";

/// One member's entry, and all that bears on it.
pub(super) struct PodHost<'a> {
    pub entry: &'a PodEntry,
    pub probed: &'a ProbeResult,
    /// The StatefulSet that the member should have, once all else that its pod needs exists.
    pub wanted_set: Option<&'a WantedSet>,
    pub facts: &'a GroupFacts<'a>,
}

/// What is true of the whole group, and bears on each member.
pub(super) struct GroupFacts<'a> {
    pub context: &'a PodContext,
    pub storage: &'a Storage,
    pub can_create_pods: bool,
    /// The leader of the latest term.
    pub leader: Option<u64>,
    /// The version that the record says all members run.
    pub recorded_version: Option<EtcdVersion>,
    /// The trust annotation of a pod that has the present CAs.
    pub trust: Option<String>,
    pub now: Timestamp,
}

impl PodHost<'_> {
    fn pod(&self) -> Option<&Pod> {
        objects::pod_of(&self.facts.context.live, self.entry)
    }

    fn live_set(&self) -> Option<&StatefulSet> {
        self.facts.context.live.get(&self.entry.name)
    }

    pub fn host(&self) -> Host {
        let entry = self.entry;
        let mut host = Host::new(entry.name.clone(), entry.created, self.contact());
        if entry.leaving {
            host.lifecycle = Lifecycle::Leaving;
        }
        if entry.remediate {
            host.replace_reasons.push(ReplaceReason::Remediation);
        }
        if validation::has_other_volume(entry, self.facts.storage) {
            host.replace_reasons.push(ReplaceReason::Spec);
        }
        if self.data_loss().is_some() {
            host.data = HostData::Lost;
        }
        host.peer_url = entry.address.map(peer_url);
        host.unhealthy_since = entry.unhealthy_since;
        host.in_place = InPlace {
            update: self.update(),
            restart: self.restart(),
            is_about_to_stop: self.pod().is_some_and(|pod| !self.is_lasting(pod)),
            is_down: !matches!(self.probed, ProbeResult::Member(..))
                && !self.pod().is_some_and(pod::is_ready),
            ..InPlace::default()
        };
        host
    }

    pub fn details(&self) -> HostDetails {
        let entry = self.entry;
        let secret = self.facts.context.live.get::<Secret>(&entry.name);
        let certificate = secret.map(|secret| crate::objects::text(secret, "server.crt"));
        HostDetails {
            address: entry.address,
            has_served: entry.has_served(),
            version: version(entry, self.probed, self.facts.recorded_version.as_ref()),
            quota_bytes: self.quota_bytes(),
            defragmentation: entry.defragmented,
            is_noted_as_wrong: entry.data_differs.is_some(),
            is_noted_for_remediation: entry.remediate,
            certificate_expiry: certificate.and_then(|text| pki::first_expiry(&text)),
            has_old_cas: !self.has_present_cas(),
            survivor_data: if entry.has_served() {
                SurvivorData::Volume
            } else {
                SurvivorData::Impossible
            },
            ..HostDetails::default()
        }
    }

    /// Returns the quota that the pod was started with. The spec's holds only after a restart.
    fn quota_bytes(&self) -> Option<u64> {
        let container = self.pod()?.spec.as_ref()?.containers.first()?;
        Some(settings::quota_bytes_in(container.args.as_ref()?))
    }

    fn contact(&self) -> Contact {
        if let ProbeResult::Member(report, Health::Good { caught_up }) = self.probed {
            return Contact::Healthy {
                id: report.member_id,
                leader: self.facts.leader == Some(report.member_id),
                caught_up: *caught_up,
            };
        }
        let entry = self.entry;
        if entry.initial_cluster.is_none() && entry.address.is_some() && self.facts.can_create_pods
        {
            return Contact::AwaitingAdmission {
                since: entry.created,
            };
        }
        Contact::Unavailable(self.why_unavailable())
    }

    fn why_unavailable(&self) -> String {
        if let Some(loss) = self.data_loss() {
            return loss.into();
        }
        if let Some(problem) = self.pod().and_then(pod::problem) {
            // Quorate gives up no new member that cannot start, so that is left to the user.
            if !self.entry.has_served() && self.pod().and_then(pod::unschedulable).is_some() {
                return format!("{problem}; {IF_NODE_IS_GONE}");
            }
            return problem;
        }
        match self.probed {
            ProbeResult::Member(_, Health::Bad(problem)) => problem.to_string(),
            ProbeResult::Unreachable(errors) => errors.iter().map(ToString::to_string).collect(),
            _ if self.entry.address.is_none() => "its Service has no address yet".into(),
            _ => "its pod is not running".into(),
        }
    }

    /// Says how the member has lost its data, or is about to.
    fn data_loss(&self) -> Option<&'static str> {
        if self.entry.volume.is_some() && !self.has_its_volume() {
            return Some("its volume is gone");
        }
        if self.entry.has_served() && self.last_exit_message()?.contains(NO_DATA) {
            return Some("its volume is empty");
        }
        None
    }

    fn has_its_volume(&self) -> bool {
        let live = &self.facts.context.live;
        let Some(claim) = live.get::<PersistentVolumeClaim>(&self.entry.name) else {
            return false;
        };
        let phase = claim
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        claim.uid() == self.entry.volume && !capi::is_deleting(claim) && phase != Some("Lost")
    }

    /// Returns the last words of a member that does not run.
    fn last_exit_message(&self) -> Option<&String> {
        let container = self
            .pod()?
            .status
            .as_ref()?
            .container_statuses
            .as_ref()?
            .first()?;
        let state = container.state.as_ref()?;
        if container.ready || state.running.is_some() {
            return None;
        }
        let earlier = container
            .last_state
            .as_ref()
            .and_then(|state| state.terminated.as_ref());
        state.terminated.as_ref().or(earlier)?.message.as_ref()
    }

    fn update(&self) -> Option<Update> {
        let wanted = self.wanted_set?;
        let live = self.live_set()?;
        // A StatefulSet that is being deleted is made anew once it has gone.
        if capi::is_deleting(live) || wanted.is_met {
            return None;
        }
        Some(if image(live) == image(&wanted.set) {
            Update::Settings
        } else {
            Update::Version
        })
    }

    fn restart(&self) -> Restart {
        if self.entry.initial_cluster.is_none() || self.is_rolled_out() {
            return Restart::Finished;
        }
        let is_recent = |time: Timestamp| self.facts.now.duration_since(time) < RESTART_TIME;
        let is_on_its_way = self.pod().is_none_or(|pod| {
            pod::problem(pod).is_none() && (!self.is_lasting(pod) || is_recent(capi::created(pod)))
        });
        if is_on_its_way && self.entry.unhealthy_since.is_none_or(is_recent) {
            Restart::UnderWay
        } else {
            Restart::Overdue
        }
    }

    /// Whether the pod is the one that the member's StatefulSet asks for, and is not being deleted.
    fn is_lasting(&self, pod: &Pod) -> bool {
        let Some(set) = self.live_set() else {
            return false;
        };
        let Some(status) = &set.status else {
            return false;
        };
        status.observed_generation == set.metadata.generation
            && status.update_revision.is_some()
            && pod.labels().get("controller-revision-hash") == status.update_revision.as_ref()
            && !capi::is_deleting(pod)
    }

    fn is_rolled_out(&self) -> bool {
        self.pod()
            .is_some_and(|pod| self.is_lasting(pod) && pod::is_ready(pod))
    }

    fn has_present_cas(&self) -> bool {
        let trust = self.live_set().and_then(objects::trust_of);
        trust.is_some() && trust == self.facts.trust.as_deref() && self.is_rolled_out()
    }
}

/// Returns the version that a member runs or, while it does not say, the one that it last ran.
pub(super) fn version(
    entry: &PodEntry,
    probed: &ProbeResult,
    recorded: Option<&EtcdVersion>,
) -> Option<EtcdVersion> {
    match (probed, &entry.version) {
        (ProbeResult::Member(report, Health::Good { .. }), _) => report.version.parse().ok(),
        (_, Some(last_seen)) => last_seen.parse().ok(),
        (_, None) => recorded.cloned(),
    }
}

fn image(set: &StatefulSet) -> Option<&String> {
    set.spec
        .as_ref()?
        .template
        .spec
        .as_ref()?
        .containers
        .first()?
        .image
        .as_ref()
}
