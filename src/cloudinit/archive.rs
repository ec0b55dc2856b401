//! Quorate's own files for a host, in one archive. Compressed together, they take half the room
//! that they would as entries of `write_files`.

use super::STATE;
use super::document::{WriteFile, gzip};

/// A file of `bootstrap/` that is compiled into the program.
#[derive(Clone, Copy)]
pub struct Embedded {
    pub path: &'static str,
    pub mode: u32,
    pub content: &'static str,
}

impl Embedded {
    pub fn code(self) -> String {
        without_comments(self.content)
    }
}

/// Drops a file's comments, since providers limit the size of user data.
pub fn without_comments(text: &str) -> String {
    text.split_inclusive('\n')
        .filter(|line| !line.trim_start().starts_with("# "))
        .collect()
}

pub struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    /// Adds a file. `path` is absolute, and one of Quorate's own.
    pub fn add(&mut self, path: &str, mode: u32, content: &str) {
        let mut header = tar::Header::new_gnu();
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(content.len() as u64);
        self.0
            .append_data(
                &mut header,
                path.trim_start_matches('/'),
                content.as_bytes(),
            )
            .expect("writing to memory succeeds");
    }

    /// Adds a file to Quorate's state, for root alone.
    pub fn add_state(&mut self, name: &str, content: &str) {
        self.add(&format!("{STATE}/{name}"), 0o600, content);
    }

    pub fn embed(&mut self, files: impl IntoIterator<Item = Embedded>) {
        for file in files {
            self.add(file.path, file.mode, &file.code());
        }
    }

    /// Returns the entry of `write_files`, and the command that unpacks it. The command leaves a file
    /// that the user has written in its place, and may be repeated once the archive is gone.
    pub fn finish(self) -> (WriteFile, String) {
        let path = format!("{STATE}/files.tar.gz");
        let tar = self.0.into_inner().expect("writing to memory succeeds");
        let command = format!("test ! -e {path} || tar -xzmf {path} --skip-old-files -C /");
        (
            WriteFile::encoded(path, "0600", &gzip(&tar), false),
            command,
        )
    }
}
