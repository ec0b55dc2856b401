//! The Deployments of a hosted control plane. Each has one replica, and only the API server has pods.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use kube::ResourceExt;
use quorate::objects;

use super::{FORMATION_LABEL, PodState, Pods, Task};
use crate::model::World;
use crate::model::certificates::{self, Trust};
use crate::model::clients::Client;

const API_SERVER: &str = "p-apiserver";
/// The Service that leads the API servers to etcd.
pub const CLIENT_SERVICE: &str = "p-etcd";

#[derive(Clone)]
pub(super) struct ApiServer {
    name: String,
    /// The cluster's CA in the pod's Secret.
    ca: String,
    is_ready: bool,
}

impl Pods {
    pub fn api_server_ca(&self) -> Option<&str> {
        Some(&self.api_servers.iter().find(|server| server.is_ready)?.ca)
    }
}

impl World {
    /// Returns the history that the API servers' Service selects.
    pub fn selected_formation(service: &Service) -> Option<&String> {
        service
            .spec
            .as_ref()?
            .selector
            .as_ref()?
            .get(FORMATION_LABEL)
    }

    fn reaches_hosted_etcd(&self, server: &ApiServer) -> bool {
        let selected = self
            .api
            .get(CLIENT_SERVICE)
            .and_then(Self::selected_formation);
        let Some(client) = self.client(&server.name) else {
            return false;
        };
        self.hosts.iter().any(|host| {
            Some(&host.pod.formation) == selected
                && host.pod.reported == PodState::Ready
                && host
                    .join_config()
                    .is_some_and(|config| client.trust.can_connect(&config.ca))
        })
    }

    pub(super) fn deployment_tasks(&self, mut add: impl FnMut(Task, &str)) {
        for deployment in self.api.all::<Deployment>() {
            let name = deployment.metadata.name.as_deref().unwrap_or_default();
            let observed = deployment
                .status
                .as_ref()
                .and_then(|status| status.observed_generation);
            if observed != deployment.metadata.generation && self.api.get::<Secret>(name).is_some()
            {
                add(Task::RollDeployment, name);
            }
        }
        let servers = &self.pods.api_servers;
        let are_orphans = !servers.is_empty() && self.api.get::<Deployment>(API_SERVER).is_none();
        if are_orphans
            || servers
                .iter()
                .any(|server| server.is_ready != self.reaches_hosted_etcd(server))
        {
            add(Task::ReportApiServers, API_SERVER);
        }
    }

    pub(super) fn roll_deployment(&mut self, name: &str) {
        if name != API_SERVER {
            return self.set_deployment_status(name, 1, 1, true);
        }
        let Some(deployment) = self.api.shared::<Deployment>(name) else {
            return;
        };
        self.remove_api_servers(|server| !server.is_ready);
        self.pods.api_servers_created += 1;
        let pod_name = format!("{API_SERVER}-{}", self.pods.api_servers_created);
        let template = deployment
            .spec
            .as_ref()
            .and_then(|spec| spec.template.metadata.clone());
        let mut pod = Pod {
            metadata: template.unwrap_or_default(),
            ..Pod::default()
        };
        pod.metadata.name = Some(pod_name.clone());
        pod.owner_references_mut()
            .push(objects::reference(deployment.as_ref(), true));
        self.api.create(pod, self.now);

        let file = |key| self.secret_text(API_SERVER, key).unwrap_or_default();
        let trust =
            Trust::of_leaf(file("etcd-client.crt"), file("etcd-ca.crt")).unwrap_or_default();
        let ca = certificates::parse(file("ca.crt"), "ca")
            .map(|(id, _)| id.into())
            .unwrap_or_default();
        self.pods.api_servers.push(ApiServer {
            name: pod_name.clone(),
            ca,
            is_ready: false,
        });
        self.add_client(Client::new(pod_name, Vec::new(), "", trust));
        self.report_api_deployment(true);
    }

    /// Updates the API servers' readiness, and removes the old ones once the newest is ready.
    pub(super) fn report_api_servers(&mut self) {
        if self.api.get::<Deployment>(API_SERVER).is_none() {
            return self.remove_api_servers(|_| true);
        }
        for at in 0..self.pods.api_servers.len() {
            self.pods.api_servers[at].is_ready =
                self.reaches_hosted_etcd(&self.pods.api_servers[at]);
        }
        if let Some(newest) = self.pods.api_servers.last().cloned()
            && newest.is_ready
        {
            self.remove_api_servers(|server| server.name != newest.name);
        }
        self.report_api_deployment(false);
    }

    fn remove_api_servers(&mut self, goes: impl Fn(&ApiServer) -> bool) {
        let gone: Vec<_> = self
            .pods
            .api_servers
            .extract_if(.., |server| goes(server))
            .collect();
        for server in gone {
            self.api.remove::<Pod>(&server.name);
            self.remove_client(&server.name);
        }
    }

    fn report_api_deployment(&mut self, has_seen_spec: bool) {
        let servers = &self.pods.api_servers;
        let ready = servers.iter().filter(|server| server.is_ready).count();
        self.set_deployment_status(
            API_SERVER,
            servers.len() as i32,
            ready as i32,
            has_seen_spec,
        );
    }

    fn set_deployment_status(
        &mut self,
        name: &str,
        replicas: i32,
        ready: i32,
        has_seen_spec: bool,
    ) {
        self.api.edit(name, |deployment: &mut Deployment| {
            let mut observed_generation = deployment
                .status
                .as_ref()
                .and_then(|status| status.observed_generation);
            if has_seen_spec {
                observed_generation = deployment.metadata.generation;
            }
            deployment.status = Some(DeploymentStatus {
                observed_generation,
                replicas: Some(replicas),
                updated_replicas: Some(1),
                ready_replicas: Some(ready),
                available_replicas: Some(ready),
                ..DeploymentStatus::default()
            });
        });
    }
}
