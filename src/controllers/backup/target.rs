//! Finds the object that runs a Cluster's etcd, and a member to take a snapshot from.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};

use crate::api::backup::Backup;
use crate::api::capi::{self, Cluster, Machine};
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names::{self, ClusterSecret};
use crate::api::reason::Reason;
use crate::controllers::Error;
use crate::controllers::route;
use crate::engine::record::{PodEntry, Record};
use crate::engine::{HostNote, Secrets};
use crate::etcd::client::Dialler;
use crate::etcd::endpoint::Endpoint;
use crate::etcd::enrolment::Enrolment;
use crate::etcd::hashes::{self, Voter};
use crate::etcd::member::{FormationMark, MemberList, NOSPACE};
use crate::etcd::probe::{Health, Identity, ProbeRequest, ProbeResult, Target};
use crate::etcd::routes::Relay;
use crate::members::observe::{read_other_secrets, read_secrets};
use crate::members::{machines, pods};
use crate::objects::{ApiError, Namespace, Owner};
use crate::snapshots::SnapshotError;

const DATA_DIFFERS: &str = "its data differs from that of the other members";

/// A formed etcd that is not paused, going with its Cluster, or fenced by a restore.
pub struct BackupTarget {
    cluster: Cluster,
    pub owner: Owner,
    ca: ClusterSecret,
    pub identity: Identity,
    pub backup: Option<Backup>,
    /// The object on which a user sets `spec.backup`.
    pub backup_owner: OwnerReference,
    record: Record,
}

/// A healthy voter of the cluster's own history, whose data a majority of the voters has just
/// confirmed.
pub struct SourceMember {
    pub machine: String,
    pub endpoint: Endpoint,
    pub member_id: u64,
}

impl BackupTarget {
    /// Finds the etcd of Cluster `name`. The inner error says why it cannot be backed up now.
    pub async fn find(namespace: &Namespace, name: &str) -> Result<Result<Self, Cause>, ApiError> {
        let wait = |reason, message: String| Ok(Err(Cause::new(Severity::Info, reason, message)));
        let unformed = || {
            wait(
                Reason::WaitingForEtcd,
                format!("Cluster {name} has no etcd yet that Quorate runs."),
            )
        };
        let Some(cluster) = namespace.objects::<Cluster>().get(name).await? else {
            let message = format!("Cluster {name} does not exist in this namespace.");
            return Ok(Err(Cause::new(
                Severity::Warning,
                Reason::ClusterNotFound,
                message,
            )));
        };
        let Some(secret) = namespace
            .objects::<Secret>()
            .get(&ClusterSecret::Record.name(name))
            .await?
        else {
            return unformed();
        };
        let found = EtcdOwner::find(namespace, &secret, &cluster).await?;
        let record = Record::from_secret(&secret).ok();
        let identity = record.as_ref().and_then(Record::identity);
        let (Some(found), Some(record), Some(identity)) = (found, record, identity) else {
            return unformed();
        };
        if !found.is_active {
            return wait(
                Reason::Paused,
                format!("Cluster {name} or its etcd is paused, or is being deleted."),
            );
        }
        if record.may_be_fenced() {
            return wait(
                Reason::Restoring,
                format!("The etcd of Cluster {name} is being restored."),
            );
        }
        Ok(Ok(Self {
            cluster,
            backup_owner: found
                .control_plane
                .unwrap_or_else(|| found.owner.reference.clone()),
            owner: found.owner,
            ca: found.ca,
            identity,
            backup: found.backup,
            record,
        }))
    }

    /// Finds the etcd of Cluster `name`. A failed request is a cause like any other here.
    pub async fn require(namespace: &Namespace, name: &str) -> Result<Self, Cause> {
        let found = Self::find(namespace, name).await;
        found.map_err(SnapshotError::from)?
    }

