//! The CustomResourceDefinitions, as `quorate crds` prints them.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::backup::{self, EtcdSnapshot};
use super::control_plane::{QuorateControlPlane, v1beta1};
use super::etcdadm_cluster::EtcdadmCluster;
use super::etcdadm_config::EtcdadmConfig;
use super::hosted::QuorateHostedControlPlane;
use super::limits;
use super::pool::{
    PoolAutoscaler, PoolCluster, PoolClusterTemplate, PoolHost, PoolMachine, PoolMachineTemplate,
};
use super::restore::EtcdRestore;
use super::tenancy::{ClusterVersion, VirtualCluster};

/// The two Cluster API providers that this program implements. They share no object.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provider {
    /// etcd, control planes and virtual clusters
    ControlPlane,
    /// The pool of hosts
    Infrastructure,
}

impl Provider {
    /// Returns the provider's CRDs.
    pub fn crds(self) -> Vec<Value> {
        let mut crds = match self {
            Self::ControlPlane => control_plane_crds(),
            Self::Infrastructure => pool_crds(),
        };
        for crd in &mut crds {
            // `clusterctl move` skips the kinds whose CRDs lack this label.
            crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!("");
            limits::apply(crd);
        }
        crds
    }
}

fn pool_crds() -> Vec<Value> {
    let mut crds = vec![
        crd_of::<PoolHost>(),
        with_optional_spec(crd_of::<PoolCluster>()),
        with_optional_spec(crd_of::<PoolMachine>()),
        crd_of::<PoolAutoscaler>(),
        crd_of::<PoolClusterTemplate>(),
        crd_of::<PoolMachineTemplate>(),
    ];
    for crd in &mut crds {
        if let Some(status) = schema(crd)["properties"].get_mut("status") {
            drop_defaults(status);
        }
    }
    crds
}

fn control_plane_crds() -> Vec<Value> {
    let mut cluster = crd_of::<EtcdadmCluster>();
    schema(&mut cluster)["x-kubernetes-validations"] = name_rule();
    schema(&mut cluster)["properties"]["spec"]["x-kubernetes-validations"] = json!([surge_rule()]);
    let config = with_optional_spec(crd_of::<EtcdadmConfig>());
    let [control_plane, control_plane_template] = control_plane();
    let [hosted, hosted_template] = hosted();
    vec![
        with_v1alpha3(cluster),
        with_v1alpha3(config),
        control_plane,
        control_plane_template,
        crd_of::<EtcdSnapshot>(),
        crd_of::<EtcdRestore>(),
        hosted,
        hosted_template,
        crd_of::<ClusterVersion>(),
        crd_of::<VirtualCluster>(),
    ]
}

/// Returns the CRD that is derived for a kind, with its schema normalized.
fn crd_of<K: CustomResourceExt>() -> Value {
    let mut crd = json!(K::crd());
    normalize(schema(&mut crd));
    crd
}

/// Lets objects of a kind leave out their spec.
fn with_optional_spec(mut crd: Value) -> Value {
    schema(&mut crd)["required"] = json!([]);
    schema(&mut crd)["properties"]["spec"]["default"] = json!({});
    crd
}

