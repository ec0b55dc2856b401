//! The API server, the controller manager and the scheduler. Each has a Secret with only what it needs.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;

use super::exposure::Exposure;
use super::keys::Keys;
use super::konnectivity;
use super::observe::{HostedEtcd, Observed};
use crate::api::hosted::component::ComponentSettings;
use crate::api::names::CA_PHASE_ANNOTATION;
use crate::api::names::{ClusterSecret, SECRET_TYPE};
use crate::api::network::CLIENT_PORT;
use crate::api::settings::SpecError;
use crate::api::version::KubernetesVersion;
use crate::controllers::control_plane::lineage;
use crate::engine::rotation;
use crate::etcd::probe::{Probe, ProbeResult};
use crate::hosted::component::Blueprint;
use crate::hosted::credentials::{Credentials, Server};
use crate::hosted::{DesiredObjects, pod};
use crate::karmada;
use crate::members::pods as etcd;
use crate::pki::{self, Leaf, Usage};

pub const API_SERVER: &str = "apiserver";
pub const CONTROLLER_MANAGER: &str = "controller-manager";
pub const SCHEDULER: &str = "scheduler";
pub const API_PORT: i32 = 6443;
/// Where a component has its Secret.
pub const PKI: &str = "/etc/kubernetes/pki";
/// The annotation on every component's pods that has their Kubernetes version.
pub const VERSION_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-version";
/// The annotations on the API servers' pods: etcd's URLs, and its history if that is ours to tell. A restore thus replaces them.
pub const ETCD_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-etcd";
pub const FORMATION_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-formation";
/// The annotation on the pods of etcd's clients that has the phase of a rotation of its CAs.
pub const ROTATION_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-etcd-ca-phase";
const FRONT_PROXY: &str = "front-proxy-client";

/// A control plane that has its keys and its endpoint.
pub struct Renderer<'a> {
    pub observed: &'a Observed,
    pub keys: &'a Keys,
    pub exposure: &'a Exposure,
}

/// A flag that names a file of the component's Secret.
pub fn file(flag: &'static str, key: &str) -> (&'static str, String) {
    (flag, format!("{PKI}/{key}"))
}

impl Observed {
    /// Returns the etcd endpoints for the API servers, or else what those wait for.
    pub fn etcd_endpoints(&self) -> Result<Vec<String>, String> {
        self.check_lineage()?;
        match &self.etcd {
            HostedEtcd::Pods(pods) if pods.etcd.is_committed() => Ok(vec![format!(
                "https://{}:{CLIENT_PORT}",
                self.context.names.host(etcd::ROLE)
            )]),
            HostedEtcd::External(external) if !external.status.endpoints.is_empty() => {
                Ok(external.status.endpoints.clone())
            }
            _ => Err("waiting for etcd".into()),
        }
    }

    /// Rule 10: the API servers get neither the endpoints nor the certificates of an etcd that may have other data.
    fn check_lineage(&self) -> Result<(), String> {
        let HostedEtcd::External(external) = &self.etcd else {
            return Ok(());
        };
        if external
            .problem
            .as_ref()
            .is_some_and(|cause| cause.reason == lineage::REPLACED)
        {
            return Err("its etcd has been replaced".into());
        }
        // A new API server might reach endpoints before we do, so they have to show whose they are first.
        let is_silent = |probe: &Probe| {
            !probe
                .results
                .iter()
                .any(|result| matches!(result, ProbeResult::Member(..)))
        };
        let is_new = !self
            .annotated(API_SERVER, ETCD_ANNOTATION)
            .contains(external.status.endpoints.join(",").as_str());
        if self.record.etcd.is_some() && is_new && external.probe.as_ref().is_some_and(is_silent) {
            return Err("waiting for etcd's new endpoints to answer".into());
        }
        Ok(())
    }
}

