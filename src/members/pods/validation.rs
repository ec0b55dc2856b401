//! `spec.etcd.pods`, checked and with its defaults.

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::jiff::Timestamp;

use crate::api::etcdadm_config::EtcdadmConfigSpec;
use crate::api::flags::{self, Flags};
use crate::api::hosted::component::PodPlacement;
use crate::api::hosted::etcd::{Pods as Spec, Storage};
use crate::api::non_blank;
use crate::api::settings::{self, Settings, SpecError, require};
use crate::api::version::EtcdVersion;
use crate::engine::record::PodEntry;
use crate::etcd::defaults;
use crate::hosted::names::Names;
use crate::hosted::pod;
use crate::pki;

/// The first version of etcd in which a learner is not ready, and a promotion survives a restart.
const OLDEST: &str = "3.5.20";
/// The smallest volume that a member gets by default, in GiB.
const DEFAULT_GIB: u64 = 8;
/// A member's connections come from its pod's address, and its certificate names its Service's. The peer CA signs nothing else.
const SKIP_ADDRESS_CHECK: &str = "peer-skip-client-san-verification";
const METRICS_FLAG: &str = "listen-metrics-urls";

#[derive(Clone)]
pub struct ValidatedSpec {
    pub version: EtcdVersion,
    pub image: String,
    pub flags: Flags,
    pub quota_bytes: u64,
    pub resources: ResourceRequirements,
    pub placement: PodPlacement,
    /// The size of a member's volume, unless the spec leaves that to Quorate.
    pub size: Option<String>,
    pub class: Option<String>,
}

impl ValidatedSpec {
    /// `fallback` is the version if the spec names none.
    pub fn new(
        spec: &Spec,
        common: &PodPlacement,
        repository: &str,
        fallback: &str,
    ) -> Result<Self, SpecError> {
        let config = EtcdadmConfigSpec {
            version: spec.version.clone(),
            quota: spec.quota.clone(),
            extra_args: Some(spec.extra_args.clone()),
            ..EtcdadmConfigSpec::default()
        };
        let mut settings = Settings::new(&config, fallback)?;
        let recent = OLDEST
            .parse()
            .is_ok_and(|oldest: EtcdVersion| settings.version >= oldest);
        require(recent, "version", &format!("must be {OLDEST} or later"))?;
        require(
            !settings.flags.contains_key(METRICS_FLAG),
            format!("extraArgs[{METRICS_FLAG:?}]"),
            "is managed by Quorate",
        )?;
        settings.flags.extend(flags::translate(
            &[(SKIP_ADDRESS_CHECK.into(), "true".into())].into(),
            &settings.version,
        )?);
        let sized = spec
            .storage
            .size
            .as_ref()
            .is_none_or(|size| settings::bytes(size).is_some());
        require(sized, "storage.size", "must be a quantity such as 8Gi")?;
        let image =
            non_blank(&spec.image).map_or_else(|| format!("{repository}/etcd"), String::from);
        Ok(Self {
            image: pod::image(&image, &format!("{}-0", settings.version.number())),
            quota_bytes: settings.quota_bytes(),
            version: settings.version,
            flags: settings.flags,
            resources: spec
                .resources
                .checked()
                .unwrap_or_else(|| pod::requesting(["50m", "128Mi"])),
            placement: spec.placement.checked(common)?,
            size: spec.storage.size.as_ref().map(|size| size.quantity().0),
            class: non_blank(&spec.storage.storage_class_name).map(String::from),
        })
    }

    /// Returns a copy with kubeadm's settings and etcd's corruption checks, unless `extraArgs` name them.
    pub fn with_default_flags(&self) -> Self {
        Self {
            flags: defaults::with_defaults(&self.flags, &self.version),
            ..self.clone()
        }
    }

    /// Returns the least that a volume needs: a database at its quota, and the copy that defragmenting makes of it.
    pub fn needed_bytes(&self) -> u64 {
        self.quota_bytes.saturating_mul(2)
    }

    /// Returns a volume's size in GiB that also has room for etcd's log.
    pub fn ample_gib(&self) -> u64 {
        self.needed_bytes().div_ceil(1 << 30) + 1
    }

    /// A name is never used twice, so a new member never finds an old one's volume.
    pub fn new_entry(&self, names: &Names, now: Timestamp) -> PodEntry {
        PodEntry {
            name: names.of(&format!("etcd-{}", hex::encode(pki::random::<3>()))),
            created: now,
            size: self
                .size
                .clone()
                .unwrap_or_else(|| format!("{}Gi", self.ample_gib().max(DEFAULT_GIB))),
            class: self.class.clone(),
            ..PodEntry::default()
        }
    }
}

/// Whether a member's volume is not the one that the spec asks for. The default size follows the
/// quota, and replaces no member.
///
/// This takes the spec as it was typed, so that a mistake elsewhere in it does not make the new
/// member of a replacement seem one too many.
pub fn has_other_volume(entry: &PodEntry, storage: &Storage) -> bool {
    let has_other_size = storage
        .size
        .as_ref()
        .is_some_and(|size| settings::bytes(size).is_some() && size.quantity().0 != entry.size);
    has_other_size || non_blank(&storage.storage_class_name) != entry.class.as_deref()
}