/// Returns the CRDs of QuorateControlPlane and of its template.
fn control_plane() -> [Value; 2] {
    let mut crd = crd_of::<QuorateControlPlane>();
    drop_defaults(schema(&mut crd));
    let spec = &mut schema(&mut crd)["properties"]["spec"];
    spec["properties"]["kubeadmConfigSpec"]["properties"]["ignition"] = json!({
        "type": "object",
        "description": "Rejected if set: Ignition is not supported.",
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-validations": [{"rule": "false", "message": "Ignition is not supported; hosts need cloud-init"}],
    });
    v1beta1::refuse(spec);
    let metadata = spec["properties"]["machineTemplate"]["properties"]["metadata"].clone();
    let filled_in = [(
        "/properties/machineTemplate/properties/spec/properties",
        "infrastructureRef",
    )];
    let template = template_of(
        "QuorateControlPlane",
        "qcpt",
        spec.clone(),
        metadata,
        &filled_in,
    );

    spec["required"] = json!(["version", "machineTemplate"]);
    spec["properties"]["replicas"]["default"] = json!(1);
    // A rule, and not `required`, so that a v1beta1 manifest gets the advice for its own fields first.
    spec["properties"]["machineTemplate"]["x-kubernetes-validations"] = json!([{
        "rule": "has(self.spec)",
        "message": "spec.machineTemplate.spec is required",
    }]);
    spec["properties"]["machineTemplate"]["properties"]["spec"]["required"] =
        json!(["infrastructureRef"]);
    spec["x-kubernetes-validations"] = json!([
        surge_rule(),
        {
            "rule": format!("self.replicas % 2 == 1 || {} || {}", has_topology("self", "dedicated"), has_etcd_of_others("self")),
            "message": "spec.replicas must be odd with stacked etcd"
        },
        {
            "rule": format!("!has(self.backup) || !{}", has_etcd_of_others("self")),
            "message": "spec.backup is for stacked and dedicated etcd; with spec.etcd.clusterRef, set it on the EtcdadmCluster"
        },
        movable_etcd_rule(),
    ]);
    let rules = spec["x-kubernetes-validations"].as_array_mut();
    rules.expect("it is a list").extend(agreement_rules());
    schema(&mut crd)["x-kubernetes-validations"] = name_rule();
    [crd, template]
}

/// Returns the CRDs of QuorateHostedControlPlane and of its template.
fn hosted() -> [Value; 2] {
    let mut crd = crd_of::<QuorateHostedControlPlane>();
    drop_defaults(schema(&mut crd));
    let spec = &mut schema(&mut crd)["properties"]["spec"];
    let replicas = spec["properties"]["apiServer"]["properties"]["replicas"].as_object_mut();
    replicas.expect("it is a field of every component").extend([
        (
            "description".into(),
            json!("Rejected if set: the number of API servers is spec.replicas."),
        ),
        (
            "x-kubernetes-validations".into(),
            json!([{"rule": "false", "message": "set spec.replicas instead"}]),
        ),
    ]);
    let [mut machine_crd, _] = control_plane();
    let machine_template =
        &mut schema(&mut machine_crd)["properties"]["spec"]["properties"]["machineTemplate"];
    let metadata = machine_template["properties"]["metadata"].take();
    let filled_in = [("/properties", "controlPlaneEndpoint")];
    let template = template_of(
        "QuorateHostedControlPlane",
        "qhcpt",
        spec.clone(),
        metadata,
        &filled_in,
    );
    spec["required"] = json!(["version"]);
    spec["properties"]["replicas"]["default"] = json!(2);
    let mut rules = vec![
        same_etcd_rule(&["clusterRef", "external"]),
        json!({
            "rule": format!("!has(self.backup) || !({} || {})", has_topology("self", "clusterRef"), has_topology("self", "external")),
            "message": "spec.backup is for etcd as pods; with spec.etcd.clusterRef, set it on the EtcdadmCluster"
        }),
        json!({"rule": "has(self.karmada) == has(oldSelf.karmada)", "message": "spec.karmada cannot be added or removed"}),
        json!({
            "rule": "!has(self.karmada) || !has(self.konnectivity)",
            "message": "spec.konnectivity is for workers, and with spec.karmada there are none"
        }),
    ];
    rules.push(immutable_expose_rule("type", "'ClusterIP'"));
    rules.push(immutable_expose_rule("port", "6443"));
    rules.push(immutable_expose_rule("nodePort", "0"));
    spec["x-kubernetes-validations"] = json!(rules);
    schema(&mut crd)["x-kubernetes-validations"] = name_rule();
    [crd, template]
}

