//! Actions and waits that many lab tests share.

use serde_json::{Value, json};

use crate::support::{ETCD, EtcdSetup, TestNamespace, try_etcdctl_at, wait_for, wait_until};

/// The failure domains of the lab's clusters.
pub const ALL_ZONES: &[&str] = &["zone-a", "zone-b", "zone-c"];

/// Returns a cluster whose Machines are created and whose hosts never boot.
pub fn hostless(replicas: usize) -> EtcdSetup {
    EtcdSetup {
        down: ALL_ZONES,
        ..EtcdSetup::with_replicas(replicas)
    }
}

impl TestNamespace {
    /// Runs kubectl in this namespace, and fails the test if kubectl fails.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").unwrap()
    }

    /// Applies a cluster, waits until it is ready, and returns the names of its Machines.
    #[track_caller]
    pub fn start_etcd(&self, setup: EtcdSetup) -> Vec<String> {
        self.apply(&setup.objects());
        self.wait_for_etcd()
    }

    /// Runs a shell script on a Machine's host, and fails the test if the script fails.
    #[track_caller]
    pub fn exec(&self, machine: &str, script: &str) -> String {
        self.try_exec(machine, script).unwrap()
    }

    /// Replaces a member with another etcd cluster that has the same address and certificates.
    #[track_caller]
    pub fn start_foreign_etcd(&self, machine: &str) {
        let stranger = "systemctl stop etcd; set -a; . /etc/etcd/etcd.env
            ETCD_DATA_DIR=/tmp/other ETCD_INITIAL_CLUSTER=$ETCD_NAME=$ETCD_INITIAL_ADVERTISE_PEER_URLS
            ETCD_INITIAL_CLUSTER_STATE=new ETCD_INITIAL_CLUSTER_TOKEN=other
            systemd-run $(env | sed -n 's/^ETCD_/--setenv=&/p') /opt/bin/etcd";
        self.exec(machine, stranger);
    }

    /// Pauses the Cluster, and waits until the EtcdadmCluster reports the pause.
    #[track_caller]
    pub fn pause(&self) {
        self.patch("cluster/demo", json!({"spec": {"paused": true}}));
        wait_until("the EtcdadmCluster is paused", || {
            self.etcd_condition("Paused")["status"] == "True"
        });
    }

    /// Ends the Cluster's pause, without waiting.
    #[track_caller]
    pub fn resume(&self) {
        self.patch("cluster/demo", json!({"spec": {"paused": false}}));
    }

    /// Sets the EtcdadmCluster's replicas through its scale subresource.
    #[track_caller]
    pub fn scale(&self, replicas: usize) {
        self.kubectl(&[
            "scale",
            "etcdadmcluster",
            ETCD,
            &format!("--replicas={replicas}"),
        ]);
    }

    /// Sets the failure domains in which no host boots.
    #[track_caller]
    pub fn set_zones_down(&self, zones: &[&str]) {
        self.patch(
            "labcluster/demo",
            json!({"spec": {"downFailureDomains": zones}}),
        );
    }

    /// Waits until there are exactly `count` Machines, and returns their names.
    #[track_caller]
    pub fn wait_for_machines(&self, count: usize) -> Vec<String> {
        wait_for("the Machines exist", || {
            let names = self.names("Machine");
            (names.len() == count).then_some(names)
        })
    }

    /// Returns the name of the first Machine in a failure domain.
    #[track_caller]
    pub fn machine_in(&self, zone: &str) -> String {
        let machine = self
            .list("Machine")
            .into_iter()
            .find(|machine| machine["spec"]["failureDomain"] == zone)
            .unwrap();
        machine["metadata"]["name"].as_str().unwrap().into()
    }

    /// Calls `wait_for_reason` for the EtcdadmCluster.
    #[track_caller]
    pub fn wait_for_etcd_reason(&self, condition_type: &str, reason: &str, text: &str) -> String {
        self.wait_for_reason("EtcdadmCluster", ETCD, condition_type, reason, text)
    }

    /// Waits until an object's condition has this reason and a message that contains `text`.
    /// Returns the message.
    #[track_caller]
    pub fn wait_for_reason(
        &self,
        kind: &str,
        name: &str,
        condition_type: &str,
        reason: &str,
        text: &str,
    ) -> String {
        wait_for(
            &format!("{condition_type} is {reason} with {text:?}"),
            || {
                let condition = self.condition_of(&self.get(kind, name), condition_type);
                let message = condition["message"].as_str()?;
                (condition["reason"] == reason && message.contains(text))
                    .then(|| message.to_string())
            },
        )
    }

    /// Waits until a Machine is gone and etcd is ready again. Returns the names of etcd's Machines.
    #[track_caller]
    pub fn wait_for_replacement(&self, machine: &str) -> Vec<String> {
        wait_until("the Machine is gone", || {
            self.get("Machine", machine).is_null()
        });
        self.wait_for_etcd()
    }

    /// Waits until a rollout is over. Returns the names of etcd's Machines, and the most Machines
    /// that existed at once.
    #[track_caller]
    pub fn wait_for_rollout(&self) -> (Vec<String>, usize) {
        let mut most = 0;
        wait_for("the rollout is over", || {
            most = most.max(self.machines_labelled("etcd-cluster").len());
            (self.etcd_condition("Ready")["status"] == "True")
                .then(|| (self.machines_labelled("etcd-cluster"), most))
        })
    }

    /// Returns the entry in status of the member on a Machine, or `null`.
    pub fn etcd_member(&self, machine: &str) -> Value {
        self.etcd_members()
            .into_iter()
            .find(|member| member["machine"] == machine)
            .unwrap_or_default()
    }

    /// Returns the messages of the EtcdadmCluster's events with this reason, oldest first.
    pub fn etcd_events(&self, reason: &str) -> Vec<String> {
        self.events_of("EtcdadmCluster", reason)
    }

    /// Returns the messages of the events with this reason on objects of a kind, oldest first.
    pub fn events_of(&self, kind: &str, reason: &str) -> Vec<String> {
        let mut events = self.list("Event");
        events.retain(|event| event["reason"] == reason && event["involvedObject"]["kind"] == kind);
        events.sort_by_key(|event| event["eventTime"].to_string());
        events
            .iter()
            .map(|event| event["message"].as_str().unwrap().into())
            .collect()
    }

    /// Writes the published CA, client certificate and client key to files, and returns the paths.
    pub fn client_files(&self) -> [String; 3] {
        let client = "demo-apiserver-etcd-client";
        [
            self.file("ca.crt", &self.secret(ETCD, "tls.crt")),
            self.file("client.crt", &self.secret(client, "tls.crt")),
            self.file("client.key", &self.secret(client, "tls.key")),
        ]
    }

    /// Runs etcdctl with nothing but the endpoints and certificates that Quorate publishes.
    pub fn try_etcdctl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let [ca, certificate, key] = self.client_files();
        let endpoints = self.etcd_status()["endpoints"].take();
        let files = [ca.as_str(), &certificate, &key];
        try_etcdctl_at(endpoints.as_str().unwrap(), files, arguments, input)
    }

    /// Runs etcdctl as `try_etcdctl` does, and fails the test if etcdctl fails.
    #[track_caller]
    pub fn etcdctl(&self, arguments: &[&str]) -> String {
        self.try_etcdctl(arguments, "").unwrap()
    }
}

