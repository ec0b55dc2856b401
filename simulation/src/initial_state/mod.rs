//! The worlds in which histories begin.

mod kubeadm_hosts;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use quorate::api::capi::{ApiEndpoint, Cluster, ContractRef, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::hosted::QuorateHostedControlPlane;
use quorate::api::kubeadm::KubeadmControlPlane;
use quorate::api::names;
use quorate::objects;
use serde_json::{Value, json};

use crate::history;
use crate::model::api::Kind;
use crate::model::capi::{CLUSTER, CONTROL_PLANE, ETCD};
use crate::model::certificates::{Ca, Trust};
use crate::model::desired::{ControlPlaneHosts, Desired, HostSpec, Subject, TEMPLATES};
use crate::model::etcd::{Etcd, Version};
use crate::model::hosts::{Host, JoinConfig, Phase};
use crate::model::{EPOCH, HOUR, SECOND, Time, World, kubeadm, timestamp};
use crate::random::Random;

const KUBERNETES_MINOR: u32 = 33;
/// When the certificates expire that another controller has made.
const FOREIGN_EXPIRY: Time = EPOCH + 300 * 24 * HOUR;

/// The etcd versions of histories. The first refuses a learner while any voter is down, and cannot be upgraded to 3.6.
pub const VERSIONS: [Version; 4] = [
    Version(5, 21),
    Version(5, 37),
    Version(6, 17),
    Version(7, 4),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Just applied.
    New,
    Settled,
    /// Settled, with certificates that last an hour.
    ShortLived,
    /// Settled, on a version that was the default once.
    Upgraded,
    /// As aws/etcdadm-controller leaves it.
    Etcdadm,
    /// A stacked control plane as `quorate adopt` leaves it.
    Kubeadm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clients {
    None,
    /// A KubeadmControlPlane whose Machines have the endpoint follower.
    Following,
    /// A KubeadmControlPlane that lists the members.
    Listing,
    /// A QuorateControlPlane, whose dedicated etcd this is.
    Dedicated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InitialState {
    pub subject: Subject,
    pub stage: Stage,
    pub replicas: usize,
    pub version: Version,
    pub clients: Clients,
}

thread_local! {
    static CACHE: RefCell<BTreeMap<InitialState, World>> = RefCell::default();
}

impl InitialState {
    pub const fn etcd(stage: Stage, replicas: usize, clients: Clients) -> Self {
        Self {
            subject: Subject::Etcd,
            stage,
            replicas,
            version: VERSIONS[2],
            clients,
        }
    }

    pub const fn control_plane(subject: Subject, stage: Stage, replicas: usize) -> Self {
        Self {
            subject,
            ..Self::etcd(stage, replicas, Clients::None)
        }
    }

    pub fn draw(random: &mut Random) -> Self {
        use Stage::*;
        let stage = random.weighted(&[
            (New, 4),
            (Settled, 11),
            (ShortLived, 1),
            (Upgraded, 1),
            (Etcdadm, 3),
        ]);
        let clients = match random.weighted(&[
            (Clients::None, 5),
            (Clients::Following, 4),
            (Clients::Listing, 2),
        ]) {
            Clients::Following if stage == Etcdadm => Clients::Listing,
            clients => clients,
        };
        let replicas = random.weighted(&[(1, 3), (3, 10), (5, 1)]);
        let version = random.of(VERSIONS);
        let new_or_settled = if matches!(stage, New | Etcdadm) {
            New
        } else {
            Settled
        };
        let kinds = [
            ((Subject::Etcd, stage, clients), 22),
            ((Subject::Etcd, new_or_settled, Clients::Dedicated), 2),
            ((Subject::Stacked, new_or_settled, Clients::None), 4),
            ((Subject::Stacked, Kubeadm, Clients::None), 2),
            ((Subject::External, new_or_settled, Clients::None), 2),
            (
                (
                    Subject::Pods,
                    if stage == Etcdadm { Settled } else { stage },
                    Clients::None,
                ),
                2,
            ),
        ];
        let (subject, stage, clients) = random.weighted(&kinds);
        Self {
            subject,
            stage,
            replicas,
            version,
            clients,
        }
    }

    /// Whether `spec.etcd` can change between stacked and dedicated.
    pub fn can_move(self) -> bool {
        self.subject == Subject::Stacked || self.clients == Clients::Dedicated
    }

    /// Returns the world in this state. It is the same on every call, so a history does not depend on those before it.
    pub fn world(self) -> World {
        CACHE.with_borrow_mut(|cache| cache.entry(self).or_insert_with(|| self.make()).clone())
    }

    fn make(self) -> World {
        let mut world = self.applied();
        match self.stage {
            Stage::New => return world,
            Stage::Etcdadm => {
                run_by_etcdadm(&mut world);
                return world;
            }
            Stage::Kubeadm => {
                kubeadm_hosts::adopt(&mut world);
                return world;
            }
            _ => world = history::settle(world),
        }
        if self.stage == Stage::Upgraded {
            world.edit_spec(|desired| desired.unnamed = true);
            world = history::settle(world);
        }
        world.counts.clear();
        world.script = Default::default();
        world
    }

    fn applied(self) -> World {
        let mut world = World::default();
        let subject = self.subject;
        let mut host_spec = HostSpec::default();
        host_spec.version = if subject == Subject::External {
            host_spec.version
        } else {
            self.version
        };
        if matches!(subject, Subject::Stacked | Subject::External) {
            host_spec.minor = KUBERNETES_MINOR;
        }
        let control_plane = (self.clients == Clients::Dedicated).then(|| ControlPlaneHosts {
            replicas: self.replicas.min(3),
            surge: 1,
            host_spec: HostSpec {
                minor: KUBERNETES_MINOR,
                ..HostSpec::default()
            },
        });
        let has_kubeadm = matches!(self.clients, Clients::Following | Clients::Listing);
        let short_lived = self.stage == Stage::ShortLived;
        world.now = EPOCH;
        world.desired = Desired {
            subject,
            replicas: self.replicas,
            surge: 1,
            host_spec,
            short_lived,
            control_plane,
            ..Desired::default()
        };
        let control_plane_object = has_kubeadm.then(
            || json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "KubeadmControlPlane", "name": kubeadm::NAME}),
        );
        let domains = ["a", "b", "c"].map(|name| json!({"name": name, "controlPlane": true}));
        let status = json!({"initialization": {"infrastructureProvisioned": true}, "failureDomains": domains});
        add::<Cluster>(
            &mut world,
            json!({"metadata": {"name": CLUSTER}, "spec": {"controlPlaneRef": control_plane_object}, "status": status}),
        );
        for template in 0..TEMPLATES {
            add::<DynamicObject>(
                &mut world,
                json!({"metadata": {"name": format!("template-{template}")}}),
            );
        }
        if subject == Subject::Pods {
            world.apply_hosted_control_plane();
        } else if world.desired.control_plane_subject().is_some() {
            apply_control_plane(&mut world);
        } else {
            let object = json!({"metadata": metadata(ETCD), "spec": world.desired.etcd_spec()});
            add::<EtcdadmCluster>(&mut world, object);
        }
        if has_kubeadm {
            let endpoint = if self.clients == Clients::Following {
                "127.0.0.1:23791"
            } else {
                "placeholder:2379"
            };
            let config = json!({"clusterConfiguration": {"etcd": {"external": {"endpoints": [format!("https://{endpoint}")]}}}});
            let control_plane_object =
                json!({"metadata": {"name": kubeadm::NAME}, "spec": {"kubeadmConfigSpec": config}});
            add::<KubeadmControlPlane>(&mut world, control_plane_object);
            world.kubeadm.replicas = 2;
        }
        world
    }
}

fn add<K: Kind>(world: &mut World, object: Value) {
    world.api.create::<K>(
        serde_json::from_value(object).expect("the object is of its kind"),
        world.now,
    );
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {names::CLUSTER_NAME_LABEL: CLUSTER}})
}

