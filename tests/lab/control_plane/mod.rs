//! QuorateControlPlane. Only the tests under `slow` run kubeadm.

mod api;
mod slow {
    mod edits;
    mod elsewhere;
    mod kubeadm_habits;
    mod newcomers;
    mod settings;
    mod stacked;
}

use serde_json::{Value, json};

use crate::support::{TestNamespace, wait_until};

impl TestNamespace {
    /// Returns the QuorateControlPlane.
    pub fn control_plane(&self) -> Value {
        self.get("QuorateControlPlane", "demo")
    }

    /// Merges `spec` into the QuorateControlPlane's spec.
    #[track_caller]
    pub fn patch_control_plane_spec(&self, spec: Value) {
        self.patch("qcp/demo", json!({"spec": spec}));
    }

    /// Calls `wait_for_reason` for the QuorateControlPlane.
    #[track_caller]
    pub fn wait_for_control_plane_reason(
        &self,
        condition_type: &str,
        reason: &str,
        text: &str,
    ) -> String {
        self.wait_for_reason("QuorateControlPlane", "demo", condition_type, reason, text)
    }

    /// Returns the Machines of the members that have a vote, in order.
    pub fn voters(&self) -> Vec<String> {
        let members = self.control_plane()["status"]["etcd"]["members"].take();
        let members = members.as_array().into_iter().flatten();
        let mut voters: Vec<_> = members
            .filter(|member| member["learner"] != true)
            .filter_map(|member| Some(member["machine"].as_str()?.to_string()))
            .collect();
        voters.sort();
        voters
    }

    /// Runs kubectl in the workload cluster, and fails the test if kubectl fails.
    #[track_caller]
    pub fn workload_kubectl(&self, words: &str) -> String {
        self.try_workload_kubectl(words).unwrap()
    }

    /// Removes a host's scheduler, and has a MachineHealthCheck notice. Returns the control plane's
    /// Machines after the remediation.
    #[track_caller]
    fn remediate(&self, machine: &str) -> Vec<String> {
        let condition =
            json!({"type": "SchedulerPodHealthy", "status": "False", "timeoutSeconds": 1});
        let label = "test/checked";
        self.kubectl(&["label", "machine", machine, &format!("{label}=yes")]);
        self.apply(&[json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineHealthCheck", "metadata": {"name": "control-plane"},
            "spec": {
                "clusterName": "demo", "selector": {"matchLabels": {label: "yes"}},
                "checks": {"unhealthyMachineConditions": [condition]},
            },
        })]);
        self.exec(machine, "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
        self.wait_for_control_plane_reason("Remediating", "Remediating", machine);
        wait_until("the Machine is gone", || {
            self.get("Machine", machine).is_null()
        });
        self.wait_for_control_plane()
    }

    /// Drops what a host's etcd sends to the manager, and to nobody else.
    #[track_caller]
    fn block_etcd(&self, machine: &str) {
        self.exec(
            machine,
            "ip rule add priority 7 to 10.77.0.1 ipproto tcp sport 2379 blackhole",
        );
    }

    /// Deletes the Cluster, and waits until nothing of it is left.
    #[track_caller]
    pub fn delete_cluster(&self) {
        self.kubectl(&["delete", "cluster", "demo", "--timeout=300s"]);
        let left = || {
            ["Machine", "QuorateControlPlane", "EtcdadmCluster", "Secret"]
                .map(|kind| self.names(kind))
                .concat()
        };
        wait_until("nothing is left", || left().is_empty());
    }
}
