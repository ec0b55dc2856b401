//! The part of cloud-config that we write.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_saphyr::LitString;

use crate::kubeadm::yaml::{self, Templated, has_jinja};

const GZIPPED: &str = "gzip+base64";

#[derive(Serialize)]
pub struct CloudConfig<'a> {
    pub write_files: Vec<WriteFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<User>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ntp: Option<Ntp>,
    /// The keys of other cloud-init modules.
    #[serde(flatten)]
    pub more: Templated<'a>,
    pub runcmd: Vec<String>,
}

impl CloudConfig<'_> {
    /// Serializes the document, with the header that enables Jinja if the document uses any.
    pub fn to_text(&self) -> Result<String, yaml::Error> {
        let yaml = yaml::to_text(self)?;
        let template = if has_jinja(&yaml) {
            "## template: jinja\n"
        } else {
            ""
        };
        Ok(format!("{template}#cloud-config\n{yaml}"))
    }
}

/// Adjusts a template so that Jinja keeps the line breaks that the surrounding YAML depends on.
fn protect_line_breaks(text: &str) -> String {
    // Jinja turns every line ending into a line feed anyway, and a literal block can hold no other
    // kind.
    let mut text = text.replace("\r\n", "\n");
    // A `-` strips the white space beside its tag. At either end of the text, that white space
    // belongs to the YAML document.
    let start = text.len() - text.trim_start().len();
    if ["{%-", "{{-", "{#-"]
        .iter()
        .any(|tag| text[start..].starts_with(tag))
    {
        text.replace_range(start + 2..start + 3, "");
    }
    let end = text.trim_end().len();
    if ["-%}", "-}}", "-#}"]
        .iter()
        .any(|tag| text[..end].ends_with(tag))
    {
        text.replace_range(end - 3..end - 2, "");
    }
    // cloud-init has Jinja drop the first line break after a statement or a comment, so each gets a
    // spare one.
    if text.ends_with("%}") || text.ends_with("#}") {
        text.push('\n');
    }
    text.replace("%}\n", "%}\n\n").replace("#}\n", "#}\n\n")
}

/// An entry of `write_files`.
#[derive(Serialize)]
pub struct WriteFile {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub permissions: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub append: bool,
    /// Whether the file is written only after users have been created.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub defer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<&'static str>,
    content: Content,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Encoded(String),
    /// Jinja runs before YAML is parsed, so it must not meet YAML's quoting: a literal block has
    /// none.
    Template(LitString),
    /// Text that a provider may rewrite on its way to the host, as Tinkerbell does `PROVIDER_ID`.
    Plain(LitString),
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder
        .write_all(content)
        .and_then(|()| encoder.finish())
        .expect("writing to memory succeeds")
}

/// Whether a literal block holds `text` as it is, even if other parts of the document use Jinja.
fn survives_as_block(text: &str) -> bool {
    // YAML 1.1, which cloud-init reads, breaks lines at the first two and refuses the others.
    let is_special = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'].contains(&c)
    };
    !text.trim().is_empty() && !text.contains(is_special) && !text.contains("{#")
}

impl WriteFile {
    /// Returns a file that arrives byte for byte, whatever YAML and Jinja would make of its
    /// content.
    pub fn exact(path: impl Into<String>, mode: &str, content: &[u8]) -> Self {
        Self::encoded(path, mode, &gzip(content), true)
    }

    /// Returns a file whose content travels in base64. If `gzipped`, the host decompresses it.
    pub fn encoded(path: impl Into<String>, mode: &str, content: &[u8], gzipped: bool) -> Self {
        let encoding = if gzipped { GZIPPED } else { "base64" };
        Self::new(
            path.into(),
            mode,
            Some(encoding),
            Content::Encoded(BASE64_STANDARD.encode(content)),
        )
    }

    /// Returns a file for a user's text: a template if the text holds Jinja, and otherwise the text
    /// itself, in the clear where YAML allows that.
    pub fn text(path: impl Into<String>, mode: &str, text: &str) -> Self {
        let content = if has_jinja(text) {
            Content::Template(LitString(protect_line_breaks(text)))
        } else if survives_as_block(text) {
            Content::Plain(LitString(text.into()))
        } else {
            return Self::exact(path, mode, text.as_bytes());
        };
        Self::new(path.into(), mode, None, content)
    }

    /// Compresses the file if it is plain text of at least `bytes`.
    pub fn pack_from(&mut self, bytes: usize) {
        if let Content::Plain(LitString(text)) = &self.content
            && text.len() >= bytes
        {
            self.content = Content::Encoded(BASE64_STANDARD.encode(gzip(text.as_bytes())));
            self.encoding = Some(GZIPPED);
        }
    }

    /// Returns the file without gzip, unless the gzip data is damaged or would give more than
    /// `limit` bytes.
    pub fn unpacked(self, limit: usize) -> Self {
        match self.gunzip(limit) {
            Some(bytes) => Self {
                encoding: Some("base64"),
                content: Content::Encoded(BASE64_STANDARD.encode(bytes)),
                ..self
            },
            None => self,
        }
    }

    fn gunzip(&self, limit: usize) -> Option<Vec<u8>> {
        let Content::Encoded(text) = &self.content else {
            return None;
        };
        if self.encoding != Some(GZIPPED) {
            return None;
        }
        let packed = BASE64_STANDARD.decode(text).ok()?;
        let mut bytes = Vec::new();
        GzDecoder::new(&packed[..])
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)
            .ok()?;
        if bytes.len() > limit {
            return None;
        }
        Some(bytes)
    }

    fn new(path: String, mode: &str, encoding: Option<&'static str>, content: Content) -> Self {
        Self {
            path,
            owner: None,
            permissions: mode.into(),
            append: false,
            defer: false,
            encoding,
            content,
        }
    }
}

/// Reads a file of `WriteFile::exact` back from user data. It searches line by line, since user
/// data with Jinja may not be valid YAML.
pub fn written_file(user_data: &str, path: &str) -> Option<String> {
    let mut lines = user_data
        .lines()
        .skip_while(|line| !line.contains("path: ") || !line.trim_end_matches('"').ends_with(path));
    let (_, content) = lines.find_map(|line| line.split_once("content: "))?;
    let bytes = BASE64_STANDARD.decode(content.trim_matches('"')).ok()?;
    // The file is not compressed for the Docker provider.
    std::io::read_to_string(GzDecoder::new(&bytes[..]))
        .ok()
        .or_else(|| String::from_utf8(bytes.clone()).ok())
}

#[derive(Serialize)]
pub struct User {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gecos: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub homedir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub primary_group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sudo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiredate: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock_passwd: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ssh_authorized_keys: Vec<String>,
}

#[derive(Serialize)]
pub struct Ntp {
    pub enabled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
}
