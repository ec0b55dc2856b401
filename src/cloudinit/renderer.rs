//! What turns a control-plane host's settings into user data. It writes cloud-config, unless the process has installed
//! another renderer.
//!
//! The simulation installs one, because compressing the files would take most of its time.

use std::sync::OnceLock;

use serde_json::json;

use super::control_plane::{self, NewHost};
use super::{OwnFiles, RenderError, SecretValues, assemble};
use crate::api::extras::Extras;

static RENDERER: OnceLock<&'static dyn Renderer> = OnceLock::new();

pub trait Renderer: Send + Sync {
    /// Fails if no host could be given these files, users and commands.
    fn check(&self, extras: &Extras, secrets: &SecretValues) -> Result<(), RenderError>;

    fn control_plane(&self, host: &NewHost, secrets: &SecretValues) -> Result<String, RenderError>;
}

/// Makes `renderer` that of the whole process. Returns false if one has been installed or used already.
pub fn install(renderer: &'static dyn Renderer) -> bool {
    RENDERER.set(renderer).is_ok()
}

pub(super) fn current() -> &'static dyn Renderer {
    *RENDERER.get_or_init(|| &CloudConfigRenderer)
}

struct CloudConfigRenderer;

impl Renderer for CloudConfigRenderer {
    fn check(&self, extras: &Extras, secrets: &SecretValues) -> Result<(), RenderError> {
        assemble(OwnFiles::none(), extras, secrets, &json!({}), "").map(drop)
    }

    fn control_plane(&self, host: &NewHost, secrets: &SecretValues) -> Result<String, RenderError> {
        control_plane::cloud_config(host, secrets)
    }
}
