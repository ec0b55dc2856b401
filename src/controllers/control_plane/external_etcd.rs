//! Where the cluster's data is, and how an etcd that is not on the control-plane hosts is doing.

use std::net::IpAddr;
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::capi::{self, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::etcd::External;
use crate::api::control_plane::status::EtcdStatus;
use crate::api::etcdadm_cluster::{EtcdadmCluster, MemberStatus};
use crate::api::names::{self, ClusterSecret};
use crate::api::network::{host_of, is_host_name};
use crate::api::reason::Reason;
use crate::api::version::EtcdVersion;
use crate::engine::Secrets;
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::probe::{Health, Probe, ProbeRequest, ProbeResult, Target};
use crate::{objects, pki};

pub const NOT_FOUND: Reason = Reason::EtcdNotFound;

#[derive(Clone, Debug, PartialEq)]
pub enum EtcdTopology {
    Stacked,
    /// The EtcdadmCluster of this name.
    Cluster(String),
    External,
}

impl EtcdTopology {
    pub fn of(object: &QuorateControlPlane) -> Self {
        let etcd = &object.spec.etcd;
        let kubeadm = &object.spec.kubeadm_config_spec.cluster_configuration;
        match &etcd.cluster_ref {
            Some(reference) => Self::Cluster(reference.name.clone()),
            None if etcd.dedicated.is_some() => Self::Cluster(Self::own_cluster_name(object)),
            None if etcd.external.is_some() || kubeadm.etcd.external.is_some() => Self::External,
            None => Self::Stacked,
        }
    }

    /// Returns the name of the EtcdadmCluster for `spec.etcd.dedicated`. That may have 63 characters too.
    pub fn own_cluster_name(object: &QuorateControlPlane) -> String {
        let prefix = format!("{:.58}", object.name_any());
        format!("{}-etcd", prefix.trim_end_matches('.'))
    }

    /// Reads the topology that a Machine was created for.
    pub fn of_machine(machine: &Machine) -> Option<Self> {
        match machine.annotations().get(names::STORE_ANNOTATION)?.as_str() {
            names::STACKED => Some(Self::Stacked),
            "external" => Some(Self::External),
            mark => Some(Self::Cluster(mark.strip_prefix("EtcdadmCluster/")?.into())),
        }
    }

    /// Returns the topology as it is stored on Machines.
    pub fn mark(&self) -> String {
        match self {
            Self::Stacked => names::STACKED.into(),
            Self::Cluster(name) => format!("EtcdadmCluster/{name}"),
            Self::External => "external".into(),
        }
    }
}

/// Parses one of the user's endpoints. Returns the URL as an API server is given it, with its host and port.
pub fn external(text: &str) -> Option<(&str, &str, u16)> {
    let url = text.trim().trim_end_matches('/');
    let host = host_of(url);
    let (_, port) = url.strip_prefix("https://")?.rsplit_once(':')?;
    let port = port.parse().ok()?;
    if !is_host_name(host) && host.parse::<IpAddr>().is_err() {
        return None;
    }
    Some((url, host, port))
}

/// When the certificate expires that a new host would be given.
pub fn client_expiry(secrets: &Secrets) -> Option<Timestamp> {
    pki::first_expiry(&secrets.pair(ClusterSecret::ApiServerClient)?.certificate)
}

#[derive(Default)]
pub struct ExternalEtcd {
    pub cluster: Option<EtcdadmCluster>,
    pub probe: Option<Probe>,
    pub status: EtcdStatus,
    /// Why it is not wholly healthy.
    pub problem: Option<Cause>,
    /// Why a new host could not use it.
    pub obstacle: Option<String>,
}

impl ExternalEtcd {
    /// Returns the lowest version that a member reports.
    pub fn oldest_version(&self) -> Option<EtcdVersion> {
        let members = self.status.members.iter();
        members
            .filter_map(|member| member.version.as_ref()?.parse().ok())
            .min()
    }

    /// Assesses an EtcdadmCluster, which must be the control plane's own if it is `dedicated`.
    /// Its CA and a client certificate are required beside the Secrets in `needed`.
    pub fn of_cluster(
        object: &impl ResourceExt,
        dedicated: bool,
        name: &str,
        found: Option<EtcdadmCluster>,
        secrets: &Secrets,
        needed: &[ClusterSecret],
    ) -> Self {
        let refuse = |severity, reason, problem: String| Self {
            problem: Some(Cause::new(severity, reason, format!("{problem}."))),
            obstacle: Some(problem),
            ..Self::default()
        };
        let Some(cluster) = found else {
            if dedicated {
                let problem = format!("EtcdadmCluster {name} has yet to be created");
                return refuse(Severity::Info, NOT_FOUND, problem);
            }
            return refuse(
                Severity::Warning,
                NOT_FOUND,
                format!("EtcdadmCluster {name} does not exist"),
            );
        };
        let is_foreign = dedicated && !is_ours(&cluster, object);
        if is_foreign || capi::cluster_name(&cluster) != capi::cluster_name(object) {
            let whose = if is_foreign {
                "this control plane's; name it in spec.etcd.clusterRef"
            } else {
                "of this Cluster"
            };
            return refuse(
                Severity::Error,
                Reason::ForeignEtcd,
                format!("EtcdadmCluster {name} is not {whose}"),
            );
        }

        let status = cluster.status.clone().unwrap_or_default();
        let ready = status
            .conditions
            .iter()
            .find(|condition| condition.kind == "Ready");
        let ready_message = ready
            .and_then(|ready| ready.message.as_deref())
            .unwrap_or("It has not reported yet.");
        let healthy = |member: &MemberStatus| member.healthy && !member.learner;
        let serves = status.members.iter().any(healthy);
        let is_healthy = serves
            && status
                .members
                .iter()
                .all(|member| member.alarms.is_empty() && (member.healthy || member.learner));
        let severity = if status.initialized == Some(true) {
            Severity::Warning
        } else {
            Severity::Info
        };
        let problem = Cause::new(
            severity,
            Reason::EtcdNotHealthy,
            format!("EtcdadmCluster {name}: {ready_message}"),
        );
        let obstacle = if serves {
            missing(secrets, needed)
        } else if ready.is_some_and(|ready| ready.has_reason(Reason::InProgress)) {
            Some(format!("EtcdadmCluster {name} has no healthy member yet"))
        } else {
            Some(format!(
                "EtcdadmCluster {name} has no healthy member ({})",
                ready_message.trim_end_matches('.')
            ))
        };
        let endpoints = status
            .endpoints
            .iter()
            .flat_map(|urls| urls.split(','))
            .map(String::from)
            .collect();
        let status = EtcdStatus {
            endpoints,
            members: status.members,
        };
        Self {
            cluster: Some(cluster),
            probe: None,
            status,
            problem: (!is_healthy).then_some(problem),
            obstacle,
        }
    }

    /// Probes an EtcdadmCluster's members as an API server would reach them. Its controller judges their health.
    pub async fn probe_members(&mut self, secrets: &Secrets, dialler: &Dialler) {
        let Some(credentials) = secrets.credentials(None).map(Arc::new) else {
            return;
        };
        let urls = self.status.endpoints.iter();
        let addresses = urls.filter_map(|url| host_of(url).parse().ok());
        let target = |address| Target {
            members: vec![Endpoint::new(address, credentials.clone())],
            ..Target::default()
        };
        let request = ProbeRequest {
            targets: addresses.map(target).collect(),
            ..ProbeRequest::default()
        };
        self.probe = Some(request.probe(dialler).await);
    }

    /// Probes the user's own etcd, which Quorate never changes.
    pub async fn of_external(
        spec: Option<&External>,
        secrets: &Secrets,
        dialler: &Dialler,
    ) -> Self {
        let urls = spec.into_iter().flat_map(|external| &external.endpoints);
        let urls: Vec<_> = urls.filter_map(|text| external(text)).collect();
        let endpoints = urls.iter().map(|(url, ..)| url.to_string()).collect();
        let obstacle = missing(secrets, &[]);
        let credentials = if obstacle.is_none() {
            secrets.credentials(None)
        } else {
            None
        };
        let Some(credentials) = credentials.map(Arc::new) else {
            let problem = obstacle.as_ref().map(|why| {
                Cause::new(
                    Severity::Error,
                    Reason::EtcdSecretMissing,
                    format!("{why}."),
                )
            });
            return Self {
                status: EtcdStatus {
                    endpoints,
                    members: Vec::new(),
                },
                problem,
                obstacle,
                ..Self::default()
            };
        };

        let found = join_all(urls.iter().map(|(_, host, _)| dialler.resolve(host))).await;
        let mut targets = Vec::new();
        for ((_, host, port), addresses) in urls.iter().zip(found) {
            let endpoint = |address| Endpoint {
                address,
                translated: Vec::new(),
                port: *port,
                name: Some(host.to_string()),
                credentials: credentials.clone(),
            };
            targets.push(Target {
                members: addresses.into_iter().map(endpoint).collect(),
                ..Target::default()
            });
        }
        let request = ProbeRequest {
            targets,
            ..ProbeRequest::default()
        };
        let probe = request.probe(dialler).await;
        let members: Vec<_> = urls
            .iter()
            .zip(&probe.results)
            .map(|((url, ..), result)| member(url, result, &probe))
            .collect();

        let unhealthy = members
            .iter()
            .filter_map(describe_problem)
            .collect::<Vec<_>>()
            .join(", ");
        let problem = Cause::new(
            Severity::Warning,
            Reason::EtcdNotHealthy,
            format!("These endpoints are not healthy: {unhealthy}."),
        );
        let status = EtcdStatus { endpoints, members };
        Self {
            cluster: None,
            probe: Some(probe),
            status,
            problem: (!unhealthy.is_empty()).then_some(problem),
            obstacle,
        }
    }
}

/// Returns a member's URL and its problem, if it has one.
fn describe_problem(member: &MemberStatus) -> Option<String> {
    let url = member.client_url.as_ref()?;
    if let Some(message) = &member.message {
        return Some(format!("{url} ({message})"));
    }
    if member.alarms.is_empty() {
        return None;
    }
    Some(format!("{url} (alarm {})", member.alarms.join(" and ")))
}

/// Whether the EtcdadmCluster is labelled as this control plane's.
pub fn is_ours(cluster: &EtcdadmCluster, object: &impl ResourceExt) -> bool {
    cluster.labels().get(names::QUORATE_LABEL) == object.meta().name.as_ref()
}

/// The first thing that a new host needs from a Secret, and that is not there.
fn missing(secrets: &Secrets, more: &[ClusterSecret]) -> Option<String> {
    let ca = ClusterSecret::CaCertificate;
    let client = ClusterSecret::ApiServerClient;
    if let Some(which) = [ca, client]
        .iter()
        .chain(more)
        .find(|which| secrets.get(**which).is_none())
    {
        return Some(format!("Secret {} does not exist", secrets.name(*which)));
    }
    let text = |which, key| {
        secrets
            .get(which)
            .map(|secret| objects::text(secret, key))
            .unwrap_or_default()
    };
    for which in [ca, client] {
        if pki::first_expiry(&text(which, "tls.crt")).is_none() {
            let name = secrets.name(which);
            return Some(format!("Secret {name} has no certificate under tls.crt"));
        }
    }
    if text(client, "tls.key").trim().is_empty() {
        let name = secrets.name(client);
        return Some(format!("Secret {name} has no key under tls.key"));
    }
    None
}

fn member(url: &str, probed: &ProbeResult, probe: &Probe) -> MemberStatus {
    let mut status = MemberStatus {
        client_url: Some(url.into()),
        ..MemberStatus::default()
    };
    match probed {
        ProbeResult::Member(report, health) => {
            let listed = probe
                .member_list
                .iter()
                .flat_map(|member_list| &member_list.members)
                .find(|member| member.id == report.member_id);
            status.id = format!("{:x}", report.member_id);
            status.peer_url = listed
                .map(|member| member.peer_url.clone())
                .unwrap_or_default();
            status.message = if let Health::Bad(problem) = health {
                Some(problem.to_string())
            } else {
                None
            };
            status.healthy = status.message.is_none();
            status.leader = report.leader == report.member_id;
            status.learner = report.learner;
            status.version = Some(report.version.clone());
            let alarms = report
                .alarms
                .iter()
                .filter(|alarm| alarm.member_id == report.member_id);
            status.alarms = alarms.map(|alarm| alarm.name.clone()).collect();
        }
        ProbeResult::Unreachable(errors) => {
            status.message = Some(
                errors
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(" and "),
            );
        }
        ProbeResult::None | ProbeResult::Mailbox { .. } => {
            status.message = Some("its name does not resolve".into())
        }
    }
    status
}
