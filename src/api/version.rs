//! etcd and Kubernetes versions, and which of them may join which.

mod kubeadm;

use std::fmt;
use std::str::FromStr;

pub use kubeadm::Kubeadm;

/// The etcd version of a new cluster whose spec names none. Each cluster records its version, so
/// changing this default changes no existing cluster.
pub const DEFAULT: &str = "3.6.17";

const OLDEST_ACCEPTED_MINOR: u32 = 4;
const OLDEST_TESTED_MINOR: u32 = 5;
/// The newest minor that gets no warning. Before raising it, add to `UPGRADABLE_PATCHES`.
const NEWEST_TESTED_MINOR: u32 = 7;

/// For each minor, the first patch release from which etcd's upgrade guides allow the next minor.
const UPGRADABLE_PATCHES: [(u32, u32); 2] = [(5, 32), (6, 11)];

/// A release of etcd 3.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EtcdVersion {
    minor: u32,
    patch: u32,
    /// A distributor's suffix, such as `-eks-1-31-7`. It is part of the archive's name and not of
    /// the program's version.
    suffix: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VersionError {
    #[error("{0:?} is not an etcd version from 3.4 on, such as {DEFAULT}")]
    Malformed(String),
    #[error("etcd {wanted} cannot join members that run {running}, since etcd does not downgrade")]
    Downgrade {
        wanted: EtcdVersion,
        running: EtcdVersion,
    },
    #[error(
        "etcd {wanted} cannot join members that run {running}; first upgrade them all to {through} or a later patch"
    )]
    TooFar {
        wanted: EtcdVersion,
        running: EtcdVersion,
        through: EtcdVersion,
    },
    #[error(
        "etcd {wanted} cannot join members that run {running}; go back no further than {through}"
    )]
    TooFarBack {
        wanted: EtcdVersion,
        running: EtcdVersion,
        through: EtcdVersion,
    },
}

impl EtcdVersion {
    /// Returns the version as `etcd --version` prints it.
    pub fn number(&self) -> String {
        format!("3.{}.{}", self.minor, self.patch)
    }

    /// Whether this is `other`, or a later patch of its minor.
    pub fn is_patch_from(&self, other: &Self) -> bool {
        self.minor == other.minor && self.patch >= other.patch
    }

    pub fn minor(&self) -> u32 {
        self.minor
    }

    /// Returns a warning, if Quorate has not been run with this minor.
    pub fn untested(&self) -> Option<String> {
        let warning = format!(
            "etcd {self} is untested; Quorate is tested with 3.{OLDEST_TESTED_MINOR} to 3.{NEWEST_TESTED_MINOR}."
        );
        if self.minor > NEWEST_TESTED_MINOR {
            return Some(format!(
                "{warning} An upgrade cannot be undone, and Quorate does not know which patch release must precede this one."
            ));
        }
        (self.minor < OLDEST_TESTED_MINOR).then_some(warning)
    }

    /// Checks that a member of this version may join a cluster whose members run these versions.
    pub fn may_join(&self, members: &[Self]) -> Result<(), VersionError> {
        let Some((oldest, newest)) = members.iter().min().zip(members.iter().max()) else {
            return Ok(());
        };
        let wanted = self.clone();
        let running = oldest.clone();
        if self.minor < oldest.minor {
            return Err(VersionError::Downgrade { wanted, running });
        }
        let through = Self::upgradable_patch(oldest.minor);
        if self.minor > oldest.minor && oldest.patch < through.patch {
            return Err(VersionError::TooFar {
                wanted,
                running,
                through,
            });
        }
        if self.minor > oldest.minor + 1 {
            let through = Self::upgradable_patch(oldest.minor + 1);
            return Err(VersionError::TooFar {
                wanted,
                running,
                through,
            });
        }
        let through = Self::upgradable_patch(self.minor);
        if self.minor < newest.minor && self.patch < through.patch {
            return Err(VersionError::TooFarBack {
                wanted,
                running: newest.clone(),
                through,
            });
        }
        Ok(())
    }

    /// Returns the first release of a minor that may run beside members of the next minor.
    fn upgradable_patch(minor: u32) -> Self {
        let known = UPGRADABLE_PATCHES.iter().find(|(known, _)| *known == minor);
        Self {
            minor,
            patch: known.map_or(0, |(_, patch)| *patch),
            suffix: String::new(),
        }
    }
}

impl FromStr for EtcdVersion {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        match split_version(text) {
            Some(([3, minor, patch], suffix)) if minor >= OLDEST_ACCEPTED_MINOR => Ok(Self {
                minor,
                patch,
                suffix: suffix.into(),
            }),
            _ => Err(VersionError::Malformed(text.into())),
        }
    }
}

impl fmt::Display for EtcdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number(), self.suffix)
    }
}

/// A release of Kubernetes 1. It prints as `Machine.spec.version` wants it, with a leading `v`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubernetesVersion {
    pub minor: u32,
    patch: u32,
    suffix: String,
}

impl KubernetesVersion {
    pub fn parse(text: &str) -> Option<Self> {
        let ([major, minor, patch], suffix) = split_version(text)?;
        if major != 1 {
            return None;
        }
        Some(Self {
            minor,
            patch,
            suffix: suffix.into(),
        })
    }