/// Has the Cluster refer to the control plane of this kind.
fn refer_to<K: Kind>(cluster: &mut Cluster) {
    cluster.spec.control_plane_ref = Some(ContractRef {
        api_group: "controlplane.cluster.x-k8s.io".into(),
        kind: K::NAME.into(),
        name: CONTROL_PLANE.into(),
    });
}

impl World {
    pub fn apply_hosted_control_plane(&mut self) {
        let object =
            json!({"metadata": metadata(CONTROL_PLANE), "spec": self.desired.hosted_spec()});
        add::<QuorateHostedControlPlane>(self, object);
        self.api
            .edit(CLUSTER, refer_to::<QuorateHostedControlPlane>);
    }
}

fn apply_control_plane(world: &mut World) {
    let object =
        json!({"metadata": metadata(CONTROL_PLANE), "spec": world.desired.control_plane_spec()});
    add::<QuorateControlPlane>(world, object);
    world.api.edit(CLUSTER, |cluster: &mut Cluster| {
        refer_to::<QuorateControlPlane>(cluster);
        cluster.spec.control_plane_endpoint = ApiEndpoint {
            host: "api.example".into(),
            port: 6443,
        };
    });
    let expiry = (EPOCH + 900 * 24 * HOUR) / SECOND;
    for (name, kind) in [("c-etcd", "ca"), ("c-apiserver-etcd-client", "leaf")] {
        let data = [
            ("tls.crt", format!("{kind} theirs {expiry}\n")),
            ("tls.key", "key".into()),
        ];
        let data = data.map(|(key, text)| (key.to_string(), ByteString(text.into())));
        if world.desired.subject == Subject::External {
            add::<Secret>(
                world,
                json!({"metadata": {"name": name}, "data": BTreeMap::from(data)}),
            );
        }
    }
}

