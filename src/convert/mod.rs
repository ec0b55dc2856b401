//! Converts manifests that were written for KubeadmControlPlane. No I/O.

mod cluster_class;
mod control_plane;
mod fields;
mod placeholders;
mod rewrite;
#[cfg(test)]
mod tests;
mod v1beta1;

use std::fmt;

use kube::Resource;
use serde_json::{Value, json};

use crate::api::control_plane::QuorateControlPlane;
use crate::kubeadm::yaml;
use placeholders::Placeholders;
use rewrite::Rewriter;

const KUBEADM_KIND: &str = "KubeadmControlPlane";

/// Why a file cannot be converted. No message quotes the file, which may have Secrets.
#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("the document that begins on line {0} is not YAML: {1}")]
    NotYaml(usize, Box<serde_saphyr::Error>),
    #[error("{0} uses Ignition, which Quorate does not support")]
    Ignition(String),
    #[error(transparent)]
    Writing(#[from] yaml::Error),
}

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1beta1,
    V1beta2,
}

/// Something that was changed, or that could not be.
#[derive(Debug, PartialEq)]
pub struct Note {
    pub needs_a_person: bool,
    subject: String,
    text: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.needs_a_person {
            "needs a person"
        } else {
            "changed"
        };
        write!(f, "{kind}: {}: {}", self.subject, self.text)
    }
}

#[derive(Default)]
struct Notes {
    /// The object that new notes are about.
    subject: String,
    all: Vec<Note>,
}

impl Notes {
    fn changed(&mut self, text: impl Into<String>) {
        self.add(false, text.into());
    }

    fn needs_a_person(&mut self, text: impl Into<String>) {
        self.add(true, text.into());
    }

    fn add(&mut self, needs_a_person: bool, text: String) {
        let note = Note {
            needs_a_person,
            subject: self.subject.clone(),
            text,
        };
        if self.all.last() != Some(&note) {
            self.all.push(note);
        }
    }

    fn turn_to(&mut self, object: &Value, placeholders: &Placeholders) {
        let name = placeholders.reveal(object["metadata"]["name"].as_str().unwrap_or_default());
        self.subject = format!("{} {name}", object["kind"].as_str().unwrap_or("object"));
    }
}

/// One document of a file.
struct Document<'a> {
    /// The line that separates it from the one before, if there is one.
    separator: &'a str,
    text: &'a str,
    /// What it says, if it mentions a KubeadmControlPlane.
    old: Value,
    new: Value,
}

/// Converts a file. Whatever is not about a KubeadmControlPlane stays byte for byte.
pub fn file(text: &str) -> Result<(String, Vec<Note>), ConvertError> {
    let mut placeholders = Placeholders::default();
    let source = placeholders.hide(text, "${");
    let mut documents = read_documents(&source)?;
    let mut notes = Notes::default();
    let mut objects: Vec<_> = documents
        .iter_mut()
        .flat_map(|document| objects_in(&mut document.new))
        .collect();
    let originals: Vec<Value> = objects.iter().map(|object| (**object).clone()).collect();
    for index in 0..objects.len() {
        notes.turn_to(objects[index], &placeholders);
        if objects[index]["kind"] == "ClusterClass" {
            cluster_class::review(objects[index], &originals, &mut notes);
        }
        if let Some(networking) = convert_object(objects[index], &mut placeholders, &mut notes)? {
            let name = placeholders.reveal_in(&objects[index]["metadata"]["name"]);
            let is_its_cluster = |object: &&mut &mut Value| {
                object["kind"] == "Cluster"
                    && placeholders.reveal_in(&object["spec"]["controlPlaneRef"]["name"]) == name
            };
            let cluster = objects.iter_mut().find(is_its_cluster);
            move_networking(
                &networking,
                cluster.map(|cluster| &mut **cluster),
                &placeholders,
                &mut notes,
            );
        }
    }

    let mut converted = String::new();
    for document in &documents {
        converted += document.separator;
        if document.old == document.new {
            converted += document.text;
            continue;
        }
        let mut rewriter = Rewriter {
            source: &source,
            placeholders: &mut placeholders,
        };
        let rewritten = rewriter.rewrite(document.text, &document.old, &document.new)?;
        if rewritten.has_lost_comments {
            notes.turn_to(&document.old, &placeholders);
            notes.changed("comments on the changed fields are lost");
        }
        let line_ending = if document.text.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        converted += &rewritten.text.replace('\n', line_ending);
    }
    Ok((placeholders.reveal(&converted), notes.all))
}

/// Converts a KubeadmControlPlane as the API server has it.
pub fn stored(mut object: Value) -> Result<(Value, Vec<Note>), ConvertError> {
    let mut placeholders = Placeholders::default();
    let mut notes = Notes::default();
    notes.turn_to(&object, &placeholders);
    convert_object(&mut object, &mut placeholders, &mut notes)?;
    Ok((object, notes.all))
}

