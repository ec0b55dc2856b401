//! Probes a PoolHost, runs the bootstrap data of whoever has claimed it, and wipes it.

mod bootstrap_data;
pub(super) mod plan;
pub(super) mod remote;
mod secrets;
#[cfg(test)]
mod wipe_tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use self::plan::Observed;
use self::remote::{HostProbe, Request, State};
use self::secrets::SecretsInUse;
use super::finalizer_patch;
use crate::api::condition::Condition;
use crate::api::pool::{PoolHost, PoolHostStatus, PoolMachine};
use crate::api::{capi, non_blank};
use crate::controllers::driver::{self, Conclusion, Context, Controller, Reconciled};
use crate::controllers::{Error, Next};
use crate::objects::{ApiError, Namespace};
use crate::ssh::{self, Connection, Login, SshDestination, SshError};

/// How often a host that is not Ready looks at its Secret and its holder, which are not watched. It
/// connects less often.
const NOT_READY_PERIOD: Duration = Duration::from_secs(10);

/// The last attempt to reach a host. Losing it only costs another connection.
#[derive(Default)]
pub struct Memory(Option<Attempt>);

struct Attempt {
    /// A hash of the spec and the login that the attempt was made with.
    inputs_hash: u64,
    result: Result<HostProbe, SshError>,
    /// How many attempts in a row have failed.
    failures: u32,
    /// When the next attempt is due.
    next: Timestamp,
}

impl Attempt {
    /// Records an attempt that has just ended. `last` is the one before, if it had the same inputs.
    fn new(inputs_hash: u64, result: Result<HostProbe, SshError>, last: Option<&Self>) -> Self {
        let failures = match &result {
            Ok(_) => 0,
            Err(_) => last.map_or(0, |last| last.failures) + 1,
        };
        Self {
            inputs_hash,
            next: Timestamp::now() + plan::probe_delay(&result, failures),
            result,
            failures,
        }
    }

    fn found_wiping(&self) -> bool {
        self.result
            .as_ref()
            .is_ok_and(|probe| matches!(probe.occupant, Some((_, State::Wiping))))
    }

    /// Returns how long the next pass can wait, for a host with this status.
    fn requeue_after(&self, status: &PoolHostStatus) -> Duration {
        let until_next = Timestamp::now().duration_until(self.next);
        let until_next = Duration::try_from(until_next).unwrap_or_default();
        let is_settled = status
            .conditions
            .iter()
            .all(|condition| condition.severity.is_none());
        if is_settled {
            until_next
        } else {
            until_next.min(NOT_READY_PERIOD)
        }
    }
}

pub async fn reconcile(
    namespace: &Namespace,
    name: &str,
    memory: &mut Memory,
) -> Result<Next, Error> {
    let pass = Pass {
        memory,
        hosts: Vec::new(),
    };
    driver::reconcile(pass, namespace, name, Timestamp::now()).await
}

impl Reconciled for PoolHost {
    const WARNINGS_AS_EVENTS: &'static [&'static str] = &["Ready"];

    fn conditions(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn conditions_mut(status: &mut Self::Status) -> &mut Vec<Condition> {
        &mut status.conditions
    }

    /// A host outlasts the Clusters that use it, so none of them pauses it.
    fn cluster_name(&self) -> Option<&str> {
        None
    }
}

struct Pass<'a> {
    memory: &'a mut Memory,
    /// All PoolHosts of the namespace.
    hosts: Vec<PoolHost>,
}

impl Controller for Pass<'_> {
    type Object = PoolHost;

    /// Takes the PoolHost from the list of all hosts, which the pass needs anyway.
    async fn get_object(
        &mut self,
        namespace: &Namespace,
        name: &str,
    ) -> Result<Option<PoolHost>, ApiError> {
        self.hosts = namespace.objects().list(&[]).await?;
        Ok(self
            .hosts
            .iter()
            .find(|host| host.name_any() == name)
            .cloned())
    }

    async fn reconcile(
        &mut self,
        context: Context<'_, PoolHost>,
    ) -> Result<Conclusion<PoolHost>, Error> {
        let Context {
            namespace, object, ..
        } = context;
        let holders = read_holders(namespace, object, &self.hosts).await?;
        let holder = holders.iter().find(|holder| holder.holds(object)).cloned();
        let bootstrap_data = bootstrap_data::read(namespace, object, holder.as_ref()).await?;
        let in_use = SecretsInUse::among(&self.hosts, &holders);
        let secret = secrets::reconcile(namespace, object.spec.secret_name.trim(), &in_use).await?;

        // Even a free host has the finalizer, or the last one to name a Secret would leave our
        // labels on that Secret.
        let is_staying = !capi::is_deleting(object) || plan::may_yet_be_wiped(object, &holders);
        if let Some(patch) = finalizer_patch(object, is_staying) {
            context.patch(patch).await?;
            return Ok(Conclusion::requeue_now());
        }
        if !is_staying {
            return Ok(Conclusion::without_status(None));
        }

        let observed = Observed {
            object: object.clone(),
            hosts: std::mem::take(&mut self.hosts),
            holder,
            bootstrap_data,
        };
        let last = self.memory.0.take();
        let Some(attempt) = contact_host(&context, &observed, secret.as_ref(), last).await? else {
            return Ok(Conclusion::requeue_now());
        };
        let attempt = self.memory.0.insert(attempt);

        if let Ok(host_probe) = &attempt.result
            && observed.is_clean(host_probe)
        {
            context.patch(json!({"spec": {"claim": null}})).await?;
            let note = "Nothing of the last claim is left";
            context.publish("Wiped", note.into()).await;
            return Ok(Conclusion::requeue_now());
        }
        let status = observed.status(&attempt.result, Timestamp::now());
        let requeue_after = attempt.requeue_after(&status);
        Ok(Conclusion::new(status, Some(requeue_after)))
    }
}

