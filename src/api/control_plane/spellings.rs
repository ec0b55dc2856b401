//! Settings that have two spellings, KubeadmControlPlane's and Quorate's own. The controller works from the second.

use std::mem::take;

use super::QuorateControlPlaneSpec;
use super::etcd::{External, Stacked};
use super::kubeadm::NamedValue;
use super::kubeadm_etcd::LocalEtcd;
use crate::api::etcdadm_config::Quota;
use crate::api::settings::{self, SpecError, require};
use crate::api::version::EtcdVersion;
use crate::api::{flags, non_blank};
use crate::kubeadm::is_kubeadms_etcd_file;
use crate::kubeadm::yaml::has_jinja;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

const CLUSTER: &str = "spec.kubeadmConfigSpec.clusterConfiguration";
pub const LOCAL_ETCD: &str = "spec.kubeadmConfigSpec.clusterConfiguration.etcd.local";

/// The flags that hardening guides ask for, with the values that every member has anyway.
const ALWAYS_SET: [(&str, &str); 5] = [
    ("auto-tls", "false"),
    ("client-cert-auth", "true"),
    ("peer-auto-tls", "false"),
    ("peer-client-cert-auth", "true"),
    ("strict-reconfig-check", "true"),
];

/// The variables that etcd reads, and that stand for no flag.
const NO_FLAGS: [&str; 2] = ["ETCD_CLIENT_DEBUG", "ETCD_UNSUPPORTED_ARCH"];

const NO_JINJA: &str = "cannot have Jinja, since etcd's settings are not part of the user data";

impl QuorateControlPlaneSpec {
    /// Returns the spec with each setting in Quorate's own spelling. That can be done twice.
    pub fn respelled(&self) -> Result<Self, SpecError> {
        let mut spec = self.clone();
        spec.move_max_surge()?;
        spec.move_dns()?;
        spec.move_external_etcd()?;
        spec.move_local_etcd()?;
        Ok(spec)
    }

    fn move_max_surge(&mut self) -> Result<(), SpecError> {
        const FIELD: &str = "spec.rollout.strategy.rollingUpdate.maxSurge";
        let surge = match self.rollout.strategy.rolling_update.max_surge.take() {
            None => return Ok(()),
            Some(IntOrString::Int(number)) => Some(number),
            Some(IntOrString::String(text)) => text.trim().parse().ok(),
        };
        let surge = surge.filter(|surge| (0..=9).contains(surge));
        require(surge.is_some(), FIELD, "must be a number from 0 to 9")?;
        merge(
            (FIELD, surge),
            ("spec.rollout.maxSurge", &mut self.rollout.max_surge),
        )
    }

    fn move_dns(&mut self) -> Result<(), SpecError> {
        let theirs = take(&mut self.kubeadm_config_spec.cluster_configuration.dns);
        let ours = &mut self.addons.core_dns;
        let fields = [
            (
                "imageRepository",
                theirs.image_repository,
                &mut ours.image_repository,
            ),
            ("imageTag", theirs.image_tag, &mut ours.image_tag),
        ];
        for (name, theirs, ours) in fields {
            merge_text(
                (&format!("{CLUSTER}.dns.{name}"), &theirs),
                (&format!("spec.addons.coreDNS.{name}"), ours),
            )?;
        }
        Ok(())
    }

    fn move_external_etcd(&mut self) -> Result<(), SpecError> {
        let Some(theirs) = &mut self.kubeadm_config_spec.cluster_configuration.etcd.external else {
            return Ok(());
        };
        let field = format!("{CLUSTER}.etcd.external");
        let endpoints = take(&mut theirs.endpoints);
        let ours = &mut self.etcd;
        if ours.stacked.is_some() {
            return Err(disagreement(&field, "spec.etcd.stacked"));
        }
        if ours.dedicated.is_some() {
            return Err(disagreement(&field, "spec.etcd.dedicated"));
        }
        let field = format!("{field}.endpoints");
        match &ours.external {
            _ if ours.cluster_ref.is_some() => Ok(()),
            Some(_) if endpoints.is_empty() => Ok(()),
            Some(external) if sorted(&external.endpoints) == sorted(&endpoints) => Ok(()),
            Some(_) => Err(disagreement(&field, "spec.etcd.external.endpoints")),
            None if endpoints.is_empty() => Err(SpecError::new(
                field,
                "must not be empty, unless the Cluster has an EtcdadmCluster",
            )),
            None => {
                ours.external = Some(External { endpoints });
                Ok(())
            }
        }
    }

