//! An API server and an etcd of the benchmark's own. No controller but Quorate knows of them, since
//! Cluster API's would need many more cores for a fleet than Quorate does.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::copy::{NAMESPACES, namespace};
use crate::figures::pid;
use crate::support::{RUNTIME, lab_path, run, try_run, wait_for};

const ETCD_URL: &str = "http://127.0.0.1:17379";
const ETCD_PEER_URL: &str = "http://127.0.0.1:17380";
const METRICS: &str = "127.0.0.1:17441";
const API_PORT: u16 = 17443;
const CRDS: [&str; 7] = [
    "labclusters.infrastructure.cluster.x-k8s.io",
    "machinedeployments.cluster.x-k8s.io",
    "machinehealthchecks.cluster.x-k8s.io",
    "clusters.cluster.x-k8s.io",
    "machines.cluster.x-k8s.io",
    "labmachines.infrastructure.cluster.x-k8s.io",
    "labmachinetemplates.infrastructure.cluster.x-k8s.io",
];

/// A child process that ends when this value is dropped, or when the benchmark ends.
pub struct Process(pub Child);

impl Process {
    pub fn start(name: &str, command: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        let path = lab_path("QUORATE_LAB_STATE").join(format!("logs/fleet-{name}.log"));
        let log = File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        let mut guarded = Command::new("setpriv");
        Self(
            guarded
                .arg("--pdeathsig=KILL")
                .args(command)
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Management {
    pub client: kube::Client,
    /// The path of the manager's kubeconfig.
    pub kubeconfig: PathBuf,
    storage: etcd_client::KvClient,
    _processes: [Process; 2],
    folder: TempDir,
}

impl Management {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let etcd = format!(
            "etcd --unsafe-no-fsync --log-level=warn --listen-client-urls={ETCD_URL} --advertise-client-urls={ETCD_URL} \
             --listen-peer-urls={ETCD_PEER_URL} --data-dir"
        );
        let etcd = Process::start(
            "etcd",
            &etcd.split(' ').chain([&*path("etcd")]).collect::<Vec<_>>(),
        );

        let user = "system:serviceaccount:quorate-system:quorate-manager";
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived", "ResponseStarted"],
            "rules": [{"level": "None", "verbs": ["watch"]}, {"level": "Metadata", "users": [user]}],
        });
        std::fs::write(path("audit.json"), policy.to_string()).unwrap();
        // The lab's own command line, but for where it listens, stores and logs. Of most flags the
        // last one counts.
        let lab =
            std::fs::read_to_string(format!("/proc/{}/cmdline", pid("kube-apiserver"))).unwrap();
        let lab = lab
            .split_terminator('\0')
            .filter(|flag| !flag.starts_with("--etcd-servers="))
            .map(String::from);
        let own = [
            format!("--etcd-servers={ETCD_URL}"),
            format!("--secure-port={API_PORT}"),
            format!("--audit-policy-file={}", path("audit.json")),
            format!("--audit-log-path={}", path("audit.log")),
        ];
        let api_server = Process::start("kube-apiserver", &lab.chain(own).collect::<Vec<_>>());
        wait_for("the API server is ready", || {
            kubectl(&["get", "--raw=/readyz"], "").ok()
        });
        install();

        let mut config: Value =
            serde_json::from_str(&run("kubectl", &["config", "view", "--raw", "-ojson"])).unwrap();
        config["clusters"][0]["cluster"]["server"] = json!(api_url());
        let admin = kube::config::Kubeconfig::from_yaml(&config.to_string()).unwrap();
        let token = kubectl(
            &[
                "create",
                "token",
                "quorate-manager",
                "-n",
                "quorate-system",
                "--duration=24h",
            ],
            "",
        );
        config["users"][0]["user"] = json!({"token": token.unwrap()});
        config["contexts"][0]["context"]["namespace"] = json!("quorate-system");
        std::fs::write(path("kubeconfig"), config.to_string()).unwrap();
        Self {
            client: RUNTIME
                .block_on(async { kube::Client::try_from(admin) })
                .unwrap(),
            kubeconfig: path("kubeconfig").into(),
            storage: RUNTIME
                .block_on(etcd_client::Client::connect([ETCD_URL], None))
                .unwrap()
                .kv_client(),
            _processes: [api_server, etcd],
            folder,
        }
    }

    /// Writes objects whole, with their UIDs, status and managed fields, to where the API server
    /// keeps them.
    pub fn store(&self, objects: impl IntoIterator<Item = Value>) {
        let put = |mut object: Value| async move {
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .remove("resourceVersion");
            let text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
            let group = text("/apiVersion")
                .split_once('/')
                .map(|(group, _)| format!("{group}/"))
                .unwrap_or_default();
            let kind = text("/kind").to_lowercase();
            let namespace = text("/metadata/namespace");
            let key = format!(
                "/registry/{group}{kind}s/{namespace}/{}",
                text("/metadata/name")
            );
            self.storage
                .clone()
                .put(key, object.to_string(), None)
                .await
                .unwrap();
        };
        RUNTIME.block_on(stream::iter(objects).for_each_concurrent(32, put));
    }

