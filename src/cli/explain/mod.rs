//! `quorate explain`: what the manager does next, or would do after a change.

mod forecast;
mod losses;
mod report;
mod restore;
mod view;

use std::collections::BTreeMap;
use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::CommandError;
use super::connection::{self, Connection, Target};
use super::dry_run::{self, Applied, DryRunResult};
use super::lookup::{self, Kind, Name};
use super::manifests;
use crate::api::capi::{self, Cluster};
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::{names, reading};
use crate::controllers::explain::{Explanation, Finding, Observer};
use crate::controllers::{self, control_plane, etcdadm_cluster, hosted_control_plane};
use crate::machines::Machines;
use crate::machines::provider::Providers;
use report::Report;
use view::View;

#[derive(clap::Args)]
pub struct Options {
    /// An EtcdadmCluster, a control plane or their Cluster: NAME or KIND/NAME
    #[arg(num_args = 0..=2, required_unless_present = "filename")]
    name: Vec<String>,

    /// Print the steps that applying this file would cause, and apply nothing; - is standard input
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    filename: Option<String>,

    #[command(flatten)]
    target: Target,
}

#[derive(Debug, thiserror::Error)]
enum ExplainError {
    #[error("it is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Controller(#[from] controllers::Error),
}

pub async fn run(options: Options) -> Result<ExitCode, CommandError> {
    let name = Name::parse(&options.name)?;
    let Some(file) = options.filename else {
        return explain_current(&options.target.connect().await?, &name).await;
    };
    let manifests =
        manifests::read(&file).map_err(|error| CommandError::Manifest(file.clone(), error))?;
    let connection = options.target.connect().await?;
    let mut applied = Vec::new();
    let mut succeeded = true;
    for manifest in &manifests {
        let label = format!("{} {}", manifest.kind.kind, manifest.name);
        if let Some(own) = &manifest.namespace
            && let Some(asked) = options.target.namespace()
            && own != asked
        {
            return Err(CommandError::OtherNamespace(
                label,
                own.clone(),
                asked.clone(),
            ));
        }
        let namespace = manifest.namespace.as_ref().unwrap_or(&connection.namespace);
        let ours = Kind::of(&manifest.kind.group, &manifest.kind.kind).is_some()
            || restore::is_restore(&manifest.kind.group, &manifest.kind.kind);
        let mut report = Report::new(label);
        match dry_run::apply(&connection.client, manifest, namespace).await? {
            DryRunResult::Applied(outcome) => {
                applied.push(*outcome);
                continue;
            }
            DryRunResult::Refused(why) => {
                report.fail(format_args!("The API server refuses it: {why}"))
            }
            DryRunResult::Forbidden(why) if ours => {
                report.fail(format_args!("A dry run takes the right to write: {why}"))
            }
            DryRunResult::Forbidden(why) => report.say(format_args!(
                "It is left out, since you may not try it: {why}"
            )),
        }
        succeeded &= report.print()?;
    }
    if succeeded {
        explain_change(&connection, &name, applied).await
    } else {
        Ok(ExitCode::FAILURE)
    }
}

