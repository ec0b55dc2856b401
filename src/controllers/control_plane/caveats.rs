//! What is accepted of a QuorateControlPlane, but that the user should know about. No I/O.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::validation::dedicated_etcd_version;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::joining::Difference;
use crate::api::control_plane::kubeadm::KubeadmConfigSpec;
use crate::api::host::{Encoding, File};
use crate::api::reason::Reason;
use crate::api::version::{EtcdVersion, KubernetesVersion};

/// Where the kubeadm bootstrap provider puts kubeadm's configuration. Commands that were written for a
/// KubeadmControlPlane edit it there, or tell the first host from the others by its name.
pub const KUBEADM_FOLDER: &str = "/run/kubeadm/";

/// The kinds of document that people append to kubeadm's configuration, and the field that takes each.
const FIELDS: [(&str, &str); 2] = [
    (
        "KubeProxyConfiguration",
        "spec.addons.kubeProxy.configuration",
    ),
    (
        "KubeletConfiguration",
        "spec.kubeadmConfigSpec.kubeletConfiguration",
    ),
];

/// How many fields a message names.
const MAX_NAMED: usize = 3;

pub fn caveats(object: &QuorateControlPlane) -> Option<Cause> {
    let spec = &object.spec;
    let stacked = spec.etcd.stacked.as_ref();
    let etcd = stacked
        .and_then(|stacked| stacked.install.version.as_ref()?.parse().ok())
        .or_else(|| dedicated_etcd_version(object));
    let mut caveats = Vec::from_iter(untested(&spec.version, etcd.as_ref()));
    caveats.extend(kubeadm_caveats(&spec.kubeadm_config_spec));
    let (reasons, sentences): (Vec<_>, Vec<_>) = caveats.into_iter().unzip();
    reasons
        .first()
        .map(|reason| Cause::new(Severity::Warning, *reason, sentences.join(" ")))
}

/// Warns of a version of Kubernetes or of etcd that Quorate has not been run with.
pub fn untested(kubernetes: &str, etcd: Option<&EtcdVersion>) -> Option<(Reason, String)> {
    let kubernetes = KubernetesVersion::parse(kubernetes).and_then(|version| version.untested());
    let sentences: Vec<_> = kubernetes
        .into_iter()
        .chain(etcd.and_then(EtcdVersion::untested))
        .collect();
    (!sentences.is_empty()).then(|| (Reason::UntestedVersion, sentences.join(" ")))
}

/// Warns of what works differently than under a KubeadmControlPlane.
pub fn kubeadm_caveats(spec: &KubeadmConfigSpec) -> impl Iterator<Item = (Reason, String)> + use<> {
    join_differences(spec)
        .into_iter()
        .chain(kubeadm_folder(spec))
}

fn join_differences(spec: &KubeadmConfigSpec) -> Option<(Reason, String)> {
    let differences = spec.join_differences();
    let fields: Vec<_> = differences.iter().map(Difference::field).collect();
    let message = format!(
        "Every host takes spec.kubeadmConfigSpec.initConfiguration, which differs from {}.",
        list(fields.iter())
    );
    (!fields.is_empty()).then_some((Reason::UnusedFields, message))
}

/// Warns of the commands and files that count on `KUBEADM_FOLDER`. They can hold passwords, so none is quoted.
fn kubeadm_folder(spec: &KubeadmConfigSpec) -> Option<(Reason, String)> {
    let texts = commands_and_files(spec);
    let (kube_vip, others): (Vec<_>, Vec<_>) = texts
        .iter()
        .filter(|(_, text)| text.contains(KUBEADM_FOLDER))
        .partition(|(_, text)| is_kube_vip_workaround(text));
    let mut sentences = Vec::new();
    if !others.is_empty() {
        sentences.push(format!(
            "{KUBEADM_FOLDER} appears in {}, but no host has kubeadm's configuration there, and no host is the first: \
             edits are lost, and tests for a file fail on every host.",
            list(others.iter().map(|(field, _)| field))
        ));
        // The document is often a file of its own, which a command appends.
        let appended: Vec<_> = FIELDS
            .iter()
            .filter(|(kind, _)| texts.iter().any(|(_, text)| text.contains(kind)))
            .map(|(kind, field)| format!("Put the {kind}'s settings in {field}."))
            .collect();
        if appended.is_empty() {
            sentences.push(
                "Put kubeadm's settings in spec.kubeadmConfigSpec.clusterConfiguration and initConfiguration, and \
                 make commands safe to run on all hosts at once."
                    .into(),
            );
        }
        sentences.extend(appended);
    }
    if !kube_vip.is_empty() {
        sentences.push(format!(
            "kube-vip's switch to super-admin.conf in {} is harmless, and can be removed: admin.conf works on every host.",
            list(kube_vip.iter().map(|(field, _)| field))
        ));
    }
    (!sentences.is_empty()).then(|| (Reason::NoKubeadmFolder, sentences.join(" ")))
}

