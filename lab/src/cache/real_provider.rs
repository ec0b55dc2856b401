//! The real infrastructure providers and the simulators of their platforms, as `lab/tools` pins them.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::go::{BUILD, STRIP, Tool};
use super::{Artifacts, Cache};
use crate::error::Result;
use crate::lab::checkout;
use crate::settings::RealProvider;
use crate::system::command::Run;
use crate::system::files;

/// The file in Metal3's folder that has the CRD of the bare-metal operator.
pub const BARE_METAL_HOST_CRD: &str = "bare-metal-host.yaml";
const METAL3_MODULE: &str = "github.com/metal3-io/cluster-api-provider-metal3";

/// Returns a folder with each of the provider's managers as `NAME`, and its manifests as `NAME.yaml`.
pub fn real_provider(provider: RealProvider, artifacts: &Artifacts) -> Result<PathBuf> {
    // Each manager's name and module, and the lab's own programs in the same folder of `lab/tools`.
    let (name, managers, own): (_, &[_], &[&str]) = match provider {
        RealProvider::Aws => (
            "aws",
            &[("aws", "sigs.k8s.io/cluster-api-provider-aws/v2")],
            &[],
        ),
        RealProvider::Metal3 => (
            "metal3",
            &[
                ("metal3", METAL3_MODULE),
                ("metal3-ipam", "github.com/metal3-io/ip-address-manager"),
            ],
            &[],
        ),
        RealProvider::Vsphere => (
            "vsphere",
            &[("vsphere", "sigs.k8s.io/cluster-api-provider-vsphere")],
            &["vcenter", "virtual-ip"],
        ),
    };
    let tool = Tool::named(name)?;
    let mut sources = tool.go_mod.clone();
    for program in own {
        sources += &files::read(&tool.folder.join(program).join("main.go"))?;
    }
    Cache::of_user()?.entry(name, &[&sources, BUILD, STRIP], |draft| {
        let folder_of = |module| tool.module_property(module, "{{.Dir}}").map(PathBuf::from);
        for (manager, module) in managers {
            tool.build(module, STRIP, &draft.join(manager))?;
            let components = Command::new(artifacts.kubernetes.join("kubectl"))
                .arg("kustomize")
                .arg(folder_of(module)?.join("config/default"))
                .capture()?;
            files::write(&draft.join(format!("{manager}.yaml")), components)?;
        }
        for program in own {
            tool.build(&format!("./{program}"), STRIP, &draft.join(program))?;
        }
        if provider == RealProvider::Metal3 {
            let crd = Path::new("examples/metal3crds/metal3.io_baremetalhosts.yaml");
            let crd = files::read(&folder_of(METAL3_MODULE)?.join(crd))?;
            files::write(&draft.join(BARE_METAL_HOST_CRD), crd)?;
        }
        Ok(())
    })
}

/// Returns the interpreter of a Python environment that has moto.
pub fn moto() -> Result<PathBuf> {
    let requirements = checkout().join("lab/tools/aws/requirements.txt");
    let folder = Cache::of_user()?.entry("moto", &[&files::read(&requirements)?], |draft| {
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(draft)
            .capture()?;
        Command::new(draft.join("bin/python"))
            .args(["-m", "pip", "install", "--no-compile", "--requirement"])
            .arg(&requirements)
            .capture()
            .map(drop)
    })?;
    Ok(folder.join("bin/python"))
}
