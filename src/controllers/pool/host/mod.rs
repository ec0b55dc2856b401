//! Probes a PoolHost, runs the bootstrap data of whoever has claimed it, and wipes it.

mod bootstrap_data;
pub(super) mod plan;
pub(super) mod remote;
mod secrets;
#[cfg(test)]
mod wipe_tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::json;

use self::plan::Observed;
use self::remote::{HostProbe, Request, State};
use super::finalizer_patch;
use crate::api::condition::Conditions;
use crate::api::pool::{PoolHost, PoolMachine};
use crate::api::{capi, non_blank};
use crate::controllers::{Error, publish_event, publish_warnings};
use crate::objects::Namespace;
use crate::ssh::{self, Connection, Login, Place, Scrubber, SshError};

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
    failures: u32,
    next: Timestamp,
}

/// Returns when the next pass is needed at the latest.
pub async fn reconcile(
    namespace: &Namespace,
    name: &str,
    memory: &mut Memory,
) -> Result<Option<Duration>, Error> {
    let api = namespace.objects::<PoolHost>();
    let again = Ok(Some(Duration::ZERO));
    let hosts = api.list(&[]).await?;
    let Some(object) = hosts.iter().find(|host| host.name_any() == name).cloned() else {
        return Ok(None);
    };
    let old = object.status.clone().unwrap_or_default();
    if capi::is_paused(&object, None) {
        let mut status = old.clone();
        Conditions::new(&mut status.conditions, Timestamp::now()).set_paused(true);
        if status != old {
            api.patch_status(&object, &status).await?;
        }
        return Ok(None);
    }
    // Hosts that go together must agree on who still needs a Secret, or each would leave it to the
    // other.
    let holders: Vec<PoolMachine> = match &object.spec.claim {
        _ if hosts.iter().any(capi::is_deleting) => namespace.objects().list(&[]).await?,
        Some(claim) => namespace
            .objects()
            .get(&claim.machine)
            .await?
            .into_iter()
            .collect(),
        None => Vec::new(),
    };
    let holder = holders.iter().find(|holder| holder.holds(&object)).cloned();
    let bootstrap_data = bootstrap_data::read(namespace, &object, holder.as_ref()).await?;
    let observed = Observed {
        object,
        hosts,
        holder,
        bootstrap_data,
    };

    let object = &observed.object;
    let held = plan::is_held(&observed.object, &holders);
    let in_use = secrets::SecretsInUse::among(&observed.hosts, &holders);
    let secret = secrets::reconcile(namespace, object.spec.secret_name.trim(), &in_use).await?;
    // Even a free host has the finalizer, or the last one to name a Secret would leave our labels
    // on it.
    if let Some(patch) = finalizer_patch(object, held || !capi::is_deleting(object)) {
        api.patch(object, patch).await?;
        return again;
    }
    if capi::is_deleting(object) && !held {
        return Ok(None);
    }

    let login = Place::of(&object.spec)
        .and_then(|place| Login::new(place, object.spec.secret_name.trim(), secret.as_ref()));
    let mut hasher = DefaultHasher::new();
    let reason = login.as_ref().map_err(ToString::to_string);
    (
        object.uid(),
        object.metadata.generation,
        reason,
        observed.bootstrap_data.is_ok(),
    )
        .hash(&mut hasher);
    let inputs_hash = hasher.finish();
    let last = memory
        .0
        .take()
        .filter(|last| last.inputs_hash == inputs_hash);
    let attempt = match last {
        Some(last) if Timestamp::now() < last.next => last,
        last => {
            let result = match (login, non_blank(&object.spec.host_key)) {
                (Err(error), _) => Err(error),
                (Ok(login), Some(keys)) => {
                    probe_and_act(namespace, &observed, &login, keys, last.as_ref()).await
                }
                // The key is on record before anything is entrusted to it.
                (Ok(login), None) => match ssh::scan(&login.place).await {
                    Ok(key) => {
                        api.patch(object, json!({"spec": {"hostKey": key}})).await?;
                        publish_event(
                            namespace,
                            object,
                            EventType::Normal,
                            "PinHostKey",
                            format!("Pin {key}"),
                        )
                        .await;
                        return again;
                    }
                    Err(error) => Err(error),
                },
            };
            let failures = if result.is_ok() {
                0
            } else {
                last.map_or(0, |last| last.failures) + 1
            };
            Attempt {
                inputs_hash,
                next: Timestamp::now() + plan::probe_delay(&result, failures),
                result,
                failures,
            }
        }
    };
    let Attempt { result, next, .. } = memory.0.insert(attempt);

    if result
        .as_ref()
        .is_ok_and(|host_probe| observed.is_clean(host_probe))
    {
        api.patch(object, json!({"spec": {"claim": null}})).await?;
        publish_event(
            namespace,
            object,
            EventType::Normal,
            "Wiped",
            "Nothing of the last claim is left".into(),
        )
        .await;
        return again;
    }
    let status = observed.status(result, Timestamp::now());
    if status != old {
        api.patch_status(object, &status).await?;
        publish_warnings(
            namespace,
            object,
            &["Ready"],
            [&old.conditions, &status.conditions],
        )
        .await;
    }
    let probe_delay =
        Duration::try_from(Timestamp::now().duration_until(*next)).unwrap_or_default();
    let is_settled = status
        .conditions
        .iter()
        .all(|condition| condition.severity.is_none());
    Ok(Some(if is_settled {
        probe_delay
    } else {
        probe_delay.min(NOT_READY_PERIOD)
    }))
}

/// Probes the host, and starts a bootstrap or a wipe if one is due.
async fn probe_and_act(
    namespace: &Namespace,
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
    let scrubber = Scrubber::new(login, data.as_deref().unwrap_or_default());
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
    let was_wiping = last.is_some_and(|last| {
        matches!(
            last.result,
            Ok(HostProbe {
                occupant: Some((_, State::Wiping)),
                ..
            })
        )
    });
    let Some(request) = observed.request(&host_probe, !was_wiping) else {
        return Ok(host_probe);
    };
    if let Request::Start(claim, ..) = &request {
        let note = format!("Run the bootstrap data of PoolMachine {}", claim.machine);
        publish_event(
            namespace,
            &observed.object,
            EventType::Normal,
            "Bootstrap",
            note,
        )
        .await;
    }
    remote::ask(&connection, &request, &scrubber).await
}
