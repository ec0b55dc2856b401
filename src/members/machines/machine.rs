//! From a Machine, and what was seen of its host, to the engine's view of that host.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::bootstrap::Bootstrap;
use super::link::Link;
use super::update::DueUpdate;
use super::{Policy, mailbox, protection, renewal};
use crate::api::network::{Addresses, peer_url};
use crate::api::settings::Settings;
use crate::api::version::EtcdVersion;
use crate::api::{capi, names, reading};
use crate::engine::maintenance::space::Attempt;
use crate::engine::membership::{
    Contact, ControlPlaneHealth, Host, Lifecycle, Protection, ReplaceReason,
};
use crate::engine::{HostDetails, Secrets, SurvivorData};
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::enrolment::{Contents, Enrolment, Refusal, Request};
use crate::etcd::probe::{Health, ProbeResult, Target};
use crate::machines::{self, MachineObjects};
use crate::members::observe::ComparedHost;

/// What is true of the whole group, and bears on each Machine.
pub(super) struct GroupFacts<'a> {
    pub policy: &'a Policy,
    /// Whether both of etcd's CAs can sign.
    pub can_sign: bool,
    pub voter_versions: &'a [EtcdVersion],
    /// Whether an alarm is in force. It would refuse a request to stop a member.
    pub has_alarms: bool,
    /// The leader of the latest term. One that has been deposed goes on naming itself for a moment.
    pub leader: Option<u64>,
    /// The Machines that the present phase of a CA rotation replaces.
    pub with_old_cas: &'a [String],
    pub now: Timestamp,
}

/// A Machine, and how far its host has got.
pub struct MachineState {
    pub parts: MachineObjects,
    pub addresses: Addresses,
    pub enrolment: Result<Option<Enrolment>, Refusal>,
    /// The request that waits in the host's mailbox, with the enrolment that Quorate would agree to.
    pub enrolment_request: Option<Result<(Request, Enrolment), Refusal>>,
    pub bootstrap: Bootstrap,
    /// What the host's member was set up with. The owner's controller fills in this and the rest.
    pub settings: Option<Settings>,
    /// Whether the Machine came from an earlier spec.
    pub outdated: bool,
    /// Whether the Machine has yet to take the present step of a rotation of the Kubernetes CAs.
    pub has_old_kubernetes_cas: bool,
    /// Why the strategy InPlace would not do for this Machine, as a clause.
    pub needs_new_host: Option<String>,
    pub link: Option<Link>,
    pub due_update: Option<DueUpdate>,
    /// Whether the user, a MachineHealthCheck or a timeout says that the Machine is broken.
    pub needs_remediation: bool,
    pub control_plane: ControlPlaneHealth,
    pub draining_node: bool,
    /// Whether the Machine is a control plane's, and only its member is this group's.
    pub is_guest: bool,
}

impl MachineState {
    pub fn new(parts: MachineObjects) -> Self {
        let annotations = parts.machine.annotations();
        let enrolment = annotations.get(names::ENROLMENT_ANNOTATION);
        Self {
            addresses: parts.addresses(),
            enrolment: enrolment.map(|text| Enrolment::from_json(text)).transpose(),
            needs_remediation: annotations.contains_key(names::REMEDIATE_ANNOTATION),
            bootstrap: Bootstrap::of(&parts.machine),
            parts,
            enrolment_request: None,
            settings: None,
            outdated: false,
            has_old_kubernetes_cas: false,
            needs_new_host: None,
            link: None,
            due_update: None,
            control_plane: ControlPlaneHealth::None,
            draining_node: false,
            is_guest: false,
        }
    }

    pub fn name(&self) -> String {
        self.parts.machine.name_any()
    }

    fn has_annotation(&self, key: &str) -> bool {
        self.parts.machine.annotations().contains_key(key)
    }

    /// Whether the host has been given etcd's CAs in place, as the fingerprint `stamp` has them.
    pub fn has_etcd_cas(machine: &capi::Machine, stamp: &Option<String>) -> bool {
        stamp.is_some() && machine.annotations().get(names::ETCD_CAS_ANNOTATION) == stamp.as_ref()
    }

    /// Returns the time in an annotation of the Machine.
    pub fn time(&self, annotation: &str) -> Option<Timestamp> {
        reading::time(self.parts.machine.annotations().get(annotation)?)
    }

    pub fn enrolled(&self) -> Option<&Enrolment> {
        self.enrolment.as_ref().ok()?.as_ref()
    }

    pub fn is_adopted(&self) -> bool {
        self.enrolled()
            .is_some_and(|enrolment| enrolment.adopted.is_some())
    }

