//! Kubernetes 1.35 to 1.37. These tests need a lab from `up --kubernetes` with all three.

mod slow {
    use serde_json::{Value, json};

    use crate::hosted::sample;
    use crate::support::{TestNamespace, run, wait_for, wait_until};

    const FIRST: &str = "v1.34.3";
    const LATER: [&str; 3] = ["v1.35.12", "v1.36.8", "v1.37.3"];

    /// Returns the CoreDNS image that the kubeadm on a Machine's host asks for.
    fn core_dns_of_kubeadm(namespace: &TestNamespace, machine: &str) -> String {
        let list = "kubeadm config images list --kubernetes-version $(kubeadm version -o short) | grep coredns";
        namespace.exec(machine, list)
    }

    /// Waits until an add-on's pods all run this image.
    fn wait_for_image(namespace: &TestNamespace, addon: &str, image: &str) {
        wait_until(&format!("{addon} has {image}"), || {
            let get = format!("-n kube-system get {addon} -o jsonpath={{..image}}");
            namespace.try_workload_kubectl(&get).as_deref() == Ok(image)
        });
        namespace.workload_kubectl(&format!(
            "-n kube-system rollout status --timeout=600s {addon}"
        ));
    }

    /// Waits until the workers are this many, and all are ready at this version. Returns one of them.
    fn wait_for_workers(namespace: &TestNamespace, count: usize, version: &str) -> String {
        wait_for(&format!("the workers run {version}"), || {
            let mut workers = namespace.machines_labelled("deployment-name");
            let is_ready = |name: &String| {
                let machine = namespace.get("Machine", name);
                machine["status"]["nodeInfo"]["kubeletVersion"] == version
                    && namespace.condition_of(&machine, "NodeReady")["status"] == "True"
            };
            (workers.len() == count && workers.iter().all(is_ready)).then(|| workers.remove(0))
        })
    }

    /// Checks that the add-ons are those of a worker's kubeadm, and that a new pod resolves a name through them.
    fn assert_addons_work(namespace: &TestNamespace, worker: &str, version: &str) {
        wait_for_image(
            namespace,
            "deployment/coredns",
            &core_dns_of_kubeadm(namespace, worker),
        );
        wait_for_image(
            namespace,
            "daemonset/kube-proxy",
            &format!("registry.k8s.io/kube-proxy:{version}"),
        );
        let pod = format!("probe-{}", version.replace('.', "-"));
        wait_for("a pod can be made", || {
            namespace
                .try_workload_kubectl(&format!(
                    "run {pod} --image=busybox:lab --command -- sleep 9999"
                ))
                .ok()
        });
        let lookup = format!("exec {pod} -- nslookup kubernetes.default.svc.cluster.local");
        let answer = wait_for("a name resolves", || {
            namespace.try_workload_kubectl(&lookup).ok()
        });
        assert!(answer.ends_with("Address: 10.96.0.1"), "{answer}");
        namespace.workload_kubectl(&format!("delete pod {pod} --grace-period=1"));

        // With no mode in its configuration, the lab's kube-proxy uses nftables.
        let tables = namespace.exec(
            worker,
            "nft list chain ip nat KUBE-SERVICES 2>/dev/null || true",
        );
        assert_eq!(
            tables.contains("chain KUBE-SERVICES"),
            version == LATER[2],
            "{tables}"
        );
    }

    #[test]
    fn a_topology_is_upgraded_by_three_minors_in_one_edit_under_writes() {
        let capi = run("clusterctl", &["version", "--output=short"]);
        assert!(
            capi.starts_with("v1.14."),
            "this needs `up --capi v1.14`, and the lab has {capi}"
        );
        let namespace = TestNamespace::new("chained");
        let class = include_str!("../../config/templates/clusterclass-quorate-lab.yaml");
        let mut class: Vec<Value> = serde_saphyr::from_multiple(class).unwrap();
        class[0]["spec"]["kubernetesVersions"] = json!([&[FIRST][..], &LATER].concat());
        namespace.apply(&class);
        namespace.kubectl(&[
            "wait",
            "--for=condition=VariablesReady",
            "--timeout=600s",
            "clusterclass/quorate-lab",
        ]);
        let topology = json!({
            "classRef": {"name": "quorate-lab"},
            "version": FIRST,
            "controlPlane": {"replicas": 3},
            "workers": {"machineDeployments": [{"class": "worker", "name": "workers", "replicas": 2}]},
        });
        namespace.apply(&[json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": "demo"},
            "spec": {"topology": topology},
        })]);
        namespace.wait_for_control_plane();
        wait_for_workers(&namespace, 2, FIRST);

        let last = LATER[2];
        let control_plane = || namespace.list("QuorateControlPlane").remove(0);
        let start = std::time::Instant::now();
        let writes = namespace.while_writing_to_api(|| {
            namespace.patch(
                "cluster/demo",
                json!({"spec": {"topology": {"version": last}}}),
            );
            for version in LATER {
                wait_until(&format!("the control plane runs {version}"), || {
                    let object = control_plane();
                    let problem = namespace.condition_of(&object, "SpecValid");
                    assert_ne!(problem["status"], "False", "{problem}");
                    object["status"]["version"] == version
                });
                println!("{version} after {:.0?}", start.elapsed());
            }
            namespace.wait_for_control_plane();
            wait_for_workers(&namespace, 2, last);
        });
        println!("chained upgrade in {:.0?}: {writes:?}", start.elapsed());
        assert!(writes.acknowledged > 100 && writes.lost == 0, "{writes:?}");
        // Each of the nine old API servers, and each new one at the end of its trial, may break one request.
        assert!(writes.failures.len() <= 18, "{writes:?}");

        assert_addons_work(&namespace, &wait_for_workers(&namespace, 2, last), last);
        assert_eq!(
            namespace.condition_of(&control_plane(), "SpecSupported")["status"],
            "True"
        );
        namespace.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
    }

    #[test]
    fn a_hosted_control_plane_and_its_worker_run_each_minor() {
        let namespace = TestNamespace::new("hosted-current");
        let mut objects = sample(json!({"version": LATER[0]}));
        let workers = format!(
            "machinedeployment/{}",
            objects[5]["metadata"]["name"].as_str().unwrap()
        );
        objects[5]["spec"]["template"]["spec"]["version"] = json!(LATER[0]);
        namespace.apply(&objects);
        namespace.wait_for_hosted("demo");

        for version in LATER {
            let writes = namespace.while_writing_to_api(|| {
                namespace.patch("qhcp/demo", json!({"spec": {"version": version}}));
                wait_until(&format!("the control plane runs {version}"), || {
                    namespace.wait_for_hosted("demo")["status"]["version"] == version
                });
            });
            println!("{version}: {writes:?}");
            assert!(
                writes.acknowledged > 0 && writes.lost == 0 && writes.failures.len() <= 2,
                "{writes:?}"
            );
            assert!(
                namespace
                    .workload_kubectl("version")
                    .contains(&format!("Server Version: {version}"))
            );
            let supported =
                namespace.condition_of(&namespace.wait_for_hosted("demo"), "SpecSupported");
            assert_eq!(supported["status"], "True", "{supported}");

            namespace.patch(
                &workers,
                json!({"spec": {"template": {"spec": {"version": version}}}}),
            );
            assert_addons_work(
                &namespace,
                &wait_for_workers(&namespace, 1, version),
                version,
            );
        }
        namespace.kubectl(&["delete", "cluster", "demo", "--timeout=600s"]);
    }
}
