//! What the user data does to a host.

use serde_json::json;

use crate::steps::secret;
use crate::support::{EtcdSetup, TestNamespace, run, wait_until};

const SCHEMA_CHECK: &str = "cloud-init status --wait; cloud-init schema --system";

#[test]
fn every_field_takes_effect() {
    let namespace = TestNamespace::new("fields");
    let ca = run(
        "openssl",
        &[
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-keyout",
            "/dev/null",
            "-subj",
            "/CN=corporate",
        ],
    );
    let from = |key: &str| json!({"secret": {"name": "extras", "key": key}});
    let awkward = "no: {{ jinja }} $(id) 'é'\n\t# end";
    namespace.apply(&[secret(
        "extras",
        json!({"file": awkward, "hash": "$6$salt$hash\n"}),
    )]);
    let config = json!({
        "cloudInitConfig": {"version": "v3.5.37-eks-1-31-7", "installDir": "/usr/my bin/"},
        "quota": "3Gi",
        "cipherSuites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "extraArgs": {"listen-metrics-urls": "http://127.0.0.1:2381"},
        "preEtcdadmCommands": [
            "mkdir /seen; false",
            "echo \"{{ ds.meta_data['hostname'] }}\" >/seen/jinja\r\nword=four",
            "echo ${#word} >/seen/length",
            "test -e /opt/quorate/bin/etcd || echo before >/seen/pre",
            "{% for word in ['a', 'b'] %}",
            "echo -n x >>/seen/loop",
            "{% endfor %}",
        ],
        "postEtcdadmCommands": ["'/usr/my bin/etcdctl.sh' put post {{ ds.meta_data.hostname }}"],
        "files": [
            {"path": "/etc/from-secret", "contentFrom": from("file"), "owner": "ops:adm", "permissions": "640"},
            {"path": "/etc/statements", "content": "{% set a = 1 %}\nlist:\n{% if a %}\n  - {{ a }}\n{% endif %}\nend: {% raw %}{{ b }}{% endraw %}"},
            {"path": "/etc/dashes", "content": "{{- 1 }} {{- 2 -}} {% if true -%} 3 {%- endif -%}\n"},
            {"path": "/etc/inline", "content": "  zone: {{ ds.meta_data.failure_domain }}\non: no\n"},
            {"path": "/etc/inline", "content": "bW9y\nZQ==\n", "encoding": "base64", "append": true},
        ],
        "users": [
            {
                "name": "ops", "gecos": "no", "groups": "adm, staff", "homeDir": "/srv/ops", "shell": "/bin/sh",
                "passwdFrom": from("hash"), "lockPassword": false, "sudo": "ALL=(ALL) NOPASSWD:ALL",
                "sshAuthorizedKeys": ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP ops\r\n"],
            },
            {"name": "former", "inactive": true, "primaryGroup": "staff"},
        ],
        "ntp": {"enabled": true, "servers": ["10.77.0.1"]},
        "proxy": {"httpsProxy": "http://u:p%40@10.77.0.1:3128", "noProxy": ["localhost", ".svc"]},
        "registryMirror": {"endpoint": "10.77.0.1:5000", "caCert": ca},
        "certBundles": [{"name": "corporate/root", "data": ca.replace('\n', "\r\n")}],
    });
    let machine = namespace
        .start_etcd(EtcdSetup::with_replicas(1).config(config))
        .remove(0);
    wait_until("the post commands have run", || {
        namespace.etcdctl(&["get", "post", "--print-value-only"]) == machine
    });

    let tls12 = "openssl s_client -connect 127.0.0.1:2379 -tls1_2 -cert /etc/etcd/pki/server.crt -key /etc/etcd/pki/server.key";
    let containerd = "printf '[Service]\\nExecStart=true\\n' >/run/systemd/system/containerd.service; systemctl daemon-reload";
    let checks = [
        ("cat /run/cluster-api/bootstrap-success.complete", "success"),
        (
            "cat /seen/jinja /seen/length /seen/pre",
            &format!("{machine}\n4\nbefore"),
        ),
        ("cat /seen/loop /etc/dashes", "xx123"),
        ("grep . /etc/statements", "list:\n  - 1\nend: {{ b }}"),
        ("cat /etc/from-secret", awkward),
        ("stat -c '%U:%G %a' /etc/from-secret", "ops:adm 640"),
        ("cat /etc/inline", "  zone: zone-a\non: no\nmore"),
        ("getent passwd ops | cut -d: -f5-", "no:/srv/ops:/bin/sh"),
        ("id -Gn ops; id -gn former", "ops adm staff\nstaff"),
        (
            "getent shadow ops | cut -d: -f2; getent shadow former | cut -d: -f8",
            "$6$salt$hash\n1",
        ),
        (
            "cat /srv/ops/.ssh/authorized_keys",
            "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP ops",
        ),
        ("runuser -u ops -- sudo -n id -un 2>/dev/null", "root"),
        (
            "grep -rh ^NTP= /etc/systemd/timesyncd.conf.d",
            "NTP=10.77.0.1",
        ),
        (
            "openssl verify /etc/containerd/certs.d/10.77.0.1:5000/ca.crt | cut -d' ' -f2",
            "OK",
        ),
        (
            "grep -c 'host.\"https://10.77.0.1:5000\"' /etc/containerd/certs.d/public.ecr.aws/hosts.toml",
            "1",
        ),
        (
            "grep config_path /etc/containerd/config.toml",
            "config_path = \"/etc/containerd/certs.d\"",
        ),
        (
            &format!("{containerd}; systemctl show -P Environment containerd"),
            "HTTPS_PROXY=http://u:p%40@10.77.0.1:3128 NO_PROXY=localhost,.svc",
        ),
        (
            "curl -s 127.0.0.1:2381/metrics | grep ^etcd_server_quota_backend_bytes",
            "etcd_server_quota_backend_bytes 3.221225472e+09",
        ),
        (
            &format!("{tls12} </dev/null 2>&1 | grep -o 'Cipher is.*'"),
            "Cipher is ECDHE-RSA-AES128-GCM-SHA256",
        ),
        (
            &format!(
                "{tls12} -cipher ECDHE-RSA-AES256-GCM-SHA384 </dev/null 2>&1 | grep -o 'Cipher is.*'"
            ),
            "Cipher is (NONE)",
        ),
    ];
    for (script, expected) in checks {
        assert_eq!(namespace.exec(&machine, script), expected, "{script}");
    }
    namespace.exec(&machine, SCHEMA_CHECK);
    assert_eq!(namespace.etcd_status()["etcdVersion"], "3.5.37");
}

