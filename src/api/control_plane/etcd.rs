//! `spec.etcd`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::capi::ContractRef;
use crate::api::etcdadm_config::{CloudInitConfig, EtcdadmConfigSpec, Quota, quota_schema};
use crate::api::policy::{Authorities, Certificates, MachineTemplate, Remediation, Rollout};

/// Where the cluster's data is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub struct Etcd {
    /// A member on each control-plane host.
    pub stacked: Option<Stacked>,
    /// An EtcdadmCluster of the same Cluster, which you create.
    pub cluster_ref: Option<ClusterRef>,
    /// An EtcdadmCluster that the control plane creates, keeps in step and deletes.
    pub dedicated: Option<Dedicated>,
    /// An etcd that you run.
    pub external: Option<External>,
}

/// A member on each control-plane host. A change replaces the Machines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stacked {
    /// Which etcd to install, from where and to where.
    #[serde(flatten)]
    pub install: CloudInitConfig,
    /// The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such as 8Gi. etcd's default is 2Gi.
    #[schemars(schema_with = "quota_schema")]
    pub quota: Option<Quota>,
    /// More etcd settings, by flag name. Those that Quorate manages are refused.
    #[schemars(extend("maxProperties" = 100))]
    pub extra_args: BTreeMap<String, String>,
    /// Networks in CIDR notation, best first. A member advertises its first address in one of them.
    #[schemars(length(max = 16))]
    pub advertise_networks: Vec<String>,
    /// The TLS 1.2 cipher suites that etcd accepts, by their Go names, joined by commas.
    pub cipher_suites: Option<String>,
    /// When etcd's CAs are replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates: Option<Authorities>,
}

impl Stacked {
    /// The same, as a dedicated host would be told it.
    pub fn config(&self) -> EtcdadmConfigSpec {
        EtcdadmConfigSpec {
            cloud_init_config: Some(self.install.clone()),
            quota: self.quota.clone(),
            extra_args: Some(self.extra_args.clone()),
            advertise_networks: Some(self.advertise_networks.clone()),
            cipher_suites: self.cipher_suites.clone(),
            ..EtcdadmConfigSpec::default()
        }
    }
}

/// An EtcdadmCluster in this namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRef {
    /// Its name.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

/// The fields of an EtcdadmCluster, with defaults from the control plane.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dedicated {
    /// The number of members: 1, 3, 5, 7 or 9. The default is 3.
    #[schemars(extend("enum" = [1, 3, 5, 7, 9]))]
    pub replicas: Option<i32>,
    /// The machine template. The default is the control plane's.
    pub infrastructure_ref: Option<ContractRef>,
    /// The Kubernetes version of the Machines, by which some providers pick an image. By default each new Machine gets the
    /// control plane's present version, and an upgrade of Kubernetes alone replaces none.
    pub version: Option<String>,
    /// How each host is set up.
    pub etcdadm_config_spec: Option<EtcdadmConfigSpec>,
    /// Labels, annotations and timeouts for the Machines.
    pub machine_template: Option<MachineTemplate>,
    /// How Machines are replaced.
    pub rollout: Option<Rollout>,
    /// When Machines that have failed are replaced.
    pub remediation: Option<Remediation>,
    /// How long new certificates last, and when the CAs are replaced.
    pub certificates: Option<Certificates>,
}

/// Its CA is in Secret CLUSTER-etcd, and a client certificate with its key in CLUSTER-apiserver-etcd-client.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct External {
    /// The members' client URLs, such as https://etcd-1.example:2379. A change replaces the Machines.
    #[schemars(length(min = 1, max = 9))]
    pub endpoints: Vec<String>,
}
