//! etcd's flags: which a user may set, and how each minor spells them.

use std::collections::BTreeMap;

use super::settings::SpecError;
use super::version::EtcdVersion;

pub type Flags = BTreeMap<String, String>;

/// Flags that a user may not set: they would break enrolment, mutual TLS, endpoint tracking or a
/// safety rule, or they have a field of their own.
const MANAGED: &[&str] = &[
    "advertise-client-urls",
    "auto-tls",
    "cert-file",
    "cipher-suites",
    "client-cert-auth",
    "config-file",
    "data-dir",
    "enable-grpc-gateway",
    "force-new-cluster",
    "initial-advertise-peer-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "key-file",
    "listen-client-http-urls",
    "listen-client-urls",
    "listen-peer-urls",
    "name",
    "peer-auto-tls",
    "peer-cert-file",
    "peer-client-cert-auth",
    "peer-key-file",
    "peer-trusted-ca-file",
    "quota-backend-bytes",
    "strict-reconfig-check",
    "trusted-ca-file",
    "unsafe-no-fsync",
    "wal-dir",
];

/// Flags that start with `experimental-` up to etcd 3.5. etcd 3.6 accepts both names, and 3.7 only
/// the names listed here.
const RENAMED: &[&str] = &[
    "bootstrap-defrag-threshold-megabytes",
    "compact-hash-check-time",
    "compaction-batch-limit",
    "compaction-sleep-interval",
    "corrupt-check-time",
    "distributed-tracing-address",
    "distributed-tracing-instance-id",
    "distributed-tracing-sampling-rate",
    "distributed-tracing-service-name",
    "downgrade-check-time",
    "enable-distributed-tracing",
    "memory-mlock",
    "peer-skip-client-san-verification",
    "snapshot-catchup-entries",
    "warning-apply-duration",
    "warning-unary-request-duration",
    "watch-progress-notify-interval",
];

/// The boolean flags that became feature gates in 3.6, each with the name of its gate.
const GATES: [(&str, &str); 6] = [
    (
        "experimental-compact-hash-check-enabled",
        "CompactHashCheck",
    ),
    ("experimental-enable-lease-checkpoint", "LeaseCheckpoint"),
    (
        "experimental-enable-lease-checkpoint-persist",
        "LeaseCheckpointPersist",
    ),
    ("experimental-initial-corrupt-check", "InitialCorruptCheck"),
    (
        "experimental-stop-grpc-service-on-defrag",
        "StopGRPCServiceOnDefrag",
    ),
    (
        "experimental-txn-mode-write-with-shared-buffer",
        "TxnModeWriteWithSharedBuffer",
    ),
];
pub const FEATURE_GATES: &str = "feature-gates";

/// Returns a flag's name, given that or the name of its environment variable.
pub fn plain_name(given: &str) -> String {
    let name = given.trim().trim_start_matches('-');
    name.trim_start_matches("ETCD_")
        .to_lowercase()
        .replace('_', "-")
}

pub fn is_managed(name: &str) -> bool {
    MANAGED.contains(&name) || name.starts_with("discovery")
}

/// Translates a user's `extraArgs` into the flags that this etcd version accepts, so that one spec
/// works before and after an upgrade.
pub fn translate(extra_args: &Flags, version: &EtcdVersion) -> Result<Flags, SpecError> {
    let mut flags = Flags::new();
    let mut gates = Flags::new();
    for (key, value) in extra_args {
        let refused = |problem: &str| SpecError::new(format!("extraArgs[{key:?}]"), problem);
        let name = plain_name(key);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(refused("is not the name of an etcd flag"));
        }
        if is_managed(&name) {
            return Err(refused("is managed by Quorate, or has a field of its own"));
        }
        if value.trim().contains(char::is_control) {
            return Err(refused("must be one line"));
        }
        for setting in
            translate_flag(&name, value.trim(), version).map_err(|problem| refused(&problem))?
        {
            let earlier = match setting {
                Setting::Flag(name, value) => flags.insert(name, value.into()),
                Setting::Gate(name, value) => gates.insert(name.into(), value.into()),
            };
            if earlier.is_some() {
                return Err(refused("is given twice"));
            }
        }
    }
    if !gates.is_empty() {
        let gates: Vec<_> = gates
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        flags.insert(FEATURE_GATES.into(), gates.join(","));
    }
    Ok(flags)
}