    /// Waits until the API server has taken in what was stored, of the kinds that it is slowest
    /// with.
    pub fn catch_up(&self) {
        let found = RUNTIME
            .block_on(self.storage.clone().get("/", None))
            .unwrap();
        let query = format!(
            "labelSelector=none&resourceVersion={}",
            found.header().unwrap().revision()
        );
        for kind in [
            "/api/v1/secrets",
            "/apis/cluster.x-k8s.io/v1beta2/machines",
            "/apis/bootstrap.cluster.x-k8s.io/v1beta1/etcdadmconfigs",
            "/apis/etcdcluster.cluster.x-k8s.io/v1beta1/etcdadmclusters",
        ] {
            wait_for("the API server's cache is current", || {
                kubectl(&["get", "--raw", &format!("{kind}?{query}")], "").ok()
            });
        }
    }

    pub fn start_manager(&self) -> Process {
        self.free_lease();
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig.display());
        // 1,024 open files is what containerd and systemd start a program with. The lab's manager
        // has the usual ports.
        let command = "prlimit --nofile=1024: quorate manager --leader-elect --health-addr=127.0.0.1:17440 \
                       --metrics-addr";
        let more = std::env::var("MANAGER_FLAGS").unwrap_or_default();
        let command = command
            .split(' ')
            .chain([METRICS, &kubeconfig])
            .chain(more.split_whitespace());
        Process::start("quorate", &command.collect::<Vec<_>>())
    }

    /// Deletes the Lease, which spares a new manager the wait for one that was killed.
    fn free_lease(&self) {
        kubectl(
            &[
                "delete",
                "lease",
                "quorate-manager",
                "-n",
                "quorate-system",
                "--ignore-not-found",
            ],
            "",
        )
        .unwrap();
    }

    /// Returns a reader of the manager's requests from now on.
    pub fn audit(&self) -> Audit {
        let mut audit = Audit {
            log: BufReader::new(File::open(self.folder.path().join("audit.log")).unwrap()),
            line: String::new(),
        };
        audit.requests();
        audit
    }
}

pub struct Audit {
    log: BufReader<File>,
    /// The last line that was read, which may be only half written.
    line: String,
}

#[derive(Default)]
pub struct Requests {
    pub reads: usize,
    pub writes: Vec<String>,
}

impl Audit {
    /// Returns the requests since the last call, except for watches and for the Lease.
    pub fn requests(&mut self) -> Requests {
        let mut requests = Requests::default();
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let event: Value = serde_json::from_str(&std::mem::take(&mut self.line)).unwrap();
            match event["verb"].as_str().unwrap() {
                _ if event["objectRef"]["resource"] == "leases" => {}
                "get" | "list" => requests.reads += 1,
                verb => requests
                    .writes
                    .push(format!("{verb} {}", event["requestURI"])),
            }
        }
        requests
    }
}

/// Returns the manager's metrics, as Prometheus would read them.
pub fn scrape() -> String {
    let address = format!("http://{METRICS}/metrics");
    run("curl", &["--silent", "--fail", "--noproxy", "*", &address])
}

fn api_url() -> String {
    format!("https://127.0.0.1:{API_PORT}")
}

pub fn kubectl(arguments: &[&str], input: &str) -> Result<String, String> {
    try_run(
        "kubectl",
        &[&["--server", &api_url()], arguments].concat(),
        input,
    )
}

/// Returns one of the lab's CRDs, with no conversion webhook.
fn crd_without_webhook(name: &str) -> Value {
    let mut crd: Value =
        serde_json::from_str(&run("kubectl", &["get", "crd", name, "-ojson"])).unwrap();
    crd["metadata"] = json!({"name": name, "labels": crd["metadata"]["labels"]});
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    crd
}

/// Installs Quorate's CRDs and rights as they are shipped, and the others' CRDs as the lab has
/// them, less their webhooks.
fn install() {
    let namespace = |number| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}});
    let items: Vec<_> = CRDS
        .into_iter()
        .map(crd_without_webhook)
        .chain((0..NAMESPACES).map(namespace))
        .collect();
    kubectl(
        &["create", "-f-"],
        &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )
    .unwrap();
    for folder in ["crd", "rbac"] {
        kubectl(
            &[
                "create",
                "-k",
                &format!("{}/config/{folder}", env!("CARGO_MANIFEST_DIR")),
            ],
            "",
        )
        .unwrap();
    }
    kubectl(
        &[
            "wait",
            "--for=condition=Established",
            "--timeout=10m",
            "crd",
            "--all",
        ],
        "",
    )
    .unwrap();
}
