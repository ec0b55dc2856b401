//! What the user means, apart from how the spec spells it. The checker goes by this, and the product by the spec.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate::api::control_plane::{QuorateControlPlane, QuorateControlPlaneSpec};
use quorate::api::etcdadm_cluster::{EtcdadmCluster, EtcdadmClusterSpec};
use quorate::api::etcdadm_config::{EtcdadmConfig, Quota};
use quorate::api::hosted::{QuorateHostedControlPlane, QuorateHostedControlPlaneSpec};
use quorate::api::names;
use quorate::kubeadm::overlay;
use serde_json::{Value, json};

use super::api::stamp;
use super::capi::{CONTROL_PLANE, ETCD};
use super::etcd::Version;
use super::kinds::raise_generation;
use super::{HOUR, MINUTE, SECOND, Time, World};

pub const TEMPLATES: u8 = 3;
const NO_NETWORK: &str = "rm /etc/cni/net.d/*";
pub const SHORT_CERTIFICATE_LIFETIME: Time = HOUR;
/// How long a member may fail before it is replaced. The spec leaves this to its default.
pub const UNHEALTHY_TIMEOUT: Time = 5 * MINUTE;

/// What a group of hosts runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The members of an EtcdadmCluster.
    #[default]
    Etcd,
    /// A QuorateControlPlane with stacked etcd.
    Stacked,
    /// A QuorateControlPlane whose etcd is dedicated, or the user's own.
    External,
    /// The members of a QuorateHostedControlPlane.
    Pods,
}

impl Subject {
    /// Whether the hosts of both groups have the same owner. A control plane has both kinds while etcd moves.
    pub fn has_same_owner(self, other: Self) -> bool {
        let is_control_plane = |subject| matches!(subject, Self::Stacked | Self::External);
        self == other || (is_control_plane(self) && is_control_plane(other))
    }
}

/// What a host is made from. A difference here, and nothing else in the spec, calls for a new Machine or a new pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HostSpec {
    /// The infrastructure template or, for a pod, the size of its volume.
    pub template: u8,
    pub version: Version,
    /// A pre-command fails, so the host never gets as far as its mailbox. A pod has an image that does not exist.
    pub typo: bool,
    pub large_quota: bool,
    /// The Kubernetes minor of a control plane.
    pub minor: u32,
    /// The API server has a flag with which it does not start.
    pub bad_flag: bool,
    /// A pre-command takes the pod network's configuration away, so its Node is never Ready.
    pub no_network: bool,
}

impl HostSpec {
    pub fn of_config(config: &EtcdadmConfig, template: &str) -> Option<Self> {
        let named = config
            .spec
            .cloud_init_config
            .as_ref()
            .and_then(|install| install.version.as_ref());
        let annotated = || {
            config
                .metadata
                .annotations
                .as_ref()?
                .get(names::ETCD_VERSION_ANNOTATION)
        };
        Some(Self {
            template: template.strip_prefix("template-")?.parse().ok()?,
            version: Version::parse(named.or_else(annotated)?)?,
            typo: config
                .spec
                .pre_etcdadm_commands
                .as_ref()
                .is_some_and(|commands| !commands.is_empty()),
            large_quota: matches!(
                config.spec.quota,
                Some(Quota::Bytes(_) | Quota::Quantity(_))
            ),
            ..Self::default()
        })
    }

    /// Returns what a control-plane host finds in its bootstrap data.
    pub fn of_user_data(data: &str, template: &str) -> Option<Self> {
        let after = |prefix| data.lines().find_map(|line| line.strip_prefix(prefix));
        Some(Self {
            template: template.strip_prefix("template-")?.parse().ok()?,
            version: after("etcd=").and_then(Version::parse).unwrap_or_default(),
            typo: data.contains("ecoh"),
            large_quota: after("quota=") == Some(&(8_u64 << 30).to_string()),
            minor: after("minor=")?.parse().ok()?,
            bad_flag: data.contains("no-such-flag"),
            no_network: data.contains(NO_NETWORK),
        })
    }

    /// Returns what a StatefulSet's pods run with, on a volume that stands for `template`.
    pub fn of_stateful_set(set: &StatefulSet, template: u8) -> Option<Self> {
        let container = super::pods::etcd_container(set)?;
        let (image, tag) = container.image.as_ref()?.split_once(':')?;
        let large_quota = format!("--quota-backend-bytes={}", 8_u64 << 30);
        Some(Self {
            template,
            version: Version::parse(tag.strip_suffix("-0")?)?,
            typo: image.ends_with("ecoh"),
            large_quota: container.args.as_ref()?.contains(&large_quota),
            ..Self::default()
        })
    }