/// A flag or a feature gate, with its name and value.
enum Setting<'a> {
    Flag(String, &'a str),
    Gate(&'a str, &'a str),
}

/// Returns the settings that one flag stands for in this etcd version.
fn translate_flag<'a>(
    name: &str,
    value: &'a str,
    version: &EtcdVersion,
) -> Result<Vec<Setting<'a>>, String> {
    if name == FEATURE_GATES {
        return value
            .split(',')
            .filter(|entry| !entry.trim().is_empty())
            .map(|entry| translate_gate(entry, version))
            .collect();
    }
    let before_3_6 = version.minor() <= 5;
    if !before_3_6 && let Some((_, gate)) = GATES.iter().find(|(flag, _)| *flag == name) {
        return Ok(vec![Setting::Gate(gate, value)]);
    }
    let stable_name = name.trim_start_matches("experimental-");
    if RENAMED.contains(&stable_name) {
        let prefix = if before_3_6 { "experimental-" } else { "" };
        return Ok(vec![Setting::Flag(format!("{prefix}{stable_name}"), value)]);
    }

    let is_v2_flag =
        stable_name.starts_with("enable-v2") || name == "proxy" || name.starts_with("proxy-");
    let is_removed_v2_flag = is_v2_flag && !before_3_6;
    if is_removed_v2_flag && ["", "false", "off"].contains(&value) {
        return Ok(Vec::new());
    }
    let is_removed_experiment = name != stable_name && version.minor() >= 7;
    if is_removed_v2_flag || is_removed_experiment {
        return Err(format!("is gone from etcd {version}"));
    }
    Ok(vec![Setting::Flag(name.into(), value)])
}

/// Translates one `Name=value` entry of `feature-gates`. Before etcd 3.6 each gate is a flag.
fn translate_gate<'a>(entry: &'a str, version: &EtcdVersion) -> Result<Setting<'a>, String> {
    let (name, value) = entry
        .split_once('=')
        .ok_or("must be a list such as InitialCorruptCheck=true")?;
    if version.minor() >= 6 {
        return Ok(Setting::Gate(name.trim(), value.trim()));
    }
    match GATES.iter().find(|(_, gate)| *gate == name.trim()) {
        Some((flag, _)) => Ok(Setting::Flag(flag.to_string(), value.trim())),
        None => Err(format!("has a gate that etcd {version} lacks")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(flags: &[(&str, &str)], version: &str) -> String {
        let flags = flags
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        match translate(&flags, &version.parse().unwrap()) {
            Ok(flags) => flags
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect::<Vec<_>>()
                .join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn either_spelling_serves_every_minor() {
        let old = [
            ("experimental-initial-corrupt-check", "true"),
            ("--experimental-compaction-batch-limit", "9"),
        ];
        let new = [
            ("feature-gates", "InitialCorruptCheck = true,"),
            ("ETCD_COMPACTION_BATCH_LIMIT", "9"),
        ];
        for flags in [old, new] {
            assert_eq!(
                translated(&flags, "3.5.37"),
                "experimental-compaction-batch-limit=9 experimental-initial-corrupt-check=true"
            );
            for version in ["3.6.17", "3.7.4"] {
                assert_eq!(
                    translated(&flags, version),
                    "compaction-batch-limit=9 feature-gates=InitialCorruptCheck=true"
                );
            }
        }
        assert_eq!(
            translated(&[old[0], new[0]], "3.6.17"),
            r#"extraArgs["feature-gates"]: is given twice"#
        );
    }

    #[test]
    fn what_a_minor_has_lost_is_refused_unless_it_was_off() {
        assert_eq!(
            translated(&[("enable-v2", "true")], "3.5.37"),
            "enable-v2=true"
        );
        assert_eq!(translated(&[("enable-v2", "false")], "3.6.17"), "");
        assert_eq!(
            translated(&[("enable-v2", "true")], "3.6.17"),
            r#"extraArgs["enable-v2"]: is gone from etcd 3.6.17"#
        );
        assert!(
            translated(&[("experimental-other", "1")], "3.7.4")
                .ends_with("is gone from etcd 3.7.4")
        );
        assert!(
            translated(&[("feature-gates", "PriorityRequest=true")], "3.5.37")
                .ends_with("that etcd 3.5.37 lacks")
        );
    }
}
