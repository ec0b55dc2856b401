//! Replaces the cluster's CA, the front proxy's CA and the service accounts' key, for either kind of control plane. No I/O.
//!
//! Each step changes the three Secrets, and waits until the control plane has them and all that depends on it has followed.
//! The API servers keep their own certificates from the old CA until after the hold, so that old and new kubeconfigs both work
//! during it. They drop the old CA in a step of its own, since no client may lose it while any API server still needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::followers::Followers;
use crate::api::condition::{Cause, Severity};
use crate::api::control_plane::kubeadm::NamedValue;
use crate::api::names::ClusterSecret::{self, FrontProxyCa, KubernetesCa, ServiceAccountKeys};
use crate::api::policy::KubernetesAuthorities;
use crate::api::reason::Reason;
use crate::engine::action::{NewCa, required};
use crate::engine::record::{self, RecordError};
use crate::engine::rotation::{KEY, NEXT_KEY, is_the_users, secret_value};
use crate::engine::{Action, NotObserved, Operation, Secrets, Stage};
use crate::fingerprint::fingerprint;
use crate::objects::{self, Handle};
use crate::pki::{self, Authority, Pair};
use crate::workload::addons::Addon;

const FORMAT: u64 = 1;
/// The key of the cluster CA's Secret that says when a rotation last dropped a CA.
const DROPPED_KEY: &str = "dropped";
/// The Secrets in the order in which a step writes them. The last one says which step is in force.
const SECRETS: [ClusterSecret; 3] = [FrontProxyCa, ServiceAccountKeys, KubernetesCa];
const KEY_FLAGS: [&str; 6] = [
    "client-ca-file",
    "requestheader-client-ca-file",
    "root-ca-file",
    "service-account-key-file",
    "service-account-private-key-file",
    "service-account-signing-key-file",
];
/// No watch tells of the workload cluster.
const POLL_PERIOD: SignedDuration = SignedDuration::from_secs(3);
const SHARED_ROLLOUT_WAIT: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    /// Both are trusted, and the old keys sign.
    Trust,
    /// The new keys sign tokens, kubelets' certificates and the kubeconfig.
    Sign,
    /// The control plane's own certificates are from the new CA too.
    Serve,
    /// Only the new keys are left.
    Drop,
}

impl Step {
    /// Returns the step that follows. `None` stands for no rotation, before and after.
    fn after(step: Option<Self>) -> Option<Self> {
        match step {
            None => Some(Self::Trust),
            Some(Self::Trust) => Some(Self::Sign),
            Some(Self::Sign) => Some(Self::Serve),
            Some(Self::Serve) => Some(Self::Drop),
            Some(Self::Drop) => None,
        }
    }

    /// Whether workers are replaced in this step: first for their own certificates, and then to stop trusting the old CA.
    fn has_followers(self) -> bool {
        matches!(self, Self::Sign | Self::Drop)
    }
}

/// A rotation that is under way, as each of the three Secrets has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    /// The version of this stored form.
    format: u64,
    pub step: Step,
    /// The fingerprint of the key that this Secret had when the rotation began.
    replaces: String,
    /// When the whole control plane had taken the step. What is older has yet to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The fingerprint of what the Secret has under `tls.crt`.
    #[serde(skip)]
    trusted: String,
}

impl Rotation {
    pub fn stored(secret: &Secret) -> Result<Option<Self>, RecordError> {
        if objects::bytes(secret, KEY).is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            trusted: fingerprint(&json!(objects::text(secret, "tls.crt"))),
            ..record::read(&objects::text(secret, KEY), FORMAT)?
        }))
    }

    pub fn of(secrets: &Secrets) -> Option<Self> {
        Self::stored(secrets.get(KubernetesCa)?).ok()?
    }

    /// Returns what a host or a pod is marked with once it has taken this step of this rotation.
    pub fn stamp(&self) -> String {
        format!("{}-{:.8}", self.step, self.trusted)
    }

    /// Whether the cluster CA's Secret has been put back from before the rotation, when clients already depend on the new CA.
    pub fn is_reverted(secrets: &Secrets) -> bool {
        let step = |which| Some(Self::stored(secrets.get(which)?).ok()?.map(|one| one.step));
        step(KubernetesCa) == Some(None)
            && step(FrontProxyCa)
                .flatten()
                .is_some_and(|step| step != Step::Trust)
    }

    /// Whether the key with this fingerprint has been taken out of a Secret by a rotation, and not by an edit.
    pub fn has_replaced(secret: &Secret, fingerprint: &str) -> bool {
        let stored = Self::stored(secret).ok().flatten();
        stored.is_some_and(|one| one.step != Step::Trust && one.replaces == fingerprint)
    }

    /// Whether it matters now how far workers, pods and tokens have followed.
    pub fn awaits_followers(&self) -> bool {
        self.step.has_followers()
    }

    /// Returns how long a rotation of etcd's CAs should wait for the next step, so that one rollout serves both.
    pub fn worth_waiting_until(&self) -> Option<Timestamp> {
        Some(self.since.filter(|_| self.step == Step::Sign)? + SHARED_ROLLOUT_WAIT)
    }
}

