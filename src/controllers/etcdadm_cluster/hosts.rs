//! From Machines and what was seen of their hosts to the planner's view of them. No I/O.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::policy::{self, Policy};
use super::secrets::Secrets;
use super::wish::Wish;
use crate::api::network::{Addresses, peer_url};
use crate::api::settings::Settings;
use crate::api::version::EtcdVersion;
use crate::api::{capi, names};
use crate::controllers::etcdadm_config;
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::enrolment::{Contents, Enrolment, Refusal, Request};
use crate::etcd::survey::{Health, Sighting, Target};
use crate::machines::{self, Parts};
use crate::membership::{Contact, Due, Fate, Host};

/// What a Machine is held against.
pub struct Standard<'a> {
    pub wish: Option<&'a Wish>,
    pub policy: &'a Policy,
    /// When the first of the CAs expires, if both can sign.
    pub ca_expiry: Option<Timestamp>,
    /// Those of the voters.
    pub versions: &'a [EtcdVersion],
    /// An alarm would refuse a request to drain.
    pub alarmed: bool,
    pub now: Timestamp,
}

/// A Machine, and how far its host has got.
pub struct Site {
    pub parts: Parts,
    pub addresses: Addresses,
    /// What its host was set up with.
    pub settings: Option<Settings>,
    pub enrolment: Result<Option<Enrolment>, Refusal>,
    /// The request that waits in its mailbox, and what we would agree to.
    pub offer: Option<Result<(Request, Enrolment), Refusal>>,
}

impl Site {
    pub fn new(parts: Parts) -> Self {
        let stored = parts.machine.annotations().get(names::ENROLMENT_ANNOTATION);
        let enrolment = stored.map(|text| Enrolment::from_json(text)).transpose();
        let adopted = enrolment.iter().flatten().find_map(|enrolment| enrolment.adopted.as_ref());
        let settings = parts.config.as_ref().and_then(|config| match adopted {
            Some(adopted) => Settings::new(&config.spec, &adopted.etcd_version).ok(),
            None => etcdadm_config::settings(config).ok(),
        });
        Self { addresses: parts.addresses(), settings, enrolment, parts, offer: None }
    }

    pub fn name(&self) -> String {
        self.parts.machine.name_any()
    }

    pub fn enrolled(&self) -> Option<&Enrolment> {
        self.enrolment.as_ref().ok()?.as_ref()
    }

    pub fn is_adopted(&self) -> bool {
        self.enrolled().is_some_and(|enrolment| enrolment.adopted.is_some())
    }

    /// Whether another controller set its host up, and we have yet to adopt it.
    pub fn is_foreign(&self) -> bool {
        let ours =
            self.parts.config.as_ref().map(|config| config.annotations().contains_key(names::ETCD_VERSION_ANNOTATION));
        self.enrolment == Ok(None) && (ours == Some(false) || self.has_been_ready())
    }

    pub fn has_been_ready(&self) -> bool {
        self.parts.machine.labels().contains_key(names::ETCD_READY_LABEL)
    }

    /// An annotation that holds a time.
    pub fn time(&self, annotation: &str) -> Option<Timestamp> {
        self.parts.machine.annotations().get(annotation)?.trim().parse().ok()
    }

    /// What its member runs, even while that is down.
    pub fn version(&self, sighting: &Sighting) -> Option<EtcdVersion> {
        match (sighting, self.enrolled().and_then(|enrolment| enrolment.adopted.as_ref())) {
            (Sighting::Member(report, Health::Good { .. }), _) => report.version.parse().ok(),
            (_, Some(adopted)) => adopted.etcd_version.parse().ok(),
            _ => Some(self.settings.as_ref()?.version.clone()),
        }
    }

    /// It goes by the stored expiry, so that a member which is down for a moment does not seem renewed.
    pub fn renewal(&self, policy: &Policy, ca_expiry: Option<Timestamp>) -> Option<Timestamp> {
        policy::renewal(self.time(names::CERTIFICATES_EXPIRY_ANNOTATION)?, policy.member_validity / 3, ca_expiry?)
    }

    pub fn target(&self, secrets: &Secrets, members: Option<&Arc<Credentials>>) -> Target {
        let endpoints = |addresses: &[_], credentials: Option<&Arc<Credentials>>| {
            let endpoint = |address| Some(Endpoint { address, credentials: credentials?.clone() });
            addresses.iter().copied().filter_map(endpoint).collect()
        };
        let mailbox = self.parts.machine.config_name().and_then(|config| secrets.mailbox(config));
        let mailbox = mailbox.map(|secret| Arc::new(Credentials::Mailbox(etcdadm_config::mailbox_credentials(secret))));
        Target {
            members: match self.enrolled() {
                Some(enrolment) => endpoints(&[enrolment.address], members),
                None => endpoints(&self.addresses.ips, members.filter(|_| self.is_foreign())),
            },
            mailboxes: endpoints(&self.addresses.ips, mailbox.as_ref()),
        }
    }

