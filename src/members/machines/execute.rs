//! Carries out the operations on hosts, for Machines.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::update::{self, Draft};
use super::{MachineGroup, MachineState};
use crate::api::capi::Machine;
use crate::api::names;
use crate::cloudinit::control_plane::LATE_KEYS;
use crate::controllers::Error;
use crate::engine::action::{Admission, Role, required};
use crate::engine::membership::StopRequest;
use crate::engine::{HostNote, HostOperation, NotObserved, Operation};
use crate::etcd::defaults::with_defaults;
use crate::etcd::enrolment::{self, JoinConfig, MemberConfig};
use crate::etcd::keys;
use crate::etcd::probe::ProbeResult;
use crate::machines::Machines;
use crate::members::{Executor, Hosts};
use crate::objects::{self, ApiError, Namespace};

/// Creates a Machine with its bootstrap data, or updates one, which each kind of owner does in its own way.
pub trait MachineFactory {
    fn draft_update(&self, machine: &MachineState, now: Timestamp) -> Result<Draft, Error>;

    async fn create_machine(
        &self,
        failure_domain: Option<String>,
        machines: &Machines<'_>,
        now: Timestamp,
    ) -> Result<(), Error>;
}

pub struct MachineHosts<'a, F> {
    pub group: &'a MachineGroup,
    pub machines: &'a Machines<'a>,
    pub factory: &'a F,
}

impl<F: MachineFactory> Hosts for MachineHosts<'_, F> {
    async fn execute(
        &self,
        operation: &HostOperation,
        executor: Executor<'_>,
    ) -> Result<(), Error> {
        let now = executor.now;
        match operation {
            HostOperation::Create { failure_domain } => {
                self.factory
                    .create_machine(failure_domain.clone(), self.machines, now)
                    .await?;
            }
            HostOperation::Admit { hosts, admission } => {
                let mut attempts = Vec::new();
                for host in hosts {
                    attempts.push(admit(self.group, host, admission, executor));
                }
                // One host that fails keeps no other from being admitted.
                join_all(attempts)
                    .await
                    .into_iter()
                    .collect::<Result<(), _>>()?;
            }
            HostOperation::Stop { member_id, .. } => {
                let (voter, _) = required(self.group.etcd.preferred_voter(), "a healthy voter")?;
                let request = keys::stop_request(StopRequest {
                    id: *member_id,
                    asked: now,
                });
                executor.change(voter, request).await?;
            }
            HostOperation::PrepareUpdate(host) => {
                let state = required(self.group.machine(host), "a Machine")?;
                let draft = self.factory.draft_update(state, now)?;
                let operations = update::prepare(self.group, state, draft, now)?;
                self.execute_all(&operations, executor).await?;
            }
            HostOperation::UpdateInPlace(host) => {
                let state = required(self.group.machine(host), "a Machine")?;
                let operations = update::apply(self.group, state, now)?;
                self.execute_all(&operations, executor).await?;
            }
            HostOperation::Delete(host) => self.machines.delete(self.machine(host)?).await?,
            HostOperation::Release(host) => {
                self.machines
                    .remove_pre_terminate_hook(self.machine(host)?)
                    .await?
            }
            HostOperation::CleanUp(name) => {
                let leftover = self
                    .group
                    .leftovers
                    .iter()
                    .find(|leftover| leftover.name() == name);
                self.machines
                    .delete_leftover(required(leftover, "a leftover")?)
                    .await?;
            }
            HostOperation::Note(host, note) => {
                store_note(executor.namespace, host, *note, now).await?;
            }
        }
        Ok(())
    }
}

impl<F: MachineFactory> MachineHosts<'_, F> {
    async fn execute_all(
        &self,
        operations: &[Operation],
        executor: Executor<'_>,
    ) -> Result<(), Error> {
        for operation in operations {
            Box::pin(executor.execute(operation, self)).await?;
        }
        Ok(())
    }

    fn machine(&self, host: &str) -> Result<&Machine, NotObserved> {
        Ok(&required(self.group.machine(host), "a Machine")?
            .parts
            .machine)
    }
}

/// Signs the request that was accepted for a host, and leaves the result in the host's mailbox.
async fn admit(
    group: &MachineGroup,
    name: &str,
    admission: &Admission,
    executor: Executor<'_>,
) -> Result<(), Error> {
    let machine = required(group.machine(name), "a Machine")?;
    let host = required(group.etcd.host(name), "a Machine")?;
    let settings = required(machine.settings.as_ref(), "the settings of a host")?;
    let Some(Ok((request, enrolment))) = &machine.enrolment_request else {
        return Err(NotObserved("a host's request").into());
    };
    let ProbeResult::Mailbox { index, .. } = host.probed else {
        return Err(NotObserved("a mailbox").into());
    };
    let [client_ca, peer_ca] = required(group.etcd.cas.both().ok(), "the CAs")?;

    let token = admission.formation_id.as_str();
    let (token, restoration) = match &admission.role {
        Role::Founder => (Some(token), None),
        Role::Learner => (None, None),
        Role::Restored(restoration) => (Some(token), Some(*restoration)),
    };
    let config = JoinConfig {
        member: MemberConfig {
            name,
            address: enrolment.address,
            flags: &with_defaults(&settings.flags, &settings.version),
            environment: &settings.environment,
            data_dir: &settings.data_dir,
        },
        addresses: &machine.addresses,
        members: &admission.members,
        token,
        cert_sans: &enrolment.cert_sans,
        lifetime: group.policy.validity,
        restoration,
        control_plane_keys: machine.parts.data().map(late_keys),
    };
    let reply = enrolment::reply(request, &config, client_ca, peer_ca, executor.now)?;
    Ok(executor
        .dialler
        .answer_mailbox(&host.target.mailboxes[*index], reply)
        .await?)
}

/// Returns the keys that a control-plane Machine's bootstrap Secret holds beside the user data.
fn late_keys(data: &Secret) -> Vec<(&'static str, String)> {
    let stored = LATE_KEYS
        .into_iter()
        .filter(|name| objects::bytes(data, name).is_some());
    stored
        .map(|name| (name, objects::text(data, name)))
        .collect()
}

/// Stores a note as an annotation of the Machine as it is now, if that still exists.
pub async fn store_note(
    namespace: &Namespace,
    name: &str,
    note: HostNote,
    now: Timestamp,
) -> Result<(), ApiError> {
    let annotations = match note {
        HostNote::WrongData => json!({names::DATA_DIFFERS_ANNOTATION: now}),
        HostNote::NeedsRemediation => json!({names::REMEDIATE_ANNOTATION: ""}),
        HostNote::Defragmentation(attempt) => {
            json!({names::DEFRAGMENTED_ANNOTATION: json!(attempt).to_string()})
        }
    };
    let api = namespace.objects::<Machine>();
    let Some(machine) = api.get(name).await? else {
        return Ok(());
    };
    api.patch(&machine, json!({"metadata": {"annotations": annotations}}))
        .await
}
