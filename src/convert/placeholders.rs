//! Hides `${VARIABLES}` or Go's `{{ actions }}` behind plain words, so that the text around them can be read as YAML.

use serde_json::Value;

const PREFIX: &str = "quorateplaceholder";

#[derive(Default)]
pub struct Placeholders {
    /// The text that each word stands for.
    originals: Vec<String>,
}

impl Placeholders {
    /// Replaces each part of `text` that begins with `opening`, up to the brace that balances it on the same line.
    pub fn hide(&mut self, text: &str, opening: &str) -> String {
        let mut hidden = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(opening) {
            hidden += &rest[..start];
            rest = &rest[start..];
            match balanced_length(rest) {
                Some(length) => {
                    hidden += &self.add(rest[..length].into());
                    rest = &rest[length..];
                }
                None => {
                    let length = rest.find('\n').unwrap_or(rest.len());
                    hidden += &rest[..length];
                    rest = &rest[length..];
                }
            }
        }
        hidden + rest
    }

    /// Returns a new word that stands for `original`.
    pub fn add(&mut self, original: String) -> String {
        self.originals.push(self.reveal(&original));
        format!("{PREFIX}{}z", self.originals.len() - 1)
    }

    pub fn reveal(&self, text: &str) -> String {
        let mut pieces = text.split(PREFIX);
        let mut revealed = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let known = piece.split_once('z').and_then(|(number, rest)| {
                Some((self.originals.get(number.parse::<usize>().ok()?)?, rest))
            });
            match known {
                Some((original, rest)) => revealed.extend([original, rest]),
                None => revealed.extend([PREFIX, piece]),
            }
        }
        revealed
    }

    /// Returns a value with the original text in all its strings.
    pub fn reveal_in(&self, value: &Value) -> Value {
        map_strings(value, &mut |text| self.reveal(text))
    }

    /// Keeps the quotes that strings with a placeholder have in `source`. Once a variable is filled in,
    /// they decide whether it is a string or a number.
    pub fn keep_quotes(&mut self, value: &Value, source: &str) -> Value {
        map_strings(value, &mut |text| {
            let spellings = [format!("\"{text}\""), format!("'{text}'")];
            let quoted = spellings
                .into_iter()
                .find(|quoted| has_placeholder(text) && source.contains(quoted));
            quoted.map_or(text.into(), |quoted| self.add(quoted))
        })
    }
}

pub fn has_placeholder(text: &str) -> bool {
    text.contains(PREFIX)
}

fn balanced_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        match character {
            '\n' => break,
            '{' => depth += 1,
            '}' if depth == 1 => return Some(index + 1),
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

fn map_strings(value: &Value, change: &mut dyn FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key, map_strings(field, change)))
            .collect(),
        other => other.clone(),
    }
}
