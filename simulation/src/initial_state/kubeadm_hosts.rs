//! A stacked control plane as `quorate adopt` leaves it, just before the manager's first pass.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::names;
use quorate::objects;
use serde_json::json;

use super::{add, foreign_host};
use crate::model::capi::{CLUSTER, CONTROL_PLANE};
use crate::model::certificates::{Ca, ClusterKeys};
use crate::model::desired::Subject;
use crate::model::etcd::Etcd;
use crate::model::{EPOCH, HOUR, World, timestamp};

pub fn adopt(world: &mut World) {
    let desired = world.desired;
    let [etcd_ca, cluster_ca, proxy_ca] = ["etcd-ca", "kubernetes", "front-proxy-ca"]
        .map(|name| Ca::generate(name, timestamp(EPOCH - HOUR)));
    world
        .api
        .edit(CONTROL_PLANE, |object: &mut QuorateControlPlane| {
            let record = json!({"format": 1, "initialized": true}).to_string();
            object
                .finalizers_mut()
                .push(names::CONTROL_PLANE_FINALIZER.into());
            let annotations = object.annotations_mut();
            annotations.insert(names::CONTROL_PLANE_RECORD_ANNOTATION.into(), record);
        });
    world.api.edit(CLUSTER, |cluster: &mut Cluster| {
        let status = cluster.status.get_or_insert_default();
        status.initialization.control_plane_initialized = true;
    });
    let object = world.api.get::<QuorateControlPlane>(CONTROL_PLANE);
    let owner = objects::reference(object.expect("it has been applied"), true);
    let labels = json!({names::CLUSTER_NAME_LABEL: CLUSTER, names::QUORATE_LABEL: CONTROL_PLANE});

    let members: Vec<_> = (1..=desired.replicas as u8)
        .map(|index| (format!("node-{index}"), IpAddr::from([192, 0, 2, index])))
        .collect();
    let etcd = Etcd::new("kubeadm", &members, desired.host_spec.version);
    for (index, member) in etcd.members.iter().enumerate() {
        let name = format!("kcp-{index}");
        let annotations = json!({
            names::CLONED_FROM_NAME_ANNOTATION: "template-0",
            names::CLONED_FROM_KIND_ANNOTATION: "ModelMachineTemplate.infrastructure.cluster.x-k8s.io",
        });
        add::<DynamicObject>(
            world,
            json!({"metadata": {"name": name, "annotations": annotations}}),
        );
        let mut machine = json!({
            "metadata": {
                "name": name,
                "labels": labels,
                "annotations": {names::STORE_ANNOTATION: names::STACKED, names::MEMBER_HOOK_ANNOTATION: ""},
                "ownerReferences": [owner],
            },
            "spec": {
                "version": format!("v1.{}.0", desired.host_spec.minor),
                "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": name}},
                "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "ModelMachine", "name": name},
            },
            "status": {"addresses": [{"type": "InternalIP", "address": member.address}]},
        });
        machine["metadata"]["labels"][names::CONTROL_PLANE_LABEL] = json!("");
        add::<Machine>(world, machine);
        let mut host = foreign_host(name, &etcd, index, &etcd_ca.key, desired.host_spec);
        host.subject = Subject::Stacked;
        let file = |name: &str| match name {
            "ca.crt" | "ca-signer.crt" => Some(cluster_ca.certificate.as_str()),
            _ => Some("tokens"),
        };
        host.kube.keys = ClusterKeys::of(file).expect("these are the cluster's keys");
        host.kube.started = true;
        host.kube.node_ready = Some(true);
        world.hosts.push(host);
    }

    let spec = desired.control_plane_spec();
    let origin = json!({
        "format": 1,
        "kubeadmConfigSpec": spec.kubeadm_config_spec,
        "stacked": spec.etcd.stacked,
        "etcdVersion": desired.host_spec.version.to_string(),
        "external": [],
    });
    let origin = origin.to_string();
    let secrets = [
        (
            "c-etcd",
            [
                ("tls.crt", etcd_ca.certificate.as_str()),
                ("tls.key", &etcd_ca.key),
            ],
        ),
        (
            "c-ca",
            [
                ("tls.crt", &cluster_ca.certificate),
                ("tls.key", &cluster_ca.key),
            ],
        ),
        (
            "c-proxy",
            [
                ("tls.crt", &proxy_ca.certificate),
                ("tls.key", &proxy_ca.key),
            ],
        ),
        ("c-sa", [("tls.crt", "tokens"), ("tls.key", "tokens")]),
        (
            "c-kubeadm-control-plane",
            [("origin", &origin), ("manifest", "{}")],
        ),
    ];
    for (name, data) in secrets {
        let labels = serde_json::from_value(labels.clone()).expect("these are labels");
        let cluster = world.api.get::<Cluster>(CLUSTER);
        let owner = match cluster.filter(|_| name == "c-kubeadm-control-plane") {
            Some(cluster) => objects::reference(cluster, false),
            None => owner.clone(),
        };
        let secret = objects::secret(name.into(), labels, owner, &data);
        world.api.create::<Secret>(secret, world.now);
    }
    world.checker.has_kubeconfig = true;
    super::start_foreign_cluster(world, etcd);
}
