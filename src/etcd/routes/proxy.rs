//! The proxy or SSH bastion through which the manager reaches a Cluster's hosts.

use std::fmt;
use std::net::Ipv6Addr;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::api::network::is_host_name;
use crate::objects;
use crate::ssh::{self, Login, SshDestination, SshError};

/// The longest user name or password. SOCKS5 gives each length in one byte.
const MAX_LOGIN_BYTES: usize = 255;
const SSH_PORT: u16 = 22;
const HOST_KEYS: &str = "known_hosts";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Connect,
    Socks5,
    Ssh,
}

// No `Debug`: it holds a password.
#[derive(Clone, PartialEq)]
pub struct Proxy {
    pub protocol: Protocol,
    /// The proxy's name or address. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    /// The user that an `ssh://` URL names.
    user: Option<String>,
    pub login: Option<ProxyLogin>,
}

#[derive(Clone, PartialEq)]
pub enum ProxyLogin {
    Password {
        user: String,
        password: String,
    },
    Ssh {
        login: Box<Login>,
        host_keys: Vec<String>,
    },
}

/// Why a proxy setting is invalid. No message quotes a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProxyError {
    #[error("must be http://HOST:PORT, socks5://HOST:PORT or ssh://USER@HOST")]
    Form,
    #[error("must not hold a user or a password; those go in a Secret")]
    Login,
    #[error("must not hold a password; that goes in a Secret")]
    Password,
    #[error("must have a value of 1 to {MAX_LOGIN_BYTES} bytes under {0}")]
    Value(&'static str),
    #[error("must have the bastion's host key under {HOST_KEYS}, as ssh-keyscan prints it")]
    HostKey,
    #[error("cannot be used: {0}")]
    Ssh(#[from] SshError),
}

impl Proxy {
    pub fn parse(url: &str) -> Result<Self, ProxyError> {
        let url = url.trim().trim_end_matches('/');
        let (scheme, authority) = url.split_once("://").ok_or(ProxyError::Form)?;
        let protocol = match scheme.to_ascii_lowercase().as_str() {
            "http" => Protocol::Connect,
            "socks5" | "socks5h" => Protocol::Socks5,
            "ssh" => Protocol::Ssh,
            _ => return Err(ProxyError::Form),
        };
        let (user, socket) = match authority.rsplit_once('@') {
            None => (None, authority),
            Some(_) if protocol != Protocol::Ssh => return Err(ProxyError::Login),
            Some((user, _)) if user.contains(':') => return Err(ProxyError::Password),
            Some((user, socket)) => (Some(user.to_string()), socket),
        };
        let (host, port) = match socket.rsplit_once(':') {
            Some((host, port)) if !socket.ends_with(']') => (host, port.parse().unwrap_or(0)),
            _ if protocol == Protocol::Ssh => (socket, SSH_PORT),
            _ => return Err(ProxyError::Form),
        };
        if port == 0 || !is_host(host) {
            return Err(ProxyError::Form);
        }
        Ok(Self {
            protocol,
            host: host.to_ascii_lowercase(),
            port,
            user,
            login: None,
        })
    }

    /// Returns a proxy that takes this user name and password, if any.
    pub fn new(protocol: Protocol, host: &str, port: u16, login: Option<ProxyLogin>) -> Self {
        Self {
            protocol,
            host: host.into(),
            port,
            user: None,
            login,
        }
    }

    /// Adds the credentials in the proxy's Secret.
    pub fn with_login(mut self, secret: &Secret) -> Result<Self, ProxyError> {
        self.login = Some(match self.protocol {
            Protocol::Ssh => self.ssh_login(secret)?,
            Protocol::Connect | Protocol::Socks5 => ProxyLogin::Password {
                user: read_line(secret, "username")?,
                password: read_line(secret, "password")?,
            },
        });
        Ok(self)
    }

    fn ssh_login(&self, secret: &Secret) -> Result<ProxyLogin, ProxyError> {
        let user = self.user.clone();
        let user = user.unwrap_or_else(|| objects::text(secret, "username"));
        let destination = SshDestination::new(&self.host, Some(self.port), Some(&user))?;
        let host_keys = ssh::host_keys(&objects::text(secret, HOST_KEYS));
        Ok(ProxyLogin::Ssh {
            login: Box::new(Login::new(destination, &secret.name_any(), Some(secret))?),
            host_keys: host_keys.map_err(|_| ProxyError::HostKey)?,
        })
    }

    /// Returns the proxy's `host:port`.
    pub fn socket(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

fn is_host(host: &str) -> bool {
    let bracketed = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    match bracketed {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => is_host_name(host.strip_suffix('.').unwrap_or(host)),
    }
}

fn read_line(secret: &Secret, key: &'static str) -> Result<String, ProxyError> {
    let text = objects::text(secret, key);
    let line = text.trim_end_matches(['\r', '\n']);
    if !(1..=MAX_LOGIN_BYTES).contains(&line.len()) {
        return Err(ProxyError::Value(key));
    }
    Ok(line.into())
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.protocol {
            Protocol::Connect => "http",
            Protocol::Socks5 => "socks5",
            Protocol::Ssh => "ssh",
        };
        write!(f, "{scheme}://{}", self.socket())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

    fn login(url: &str, data: &[(&str, &str)]) -> Result<ProxyLogin, ProxyError> {
        let secret = objects::secret("s".into(), Default::default(), Default::default(), data);
        Ok(Proxy::parse(url)?.with_login(&secret)?.login.unwrap())
    }

    #[test]
    fn a_url_is_read_as_people_type_it() {
        let read = |url| Proxy::parse(url).map(|proxy| proxy.to_string());
        for (url, clean) in [
            (
                " HTTP://Proxy.example:3128/\r\n",
                "http://proxy.example:3128",
            ),
            ("socks5h://[fd00::1]:1080", "socks5://[fd00::1]:1080"),
            ("ssh://Ubuntu@bastion", "ssh://bastion:22"),
            ("ssh://[fd00::1]", "ssh://[fd00::1]:22"),
            ("ssh://a@example@bastion:2222/", "ssh://bastion:2222"),
        ] {
            assert_eq!(read(url), Ok(clean.into()));
        }
        assert_eq!(read("http://user:pass@proxy:3128"), Err(ProxyError::Login));
        assert_eq!(read("ssh://user:pass@bastion"), Err(ProxyError::Password));
        for url in [
            "proxy:3128",
            "https://proxy:443",
            "http://proxy",
            "http://proxy:0",
            "http://a b:1",
            "http://::1:80",
            "ssh://bastion:x",
        ] {
            assert_eq!(read(url), Err(ProxyError::Form), "{url}");
        }
    }

    #[test]
    fn a_login_loses_its_line_ends_and_nothing_else() {
        let url = "http://proxy:3128";
        let expected = ProxyLogin::Password {
            user: " a ".into(),
            password: " b ".into(),
        };
        assert!(login(url, &[("username", " a \r\n"), ("password", " b \n")]) == Ok(expected));
        let long = "x".repeat(256);
        assert_eq!(
            login(url, &[("username", &long[1..]), ("password", &long)]).err(),
            Some(ProxyError::Value("password"))
        );
    }

    #[test]
    fn a_bastion_needs_a_pinned_key_and_takes_its_user_from_the_url_or_else_the_secret() {
        let data = [("password", "p"), ("username", "ops\n"), (HOST_KEYS, KEY)];
        for (url, user) in [("ssh://Ubuntu@bastion", "Ubuntu"), ("ssh://bastion", "ops")] {
            let Ok(ProxyLogin::Ssh { login, host_keys }) = login(url, &data) else {
                panic!("{url} should do");
            };
            assert_eq!(login.destination.user, user);
            assert_eq!(host_keys, [KEY]);
        }
        let error = |url, data| login(url, data).err().unwrap();
        assert_eq!(error("ssh://bastion", &data[..2]), ProxyError::HostKey);
        assert!(matches!(
            error("ssh://-oProxyCommand=x@bastion", &data),
            ProxyError::Ssh(SshError::User(_))
        ));
    }
}