    pub fn quota_bytes(self) -> u64 {
        if self.large_quota { 8 << 30 } else { 2 << 30 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Desired {
    pub subject: Subject,
    pub replicas: usize,
    pub surge: usize,
    pub host_spec: HostSpec,
    pub after: Option<Time>,
    pub rotate: Option<Time>,
    pub rotate_cluster_keys: Option<Time>,
    pub in_place: bool,
    pub short_lived: bool,
    /// The spec names no version, and the one in use is not this release's default: as if Quorate had been upgraded.
    pub unnamed: bool,
    /// The spec says the same in other words, with a label that changes in place.
    pub respelled: bool,
    /// The QuorateControlPlane, if the subject is its dedicated etcd.
    pub control_plane: Option<ControlPlaneHosts>,
    /// The user changes between stacked and dedicated etcd in this history.
    pub moves: bool,
    /// The user wants no host of this group, since etcd is moving.
    pub is_unwanted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ControlPlaneHosts {
    pub replicas: usize,
    pub surge: usize,
    pub host_spec: HostSpec,
}

impl Desired {
    /// Returns what the user wants of one group of hosts.
    pub fn of(self, subject: Subject) -> Self {
        let is_stacked = self.subject == Subject::Stacked;
        if self.moves && is_stacked != (subject == Subject::Stacked) {
            return Self {
                is_unwanted: true,
                ..self.moved().of(subject)
            };
        }
        match self.control_plane {
            Some(hosts) if subject == Subject::External => Self {
                subject,
                replicas: hosts.replicas,
                surge: hosts.surge,
                host_spec: hosts.host_spec,
                respelled: self.respelled,
                in_place: self.in_place,
                ..Self::default()
            },
            _ => self,
        }
    }

    /// Returns the same cluster with dedicated etcd in place of stacked, or the other way round.
    pub fn moved(self) -> Self {
        let member = HostSpec {
            template: self.host_spec.template,
            version: self.host_spec.version,
            large_quota: self.host_spec.large_quota,
            ..HostSpec::default()
        };
        match self.control_plane {
            Some(hosts) => Self {
                subject: Subject::Stacked,
                replicas: hosts.replicas,
                surge: hosts.surge,
                host_spec: HostSpec {
                    version: member.version,
                    large_quota: member.large_quota,
                    ..hosts.host_spec
                },
                control_plane: None,
                ..self
            },
            None => Self {
                subject: Subject::Etcd,
                host_spec: member,
                control_plane: Some(ControlPlaneHosts {
                    replicas: self.replicas,
                    surge: self.surge,
                    host_spec: HostSpec {
                        version: Version::default(),
                        large_quota: false,
                        ..self.host_spec
                    },
                }),
                ..self
            },
        }
    }

    pub fn as_dedicated(self) -> Self {
        if self.subject == Subject::Stacked {
            self.moved()
        } else {
            self
        }
    }

    /// Returns the group that a QuorateControlPlane's Machines are, if there is one.
    pub fn control_plane_subject(self) -> Option<Subject> {
        match self.subject {
            Subject::Stacked | Subject::External => Some(self.subject),
            Subject::Etcd | Subject::Pods => self.control_plane.map(|_| Subject::External),
        }
    }

    pub fn etcd_spec(self) -> EtcdadmClusterSpec {
        let Self {
            host_spec,
            respelled,
            ..
        } = self;
        let version = if respelled {
            format!(" v{}", host_spec.version)
        } else {
            host_spec.version.to_string()
        };
        let quota = if respelled {
            json!(host_spec.quota_bytes())
        } else {
            json!("8Gi")
        };
        let life = self
            .short_lived
            .then_some(SHORT_CERTIFICATE_LIFETIME / SECOND);
        let spec = json!({
            "replicas": self.replicas,
            "infrastructureTemplate": {
                "apiVersion": format!("infrastructure.cluster.x-k8s.io/v1beta{}", 1 + u8::from(respelled)),
                "kind": "ModelMachineTemplate",
                "name": format!("template-{}", host_spec.template),
            },
            "etcdadmConfigSpec": {
                "cloudInitConfig": {"version": (!self.unnamed).then_some(version)},
                "preEtcdadmCommands": if host_spec.typo { Some(vec!["ecoh"]) } else { respelled.then(Vec::new) },
                "quota": host_spec.large_quota.then_some(quota),
                "etcdadmBuiltin": respelled.then_some(true),
            },
            "machineTemplate": respelled.then(|| json!({"metadata": {"labels": {"team": "storage"}}})),
            "rollout": {"maxSurge": self.surge, "after": self.after.map(stamp), "strategy": self.in_place.then(|| json!({"type": "InPlace"}))},
            "certificates": {"memberValiditySeconds": life, "clientValiditySeconds": life, "rotateCAAfter": self.rotate.map(stamp)},
        });
        serde_json::from_value(spec).expect("this is an EtcdadmCluster's spec")
    }

    pub fn control_plane_spec(self) -> QuorateControlPlaneSpec {
        let own = self.of(self.control_plane_subject().unwrap_or(self.subject));
        let Self {
            host_spec,
            respelled,
            ..
        } = own;
        // These fields are spelled as in an EtcdadmCluster.
        let shared = json!(own.etcd_spec());
        let mut flags = vec![json!({"name": if respelled { "--v" } else { "v" }, "value": "1"})];
        if host_spec.bad_flag {
            flags.insert(0, json!({"name": "no-such-flag", "value": "1"}));
        }
        let mut commands = shared["etcdadmConfigSpec"]["preEtcdadmCommands"]
            .as_array()
            .cloned();
        if host_spec.no_network {
            commands.get_or_insert_default().push(NO_NETWORK.into());
        }
        let spec = json!({
            "replicas": own.replicas,
            "version": format!("{}1.{}.0", if respelled { "" } else { "v" }, host_spec.minor),
            "machineTemplate": {
                "metadata": shared["machineTemplate"]["metadata"],
                "spec": {"infrastructureRef": template_reference(host_spec)},
            },
            "etcd": self.etcd_topology(),
            "kubeadmConfigSpec": {
                "preKubeadmCommands": commands,
                "clusterConfiguration": {"apiServer": {"extraArgs": flags}},
            },
            "rollout": shared["rollout"],
            "certificates": {"rotateCAAfter": self.rotate_cluster_keys.map(stamp)},
        });
        serde_json::from_value(overlay(json!({}), spec))
            .expect("this is a QuorateControlPlane's spec")
    }

    /// Returns a QuorateControlPlane's `spec.etcd`.
    fn etcd_topology(self) -> Value {
        let mut etcd = json!(self.etcd_spec());
        let config = &etcd["etcdadmConfigSpec"];
        match self.subject {
            Subject::Stacked => json!({"stacked": {
                "version": config["cloudInitConfig"]["version"],
                "quota": config["quota"],
                "certificates": self.rotate.map(|after| json!({"rotateCAAfter": stamp(after)})),
            }}),
            Subject::External => json!({"external": {"endpoints": ["https://etcd.example:2379"]}}),
            Subject::Etcd | Subject::Pods => {
                etcd["infrastructureRef"] = template_reference(self.host_spec);
                json!({"dedicated": etcd})
            }
        }
    }

    /// Returns whether a dedicated etcd's spec says what the user has written for it.
    fn is_passed_on_as(self, spec: &EtcdadmClusterSpec) -> bool {
        let mut written = self.etcd_spec();
        // The control plane fills these two in.
        written.version = spec.version.clone();
        written.infrastructure_template.api_version =
            spec.infrastructure_template.api_version.clone();
        json!(written) == json!(spec)
    }

    pub fn hosted_spec(self) -> QuorateHostedControlPlaneSpec {
        let etcd = json!(self.etcd_spec());
        let config = &etcd["etcdadmConfigSpec"];
        let off = json!({"enabled": false});
        let spec = json!({
            "replicas": 1,
            "version": "v1.34.0",
            "etcd": {"pods": {
                "replicas": self.replicas,
                "version": config["cloudInitConfig"]["version"],
                "image": self.host_spec.typo.then_some("registry.example/ecoh"),
                "quota": config["quota"],
                "storage": {"size": volume_size(self.host_spec.template)},
                "certificates": {"rotateCAAfter": self.rotate.map(stamp)},
            }},
            "certificates": {"validitySeconds": etcd["certificates"]["memberValiditySeconds"]},
            "networkPolicy": off,
            "addons": {"coreDNS": off, "kubeProxy": off},
        });
        serde_json::from_value(overlay(json!({}), spec))
            .expect("this is a QuorateHostedControlPlane's spec")
    }
}

fn template_reference(host_spec: HostSpec) -> Value {
    let name = format!("template-{}", host_spec.template);
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "ModelMachineTemplate", "name": name})
}

/// Returns the size of volume that stands for a template.
pub fn volume_size(template: u8) -> String {
    format!("{}Gi", 20 + template)
}

impl World {
    /// Returns the group whose owner manages etcd's members. While etcd moves, the spec does not tell.
    pub fn etcd_subject(&self) -> Subject {
        if !self.desired.moves {
            return self.desired.subject;
        }
        let is_delegated = match self.api.get::<Secret>("c-etcd-record") {
            Some(record) => record.labels().contains_key(names::ETCD_CLUSTER_LABEL),
            None => self.api.get::<Secret>("c-managed-etcd").is_some(),
        };
        if is_delegated {
            Subject::Etcd
        } else {
            Subject::Stacked
        }
    }

    /// Changes what the user wants of one group of hosts.
    pub fn edit_spec_of(&mut self, subject: Subject, change: impl FnOnce(&mut Desired)) {
        if subject == self.desired.subject {
            return self.edit_spec(change);
        }
        let mut own = self.desired.of(subject);
        change(&mut own);
        self.edit_spec(|desired| {
            desired.control_plane = Some(ControlPlaneHosts {
                replicas: own.replicas,
                surge: own.surge,
                host_spec: own.host_spec,
            });
        });
    }

    /// Changes what the user wants, and writes it to the spec.
    pub fn edit_spec(&mut self, change: impl FnOnce(&mut Desired)) {
        let old = self.desired;
        change(&mut self.desired);
        // Once a version has been named, what its absence means would depend on how far the controller had got.
        self.desired.unnamed &= self.desired.host_spec.version == old.host_spec.version;
        if self.desired.subject == Subject::External {
            self.desired.host_spec.version = Version::default();
            self.desired.host_spec.large_quota = false;
        }
        let desired = self.desired;
        if desired == old {
            return;
        }
        super::trace!(self, "! the user wants {desired:?}");
        self.script.earlier = Some(old);
        self.checker.desired_in_pass.push(desired);
        self.api
            .edit(CONTROL_PLANE, |object: &mut QuorateControlPlane| {
                object.spec = desired.control_plane_spec();
                raise_generation(object);
            });
        self.api
            .edit(CONTROL_PLANE, |object: &mut QuorateHostedControlPlane| {
                let endpoint = object.spec.control_plane_endpoint.take();
                object.spec = desired.hosted_spec();
                object.spec.control_plane_endpoint = endpoint;
                raise_generation(object);
            });
        if desired.control_plane_subject().is_none() {
            self.api.edit(ETCD, |object: &mut EtcdadmCluster| {
                object.spec = desired.etcd_spec();
                raise_generation(object);
            });
        }
    }

    /// Notes which of the user's specs a control plane has passed on to its dedicated etcd.
    pub(super) fn note_dedicated_spec(&mut self, spec: &EtcdadmClusterSpec) {
        let written = self.checker.desired_in_pass.iter().copied();
        let mut candidates = self.without_refused_version().into_iter().chain(written);
        let Some(passed_on) = candidates
            .rfind(|desired| desired.subject == Subject::Etcd && desired.is_passed_on_as(spec))
        else {
            let text = "the dedicated etcd has a spec that the user never wrote";
            return crate::checker::fail(self, "limits", text.into());
        };
        self.checker.desired_of_dedicated_etcd = Some(passed_on);
    }

    /// Returns the dedicated etcd's spec with the version that its members run, if its own could not join them.
    fn without_refused_version(&self) -> Option<Desired> {
        let mut desired = self.checker.desired_of_dedicated_etcd?;
        let voters = self.clusters[self.checker.committed?].voters();
        let running: Vec<_> = voters.map(|voter| voter.version).collect();
        let wanted = std::mem::replace(&mut desired.host_spec.version, *running.iter().max()?);
        let is_refused = running.iter().any(|one| !one.may_be_joined_by(wanted));
        is_refused.then_some(desired)
    }
}
