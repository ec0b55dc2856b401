//! What the lab's tests and the benchmark share: a namespace to work in, driven the way a user
//! would.

mod kubernetes;
mod namespace;
mod stores;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

#[allow(
    unused_imports,
    reason = "not every benchmark has control-plane Machines"
)]
pub use kubernetes::*;
pub use namespace::*;
#[allow(unused_imports, reason = "not every benchmark takes snapshots")]
pub use stores::*;
use tokio::runtime::Runtime;

/// The longest that a wait may take before its test fails. The limit is no target: it only ends a
/// hang.
const WAIT_TIMEOUT: Duration = Duration::from_secs(600);

/// The runtime on which the synchronous tests run their requests.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Returns the path in one of the environment variables that the lab sets.
pub fn lab_path(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .expect("this needs the lab: use `make test`, `make e2e` or `make bench`")
        .into()
}

/// Runs a program with `input` on its standard input. Returns its output or, if it fails, its
/// output and its errors.
pub fn try_run(program: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .unwrap_or_else(|error| panic!("{program}: {error}"));
    // A program that fails early may not read its input, and its own message is the better one.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let out = String::from_utf8_lossy(&output.stdout)
        .trim_end()
        .to_string();
    let error = String::from_utf8_lossy(&output.stderr)
        .trim_end()
        .to_string();
    if output.status.success() {
        Ok(out)
    } else {
        Err(format!("{out}{error}"))
    }
}

/// Runs etcdctl with the files of a CA, a client certificate and its key.
pub fn try_etcdctl_at(
    endpoints: &str,
    [ca, certificate, key]: [&str; 3],
    arguments: &[&str],
    input: &str,
) -> Result<String, String> {
    let options = [
        "--endpoints",
        endpoints,
        "--cacert",
        ca,
        "--cert",
        certificate,
        "--key",
        key,
    ];
    try_run("etcdctl", &[&options, arguments].concat(), input)
}

/// Runs a program and returns its output. Fails the test if the program fails.
#[track_caller]
pub fn run(program: &str, arguments: &[&str]) -> String {
    match try_run(program, arguments, "") {
        Ok(output) => output,
        Err(error) => panic!("{program} {arguments:?} failed: {error}"),
    }
}

/// Polls until `check` is true. `what` describes that state for the message of a timeout.
#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// Polls until `check` returns a value. `what` describes that state for the message of a timeout.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let checking = Instant::now();
        if let Some(found) = check() {
            return found;
        }
        assert!(
            start.elapsed() < WAIT_TIMEOUT,
            "gave up waiting until {what}"
        );
        // On a busy machine, frequent checks would starve what they wait for.
        std::thread::sleep(
            (checking.elapsed() * 5).clamp(Duration::from_millis(100), Duration::from_millis(700)),
        );
    }
}

/// Returns the write requests that Quorate has made, from the API server's audit log.
pub fn audited_writes() -> Vec<serde_json::Value> {
    let log =
        std::fs::read_to_string(lab_path("QUORATE_LAB_STATE").join("logs/audit.log")).unwrap();
    // The last line may be only half written.
    log.lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// Returns the write requests that Quorate has made in one namespace.
pub fn audited_writes_in(namespace: &str) -> Vec<serde_json::Value> {
    let mut writes = audited_writes();
    writes.retain(|write| write["objectRef"]["namespace"] == namespace);
    writes
}

/// Returns all that the lab's manager has logged.
pub fn manager_log() -> String {
    std::fs::read_to_string(lab_path("QUORATE_LAB_STATE").join("logs/quorate.log")).unwrap()
}