/// Returns the rule that a field of `spec.expose` keeps its value. `default` is a CEL literal.
fn immutable_expose_rule(field: &str, default: &str) -> Value {
    let value_in = |object: &str| {
        format!(
            "(has({object}.expose) && has({object}.expose.{field}) ? {object}.expose.{field} : {default})"
        )
    };
    json!({
        "rule": format!("{} == {}", value_in("self"), value_in("oldSelf")),
        "message": format!("spec.expose.{field} cannot be changed, since the cluster's endpoint follows from it"),
    })
}

/// Returns a CEL expression that is true if the spec `object` has this etcd topology.
fn has_topology(object: &str, topology: &str) -> String {
    has_field(object, &format!("etcd.{topology}"))
}

/// Returns a CEL expression that is true if the spec `object` has the field at `path`.
fn has_field(object: &str, path: &str) -> String {
    let ends = path
        .match_indices('.')
        .map(|(index, _)| index)
        .chain([path.len()]);
    let tests: Vec<_> = ends
        .map(|end| format!("has({object}.{})", &path[..end]))
        .collect();
    format!("({})", tests.join(" && "))
}

const KUBEADM_EXTERNAL: &str = "kubeadmConfigSpec.clusterConfiguration.etcd.external";

/// Returns a CEL expression that is true if the spec `object` has an etcd that the control plane does not run.
fn has_etcd_of_others(object: &str) -> String {
    let fields = ["etcd.clusterRef", "etcd.external", KUBEADM_EXTERNAL];
    format!(
        "({})",
        fields.map(|path| has_field(object, path)).join(" || ")
    )
}

/// Returns the rule that a QuorateControlPlane keeps its etcd, which it may move between its own hosts and dedicated ones.
fn movable_etcd_rule() -> Value {
    let becomes = |from, to| {
        format!(
            "{} && {}",
            has_topology("oldSelf", from),
            has_topology("self", to)
        )
    };
    json!({
        "rule": format!(
            "{} == {} && !({}) && !({}) && !({} && self.etcd.clusterRef != oldSelf.etcd.clusterRef)",
            has_etcd_of_others("self"),
            has_etcd_of_others("oldSelf"),
            becomes("external", "clusterRef"),
            becomes("clusterRef", "external"),
            becomes("clusterRef", "clusterRef"),
        ),
        "message": OTHER_ETCD,
    })
}

/// Returns the rules that a setting's two spellings agree, where that is simple to tell. The controller checks the rest.
fn agreement_rules() -> Vec<Value> {
    let rule = |theirs: &str, ours: &str, agree: String| {
        json!({
            "rule": format!("!{} || !{} || {agree}", has_field("self", theirs), has_field("self", ours)),
            "message": format!("spec.{theirs} disagrees with spec.{ours}"),
        })
    };
    let equal = |theirs, ours| rule(theirs, ours, format!("self.{theirs} == self.{ours}"));
    let surge = "rollout.strategy.rollingUpdate.maxSurge";
    let same_surge = format!("type(self.{surge}) != int || self.{surge} == self.rollout.maxSurge");
    vec![
        rule(surge, "rollout.maxSurge", same_surge),
        equal(
            "kubeadmConfigSpec.clusterConfiguration.dns.imageRepository",
            "addons.coreDNS.imageRepository",
        ),
        equal(
            "kubeadmConfigSpec.clusterConfiguration.dns.imageTag",
            "addons.coreDNS.imageTag",
        ),
        rule(KUBEADM_EXTERNAL, "etcd.stacked", "false".into()),
        rule(KUBEADM_EXTERNAL, "etcd.dedicated", "false".into()),
    ]
}

const OTHER_ETCD: &str =
    "spec.etcd cannot be changed to another etcd, which would not have the cluster's data";

