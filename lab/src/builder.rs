//! Builds a part of the hosts' images when the first Machine needs it. The provider cannot build it,
//! because the provider runs on the lab's network, which has no route out. The builder and the provider communicate
//! through files in the state folder.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use crate::cache::{self, BUILT_VERSIONS, Distribution, NODE_VERSIONS};
use crate::error::{Error, Result, WithPath};
use crate::lab::Lab;
use crate::system::files;

/// A link to the finished image for Kubernetes nodes.
pub const IMAGE: &str = "image/node";
/// A folder with an empty file for each part that this lab has ever asked for.
const WANTED: &str = "image/wanted";
/// A folder with the error of each part's last attempt, until the next one starts.
const FAILED: &str = "image/failed";

const POLL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(30);

/// Something that not every lab needs.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// A version of Kubernetes in the image for nodes.
    Kubernetes(&'a str),
    Distribution(Distribution),
}

impl Part<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Kubernetes(version) => version,
            Self::Distribution(distribution) => distribution.suite(),
        }
    }

    /// Returns the folder that the part is in once it is built.
    pub fn folder(self, lab: &Lab) -> PathBuf {
        match self {
            Self::Kubernetes(_) => lab.path(IMAGE).join(self.name()),
            Self::Distribution(_) => lab.path("image").join(self.name()),
        }
    }

    /// Records that the lab needs this part.
    pub fn want(self, lab: &Lab) -> Result<()> {
        files::write(&lab.path(WANTED).join(self.name()), "")
    }

    fn is_wanted(self, lab: &Lab) -> bool {
        lab.path(WANTED).join(self.name()).exists()
    }

    /// Returns whether the part is ready, and asks the builder for it if it is not.
    pub fn request(self, lab: &Lab) -> Result<bool> {
        if self.folder(lab).exists() {
            return Ok(true);
        }
        self.want(lab)?;
        let failed = lab.path(FAILED).join(self.name());
        match files::if_present(fs::read_to_string(&failed)).at(&failed)? {
            Some(message) => Err(Error::HostImage(message)),
            None => Ok(false),
        }
    }

    fn build(self, lab: &Lab) -> Result<()> {
        match self {
            Self::Kubernetes(_) => build(lab),
            Self::Distribution(distribution) => {
                files::link(&cache::distribution(distribution)?, &self.folder(lab))
            }
        }
    }
}

fn all_parts() -> impl Iterator<Item = Part<'static>> {
    let versions = NODE_VERSIONS.into_iter().chain(BUILT_VERSIONS);
    versions
        .map(Part::Kubernetes)
        .chain([Part::Distribution(Distribution::Debian12)])
}

/// Makes the builder go to the cache again, where a changed recipe has a new entry.
pub fn reset(lab: &Lab) -> Result<()> {
    files::remove(&lab.path(IMAGE))?;
    files::remove(&Part::Distribution(Distribution::Debian12).folder(lab))?;
    files::remove(&lab.path(FAILED))
}

/// Builds the image for nodes, with every version that the lab has asked for.
pub fn build(lab: &Lab) -> Result<()> {
    let built: Vec<_> = BUILT_VERSIONS
        .into_iter()
        .filter(|version| Part::Kubernetes(version).is_wanted(lab))
        .map(String::from)
        .collect();
    files::link(&cache::node_image(&built)?, &lab.path(IMAGE))
}

/// Builds each part that is wanted and missing. Returns only on failure.
pub fn run(lab: &Lab) -> Result<()> {
    loop {
        thread::sleep(POLL);
        for part in all_parts() {
            if !part.is_wanted(lab) || part.folder(lab).exists() {
                continue;
            }
            let failed = lab.path(FAILED).join(part.name());
            files::remove(&failed)?;
            if let Err(error) = part.build(lab) {
                eprintln!("lab: {error}");
                files::write(&failed, error.to_string())?;
                thread::sleep(RETRY);
            }
        }
    }
}
