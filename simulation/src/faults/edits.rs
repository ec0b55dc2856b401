//! What users and their tools do to objects.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::DynamicObject;
use quorate::api::capi::{Cluster, Machine};
use quorate::api::control_plane::QuorateControlPlane;
use quorate::api::etcdadm_cluster::EtcdadmCluster;
use quorate::api::etcdadm_config::EtcdadmConfig;
use quorate::api::names;
use quorate::api::restore::EtcdRestore;

use super::Repair;
use crate::checker::deletion::Owner;
use crate::initial_state::VERSIONS;
use crate::model::capi::CLUSTER;
use crate::model::desired::{Subject, TEMPLATES};
use crate::model::{MINUTE, World, trace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Template,
    /// Another etcd version: mostly the next one, and sometimes one that must be refused.
    Version,
    /// Another Kubernetes version, chosen in the same way.
    Upgrade,
    /// A flag with which no API server starts, or a command with which no Node is Ready.
    BadFlag,
    ScaleUp,
    ScaleDown,
    Surge,
    RolloutAfter,
    RotateCa,
    RotateClusterKeys,
    /// The strategy changes between RollingUpdate and InPlace.
    Strategy,
    Revert,
    Typo,
    Respell,
    Quota,
    Pause,
    DeleteMachine,
    DeleteAllMachines,
    /// A Machine is deleted with its finalizer and hook taken off. Its host may live on.
    ForceDelete,
    Remediate,
    MarkMachine,
    /// A Machine is paused or skips remediation for a while, and mostly its host is switched off meanwhile.
    Maintenance,
    /// The EtcdadmCluster or the control plane is deleted, in the background or the foreground.
    DeleteOwner,
    MakeOwnerAgain,
    DeleteCluster,
    /// A member's claim is deleted, which takes effect once its pod has gone.
    DeleteClaim,
    DeleteClaimAndPod,
    /// An object of a hosted control plane is deleted that can be made again, such as a pod or a Service.
    DeleteObject,
    DeleteClient,
    DeleteSecret,
    DeleteCa,
    DeleteRecord,
    /// Every object is made anew, without status, UID or owners.
    RestoreObjects,
    /// `spec.etcd` changes from stacked to dedicated, or back.
    MoveEtcd,
}

impl Edit {
    /// The edits that may open a history, because they set the controller to work.
    const OPENINGS: [(Self, u64); 11] = [
        (Self::RotateClusterKeys, 1),
        (Self::RotateCa, 1),
        (Self::Upgrade, 3),
        (Self::Template, 5),
        (Self::Version, 3),
        (Self::ScaleUp, 3),
        (Self::ScaleDown, 3),
        (Self::RolloutAfter, 1),
        (Self::DeleteMachine, 6),
        (Self::DeleteAllMachines, 1),
        (Self::Remediate, 3),
    ];

    pub const WEIGHTS: [(Self, u64); 29] = [
        (Self::RotateClusterKeys, 1),
        (Self::Strategy, 1),
        (Self::DeleteCluster, 4),
        (Self::Maintenance, 5),
        (Self::DeleteOwner, 3),
        (Self::MakeOwnerAgain, 1),
        (Self::RotateCa, 1),
        (Self::Upgrade, 3),
        (Self::BadFlag, 4),
        (Self::Template, 2),
        (Self::Version, 2),
        (Self::ScaleUp, 2),
        (Self::ScaleDown, 3),
        (Self::Surge, 2),
        (Self::RolloutAfter, 1),
        (Self::Revert, 4),
        (Self::Typo, 2),
        (Self::Respell, 2),
        (Self::Pause, 1),
        (Self::DeleteMachine, 6),
        (Self::DeleteAllMachines, 1),
        (Self::ForceDelete, 2),
        (Self::Remediate, 2),
        (Self::MarkMachine, 1),
        (Self::DeleteClient, 1),
        (Self::DeleteSecret, 2),
        (Self::DeleteCa, 2),
        (Self::DeleteRecord, 3),
        (Self::RestoreObjects, 3),
    ];

    const OPENINGS_FOR_PODS: [(Self, u64); 7] = [
        (Self::RotateCa, 1),
        (Self::Template, 2),
        (Self::Version, 4),
        (Self::Quota, 4),
        (Self::ScaleUp, 2),
        (Self::ScaleDown, 2),
        (Self::DeleteClaim, 3),
    ];

