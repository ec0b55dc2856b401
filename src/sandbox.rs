//! A place in which tests run a host's scripts unchanged. It has its own /etc, /opt and /var/lib.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

const ENTER: &str = r#"
for folder in alternatives ssl; do mkdir -p "$0/etc/$folder" && mount --bind /etc/$folder "$0/etc/$folder"; done
for folder in etc opt var/lib; do mkdir -p "$0/$folder" && mount --rbind "$0/$folder" /$folder; done
PATH=/opt/stubs:$PATH BASH_ENV=/opt/functions exec bash "$@""#;

pub struct Sandbox(TempDir);

impl Sandbox {
    /// `functions` take the place of programs in every script.
    pub fn new(functions: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        sandbox.write("/opt/functions", functions);
        sandbox
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path.trim_start_matches('/'))
    }

    /// Writes a file, which can be run too.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// Runs a script in a process group of its own.
    pub fn run(&self, arguments: &[&str]) -> Output {
        Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-ec", ENTER])
            .arg(self.0.path())
            .args(arguments)
            .process_group(0)
            .output()
            .unwrap()
    }
}
