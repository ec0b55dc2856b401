//! What a new host must show before the cluster depends on it, and what stays true of a host
//! afterwards.

use serde_json::{Value, json};

use crate::support::{TestNamespace, control_plane_objects, wait_for, wait_until};

const NO_NETWORK: &str = "rm /etc/cni/net.d/*";
const ROLE: &str = "node-role.kubernetes.io/control-plane";

/// A script that runs on a host until its API server or its etcd has ended, and prints which ended
/// first.
const WATCH_SHUTDOWN: &str = r#"
    while pgrep --exact kube-apiserver >/dev/null; do
        if ! systemctl is-active --quiet etcd && pgrep --exact kube-apiserver >/dev/null; then echo etcd; exit; fi
        systemctl is-active --quiet kubelet || asked=${asked:-$SECONDS}
        sleep 0.5
    done
    echo "the API server, after $((SECONDS - asked))""#;

impl TestNamespace {
    /// Sets the control plane's `preKubeadmCommands` and `nodeRegistration`, which starts a
    /// rollout.
    fn patch_host_config(&self, pre_commands: &[&str], registration: Value) {
        let init = json!({"nodeRegistration": registration});
        self.patch_control_plane_spec(json!({"kubeadmConfigSpec": {"preKubeadmCommands": pre_commands, "initConfiguration": init}}));
    }

    /// Waits for a control-plane Machine that is not among the `known`, and returns its name.
    #[track_caller]
    fn wait_for_new_machine(&self, known: &[&str]) -> String {
        wait_for("a new Machine comes", || {
            self.machines_labelled("control-plane")
                .into_iter()
                .find(|machine| !known.contains(&machine.as_str()))
        })
    }

    #[track_caller]
    fn assert_stays(&self, machine: &str) {
        let metadata = self.get("Machine", machine)["metadata"].take();
        assert!(
            metadata.is_object() && metadata["deletionTimestamp"].is_null(),
            "{machine} was deleted"
        );
    }

    /// Returns a Node's labels and its taints, as text.
    fn labels_and_taints(&self, node: &str) -> Option<(String, String)> {
        let field = |path| {
            self.try_workload_kubectl(&format!("get node {node} -o jsonpath={{{path}}}"))
                .ok()
        };
        field(".metadata.labels").zip(field(".spec.taints"))
    }
}

#[test]
fn a_worse_host_gets_no_vote_and_the_old_api_server_ends_before_its_member() {
    let namespace = TestNamespace::new("worse");
    let delay =
        json!({"apiServer": {"extraArgs": [{"name": "shutdown-delay-duration", "value": "10s"}]}});
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "kubeadmConfigSpec": {"clusterConfiguration": delay}}),
    ));
    let old = namespace.wait_for_control_plane().remove(0);

    namespace.patch_host_config(
        &[],
        json!({"kubeletExtraArgs": [{"name": "max-podz", "value": "1"}]}),
    );
    let broken = namespace.wait_for_new_machine(&[&old]);
    namespace.wait_for_control_plane_reason(
        "Ready",
        "WaitingForComponents",
        &format!("{broken} (it is not a Node yet"),
    );
    assert_eq!(namespace.voters(), [old.as_str()]);
    namespace.control_host("kill", &broken);
    namespace.workload_kubectl("create configmap written");

    namespace.patch_host_config(&[NO_NETWORK], Value::Null);
    let offline = namespace.wait_for_new_machine(&[&old, &broken]);
    namespace.wait_for_control_plane_reason(
        "Ready",
        "WaitingForComponents",
        &format!("{offline} (its Node is not Ready, though {old} is"),
    );
    assert_eq!(namespace.voters(), [old.as_str()]);
    namespace.assert_stays(&old);

    namespace.patch_host_config(&["true"], Value::Null);
    let first_to_end = namespace.exec(&old, WATCH_SHUTDOWN);
    let new = namespace.wait_for_control_plane().remove(0);
    let seconds: u32 = first_to_end
        .strip_prefix("the API server, after ")
        .expect(&first_to_end)
        .parse()
        .unwrap();
    assert!(seconds >= 8, "the shutdown delay was cut to {seconds} s");
    assert_eq!(namespace.voters(), [new.as_str()]);
    let pod = namespace.workload_kubectl(&format!(
        "-n kube-system get pod kube-apiserver-{new} -o jsonpath={{..command}}"
    ));
    assert!(
        pod.contains("\"--etcd-servers=https://127.0.0.1:2379\""),
        "{pod}"
    );
    namespace.workload_kubectl("get configmap written");
}

