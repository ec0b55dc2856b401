//! What a pass would find if a KubeadmControlPlane's Machines were Quorate's already, for `quorate adopt`.

use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::external_etcd::EtcdTopology;
use super::observe::{self, Observed, Proposed};
pub use super::origin::KEY as ORIGIN_KEY;
use super::origin::Origin;
use super::record::ControlPlaneRecord;
use super::{Memory, effective};
use crate::api::capi::{Cluster, Machine};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::host_of;
use crate::api::version;
use crate::controllers::Error;
use crate::engine::membership::{Contact, HostProblem, ReplaceReason};
use crate::kubeadm::Network;
use crate::machines::Machines;
use crate::objects::{self, ApiError, Namespace};
use crate::workload::api;
use crate::workload::node_list::WorkloadError;

const TIMEOUT: Duration = Duration::from_secs(15);

/// What the look at the running cluster has found.
#[derive(Default)]
pub struct Preview {
    /// Why the cluster cannot be taken over as it is.
    pub refusals: Vec<String>,
    /// What the hosts count as made from, to be stored under [`ORIGIN_KEY`].
    pub origin: String,
    /// The fields of `spec.addons` for the add-ons that the cluster does not have.
    pub absent_addons: Vec<&'static str>,
}

/// Returns the record of a control plane whose API has answered before it was made.
pub fn initial_record() -> String {
    json!(ControlPlaneRecord::of_running_cluster()).to_string()
}

/// Returns the value of `STORE_ANNOTATION` for the control plane's Machines.
pub async fn etcd_topology(
    object: &QuorateControlPlane,
    cluster: &Cluster,
    namespace: &Namespace,
) -> Result<String, ApiError> {
    let effective = effective::read(object, &cluster.name_any(), namespace).await?;
    Ok(EtcdTopology::of(&effective).mark())
}

/// Looks at `hosts` as the Machines of `object`. They were made from the spec of `converted`.
pub async fn preview(
    object: &QuorateControlPlane,
    converted: &QuorateControlPlane,
    cluster: &Cluster,
    hosts: &[Machine],
    machines: &Machines<'_>,
) -> Result<Preview, Error> {
    let cluster_name = cluster.name_any();
    let kubeadm = &converted.spec.kubeadm_config_spec.cluster_configuration;
    let endpoints = (kubeadm.etcd.external.as_ref()).map_or(&[][..], |etcd| &etcd.endpoints);
    let converted = effective::read(converted, &cluster_name, machines.namespace).await?;
    let mut memory = Memory::default();
    let mut look = async |etcd_version: &str| {
        let origin = json!(Origin::of(&converted, etcd_version)).to_string();
        let name = ClusterSecret::Adoption.name(&cluster_name);
        let data = [(ORIGIN_KEY, origin.as_str())];
        let proposed = Proposed {
            machines: hosts.to_vec(),
            secret: objects::secret(name, [].into(), <_>::default(), &data),
        };
        let now = Timestamp::now();
        let observed = observe::observe(
            object,
            cluster.clone(),
            Some(proposed),
            machines,
            &mut memory,
            now,
        );
        Ok::<_, Error>(observed.await?.map(|observed| (observed, origin)))
    };
    // Only the members can tell which version they run.
    let mut found = look(version::DEFAULT).await?;
    if let Ok((observed, _)) = &found
        && let Some(running) = observed.etcd().versions.iter().min()
    {
        found = look(&running.to_string()).await?;
    }
    let mut preview = Preview::default();
    match found {
        Ok((observed, origin)) => {
            preview.origin = origin;
            preview.refusals = refusals(&observed);
            preview.refusals.extend(other_etcd(&observed, endpoints));
            if preview.refusals.is_empty()
                && let Err(error) = read_workload(&observed, &memory, &mut preview).await
            {
                preview.refusals.push(unreachable(&error));
            }
        }
        Err(cause) => preview
            .refusals
            .push(cause.message.trim_end_matches('.').into()),
    }
    Ok(preview)
}

fn unreachable(error: &WorkloadError) -> String {
    format!("the cluster's API must work, and be reachable from here: {error}")
}

fn refusals(observed: &Observed) -> Vec<String> {
    let membership = &observed.etcd().membership;
    if let Some(Err(error)) = observed.node_probe.as_ref().map(|probe| &probe.seen) {
        return vec![unreachable(error)];
    }
    if let Some(why) = etcd_problem(observed) {
        return vec![format!("etcd is not healthy: {why}")];
    }
    let mut found = Vec::new();
    if let Err(error) = &observed.group.template {
        found.push(error.to_string());
    } else if let Err(error) = &observed.etcd().cas.client
        && observed.etcd().has_members()
    {
        found.push(error.to_string());
    } else if let Some(obstacle) = observed.obstacle() {
        found.push(obstacle.text().into());
    }
    let config = &observed.object.spec.kubeadm_config_spec;
    for difference in config.join_differences() {
        found.push(format!(
            "{} differs from initConfiguration, which every host of Quorate's takes. Make the two agree",
            difference.field()
        ));
    }
    let problems = membership.control_plane_problems();
    if !problems.is_empty() {
        found.push(format!(
            "the control plane is not healthy: {}",
            HostProblem::list(&problems)
        ));
    }
    for host in &membership.hosts {
        if let Some(reason) = membership.replace_reason(host) {
            let advice = match reason {
                ReplaceReason::Certificate => {
                    ". Roll the Machines first, or set a lower spec.rollout.before.certificatesExpiryDays"
                }
                _ => "",
            };
            let name = &host.name;
            found.push(format!(
                "Quorate would replace {name} at once, since {reason}{advice}"
            ));
        }
    }
    found
}

