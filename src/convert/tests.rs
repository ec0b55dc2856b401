use super::*;

const OLD: &str = r#"# Our cluster.
kind: ConfigMap
data: {untidy:   ${A:=[]}}
--- # The Cluster.
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: ${NAME}
spec:
  controlPlaneRef:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    name: "${NAME}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata:
  name: ${NAME}
spec:
  # Three in production.
  replicas: ${COUNT:=1}
  rolloutStrategy: {rollingUpdate: {maxSurge: 0}}
  machineTemplate:
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: LabMachineTemplate
      name: '${NAME}-hosts'
    nodeDrainTimeout: 1m30s
    nodeDeletionTimeout: ${WAIT:-"2m"}
  kubeadmConfigSpec:
    files:
    - path: /etc/motd
      content: |
        # Welcome to ${NAME}.
    clusterConfiguration:
      networking:
        podSubnet: 10.1.0.0/16
      apiServer:
        extraArgs:
          # For the auditors.
          audit-log-maxage: "${DAYS}"
          profiling: "false"
"#;

const NEW: &str = r#"# Our cluster.
kind: ConfigMap
data: {untidy:   ${A:=[]}}
--- # The Cluster.
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: ${NAME}
spec:
  controlPlaneRef:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: QuorateControlPlane
    name: "${NAME}"
  clusterNetwork:
    pods:
      cidrBlocks:
      - 10.1.0.0/16
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: QuorateControlPlane
metadata:
  name: ${NAME}
spec:
  # Three in production.
  replicas: ${COUNT:=1}
  machineTemplate:
    spec:
      deletion:
        nodeDeletionTimeoutSeconds: ${WAIT:-120}
        nodeDrainTimeoutSeconds: 90
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: LabMachineTemplate
        name: '${NAME}-hosts'
  kubeadmConfigSpec:
    files:
    - path: /etc/motd
      content: |
        # Welcome to ${NAME}.
    clusterConfiguration:
      apiServer:
        extraArgs:
          # For the auditors.
          - name: audit-log-maxage
            value: "${DAYS}"
          - name: profiling
            value: "false"
  rollout:
    strategy:
      rollingUpdate:
        maxSurge: 0
"#;

fn for_a_person(notes: &[Note]) -> Vec<&str> {
    let notes = notes.iter().filter(|note| note.needs_a_person);
    notes.map(|note| note.text.as_str()).collect()
}

fn convert_json(object: Value) -> (Value, Vec<Note>) {
    let (text, notes) = file(&yaml::to_text(&object).unwrap()).unwrap();
    (rewrite::parse(&text).unwrap(), notes)
}

fn control_plane(version: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("controlplane.cluster.x-k8s.io/{version}"), "kind": KUBEADM_KIND, "spec": spec})
}

#[test]
fn a_file_keeps_its_comments_quotes_and_variables() {
    let (text, notes) = file(OLD).unwrap();
    assert_eq!(text, NEW);
    assert_eq!(
        for_a_person(&notes),
        [
            "machineTemplate.spec.deletion.nodeDeletionTimeoutSeconds must be given as a number of seconds"
        ]
    );
    assert_eq!(
        file(&OLD.replace('\n', "\r\n")).unwrap().0,
        NEW.replace('\n', "\r\n")
    );
    assert_eq!(file(NEW).unwrap(), (NEW.into(), Vec::new()));
}