#[test]
fn a_node_that_returns_is_marked_and_one_that_does_not_is_replaced_even_without_mirror_pods() {
    let namespace = TestNamespace::new("nodes");
    namespace.apply(&control_plane_objects(json!({"replicas": 1})));
    let old = namespace.wait_for_control_plane().remove(0);

    namespace.workload_kubectl(&format!("delete node {old}"));
    namespace.wait_for_control_plane_reason("Ready", "WaitingForComponents", "its Node is gone");
    namespace.exec(&old, "systemctl restart kubelet");
    let (_, taints) = wait_for("the Node is back", || namespace.labels_and_taints(&old));
    assert!(taints.contains(ROLE), "it registered with {taints}");
    wait_for("the Node is labelled", || {
        namespace
            .labels_and_taints(&old)
            .filter(|(labels, _)| labels.contains(ROLE))
    });
    assert_eq!(namespace.wait_for_control_plane(), [old.as_str()]);
    namespace.workload_kubectl(&format!("taint node {old} {ROLE}-"));

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let expression = "!has(object.metadata.annotations) || !('kubernetes.io/config.mirror' in object.metadata.annotations)";
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "no-mirrors"}, "spec": spec});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "no-mirrors", "validationActions": ["Deny"]});
    let objects = [
        object("ValidatingAdmissionPolicy", policy),
        object("ValidatingAdmissionPolicyBinding", binding),
    ];
    for object in objects {
        namespace.workload_kubectl(&format!(
            "create -f {}",
            namespace.file("policy.json", &object.to_string())
        ));
    }
    let probe = "run probe --image=busybox:lab --dry-run=server --annotations=kubernetes.io/config.mirror=x \
                 --overrides={\"spec\":{\"nodeName\":\"x\"}}";
    wait_for("the policy is in force", || {
        namespace
            .try_workload_kubectl(probe)
            .err()
            .filter(|error| error.contains("no-mirrors"))
    });
    namespace.workload_kubectl("-n kube-system delete pods -l tier=control-plane --force");
    namespace.wait_for_control_plane_reason(
        "ControlPlaneComponentsHealthy",
        "MirrorPodsMissing",
        "kube-apiserver, kube-controller-manager",
    );
    assert_eq!(
        namespace.condition_of(&namespace.control_plane(), "Available")["status"],
        "True"
    );
    assert_eq!(namespace.wait_for_control_plane(), [old.as_str()]);
    assert!(
        !namespace.labels_and_taints(&old).unwrap().1.contains(ROLE),
        "the taint that the user removed is back"
    );

    namespace.patch_control_plane_spec(json!({"remediation": {"unhealthyTimeoutSeconds": 30}}));
    namespace.workload_kubectl(&format!("delete node {old}"));
    let new = namespace.wait_for_new_machine(&[&old]);
    wait_until("the old Machine is gone", || {
        namespace.get("Machine", &old).is_null()
    });
    assert_eq!(namespace.wait_for_control_plane(), [new]);
}

#[test]
fn with_dedicated_etcd_a_rollout_needs_a_pod_network_only_once_there_is_one_and_no_host_takes_anothers_name()
 {
    let namespace = TestNamespace::new("network");
    let hide = "mkdir /etc/cni/hidden; mv /etc/cni/net.d/* /etc/cni/hidden";
    let config = json!({"preKubeadmCommands": [hide]});
    namespace.apply(&control_plane_objects(
        json!({"replicas": 1, "etcd": {"dedicated": {"replicas": 1}}, "kubeadmConfigSpec": config}),
    ));
    let first = namespace.wait_for_new_machine(&[]);
    wait_until("the control plane is ready", || {
        namespace.condition_of(&namespace.control_plane(), "Ready")["status"] == "True"
    });
    assert!(
        namespace
            .workload_kubectl("get nodes --no-headers")
            .contains(" NotReady ")
    );

    namespace.patch_host_config(&[hide, "true"], Value::Null);
    let second = namespace.wait_for_new_machine(&[&first]);
    wait_until("the first Machine is gone", || {
        namespace.get("Machine", &first).is_null()
    });
    namespace.exec(&second, "cp /etc/cni/hidden/* /etc/cni/net.d");
    assert_eq!(namespace.wait_for_control_plane(), [second.as_str()]);

    namespace.patch_host_config(&[NO_NETWORK], Value::Null);
    let offline = namespace.wait_for_new_machine(&[&second]);
    let why = format!("{offline} (its Node is not Ready, though {second} is");
    namespace.wait_for_control_plane_reason("Ready", "WaitingForComponents", &why);
    namespace.assert_stays(&second);

    namespace.patch_host_config(&[], json!({"name": second}));
    let namesake = namespace.wait_for_new_machine(&[&second, &offline]);
    wait_for("the host refuses", || {
        namespace
            .try_exec(&namesake, "journalctl -u quorate-enrol")
            .ok()
            .filter(|text| text.contains(&format!("a Ready Node named {second}")))
    });
    namespace.exec(&namesake, "test ! -e /var/lib/kubelet/config.yaml");
    namespace.assert_stays(&second);
}
