//! An SSH connection to one host.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::master::{LOGIN_TIMEOUT, MAX_OUTPUT, Master, Purpose};
use super::{Login, SshDestination, SshError, host_keys};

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
    master: Master,
    /// The host's IP address on this connection, as the host sees it.
    pub address: Option<String>,
}

impl Connection {
    /// Logs in to a host that has one of the pinned `keys`, and checks that the user can act as
    /// root.
    pub async fn open(login: &Login, keys: &[String]) -> Result<Self, SshError> {
        let master = Master::start(login, keys, Purpose::Commands).await?;
        let connection = Self {
            login: login.clone(),
            address: master.greeting.split(' ').nth(2).map(String::from),
            master,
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
            SshError::Script(self.login.scrubber("").tail(&errors, 3).replace('\n', " "))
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
        let mut command = self.master.session.command(prefix[0]);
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

/// Reads at most `MAX_OUTPUT` bytes of a stream as text.
async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(MAX_OUTPUT).read_to_end(&mut bytes).await.ok();
    }
    String::from_utf8_lossy(&bytes).into()
}
