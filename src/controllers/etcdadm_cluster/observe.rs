//! A fresh look at the API server and at etcd.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::control_plane::ControlPlane;
use super::hosts::{Site, Standard};
use super::policy::Policy;
use super::record::Record;
use super::secrets::{CaError, Secrets};
use super::wish::{self, Wish};
use crate::api::capi::Cluster;
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names::{self, ClusterSecret};
use crate::api::settings::SpecError;
use crate::api::version::{self, EtcdVersion};
use crate::controllers::Error;
use crate::etcd::client::Dialler;
use crate::etcd::enrolment::Enrolment;
use crate::etcd::member::{Alarm, Report, Roster};
use crate::etcd::survey::{Probe, Sighting, Survey};
use crate::machines::provider::Found;
use crate::machines::{Inventory, Machines};
use crate::membership::{self, Formation, Host, Member};
use crate::pki::Authority;

pub struct Observed {
    pub object: EtcdadmCluster,
    pub cluster: Cluster,
    pub secrets: Secrets,
    pub record: Option<Record>,
    pub ca: Result<Arc<Authority>, CaError>,
    pub peer_ca: Result<Arc<Authority>, CaError>,
    /// When the first of the two expires, if both can sign.
    pub ca_expiry: Option<Timestamp>,
    /// Of the API server's Secret, if that is from our CA.
    pub client_expiry: Option<Timestamp>,
    /// A Secret that a control plane would read and that would not let it in.
    pub foreign_secret: Option<String>,
    pub policy: Policy,
    pub wish: Result<Wish, SpecError>,
    /// The template, if Machines can be made from the spec as it stands.
    pub template: Result<Found, SpecError>,
    pub leftovers: Vec<EtcdadmConfig>,
    /// These, `etcd`'s targets and sightings, and `membership.hosts` are in the same order.
    pub sites: Vec<Site>,
    pub etcd: Probe,
    /// Those of the voters.
    pub versions: Vec<EtcdVersion>,
    pub control_plane: ControlPlane,
    pub membership: membership::Observed,
}

/// The inner error is a reason to leave the cluster entirely alone.
pub async fn observe(
    object: &EtcdadmCluster,
    cluster: Cluster,
    machines: &Machines<'_>,
    dialler: &Dialler,
    now: Timestamp,
) -> Result<Result<Observed, Cause>, Error> {
    let name = object.name_any();
    let secrets = Secrets::read(machines.namespace, &cluster.name_any(), &name).await?;
    let record = match read_record(&secrets, &name) {
        Ok(record) => record,
        Err(cause) => return Ok(Err(cause)),
    };
    let (ca, peer_ca) = (secrets.authority(ClusterSecret::Ca, now), secrets.authority(ClusterSecret::PeerCa, now));
    let wish = Wish::new(object, record.as_ref().map_or(version::DEFAULT, |record| &record.etcd_version));
    let (Inventory { machines: parts, leftovers }, template, control_plane) = futures::try_join!(
        async { Ok(machines.list(&name).await?) },
        template(&wish, machines),
        ControlPlane::read(&cluster, machines, ca.as_deref().ok()),
    )?;
    let mut sites: Vec<_> = parts.into_iter().map(Site::new).collect();

    // etcd is looked at last, since what it says ages fastest.
    let credentials = secrets.credentials(ca.as_ref().ok()).map(Arc::new);
    let survey = Survey {
        targets: sites.iter().map(|site| site.target(&secrets, credentials.as_ref())).collect(),
        identity: record.as_ref().and_then(Record::identity),
    };
    let sightings = survey.run(dialler).await;
    let roster = survey.roster(dialler, &sightings).await;
    sites.iter_mut().zip(&sightings).for_each(|(site, sighting)| site.read_offer(sighting, now));

    let policy = Policy::of(object);
    let mut observed = Observed {
        membership: membership::Observed {
            replicas: 0,
            max_surge: policy.max_surge,
            formation: record.as_ref().map_or(Formation::None, Record::formation),
            hosts: Vec::new(),
            members: roster.as_ref().map(|roster| roster.members.clone()),
            failure_domains: cluster.failure_domains(),
            obstacle: None,
            patience: policy.patience,
            healed: record.iter().flat_map(|record| &record.healed).map(|healed| healed.at).collect(),
            dependants: Vec::new(),
            drain: roster.as_ref().and_then(Roster::drain),
        },
        ca_expiry: ca.as_ref().ok().zip(peer_ca.as_ref().ok()).map(|(ca, peer_ca)| ca.expiry().min(peer_ca.expiry())),
        client_expiry: ca.as_ref().ok().and_then(|ca| secrets.client_expiry(ca)),
        foreign_secret: ca.as_ref().ok().and_then(|ca| secrets.misleading(ca)),
        object: object.clone(),
        versions: Vec::new(),
        etcd: Probe { survey, sightings, roster },
        cluster,
        secrets,
        record,
        ca,
        peer_ca,
        policy,
        wish,
        template,
        leftovers,
        sites,
        control_plane,
    };
    observed.interpret(now);
    Ok(Ok(observed))
}