/// The CA that signs for kubelets and administrators, while that is not yet the one under `tls.key`.
pub struct ClientSigner {
    pub authority: Arc<Authority>,
    pub key: String,
}

impl ClientSigner {
    pub fn of(secrets: &Secrets, now: Timestamp) -> Option<Self> {
        Rotation::of(secrets).filter(|rotation| rotation.step == Step::Sign)?;
        let secret = secrets.get(KubernetesCa)?;
        Some(Self {
            authority: Arc::new(next_authority(secret, now)?),
            key: objects::text(secret, NEXT_KEY),
        })
    }

    pub fn pair(&self) -> Pair {
        Pair {
            certificate: self.authority.signer(),
            key: self.key.clone(),
        }
    }
}

fn next_authority(secret: &Secret, now: Timestamp) -> Option<Authority> {
    let bundle = objects::bytes(secret, "tls.crt")?;
    Authority::load(bundle, objects::bytes(secret, NEXT_KEY)?, now).ok()
}

/// Returns the add-on that keeps dropped CAs out of what aggregated API servers trust. API servers only ever add to that,
/// and a restore brings the old content back.
pub fn addon(secrets: &Secrets, now: Timestamp) -> Option<Addon> {
    objects::bytes(secrets.get(KubernetesCa)?, DROPPED_KEY)?;
    let is_due =
        Rotation::of(secrets).is_none_or(|one| one.step == Step::Drop && one.since.is_some());
    let bundle = |which| Some(secrets.authority(which, now).ok()?.bundle());
    is_due.then_some(Addon::Authentication {
        client_ca: bundle(KubernetesCa)?,
        front_proxy_ca: bundle(FrontProxyCa)?,
    })
}

/// A control plane's part in the rotation.
pub struct ControlPlane<'a> {
    pub secrets: &'a Secrets,
    pub spec: &'a KubernetesAuthorities,
    /// The labels that make a Secret Quorate's own.
    pub labels: &'a BTreeMap<String, String>,
    /// Why this control plane's CAs cannot be rotated at all.
    pub obstacle: Option<&'static str>,
    /// The flags that the user has given the API server and the controller manager.
    pub flags: [&'a [NamedValue]; 2],
    /// The Machines or Deployments that have yet to take the step.
    pub behind: Vec<String>,
    pub followers: Option<&'a Followers>,
    pub now: Timestamp,
}

/// How a control plane stands, beyond having the keys.
pub struct Readiness {
    /// Whether the API works, and the control plane's record has the present keys.
    pub is_serving: bool,
    /// Whether the kubeconfig and the add-ons are as the step has them.
    pub has_published: bool,
}

/// What to do about the rotation, and what the condition says.
#[derive(Default)]
pub struct Plan {
    /// The action that changes the Secrets, and its stage. A step comes after that of etcd's own rotation, so that one rollout
    /// brings both. The note of the time from which etcd's waits comes first.
    pub action: Option<(Stage, Action)>,
    pub cause: Option<Cause>,
    pub deadline: Option<Timestamp>,
}

