//! These tests read user data back as cloud-init would. The lab's tests run real cloud-init.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::api::control_plane::settings::NodeSettings;
use crate::api::settings::tests::settings;
use crate::api::version::KubernetesVersion;
use crate::kubeadm::{Config, Network};
use crate::pki::Pair;

fn try_render(spec: Value, secret: &[u8]) -> Result<String, RenderError> {
    render_for("LabMachine", spec, secret)
}

fn render_for(infrastructure: &str, spec: Value, secret: &[u8]) -> Result<String, RenderError> {
    let secrets = [(
        SecretKey {
            name: "s".into(),
            key: "k".into(),
        },
        secret.to_vec(),
    )]
    .into();
    render(
        &settings(spec).unwrap(),
        &secrets,
        &MailboxCredentials::generate(Timestamp::now()).unwrap(),
        infrastructure,
    )
}

fn rendered(spec: Value) -> String {
    try_render(spec, b"").unwrap()
}

/// Returns the bytes that end up in a file if Jinja is not expanded.
fn written(user_data: &str, path: &str) -> Vec<u8> {
    let archive = written_directly(user_data, "/var/lib/quorate/files.tar.gz");
    let mut archive = tar::Archive::new(GzDecoder::new(&archive[..]));
    for entry in archive.entries().unwrap() {
        let mut entry = entry.unwrap();
        if entry.path_bytes() == &path.as_bytes()[1..] {
            return std::io::read_to_string(&mut entry).unwrap().into();
        }
    }
    written_directly(user_data, path)
}

fn written_directly(user_data: &str, path: &str) -> Vec<u8> {
    let document: Value = serde_saphyr::from_str(user_data).unwrap();
    let mut bytes = Vec::new();
    for entry in document["write_files"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["path"] == path)
    {
        if entry["append"] != true {
            bytes.clear();
        }
        let content = entry["content"].as_str().unwrap();
        match entry["encoding"].as_str() {
            None => bytes.extend(content.bytes()),
            Some("base64") => bytes.extend(BASE64_STANDARD.decode(content).unwrap()),
            Some(_) => {
                GzDecoder::new(&*BASE64_STANDARD.decode(content).unwrap())
                    .read_to_end(&mut bytes)
                    .unwrap();
            }
        }
    }
    bytes
}

fn text(user_data: &str, path: &str) -> String {
    String::from_utf8(written(user_data, path)).unwrap()
}

#[test]
fn plain_user_data_fits_ec2_and_needs_only_files_and_commands() {
    let user_data = rendered(json!({}));
    assert!(user_data.starts_with("#cloud-config\n") && !user_data.contains('{'));
    assert!(user_data.len() < 16_000, "{}", user_data.len());
    let document: Value = serde_saphyr::from_str(&user_data).unwrap();
    let mut keys: Vec<_> = document.as_object().unwrap().keys().collect();
    keys.sort();
    assert_eq!(keys, ["runcmd", "write_files"]);
}

#[test]
fn the_docker_provider_gets_the_same_files_without_gzip() {
    let spec = || json!({"files": [{"path": "/f", "content": "mine"}]});
    for kind in ["DockerMachine", "DevMachineTemplate"] {
        let user_data = render_for(kind, spec(), b"").unwrap();
        assert!(!user_data.contains("gzip+"));
        for path in [
            "/f",
            "/opt/quorate/bootstrap.sh",
            "/var/lib/quorate/settings",
        ] {
            assert!(
                !written(&user_data, path).is_empty()
                    && text(&user_data, path) == text(&rendered(spec()), path)
            );
        }
    }
}

#[test]
fn the_docker_provider_gets_only_the_sections_that_it_can_parse() {
    let spec = json!({"users": [{"name": "ops"}], "ntp": {"enabled": true}});
    let extras = settings(spec).unwrap().extras;
    let sections = |kind| {
        let more = json!({"bootcmd": ["true"], "mounts": [["a", "b"]]});
        let text = assemble(OwnFiles::none(), &extras, &SecretValues::new(), &more, kind).unwrap();
        let document: BTreeMap<String, Value> = serde_saphyr::from_str(&text).unwrap();
        Vec::from_iter(document.into_keys())
    };
    assert_eq!(sections("DevMachine"), ["runcmd", "write_files"]);
    assert_eq!(sections("LabMachine").len(), 6);
}

