//! `quorate move`: runs `run_clusterctl move` on a namespace that has etcd Machines.
//!
//! clusterctl takes a Machine without a Node for one that is still booting, and etcd's Machines
//! never have a Node. So each gets a placeholder in `status.nodeRef` while clusterctl runs. Status
//! is not moved, so the target cluster never sees the placeholder.

mod flags;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::{select_all, try_join_all};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::connection::{ConnectionError, Target};
use super::terminal::print_error;
use crate::api::capi::{self, Machine};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::names;
use crate::controllers::hosted_control_plane::BLOCK_MOVE;
use crate::machines;
use crate::objects::{ApiError, Namespace};
use flags::Flags;

/// The end of each placeholder's name, by which a later run recognises the placeholder. No host has
/// a name under `.invalid`, so Cluster API finds no Node to drain or delete.
const PLACEHOLDER_SUFFIX: &str = ".no-node.quorate.invalid";

/// The retries for removing the placeholders: five attempts in all, a second apart.
const CLEANUP_RETRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_secs(1))
    .with_max_times(4);

#[derive(clap::Args)]
#[command(disable_help_flag = true, args_override_self = true)]
pub struct Options {
    /// The arguments of `run_clusterctl move`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_hint = clap::ValueHint::AnyPath)]
    arguments: Vec<String>,
}

impl Options {
    /// Returns the arguments for clusterctl, led by the global flags that clap has taken out.
    pub fn clusterctl_arguments(self, target: &Target) -> Vec<String> {
        let global_flags = [
            ("--kubeconfig", &target.kubeconfig),
            ("--kubeconfig-context", &target.context),
            ("-n", &target.namespace),
        ];
        let mut arguments = Vec::new();
        for (flag, value) in global_flags {
            if let Some(value) = value {
                arguments.extend([flag.to_string(), value.clone()]);
            }
        }
        arguments.extend(self.arguments);
        arguments
    }
}

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("QuorateHostedControlPlane {0} cannot be moved: {1}")]
    Blocked(String, String),
    #[error("could not run clusterctl, which must be on PATH: {0}")]
    Clusterctl(io::Error),
    #[error("could not listen for signals: {0}")]
    Signal(io::Error),
}

pub async fn run(options: Options, target: &Target) -> Result<ExitCode, MoveError> {
    let flags = Flags::read(&options.clusterctl_arguments(target));
    if !flags.checks_machines {
        return run_clusterctl(&flags.arguments, &mut Signals::listen()?).await;
    }
    let namespace = &flags.source.open().await?;
    check_not_blocked(namespace).await?;
    // A run that was killed may have left a placeholder on a Machine that should now block the
    // move.
    remove_placeholders(namespace).await?;

    let mut signals = Signals::listen()?;
    let outcome = match add_placeholders(namespace).await {
        Ok(()) => run_clusterctl(&flags.arguments, &mut signals).await,
        Err(error) => Err(error.into()),
    };
    let cleanup = || remove_placeholders(namespace);
    if let Err(error) = cleanup.retry(CLEANUP_RETRIES).await {
        print_error(format_args!(
            "{error}. etcd's Machines may keep a Node name that ends in {PLACEHOLDER_SUFFIX} until the next `quorate move`."
        ));
    }
    outcome
}

/// Fails if a hosted control plane has the annotation that blocks a move. clusterctl would pause
/// every Cluster, wait for minutes, and not say why.
async fn check_not_blocked(namespace: &Namespace) -> Result<(), MoveError> {
    // The CRD may not be installed yet, and clusterctl will report any other error.
    let control_planes = namespace
        .objects::<QuorateHostedControlPlane>()
        .list(&[])
        .await
        .unwrap_or_default();
    for control_plane in control_planes {
        if let Some(reason) = control_plane.annotations().get(BLOCK_MOVE) {
            return Err(MoveError::Blocked(control_plane.name_any(), reason.clone()));
        }
    }
    Ok(())
}

async fn etcd_machines(namespace: &Namespace) -> Result<Vec<Machine>, ApiError> {
    namespace
        .objects()
        .list(&[(names::ETCD_CLUSTER_LABEL, None)])
        .await
}

async fn set_node_ref(
    namespace: &Namespace,
    machine: &Machine,
    node: Value,
) -> Result<(), ApiError> {
    namespace
        .objects()
        .patch_status(machine, &json!({"nodeRef": node}))
        .await
}

