//! Points a ClusterClass and its patches at a QuorateControlPlaneTemplate.

use serde_json::{Value, json};

use super::fields::{self, pointer};
use super::placeholders::Placeholders;
use super::rewrite::{self, Rewriter};
use super::{Notes, Version, retarget, v1beta1};
use crate::controllers::control_plane::KUBEADM_FOLDER;

const SPEC: &str = "/spec/template/spec";

pub fn convert(class: &mut Value, placeholders: &mut Placeholders, notes: &mut Notes) {
    let mut is_changed = false;
    for path in ["spec.controlPlane.ref", "spec.controlPlane.templateRef"] {
        if fields::get_mut(class, path).and_then(retarget).is_some() {
            notes.changed(format!("{path} names a QuorateControlPlaneTemplate"));
            is_changed = true;
        }
    }
    if is_changed
        && class["spec"]["controlPlane"]
            .to_string()
            .contains("EtcdPodHealthy")
    {
        notes.needs_a_person(
            "no Machine of Quorate's has the condition EtcdPodHealthy; use EtcdMemberHealthy",
        );
    }
    for patch in items_mut(class, "spec.patches") {
        let name = placeholders.reveal(patch["name"].as_str().unwrap_or_default());
        if is_changed && patch["external"].is_object() {
            notes.needs_a_person(format!(
                "the Runtime Extension of patch {name} must know QuorateControlPlaneTemplate"
            ));
        }
        for definition in items_mut(patch, "definitions") {
            let Some(version) = definition.get_mut("selector").and_then(retarget) else {
                continue;
            };
            notes.changed(format!(
                "patch {name} selects the QuorateControlPlaneTemplate"
            ));
            for operation in items_mut(definition, "jsonPatches") {
                convert_operation(operation, version, &name, placeholders, notes);
            }
        }
    }
}

/// Notes the patches of a class that would no longer do what they did. `objects` are the file's, unconverted.
pub fn review(class: &Value, objects: &[Value], notes: &mut Notes) {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let is_template = |object: &Value| object["kind"] == "KubeadmControlPlaneTemplate";
    let operations: Vec<_> = items(&class["spec"]["patches"])
        .flat_map(|patch| items(&patch["definitions"]))
        .filter(|definition| is_template(&definition["selector"]))
        .flat_map(|definition| items(&definition["jsonPatches"]))
        .collect();
    let count = |path: &str| operations.iter().filter(|one| one["path"] == path).count();
    for operation in &operations {
        let path = operation["path"].as_str().unwrap_or_default();
        let for_init = path
            .replace("/joinConfiguration/controlPlane", "/initConfiguration")
            .replace("/joinConfiguration", "/initConfiguration");
        if count(&for_init) == 0 && !path.contains("/discovery") {
            notes.needs_a_person(format!(
                "a patch sets {path}, which no host takes. Set it in initConfiguration"
            ));
        }
        if operation.to_string().contains(KUBEADM_FOLDER) {
            notes.needs_a_person(format!(
                "a patch of {path} mentions {KUBEADM_FOLDER}, which no host has"
            ));
        }
        let is_flag = (path.rsplit_once('/')).is_some_and(|(list, name)| {
            list.ends_with("xtraArgs") && name != "-" && name.parse::<usize>().is_err()
        });
        let mut templates = objects.iter().filter(|object| is_template(object));
        if is_flag
            && operation["op"] == "add"
            && (count(path) > 1 || templates.any(|template| template.pointer(path).is_some()))
        {
            notes.needs_a_person(format!(
                "a patch overrode {path}, and now adds the flag a second time. Set it in one place"
            ));
        }
    }
}

fn items_mut<'a>(object: &'a mut Value, path: &str) -> impl Iterator<Item = &'a mut Value> {
    fields::get_mut(object, path)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn convert_operation(
    operation: &mut Value,
    version: Version,
    patch: &str,
    placeholders: &mut Placeholders,
    notes: &mut Notes,
) {
    let path = operation["path"].as_str().unwrap_or_default().to_string();
    if path.ends_with("/format") || path.contains("/ignition") {
        notes.needs_a_person(format!(
            "patch {patch} sets {path}, and Ignition is not supported"
        ));
    }
    if version != Version::V1beta1 {
        return;
    }
    match in_new_shape(operation, &path, placeholders) {
        Some(new) if new == *operation => {}
        Some(new) => {
            *operation = new;
            notes.changed(format!("patch {patch} sets {path} in its new shape"));
        }
        None => notes.needs_a_person(format!(
            "patch {patch} has an operation on {path}, which has another place or shape in v1beta2"
        )),
    }
}