    fn move_local_etcd(&mut self) -> Result<(), SpecError> {
        let local = &mut self.kubeadm_config_spec.cluster_configuration.etcd.local;
        if non_blank(&local.data_dir)
            .is_none_or(|path| path.trim_end_matches('/') == settings::DATA_DIR)
        {
            local.data_dir = None;
        }
        if *local == LocalEtcd::default() {
            return Ok(());
        }
        let etcd = &mut self.etcd;
        let others = [
            ("dedicated", etcd.dedicated.is_some()),
            ("clusterRef", etcd.cluster_ref.is_some()),
            ("external", etcd.external.is_some()),
        ];
        if let Some((other, _)) = others.iter().find(|(_, is_set)| *is_set) {
            let problem = format!("is for stacked etcd, and disagrees with spec.etcd.{other}");
            return Err(SpecError::new(LOCAL_ETCD, problem));
        }
        let stacked = etcd.stacked.get_or_insert_default();
        merge_text(
            (
                &format!("{LOCAL_ETCD}.imageRepository"),
                &local.image_repository.take(),
            ),
            (
                "spec.etcd.stacked.imageRepository",
                &mut stacked.install.image_repository,
            ),
        )?;
        merge_version(local, stacked)?;
        for (index, flag) in take(&mut local.extra_args).iter().enumerate() {
            merge_flag(
                &format!("{LOCAL_ETCD}.extraArgs[{index}]"),
                flag,
                local,
                stacked,
            )?;
        }
        for (index, variable) in take(&mut local.extra_envs).into_iter().enumerate() {
            let field = format!("{LOCAL_ETCD}.extraEnvs[{index}]");
            require(!has_jinja(&variable.value), &field, NO_JINJA)?;
            let name = variable.name.trim();
            let is_flag = name.starts_with("ETCD_") && !NO_FLAGS.contains(&name);
            if !is_flag || variable.value_from.is_some() {
                local.extra_envs.push(variable);
                continue;
            }
            let flag = NamedValue {
                name: variable.name,
                value: variable.value,
            };
            merge_flag(&field, &flag, local, stacked)?;
        }
        Ok(())
    }
}

/// Takes the version from the image's tag, whose suffix is the image's own.
fn merge_version(local: &LocalEtcd, stacked: &mut Stacked) -> Result<(), SpecError> {
    let Some(tag) = non_blank(&local.image_tag) else {
        return Ok(());
    };
    let field = format!("{LOCAL_ETCD}.imageTag");
    let number = tag.split(['-', '_', '@']).next().unwrap_or_default();
    let version: EtcdVersion = number
        .parse()
        .map_err(|error| SpecError::new(&field, error))?;
    let given = stacked.install.version.get_or_insert(version.number());
    if given
        .parse()
        .is_ok_and(|given: EtcdVersion| given.number() == version.number())
    {
        Ok(())
    } else {
        Err(disagreement(&field, "spec.etcd.stacked.version"))
    }
}

