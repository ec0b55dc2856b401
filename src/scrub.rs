//! Removes secrets from a host's logs, and errs towards removing too much. No I/O.

use std::cmp::Reverse;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;

const HIDDEN: &str = "[removed]";
/// A value is secret if its name contains one of these words.
const SECRET_NAMES: [&str; 6] = [
    "pass",
    "secret",
    "token",
    "key",
    "credential",
    "authorization",
];
/// The length of the shortest value that is removed everywhere. A shorter one would match ordinary
/// words.
const MIN_SECRET_LENGTH: usize = 4;
const MAX_FILE: u64 = 1 << 20;

pub struct Scrubber {
    /// The secret values to remove, longest first.
    known: Vec<String>,
}

impl Scrubber {
    /// Returns a scrubber that removes these secrets, and every value that looks secret in
    /// `data`, which the host was given.
    pub fn new(secrets: impl IntoIterator<Item = String>, data: &str) -> Self {
        let packed: Vec<_> = encoded_files(data).collect();
        let texts = packed.iter().map(String::as_str).chain([data]);
        let mut known: Vec<_> = secrets
            .into_iter()
            .chain(texts.flat_map(named_secrets))
            .collect();
        known.sort_by_key(|value| (Reverse(value.len()), value.clone()));
        known.dedup();
        Self { known }
    }

    /// Returns a scrubber for text that people may read who cannot read Secrets. User data has what
    /// comes from Secrets in encoded files, so every line of those is removed too, and every value.
    pub fn for_status(user_data: &str) -> Self {
        // Quorate's archive is the one file with NULs.
        let files = encoded_files(user_data).filter(|file| !file.contains('\0'));
        Self::new(files.flat_map(|file| secrets_of_file(&file)), user_data)
    }

