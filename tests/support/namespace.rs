//! A test's namespace, and the EtcdadmCluster that most tests create in it.

use std::path::PathBuf;
use std::sync::{LazyLock, PoisonError, RwLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{RUNTIME, lab_path, run, try_run, wait_for, wait_until};

/// The name of the EtcdadmCluster in the sample, and so in every test.
pub const ETCD: &str = "demo-etcd";

/// The kind, group and version of each resource that the tests list.
const KINDS: &[(&str, &str, &str)] = &[
    ("Pod", "", "v1"),
    ("Service", "", "v1"),
    ("PersistentVolumeClaim", "", "v1"),
    ("Deployment", "apps", "v1"),
    ("StatefulSet", "apps", "v1"),
    ("NetworkPolicy", "networking.k8s.io", "v1"),
    (
        "QuorateHostedControlPlane",
        "controlplane.cluster.x-k8s.io",
        "v1beta1",
    ),
    ("Secret", "", "v1"),
    ("Event", "", "v1"),
    ("Namespace", "", "v1"),
    ("VirtualCluster", "tenancy.x-k8s.io", "v1alpha1"),
    ("Cluster", "cluster.x-k8s.io", "v1beta2"),
    ("Machine", "cluster.x-k8s.io", "v1beta2"),
    (
        "KubeadmControlPlane",
        "controlplane.cluster.x-k8s.io",
        "v1beta2",
    ),
    (
        "QuorateControlPlane",
        "controlplane.cluster.x-k8s.io",
        "v1beta1",
    ),
    ("LabMachine", "infrastructure.cluster.x-k8s.io", "v1beta1"),
    ("PoolHost", "infrastructure.cluster.x-k8s.io", "v1beta1"),
    ("PoolMachine", "infrastructure.cluster.x-k8s.io", "v1beta1"),
    (
        "PoolAutoscaler",
        "infrastructure.cluster.x-k8s.io",
        "v1beta1",
    ),
    ("EtcdadmConfig", "bootstrap.cluster.x-k8s.io", "v1beta1"),
    ("EtcdRestore", "etcdcluster.cluster.x-k8s.io", "v1beta1"),
    ("EtcdSnapshot", "etcdcluster.cluster.x-k8s.io", "v1beta1"),
    ("EtcdadmCluster", "etcdcluster.cluster.x-k8s.io", "v1beta1"),
];

/// The lock on the lab's manager. Tests share the manager, except those that stop it.
static MANAGER_LOCK: RwLock<()> = RwLock::new(());

static CLIENT: LazyLock<kube::Client> = LazyLock::new(|| {
    // Never fall back on somebody's real cluster.
    lab_path("QUORATE_LAB_STATE");
    RUNTIME.block_on(kube::Client::try_default()).unwrap()
});

/// An EtcdadmCluster and its Cluster, described as changes to `config/samples/etcd.yaml`.
pub struct EtcdSetup {
    pub replicas: usize,
    /// The EtcdadmCluster's `spec.etcdadmConfigSpec`.
    pub config: Value,
    /// Further fields of the EtcdadmCluster's spec.
    pub spec: Value,
    /// The spec of the LabMachines.
    pub hosts: Value,
    /// The failure domains in which no host boots.
    pub down: &'static [&'static str],
}

impl EtcdSetup {
    /// Returns the sample with this number of members.
    pub fn with_replicas(replicas: usize) -> Self {
        Self {
            replicas,
            config: json!({}),
            spec: json!({}),
            hosts: json!({}),
            down: &[],
        }
    }

    pub fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    pub fn spec(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    pub fn hosts(self, hosts: Value) -> Self {
        Self { hosts, ..self }
    }

    /// Returns the Cluster, the LabCluster, the LabMachineTemplate and the EtcdadmCluster.
    pub fn objects(self) -> [Value; 4] {
        let sample: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("../../config/samples/etcd.yaml")).unwrap();
        let [cluster, mut lab, mut template, mut etcd] = sample.try_into().unwrap();
        lab["spec"]["downFailureDomains"] = json!(self.down);
        template["spec"]["template"]["spec"] = self.hosts;
        etcd["spec"]["replicas"] = json!(self.replicas);
        etcd["spec"]["etcdadmConfigSpec"] = self.config;
        etcd["spec"]
            .as_object_mut()
            .unwrap()
            .extend(self.spec.as_object().cloned().unwrap());
        [cluster, lab, template, etcd]
    }
}

