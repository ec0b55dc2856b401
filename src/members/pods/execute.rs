//! Carries out the operations on hosts, for pods. Nearly all are changes to the record.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::PodGroup;
use crate::api::names::ClusterSecret;
use crate::controllers::Error;
use crate::engine::action::{Admission, Role, required};
use crate::engine::record::{self, InitialCluster, PodEntry, Record, Start};
use crate::engine::rotation::secret_value;
use crate::engine::{HostNote, HostOperation, NotObserved};
use crate::hosted::Write;
use crate::members::{Executor, Hosts};
use crate::objects::Namespace;

/// What an operation on a host comes to.
pub enum PodChange {
    Record(Box<Record>),
    Objects(Vec<Write>),
}

impl PodGroup {
    /// Works out an operation's change, without I/O.
    pub fn change_for(
        &self,
        operation: &HostOperation,
        now: Timestamp,
    ) -> Result<PodChange, Error> {
        let mut record = required(self.etcd.record.clone(), "the record")?;
        match operation {
            HostOperation::Create { .. } => {
                let spec = required(self.spec.as_ref().ok(), "a valid spec")?;
                record.pods.push(spec.new_entry(&self.context.names, now));
            }
            HostOperation::Admit { hosts, admission } => {
                for host in hosts {
                    entry(&mut record, host)?.initial_cluster = Some(initial_cluster(admission));
                }
            }
            HostOperation::Stop { host, .. } => {
                entry(&mut record, host)?.stop_requested = Some(now)
            }
            HostOperation::UpdateInPlace(host) => {
                let wanted = required(self.wanted_sets.get(host), "a member's StatefulSet")?;
                let mut desired = self.context.desired_objects(now);
                desired.want(wanted.set.clone());
                return Ok(PodChange::Objects(desired.writes));
            }
            HostOperation::Delete(host) => entry(&mut record, host)?.leaving = true,
            HostOperation::Release(host) => record.pods.retain(|entry| entry.name != *host),
            HostOperation::Note(host, note) => entry(&mut record, host)?.note(*note, now),
            HostOperation::PrepareUpdate(_) => return Err(Error::Unsupported("A preparation")),
            HostOperation::CleanUp(_) => return Err(Error::Unsupported("A clean-up")),
        }
        Ok(PodChange::Record(Box::new(record)))
    }
}

fn entry<'a>(record: &'a mut Record, host: &str) -> Result<&'a mut PodEntry, NotObserved> {
    required(record.pod_mut(host), "a member's entry in the record")
}

fn initial_cluster(admission: &Admission) -> InitialCluster {
    let members: Vec<_> = admission
        .members
        .iter()
        .map(|(name, peer_url)| format!("{name}={peer_url}"))
        .collect();
    let start = match admission.role {
        Role::Founder => Start::Found(members.join(",")),
        Role::Learner => Start::Join(members.join(",")),
        // The volume has the data by now.
        Role::Restored(_) => Start::Refuse,
    };
    InitialCluster {
        formation: admission.formation_id.clone(),
        start,
    }
}

impl Hosts for PodGroup {
    async fn execute(
        &self,
        operation: &HostOperation,
        executor: Executor<'_>,
    ) -> Result<(), Error> {
        let Executor { namespace, now, .. } = executor;
        if let HostOperation::Note(host, note) = operation {
            return store_note(namespace, &self.etcd.cluster_name, host, *note, now).await;
        }
        match self.change_for(operation, now)? {
            PodChange::Record(record) => {
                let secret = required(self.etcd.secrets.get(ClusterSecret::Record), "the record")?;
                write_record(namespace, secret, &record).await
            }
            PodChange::Objects(writes) => {
                for write in &writes {
                    write.carry_out(namespace).await?;
                }
                Ok(())
            }
        }
    }
}

/// Stores a note in a member's entry as it is now, if that still exists.
pub async fn store_note(
    namespace: &Namespace,
    cluster: &str,
    host: &str,
    note: HostNote,
    now: Timestamp,
) -> Result<(), Error> {
    let secret = namespace
        .objects::<Secret>()
        .get(&ClusterSecret::Record.name(cluster))
        .await?;
    let secret = required(secret, "the record")?;
    let mut record = required(Record::from_secret(&secret).ok(), "a readable record")?;
    let Some(entry) = record.pod_mut(host) else {
        return Ok(());
    };
    entry.note(note, now);
    write_record(namespace, &secret, &record).await
}

async fn write_record(
    namespace: &Namespace,
    secret: &Secret,
    record: &Record,
) -> Result<(), Error> {
    let patch = json!({"data": {record::KEY: secret_value(record.to_json())}});
    Ok(namespace.objects().patch(secret, patch).await?)
}