fn read_record(secrets: &Secrets, etcd_cluster: &str) -> Result<Option<Record>, Cause> {
    let Some(secret) = secrets.get(ClusterSecret::Record) else { return Ok(None) };
    if let Some(other) = secret.labels().get(names::ETCD_CLUSTER_LABEL).filter(|other| *other != etcd_cluster) {
        let message = format!(
            "A Cluster has one etcd, and Secret {} gives this one's to EtcdadmCluster {other}.",
            secret.name_any()
        );
        return Err(Cause::new(Severity::Error, "ClusterHasEtcd", message));
    }
    let unreadable =
        |error| Cause::new(Severity::Error, "RecordUnreadable", format!("Secret {} {error}.", secret.name_any()));
    Record::from_secret(secret).map(Some).map_err(unreadable)
}

async fn template(wish: &Result<Wish, SpecError>, machines: &Machines<'_>) -> Result<Result<Found, SpecError>, Error> {
    Ok(match wish {
        Ok(wish) => {
            let found = machines.providers.look_up(machines.namespace, &wish.template).await?;
            found.map_err(|error| SpecError::new(wish::TEMPLATE_FIELD, error))
        }
        Err(error) => Err(error.clone()),
    })
}

impl Observed {
    /// Fills in what follows from the rest. No I/O.
    fn interpret(&mut self, now: Timestamp) {
        let votes = |site: &Site, sighting: &Sighting| match (&self.membership.members, sighting) {
            (_, Sighting::Member(report, _)) if report.learner => false,
            (Some(members), _) => members.iter().any(|member| !member.learner && runs(site, sighting, member)),
            (None, sighting) => matches!(sighting, Sighting::Member(..)),
        };
        let seen = || self.sites.iter().zip(&self.etcd.sightings);
        // Founders that have yet to be committed hold nothing, and go if the spec has changed.
        if self.is_committed() || self.has_history() {
            let voters = seen().filter(|(site, sighting)| votes(site, sighting));
            self.versions = voters.filter_map(|(site, sighting)| site.version(sighting)).collect();
        }
        if let Ok(Err(error)) = self.wish.as_ref().map(|wish| wish.settings.version.may_join(&self.versions)) {
            self.template = Err(SpecError::new(wish::CONFIG_FIELD, error));
        }

        let standard = Standard {
            wish: self.wish.as_ref().ok(),
            policy: &self.policy,
            ca_expiry: self.ca_expiry,
            versions: &self.versions,
            alarmed: self.alarms().is_some_and(|alarms| !alarms.is_empty()),
            now,
        };
        self.membership.hosts = seen().map(|(site, sighting)| site.host(sighting, &standard)).collect();
        // A count that cannot be used must not shrink the cluster.
        self.membership.replicas =
            wish::replicas(&self.object).unwrap_or_else(|_| self.membership.staying().count().max(1));

        let unprovisioned =
            || format!("the infrastructure of Cluster {} is not provisioned yet", self.cluster.name_any());
        self.membership.obstacle = (self.template.as_ref().err().map(ToString::to_string))
            .or_else(|| self.ca.as_ref().err().or(self.peer_ca.as_ref().err()).map(ToString::to_string))
            .or_else(|| (!self.cluster.infrastructure_provisioned()).then(unprovisioned));

        if let Some(roster) = &self.etcd.roster {
            self.control_plane.credit(roster);
        }
        self.membership.dependants = self.dependants();
    }

    /// Each Machine, as we and the planner see it.
    pub fn hosts(&self) -> impl Iterator<Item = (&Site, &Host)> {
        self.sites.iter().zip(&self.membership.hosts)
    }

    pub fn is_committed(&self) -> bool {
        matches!(self.membership.formation, Formation::Committed(_))
    }

    /// Whether anything but the record says that this etcd has held data. Then no other is formed (rule 3).
    pub fn has_history(&self) -> bool {
        self.object.status.as_ref().is_some_and(|status| status.initialized == Some(true))
            || self.secrets.get(ClusterSecret::Init).is_some()
            || self.sites.iter().any(|site| site.has_been_ready() || site.is_foreign() || site.is_adopted())
    }

    /// The alarms in force, if a healthy voter can tell.
    pub fn alarms(&self) -> Option<&BTreeSet<Alarm>> {
        Some(&self.etcd.survey.spokesman(&self.etcd.sightings)?.1.alarms)
    }

    pub fn index_of(&self, host: &str) -> Option<usize> {
        self.membership.hosts.iter().position(|candidate| candidate.name == host)
    }

    pub fn report_of(&self, host: &str) -> Option<&Report> {
        match &self.etcd.sightings[self.index_of(host)?] {
            Sighting::Member(report, _) => Some(report),
            _ => None,
        }
    }
}

fn runs(site: &Site, sighting: &Sighting, member: &Member) -> bool {
    match (site.enrolled().and_then(Enrolment::adopted_member), sighting) {
        (Some(id), _) => id == member.id,
        (None, Sighting::Member(report, _)) if site.is_foreign() => report.member_id == member.id,
        _ => Some(&member.name) == site.parts.machine.metadata.name.as_ref(),
    }
}
