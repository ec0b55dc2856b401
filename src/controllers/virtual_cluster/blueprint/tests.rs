use serde_json::{Value, json};

use super::*;
use crate::controllers::virtual_cluster::tests::{PROGRAM, old_version, put};

fn read(spec: &Value) -> Result<Blueprint, Invalid> {
    Blueprint::new(&serde_json::from_value(spec.clone()).unwrap(), &[], None)
}

fn notes(blueprint: &Blueprint) -> Vec<&str> {
    blueprint
        .components()
        .flat_map(|component| &component.notes)
        .map(|note| note.text.as_str())
        .collect()
}

fn with_images(images: [&str; 3]) -> Value {
    let mut spec = old_version();
    for (part, image) in ["etcd", "apiServer", "controllerManager"]
        .into_iter()
        .zip(images)
    {
        put(&mut spec, &format!("/{part}{PROGRAM}/image"), json!(image));
    }
    spec
}

#[test]
fn the_sample_needs_no_change() {
    let sample = serde_saphyr::from_multiple(include_str!(
        "../../../../config/samples/virtual-cluster.yaml"
    ));
    let [_, version]: [Value; 2] = sample.unwrap().try_into().unwrap();
    assert_eq!(notes(&read(&version["spec"]).unwrap()), [""; 0]);
}

#[test]
fn every_change_for_a_current_image_is_made_and_told() {
    let blueprint = read(&old_version()).unwrap();
    let expected = [
        "etcd: the Service's annotation tolerate-unready-endpoints is now publishNotReadyAddresses",
        "etcd: readinessProbe now runs etcdctl without a shell",
        "etcd: it has no volume, so a member loses all its data when its container restarts",
        "apiserver: the Service's apiVersion apps/v1 is now v1",
        "apiserver: dropped --kubelet-https, which Kubernetes 1.22 removed",
        "apiserver: dropped --insecure-port, which Kubernetes 1.24 removed",
        "apiserver: dropped --logtostderr, which Kubernetes 1.26 removed",
        "apiserver: dropped api/all from --runtime-config, as it has no value",
        "apiserver: added --service-account-issuer=https://kubernetes.default.svc, which Kubernetes requires from 1.20",
        "apiserver: added --service-account-signing-key-file=/tokens/tls.key, which Kubernetes requires from 1.20",
        "apiserver: dropped --apiserver-count, which Kubernetes 1.24 deprecated",
        "apiserver: dropped --endpoint-reconciler-type=master-count, which Kubernetes 1.24 deprecated",
        "controller-manager: readinessProbe now goes to the secure port 10257, since 10252 is closed",
        "controller-manager: --experimental-cluster-signing-duration is now --cluster-signing-duration",
        "controller-manager: added --authentication-kubeconfig=/own/controller-manager-kubeconfig, for the secure port",
        "controller-manager: added --authorization-kubeconfig=/own/controller-manager-kubeconfig, for the secure port",
    ];
    assert_eq!(notes(&blueprint), expected);
    let etcd = json!(blueprint.etcd.program);
    let manager = json!(blueprint.controller_manager.unwrap().program);
    let probe = &etcd["readinessProbe"]["exec"]["command"];
    assert_eq!([&probe[0], &probe[4]], ["etcdctl", "https://store:2379"]);
    assert_eq!(manager["args"][0], "--cluster-signing-duration=24h");
    assert_eq!(
        manager["command"][1],
        "--kubeconfig=/own/controller-manager-kubeconfig"
    );
    assert_eq!(
        manager["readinessProbe"]["httpGet"],
        json!({"scheme": "HTTPS", "port": 10257, "path": "/healthz"})
    );
}

#[test]
fn the_programs_of_1_16_get_nothing_but_the_list_of_members() {
    let mut spec = with_images([
        "x/etcd-v3.4.0",
        "x/apiserver-v1.16.2",
        "x/controller-manager-v1.16.2",
    ]);
    let blueprint = read(&spec).unwrap();
    let args = spec
        .pointer_mut(&format!("/etcd{PROGRAM}/args"))
        .unwrap()
        .as_array_mut()
        .unwrap();
    args.push(json!("--initial-cluster=etcd-0=https://etcd-0.store:2380"));
    for component in blueprint.components() {
        let written = spec
            .pointer(&format!("/{}{PROGRAM}", component.role.field()))
            .unwrap();
        assert_eq!(
            component.program,
            serde_json::from_value(written.clone()).unwrap()
        );
    }
}

#[test]
fn a_release_in_between_gets_only_what_it_needs() {
    let blueprint = read(&with_images([
        "etcd:3.4.13-0",
        "kube-apiserver:v1.21.3",
        "manager:v1.21.3",
    ]))
    .unwrap();
    let has = |name| flags::get(&blueprint.api_server.program, name).is_some();
    assert_eq!(
        ["kubelet-https", "service-account-issuer", "runtime-config"].map(has),
        [true, true, false]
    );
    assert!(blueprint.controller_manager.unwrap().notes.is_empty());
}

#[test]
fn a_flag_stays_until_the_minor_that_removes_it() {
    let keeps_flag = |image| {
        let mut spec = with_images(["etcd:3.6.8-0", image, image]);
        let args = json!(["--concurrent-service-syncs=2"]);
        put(
            &mut spec,
            &format!("/controllerManager{PROGRAM}/args"),
            args,
        );
        let manager = read(&spec).unwrap().controller_manager.unwrap();
        flags::get(&manager.program, "concurrent-service-syncs").is_some()
    };
    assert_eq!(["k:v1.36.8", "k:v1.37.3"].map(keeps_flag), [true, false]);
}

