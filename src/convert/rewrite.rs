//! Changes the text of a YAML document to say something else, and leaves the rest as its author typed it.
//!
//! It follows the blocks by their indentation, and reads the result back. A document that defeats
//! it, such as one with an alias to a changed block, is written anew.

use serde_json::{Map, Value, json};

use super::placeholders::Placeholders;
use crate::kubeadm::yaml;

pub fn parse(text: &str) -> Result<Value, serde_saphyr::Error> {
    // With lax booleans, a flag's value `on` would be `true`.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
}

pub struct Rewriter<'a> {
    /// The whole file, from which moved values take their quotes.
    pub source: &'a str,
    pub placeholders: &'a mut Placeholders,
}

pub struct Rewritten {
    pub text: String,
    pub has_lost_comments: bool,
}

impl Rewriter<'_> {
    /// Returns `text`, which says `old`, changed to say `new`.
    pub fn rewrite(
        &mut self,
        text: &str,
        old: &Value,
        new: &Value,
    ) -> Result<Rewritten, yaml::Error> {
        let lines: Vec<_> = text.lines().map(String::from).collect();
        let edited = self.block(&lines, old, new)?.join("\n") + "\n";
        let reveal = |value: &Value| {
            self.placeholders
                .reveal(&value.to_string())
                .replace(['\'', '"', '\\'], "")
        };
        let rewritten = match parse(&edited) {
            Ok(read) if reveal(&read) == reveal(new) => edited,
            _ => self.fresh(new, 0)?.join("\n") + "\n",
        };
        let comments = |text: &str| {
            text.lines()
                .filter(|line| line.contains(" # ") || line.starts_with('#'))
                .count()
        };
        Ok(Rewritten {
            has_lost_comments: comments(&rewritten) < comments(text),
            text: rewritten,
        })
    }

    fn block(
        &mut self,
        lines: &[String],
        old: &Value,
        new: &Value,
    ) -> Result<Vec<String>, yaml::Error> {
        let first = lines
            .iter()
            .position(|line| is_content(line))
            .unwrap_or_default();
        let (comments, lines) = lines.split_at(first);
        let start = lines.first().map_or("", |line| line.trim_start());
        let indent = lines.first().map_or(0, |line| indent_of(line));
        let changed = match (old, new) {
            _ if old == new => lines.to_vec(),
            (Value::Object(old), Value::Object(new)) if !start.starts_with('{') => {
                self.mapping(lines, indent, old, new)?
            }
            (Value::Array(old), Value::Array(new)) if is_item(start) && old.len() == new.len() => {
                let mut changed = Vec::new();
                for (item, (old, new)) in entries(lines, indent, |_| true).zip(old.iter().zip(new))
                {
                    changed.extend(self.item(item, indent, old, new)?);
                }
                changed
            }
            _ => {
                let inner_comments = lines.iter().filter(|line| is_comment(line)).cloned();
                inner_comments.chain(self.fresh(new, indent)?).collect()
            }
        };
        Ok([comments, &changed].concat())
    }

    fn mapping(
        &mut self,
        lines: &[String],
        indent: usize,
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Result<Vec<String>, yaml::Error> {
        let mut changed = Vec::new();
        for entry in entries(lines, indent, |line| !is_item(line)) {
            let (key, rest) = entry[0]
                .split_once(": ")
                .unwrap_or((entry[0].trim_end_matches(':'), ""));
            let key = key.trim().trim_matches(['"', '\'']);
            let is_block = rest.trim().is_empty() || is_comment(rest);
            match (old.get(key), new.get(key)) {
                (old, new) if old == new => changed.extend_from_slice(entry),
                (Some(old), Some(new)) if is_block && has_entries(old) && has_entries(new) => {
                    changed.push(entry[0].clone());
                    changed.extend(self.block(&entry[1..], old, new)?);
                }
                (_, new) => {
                    if let Some(new) = new {
                        changed.extend(self.fresh(&json!({key: new}), indent)?);
                    }
                    // These are about the next entry.
                    let end = entry
                        .iter()
                        .rposition(|line| is_content(line))
                        .unwrap_or_default();
                    changed.extend_from_slice(&entry[end + 1..]);
                }
            }
        }
        let end = changed
            .iter()
            .rposition(|line| is_content(line))
            .map_or(0, |last| last + 1);
        let tail = changed.split_off(end);
        for (key, value) in new.iter().filter(|(key, _)| !old.contains_key(*key)) {
            changed.extend(self.fresh(&json!({key: value}), indent)?);
        }
        Ok([changed, tail].concat())
    }

    /// Changes a list's item as the block that it is without its dash.
    fn item(
        &mut self,
        lines: &[String],
        indent: usize,
        old: &Value,
        new: &Value,
    ) -> Result<Vec<String>, yaml::Error> {
        let mut lines = lines.to_vec();
        if old == new {
            return Ok(lines);
        }
        lines[0] = lines[0].replacen('-', " ", 1);
        let mut changed = self.block(&lines, old, new)?;
        if let Some(first) = changed.iter_mut().find(|line| is_content(line))
            && indent_of(first) > indent
        {
            first.replace_range(indent..=indent, "-");
        }
        Ok(changed)
    }

    fn fresh(&mut self, value: &Value, indent: usize) -> Result<Vec<String>, yaml::Error> {
        let text = yaml::to_text(&self.placeholders.keep_quotes(value, self.source))?;
        let indented = |line: &str| {
            if line.is_empty() {
                String::new()
            } else {
                " ".repeat(indent) + line
            }
        };
        Ok(text.lines().map(indented).collect())
    }
}

/// Splits a block before each line that has its indentation and for which `begins_entry` holds.
fn entries(
    lines: &[String],
    indent: usize,
    begins_entry: fn(&str) -> bool,
) -> impl Iterator<Item = &[String]> {
    lines.chunk_by(move |_, line| {
        !(is_content(line) && indent_of(line) == indent && begins_entry(line.trim_start()))
    })
}

fn has_entries(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !is_comment(line)
}

fn is_item(line: &str) -> bool {
    line == "-" || line.starts_with("- ")
}
