//! Reading the file of `-f`.

use std::io::{self, Read};

use kube::api::GroupVersionKind;
use serde_json::Value;

use crate::api::capi::ContractRef;

const MAX_BYTES: usize = 8 << 20;
const MAX_OBJECTS: usize = 500;

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it has more than {MAX_OBJECTS} objects")]
    TooMany,
    #[error("it is neither UTF-8 nor UTF-16")]
    Encoding,
    /// The message leaves out the parser's excerpt, which could be of a Secret.
    #[error("it is not YAML: {}", .0.without_snippet())]
    Yaml(Box<serde_saphyr::Error>),
    #[error("its object number {0} needs an apiVersion, a kind and a valid metadata.name")]
    Incomplete(usize),
}

pub struct Manifest {
    pub kind: GroupVersionKind,
    pub name: String,
    pub namespace: Option<String>,
    pub body: Value,
}

/// Reads the objects in a file. `-` is standard input.
pub fn read(path: &str) -> Result<Vec<Manifest>, ManifestError> {
    parse(&read_bytes(path)?)
}

pub fn read_text(path: &str) -> Result<String, ManifestError> {
    text(&read_bytes(path)?)
}

/// Reads up to one byte past the limit, so that an excess shows.
fn read_bytes(path: &str) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn text(bytes: &[u8]) -> Result<String, ManifestError> {
    if bytes.len() > MAX_BYTES {
        return Err(ManifestError::TooLarge);
    }
    let text = decode(bytes).ok_or(ManifestError::Encoding)?;
    // Files that were joined with `cat` each bring their own mark.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n"))
}

fn parse(bytes: &[u8]) -> Result<Vec<Manifest>, ManifestError> {
    let text = text(bytes)?;
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(&text).map_err(|error| ManifestError::Yaml(Box::new(error)))?;
    let unpack = |mut document: Value| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    };
    let objects: Vec<_> = documents
        .into_iter()
        .filter(|document| !document.is_null())
        .flat_map(unpack)
        .collect();
    if objects.len() > MAX_OBJECTS {
        return Err(ManifestError::TooMany);
    }
    objects
        .into_iter()
        .zip(1..)
        .map(|(body, number)| manifest(body).ok_or(ManifestError::Incomplete(number)))
        .collect()
}

/// Decodes UTF-8 or UTF-16. PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.into()).ok(),
    };
    String::from_utf16(
        &bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(unit)
            .collect::<Vec<_>>(),
    )
    .ok()
}

pub fn manifest(body: Value) -> Option<Manifest> {
    let text = |pointer| {
        body.pointer(pointer)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let kind = GroupVersionKind::try_from(kube::core::TypeMeta {
        api_version: text("/apiVersion")?.into(),
        kind: text("/kind")?.into(),
    });
    // These become part of a URL.
    let is_safe_in_url = |text: &str| ContractRef::is_plain(&text.replace([':', '_'], ""));
    let name = text("/metadata/name")?;
    let namespace = text("/metadata/namespace");
    let kind = kind.ok()?;
    let api = format!("{}{}", kind.version, kind.group);
    if !is_safe_in_url(name) || !is_safe_in_url(&api) || !namespace.is_none_or(is_safe_in_url) {
        return None;
    }
    Some(Manifest {
        kind,
        name: name.into(),
        namespace: namespace.map(String::from),
        body,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# A comment\n---\napiVersion: v1\nkind: A\nmetadata: {name: a}\nscript: |\n  one\n  two\n---\n---\n\
                         kind: List\nitems:\n- {apiVersion: b.example/v1, kind: B, metadata: {name: b, namespace: c}}\n";

    fn bodies(bytes: &[u8]) -> Vec<Value> {
        parse(bytes)
            .unwrap()
            .into_iter()
            .map(|manifest| manifest.body)
            .collect()
    }

    #[test]
    fn a_file_from_windows_reads_like_any_other() {
        let clean = bodies(CLEAN.as_bytes());
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        assert_eq!(
            (clean.len(), &clean[0]["script"], &clean[1]["kind"]),
            (2, &"one\ntwo\n".into(), &"B".into())
        );
        assert_eq!(bodies(windows.as_bytes()), clean);
        assert_eq!(
            bodies(
                &windows
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect::<Vec<_>>()
            ),
            clean
        );
        assert_eq!(
            bodies(format!("{windows}---\r\n{windows}").as_bytes()).len(),
            4
        );
    }

    #[test]
    fn a_bad_file_is_refused_without_being_quoted() {
        let error = |text: &[u8]| parse(text).err().unwrap().to_string();
        let broken = error(b"stringData:\n  password: hunter2\n broken: [\n");
        assert!(
            broken.starts_with("it is not YAML") && !broken.contains("hunter2"),
            "{broken}"
        );
        for incomplete in [
            "text",
            "{kind: A, metadata: {name: a}}",
            "{apiVersion: v1, kind: A, metadata: {name: a/b}}",
        ] {
            assert!(
                error(incomplete.as_bytes()).contains("object number 1"),
                "{incomplete}"
            );
        }
        assert_eq!(error(&vec![b' '; MAX_BYTES + 1]), "it is larger than 8 MiB");
        assert_eq!(
            error("---\na: 1\n".repeat(501).as_bytes()),
            "it has more than 500 objects"
        );
        assert_eq!(error(&[0x80]), "it is neither UTF-8 nor UTF-16");
    }
}
