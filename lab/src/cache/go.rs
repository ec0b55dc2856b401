//! Cluster API, etcd, CoreDNS, Konnectivity, metrics-server and current Kubernetes, built from the Go modules pinned in `lab/tools`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Cache, architecture};
use crate::error::{Error, Result, WithPath};
use crate::lab::checkout;
use crate::settings::CapiVersion;
use crate::system::command::Run;
use crate::system::files;

const CAPI_MODULE: &str = "sigs.k8s.io/cluster-api";
const ETCD_MODULE: &str = "go.etcd.io/etcd/server/v3";
const KONNECTIVITY_MODULE: &str = "sigs.k8s.io/apiserver-network-proxy";
const KUBERNETES_MODULE: &str = "k8s.io/kubernetes";
pub const ETCD_TOOLS: [&str; 3] = ["etcd-3.5", "etcd-3.6", "etcd-3.7"];
pub const DEFAULT_ETCD: &str = "etcd-3.6";
pub(super) const BUILD: &str = "build -trimpath -buildvcs=false";
pub(super) const STRIP: &str = "-s -w";

/// One folder of `lab/tools`. Its `go.mod` is the only place that names a version.
pub(super) struct Tool {
    pub(super) folder: PathBuf,
    pub(super) go_mod: String,
}

impl Tool {
    pub(super) fn named(name: &str) -> Result<Self> {
        let folder = checkout().join("lab/tools").join(name);
        Ok(Self {
            go_mod: files::read(&folder.join("go.mod"))?,
            folder,
        })
    }

    fn go(&self) -> Command {
        let mut go = Command::new("go");
        go.current_dir(&self.folder).envs([
            ("CGO_ENABLED", "0"),
            ("GOTOOLCHAIN", "auto"),
            ("GOWORK", "off"),
        ]);
        go
    }

    pub(super) fn build(&self, package: &str, ldflags: &str, into: &Path) -> Result<()> {
        self.build_with(&[], package, ldflags, into)
    }

    fn build_with(&self, flags: &[&str], package: &str, ldflags: &str, into: &Path) -> Result<()> {
        self.go()
            .args(BUILD.split(' '))
            .args(flags)
            .args(["-ldflags", ldflags, "-o"])
            .arg(into)
            .arg(package)
            .capture_showing_stderr()
            .map(drop)
    }

    /// Returns the module's pinned version. It reads `go.mod` itself, because `go list` may want the network, which a
    /// command under `run` lacks.
    fn version(&self, module: &str) -> Result<String> {
        for line in self.go_mod.lines() {
            let mut words = line.split_whitespace();
            if words.next() == Some(module)
                && let Some(version) = words.next()
            {
                return Ok(version.to_owned());
            }
        }
        Err(Error::NotPinned(module.to_owned()))
    }

    pub(super) fn module_property(&self, module: &str, template: &str) -> Result<String> {
        self.go()
            .args(["list", "-m", "-f", template, module])
            .capture_showing_stderr()
    }
}

/// Returns a folder with `clusterctl`, and with each manager as `NAME` with its manifests as `NAME.yaml`.
pub fn capi(cache: &Cache, release: CapiVersion, kubectl: &Path) -> Result<PathBuf> {
    let entry = match release {
        CapiVersion::V1_13 => "cluster-api",
        CapiVersion::V1_14 => "cluster-api-1.14",
    };
    let tool = match release {
        CapiVersion::V1_13 => Tool::named("capi")?,
        CapiVersion::V1_14 => Tool::named("capi-1.14")?,
    };
    let core_package = match release {
        CapiVersion::V1_13 => "",
        CapiVersion::V1_14 => "core",
    };
    // Each manager's name, and its package within the module.
    let managers = [
        ("cluster-api", core_package),
        ("kubeadm-bootstrap", "bootstrap/kubeadm"),
        ("kubeadm-control-plane", "controlplane/kubeadm"),
    ];
    cache.entry(entry, &[&tool.go_mod, BUILD, STRIP], |draft| {
        let ldflags = version_ldflags(
            &[&format!("{CAPI_MODULE}/version")],
            &tool.version(CAPI_MODULE)?,
        );
        // The programs are built one at a time, because two of the packages would give their programs the same name.
        for (name, package) in managers
            .into_iter()
            .chain([("clusterctl", "cmd/clusterctl")])
        {
            tool.build(
                format!("{CAPI_MODULE}/{package}").trim_end_matches('/'),
                &ldflags,
                &draft.join(name),
            )?;
        }
        let module = PathBuf::from(tool.module_property(CAPI_MODULE, "{{.Dir}}")?);
        for (name, package) in managers {
            let manifests = module.join(package).join("config/default");
            let components = Command::new(kubectl)
                .arg("kustomize")
                .arg(manifests)
                .capture()?;
            files::write(&draft.join(format!("{name}.yaml")), components)?;
        }
        Ok(())
    })
}

