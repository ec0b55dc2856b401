//! A container image of the lab's Quorate binary, laid out like the released one, on the management cluster's node.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::node;
use crate::cache::architecture;
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::system::command::Run;
use crate::system::files;

pub fn load(lab: &Lab, name: &str) -> Result<()> {
    if !is_tagged(name) {
        return Err(Error::BadImageName(name.to_owned()));
    }
    let _lock = lab.lock()?;
    let host = node::host(lab)?;
    let scratch = lab.path("scratch");
    files::remove(&scratch)?;
    write_layer(&lab.bin("quorate"), &scratch)?;
    let config = json!({
        "architecture": architecture()?,
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", files::sha256_of(&scratch.join("layer.tar"))?)]},
        "config": {"Entrypoint": ["/quorate"], "User": "65532:65532"},
    });
    files::write(&scratch.join("config.json"), config.to_string())?;
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    files::write(&scratch.join("manifest.json"), manifest.to_string())?;
    let archive = scratch.join("image.tar");
    tar(&archive, &scratch).args(["config.json", "manifest.json", "layer.tar"]).capture()?;
    host.import_image(&archive)?;
    files::remove(&scratch)
}

/// A colon before the last slash belongs to a registry's port.
fn is_tagged(name: &str) -> bool {
    let last = name.rsplit('/').next().and_then(|last| last.split_once(':'));
    last.is_some_and(|(repository, tag)| !repository.is_empty() && !tag.is_empty())
}

/// The binary was linked on this machine, so the libraries are this machine's too.
fn write_layer(binary: &Path, scratch: &Path) -> Result<()> {
    let root = scratch.join("root");
    files::install(binary, &root.join("quorate"))?;
    files::link(Path::new("quorate"), &root.join("manager"))?;
    for library in Command::new("ldd").arg(binary).capture()?.split_whitespace() {
        if let Some(relative) = library.strip_prefix('/') {
            files::install(Path::new(library), &root.join(relative))?;
        }
    }
    tar(&scratch.join("layer.tar"), &root).arg(".").capture().map(drop)
}

/// Equal files give an equal archive, which the node then holds only once.
fn tar(archive: &Path, folder: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--mtime=@0", "--file"]).arg(archive).arg("--directory").arg(folder);
    tar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_tag() {
        assert!(is_tagged("quorate:v1") && is_tagged("registry.example:5000/team/quorate:v1"));
        for name in ["quorate", "quorate:", ":v1", "registry.example:5000/quorate"] {
            assert!(!is_tagged(name), "{name}");
        }
    }
}