fn merge_flag(
    field: &str,
    flag: &NamedValue,
    local: &mut LocalEtcd,
    stacked: &mut Stacked,
) -> Result<(), SpecError> {
    let name = flags::plain_name(&flag.name);
    let value = flag.value.trim();
    let text = Some(value.to_string());
    require(!has_jinja(value), field, NO_JINJA)?;
    match name.as_str() {
        "data-dir" => merge_text(
            (field, &text),
            (&format!("{LOCAL_ETCD}.dataDir"), &mut local.data_dir),
        ),
        "cipher-suites" => merge_text(
            (field, &text),
            ("spec.etcd.stacked.cipherSuites", &mut stacked.cipher_suites),
        ),
        "quota-backend-bytes" => {
            let bytes = settings::bytes(&Quota::Quantity(value.into()));
            require(
                bytes.is_some(),
                field,
                "must be a number of bytes, at least 1Mi",
            )?;
            let mut ours = stacked.quota.as_ref().and_then(settings::bytes);
            merge((field, bytes), ("spec.etcd.stacked.quota", &mut ours))?;
            stacked.quota = stacked.quota.take().or(ours.map(Quota::Bytes));
            Ok(())
        }
        _ if ALWAYS_SET.contains(&(&name, value)) => Ok(()),
        _ if flags::is_managed(&name) && is_kubeadms_etcd_file(value) => Ok(()),
        _ if flags::is_managed(&name) => Err(SpecError::new(
            field,
            format!("{name} is managed by Quorate"),
        )),
        _ => match stacked
            .extra_args
            .iter()
            .find(|(key, _)| flags::plain_name(key) == name)
        {
            Some((_, ours)) if ours.trim() == value => Ok(()),
            Some((key, _)) => Err(disagreement(
                field,
                &format!("spec.etcd.stacked.extraArgs[{key:?}]"),
            )),
            None => {
                stacked.extra_args.insert(name, value.into());
                Ok(())
            }
        },
    }
}

/// Gives `ours` the value of `theirs`, unless it has another. Each comes with its field's path.
fn merge<T: PartialEq>(
    (their_field, theirs): (&str, Option<T>),
    (our_field, ours): (&str, &mut Option<T>),
) -> Result<(), SpecError> {
    if ours.is_none() {
        *ours = theirs;
    } else if theirs.is_some() && theirs != *ours {
        return Err(disagreement(their_field, our_field));
    }
    Ok(())
}

fn merge_text(
    (their_field, theirs): (&str, &Option<String>),
    (our_field, ours): (&str, &mut Option<String>),
) -> Result<(), SpecError> {
    let Some(theirs) = non_blank(theirs) else {
        return Ok(());
    };
    *ours = non_blank(ours).map(String::from);
    merge((their_field, Some(theirs.into())), (our_field, ours))
}

fn disagreement(their_field: &str, our_field: &str) -> SpecError {
    SpecError::new(
        their_field,
        format!("disagrees with {our_field}; keep one of them"),
    )
}

