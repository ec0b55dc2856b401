//! `quorate adopt`: takes a running cluster over from KubeadmControlPlane, or hands it back.

use kube::Client;
use serde_json::{Value, json};

use super::connection::{self, Target};
use super::dry_run::{self, DryRunResult};
use super::terminal::{self, print_error, print_line};
use super::{CommandError, manifests};
use crate::adopt::{self, AdoptError, Adoption, Direction, State};
use crate::api::names::ClusterSecret;
use crate::kubeadm::yaml;
use crate::objects::Namespace;

#[derive(clap::Args)]
pub struct Options {
    /// The name of the Cluster
    cluster: String,

    /// Check everything and change nothing; print the manifest, and the steps on standard error
    #[arg(long)]
    dry_run: bool,

    /// Hand the cluster back to KubeadmControlPlane, as long as it has only its original Machines
    #[arg(long)]
    undo: bool,

    #[command(flatten)]
    target: Target,
}

pub async fn run(options: Options) -> Result<(), CommandError> {
    let connection = options.target.connect().await?;
    let namespace = connection::namespace(connection.client, connection.namespace);
    let verb = if options.undo { "hand back" } else { "adopt" };
    let failed = |error| CommandError::Adopt(verb, options.cluster.clone(), Box::new(error));
    let state = State::read(&options.cluster, &namespace)
        .await
        .map_err(failed)?;
    let owner = if options.undo {
        "KubeadmControlPlane"
    } else {
        "QuorateControlPlane"
    };
    let has_owner = match (state.kubeadm.is_some(), state.any_machine_is_ours()) {
        (true, false) => options.undo,
        (false, true) => !options.undo,
        _ => false,
    };
    let nothing_to_do = || {
        print_line(format!(
            "Cluster {} has a {owner} already.",
            options.cluster
        ))
    };
    if has_owner && state.secret(ClusterSecret::Adoption).is_none() {
        return Ok(nothing_to_do()?);
    }

    let direction = if options.undo {
        Direction::Undo
    } else {
        Direction::TakeOver(prepare(&state, &namespace).await.map_err(failed)?)
    };
    let steps = direction.steps(&state).map_err(failed)?;
    if steps.is_empty() {
        return Ok(nothing_to_do()?);
    }
    if options.dry_run {
        let manifest = match &direction {
            Direction::TakeOver(adoption) => adoption.manifest(),
            Direction::Undo => state.untracked_kubeadm_manifest().map_err(failed)?,
        };
        terminal::print(&yaml::to_text(&manifest)?)?;
        for (step, number) in steps.iter().zip(1..) {
            print_error(format_args!("step {number}: {}", step.description));
        }
        return Ok(());
    }
    // A reader that has gone away is no reason to stop halfway.
    let announce = |description: &str| drop(print_line(description));
    let result = direction.run(&options.cluster, &namespace, announce).await;
    if result.is_err() {
        print_error(
            "a control plane may still be paused, until the command has finished in either direction",
        );
    }
    result.map_err(failed)?;
    Ok(print_line(format!(
        "Cluster {} is run by {owner} {}.",
        options.cluster, state.name
    ))?)
}

async fn prepare(state: &State, namespace: &Namespace) -> Result<Adoption, AdoptError> {
    adopt::check_objects(state)?;
    let mut adoption = Adoption::convert(state)?;
    for note in adoption.notes.iter().filter(|note| note.needs_a_person) {
        print_error(note);
    }
    let defaulted = try_manifest(&namespace.client(), &adoption.converted, &namespace.name).await?;
    adoption.check(state, defaulted, namespace).await?;
    Ok(adoption)
}

/// Returns the manifest as the API server would store it.
async fn try_manifest(client: &Client, body: &Value, namespace: &str) -> Result<Value, AdoptError> {
    let refusal = |why| {
        AdoptError::Refused(vec![format!(
            "the API server refuses its QuorateControlPlane: {why}"
        )])
    };
    let manifest = manifests::manifest(body.clone());
    let manifest = manifest.ok_or_else(|| refusal("it has no valid name".into()))?;
    match dry_run::apply(client, &manifest, namespace).await? {
        // The dry run has merged the manifest into a QuorateControlPlane that is there already.
        DryRunResult::Applied(applied) if applied.before.is_some() => Ok(body.clone()),
        DryRunResult::Applied(applied) => Ok(json!(applied.after)),
        DryRunResult::Refused(why) | DryRunResult::Forbidden(why) => Err(refusal(why)),
    }
}
