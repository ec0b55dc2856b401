//! A control-plane host's user data, as the few lines that its model reads.

use quorate::api::extras::Extras;
use quorate::cloudinit::control_plane::{Etcd, NewHost};
use quorate::cloudinit::renderer::Renderer;
use quorate::cloudinit::{RenderError, SecretValues};
use serde_json::json;

use crate::model::clients::follower_settings;

/// The line after which the user data has what an API server needs for an etcd on other hosts.
pub const ETCD_CLIENT_SECTION: &str = "\nfor etcd:\n";

pub struct FakeRenderer;

impl Renderer for FakeRenderer {
    fn check(&self, _: &Extras, _: &SecretValues) -> Result<(), RenderError> {
        Ok(())
    }

    fn control_plane(&self, new: &NewHost, _: &SecretValues) -> Result<String, RenderError> {
        let host = &new.host;
        let api_server = &host.config.cluster.api_server.component;
        let flags = api_server.extra_args.iter().map(|flag| &flag.name);
        let words: Vec<_> = flags.chain(&host.settings.extras.pre_commands).collect();
        let etcd = match &host.etcd {
            Etcd::Stacked(settings) => format!(
                "\netcd={}\nquota={}\n",
                settings.version,
                settings.quota_bytes()
            ),
            Etcd::Elsewhere {
                ca,
                client,
                follower,
            } => {
                let follower = follower_settings(follower.as_deref().unwrap_or_default());
                format!("{ETCD_CLIENT_SECTION}{follower}{ca}{}", client.certificate)
            }
        };
        Ok(format!(
            "{}\nminor={}\njoins={}\n{words:?}{etcd}",
            json!({
                "ca.crt": host.ca.certificate,
                "ca-signer.crt": host.signer.as_ref().map(|signer| &signer.certificate),
                "sa.pub": host.service_account.certificate,
                "sa.key": host.service_account.key,
            }),
            host.config.version.minor,
            new.joins
        ))
    }
}