#[test]
fn a_provider_can_rewrite_the_users_commands_files_and_kubeadm_settings() {
    let kubelet = json!([{"name": "provider-id", "value": "PROVIDER_ID"}]);
    let spec = json!({
        "preKubeadmCommands": ["echo PROVIDER_ID"],
        "files": [{"path": "/f", "content": "id: PROVIDER_ID"}],
        "initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": kubelet}},
    });
    let user_data = stacked_host(spec, "")
        .0
        .replace("PROVIDER_ID", "tinkerbell://a/b");
    for path in [
        "/f",
        "/var/lib/quorate/pre-commands",
        "/var/lib/quorate/kubeadm.yaml",
    ] {
        assert!(
            text(&user_data, path).contains("tinkerbell://a/b"),
            "{path}"
        );
    }
}

#[test]
fn text_is_compressed_only_to_meet_a_providers_limit_and_refused_beyond_that() {
    let spec = |content: &str| json!({"files": [{"path": "/f", "content": content}]});
    let repetitive = "a line\n".repeat(6000);
    assert!(rendered(spec(&repetitive)).contains("a line"));
    let packed = render_for("HCloudMachineTemplate", spec(&repetitive), b"").unwrap();
    assert!(packed.len() <= 32 << 10 && text(&packed, "/f") == repetitive);

    let random = hex::encode(crate::pki::random::<30_000>());
    let error = render_for("HCloudMachine", spec(&random), b"").unwrap_err();
    assert!(error.to_string().ends_with("the limit is 32768"));
}

#[test]
fn an_image_is_a_source_of_etcd_unless_the_spec_names_an_archive() {
    let image = |install: Value| {
        let settings = text(
            &rendered(json!({"cloudInitConfig": install})),
            "/var/lib/quorate/settings",
        );
        let line = settings
            .lines()
            .find_map(|line| line.strip_prefix("image="));
        line.unwrap().replace('\'', "")
    };
    assert_eq!(
        image(json!({"version": "v3.6.5"})),
        "registry.k8s.io/etcd:3.6.5-0"
    );
    assert_eq!(
        image(json!({"version": "3.5.16-eks-1-31-7", "imageRepository": " a.example/b/\n"})),
        "a.example/b/etcd:v3.5.16-eks-1-31-7"
    );
    assert_eq!(image(json!({"etcdReleaseURL": "https://a.example"})), "");
    assert_eq!(image(json!({"etcdReleaseSHA256": "0".repeat(64)})), "");
}

#[test]
fn jinja_sees_only_the_commands_that_use_it_and_sees_them_unquoted() {
    let jinja = r#"echo "{{ ds.meta_data['hostname'] }}": 'it''s' # on a line that is longer than any that YAML would fold"#;
    let user_data =
        rendered(json!({"preEtcdadmCommands": ["echo ${#PATH}", jinja, "true\r\nfalse"]}));
    assert!(user_data.starts_with("## template: jinja\n#cloud-config\n"));
    assert!(user_data.contains(jinja) && !user_data.contains("{#"));
    assert_eq!(
        text(&user_data, "/var/lib/quorate/pre-commands"),
        format!("echo ${{#PATH}}\n{jinja}\ntrue\nfalse\n")
    );
}

#[test]
fn a_secret_arrives_byte_for_byte_and_a_hash_without_its_newline() {
    let from = json!({"secret": {"name": "s", "key": "k"}});
    let binary = b"{{ not.jinja }}\r\n\xff\x00";
    assert_eq!(
        written(
            &try_render(
                json!({"files": [{"path": "/f", "contentFrom": from}]}),
                binary
            )
            .unwrap(),
            "/f"
        ),
        binary
    );

    let user = json!({"users": [{"name": "ops", "passwdFrom": from}]});
    let document: Value =
        serde_saphyr::from_str(&try_render(user.clone(), b"$6$salt$hash\r\n").unwrap()).unwrap();
    assert_eq!(
        document["users"],
        json!([{"name": "ops", "passwd": "$6$salt$hash"}])
    );
    assert!(matches!(
        try_render(user, binary),
        Err(RenderError::NotAHash(_))
    ));
}

