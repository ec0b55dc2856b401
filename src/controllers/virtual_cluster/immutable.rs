//! The API server's settings that cannot change once it has served. Services keep their addresses, and another prefix in etcd
//! would hide all the data. No I/O.

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Container;

use super::blueprint::{Role, range_and_prefix};
use super::observe::Observed;
use super::record::TenantRecord;
use super::validation::parse_service_ranges;
use crate::api::tenancy::VirtualCluster;
use crate::controllers::immutable::{FirstValues, Immutable, Setting};
use crate::hosted::pod::is_ready;

/// How an API server's settings compare with the first values.
#[derive(Default)]
pub struct Edits {
    /// A message with the old and the new value of each edit.
    pub report: Option<String>,
    /// The first Service ranges, if they were edited.
    pub first_ranges: Option<Vec<IpNet>>,
    /// The values to store in the record.
    pub first_values: FirstValues,
}

/// The recorded values, or else those of an API server that is ready. There are none before the API has served.
pub fn first_values(record: Option<&TenantRecord>, observed: &Observed) -> Option<FirstValues> {
    if let Some(record) = record.filter(|record| !record.first_values.is_empty()) {
        return Some(record.first_values.clone());
    }
    let pod = observed
        .live_objects
        .pods
        .iter()
        .find(|pod| Role::ApiServer.has_pod(pod) && is_ready(pod))?;
    Some(
        compare(
            &observed.cluster,
            &FirstValues::default(),
            pod.spec.as_ref()?.containers.first()?,
        )
        .first_values,
    )
}

pub fn compare(cluster: &VirtualCluster, first: &FirstValues, api_server: &Container) -> Edits {
    let Some([range, prefix]) = range_and_prefix(api_server) else {
        return Edits {
            first_values: first.clone(),
            ..Edits::default()
        };
    };
    let range = match parse_service_ranges(range) {
        Ok(parsed) => parsed
            .iter()
            .map(IpNet::to_string)
            .collect::<Vec<_>>()
            .join(","),
        Err(_) => range.into(),
    };
    let mut immutable = Immutable::new(cluster, first.clone());
    let field = "The Service range, from spec.serviceCidr or the ClusterVersion's --service-cluster-ip-range,";
    let first_range = immutable.keep(Setting {
        key: "services",
        field,
        value: &range,
        default: "10.0.0.0/24",
    });
    let field = "The ClusterVersion's --etcd-prefix";
    immutable.keep(Setting {
        key: "etcdPrefix",
        field,
        value: prefix,
        default: "/registry",
    });
    Edits {
        report: immutable.cause().map(|cause| cause.message),
        first_ranges: first_range.map(|text| parse_service_ranges(&text).unwrap_or_default()),
        first_values: immutable.first_values().clone(),
    }
}