#[test]
fn a_plain_host_is_laid_out_as_etcdadms_were_less_the_ca_key() {
    let namespace = TestNamespace::new("plain");
    let machine = namespace.start_etcd(EtcdSetup::with_replicas(1)).remove(0);
    namespace.exec(&machine, SCHEMA_CHECK);
    let user_data = namespace.secret(&machine, "value");
    assert!(user_data.len() <= 16 * 1024, "{}", user_data.len());

    let pairs = [
        "apiserver-etcd-client",
        "etcdctl-etcd-client",
        "peer",
        "server",
    ]
    .map(|name| [format!("{name}.crt"), format!("{name}.key")]);
    let mut expected = [pairs.concat(), vec!["ca.crt".into(), "peer-ca.crt".into()]].concat();
    expected.sort();
    assert_eq!(
        namespace.exec(&machine, "LC_ALL=C ls /etc/etcd/pki"),
        expected.join("\n")
    );
    assert_eq!(
        namespace.exec(
            &machine,
            "stat -c %a /etc/etcd/*.env /etc/etcd/pki/*.key | uniq"
        ),
        "600"
    );
    assert_eq!(
        namespace.exec(
            &machine,
            "grep ^ETCD_NAME= /etc/etcd/etcd.env | cut -d= -f2"
        ),
        machine
    );
    namespace.exec(
        &machine,
        "test -d /var/lib/etcd/member; . /etc/etcd/etcdctl.env; /opt/bin/etcdctl endpoint health",
    );

    // The user data as cloud-init unpacked it is under these folders too.
    for ca in ["demo-managed-etcd", "demo-managed-etcd-peer"] {
        let key = namespace.secret(ca, "tls.key");
        let line = key.lines().nth(2).unwrap();
        assert!(!user_data.contains(line));
        assert_eq!(
            namespace.exec(
                &machine,
                &format!(
                    "grep -rlF -D skip -f - /etc /opt/quorate /var/lib /run <<<'{line}' || true"
                )
            ),
            ""
        );
    }
    wait_until("the one-time credentials are gone", || {
        let left = "ls -d /var/lib/quorate/mailbox /run/quorate-mailbox/* 2>/dev/null || true";
        let secret = namespace.get("Secret", &format!("{machine}-mailbox"));
        namespace.exec(&machine, left).is_empty() && secret.is_null()
    });

    // Some providers run runcmd again.
    let pid = "systemctl show -P MainPID etcd";
    let before = namespace.exec(&machine, pid);
    namespace.exec(&machine, "sh /var/lib/cloud/instance/scripts/runcmd");
    assert_eq!(namespace.exec(&machine, pid), before);
}

