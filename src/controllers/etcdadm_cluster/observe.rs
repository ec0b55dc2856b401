//! Reads an EtcdadmCluster's objects, and probes its hosts.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::control_plane::ControlPlane;
use super::validation::{self, ValidatedSpec};
use super::{guests, in_place, policy};
use crate::api::capi::Cluster;
use crate::api::condition::Cause;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::names::{self, ClusterSecret};
use crate::api::settings::{Settings, SpecError, names_version};
use crate::api::version::KubernetesVersion;
use crate::cloudinit::SecretValues;
use crate::controllers::{Error, etcdadm_config, route, secret_values, teardown};
use crate::engine::EtcdState;
use crate::engine::rotation::Rotation;
use crate::engine::upgrade::{Upgrade, Versions};
use crate::etcd::client::Dialler;
use crate::machines::{Inventory, MachineObjects, Machines};
use crate::members::machines::restore::Retired;
use crate::members::machines::{GroupObjects, MachineGroup, MachineState, update};
use crate::members::observe::{StoredEtcd, read_restores, read_secrets, read_upgrade};
use crate::objects::{ApiError, Namespace, Owner};

/// The Secrets that count whoever made them.
const NAMED_SECRETS: [ClusterSecret; 7] = [
    ClusterSecret::Record,
    ClusterSecret::Ca,
    ClusterSecret::PeerCa,
    ClusterSecret::CaCertificate,
    ClusterSecret::ApiServerClient,
    ClusterSecret::Init,
    ClusterSecret::Follower,
];

pub struct Observed {
    pub group: MachineGroup,
    pub object: EtcdadmCluster,
    pub validated: Result<ValidatedSpec, SpecError>,
    /// What the spec takes from Secrets. This is read only under the strategy InPlace.
    pub values: SecretValues,
    pub client_validity: SignedDuration,
    /// When the certificate in the API server's Secret expires, if it is from this etcd's CA.
    pub client_expiry: Option<Timestamp>,
    /// A Secret that a control plane would read and that would not let it in.
    pub foreign_secret: Option<String>,
    pub control_plane: ControlPlane,
}

impl Observed {
    pub fn etcd(&self) -> &EtcdState {
        &self.group.etcd
    }

    /// Whether a user's Secret or template is in the way, of which no watch would tell.
    pub fn waits_for_the_unwatched(&self) -> bool {
        self.foreign_secret.is_some()
            || self.group.template.is_err()
            || self.etcd().cas.both().is_err()
    }
}

/// Returns the EtcdadmCluster as the owner of its Machines. Quorate is the only judge of their
/// health, and their deletion waits for it.
pub fn owner(object: &EtcdadmCluster) -> Owner {
    let guards = &[
        names::MEMBER_HOOK_ANNOTATION,
        names::SKIP_REMEDIATION_ANNOTATION,
    ];
    Owner::new(object, names::ETCD_CLUSTER_LABEL, guards)
}

