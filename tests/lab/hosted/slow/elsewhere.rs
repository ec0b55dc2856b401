//! A hosted control plane whose etcd is on Machines.

use serde_json::{Value, json};

use crate::hosted::{KIND, small};
use crate::support::{ETCD, Setup, Space};

/// The Cluster, its control plane, and then the machine template and the EtcdadmCluster.
fn beside(setup: Setup, etcd: Value) -> [Value; 4] {
    let [cluster, plane] = small("demo", json!({"etcd": {"pods": null}, "expose": {"type": "ClusterIP"}}));
    let ([_, _, template, members], mut plane) = (setup.objects(), plane);
    plane["spec"]["etcd"] = etcd;
    [cluster, plane, template, members]
}

#[test]
fn an_etcdadm_cluster_keeps_a_member_until_no_api_server_needs_it() {
    let space = Space::new("hosted-referred");
    space.apply(&beside(Setup::of(1), json!({"clusterRef": {"name": ETCD}})));
    let old = space.ready().remove(0);
    assert!(space.hosted("demo")["metadata"]["annotations"]["clusterctl.cluster.x-k8s.io/block-move"].is_null());

    let writes = space.while_creating(|| {
        space.kubectl(&["annotate", "qhcp", "demo", "cluster.x-k8s.io/paused="]);
        space.roll();
        space.reports("Ready", "WaitingForControlPlane", "QuorateHostedControlPlane demo");
        space.kubectl(&["annotate", "qhcp", "demo", "cluster.x-k8s.io/paused-"]);
        space.replaced(&old);
        space.hosted("demo");
    });
    println!("{writes:?}");
    assert!(writes.acknowledged > 50 && writes.lost == 0, "{writes:?}");
    assert_eq!(space.get(KIND, "demo")["status"]["etcd"]["endpoints"], json!([space.status()["endpoints"]]));
}

#[test]
fn the_users_own_etcd_is_used() {
    let space = Space::new("hosted-external");
    let etcd = json!({"external": {"endpoints": [" https://10.77.200.78:2379/"]}});
    let objects = beside(Setup::of(1).hosts(json!({"address": "10.77.200.78"})), etcd);
    space.apply(&objects[..2]);
    space.hosted_reports("Ready", "EtcdSecretMissing", "Secret demo-etcd does not exist");
    space.apply(&objects[2..]);
    assert_eq!(space.hosted("demo")["status"]["etcd"]["members"][0]["leader"], true);
    space.inside("create configmap kept");
    assert!(space.etcdctl(&["get", "--keys-only", "/registry/configmaps/default/kept"]).contains("kept"));
    assert!(space.names("PersistentVolumeClaim").is_empty());
}
