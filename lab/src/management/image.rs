//! Container images that a full lab adds to those of the node image, each made of a few programs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::node;
use crate::cache::{self, architecture};
use crate::error::{Error, Result, WithPath};
use crate::host::EXTRA_IMAGE;
use crate::lab::{Lab, checkout};
use crate::system::command::{Run, SYSTEM_PATH};
use crate::system::files;

/// The name of Quorate's image. The tag stays when the binary changes, so that a new build alone replaces no pod.
pub const QUORATE: &str = "lab.invalid/quorate:lab";
const KONNECTIVITY: &str = "registry.k8s.io/kas-network-proxy";
/// The folder that holds the fingerprint of each loaded image.
const LOADED: &str = "image/loaded";

#[derive(Debug)]
pub struct Image {
    name: String,
    /// Each program's file, and its absolute path in the image.
    programs: Vec<(PathBuf, PathBuf)>,
    /// Another name for the first program.
    alias: Option<&'static str>,
    settings: Value,
}

impl Image {
    /// Describes an image of one program. The program is the entrypoint, and runs as root unless the pod says
    /// otherwise.
    pub fn of_program(name: &str, program: &Path, at: &Path) -> Result<Self> {
        if !is_tagged(name) {
            return Err(Error::BadImageName(name.to_owned()));
        }
        if !at.is_absolute()
            || at.file_name().is_none()
            || at.components().any(|part| part == Component::ParentDir)
        {
            return Err(Error::BadImagePath(at.to_owned()));
        }
        let programs = vec![(fs::canonicalize(program).at(program)?, at.to_owned())];
        Ok(Self {
            name: name.to_owned(),
            programs,
            alias: None,
            settings: json!({"Entrypoint": [at.to_string_lossy()]}),
        })
    }

    /// Describes an image of the lab's Quorate, laid out like the released image.
    pub fn of_quorate(lab: &Lab, name: &str) -> Result<Self> {
        let mut image = Self::of_program(name, &lab.bin("quorate"), Path::new("/quorate"))?;
        // The pool's manager runs these programs to reach its hosts.
        for program in [
            "/usr/bin/ssh",
            "/usr/bin/ssh-keyscan",
            "/bin/sh",
            "/bin/cat",
        ] {
            image.programs.push((program.into(), program.into()));
        }
        image
            .programs
            .push((checkout().join("lab/assets/passwd"), "/etc/passwd".into()));
        image.settings["User"] = json!("65532:65532");
        Ok(Self {
            alias: Some("manager"),
            ..image
        })
    }

    fn of_etcd(version: &str, build: &Path) -> Self {
        let programs = ["etcd", "etcdctl", "etcdutl"]
            .map(|name| (build.join(name), Path::new("/usr/local/bin").join(name)));
        let name = format!("registry.k8s.io/etcd:{}-0", version.trim_start_matches('v'));
        Self {
            name,
            programs: programs.into(),
            alias: None,
            settings: json!({"Cmd": ["/usr/local/bin/etcd"]}),
        }
    }

    /// Imports the image on the management cluster's node, unless the node has it already from the same files.
    pub fn load(&self, lab: &Lab) -> Result<()> {
        let host = node::host(lab)?;
        self.export_if_changed(lab, |archive| host.import_image(archive))
    }

    /// Makes this the one further image of the nodes that boot from now on.
    pub(super) fn load_on_new_nodes(&self, lab: &Lab) -> Result<()> {
        self.export_if_changed(lab, |archive| {
            fs::rename(archive, lab.path(EXTRA_IMAGE)).at(archive)
        })
    }

    /// Writes the image's archive and passes it to `import`, unless that was done before with the same files.
    fn export_if_changed(&self, lab: &Lab, import: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let fingerprint_file = lab.path(LOADED).join(files::sha256(&self.name));
        let fingerprint = self.fingerprint()?;
        if files::read(&fingerprint_file).is_ok_and(|loaded| loaded == fingerprint) {
            return Ok(());
        }
        eprintln!("lab: loading {}", self.name);
        let scratch = lab.path("scratch");
        files::remove(&scratch)?;
        import(&self.write_archive(&scratch)?)?;
        files::remove(&scratch)?;
        files::write(&fingerprint_file, fingerprint)
    }

    fn fingerprint(&self) -> Result<String> {
        let mut stamps = Vec::new();
        for (file, _) in &self.programs {
            let metadata = fs::metadata(file).at(file)?;
            stamps.push((metadata.len(), metadata.modified().at(file)?));
        }
        Ok(format!("{self:?} {stamps:?}"))
    }