    pub const WEIGHTS_FOR_PODS: [(Self, u64); 17] = [
        (Self::DeleteCluster, 2),
        (Self::DeleteOwner, 3),
        (Self::RotateCa, 1),
        (Self::Template, 2),
        (Self::Version, 3),
        (Self::Quota, 3),
        (Self::ScaleUp, 2),
        (Self::ScaleDown, 3),
        (Self::Revert, 4),
        (Self::Typo, 3),
        (Self::Respell, 2),
        (Self::Pause, 1),
        (Self::DeleteClaim, 3),
        (Self::DeleteClaimAndPod, 3),
        (Self::DeleteObject, 10),
        (Self::DeleteCa, 2),
        (Self::DeleteRecord, 3),
    ];

    pub fn openings(subject: Subject) -> &'static [(Self, u64)] {
        match subject {
            Subject::Pods => &Self::OPENINGS_FOR_PODS,
            _ => &Self::OPENINGS,
        }
    }

    pub fn weights(subject: Subject) -> &'static [(Self, u64)] {
        match subject {
            Subject::Pods => &Self::WEIGHTS_FOR_PODS,
            _ => &Self::WEIGHTS,
        }
    }
}

impl World {
    /// Returns `None` if the edit does not apply to this world.
    pub(super) fn edit(&mut self, edit: Edit) -> Option<()> {
        let now = self.now;
        let subject = self.pick_group(edit);
        let desired = self.desired.of(subject);
        match edit {
            Edit::Template => self.edit_spec_of(subject, |desired| {
                desired.host_spec.template = (desired.host_spec.template + 1) % TEMPLATES
            }),
            Edit::Version => {
                let next = VERSIONS
                    .into_iter()
                    .find(|version| *version > desired.host_spec.version);
                let takes_next = next.is_some() && !self.random.one_in(4);
                let any = self.random.of(VERSIONS);
                let version = match next {
                    Some(next) if takes_next => next,
                    _ => any,
                };
                self.edit_spec(|desired| desired.host_spec.version = version);
            }
            Edit::Upgrade | Edit::BadFlag if desired.subject == Subject::Etcd => return None,
            Edit::Upgrade => {
                let minor = desired.host_spec.minor + self.random.of([2, 2, 2, 2, 0, 3]) - 1;
                self.edit_spec_of(subject, |desired| desired.host_spec.minor = minor);
            }
            Edit::BadFlag if self.random.one_in(2) => {
                self.edit_spec_of(subject, |desired| desired.host_spec.no_network = true)
            }
            Edit::BadFlag => {
                self.edit_spec_of(subject, |desired| desired.host_spec.bad_flag = true)
            }
            Edit::ScaleUp if desired.replicas >= 5 => return None,
            Edit::ScaleUp => self.edit_spec_of(subject, |desired| desired.replicas += 2),
            Edit::ScaleDown if desired.replicas <= 1 => return None,
            Edit::ScaleDown => {
                let replicas = if desired.replicas == 5 && !self.random.one_in(4) {
                    3
                } else {
                    1
                };
                self.edit_spec_of(subject, |desired| desired.replicas = replicas);
            }
            Edit::Surge => {
                let surge = self.random.of([0, 1, 2, 3]);
                self.edit_spec_of(subject, |desired| desired.surge = surge);
            }
            Edit::RolloutAfter => {
                let after = now + self.random.of([0, 2 * MINUTE]);
                self.edit_spec(|desired| desired.after = Some(after));
            }
            Edit::RotateCa if desired.subject == Subject::External => return None,
            Edit::RotateCa => self.edit_spec(|desired| desired.rotate = Some(now)),
            Edit::RotateClusterKeys => {
                self.desired.control_plane_subject()?;
                self.checker.rotates_cluster_keys = true;
                self.edit_spec(|desired| desired.rotate_cluster_keys = Some(now));
            }
            Edit::Strategy => self.edit_spec(|desired| desired.in_place = !desired.in_place),
            Edit::Revert => {
                let earlier = self.script.earlier?;
                self.edit_spec(|desired| {
                    *desired = crate::model::desired::Desired {
                        unnamed: desired.unnamed,
                        ..earlier
                    }
                });
            }
            Edit::Typo => self.edit_spec_of(subject, |desired| desired.host_spec.typo = true),
            Edit::Respell => self.edit_spec(|desired| desired.respelled = !desired.respelled),
            // A quota that the data has outgrown stays.
            Edit::Quota if self.clusters.iter().any(|etcd| etcd.bytes > 2 << 30) => return None,
            Edit::Quota => self.edit_spec(|desired| {
                desired.host_spec.large_quota = !desired.host_spec.large_quota
            }),
            Edit::Pause => {
                self.api
                    .edit(CLUSTER, |cluster: &mut Cluster| cluster.spec.paused = true);
                self.repair_later(Repair::Resume);
            }
            Edit::DeleteMachine => {
                let at = self.pick_host(|_| true)?;
                self.api.delete::<Machine>(&self.hosts[at].name, now);
            }
            Edit::DeleteAllMachines => {
                for host in &self.hosts {
                    self.api.delete::<Machine>(&host.name, now);
                }
            }
            Edit::ForceDelete => {
                let at = self.pick_expendable_host(|_| true)?;
                self.force_delete(at);
                // During a restore, that is the user's word that it is off.
                if self.random.one_in(2) || self.is_in_a_restore() {
                    self.hosts.remove(at);
                }
            }
            Edit::Remediate => self.annotate(names::REMEDIATE_ANNOTATION)?,
            Edit::MarkMachine => self.annotate(names::DELETE_MACHINE_ANNOTATION)?,
            Edit::Maintenance => self.begin_maintenance()?,
            Edit::DeleteOwner | Edit::MakeOwnerAgain if self.desired.moves => return None,
            Edit::DeleteOwner => self.delete_owner()?,
            Edit::MakeOwnerAgain => self.make_owner_again()?,
            Edit::DeleteCluster => self.delete_cluster()?,
            Edit::DeleteClaim => self.delete_claim(false)?,
            Edit::DeleteClaimAndPod => self.delete_claim(true)?,
            Edit::DeleteObject => self.delete_hosted_object()?,
            // Without its Machines, the model's control plane would leave no sign that it has served.
            Edit::DeleteClient | Edit::DeleteSecret | Edit::RestoreObjects
                if self.checker.owner != Owner::Present =>
            {
                return None;
            }
            Edit::DeleteClient => {
                let client = self.random.pick(&self.clients)?;
                self.api.delete::<Machine>(&client.name, now);
            }
            Edit::DeleteSecret => self.delete_renewable_secret()?,
            Edit::DeleteCa => {
                let name = match desired.subject {
                    _ if self.desired.moves => {
                        self.random.of(["c-managed-etcd-peer", "c-ca", "c-sa"])
                    }
                    Subject::Etcd => self.random.of(["c-managed-etcd", "c-managed-etcd-peer"]),
                    Subject::External if self.desired.control_plane.is_some() => {
                        self.random.of(["c-ca", "c-sa"])
                    }
                    Subject::Pods => self.random.of(["c-etcd", "c-managed-etcd-peer", "c-ca"]),
                    _ => self.random.of(["c-etcd", "c-ca", "c-sa"]),
                };
                self.delete_secret_with_backup(name)?;
            }
            // Without its StatefulSets, nothing but the record tells of a hosted etcd's members.
            Edit::DeleteRecord
                if self.is_in_a_restore() || self.checker.owner == Owner::Removed =>
            {
                return None;
            }
            Edit::DeleteRecord => {
                self.api.remove::<Secret>("c-etcd-record")?;
                self.checker.record_lost = true;
            }
            Edit::RestoreObjects => self.restore_objects(),
            Edit::MoveEtcd => self.edit_spec(|desired| *desired = desired.moved()),
        }
        Some(())
    }

