//! Downloads and builds, kept under the user's cache folder and shared by all labs and checkouts.

mod go;
mod image;
mod kubernetes;
mod node;
mod previous_release;
mod real_provider;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs, panic, thread};

use crate::error::{Error, Result, WithPath};
use crate::settings::CapiVersion;
use crate::system::command::Run;
use crate::system::files;
pub use image::{Distribution, Image};
pub use kubernetes::VERSION as MANAGEMENT_VERSION;
pub use node::{BUILT_VERSIONS, VERSIONS as NODE_VERSIONS};
pub use real_provider::{BARE_METAL_HOST_CRD, moto, real_provider};

/// The folders in the cache that every lab needs. Each path changes whenever its recipe does.
pub struct Artifacts {
    pub kubernetes: PathBuf,
    pub capi: PathBuf,
    /// The etcd of the management cluster and of `run`.
    pub etcd: PathBuf,
    pub releases: PathBuf,
    pub image: Image,
}

impl Artifacts {
    pub fn ensure(capi: CapiVersion) -> Result<Self> {
        let cache = Cache::of_user()?;
        thread::scope(|scope| {
            // Installing packages mostly waits for the network and the disk, while Go keeps the cores busy.
            let base = scope.spawn(|| image::base(&cache, Distribution::default()));
            let kubernetes = kubernetes::programs(&cache)?;
            let capi = go::capi(&cache, capi, &kubernetes.join("kubectl"))?;
            let etcd = go::etcd(&cache, go::DEFAULT_ETCD)?;
            let releases = go::etcd_releases(&cache)?;
            let layer = image::layer(&cache, &releases)?;
            let base = base
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))?;
            Ok(Self {
                kubernetes,
                capi,
                etcd,
                releases,
                image: Image { base, layer },
            })
        })
    }

    /// Returns the programs that `run` puts on PATH, besides clusterctl, Quorate and the lab itself.
    pub fn programs(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        [
            ("kubectl", &self.kubernetes),
            ("kube-apiserver", &self.kubernetes),
            ("etcd", &self.etcd),
            ("etcdctl", &self.etcd),
            ("etcdutl", &self.etcd),
        ]
        .into_iter()
        .map(|(name, folder)| (name, folder.join(name)))
    }
}

/// Returns the image for Kubernetes nodes. It is not among the `Artifacts`, so that a lab without nodes does not pay
/// for it. `built` are those of `BUILT_VERSIONS` that it should have.
pub fn node_image(built: &[String]) -> Result<PathBuf> {
    node::image(&Cache::of_user()?, built)
}

/// Returns a folder with a distribution's own layers: `base`, and the `packages` of a node.
pub fn distribution(distribution: Distribution) -> Result<PathBuf> {
    let cache = Cache::of_user()?;
    let layers = [
        ("base", image::base(&cache, distribution)?),
        ("packages", node::packages(&cache, distribution)?),
    ];
    cache.entry(distribution.suite(), &[&format!("{layers:?}")], |draft| {
        layers
            .iter()
            .try_for_each(|(name, layer)| files::link(layer, &draft.join(name)))
    })
}

/// Returns the folder with the binary and the `config` of Quorate's previous release.
pub fn previous_release() -> Result<PathBuf> {
    previous_release::build(&Cache::of_user()?)
}

/// Returns the path of kube-scheduler. It comes with the nodes' programs, which only a full lab fetches.
pub fn scheduler() -> Result<PathBuf> {
    Ok(kubernetes::node_programs(&Cache::of_user()?, MANAGEMENT_VERSION)?.join("kube-scheduler"))
}

/// Returns each version of etcd, and the folder of its programs.
pub fn etcd_builds() -> Result<Vec<(String, PathBuf)>> {
    go::etcd_builds(&Cache::of_user()?)
}

/// Returns Konnectivity's version, and the folder of `server` and `agent`. Only a full lab builds them.
pub fn konnectivity() -> Result<(String, PathBuf)> {
    go::konnectivity(&Cache::of_user()?)
}

/// Returns the path of metrics-server, which only a lab with a pool builds.
pub fn metrics_server() -> Result<PathBuf> {
    Ok(go::metrics_server(&Cache::of_user()?)?.join("metrics-server"))
}

/// Returns the path of SeaweedFS's program `weed`, from conda-forge. It is linked statically, so the rest of its
/// environment is dropped.
pub fn seaweedfs() -> Result<PathBuf> {
    const PACKAGE: &str = "seaweedfs=4.18";
    let folder = Cache::of_user()?.entry("seaweedfs", &[PACKAGE], |draft| {
        let environment = draft.join("environment");
        let mut micromamba = Command::new("micromamba");
        micromamba.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel=conda-forge",
            PACKAGE,
        ]);
        micromamba
            .arg("--prefix")
            .arg(&environment)
            .capture()
            .map_err(|error| match error {
                Error::Spawn { .. } => Error::NoMicromamba,
                other => other,
            })?;
        files::install(&environment.join("bin/weed"), &draft.join("weed"))?;
        files::remove(&environment)
    })?;
    Ok(folder.join("weed"))
}

struct Cache {
    root: PathBuf,
}

impl Cache {
    fn of_user() -> Result<Self> {
        let folder = match env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
            Some(chosen) if chosen.is_absolute() => chosen,
            _ => env::home_dir().ok_or(Error::NoCacheFolder)?.join(".cache"),
        };
        Ok(Self {
            root: folder.join("quorate-lab"),
        })
    }

    /// Returns the folder for this recipe, which `make` fills if it is new. The folder appears whole or not at all.
    fn entry(
        &self,
        name: &str,
        recipe: &[&str],
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.root.join(format!(
            "{name}-{}",
            &files::sha256(recipe.join("\0"))[..12]
        ));
        let _lock = files::lock(&self.root.join("locks").join(name))?;
        if !folder.exists() {
            eprintln!(
                "lab: making {name} (once; it goes to {})",
                self.root.display()
            );
            let start = Instant::now();
            let draft = self.root.join(format!("{name}.draft"));
            files::remove(&draft)?;
            files::make_dir(&draft)?;
            make(&draft)?;
            fs::rename(&draft, &folder).at(&folder)?;
            eprintln!("lab: made {name} in {} s", start.elapsed().as_secs());
        }
        Ok(folder)
    }
}

/// Returns this machine's architecture as Go, Kubernetes and etcd spell it.
pub fn architecture() -> Result<&'static str> {
    match env::consts::ARCH {
        "x86_64" => Ok("amd64"),
        "aarch64" => Ok("arm64"),
        other => Err(Error::UnsupportedArchitecture(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_made_once_per_recipe_and_never_from_a_failed_attempt() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache {
            root: root.path().to_owned(),
        };
        let failed = cache.entry("tool", &["1"], |draft| {
            files::write(&draft.join("half"), "").and(Err(Error::NoBinary))
        });
        assert!(failed.is_err());

        let first = cache
            .entry("tool", &["1"], |draft| {
                files::write(&draft.join("whole"), "")
            })
            .unwrap();
        assert_eq!(files::list(&first).unwrap(), [first.join("whole")]);
        assert_eq!(
            cache
                .entry("tool", &["1"], |_| panic!("made twice"))
                .unwrap(),
            first
        );
        assert_ne!(cache.entry("tool", &["2"], |_| Ok(())).unwrap(), first);
    }
}
