//! What the autoscaler and a wipe must leave alone, and what must not reach the next cluster.

use serde_json::{Value, json};

use super::cluster::deployment;
use crate::pool::{assert_as_before, inventory, on_host, sample, user_data_running};
use crate::steps::secret;
use crate::support::{TestNamespace, wait_until};

const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";

#[test]
fn a_wipe_keeps_the_owners_edits_and_a_secret_is_labelled_only_while_a_host_names_it() {
    let namespace = TestNamespace::exclusive("pool-edits");
    let before = inventory("pool-1");
    on_host(
        "pool-1",
        "printf 'ann\\nbob\\n' >/opt/keys; echo old >/opt/settings",
    );
    let images = || on_host("pool-1", "ctr -n k8s.io images list -q");
    let own_images = images();
    let files = json!([
        {"path": "/opt/keys", "content": "cluster\n", "append": true},
        {"path": "/opt/settings", "content": "token\n"},
    ]);
    let new_image =
        "ctr -n k8s.io images convert --oci docker.io/library/busybox:lab lab.invalid/private:lab";
    namespace.register_hosts(1);
    namespace.apply_bare_machine(
        "one",
        &format!("{}write_files: {files}\n", user_data_running(&[new_image])),
        json!({}),
    );
    namespace.wait_for_provisioning("one");
    assert!(images().contains("private"));

    on_host(
        "pool-1",
        "sed -i /bob/d /opt/keys; echo eve >>/opt/keys; echo edit >>/opt/settings",
    );
    namespace.kubectl(&["delete", "machine", "one", "--timeout=300s"]);
    namespace.wait_for_host_phase("pool-1", "Free");
    assert_eq!(
        on_host(
            "pool-1",
            "cat /opt/{keys,settings} /var/backups/quorate-pool/*/opt/settings"
        ),
        "ann\neve\nold\nedit"
    );
    namespace.apply_bare_machine("two", &user_data_running(&[]), json!({}));
    namespace.wait_for_provisioning("two");
    assert_eq!(images(), own_images);
    namespace.kubectl(&["delete", "machine", "two", "--timeout=300s"]);
    on_host(
        "pool-1",
        "rm -r /opt/{keys,settings} /var/backups/quorate-pool",
    );
    assert_as_before("pool-1", &before);

    let labels = |name: &str| namespace.get("Secret", name)["metadata"]["labels"].take();
    let mut labelled_by_user = secret("own", json!({"password": "lab-password"}));
    labelled_by_user["metadata"]["labels"] = json!({MOVE_LABEL: ""});
    namespace.apply(&[labelled_by_user]);
    assert_eq!(labels("pool-login")[MOVE_LABEL], "");
    namespace.patch("poolhost/pool-1", json!({"spec": {"secretName": "own"}}));
    namespace.wait_for_host_phase("pool-1", "Free");
    assert_eq!(labels("pool-login"), Value::Null);
    assert_eq!(labels("own").as_object().unwrap().len(), 2);
    namespace.kubectl(&["delete", "poolhost", "pool-1", "--timeout=300s"]);
    assert_eq!(labels("own"), json!({MOVE_LABEL: ""}));
}

/// Returns a bound local PersistentVolume on a Node, and a Deployment that writes to it.
fn local_volume(node: &str, path: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let volume = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let mut writer = deployment("writer", 1, "touch /data/secret; sleep 9999");
    mount(
        &mut writer,
        json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}}),
    );
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
        writer,
    ]})
}

fn mount(deployment: &mut Value, volume: Value) {
    let pod = &mut deployment["spec"]["template"]["spec"];
    pod["containers"][0]["volumeMounts"] = json!([{"name": volume["name"], "mountPath": "/data"}]);
    pod["volumes"] = json!([volume]);
}

