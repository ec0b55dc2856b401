//! The settings of a control plane and of its Cluster that cannot change once the API has answered. No I/O.

use crate::api::capi::Cluster;
use crate::api::control_plane::kubeadm::KubeadmConfigSpec;
use crate::api::names::ClusterSecret::{FrontProxyCa, KubernetesCa, ServiceAccountKeys};
use crate::api::non_blank;
use crate::controllers::immutable::{Immutable, Overrides, Setting};
use crate::engine::Secrets;
use crate::kubeadm::{Network, PKI};
use crate::machines::MachineObjects;
use crate::pki::Pair;
use crate::{cloudinit, objects};

/// Undoes the edits in the controller's copies of the spec and the Cluster.
pub fn keep_settings(
    immutable: &mut Immutable,
    spec: &mut KubeadmConfigSpec,
    cluster: &mut Cluster,
) {
    immutable.keep_endpoint(cluster);
    immutable.keep_network(cluster);

    // The load balancer goes on sending to the first port.
    let port = &mut cluster.spec.cluster_network.api_server_port;
    let value = &port.map(|port| port.to_string()).unwrap_or_default();
    let field = "The Cluster's spec.clusterNetwork.apiServerPort";
    let default = &Network::DEFAULT_PORT.to_string();
    if let Some(first) = immutable.keep(Setting {
        key: "apiServerPort",
        field,
        value,
        default,
    }) {
        *port = first.parse().ok();
    }

    let default = &port.unwrap_or(Network::DEFAULT_PORT).to_string();
    let port = &mut spec.init_configuration.local_api_endpoint.bind_port;
    let value = &port.map(|port| port.to_string()).unwrap_or_default();
    let field = "spec.kubeadmConfigSpec.initConfiguration.localAPIEndpoint.bindPort";
    if let Some(first) = immutable.keep(Setting {
        key: "bindPort",
        field,
        value,
        default,
    }) {
        *port = first.parse().ok();
    }

    let domain =
        non_blank(&cluster.spec.cluster_network.service_domain).unwrap_or(Network::DEFAULT_DOMAIN);
    let flags = &mut spec.init_configuration.node_registration.kubelet_extra_args;
    let list = "spec.kubeadmConfigSpec.initConfiguration.nodeRegistration.kubeletExtraArgs";
    immutable.keep_flag("kubelet", list, flags, "cluster-domain", domain);

    let components = &mut spec.cluster_configuration;
    if let Some(first) = immutable.keep(Setting {
        key: "hostsEndpoint",
        field: "spec.kubeadmConfigSpec.clusterConfiguration.controlPlaneEndpoint",
        value: non_blank(&components.control_plane_endpoint).unwrap_or_default(),
        default: "",
    }) {
        components.control_plane_endpoint = Some(first).filter(|first| !first.is_empty());
    }
    let overrides = Overrides {
        components_field: "spec.kubeadmConfigSpec.clusterConfiguration",
        api_server: &mut components.api_server.component.extra_args,
        controller_manager: &mut components.controller_manager.extra_args,
        kubelet_field: "spec.kubeadmConfigSpec.kubeletConfiguration",
        kubelet: &mut spec.kubelet_configuration,
    };
    immutable.keep_overrides(overrides, cluster);
}

/// Puts the first keys back into `secrets`, from the Machines' bootstrap data.
pub fn keep_keys(immutable: &mut Immutable, secrets: &mut Secrets, machines: &[MachineObjects]) {
    let files = [
        (KubernetesCa, "ca.crt", "ca.key"),
        (FrontProxyCa, "front-proxy-ca.crt", "front-proxy-ca.key"),
        (ServiceAccountKeys, "sa.pub", "sa.key"),
    ];
    for (which, certificate, key) in files {
        let copies = || {
            machines
                .iter()
                .filter_map(|machine| pair_given_to(machine, certificate, key))
                .collect()
        };
        immutable.keep_key(secrets, which, copies);
    }
}

/// Returns the contents of two files in a Machine's bootstrap data.
fn pair_given_to(machine: &MachineObjects, certificate: &str, key: &str) -> Option<Pair> {
    let data = machine.data()?;
    let user_data = objects::text(data, "value");
    let file = |name| match objects::bytes(data, name) {
        Some(_) => Some(objects::text(data, name)),
        None => cloudinit::written_file(&user_data, &format!("{PKI}/{name}")),
    };
    Some(Pair {
        certificate: file(certificate)?,
        key: file(key)?,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::controllers::immutable::{ACCEPT_ANNOTATION, FirstValues};

    /// Returns the spec and the network that a pass would work from, and what it would report.
    fn pass(
        first: &mut FirstValues,
        spec: Value,
        edit: &Value,
        accepted: &str,
    ) -> (Value, Network, String) {
        let mut cluster = json!({
            "metadata": {"name": "c", "annotations": {ACCEPT_ANNOTATION: accepted}},
            "spec": {"controlPlaneEndpoint": {"host": "api.example", "port": 6443}},
        });
        json_patch::merge(&mut cluster["spec"], edit);
        let mut cluster: Cluster = from_value(cluster).unwrap();
        let mut spec = from_value(spec).unwrap();
        let mut immutable = Immutable::new(&cluster, first.clone());
        keep_settings(&mut immutable, &mut spec, &mut cluster);
        *first = immutable.first_values().clone();
        (
            json!(spec),
            Network::of(&cluster).unwrap(),
            immutable
                .cause()
                .map(|cause| cause.message)
                .unwrap_or_default(),
        )
    }

    #[test]
    fn an_edit_is_reported_with_both_values_and_has_no_effect() {
        let prefix = json!({"apiServer": {"extraArgs": [{"name": "etcd-prefix", "value": "/b"}]}});
        let none = || json!({});
        for (spec, cluster, values) in [
            (
                none(),
                json!({"controlPlaneEndpoint": {"host": "new.example"}}),
                "api.example:6443 to new.example:6443",
            ),
            (
                none(),
                json!({"controlPlaneEndpoint": null}),
                "api.example:6443 to none",
            ),
            (
                none(),
                json!({"clusterNetwork": {"pods": {"cidrBlocks": ["10.1.0.0/16"]}}}),
                "none to 10.1.0.0/16",
            ),
            (
                none(),
                json!({"clusterNetwork": {"apiServerPort": 443}}),
                "6443 to 443",
            ),
            (
                json!({"clusterConfiguration": prefix}),
                none(),
                "/registry to /b",
            ),
            (
                json!({"initConfiguration": {"localAPIEndpoint": {"bindPort": 7443}}}),
                none(),
                "6443 to 7443",
            ),
            (
                json!({"kubeletConfiguration": {"clusterDomain": "new"}}),
                none(),
                "cluster.local to new",
            ),
        ] {
            let mut first = FirstValues::default();
            let before = pass(&mut first, none(), &none(), "");
            let after = pass(&mut first, spec, &cluster, "");
            assert!(after.2.contains(values), "{}", after.2);
            assert_eq!((after.0, after.1), (before.0, before.1));
        }
    }

    #[test]
    fn an_accepted_value_becomes_the_first() {
        let mut first = FirstValues::default();
        let edit = json!({"controlPlaneEndpoint": {"host": "new.example"}});
        pass(&mut first, json!({}), &json!({}), "");
        for accepted in ["new.example:6443", ""] {
            let (_, network, report) = pass(&mut first, json!({}), &edit, accepted);
            assert_eq!(
                (network.endpoint.as_str(), report.as_str()),
                ("new.example:6443", "")
            );
        }
    }
}