    /// Whether another controller set the host up, and Quorate has yet to adopt it.
    pub fn is_foreign(&self) -> bool {
        let has_foreign_config = self.parts.config().is_some_and(|config| {
            !config
                .annotations()
                .contains_key(names::ETCD_VERSION_ANNOTATION)
        });
        let machine = &self.parts.machine;
        let has_static_pod = machine.is_kubeadms() && machine.has_stacked_etcd();
        self.enrolment == Ok(None)
            && (has_foreign_config || has_static_pod || self.has_been_ready())
    }

    /// Whether the host has been seen to run a healthy voter.
    pub fn has_been_ready(&self) -> bool {
        self.parts
            .machine
            .labels()
            .contains_key(names::ETCD_READY_LABEL)
    }

    /// Returns the version that the host's member runs, even while that is down.
    pub(super) fn version(&self, probed: &ProbeResult) -> Option<EtcdVersion> {
        if let ProbeResult::Member(report, Health::Good { .. }) = probed {
            return report.version.parse().ok();
        }
        if let Some(adopted) = self
            .enrolled()
            .and_then(|enrolment| enrolment.adopted.as_ref())
        {
            return adopted.etcd_version.parse().ok();
        }
        Some(self.settings.as_ref()?.version.clone())
    }

    /// Returns when the Machine is replaced for its certificates. That goes by the stored expiry, so
    /// that a member which is down for a moment does not seem renewed.
    pub(super) fn renewal(&self, policy: &Policy) -> Option<Timestamp> {
        let expiry = self.time(names::CERTIFICATES_EXPIRY_ANNOTATION)?;
        renewal(expiry, policy.renew_before, policy.latest_expiry?)
    }

    /// Returns where to probe the host. `credentials` are those for members.
    pub(super) fn target(
        &self,
        secrets: &Secrets,
        credentials: Option<&Arc<Credentials>>,
    ) -> Target {
        let mut target = Target::default();
        if !self.has_been_ready() {
            target.mailboxes.extend(self.mailbox(secrets));
        }
        let Some(credentials) = credentials else {
            return target;
        };
        if let Some(enrolment) = self.enrolled() {
            let endpoint = Endpoint::new(enrolment.address, credentials.clone());
            if self.has_lost_address(enrolment) {
                target.members = vec![endpoint];
                target.moved = endpoints(&self.addresses.ips, credentials);
                // The host's certificate still names the old address.
                for endpoint in &mut target.moved {
                    endpoint.name = Some(enrolment.address.to_string());
                }
            } else {
                target.members = vec![endpoint.or_through(&self.addresses.ips)];
            }
        } else if self.is_foreign() {
            target.members = endpoints(&self.addresses.ips, credentials);
        }
        target
    }

    /// Returns the endpoint of the host's mailbox. Its report is on the same host, with the same credentials.
    pub(super) fn mailbox(&self, secrets: &Secrets) -> Option<Endpoint> {
        let secret = mailbox::secret_of(secrets, &self.parts.machine)?;
        let credentials = Arc::new(Credentials::Mailbox(mailbox::from_secret(secret)));
        let addresses = &self.addresses.ips;
        Some(Endpoint::new(*addresses.first()?, credentials).or_through(addresses))
    }

    fn has_lost_address(&self, enrolment: &Enrolment) -> bool {
        let addresses = &self.addresses.ips;
        !enrolment.translated && !addresses.is_empty() && !addresses.contains(&enrolment.address)
    }

