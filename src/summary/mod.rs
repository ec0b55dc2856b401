//! Summarises the status of an etcd cluster or a control plane. No I/O.
//!
//! These types are also the output of `quorate status -o json`, so fields may be added and never
//! changed.

mod kind;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use kind::Kind;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use crate::api::backup::{BackupStatus, RestorableRange};
use crate::api::condition::Condition;
use crate::api::control_plane::status::QuorateControlPlaneStatus;
use crate::api::etcdadm_cluster::{EtcdadmClusterStatus, MemberStatus};
use crate::api::hosted::status::QuorateHostedControlPlaneStatus;
use crate::api::reason::Reason;
use crate::api::version::EtcdVersion;
use crate::api::{capi, names};
use crate::engine::status::{CA_UP_TO_DATE, KUBERNETES_CA_UP_TO_DATE};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub cluster: Option<String>,
    /// Whether the Ready condition is true of the present spec.
    pub ready: bool,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub paused: bool,
    pub deleting: bool,
    /// Whether the status is about the present spec.
    pub current: bool,
    pub replicas: Replicas,
    pub kubernetes_version: Option<String>,
    pub etcd_version: Option<String>,
    pub leader: Option<String>,
    pub quorum_margin: Option<i64>,
    pub certificate_expiry: Option<Time>,
    pub last_backup: Option<Time>,
    /// The newest stretch of time that a continuous backup can restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restorable: Option<RestorableRange>,
    #[serde(rename = "backupTrouble")]
    pub backup_problem: Option<String>,
    /// Why a lost quorum could not be recovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route_problem: Option<String>,
    /// How far each rotation of CAs has got, or why it cannot go on.
    pub rotations: Vec<String>,
    pub members: Vec<Member>,
    /// Why fewer replicas are ready than the spec asks for, although the Ready condition is true.
    #[serde(skip)]
    pub replica_shortfall: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    pub desired: Option<i64>,
    pub ready: Option<i32>,
    pub up_to_date: Option<i32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub machine: Option<String>,
    pub id: String,
    #[serde(rename = "clientURL")]
    pub client_url: Option<String>,
    pub role: &'static str,
    pub healthy: bool,
    pub message: Option<String>,
    pub version: Option<String>,
    pub database_size: Option<String>,
    pub alarms: Vec<String>,
    pub certificate_expiry: Option<Time>,
}

impl Summary {
    /// Summarises an object. A status that cannot be parsed becomes the reason `StatusUnreadable`.
    pub fn of(kind: Kind, object: &DynamicObject) -> Self {
        let mut summary = Self {
            kind,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            cluster: capi::cluster_name(object).map(String::from),
            ready: false,
            reason: None,
            message: None,
            paused: object.annotations().contains_key(names::PAUSED_ANNOTATION),
            deleting: capi::is_deleting(object),
            current: object.data["status"]["observedGeneration"].as_i64()
                == object.metadata.generation,
            replicas: Replicas {
                desired: object.data["spec"]["replicas"].as_i64(),
                ..Replicas::default()
            },
            kubernetes_version: None,
            etcd_version: None,
            leader: None,
            quorum_margin: None,
            certificate_expiry: None,
            last_backup: None,
            restorable: None,
            backup_problem: None,
            route_problem: None,
            rotations: Vec::new(),
            replica_shortfall: None,
            members: Vec::new(),
        };
        if let Err(error) = summary.read_status(object) {
            summary.set_not_ready(
                "StatusUnreadable",
                format!("Its status cannot be read: {error}."),
            );
        }
        summary
    }

    /// Returns whether to show the object as Ready to people, who also see its replica count.
    pub fn is_fully_ready(&self) -> bool {
        self.ready && self.replica_shortfall.is_none()
    }

    /// Returns the word for the object's state: `Ready`, or the reason why it is not.
    pub fn state(&self) -> &str {
        if self.replica_shortfall.is_some() {
            return "WaitingForReplicas";
        }
        if self.ready {
            return "Ready";
        }
        self.reason.as_deref().unwrap_or("NotReady")
    }

    /// Returns the message that explains `state`, if the object is not fully ready.
    pub fn state_message(&self) -> Option<&str> {
        self.message
            .as_deref()
            .or(self.replica_shortfall.as_deref())
    }

    fn set_not_ready(&mut self, reason: &str, message: impl Into<String>) {
        self.ready = false;
        self.reason = Some(reason.into());
        self.message = Some(message.into());
    }

