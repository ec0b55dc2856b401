//! What each release of kubeadm installs and demands, from its `cmd/kubeadm/app/constants`. Node images and mirrors
//! hold the versions that kubeadm asks for, so Quorate asks for the same.

use super::{EtcdVersion, KubernetesVersion};

/// The choices of one minor of kubeadm.
struct Minor {
    minor: u32,
    core_dns: &'static str,
    kube_proxy_mode: Option<&'static str>,
    /// The first patch release that a row holds for, the etcd that kubeadm installs, and the lowest that it accepts.
    etcd: &'static [(u32, Etcd, Etcd)],
}

/// The minor and the patch of a release of etcd 3.
type Etcd = (u32, u32);

/// Add a minor here once the lab has run it. The last one is the newest that Quorate calls tested.
const MINORS: [Minor; 7] = [
    Minor {
        minor: 31,
        core_dns: "v1.11.3",
        kube_proxy_mode: None,
        etcd: &[(0, (5, 15), (5, 11)), (14, (5, 24), (5, 24))],
    },
    Minor {
        minor: 32,
        core_dns: "v1.11.3",
        kube_proxy_mode: None,
        etcd: &[(0, (5, 16), (5, 11)), (10, (5, 24), (5, 24))],
    },
    Minor {
        minor: 33,
        core_dns: "v1.12.0",
        kube_proxy_mode: None,
        etcd: &[(0, (5, 21), (5, 11)), (6, (5, 24), (5, 24))],
    },
    Minor {
        minor: 34,
        core_dns: "v1.12.1",
        kube_proxy_mode: None,
        etcd: &[(0, (6, 4), (5, 21)), (2, (6, 5), (5, 24))],
    },
    Minor {
        minor: 35,
        core_dns: "v1.13.1",
        kube_proxy_mode: None,
        etcd: &[(0, (6, 6), (5, 24))],
    },
    Minor {
        minor: 36,
        core_dns: "v1.14.2",
        kube_proxy_mode: None,
        etcd: &[(0, (6, 8), (5, 24))],
    },
    Minor {
        minor: 37,
        core_dns: "v1.14.6",
        kube_proxy_mode: Some("iptables"),
        etcd: &[(0, (7, 0), (5, 24))],
    },
];

pub const NEWEST_MINOR: u32 = MINORS[MINORS.len() - 1].minor;

/// The choices of one release of kubeadm.
#[derive(Debug, PartialEq)]
pub struct Kubeadm {
    /// The tag of CoreDNS's image.
    pub core_dns: &'static str,
    /// The mode that kubeadm gives kube-proxy, if it does not leave the choice to kube-proxy.
    pub kube_proxy_mode: Option<&'static str>,
    /// The version of kubeadm's local etcd. The image's tag is this version with the suffix `-0`.
    pub etcd: EtcdVersion,
    /// The lowest external etcd that passes kubeadm's preflight.
    pub lowest_etcd: EtcdVersion,
}

impl EtcdVersion {
    /// Whether a new cluster may have been given this version for being its kubeadm's.
    pub fn is_default_from_kubeadm(&self) -> bool {
        let rows = MINORS.iter().flat_map(|row| row.etcd);
        let mut installed = rows.map(|(_, etcd, _)| *etcd);
        self.suffix.is_empty()
            && installed.any(|etcd| etcd == (self.minor, self.patch))
            && is_accepted_by_newest_kubeadm(self)
    }
}

fn is_accepted_by_newest_kubeadm(etcd: &EtcdVersion) -> bool {
    let newest = KubernetesVersion {
        minor: NEWEST_MINOR,
        patch: u32::MAX,
        suffix: String::new(),
    };
    newest.accepts(etcd).is_ok()
}

impl KubernetesVersion {
    /// Returns what this version's kubeadm chooses. Outside the table, the nearest minor stands in.
    pub fn kubeadm(&self) -> Kubeadm {
        let row = MINORS
            .iter()
            .rfind(|row| row.minor <= self.minor)
            .unwrap_or(&MINORS[0]);
        let (_, etcd, lowest) = row
            .etcd
            .iter()
            .rfind(|(patch, ..)| (row.minor, *patch) <= (self.minor, self.patch))
            .unwrap_or(&row.etcd[0]);
        let version = |&(minor, patch): &Etcd| EtcdVersion {
            minor,
            patch,
            suffix: String::new(),
        };
        Kubeadm {
            core_dns: row.core_dns,
            kube_proxy_mode: row.kube_proxy_mode,
            etcd: version(etcd),
            lowest_etcd: version(lowest),
        }
    }

    /// Returns the etcd that this version's node images hold, unless a later kubeadm would refuse it. A cluster keeps
    /// its first etcd, which would then stand in the way of an upgrade.
    pub fn safe_etcd(&self) -> Option<EtcdVersion> {
        Some(self.kubeadm().etcd).filter(is_accepted_by_newest_kubeadm)
    }

    /// Checks that this version's kubeadm accepts the etcd.
    pub fn accepts(&self, etcd: &EtcdVersion) -> Result<(), String> {
        let lowest = self.kubeadm().lowest_etcd;
        if *etcd < lowest {
            return Err(format!(
                "kubeadm {self} needs etcd {lowest} or later, not {etcd}"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> KubernetesVersion {
        KubernetesVersion::parse(text).unwrap()
    }

    #[test]
    fn a_patch_release_can_change_etcd_and_an_unknown_minor_gets_the_nearest() {
        let etcd = |text| version(text).kubeadm().etcd.to_string();
        assert_eq!(
            ["v1.33.5", "v1.33.6-eks-1", "v1.34.0", "v1.34.3"].map(etcd),
            ["3.5.21", "3.5.24", "3.6.4", "3.6.5"]
        );
        assert_eq!(version("v1.99.0").kubeadm(), version("v1.37.3").kubeadm());
        assert_eq!(version("v1.30.20").kubeadm(), version("v1.31.0").kubeadm());
    }

    #[test]
    fn the_lowest_etcd_is_accepted_with_any_suffix() {
        let accepts = |kubernetes, etcd: &str| version(kubernetes).accepts(&etcd.parse().unwrap());
        assert_eq!(accepts("v1.36.8", "3.5.24"), Ok(()));
        assert_eq!(accepts("v1.36.8", "3.5.24-eks-1"), Ok(()));
        assert_eq!(accepts("v1.33.4", "3.5.21"), Ok(()));
        assert_eq!(
            accepts("v1.36.8", "3.5.23").unwrap_err(),
            "kubeadm v1.36.8 needs etcd 3.5.24 or later, not 3.5.23"
        );
    }
}