    fn write_archive(&self, scratch: &Path) -> Result<PathBuf> {
        let root = scratch.join("root");
        let layer = scratch.join("layer.tar");
        let archive = scratch.join("image.tar");
        self.write_files(&root)?;
        tar(&layer, &root).arg(".").capture()?;
        let mut settings = self.settings.clone();
        settings["Env"] = json!([format!("PATH={SYSTEM_PATH}")]);
        let config = json!({
            "architecture": architecture()?,
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", files::sha256_of(&layer)?)]},
            "config": settings,
        });
        files::write(&scratch.join("config.json"), config.to_string())?;
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        files::write(&scratch.join("manifest.json"), manifest.to_string())?;
        tar(&archive, scratch)
            .args(["config.json", "manifest.json", "layer.tar"])
            .capture()?;
        Ok(archive)
    }

    fn write_files(&self, root: &Path) -> Result<()> {
        let inside = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
        for (program, at) in &self.programs {
            files::install(program, &inside(at))?;
            for library in libraries_of(program)? {
                files::install(&library, &inside(&library))?;
            }
        }
        if let Some(alias) = self.alias
            && let Some((_, at)) = self.programs.first()
        {
            files::link(at, &root.join(alias))?;
        }
        files::make_dir(&root.join("tmp"))?;
        fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777)).at(root)
    }
}

/// Loads the images that hosted control planes run, besides Kubernetes itself.
/// Konnectivity's agent goes to the nodes that boot later.
pub(super) fn load_for_hosted(lab: &Lab) -> Result<()> {
    for (version, build) in cache::etcd_builds()? {
        Image::of_etcd(&version, &build).load(lab)?;
    }
    let (version, build) = cache::konnectivity()?;
    konnectivity("server", &version, &build)?.load(lab)?;
    konnectivity("agent", &version, &build)?.load_on_new_nodes(lab)
}

/// Writes the image archive of metrics-server, and returns its path.
pub(super) fn metrics_server(lab: &Lab) -> Result<PathBuf> {
    let program = cache::metrics_server()?;
    let path = lab.path("image/metrics.tar");
    let image = Image::of_program(
        "lab.invalid/metrics-server:lab",
        &program,
        Path::new("/metrics-server"),
    )?;
    image.export_if_changed(lab, |archive| fs::rename(archive, &path).at(archive))?;
    Ok(path)
}

fn konnectivity(program: &str, version: &str, build: &Path) -> Result<Image> {
    let at = format!("/proxy-{program}");
    let name = format!("{KONNECTIVITY}{at}:{version}");
    Image::of_program(&name, &build.join(program), Path::new(&at))
}

/// Returns whether an image's name has a tag. A colon before the last slash belongs to a registry's port.
fn is_tagged(name: &str) -> bool {
    let last = name
        .rsplit('/')
        .next()
        .and_then(|last| last.split_once(':'));
    last.is_some_and(|(repository, tag)| !repository.is_empty() && !tag.is_empty())
}

/// Returns this machine's copies of the libraries that the program links.
///
/// `ldd` fails on a static program, and overlooks that conda-forge's programs need the dynamic loader.
fn libraries_of(program: &Path) -> Result<Vec<PathBuf>> {
    let listing = match Command::new("ldd").arg(program).capture() {
        Ok(listing) if listing.contains('/') => listing,
        _ => Command::new("ldd").arg("/usr/bin/true").capture()?,
    };
    Ok(listing
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(PathBuf::from)
        .collect())
}

/// Returns a tar command by which equal files give an equal archive, which the node then holds only once.
fn tar(archive: &Path, folder: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--mtime=@0", "--file"])
        .arg(archive)
        .arg("--directory")
        .arg(folder);
    tar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_tag() {
        assert!(is_tagged("quorate:v1") && is_tagged("registry.example:5000/team/quorate:v1"));
        for name in [
            "quorate",
            "quorate:",
            ":v1",
            "registry.example:5000/quorate",
        ] {
            assert!(!is_tagged(name), "{name}");
        }
    }

    #[test]
    fn a_program_cannot_be_put_outside_the_image() {
        let image = |at| Image::of_program("tool:v1", Path::new("/usr/bin/true"), Path::new(at));
        assert!(image("/bin/tool").is_ok());
        for at in ["bin/tool", "/", "/../tool", "/bin/.."] {
            assert!(matches!(image(at), Err(Error::BadImagePath(_))), "{at}");
        }
    }

    #[test]
    fn a_changed_program_is_loaded_again() {
        let program = tempfile::NamedTempFile::new().unwrap();
        let fingerprint = || {
            Image::of_program("tool:v1", program.path(), Path::new("/tool"))
                .unwrap()
                .fingerprint()
                .unwrap()
        };
        let first = fingerprint();
        assert_eq!(fingerprint(), first);
        fs::write(&program, "rebuilt").unwrap();
        assert_ne!(fingerprint(), first);
    }
}