#[test]
fn what_would_fail_on_the_host_fails_here() {
    let file = |file: Value| {
        try_render(json!({"files": [file]}), b"")
            .unwrap_err()
            .to_string()
    };
    let missing =
        file(json!({"path": "/f", "contentFrom": {"secret": {"name": "other", "key": "k"}}}));
    assert_eq!(missing, "Secret other does not exist or has no key k");
    for (encoding, content) in [
        ("base64", "not base64!"),
        ("gzip+base64", "aGk="),
        ("gzip", "hi"),
    ] {
        assert!(
            file(json!({"path": "/f", "encoding": encoding, "content": content}))
                .starts_with("the content of /f")
        );
    }
    assert!(
        file(json!({"path": "/f", "content": "{{ a }}".repeat(80_000)}))
            .ends_with("the limit is 524288")
    );
}

#[test]
fn a_proxy_stays_text_in_the_shell_and_in_a_unit() {
    let user_data = rendered(
        json!({"proxy": {"httpsProxy": "http://u:p%41\"$(id)@p:3128", "noProxy": ["a", " b"]}}),
    );
    let unit = text(
        &user_data,
        "/etc/systemd/system/containerd.service.d/http-proxy.conf",
    );
    assert_eq!(
        unit,
        "[Service]\nEnvironment=\"HTTPS_PROXY=http://u:p%%41\\\"$(id)@p:3128\"\nEnvironment=\"NO_PROXY=a,b\"\n"
    );
    let script = text(&user_data, "/var/lib/quorate/settings") + r#"printf %s "$https_proxy""#;
    let output = std::process::Command::new("sh")
        .args(["-c", &script])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"http://u:p%41\"$(id)@p:3128");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_yaml(before in "[ -z|~\n\té]{0,30}", after in "[ -z|~\n\té]{0,30}", jinja in any::<bool>()) {
        let content = format!("{before}{}{after}", if jinja { "{{ a }}" } else { "" });
        prop_assert_eq!(text(&rendered(json!({"files": [{"path": "/f", "content": content}]})), "/f"), content);
    }
}

/// Returns the cloud-config of a control-plane host with this CA.
fn control_plane_host(spec: Value, version: &str, ca: &str) -> Value {
    let client = Pair {
        certificate: ca.into(),
        key: "key".into(),
    };
    let etcd = control_plane::Etcd::Elsewhere {
        ca: ca.into(),
        client: client.clone(),
        follower: None,
    };
    serde_saphyr::from_str(
        &control_plane_data(spec, (version, ""), [(); 3].map(|()| client.clone()), etcd).0,
    )
    .unwrap()
}

