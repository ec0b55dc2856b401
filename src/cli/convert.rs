//! `quorate convert`: rewrites a file of manifests from KubeadmControlPlane to Quorate.

use super::terminal::{self, print_error};
use super::{CommandError, manifests};
use crate::convert;

#[derive(clap::Args)]
pub struct Options {
    /// The file of manifests, or - for standard input
    #[arg(short = 'f', long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    filename: String,
}

pub fn run(Options { filename }: Options) -> Result<(), CommandError> {
    let text = manifests::read_text(&filename)
        .map_err(|error| CommandError::Manifest(filename.clone(), error))?;
    let (converted, mut notes) =
        convert::file(&text).map_err(|error| CommandError::Convert(filename, error))?;
    if notes.is_empty() {
        print_error("nothing in the file is about a KubeadmControlPlane");
    }
    // What is left to do comes last, where it is seen.
    notes.sort_by_key(|note| note.needs_a_person);
    notes.iter().for_each(print_error);
    Ok(terminal::print(&converted)?)
}
