use serde_json::{Value, json};

use super::*;

fn import(bytes: impl AsRef<[u8]>) -> Result<Value, String> {
    let defaults = Defaults {
        secret: Some("login".into()),
        user: None,
    };
    let Inventory { hosts, .. } =
        read(bytes.as_ref(), &defaults).map_err(|error| error.to_string())?;
    Ok(hosts
        .iter()
        .map(|host| json!([host.metadata, host.spec]))
        .collect())
}

#[test]
fn one_list_is_read_alike_however_it_was_saved() {
    let wanted = json!([
        [{"name": "rack-1", "labels": {"disk": "ssd", "role": "no"}},
         {"address": "10.0.0.1", "port": 2222, "user": "ops", "secretName": "login", "failureDomain": "a"}],
        [{"name": "fd00-2"}, {"address": "fd00::2", "secretName": "login"}],
    ]);
    let csv = "name,address,port,user,zone,labels\nrack-1,10.0.0.1,2222,ops,a,\"role=no,disk=ssd\"\n,fd00::2,,,,\n";
    let excel = "\u{feff}sep=;\r\nOur hosts;;\r\n\r\nHostname; IP Address ;SSH Port;Failure Domain;Labels;Notes\r\n\
                 Rack 1;ops@10.0.0.1;2222,0;a;role = no disk=ssd;new\r\n;;;;;\r\n# spare\r\n;[fd00::2]";
    let yaml = "# ours\nhosts:\n  - {name: rack_1, address: 'ops@10.0.0.1:2222', failureDomain: a, labels: {role: no, disk: ssd}}\n  - fd00::2\n";
    let unicode = format!("\u{feff}{}", excel[3..].replace(';', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [
        csv.into(),
        csv.replace('\n', "\r").into_bytes(),
        excel.into(),
        yaml.into(),
        unicode,
    ] {
        assert_eq!(
            import(&bytes).unwrap(),
            wanted,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    assert_eq!(
        import("- host\n- address: b\n").unwrap()[0][1]["address"],
        "host"
    );
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_a_password() {
    for (text, expected) in [
        (
            "address,password\n\n10.0.0.1,hunter2",
            "line 3: password belongs in a Secret",
        ),
        (
            "- root:hunter2@10.0.0.1",
            "entry 1: a password belongs in a Secret",
        ),
        ("- {password: hunter2\n", "it is not YAML"),
        (
            "address,labels\n10.0.0.1,a=b,c=d",
            "line 2: it has more cells",
        ),
        ("address,port\n10.0.0.1,2.222", "not a plain number"),
        ("address,port\n10.0.0.1:22,23", "says 22, and its Port 23"),
        (
            "address\n10.0.0.1\n10.0.0.1:22",
            "line 3: line 2 has the same name or address",
        ),
        ("name,address\nTotal,\n", "line 2: it has no address"),
        ("address\n10.000.000.001", "is not an IP address"),
        ("- {address: a, labels: {kernel: 6.10}}", "in quotes"),
        ("user: ops\nhosts: [a]", "the key user"),
        ("10.0.0.1\n", "it has no hosts"),
        (&format!("address\n{}", "a\n".repeat(251)), "250 hosts"),
    ] {
        let error = import(text).unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
    assert!(import(b"address\nh\xe9").unwrap_err().contains("UTF-8"));
}

#[test]
fn an_ansible_inventory_is_read_alike_in_ini_and_yaml() {
    let ini = "bastion ansible_host=192.0.2.1\n\
               [kube_control_plane] # These come first.\n\
               cp1 ansible_host=10.0.0.1 ip=172.16.0.1 ansible_user='ops' ansible_password=hunter2\n\
               [etcd:children]\nkube_control_plane\n\
               [kube_node]\nw[01:02].example:2222\n; w03.example\n\
               [kube_node:vars]\nansible_user = worker\n\
               [all:vars]\nansible_user=everyone\n";
    let yaml = "all:
  vars: {ansible_user: everyone}
  hosts:
    bastion: {ansible_host: 192.0.2.1}
    cp1: {ansible_host: 10.0.0.1, ip: 172.16.0.1, ansible_user: ops, ansible_password: hunter2}
  children:
    etcd:
      children:
        kube_control_plane:
          hosts:
            cp1:
    kube_node:
      vars: {ansible_user: worker}
      hosts:
        w[01:02].example: {ansible_port: 2222}
";
    let worker = |name: &str| {
        json!([
            {"name": name.replace('.', "-") + "-2222", "labels": {"kube_node": "true"}},
            {"address": name, "port": 2222, "user": "worker", "secretName": "login"},
        ])
    };
    let control_plane = json!([
        {"name": "cp1", "labels": {"etcd": "true", "kube_control_plane": "true"}},
        {"address": "10.0.0.1", "user": "ops", "secretName": "login"},
    ]);
    for text in [ini, yaml, &ini.replace('\n', "\r\n")] {
        assert_eq!(
            import(text).unwrap(),
            json!([control_plane, worker("w01.example"), worker("w02.example")]),
            "{text}"
        );
    }
    let flat = import("- {name: a, ansible_host: 10.0.0.1, ansible_user: ops}").unwrap();
    assert_eq!(flat[0][1], control_plane[1]);
}

#[test]
fn a_range_is_bounded_and_groups_may_contain_each_other() {
    assert!(
        import("[a]\nh[1:4000000000]\n")
            .unwrap_err()
            .contains("250 hosts")
    );
    assert!(
        import("[a]\nh[1:99]-[1:99]\n")
            .unwrap_err()
            .contains("250 hosts")
    );
    assert!(import("[a]\nh[1:]\n").unwrap_err().contains("its range"));
    let cycle = import("[a]\nh\n[a:children]\nb\n[b:children]\na\n").unwrap();
    assert_eq!(cycle[0][0]["labels"], json!({"a": "true", "b": "true"}));
}

#[test]
fn the_roles_of_a_k0sctl_file_become_labels() {
    let text = "apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
spec:
  hosts:
  - role: controller+worker
    hostname: first
    ssh: {address: 10.0.0.1, user: ops, port: 22, keyPath: ~/.ssh/id_rsa}
  - role: worker
    winRM: {address: 10.0.0.2, password: hunter2}
  k0s:
    version: 1.34
";
    assert_eq!(
        import(text).unwrap(),
        json!([[
            {"name": "first", "labels": {"role": "controller-worker", "controller": "true", "worker": "true"}},
            {"address": "10.0.0.1", "port": 22, "user": "ops", "secretName": "login"},
        ]])
    );
}
