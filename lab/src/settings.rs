//! A lab's settings. `up` records them in the state folder, where later commands and tests read them.

use std::fs;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, WithPath};
use crate::lab::Lab;
use crate::system::files;

const FILE: &str = "settings.json";

#[derive(Args, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Give the management cluster a node, so that it runs pods, and let clusterctl install providers there.
    #[arg(long)]
    pub full: bool,
    /// Start an S3 server for snapshots. --full does too.
    #[arg(long)]
    #[serde(default)]
    pub s3: bool,
    /// Boot six hosts with sshd, and run Quorate's infrastructure provider. --full does too.
    #[arg(long)]
    #[serde(default)]
    pub pool: bool,
    /// Leave out Quorate's process, CRDs and RBAC.
    #[arg(long)]
    pub without_quorate: bool,
    /// Install Quorate's previous release, until `upgrade` puts this checkout's build in its place.
    #[arg(long, conflicts_with = "without_quorate")]
    #[serde(default)]
    pub previous_release: bool,
    /// The minor release of Cluster API.
    #[arg(long, value_enum, default_value_t)]
    pub capi: CapiVersion,
    /// Also run this real infrastructure provider, against a simulator of its platform.
    #[arg(long, value_enum, conflicts_with = "full")]
    pub provider: Option<RealProvider>,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RealProvider {
    Aws,
    Metal3,
    Vsphere,
}

#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum CapiVersion {
    #[default]
    #[value(name = "v1.13")]
    #[serde(rename = "v1.13")]
    V1_13,
    #[value(name = "v1.14")]
    #[serde(rename = "v1.14")]
    V1_14,
}

impl Settings {
    pub fn of(lab: &Lab) -> Result<Self> {
        let json = files::if_present(fs::read(lab.path(FILE))).at(lab.path(FILE))?;
        match json {
            Some(json) => Ok(serde_json::from_slice(&json)?),
            None => Ok(Self::default()),
        }
    }

    pub fn has_pool(self) -> bool {
        self.pool || self.full
    }

    pub fn save(self, lab: &Lab) -> Result<()> {
        files::write(&lab.path(FILE), serde_json::to_vec(&self)?)
    }

    /// Returns the settings of a running lab after another `up`. The lab can gain a node, an S3 server or a pool, and
    /// keeps what it has gained. Nothing else can change.
    pub fn changed_to(self, wanted: Self) -> Result<Self> {
        if self.capi != wanted.capi {
            return Err(Error::SettingsDiffer("--capi"));
        }
        if self.provider != wanted.provider {
            return Err(Error::SettingsDiffer("--provider"));
        }
        if self.without_quorate != wanted.without_quorate {
            return Err(Error::SettingsDiffer("--without-quorate"));
        }
        if self.previous_release != wanted.previous_release {
            return Err(Error::SettingsDiffer("--previous-release"));
        }
        Ok(Self {
            full: self.full || wanted.full,
            s3: self.s3 || wanted.s3,
            pool: self.pool || wanted.pool,
            ..self
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_lab_can_only_gain_a_node() {
        let plain = Settings::default();
        let full = Settings {
            full: true,
            ..plain
        };
        assert_eq!(plain.changed_to(full).unwrap(), full);
        assert_eq!(full.changed_to(plain).unwrap(), full);
        for other in [
            Settings {
                capi: CapiVersion::V1_14,
                ..plain
            },
            Settings {
                provider: Some(RealProvider::Aws),
                ..plain
            },
            Settings {
                without_quorate: true,
                ..plain
            },
            Settings {
                previous_release: true,
                ..plain
            },
        ] {
            assert!(
                plain.changed_to(other).is_err() && other.changed_to(plain).is_err(),
                "{other:?}"
            );
        }
    }
}
