//! Jinja in an update in place. Only cloud-init can render it, and only at the first boot. So the user data has it
//! write down the value of each plain expression, and an update's texts name those values. `bootstrap/update/stage.sh`
//! puts them in.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::STATE;
use super::document::WriteFile;
use crate::api::control_plane::settings::NodeSettings;
use crate::api::extras::Extras;
use crate::api::host::File;
use crate::go_template;
use crate::kubeadm::yaml::has_jinja;

/// Tinkerbell replaces this word anywhere in the user data, so it counts as an expression.
const PROVIDER_ID: &str = "PROVIDER_ID";
/// The host's own values, which an update's kubeadm configuration names.
pub const ADDRESS: &str = "{{address}}";
pub const NODE_NAME: &str = "{{node}}";

/// Returns a text's expressions with their braces, or `None` if it has Jinja that is more than a plain expression.
pub fn expressions(text: &str) -> Option<BTreeSet<String>> {
    let mut found = BTreeSet::from_iter(text.contains(PROVIDER_ID).then(|| PROVIDER_ID.into()));
    if !has_jinja(text) {
        return Some(found);
    }
    if text.contains("{%") || text.contains("{#") {
        return None;
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " _.,:/-|()[]'\"".contains(c);
    for rest in text.split("{{").skip(1) {
        let (inner, _) = rest.split_once("}}")?;
        let has_whole_quotes = ['\'', '"'].map(|quote| inner.matches(quote).count() % 2) == [0, 0];
        let trims = inner.starts_with('-') || inner.ends_with('-');
        if !inner.chars().all(is_plain) || !has_whole_quotes || trims {
            return None;
        }
        found.insert(format!("{{{{{inner}}}}}"));
    }
    Some(found)
}

fn name_of(expression: &str) -> String {
    hex::encode(&digest(&SHA256, expression.as_bytes()).as_ref()[..4])
}

/// Returns a text with the name of each expression in its place.
pub fn with_names(text: &str, expressions: &BTreeSet<String>) -> String {
    // The word may be part of an expression, and comes last.
    let mut text = String::from(text);
    for expression in expressions.iter().rev() {
        text = text.replace(expression, &format!("{{{{{}}}}}", name_of(expression)));
    }
    text
}

/// Returns what a file is written with, if Jinja is rendered in it.
pub fn template_of(file: &File) -> Option<String> {
    let text = file.content.as_ref().filter(|_| file.encoding.is_none())?;
    match file.content_format {
        Some(_) => go_template::render(text, &[(".controlPlane.version", "")]).ok(),
        None => Some(text.clone()),
    }
}

/// Returns the strings that reach kubeadm's configuration.
pub fn kubeadm_texts(settings: &NodeSettings) -> Vec<String> {
    fn collect(value: Value, texts: &mut Vec<String>) {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => items.into_iter().for_each(|item| collect(item, texts)),
            Value::Object(fields) => fields.into_values().for_each(|field| collect(field, texts)),
            _ => {}
        }
    }
    let mut texts = Vec::new();
    let documents = json!([settings.cluster, settings.init, settings.kubelet]);
    collect(documents, &mut texts);
    texts
}

/// Returns the expressions whose values a host with these settings has written down.
pub fn known(extras: &Extras, node: Option<&NodeSettings>) -> BTreeSet<String> {
    let files = extras.files.iter().filter_map(template_of);
    let texts = files.chain(node.into_iter().flat_map(kubeadm_texts));
    texts
        .filter_map(|text| expressions(&text))
        .flatten()
        .collect()
}

/// Returns the file with a line for each expression. The full stop shows that the value had no line break.
pub(super) fn values_file(expressions: &BTreeSet<String>) -> Option<WriteFile> {
    let line = |expression: &String| format!("{} {expression} .\n", name_of(expression));
    let text: String = expressions.iter().map(line).collect();
    (!text.is_empty()).then(|| WriteFile::text(format!("{STATE}/jinja"), "0600", &text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_expressions_are_written_down() {
        let text = "a {{ ds.meta_data['x'] | lower }} PROVIDER_ID {{v1.region}}";
        let found = expressions(text).unwrap();
        assert_eq!(found.len(), 3);
        let named = with_names(text, &found);
        assert!(!named.contains("meta_data") && !named.contains("PROVIDER"));
        assert_eq!(named.matches("{{").count(), 3);
        assert_eq!(expressions("${#name}"), Some(BTreeSet::new()));
        for more in [
            "{% if a %}b{% endif %}",
            "{{ '}}' }}",
            "{{- a }}",
            "{{ a",
            "{# {{ a }} #}",
        ] {
            assert_eq!(expressions(more), None, "{more}");
        }
    }
}