    /// Returns a warning, if this minor is newer than any that Quorate has been run with.
    pub fn untested(&self) -> Option<String> {
        let newest = kubeadm::NEWEST_MINOR;
        (self.minor > newest).then(|| {
            format!(
                "Kubernetes {self} is untested; Quorate is tested up to v1.{newest}, and uses that version's CoreDNS \
                 unless spec.addons.coreDNS.imageTag is set."
            )
        })
    }

    /// Checks that a control plane of this version may run beside, or after, one of version
    /// `running`.
    pub fn may_follow(&self, running: &Self) -> Result<(), String> {
        let next = running.minor + 1;
        if self.minor < running.minor {
            return Err(format!(
                "{self} is older than {running}, and minors cannot go back"
            ));
        }
        if self.minor > next {
            return Err(format!(
                "{running} cannot go to {self} at once; first finish an upgrade to v1.{next}"
            ));
        }
        Ok(())
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}{}", self.minor, self.patch, self.suffix)
    }
}

/// Splits a version into its three numbers and its suffix.
fn split_version(text: &str) -> Option<([u32; 3], &str)> {
    let text = text.trim();
    let text = text.strip_prefix('v').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let parts: Vec<u32> = number
        .split('.')
        .map(|part| part.parse::<u16>().ok().map(u32::from))
        .collect::<Option<_>>()?;
    let is_valid_suffix = suffix.len() != 1
        && suffix
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".+-".contains(c));
    if !is_valid_suffix {
        return None;
    }
    Some((parts.try_into().ok()?, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> EtcdVersion {
        text.parse().unwrap()
    }

    #[test]
    fn versions_are_read_as_people_write_them() {
        for text in ["3.5.16", "v3.5.16", " v3.5.16\r\n"] {
            assert_eq!(version(text).to_string(), "3.5.16");
        }
        let eks = version("v3.5.16-eks-1-31-7");
        assert_eq!(eks.number(), "3.5.16");
        assert_eq!(eks.to_string(), "3.5.16-eks-1-31-7");
    }

    #[test]
    fn versions_beyond_either_end_of_the_tested_ones_get_a_warning() {
        let warns = |text| version(text).untested().is_some();
        assert_eq!(
            ["3.4.9", "3.5.0", DEFAULT, "3.7.99", "3.8.0"].map(warns),
            [true, false, false, false, true]
        );
        let warns = |text| KubernetesVersion::parse(text).unwrap().untested().is_some();
        assert_eq!(["v1.37.99", "v1.38.0-rc.0"].map(warns), [false, true]);
    }

    #[test]
    fn other_text_is_no_version() {
        for text in [
            "",
            "3.5",
            "latest",
            "1.34.3",
            "3.3.27",
            "3.5.16.1",
            "3.5.16-",
            "3.5.16-a b",
            "3.5.16-$(id)",
        ] {
            assert_eq!(
                text.parse::<EtcdVersion>(),
                Err(VersionError::Malformed(text.into()))
            );
        }
    }

    #[test]
    fn a_joiner_is_at_most_one_safe_minor_ahead() {
        let through = |wanted, members: &str| match version(wanted)
            .may_join(&members.split(' ').map(version).collect::<Vec<_>>())
        {
            Ok(()) => "ok".to_string(),
            Err(
                VersionError::TooFar { through, .. } | VersionError::TooFarBack { through, .. },
            ) => through.to_string(),
            Err(_) => "never".to_string(),
        };
        assert_eq!(through("3.5.7", "3.5.37"), "ok");
        assert_eq!(through("3.6.17", "3.5.32"), "ok");
        assert_eq!(through("3.5.37", "3.4.9"), "ok");
        assert_eq!(through("3.6.17", "3.5.31"), "3.5.32");
        assert_eq!(through("3.7.4", "3.5.37"), "3.6.11");
        assert_eq!(through("3.7.4", "3.6.10"), "3.6.11");
        assert_eq!(through("3.5.37", "3.6.17"), "never");
        assert_eq!(through("3.5.37", "3.5.37 3.6.17"), "ok");
        assert_eq!(through("3.5.7", "3.5.37 3.6.17"), "3.5.32");
        assert_eq!(through("3.7.4", "3.5.37 3.6.17"), "3.6.11");
    }

    #[test]
    fn kubernetes_goes_up_one_minor_at_a_time() {
        let parse = |text| KubernetesVersion::parse(text).unwrap();
        let step = |wanted| parse(wanted).may_follow(&parse("v1.33.4"));
        assert_eq!([step("v1.33.0"), step("v1.34.9")], [Ok(()), Ok(())]);
        assert!(step("v1.35.0").unwrap_err().ends_with("upgrade to v1.34"));
        assert!(step("v1.32.9").unwrap_err().contains("cannot go back"));
    }

    #[test]
    fn a_kubernetes_version_gains_its_v() {
        let kubernetes = |text| KubernetesVersion::parse(text).map(|version| version.to_string());
        assert_eq!(kubernetes("1.34.3").as_deref(), Some("v1.34.3"));
        assert_eq!(
            kubernetes("v1.31.2-eks-1-31-7").as_deref(),
            Some("v1.31.2-eks-1-31-7")
        );
        assert_eq!(kubernetes("v3.5.16"), None);
    }
}