    /// Returns the group of hosts that an edit is for. With dedicated etcd there are two.
    fn pick_group(&mut self, edit: Edit) -> Subject {
        use Edit::*;
        if self.desired.control_plane.is_none() {
            return self.desired.subject;
        }
        match edit {
            Upgrade | BadFlag => Subject::External,
            Template | ScaleUp | ScaleDown | Surge | Typo | DeleteCa => {
                self.random.of([Subject::Etcd, Subject::External])
            }
            _ => Subject::Etcd,
        }
    }

    /// Deletes one of the Secrets that the controller can make again.
    fn delete_renewable_secret(&mut self) -> Option<()> {
        let secrets: Vec<_> = self
            .api
            .all::<Secret>()
            .map(ResourceExt::name_any)
            .filter(|name| is_renewable(name, self.etcd_subject()))
            .collect();
        let name = self.random.pick(&secrets)?;
        trace!(self, "! the victim is {name}");
        self.api.remove::<Secret>(&name);
        Some(())
    }

    /// Creates every object anew, without its status, UID and owners, as a backup tool does.
    fn restore_objects(&mut self) {
        let now = self.now;
        self.checker.objects_restored = true;
        let has_unlabelled_secret = ["c-managed-etcd", "c-etcd", "c-apiserver-etcd-client"]
            .iter()
            .any(|name| {
                let secret = self.api.get::<Secret>(name);
                secret.is_none_or(|secret| !secret.labels().contains_key(names::ETCD_CLUSTER_LABEL))
            });
        self.checker.disowned |=
            has_unlabelled_secret && self.hosts.iter().any(|host| host.is_foreign);
        self.api.restore(now, |cluster: &mut Cluster| {
            let status = cluster.status.get_or_insert_default();
            status.initialization.control_plane_initialized = false;
        });
        self.api
            .restore(now, |object: &mut QuorateControlPlane| object.status = None);
        self.api
            .restore(now, |object: &mut EtcdadmCluster| object.status = None);
        self.api
            .restore(now, |object: &mut EtcdRestore| object.status = None);
        self.collect_secrets();
        self.api.restore(now, |_: &mut Secret| {});
        self.api.restore(now, |_: &mut DynamicObject| {});
        self.api
            .restore(now, |config: &mut EtcdadmConfig| config.status = None);
        let clients: Vec<Machine> = self
            .clients
            .iter()
            .filter(|client| self.host(&client.name).is_none())
            .filter_map(|client| self.api.get(&client.name).cloned())
            .collect();
        self.api
            .restore(now, |machine: &mut Machine| machine.status = None);
        // A KubeadmControlPlane takes its Machines back by itself, and Cluster API finds their Nodes.
        for old in clients {
            self.api.edit(&old.name_any(), |new: &mut Machine| {
                new.metadata.owner_references = old.metadata.owner_references;
                new.status = old.status;
            });
        }
    }

