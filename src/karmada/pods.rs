//! Each program's Secret, Deployment and Service. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Secret, Service, ServiceSpec};
use k8s_openapi::jiff::SignedDuration;

use super::component::Component;
use super::manifests;
use super::validation::ValidatedSpec;
use crate::hosted::component::Blueprint;
use crate::hosted::credentials::{Credentials, Server};
use crate::hosted::{Ownership, pod};
use crate::pki::{Authority, Leaf, Usage};

const FOLDER: &str = "/etc/karmada";
/// Both servers listen here, which needs no privilege, behind port 443 of their Services.
pub const PORT: i32 = 8443;

/// The control plane that a Karmada is built on.
pub struct ControlPlane<'a> {
    /// The prefix of the control plane's object names.
    pub name: &'a str,
    pub namespace: &'a str,
    pub replicas: i32,
    pub ca: &'a Arc<Authority>,
    /// The API, as pods reach it.
    pub server: Server,
    pub lifetime: SignedDuration,
    pub etcd: Etcd<'a>,
    /// All the Secrets that pods may read.
    pub secrets: &'a [&'a Secret],
}

/// What the aggregated server shares with the API server.
pub struct Etcd<'a> {
    /// The value of `--etcd-servers`. The error says what etcd waits for.
    pub servers: Result<String, String>,
    /// The API server's `--etcd-prefix`, if the user has set one.
    pub prefix: Option<String>,
    /// Adds `etcd-ca.crt`, and `etcd-client.crt` and its key for a client of this name.
    pub login: &'a dyn Fn(Credentials, &str) -> Result<Credentials, String>,
    /// Annotations for the aggregated server's pods, so that a restore replaces them.
    pub annotations: BTreeMap<String, String>,
}

impl ControlPlane<'_> {
    pub fn host(&self, component: Component) -> String {
        format!("{}.{}.svc", component.name(self.name), self.namespace)
    }

    /// Describes a program's Secret. The error says what the credentials wait for.
    pub fn credentials(
        &self,
        component: Component,
        validated: &ValidatedSpec,
    ) -> Result<Credentials, String> {
        let program = component.program();
        let client = Leaf::new(program.into(), Usage::Client).lasting(self.lifetime);
        let mut server = Leaf::new(program.into(), Usage::Server).lasting(self.lifetime);
        let credentials = Credentials::new(component.name(self.name)).kubeconfig(
            "kubeconfig",
            self.ca,
            client.clone(),
            self.server.clone(),
        );
        match component {
            Component::Aggregated => {
                server.names = vec![manifests::inner_host(), self.host(component)];
                (self.etcd.login)(credentials.pair("tls", self.ca, server), program)
            }
            Component::Webhook => {
                server.names = vec![self.host(component)];
                Ok(credentials.pair("tls", self.ca, server))
            }
            _ if asks_estimators(component, validated) => Ok(credentials
                .pair("estimator", self.ca, client)
                .text("ca.crt", self.ca.bundle())),
            _ => Ok(credentials),
        }
    }

    pub fn blueprint(
        &self,
        component: Component,
        validated: &ValidatedSpec,
    ) -> Result<Blueprint, String> {
        let name = component.name(self.name);
        let command = format!("/bin/{}", component.program());
        let (listener, paths, requests) = match component {
            Component::Aggregated => (
                ("HTTPS", PORT),
                ["/livez?exclude=etcd", "/readyz"],
                ["50m", "96Mi"],
            ),
            Component::Webhook => (("HTTPS", PORT), ["/readyz/"; 2], ["20m", "48Mi"]),
            Component::ControllerManager => (("HTTP", 10357), ["/healthz"; 2], ["100m", "128Mi"]),
            Component::Scheduler => (("HTTP", 10351), ["/healthz"; 2], ["50m", "64Mi"]),
            Component::Descheduler => (("HTTP", 10358), ["/healthz"; 2], ["20m", "48Mi"]),
        };
        let (volume, mount) = pod::secret_volume("credentials", &name, FOLDER);
        let mut container = pod::server(&command, listener, paths, requests);
        container.volume_mounts = Some(vec![mount]);
        Ok(Blueprint {
            name,
            role: component.program(),
            replicas: self.replicas,
            image: (
                format!("{}/{}", validated.release.repository, component.program()),
                validated.release.version.clone(),
            ),
            flags: self.flags(component, validated, listener.1)?,
            container,
            volumes: vec![volume],
            annotations: if component == Component::Aggregated {
                self.etcd.annotations.clone()
            } else {
                BTreeMap::new()
            },
            ..Blueprint::default()
        })
    }

    fn flags(
        &self,
        component: Component,
        validated: &ValidatedSpec,
        port: i32,
    ) -> Result<Vec<(&'static str, String)>, String> {
        let file = |(flag, name): (&'static str, &str)| (flag, format!("{FOLDER}/{name}"));
        let mut flags = vec![file(("kubeconfig", "kubeconfig"))];
        match component {
            Component::Aggregated => {
                let files = [
                    ("authentication-kubeconfig", "kubeconfig"),
                    ("authorization-kubeconfig", "kubeconfig"),
                    ("tls-cert-file", "tls.crt"),
                    ("tls-private-key-file", "tls.key"),
                    ("etcd-cafile", "etcd-ca.crt"),
                    ("etcd-certfile", "etcd-client.crt"),
                    ("etcd-keyfile", "etcd-client.key"),
                ];
                flags.extend(files.map(file));
                flags.extend([
                    ("secure-port", port.to_string()),
                    ("etcd-servers", self.etcd.servers.clone()?),
                ]);
                flags.extend(
                    self.etcd
                        .prefix
                        .clone()
                        .map(|prefix| ("etcd-prefix", prefix)),
                );
            }
            Component::Webhook => flags.extend([
                ("secure-port", port.to_string()),
                ("cert-dir", FOLDER.into()),
            ]),
            _ => flags.push(("health-probe-bind-address", format!(":{port}"))),
        }
        if asks_estimators(component, validated) {
            let files = [
                ("scheduler-estimator-ca-file", "ca.crt"),
                ("scheduler-estimator-cert-file", "estimator.crt"),
                ("scheduler-estimator-key-file", "estimator.key"),
            ];
            flags.extend(files.map(file));
            flags.push((
                "scheduler-estimator-service-namespace",
                self.namespace.into(),
            ));
            flags.push((
                "scheduler-estimator-service-prefix",
                format!("{}-estimator", self.name),
            ));
            if component == Component::Scheduler {
                flags.push(("enable-scheduler-estimator", "true".into()));
            }
        }
        Ok(flags)
    }

    pub fn service(&self, component: Component, ownership: &Ownership) -> Service {
        let spec = ServiceSpec {
            selector: pod::selector(ownership, component.program()).match_labels,
            ports: Some(vec![pod::service_port("https", 443, PORT)]),
            ..ServiceSpec::default()
        };
        Service {
            metadata: pod::named(
                Some(component.name(self.name)),
                ownership,
                component.program(),
            ),
            spec: Some(spec),
            status: None,
        }
    }
}

/// The descheduler works only through estimators, and the scheduler must then count room as it does.
fn asks_estimators(component: Component, validated: &ValidatedSpec) -> bool {
    matches!(component, Component::Scheduler | Component::Descheduler)
        && validated.has(Component::Descheduler)
}
