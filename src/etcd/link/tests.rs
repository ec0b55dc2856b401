//! The protocol against `bootstrap/link.sh` and the real `openssl`.

use k8s_openapi::jiff::Timestamp;

use super::*;
use crate::pki::MailboxCredentials;
use crate::sandbox::Sandbox;

/// etcd's gateway, with a file for each key. The link has nothing more to do once it watches.
const CURL: &str = r#"#!/bin/bash
request=$(cat)
key=/opt/etcd$(sed -E 's/.*"key":"([^"]*)".*/\1/' <<<"$request" | base64 -d)
case ${*: -1} in
*/range) echo "{\"header\":{\"revision\":\"1\"}$([ ! -e "$key" ] || echo ",\"kvs\":[{\"value\":\"$(base64 -w0 "$key")\"}]")}" ;;
*/put) mkdir -p "${key%/*}" && sed -E 's/.*"value":"([^"]*)".*/\1/' <<<"$request" | base64 -d >"$key" ;;
*/watch) kill -KILL 0 ;;
esac"#;
const TASK: &str = r#"cat "$2/files/word" >>/opt/log; echo 'sesame is wrong' >"$2/error"; echo failed >"$2/outcome""#;

struct Host {
    sandbox: Sandbox,
    mailbox: MailboxCredentials,
    key: Vec<u8>,
}

fn mailbox() -> MailboxCredentials {
    MailboxCredentials::generate(Timestamp::now()).unwrap()
}

impl Host {
    fn new() -> Self {
        let sandbox = Sandbox::new("systemctl() { :; }; sync() { :; }; sleep() { kill -KILL 0; }");
        let mailbox = mailbox();
        sandbox.write("/opt/stubs/curl", CURL);
        sandbox.write("/opt/quorate/link.sh", script("a"));
        sandbox.write("/var/lib/quorate/mailbox/ca.crt", &mailbox.ca);
        sandbox.write("/var/lib/quorate/mailbox/tls.key", &mailbox.server.key);
        sandbox.write("/etc/systemd/system/other", "");
        assert!(
            sandbox
                .run(&["/opt/quorate/link.sh", "install"])
                .status
                .success()
        );
        let mut host = Self {
            sandbox,
            mailbox,
            key: Vec::new(),
        };
        let hello = host.offer("report");
        let trust = Trust::Mailbox(&host.mailbox.server.certificate);
        host.key = Report::open(&hello, "a", trust).unwrap().host_key.0;
        host
    }

    /// Boots the host with this under its key for tasks, and returns its report.
    fn offer(&self, text: &str) -> String {
        self.sandbox.write("/opt/etcd/quorate/tasks/a", text);
        let output = self.sandbox.run(&["/opt/quorate/link.sh", "run"]);
        assert_eq!(output.status.code(), None, "{output:?}");
        self.sandbox.read("/opt/etcd/quorate/reports/a").unwrap()
    }

    fn task(&self, machine: &str, sequence: u32, signer: &Pair, word: &str) -> SealedTask {
        let files = &vec![
            ("task.sh".into(), TASK.into()),
            ("word".into(), word.into()),
        ];
        let task = Task {
            machine,
            sequence,
            verb: Verb::Prepare,
            files,
        };
        task.seal(signer, &self.key).unwrap()
    }
}

#[test]
fn a_host_runs_a_task_once_and_nothing_secret_lies_in_etcd() {
    let host = Host::new();
    let task = host.task("a", 5, &host.mailbox.client, "sesame");
    let text = host.offer(&task.text);
    let report = Report::open(&text, "a", Trust::HostKey(&host.key)).unwrap();
    let outcome = (Outcome::Failed, "sesame is wrong\n".into());
    assert_eq!(
        (report.sequence, report.outcome_of(&task)),
        (5, Some(outcome))
    );
    for word in format!("{} {text}", task.text).split_whitespace() {
        let decoded = BASE64_STANDARD.decode(word).unwrap_or_default();
        let decoded = String::from_utf8_lossy(&decoded);
        assert!(!decoded.contains("sesame") && !decoded.contains("c2VzYW1l"));
    }
    host.offer(&task.text);
    assert_eq!(host.sandbox.read("/opt/log").unwrap(), "sesame");
}

#[test]
fn a_task_that_is_forged_replayed_another_machines_or_restored_does_nothing() {
    let host = Host::new();
    let manager = &host.mailbox.client;
    let taken = host.task("a", 2, manager, "first ");
    host.offer(&taken.text);
    host.offer(&host.task("a", 4, manager, "second ").text);

    let genuine = host.task("a", 9, manager, "third");
    let (signed, _) = genuine.text.rsplit_once("signature").unwrap();
    for text in [
        taken.text.clone(),
        // This one was never taken, and a restore brings it back.
        host.task("a", 3, manager, "restored").text,
        host.task("b", 9, manager, "another Machine's").text,
        host.task("a", 9, &mailbox().client, "another mailbox").text,
        host.task("a", 9, &host.mailbox.server, "the key in the user data")
            .text,
        taken.text.replace("sequence 2", "sequence 9"),
        format!("verb apply\n{}", genuine.text),
        signed.into(),
        "sequence $(touch /opt/log)\n".into(),
    ] {
        let report = host.offer(&text);
        let report = Report::open(&report, "a", Trust::HostKey(&host.key)).unwrap();
        assert_eq!(report.sequence, 4);
    }
    host.offer(&genuine.text);
    assert_eq!(host.sandbox.read("/opt/log").unwrap(), "first second third");
}

#[test]
fn a_report_that_is_altered_or_another_hosts_is_not_believed() {
    let [host, other] = [Host::new(), Host::new()];
    let report = host.offer("report");
    let opens = |text: &str, machine, trust| Report::open(text, machine, trust).is_some();
    let known = || Trust::HostKey(&host.key);
    assert!(opens(&report, "a", known()) && !opens(&report, "b", known()));
    assert!(!opens(
        &report.replace("sequence 0", "sequence 7"),
        "a",
        known()
    ));
    let foreign = other.offer("report");
    assert!(!opens(&foreign, "a", known()));
    assert!(!opens(
        &foreign,
        "a",
        Trust::Mailbox(&host.mailbox.server.certificate)
    ));
}
