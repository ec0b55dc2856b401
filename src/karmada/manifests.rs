//! What Karmada needs inside the hosted API, and whether it is there. No I/O.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::SYSTEM;
use super::component::{Component, READ, rule};
use super::hooks::Webhook;
use crate::fingerprint::fingerprint;

pub const LABEL: &str = "controlplane.cluster.x-k8s.io/quorate-karmada";
/// The fingerprint of what was asked for, together with what the API server made of it.
pub const FINGERPRINT_ANNOTATION: &str = "controlplane.cluster.x-k8s.io/quorate-seal";

/// The API version and the kind.
pub type Kind = (&'static str, &'static str);

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const NAMESPACE: Kind = ("v1", "Namespace");
const SERVICE: Kind = ("v1", "Service");
const MUTATING: Kind = (
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
);
const VALIDATING: Kind = (
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
);
pub const CRD: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub const API_SERVICE: Kind = ("apiregistration.k8s.io/v1", "APIService");
const CLUSTER_ROLE: Kind = (RBAC, "ClusterRole");
const CLUSTER_ROLE_BINDING: Kind = (RBAC, "ClusterRoleBinding");
const ROLE: Kind = (RBAC, "Role");
const ROLE_BINDING: Kind = (RBAC, "RoleBinding");
pub const RBAC_KINDS: [Kind; 4] = [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING];
pub const OTHER_KINDS: [Kind; 6] = [NAMESPACE, SERVICE, MUTATING, VALIDATING, CRD, API_SERVICE];

/// The name under which the API server checks the aggregated server's certificate, wherever the pods run.
pub fn inner_host() -> String {
    format!("{}.{SYSTEM}.svc", Component::Aggregated.program())
}

#[derive(Clone)]
pub struct Manifest {
    pub kind: Kind,
    pub namespace: Option<&'static str>,
    pub name: String,
    /// The object without its kind and name, as a merge patch.
    pub body: Value,
}

impl Manifest {
    fn new(kind: Kind, namespace: Option<&'static str>, name: &str, mut body: Value) -> Self {
        body["metadata"]["labels"][LABEL] = json!("");
        Self {
            kind,
            namespace,
            name: name.into(),
            body,
        }
    }

    /// Returns a placeholder for the CRD of this name, so that the archive is opened only when a CRD must be written.
    pub fn crd(name: &str, archive: &str, webhook: &Webhook) -> Self {
        let mut spec = json!({});
        webhook.convert(name, &mut spec);
        let origin = json!({"controlplane.cluster.x-k8s.io/quorate-archive": archive});
        Self::new(
            CRD,
            None,
            name,
            json!({"metadata": {"annotations": origin}, "spec": spec}),
        )
    }

    pub fn is(&self, (kind, live): &(Kind, DynamicObject)) -> bool {
        *kind == self.kind
            && live.namespace().as_deref() == self.namespace
            && live.name_any() == self.name
    }

    /// Returns the fingerprint of the desired and the live content. It covers the API server's defaults, so they are
    /// not drift. A CRD's generation stands for its content, which is large.
    pub fn fingerprint(&self, live: &DynamicObject) -> String {
        let fields = live
            .data
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key != "status");
        let content = match live.metadata.generation {
            Some(generation) => json!(generation),
            None => Value::Object(
                fields
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect(),
            ),
        };
        fingerprint(&json!([self.body, content]))
    }

    pub fn is_met_by(&self, live: &DynamicObject) -> bool {
        let mut labels = self.body["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        labels.all(|(key, value)| live.labels().get(key).map(String::as_str) == value.as_str())
            && live.annotations().get(FINGERPRINT_ANNOTATION) == Some(&self.fingerprint(live))
    }
}