    /// Chooses a member that has applied every write that was acknowledged before this call.
    pub async fn source_member(
        &self,
        namespace: &Namespace,
        dialler: &Dialler,
    ) -> Result<Result<SourceMember, Cause>, ApiError> {
        let probed = match self.probe(namespace, dialler).await? {
            Ok(probed) => probed,
            Err(cause) => return Ok(Err(cause)),
        };
        let fit = probed.fit_voters(&self.identity);
        for (_, (endpoint, _)) in &fit {
            if let Ok(member_list) = dialler.member_list(endpoint).await {
                let (source_member, wrong) = choose(&fit, &member_list, dialler).await;
                // The note has the etcd's own controller replace the member. If it is lost, the
                // next comparison finds the same.
                if let Err(error) = self.note_wrong_data(&wrong, namespace).await {
                    tracing::debug!(%error, "could not note wrong data");
                }
                return Ok(source_member);
            }
        }
        Ok(Err(probed.why_none_is_fit(&self.identity)))
    }

    /// Returns the members whose changes can be read, the best first. Comparing all data first would take too long.
    pub async fn members_to_watch(
        &self,
        namespace: &Namespace,
        dialler: &Dialler,
    ) -> Result<Result<Vec<Endpoint>, Cause>, ApiError> {
        Ok(self.probe(namespace, dialler).await?.and_then(|probed| {
            let fit = probed.fit_voters(&self.identity);
            if fit.is_empty() {
                return Err(probed.why_none_is_fit(&self.identity));
            }
            Ok(fit
                .iter()
                .map(|(_, (endpoint, _))| (*endpoint).clone())
                .collect())
        }))
    }

    async fn probe(
        &self,
        namespace: &Namespace,
        dialler: &Dialler,
    ) -> Result<Result<Probed, Cause>, ApiError> {
        if self.record.pods.is_empty() {
            let relay = self.relay(namespace).await?;
            if let Some(cause) = route::set(dialler, relay, &self.cluster, namespace).await? {
                return Ok(Err(cause));
            }
        }
        let (members, request) = self.probe_request(namespace).await?;
        let results = request.run(dialler).await;
        Ok(Ok(Probed {
            members,
            request,
            results,
        }))
    }

    /// Returns the relay on the members' hosts, which only those of a control plane have.
    async fn relay(&self, namespace: &Namespace) -> Result<Option<Relay>, ApiError> {
        if self.owner.label != names::QUORATE_LABEL {
            return Ok(None);
        }
        let secrets = Secrets::new(&self.cluster.name_any(), Vec::new());
        let secrets =
            read_other_secrets(namespace, secrets, &[ClusterSecret::KubernetesCa]).await?;
        Ok(route::relay(
            &self.cluster,
            &secrets,
            true,
            Timestamp::now(),
        ))
    }

    /// Returns the members, and a request that has a target for each of them in the same order.
    async fn probe_request(
        &self,
        namespace: &Namespace,
    ) -> Result<(Vec<Candidate>, ProbeRequest), ApiError> {
        let secret_names = [
            self.ca,
            ClusterSecret::CaCertificate,
            ClusterSecret::ApiServerClient,
        ];
        let cluster = self.cluster.name_any();
        let secrets = read_secrets(namespace, &cluster, &self.owner, &secret_names).await?;
        let credentials = secrets
            .credentials(secrets.authority(self.ca, Timestamp::now()).ok().as_ref())
            .map(Arc::new);
        let members = self.members(namespace).await?;
        let mut targets = Vec::new();
        for member in &members {
            let mut target = Target::default();
            if let (Some(address), Some(credentials)) = (member.address, &credentials) {
                let endpoint = Endpoint::new(address, credentials.clone());
                target.members.push(endpoint.or_through(&member.reported));
            }
            targets.push(target);
        }
        let request = ProbeRequest {
            targets,
            identity: Some(self.identity.clone()),
            floor: None,
        };
        Ok((members, request))
    }

