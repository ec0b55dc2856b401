//! A fresh look at the API server and at etcd.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::hosts::Site;
use super::record::Record;
use super::secrets::{CaError, Secrets};
use super::wish::{self, Wish};
use crate::api::capi::Cluster;
use crate::api::condition::{Cause, Severity};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::client_url;
use crate::api::settings::SpecError;
use crate::api::version::{self, EtcdVersion};
use crate::controllers::Error;
use crate::etcd::dial::Dialler;
use crate::etcd::member::{Alarm, Report};
use crate::etcd::survey::{Health, Sighting, Survey};
use crate::machines::provider::Found;
use crate::machines::{Inventory, Machines};
use crate::membership::{self, Formation};
use crate::pki::Authority;

pub struct Observed {
    pub object: EtcdadmCluster,
    pub cluster: Cluster,
    pub secrets: Secrets,
    pub record: Option<Record>,
    pub ca: Result<Authority, CaError>,
    pub peer_ca: Result<Authority, CaError>,
    pub wish: Result<Wish, SpecError>,
    /// The template, if Machines can be made from the spec as it stands.
    pub template: Result<Found, SpecError>,
    pub leftovers: Vec<EtcdadmConfig>,
    /// These three, and `membership.hosts`, are in the same order.
    pub sites: Vec<Site>,
    pub survey: Survey,
    pub sightings: Vec<Sighting>,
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
    let Inventory { machines: parts, leftovers } = machines.list(&name).await?;
    let mut sites: Vec<_> = parts.into_iter().map(Site::new).collect();

    let (ca, peer_ca) = (secrets.authority(ClusterSecret::Ca, now), secrets.authority(ClusterSecret::PeerCa, now));
    let credentials = secrets.credentials(ca.as_ref().ok(), now);
    let survey = Survey {
        targets: sites.iter().map(|site| site.target(&secrets, credentials.as_ref())).collect(),
        identity: record.as_ref().and_then(Record::identity),
    };
    let sightings = survey.run(dialler).await;
    let members = survey.members(dialler, &sightings).await;
    sites.iter_mut().zip(&sightings).for_each(|(site, sighting)| site.read_offer(sighting, now));

    let wish = Wish::new(object, record.as_ref().map_or(version::DEFAULT, |record| &record.etcd_version));
    let template = template(&wish, &sightings, machines).await;
    let ca_problem = ca.as_ref().err().or(peer_ca.as_ref().err()).map(ToString::to_string);
    let host = |(site, sighting): (&Site, _)| site.host(sighting, wish.as_ref().ok(), ca_problem.is_none());
    let hosts: Vec<_> = sites.iter().zip(&sightings).map(host).collect();
    let unprovisioned = || format!("the infrastructure of Cluster {} is not provisioned yet", cluster.name_any());
    let membership = membership::Observed {
        // A count that cannot be used must not shrink the cluster.
        replicas: wish::replicas(object).unwrap_or_else(|_| hosts.iter().filter(|host| host.stays()).count().max(1)),
        formation: record.as_ref().map_or(Formation::None, Record::formation),
        hosts,
        members,
        failure_domains: cluster.failure_domains(),
        obstacle: (template.as_ref().err().map(ToString::to_string))
            .or(ca_problem)
            .or_else(|| (!cluster.infrastructure_provisioned()).then(unprovisioned)),
    };
    let object = object.clone();
    Ok(Ok(Observed {
        object,
        cluster,
        secrets,
        record,
        ca,
        peer_ca,
        wish,
        template,
        leftovers,
        sites,
        survey,
        sightings,
        membership,
    }))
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

async fn template(
    wish: &Result<Wish, SpecError>,
    sightings: &[Sighting],
    machines: &Machines<'_>,
) -> Result<Found, SpecError> {
    let wish = wish.as_ref().map_err(Clone::clone)?;
    if let Some(oldest) = oldest_version(sightings) {
        let refused = |error| SpecError::new(wish::CONFIG_FIELD, error);
        wish.settings.version.may_join(&oldest).map_err(refused)?;
    }
    machines
        .providers
        .get(machines.namespace, &wish.template)
        .await
        .map_err(|error| SpecError::new(wish::TEMPLATE_FIELD, error))
}

pub fn oldest_version(sightings: &[Sighting]) -> Option<EtcdVersion> {
    let version = |sighting: &Sighting| match sighting {
        Sighting::Member(report, Health::Good { .. }) => report.version.parse().ok(),
        _ => None,
    };
    sightings.iter().filter_map(version).min()
}

impl Observed {
    pub fn is_committed(&self) -> bool {
        matches!(self.membership.formation, Formation::Committed(_))
    }

    /// Whether anything but the record says that this etcd has held data. Then no other is formed (rule 3).
    pub fn has_history(&self) -> bool {
        self.object.status.as_ref().is_some_and(|status| status.initialized == Some(true))
            || self.secrets.get(ClusterSecret::Init).is_some()
            || self.sites.iter().any(|site| site.parts.machine.labels().contains_key(names::ETCD_READY_LABEL))
    }

    /// The alarms in force, if a healthy voter can tell.
    pub fn alarms(&self) -> Option<&BTreeSet<Alarm>> {
        Some(&self.survey.spokesman(&self.sightings)?.1.alarms)
    }

    pub fn index_of(&self, host: &str) -> Option<usize> {
        self.membership.hosts.iter().position(|candidate| candidate.name == host)
    }

    pub fn report_of(&self, host: &str) -> Option<&Report> {
        match &self.sightings[self.index_of(host)?] {
            Sighting::Member(report, _) => Some(report),
            _ => None,
        }
    }

    /// The client URLs to publish: those of the voters that stay, or of all voters while none does.
    /// Unknown before the commit and without a quorum.
    pub fn endpoints(&self) -> Option<Vec<(IpAddr, String)>> {
        let voters = self.sites.iter().zip(&self.membership.hosts);
        let voters = voters.filter(|(_, host)| self.membership.member_of(host).is_some_and(|member| !member.learner));
        let (staying, going): (Vec<_>, Vec<_>) = voters.partition(|(_, host)| host.stays());
        let chosen = if staying.is_empty() { going } else { staying };
        let addresses = chosen.iter().filter_map(|(site, _)| site.enrolled()).map(|enrolment| enrolment.address);
        let mut endpoints: Vec<_> = addresses.map(|address| (address, client_url(address))).collect();
        endpoints.sort_by(|a, b| a.1.cmp(&b.1));
        (self.is_committed() && !endpoints.is_empty()).then_some(endpoints)
    }

    pub fn client_urls(&self) -> Option<String> {
        Some(self.endpoints()?.into_iter().map(|(_, url)| url).collect::<Vec<_>>().join(","))
    }
}