/// Gives a placeholder Node to each etcd Machine that is safe to move.
async fn add_placeholders(namespace: &Namespace) -> Result<(), ApiError> {
    // The patches go one at a time, so that none is in flight when a failure starts the cleanup.
    for machine in etcd_machines(namespace).await? {
        if machine.node_name().is_some() {
            continue;
        }
        if let Some(reason) = reason_to_refuse(&machine) {
            print_error(format_args!(
                "Machine {} holds up the move: {reason}",
                machine.name_any()
            ));
            continue;
        }
        let name = format!("{}{PLACEHOLDER_SUFFIX}", machine.uid().unwrap_or_default());
        set_node_ref(namespace, &machine, json!({"name": name})).await?;
    }
    Ok(())
}

/// Returns the reason why clusterctl is right to refuse a Machine, if there is one.
fn reason_to_refuse(machine: &Machine) -> Option<&'static str> {
    if capi::is_deleting(machine) {
        Some("it is being deleted")
    } else if !machines::has_pre_terminate_hook(machine)
        || !machine
            .annotations()
            .contains_key(names::SKIP_REMEDIATION_ANNOTATION)
    {
        // A MachineHealthCheck would find that the Node is missing, and delete the Machine.
        Some("Quorate has not taken it over")
    } else if !machine.labels().contains_key(names::ETCD_READY_LABEL) {
        Some("its member has not joined etcd yet")
    } else {
        None
    }
}

async fn remove_placeholders(namespace: &Namespace) -> Result<(), ApiError> {
    let machines = etcd_machines(namespace).await?;
    let with_placeholder = machines.iter().filter(|machine| {
        machine
            .node_name()
            .is_some_and(|name| name.ends_with(PLACEHOLDER_SUFFIX))
    });
    try_join_all(with_placeholder.map(|machine| set_node_ref(namespace, machine, Value::Null)))
        .await
        .map(drop)
}

/// Runs clusterctl. Returns its exit status or, as a shell does, 128 plus the signal that ended it.
async fn run_clusterctl(
    arguments: &[String],
    signals: &mut Signals,
) -> Result<ExitCode, MoveError> {
    let mut child = Command::new("clusterctl")
        .arg("move")
        .args(arguments)
        .spawn()
        .map_err(MoveError::Clusterctl)?;
    let code = tokio::select! {
        status = child.wait() => {
            let status = status.map_err(MoveError::Clusterctl)?;
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
        }
        signal = signals.next() => {
            // clusterctl handles no signal, so SIGKILL has the same effect as any other.
            child.kill().await.map_err(MoveError::Clusterctl)?;
            128 + signal
        }
    };
    Ok(ExitCode::from(code as u8))
}

/// Catches the signals that would end this process, so that the placeholders can be removed first.
struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    fn listen() -> Result<Self, MoveError> {
        // To listen for SIGHUP would undo `nohup`.
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::quit(),
        ];
        let mut listeners = Vec::new();
        for kind in kinds {
            listeners.push((kind, signal(kind).map_err(MoveError::Signal)?));
        }
        Ok(Self(listeners))
    }

    /// Waits for a signal, and returns its number.
    async fn next(&mut self) -> i32 {
        let waits = self
            .0
            .iter_mut()
            .map(|(_, listener)| Box::pin(listener.recv()));
        let (_, index, _) = select_all(waits).await;
        let (kind, _) = &self.0[index];
        kind.as_raw_value()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_guarded_machine_that_has_joined_gets_a_placeholder() {
        let settled = json!({"spec": {}, "metadata": {
            "labels": {names::ETCD_READY_LABEL: "true"},
            "annotations": {names::MEMBER_HOOK_ANNOTATION: "", names::SKIP_REMEDIATION_ANNOTATION: ""},
        }});
        let reason_with = |metadata: Value| {
            let mut machine = settled.clone();
            json_patch::merge(&mut machine["metadata"], &metadata);
            reason_to_refuse(&serde_json::from_value(machine).unwrap())
        };
        assert_eq!(reason_with(json!({})), None);
        assert_eq!(
            reason_with(json!({"labels": null})),
            Some("its member has not joined etcd yet")
        );
        assert_eq!(
            reason_with(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})),
            Some("it is being deleted")
        );
        for guard in [
            names::MEMBER_HOOK_ANNOTATION,
            names::SKIP_REMEDIATION_ANNOTATION,
        ] {
            assert_eq!(
                reason_with(json!({"annotations": {guard: null}})),
                Some("Quorate has not taken it over")
            );
        }
    }
}