/// New hosts will use the Cluster's EtcdadmCluster, so the present ones must list or follow its members (rule 9).
fn other_etcd(observed: &Observed, endpoints: &[String]) -> Option<String> {
    let etcd = &observed.external_etcd;
    let name = etcd.cluster.as_ref()?.name_any();
    let leads_there = |url: &String| {
        let host = host_of(url);
        host.parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
            || etcd.status.endpoints.iter().any(|own| host_of(own) == host)
    };
    (!endpoints.iter().any(leads_there))
        .then(|| format!("its etcd endpoints are not those of the Cluster's EtcdadmCluster {name}"))
}

fn etcd_problem(observed: &Observed) -> Option<String> {
    if !observed.etcd().has_members() {
        let external = &observed.external_etcd;
        // The user's own etcd need not be reachable from anywhere but the API servers.
        let is_seen = external.cluster.is_some()
            || (external.status.members.iter()).any(|member| member.version.is_some());
        let problem = external.problem.as_ref().filter(|_| is_seen)?;
        return Some(problem.message.trim_end_matches('.').into());
    }
    let etcd = observed.etcd();
    let membership = &etcd.membership;
    let mut ids = Vec::new();
    for host in &membership.hosts {
        match host.contact {
            Contact::Healthy { id, .. } => ids.push(id),
            _ => return Some(membership.problem_of(host).to_string()),
        }
    }
    if let Some(alarm) = etcd.alarms().and_then(|alarms| alarms.first()) {
        return Some(format!("it has a {} alarm", alarm.name));
    }
    let Some(members) = &membership.members else {
        return Some("no quorum confirms its member list".into());
    };
    if let Some(member) = members
        .iter()
        .find(|member| member.learner || !ids.contains(&member.id))
    {
        let url = &member.peer_url;
        return Some(format!(
            "the member at {url} is a learner, or has no Machine"
        ));
    }
    (members.len() != ids.len()).then(|| "its member list lacks a Machine's member".into())
}

/// Finds what the running cluster has that its KubeadmControlPlane does not say.
async fn read_workload(
    observed: &Observed,
    memory: &Memory,
    preview: &mut Preview,
) -> Result<(), WorkloadError> {
    let Some(access) = &observed.access else {
        return Ok(());
    };
    let get = |api_version, kind, name| {
        memory
            .workload
            .call(access, TIMEOUT, move |client| async move {
                let api = api(client, api_version, kind, Some("kube-system"));
                api.get_opt(name).await
            })
    };
    for (field, kind, name) in [
        ("coreDNS", "Deployment", "coredns"),
        ("kubeProxy", "DaemonSet", "kube-proxy"),
    ] {
        if get("apps/v1", kind, name).await?.is_none() {
            preview.absent_addons.push(field);
        }
    }
    if let Some(config_map) = get("v1", "ConfigMap", "kubeadm-config").await?
        && let Some(text) = config_map.data["data"]["ClusterConfiguration"].as_str()
        && let Ok(config) = serde_saphyr::from_str::<Value>(text)
    {
        let differences = network_differences(&config["networking"], &access.network);
        preview.refusals.extend(differences);
    }
    Ok(())
}

/// New hosts get the Cluster's network, which a v1beta1 KubeadmControlPlane could overrule.
fn network_differences(running: &Value, network: &Network) -> Vec<String> {
    let wanted = [
        network.domain.clone(),
        network.pod_subnets(),
        network.service_subnets(),
    ];
    let mut found = Vec::new();
    for ((theirs, ours), wanted) in Network::FIELDS.into_iter().zip(wanted) {
        let running = running[theirs].as_str().unwrap_or_default();
        if running.replace(' ', "") != wanted && !running.is_empty() {
            found.push(format!(
                "the cluster runs with {theirs} {running}. Put that in the Cluster's spec.clusterNetwork.{ours}"
            ));
        }
    }
    found
}

/// Whether a label or an annotation of a Machine is one that a control plane keeps, and no user or EtcdadmCluster.
pub fn is_control_planes(key: &str) -> bool {
    let others = [
        names::MEMBER_HOOK_ANNOTATION,
        names::ETCD_READY_LABEL,
        names::CERTIFICATES_EXPIRY_ANNOTATION,
    ];
    let has_our_prefix =
        key.starts_with(names::QUORATE_LABEL) || key.starts_with("etcdcluster.cluster.x-k8s.io/");
    others.contains(&key) || (has_our_prefix && key != names::CLIENT_ANNOTATION)
}