    fn read_status(&mut self, object: &DynamicObject) -> Result<(), serde_json::Error> {
        let status = &object.data["status"];
        let (conditions, members) = match self.kind {
            Kind::EtcdadmCluster => {
                let status =
                    Option::<EtcdadmClusterStatus>::deserialize(status)?.unwrap_or_default();
                self.replicas.ready = status.replicas;
                self.replicas.up_to_date = status.up_to_date_replicas;
                let expiries = status
                    .certificates
                    .into_iter()
                    .flat_map(|certificates| [certificates.ca_expiry, certificates.client_expiry]);
                let clients = status
                    .control_plane
                    .into_iter()
                    .map(|client| client.certificate_expiry);
                self.certificate_expiry = expiries.chain(clients).flatten().min();
                (status.conditions, status.members)
            }
            Kind::QuorateControlPlane => {
                let status =
                    Option::<QuorateControlPlaneStatus>::deserialize(status)?.unwrap_or_default();
                self.replicas.ready = status.ready_replicas;
                self.replicas.up_to_date = status.up_to_date_replicas;
                self.kubernetes_version = status.version;
                (status.conditions, status.etcd.members)
            }
            Kind::QuorateHostedControlPlane => {
                let status = Option::<QuorateHostedControlPlaneStatus>::deserialize(status)?
                    .unwrap_or_default();
                self.replicas.ready = status.ready_replicas;
                self.replicas.up_to_date = status.up_to_date_replicas;
                self.kubernetes_version = status.version;
                self.certificate_expiry = status.certificate_expiry;
                (status.conditions, status.etcd.members)
            }
        };
        let backup = Option::<BackupStatus>::deserialize(&status["backup"])?.unwrap_or_default();
        self.last_backup = backup.last_snapshot_time;
        self.restorable = backup.restorable.unwrap_or_default().pop();
        self.backup_problem = backup.message.or(backup.warning);
        self.read_conditions(&conditions);
        self.replica_shortfall = self.describe_shortfall(&conditions);
        // An external etcd's endpoints need not be its members, and the members of a cluster that
        // is being deleted are no longer probed. Neither has a quorum margin.
        if object.data["spec"]["etcd"]["external"].is_null() && !self.deleting {
            self.quorum_margin = MemberStatus::quorum_margin(&members);
        }
        self.read_members(members);
        Ok(())
    }

    fn read_conditions(&mut self, conditions: &[Condition]) {
        let find = |kind| conditions.iter().find(|condition| condition.kind == kind);
        self.paused |= find("Paused").is_some_and(Condition::is_true);
        let no_route =
            find("RecoveryRouteAvailable").filter(|route| route.has_reason(Reason::NoRouteToHosts));
        self.route_problem = no_route.and_then(|route| route.message.clone());
        for (kind, whose) in [
            (CA_UP_TO_DATE, "etcd's"),
            (KUBERNETES_CA_UP_TO_DATE, "Kubernetes'"),
        ] {
            let unfinished = find(kind).filter(|condition| !condition.is_true());
            if let Some(message) = unfinished.and_then(|condition| condition.message.as_ref()) {
                self.rotations.push(format!("{whose} CAs: {message}"));
            }
        }
        match find("Ready") {
            None => self.set_not_ready("NotReported", "The manager has not reported yet."),
            Some(ready) if !ready.is_true() => {
                self.reason = ready.reason.clone();
                self.message = ready.message.clone();
                self.deleting |= ready.has_reason(Reason::Deleting);
            }
            Some(_) if !self.current => self.set_not_ready(
                "NotReported",
                "The manager has not looked at the present spec yet.",
            ),
            Some(_) => self.ready = true,
        }
    }

    /// Explains a true Ready condition beside too few ready replicas. A control plane is Ready once
    /// its components work, whereas Cluster API counts a Machine only once its Node is Ready.
    fn describe_shortfall(&self, conditions: &[Condition]) -> Option<String> {
        let ready = i64::from(self.replicas.ready.unwrap_or_default());
        let desired = self.replicas.desired?;
        if !self.ready || ready >= desired {
            return None;
        }
        let mut message = format!("It works, and {ready} of {desired} replicas are ready so far.");
        let machines = conditions
            .iter()
            .find(|condition| condition.kind == "MachinesReady");
        if let Some(detail) = machines.and_then(|condition| condition.message.as_ref()) {
            message += &format!(" {detail}");
        }
        Some(message)
    }

    fn read_members(&mut self, members: Vec<MemberStatus>) {
        let leader = members.iter().find(|member| member.leader);
        self.leader =
            leader.and_then(|leader| leader.machine.clone().or(leader.client_url.clone()));
        let versions = members
            .iter()
            .filter_map(|member| member.version.as_ref()?.parse::<EtcdVersion>().ok());
        self.etcd_version = versions.min().map(|version| version.to_string());
        let expiries = members
            .iter()
            .filter_map(|member| member.certificate_expiry.clone());
        self.certificate_expiry = expiries.chain(self.certificate_expiry.take()).min();
        self.members = members.into_iter().map(Member::from).collect();
    }
}

impl From<MemberStatus> for Member {
    fn from(status: MemberStatus) -> Self {
        Self {
            role: status.role(),
            machine: status.machine,
            id: status.id,
            client_url: status.client_url,
            healthy: status.healthy,
            message: status.message,
            version: status.version,
            database_size: status.database_size,
            alarms: status.alarms,
            certificate_expiry: status.certificate_expiry,
        }
    }
}

impl Member {
    /// Returns the name to show for the member: its Machine, or else its URL, or else its ID.
    pub fn display_name(&self) -> &str {
        self.machine
            .as_ref()
            .or(self.client_url.as_ref())
            .unwrap_or(&self.id)
    }
}
