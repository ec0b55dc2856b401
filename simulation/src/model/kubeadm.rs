//! A KubeadmControlPlane, whose Machines either follow the members or list their addresses.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::capi::{Machine, created};
use quorate::api::kubeadm::{KubeadmConfig, KubeadmControlPlane};
use quorate::api::names;
use quorate::objects;
use serde_json::json;

use super::World;
use super::capi::{CLUSTER, is_deleted};
use super::certificates::Trust;
use super::clients::{Client, follower_settings};

pub const NAME: &str = "kcp";

#[derive(Clone, Default)]
pub struct Kubeadm {
    pub replicas: usize,
    machines_created: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Create,
    Delete(String),
    Finalize(String),
}

impl World {
    pub fn listed_endpoints(&self) -> &[String] {
        self.api
            .get::<KubeadmControlPlane>(NAME)
            .map_or(&[], |object| object.spec.kubeadm_config_spec.endpoints())
    }

    /// Returns whether the KubeadmControlPlane's Machines have an endpoint follower.
    pub fn follows(&self) -> bool {
        self.listed_endpoints()
            .first()
            .is_some_and(|url| url.contains("127.0.0.1"))
    }

    pub(super) fn kubeadm_tasks(&self, mut add: impl FnMut(Task)) {
        let Some(object) = self.api.get::<KubeadmControlPlane>(NAME) else {
            return;
        };
        let after = object.spec.rollout.after.as_ref().map(|time| time.0);
        let mut outdated = None;
        let mut is_deleting = false;
        for client in &self.clients {
            let Some(machine) = self.api.get::<Machine>(&client.name) else {
                continue;
            };
            if is_deleted(machine) {
                is_deleting = true;
                add(Task::Finalize(client.name.clone()));
            } else if client.endpoints != self.listed_endpoints()
                || after.is_some_and(|after| created(machine) < after)
            {
                outdated = outdated.or(Some(&client.name));
            }
        }
        if is_deleting {
            return;
        }
        let has = |name| self.api.get::<Secret>(name).is_some();
        let has_secrets = has("c-etcd")
            && has("c-apiserver-etcd-client")
            && (!self.follows() || has("c-etcd-follower"));
        let replicas = self.kubeadm.replicas;
        if let Some(name) = outdated
            && self.clients.len() > replicas
        {
            add(Task::Delete(name.clone()));
        } else if has_secrets && self.clients.len() < replicas + usize::from(outdated.is_some()) {
            add(Task::Create);
        }
    }

    pub(super) fn perform_kubeadm(&mut self, task: Task) {
        match task {
            Task::Create => self.create_kubeadm_machine(),
            Task::Delete(name) => self.api.delete::<Machine>(&name, self.now),
            Task::Finalize(name) => self.remove_kubeadm_machine(&name),
        }
    }

    pub fn remove_kubeadm_machine(&mut self, name: &str) {
        self.remove_client(name);
        self.api.remove::<Machine>(name);
        self.api.remove::<KubeadmConfig>(name);
        self.api.remove::<Secret>(name);
    }

    /// Makes a Machine with its bootstrap data, from the Secrets as they are now.
    pub fn create_kubeadm_machine(&mut self) {
        let Some(object) = self.api.shared::<KubeadmControlPlane>(NAME) else {
            return;
        };
        self.kubeadm.machines_created += 1;
        let name = format!("cp-{}", self.kubeadm.machines_created);
        let text = |secret, key| self.secret_text(secret, key).unwrap_or_default();
        let mut data = String::new();
        if self.follows() {
            data = follower_settings(text("c-etcd-follower", "follow.sh"));
        }
        data += text("c-apiserver-etcd-client", "tls.crt");
        let trust = Trust::of_leaf(&data, text("c-etcd", "tls.crt")).unwrap_or_default();

        let owner = objects::reference(object.as_ref(), true);
        let machine = json!({
            "metadata": {
                "name": name,
                "labels": {names::CLUSTER_NAME_LABEL: CLUSTER, names::CONTROL_PLANE_LABEL: ""},
                "ownerReferences": [owner],
            },
            "spec": {"bootstrap": {
                "configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": name},
                "dataSecretName": name,
            }},
            "status": {"nodeRef": {"name": name}},
        });
        let machine: Machine = serde_json::from_value(machine).expect("this is a Machine");
        let config = KubeadmConfig::new(&name, object.spec.kubeadm_config_spec.clone());
        self.api.create(config, self.now);
        let secret = objects::secret(machine.name_any(), [].into(), owner, &[("value", &data)]);
        self.api.create(secret, self.now);
        self.api.create(machine, self.now);
        self.add_client(Client::new(
            name,
            self.listed_endpoints().to_vec(),
            &data,
            trust,
        ));
    }
}
