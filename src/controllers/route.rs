//! How a Cluster's hosts are reached.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::capi::Cluster;
use crate::api::condition::{Cause, Severity};
use crate::api::names::{ClusterSecret, PROXY_ANNOTATION, PROXY_SECRET_ANNOTATION};
use crate::api::network::is_host_name;
use crate::api::reason::Reason;
use crate::engine::Secrets;
use crate::etcd::client::Dialler;
use crate::etcd::routes::{Protocol, Proxy, Relay, Routes, stand_in_key};
use crate::kubeadm::Network;
use crate::objects::{ApiError, Namespace};
use crate::workload::node_list::Access;

/// Returns the relay on the hosts of a Cluster's QuorateControlPlane, if its endpoint and its CA are known.
pub fn relay(
    cluster: &Cluster,
    secrets: &Secrets,
    is_initialized: bool,
    now: Timestamp,
) -> Option<Relay> {
    let ca = ClusterSecret::KubernetesCa;
    let access = Access {
        network: Network::of(cluster).ok()?,
        ca: secrets.authority(ca, now).ok()?,
        is_local: false,
    };
    let ca_key = secrets.pair(ca).filter(|_| !is_initialized);
    Some(Relay {
        access,
        stand_in_key: ca_key.map(|pair| stand_in_key(&pair.key)),
    })
}

/// Points the dialler at the proxy that the Cluster names, if any, and at the relay. If the proxy
/// cannot be used this says why, and nothing must be dialled: on our own network the hosts' addresses
/// may be somebody else's.
pub async fn set(
    dialler: &Dialler,
    relay: Option<Relay>,
    cluster: &Cluster,
    namespace: &Namespace,
) -> Result<Option<Cause>, ApiError> {
    match read(cluster, namespace).await? {
        Ok(proxy) => {
            dialler.set_routes(Routes { proxy, relay }).await;
            Ok(None)
        }
        Err(message) => Ok(Some(Cause::new(
            Severity::Error,
            Reason::InvalidProxy,
            message,
        ))),
    }
}

/// Reads the proxy that the Cluster's annotations name. The inner error says why it cannot be used.
async fn read(
    cluster: &Cluster,
    namespace: &Namespace,
) -> Result<Result<Option<Proxy>, String>, ApiError> {
    let Some(url) = annotation(cluster, PROXY_ANNOTATION) else {
        return Ok(Ok(None));
    };
    let proxy = match Proxy::parse(url) {
        Ok(proxy) => proxy,
        Err(error) => {
            let problem = error.to_string();
            return Ok(Err(annotation_error(cluster, PROXY_ANNOTATION, &problem)));
        }
    };
    let Some(name) = annotation(cluster, PROXY_SECRET_ANNOTATION) else {
        if proxy.protocol == Protocol::Ssh {
            let problem = "must name the Secret with the bastion's login and host key";
            return Ok(Err(annotation_error(
                cluster,
                PROXY_SECRET_ANNOTATION,
                problem,
            )));
        }
        return Ok(Ok(Some(proxy)));
    };
    if !is_host_name(name) {
        let problem = "must be the name of a Secret in its namespace";
        return Ok(Err(annotation_error(
            cluster,
            PROXY_SECRET_ANNOTATION,
            problem,
        )));
    }
    let Some(secret) = namespace.objects::<Secret>().get(name).await? else {
        let message = format!("Secret {name}, the proxy's login, does not exist.");
        return Ok(Err(message));
    };
    match proxy.with_login(&secret) {
        Ok(proxy) => Ok(Ok(Some(proxy))),
        Err(error) => Ok(Err(format!("Secret {name}, the proxy's login, {error}."))),
    }
}

/// Returns the trimmed value of an annotation, unless that is empty.
fn annotation<'a>(cluster: &'a Cluster, key: &str) -> Option<&'a str> {
    let value = cluster.annotations().get(key)?.trim();
    if value.is_empty() { None } else { Some(value) }
}

fn annotation_error(cluster: &Cluster, key: &str, problem: &str) -> String {
    format!(
        "Annotation {key} of Cluster {} {problem}.",
        cluster.name_any()
    )
}
