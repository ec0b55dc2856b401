//! What a host was made from, as the user wrote it. It is stored beside the host's bootstrap data, and drift is judged on it
//! alone, so that no change in Quorate can make a Machine seem outdated (rule 8).

use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::external_etcd::{self, EtcdTopology};
use crate::api::control_plane::etcd::Stacked;
use crate::api::control_plane::kubeadm::KubeadmConfigSpec;
use crate::api::control_plane::settings::NodeSettings;
use crate::api::control_plane::spellings::LOCAL_ETCD;
use crate::api::control_plane::{QuorateControlPlane, QuorateControlPlaneSpec};
use crate::api::settings::{Settings, SpecError};
use crate::api::version;
use crate::objects;

pub const KEY: &str = "origin";
pub const STACKED_FIELD: &str = "spec.etcd.stacked";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The version of this stored form.
    format: u32,
    pub kubeadm_config_spec: KubeadmConfigSpec,
    stacked: Option<Stacked>,
    /// The etcd version of a stacked member, if the spec names none.
    pub etcd_version: String,
    external: Vec<String>,
}

/// An `Origin` that is checked and in one spelling.
#[derive(PartialEq)]
pub struct Build {
    pub node: NodeSettings,
    pub etcd: Option<Settings>,
    /// The user's own etcd.
    pub external: Vec<String>,
}

impl Origin {
    pub fn of(object: &QuorateControlPlane, etcd_version: &str) -> Self {
        let etcd = &object.spec.etcd;
        Self {
            format: FORMAT,
            kubeadm_config_spec: object.spec.kubeadm_config_spec.clone(),
            stacked: (EtcdTopology::of(object) == EtcdTopology::Stacked)
                .then(|| etcd.stacked.clone().unwrap_or_default()),
            etcd_version: etcd_version.into(),
            external: etcd
                .external
                .as_ref()
                .map(|external| external.endpoints.clone())
                .unwrap_or_default(),
        }
    }

    pub fn stored(data: &Secret) -> Option<Self> {
        serde_json::from_slice(objects::bytes(data, KEY)?)
            .ok()
            .filter(|origin: &Self| origin.format == FORMAT)
    }

    /// Gives a spec the settings of this host's member.
    pub fn copy_stacked_etcd_to(self, spec: &mut QuorateControlPlaneSpec) {
        spec.etcd.stacked = self.stacked;
        spec.kubeadm_config_spec.cluster_configuration.etcd =
            self.kubeadm_config_spec.cluster_configuration.etcd;
    }

    pub fn build(&self) -> Result<Build, SpecError> {
        let mut external = Vec::new();
        for text in &self.external {
            let Some((url, ..)) = external_etcd::external(text) else {
                return Err(SpecError::new(
                    "spec.etcd.external.endpoints",
                    "must be URLs such as https://etcd.example:2379",
                ));
            };
            external.push(url.to_string());
        }
        external.sort();
        Ok(Build {
            node: NodeSettings::new(&self.kubeadm_config_spec)
                .map_err(|error| error.under("spec.kubeadmConfigSpec"))?,
            etcd: self
                .stacked
                .as_ref()
                .map(|stacked| self.member_settings(stacked))
                .transpose()?,
            external,
        })
    }

    fn member_settings(&self, stacked: &Stacked) -> Result<Settings, SpecError> {
        let mut settings =
            Settings::new(&stacked.config(), &self.etcd_version).map_err(|mut error| {
                error.field = error.field.replace("cloudInitConfig.", "");
                error.under(STACKED_FIELD)
            })?;
        let local = &self.kubeadm_config_spec.cluster_configuration.etcd.local;
        local
            .complete(&mut settings)
            .map_err(|error| error.under(LOCAL_ETCD))?;
        Ok(settings)
    }
}

/// Returns the settings of the member on a control-plane host, given its bootstrap data Secret.
pub fn member_settings(data: &Secret) -> Option<Settings> {
    Origin::stored(data)?.build().ok()?.etcd
}

/// Checks the part of a spec that hosts are made from.
pub fn check_host_settings(spec: QuorateControlPlaneSpec) -> Result<(), SpecError> {
    let object = QuorateControlPlane::new("", spec.respelled()?);
    Origin::of(&object, version::DEFAULT).build().map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn build(spec: Value) -> Result<Build, SpecError> {
        Origin::of(
            &QuorateControlPlane::new("a", serde_json::from_value(spec).unwrap()),
            "3.6.17",
        )
        .build()
    }

    /// Every later release must read this, and take it for the same as the spec below.
    #[test]
    fn format_1_opens_whole() {
        let stored = r#"{"format":1,"etcdVersion":"3.5.37","external":[],"stacked":{"quota":"8Gi"},"kubeadmConfigSpec":{
            "preKubeadmCommands":["a\nb"],"clusterConfiguration":{"scheduler":{"extraArgs":[{"name":"v","value":"2"}]}}}}"#;
        let stored = serde_json::from_str::<Origin>(stored)
            .unwrap()
            .build()
            .unwrap();
        let spec = |version| {
            let cluster = json!({"scheduler": {"extraArgs": [{"name": "--v", "value": "2 "}]}});
            json!({
                "etcd": {"stacked": {"quota": 8_u64 << 30, "version": version}},
                "kubeadmConfigSpec": {"preKubeadmCommands": ["a\r\nb"], "clusterConfiguration": cluster},
            })
        };
        assert!(stored == build(spec("v3.5.37")).unwrap());
        assert!(stored != build(spec("3.5.38")).unwrap());
    }

    #[test]
    fn errors_name_the_field_as_the_user_sees_it() {
        let field = |etcd| build(json!({"etcd": etcd})).err().unwrap().field;
        assert_eq!(
            field(json!({"stacked": {"version": "4"}})),
            "spec.etcd.stacked.version"
        );
        for url in [
            "http://a:2379",
            "https://a",
            "a:2379",
            "https://u:p@a:2379",
            "https://a:2379/x",
        ] {
            assert_eq!(
                field(json!({"external": {"endpoints": [url]}})),
                "spec.etcd.external.endpoints"
            );
        }
        let endpoints = json!([" https://b:2379/\n", "https://[2001:db8::1]:1"]);
        let external = build(json!({"etcd": {"external": {"endpoints": endpoints}}}))
            .unwrap()
            .external;
        assert_eq!(external, ["https://[2001:db8::1]:1", "https://b:2379"]);
    }
}
