//! Kubernetes' programs: from conda-forge where micromamba is installed, else from the project's own downloads.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Cache, architecture};
use crate::error::{Error, Result};
use crate::system::command::Run;
use crate::system::files;

const VERSION: &str = "1.34.3";
const PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kubectl"];

pub fn programs(cache: &Cache) -> Result<PathBuf> {
    cache.entry("kubernetes", &[VERSION, &PROGRAMS.join(" ")], |draft| {
        let scratch = draft.join("scratch");
        let path = env::var_os("PATH").unwrap_or_default();
        if env::split_paths(&path).any(|folder| folder.join("micromamba").is_file()) {
            from_conda_forge(&scratch)?;
        } else {
            from_release(&format!("https://dl.k8s.io/release/v{VERSION}/bin/linux/{}", architecture()?), &scratch)?;
        }
        for program in PROGRAMS {
            files::install(&scratch.join("bin").join(program), &draft.join(program))?;
        }
        files::remove(&scratch)
    })
}

fn from_conda_forge(prefix: &Path) -> Result<()> {
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix"]).arg(prefix);
    create.args([format!("kubernetes-server={VERSION}"), format!("kubernetes-client={VERSION}")]).watch().map(drop)
}

fn from_release(base_url: &str, prefix: &Path) -> Result<()> {
    let curl = |url: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--retry", "3", "--progress-bar", url]);
        curl
    };
    for program in PROGRAMS {
        let (url, file) = (format!("{base_url}/{program}"), prefix.join("bin").join(program));
        curl(&url).args(["--create-dirs", "--output"]).arg(&file).watch()?;
        if curl(&format!("{url}.sha256")).capture()? != files::sha256_of(&file)? {
            return Err(Error::Checksum(url));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_must_match_its_checksum() {
        let (site, prefix) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for program in PROGRAMS {
            files::write(&site.path().join(program), program).unwrap();
            files::write(&site.path().join(format!("{program}.sha256")), files::sha256(program)).unwrap();
        }
        let url = format!("file://{}", site.path().display());
        from_release(&url, prefix.path()).unwrap();
        assert_eq!(files::read(&prefix.path().join("bin/kubectl")).unwrap(), "kubectl");

        files::write(&site.path().join("kubectl"), "damaged").unwrap();
        assert!(matches!(from_release(&url, prefix.path()), Err(Error::Checksum(file)) if file.ends_with("/kubectl")));
    }
}