/// A test's namespace in the management cluster, with a folder for the test's files. Dropping it
/// deletes the namespace and waits, so every test also shows that deletion finishes.
pub struct TestNamespace {
    pub name: String,
    pub folder: TempDir,
    manager_lock: Box<dyn std::any::Any>,
}

impl TestNamespace {
    /// Creates a namespace for a test that shares the manager with other tests.
    pub fn new(name: &str) -> Self {
        let lock = MANAGER_LOCK.read().unwrap_or_else(PoisonError::into_inner);
        Self::create(name, Box::new(lock))
    }

    /// Creates a namespace once no other test runs. The manager is restarted when the namespace is
    /// dropped.
    pub fn exclusive(name: &str) -> Self {
        let lock = MANAGER_LOCK.write().unwrap_or_else(PoisonError::into_inner);
        Self::create(name, Box::new(lock))
    }

    /// Creates a second namespace for the same test.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::create(name, Box::new(()))
    }

    fn create(name: &str, manager_lock: Box<dyn std::any::Any>) -> Self {
        LazyLock::force(&CLIENT);
        let name = format!("{name}-{}", std::process::id());
        run("kubectl", &["create", "namespace", &name]);
        Self {
            name,
            folder: TempDir::new().unwrap(),
            manager_lock,
        }
    }

    /// Runs kubectl in this namespace, with `input` on its standard input.
    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        try_run(
            "kubectl",
            &[&["--namespace", &self.name], arguments].concat(),
            input,
        )
    }

    /// Applies the objects, and returns kubectl's output or its errors.
    pub fn try_apply(&self, objects: &[Value]) -> Result<String, String> {
        self.try_kubectl(
            &["apply", "-f", "-"],
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        )
    }

    /// Applies the objects, and fails the test if one is refused.
    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        self.try_apply(objects).unwrap();
    }

    /// Returns the objects of a kind, sorted by name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let (kind, group, version) = KINDS
            .iter()
            .copied()
            .find(|(known, ..)| *known == kind)
            .unwrap();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: Api<DynamicObject> = match kind {
            "Namespace" => Api::all_with(CLIENT.clone(), &resource),
            _ => Api::namespaced_with(CLIENT.clone(), &self.name, &resource),
        };
        RUNTIME
            .block_on(api.list(&Default::default()))
            .unwrap()
            .items
            .iter()
            .map(|item| json!(item))
            .collect()
    }

    /// Returns the sorted names of the objects of a kind.
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind)
            .iter()
            .map(|object| object["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// Returns an object, or `null` if it does not exist.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.list(kind)
            .into_iter()
            .find(|object| object["metadata"]["name"] == name)
            .unwrap_or_default()
    }

    /// Writes a file in the test's folder, and returns its path.
    pub fn file(&self, name: &str, text: &str) -> String {
        let path: PathBuf = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().into()
    }

    /// Returns the EtcdadmCluster's status.
    pub fn etcd_status(&self) -> Value {
        self.get("EtcdadmCluster", ETCD)["status"].take()
    }

    /// Returns the members in the EtcdadmCluster's status.
    pub fn etcd_members(&self) -> Vec<Value> {
        self.etcd_status()["members"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the EtcdadmCluster's status names a leader, and returns the leader's Machine.
    #[track_caller]
    pub fn wait_for_leader(&self) -> String {
        wait_for("there is a leader", || {
            let members = self.etcd_members();
            let leader = members.iter().find(|member| member["leader"] == true)?;
            leader["machine"].as_str().map(String::from)
        })
    }

    /// Returns a condition of the EtcdadmCluster, as `condition_of` does.
    pub fn etcd_condition(&self, condition_type: &str) -> Value {
        self.condition_of(&self.get("EtcdadmCluster", ETCD), condition_type)
    }

    /// Returns a condition of an object, or `null` if the condition is absent or the status
    /// describes an earlier spec. `Paused` counts whichever spec the status describes.
    pub fn condition_of(&self, object: &Value, condition_type: &str) -> Value {
        let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        if !is_current && condition_type != "Paused" {
            return Value::Null;
        }
        let mut conditions = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        conditions
            .find(|condition| condition["type"] == condition_type)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the EtcdadmCluster is ready, and returns the names of its Machines.
    #[track_caller]
    pub fn wait_for_etcd(&self) -> Vec<String> {
        wait_for("etcd is ready", || {
            (self.etcd_condition("Ready")["status"] == "True")
                .then(|| self.machines_labelled("etcd-cluster"))
        })
    }

    /// Returns the names of the Machines that have the label `cluster.x-k8s.io/LABEL`.
    pub fn machines_labelled(&self, label: &str) -> Vec<String> {
        let mut machines = self.list("Machine");
        machines.retain(|machine| {
            machine["metadata"]["labels"][format!("cluster.x-k8s.io/{label}")].is_string()
        });
        machines
            .iter()
            .map(|machine| machine["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// Waits until so many hosts have reported the key of their link, which ends a Machine's set-up.
    pub fn wait_for_links(&self, count: usize) {
        super::wait_until("the hosts have their links", || {
            let names = self.names("Secret");
            let links = names.iter().filter(|name| name.ends_with("-link"));
            let established =
                links.filter(|name| self.secret(name, "link").contains("\"hostKey\":\""));
            established.count() == count && !names.concat().contains("-mailbox")
        });
    }

    /// Applies a merge patch to an object, which is given as `KIND/NAME`.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.try_kubectl(
            &[
                "patch",
                object,
                "--type=merge",
                "--patch",
                &patch.to_string(),
            ],
            "",
        )
        .unwrap();
    }

    /// Merges `spec` into the EtcdadmCluster's spec.
    #[track_caller]
    pub fn patch_etcd_spec(&self, spec: Value) {
        self.patch(&format!("etcdadmcluster/{ETCD}"), json!({"spec": spec}));
    }

    /// Asks for every present etcd Machine to be replaced. Creation times are whole seconds, so no
    /// Machine may be less than a second old.
    #[track_caller]
    pub fn request_rollout(&self) {
        self.patch_etcd_spec(
            json!({"rollout": {"after": format!("{:.0}", k8s_openapi::jiff::Timestamp::now())}}),
        );
    }

    /// Returns the decoded value of a key in a Secret.
    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get("Secret", name);
        let encoded = secret["data"][key].as_str().unwrap();
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }

    /// Runs a command of `quorate-lab` on a Machine's host: `kill`, `reboot`, `isolate`, `rejoin`
    /// or `readdress`.
    #[track_caller]
    pub fn control_host(&self, command: &str, machine: &str) {
        run(
            "quorate-lab",
            &[command, &format!("{}/{machine}", self.name)],
        );
    }

    /// Runs a shell script on a Machine's host.
    pub fn try_exec(&self, machine: &str, script: &str) -> Result<String, String> {
        try_run(
            "quorate-lab",
            &[
                "exec",
                &format!("{}/{machine}", self.name),
                "--",
                "bash",
                "-es",
            ],
            script,
        )
    }

    /// Prints the statuses, pods and host logs that would explain a failure.
    fn print_diagnostics(&self) {
        let statuses = [
            "get",
            "etcdadmclusters,qcp,qhcp,etcdrestores,vc",
            "-o",
            "jsonpath={.items[*].status}",
        ];
        let pool = [
            "get",
            "poolhosts,poolmachines,poolautoscalers",
            "-o",
            "jsonpath={.items[*].status.conditions}",
        ];
        for arguments in [&statuses[..], &pool, &["get", "pods"]] {
            eprintln!("{}", self.try_kubectl(arguments, "").unwrap_or_default());
        }
        for machine in self.names("Machine") {
            let script = "tail -n 5 /var/log/cloud-init-output.log; journalctl -n 15 -o cat -u quorate-* -u etcd | cut -c-250";
            eprintln!(
                "--- {machine}\n{}",
                self.try_exec(&machine, script)
                    .unwrap_or_else(|error| error)
            );
        }
    }
}

impl Drop for TestNamespace {
    fn drop(&mut self) {
        let failed = std::thread::panicking();
        if failed {
            self.print_diagnostics();
        }
        if self.manager_lock.is::<std::sync::RwLockWriteGuard<()>>() {
            try_run("quorate-lab", &["restart-manager"], "").ok();
        }
        try_run(
            "kubectl",
            &[
                "delete",
                "namespace",
                "--wait=false",
                "--ignore-not-found",
                &self.name,
            ],
            "",
        )
        .ok();
        if !failed {
            wait_until("the namespace is gone", || {
                !self.names("Namespace").contains(&self.name)
            });
        }
    }
}