#[test]
fn an_alias_and_a_list_in_json_are_converted_too() {
    let aliased = "apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: KubeadmControlPlane\nspec:\n  kubeadmConfigSpec:\n    \
                   initConfiguration: &same\n      nodeRegistration:\n        kubeletExtraArgs: {v: '2'}\n    joinConfiguration: *same\n";
    let converted = rewrite::parse(&file(aliased).unwrap().0).unwrap();
    for part in ["initConfiguration", "joinConfiguration"] {
        let flags =
            &converted["spec"]["kubeadmConfigSpec"][part]["nodeRegistration"]["kubeletExtraArgs"];
        assert_eq!(*flags, json!([{"name": "v", "value": "2"}]));
    }

    let mut exported = control_plane("v1beta2", json!({"replicas": 3}));
    exported["metadata"] =
        json!({"uid": "1", "finalizers": ["kubeadm.controlplane.cluster.x-k8s.io", "mine"]});
    exported["status"] = json!({"ready": true});
    let (text, _) = file(&format!(
        "{:#}",
        json!({"kind": "List", "items": [exported]})
    ))
    .unwrap();
    assert_eq!(
        rewrite::parse(&text).unwrap()["items"][0],
        json!({
            "apiVersion": "controlplane.cluster.x-k8s.io/v1beta1",
            "kind": "QuorateControlPlane",
            "metadata": {"finalizers": ["mine"]},
            "spec": {"replicas": 3},
        })
    );
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let flags = json!([{"name": "listen-client-urls", "value": "https://0.0.0.0:2379"}]);
    let config = json!({
        "typo": 1,
        "clusterConfiguration": {"etcd": {"local": {"extraArgs": flags}}},
        "initConfiguration": {"nodeRegistration": {"name": "first"}},
        "joinConfiguration": {"nodeRegistration": {"name": "other"}},
        "preKubeadmCommands": ["cat more >>/run/kubeadm/kubeadm.yaml"],
    });
    let (_, notes) = convert_json(control_plane(
        "v1beta2",
        json!({"version": "v1.30.1", "kubeadmConfigSpec": config}),
    ));
    let expected = [
        "typo",
        "v1.31",
        "joinConfiguration.nodeRegistration.name",
        "/run/kubeadm/",
        "listen-client-urls",
    ];
    let found = for_a_person(&notes);
    assert!(
        found.len() == expected.len()
            && found
                .iter()
                .zip(expected)
                .all(|(note, word)| note.contains(word)),
        "{found:?}"
    );

    let role = json!({"kind": "Role", "rules": [{"resources": ["kubeadmcontrolplanes"]}]});
    for object in [role, control_plane("v1alpha3", json!({}))] {
        let (converted, notes) = convert_json(object.clone());
        assert_eq!((converted, for_a_person(&notes).len()), (object, 1));
    }
}

