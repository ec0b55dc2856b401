//! The objects of one member, and those that all members share.
//!
//! Each member has a Service of its own. Its address outlasts the member's pods, so no peer waits
//! for DNS and no restart outdates a certificate.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapEnvSource, Container, EnvFromSource, PersistentVolumeClaim,
    PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource, Pod, PodTemplateSpec, Secret,
    Service, ServiceSpec, Volume, VolumeResourceRequirements,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use serde_json::json;

use super::{PodContext, ROLE, ValidatedSpec};
use crate::api::etcdadm_cluster::majority;
use crate::api::network::{CLIENT_PORT, PEER_PORT, TRANSFER_PORT, client_url, peer_url};
use crate::engine::record::{InitialCluster, PodEntry, Start};
use crate::engine::rotation::{self, Phase, Rotation};
use crate::engine::{EtcdCas, Secrets};
use crate::fingerprint::fingerprint;
use crate::hosted::credentials::Credentials;
use crate::hosted::{DesiredObjects, LiveObjects, pod};
use crate::pki::{Authority, Leaf, Usage};

/// The label on a member's objects and pods that has its name.
pub const MEMBER_LABEL: &str = "etcdcluster.cluster.x-k8s.io/member";
/// The label on a member's pods that has the id of their history.
const FORMATION_LABEL: &str = "etcdcluster.cluster.x-k8s.io/formation";
/// The annotation on a member's pods that changes with the CAs, since etcd reads those only once.
const TRUST_ANNOTATION: &str = "etcdcluster.cluster.x-k8s.io/trust";
pub(super) const PKI: &str = "/etc/etcd/pki";
pub(super) const VOLUME: &str = "/var/lib/etcd";
pub(super) const DATA: &str = "/var/lib/etcd/data";
/// The port of etcd's metrics, which serves the kubelet's probes too.
pub const METRICS_PORT: i32 = 2381;

pub(super) fn pod_of<'a>(live: &'a LiveObjects, entry: &PodEntry) -> Option<&'a Pod> {
    live.get(&format!("{}-0", entry.name))
}

fn pod_metadata(set: &StatefulSet) -> Option<&ObjectMeta> {
    set.spec.as_ref()?.template.metadata.as_ref()
}

pub(super) fn formation_of(set: &StatefulSet) -> Option<&str> {
    Some(pod_metadata(set)?.labels.as_ref()?.get(FORMATION_LABEL)?)
}

pub(super) fn trust_of(set: &StatefulSet) -> Option<&str> {
    Some(
        pod_metadata(set)?
            .annotations
            .as_ref()?
            .get(TRUST_ANNOTATION)?,
    )
}

/// Returns the Service of the API servers. It leads to the ready voters of one history, and never
/// to another's (rule 9).
pub(super) fn client_service(context: &PodContext, formation: Option<&str>) -> Service {
    let mut selector = pod::selector(&context.ownership, ROLE)
        .match_labels
        .unwrap_or_default();
    selector.insert(FORMATION_LABEL.into(), formation.unwrap_or("none").into());
    let port = pod::service_port("client", CLIENT_PORT.into(), CLIENT_PORT.into());
    Service {
        metadata: pod::named(Some(context.names.of(ROLE)), &context.ownership, ROLE),
        spec: Some(ServiceSpec {
            selector: Some(selector),
            ports: Some(vec![port]),
            ..ServiceSpec::default()
        }),
        status: None,
    }
}

/// Returns a budget that lets one member at a time be evicted, and none that a quorum needs, except
/// for an only member. It counts the members that must stay, since Kubernetes leaves a StatefulSet
/// that has no pod out of the total from which it takes `maxUnavailable`.
pub(super) fn budget(context: &PodContext, members: usize) -> PodDisruptionBudget {
    let staying = if members > 1 {
        (members - 1).max(majority(members))
    } else {
        0
    };
    PodDisruptionBudget {
        metadata: pod::named(Some(context.names.of(ROLE)), &context.ownership, ROLE),
        spec: Some(PodDisruptionBudgetSpec {
            min_available: Some(IntOrString::Int(staying.try_into().unwrap_or(i32::MAX))),
            selector: Some(pod::selector(&context.ownership, ROLE)),
            ..PodDisruptionBudgetSpec::default()
        }),
        status: None,
    }
}

