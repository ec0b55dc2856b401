//! Karmada's programs, and what each may do in the hosted API. No I/O.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Aggregated,
    Webhook,
    ControllerManager,
    Scheduler,
    Descheduler,
}

const BINDINGS: &str = "resourcebindings clusterresourcebindings";
pub const READ: &str = "get list watch";

/// The groups, resources and verbs are each separated by spaces.
pub fn rule(groups: &str, resources: &str, verbs: &str) -> Value {
    let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
    json!({"apiGroups": words(groups), "resources": words(resources), "verbs": words(verbs)})
}

/// Returns the rules that the scheduler and the descheduler share, followed by `own`.
fn with_scheduling_rules(own: Vec<Value>) -> Vec<Value> {
    let mut rules = vec![
        rule("cluster.karmada.io", "clusters", READ),
        rule("work.karmada.io", BINDINGS, READ),
        rule("", "events", "create patch"),
        // Both programs find estimators by their Services.
        rule("", "services", "get"),
    ];
    rules.extend(own);
    rules
}

fn restrict_to_name(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

impl Component {
    /// Returns the name of the program, which also names its image, its pods' role and its user in the hosted API.
    pub fn program(self) -> &'static str {
        match self {
            Self::Aggregated => "karmada-aggregated-apiserver",
            Self::Webhook => "karmada-webhook",
            Self::ControllerManager => "karmada-controller-manager",
            Self::Scheduler => "karmada-scheduler",
            Self::Descheduler => "karmada-descheduler",
        }
    }

    /// Returns the name of the program's objects in the management cluster. No other name has this ending, so the
    /// objects of control planes `a` and `a-karmada` never collide.
    pub fn name(self, control_plane: &str) -> String {
        let short = if self == Self::Aggregated {
            "api"
        } else {
            self.program().trim_start_matches("karmada-")
        };
        format!("{control_plane}-{short}-karmada")
    }

    /// Returns the program's RBAC rules for every namespace.
    pub fn rules(self) -> Vec<Value> {
        match self {
            // This component's proxy needs the members' tokens, and it watches for them in every namespace.
            Self::Aggregated => vec![
                rule("", "secrets", READ),
                rule("authentication.k8s.io", "tokenreviews", "create"),
                rule("authorization.k8s.io", "subjectaccessreviews", "create"),
            ],
            Self::Webhook => vec![
                rule(
                    "config.karmada.io",
                    "resourceinterpretercustomizations",
                    READ,
                ),
                rule("policy.karmada.io", "federatedresourcequotas", READ),
                rule(
                    "policy.karmada.io",
                    "federatedresourcequotas/status",
                    "update",
                ),
            ],
            // This component propagates objects of any kind, and writes their status back.
            Self::ControllerManager => vec![rule("*", "*", "*")],
            Self::Scheduler => with_scheduling_rules(vec![
                rule("work.karmada.io", BINDINGS, "patch"),
                rule(
                    "work.karmada.io",
                    "resourcebindings/status clusterresourcebindings/status",
                    "patch",
                ),
            ]),
            Self::Descheduler => {
                with_scheduling_rules(vec![rule("work.karmada.io", "resourcebindings", "update")])
            }
        }
    }

    /// Returns the namespace in which the program has more RBAC rules, and those rules.
    pub fn local_rules(self) -> Option<(&'static str, Vec<Value>)> {
        let leases = |verbs| rule("coordination.k8s.io", "leases", verbs);
        match self {
            Self::Aggregated => Some((
                "kube-system",
                vec![restrict_to_name(
                    rule("", "configmaps", READ),
                    "extension-apiserver-authentication",
                )],
            )),
            Self::Scheduler | Self::Descheduler => Some((
                super::SYSTEM,
                vec![
                    leases("create"),
                    restrict_to_name(leases("get update"), self.program()),
                ],
            )),
            Self::Webhook | Self::ControllerManager => None,
        }
    }
}