/// Prints what the manager does next for the objects of this name.
async fn explain_current(connection: &Connection, name: &Name) -> Result<ExitCode, CommandError> {
    let namespace = Some(connection.namespace.as_str());
    let objects = lookup::list(&connection.client, namespace, name)
        .await?
        .objects;
    if objects.is_empty() {
        return Err(lookup::not_found(name, namespace).into());
    }
    let namespace_view = NamespaceView::new(&connection.client, &connection.namespace, &[]).await?;
    for (kind, object) in &objects {
        let mut report = Report::new(format!("{kind} {}", object.name_any()));
        report.explain_current(
            object,
            namespace_view
                .explain_object(*kind, object, Some(object))
                .await,
        );
        report.print()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// An object whose steps are forecast.
struct Subject {
    /// The object as it would be after the change.
    object: DynamicObject,
    stored: Option<DynamicObject>,
    /// Whether the file changes the object's spec.
    changed: bool,
}

/// Prints what the manager would do once the objects are applied.
async fn explain_change(
    connection: &Connection,
    name: &Name,
    mut applied: Vec<Applied>,
) -> Result<ExitCode, CommandError> {
    add_cluster_labels(&connection.client, &mut applied).await;

    let mut subjects = BTreeMap::new();
    if *name != Name::Any {
        for (kind, object) in lookup::list(&connection.client, Some(&connection.namespace), name)
            .await?
            .objects
        {
            subjects.insert(
                (kind, object.namespace(), object.name_any()),
                Subject {
                    object: object.clone(),
                    stored: Some(object),
                    changed: false,
                },
            );
        }
    }
    for change in &applied {
        let object = &change.after;
        let resource = &change.resource;
        if let Some(kind) =
            Kind::of(&resource.group, &resource.kind).filter(|kind| name.matches(*kind, object))
        {
            let subject = Subject {
                object: object.clone(),
                stored: change.before.clone(),
                changed: change.changes_spec(),
            };
            subjects.insert((kind, object.namespace(), object.name_any()), subject);
        }
        if resource.group == capi::GROUP
            && change.changes_spec()
            && !object.data["spec"]["topology"].is_null()
        {
            let mut report = Report::new(format!("{} {}", resource.kind, object.name_any()));
            report.fail("Cluster API passes a topology on to the control plane, and what it will pass cannot be told.");
            report.print()?;
            return Ok(ExitCode::FAILURE);
        }
    }
    let restores = restore::select(&applied, name);
    if subjects.is_empty() && restores.is_empty() {
        return Err(CommandError::NotInFile(name.clone()));
    }

    let mut succeeded = true;
    let mut done = Vec::new();
    for ((kind, namespace, name), subject) in subjects {
        let Subject {
            object,
            stored,
            changed,
        } = subject;
        if done.contains(&(kind, namespace.clone(), name.clone())) {
            continue;
        }
        let namespace_view = NamespaceView::new(
            &connection.client,
            namespace.as_deref().unwrap_or_default(),
            &applied,
        )
        .await?;
        let mut explanation = namespace_view
            .explain_object(kind, &object, stored.as_ref())
            .await;
        let etcd = take_dedicated_etcd(&mut explanation);
        let mut report = Report::new(format!("{kind} {name}"));
        report.explain_change(stored.as_ref(), changed, explanation, Timestamp::now());
        succeeded &= report.print()?;

        if let Some(mut etcd) = etcd {
            etcd.metadata.namespace = namespace.clone();
            done.push((Kind::EtcdadmCluster, namespace, etcd.name_any()));
            let etcd = convert::<DynamicObject>(&etcd).map_err(std::io::Error::from)?;
            let mut report = Report::new(format!("{} {}", Kind::EtcdadmCluster, etcd.name_any()));
            let stored = Some(&etcd).filter(|etcd| etcd.uid().is_some());
            report.explain_change(
                stored,
                true,
                namespace_view
                    .explain_object(Kind::EtcdadmCluster, &etcd, None)
                    .await,
                Timestamp::now(),
            );
            succeeded &= report.print()?;
        }
    }
    for object in restores {
        succeeded &= restore::explain(&connection.client, object, &applied).await?;
    }
    Ok(if succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Takes out the EtcdadmCluster that a control plane would create or change.
fn take_dedicated_etcd(
    explanation: &mut Result<Explanation, ExplainError>,
) -> Option<EtcdadmCluster> {
    match &mut explanation.as_mut().ok()?.finding {
        Finding::Active(assessment) => assessment.etcd.take(),
        Finding::Deleting | Finding::Idle(_) => None,
    }
}

/// Labels each control plane with the Cluster that names it, as Cluster API would label a new one.
/// That Cluster may be in the file, or stored already.
async fn add_cluster_labels(client: &Client, applied: &mut [Applied]) {
    let in_file: Vec<Cluster> = applied
        .iter()
        .filter(|change| change.resource.group == capi::GROUP && change.resource.kind == "Cluster")
        .filter_map(|change| convert(&change.after).ok())
        .collect();
    for change in applied {
        if Kind::of(&change.resource.group, &change.resource.kind).is_none() {
            continue;
        }
        let mut name = cluster_naming(change, &in_file);
        if name.is_none() && capi::cluster_name(&change.after).is_none() {
            let namespace = change.after.namespace().unwrap_or_default();
            let api = Api::<Cluster>::namespaced(client.clone(), &namespace);
            // If the list fails, the control plane is reported as one that has no owner yet.
            if let Ok(stored) = api.list(&ListParams::default()).await {
                name = cluster_naming(change, &stored.items);
            }
        }
        if let Some(name) = name {
            change
                .after
                .labels_mut()
                .insert(names::CLUSTER_NAME_LABEL.into(), name);
        }
    }
}

/// Returns the name of the Cluster whose `controlPlaneRef` names the applied object.
fn cluster_naming(change: &Applied, clusters: &[Cluster]) -> Option<String> {
    let cluster = clusters.iter().find(|cluster| {
        cluster.namespace() == change.after.namespace()
            && cluster.has_control_plane(&change.after, &change.resource)
    })?;
    Some(cluster.name_any())
}

fn convert<T: DeserializeOwned>(object: &impl serde::Serialize) -> Result<T, serde_json::Error> {
    reading::from_value(json!(object))
}

/// What the controllers need in order to look at one namespace.
struct NamespaceView {
    namespace: crate::objects::Namespace,
    providers: Providers,
    secrets_forbidden: bool,
}

impl NamespaceView {
    async fn new(
        client: &Client,
        namespace: &str,
        applied: &[Applied],
    ) -> Result<Self, CommandError> {
        let secrets_forbidden = view::forbids_secrets(client, namespace).await?;
        let changed = applied
            .iter()
            .map(|change| (view::key(&change.path()), json!(change.after)))
            .collect();
        let client = View {
            real: client.clone(),
            changed,
            secrets_forbidden,
        }
        .client();
        let providers = Providers::unwatched();
        Ok(Self {
            namespace: connection::namespace(client, namespace.into()),
            providers,
            secrets_forbidden,
        })
    }

    async fn explain_object(
        &self,
        kind: Kind,
        object: &DynamicObject,
        stored: Option<&DynamicObject>,
    ) -> Result<Explanation, ExplainError> {
        let machines = Machines {
            namespace: &self.namespace,
            providers: &self.providers,
        };
        let observer = Observer {
            machines,
            secrets_forbidden: self.secrets_forbidden,
            now: Timestamp::now(),
        };
        // A file may have another version of the kind, and ours all have one schema.
        let current = |object: &DynamicObject| DynamicObject {
            types: None,
            ..object.clone()
        };
        Ok(match kind {
            Kind::EtcdadmCluster => {
                etcdadm_cluster::explain::explain(convert(&current(object))?, &observer).await?
            }
            Kind::QuorateHostedControlPlane => {
                hosted_control_plane::explain::explain(convert(&current(object))?, &observer)
                    .await?
            }
            Kind::QuorateControlPlane => {
                let stored = stored.and_then(|stored| convert(&current(stored)).ok());
                control_plane::explain::explain(
                    convert(&current(object))?,
                    stored.as_ref(),
                    &observer,
                )
                .await?
            }
        })
    }
}
