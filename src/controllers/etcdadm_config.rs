//! Turns an EtcdadmConfig into bootstrap data, once.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::driver::{self, Conclusion, Context, Controller, Reconciled};
use super::{Error, Next, UNWATCHED, secret_values};
use crate::api::capi::{self, Machine};
use crate::api::condition::{Cause, Condition, Conditions, Severity};
use crate::api::etcdadm_config::{EtcdadmConfig, EtcdadmConfigStatus, Initialization};
use crate::api::reason::Reason;
use crate::api::settings::{Settings, SpecError};
use crate::api::{names, version};
use crate::cloudinit;
use crate::engine::action::required;
use crate::members::machines::mailbox;
use crate::objects::{self, Namespace};
use crate::pki::MailboxCredentials;

/// Returns the checked form of a config's spec.
pub fn settings(config: &EtcdadmConfig) -> Result<Settings, SpecError> {
    let fallback = config
        .annotations()
        .get(names::ETCD_VERSION_ANNOTATION)
        .map_or(version::DEFAULT, String::as_str);
    Settings::new(&config.spec, fallback)
}

pub async fn reconcile(namespace: &Namespace, name: &str) -> Result<Next, Error> {
    driver::reconcile(Pass, namespace, name, Timestamp::now()).await
}

impl Reconciled for EtcdadmConfig {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &["Ready"];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    fn is_ignored(&self) -> bool {
        capi::is_deleting(self)
    }
}

struct Pass;

impl Controller for Pass {
    type Object = EtcdadmConfig;

    async fn reconcile(
        &mut self,
        context: Context<'_, EtcdadmConfig>,
    ) -> Result<Conclusion<EtcdadmConfig>, Error> {
        let Context {
            namespace,
            object: config,
            ..
        } = context;
        // A host has booted from the data, or soon will. If the Secret is lost, a new one would be
        // of no use to that host.
        let was_ready = config
            .status
            .as_ref()
            .is_some_and(|status| status.ready == Some(true));
        if was_ready || adopt_data_secret(namespace, config).await? {
            return Ok(Conclusion::new(status(config, None), None));
        }
        let settings = match settings_to_render(config) {
            Ok(settings) => settings,
            Err(cause) => return Ok(Conclusion::new(status(config, Some(cause)), None)),
        };
        match create_secrets(namespace, config, &settings).await {
            Ok(()) => Ok(Conclusion::new(status(config, None), None)),
            Err(error) if error.is_routine() => Err(error),
            Err(error) => {
                let reason = Reason::DataSecretGenerationFailed;
                let cause = Cause::new(Severity::Warning, reason, error);
                Ok(Conclusion::new(
                    status(config, Some(cause)),
                    Some(UNWATCHED),
                ))
            }
        }
    }
}

/// Returns whether the Secret with the bootstrap data exists. If a restore has dropped the Secret's
/// owner, the config owns the Secret again.
async fn adopt_data_secret(namespace: &Namespace, config: &EtcdadmConfig) -> Result<bool, Error> {
    let secrets = namespace.objects::<Secret>();
    let Some(secret) = secrets.get(&config.name_any()).await? else {
        return Ok(false);
    };
    if secret.owner_references().is_empty() {
        let patch = json!({"metadata": {"ownerReferences": [objects::reference(config, true)]}});
        secrets.patch(&secret, patch).await?;
    }
    Ok(true)
}

/// Returns the settings for the bootstrap data, or why the data cannot be rendered yet.
fn settings_to_render(config: &EtcdadmConfig) -> Result<Settings, Cause> {
    if capi::owner(config, "Machine").is_none() {
        let message = "Waiting for a Machine to own this EtcdadmConfig.";
        return Err(Cause::new(
            Severity::Info,
            Reason::WaitingForMachine,
            message,
        ));
    }
    if !config.labels().contains_key(names::ETCD_CLUSTER_LABEL) {
        let message = format!(
            "Only an EtcdadmCluster can enrol a host, and label {} names none.",
            names::ETCD_CLUSTER_LABEL
        );
        return Err(Cause::new(
            Severity::Error,
            Reason::NoEtcdadmCluster,
            message,
        ));
    }
    settings(config)
        .map_err(|error| Cause::new(Severity::Error, Reason::InvalidSpec, error.under("spec")))
}

/// Creates the mailbox and the bootstrap data.
/// The data is written last, so that the rest is there for any host that boots.
async fn create_secrets(
    namespace: &Namespace,
    config: &EtcdadmConfig,
    settings: &Settings,
) -> Result<(), Error> {
    let secrets = namespace.objects::<Secret>();
    let name = config.name_any();
    let values = secret_values(namespace, &settings.extras).await?;
    let stored = secrets
        .get(&names::mailbox_secret(&name))
        .await?
        .as_ref()
        .map(mailbox::from_secret);
    let has_mailbox_secret = stored.is_some();
    let mailbox = match stored {
        Some(mailbox) => mailbox,
        None => MailboxCredentials::generate(Timestamp::now())?,
    };
    let machine = namespace
        .objects::<Machine>()
        .get(required(capi::owner(config, "Machine"), "its Machine")?)
        .await?;
    let infrastructure = machine
        .map(|machine| machine.spec.infrastructure_ref.kind)
        .unwrap_or_default();
    let data = cloudinit::render(settings, &values, &mailbox, &infrastructure)?;

    if config
        .annotations()
        .contains_key(names::AWAITING_MACHINE_ANNOTATION)
    {
        let patch =
            json!({"metadata": {"annotations": {names::AWAITING_MACHINE_ANNOTATION: null}}});
        namespace.objects().patch(config, patch).await?;
    }
    let mut labels = config.labels().clone();
    let owner = objects::reference(config, true);
    if !has_mailbox_secret {
        secrets
            .create(&mailbox::to_secret(
                &mailbox,
                &name,
                labels.clone(),
                owner.clone(),
            ))
            .await?;
    }
    // The EtcdadmCluster lists the Secrets with this label on every pass, and has no use for this
    // one.
    labels.remove(names::ETCD_CLUSTER_LABEL);
    Ok(secrets
        .create(&objects::secret(
            name,
            labels,
            owner,
            &[("value", &data), ("format", "cloud-config")],
        ))
        .await?)
}

/// Returns the new status. `not_ready` says why there is no bootstrap data, if there is none.
fn status(config: &EtcdadmConfig, not_ready: Option<Cause>) -> EtcdadmConfigStatus {
    let mut status = config.status.clone().unwrap_or_default();
    if not_ready.is_none() {
        status.ready = Some(true);
        status.initialization = Some(Initialization {
            data_secret_created: Some(true),
        });
        status.data_secret_name = Some(config.name_any());
    }
    let mut conditions = Conditions::new(&mut status.conditions, Timestamp::now());
    conditions.set_paused(false);
    conditions.set("Ready", not_ready.clone());
    conditions.set("DataSecretAvailable", not_ready);
    status
}
