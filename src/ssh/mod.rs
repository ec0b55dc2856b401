//! Runs scripts on other hosts as root, and connects through bastions. OpenSSH implements the
//! protocol, and nothing is sent to a host whose key is not pinned.

#[cfg(feature = "program")]
mod connection;
#[cfg(feature = "program")]
mod forwarder;
mod login;
#[cfg(feature = "program")]
mod master;

#[cfg(feature = "program")]
pub use connection::{Connection, scan};
#[cfg(feature = "program")]
pub use forwarder::Forwarder;
pub use login::{Login, SshDestination, host_keys};

/// A failure to log in or to run a script. The message is stable while the cause is, and quotes no
/// secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SshError {
    #[error("{0:?} is not an IP address or a host name; give the user and the port apart")]
    Address(String),
    #[error("{0:?} is not a user's name")]
    User(String),
    #[error(
        "the host key is no line such as `ssh-ed25519 AAAA…`, which ssh-keyscan prints; a fingerprint will not do"
    )]
    HostKey,
    #[error("Secret {0} does not exist")]
    NoSecret(String),
    #[error("Secret {0} has neither ssh-privatekey nor password")]
    NoCredentials(String),
    #[error("a password in Secret {0} has more than one line")]
    Password(String),
    #[error("ssh-privatekey is no private key that ssh can read")]
    PrivateKey,
    #[error("no SSH server answers at {0}")]
    Silent(String),
    #[error("ssh failed: {0}")]
    Failed(String),
    #[error("the host's key is not the pinned one")]
    KeyChanged,
    #[error("the host has refused the {1} of {0}")]
    Denied(String, &'static str),
    #[error(
        "sudo has refused {0}: the password is missing or wrong, or the user may not run everything"
    )]
    Sudo(String),
    #[error("the host has not finished in {0} s")]
    Slow(u64),
    #[error("a command on the host has failed: {0}")]
    Script(String),
    #[error(
        "could not run OpenSSH's client, which needs to be on PATH and a folder for temporary files: {0}"
    )]
    Local(String),
}

impl From<std::io::Error> for SshError {
    fn from(error: std::io::Error) -> Self {
        Self::Local(error.to_string())
    }
}

/// Returns lines of shell that set these variables. The lines travel on standard input, so they may
/// hold secrets.
pub fn variables(pairs: &[(&str, &str)]) -> String {
    pairs
        .iter()
        .map(|(name, value)| {
            format!(
                "{name}='{}'\n",
                value.replace('\0', "").replace('\'', r"'\''")
            )
        })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_reaches_the_shell_as_text() {
        let value = "a'b \"$(false)\" `false` \\\n'";
        let script = format!(
            "{}printf %s \"$text\"",
            super::variables(&[("text", value)])
        );
        assert_eq!(
            std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap()
                .stdout,
            value.as_bytes()
        );
    }
}