#[test]
fn an_image_that_tells_nothing_is_taken_for_a_current_one() {
    let blueprint = read(&with_images([
        "etcd:3.6.5",
        "10.1.2.3:5000/v1.16/api:latest",
        "m:v1.34.3",
    ]))
    .unwrap();
    let mut texts = notes(&blueprint);
    assert!(
        texts
            .remove(4)
            .ends_with("api:latest names no version, so it is taken for a current one")
    );
    assert_eq!(texts, notes(&read(&old_version()).unwrap()));

    let of = |image| Release::of(Role::ApiServer, image);
    assert_eq!(
        of("r:5000/api-v1.16.2:v1.30.1-eks-1-30-7@sha256:1.2"),
        Some(Release(30, 1))
    );
    assert_eq!(
        [of("api@sha256:00"), of("api:2.1.0"), of("api:1.x")],
        [None; 3]
    );
}

#[test]
fn what_the_author_has_set_for_today_stays() {
    let mut spec = old_version();
    let args = [
        "--runtime_config",
        "api/all,batch/v1=true",
        "--service-account-issuer=x",
        "--service-account-key-file=k",
    ];
    put(&mut spec, &format!("/apiServer{PROGRAM}/args"), json!(args));
    let blueprint = read(&spec).unwrap();
    let expected = [
        args[2],
        args[3],
        "--runtime-config=batch/v1=true",
        "--service-account-signing-key-file=k",
    ];
    assert_eq!(blueprint.api_server.program.args.unwrap(), expected);
}

#[test]
fn several_members_start_together_and_are_all_listed() {
    let mut spec = old_version();
    put(&mut spec, "/etcd/statefulset/spec/replicas", json!(2));
    put(&mut spec, "/etcd/service/metadata/annotations", json!({}));
    let Blueprint {
        etcd, api_server, ..
    } = read(&spec).unwrap();
    let members = "etcd-0=https://etcd-0.store:2380,etcd-1=https://etcd-1.store:2380";
    assert_eq!(flags::get(&etcd.program, "initial-cluster"), Some(members));
    let servers = "https://etcd-0.store:2379,https://etcd-1.store:2379";
    assert_eq!(
        flags::get(&api_server.program, "etcd-servers"),
        Some(servers)
    );
    assert_eq!(etcd.spec.pod_management_policy.unwrap(), "Parallel");
    assert_eq!(
        etcd.service
            .unwrap()
            .spec
            .unwrap()
            .publish_not_ready_addresses,
        Some(true)
    );
}

#[test]
fn what_cannot_be_translated_is_told() {
    let cases = [
        (
            format!("/etcd{PROGRAM}/readinessProbe/exec/command/2"),
            json!("etcdctl get a | cat"),
            "needs a shell",
        ),
        (
            format!("/etcd{PROGRAM}/volumeMounts/1/subPath"),
            json!("tls.crt"),
            "never sees it renewed",
        ),
        (
            format!("/etcd{PROGRAM}/volumeMounts/0/mountPath"),
            json!("/data/"),
            "no persistent volume claim",
        ),
        (
            format!("/apiServer{PROGRAM}/command"),
            json!(["bash", "-c", "run"]),
            "a shell starts it",
        ),
        (
            format!("/apiServer{PROGRAM}/affinity"),
            json!({}),
            "statefulset.spec.template.spec.containers[0].affinity",
        ),
    ];
    for (pointer, value, text) in cases {
        let mut spec = old_version();
        put(&mut spec, &pointer, value);
        assert!(
            notes(&read(&spec).unwrap())
                .iter()
                .any(|note| note.contains(text)),
            "{text}"
        );
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_field() {
    let cases = [
        (
            "/etcd/statefulset",
            json!(null),
            "spec.etcd.statefulset: is required",
        ),
        (
            "/etcd/statefulset/metadata/name",
            json!("other"),
            "spec.etcd.statefulset.metadata.name: must be etcd",
        ),
        (
            "/etcd/statefulset/spec/replicas",
            json!(0),
            "replicas: must be from 1 to 9",
        ),
        (
            "/etcd/statefulset/spec/replicas",
            json!("one"),
            "spec.etcd.statefulset: invalid type: string \"one\"",
        ),
        (
            "/etcd/statefulset/spec/serviceName",
            json!("other"),
            "serviceName: must be store",
        ),
        (
            "/apiServer/service",
            json!(null),
            "spec.apiServer.service: is required",
        ),
        (
            "/apiServer/service/spec/ports",
            json!([]),
            "service.spec.ports: is required",
        ),
        (
            "/apiServer/service/metadata/name",
            json!("store"),
            "is that of another component's Service",
        ),
        (
            "/apiServer/statefulset/spec/template/spec/containers/0/args",
            json!([]),
            "--service-account-key-file",
        ),
        (
            "/controllerManager/statefulset/spec/template",
            json!({}),
            "containers: is required",
        ),
    ];
    for (pointer, value, text) in cases {
        let mut spec = old_version();
        put(&mut spec, pointer, value);
        let error = read(&spec).err().unwrap().to_string();
        assert!(error.contains(text), "{error}");
    }
}