/// Returns the operation that does the same to a converted template, if there is one.
fn in_new_shape(operation: &Value, path: &str, placeholders: &mut Placeholders) -> Option<Value> {
    let mut new = operation.clone();
    let source = &operation["valueFrom"];
    let list_and_flag = v1beta1::flag_lists().find_map(|list| {
        let list = format!("{SPEC}{}", pointer(list));
        let flag = path
            .strip_prefix(&list)?
            .strip_prefix('/')?
            .replace("~1", "/")
            .replace("~0", "~");
        Some((list, flag))
    });
    if let Some((list, flag)) = list_and_flag {
        // A flag in a list has no name to be replaced or removed by.
        if operation["op"] != "add" {
            return None;
        }
        new["path"] = json!(format!("{list}/-"));
        match (source["variable"].as_str(), source["template"].as_str()) {
            (Some(variable), _) if !is_go_path(variable) => return None,
            (_, Some(template)) if template.trim_start().starts_with("{{-") => return None,
            (Some(variable), _) => {
                new["valueFrom"] = flag_template(&flag, &format!("{{{{ .{variable} | quote }}}}"))
            }
            (_, Some(template)) => new["valueFrom"] = flag_template(&flag, template),
            _ => new["value"] = v1beta1::flag(&flag, &operation["value"]),
        }
        return Some(new);
    }
    if let Some(template) = source["template"].as_str() {
        new["valueFrom"]["template"] = json!(convert_template(template, path, placeholders)?);
    } else if let Some(variable) = source["variable"].as_str() {
        let is_list = v1beta1::flag_lists().any(|list| path == format!("{SPEC}{}", pointer(list)));
        if is_list && is_go_path(variable) {
            let items = format!(
                "[{{{{ range $name, $value := .{variable} }}}}{{name: {{{{ quote $name }}}}, value: {{{{ quote $value }}}}}}, {{{{ end }}}}]"
            );
            new["valueFrom"] = json!({"template": items});
        } else if may_hold_flags(path) {
            return None;
        } else {
            convert_at(path, json!(true), placeholders)?;
        }
    } else if let Some(value) = operation.get("value") {
        new["value"] = convert_at(path, value.clone(), placeholders)?;
    } else {
        convert_at(path, json!(true), placeholders)?;
    }
    Some(new)
}

/// Whether a Go template can name the variable as the patch does.
fn is_go_path(variable: &str) -> bool {
    variable
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
}

fn flag_template(name: &str, value: &str) -> Value {
    let value = value.trim().replace('\n', "\n  ");
    json!({"template": format!("name: {name}\nvalue: {value}\n")})
}

fn may_hold_flags(path: &str) -> bool {
    v1beta1::flag_lists().any(|list| format!("{SPEC}{}", pointer(list)).starts_with(path))
}

/// Converts a Go template that renders the value at `path`, if its actions stand for plain values.
fn convert_template(template: &str, path: &str, placeholders: &mut Placeholders) -> Option<String> {
    if !may_hold_flags(path) {
        return convert_at(path, json!(true), placeholders).map(|_| template.into());
    }
    let hidden = placeholders.hide(template, "{{");
    let old = rewrite::parse(&hidden).ok().filter(Value::is_object)?;
    let new = convert_at(path, old.clone(), placeholders)?;
    if new == old {
        return Some(template.into());
    }
    let mut rewriter = Rewriter {
        source: &hidden,
        placeholders,
    };
    let text = rewriter.rewrite(&hidden, &old, &new).ok()?.text;
    Some(placeholders.reveal(&text))
}

/// Converts the value at `path` in a template. Returns `None` if anything would move away from that path.
fn convert_at(path: &str, value: Value, placeholders: &mut Placeholders) -> Option<Value> {
    let wrap = |value| {
        path.rsplit('/')
            .filter(|name| !name.is_empty())
            .fold(value, |inner, name| json!({name: inner}))
    };
    let mut template = wrap(value);
    if let Some(spec) = template.pointer_mut(SPEC) {
        let mut notes = Notes::default();
        v1beta1::convert(spec, placeholders, &mut notes);
        if notes.all.iter().any(|note| note.needs_a_person)
            || spec.get(v1beta1::NETWORKING).is_some()
        {
            return None;
        }
    }
    let converted = template.pointer(path)?.clone();
    (wrap(converted.clone()) == template).then_some(converted)
}