/// Returns the linker flags for Cluster API or Kubernetes, which learn their own version only from the linker.
/// `packages` hold the variables to set.
fn version_ldflags(packages: &[&str], version: &str) -> String {
    let mut flags = STRIP.to_owned();
    for package in packages {
        let numbers = version.trim_start_matches('v').split('.');
        for (name, number) in ["gitMajor", "gitMinor"].into_iter().zip(numbers) {
            flags += &format!(" -X {package}.{name}={number}");
        }
        flags += &format!(" -X {package}.gitVersion={version}");
    }
    flags
}

/// Returns a folder with the seven programs of a release of Kubernetes.
pub fn kubernetes(cache: &Cache, version: &str) -> Result<PathBuf> {
    // The linker would strip the debugging information anyway, and this build is the longest by far.
    const NO_DWARF: &str = "-gcflags=all=-dwarf=false";
    let tool = kubernetes_tool(version)?;
    let packages = [
        "k8s.io/component-base/version",
        "k8s.io/client-go/pkg/version",
    ];
    let ldflags = version_ldflags(&packages, &tool.version(KUBERNETES_MODULE)?);
    let recipe = [&tool.go_mod, BUILD, NO_DWARF, &ldflags];
    cache.entry(&format!("kubernetes-{version}"), &recipe, |draft| {
        tool.build_with(&[NO_DWARF], "tool", &ldflags, draft)
    })
}

fn kubernetes_tool(version: &str) -> Result<Tool> {
    let minor: Vec<_> = version.trim_start_matches('v').split('.').take(2).collect();
    Tool::named(&format!("kubernetes-{}", minor.join(".")))
}

/// Returns a folder with `etcd`, `etcdctl` and `etcdutl` of one minor release.
pub fn etcd(cache: &Cache, name: &str) -> Result<PathBuf> {
    let tool = Tool::named(name)?;
    cache.entry(name, &[&tool.go_mod, BUILD, STRIP], |draft| {
        tool.build("tool", STRIP, draft)?;
        fs::rename(draft.join("server"), draft.join("etcd")).at(draft)
    })
}

pub fn etcd_builds(cache: &Cache) -> Result<Vec<(String, PathBuf)>> {
    ETCD_TOOLS
        .iter()
        .map(|name| Ok((Tool::named(name)?.version(ETCD_MODULE)?, etcd(cache, name)?)))
        .collect()
}

pub fn konnectivity(cache: &Cache) -> Result<(String, PathBuf)> {
    let tool = Tool::named("konnectivity")?;
    let build = cache.entry("konnectivity", &[&tool.go_mod, BUILD, STRIP], |draft| {
        tool.build("tool", STRIP, draft)
    })?;
    Ok((tool.version(KONNECTIVITY_MODULE)?, build))
}

pub fn metrics_server(cache: &Cache) -> Result<PathBuf> {
    let tool = Tool::named("metrics-server")?;
    cache.entry("metrics-server", &[&tool.go_mod, BUILD, STRIP], |draft| {
        tool.build("tool", STRIP, draft)
    })
}

/// Returns a folder with `coredns`, built with few plugins.
pub fn coredns(cache: &Cache) -> Result<PathBuf> {
    let tool = Tool::named("coredns")?;
    let source = files::read(&tool.folder.join("main.go"))?;
    cache.entry("coredns", &[&tool.go_mod, &source, BUILD, STRIP], |draft| {
        tool.build("tool", STRIP, draft)
    })
}

/// Returns a folder of archives and checksums in the layout of etcd's own release downloads.
pub fn etcd_releases(cache: &Cache) -> Result<PathBuf> {
    let builds = ETCD_TOOLS
        .iter()
        .map(|name| etcd(cache, name))
        .collect::<Result<Vec<_>>>()?;
    cache.entry("etcd-releases", &[&format!("{builds:?}")], |draft| {
        for (name, build) in ETCD_TOOLS.iter().zip(&builds) {
            let version = Tool::named(name)?.version(ETCD_MODULE)?;
            let top_folder = format!("etcd-{version}-linux-{}", architecture()?);
            let folder = draft.join(version);
            let archive = folder.join(format!("{top_folder}.tar.gz"));
            files::make_dir(&folder)?;
            let mut tar = Command::new("tar");
            tar.args([
                "--create",
                "--gzip",
                "--sort=name",
                &format!(r"--transform=s,^\.,{top_folder},"),
                "--file",
            ]);
            tar.arg(&archive)
                .arg("--directory")
                .arg(build)
                .arg(".")
                .capture()?;
            files::write(
                &folder.join("SHA256SUMS"),
                format!("{}  {top_folder}.tar.gz\n", files::sha256_of(&archive)?),
            )?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::node::BUILT_VERSIONS;

    #[test]
    fn each_built_version_of_kubernetes_is_the_one_that_its_module_pins() {
        for version in BUILT_VERSIONS {
            let tool = kubernetes_tool(version).unwrap();
            assert_eq!(tool.version(KUBERNETES_MODULE).unwrap(), version);
        }
    }

    #[test]
    fn the_version_is_stamped_whole_and_in_parts() {
        let flags = version_ldflags(&["package"], "v1.13.6").replace("package.", "");
        assert_eq!(
            flags,
            "-s -w -X gitMajor=1 -X gitMinor=13 -X gitVersion=v1.13.6"
        );
    }
}