/// Reads the PoolMachine that the host's claim names, or all PoolMachines while any host is being
/// deleted. Hosts that go together must agree on who still needs a Secret, or each would leave the
/// Secret to the other.
async fn read_holders(
    namespace: &Namespace,
    object: &PoolHost,
    hosts: &[PoolHost],
) -> Result<Vec<PoolMachine>, ApiError> {
    let api = namespace.objects::<PoolMachine>();
    if hosts.iter().any(capi::is_deleting) {
        return api.list(&[]).await;
    }
    match &object.spec.claim {
        Some(claim) => Ok(api.get(&claim.machine).await?.into_iter().collect()),
        None => Ok(Vec::new()),
    }
}

/// Makes a new attempt to reach the host if one is due, and otherwise returns the last one. Returns
/// `None` after pinning the host's key, which is on record before anything is entrusted to the host.
async fn contact_host(
    context: &Context<'_, PoolHost>,
    observed: &Observed,
    secret: Option<&Secret>,
    last: Option<Attempt>,
) -> Result<Option<Attempt>, ApiError> {
    let spec = &context.object.spec;
    let login = SshDestination::of(spec)
        .and_then(|destination| Login::new(destination, spec.secret_name.trim(), secret));
    let inputs_hash = hash_inputs(observed, &login);
    let last = last.filter(|last| last.inputs_hash == inputs_hash);
    if last
        .as_ref()
        .is_some_and(|last| Timestamp::now() < last.next)
    {
        return Ok(last);
    }
    let result = match (login, non_blank(&spec.host_key)) {
        (Err(error), _) => Err(error),
        (Ok(login), Some(keys)) => {
            probe_and_act(context, observed, &login, keys, last.as_ref()).await
        }
        (Ok(login), None) => match ssh::scan(&login.destination).await {
            Ok(key) => {
                context.patch(json!({"spec": {"hostKey": key}})).await?;
                context.publish("PinHostKey", format!("Pin {key}")).await;
                return Ok(None);
            }
            Err(error) => Err(error),
        },
    };
    Ok(Some(Attempt::new(inputs_hash, result, last.as_ref())))
}

/// Hashes the inputs whose change calls for a new attempt at once.
fn hash_inputs(observed: &Observed, login: &Result<Login, SshError>) -> u64 {
    let mut hasher = DefaultHasher::new();
    observed.object.metadata.uid.hash(&mut hasher);
    observed.object.metadata.generation.hash(&mut hasher);
    login
        .as_ref()
        .map_err(ToString::to_string)
        .hash(&mut hasher);
    observed.bootstrap_data.is_ok().hash(&mut hasher);
    hasher.finish()
}

/// Probes the host, and starts a bootstrap or a wipe if one is due.
async fn probe_and_act(
    context: &Context<'_, PoolHost>,
    observed: &Observed,
    login: &Login,
    keys: &str,
    last: Option<&Attempt>,
) -> Result<HostProbe, SshError> {
    let connection = Connection::open(login, &ssh::host_keys(keys)?).await?;
    let data = observed
        .bootstrap_data
        .as_ref()
        .map(|bootstrap_data| String::from_utf8_lossy(&bootstrap_data.user_data));
    let scrubber = login.scrubber(data.as_deref().unwrap_or_default());
    let mut host_probe = remote::ask(&connection, &Request::Probe, &scrubber).await?;
    // Without the data, as while the Cluster is paused, its secrets could not be told from the rest
    // of a log.
    if let (Err(_), Some((_, State::Failed))) = (&data, &host_probe.occupant) {
        host_probe.failure = host_probe
            .failure
            .split(" The log ends")
            .next()
            .unwrap_or_default()
            .into();
    }
    let was_wiping = last.is_some_and(Attempt::found_wiping);
    let Some(request) = observed.request(&host_probe, !was_wiping) else {
        return Ok(host_probe);
    };
    if let Request::Start(claim, ..) = &request {
        let note = format!("Run the bootstrap data of PoolMachine {}", claim.machine);
        context.publish("Bootstrap", note).await;
    }
    remote::ask(&connection, &request, &scrubber).await
}
