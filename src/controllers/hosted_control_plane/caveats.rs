//! What is accepted of a hosted control plane, but that the user should know about. No I/O.

use std::net::IpAddr;

use super::exposure::Exposure;
use super::observe::{HostedEtcd, Observed};
use crate::api::condition::Cause;
use crate::api::condition::Severity::Warning;
use crate::api::hosted::QuorateHostedControlPlaneSpec as Spec;
use crate::api::reason::Reason;
use crate::api::version::EtcdVersion;
use crate::controllers::control_plane::untested;
use crate::hosted::ManagementCluster;

/// Warns of the fields that the Service's type has no use for.
fn unused_fields(spec: &Spec) -> Option<(Reason, String)> {
    let expose = &spec.expose;
    let is_cluster_ip = expose.kind() == "ClusterIP";
    let balanced = expose.kind() == "LoadBalancer";
    let fields = [
        (
            "spec.expose.nodePort",
            is_cluster_ip && expose.node_port.is_some(),
        ),
        (
            "spec.konnectivity.nodePort",
            is_cluster_ip
                && spec
                    .konnectivity
                    .as_ref()
                    .is_some_and(|konnectivity| konnectivity.node_port.is_some()),
        ),
        (
            "spec.expose.loadBalancerClass",
            !balanced && expose.load_balancer_class.is_some(),
        ),
        (
            "spec.expose.loadBalancerSourceRanges",
            !balanced && !expose.load_balancer_source_ranges.is_empty(),
        ),
    ];
    let unused = fields
        .iter()
        .filter(|(_, is_unused)| *is_unused)
        .map(|(field, _)| *field)
        .collect::<Vec<_>>()
        .join(", ");
    if unused.is_empty() {
        return None;
    }
    let message = format!(
        "A Service of type {} has no use for {unused}.",
        expose.kind()
    );
    Some((Reason::UnusedFields, message))
}

/// Warns if the Cluster has another endpoint than the control plane.
fn differing_endpoint(exposure: &Exposure) -> Option<(Reason, String)> {
    let host = exposure.endpoint.host.trim().trim_matches(['[', ']']);
    if exposure.public_host == host && exposure.endpoint.port == Some(exposure.public_port.into()) {
        return None;
    }
    let message = format!(
        "The Cluster's endpoint is {}. Workers and the kubeconfig have that, so it must lead here.",
        exposure.public.endpoint
    );
    Some((Reason::EndpointDiffers, message))
}

/// Warns if the manager cannot resolve the endpoint's host.
fn unresolved_endpoint(observed: &Observed) -> Option<(Reason, String)> {
    let exposure = observed.exposure.as_ref().ok()?;
    if !observed.addresses.is_empty() {
        return None;
    }
    let message = format!(
        "The manager finds no address for {}, so the Service kubernetes may lead nowhere.",
        exposure.public_host
    );
    Some((Reason::EndpointUnresolved, message))
}

/// Returns what is accepted, but that the user should know about.
pub fn caveats(observed: &Observed) -> Option<Cause> {
    let spec = &observed.object.spec;
    let exposure = observed.exposure.as_ref().ok();
    let node = exposure.and_then(|exposure| {
        node_caveat(
            &exposure.public_host,
            observed.record.node_address,
            &observed.management,
        )
    });
    let volumes = match &observed.etcd {
        HostedEtcd::Pods(pods) => pods.small_volume(),
        HostedEtcd::External(_) => None,
    };
    let etcd = observed
        .etcd
        .pods()
        .and_then(|pods| pods.etcd.wanted_version.as_ref());
    // An event is published only when the first reason changes, so the endpoint's Node comes first.
    let all = [
        node,
        untested(&spec.version, etcd),
        old_etcd(observed, etcd),
        unused_fields(spec),
        exposure.and_then(differing_endpoint),
        unresolved_endpoint(observed),
        volumes,
        closed_pod_ranges(observed),
    ];
    let (reasons, sentences): (Vec<_>, Vec<_>) = all.into_iter().flatten().unzip();
    reasons
        .first()
        .map(|reason| Cause::new(Warning, *reason, sentences.join(" ")))
}

/// Warns of an etcd that is older than Kubernetes supports. No kubeadm runs here, so nothing refuses it.
fn old_etcd(observed: &Observed, wanted: Option<&EtcdVersion>) -> Option<(Reason, String)> {
    let etcd = match &observed.etcd {
        HostedEtcd::Pods(_) => wanted?.clone(),
        HostedEtcd::External(etcd) => etcd.oldest_version()?,
    };
    let kubernetes = observed.validated.version.as_ref()?;
    let lowest = kubernetes.kubeadm().lowest_etcd;
    let message =
        format!("Kubernetes {kubernetes} supports etcd from {lowest} on; upgrade etcd {etcd}.");
    (etcd < lowest).then_some((Reason::UntestedVersion, message))
}

/// Warns of an endpoint that is one management Node's address. `recorded` is the address that a Node was last seen to have.
fn node_caveat(
    host: &str,
    recorded: Option<IpAddr>,
    management: &ManagementCluster,
) -> Option<(Reason, String)> {
    let address = host.parse().ok()?;
    if management.node_addresses.contains(&address) {
        let message = format!(
            "The endpoint {address} is the address of one Node of the management cluster, so workers and kubeconfigs are cut \
             off when that Node goes. Create control planes with a name of your own in spec.controlPlaneEndpoint.host."
        );
        return Some((Reason::EndpointOnOneNode, message));
    }
    let message = format!(
        "No Node of the management cluster has the endpoint's address {address} any more, so workers and kubeconfigs do not \
         reach the API. Give a Node that address, or forward it to one."
    );
    (recorded == Some(address)).then_some((Reason::EndpointNodeGone, message))
}

/// Warns that webhooks in the hosted cluster's pods cannot be reached.
fn closed_pod_ranges(observed: &Observed) -> Option<(Reason, String)> {
    let spec = &observed.object.spec;
    let policy = &spec.network_policy;
    let settled =
        !policy.is_enabled() || !policy.extra_egress.is_empty() || spec.konnectivity.is_some();
    if settled || !observed.workers.exist() {
        return None;
    }
    let message = format!(
        "The management cluster also has addresses in the Cluster's pod range {}, so the NetworkPolicy keeps the API servers \
         from webhooks and aggregated APIs there. Set spec.konnectivity, or spec.networkPolicy.extraEgress.",
        observed.traffic().shared_pod_ranges().first()?
    );
    Some((Reason::PodRangeShared, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_on_one_node_is_warned_of_and_again_when_that_node_goes() {
        let [node, gone] = ["192.0.2.1", "192.0.2.2"].map(|text| text.parse::<IpAddr>().unwrap());
        let management = ManagementCluster {
            node_addresses: [node].into(),
            ..Default::default()
        };
        let reason =
            |host, recorded| node_caveat(host, recorded, &management).map(|(reason, _)| reason);
        assert_eq!(reason("192.0.2.1", None), Some(Reason::EndpointOnOneNode));
        assert_eq!(
            reason("192.0.2.2", Some(gone)),
            Some(Reason::EndpointNodeGone)
        );
        assert_eq!(
            [reason("192.0.2.2", None), reason("api.example", Some(gone))],
            [None, None]
        );
    }
}