/// Returns a member's volume, under a name in a pod.
pub(super) fn volume(name: &str, member: &str) -> Volume {
    let claim = PersistentVolumeClaimVolumeSource {
        claim_name: member.into(),
        read_only: None,
    };
    Volume {
        name: name.into(),
        persistent_volume_claim: Some(claim),
        ..Volume::default()
    }
}

/// The CAs from which members' certificates are issued.
pub(super) struct SigningCas<'a> {
    client: &'a Arc<Authority>,
    peer: &'a Arc<Authority>,
    phase: Option<Phase>,
}

impl<'a> SigningCas<'a> {
    /// Returns the CAs unless one cannot sign, or has been put back and awaits its repair.
    pub fn of(secrets: &Secrets, cas: &'a EtcdCas, now: Timestamp) -> Option<Self> {
        let [client, peer] = cas.both().ok()?;
        if rotation::is_reverted(secrets, cas, now) {
            return None;
        }
        let phase = Rotation::in_secret(secrets, cas.client_secret).map(|rotation| rotation.phase);
        Some(Self {
            client,
            peer,
            phase,
        })
    }

    /// Returns the value of the trust annotation, a change of which restarts the members.
    pub fn trust(&self) -> String {
        let mut inputs = vec![self.client.bundle(), self.peer.bundle()];
        // The kubelet updates a pod's files in its own time. Only a restart shows that a member has
        // its new certificates, as it must before the others stop trusting the old CAs.
        if self.phase == Some(Phase::Sign) {
            inputs.push(self.client.signer());
        }
        fingerprint(&json!(inputs))
    }
}

/// The StatefulSet that a member should have.
pub(super) struct WantedSet {
    pub set: StatefulSet,
    /// Whether the live StatefulSet is this one.
    pub is_met: bool,
}

/// The objects that follow from one entry of the record.
pub(super) struct MemberObjects<'a> {
    pub entry: &'a PodEntry,
    pub context: &'a PodContext,
}