/// Returns a Secret with this `stringData`.
pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// Whether there are as many Machines as before, and none of them is an old one.
pub fn are_all_new(machines: &[String], old: &[String]) -> bool {
    machines.len() == old.len() && machines.iter().all(|machine| !old.contains(machine))
}

impl TestNamespace {
    /// Has the API server refuse writes of `resource` in this namespace that meet a CEL condition.
    /// `example` is such an object, and shows when the policy is in force.
    pub fn deny_writes(&self, resource: &str, condition: &str, example: &Value) {
        let policy = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": self.name}, "spec": spec});
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
        let expression = format!("request.namespace != '{}' || !({condition})", self.name);
        let check = json!({"expression": expression, "message": "the test forbids it"});
        self.apply(&[
            policy(
                "ValidatingAdmissionPolicy",
                json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}),
            ),
            policy(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": self.name, "validationActions": ["Deny"]}),
            ),
        ]);
        wait_for("the policy holds", || {
            self.try_kubectl(
                &["create", "--dry-run=server", "-f", "-"],
                &example.to_string(),
            )
            .err()
            .filter(|error| error.contains("the test forbids it"))
        });
    }

    /// Removes the policy of `deny_writes`.
    pub fn allow_writes(&self) {
        self.kubectl(&[
            "delete",
            "validatingadmissionpolicybinding,validatingadmissionpolicy",
            &self.name,
        ]);
    }
}

/// The JSON pointer to the etcd endpoints of a KubeadmControlPlane.
pub const ENDPOINTS: &str = "/spec/kubeadmConfigSpec/clusterConfiguration/etcd/external/endpoints";

/// Returns dedicated etcd, and a KubeadmControlPlane of one replica that lists the members'
/// addresses.
pub fn kubeadm_listing_endpoints(members: usize) -> [Value; 6] {
    let mut objects = EtcdSetup::with_replicas(members).with_kubeadm(1);
    *objects[5].pointer_mut(ENDPOINTS).unwrap() = json!(["https://placeholder:2379"]);
    let config = &mut objects[5]["spec"]["kubeadmConfigSpec"];
    *config = json!({"clusterConfiguration": config["clusterConfiguration"]});
    objects
}