mod slow {
    use super::*;

    fn hosts_of(namespace: &TestNamespace, field: &str) -> Vec<String> {
        namespace
            .etcd_members()
            .iter()
            .map(|member| member[field].as_str().unwrap().replace("https://", ""))
            .collect()
    }

    #[test]
    fn hosts_with_only_ipv6_form_and_join() {
        let namespace = TestNamespace::new("ipv6");
        let config =
            json!({"version": "3.7.4", "cipherSuites": "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"});
        let machines = namespace.start_etcd(
            EtcdSetup::with_replicas(3)
                .config(config)
                .hosts(json!({"ipFamily": "IPv6"})),
        );
        namespace.kubectl(&["delete", "machine", &machines[0], "--wait=false"]);
        namespace.wait_for_replacement(&machines[0]);
        assert!(
            hosts_of(&namespace, "clientURL")
                .iter()
                .all(|host| host.starts_with("[fd77::"))
        );
        assert_eq!(namespace.etcdctl(&["put", "key", "value"]), "OK");
        namespace.exec(
            &machines[1],
            "openssl pkey -in /etc/etcd/pki/server.key -text_pub -noout | grep P-256",
        );
    }

    #[test]
    fn hosts_with_several_addresses_use_the_default_route_or_the_chosen_network() {
        for (networks, prefix) in [
            (json!([]), "10.77."),
            (json!(["192.0.2.0/24", "10.78.0.0/16"]), "10.78."),
        ] {
            let namespace = TestNamespace::new("networks");
            let hosts = json!({"ipFamily": "DualStack", "secondNetwork": true});
            namespace.start_etcd(
                EtcdSetup::with_replicas(3)
                    .config(json!({"advertiseNetworks": networks}))
                    .hosts(hosts),
            );
            let hosts = [
                hosts_of(&namespace, "clientURL"),
                hosts_of(&namespace, "peerURL"),
            ]
            .concat();
            assert!(
                hosts.iter().all(|host| host.starts_with(prefix)),
                "{hosts:?}"
            );
        }
    }

    #[test]
    fn a_host_that_is_never_reported_provisioned_still_serves() {
        let namespace = TestNamespace::new("unprovisioned");
        let machine = namespace
            .start_etcd(EtcdSetup::with_replicas(1).hosts(json!({"neverProvisioned": true})))
            .remove(0);
        assert!(namespace.get("Machine", &machine)["status"]["addresses"].is_null());
    }

    #[test]
    fn a_failed_pre_command_stops_the_host_and_is_not_repeated() {
        let namespace = TestNamespace::new("typo");
        namespace.apply(
            &EtcdSetup::with_replicas(1)
                .config(json!({"preEtcdadmCommands": ["echo ran >>/count", "exit 1"]}))
                .objects(),
        );
        namespace.wait_for_etcd_reason(
            "Ready",
            "WaitingForHosts",
            "not enrolled: nothing listens on 10.77.",
        );
        let script = "cloud-init status --wait >/dev/null || echo failed; cat /count; systemctl is-active quorate-enrol || ls /run/cluster-api 2>/dev/null || true";
        assert_eq!(
            namespace.exec(&namespace.wait_for_machines(1)[0], script),
            "failed\nran\ninactive"
        );
    }
}