    /// Returns the addresses that the provider reports for the host, and the one that it advertises.
    pub(super) fn all_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let advertised = self.enrolled().map(|enrolment| enrolment.address);
        self.addresses.ips.iter().copied().chain(advertised)
    }

    /// Checks the request in the host's mailbox, if it has one. `taken` are the addresses of all Machines.
    pub(super) fn read_enrolment_request(
        &mut self,
        probed: &ProbeResult,
        taken: &[IpAddr],
        now: Timestamp,
    ) {
        if let ProbeResult::Mailbox {
            contents: Contents::Request(text),
            ..
        } = probed
        {
            self.enrolment_request = Some(self.check_request(text, taken, now));
        }
    }

    fn check_request(
        &self,
        text: &str,
        taken: &[IpAddr],
        now: Timestamp,
    ) -> Result<(Request, Enrolment), Refusal> {
        let settings = self.settings.as_ref().ok_or(Refusal::NoConfig)?;
        let networks = &settings.advertise_networks;
        let request = Request::parse(text)?;
        let earlier = self.enrolment.clone()?;
        let mut enrolment =
            request.validate(&self.addresses, taken, networks, earlier.as_ref(), now)?;
        enrolment.cert_sans = settings.cert_sans.clone();
        Ok((request, enrolment))
    }

    pub(super) fn compared_host(&self) -> ComparedHost {
        ComparedHost {
            name: self.name(),
            has_wrong_data: self.has_annotation(names::DATA_DIFFERS_ANNOTATION),
            has_served: self.has_been_ready(),
            is_leaving: capi::is_deleting(&self.parts.machine),
            unhealthy_since: self.time(self.unhealthy_since_annotation()),
        }
    }

    pub(super) fn details(&self, probed: &ProbeResult, facts: &GroupFacts) -> HostDetails {
        let has_served = self.has_been_ready();
        let defragmented = self
            .parts
            .machine
            .annotations()
            .get(names::DEFRAGMENTED_ANNOTATION);
        let mut details = HostDetails {
            address: self.enrolled().map(|enrolment| enrolment.address),
            has_served,
            is_foreign: self.is_foreign() || self.is_adopted(),
            unadopted_addresses: self.is_foreign().then(|| self.addresses.clone()),
            version: self.version(probed),
            given_version: self.settings.as_ref().map(|given| given.version.clone()),
            quota_bytes: self.settings.as_ref().map(Settings::quota_bytes),
            defragmentation: defragmented.and_then(|text| Attempt::parse(text)),
            is_noted_as_wrong: self.has_annotation(names::DATA_DIFFERS_ANNOTATION),
            is_noted_for_remediation: self.has_annotation(names::REMEDIATE_ANNOTATION),
            has_old_cas: facts.with_old_cas.contains(&self.name()),
            ..HostDetails::default()
        };
        if has_served {
            details.certificate_expiry = self.time(names::CERTIFICATES_EXPIRY_ANNOTATION);
            details.survivor_data = SurvivorData::Offer;
        }
        details
    }

    pub(super) fn host(&self, probed: &ProbeResult, facts: &GroupFacts) -> Host {
        let machine = &self.parts.machine;
        let mut protection = protection::of(machine);
        if self.is_guest && !capi::is_deleting(machine) && !protection::is_paused(machine) {
            let is_marked = protection.is_some();
            protection = Some(Protection::Guest { is_marked });
        }
        Host {
            failure_domain: machine.spec.failure_domain.clone(),
            lifecycle: self.lifecycle(),
            replace_reasons: self.replace_reasons(facts),
            protection,
            peer_url: self.enrolled().map(|enrolment| peer_url(enrolment.address)),
            member_id: self.enrolled().and_then(Enrolment::adopted_member),
            unhealthy_since: self.time(self.unhealthy_since_annotation()),
            stops_on_request: !self.is_adopted() && !facts.has_alarms,
            control_plane: self.control_plane_health(),
            is_unreached: self.is_unreached(probed),
            draining_node: self.draining_node,
            ..Host::new(
                self.name(),
                capi::created(machine),
                self.contact(probed, facts),
            )
        }
    }

    /// Returns the control plane's health, with the host's own word for what is wrong.
    fn control_plane_health(&self) -> ControlPlaneHealth {
        let bootstrap = &self.bootstrap;
        match (
            &self.control_plane,
            bootstrap.trouble(),
            bootstrap.failure(),
        ) {
            (ControlPlaneHealth::Absent(_), Some(trouble), _) => {
                ControlPlaneHealth::Absent(trouble.to_string())
            }
            (ControlPlaneHealth::Failing(_), _, Some(failure)) => {
                ControlPlaneHealth::Failing(failure.to_string())
            }
            (health, ..) => health.clone(),
        }
    }

    /// Whether the provider says that there is a host, and nothing has ever been heard from it.
    fn is_unreached(&self, probed: &ProbeResult) -> bool {
        let has_been_a_node =
            self.control_plane != ControlPlaneHealth::None && !self.control_plane.is_absent();
        !self.addresses.ips.is_empty()
            && self.enrolment == Ok(None)
            && matches!(probed, ProbeResult::Unreachable(_) | ProbeResult::None)
            && !self.bootstrap.has_reported()
            && !has_been_a_node
    }

    fn lifecycle(&self) -> Lifecycle {
        let machine = &self.parts.machine;
        if capi::is_deleting(machine) {
            if machines::has_pre_terminate_hook(machine) {
                Lifecycle::Leaving
            } else {
                Lifecycle::Released
            }
        } else if self.has_annotation(names::DELETE_MACHINE_ANNOTATION) {
            Lifecycle::Marked
        } else {
            Lifecycle::Staying
        }
    }

    /// A guest's control plane keeps a time of its own, for the Node.
    pub(super) fn unhealthy_since_annotation(&self) -> &'static str {
        if self.is_guest {
            names::MEMBER_UNHEALTHY_SINCE_ANNOTATION
        } else {
            names::UNHEALTHY_SINCE_ANNOTATION
        }
    }

    fn replace_reasons(&self, facts: &GroupFacts) -> Vec<ReplaceReason> {
        let created = capi::created(&self.parts.machine);
        let mut reasons = Vec::new();
        if self.is_guest {
            return reasons;
        }
        if self.needs_remediation {
            reasons.push(ReplaceReason::Remediation);
        }
        if self.outdated {
            reasons.push(ReplaceReason::Spec);
        }
        if self
            .renewal(facts.policy)
            .is_some_and(|time| time <= facts.now)
        {
            reasons.push(ReplaceReason::Certificate);
        }
        if facts
            .policy
            .rollout_after
            .is_some_and(|after| created < after && after <= facts.now)
        {
            reasons.push(ReplaceReason::RolloutAfter);
        }
        // The annotation is how an EtcdadmCluster tells the QuorateControlPlane that uses it.
        if facts.with_old_cas.contains(&self.name())
            || self.has_annotation(names::OLD_CA_ANNOTATION)
        {
            reasons.push(ReplaceReason::CaRotation);
        }
        if self.has_old_kubernetes_cas {
            reasons.push(ReplaceReason::KubernetesCaRotation);
        }
        reasons
    }

    fn contact(&self, probed: &ProbeResult, facts: &GroupFacts) -> Contact {
        if let ProbeResult::Member(report, Health::Good { caught_up }) = probed {
            return Contact::Healthy {
                id: report.member_id,
                leader: facts.leader == Some(report.member_id),
                caught_up: *caught_up,
            };
        }
        match (&self.enrolment_request, self.enrolled()) {
            (Some(Err(refusal)), _) => Contact::Unavailable(format!("not signed: {refusal}")),
            (Some(Ok(_)), Some(enrolment)) if facts.can_sign => {
                // The members may have moved on since this Machine was made.
                match self
                    .version(probed)
                    .map(|version| version.may_join(facts.voter_versions))
                {
                    Some(Err(error)) => Contact::Unavailable(error.to_string()),
                    _ => Contact::AwaitingAdmission {
                        since: enrolment.accepted,
                    },
                }
            }
            _ if matches!(probed, ProbeResult::Unreachable(_) | ProbeResult::None) => {
                let problem = self.why_unavailable(probed);
                Contact::Unavailable(self.parts.with_provider_problem(problem))
            }
            _ => Contact::Unavailable(self.why_unavailable(probed)),
        }
    }

    fn why_unavailable(&self, probed: &ProbeResult) -> String {
        // Once a member has run, what its bootstrap said is no longer the cause.
        let trouble = self.bootstrap.trouble().filter(|_| !self.has_been_ready());
        if let (Some(trouble), ProbeResult::Unreachable(_)) = (trouble, probed)
            && (trouble.failed || self.enrolled().is_none())
        {
            return trouble.to_string();
        }
        match (probed, self.enrolled()) {
            (ProbeResult::Member(_, Health::Bad(problem)), _) => problem.to_string(),
            (
                ProbeResult::Mailbox {
                    contents: Contents::Answered,
                    ..
                },
                _,
            ) => "starting etcd".into(),
            (ProbeResult::Mailbox { .. } | ProbeResult::Member(..), _) => "enrolling".into(),
            (ProbeResult::Unreachable(_), Some(enrolment)) if self.has_lost_address(enrolment) => {
                Refusal::AddressChanged(enrolment.address).to_string()
            }
            (ProbeResult::Unreachable(errors), enrolment) => {
                let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
                let errors = errors.join(" and ");
                if enrolment.is_some() {
                    errors
                } else {
                    format!("not enrolled: {errors}")
                }
            }
            (ProbeResult::None, Some(_)) => "there is no certificate to reach it with".into(),
            (ProbeResult::None, None) => self.why_no_mailbox(),
        }
    }

    fn why_no_mailbox(&self) -> String {
        let status = self
            .parts
            .config()
            .and_then(|config| config.status.as_ref());
        let failure = status
            .iter()
            .flat_map(|status| &status.conditions)
            .filter(|condition| {
                condition
                    .severity
                    .as_deref()
                    .is_some_and(|level| level != "Info")
            })
            .find_map(|condition| condition.message.as_ref());
        if let Some(message) = failure {
            format!("no bootstrap data: {message}")
        } else if let Err(refusal) = &self.enrolment {
            refusal.to_string()
        } else if !self.addresses.ips.is_empty() {
            "its mailbox's Secret is missing or damaged".into()
        } else {
            self.why_no_address()
        }
    }

    pub fn why_no_address(&self) -> String {
        match &self.parts.infrastructure {
            Ok(_) => "no IP address yet".into(),
            Err(error) => error.to_string(),
        }
    }
}

fn endpoints(addresses: &[IpAddr], credentials: &Arc<Credentials>) -> Vec<Endpoint> {
    addresses
        .iter()
        .map(|address| Endpoint::new(*address, credentials.clone()))
        .collect()
}