    /// Returns the last `count` lines of the scrubbed log that are not empty.
    pub fn tail(&self, log: &str, count: usize) -> String {
        let all = self.scrub(log);
        let lines: Vec<_> = all.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// Returns the log with its secrets replaced.
    pub fn scrub(&self, log: &str) -> String {
        let lines: Vec<_> = log.lines().collect();
        let mut text = String::new();
        let mut in_block = false;
        for (index, line) in lines.iter().enumerate() {
            // A log may begin in the middle of a PEM block, whose last line can be short.
            let closing = lines
                .get(index + 1)
                .is_some_and(|next| next.contains("-----END"));
            in_block = (in_block && !line.trim().contains(' ')) || line.contains("-----BEGIN");
            text += &if in_block || closing {
                HIDDEN.into()
            } else {
                self.line(line)
            };
            text.push('\n');
        }
        text
    }

    fn line(&self, line: &str) -> String {
        let opaque = line
            .split(|c: char| !(c.is_ascii_alphanumeric() || "+/._-".contains(c)))
            .filter(|word| is_opaque(word));
        let mut found: Vec<_> = opaque
            .chain(named_values(line))
            .chain(self.known.iter().map(String::as_str))
            .collect();
        found.sort_by_key(|value| Reverse(value.len()));
        // NUL stands in for each secret, so that a later value cannot match inside `HIDDEN`.
        let mut marked = line.replace('\0', "");
        for value in found {
            marked = marked.replace(value, "\0");
        }
        marked.replace('\0', HIDDEN).replace(char::is_control, " ")
    }
}

/// Returns the values in a text whose names say that they are secret.
pub fn named_secrets(text: &str) -> Vec<String> {
    let is_literal = |value: &&str| {
        value.len() >= MIN_SECRET_LENGTH
            && !value.starts_with('$')
            && !["true", "false", "null"].contains(value)
    };
    let named = text.lines().flat_map(named_values).filter(is_literal);
    named.map(String::from).collect()
}

/// Returns every line and every value of a file that may have come from a Secret.
pub fn secrets_of_file(file: &str) -> Vec<String> {
    let lines = file.lines().map(str::trim);
    let mut secrets: Vec<_> = lines
        .filter(|line| line.len() >= MIN_SECRET_LENGTH)
        .collect();
    // The values in etcd's unit, and in any other, are the words that errors are made of.
    if !file.starts_with("[Unit]") {
        secrets.extend(file.lines().filter_map(assigned_value));
    }
    secrets.into_iter().map(String::from).collect()
}

/// Returns the value in a line such as `NAME=VALUE` or `"name": "value",`, unless it is as short as `false`.
fn assigned_value(line: &str) -> Option<&str> {
    let (_, value) = line.split_once(['=', ':'])?;
    let value = value.trim_matches([' ', '\r', ',', '"', '\'']);
    (value.len() > "false".len()).then_some(value)
}

/// Removes the credentials in URLs and in assignments such as `token=VALUE`, and nothing else. That suits
/// an error message, where a word such as "secret" and a colon come before the cause.
pub fn without_credentials(line: &str) -> String {
    let mut text = line.to_string();
    for value in named_values(line) {
        text = text.replace(&format!("={value}"), &format!("={HIDDEN}"));
        text = text.replace(&format!("//{value}@"), &format!("//{HIDDEN}@"));
    }
    text
}

fn encoded_files(data: &str) -> impl Iterator<Item = String> {
    data.split([' ', '\n', '"', '\'']).filter_map(unpack)
}

/// Decodes a file that user data holds in base64, perhaps compressed.
fn unpack(word: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(word).ok()?;
    let mut text = String::new();
    let unzipped = GzDecoder::new(&bytes[..])
        .take(MAX_FILE)
        .read_to_string(&mut text)
        .map(|_| text);
    unzipped.ok().or_else(|| String::from_utf8(bytes).ok())
}

/// Returns whether a word holds a bootstrap token, or a long run of base64 or hexadecimal.
fn is_opaque(word: &str) -> bool {
    let parts: Vec<_> = word.split('.').collect();
    parts
        .windows(2)
        .any(|pair| is_bootstrap_token(pair[0], pair[1]))
        || word.split(['.', '-']).any(is_encoded_data)
}

fn is_bootstrap_token(id: &str, secret: &str) -> bool {
    id.len() == 6 && secret.len() == 16 && !id.contains(['/', '-']) && !secret.contains(['/', '-'])
}

fn is_encoded_data(run: &str) -> bool {
    // Base64 has capitals, and hexadecimal has no slashes. So this is a path, as in an image's name.
    if run.contains('/') && !run.contains(char::is_uppercase) {
        return run.split('/').any(is_encoded_data);
    }
    let is_mixed = run.contains(char::is_numeric) || run.matches(char::is_uppercase).count() > 3;
    let may_be_path = run.len() < 40 && run.starts_with('/');
    run.len() >= 24 && is_mixed && !may_be_path
}

/// Returns the values in `password=VALUE`, `token: VALUE`, `--key VALUE`, `--user NAME:VALUE`,
/// `Bearer VALUE` and `scheme://VALUE@host`.
fn named_values(line: &str) -> Vec<&str> {
    let mut values = Vec::new();
    for (index, separator) in line.match_indices([':', '=', ' ']) {
        let before = line[..index].trim_end_matches(['"', '\'']);
        let name = before
            .rsplit([' ', ',', '"', '\'', '=', '?', '&'])
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let Some(value) = secret_value(&name, separator, line[index + 1..].trim_start()) else {
            continue;
        };
        if !value.is_empty() {
            values.push(value);
        }
        // The line may itself be a string in JSON or in a shell.
        values.extend(
            value
                .split(['"', '\'', '\\', ';', '&'])
                .find(|part| !part.is_empty()),
        );
    }
    values
}

/// Returns the value at the start of `rest`, if the name and separator before it mark a secret.
fn secret_value<'a>(name: &str, separator: &str, rest: &'a str) -> Option<&'a str> {
    let first_word = rest.split(' ').next()?;
    if separator == ":"
        && let Some(url) = first_word.strip_prefix("//")
    {
        let (credentials, _) = url.rsplit_once('@')?;
        return Some(credentials);
    }
    if ["--user", "-u", "--creds"].contains(&name) {
        let (_, password) = first_word.trim_matches(['"', '\'']).split_once(':')?;
        return Some(password);
    }
    let is_secret_name = SECRET_NAMES.iter().any(|part| name.contains(part)) && !name.contains('/');
    let is_assignment = separator != " " || name.starts_with("--");
    let is_http_scheme = ["bearer", "basic"].contains(&name);
    let marks_secret = (is_secret_name && is_assignment) || is_http_scheme;
    if !marks_secret {
        return None;
    }
    if let Some(quote @ ('"' | '\'')) = rest.chars().next() {
        return rest[1..].split(quote).next();
    }
    // A path or the start of a YAML block is not itself a secret.
    if first_word.starts_with(['/', '|']) {
        return None;
    }
    Some(first_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubber() -> Scrubber {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&b"API_TOKEN=hunter2"[..], Default::default())
            .read_to_end(&mut packed)
            .unwrap();
        let file = format!(
            "write_files:\n- content: {}\n",
            BASE64_STANDARD.encode(packed)
        );
        Scrubber::new(
            ["log in".into()],
            &format!(
                "{file}bootcmd: [\"PASS=flowing\",\"a\"]\nruncmd:\n- export REGISTRY_PASSWORD='open sesame'\n"
            ),
        )
    }

    #[test]
    fn secrets_go_wherever_they_stand() {
        for (line, secret) in [
            (
                "[discovery] could not find abcdef.0123456789abcdef.",
                "0123456789abcdef",
            ),
            ("no flowing here", "flowing"),
            ("no such hunter2", "hunter2"),
            ("+ login open sesame", "sesame"),
            ("sudo: log in: not found", "log in"),
            ("fetching https://bob:p@ss@mirror.example/a", "ss@"),
            (r#"{"passwd": "x y"}"#, "x y"),
            ("ctr images pull --user robot:tango image", "tango"),
            ("curl -u 'bob:tango' url", "tango"),
            ("kubeadm join --certificate-key 00ff", "00ff"),
            ("curl -H 'Authorization: Bearer abc'", "abc"),
            (
                "      content: H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA==",
                "H4sI",
            ),
            (
                "  -----BEGIN RSA PRIVATE KEY-----\n  short\n  lines\n  -----END RSA PRIVATE KEY-----",
                "short",
            ),
            (
                "MIIEowIBAAKCAQEAu1SU1LfVLPHCozMxH2Mo4lgOEePzNm0tRgeLezV6ffAt0gun\nend==\n-----END KEY-----",
                "end==",
            ),
        ] {
            let scrubbed = scrubber().scrub(line);
            assert!(
                scrubbed.contains(HIDDEN) && !scrubbed.contains(secret),
                "{scrubbed}"
            );
        }
    }

    #[test]
    fn status_shows_no_line_of_an_encoded_file() {
        let data = format!(
            "content: {}\n",
            BASE64_STANDARD.encode("a\n tango-foxtrot \n")
        );
        assert_eq!(
            Scrubber::for_status(&data).scrub("a tango-foxtrot is wrong"),
            "a [removed] is wrong\n"
        );
        let data = BASE64_STANDARD.encode("REG_PW='hunter2'\nDEBUG=false\n");
        let url = "https://mirror:5000/v2/mirror/etcd/manifests/3.6.5-0";
        assert_eq!(
            Scrubber::for_status(&data).scrub(&format!("+ curl -u bob:hunter2 {url} || false")),
            format!("+ curl -u bob:[removed] {url} || false\n")
        );
    }

    #[test]
    fn what_explains_a_failure_stays() {
        let log = "[ERROR FileAvailable--etc-kubernetes-pki-ca.crt]: /etc/kubernetes/pki/ca.crt already exists\n\
                   open /etc/etcd/pki/server.key: no such file; see https://10.0.0.1:6443/api/v1/namespaces";
        assert_eq!(scrubber().tail(&format!("first\n\n{log}\n"), 2), log);
    }
}
