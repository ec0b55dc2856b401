//! The Machines that a KubeadmControlPlane made, and that `quorate adopt` has given to a control plane. No I/O.

use super::observe::Observed;
use super::origin::Origin;
use crate::api::names::ClusterSecret;
use crate::engine::{Action, Secrets};
use crate::etcd::routes::RouteState;
use crate::machines::MachineObjects;
use crate::objects::Handle;
use crate::workload::addons::{Addon, Gateway};

/// Returns what a Machine was made from. All adopted Machines share the spec that they were adopted with.
pub fn origin_of(parts: &MachineObjects, secrets: &Secrets) -> Option<Origin> {
    if parts.machine.is_kubeadms() {
        return adopted_origin(secrets);
    }
    Origin::stored(parts.data()?)
}

pub fn adopted_origin(secrets: &Secrets) -> Option<Origin> {
    Origin::stored(secrets.get(ClusterSecret::Adoption)?)
}

fn any_is_left(observed: &Observed) -> bool {
    let mut states = observed.group.machines.iter();
    states.any(|state| state.parts.machine.is_kubeadms())
}

/// Deletes the saved KubeadmControlPlane once it has no Machine to go back to.
pub fn forget(observed: &Observed) -> Option<Action> {
    let secret = observed.etcd().secrets.get(ClusterSecret::Adoption)?;
    if any_is_left(observed) || observed.group.machines.is_empty() {
        return None;
    }
    let description = "Delete the saved KubeadmControlPlane, since none of its Machines is left";
    Some(Action::delete("EndAdoption", Handle::of(secret), description).notable())
}

/// Leaves what kubeadm has put in the cluster as it is while its hosts are there, so that taking them over
/// restarts nothing and can be undone. Only what the spec names outright is applied meanwhile.
pub fn restrict_addons(observed: &Observed, addons: &mut Vec<Addon>) {
    if !any_is_left(observed) {
        return;
    }
    addons.retain(|addon| match addon {
        Addon::CoreDns(settings) => settings.image_tag.is_some(),
        Addon::KubeProxy(configuration) => !configuration.is_empty(),
        _ => false,
    });
    addons.insert(0, Addon::JoiningRights);
    addons.push(Addon::Gateway(gateway(observed)));
}

/// kubeadm's hosts have no relay. So where only the API can be reached, the first host of Quorate's own
/// is reached through a gateway on them, until its own relay works.
fn gateway(observed: &Observed) -> Option<Gateway> {
    let hosts = observed.group.hosts();
    let own: Vec<_> = hosts
        .filter(|(state, _)| !state.parts.machine.is_kubeadms())
        .collect();
    let has_relay = own.iter().any(|(_, host)| host.serves());
    if has_relay || !matches!(observed.etcd().probe.route, RouteState::Relayed(_)) {
        return None;
    }
    let mut nodes = observed.nodes.iter().flatten();
    Some(Gateway {
        image: nodes.find_map(|node| node.etcd_image.clone())?,
        target: own.iter().find_map(|(state, host)| {
            let address = state.addresses.ips.first().copied();
            address.filter(|_| host.stays())
        })?,
    })
}