/// Whether a script only tests for kubeadm's files, to give kube-vip on the first host another kubeconfig.
fn is_kube_vip_workaround(text: &str) -> bool {
    let is_test = |line: &str| {
        let mut before = line.split(KUBEADM_FOLDER).collect::<Vec<_>>();
        before.pop();
        before.iter().all(|words| {
            let words = words.trim_end_matches(['"', '\'', ' ']);
            words.ends_with(" -f") || words.ends_with(" -e")
        })
    };
    text.contains("kube-vip") && text.contains("super-admin.conf") && text.lines().all(is_test)
}

/// Returns the field and the text of each command and file.
fn commands_and_files(spec: &KubeadmConfigSpec) -> Vec<(String, String)> {
    let files = spec.files.iter().map(path_and_content).collect();
    let lists = [
        ("bootCommands", &spec.boot_commands),
        ("preKubeadmCommands", &spec.pre_kubeadm_commands),
        ("postKubeadmCommands", &spec.post_kubeadm_commands),
        ("files", &files),
    ];
    let mut texts = Vec::new();
    for (field, list) in lists {
        for (index, text) in list.iter().enumerate() {
            texts.push((
                format!("spec.kubeadmConfigSpec.{field}[{index}]"),
                text.clone(),
            ));
        }
    }
    texts
}

fn path_and_content(file: &File) -> String {
    let mut content = file.content.clone().unwrap_or_default();
    if file.encoding == Some(Encoding::Base64) {
        content.retain(|c| !c.is_whitespace());
        let bytes = BASE64_STANDARD.decode(&content).unwrap_or_default();
        content = String::from_utf8_lossy(&bytes).into();
    }
    format!("{}\n{content}", file.path)
}

fn list<'a>(fields: impl ExactSizeIterator<Item = &'a String>) -> String {
    let count = fields.len();
    let named: Vec<_> = fields.take(MAX_NAMED).map(String::as_str).collect();
    match count - named.len() {
        0 => named.join(" and "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const SWITCH: &str = "if [ -f /run/kubeadm/kubeadm.yaml ]; then \
        sed -i s/admin.conf/super-admin.conf/ /etc/kubernetes/manifests/kube-vip.yaml; fi";

    fn warning(spec: Value) -> String {
        let spec = serde_json::from_value(spec).unwrap();
        kubeadm_folder(&spec)
            .map(|(_, message)| message)
            .unwrap_or_default()
    }

    #[test]
    fn an_appended_document_is_sent_to_its_field_and_never_quoted() {
        let message = warning(json!({
            "files": [{"path": "/tmp/more", "content": "kind: KubeProxyConfiguration"}],
            "preKubeadmCommands": ["true", "PASSWORD=hunter2 cat /tmp/more >>/run/kubeadm/kubeadm.yaml"],
        }));
        assert!(
            message.contains("in spec.kubeadmConfigSpec.preKubeadmCommands[1], but"),
            "{message}"
        );
        assert!(
            message.ends_with("in spec.addons.kubeProxy.configuration."),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }

    #[test]
    fn every_kind_of_command_and_file_is_searched() {
        let text = "test -f /run/kubeadm/kubeadm.yaml && once";
        let file = |file| json!({"files": [file]});
        for spec in [
            json!({"bootCommands": [text]}),
            json!({"postKubeadmCommands": [text]}),
            file(json!({"path": "/a", "content": text})),
            file(
                json!({"path": "/a", "content": BASE64_STANDARD.encode(text), "encoding": "base64"}),
            ),
            file(json!({"path": "/run/kubeadm/kubeadm.yaml", "append": true})),
        ] {
            assert!(warning(spec).contains("no host is the first"));
        }
        assert!(warning(json!({"bootCommands": vec![text; 5]})).contains("[2] and 2 more, but"));
        assert_eq!(
            warning(json!({"preKubeadmCommands": ["kubeadm version"]})),
            ""
        );
    }

    #[test]
    fn the_kube_vip_workaround_is_harmless_unless_the_script_also_edits_the_configuration() {
        let message = warning(json!({"preKubeadmCommands": [SWITCH]}));
        assert!(message.starts_with("kube-vip's switch"), "{message}");
        let both = format!("{SWITCH}\ncat more >> /run/kubeadm/kubeadm.yaml");
        let message = warning(json!({"preKubeadmCommands": [both]}));
        assert!(message.contains("edits are lost") && !message.contains("harmless"));
    }

    #[test]
    fn stacked_etcd_beyond_the_tested_minors_gets_a_warning() {
        let spec = json!({"version": "v1.37.3", "etcd": {"stacked": {"version": "3.8.0"}}});
        let object = QuorateControlPlane::new("a", serde_json::from_value(spec).unwrap());
        assert!(
            caveats(&object)
                .unwrap()
                .message
                .starts_with("etcd 3.8.0 is untested")
        );
    }
}