/// Sets a cluster up as aws/etcdadm-controller does: Machines without Quorate's hook, whose parts and members have other
/// names; one CA; and Secrets without Quorate's label.
fn run_by_etcdadm(world: &mut World) {
    let desired = world.desired;
    let ca = Ca::generate("kubernetes", timestamp(EPOCH - HOUR));
    let owner = objects::reference(
        world
            .api
            .get::<EtcdadmCluster>(ETCD)
            .expect("it has been applied"),
        true,
    );
    let members: Vec<_> = (1..=desired.replicas as u8)
        .map(|index| (format!("vm-{index}"), IpAddr::from([192, 0, 2, index])))
        .collect();
    let etcd = Etcd::new("etcdadm", &members, desired.host_spec.version);
    let labels = json!({names::CLUSTER_NAME_LABEL: CLUSTER, names::ETCD_CLUSTER_LABEL: ETCD});
    for (index, member) in etcd.members.iter().enumerate() {
        let [name, config, infrastructure] =
            ["p-etcd-m", "p-etcd-c", "infra-"].map(|prefix| format!("{prefix}{index}"));
        let metadata =
            |name: &str| json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        add::<EtcdadmConfig>(
            world,
            json!({"metadata": metadata(&config), "spec": desired.etcd_spec().etcdadm_config_spec}),
        );
        let mut cloned = metadata(&infrastructure);
        cloned["annotations"] = json!({
            names::CLONED_FROM_NAME_ANNOTATION: "template-0",
            names::CLONED_FROM_KIND_ANNOTATION: "ModelMachineTemplate.infrastructure.cluster.x-k8s.io",
        });
        add::<DynamicObject>(world, json!({"metadata": cloned}));
        let mut machine = json!({
            "metadata": metadata(&name),
            "spec": {
                "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "EtcdadmConfig", "name": config}},
                "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "ModelMachine", "name": infrastructure},
            },
            "status": {"addresses": [{"type": "InternalIP", "address": member.address}]},
        });
        machine["metadata"]["labels"][names::ETCD_READY_LABEL] = json!("true");
        add::<Machine>(world, machine);
        let host = foreign_host(name, &etcd, index, &ca.key, desired.host_spec);
        world.hosts.push(host);
    }

    let urls: Vec<_> = members
        .iter()
        .map(|(_, address)| format!("https://{address}:2379"))
        .collect();
    let client = format!("leaf {} {}\n", ca.key, FOREIGN_EXPIRY / SECOND);
    let joined = urls.join(",");
    let secrets: [(&str, &[(&str, &str)]); 4] = [
        (
            "c-managed-etcd",
            &[("tls.crt", &ca.certificate), ("tls.key", &ca.key)],
        ),
        ("c-etcd", &[("tls.crt", &ca.certificate)]),
        (
            "c-apiserver-etcd-client",
            &[("tls.crt", &client), ("tls.key", "key")],
        ),
        (
            "c-etcd-init",
            &[("address", "192.0.2.1"), ("clientUrls", &joined)],
        ),
    ];
    for (name, data) in secrets {
        let labels = [(names::CLUSTER_NAME_LABEL.into(), CLUSTER.into())].into();
        world.api.create::<Secret>(
            objects::secret(name.into(), labels, owner.clone(), data),
            world.now,
        );
    }
    world.api.edit(ETCD, |object: &mut EtcdadmCluster| {
        object.finalizers_mut().push(names::FINALIZER.into());
        let status = object.status.get_or_insert_default();
        status.initialized = Some(true);
        status.ready = Some(true);
        status.endpoints = Some(joined);
    });
    world.api.edit(
        kubeadm::NAME,
        |control_plane_object: &mut KubeadmControlPlane| {
            control_plane_object
                .spec
                .kubeadm_config_spec
                .cluster_configuration
                .etcd
                .external
                .endpoints = urls;
        },
    );
    start_foreign_cluster(world, etcd);
}

/// Returns the host of a member that another controller has set up, with one CA for clients and peers.
fn foreign_host(name: String, etcd: &Etcd, index: usize, ca: &str, host_spec: HostSpec) -> Host {
    let member = &etcd.members[index];
    let join_config = JoinConfig {
        floor: None,
        name: member.name.clone(),
        token: (index == 0).then(|| etcd.token.clone()),
        members: etcd
            .members
            .iter()
            .map(|one| (one.name.clone(), one.address))
            .collect(),
        address: member.address,
        ca: Trust::only(ca),
        peer_ca: Trust::only(ca),
        expiry: FOREIGN_EXPIRY,
    };
    Host {
        name,
        host_spec,
        address: Some(member.address),
        phase: Phase::Enrolled(join_config),
        member_ref: Some((0, member.id)),
        is_foreign: true,
        ..Host::default()
    }
}

fn start_foreign_cluster(world: &mut World, etcd: Etcd) {
    world.clusters.push(etcd);
    world.checker.committed = Some(0);
    world.checker.published = true;
    // Such a cluster has never had a record.
    world.checker.record_lost = true;
    world.script.was_adopted = true;
    world.react();
    world.pass_time(HOUR);
}
