//! The spec, checked and with its defaults. A mistake in one part holds back only that part.

use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;

use super::versions::Versions;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::component::{Component, ComponentSettings, PodPlacement};
use crate::api::network::is_host_name;
use crate::api::settings::{SpecError, require};
use crate::api::version::KubernetesVersion;
use crate::api::{names, non_blank};
use crate::controllers::control_plane::external_etcd;
use crate::hosted::component::secret_names;
use crate::karmada;
use crate::pki::YEAR;
use crate::workload::addons::Addon;

/// The flags that would take the API servers away from their etcd, or from their Service.
const MANAGED_FLAGS: [&str; 5] = [
    "secure-port",
    "etcd-servers",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
];

pub struct ValidatedSpec {
    pub replicas: i32,
    /// The spec's version, or the one that runs if the spec's cannot be used.
    pub version: Option<KubernetesVersion>,
    pub repository: String,
    pub validity: SignedDuration,
    pub placement: Result<PodPlacement, SpecError>,
    pub api_server: Result<ComponentSettings, SpecError>,
    pub controller_manager: Result<ComponentSettings, SpecError>,
    pub scheduler: Result<ComponentSettings, SpecError>,
    karmada: Option<Result<karmada::ValidatedSpec, SpecError>>,
    /// The entries of `spec.expose.certSANs` that are names or addresses.
    pub cert_sans: Vec<String>,
    pub addons: Vec<Addon>,
    /// The first mistake in any other field.
    mistake: Option<SpecError>,
}

impl ValidatedSpec {
    pub fn new(object: &QuorateHostedControlPlane, versions: &Versions) -> Self {
        let spec = &object.spec;
        let version = versions.admit(&spec.version);

        let pull_secrets = spec
            .image_pull_secrets
            .iter()
            .map(|name| name.trim().into())
            .collect();
        let placement = spec
            .placement
            .checked(&PodPlacement {
                pull_secrets,
                ..PodPlacement::default()
            })
            .map_err(|error| error.under("spec"));
        let settings = |field: &str, component: &Component, managed: &[&str]| {
            component
                .checked(placement.as_ref().map_err(Clone::clone)?, managed)
                .map_err(|error| error.under(field))
        };
        let sans = spec
            .expose
            .cert_sans
            .iter()
            .map(|text| text.trim().trim_matches(['[', ']']).to_string());
        let (cert_sans, unfit): (Vec<_>, Vec<_>) =
            sans.partition(|text| is_host(text.trim_start_matches("*.")));
        let host = spec
            .control_plane_endpoint
            .as_ref()
            .map(|endpoint| endpoint.host.trim().trim_matches(['[', ']']))
            .filter(|host| !host.is_empty());
        let mut endpoints = spec
            .etcd
            .external
            .iter()
            .flat_map(|external| &external.endpoints);
        let checks = [
            version
                .as_ref()
                .map(drop)
                .map_err(|problem| SpecError::new("spec.version", problem)),
            require(
                unfit.is_empty(),
                "spec.expose.certSANs",
                &format!("{unfit:?} are no names or addresses"),
            ),
            require(
                host.is_none_or(is_host),
                "spec.controlPlaneEndpoint.host",
                "must be a name or an address, with no scheme or port",
            ),
            require(
                endpoints.all(|url| external_etcd::external(url).is_some()),
                "spec.etcd.external.endpoints",
                "must be such as https://HOST:2379",
            ),
            spec.network_policy.check(),
        ];

        let wanted = |enabled: Option<bool>, skip| {
            enabled != Some(false) && !object.annotations().contains_key(skip)
        };
        let proxy = &spec.addons.kube_proxy;
        let dns = &spec.addons.core_dns;
        let addons = [
            wanted(proxy.enabled, names::SKIP_KUBE_PROXY_ANNOTATION)
                .then(|| Addon::KubeProxy(proxy.configuration.clone())),
            wanted(dns.enabled, names::SKIP_COREDNS_ANNOTATION)
                .then(|| Addon::CoreDns(dns.clone())),
        ];
        Self {
            replicas: spec.replicas.unwrap_or(2),
            version: version.ok().or(versions.present.clone()),
            repository: non_blank(&spec.image_repository)
                .unwrap_or("registry.k8s.io")
                .trim_end_matches('/')
                .into(),
            validity: spec
                .certificates
                .validity_seconds
                .map_or(YEAR, |seconds| SignedDuration::from_secs(seconds.into())),
            api_server: settings("spec.apiServer", &spec.api_server, &MANAGED_FLAGS),
            controller_manager: settings(
                "spec.controllerManager",
                &spec.controller_manager,
                &MANAGED_FLAGS[..1],
            ),
            scheduler: settings("spec.scheduler", &spec.scheduler, &MANAGED_FLAGS[..1]),
            karmada: spec.karmada.as_ref().map(|spec| {
                karmada::ValidatedSpec::of(spec, placement.as_ref().map_err(Clone::clone)?)
                    .map_err(|error| error.under("spec.karmada"))
            }),
            placement,
            cert_sans,
            addons: addons.into_iter().flatten().collect(),
            mistake: checks.into_iter().find_map(Result::err),
        }
    }

    pub fn component_settings(
        &self,
    ) -> impl Iterator<Item = &Result<ComponentSettings, SpecError>> {
        [&self.api_server, &self.controller_manager, &self.scheduler].into_iter()
    }

    /// Returns `spec.karmada`, if it is set and valid.
    pub fn karmada(&self) -> Option<&karmada::ValidatedSpec> {
        self.karmada.as_ref()?.as_ref().ok()
    }

    /// The user's own Secrets that any component reads.
    pub fn secret_names(&self) -> impl Iterator<Item = String> {
        let karmada = self
            .karmada()
            .into_iter()
            .flat_map(karmada::ValidatedSpec::component_settings);
        self.component_settings()
            .flatten()
            .chain(karmada)
            .flat_map(secret_names)
    }

    pub fn mistake(&self) -> Option<&SpecError> {
        let karmada = self
            .karmada
            .as_ref()
            .and_then(|validated| validated.as_ref().err());
        self.mistake
            .as_ref()
            .or_else(|| {
                self.component_settings()
                    .find_map(|settings| settings.as_ref().err())
            })
            .or(karmada)
    }
}

pub fn is_host(text: &str) -> bool {
    is_host_name(text) || text.parse::<std::net::IpAddr>().is_ok()
}
