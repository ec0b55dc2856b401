//! Translates the user's host settings into cloud-init's terms.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::document::{self, WriteFile};
use super::{RenderError, SecretValues};
use crate::api::extras::Extras;
use crate::api::host::{
    CertBundle, DiskSetup, Encoding, File, Filesystem, Ntp, Partition, PartitionSize, SecretSource,
    User,
};
use crate::api::non_blank;
use crate::api::settings::Mirror;
use crate::go_template;
use crate::kubeadm::without_nulls;
use crate::kubeadm::yaml::has_jinja;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Returns the files that write `commands` as one script. The script is appended in pieces, so that
/// Jinja in one command does not turn the other commands into a template.
pub fn script(path: String, commands: &[String]) -> Vec<WriteFile> {
    // Commands between two Jinja statements may be a statement's body, and have to be in the same
    // template.
    let has_statement = |command: &String| command.contains("{%");
    let first_statement = commands.iter().position(has_statement).unwrap_or_default();
    let last_statement = commands.iter().rposition(has_statement).unwrap_or_default();

    let mut pieces: Vec<String> = Vec::new();
    let mut previous_is_template = None;
    for (index, command) in commands.iter().enumerate() {
        let is_template = has_jinja(command) || (first_statement..last_statement).contains(&index);
        let line = format!("{command}\n");
        match pieces.last_mut() {
            Some(piece) if previous_is_template == Some(is_template) => piece.push_str(&line),
            _ => pieces.push(line),
        }
        previous_is_template = Some(is_template);
    }

    let mut files = Vec::new();
    for piece in pieces {
        let mut file = WriteFile::text(&path, "0600", &piece);
        file.append = !files.is_empty();
        files.push(file);
    }
    files
}

/// Returns the extras and the Secrets' values with every file's Go template rendered.
pub fn render_templates(
    extras: &Extras,
    secrets: &SecretValues,
    version: &str,
) -> Result<(Extras, SecretValues), RenderError> {
    let mut extras = extras.clone();
    let mut values = secrets.clone();
    for file in extras
        .files
        .iter_mut()
        .filter(|file| file.content_format.is_some())
    {
        let render = |template: &str| {
            go_template::render(template, &[(".controlPlane.version", version)])
                .map_err(|error| RenderError::Template(file.path.clone(), error))
        };
        match &mut file.content_from {
            None => file.content = Some(render(file.content.as_deref().unwrap_or_default())?),
            Some(source) => {
                let text = render(&String::from_utf8_lossy(lookup(source, secrets)?))?;
                // Another file may take the same key as it is. No real key has a space.
                source.secret.key += " rendered";
                values.insert(source.secret.clone(), text.into());
            }
        }
    }
    Ok((extras, values))
}

/// Translates one of the user's files.
pub fn file(file: &File, secrets: &SecretValues) -> Result<WriteFile, RenderError> {
    let path = file.path.trim();
    let mode = format!("{:0>4}", non_blank(&file.permissions).unwrap_or("0644"));
    let inline = file.content.as_deref().unwrap_or_default();
    let mut entry = match file.encoding {
        None if file.content_from.is_none() => WriteFile::text(path, &mode, inline),
        None => WriteFile::exact(path, &mode, &content(file, secrets)?),
        Some(encoding) => {
            let is_gzipped = encoding != Encoding::Base64;
            WriteFile::encoded(path, &mode, &content(file, secrets)?, is_gzipped)
        }
    };
    entry.owner = non_blank(&file.owner).map(String::from);
    entry.defer = entry
        .owner
        .as_ref()
        .is_some_and(|owner| owner.split(':').any(|name| name != "root"));
    entry.append = file.append.unwrap_or_default();
    Ok(entry)
}

/// Returns a file's bytes, from the spec or from its Secret. They are still gzipped if its encoding says so.
pub fn content(file: &File, secrets: &SecretValues) -> Result<Vec<u8>, RenderError> {
    let bytes = match &file.content_from {
        Some(source) => lookup(source, secrets)?,
        None => file.content.as_deref().unwrap_or_default().as_bytes(),
    };
    let Some(encoding) = file.encoding else {
        return Ok(bytes.into());
    };
    decode(encoding, bytes).ok_or_else(|| RenderError::Encoding(file.path.trim().into()))
}

/// Decodes base64 and checks for gzip. Otherwise cloud-init would fail on the host, where the cause
/// is hard to see.
fn decode(encoding: Encoding, bytes: &[u8]) -> Option<Vec<u8>> {
    let content = match encoding {
        Encoding::Gzip => bytes.into(),
        Encoding::Base64 | Encoding::GzipBase64 => {
            let digits: Vec<_> = bytes
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii_whitespace())
                .collect();
            BASE64_STANDARD.decode(digits).ok()?
        }
    };
    if encoding != Encoding::Base64 && !content.starts_with(&GZIP_MAGIC) {
        return None;
    }
    Some(content)
}

