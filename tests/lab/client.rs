//! Users of an etcd cluster: a client that writes all the time, and a real API server.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Certificate, Client, ConnectOptions, Identity, TlsOptions,
};

use crate::support::{RUNTIME, StopOnDrop, TestNamespace, run, try_run, wait_for};

/// `client_files` are the paths of the CA, the client certificate and the client key.
pub fn connect_options(client_files: &[String; 3]) -> ConnectOptions {
    let [ca, certificate, key] = client_files
        .each_ref()
        .map(|path| std::fs::read(path).unwrap());
    let tls = TlsOptions::new()
        .ca_certificate(Certificate::from_pem(ca))
        .identity(Identity::from_pem(certificate, key));
    ConnectOptions::new()
        .with_tls(tls)
        .with_timeout(Duration::from_secs(2))
}

/// Raises an alarm that names a member, which etcdctl cannot do.
pub fn activate_alarm(
    client_url: &str,
    client_files: &[String; 3],
    alarm: AlarmType,
    member_id: u64,
) {
    let mut options = AlarmOptions::new();
    options.with_member(member_id);
    let raised = alarm_request(
        client_url,
        client_files,
        AlarmAction::Activate,
        alarm,
        Some(options),
    );
    assert_eq!(raised, [alarm]);
}

/// Returns the alarms in force.
pub fn alarms(client_url: &str, client_files: &[String; 3]) -> Vec<AlarmType> {
    alarm_request(
        client_url,
        client_files,
        AlarmAction::Get,
        AlarmType::None,
        None,
    )
}

fn alarm_request(
    client_url: &str,
    client_files: &[String; 3],
    action: AlarmAction,
    alarm: AlarmType,
    options: Option<AlarmOptions>,
) -> Vec<AlarmType> {
    RUNTIME.block_on(async {
        let mut client = Client::connect([client_url], Some(connect_options(client_files)))
            .await
            .unwrap();
        let answer = client.alarm(action, alarm, options).await.unwrap();
        answer
            .alarms()
            .iter()
            .map(|raised| raised.alarm())
            .collect()
    })
}

/// Runs `changes` under constant writes, then checks that every member has every write that was
/// acknowledged, and that their hashes agree.
pub fn while_writing(namespace: &TestNamespace, changes: impl FnOnce()) {
    let options = connect_options(&namespace.client_files());
    let stop = AtomicBool::new(false);
    let namespace_name = namespace.name.as_str();
    let (acknowledged, failed) = std::thread::scope(|scope| {
        let writer = scope.spawn(|| write(namespace_name, &options, &stop));
        let guard = StopOnDrop(&stop);
        changes();
        drop(guard);
        writer.join().unwrap()
    });
    println!(
        "{} writes were acknowledged and {failed} failed",
        acknowledged.len()
    );
    assert!(acknowledged.len() > 100, "too few writes to show anything");

    for member in namespace.etcd_members() {
        let script = "/opt/bin/etcdctl.sh get --prefix --keys-only written/";
        let held = namespace.exec(member["machine"].as_str().unwrap(), script);
        let held: BTreeSet<_> = held.lines().collect();
        let lost: Vec<_> = acknowledged
            .iter()
            .filter(|key| !held.contains(key.as_str()))
            .collect();
        assert!(lost.is_empty(), "{} lacks {lost:?}", member["machine"]);
    }
    wait_for("the members' hashes agree", || {
        let hashes: serde_json::Value = namespace
            .try_etcdctl(&["endpoint", "hashkv", "-w", "json"], "")
            .ok()?
            .parse()
            .ok()?;
        let hashes: Vec<_> = hashes
            .as_array()?
            .iter()
            .map(|answer| answer["HashKV"]["hash"].as_u64().unwrap())
            .collect();
        (hashes.len() == namespace.etcd_members().len()
            && hashes.iter().all(|hash| *hash == hashes[0]))
        .then_some(())
    });
}

/// Writes keys until `stop` is set, and looks the published endpoints up again whenever a write
/// fails. Returns the acknowledged keys and the number of failures.
fn write(namespace: &str, options: &ConnectOptions, stop: &AtomicBool) -> (Vec<String>, usize) {
    let mut acknowledged = Vec::new();
    let mut failed = 0;
    while !stop.load(Ordering::Relaxed) {
        let endpoints = run(
            "kubectl",
            &[
                "get",
                "-n",
                namespace,
                "etcdadmclusters",
                "-o",
                "jsonpath={..status.endpoints}",
            ],
        );
        RUNTIME.block_on(async {
            let mut client = Client::connect(
                endpoints.split(',').collect::<Vec<_>>(),
                Some(options.clone()),
            )
            .await
            .unwrap();
            while !stop.load(Ordering::Relaxed) {
                let key = format!("written/{}", acknowledged.len() + failed);
                if client.put(key.as_str(), "value", None).await.is_err() {
                    failed += 1;
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    break;
                }
                acknowledged.push(key);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
    }
    (acknowledged, failed)
}

/// A child process that is killed when this value is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap_or_else(|error| panic!("{command:?}: {error}")),
        )
    }

    pub fn kill(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Returns an address on loopback that was free a moment ago.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

/// A kube-apiserver that belongs to one test.
pub struct ApiServer {
    pub process: Process,
    command: Command,
    kubeconfig: String,
}

impl ApiServer {
    /// Starts an API server on the published endpoints and client Secret.
    pub fn start(namespace: &TestNamespace) -> Self {
        let [ca, certificate, key] = namespace.client_files();
        let endpoints = namespace.etcd_status()["endpoints"].take();
        let servers = endpoints.as_str().unwrap().into();
        Self::with(
            namespace,
            &[
                ("etcd-servers", servers),
                ("etcd-cafile", ca),
                ("etcd-certfile", certificate),
                ("etcd-keyfile", key),
            ],
        )
    }

    /// Starts an API server with these further flags, and waits until it is ready.
    pub fn with(namespace: &TestNamespace, more: &[(&str, String)]) -> Self {
        let port = free_address().port();
        let signer = namespace.file("service-account.key", &run("openssl", &["genrsa", "2048"]));
        let token = run("openssl", &["rand", "-hex", "16"]);
        let flags = [
            ("bind-address", "127.0.0.1".into()),
            ("advertise-address", "10.77.0.1".into()),
            ("secure-port", port.to_string()),
            ("cert-dir", namespace.folder.path().display().to_string()),
            (
                "token-auth-file",
                namespace.file("tokens.csv", &format!("{token},admin,admin,system:masters")),
            ),
            ("service-account-issuer", "test".into()),
            ("service-account-key-file", signer.clone()),
            ("service-account-signing-key-file", signer),
        ];
        let mut command = Command::new("kube-apiserver");
        command.args(
            flags
                .iter()
                .chain(more)
                .map(|(name, value)| format!("--{name}={value}")),
        );
        let kubeconfig = serde_json::json!({
            "clusters": [{"name": "it", "cluster": {"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true}}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        let kubeconfig = namespace.file("kubeconfig", &kubeconfig.to_string());
        let server = Self {
            process: Process::start(&mut command),
            command,
            kubeconfig,
        };
        server.wait();
        server
    }

    /// Starts the API server again after it was killed, and waits until it is ready.
    pub fn start_again(&mut self) {
        self.process = Process::start(&mut self.command);
        self.wait();
    }

    fn wait(&self) {
        wait_for("the API server is ready", || {
            self.kubectl(&["get", "--raw", "/readyz"]).ok()
        });
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        try_run(
            "kubectl",
            &[&["--kubeconfig", &self.kubeconfig], arguments].concat(),
            "",
        )
    }
}
