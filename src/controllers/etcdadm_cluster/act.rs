//! Takes one step. Each can be repeated, and a crash in the middle of one is harmless.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::hosts::Site;
use super::observe::Observed;
use super::record::{self, Founder, Proposal, Record};
use super::step::{Edit, Step, Subject};
use crate::api::capi::Machine;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::{host_of, peer_url};
use crate::cloudinit::follower;
use crate::controllers::Error;
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::enrolment::{self, Seat};
use crate::etcd::member::{Change, Report};
use crate::etcd::notes;
use crate::etcd::survey::Sighting;
use crate::machines::{Blueprint, Machines};
use crate::membership;
use crate::objects::{self, Namespace};
use crate::pki::{Authority, KeyKind, Leaf, Pair};

pub struct Actor<'a> {
    pub observed: &'a Observed,
    pub machines: &'a Machines<'a>,
    pub dialler: &'a Dialler,
    pub now: Timestamp,
}

/// The planner asks only for what it has seen, so a miss here is a bug; it is still no reason to stop the manager.
fn seen<T>(value: Option<T>, what: &'static str) -> Result<T, Error> {
    value.ok_or(Error::Unobserved(what))
}

impl Actor<'_> {
    pub async fn take(&self, step: &Step) -> Result<(), Error> {
        let (secrets, namespace) = (&self.observed.secrets, self.namespace());
        match step {
            Step::Edit(edit) => self.edit(edit).await?,
            Step::Record(record) | Step::Recover(record) => self.record(record).await?,
            Step::CreateCa(which) => {
                // The first CA is as aws/etcdadm-controller makes it, for whoever reads that Secret.
                let (name, kind) = if *which == ClusterSecret::Ca {
                    ("kubernetes", KeyKind::Rsa)
                } else {
                    ("etcd-peer", KeyKind::Ecdsa)
                };
                let now = self.now;
                self.store_pair(*which, spawn_blocking(move || Authority::generate(name, kind, now)).await??).await?;
            }
            Step::ShareCa => {
                self.store_pair(ClusterSecret::PeerCa, seen(secrets.pair(ClusterSecret::Ca), "the CA")?).await?
            }
            Step::Mark => self.ask(Change::Mark(Proposal::new(Vec::new()).id)).await?,
            Step::Sweep(name) => {
                let config = self.observed.leftovers.iter().find(|config| config.name_any() == *name);
                self.machines.sweep(seen(config, "a leftover")?).await?;
            }
            Step::CloseMailbox(host) => {
                let secret = self.site(host)?.parts.machine.config_name().and_then(|config| secrets.mailbox(config));
                namespace.objects().delete(seen(secret, "a mailbox's Secret")?).await?;
            }
            Step::Disarm(alarm) => self.ask(Change::Disarm(alarm.clone())).await?,
            Step::Forget(key) => self.ask(Change::Delete { key: key.clone() }).await?,
            Step::ReplaceClient(name) => self.machines.delete(self.client(name)?).await?,
            Step::Publish(which) => self.publish(*which).await?,
            Step::Membership(step) => self.change_membership(step).await?,
        }
        Ok(())
    }

    async fn edit(&self, Edit { subject, patch, .. }: &Edit) -> Result<(), Error> {
        let Observed { object, secrets, template, control_plane, .. } = self.observed;
        let (namespace, patch) = (self.namespace(), patch.clone());
        let parts = |host| self.site(host).map(|site| &site.parts);
        Ok(match subject {
            Subject::EtcdadmCluster => namespace.objects().patch(object, patch).await,
            Subject::Template => {
                let found = seen(template.as_ref().ok(), "the template")?;
                namespace.dynamic(&found.resource).patch(&found.object, patch).await
            }
            Subject::Secret(name) => namespace.objects().patch(seen(secrets.named(name), "a Secret")?, patch).await,
            Subject::Machine(host) => namespace.objects().patch(&parts(host)?.machine, patch).await,
            Subject::MachineStatus(host) => namespace.objects().patch_shared_status(&parts(host)?.machine, patch).await,
            Subject::Config(host) => {
                namespace.objects().patch(seen(parts(host)?.config.as_ref(), "an EtcdadmConfig")?, patch).await
            }
            Subject::Infrastructure(host) => {
                let found = seen(parts(host)?.infrastructure.as_ref().ok(), "an infrastructure machine")?;
                namespace.dynamic(&found.resource).patch(&found.object, patch).await
            }
            Subject::ControlPlane => {
                namespace.objects().patch(seen(control_plane.kubeadm.as_ref(), "the control plane")?, patch).await
            }
            Subject::Client(name) => namespace.objects().patch(self.client(name)?, patch).await,
        }?)
    }

    async fn change_membership(&self, step: &membership::Step) -> Result<(), Error> {
        use membership::Step::*;
        let mut record = seen(self.observed.record.clone(), "the record")?;
        match step {
            Create { failure_domain } => self.create_machine(failure_domain.clone()).await,
            Propose { founders } => {
                let founder = |name: &String| Ok(Founder { machine: name.clone(), peer_url: self.peer_url(name)? });
                record.proposal = Some(Proposal::new(founders.iter().map(founder).collect::<Result<_, Error>>()?));
                self.record(&record).await
            }
            Found { hosts } => {
                let Proposal { id, founders } = seen(record.proposal, "a proposal")?;
                let members: Vec<_> = founders.into_iter().map(|founder| (founder.machine, founder.peer_url)).collect();
                join_all(hosts.iter().map(|host| self.admit(host, &members, Some(&id)))).await.into_iter().collect()
            }
            Commit => {
                self.ask(Change::Mark(seen(record.proposal.as_ref(), "a proposal")?.id.clone())).await?;
                record.cluster_id = Some(self.spokesman()?.1.cluster_id);
                self.record(&record).await
            }
            Withdraw => {
                record.proposal = None;
                self.record(&record).await
            }
            AddLearner { host } => self.ask(Change::AddLearner { peer_url: self.peer_url(host)? }).await,
            Join { host } => {
                let membership = &self.observed.membership;
                let entry = |member: &membership::Member| {
                    let name =
                        membership.host_of(member).map_or_else(|| format!("{:x}", member.id), |host| host.name.clone());
                    (name, member.peer_url.clone())
                };
                self.admit(host, &membership.members.iter().flatten().map(entry).collect::<Vec<_>>(), None).await
            }
            Promote { id, .. } => self.ask(Change::Promote(*id)).await,
            MoveLeader { id, .. } => Ok(self.dialler.change(&self.leader()?, Change::MoveLeader(*id)).await?),
            Drain { id, .. } => self.ask(notes::drain(membership::Drain { id: *id, asked: self.now })).await,
            RemoveMember { id, .. } => self.ask(Change::Remove(*id)).await,
            Delete { host, .. } => Ok(self.machines.delete(&self.site(host)?.parts.machine).await?),
            Heal(trouble) => {
                if record.note_failure(&trouble.host, self.now) {
                    self.record(&record).await?;
                }
                Ok(self.machines.delete(&self.site(&trouble.host)?.parts.machine).await?)
            }
            Release { host } => Ok(self.machines.release(&self.site(host)?.parts.machine).await?),
        }
    }

    async fn create_machine(&self, failure_domain: Option<String>) -> Result<(), Error> {
        let Observed { object, cluster, wish, template, .. } = self.observed;
        let wish = seen(wish.as_ref().ok(), "a valid spec")?;
        let blueprint = Blueprint {
            owner: objects::reference(object, true),
            cluster: &cluster.name_any(),
            labels: self.labels(),
            inherited: &wish.inherited,
            deletion: wish.deletion.clone(),
            template: seen(template.as_ref().ok(), "the template")?,
            config: object.spec.etcdadm_config_spec.clone().unwrap_or_default(),
            etcd_version: &wish.settings.version,
            kubernetes_version: wish.kubernetes_version.clone(),
            failure_domain,
        };
        Ok(self.machines.create(blueprint).await?)
    }

    /// Signs the request that was accepted for a host, and leaves the result in its mailbox.
    async fn admit(&self, host: &str, members: &[(String, String)], token: Option<&str>) -> Result<(), Error> {
        let Observed { ca, peer_ca, sites, etcd, policy, .. } = self.observed;
        let at = seen(self.observed.index_of(host), "a Machine")?;
        let Site { addresses, settings: Some(settings), offer: Some(Ok((request, enrolment))), .. } = &sites[at] else {
            return seen(None, "a request");
        };
        let Sighting::Mailbox { index, .. } = etcd.sightings[at] else { return seen(None, "a mailbox") };
        let (ca, peer_ca) = seen(ca.as_ref().ok().zip(peer_ca.as_ref().ok()), "the CAs")?;
        let seat = Seat {
            name: host,
            address: enrolment.address,
            addresses,
            members,
            token,
            flags: &settings.flags,
            lifetime: policy.member_validity,
        };
        let reply = enrolment::reply(request, &seat, ca, peer_ca, self.now)?;
        Ok(self.dialler.answer_mailbox(&etcd.survey.targets[at].mailboxes[index], reply).await?)
    }

    async fn publish(&self, which: ClusterSecret) -> Result<(), Error> {
        let (observed, now) = (self.observed, self.now);
        let ca = || seen(observed.ca.as_ref().ok().cloned(), "the CA");
        match which {
            ClusterSecret::Init => {
                let first = observed.voters().and_then(|voters| Some(voters.first()?.1.to_string()));
                let (address, urls) = seen(first.zip(observed.client_urls()), "a voter")?;
                self.store(which, &[("address", &address), ("clientUrls", &urls)]).await
            }
            ClusterSecret::Follower => {
                self.store(which, &[(follower::KEY, &seen(observed.follower_script(), "a voter")?)]).await
            }
            ClusterSecret::CaCertificate => self.store(which, &[("tls.crt", &ca()?.bundle())]).await,
            _ => {
                let name = format!("{}-kube-apiserver-etcd-client", observed.cluster.name_any());
                let (ca, leaf) = (ca()?, Leaf::client(name).lasting(observed.policy.client_validity));
                self.store_pair(which, spawn_blocking(move || ca.issue(&leaf, KeyKind::Rsa, now)).await??).await
            }
        }
    }

    async fn record(&self, record: &Record) -> Result<(), Error> {
        self.store(ClusterSecret::Record, &[(record::KEY, &record.to_json())]).await
    }

    async fn store_pair(&self, which: ClusterSecret, pair: Pair) -> Result<(), Error> {
        self.store(which, &[("tls.crt", &pair.certificate), ("tls.key", &pair.key)]).await
    }

    /// Fails if the Secret is not as it was observed, present or absent.
    async fn store(&self, which: ClusterSecret, data: &[(&str, &str)]) -> Result<(), Error> {
        let Observed { object, secrets, .. } = self.observed;
        let new = objects::secret(secrets.name(which), self.labels(), objects::reference(object, true), data);
        let api = self.namespace().objects::<Secret>();
        match secrets.get(which) {
            Some(old) => Ok(api.patch(old, json!({"data": new.data})).await?),
            None => Ok(api.create(&new).await?),
        }
    }

    /// The labels of everything that we make. The watch filter is passed on so that Cluster API's own sees our Machines.
    fn labels(&self) -> BTreeMap<String, String> {
        let Observed { object, cluster, .. } = self.observed;
        let filter =
            object.labels().get(names::WATCH_FILTER_LABEL).map(|value| (names::WATCH_FILTER_LABEL, value.clone()));
        let labels = [(names::CLUSTER_NAME_LABEL, cluster.name_any()), (names::ETCD_CLUSTER_LABEL, object.name_any())];
        labels.into_iter().chain(filter).map(|(key, value)| (key.into(), value)).collect()
    }

    async fn ask(&self, change: Change) -> Result<(), Error> {
        Ok(self.dialler.change(self.spokesman()?.0, change).await?)
    }

    fn spokesman(&self) -> Result<(&Endpoint, &Report), Error> {
        seen(self.observed.etcd.survey.spokesman(&self.observed.etcd.sightings), "a healthy voter")
    }

    /// A leader that has no Machine is at the address of its peer URL.
    fn leader(&self) -> Result<Endpoint, Error> {
        let (spokesman, report) = self.spokesman()?;
        let other = self.observed.membership.voters().find(|it| it.id == report.leader && it.id != report.member_id);
        let address = other.and_then(|leader| host_of(&leader.peer_url).parse().ok());
        Ok(Endpoint { address: address.unwrap_or(spokesman.address), ..spokesman.clone() })
    }

    fn site(&self, host: &str) -> Result<&Site, Error> {
        seen(self.observed.index_of(host).map(|index| &self.observed.sites[index]), "a Machine")
    }

    fn client(&self, name: &str) -> Result<&Machine, Error> {
        let mut machines = self.observed.control_plane.clients.iter().map(|client| &client.machine);
        seen(machines.find(|machine| machine.name_any() == name), "a control-plane Machine")
    }

    fn peer_url(&self, host: &str) -> Result<String, Error> {
        Ok(peer_url(seen(self.site(host)?.enrolled(), "an enrolment")?.address))
    }

    fn namespace(&self) -> &Namespace {
        self.machines.namespace
    }
}
