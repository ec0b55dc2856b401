//! A VirtualCluster's spec, checked. No I/O.

use ipnet::IpNet;
use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;

use super::report::{Failure, Note, Topic};
use crate::api::network::is_host_name;
use crate::api::non_blank;
use crate::api::settings;
use crate::api::tenancy::{EtcdStorage, VirtualCluster};
use crate::pki::YEAR;

/// One more name or address for the API server's certificate.
const EXTERNAL_LABEL: &str = "tenancy.x-k8s.io/external-apiserver-domain";

pub struct ValidatedSpec {
    /// The names and addresses of the API that come from the VirtualCluster.
    pub hosts: Vec<String>,
    pub lifetime: SignedDuration,
    pub services: Vec<IpNet>,
    pub storage: EtcdStorage,
    pub notes: Vec<Note>,
}

impl ValidatedSpec {
    pub fn of(cluster: &VirtualCluster) -> Result<Self, Failure> {
        let spec = &cluster.spec;
        let domain = non_blank(&spec.cluster_domain)
            .unwrap_or("cluster.local")
            .trim_matches('.');
        if !is_host_name(domain) {
            return Err(Failure::InvalidSpec(format!(
                "spec.clusterDomain: {domain:?} is not a domain name"
            )));
        }
        let mut hosts = vec![
            format!("kubernetes.default.svc.{domain}"),
            cluster.name_any(),
        ];
        hosts.extend(
            cluster
                .labels()
                .get(EXTERNAL_LABEL)
                .filter(|host| !host.is_empty())
                .cloned(),
        );

        let storage = spec.etcd_storage.clone().unwrap_or_default();
        if storage
            .size
            .as_ref()
            .is_some_and(|size| settings::bytes(size).is_none())
        {
            return Err(Failure::InvalidSpec(
                "spec.etcdStorage.size: must be a quantity such as 5Gi".into(),
            ));
        }

        let days = spec
            .pki_expire_days
            .filter(|days| (1..=3650).contains(days));
        Ok(Self {
            hosts,
            lifetime: days.map_or(YEAR, |days| SignedDuration::from_hours(days * 24)),
            services: non_blank(&spec.service_cidr)
                .map(parse_service_ranges)
                .transpose()?
                .unwrap_or_default(),
            storage,
            notes: unused_field_notes(cluster),
        })
    }
}

/// Returns a note for each field that is set, and that only the pod syncer reads.
fn unused_field_notes(cluster: &VirtualCluster) -> Vec<Note> {
    let spec = &cluster.spec;
    let mut notes = Vec::new();
    for (field, prefixes) in [
        ("transparentMetaPrefixes", &spec.transparent_meta_prefixes),
        ("opaqueMetaPrefixes", &spec.opaque_meta_prefixes),
    ] {
        if !prefixes.is_empty() {
            notes.push(Note {
                topic: Topic::Unused,
                text: format!(
                    "spec.{field} is only for the pod syncer, which is a separate program"
                ),
            });
        }
    }
    notes
}

/// Parses one Service range, or one range of each address family.
pub fn parse_service_ranges(text: &str) -> Result<Vec<IpNet>, Failure> {
    let ranges: Result<Vec<IpNet>, _> = text.split(',').map(|range| range.trim().parse()).collect();
    let ranges = ranges.unwrap_or_default();
    if !matches!(
        ranges[..],
        [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)]
    ) {
        return Err(Failure::InvalidSpec(format!(
            "spec.serviceCidr: {text:?} is not a range such as 10.32.0.0/16, or one of each family"
        )));
    }
    Ok(ranges.iter().map(IpNet::trunc).collect())
}
