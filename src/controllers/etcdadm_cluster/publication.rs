//! What clients are told: the endpoints, and the Secrets for the control plane. No I/O.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::control_plane;
use super::execute::Operation;
use super::observe::Observed;
use crate::api::names::{self, ClusterSecret};
use crate::api::network::client_url;
use crate::cloudinit::follower;
use crate::engine;
use crate::engine::action::required;
use crate::engine::rotation::Rotation;
use crate::engine::{Action, NotObserved, Secrets};
use crate::members::machines::renewal as renewal_time;
use crate::objects;
use crate::pki::Authority;

impl Observed {
    /// Each new list replaces a control plane that copies it, so such a one is shown none but the last of a rollout.
    pub fn client_urls(&self) -> Option<String> {
        let frozen = !self.etcd().membership.is_whole()
            && self.is_listed()
            && self.etcd().secrets.endpoints().is_some();
        if frozen {
            return None;
        }
        let urls: Vec<_> = self
            .etcd()
            .serving_voters()?
            .iter()
            .map(|(_, address)| client_url(*address))
            .collect();
        Some(urls.join(","))
    }

    pub fn follower_script(&self) -> Option<String> {
        Some(follower::script(
            &self.etcd().record.as_ref()?.proposal.as_ref()?.id,
            &self.etcd().serving_voters()?,
        ))
    }

    /// Returns the value of `status.ready`.
    pub fn is_ready(&self, now: Timestamp) -> bool {
        let membership = &self.etcd().membership;
        let alone = [
            membership.hosts.len(),
            membership.members.iter().flatten().count(),
        ] == [membership.replicas; 2];
        membership.is_whole()
            && membership.staying().all(|host| membership.outdated_reason(host).is_none())
            // A control plane that lists the old members may be waiting for this before it lets them go.
            && (alone || self.is_listed())
            && self.etcd().is_committed()
            // EKS Anywhere takes this for the end of its upgrade, and a spec that cannot be read makes no Machine due.
            && (self.validated.is_ok() || !self.object.annotations().contains_key(names::UPGRADING_ANNOTATION))
            && next(self, now).is_none_or(|which| which == ClusterSecret::ApiServerClient && self.client_expiry.is_some())
    }
}

/// Returns the action that writes the first Secret that is missing or out of date.
pub fn action(observed: &Observed, now: Timestamp) -> Option<Action<Operation>> {
    let which = next(observed, now)?;
    let (description, operation) = match which {
        ClusterSecret::Init => ("Publish the endpoints", write_endpoints(observed)),
        ClusterSecret::Follower => (
            "Publish the follower's script",
            write_follower_script(observed),
        ),
        ClusterSecret::CaCertificate => {
            ("Publish the CA certificate", write_ca_certificate(observed))
        }
        _ => {
            let description = "Publish the API server's client certificate";
            return Some(
                Action::new("Publish", description, Operation::PublishClientCertificate).notable(),
            );
        }
    };
    // The script changes with the endpoints, which have their own event.
    let is_notable = which != ClusterSecret::Follower;
    Some(Action {
        is_notable,
        ..Action::attempt("Publish", description, operation).widen()
    })
}

fn write_endpoints(observed: &Observed) -> Result<engine::Operation, NotObserved> {
    let voters = observed.etcd().serving_voters().unwrap_or_default();
    let (_, address) = required(voters.first(), "a voter")?;
    let urls = required(observed.client_urls(), "a voter")?;
    Ok(observed.group.write_secret(
        ClusterSecret::Init,
        &[("address", &address.to_string()), ("clientUrls", &urls)],
    ))
}

fn write_follower_script(observed: &Observed) -> Result<engine::Operation, NotObserved> {
    let script = required(observed.follower_script(), "a voter")?;
    Ok(observed
        .group
        .write_secret(ClusterSecret::Follower, &[(follower::KEY, &script)]))
}

fn write_ca_certificate(observed: &Observed) -> Result<engine::Operation, NotObserved> {
    let ca = required(observed.etcd().cas.client.as_ref().ok(), "the CA")?;
    Ok(observed
        .group
        .write_secret(ClusterSecret::CaCertificate, &[("tls.crt", &ca.bundle())]))
}

/// The first Secret that is missing or out of date. There are none before the commit.
pub fn next(observed: &Observed, now: Timestamp) -> Option<ClusterSecret> {
    let secrets = &observed.etcd().secrets;
    if observed
        .client_urls()
        .is_some_and(|urls| Some(urls) != secrets.endpoints())
    {
        return Some(ClusterSecret::Init);
    }
    let published = secrets
        .get(ClusterSecret::Follower)
        .and_then(|secret| objects::bytes(secret, follower::KEY));
    if observed
        .follower_script()
        .is_some_and(|script| Some(script.as_bytes()) != published)
    {
        return Some(ClusterSecret::Follower);
    }
    if !observed.etcd().is_committed() {
        return None;
    }
    let ca = observed.etcd().cas.client.as_ref().ok()?;
    // A KubeadmControlPlane makes its first Machine as soon as it has these two, whatever its endpoints say.
    let pair = [ClusterSecret::CaCertificate, ClusterSecret::ApiServerClient];
    if let Some(missing) = pair.into_iter().find(|which| secrets.get(*which).is_none())
        && (observed.etcd().serving_voters().is_some() || secrets.endpoints().is_some())
        && !control_plane::lacks_endpoints(observed)
    {
        return Some(missing);
    }
    if let Some(secret) = secrets.get(ClusterSecret::CaCertificate)
        && secrets.is_ours(ClusterSecret::CaCertificate)
        && !objects::text(secret, "tls.crt")
            .split_whitespace()
            .eq(ca.bundle().split_whitespace())
    {
        return Some(ClusterSecret::CaCertificate);
    }
    let is_due = renewal(observed).is_some_and(|time| time <= now);
    let is_superseded = secrets
        .pair(ClusterSecret::ApiServerClient)
        .is_some_and(|pair| {
            Rotation::of(observed.etcd()).is_some() && !ca.has_issued(&pair.certificate)
        });
    if is_due || is_superseded {
        return Some(ClusterSecret::ApiServerClient);
    }
    None
}

/// A control-plane Machine keeps the certificate that it was made with, so the one on offer must have most of its life left.
pub fn renewal(observed: &Observed) -> Option<Timestamp> {
    renewal_time(
        observed.client_expiry?,
        observed.client_validity * 2 / 3,
        observed.etcd().cas.client.as_ref().ok()?.expiry(),
    )
}

impl Secrets {
    pub fn client_expiry(&self, ca: &Authority) -> Option<Timestamp> {
        ca.leaf_expiry(&objects::text(
            self.get(ClusterSecret::ApiServerClient)?,
            "tls.crt",
        ))
    }

    /// A Secret that a control plane would read and that would not let it in, such as one left by another etcd.
    pub fn misleading(&self, ca: &Authority) -> Option<String> {
        let wrong = |which: &ClusterSecret| {
            self.pair(*which)
                .is_some_and(|pair| !ca.vouches_for(pair.certificate.as_bytes()))
        };
        [ClusterSecret::CaCertificate, ClusterSecret::ApiServerClient]
            .into_iter()
            .find(wrong)
            .map(|which| self.name(which))
    }

    /// The client URLs as last published.
    pub fn endpoints(&self) -> Option<String> {
        self.get(ClusterSecret::Init)
            .map(|secret| objects::text(secret, "clientUrls"))
    }
}
