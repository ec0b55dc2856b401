//! The target and the credentials of an SSH login. No I/O.

use std::fmt;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;

use super::SshError;
use crate::api::network::is_host_name;
use crate::api::pool::PoolHostSpec;
use crate::objects;
use crate::scrub::Scrubber;

/// The address, port and user of a login, validated so that ssh cannot take any part for an option.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct SshDestination {
    pub address: String,
    pub port: u16,
    pub user: String,
}

impl SshDestination {
    pub fn new(address: &str, port: Option<u16>, user: Option<&str>) -> Result<Self, SshError> {
        let bare = address
            .trim()
            .trim_matches(['[', ']'])
            .trim_end_matches('.');
        // A name needs a letter, because the resolver would read 10.0.0.010 as octal, and 10.1 as
        // 10.0.0.1.
        let is_name = is_host_name(bare)
            && bare.starts_with(char::is_alphanumeric)
            && bare.contains(char::is_alphabetic);
        let address = match bare.parse::<IpAddr>() {
            Ok(ip) => ip.to_string(),
            Err(_) if is_name => bare.to_lowercase(),
            Err(_) => return Err(SshError::Address(address.into())),
        };
        let user = user
            .map(str::trim)
            .filter(|user| !user.is_empty())
            .unwrap_or("root");
        if user.starts_with('-')
            || !user
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
        {
            return Err(SshError::User(user.into()));
        }
        Ok(Self {
            address,
            port: port.unwrap_or(22),
            user: user.into(),
        })
    }

    pub fn of(host: &PoolHostSpec) -> Result<Self, SshError> {
        Self::new(
            &host.address,
            host.port.and_then(|port| port.try_into().ok()),
            host.user.as_deref(),
        )
    }
}

impl fmt::Display for SshDestination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.address, self.port)
    }
}

/// A target with its credentials. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Hash)]
pub struct Login {
    pub destination: SshDestination,
    pub(super) key: Option<String>,
    pub(super) passphrase: Option<String>,
    pub(super) password: Option<String>,
    pub(super) sudo_password: Option<String>,
}

impl Login {
    /// Reads the credentials from the Secret called `name`.
    pub fn new(
        destination: SshDestination,
        name: &str,
        secret: Option<&Secret>,
    ) -> Result<Self, SshError> {
        let secret = secret.ok_or_else(|| SshError::NoSecret(name.into()))?;
        // A password may well start or end with a space.
        let line = |key| match objects::text(secret, key).trim_end_matches(['\r', '\n']) {
            text if text.contains(['\r', '\n']) => Err(SshError::Password(name.into())),
            "" => Ok(None),
            text => Ok(Some(text.to_string())),
        };
        let key: String = objects::text(secret, "ssh-privatekey")
            .trim()
            .lines()
            .flat_map(|line| [line.trim(), "\n"])
            .collect();
        let key = if key.is_empty() { None } else { Some(key) };
        let password = line("password")?;
        if key.is_none() && password.is_none() {
            return Err(SshError::NoCredentials(name.into()));
        }
        let sudo_password = line("sudoPassword")?.or(password.clone());
        Ok(Self {
            destination,
            key,
            passphrase: line("passphrase")?,
            password,
            sudo_password,
        })
    }

    /// Returns a scrubber that also removes the passwords and the passphrase. `data` is what the host
    /// was given.
    pub fn scrubber(&self, data: &str) -> Scrubber {
        let secrets = [&self.passphrase, &self.password, &self.sudo_password];
        Scrubber::new(secrets.into_iter().flatten().cloned(), data)
    }
}

/// Parses the lines of a `.pub` file, of `known_hosts` or of ssh-keyscan, and returns each key as
/// `TYPE BASE64`.
pub fn host_keys(text: &str) -> Result<Vec<String>, SshError> {
    let mut keys = Vec::new();
    for line in text.lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        keys.push(parse_host_key(line).ok_or(SshError::HostKey)?);
    }
    if keys.is_empty() {
        return Err(SshError::HostKey);
    }
    Ok(keys)
}

fn parse_host_key(line: &str) -> Option<String> {
    // A line with a marker, such as `@revoked`, does not give a host's own key.
    if line.starts_with('@') {
        return None;
    }
    let words: Vec<_> = line.split_whitespace().collect();
    let pair = words
        .windows(2)
        .find(|pair| is_key_of_type(pair[1], pair[0]))?;
    Some(pair.join(" "))
}

/// Returns whether `base64` is a key of this type. A key begins with four bytes for the length of
/// its type, and then the type.
fn is_key_of_type(base64: &str, key_type: &str) -> bool {
    let Ok(key) = BASE64_STANDARD.decode(base64) else {
        return false;
    };
    key.get(4..)
        .is_some_and(|rest| rest.starts_with(key_type.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

    #[test]
    fn a_host_key_is_taken_from_any_of_the_usual_lines() {
        for text in [
            KEY.into(),
            format!(" {KEY} root@a\r\n"),
            format!("# a:22 SSH-2.0\n[a]:2222,b {KEY}\n\n"),
        ] {
            assert_eq!(host_keys(&text).unwrap(), [KEY]);
        }
        for text in [
            "".into(),
            "SHA256:AAAA".into(),
            KEY.replace("ed25519", "rsa"),
            format!("@revoked a {KEY}"),
        ] {
            assert_eq!(host_keys(&text), Err(SshError::HostKey), "{text}");
        }
    }

    #[test]
    fn nothing_can_become_an_option_or_another_address() {
        assert_eq!(
            SshDestination::new(" [FD00::0:1]\n", None, Some(""))
                .unwrap()
                .to_string(),
            "fd00::1 port 22"
        );
        assert_eq!(
            SshDestination::new("Rack-1.example.", Some(2), None)
                .unwrap()
                .address,
            "rack-1.example"
        );
        for address in [
            "-oProxyCommand=x",
            "a b",
            "root@a",
            "a:22",
            "10.0.0.010",
            "10.1",
            "",
        ] {
            assert!(
                SshDestination::new(address, None, None).is_err(),
                "{address}"
            );
        }
        assert!(
            SshDestination::new("a", None, Some("-v")).is_err()
                && SshDestination::new("a", None, Some("a;b")).is_err()
        );
    }

    #[test]
    fn a_secret_is_read_as_people_make_it() {
        let login = |data: &[(&str, &str)]| {
            let secret = objects::secret("s".into(), Default::default(), Default::default(), data);
            Login::new(
                SshDestination::new("a", None, None).unwrap(),
                "s",
                Some(&secret),
            )
        };
        let both = login(&[
            ("ssh-privatekey", "-----BEGIN\r\n  x\r\n-----END"),
            ("password", " p \r\n"),
        ])
        .unwrap();
        assert_eq!(
            [both.key.unwrap(), both.sudo_password.unwrap()],
            ["-----BEGIN\nx\n-----END\n", " p "]
        );
        assert_eq!(
            login(&[("password", "\n")]).err(),
            Some(SshError::NoCredentials("s".into()))
        );
        assert_eq!(
            login(&[("password", "a\nb")]).err(),
            Some(SshError::Password("s".into()))
        );
    }
}