/// The user data of a control-plane host, and the keys that it lacks.
type HostData = (String, Vec<(&'static str, String)>);

/// Renders the data of one of a new cluster's first hosts, with keys as Quorate makes them.
fn stacked_host(spec: Value, infrastructure: &str) -> HostData {
    use crate::api::names::ClusterSecret::{FrontProxyCa, KubernetesCa, ServiceAccountKeys};
    let generate = |which| {
        crate::members::generate_keys(which, crate::pki::CA_LIFETIME, Timestamp::now()).unwrap()
    };
    let keys = [KubernetesCa, FrontProxyCa, ServiceAccountKeys].map(generate);
    let member = settings(json!({})).unwrap();
    control_plane_data(
        spec,
        ("1.34.3", infrastructure),
        keys,
        control_plane::Etcd::Stacked(&member),
    )
}

fn control_plane_data(
    spec: Value,
    (version, infrastructure): (&str, &str),
    keys: [Pair; 3],
    etcd: control_plane::Etcd,
) -> HostData {
    let [ca, front_proxy_ca, service_account] = keys;
    let settings = NodeSettings::new(&serde_json::from_value(spec).unwrap()).unwrap();
    let cluster = json!({"metadata": {"name": "c"}, "spec": {"controlPlaneEndpoint": {"host": "a", "port": 1}}});
    let config = Config {
        network: Network::of(&serde_json::from_value(cluster).unwrap()).unwrap(),
        version: KubernetesVersion::parse(version).unwrap(),
        cluster: settings.cluster.clone(),
        kubelet: settings.kubelet.clone(),
        etcd_endpoints: Vec::new(),
    };
    let host = control_plane::NewHost {
        host: control_plane::Host {
            config: &config,
            settings: &settings,
            ca,
            signer: None,
            front_proxy_ca,
            service_account,
            etcd,
        },
        machine: "demo-abcde",
        fetching: None,
        mailbox: &MailboxCredentials::generate(Timestamp::now()).unwrap(),
        infrastructure,
        joins: false,
    };
    let user_data = control_plane::render(&host, &SecretValues::new()).unwrap();
    (user_data, host.late_keys())
}

#[test]
fn the_samples_host_fits_ec2_and_has_no_key_of_the_cluster() {
    let sample = include_str!("../../config/samples/control-plane.yaml");
    let objects = serde_saphyr::from_multiple::<Value>(sample).unwrap();
    let is_control_plane = |object: &&Value| object["kind"] == "QuorateControlPlane";
    let spec = &objects.iter().find(is_control_plane).unwrap()["spec"]["kubeadmConfigSpec"];
    let (user_data, late_keys) =
        stacked_host(json!(spec.as_object().cloned().unwrap_or_default()), "");
    assert!(user_data.len() <= 16 << 10, "{}", user_data.len());
    println!("{} bytes", user_data.len());
    assert_eq!(late_keys.len(), 5);

    let path = "/etc/kubernetes/pki/ca.crt";
    assert_eq!(written_file(&user_data, path), Some(text(&user_data, path)));
    assert_eq!(written_file(&user_data, "/etc/kubernetes/pki/ca.key"), None);
}

#[test]
fn keys_that_a_pre_command_may_need_stay_in_the_user_data() {
    let has_keys = |kind, command| {
        let (user_data, late_keys) = stacked_host(json!({"preKubeadmCommands": [command]}), kind);
        let has_keys = !written(&user_data, "/etc/kubernetes/pki/sa.pub").is_empty();
        assert_eq!(has_keys, late_keys.is_empty());
        has_keys
    };
    assert!(has_keys(
        "AWSMachineTemplate",
        "cp /etc/kubernetes/pki/sa.pub /srv"
    ));
    assert!(has_keys(
        "AWSMachineTemplate",
        "kubeadm init phase certs all"
    ));
    assert!(!has_keys(
        "AWSMachineTemplate",
        "cp /root/.ssh/id_rsa.pub /srv"
    ));
    assert!(has_keys("VSphereMachineTemplate", "/opt/prepare.sh"));
}

#[test]
fn disks_reach_cloud_init_under_its_own_names() {
    let disks = json!({
        "partitions": [{"device": "/dev/sdb", "layout": true, "tableType": "gpt"}],
        "filesystems": [{"device": "/dev/sdb", "filesystem": "ext4", "label": "etcd", "partition": "1"}],
    });
    let document = control_plane_host(
        json!({"diskSetup": disks, "mounts": [["LABEL=etcd", "/var/lib/etcd"]]}),
        "1.34.3",
        "",
    );
    assert_eq!(
        document["disk_setup"],
        json!({"/dev/sdb": {"layout": true, "table_type": "gpt"}})
    );
    assert_eq!(
        document["fs_setup"],
        json!([{"device": "/dev/sdb", "filesystem": "ext4", "label": "etcd", "partition": 1}])
    );
    assert_eq!(document["mounts"], json!([["LABEL=etcd", "/var/lib/etcd"]]));
}

#[test]
fn kubeadm_is_told_of_a_bundles_signer_and_of_the_local_api_server_only_where_needed() {
    let told = |version, ca: &str| {
        // With Jinja in it, the file is not encoded.
        let spec = json!({"initConfiguration": {"nodeRegistration": {"name": "{{ name }}"}}});
        let text = control_plane_host(spec, version, ca).to_string();
        ["cluster-signing-cert-file", "ControlPlaneKubeletLocalMode"]
            .map(|word| text.contains(word))
    };
    let one = "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n";
    assert_eq!(
        [told("1.33.0", one), told("1.32.9", &one.repeat(2))],
        [[false; 2], [true; 2]]
    );
}

#[test]
fn a_control_plane_node_registers_with_the_taints_that_the_spec_gives_it() {
    let registered = |spec| {
        let kubeadm = text(
            &control_plane_host(spec, "1.34.3", "").to_string(),
            "/var/lib/quorate/kubeadm.yaml",
        );
        serde_saphyr::from_multiple::<Value>(&kubeadm).unwrap()[2]["registerWithTaints"].take()
    };
    let usual = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
    let theirs = json!({"key": "theirs", "effect": "NoExecute"});
    assert_eq!(registered(json!({})), json!([usual]));
    assert_eq!(
        registered(json!({"kubeletConfiguration": {"registerWithTaints": [theirs]}})),
        json!([theirs, usual])
    );
    assert_eq!(
        registered(json!({"initConfiguration": {"nodeRegistration": {"taints": []}}})),
        json!([])
    );
}

#[test]
fn a_secrets_value_counts_towards_the_limit_each_time_that_it_is_used() {
    let render = |count| {
        let file = |at| json!({"path": format!("/{at}"), "contentFrom": {"secret": {"name": "s", "key": "k"}}});
        try_render(
            json!({"files": Value::from_iter((0..count).map(file))}),
            &[0; 1 << 20],
        )
    };
    assert!(render(8).is_ok());
    assert!(matches!(render(9), Err(RenderError::TooMuchFromSecrets)));
}

/// Runs a host's `etcdctl.sh` with a stand-in for etcdctl. Returns the `ETCDCTL_` variables that
/// etcdctl would see, after checking that its arguments arrive unchanged.
fn etcdctl_variables(arguments: &[&str]) -> Vec<String> {
    let user_data = rendered(json!({}));
    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(
        folder.path().join("etcdctl.env"),
        written(&user_data, "/etc/etcd/etcdctl.env"),
    )
    .unwrap();
    std::fs::write(
        folder.path().join("etcdctl"),
        "env; printf '%s\\n' \"$@\" >&2",
    )
    .unwrap();
    let script = text(&user_data, "/opt/quorate/etcdctl.sh")
        .replace("/etc/etcd/", "./")
        .replace("/opt/quorate/bin/", "sh ./");
    let output = std::process::Command::new("sh")
        .current_dir(&folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("ETCDCTL_API", "3")
        .args(["-c", &script, "etcdctl.sh"])
        .args(arguments)
        .output()
        .unwrap();
    let received = String::from_utf8(output.stderr).unwrap();
    assert_eq!(received.lines().collect::<Vec<_>>(), arguments);

    let mut names = Vec::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        if let Some((name, _)) = line.split_once('=')
            && let Some(name) = name.strip_prefix("ETCDCTL_")
        {
            names.push(name.to_string());
        }
    }
    names.sort();
    names
}

/// etcdctl exits if a flag and its variable are both set.
#[test]
fn a_flag_of_etcdctl_replaces_the_variable_for_the_same_setting() {
    let all = ["CACERT", "CERT", "DIAL_TIMEOUT", "KEY"];
    assert_eq!(etcdctl_variables(&["get", "a b", "--keys-only"]), all);
    assert_eq!(etcdctl_variables(&["put", "--", "a", "--cert"]), all);
    for name in all {
        let flag = format!("--{}", name.to_lowercase().replace('_', "-"));
        let others: Vec<_> = all.into_iter().filter(|other| *other != name).collect();
        assert_eq!(etcdctl_variables(&[&flag, "10s", "get", "a"]), others);
        assert_eq!(
            etcdctl_variables(&["get", "a", &format!("{flag}=10s")]),
            others
        );
    }
}

/// From 3.6 on, etcdctl warns about `ETCDCTL_API`. Users of etcdadm source the file themselves.
#[test]
fn etcdctl_env_exports_its_settings_and_no_api_version() {
    let file = text(&rendered(json!({})), "/etc/etcd/etcdctl.env");
    assert!(file.lines().all(|line| line.starts_with("export ETCDCTL_")));
    assert!(!file.contains("ETCDCTL_API"));
}