    /// Deletes a Secret that the user has a backup of.
    pub(super) fn delete_secret_with_backup(&mut self, name: &str) -> Option<()> {
        let backup = self.api.remove::<Secret>(name)?;
        // The user restores the latest backup, and not that of a Secret which has been made anew since.
        self.script.repairs.retain(
            |(_, repair)| !matches!(repair, Repair::RestoreSecret(older) if older.name_any() == name),
        );
        self.repair_later(Repair::RestoreSecret(Box::new(backup.as_ref().clone())));
        Some(())
    }

    pub fn is_secret_missing(&self) -> bool {
        self.script
            .repairs
            .iter()
            .any(|(_, repair)| matches!(repair, Repair::RestoreSecret(_)))
    }

    pub(super) fn force_delete(&mut self, at: usize) {
        let name = self.hosts[at].name.clone();
        self.remove_parts(&name);
        self.remove_client(&name);
        self.api.remove::<Machine>(&name);
    }

    fn begin_maintenance(&mut self) -> Option<()> {
        let at = self.pick_host(|host| host.record.marked_since.is_none())?;
        let skip = match self.hosts[at].subject {
            Subject::Etcd => names::ETCD_SKIP_REMEDIATION_ANNOTATION,
            _ => names::SKIP_REMEDIATION_ANNOTATION,
        };
        let name = self.hosts[at].name.clone();
        let key = self.random.of([names::PAUSED_ANNOTATION, skip]);
        self.api.edit(&name, |machine: &mut Machine| {
            machine.annotations_mut().insert(key.into(), String::new());
        });
        self.hosts[at].record.marked_since = Some(self.now);
        let end = self.now + self.random.within(MINUTE..30 * MINUTE);
        if !self.hosts[at].off && !self.random.one_in(3) {
            self.power_off(at);
            self.script
                .repairs
                .push((end, Repair::PowerOn(name.clone())));
        }
        self.script.repairs.push((end, Repair::Unmark(name, key)));
        Some(())
    }

    fn annotate(&mut self, key: &str) -> Option<()> {
        let at = self.pick_host(|_| true)?;
        self.api
            .edit(&self.hosts[at].name, |machine: &mut Machine| {
                machine.annotations_mut().insert(key.into(), String::new());
            });
        Some(())
    }
}

fn is_renewable(secret: &str, subject: Subject) -> bool {
    let is_published = [
        "c-etcd",
        "c-etcd-ca-copy",
        "c-etcd-init",
        "c-etcd-follower",
        "c-apiserver-etcd-client",
    ]
    .contains(&secret);
    secret == "c-kubeconfig"
        || secret.ends_with("-mailbox")
        || (is_published && subject == Subject::Etcd)
}