/// Returns, in order, the objects that come before the CRDs, so that no policy is ever admitted unchecked.
/// `aggregated` is the host of the aggregated API server.
pub fn prerequisites(
    components: impl Iterator<Item = Component>,
    webhook: &Webhook,
    aggregated: &str,
) -> Vec<Manifest> {
    let alias = json!({"spec": {"type": "ExternalName", "externalName": aggregated}});
    // Karmada's own tools know these two names.
    let mut manifests = vec![
        Manifest::new(NAMESPACE, None, SYSTEM, json!({})),
        Manifest::new(
            SERVICE,
            Some(SYSTEM),
            Component::Aggregated.program(),
            alias,
        ),
        Manifest::new(
            MUTATING,
            None,
            "mutating-config",
            json!({"webhooks": webhook.mutating()}),
        ),
        Manifest::new(
            VALIDATING,
            None,
            "validating-config",
            json!({"webhooks": webhook.validating()}),
        ),
        for_users("view", READ),
        for_users("edit", "create update patch delete deletecollection"),
    ];
    // Karmada lets the subjects of such a role act in member clusters under their own names.
    let proxy = vec![rule("cluster.karmada.io", "clusters/proxy", "*")];
    manifests.extend(grant(
        None,
        "cluster-proxy-admin",
        "kubernetes-admin",
        proxy,
    ));
    for component in components {
        let name = format!("quorate:{}", component.program());
        let user = component.program();
        manifests.extend(grant(None, &name, user, component.rules()));
        manifests.extend(
            component
                .local_rules()
                .into_iter()
                .flat_map(|(at, rules)| grant(Some(at), &name, user, rules)),
        );
    }
    manifests
}

pub fn api_service(ca: &str) -> Manifest {
    let spec = json!({
        "group": "cluster.karmada.io",
        "version": "v1alpha1",
        "groupPriorityMinimum": 2000,
        "versionPriority": 10,
        "service": {"namespace": SYSTEM, "name": Component::Aggregated.program(), "port": 443},
        "caBundle": ca,
    });
    Manifest::new(
        API_SERVICE,
        None,
        "v1alpha1.cluster.karmada.io",
        json!({"spec": spec}),
    )
}

fn grant(
    namespace: Option<&'static str>,
    name: &str,
    user: &str,
    rules: Vec<Value>,
) -> [Manifest; 2] {
    let role = if namespace.is_some() {
        ROLE
    } else {
        CLUSTER_ROLE
    };
    let binding = if namespace.is_some() {
        ROLE_BINDING
    } else {
        CLUSTER_ROLE_BINDING
    };
    let bound = json!({"roleRef": {"kind": role.1, "name": name}, "subjects": [{"kind": "User", "name": user}]});
    [
        Manifest::new(role, namespace, name, json!({"rules": rules})),
        Manifest::new(binding, namespace, name, bound),
    ]
}

/// Adds Karmada's kinds to one of Kubernetes' roles for people.
fn for_users(role: &str, verbs: &str) -> Manifest {
    let with_status = |group, kinds: [&str; 2]| {
        rule(
            group,
            &kinds
                .map(|plural| format!("{plural} {plural}/status"))
                .join(" "),
            verbs,
        )
    };
    let rules = [
        with_status(
            "autoscaling.karmada.io",
            ["federatedhpas", "cronfederatedhpas"],
        ),
        with_status(
            "multicluster.x-k8s.io",
            ["serviceexports", "serviceimports"],
        ),
        with_status(
            "networking.karmada.io",
            ["multiclusteringresses", "multiclusterservices"],
        ),
        with_status("work.karmada.io", ["resourcebindings", "works"]),
        rule(
            "policy.karmada.io",
            "propagationpolicies overridepolicies",
            verbs,
        ),
    ];
    let labels = json!({format!("rbac.authorization.k8s.io/aggregate-to-{role}"): "true"});
    Manifest::new(
        CLUSTER_ROLE,
        None,
        &format!("karmada-{role}"),
        json!({"metadata": {"labels": labels}, "rules": rules}),
    )
}
