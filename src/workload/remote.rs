//! A real workload cluster, reached through kube-rs.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use hyper::Uri;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::KubeConfigOptions;
use kube::core::Request;
use kube::{Client, Config, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::addons::AddonObject;
use super::client::{Workload, WorkloadApi, api, call};
use super::node_list::{Access, Node, NodeList, NodeQuery, WorkloadError};
use super::survey::{ObjectId, Renewal, Survey, SurveyQuery};
use super::{nodes, upkeep};
use crate::api::control_plane::kubeadm::Taint;
use crate::kubeadm;
use crate::pki::{KeyKind, Leaf};

const NODES_TIMEOUT: Duration = Duration::from_secs(5);
/// The part of `NODES_TIMEOUT` that a kubelet may take to answer.
const KUBELET_TIMEOUT: Duration = Duration::from_secs(2);
const ADDON_TIMEOUT: Duration = Duration::from_secs(15);
const FIELD_MANAGER: &str = "quorate";

#[derive(Default)]
struct RemoteCluster {
    connection: Mutex<Option<Connection>>,
}

/// A client, with the endpoint and the CAs that it was made for.
struct Connection {
    client: Client,
    url: String,
    ca_bundle: String,
}

impl Default for Workload {
    fn default() -> Self {
        Self::new(Box::new(RemoteCluster::default()))
    }
}

#[async_trait]
impl WorkloadApi for RemoteCluster {
    fn fresh(&self) -> Box<dyn WorkloadApi> {
        Box::new(Self::default())
    }

    async fn list_nodes(
        &self,
        access: &Access,
        focus: &NodeQuery,
    ) -> Result<NodeList, WorkloadError> {
        call(self, access, NODES_TIMEOUT, |client| {
            list_nodes(client, focus)
        })
        .await
    }

    async fn apply_addon(
        &self,
        access: &Access,
        objects: &[AddonObject],
    ) -> Result<Vec<String>, WorkloadError> {
        call(self, access, ADDON_TIMEOUT, |client| {
            apply_all(client, objects)
        })
        .await
    }

    async fn delete_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        call(self, access, NODES_TIMEOUT, |client| {
            delete_node(client, name)
        })
        .await
    }

    async fn mark_node(
        &self,
        access: &Access,
        name: &str,
        taints: &[Taint],
    ) -> Result<(), WorkloadError> {
        call(self, access, NODES_TIMEOUT, |client| {
            mark_node(client, name, taints)
        })
        .await
    }

    async fn drain_node(
        &self,
        access: &Access,
        name: &str,
        pods: &[ObjectId],
    ) -> Result<(), WorkloadError> {
        call(self, access, ADDON_TIMEOUT, |client| {
            upkeep::drain(client, name, pods)
        })
        .await
    }

    async fn uncordon_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        call(self, access, ADDON_TIMEOUT, |client| {
            upkeep::uncordon(client, name)
        })
        .await
    }

    async fn survey(&self, access: &Access, query: &SurveyQuery) -> Result<Survey, WorkloadError> {
        let bundle = access.ca.bundle();
        call(self, access, ADDON_TIMEOUT, |client| {
            upkeep::survey(client, &bundle, query)
        })
        .await
    }

    async fn renew(&self, access: &Access, renewal: &Renewal) -> Result<(), WorkloadError> {
        call(self, access, ADDON_TIMEOUT, |client| {
            upkeep::renew(client, renewal)
        })
        .await
    }

    async fn connect(&self, access: &Access) -> Result<Client, WorkloadError> {
        let url = access.network.url();
        if let Some(kept) = self.connection.lock().await.as_ref()
            && kept.url == url
            && kept.ca_bundle == access.ca.bundle()
        {
            return Ok(kept.client.clone());
        }
        new_client(access)
            .await
            .map_err(|error| WorkloadError::Tls(url, error.to_string()))
    }

    async fn keep(&self, access: &Access, client: Option<Client>) {
        *self.connection.lock().await = client.map(|client| Connection {
            client,
            url: access.network.url(),
            ca_bundle: access.ca.bundle(),
        });
    }
}

type AnyError = Box<dyn Error + Send + Sync>;

impl Access {
    /// Returns the proxy that `HTTPS_PROXY` and `NO_PROXY` give for the API.
    pub async fn proxy(&self) -> Result<Option<Uri>, AnyError> {
        Ok(self.config().await?.proxy_url)
    }

    async fn config(&self) -> Result<Config, AnyError> {
        let leaf = Leaf::client("quorate".into());
        let admin = self.ca.issue(&leaf, KeyKind::Ecdsa, Timestamp::now())?;
        let kubeconfig = kubeadm::kubeconfig(&self.network, &self.ca.bundle(), &admin);
        let kubeconfig = serde_json::from_value(kubeconfig)?;
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        let proxy = config.proxy_url.take().filter(|_| !self.is_local);
        config.proxy_url = proxy.map(usable_proxy).transpose()?;
        Ok(config)
    }
}

/// Takes a proxy without a scheme for an HTTP proxy, as Go does. kube's own error would quote the password.
fn usable_proxy(url: Uri) -> Result<Uri, AnyError> {
    match url.scheme_str() {
        None => Ok(format!("http://{url}").parse()?),
        Some("http" | "https" | "socks5" | "socks5h") => Ok(url),
        Some(_) => Err("HTTPS_PROXY must begin with http://, https:// or socks5://".into()),
    }
}