impl ControlPlane<'_> {
    /// `readiness` is asked only during a rotation.
    pub fn plan(&self, readiness: impl FnOnce() -> Readiness) -> Plan {
        let now = self.now;
        if !self.is_wanted() {
            let deadline = self.spec.rotate_after();
            return Plan {
                deadline,
                ..Plan::default()
            };
        }
        if let Some(problem) = self.obstacle() {
            let message = format!("The CAs cannot be rotated: {problem}.");
            return Plan {
                action: None,
                cause: Some(Cause::new(
                    Severity::Warning,
                    Reason::CannotRotateCA,
                    message,
                )),
                deadline: Some(now + POLL_PERIOD * 10),
            };
        }
        let rotation = Rotation::of(self.secrets);
        let (reason, left, action) = match self.next(rotation.as_ref(), readiness()) {
            Ok(next) => (Reason::RotatingCA, String::new(), Some(next)),
            Err((reason, left)) => (reason, format!(" {left}"), None),
        };
        let phase = match rotation.map(|rotation| rotation.step) {
            None => "The rotation is about to begin.",
            Some(Step::Trust) => {
                "Phase 1 of 3: the control plane learns to trust the new CAs and key."
            }
            Some(Step::Sign) => {
                "Phase 2 of 3: clients get certificates and tokens from the new CA and key."
            }
            Some(Step::Serve) => "Phase 3 of 3: the API servers get certificates from the new CA.",
            Some(Step::Drop) => "Phase 3 of 3: the old CAs and key are dropped.",
        };
        let period = match reason {
            Reason::RotationHeld => POLL_PERIOD * 20,
            _ => POLL_PERIOD,
        };
        Plan {
            action: action.map(|(stage, action)| (stage, action.notable())),
            cause: Some(Cause::new(Severity::Info, reason, format!("{phase}{left}"))),
            deadline: Some(now + period),
        }
    }

    /// A rotation that has begun is seen through, whatever becomes of the request. A certificate has whole seconds.
    fn is_wanted(&self) -> bool {
        let mut secrets = SECRETS.iter().filter_map(|which| self.secrets.get(*which));
        let is_requested = self.spec.rotate_after().is_some_and(|after| {
            let ca = self.secrets.authority(KubernetesCa, self.now);
            after <= self.now && ca.is_ok_and(|ca| ca.made().as_second() < after.as_second())
        });
        is_requested || secrets.any(|secret| objects::bytes(secret, KEY).is_some())
    }

    fn obstacle(&self) -> Option<String> {
        let secrets = self.secrets;
        let unusable = [KubernetesCa, FrontProxyCa].map(|ca| secrets.authority(ca, self.now).err());
        let mut unusable = unusable
            .into_iter()
            .chain([secrets.service_account_keys().err()]);
        if let Some(error) = unusable.find_map(|error| error) {
            return Some(error.to_string());
        }
        let present = Rotation::of(secrets).map(|rotation| rotation.step);
        for which in SECRETS.into_iter().chain([ClusterSecret::Kubeconfig]) {
            let name = secrets.name(which);
            let Some(secret) = secrets.get(which) else {
                continue;
            };
            if !secrets.is_ours(which) {
                return Some(is_the_users(&name, self.labels));
            }
            let step = match Rotation::stored(secret) {
                Ok(rotation) => rotation.map(|rotation| rotation.step),
                Err(error) => return Some(format!("key {KEY} of Secret {name} {error}")),
            };
            let is_in_step = step == present || step == Step::after(present);
            let lacks_next =
                objects::bytes(secret, NEXT_KEY).is_some() && self.next_pair(which).is_none();
            if SECRETS.contains(&which) && (!is_in_step || lacks_next) {
                return Some(format!(
                    "Secret {name} or another of the three has been put back from before. Put back its newest version"
                ));
            }
        }
        let mut names = (self.flags.iter().copied().flatten())
            .map(|flag| flag.name.trim().trim_start_matches('-'));
        let names_keys = |name: &&str| {
            KEY_FLAGS.contains(name)
                || (name.starts_with("cluster-signing-") && name.ends_with("-file"))
        };
        if let Some(name) = names.find(names_keys) {
            return Some(format!(
                "the flag {name} names keys that a rotation would not reach. Remove it from extraArgs"
            ));
        }
        self.obstacle.map(String::from)
    }

    /// Returns the next action, or what is left of the present step.
    fn next(
        &self,
        rotation: Option<&Rotation>,
        readiness: Readiness,
    ) -> Result<(Stage, Action), (Reason, String)> {
        let wait = |left: String| Err((Reason::RotatingCA, left));
        if rotation.is_some() && !self.behind.is_empty() {
            return wait(format!(
                "These are yet to have that: {}.",
                self.behind.join(", ")
            ));
        }
        if !readiness.is_serving {
            return wait("Waiting for the control plane to serve.".into());
        }
        if !readiness.has_published {
            return wait("Waiting for the kubeconfig and cluster-info to be written.".into());
        }
        let Some(rotation) = rotation else {
            return Ok((Stage::Maintenance, self.enter(Some(Step::Trust))));
        };
        if rotation.awaits_followers() {
            let Some(followers) = self.followers else {
                return wait("Waiting for the workload cluster's API.".into());
            };
            if rotation.since.is_none() && followers.survey.has_root_ca {
                return Ok((Stage::Observations, self.note_since(rotation)));
            }
            if let Some(left) = followers.left(rotation, self.now) {
                return wait(left);
            }
        }
        if rotation.step == Step::Sign && self.spec.hold_rotation && !self.has_left(Step::Sign) {
            let left = "It is held here, while old and new credentials both work. Hand out new kubeconfigs and tokens, and \
                        then remove spec.certificates.holdRotation.";
            return Err((Reason::RotationHeld, left.into()));
        }
        let step = Step::after(Some(rotation.step));
        Ok((Stage::Maintenance, self.enter(step)))
    }

    /// Whether any of the Secrets has gone on from a step.
    fn has_left(&self, step: Step) -> bool {
        let secrets = SECRETS.iter().filter_map(|which| self.secrets.get(*which));
        let mut stored = secrets.filter_map(|secret| Rotation::stored(secret).ok()?);
        stored.any(|rotation| rotation.step != step)
    }

    /// Creation times are whole seconds, so this is the next one.
    fn note_since(&self, rotation: &Rotation) -> Action {
        let since = Timestamp::from_second(self.now.as_second() + 1).ok();
        let rotation = Rotation {
            since,
            ..rotation.clone()
        };
        let mut data = json!({KEY: secret_value(json!(rotation).to_string())});
        if rotation.step == Step::Drop {
            data[DROPPED_KEY] = secret_value(format!("{:.0}", self.now));
        }
        let secret = required(self.secrets.get(KubernetesCa), "the cluster's CA");
        let patch =
            secret.map(|secret| Operation::Patch(Handle::of(secret), json!({"data": data})));
        Action::attempt(
            "RotateKubernetesCA",
            "Have the workers follow the control plane",
            patch,
        )
    }

    fn enter(&self, step: Option<Step>) -> Action {
        let description = match step {
            Some(Step::Trust) => {
                "Create new Kubernetes CAs and a new service-account key, and trust them beside the old"
            }
            Some(Step::Sign) => "Sign clients' certificates and tokens with the new keys",
            Some(Step::Serve) => "Give the API servers certificates from the new CA",
            Some(Step::Drop) => {
                "Stop trusting the old Kubernetes CAs and the old service-account key"
            }
            None => "End the rotation of the Kubernetes CAs",
        };
        let operations = SECRETS.into_iter().map(|which| self.write(which, step));
        let operations = operations.filter_map(Result::transpose).collect();
        Action::of_all("RotateKubernetesCA", description, operations)
    }

    /// Returns the write that takes one Secret into a step, unless it is there.
    fn write(
        &self,
        which: ClusterSecret,
        step: Option<Step>,
    ) -> Result<Option<Operation>, NotObserved> {
        let secret = required(self.secrets.get(which), "the Secret of a CA")?;
        let present = required(Rotation::stored(secret).ok(), "the rotation")?;
        if present.as_ref().map(|rotation| rotation.step) == step {
            return Ok(None);
        }
        let patch = |data: Value| {
            Ok(Some(Operation::Patch(
                Handle::of(secret),
                json!({"data": data}),
            )))
        };
        let Some(step) = step else {
            return patch(json!({KEY: null}));
        };
        let pair = required(self.secrets.pair(which), "the Secret of a CA")?;
        let replaces = present.map(|rotation| rotation.replaces);
        let rotation = Rotation {
            format: FORMAT,
            step,
            replaces: required(
                replaces.or_else(|| pki::key_fingerprint(&pair.key)),
                "a key",
            )?,
            since: None,
            trusted: String::new(),
        };
        let rotation = secret_value(json!(rotation).to_string());
        let takes_next_key = match which {
            KubernetesCa => Step::Serve,
            _ => Step::Sign,
        };
        match step {
            Step::Trust => Ok(Some(Operation::AddCa(Box::new(NewCa {
                like: which,
                secret: Handle::of(secret),
                bundle: required(self.trusted(which, &pair), "the CAs")?,
                rotation,
            })))),
            _ if step == takes_next_key => {
                let next = required(self.next_pair(which), "the key under next.key")?;
                let [certificate, key] = [next.certificate, next.key].map(secret_value);
                patch(
                    json!({KEY: rotation, "tls.crt": certificate, "tls.key": key, NEXT_KEY: null}),
                )
            }
            Step::Drop => {
                let own = match which {
                    ServiceAccountKeys => pki::public_key(&pair.key),
                    _ => self
                        .secrets
                        .authority(which, self.now)
                        .ok()
                        .map(|ca| ca.signer()),
                };
                patch(json!({KEY: rotation, "tls.crt": secret_value(required(own, "the new CA")?)}))
            }
            Step::Sign | Step::Serve => patch(json!({KEY: rotation})),
        }
    }

    /// Returns what a Secret has hosts trust so far, with the signer first.
    fn trusted(&self, which: ClusterSecret, pair: &Pair) -> Option<String> {
        match which {
            ServiceAccountKeys => Some(format!("{}\n", pair.certificate.trim_end())),
            _ => Some(self.secrets.authority(which, self.now).ok()?.signer_first()),
        }
    }

    /// Returns a Secret's pair with the next key. Cluster API and kubeadm look for the signer's certificate in the first place.
    fn next_pair(&self, which: ClusterSecret) -> Option<Pair> {
        let secret = self.secrets.get(which)?;
        let mut pair = Pair {
            certificate: objects::text(secret, "tls.crt"),
            key: objects::text(secret, NEXT_KEY),
        };
        match which {
            ServiceAccountKeys => pki::check_service_account_keys(&pair).ok()?,
            _ => pair.certificate = next_authority(secret, self.now)?.signer_first(),
        }
        Some(pair)
    }
}

#[cfg(test)]
mod tests;