fn read_documents(source: &str) -> Result<Vec<Document<'_>>, ConvertError> {
    let is_separator = |line: &str| {
        let rest = line.strip_prefix("---").map(str::trim);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
    };
    // Each has where its separator starts, where its text does, and the number of that line.
    let mut starts = vec![(0, 0, 1)];
    let mut offset = 0;
    for (line, number) in source.split_inclusive('\n').zip(1..) {
        if is_separator(line) {
            starts.push((offset, offset + line.len(), number + 1));
        }
        offset += line.len();
    }
    let ends = starts
        .iter()
        .skip(1)
        .map(|(start, ..)| *start)
        .chain([source.len()]);
    let mut documents = Vec::new();
    for (&(start, text_start, line), end) in starts.iter().zip(ends) {
        let text = &source[text_start..end];
        let mut old = Value::Null;
        if mentions_kubeadm(text) {
            old = rewrite::parse(text)
                .map_err(|error| ConvertError::NotYaml(line, Box::new(error)))?;
        }
        documents.push(Document {
            separator: &source[start..text_start],
            text,
            new: old.clone(),
            old,
        });
    }
    Ok(documents)
}

fn mentions_kubeadm(text: &str) -> bool {
    text.to_lowercase().contains(&KUBEADM_KIND.to_lowercase())
}

/// Returns the items of a list, or else the document's one object.
fn objects_in(document: &mut Value) -> Vec<&mut Value> {
    if !document["items"].is_array() {
        return vec![document];
    }
    document["items"]
        .as_array_mut()
        .into_iter()
        .flatten()
        .collect()
}

/// Converts an object of any kind. Returns the networking that a control plane leaves to its Cluster.
fn convert_object(
    object: &mut Value,
    placeholders: &mut Placeholders,
    notes: &mut Notes,
) -> Result<Option<Value>, ConvertError> {
    if let Some(version) = retarget(object) {
        notes.changed(format!(
            "it is now a {}",
            object["kind"].as_str().unwrap_or_default()
        ));
        return control_plane::convert(object, version, placeholders, notes);
    }
    if object["kind"] == "ClusterClass" {
        cluster_class::convert(object, placeholders, notes);
    } else if object["kind"] == "Cluster"
        && fields::get_mut(object, "spec.controlPlaneRef")
            .and_then(retarget)
            .is_some()
    {
        notes.changed("spec.controlPlaneRef names a QuorateControlPlane. For a cluster that runs, use quorate adopt first");
    }
    let mut rest = object.clone();
    fields::take(&mut rest, "metadata");
    // A naming template's variable keeps its name.
    if mentions_kubeadm(&rest.to_string().replace(".kubeadmControlPlane.name", "")) {
        notes.needs_a_person("it mentions KubeadmControlPlane where that is not converted");
    }
    Ok(None)
}

/// Makes an object, a reference or a selector name Quorate's kind, if it names KubeadmControlPlane's.
fn retarget(object: &mut Value) -> Option<Version> {
    let suffix = object["kind"].as_str()?.strip_prefix(KUBEADM_KIND)?;
    if !["", "Template"].contains(&suffix) {
        return None;
    }
    let kind = format!("{}{suffix}", QuorateControlPlane::kind(&()));
    let version = match object["apiVersion"]
        .as_str()
        .and_then(|text| text.split_once('/'))
    {
        None | Some((_, "v1beta2")) => Version::V1beta2,
        Some((_, "v1beta1")) => Version::V1beta1,
        Some(_) => return None,
    };
    object["kind"] = json!(kind);
    if let Some(api_version) = object.get_mut("apiVersion") {
        *api_version = json!(QuorateControlPlane::api_version(&()));
    }
    Some(version)
}

fn move_networking(
    networking: &Value,
    mut cluster: Option<&mut Value>,
    placeholders: &Placeholders,
    notes: &mut Notes,
) {
    for (name, target) in crate::kubeadm::Network::FIELDS {
        let Some(text) = networking[name].as_str().filter(|text| !text.is_empty()) else {
            continue;
        };
        let value = if name == "dnsDomain" {
            json!(text)
        } else {
            text.split(',').map(str::trim).collect()
        };
        let field = format!("clusterConfiguration.networking.{name}");
        let target = format!("spec.clusterNetwork.{target}");
        let removal = format!(
            "{field} is removed. See that the Cluster's {target} says {}",
            placeholders.reveal(text)
        );
        let Some(cluster) = cluster.as_deref_mut() else {
            notes.needs_a_person(removal);
            continue;
        };
        match fields::get_mut(cluster, &target) {
            Some(present) if placeholders.reveal_in(present) != placeholders.reveal_in(&value) => {
                notes.needs_a_person(removal)
            }
            Some(_) => notes.changed(format!(
                "{field} is removed, since the Cluster's {target} says the same"
            )),
            None => {
                fields::put(cluster, &target, value);
                notes.changed(format!("{field} is now the Cluster's {target}"));
            }
        }
    }
}