#[test]
fn pods_get_a_node_keep_it_while_they_need_it_and_leave_no_data_to_the_next_cluster() {
    let namespace = TestNamespace::exclusive("pool-requests");
    let kinds = "Secret PoolHost Cluster PoolCluster PoolMachineTemplate QuorateControlPlane KubeadmConfigTemplate \
                 MachineDeployment PoolAutoscaler";
    let mut objects = sample(&kinds.split(' ').collect::<Vec<_>>());
    for object in &mut objects {
        if object["kind"] == "QuorateControlPlane" {
            object["spec"]["replicas"] = json!(1);
        } else if object["kind"] == "PoolAutoscaler" {
            // The lab's Nodes report the use of the whole machine, so use is kept out of this test.
            let any_use = json!({"minPercent": 0, "maxPercent": 100});
            let spec = json!({"cpu": any_use, "memory": any_use, "maxReplicas": 2, "scaleUpAfterSeconds": 0});
            json_patch::merge(&mut object["spec"], &spec);
        }
    }
    namespace.apply(&objects);
    namespace.wait_for_control_plane();
    let first = namespace.wait_for_workers(1).remove(0);

    let cores: u32 = namespace
        .workload_kubectl(&format!(
            "get node {} -o jsonpath={{.status.allocatable.cpu}}",
            first.host
        ))
        .parse()
        .unwrap();
    let mut large = deployment("large", 2, "touch /data/secret; sleep 9999");
    mount(
        &mut large,
        json!({"name": "scratch", "hostPath": {"path": "/srv/scratch", "type": "DirectoryOrCreate"}}),
    );
    let template = &mut large["spec"]["template"];
    template["metadata"]["annotations"] =
        json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    template["spec"]["affinity"] = Value::Null;
    template["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": format!("{}m", cores * 600)}});
    namespace.apply_in_workload(&large.to_string());
    let second = namespace
        .wait_for_workers(2)
        .into_iter()
        .find(|worker| *worker != first)
        .unwrap();
    assert!(namespace.autoscaler_events("ScaleUp")[0].contains("no room for pod default/large-"));

    let volume = "/srv/pvc-00000000-0000-0000-0000-000000000000";
    on_host(&first.host, &format!("mkdir {volume}"));
    namespace.apply_in_workload(&local_volume(&first.host, volume).to_string());
    namespace.apply_in_workload(include_str!("../../../../lab/assets/metrics-server.yaml"));
    namespace.workload_kubectl("rollout status deployment/large deployment/writer --timeout=300s");
    namespace.patch(
        "poolautoscaler/demo-workers",
        json!({"spec": {"maxReplicas": 1}}),
    );
    namespace.wait_for_blocked_scale_down("insufficient cpu");
    namespace.wait_for_blocked_scale_down(&format!(
        "Machine {} stays, since PersistentVolume data",
        first.machine
    ));
    for (host, folder) in [(&first.host, volume), (&second.host, "/srv/scratch")] {
        wait_until("a probe has seen the folder", || {
            on_host(host, "cat /var/lib/quorate-pool/folders || true").contains(folder)
        });
    }

    namespace.workload_kubectl("delete deployment large");
    assert_eq!(namespace.wait_for_workers(1), std::slice::from_ref(&first));
    namespace.wait_for_host_phase(&second.host, "Free");
    namespace.patch(
        "poolautoscaler/demo-workers",
        json!({"spec": {"minReplicas": 2, "maxReplicas": 2}}),
    );
    assert!(
        namespace
            .wait_for_workers(2)
            .iter()
            .any(|worker| worker.host == second.host)
    );
    assert_eq!(
        on_host(&second.host, "ls /srv/scratch"),
        "secret",
        "the same cluster did not find its data"
    );

    namespace.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
    for host in [first.host, second.host] {
        namespace.kubectl(&["label", "poolhost", &host, &format!("name={host}")]);
        namespace.apply_bare_machine(
            &host,
            &user_data_running(&[]),
            json!({"hostSelector": {"matchLabels": {"name": host}}}),
        );
        namespace.wait_for_provisioning(&host);
        assert_eq!(on_host(&host, "find /srv -name secret"), "");
    }
}

#[test]
fn a_wipe_undoes_an_upgrade_in_place() {
    let namespace = TestNamespace::exclusive("pool-in-place");
    let before = inventory("pool-1");
    let versions = || on_host("pool-1", "kubelet --version; kubectl version --client");
    let own_versions = versions();
    namespace.register_hosts(1);
    let kinds = "Secret Cluster PoolCluster PoolMachineTemplate QuorateControlPlane";
    let mut objects = sample(&kinds.split(' ').collect::<Vec<_>>());
    let spec = &mut objects.last_mut().unwrap()["spec"];
    let in_place = json!({"replicas": 1, "rollout": {"strategy": {"type": "InPlace"}}});
    json_patch::merge(spec, &in_place);
    let mut files = spec["kubeadmConfigSpec"]["files"].clone();
    namespace.apply(&objects);
    let machines = namespace.wait_for_control_plane();

    let note = json!({"path": "/opt/note", "content": "for this cluster only"});
    files.as_array_mut().unwrap().push(note);
    let upgrade = json!({"version": "v1.34.3", "kubeadmConfigSpec": {"files": files}});
    namespace.patch_control_plane_spec(upgrade);
    assert_eq!(namespace.wait_for_control_plane(), machines);
    assert_eq!(versions().matches("v1.34.3").count(), 2);
    on_host("pool-1", "test -s /opt/note");

    namespace.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
    namespace.wait_for_host_phase("pool-1", "Free");
    assert_eq!(versions(), own_versions);
    assert_as_before("pool-1", &before);
}