#[test]
fn ignition_and_broken_yaml_are_refused_without_a_quote() {
    let ignition = control_plane(
        "v1beta2",
        json!({"kubeadmConfigSpec": {"format": "ignition"}}),
    );
    assert!(matches!(
        file(&ignition.to_string()),
        Err(ConvertError::Ignition(_))
    ));
    let error = file("a: [\n---\nkind: KubeadmControlPlane\npassword: hunter2\n b: [\n")
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("begins on line 3") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn the_patches_of_a_v1beta1_class_take_the_new_shape() {
    let server = "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration/apiServer";
    let add = |path: &str, field: &str, value: Value| json!({"op": "add", "path": format!("{server}{path}"), field: value});
    let from = |path, source: &str, text: &str| add(path, "valueFrom", json!({source: text}));
    let untouched = from(
        "/certSANs",
        "template",
        "{{ range .names }}\n- {{ . }}\n{{ end }}",
    );
    let moved = json!({"op": "add", "path": "/spec/template/spec/rolloutBefore", "value": {}});
    let (old, new): (Vec<_>, Vec<_>) = [
        (
            add("/extraArgs/v", "value", json!("2")),
            add("/extraArgs/-", "value", json!({"name": "v", "value": "2"})),
        ),
        (
            from("/extraArgs/w", "variable", "log.level"),
            from(
                "/extraArgs/-",
                "template",
                "name: w\nvalue: {{ .log.level | quote }}\n",
            ),
        ),
        (
            add("", "value", json!({"extraArgs": {"v": "2"}})),
            add(
                "",
                "value",
                json!({"extraArgs": [{"name": "v", "value": "2"}]}),
            ),
        ),
        (
            from("/extraArgs", "template", "v: \"{{ .level }}\"\n"),
            from(
                "/extraArgs",
                "template",
                "- name: v\n  value: \"{{ .level }}\"\n",
            ),
        ),
        (untouched.clone(), untouched),
        (moved.clone(), moved),
    ]
    .into_iter()
    .unzip();
    let class = |kind: &str, operations| {
        let template = json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": kind});
        let patch = json!({"name": "p", "definitions": [{"selector": template, "jsonPatches": operations}]});
        json!({"kind": "ClusterClass", "spec": {"controlPlane": {"ref": template}, "patches": [patch]}})
    };
    let (converted, notes) = convert_json(class("KubeadmControlPlaneTemplate", old));
    assert_eq!(converted, class("QuorateControlPlaneTemplate", new));
    assert!(matches!(for_a_person(&notes)[..], [note] if note.contains("rolloutBefore")));
}

/// Returns what needs a person in a file of these objects.
fn concerns(objects: &[Value]) -> Vec<String> {
    let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
    let (_, notes) = file(&documents.join("\n---\n")).unwrap();
    let concerns = notes.into_iter().filter(|note| note.needs_a_person);
    concerns.map(|note| note.text).collect()
}

fn assert_mentions(concerns: &[String], words: &[&str]) {
    assert_eq!(concerns.len(), words.len(), "{concerns:?}");
    for (concern, word) in concerns.iter().zip(words) {
        assert!(concern.contains(word), "{concern}");
    }
}

#[test]
fn one_unreadable_field_hides_no_other_concern() {
    let control_plane = |config: Value| {
        let version = "controlplane.cluster.x-k8s.io/v1beta2";
        json!({"apiVersion": version, "kind": KUBEADM_KIND, "spec": {"kubeadmConfigSpec": config}})
    };
    let unreadable = control_plane(json!({
        "initConfiguration": {"skipPhases": ["mark-control-plane"]},
        "preKubeadmCommands": ["cat /run/kubeadm/kubeadm.yaml"],
    }));
    assert_mentions(
        &concerns(&[unreadable]),
        &["skipPhases[0]", "/run/kubeadm/"],
    );
    let first_only =
        control_plane(json!({"initConfiguration": {"nodeRegistration": {"taints": []}}}));
    assert_mentions(&concerns(&[first_only]), &["nodeRegistration.taints"]);
    let [a, b] = ["a", "b"].map(|name| json!({"name": name, "value": "1"}));
    let more_flags = control_plane(json!({
        "initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": [a]}},
        "joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": [b, a]}},
    }));
    assert_mentions(&concerns(&[more_flags]), &[]);
}

#[test]
fn a_patch_that_would_do_something_else_needs_a_person() {
    let kind = json!({"apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": "KubeadmControlPlaneTemplate"});
    let config = json!({"clusterConfiguration": {"apiServer": {"extraArgs": {"v": "1"}}}});
    let spec = json!({"spec": {"template": {"spec": {"kubeadmConfigSpec": config}}}});
    let template = crate::kubeadm::overlay(kind.clone(), spec);
    let flags = "clusterConfiguration/apiServer/extraArgs";
    for (path, source, word) in [
        (
            format!("{flags}/v"),
            json!({"variable": "a"}),
            "a second time",
        ),
        (
            format!("{flags}/w"),
            json!({"variable": "a[0]"}),
            "another place",
        ),
        (
            format!("{flags}/w"),
            json!({"template": "{{- .a }}"}),
            "another place",
        ),
        (
            "joinConfiguration/nodeRegistration/name".into(),
            json!({"variable": "a"}),
            "no host takes",
        ),
        (
            "preKubeadmCommands/-".into(),
            json!({"template": "ls /run/kubeadm/"}),
            "no host has",
        ),
    ] {
        let path = format!("/spec/template/spec/kubeadmConfigSpec/{path}");
        let operations = json!([{"op": "add", "path": path, "valueFrom": source}]);
        let patch =
            json!({"name": "p", "definitions": [{"selector": kind, "jsonPatches": operations}]});
        let class = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "ClusterClass", "spec": {"patches": [patch]}});
        assert_mentions(&concerns(&[class, template.clone()]), &[word]);
    }
}

#[test]
fn no_truncation_of_a_file_panics() {
    let converted = (0..OLD.len()).filter(|length| file(&OLD[..*length]).is_ok());
    assert!(converted.count() > OLD.len() / 4);
}
