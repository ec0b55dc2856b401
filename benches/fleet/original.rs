//! One real cluster, made in the lab by Quorate, Cluster API and real hosts. The fleet consists of
//! copies of it.

use std::net::Ipv4Addr;
use std::process::Command;

use prost::Message;
use serde_json::Value;

use crate::support::{EtcdSetup, TestNamespace, run, wait_for};
use crate::wire::{self, KeyValue, Member, MemberList, Range, RangeRequest, Status};

const KINDS: &str = "clusters,labmachinetemplates,labmachines,etcdadmconfigs,machines.cluster.x-k8s.io,secrets,etcdadmclusters";

pub struct Original {
    pub namespace: String,
    pub objects: Vec<Value>,
    /// The hosts, in the order of their URLs.
    pub hosts: Vec<Host>,
    pub members: Vec<Member>,
    pub keys: Vec<KeyValue>,
    /// The leader's metrics page.
    pub metrics: String,
    /// The CA's certificate and key, in PEM.
    pub ca: [String; 2],
    pub client: Client,
    /// The members' answers, as `etcdctl` printed them.
    pub transcript: String,
}

pub struct Host {
    pub address: Ipv4Addr,
    pub certificate_expiry: i64,
    pub status: Status,
}

/// Returns the address in the client URL of a member's entry in status.
fn address_of(member: &Value) -> Ipv4Addr {
    let url = member["clientURL"].as_str().unwrap();
    url.trim_start_matches("https://")
        .trim_end_matches(":2379")
        .parse()
        .unwrap()
}

/// Returns all objects that make up the cluster, with their managed fields.
fn objects_of(namespace: &TestNamespace) -> Vec<Value> {
    let list = namespace
        .try_kubectl(
            &["get", KINDS, "--show-managed-fields", "--output=json"],
            "",
        )
        .unwrap();
    let mut list: Value = serde_json::from_str(&list).unwrap();
    serde_json::from_value(list["items"].take()).unwrap()
}

impl Original {
    pub fn record() -> Self {
        let namespace = TestNamespace::new("original");
        namespace.apply(&EtcdSetup::with_replicas(3).objects());
        namespace.wait_for_etcd();
        namespace.wait_for_links(3);
        Self::of(&namespace)
    }

    /// Records a cluster that has settled.
    pub fn of(namespace: &TestNamespace) -> Self {
        let client = Client::of(namespace);
        let mut members = namespace.etcd_members();
        members.sort_by_key(|member| member["clientURL"].to_string());
        let addresses: Vec<_> = members.iter().map(address_of).collect();

        let (objects, transcript, statuses) = wait_for("the original holds still", || {
            let objects = objects_of(namespace);
            let transcript = client.transcript(&addresses);
            let statuses: Vec<Status> = addresses
                .iter()
                .map(|host| client.call(*host, wire::STATUS, &()))
                .collect();
            std::thread::sleep(std::time::Duration::from_secs(5));
            let objects_later = objects_of(namespace);
            let transcript_later = client.transcript(&addresses);
            let is_unchanged = objects == objects_later && transcript == transcript_later;
            is_unchanged.then_some((objects, transcript, statuses))
        });
        let mut hosts = Vec::new();
        for (member, status) in members.iter().zip(statuses) {
            let expiry: k8s_openapi::jiff::Timestamp = member["certificateExpiry"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap();
            hosts.push(Host {
                address: address_of(member),
                certificate_expiry: expiry.as_second(),
                status,
            });
        }
        let leader = hosts
            .iter()
            .find(|host| host.status.leader == host.status.header.member_id)
            .unwrap()
            .address;
        let everything = RangeRequest {
            key: "\0".into(),
            range_end: "\0".into(),
        };
        Self {
            namespace: namespace.name.clone(),
            members: client
                .call::<MemberList>(leader, wire::MEMBER_LIST, &())
                .members,
            keys: client.call::<Range>(leader, wire::RANGE, &everything).kvs,
            metrics: client.metrics(leader),
            ca: ["tls.crt", "tls.key"].map(|key| namespace.secret("demo-managed-etcd", key)),
            objects,
            hosts,
            client,
            transcript,
        }
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(move |object| object["kind"] == kind)
    }
}

/// A client that runs `etcdctl` and `curl` with the certificate that the cluster offers to API
/// servers.
pub struct Client {
    folder: tempfile::TempDir,
}

impl Client {
    fn of(namespace: &TestNamespace) -> Self {
        let folder = tempfile::TempDir::new().unwrap();
        for (file, secret, key) in [
            ("cacert", "demo-etcd", "tls.crt"),
            ("cert", "demo-apiserver-etcd-client", "tls.crt"),
            ("key", "demo-apiserver-etcd-client", "tls.key"),
        ] {
            std::fs::write(folder.path().join(file), namespace.secret(secret, key)).unwrap();
        }
        Self { folder }
    }

    /// Returns the TLS flags, which have the same names in both programs.
    fn flags(&self) -> Vec<String> {
        let flag = |name| {
            [
                format!("--{name}"),
                self.folder.path().join(name).display().to_string(),
            ]
        };
        ["cacert", "cert", "key"]
            .into_iter()
            .flat_map(flag)
            .collect()
    }

    /// Returns each member's whole answer to each kind of question that the manager asks.
    pub fn transcript(&self, addresses: &[Ipv4Addr]) -> String {
        let questions = [
            "endpoint status",
            "member list",
            "get /quorate/formation --consistency=s",
            "get /quorate/ --prefix --limit=500",
            "get /quorate/absent",
        ];
        let flags = self.flags();
        let mut lines = Vec::new();
        for address in addresses {
            let endpoint = format!("--endpoints=https://{address}:2379");
            for question in questions {
                let common = flags.iter().map(String::as_str).chain([
                    &endpoint,
                    "-wjson",
                    "--command-timeout=60s",
                ]);
                lines.push(run(
                    "etcdctl",
                    &common.chain(question.split(' ')).collect::<Vec<_>>(),
                ));
            }
        }
        lines.join("\n")
    }

    pub fn metrics(&self, address: Ipv4Addr) -> String {
        String::from_utf8(self.curl(address, "/metrics", &["--http1.1"])).unwrap()
    }

    fn call<M: Message + Default>(
        &self,
        address: Ipv4Addr,
        method: &str,
        request: &impl Message,
    ) -> M {
        let file = self.folder.path().join("request");
        std::fs::write(&file, wire::frame(request)).unwrap();
        let body = format!("@{}", file.display());
        let flags = [
            "--http2",
            "--header",
            "content-type: application/grpc",
            "--data-binary",
            &body,
        ];
        let answer = self.curl(address, method, &flags);
        let message = wire::unframe(&answer);
        assert_eq!(
            wire::frame(&message),
            answer,
            "etcd's answer to {method} has a field that wire.rs lacks"
        );
        message
    }

    fn curl(&self, address: Ipv4Addr, path: &str, flags: &[&str]) -> Vec<u8> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*"])
            .args(self.flags())
            .args(flags);
        let output = curl
            .arg(format!("https://{address}:2379{path}"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{path}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }
}
