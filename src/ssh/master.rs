//! OpenSSH's control master, which holds one login open.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use openssh::Session;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{Login, SshDestination, SshError};

pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
pub const MAX_OUTPUT: u64 = 4 << 20;

const OPTIONS: &str = "StrictHostKeyChecking=yes UserKnownHostsFile=known_hosts GlobalKnownHostsFile=/dev/null HostKeyAlias=host \
    UpdateHostKeys=no IdentitiesOnly=yes IdentityAgent=none NumberOfPasswordPrompts=1 ConnectTimeout=10 ServerAliveInterval=5 \
    ServerAliveCountMax=3 LogLevel=ERROR";
/// The command that holds the master connection open. It ends when its standard input does, and the
/// connection with it, even if the manager is killed.
const HOLD_OPEN: &str = r#"echo "quorate $SSH_CONNECTION"; exec cat"#;
/// A bastion may run no command, so a local shell ends ssh when its standard input ends.
const SUPERVISE: &str = r#"ssh "$@" </dev/null & exec >/dev/null; cat; kill $!; wait"#;
const GREET_LOCALLY: [&str; 2] = [
    "-oPermitLocalCommand=yes",
    "-oLocalCommand=echo quorate open",
];

#[derive(Clone, Copy)]
pub enum Purpose {
    Commands,
    Forwarding,
}

/// The master is our own child, because the openssh crate cannot give a password and its master would
/// outlive the manager.
pub struct Master {
    pub session: Session,
    /// For commands, the host's `SSH_CONNECTION`.
    pub greeting: String,
    pub folder: TempDir,
    _process: Child,
}

impl Master {
    /// Logs in to a host that has one of the pinned `keys`.
    pub async fn start(login: &Login, keys: &[String], purpose: Purpose) -> Result<Self, SshError> {
        let folder = write_credentials(login, keys)?;
        let mut process = spawn(login, folder.path(), purpose)?;
        let greeting = timeout(LOGIN_TIMEOUT, greeting(&mut process))
            .await
            .map_err(|_| SshError::Silent(login.destination.to_string()))?;
        fs::remove_file(folder.path().join("key"))?;
        fs::remove_file(folder.path().join("answer"))?;
        let Some(greeting) = greeting else {
            let log = fs::read(folder.path().join("log"))?;
            return Err(diagnose(&String::from_utf8_lossy(&log), login));
        };
        Ok(Self {
            session: Session::resume_mux(folder.path().join("socket").into(), None),
            greeting,
            folder,
            _process: process,
        })
    }
}

/// Returns a private temporary directory with the files that ssh logs in with.
fn write_credentials(login: &Login, host_keys: &[String]) -> io::Result<TempDir> {
    let folder = TempDir::new()?;
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700))?;
    let write = |name: &str, mode: u32, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(mode))
    };
    let known_hosts: String = host_keys
        .iter()
        .map(|key| format!("host {key}\n"))
        .collect();
    let answer = if login.key.is_some() {
        &login.passphrase
    } else {
        &login.password
    };
    write("known_hosts", 0o600, &known_hosts)?;
    write("key", 0o600, login.key.as_deref().unwrap_or_default())?;
    write("answer", 0o600, answer.as_deref().unwrap_or_default())?;
    write("ask", 0o700, "#!/bin/sh\nexec cat answer\n")?;
    Ok(folder)
}

/// Starts the ssh master process in the directory of `write_credentials`.
fn spawn(login: &Login, folder: &Path, purpose: Purpose) -> io::Result<Child> {
    let SshDestination {
        address,
        port,
        user,
    } = &login.destination;
    let mut ssh = match purpose {
        Purpose::Commands => Command::new("ssh"),
        Purpose::Forwarding => {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", SUPERVISE, "sh", "-N"])
                .args(GREET_LOCALLY);
            shell
        }
    };
    ssh.current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    ssh.env("SSH_ASKPASS", folder.join("ask"))
        .env("SSH_ASKPASS_REQUIRE", "force");
    ssh.args(["-F", "/dev/null", "-T", "-M", "-S", "socket"])
        .args(OPTIONS.split(' ').map(|option| format!("-o{option}")));
    if login.key.is_some() {
        ssh.args(["-oPreferredAuthentications=publickey", "-i", "key"]);
    } else {
        ssh.arg("-oPreferredAuthentications=password,keyboard-interactive");
    }
    ssh.args(["-p", &port.to_string(), "-l", user, "--", address]);
    match purpose {
        Purpose::Commands => ssh.arg(HOLD_OPEN).kill_on_drop(true),
        // ssh runs its local command with the user's shell, which a service's account may not have.
        Purpose::Forwarding => ssh.env("SHELL", "/bin/sh"),
    };
    let log = fs::File::create(folder.join("log"))?;
    ssh.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
}

/// Returns the `SSH_CONNECTION` that the master's command prints, or `None` if ssh ends first. A
/// login shell may print other lines before it.
async fn greeting(master: &mut Child) -> Option<String> {
    let mut lines = BufReader::new(master.stdout.as_mut()?.take(MAX_OUTPUT)).split(b'\n');
    while let Some(line) = lines.next_segment().await.ok()? {
        if let Some((_, ends)) = String::from_utf8_lossy(&line).split_once("quorate ") {
            return Some(ends.into());
        }
    }
    None
}

/// Finds the cause of a failed login in ssh's log, since ssh exits with 255 for every failure.
fn diagnose(log: &str, login: &Login) -> SshError {
    let says = |texts: &[&str]| texts.iter().any(|text| log.contains(text));
    if says(&["Host key verification failed"]) {
        return SshError::KeyChanged;
    }
    if says(&["Load key"]) {
        return SshError::PrivateKey;
    }
    if says(&["Permission denied", "Too many authentication failures"]) {
        let credential = if login.key.is_some() {
            "key or passphrase"
        } else {
            "password"
        };
        return SshError::Denied(login.destination.user.clone(), credential);
    }
    if says(&["ssh: connect to host", "timed out"]) {
        return SshError::Silent(login.destination.to_string());
    }
    SshError::Failed(login.scrubber("").tail(log, 1))
}
