//! An SSH connection to one host.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use openssh::Session;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{Login, Scrubber, SshDestination, SshError, host_keys};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_OUTPUT: u64 = 4 << 20;

const OPTIONS: &str = "StrictHostKeyChecking=yes UserKnownHostsFile=known_hosts GlobalKnownHostsFile=/dev/null HostKeyAlias=host \
    UpdateHostKeys=no IdentitiesOnly=yes IdentityAgent=none NumberOfPasswordPrompts=1 ConnectTimeout=10 ServerAliveInterval=5 \
    ServerAliveCountMax=3 LogLevel=ERROR";
/// The command that holds the master connection open. It ends when its standard input does, and the
/// connection with it, even if the manager is killed.
const HOLD_OPEN: &str = r#"echo "quorate $SSH_CONNECTION"; exec cat"#;
/// The command that runs a script from standard input. A sudo that needs no password leaves the
/// password's line unread, so everything up to a marker line is dropped.
const RUN_AFTER_MARKER: &str =
    r#"while IFS= read -r line && [ "$line" != "quorate begins" ]; do :; done; exec bash -s"#;

/// Returns the strongest key that a host presents. No credentials are sent.
pub async fn scan(destination: &SshDestination) -> Result<String, SshError> {
    let mut scan = Command::new("ssh-keyscan");
    scan.args([
        "-T",
        "10",
        "-t",
        "ed25519,ecdsa,rsa",
        "-p",
        &destination.port.to_string(),
        "--",
        &destination.address,
    ]);
    let output = timeout(
        LOGIN_TIMEOUT,
        scan.stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await;
    let silent = || SshError::Silent(destination.to_string());
    let keys = host_keys(&String::from_utf8_lossy(
        &output.map_err(|_| silent())??.stdout,
    ))
    .unwrap_or_default();
    keys.into_iter()
        .min_by_key(|key| (!key.starts_with("ssh-ed25519"), key.starts_with("ssh-rsa")))
        .ok_or_else(silent)
}

pub struct Connection {
    login: Login,
    session: Session,
    /// The host's IP address on this connection, as the host sees it.
    pub address: Option<String>,
    /// The ssh master process and its directory. The master is our own child, because the openssh
    /// crate cannot give a password and its master would outlive the manager.
    _master: (Child, TempDir),
}

impl Connection {
    /// Logs in to a host that has one of the pinned `keys`, and checks that the user can act as
    /// root.
    pub async fn open(login: &Login, keys: &[String]) -> Result<Self, SshError> {
        let folder = write_credentials(login, keys)?;
        let mut master = spawn_master(login, folder.path())?;

        let greeting = timeout(LOGIN_TIMEOUT, greeting(&mut master))
            .await
            .map_err(|_| SshError::Silent(login.destination.to_string()))?;
        fs::remove_file(folder.path().join("key"))?;
        fs::remove_file(folder.path().join("answer"))?;
        let Some(greeting) = greeting else {
            return Err(diagnose(
                &String::from_utf8_lossy(&fs::read(folder.path().join("log"))?),
                login,
            ));
        };
        let session = Session::resume_mux(folder.path().join("socket").into(), None);
        let address = greeting.split(' ').nth(2).map(String::from);
        let connection = Self {
            login: login.clone(),
            session,
            address,
            _master: (master, folder),
        };
        // With a wrong password, sudo would go on to try the first lines of a script.
        let user = &login.destination.user;
        if user != "root"
            && connection
                .call(&["true"], "", LOGIN_TIMEOUT)
                .await?
                .is_err()
        {
            return Err(SshError::Sudo(user.clone()));
        }
        Ok(connection)
    }

    /// Runs a bash script as root, and returns its output. The script travels on standard input, so
    /// its last line should close standard input.
    pub async fn run(&self, script: &str, limit: Duration) -> Result<String, SshError> {
        let result = self
            .call(
                &["bash", "-c", RUN_AFTER_MARKER],
                &format!("quorate begins\n{script}\n"),
                limit,
            )
            .await?;
        result.map_err(|errors| {
            SshError::Script(
                Scrubber::new(&self.login, "")
                    .tail(&errors, 3)
                    .replace('\n', " "),
            )
        })
    }

    /// Runs a command as root. The inner result is the command's standard output if it succeeds,
    /// and its standard error if it fails.
    async fn call(
        &self,
        words: &[&str],
        input: &str,
        limit: Duration,
    ) -> Result<Result<String, String>, SshError> {
        let mut stdin_text = String::new();
        let prefix: &[&str] = if self.login.destination.user == "root" {
            &["env"]
        } else if let Some(password) = &self.login.sudo_password {
            stdin_text = format!("{password}\n");
            &["sudo", "-k", "-S", "-p", "", "--"]
        } else {
            &["sudo", "-n", "--"]
        };
        stdin_text.push_str(input);
        let mut command = self.session.command(prefix[0]);
        command.args(&prefix[1..]).args(words);
        command
            .stdin(openssh::Stdio::piped())
            .stdout(openssh::Stdio::piped())
            .stderr(openssh::Stdio::piped());
        let call = async {
            let mut child = command.spawn().await?;
            let stdin = child.stdin().take();
            let stdout = child.stdout().take();
            let stderr = child.stderr().take();
            // A command that fails early does not read its input, and its own error is the more
            // useful one.
            let feed = async move { stdin?.write_all(stdin_text.as_bytes()).await.ok() };
            let (_, output, errors) = tokio::join!(feed, read_text(stdout), read_text(stderr));
            Ok(if child.wait().await?.success() {
                Ok(output)
            } else {
                Err(errors)
            })
        };
        match timeout(limit, call)
            .await
            .map_err(|_| SshError::Slow(limit.as_secs()))?
        {
            Err(openssh::Error::Remote(_)) => Ok(Err("the host lacks bash or sudo".into())),
            result => result.map_err(|_| SshError::Failed("the connection was lost".into())),
        }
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
fn spawn_master(login: &Login, folder: &Path) -> io::Result<Child> {
    let SshDestination {
        address,
        port,
        user,
    } = &login.destination;
    let mut ssh = Command::new("ssh");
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
    ssh.args([
        "-p",
        &port.to_string(),
        "-l",
        user,
        "--",
        address,
        HOLD_OPEN,
    ])
    .kill_on_drop(true);
    let log = fs::File::create(folder.join("log"))?;
    ssh.stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
}

/// Reads at most `MAX_OUTPUT` bytes of a stream as text.
async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(MAX_OUTPUT).read_to_end(&mut bytes).await.ok();
    }
    String::from_utf8_lossy(&bytes).into()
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
    SshError::Failed(Scrubber::new(login, "").tail(log, 1))
}
