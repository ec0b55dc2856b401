//! Every request to a workload cluster.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};

use super::addons::AddonObject;
use super::node_list::{Access, NodeList, NodeQuery, WorkloadError};
use super::survey::{ObjectId, Renewal, Survey, SurveyQuery};
use crate::api::control_plane::kubeadm::Taint;

/// The API of one workload cluster. `Workload` describes the requests.
#[async_trait]
pub trait WorkloadApi: Send + Sync {
    /// Returns a client of the same kind, with no connection.
    fn fresh(&self) -> Box<dyn WorkloadApi>;

    async fn list_nodes(
        &self,
        access: &Access,
        focus: &NodeQuery,
    ) -> Result<NodeList, WorkloadError>;

    async fn apply_addon(
        &self,
        access: &Access,
        objects: &[AddonObject],
    ) -> Result<Vec<String>, WorkloadError>;

    async fn delete_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError>;

    async fn mark_node(
        &self,
        access: &Access,
        name: &str,
        taints: &[Taint],
    ) -> Result<(), WorkloadError>;

    async fn drain_node(
        &self,
        access: &Access,
        name: &str,
        pods: &[ObjectId],
    ) -> Result<(), WorkloadError>;

    async fn uncordon_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError>;

    async fn survey(&self, access: &Access, query: &SurveyQuery) -> Result<Survey, WorkloadError>;

    async fn renew(&self, access: &Access, renewal: &Renewal) -> Result<(), WorkloadError>;

    /// Returns the kept connection or a new one, for any other request.
    async fn connect(&self, access: &Access) -> Result<Client, WorkloadError>;

    /// Keeps this connection for the next request. With `None`, the next request connects anew.
    async fn keep(&self, access: &Access, client: Option<Client>);
}

/// One workload cluster's client. By default it reaches a real cluster.
pub struct Workload(Box<dyn WorkloadApi>);

impl Workload {
    pub fn new(api: Box<dyn WorkloadApi>) -> Self {
        Self(api)
    }

    /// Returns a client with the same implementation and no connection.
    pub fn fresh(&self) -> Self {
        Self(self.0.fresh())
    }

    /// Lists the control plane's Nodes, with the health of their static pods.
    pub async fn list_nodes(
        &self,
        access: &Access,
        focus: &NodeQuery,
    ) -> Result<NodeList, WorkloadError> {
        self.0.list_nodes(access, focus).await
    }

    /// Applies an add-on's objects, and returns those that had to be made or changed.
    pub async fn apply_addon(
        &self,
        access: &Access,
        objects: &[AddonObject],
    ) -> Result<Vec<String>, WorkloadError> {
        self.0.apply_addon(access, objects).await
    }

    pub async fn delete_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        self.0.delete_node(access, name).await
    }

    /// Gives a Node the control plane's labels and these taints, unless it has the label by now.
    pub async fn mark_node(
        &self,
        access: &Access,
        name: &str,
        taints: &[Taint],
    ) -> Result<(), WorkloadError> {
        self.0.mark_node(access, name, taints).await
    }

    /// Cordons a Node, and evicts these of its pods.
    pub async fn drain_node(
        &self,
        access: &Access,
        name: &str,
        pods: &[ObjectId],
    ) -> Result<(), WorkloadError> {
        self.0.drain_node(access, name, pods).await
    }

    /// Ends Quorate's drain of a Node.
    pub async fn uncordon_node(&self, access: &Access, name: &str) -> Result<(), WorkloadError> {
        self.0.uncordon_node(access, name).await
    }

    pub async fn survey(
        &self,
        access: &Access,
        query: &SurveyQuery,
    ) -> Result<Survey, WorkloadError> {
        self.0.survey(access, query).await
    }

    pub async fn renew(&self, access: &Access, renewal: &Renewal) -> Result<(), WorkloadError> {
        self.0.renew(access, renewal).await
    }

    /// Runs any other request, for at most `limit`.
    pub async fn call<T, F>(
        &self,
        access: &Access,
        limit: Duration,
        request: impl FnOnce(Client) -> F,
    ) -> Result<T, WorkloadError>
    where
        F: Future<Output = Result<T, kube::Error>>,
    {
        call(self.0.as_ref(), access, limit, request).await
    }
}

/// Runs a request. A connection that fails is not used again, so that the next one may reach another API server.
pub(super) async fn call<T, F>(
    api: &dyn WorkloadApi,
    access: &Access,
    limit: Duration,
    request: impl FnOnce(Client) -> F,
) -> Result<T, WorkloadError>
where
    F: Future<Output = Result<T, kube::Error>>,
{
    let url = access.network.url();
    let client = api.connect(access).await?;
    let result = match tokio::time::timeout(limit, request(client.clone())).await {
        Ok(result) => result.map_err(|error| classify(url, &error)),
        Err(_) => Err(WorkloadError::Silent(url)),
    };
    api.keep(access, result.is_ok().then_some(client)).await;
    result
}

/// Returns the API for a kind in the workload cluster, which is cluster-wide without a namespace.
pub fn api(
    client: Client,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    }
}

fn classify(url: String, error: &kube::Error) -> WorkloadError {
    match error {
        kube::Error::Api(status) if [400, 401, 403, 422].contains(&status.code) => {
            WorkloadError::Refused(url, status.message.clone())
        }
        kube::Error::Api(_) => WorkloadError::Unready(url),
        _ if is_invalid_certificate(error) => WorkloadError::Tls(
            url,
            "its certificate is out of date, or not for this cluster and name".into(),
        ),
        _ => WorkloadError::Silent(url),
    }
}

fn is_invalid_certificate(error: &(dyn Error + 'static)) -> bool {
    if let Some(rustls::Error::InvalidCertificate(_)) = error.downcast_ref() {
        return true;
    }
    // An I/O error does not give what it wraps as its source.
    if let Some(io_error) = error.downcast_ref::<std::io::Error>()
        && let Some(wrapped) = io_error.get_ref()
    {
        return is_invalid_certificate(wrapped);
    }
    error.source().is_some_and(is_invalid_certificate)
}