fn sorted(urls: &[String]) -> Vec<&str> {
    let mut urls: Vec<_> = urls
        .iter()
        .map(|url| url.trim().trim_end_matches('/'))
        .collect();
    urls.sort_unstable();
    urls
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kubeadm::overlay;

    fn respelled(cluster: Value, ours: Value) -> Result<Value, SpecError> {
        let spec = overlay(
            json!({"kubeadmConfigSpec": {"clusterConfiguration": cluster}}),
            ours,
        );
        let once = serde_json::from_value::<QuorateControlPlaneSpec>(spec)
            .unwrap()
            .respelled()?;
        assert_eq!(json!(once.respelled().unwrap()), json!(once));
        Ok(json!(once))
    }

    fn local(flags: &[(&str, &str)]) -> Value {
        let flags: Vec<_> = flags
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        json!({"etcd": {"local": {"extraArgs": flags}}})
    }

    #[test]
    fn each_of_kubeadms_spellings_means_the_same_as_ours() {
        let flags = [
            ("quota-backend-bytes", "8589934592"),
            ("--heartbeat-interval", "200"),
            ("cipher-suites", "TLS_A"),
            ("client-cert-auth", "true"),
            ("cert-file", "/etc/kubernetes/pki/etcd/server.crt"),
        ];
        let mut cluster = local(&flags);
        cluster["dns"] = json!({"imageTag": "v1.12.1"});
        cluster["etcd"]["local"]["dataDir"] = json!("/var/lib/etcd/");
        cluster["etcd"]["local"]["extraEnvs"] =
            json!([{"name": "ETCD_LOG_LEVEL", "value": "warn"}]);
        let strategy = json!({"rollout": {"strategy": {"rollingUpdate": {"maxSurge": "0"}}}});
        let ours = json!({
            "rollout": {"maxSurge": 0},
            "addons": {"coreDNS": {"imageTag": "v1.12.1"}},
            "etcd": {"stacked": {
                "quota": 8_u64 << 30,
                "cipherSuites": "TLS_A",
                "extraArgs": {"heartbeat-interval": "200", "log-level": "warn"},
            }},
        });
        let expected = respelled(json!({}), ours.clone()).unwrap();
        assert_eq!(
            respelled(cluster.clone(), strategy.clone()).unwrap(),
            expected
        );
        assert_eq!(
            respelled(cluster, overlay(strategy, ours)).unwrap(),
            expected
        );
    }

    #[test]
    fn an_images_tag_sets_the_version() {
        for tag in ["3.5.24-0", "v3.5.24_vmware.1", "3.5.24-0@sha256:00"] {
            let spec = respelled(json!({"etcd": {"local": {"imageTag": tag}}}), json!({})).unwrap();
            assert_eq!(spec["etcd"]["stacked"]["version"], "3.5.24");
        }
    }

    #[test]
    fn two_spellings_that_disagree_are_both_named() {
        let stacked = |fields| json!({"etcd": {"stacked": fields}});
        let external = |url| json!({"etcd": {"external": {"endpoints": [url]}}});
        let surge = json!({"maxSurge": 2, "strategy": {"rollingUpdate": {"maxSurge": 1}}});
        let tag = json!({"etcd": {"local": {"imageTag": "3.5.24-0"}}});
        for (cluster, ours, their_field, our_field) in [
            (
                json!({}),
                json!({"rollout": surge}),
                "rollingUpdate.maxSurge",
                "spec.rollout.maxSurge",
            ),
            (
                json!({"dns": {"imageTag": "a"}}),
                json!({"addons": {"coreDNS": {"imageTag": "b"}}}),
                "dns.imageTag",
                "coreDNS.imageTag",
            ),
            (
                tag.clone(),
                stacked(json!({"version": "3.6.5"})),
                "local.imageTag",
                "stacked.version",
            ),
            (
                tag,
                json!({"etcd": {"dedicated": {}}}),
                "etcd.local",
                "spec.etcd.dedicated",
            ),
            (
                local(&[("quota-backend-bytes", "8589934592")]),
                stacked(json!({"quota": "4Gi"})),
                "extraArgs[0]",
                "stacked.quota",
            ),
            (
                local(&[("log-level", "warn")]),
                stacked(json!({"extraArgs": {"log-level": "info"}})),
                "extraArgs[0]",
                "log-level",
            ),
            (
                external("https://a:1"),
                external("https://b:1"),
                "external.endpoints",
                "spec.etcd.external",
            ),
            (
                external("https://a:1"),
                stacked(json!({})),
                "etcd.external",
                "spec.etcd.stacked",
            ),
        ] {
            let error = respelled(cluster, ours).unwrap_err();
            assert!(
                error.field.ends_with(their_field) && error.problem.contains(our_field),
                "{error}"
            );
        }
    }

    #[test]
    fn a_flag_that_a_member_would_not_get_as_meant_is_refused_where_it_was_typed() {
        for flag in [
            ("client-cert-auth", "false"),
            ("trusted-ca-file", "/etc/kubernetes/pki/etcd/corporate.crt"),
            ("listen-metrics-urls", "http://{{ local_ipv4 }}:2381"),
        ] {
            let error = respelled(local(&[flag]), json!({})).unwrap_err();
            assert_eq!(error.field, format!("{LOCAL_ETCD}.extraArgs[0]"));
        }
    }
}