async fn new_client(access: &Access) -> Result<Client, AnyError> {
    Ok(access.config().await?.try_into()?)
}

async fn list_nodes(client: Client, focus: &NodeQuery) -> Result<NodeList, kube::Error> {
    let node_api = api(client.clone(), "v1", "Node", None);
    let labelled = ListParams::default().labels(kubeadm::node::LABELS[0]);
    let mut objects = node_api.list(&labelled).await?.items;
    for name in &focus.names {
        if objects.iter().all(|node| node.name_any() != *name) {
            objects.extend(node_api.get_opt(name).await?);
        }
    }
    let pod_api = api(client.clone(), "v1", "Pod", Some("kube-system"));
    let static_pods = ListParams::default().labels("tier=control-plane");
    let pods = json!(pod_api.list(&static_pods).await?);
    let mut list: NodeList = objects
        .iter()
        .map(|node| nodes::describe(&json!(node), &pods))
        .collect();

    for (node, object) in list.iter_mut().zip(&objects) {
        node.drain = upkeep::read_drain(&client, object).await?;
    }
    let incomplete = list
        .iter_mut()
        .filter(|node| node.silent.is_none() && !node.unmirrored.is_empty());
    join_all(incomplete.map(|node| ask_kubelet(client.clone(), node))).await;
    if let Some(max_age) = focus.lapse {
        for node in &mut list {
            let renewed = lease_renewal(client.clone(), &node.name).await?;
            node.lapsed =
                renewed.is_none_or(|time| Timestamp::now().duration_since(time) > max_age);
        }
    }
    list.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(list)
}

/// Returns when a Node's kubelet last renewed its Lease.
async fn lease_renewal(client: Client, node: &str) -> Result<Option<Timestamp>, kube::Error> {
    let leases = api(
        client,
        "coordination.k8s.io/v1",
        "Lease",
        Some("kube-node-lease"),
    );
    let lease = leases.get_opt(node).await?;
    Ok(lease.and_then(|lease| lease.data["spec"]["renewTime"].as_str()?.parse().ok()))
}

/// Asks a kubelet for its pods, through the API server. A kubelet knows its static pods even if they have no mirror pods.
async fn ask_kubelet(client: Client, node: &mut Node) {
    let Ok(request) = Request::new("/api/v1/nodes").get_subresource("proxy/pods", &node.name)
    else {
        return;
    };
    let answer = tokio::time::timeout(KUBELET_TIMEOUT, client.request::<Value>(request)).await;
    if let Ok(Ok(pods)) = answer {
        nodes::complete(node, &pods);
    }
}

async fn delete_node(client: Client, name: &str) -> Result<(), kube::Error> {
    let api = api(client, "v1", "Node", None);
    api.delete_opt(name, &DeleteParams::default()).await?;
    Ok(())
}

async fn mark_node(client: Client, name: &str, taints: &[Taint]) -> Result<(), kube::Error> {
    let api = api(client, "v1", "Node", None);
    let Some(node) = api.get_opt(name).await? else {
        return Ok(());
    };
    if let Some(patch) = nodes::label_and_taint_patch(&json!(node), taints) {
        api.patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await?;
    }
    Ok(())
}

async fn apply_all(client: Client, objects: &[AddonObject]) -> Result<Vec<String>, kube::Error> {
    let written = try_join_all(objects.iter().map(|object| apply(client.clone(), object))).await?;
    Ok(written.into_iter().flatten().collect())
}

/// Creates, patches or deletes an object. Returns its kind and name, unless it was up to date.
async fn apply(client: Client, object: &AddonObject) -> Result<Option<String>, kube::Error> {
    let api = api(client, object.api_version, object.kind, object.namespace);
    match api.get_opt(object.name).await? {
        None if !object.is_wanted => return Ok(None),
        Some(_) if !object.is_wanted => {
            api.delete_opt(object.name, &DeleteParams::background())
                .await?;
        }
        Some(live) if object.is_met_by(&json!(live)) => return Ok(None),
        Some(live) => {
            let params = PatchParams {
                field_manager: Some(FIELD_MANAGER.into()),
                ..PatchParams::default()
            };
            api.patch(
                object.name,
                &params,
                &Patch::Strategic(object.patch_for(&json!(live))),
            )
            .await?;
        }
        None => {
            let params = PostParams {
                field_manager: Some(FIELD_MANAGER.into()),
                ..PostParams::default()
            };
            let new = serde_json::from_value(object.object()).map_err(kube::Error::SerdeError)?;
            api.create(&params, &new).await?;
        }
    }
    Ok(Some(format!("{} {}", object.kind, object.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_needs_no_scheme_and_its_password_is_not_quoted() {
        let usable = |url: &str| usable_proxy(url.parse().unwrap());
        let url = usable("bob:sesame@proxy:3128").unwrap();
        assert_eq!(url, "http://bob:sesame@proxy:3128/");
        let error = usable("ftp://bob:sesame@proxy:21").unwrap_err();
        assert!(!error.to_string().contains("sesame"));
    }
}
