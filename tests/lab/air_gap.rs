//! Hosts that have no archive of etcd, and no way out but a registry or a proxy of the site's.

mod slow {
    use serde_json::json;

    use crate::restore::{restore_object, snapshot_source};
    use crate::support::{EtcdSetup, TestNamespace, control_plane_objects, wait_for, wait_until};

    const NO_CACHE: &str = "rm -r /var/cache/etcdadm";

    /// Serves the image that lies unpacked in its folder, as `mirror/etcd:3.6.5-0`.
    const REGISTRY: &str = r#"
import http.server, json
manifest = json.load(open("index.json"))["manifests"][0]
class Registry(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.split("/")[-1].replace("3.6.5-0", manifest["digest"])
        if not self.path.startswith("/v2/mirror/etcd/") or not name.startswith("sha256:"):
            return self.send_error(404)
        body = open("blobs/" + name.replace(":", "/"), "rb").read()
        self.send_response(200)
        self.send_header("Content-Type", manifest["mediaType"])
        self.send_header("Content-Length", len(body))
        self.send_header("Docker-Content-Digest", name)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
    do_GET = do_HEAD
http.server.ThreadingHTTPServer(("127.0.0.1", 5000), Registry).serve_forever()
"#;

    #[test]
    fn stacked_etcd_comes_from_kubeadms_image_and_the_cluster_bypasses_a_proxy() {
        let namespace = TestNamespace::new("air-gap");
        let proxy = "export HTTPS_PROXY=http://10.77.0.1:9 no_proxy=site.example";
        let config = json!({"preKubeadmCommands": [NO_CACHE, proxy]});
        let (store, _) = namespace.folder_store();
        let spec = json!({"replicas": 1, "version": "v1.34.3", "kubeadmConfigSpec": config, "backup": {"store": store}});
        namespace.apply(&control_plane_objects(spec));
        let first = namespace.wait_for_control_plane();
        let manifest = namespace.exec(
            &first[0],
            "cat /etc/kubernetes/manifests/kube-apiserver.yaml",
        );
        assert!(manifest.contains("http://10.77.0.1:9") && manifest.contains("site.example,"));
        let metrics = namespace.exec(&first[0], "curl -sS http://127.0.0.1:2381/metrics");
        assert!(metrics.contains("etcd_server_has_leader 1"));

        // The lab's image has a later patch than its tag says. That is no upgrade, and outdates nothing.
        namespace.patch_control_plane_spec(json!({"replicas": 3}));
        assert!(namespace.wait_for_control_plane().contains(&first[0]));
        let assert_recorded = || {
            let record = namespace.secret("demo-etcd-record", "record");
            assert!(record.contains(r#""etcdVersion":"3.6.5""#), "{record}");
        };
        assert_recorded();
        namespace.kubectl(&["delete", "secret", "demo-etcd-record"]);
        wait_until("the record is rebuilt", || {
            !namespace.get("Secret", "demo-etcd-record").is_null()
        });
        assert_recorded();
        assert!(
            !json!(namespace.list("EtcdSnapshot"))
                .to_string()
                .contains("upgrade")
        );
    }

    #[test]
    fn dedicated_etcd_is_pulled_from_the_control_planes_image_repository() {
        let namespace = TestNamespace::new("mirror");
        let move_images = "set -e; cd /srv; export CONTAINERD_NAMESPACE=k8s.io
            until ctr version >/dev/null 2>&1; do sleep 1; done
            ctr images export - registry.k8s.io/etcd:3.6.5-0 | tar -x
            ctr images rm --sync $(ctr images ls -q | grep /etcd:)
            hosts=/etc/containerd/certs.d/localhost:5000; mkdir -p $hosts
            echo '[host.\"http://localhost:5000\"]' >$hosts/hosts.toml
            systemd-run --working-directory /srv python3 registry.py";
        let files = json!([{"path": "/srv/registry.py", "content": REGISTRY}]);
        let config = json!({"files": files, "preEtcdadmCommands": [NO_CACHE, move_images]});
        namespace.apply(&control_plane_objects(json!({
            "replicas": 1, "version": "v1.34.3",
            "etcd": {"dedicated": {"replicas": 1, "etcdadmConfigSpec": config}},
            "kubeadmConfigSpec": {"clusterConfiguration": {"imageRepository": "localhost:5000/mirror"}},
        })));
        let member = namespace.wait_for_etcd().remove(0);
        let images = namespace.exec(&member, "ctr -n k8s.io images ls -q | grep /etcd:");
        assert_eq!(images, "localhost:5000/mirror/etcd:3.6.5-0");
        // This registry has none of the control plane's images.
        namespace.wait_for_failure("preflight", "localhost:5000/mirror/");
    }

    #[test]
    fn etcd_3_5_is_restored_without_etcdutl_which_its_images_lack() {
        let namespace = TestNamespace::new("no-etcdutl");
        let install = "tar -xzf /var/cache/etcdadm/etcd/v3.5.37/*.gz -C /usr/local/bin --strip-components 1 --exclude etcdutl";
        let config =
            json!({"cloudInitConfig": {"version": "3.5.37"}, "preEtcdadmCommands": [install]});
        namespace.start_etcd(EtcdSetup::with_replicas(1).config(config));
        namespace.etcdctl(&["put", "key", "saved"]);
        let (store, _) = namespace.folder_store();
        namespace.take_snapshot("saved", &store);
        namespace.etcdctl(&["put", "key", "later"]);
        namespace.apply(&[restore_object("it", snapshot_source("saved"))]);
        namespace.discard_old_data("it");
        let member = wait_for("one Machine is left", || {
            Some(namespace.wait_for_etcd()).filter(|machines| machines.len() == 1)
        });
        namespace.exec(&member[0], "test ! -e /opt/bin/etcdutl");
        assert_eq!(
            namespace.etcdctl(&["get", "--print-value-only", "key"]),
            "saved"
        );
    }
}