impl MemberObjects<'_> {
    /// Wants all that the member's pod needs. Returns its StatefulSet once all that is there.
    pub fn want_prerequisites(
        &self,
        desired: &mut DesiredObjects,
        spec: Option<&ValidatedSpec>,
        cas: Option<&SigningCas>,
    ) -> Option<WantedSet> {
        let entry = self.entry;
        desired.want(self.service());
        desired.keep::<Secret>(&entry.name);
        if entry.volume.is_none() {
            desired.want_once(self.claim());
        }
        let address = entry.address?;
        let mut has_settings = false;
        if let Some(initial_cluster) = &entry.initial_cluster {
            has_settings = desired
                .want(self.settings(address, initial_cluster))
                .is_some();
        }
        let cas = cas?;
        let has_certificates = desired.issue(self.credentials(address, cas)).is_some();
        if !has_settings || !has_certificates {
            return None;
        }

        let formation = &entry.initial_cluster.as_ref()?.formation;
        let spec = spec?;
        let mut set = self.stateful_set(address, formation, &spec.with_default_flags(), cas);
        let mut is_met = desired.is_met(&set);
        if !is_met {
            // Rule 8: a member that lacks only Quorate's default settings is not restarted for them.
            let without_defaults = self.stateful_set(address, formation, spec, cas);
            if desired.was_asked_for(&without_defaults) {
                is_met = desired.is_met(&without_defaults);
                set = without_defaults;
            }
        }
        Some(WantedSet { set, is_met })
    }

    pub fn metadata(&self, role: &str) -> ObjectMeta {
        let name = &self.entry.name;
        let mut metadata = pod::named(Some(name.clone()), &self.context.ownership, role);
        metadata
            .labels
            .get_or_insert_default()
            .insert(MEMBER_LABEL.into(), name.clone());
        metadata
    }

    /// Returns the metadata of an object that goes only with the Cluster.
    fn cluster_owned_metadata(&self) -> ObjectMeta {
        let owners = vec![self.context.cluster_owner.clone()];
        ObjectMeta {
            owner_references: Some(owners),
            ..self.metadata(ROLE)
        }
    }

    fn selector(&self) -> BTreeMap<String, String> {
        let (key, value) = &self.context.ownership.mark;
        [
            (key.to_string(), value.clone()),
            (MEMBER_LABEL.into(), self.entry.name.clone()),
        ]
        .into()
    }

    fn service(&self) -> Service {
        let ports = [
            ("client", CLIENT_PORT),
            ("peer", PEER_PORT),
            ("transfer", TRANSFER_PORT),
        ];
        let ports = ports.map(|(name, port)| pod::service_port(name, port.into(), port.into()));
        let mut spec = ServiceSpec {
            selector: Some(self.selector()),
            ports: Some(ports.into()),
            // A member is ready only once its peers reach it.
            publish_not_ready_addresses: Some(true),
            ..ServiceSpec::default()
        };
        // A Service that has been deleted gets the address that it had.
        if self.context.live.get::<Service>(&self.entry.name).is_none() {
            spec.cluster_ip = self.entry.address.map(|address| address.to_string());
        }
        Service {
            metadata: self.cluster_owned_metadata(),
            spec: Some(spec),
            status: None,
        }
    }

    fn claim(&self) -> PersistentVolumeClaim {
        let requests = [("storage".into(), Quantity(self.entry.size.clone()))];
        let spec = PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            storage_class_name: self.entry.class.clone(),
            resources: Some(VolumeResourceRequirements {
                requests: Some(requests.into()),
                limits: None,
            }),
            ..PersistentVolumeClaimSpec::default()
        };
        PersistentVolumeClaim {
            metadata: self.cluster_owned_metadata(),
            spec: Some(spec),
            status: None,
        }
    }

    /// Describes the member's Secret. etcd reads its certificates at each handshake, so a renewal
    /// restarts nothing.
    fn credentials(&self, address: IpAddr, cas: &SigningCas) -> Credentials {
        let name = &self.entry.name;
        let leaf = |usage| Leaf {
            addresses: vec![address],
            ..Leaf::new(name.clone(), usage).lasting(self.context.validity)
        };
        let server_names = vec![self.context.names.host(ROLE), "localhost".into()];
        let mut credentials = Credentials::new(name.clone())
            .pair(
                "server",
                cas.client,
                Leaf {
                    names: server_names,
                    ..leaf(Usage::Server)
                },
            )
            .pair("peer", cas.peer, leaf(Usage::Both))
            .text("ca.crt", cas.client.bundle())
            .text("peer-ca.crt", cas.peer.bundle());
        credentials.labels = self.metadata(ROLE).labels;
        credentials
    }

    /// Returns the `--initial-cluster` settings. They are read at each start and count only for an
    /// empty volume, so they change with no restart.
    fn settings(&self, address: IpAddr, initial_cluster: &InitialCluster) -> ConfigMap {
        let (state, members) = match &initial_cluster.start {
            Start::Found(members) => ("new", members.clone()),
            Start::Join(members) => ("existing", members.clone()),
            // The member is to join a cluster of which it knows no peer, and so fails. Wiped founders
            // would otherwise form an empty cluster.
            Start::Refuse => (
                "existing",
                format!("{}={}", self.entry.name, peer_url(address)),
            ),
        };
        let data = [
            ("ETCD_INITIAL_CLUSTER_STATE".into(), state.into()),
            ("ETCD_INITIAL_CLUSTER".into(), members),
            (
                "ETCD_INITIAL_CLUSTER_TOKEN".into(),
                initial_cluster.formation.clone(),
            ),
        ];
        ConfigMap {
            metadata: self.metadata(ROLE),
            data: Some(data.into()),
            ..ConfigMap::default()
        }
    }

    pub fn stateful_set(
        &self,
        address: IpAddr,
        formation: &str,
        spec: &ValidatedSpec,
        cas: &SigningCas,
    ) -> StatefulSet {
        let name = &self.entry.name;
        let (secret, secret_mount) = pod::secret_volume("pki", name, PKI);
        let settings = ConfigMapEnvSource {
            name: name.clone(),
            optional: None,
        };
        // There is no liveness probe. A member that is restarted without a quorum answers nothing,
        // and remediation covers one that hangs.
        let container = Container {
            name: ROLE.into(),
            image: Some(spec.image.clone()),
            command: Some(vec!["etcd".into()]),
            args: Some(self.arguments(address, spec)),
            env_from: Some(vec![EnvFromSource {
                config_map_ref: Some(settings),
                ..EnvFromSource::default()
            }]),
            resources: Some(spec.resources.clone()),
            readiness_probe: Some(pod::probe("HTTP", METRICS_PORT, "/readyz", (1, 5))),
            volume_mounts: Some(vec![secret_mount, pod::mount("data", VOLUME)]),
            ..Container::default()
        };

        let mut metadata = ObjectMeta {
            name: None,
            ..self.metadata(ROLE)
        };
        metadata
            .labels
            .get_or_insert_default()
            .insert(FORMATION_LABEL.into(), formation.into());
        metadata.annotations = Some([(TRUST_ANNOTATION.into(), cas.trust())].into());
        let pod = pod::spec(
            vec![container],
            vec![secret, volume("data", name)],
            &spec.placement,
            pod::selector(&self.context.ownership, ROLE),
        );
        let set = StatefulSetSpec {
            replicas: Some(1),
            selector: LabelSelector {
                match_labels: Some(self.selector()),
                match_expressions: None,
            },
            service_name: Some(name.clone()),
            // The other policy never replaces a pod that is not ready, so a corrected spec would not
            // reach it.
            pod_management_policy: Some("Parallel".into()),
            revision_history_limit: Some(1),
            template: PodTemplateSpec {
                metadata: Some(metadata),
                spec: Some(pod),
            },
            ..StatefulSetSpec::default()
        };
        StatefulSet {
            metadata: self.metadata(ROLE),
            spec: Some(set),
            status: None,
        }
    }

    fn arguments(&self, address: IpAddr, spec: &ValidatedSpec) -> Vec<String> {
        let mut arguments = vec![
            format!("--name={}", self.entry.name),
            format!("--data-dir={DATA}"),
            format!("--advertise-client-urls={}", client_url(address)),
            format!("--initial-advertise-peer-urls={}", peer_url(address)),
            format!("--listen-client-urls=https://0.0.0.0:{CLIENT_PORT}"),
            format!("--listen-peer-urls=https://0.0.0.0:{PEER_PORT}"),
            format!("--listen-metrics-urls=http://0.0.0.0:{METRICS_PORT}"),
            format!("--cert-file={PKI}/server.crt"),
            format!("--key-file={PKI}/server.key"),
            format!("--trusted-ca-file={PKI}/ca.crt"),
            "--client-cert-auth=true".into(),
            format!("--peer-cert-file={PKI}/peer.crt"),
            format!("--peer-key-file={PKI}/peer.key"),
            format!("--peer-trusted-ca-file={PKI}/peer-ca.crt"),
            "--peer-client-cert-auth=true".into(),
            "--enable-grpc-gateway=false".into(),
        ];
        arguments.extend(
            spec.flags
                .iter()
                .map(|(name, value)| format!("--{name}={value}")),
        );
        arguments
    }
}