/// Returns the rule that a hosted control plane keeps its etcd.
fn same_etcd_rule(topologies: &[&str]) -> Value {
    let same = topologies.iter().map(|topology| {
        format!(
            "{} == {}",
            has_topology("self", topology),
            has_topology("oldSelf", topology)
        )
    });
    json!({
        "rule": format!(
            "{} && (!{} || self.etcd.clusterRef == oldSelf.etcd.clusterRef)",
            same.collect::<Vec<_>>().join(" && "),
            has_topology("self", "clusterRef"),
        ),
        "message": OTHER_ETCD,
    })
}

/// Returns the CRD of a kind's template. Its spec is the kind's spec without the fields that
/// Cluster API fills in: replicas, version and `filled_in`, which lists the JSON pointer of each
/// field's parent and the field's name.
fn template_of(
    kind: &str,
    short_name: &str,
    mut spec: Value,
    metadata: Value,
    filled_in: &[(&str, &str)],
) -> Value {
    let plural = format!("{}templates", kind.to_lowercase());
    for &(parent, name) in [("/properties", "replicas"), ("/properties", "version")]
        .iter()
        .chain(filled_in)
    {
        if let Some(Value::Object(fields)) = spec.pointer_mut(parent) {
            fields.remove(name);
        }
    }
    // A ClusterClass's patches may make the choice of encryption, so that is checked on the control
    // plane.
    let store = &mut spec["properties"]["backup"]["properties"]["store"];
    store["x-kubernetes-validations"] = json!(backup::rules::for_reading());
    let object = |description: &str, properties| json!({"type": "object", "description": description, "properties": properties});
    let mut template = object(
        "The metadata and spec of the control planes that are created from this template.",
        json!({"metadata": metadata, "spec": spec}),
    );
    template["properties"]["metadata"]["description"] =
        json!("Labels and annotations for the control plane.");
    let spec = object(
        "The desired state of the template.",
        json!({"template": template}),
    );
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.controlplane.cluster.x-k8s.io"),
            "labels": {"cluster.x-k8s.io/v1beta2": "v1beta1"},
        },
        "spec": {
            "group": "controlplane.cluster.x-k8s.io",
            "names": {
                "kind": format!("{kind}Template"),
                "plural": plural,
                "shortNames": [short_name],
                "categories": ["cluster-api"],
            },
            "scope": "Namespaced",
            "versions": [{
                "name": "v1beta1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": object(&format!("A template from which a ClusterClass creates a {kind}."), json!({"spec": spec}))},
            }],
        },
    })
}

/// Removes the defaults from a schema, so that a stored object stays as its author wrote it.
fn drop_defaults(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.remove("default");
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(drop_defaults);
    }
    if let Some(items) = schema.get_mut("items") {
        drop_defaults(items);
    }
}

fn name_rule() -> Value {
    json!([{
        "rule": "size(self.metadata.name) <= 63",
        "message": "metadata.name may have at most 63 characters, since it becomes a label"
    }])
}

fn surge_rule() -> Value {
    json!({
        "rule": "!has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge > 0 || self.replicas >= 3",
        "message": "spec.rollout.maxSurge can be 0 only from three replicas"
    })
}

/// Returns the schema of a CRD's first version.
fn schema(crd: &mut Value) -> &mut Value {
    &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// Serves v1alpha3 with the schema of v1beta1, so that nothing needs converting.
fn with_v1alpha3(mut crd: Value) -> Value {
    // An empty `required` is left out, as in the rest of the schema.
    normalize(schema(&mut crd));
    let stored = crd["spec"]["versions"][0].take();
    let mut old = stored.clone();
    old["name"] = json!("v1alpha3");
    old["storage"] = json!(false);
    crd["spec"]["versions"] = json!([old, stored]);
    crd
}

/// Removes what the derive macros add and Kubernetes' own CRDs do without. Without `nullable`, the
/// API server treats `null` as an absent field.
fn normalize(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.retain(|key, value| key != "nullable" && !value.is_null() && *value != json!([]));
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(normalize);
    }
    if let Some(items) = schema.get_mut("items") {
        normalize(items);
    }
}
