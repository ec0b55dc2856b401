//! A hosted control plane's `spec.etcd`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::component::{Placement, Resources};
use crate::api::control_plane::etcd::{ClusterRef, External};
use crate::api::etcdadm_config::{Quota, integer_or_string};

/// Where the cluster's data is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("maxProperties" = 1))]
pub struct Etcd {
    /// Members as pods, each on a volume.
    pub pods: Option<Pods>,
    /// An EtcdadmCluster of the same Cluster, which you create.
    pub cluster_ref: Option<ClusterRef>,
    /// An etcd that you run.
    #[schemars(with = "Option<ExternalSchema>")]
    pub external: Option<External>,
}

impl Etcd {
    pub fn is_pods(&self) -> bool {
        self.cluster_ref.is_none() && self.external.is_none()
    }
}

/// Its CA is in Secret CLUSTER-etcd, and a client certificate with its key in CLUSTER-apiserver-etcd-client.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes `External` for this kind")]
struct ExternalSchema {
    /// The members' client URLs, such as https://etcd-1.example:2379. A change replaces the API servers' pods.
    #[schemars(length(min = 1, max = 9))]
    endpoints: Vec<String>,
}

/// Members as pods. A change restarts them one at a time, on the same volumes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pods {
    /// The number of members: 1, 3, 5, 7 or 9. The default is 3.
    #[schemars(extend("enum" = [1, 3, 5, 7, 9]))]
    pub replicas: Option<i32>,
    /// The etcd version, from 3.5.20 on. It goes up one minor at a time. The default is the one that runs, or at first 3.6.17.
    pub version: Option<String>,
    /// An image of that version, with etcd and etcdutl on its path. The default is etcd:VERSION-0 in the image repository.
    pub image: Option<String>,
    /// For each member's container.
    pub resources: Resources,
    /// The size at which etcd raises a NOSPACE alarm, in bytes or as a quantity such as 8Gi. etcd's default is 2Gi.
    #[schemars(schema_with = "integer_or_string")]
    pub quota: Option<Quota>,
    /// More etcd settings, by flag name. Those that Quorate manages are refused.
    #[schemars(extend("maxProperties" = 100))]
    pub extra_args: BTreeMap<String, String>,
    /// Each field that is set takes the place of that in spec.placement.
    pub placement: Placement,
    /// Each member's volume. A change replaces the members.
    pub storage: Storage,
    /// How long a member may be unhealthy before it is replaced. The default is 300, and 0 is for ever.
    #[schemars(range(min = 0))]
    pub unhealthy_timeout_seconds: Option<i32>,
    /// When etcd's CAs are replaced.
    pub certificates: PodCertificates,
}

/// When the CAs of an etcd that runs as pods are replaced.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PodCertificates {
    /// Once this time has passed, etcd's CAs are replaced if they were made before it. That restarts every member
    /// three times, one at a time and on the same volume, and replaces the API servers' pods as often.
    #[serde(
        rename = "rotateCAAfter",
        default,
        deserialize_with = "crate::api::reading::field"
    )]
    pub rotate_ca_after: Option<Time>,
}

impl PodCertificates {
    pub fn rotate_after(&self) -> Option<Timestamp> {
        self.rotate_ca_after.as_ref().map(|time| time.0)
    }
}

/// A member's volume.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// A quantity, of at least twice the quota. The default is 8Gi, or 1Gi more than twice the quota if that is larger.
    #[schemars(schema_with = "integer_or_string")]
    pub size: Option<Quota>,
    /// The default is the management cluster's default class.
    pub storage_class_name: Option<String>,
}
