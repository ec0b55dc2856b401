//! What a control plane gives to the Karmada that is built on it. No I/O.

use k8s_openapi::api::core::v1::Secret;

use super::components::{ETCD_ANNOTATION, FORMATION_ANNOTATION, Plane};
use crate::hosted::engine::Order;
use crate::hosted::karmada::{Base, Etcd, Plan};

/// Absent unless there is a sound `spec.karmada`. Its pods are then left as they are.
pub fn plan(plane: &Plane, order: &mut Order) -> Option<Plan> {
    let observed = plane.observed;
    let (wish, sight) = (observed.wish.karmada()?, observed.karmada.as_ref()?);
    let servers = observed.etcd_endpoints().map(|endpoints| endpoints.join(","));
    let annotations =
        [(ETCD_ANNOTATION, servers.as_deref().ok()), (FORMATION_ANNOTATION, observed.backing.formation())];
    let annotations = annotations.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
    // Without its settings, the API server's prefix is not known.
    let flags = &observed.wish.api_server.as_ref().ok()?.flags;
    let prefix = flags.iter().rfind(|(name, _)| name == "etcd-prefix").map(|(_, value)| value.clone());
    let secrets: Vec<&Secret> = order.stock.secrets.iter().chain(&observed.mounted).collect();
    let base = Base {
        name: observed.estate.names.stem(),
        namespace: &observed.estate.names.namespace,
        replicas: observed.wish.replicas,
        ca: &plane.keys.ca,
        server: plane.inner_server(),
        lifetime: observed.wish.validity,
        etcd: Etcd { servers, prefix, login: &|credentials, client| plane.with_etcd(credentials, client), annotations },
        secrets: &secrets,
    };
    Some(Plan::new(order, wish, &base, sight))
}
