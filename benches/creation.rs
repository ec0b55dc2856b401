//! `make bench`: creating a control plane, beside three hosts whose configuration is settled beforehand.
//! `docs/performance.md` has the method.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
mod figures;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::time::Instant;

use figures::{
    ADDRESSES, QUORATE, judge, preconfigured_host, prepare_control_plane, provision, ratio,
    time_creation, wait_for_port, wait_for_static_pods,
};
use serde_json::{Value, json};
use support::{TestNamespace, control_plane_objects, run, try_run};

const VERSION: &str = "v1.34.3";

fn main() -> ExitCode {
    judge(&[20, 30, 45].map(|delay| {
        let floor = floor(delay);
        let namespace = TestNamespace::new("creation");
        let objects = prepare_control_plane(&namespace, QUORATE, json!({}));
        let hosts = json!({"spec": {"template": {"spec": {"bootDelaySeconds": delay}}}});
        namespace.patch("labmachinetemplate/demo", hosts);
        let [serving, ready] = time_creation(&namespace, &objects);
        println!("boot delay {delay} s: floor {floor:.1} s, serving {serving:.1} s, Machines Ready {ready:.1} s");
        let what = format!("three hosts serve, boot delay {delay} s");
        ratio(&what, "s", serving, floor, 1.15)
    }))
}

/// Returns the seconds from applying three Machines that each run `kubeadm init` until all serve.
fn floor(delay: u64) -> f64 {
    let namespace = TestNamespace::new("floor");
    let [mut cluster, lab, ..] = control_plane_objects(json!({}));
    json_patch::merge(&mut cluster, &json!({"spec": {"controlPlaneRef": null}}));
    provision(&namespace, &[cluster, lab]);

    // One key does for all CAs, for tokens, and for this client.
    let key = run("openssl", &["genrsa", "2048"]);
    let key_file = namespace.file("ca.key", &key);
    let subject = "/O=system:masters/CN=floor";
    let certificate = run(
        "openssl",
        &["req", "-x509", "-key", &key_file, "-subj", subject],
    );
    let certificate_file = namespace.file("ca.crt", &certificate);
    let public_key = run("openssl", &["rsa", "-in", &key_file, "-pubout"]);
    let mut files = vec![pki_file("sa.key", &key), pki_file("sa.pub", &public_key)];
    for ca in ["ca", "front-proxy-ca", "etcd/ca"] {
        files.push(pki_file(&format!("{ca}.crt"), &certificate));
        files.push(pki_file(&format!("{ca}.key"), &key));
    }
    let mut objects = Vec::new();
    for address in ADDRESSES {
        let mut host = preconfigured_host(address, delay, cloud_config(address, files.clone()));
        host[2]["spec"]["version"] = json!(VERSION);
        objects.extend(host);
    }

    let start = Instant::now();
    namespace.apply(&objects);
    wait_for_port(ADDRESSES[0], 6443);
    let access = format!(
        "--kubeconfig /dev/null --server https://{}:6443 --certificate-authority {certificate_file} \
         --client-certificate {certificate_file} --client-key {key_file}",
        ADDRESSES[0]
    );
    wait_for_static_pods(|words| {
        let words: Vec<_> = access.split(' ').chain(words.split(' ')).collect();
        try_run("kubectl", &words, "")
    });
    start.elapsed().as_secs_f64()
}

fn pki_file(name: &str, content: &str) -> Value {
    json!({"path": format!("/etc/kubernetes/pki/{name}"), "content": content})
}

fn cloud_config(address: &str, mut files: Vec<Value>) -> Value {
    let name = |address: &str| format!("host-{}", address.replace('.', "-"));
    let members = ADDRESSES.map(|address| format!("{}=https://{address}:2380", name(address)));
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "InitConfiguration",
        "nodeRegistration": {"name": name(address)},
        "patches": {"directory": "/patches"},
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration",
        "kubernetesVersion": VERSION,
        "etcd": {"local": {"extraArgs": [{"name": "initial-cluster", "value": members.join(",")}]}},
    });
    files.push(json!({"path": "/kubeadm.yaml", "content": format!("{init}\n---\n{cluster}\n")}));
    // Quorate's hosts probe as often.
    for component in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ] {
        let probe = json!({"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 240});
        let patch = json!({"spec": {"containers": [{"name": component, "startupProbe": probe}]}});
        let path = format!("/patches/{component}.json");
        files.push(json!({"path": path, "content": patch.to_string()}));
    }
    json!({"write_files": files, "runcmd": ["kubeadm init --config /kubeadm.yaml --skip-phases addon"]})
}
