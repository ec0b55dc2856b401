//! Everything that can go wrong in the lab, worded for the person at the terminal.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the lab needs root, to make namespaces, mounts and cgroups")]
    NotRoot,
    #[error("{0:?} cannot name a lab: use 1 to 32 lower-case letters, digits and dashes")]
    BadLabName(String),
    #[error("lab {0:?} is not up: run `quorate-lab up`")]
    LabDown(String),
    #[error(
        "the running lab was started with another value of {0}: use that value, or run `quorate-lab down` first"
    )]
    SettingsDiffer(&'static str),
    #[error("the management cluster has no node: run `quorate-lab up --full`")]
    NoNode,
    #[error("the lab was brought up --without-quorate, so it runs no manager")]
    NoManager,
    #[error("{0:?} is not an image's NAME:TAG")]
    BadImageName(String),
    #[error(
        "{0:?} cannot be a program's place in an image: use an absolute path, such as /bin/tool"
    )]
    BadImagePath(PathBuf),
    #[error("there is no cache folder: set HOME or XDG_CACHE_HOME")]
    NoCacheFolder,
    #[error("the lab runs on x86_64 and aarch64, not on {0}")]
    UnsupportedArchitecture(&'static str),
    #[error("no cgroup v2 hierarchy is mounted under /sys/fs/cgroup")]
    NoCgroup2,
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot start {program}: {source} (lab/setup.sh installs what the lab needs)")]
    Spawn { program: String, source: io::Error },
    #[error("--s3 and --full install SeaweedFS with micromamba, which is not on PATH")]
    NoMicromamba,
    #[error("`{command}` failed ({status})\n{stderr}")]
    Failed {
        command: String,
        status: ExitStatus,
        stderr: String,
    },
    #[error("{name} exited; the end of {}:\n{tail}", log.display())]
    Exited {
        name: String,
        log: PathBuf,
        tail: String,
    },
    #[error("timed out waiting for {0}")]
    Timeout(String),
    #[error("{0} does not match its published checksum")]
    Checksum(String),
    #[error("the go.mod in lab/tools pins no version of {0}")]
    NotPinned(String),
    #[error("cargo did not report where it put the quorate binary")]
    NoBinary,
    #[error(
        "cannot read the previous release, commit {commit}, from this checkout's git history. \
         In a shallow clone, run `git fetch --unshallow`.\n{cause}"
    )]
    NoPreviousRelease { commit: String, cause: Box<Error> },
    #[error("the lab does not run the previous release: bring one up with --previous-release")]
    NothingToUpgrade,
    #[error("no Machine named {0:?} has a booted host")]
    NoSuchHost(String),
    #[error("more than one Machine has that name; choose one of {}", .0.join(", "))]
    AmbiguousMachine(Vec<String>),
    #[error("the host of {0} is dead: `reboot` starts it")]
    HostDead(String),
    #[error("address {address} is taken by Machine {holder}")]
    AddressTaken { address: Ipv4Addr, holder: String },
    #[error("the lab has run out of addresses")]
    AddressesExhausted,
    #[error("cannot build the host's image (see logs/builder.log): {0}")]
    HostImage(String),
    #[error("no Machine is named {0:?}")]
    NoSuchMachine(String),
    #[error("the bare-metal operator needs {0}")]
    BareMetalHostLacks(String),
    #[error("Secret {0} has no key `value`")]
    NoUserData(String),
    #[error("cannot listen on {address}: {source}")]
    Listen {
        address: SocketAddr,
        source: io::Error,
    },
    #[error("cannot start the async runtime: {0}")]
    Runtime(io::Error),
    #[error("a background task failed: {0}")]
    Task(#[from] tokio::task::JoinError),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("invalid JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("invalid YAML: {0}")]
    Yaml(#[from] Box<serde_saphyr::Error>),
    #[error("the other management cluster's kubeconfig: {0}")]
    Kubeconfig(#[from] Box<kube::config::KubeconfigError>),
    #[error("the management cluster: {0}")]
    Kube(#[from] Box<kube::Error>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Kube(Box::new(error))
    }
}

/// Adds the path that `std::io::Error` leaves out.
pub trait WithPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::File {
            path: path.as_ref().to_owned(),
            source,
        })
    }
}
