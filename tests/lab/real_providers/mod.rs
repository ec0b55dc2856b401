//! The shipped templates on the providers that they are for. Each module but `dry_run` needs a lab with `--provider`.

mod aws;
mod dry_run;
mod metal3;
mod vsphere;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::install::Dist;
use crate::steps::are_all_new;
use crate::support::{TestNamespace, wait_for, wait_until};

const SSH_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGxhYmxhYmxhYmxhYmxhYmxhYmxhYmxhYmxhYmxh ops@example";

/// Returns the objects that clusterctl makes of a flavor. A dedicated etcd gets one member, to spare the machine.
fn generate(namespace: &TestNamespace, flavor: &str, variables: &[&str]) -> Vec<Value> {
    let template = format!("cluster-template-{flavor}.yaml");
    let manifest = Dist::new().cluster(namespace, &template, variables);
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
    if let Some(dedicated) =
        object_of(&mut objects, "QuorateControlPlane").pointer_mut("/spec/etcd/dedicated")
    {
        dedicated["replicas"] = json!(1);
    }
    objects
}

fn object_of<'a>(objects: &'a mut [Value], kind: &str) -> &'a mut Value {
    let mut objects = objects.iter_mut();
    objects.find(|object| object["kind"] == kind).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl TestNamespace {
    /// Returns the objects of one of a provider's kinds.
    fn provider_objects(&self, resource: &str) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.kubectl(&["get", resource, "-ojson"])).unwrap();
        items(&list["items"]).to_vec()
    }

    /// Checks that the control plane and a Machine quote `problem` within 30 s of a `resource` reporting it.
    #[track_caller]
    fn assert_passed_on(&self, resource: &str, problem: &str) {
        let mentions = |conditions: &Value| conditions.to_string().contains(problem);
        let machine = wait_for("the provider reports the problem", || {
            let mut objects = self.provider_objects(resource).into_iter();
            objects.find(|object| mentions(&object["status"]["conditions"]))
        });
        let reported = Instant::now();
        let condition = |object: &Value, kind: &str| {
            let mut conditions = items(&object["status"]["conditions"]).iter();
            let found = conditions.find(|condition| condition["type"] == kind);
            found.cloned().unwrap_or_default()
        };
        let ready = wait_for("Quorate passes the problem on", || {
            let machine = self.get("Machine", text(&machine["metadata"]["name"]));
            let ready = condition(&self.list("QuorateControlPlane")[0], "Ready");
            assert!(reported.elapsed() < Duration::from_secs(30), "{ready}");
            (mentions(&ready) && mentions(&condition(&machine, "EtcdMemberHealthy")))
                .then_some(ready)
        });
        eprintln!("after {:.1?}: {}", reported.elapsed(), ready["message"]);
    }

    /// Waits until the control plane is ready, none of its Machines is among `old`, and every Machine but etcd's
    /// has its Node. Returns the control plane's Machines. `meanwhile` runs before each check.
    #[track_caller]
    fn wait_for_nodes(&self, old: &[String], meanwhile: &impl Fn()) -> Vec<String> {
        wait_until("the Machines have their Nodes", || {
            meanwhile();
            let etcd = self.machines_labelled("etcd-cluster");
            let is_done = |machine: &Value| {
                let name = text(&machine["metadata"]["name"]).to_string();
                etcd.contains(&name)
                    || (!old.contains(&name) && machine["status"]["nodeRef"].is_object())
            };
            let object = self.get("QuorateControlPlane", "demo");
            self.condition_of(&object, "Ready")["status"] == "True"
                && self.list("Machine").iter().all(is_done)
        });
        self.wait_for_control_plane()
    }

    /// Replaces the control plane's Machines while a client writes to the API.
    #[track_caller]
    fn roll_control_plane(&self, old: &[String], meanwhile: &impl Fn()) {
        let start = Instant::now();
        let writes = self.while_writing_to_api(|| {
            let change = json!({"kubeadmConfigSpec": {"postKubeadmCommands": ["true"]}});
            self.patch("qcp/demo", json!({"spec": change}));
            assert!(are_all_new(&self.wait_for_nodes(old, meanwhile), old));
        });
        eprintln!(
            "rolled in {:.0?}: {} writes, {} failures, longest pause {:.1?}",
            start.elapsed(),
            writes.acknowledged,
            writes.failures.len(),
            writes.pause
        );
        assert!(writes.acknowledged > 0 && writes.lost == 0, "{writes:?}");
    }

    /// Checks that the template's user has its key, and may read the journal, on every host that is a Node.
    #[track_caller]
    fn assert_login_works(&self) {
        for machine in self.names("Machine") {
            let script = "cat /home/capi/.ssh/authorized_keys; runuser -u capi -- sudo -n journalctl -n 0 -q";
            assert_eq!(self.exec(&machine, script), SSH_KEY);
        }
    }
}