/// Reads a password hash from a Secret.
fn password_hash(source: &SecretSource, secrets: &SecretValues) -> Result<String, RenderError> {
    let not_a_hash = || RenderError::NotAHash(source.secret.clone());
    let hash = str::from_utf8(lookup(source, secrets)?)
        .map_err(|_| not_a_hash())?
        .trim();
    // A value with braces could be taken for Jinja, whose errors quote the line in the host's log.
    if !hash.chars().all(|c| c.is_ascii_graphic() && c != '{') {
        return Err(not_a_hash());
    }
    Ok(hash.into())
}

/// Translates one of the spec's users.
pub fn user(user: &User, secrets: &SecretValues) -> Result<document::User, RenderError> {
    let text = |value| non_blank(value).map(String::from);
    let passwd = match &user.passwd_from {
        Some(source) => Some(password_hash(source, secrets)?),
        None => text(&user.passwd),
    };
    Ok(document::User {
        name: user.name.trim().into(),
        gecos: text(&user.gecos),
        groups: trimmed(user.groups.iter().flat_map(|groups| groups.split(','))),
        homedir: text(&user.home_dir),
        shell: text(&user.shell),
        passwd,
        primary_group: text(&user.primary_group),
        sudo: text(&user.sudo),
        // cloud-init's own `inactive` is a number of days after a password expires, which disables
        // nothing.
        expiredate: if user.inactive == Some(true) {
            Some("1970-01-02")
        } else {
            None
        },
        lock_passwd: user.lock_password,
        ssh_authorized_keys: trimmed(
            user.ssh_authorized_keys
                .iter()
                .flatten()
                .flat_map(|keys| keys.lines()),
        ),
    })
}

pub fn ntp(ntp: &Ntp) -> document::Ntp {
    let servers = trimmed(ntp.servers.iter().flatten().map(String::as_str));
    document::Ntp {
        enabled: ntp.enabled.unwrap_or(true),
        servers,
    }
}

/// Returns an object with the keys `disk_setup` and `fs_setup`, each only if it is needed.
pub fn disks(setup: &DiskSetup) -> Value {
    let mut modules = json!({});
    for disk in &setup.partitions {
        modules["disk_setup"][&disk.device] = json!({"layout": layout(disk), "overwrite": disk.overwrite, "table_type": disk.table_type});
    }
    if !setup.filesystems.is_empty() {
        modules["fs_setup"] = setup.filesystems.iter().map(fs_setup_entry).collect();
    }
    modules
}

fn layout(disk: &Partition) -> Value {
    const TYPES: [(&str, &str); 7] = [
        ("Linux", "83"),
        ("LinuxSwap", "82"),
        ("LinuxRAID", "fd"),
        ("LVM", "8e"),
        ("Fat32", "0c"),
        ("NTFS", "07"),
        ("LinuxExtended", "85"),
    ];
    if disk.disk_layout.is_empty() {
        return json!(disk.layout);
    }
    let entry = |part: &PartitionSize| match non_blank(&part.partition_type) {
        None => json!(part.percentage),
        Some(given) => {
            let known = TYPES.iter().find(|(name, _)| *name == given);
            json!([part.percentage, known.map_or(given, |(_, code)| code)])
        }
    };
    disk.disk_layout.iter().map(entry).collect()
}

fn fs_setup_entry(filesystem: &Filesystem) -> Value {
    let partition = non_blank(&filesystem.partition).map(|text| match text.parse::<u32>() {
        Ok(number) => json!(number),
        Err(_) => json!(text),
    });
    without_nulls(json!({
        "device": filesystem.device,
        "filesystem": filesystem.filesystem,
        "label": filesystem.label,
        "partition": partition,
        "overwrite": filesystem.overwrite,
        "replace_fs": filesystem.replace_fs,
        "extra_opts": filesystem.extra_opts,
    }))
}

/// Returns a file for each CA bundle, in the directory where `host.sh` looks for them.
pub fn trust(state: &str, bundles: &[CertBundle]) -> impl Iterator<Item = WriteFile> {
    bundles.iter().enumerate().map(move |(index, bundle)| {
        let name: String = bundle
            .name
            .chars()
            .take(64)
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .collect();
        WriteFile::exact(
            format!("{state}/trust/quorate-{index}-{name}.crt"),
            "0644",
            pem(&bundle.data).as_bytes(),
        )
    })
}

