//! The switch from KubeadmControlPlane: `quorate convert`, `quorate adopt`, and moves of etcd.

mod slow {
    mod journey;
    mod moves;
    mod other_etcd;
    mod upkeep;
}

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::cli::{QUORATE, quorate_in, quorate_with};
use crate::support::{TestNamespace, control_plane_objects, wait_for};

/// Returns the sample's Cluster, LabCluster and LabMachineTemplate, and a KubeadmControlPlane with this spec.
fn kubeadm_objects(spec: Value) -> [Value; 4] {
    let mut objects = control_plane_objects(spec);
    objects[0]["spec"]["controlPlaneRef"]["kind"] = json!("KubeadmControlPlane");
    objects[3]["apiVersion"] = json!("controlplane.cluster.x-k8s.io/v1beta2");
    objects[3]["kind"] = json!("KubeadmControlPlane");
    objects
}

impl TestNamespace {
    /// Runs `quorate adopt`, and kills it as it begins the step with the chosen number and description.
    /// Returns whether it finished instead.
    fn adopt_until(&self, flags: &[&str], is_chosen: impl Fn(usize, &str) -> bool) -> bool {
        let mut command = Command::new(QUORATE)
            .args(["-n", &self.name, "adopt", "demo"])
            .args(flags)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(command.stdout.take().unwrap()).lines();
        let mut steps = lines
            .map(Result::unwrap)
            .filter(|line| !line.starts_with("Cluster demo"))
            .zip(1..);
        let is_killed = steps.any(|(step, number)| is_chosen(number, &step));
        if is_killed {
            command.kill().unwrap();
        }
        assert!(command.wait().unwrap().success() || is_killed);
        !is_killed
    }

    /// Runs `quorate adopt demo` with these flags, once the KubeadmControlPlane is at rest.
    #[track_caller]
    fn adopt(&self, flags: &str) -> String {
        let words = format!("adopt demo {flags}");
        wait_for(
            "the command is not refused for a passing reason",
            || match quorate_in(self, words.trim(), "") {
                Err(error) if error.contains("has settled") => None,
                result => Some(result.unwrap()),
            },
        )
    }

    /// Lists the processes of the control plane and of etcd on each host, by their ids.
    fn processes(&self, machines: &[String]) -> Vec<String> {
        let list = "pgrep -l '^(etcd|kubelet|kube-)'";
        let on_host = |machine: &String| self.exec(machine, list);
        machines.iter().map(on_host).collect()
    }
}

const V1BETA1: &str = r#"
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata: {name: old}
spec:
  version: v1.33.4
  rolloutStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  machineTemplate:
    nodeDrainTimeout: 90s
    infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: LabMachineTemplate, name: old}
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer: {extraArgs: {audit-log-maxage: "30"}}
      etcd: {local: {dataDir: /var/lib/etcddisk/etcd, extraArgs: {quota-backend-bytes: "8589934592"}}}
    joinConfiguration:
      nodeRegistration: {kubeletExtraArgs: {max-pods: "200"}}
"#;

#[test]
fn a_v1beta1_manifest_is_refused_until_it_is_converted() {
    let namespace = TestNamespace::new("convert");
    let try_it =
        |text: &str| namespace.try_kubectl(&["apply", "--dry-run=server", "-f", "-"], text);
    let renamed = V1BETA1.replace("KubeadmControlPlane", "QuorateControlPlane");
    let refusal = try_it(&renamed).unwrap_err();
    assert!(refusal.contains("quorate convert"), "{refusal}");
    let converted = quorate_in(&namespace, "convert -f -", V1BETA1).unwrap();
    assert!(converted.contains("initConfiguration"), "{converted}");
    try_it(&converted).unwrap();
}

#[test]
fn a_cluster_that_is_not_at_rest_or_has_nothing_to_adopt_is_refused() {
    let namespace = TestNamespace::new("no-adoption");
    let refusal = |words| quorate_with(&namespace, words, &[]).unwrap_err();
    assert!(refusal("adopt demo").contains("there is no Cluster demo"));
    let [mut cluster, _, _, kubeadm] = kubeadm_objects(json!({}));
    cluster["spec"]["paused"] = json!(true);
    namespace.apply(&[cluster, kubeadm]);
    let error = refusal("adopt demo");
    namespace.patch("cluster/demo", json!({"spec": {"paused": false}}));
    assert!(
        error.contains("the Cluster is paused") && error.contains("has settled"),
        "{error}"
    );
    assert_eq!(namespace.names("QuorateControlPlane"), [""; 0]);
}
