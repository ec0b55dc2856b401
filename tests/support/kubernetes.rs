//! Control planes, and a client that writes to their API all the time.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{EtcdSetup, RUNTIME, TestNamespace, try_run, wait_for};

/// A guard that sets a flag when dropped, so that a failing test stops its writer too.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The results of the writes to a workload cluster's API during a change.
#[derive(Debug, Default)]
pub struct Writes {
    pub acknowledged: usize,
    /// The number of acknowledged writes that were missing afterwards.
    pub lost: usize,
    pub failures: Vec<String>,
    /// The longest time between two acknowledgements.
    pub pause: Duration,
}

impl EtcdSetup {
    /// Returns the objects of `config/samples/kubeadm-with-etcd.yaml` with this etcd. The
    /// KubeadmControlPlane is last.
    pub fn with_kubeadm(self, replicas: usize) -> [Value; 6] {
        let sample = include_str!("../../config/samples/kubeadm-with-etcd.yaml");
        let sample: Vec<Value> = serde_saphyr::from_multiple(sample).unwrap();
        let [cluster, .., nodes, mut kubeadm]: [Value; 6] = sample.try_into().unwrap();
        let [_, lab, template, etcd] = self.objects();
        kubeadm["spec"]["replicas"] = json!(replicas);
        [cluster, lab, template, etcd, nodes, kubeadm]
    }
}

/// Returns the Cluster, LabCluster, LabMachineTemplate and QuorateControlPlane of
/// `config/samples/control-control_plane.yaml`, with `spec` merged into the control plane's.
pub fn control_plane_objects(spec: Value) -> [Value; 4] {
    let mut sample: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../config/samples/control-plane.yaml"))
            .unwrap();
    sample.truncate(4);
    json_patch::merge(&mut sample[3]["spec"], &spec);
    sample.try_into().unwrap()
}

impl TestNamespace {
    /// Waits until all replicas of the control plane are ready and up to date, and returns the
    /// names of their Machines.
    #[track_caller]
    pub fn wait_for_control_plane(&self) -> Vec<String> {
        wait_for("the control plane is ready", || {
            let reference = self.get("Cluster", "demo")["spec"]["controlPlaneRef"].take();
            let object = self.get(reference["kind"].as_str()?, reference["name"].as_str()?);
            let settled = reference["kind"] == "KubeadmControlPlane"
                || self.condition_of(&object, "Ready")["status"] == "True";
            let status = &object["status"];
            let machines = self.machines_labelled("control-plane");
            let counts = [
                &status["replicas"],
                &status["readyReplicas"],
                &status["upToDateReplicas"],
                &json!(machines.len()),
            ];
            let current = status["observedGeneration"] == object["metadata"]["generation"];
            (current && settled && counts == [&object["spec"]["replicas"]; 4]).then_some(machines)
        })
    }

    /// Runs kubectl in the workload cluster. The words are split at spaces.
    pub fn try_workload_kubectl(&self, words: &str) -> Result<String, String> {
        let kubeconfig = self.file("workload", &self.secret("demo-kubeconfig", "value"));
        let words: Vec<_> = ["--kubeconfig", &kubeconfig]
            .into_iter()
            .chain(words.split(' '))
            .collect();
        try_run("kubectl", &words, "")
    }

    /// Returns a client for the ConfigMaps in the workload cluster's default namespace.
    pub fn workload_config_maps(&self) -> Api<ConfigMap> {
        let kubeconfig = Kubeconfig::from_yaml(&self.secret("demo-kubeconfig", "value")).unwrap();
        RUNTIME.block_on(async {
            let mut config =
                Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                    .await
                    .unwrap();
            // A request that is repeated would hide its failure.
            config.default_retry = false;
            Api::namespaced(config.try_into().unwrap(), "default")
        })
    }

    /// Runs `changes` while ConfigMaps are created through the workload cluster's API.
    pub fn while_writing_to_api(&self, changes: impl FnOnce()) -> Writes {
        // A write that hangs until the changes are over would otherwise count for no pause.
        const TRIES_AFTERWARDS: usize = 25;
        let api = self.workload_config_maps();
        let stop = AtomicBool::new(false);
        let template =
            serde_json::from_value(json!({"metadata": {"generateName": "written-"}})).unwrap();
        let write = async {
            let mut writes = Writes::default();
            let mut names = BTreeSet::new();
            let mut last_acknowledged = Instant::now();
            let mut tries_afterwards = 0;
            while tries_afterwards < TRIES_AFTERWARDS {
                tries_afterwards += usize::from(stop.load(Ordering::Relaxed));
                match api.create(&Default::default(), &template).await {
                    Ok(created) => {
                        names.insert(created.name_any());
                        writes.pause = writes.pause.max(last_acknowledged.elapsed());
                        last_acknowledged = Instant::now();
                    }
                    Err(error) => writes.failures.push(error.to_string()),
                }
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
            let stored = api.list_metadata(&Default::default()).await.unwrap();
            let stored: BTreeSet<_> = stored.items.iter().map(ResourceExt::name_any).collect();
            Writes {
                acknowledged: names.len(),
                lost: names.difference(&stored).count(),
                ..writes
            }
        };
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| RUNTIME.block_on(write));
            let guard = StopOnDrop(&stop);
            changes();
            drop(guard);
            writer.join().unwrap()
        })
    }
}
