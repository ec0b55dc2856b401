//! From Machines and what was seen of their hosts to the planner's view of them. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::secrets::Secrets;
use super::wish::Wish;
use crate::api::network::peer_url;
use crate::api::{capi, names};
use crate::controllers::etcdadm_config;
use crate::etcd::dial::{Credentials, Endpoint};
use crate::etcd::enrolment::{Enrolment, Refusal, Request};
use crate::etcd::mailbox::Contents;
use crate::etcd::survey::{Health, Sighting, Target};
use crate::machines::{self, Parts};
use crate::membership::{Contact, Fate, Host};

/// A Machine, and how far its host has got.
pub struct Site {
    pub parts: Parts,
    pub enrolment: Result<Option<Enrolment>, Refusal>,
    /// The request that waits in its mailbox, and what we would agree to.
    pub offer: Option<Result<(Request, Enrolment), Refusal>>,
}

impl Site {
    pub fn new(parts: Parts) -> Self {
        let stored = parts.machine.annotations().get(names::ENROLMENT_ANNOTATION);
        Self { enrolment: stored.map(|text| Enrolment::from_json(text)).transpose(), parts, offer: None }
    }

    pub fn name(&self) -> String {
        self.parts.machine.name_any()
    }

    pub fn enrolled(&self) -> Option<&Enrolment> {
        self.enrolment.as_ref().ok()?.as_ref()
    }

    pub fn target(&self, secrets: &Secrets, members: Option<&Credentials>) -> Target {
        let endpoint = |address, credentials: &Credentials| Endpoint { address, credentials: credentials.clone() };
        let mailbox = self.parts.machine.config_name().and_then(|config| secrets.mailbox(config));
        let mailbox =
            mailbox.and_then(|secret| Credentials::for_mailbox(&etcdadm_config::mailbox_credentials(secret)).ok());
        let addresses = self.parts.addresses().ips;
        Target {
            member: self
                .enrolled()
                .zip(members)
                .map(|(enrolment, credentials)| endpoint(enrolment.address, credentials)),
            mailboxes: mailbox
                .iter()
                .flat_map(|credentials| addresses.iter().map(|ip| endpoint(*ip, credentials)))
                .collect(),
        }
    }

    pub fn read_offer(&mut self, sighting: &Sighting, now: Timestamp) {
        let Sighting::Mailbox { contents: Contents::Request(text), .. } = sighting else { return };
        let vet = || {
            let settings = self.parts.config.as_ref().and_then(|config| etcdadm_config::settings(config).ok());
            let networks = settings.ok_or(Refusal::NoConfig)?.advertise_networks;
            let request = Request::parse(text)?;
            let enrolment = request.vet(&self.parts.addresses(), &networks, self.enrolment.clone()?.as_ref(), now)?;
            Ok((request, enrolment))
        };
        self.offer = Some(vet());
    }

    pub fn host(&self, sighting: &Sighting, wish: Option<&Wish>, can_sign: bool) -> Host {
        let machine = &self.parts.machine;
        let marked = machine.annotations().contains_key(names::DELETE_MACHINE_ANNOTATION);
        Host {
            name: self.name(),
            created: machine.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            failure_domain: machine.spec.failure_domain.clone(),
            fate: match capi::is_deleting(machine) {
                true if machines::is_held(machine) => Fate::Leaving,
                true => Fate::Released,
                false if marked => Fate::Marked,
                false => Fate::Staying,
            },
            outdated: wish.is_some_and(|wish| self.is_outdated(wish)),
            peer_url: self.enrolled().map(|enrolment| peer_url(enrolment.address)),
            contact: self.contact(sighting, can_sign),
        }
    }

    /// Both sides of each comparison are what the user asked for, so no change in Quorate itself can make one differ.
    fn is_outdated(&self, wish: &Wish) -> bool {
        let settings = self.parts.config.as_ref().and_then(|config| etcdadm_config::settings(config).ok());
        settings.is_some_and(|settings| settings != wish.settings)
            || self.parts.machine.spec.version != wish.kubernetes_version
            || self.parts.differs_from(&wish.template)
    }

    fn contact(&self, sighting: &Sighting, can_sign: bool) -> Contact {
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
            (_, Some(Ok(_)), Some(enrolment)) if can_sign => return Contact::Offering { since: enrolment.accepted },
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
        } else if !self.parts.addresses().ips.is_empty() {
            "its mailbox's Secret is missing or damaged".into()
        } else if let Err(error) = &self.parts.infrastructure {
            error.to_string()
        } else {
            "no IP address yet".into()
        }
    }
}