/// Returns the systemd drop-in that gives containerd the proxy variables, if there are any.
pub fn proxy(variables: &[(&str, String)]) -> Option<WriteFile> {
    if variables.is_empty() {
        return None;
    }
    let mut unit = String::from("[Service]\n");
    for (name, value) in variables {
        let value = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('%', "%%");
        unit += &format!("Environment=\"{name}={value}\"\n");
    }
    let path = "/etc/systemd/system/containerd.service.d/http-proxy.conf";
    Some(WriteFile::exact(path, "0600", unit.as_bytes()))
}

/// Returns containerd's configuration for a registry mirror. The endpoint needs no escaping,
/// because `Settings` admits no character that is special in TOML or in a path.
pub fn mirror(mirror: &Mirror) -> Vec<WriteFile> {
    let Mirror {
        endpoint,
        ca,
        skip_verify,
    } = mirror;
    const FOLDER: &str = "/etc/containerd/certs.d";
    let ca_path = format!("{FOLDER}/{endpoint}/ca.crt");
    let trust = if ca.is_some() {
        format!("ca = \"{ca_path}\"")
    } else {
        format!("skip_verify = {skip_verify}")
    };
    let whole_path = endpoint.split('/').nth(1) == Some("v2");
    let hosts = format!(
        "server = \"https://public.ecr.aws\"\n\n[host.\"https://{endpoint}\"]\n\
         capabilities = [\"pull\", \"resolve\"]\noverride_path = {whole_path}\n{trust}\n"
    );
    let config =
        format!("\n[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"{FOLDER}\"\n");
    let mut files = vec![
        WriteFile::exact(
            format!("{FOLDER}/public.ecr.aws/hosts.toml"),
            "0644",
            hosts.as_bytes(),
        ),
        WriteFile::exact(
            "/etc/containerd/config_append.toml",
            "0644",
            config.as_bytes(),
        ),
    ];
    files.extend(
        ca.iter()
            .map(|ca| WriteFile::exact(&ca_path, "0644", pem(ca).as_bytes())),
    );
    files
}

/// Returns PEM text with every line trimmed and ended by a line feed.
pub fn pem(text: &str) -> String {
    text.lines()
        .map(|line| format!("{}\n", line.trim()))
        .collect()
}

pub fn first_certificate(bundle: &str) -> String {
    let mut certificates = bundle.split_inclusive("-----END CERTIFICATE-----");
    pem(certificates.next().unwrap_or_default())
}

fn trimmed<'a>(items: impl Iterator<Item = &'a str>) -> Vec<String> {
    items
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

fn lookup<'a>(source: &SecretSource, secrets: &'a SecretValues) -> Result<&'a [u8], RenderError> {
    secrets
        .get(&source.secret)
        .map(Vec::as_slice)
        .ok_or_else(|| RenderError::MissingSecret(source.secret.clone()))
}

#[cfg(test)]
mod tests {
    use std::io::read_to_string;

    use flate2::read::GzDecoder;

    use super::*;
    use crate::api::settings::{Settings, SpecError};
    use crate::api::version;

    fn settings(mirror: Value) -> Result<Settings, SpecError> {
        Settings::new(
            &serde_json::from_value(json!({"registryMirror": mirror})).unwrap(),
            version::DEFAULT,
        )
    }

    fn hosts_toml(spec: Value) -> String {
        let file = json!(mirror(&settings(spec).unwrap().registry_mirror.unwrap())[0]);
        let packed = BASE64_STANDARD
            .decode(file["content"].as_str().unwrap())
            .unwrap();
        read_to_string(GzDecoder::new(&packed[..])).unwrap()
    }

    #[test]
    fn a_mirror_is_verified_unless_the_spec_says_otherwise() {
        let skips = |spec| hosts_toml(spec).contains("skip_verify = true");
        assert!(!skips(json!({"endpoint": "mirror.example"})));
        assert!(!skips(
            json!({"endpoint": "mirror.example", "caCert": "PEM"})
        ));
        assert!(skips(
            json!({"endpoint": "mirror.example", "insecureSkipVerify": true})
        ));
        let both = settings(
            json!({"endpoint": "mirror.example", "caCert": "PEM", "insecureSkipVerify": true}),
        );
        assert_eq!(
            both.err().unwrap().field,
            "registryMirror.insecureSkipVerify"
        );
    }

    /// A Machine is outdated if the settings from its EtcdadmConfig differ from the spec's
    /// settings.
    #[test]
    fn spelling_out_the_default_outdates_no_machine() {
        let stored = settings(json!({"endpoint": "mirror.example"}));
        assert!(
            stored == settings(json!({"endpoint": "mirror.example", "insecureSkipVerify": false}))
        );
    }
}