    pub fn read_offer(&mut self, sighting: &Sighting, now: Timestamp) {
        let Sighting::Mailbox { contents: Contents::Request(text), .. } = sighting else { return };
        let vet = || {
            let networks = &self.settings.as_ref().ok_or(Refusal::NoConfig)?.advertise_networks;
            let request = Request::parse(text)?;
            let enrolment = request.vet(&self.addresses, networks, self.enrolment.clone()?.as_ref(), now)?;
            Ok((request, enrolment))
        };
        self.offer = Some(vet());
    }

    pub fn host(&self, sighting: &Sighting, standard: &Standard) -> Host {
        let machine = &self.parts.machine;
        let marked = machine.annotations().contains_key(names::DELETE_MACHINE_ANNOTATION);
        Host {
            name: self.name(),
            created: capi::created(machine),
            failure_domain: machine.spec.failure_domain.clone(),
            fate: match capi::is_deleting(machine) {
                true if machines::is_held(machine) => Fate::Leaving,
                true => Fate::Released,
                false if marked => Fate::Marked,
                false => Fate::Staying,
            },
            due: self.due(standard),
            peer_url: self.enrolled().map(|enrolment| peer_url(enrolment.address)),
            member_id: self.enrolled().and_then(Enrolment::adopted_member),
            contact: self.contact(sighting, standard),
            ailing_since: self.time(names::UNHEALTHY_SINCE_ANNOTATION),
            drains: !self.is_adopted() && !standard.alarmed,
        }
    }

    fn due(&self, Standard { wish, policy, ca_expiry, now, .. }: &Standard) -> Option<Due> {
        let machine = &self.parts.machine;
        let reasons = [
            (Due::Remediation, machine.annotations().contains_key(names::REMEDIATE_ANNOTATION)),
            (Due::Spec, wish.is_some_and(|wish| self.is_outdated(wish))),
            (Due::Certificate, self.renewal(policy, *ca_expiry).is_some_and(|time| time <= *now)),
            (Due::Rollout, policy.rollout_after.is_some_and(|after| capi::created(machine) < after && after <= *now)),
        ];
        reasons.into_iter().find(|reason| reason.1).map(|reason| reason.0)
    }

    /// Both sides of each comparison are what the user asked for, so no change in Quorate itself can make one differ.
    fn is_outdated(&self, wish: &Wish) -> bool {
        let version = &self.parts.machine.spec.version;
        // The other controller never set this, and some providers need it for the next Machine.
        let unset = version.is_none() && self.is_adopted();
        self.settings.as_ref().is_some_and(|settings| *settings != wish.settings)
            || (*version != wish.kubernetes_version && !unset)
            || self.parts.differs_from(&wish.template)
    }

    fn contact(&self, sighting: &Sighting, standard: &Standard) -> Contact {
        let moved =
            |enrolment: &Enrolment| !self.addresses.ips.is_empty() && !self.addresses.ips.contains(&enrolment.address);
        let problem = match (sighting, &self.offer, self.enrolled()) {
            (Sighting::Member(report, Health::Good { caught_up }), ..) => {
                return Contact::Healthy {
                    id: report.member_id,
                    leader: report.leader == report.member_id,
                    caught_up: *caught_up,
                };
            }
            (Sighting::Member(_, Health::Bad(ailment)), ..) => ailment.to_string(),
            (_, Some(Err(refusal)), _) => format!("not signed: {refusal}"),
            (_, Some(Ok(_)), Some(enrolment)) if standard.ca_expiry.is_some() => {
                // The members may have moved on since this Machine was made.
                match self.version(sighting).map(|version| version.may_join(standard.versions)) {
                    Some(Err(error)) => error.to_string(),
                    _ => return Contact::Offering { since: enrolment.accepted },
                }
            }
            (Sighting::Unreachable(_), _, Some(enrolment)) if moved(enrolment) => {
                Refusal::AddressChanged(enrolment.address).to_string()
            }
            (Sighting::Mailbox { contents: Contents::Answered, .. }, ..) => "starting etcd".into(),
            (Sighting::Mailbox { .. }, ..) => "enrolling".into(),
            (Sighting::Unreachable(errors), _, enrolled) => {
                let errors = errors.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
                if enrolled.is_some() { errors } else { format!("not enrolled: {errors}") }
            }
            (Sighting::None, _, Some(_)) => "there is no certificate to reach it with".into(),
            (Sighting::None, _, None) => self.before_boot(),
        };
        Contact::Unavailable(problem)
    }

    /// Why there is no mailbox to look for.
    fn before_boot(&self) -> String {
        let conditions =
            self.parts.config.iter().flat_map(|config| &config.status).flat_map(|status| &status.conditions);
        let mut stuck =
            conditions.filter(|condition| condition.severity.as_deref().is_some_and(|severity| severity != "Info"));
        if let Some(message) = stuck.find_map(|condition| condition.message.as_ref()) {
            format!("no bootstrap data: {message}")
        } else if let Err(refusal) = &self.enrolment {
            refusal.to_string()
        } else if !self.addresses.ips.is_empty() {
            "its mailbox's Secret is missing or damaged".into()
        } else if let Err(error) = &self.parts.infrastructure {
            error.to_string()
        } else {
            "no IP address yet".into()
        }
    }
}