/// Looks at the cluster. The inner error is a reason to leave it entirely alone.
pub async fn observe(
    object: &EtcdadmCluster,
    cluster: Cluster,
    machines: &Machines<'_>,
    dialler: &Dialler,
    now: Timestamp,
) -> Result<Result<Observed, Cause>, Error> {
    let namespace = machines.namespace;
    let owner = owner(object);
    let cluster_name = cluster.name_any();
    if let Some(cause) = route::set(dialler, None, &cluster, namespace).await? {
        return Ok(Err(cause));
    }
    let mut named = NAMED_SECRETS.to_vec();
    if guests::control_plane_name(object).is_some() {
        named.push(ClusterSecret::CaCopy);
    }
    let secrets = read_secrets(namespace, &cluster_name, &owner, &named).await?;
    if let Some(cause) = guests::awaits_handover(object, &secrets) {
        return Ok(Err(cause));
    }
    let mut stored = match StoredEtcd::open(secrets, &owner, ClusterSecret::Ca, now) {
        Ok(stored) => stored,
        Err(cause) => return Ok(Err(cause)),
    };

    let config = object.spec.etcdadm_config_spec.clone().unwrap_or_default();
    let fallback = stored.etcd_version_for(&config, object.spec.version.as_deref());
    let validated = ValidatedSpec::new(object, &fallback);
    let reference = validated.as_ref().map(|spec| &spec.template);
    let providers = machines.providers;
    let (inventory, template, control_plane) = futures::try_join!(
        async { Ok(machines.list(&owner).await?) },
        async {
            Ok(providers
                .template(namespace, validation::TEMPLATE_FIELD, reference)
                .await?)
        },
        ControlPlane::read(&cluster, machines, stored.cas.client.as_deref().ok()),
    )?;
    let Inventory {
        machines: mut all,
        leftovers,
    } = inventory;
    all.extend(guests::read(object, &owner, &control_plane, &mut stored, machines).await?);
    let reported = object
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.members);
    let backup = object.spec.backup.as_ref();
    let restores = read_restores(namespace, &cluster_name, &stored, backup, reported).await?;
    let retired = Retired::extract(&mut all, stored.record.as_ref());
    let spec = validated.as_ref().ok();
    let mut states: Vec<_> = all
        .into_iter()
        .map(|parts| machine_state(parts, spec))
        .collect();
    // Machines that are about to leave for good need no replacement.
    if guests::stacked_replicas(object).is_some() {
        states.iter_mut().for_each(|state| state.outdated = false);
    }

    let policy = policy::of(object, stored.cas.expiry());
    let mut values = SecretValues::new();
    if let Some(spec) = spec.filter(|_| policy.in_place.is_some()) {
        values = secret_values(namespace, &spec.settings.extras).await?;
        for state in states.iter_mut().filter(|state| state.outdated) {
            state.needs_new_host = in_place::needs_new_host(state, spec, &values);
        }
    }

    let has_held_data = object
        .status
        .as_ref()
        .is_some_and(|status| status.initialized == Some(true))
        || stored.secrets.get(ClusterSecret::Init).is_some()
        || has_had_clients(&cluster, &control_plane)
        || states.iter().any(has_run_a_member);
    let objects = GroupObjects {
        policy,
        replicas: match validation::replicas(object) {
            Ok(dedicated) if stored.is_restoring() => Some(dedicated),
            Ok(dedicated) => Some(guests::replicas(object, dedicated, &states)),
            Err(_) => None,
        },
        runs_etcd: true,
        has_links: true,
        wanted_settings: spec.map(|spec| &spec.settings),
        default_version: fallback.parse().ok().filter(|_| !names_version(&config)),
        settings_field: validation::CONFIG_FIELD,
        quota_field: "etcdadmConfigSpec.quota",
        machines: states,
        owner,
        cluster,
        stored,
        template,
        has_held_data,
        leftovers,
        retired,
        restores,
    };
    let mut group = objects.probe(namespace, Some(dialler), now).await?;
    let upgrade = observe_upgrade(object, &group, namespace).await?;
    // While etcd moves, its hosts are left to the move.
    let is_moving = group.machines.iter().any(|state| state.is_guest);
    let wanted = spec
        .filter(|_| !is_moving)
        .map(|spec| in_place::wanted(object, spec, &group));
    update::assess(&mut group, wanted, upgrade.wait().is_some(), now);
    group.etcd.set_upgrade(upgrade);
    group.etcd.membership.serves_elsewhere = guests::serves_elsewhere(&control_plane);
    group.etcd.clients.with_old_cas = Rotation::of(&group.etcd).and_then(|one| one.control_plane);

    let ca = group.etcd.cas.client.as_ref().ok();
    let mut observed = Observed {
        client_validity: policy::client_validity(object),
        client_expiry: ca.and_then(|ca| group.etcd.secrets.client_expiry(ca)),
        foreign_secret: ca.and_then(|ca| group.etcd.secrets.misleading(ca)),
        object: object.clone(),
        group,
        validated,
        values,
        control_plane,
    };
    if let Some(member_list) = &observed.group.etcd.probe.member_list {
        observed.control_plane.add_follower_reports(member_list);
    }
    observed.group.etcd.membership.clients = observed.etcd_clients();
    let clients = observed.control_plane.clients.iter();
    let followed = clients.filter_map(|client| client.knowledge.followed());
    observed.group.etcd.clients.followed_members = followed.flatten().collect();
    Ok(Ok(observed))
}

async fn observe_upgrade(
    object: &EtcdadmCluster,
    group: &MachineGroup,
    namespace: &Namespace,
) -> Result<Upgrade, ApiError> {
    let mut upgrade = Upgrade::default();
    if object.spec.backup.is_some() && group.template.is_ok() {
        let versions = Versions {
            wanted_etcd: group.etcd.wanted_version.as_ref(),
            running_etcd: group.etcd.versions_to_compare(),
            wanted_kubernetes: None,
            runs_other_kubernetes: false,
        };
        upgrade = read_upgrade(namespace, &group.etcd.owner, &versions).await?;
    }
    let announced = object
        .annotations()
        .get(names::ANNOUNCED_VERSION_ANNOTATION);
    upgrade.announced = announced.and_then(|version| KubernetesVersion::parse(version));
    Ok(upgrade)
}

fn has_run_a_member(machine: &MachineState) -> bool {
    machine.has_been_ready() || machine.is_foreign() || machine.is_adopted()
}

/// Whether a control plane has served that may have used this etcd. Its data is somewhere, so it must
/// not be given an empty etcd in its place (rule 10).
fn has_had_clients(cluster: &Cluster, control_plane: &ControlPlane) -> bool {
    let kubeadm = control_plane.kubeadm.as_ref();
    let is_stacked = kubeadm.is_some_and(|one| one.spec.kubeadm_config_spec.endpoints().is_empty());
    let hosted = control_plane
        .hosted
        .as_ref()
        .and_then(|hosted| hosted.status.as_ref());
    let hosted_has_served =
        hosted.is_some_and(|status| status.initialization.control_plane_initialized == Some(true));
    !is_stacked && (hosted_has_served || teardown::has_served(cluster, &control_plane.machines))
}

fn machine_state(parts: MachineObjects, spec: Option<&ValidatedSpec>) -> MachineState {
    if parts.machine.has_stacked_etcd() {
        return guests::machine_state(parts);
    }
    let mut machine = MachineState::new(parts);
    let adopted = machine
        .enrolled()
        .and_then(|enrolment| enrolment.adopted.as_ref());
    machine.settings = machine.parts.config().and_then(|config| match adopted {
        Some(adopted) => Settings::new(&config.spec, &adopted.etcd_version).ok(),
        None => etcdadm_config::settings(config).ok(),
    });
    machine.outdated = spec.is_some_and(|spec| is_outdated(&machine, spec));
    machine
}

/// Whether the Machine came from another spec. Both sides of each comparison are what the user asked
/// for, so no change in Quorate itself can make one differ (rule 8).
fn is_outdated(machine: &MachineState, spec: &ValidatedSpec) -> bool {
    machine
        .settings
        .as_ref()
        .is_some_and(|settings| *settings != spec.settings)
        || in_place::has_other_image(machine, spec)
}