    async fn note_wrong_data(
        &self,
        wrong: &[&Candidate],
        namespace: &Namespace,
    ) -> Result<(), Error> {
        let now = Timestamp::now();
        for Candidate { name, .. } in wrong {
            tracing::warn!(member = name, "{DATA_DIFFERS}");
            if self.record.pods.is_empty() {
                machines::store_note(namespace, name, HostNote::WrongData, now).await?;
            } else {
                pods::store_note(
                    namespace,
                    &self.cluster.name_any(),
                    name,
                    HostNote::WrongData,
                    now,
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn members(&self, namespace: &Namespace) -> Result<Vec<Candidate>, ApiError> {
        if !self.record.pods.is_empty() {
            return Ok(self.record.pods.iter().map(Candidate::of_pod).collect());
        }
        // While etcd moves, an EtcdadmCluster has members on its control plane's Machines too.
        let mut machines: Vec<Machine> = namespace.objects().list(&self.owner.selector()).await?;
        if self.backup_owner != self.owner.reference {
            let selector = [(names::QUORATE_LABEL, Some(self.backup_owner.name.as_str()))];
            let control_plane: Vec<Machine> = namespace.objects().list(&selector).await?;
            machines.extend(control_plane.into_iter().filter(Machine::has_stacked_etcd));
        }
        Ok(machines.iter().map(Candidate::of_machine).collect())
    }
}

/// The members and what each has answered, in the same order.
struct Probed {
    members: Vec<Candidate>,
    request: ProbeRequest,
    results: Vec<ProbeResult>,
}

impl Probed {
    /// Returns the voters that may be copied, the best first.
    fn fit_voters(&self, identity: &Identity) -> Vec<(&Candidate, Voter<'_>)> {
        let mut fit = Vec::new();
        for (index, endpoint, report) in self.request.healthy_voters(&self.results) {
            let member = &self.members[index];
            if member.check_fitness(&self.results[index], identity).is_ok() {
                fit.push((member, (endpoint, report)));
            }
        }
        // One that is leaving may be stopped halfway, and the leader has the most to do.
        fit.sort_by_key(|(member, (_, report))| {
            (member.leaving, report.leader == report.member_id)
        });
        fit
    }

    fn why_none_is_fit(&self, identity: &Identity) -> Cause {
        let mut message = String::from("No member is fit to be copied.");
        for (member, result) in self.members.iter().zip(&self.results) {
            let problem = match member.check_fitness(result, identity) {
                Ok(()) => "it is not in touch with a quorum".into(),
                Err(problem) => problem,
            };
            message += &format!(" {}: {problem}.", member.name);
        }
        Cause::new(Severity::Warning, Reason::NoHealthyMember, message)
    }
}

/// What a snapshot needs from the object that runs an etcd, whatever its kind.
struct EtcdOwner {
    owner: Owner,
    /// The control plane that writes the spec of a `dedicated` etcd.
    control_plane: Option<OwnerReference>,
    ca: ClusterSecret,
    is_active: bool,
    backup: Option<Backup>,
}

fn owning_control_plane(etcd: &EtcdadmCluster) -> Option<OwnerReference> {
    let mut owners = etcd.owner_references().iter();
    owners
        .find(|owner| owner.kind == QuorateControlPlane::kind(&()))
        .cloned()
}

impl EtcdOwner {
    /// Reads the object that a label on the record's Secret names.
    async fn find(
        namespace: &Namespace,
        secret: &Secret,
        cluster: &Cluster,
    ) -> Result<Option<Self>, ApiError> {
        let labels = secret.labels();
        if let Some(name) = labels.get(names::ETCD_CLUSTER_LABEL) {
            let object = namespace.objects::<EtcdadmCluster>().get(name).await?;
            return Ok(object.map(|object| Self {
                owner: Owner::new(&object, names::ETCD_CLUSTER_LABEL, &[]),
                control_plane: owning_control_plane(&object),
                ca: ClusterSecret::Ca,
                is_active: is_active(&object, cluster),
                backup: object.spec.backup,
            }));
        }
        if let Some(name) = labels.get(names::QUORATE_LABEL) {
            let object = namespace.objects::<QuorateControlPlane>().get(name).await?;
            return Ok(object.map(|object| Self {
                owner: Owner::new(&object, names::QUORATE_LABEL, &[]),
                control_plane: None,
                ca: ClusterSecret::CaCertificate,
                is_active: is_active(&object, cluster),
                backup: object.spec.backup,
            }));
        }
        if let Some(name) = labels.get(names::HOSTED_LABEL) {
            let object = namespace
                .objects::<QuorateHostedControlPlane>()
                .get(name)
                .await?;
            return Ok(object.map(|object| Self {
                owner: Owner::new(&object, names::HOSTED_LABEL, &[]),
                control_plane: None,
                ca: ClusterSecret::CaCertificate,
                is_active: is_active(&object, cluster),
                backup: object.spec.backup,
            }));
        }
        Ok(None)
    }
}

/// A member that a snapshot might be taken from.
struct Candidate {
    name: String,
    leaving: bool,
    address: Option<IpAddr>,
    /// The addresses that the provider reports.
    reported: Vec<IpAddr>,
    has_wrong_data: bool,
}

impl Candidate {
    fn of_machine(machine: &Machine) -> Self {
        let annotations = machine.annotations();
        let enrolment = annotations
            .get(names::ENROLMENT_ANNOTATION)
            .and_then(|text| Enrolment::from_json(text).ok());
        Self {
            name: machine.name_any(),
            leaving: capi::is_deleting(machine),
            address: enrolment.map(|enrolment| enrolment.address),
            reported: machine.addresses().ips,
            has_wrong_data: annotations.contains_key(names::DATA_DIFFERS_ANNOTATION),
        }
    }

    fn of_pod(pod: &PodEntry) -> Self {
        Self {
            name: pod.name.clone(),
            leaving: pod.leaving,
            address: pod.address,
            reported: Vec::new(),
            has_wrong_data: pod.data_differs.is_some(),
        }
    }

    /// Returns why the member must not be copied. A CORRUPT alarm rules out every member: it would
    /// travel in the snapshot, and it hides the formation id.
    fn check_fitness(&self, probed: &ProbeResult, identity: &Identity) -> Result<(), String> {
        if self.has_wrong_data {
            return Err(DATA_DIFFERS.into());
        }
        match probed {
            ProbeResult::Member(_, Health::Bad(problem)) => Err(problem.to_string()),
            ProbeResult::Member(report, _) if report.learner => Err("it is a learner".into()),
            ProbeResult::Member(report, _) => {
                let ours = report.formation == FormationMark::Holds(identity.formation_id.clone());
                let sound = ours && report.alarms.iter().all(|alarm| alarm.name == NOSPACE);
                if !sound {
                    return Err("a CORRUPT alarm is raised".into());
                }
                Ok(())
            }
            ProbeResult::Unreachable(errors) => Err(errors
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(" and ")),
            _ => Err("it has not enrolled, or there is no certificate to reach it with".into()),
        }
    }
}

/// Compares the voters' data, and returns the first that agrees with the majority, and all that
/// differ from it.
async fn choose<'a>(
    candidates: &[(&'a Candidate, Voter<'_>)],
    member_list: &MemberList,
    dialler: &Dialler,
) -> (Result<SourceMember, Cause>, Vec<&'a Candidate>) {
    let voter_ids: Vec<_> = member_list
        .members
        .iter()
        .filter(|member| !member.learner)
        .map(|member| member.id)
        .collect();
    let mut voters: Vec<_> = candidates.iter().map(|(_, voter)| *voter).collect();
    voters.retain(|(_, report)| voter_ids.contains(&report.member_id));
    let verdict = hashes::compare(dialler, &voters, voter_ids.len(), hashes::SCAN).await;

    let differing = candidates
        .iter()
        .filter(|(_, (_, report))| verdict.differing.contains(&report.member_id));
    let wrong = differing.map(|(candidate, _)| *candidate).collect();
    for (candidate, (endpoint, report)) in candidates {
        if verdict.agreeing.contains(&report.member_id) {
            let endpoint = (*endpoint).clone();
            return (
                Ok(SourceMember {
                    machine: candidate.name.clone(),
                    member_id: report.member_id,
                    endpoint,
                }),
                wrong,
            );
        }
    }
    let names: Vec<_> = candidates
        .iter()
        .map(|(candidate, _)| candidate.name.as_str())
        .collect();
    let names = names.join(", ");
    let count = voter_ids.len();
    let cause = if verdict.split {
        let message = format!(
            "The data of {names} differs, and no majority of the {count} voters tells which is right."
        );
        Cause::new(Severity::Warning, Reason::DataDiffers, message)
    } else {
        let message = format!(
            "No majority of the {count} voters has confirmed the data. These could be asked: {names}."
        );
        Cause::new(Severity::Warning, Reason::DataUnconfirmed, message)
    };
    (Err(cause), wrong)
}

/// Whether the owner is neither paused nor being deleted with its Cluster.
/// An owner that is deleted under a live Cluster may wait for long, and is backed up meanwhile.
fn is_active(owner: &impl ResourceExt, cluster: &Cluster) -> bool {
    let is_deleting = capi::is_deleting(owner) && capi::is_deleting(cluster);
    !capi::is_paused(owner, Some(cluster)) && !is_deleting
}
