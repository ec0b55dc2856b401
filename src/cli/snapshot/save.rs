//! `quorate snapshot save`: creates an EtcdSnapshot, and waits until the manager has verified it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::{Error, Progress, size};
use crate::api::backup::{EtcdSnapshot, EtcdSnapshotSpec, Manifest};
use crate::api::{capi, names};
use crate::cli::lookup::{self, Name};
use crate::cli::{CommandError, terminal};
use crate::objects::Namespace;
use crate::{duration, pki};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// The Cluster, or its etcd or control plane [default: the only one in the namespace]
    #[arg(value_name = "CLUSTER", num_args = 0..=2)]
    cluster: Vec<String>,

    /// The EtcdSnapshot's name [default: from the Cluster's and the time]
    #[arg(long)]
    name: Option<String>,

    /// How long to wait, such as 90s or 10m. A bare number is seconds
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration::parse)]
    timeout: Duration,
}

struct Cluster {
    name: String,
    /// The watch-filter label of the Cluster's etcd. The snapshot needs the same label to be seen
    /// by the same manager.
    watch_filter: Option<String>,
}

pub async fn run(options: Options, namespace: &Namespace) -> Result<(), CommandError> {
    let cluster = find_cluster(&Name::parse(&options.cluster)?, namespace).await?;
    let name = options.name.unwrap_or_else(|| generate_name(&cluster.name));
    let spec = EtcdSnapshotSpec {
        cluster_name: cluster.name,
        store: None,
    };
    let mut snapshot = EtcdSnapshot::new(&name, spec);
    if let Some(value) = cluster.watch_filter {
        snapshot
            .labels_mut()
            .insert(names::WATCH_FILTER_LABEL.into(), value);
    }
    namespace.objects().create(&snapshot).await?;

    let manifest = wait_until_verified(namespace, &name, options.timeout).await?;
    Ok(terminal::print_line(format!(
        "EtcdSnapshot {name} is verified: revision {}, {} stored as {} in {}",
        manifest.revision,
        size(manifest.bytes),
        size(manifest.stored_bytes),
        manifest.key
    ))?)
}

fn generate_name(cluster: &str) -> String {
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
    format!("{cluster}-{time}-{}", hex::encode(pki::random::<2>()))
}

/// Polls the EtcdSnapshot and shows its progress. Deletes it if the manager reports a failure.
async fn wait_until_verified(
    namespace: &Namespace,
    name: &str,
    timeout: Duration,
) -> Result<Manifest, CommandError> {
    let api = namespace.objects::<EtcdSnapshot>();
    let start = Instant::now();
    let mut progress = Progress::default();
    while start.elapsed() < timeout {
        let Some(snapshot) = api.get(name).await? else {
            return Err(Error::NoObject(name.into(), namespace.name.clone()).into());
        };
        if let Some(record) = snapshot.record() {
            return Ok(record.manifest);
        }
        let not_ready = snapshot.not_ready_condition();
        let message = not_ready.and_then(|ready| ready.message.clone());
        let message = message.unwrap_or_else(|| "Waiting for the manager.".into());
        if not_ready.is_some_and(|ready| ready.severity.as_deref() != Some("Info")) {
            // If the object stayed, the snapshot would be taken later, when nobody expects it.
            api.delete(&snapshot).await?;
            return Err(Error::Failed(message).into());
        }
        match snapshot.status.and_then(|status| status.progress_percent) {
            Some(percent) => progress.show(format!("{name}: {percent}%")),
            None => progress.show(message),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Err(Error::Unfinished(name.into()).into())
}

/// Returns the one Cluster that `name` refers to, among those that have an object of Quorate's.
async fn find_cluster(name: &Name, namespace: &Namespace) -> Result<Cluster, CommandError> {
    let listing = lookup::list(&namespace.client(), Some(&namespace.name), name).await?;
    let mut clusters = BTreeMap::new();
    for (_, object) in &listing.objects {
        if let Some(cluster) = capi::cluster_name(object) {
            let watch_filter = object.labels().get(names::WATCH_FILTER_LABEL).cloned();
            clusters.insert(cluster.to_string(), watch_filter);
        }
    }
    if clusters.len() > 1 {
        return Err(Error::WhichCluster(clusters.into_keys().collect()).into());
    }
    match clusters.pop_first() {
        Some((name, watch_filter)) => Ok(Cluster { name, watch_filter }),
        None => Err(lookup::not_found(name, Some(&namespace.name)).into()),
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::{Arc, Mutex};

    use hyper::{Method, Request, Response};
    use kube::Client;
    use kube::client::Body;
    use serde_json::{Value, json};

    use super::*;
    use crate::cli::connection;

    /// Runs `save demo` against an API server that has these QuorateControlPlanes, and on which
    /// the manager refuses every snapshot. Returns the error and the methods of the writes.
    async fn refused_save(control_planes: Value) -> (String, Vec<Method>) {
        let writes = Arc::new(Mutex::new(Vec::new()));
        let recorded = writes.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            if request.method() != Method::GET {
                recorded.lock().unwrap().push(request.method().clone());
            }
            let body = answer(request.uri().path(), &control_planes).to_string();
            async move { Ok::<_, Infallible>(Response::new(Body::from(body.into_bytes()))) }
        });
        let namespace = connection::namespace(Client::new(server, "n"), "n".into());
        let options = Options {
            cluster: vec!["demo".into()],
            name: Some("s".into()),
            timeout: Duration::from_secs(10),
        };
        let error = run(options, &namespace).await.unwrap_err().to_string();
        let writes = writes.lock().unwrap().clone();
        (error, writes)
    }

    fn answer(path: &str, control_planes: &Value) -> Value {
        if path.ends_with("/quoratecontrolplanes") {
            return json!({"metadata": {}, "items": control_planes});
        }
        if !path.contains("/etcdsnapshots") {
            return json!({"metadata": {}, "items": []});
        }
        let ready = json!({
            "type": "Ready", "status": "False", "severity": "Warning",
            "reason": "EtcdNotManaged", "message": "Quorate does not run that etcd.",
        });
        json!({
            "metadata": {"name": "s", "namespace": "n", "uid": "1"},
            "spec": {"clusterName": "demo"}, "status": {"conditions": [ready]},
        })
    }

    #[tokio::test]
    async fn a_cluster_of_another_provider_is_refused_at_once() {
        let (error, writes) = refused_save(json!([])).await;
        assert!(error.starts_with("there is no EtcdadmCluster"), "{error}");
        assert!(writes.is_empty());
    }

    #[tokio::test]
    async fn an_external_etcd_ends_the_wait_and_leaves_no_object() {
        let metadata = json!({"name": "demo", "labels": {names::CLUSTER_NAME_LABEL: "demo"}});
        let (error, writes) = refused_save(json!([{"metadata": metadata}])).await;
        assert_eq!(
            error,
            "no snapshot was taken. Quorate does not run that etcd."
        );
        assert_eq!(writes, [Method::POST, Method::DELETE]);
    }
}
