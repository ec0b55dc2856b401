//! The commands, files, users and NTP settings that a user can add to any host, validated and
//! normalized.

use super::host::{ContentFormat, File, Ntp, SecretKey, User};
use super::non_blank;
use super::settings::{SpecError, require};

// No `Debug`: commands and files can hold passwords.
#[derive(Clone, PartialEq)]
pub struct Extras {
    pub pre_commands: Vec<String>,
    pub post_commands: Vec<String>,
    pub files: Vec<File>,
    pub users: Vec<User>,
    pub ntp: Option<Ntp>,
}

impl Extras {
    /// Normalizes the commands' line endings, and validates the files and users.
    pub fn checked(mut self) -> Result<Self, SpecError> {
        for command in self.pre_commands.iter_mut().chain(&mut self.post_commands) {
            *command = command.replace("\r\n", "\n");
        }
        for (index, file) in self.files.iter_mut().enumerate() {
            file.content_format
                .take_if(|format| *format == ContentFormat::Raw);
            validate_file(file).map_err(|error| error.under(&format!("files[{index}]")))?;
        }
        for (index, user) in self.users.iter().enumerate() {
            validate_user(user).map_err(|error| error.under(&format!("users[{index}]")))?;
        }
        Ok(self)
    }

    /// Returns the Secret keys whose values are needed to render user data.
    pub fn secret_keys(&self) -> impl Iterator<Item = &SecretKey> {
        let files = self
            .files
            .iter()
            .filter_map(|file| file.content_from.as_ref());
        let passwords = self
            .users
            .iter()
            .filter_map(|user| user.passwd_from.as_ref());
        files.chain(passwords).map(|source| &source.secret)
    }
}

fn validate_file(file: &File) -> Result<(), SpecError> {
    require(!file.path.trim().is_empty(), "path", "must not be empty")?;
    let has_one_source = file.content.is_none() || file.content_from.is_none();
    require(has_one_source, "contentFrom", "excludes content")?;
    let is_readable = file.content_format.is_none() || file.encoding.is_none();
    require(is_readable, "contentFormat", "excludes encoding")?;
    let has_valid_mode = non_blank(&file.permissions).is_none_or(is_octal_mode);
    require(
        has_valid_mode,
        "permissions",
        "must be an octal mode such as \"0640\"",
    )
}

fn is_octal_mode(text: &str) -> bool {
    u32::from_str_radix(text, 8).is_ok_and(|mode| mode <= 0o7777)
}

fn validate_user(user: &User) -> Result<(), SpecError> {
    require(!user.name.trim().is_empty(), "name", "must not be empty")?;
    let has_one_source = non_blank(&user.passwd).is_none() || user.passwd_from.is_none();
    require(has_one_source, "passwdFrom", "excludes passwd")
}