impl Renderer<'_> {
    pub fn leaf(&self, name: &str, usage: Usage) -> Leaf {
        Leaf::new(name.into(), usage).lasting(self.observed.validated.validity)
    }

    /// Returns a server certificate's description, for these names and addresses.
    pub fn serving(&self, name: &str, hosts: impl IntoIterator<Item = String>) -> Leaf {
        let mut leaf = self.leaf(name, Usage::Server);
        for host in hosts {
            match host.parse::<IpAddr>() {
                Ok(address) if !leaf.addresses.contains(&address) => leaf.addresses.push(address),
                Err(_) if !leaf.names.contains(&host) => leaf.names.push(host),
                _ => {}
            }
        }
        leaf
    }

    /// Returns the API's address for pods in the management cluster.
    pub fn inner_server(&self) -> Server {
        let host = self.observed.context.names.host(API_SERVER);
        let port = self.observed.object.spec.expose.service_port();
        Server {
            name: self.exposure.public.cluster.clone(),
            url: format!("https://{host}:{port}"),
        }
    }

    /// Returns the kubeconfig for Cluster API and the user.
    pub fn admin_kubeconfig(&self) -> Credentials {
        let leaf =
            Leaf::client("kubernetes-admin".into()).lasting(self.observed.validated.validity);
        let server = Server {
            url: self.exposure.public.url(),
            ..self.inner_server()
        };
        let mut credentials = Credentials::new(
            self.observed
                .context
                .secrets
                .name(ClusterSecret::Kubeconfig),
        );
        credentials.type_ = Some(SECRET_TYPE);
        credentials.kubeconfig("value", &self.keys.client_signer.authority, leaf, server)
    }

    /// Adds `etcd-ca.crt`, `etcd-client.crt` and `etcd-client.key`. The error is what they wait for.
    pub fn with_etcd(&self, credentials: Credentials, client: &str) -> Result<Credentials, String> {
        self.observed.check_lineage()?;
        match &self.observed.etcd {
            HostedEtcd::Pods(pods) => {
                let etcd = &pods.etcd;
                if rotation::is_reverted(&etcd.secrets, &etcd.cas, etcd.observed_at) {
                    return Err("waiting for the repair of etcd's CAs".into());
                }
                let ca = etcd.cas.client.as_ref().map_err(ToString::to_string)?;
                Ok(credentials.text("etcd-ca.crt", ca.bundle()).pair(
                    "etcd-client",
                    ca,
                    self.leaf(client, Usage::Client),
                ))
            }
            HostedEtcd::External(external) => {
                let secrets = &self.observed.context.secrets;
                let missing = external
                    .obstacle
                    .as_deref()
                    .unwrap_or("waiting for etcd's Secrets");
                let ca = secrets.pair(ClusterSecret::CaCertificate).ok_or(missing)?;
                let client = secrets
                    .pair(ClusterSecret::ApiServerClient)
                    .ok_or(missing)?;
                let credentials =
                    credentials.text("etcd-ca.crt", pki::certificates_in(&ca.certificate));
                Ok(credentials
                    .text("etcd-client.crt", client.certificate)
                    .text("etcd-client.key", client.key))
            }
        }
    }

    /// The Deployment of a blueprint whose Secret, which has its name, is to be at `PKI`.
    pub fn deployment(
        &self,
        mut blueprint: Blueprint,
        settings: &Result<ComponentSettings, SpecError>,
        desired: &DesiredObjects,
    ) -> Result<Deployment, String> {
        let step = self
            .observed
            .ca_step()
            .map(|step| (CA_PHASE_ANNOTATION.into(), step));
        blueprint.annotations.extend(step);
        let (volume, mount) = pod::secret_volume("pki", &blueprint.name, PKI);
        blueprint.volumes.push(volume);
        blueprint
            .container
            .volume_mounts
            .get_or_insert_default()
            .push(mount);
        let secrets: Vec<&Secret> = desired
            .live_objects
            .secrets
            .iter()
            .chain(&self.observed.mounted)
            .collect();
        Ok(blueprint.deployment(
            settings.as_ref().map_err(ToString::to_string)?,
            desired.ownership,
            &secrets,
        ))
    }

    fn blueprint(
        &self,
        role: &'static str,
        version: &KubernetesVersion,
        port: i32,
        paths: [&str; 2],
        requests: [&str; 2],
    ) -> Blueprint {
        let validated = &self.observed.validated;
        let program = format!("kube-{role}");
        Blueprint {
            name: self.observed.context.names.of(role),
            role,
            replicas: validated.replicas,
            image: (
                format!("{}/{program}", validated.repository),
                version.to_string(),
            ),
            flags: vec![("secure-port", port.to_string())],
            container: pod::server(&program, ("HTTPS", port), paths, requests),
            annotations: [(VERSION_ANNOTATION.into(), version.to_string())].into(),
            ..Blueprint::default()
        }
    }

    pub fn api_server(
        &self,
        version: &KubernetesVersion,
        desired: &mut DesiredObjects,
    ) -> Result<Deployment, String> {
        let Self {
            observed,
            keys,
            exposure,
        } = self;
        let network = &exposure.public;
        let names = &observed.context.names;
        let service = "kubernetes.default.svc";
        let inner = [
            "kubernetes",
            "kubernetes.default",
            service,
            &format!("{service}.{}", network.domain),
            "localhost",
            "127.0.0.1",
        ];
        let outer = [
            names.of(API_SERVER),
            format!("{}.{}", names.of(API_SERVER), names.namespace),
            names.host(API_SERVER),
        ];
        let hosts = inner
            .map(String::from)
            .into_iter()
            .chain([network.api_address().to_string()])
            .chain(outer);
        let hosts = hosts.chain(
            exposure
                .hosts
                .iter()
                .chain(&observed.validated.cert_sans)
                .cloned(),
        );
        // A restart does not bring etcd back, and costs the caches.
        let mut blueprint = self.blueprint(
            API_SERVER,
            version,
            API_PORT,
            ["/livez?exclude=etcd", "/readyz"],
            ["250m", "256Mi"],
        );
        let sidecar = observed
            .object
            .spec
            .konnectivity
            .as_ref()
            .map(|spec| konnectivity::add(self, spec, &mut blueprint, desired));
        let front_proxy_ca = keys.front_proxy_ca.as_ref().map_err(ToString::to_string)?;
        let credentials = Credentials::new(names.of(API_SERVER))
            .text("ca.crt", keys.ca.bundle())
            .pair("server", &keys.ca, self.serving("kube-apiserver", hosts))
            .pair(
                "kubelet-client",
                &keys.ca,
                self.leaf("kube-apiserver-kubelet-client", Usage::Client),
            )
            .text("front-proxy-ca.crt", front_proxy_ca.bundle())
            .pair(
                FRONT_PROXY,
                front_proxy_ca,
                self.leaf(FRONT_PROXY, Usage::Client),
            )
            .text("sa.pub", &keys.service_account.certificate)
            .text("sa.key", &keys.service_account.key);
        desired
            .issue(self.with_etcd(credentials, "kube-apiserver-etcd-client")?)
            .and(sidecar.unwrap_or(Some(())))
            .ok_or(ISSUING)?;

        let endpoints = observed.etcd_endpoints()?.join(",");
        blueprint
            .annotations
            .extend(observed.etcd_client_annotations());
        blueprint.flags.extend([
            file("client-ca-file", "ca.crt"),
            file("tls-cert-file", "server.crt"),
            file("tls-private-key-file", "server.key"),
            file("kubelet-client-certificate", "kubelet-client.crt"),
            file("kubelet-client-key", "kubelet-client.key"),
            file("requestheader-client-ca-file", "front-proxy-ca.crt"),
            file("proxy-client-cert-file", "front-proxy-client.crt"),
            file("proxy-client-key-file", "front-proxy-client.key"),
            file("service-account-key-file", "sa.pub"),
            file("service-account-signing-key-file", "sa.key"),
            file("etcd-cafile", "etcd-ca.crt"),
            file("etcd-certfile", "etcd-client.crt"),
            file("etcd-keyfile", "etcd-client.key"),
            ("etcd-servers", endpoints),
            (
                "service-account-issuer",
                format!("https://{service}.{}", network.domain),
            ),
            ("service-cluster-ip-range", network.service_subnets()),
        ]);
        let karmada = observed
            .object
            .spec
            .karmada
            .iter()
            .flat_map(|_| karmada::API_FLAGS);
        let flags: BTreeMap<_, _> = API_FLAGS.into_iter().chain(karmada).collect();
        blueprint
            .flags
            .extend(flags.into_iter().map(|(flag, value)| (flag, value.into())));
        self.deployment(blueprint, &observed.validated.api_server, desired)
    }

    /// Adds the flags that the controller manager and the scheduler share, and returns their kubeconfig.
    fn client(&self, blueprint: &mut Blueprint) -> Credentials {
        let files = [
            "kubeconfig",
            "authentication-kubeconfig",
            "authorization-kubeconfig",
        ]
        .map(|flag| file(flag, "kubeconfig"));
        blueprint
            .flags
            .extend(files.into_iter().chain([("leader-elect", "true".into())]));
        let leaf = self.leaf(&format!("system:kube-{}", blueprint.role), Usage::Client);
        Credentials::new(blueprint.name.clone()).kubeconfig(
            "kubeconfig",
            &self.keys.ca,
            leaf,
            self.inner_server(),
        )
    }

    pub fn controller_manager(
        &self,
        version: &KubernetesVersion,
        desired: &mut DesiredObjects,
    ) -> Result<Deployment, String> {
        let keys = self.keys;
        let network = &self.exposure.public;
        let mut blueprint = self.blueprint(
            CONTROLLER_MANAGER,
            version,
            10257,
            ["/healthz"; 2],
            ["100m", "64Mi"],
        );
        let credentials = self
            .client(&mut blueprint)
            .text("ca.crt", keys.ca.bundle())
            .text("signer.crt", keys.client_signer.authority.signer())
            .text("signer.key", &keys.client_signer.key)
            .text("sa.key", &keys.service_account.key);
        desired.issue(credentials).ok_or(ISSUING)?;
        let controllers = match self.observed.object.spec.karmada {
            Some(_) => karmada::KUBE_CONTROLLERS,
            None => "*,bootstrapsigner,tokencleaner",
        };
        blueprint.flags.extend([
            file("root-ca-file", "ca.crt"),
            file("cluster-signing-cert-file", "signer.crt"),
            file("cluster-signing-key-file", "signer.key"),
            file("service-account-private-key-file", "sa.key"),
            ("use-service-account-credentials", "true".into()),
            ("controllers", controllers.into()),
            ("cluster-name", network.cluster.clone()),
            ("service-cluster-ip-range", network.service_subnets()),
        ]);
        if !network.pod_subnets().is_empty() {
            blueprint.flags.extend([
                ("allocate-node-cidrs", "true".into()),
                ("cluster-cidr", network.pod_subnets()),
            ]);
        }
        self.deployment(
            blueprint,
            &self.observed.validated.controller_manager,
            desired,
        )
    }

    pub fn scheduler(
        &self,
        version: &KubernetesVersion,
        desired: &mut DesiredObjects,
    ) -> Result<Deployment, String> {
        let mut blueprint = self.blueprint(
            SCHEDULER,
            version,
            10259,
            ["/livez", "/readyz"],
            ["50m", "32Mi"],
        );
        desired.issue(self.client(&mut blueprint)).ok_or(ISSUING)?;
        self.deployment(blueprint, &self.observed.validated.scheduler, desired)
    }
}

const ISSUING: &str = "its certificates are being issued";

const API_FLAGS: [(&str, &str); 14] = [
    ("allow-privileged", "true"),
    ("authorization-mode", "Node,RBAC"),
    ("enable-admission-plugins", "NodeRestriction"),
    ("enable-bootstrap-token-auth", "true"),
    (
        "kubelet-preferred-address-types",
        "InternalIP,ExternalIP,Hostname",
    ),
    ("requestheader-allowed-names", FRONT_PROXY),
    ("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
    ("requestheader-group-headers", "X-Remote-Group"),
    ("requestheader-username-headers", "X-Remote-User"),
    // The API server's pod address is of no use to workers, so we keep the endpoints of the Service `kubernetes`.
    ("endpoint-reconciler-type", "none"),
    // No kube-proxy of the hosted cluster runs beside it.
    ("enable-aggregator-routing", "true"),
    // The API server goes on serving until the Service has stopped sending it connections, and then tells its clients to come again.
    ("shutdown-delay-duration", "5s"),
    ("shutdown-send-retry-after", "true"),
    ("shutdown-watch-termination-grace-period", "5s"),
];
