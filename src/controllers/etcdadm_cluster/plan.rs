//! The next step for an EtcdadmCluster: what membership depends on, then whatever its planner says, then the rest.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::observe::Observed;
use super::record::Record;
use super::step::{Purpose, Step, Subject};
use super::{adoption, control_plane, publication, upkeep};
use crate::api::capi;
use crate::api::condition::Cause;
use crate::api::names::{self, ClusterSecret};
use crate::api::version::{self, EtcdVersion};
use crate::etcd::member::{Alarm, NOSPACE};
use crate::etcd::survey::Sighting;
use crate::membership::{self, Formation};
use crate::{machines, objects};

pub struct Plan {
    /// Each is safe by itself, and the first is the one to take unless it has just failed.
    pub steps: Vec<Step>,
    /// Where membership stands, whether or not bookkeeping comes first; or why it must not be touched.
    pub membership: Result<membership::Plan, Cause>,
    /// The next moment at which time alone may bring a step.
    pub deadline: Option<Timestamp>,
}

pub fn plan(observed: &Observed, now: Timestamp) -> Plan {
    if observed.has_history() && !observed.is_committed() {
        let (step, cause) = adoption::take_over(observed, now);
        return Plan { steps: step.into_iter().collect(), membership: Err(cause), deadline: None };
    }
    let membership = membership::plan(&observed.membership, now);
    // Until a Machine is adopted, its member would seem to have none.
    let steps = match set_up(observed).or_else(|| adoption::adopt(observed, now)) {
        Some(step) => vec![step],
        None => [
            upkeep::own(observed),
            leftover(observed),
            enrol(observed),
            upkeep::note_health(observed, now),
            control_plane::note_clients(observed),
            control_plane::set_endpoints(observed),
            publication::next(observed, now).map(Step::Publish),
            change(observed, &membership),
            disarm(observed),
            control_plane::repair(observed, now),
            upkeep::end_upgrade(observed, now),
            upkeep::inherit(observed),
            upkeep::report_machines(observed, now),
        ]
        .into_iter()
        .flatten()
        .collect(),
    };
    let members = observed.sites.iter().filter_map(|site| site.renewal(&observed.policy, observed.ca_expiry));
    let clients = observed.control_plane.clients.iter().filter_map(|client| observed.renewal_of(client));
    let others = [
        membership::deadline(&observed.membership, now),
        observed.policy.rollout_after,
        publication::renewal(observed),
    ];
    let deadline = members.chain(clients).chain(others.into_iter().flatten()).filter(|time| *time > now).min();
    Plan { steps, membership: Ok(membership), deadline }
}

fn change(observed: &Observed, plan: &membership::Plan) -> Option<Step> {
    use membership::Step::{Create, Delete, Heal};
    let membership::Plan::Step(step) = plan else { return None };
    let is_held = |host| observed.index_of(host).is_some_and(|at| machines::is_held(&observed.sites[at].parts.machine));
    let possible = match step {
        Create { .. } => leftover(observed).is_none(),
        // Rule 4: without our hook, its host would go at once.
        Delete { host, .. } | Heal(membership::Trouble { host, .. }) => is_held(host),
        _ => true,
    };
    possible.then(|| Step::Membership(step.clone()))
}

fn set_up(observed: &Observed) -> Option<Step> {
    let Observed { object, cluster, secrets, .. } = observed;
    let labelled = object.labels().get(names::CLUSTER_NAME_LABEL) == cluster.metadata.name.as_ref();
    if !(labelled
        && objects::is_owned_by(object, cluster)
        && object.finalizers().iter().any(|name| name == names::FINALIZER))
    {
        let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != names::FINALIZER);
        let metadata = json!({
            "finalizers": others.chain([names::FINALIZER]).collect::<Vec<_>>(),
            "labels": {names::CLUSTER_NAME_LABEL: cluster.name_any()},
            "ownerReferences": objects::owners_with(object, objects::reference(cluster, false)),
        });
        let note = "Tie the EtcdadmCluster to its Cluster";
        return Some(Step::edit(Purpose::Claim, Subject::EtcdadmCluster, json!({"metadata": metadata}), note));
    }

    let usable = observed.wish.as_ref().ok().filter(|_| observed.template.is_ok()).map(|wish| &wish.settings.version);
    let Some(record) = &observed.record else {
        return Some(Step::Record(Record::new(usable.map_or_else(|| version::DEFAULT.into(), ToString::to_string))));
    };
    if let Some(version) = version_to_record(observed, record, usable) {
        let mut record = record.clone();
        record.etcd_version = version;
        return Some(Step::Record(record));
    }

    // Rule 7. No certificate is signed before there is a proposal.
    let missing = [ClusterSecret::Ca, ClusterSecret::PeerCa].into_iter().find(|which| secrets.get(*which).is_none());
    missing.filter(|_| observed.membership.formation == Formation::None).map(Step::CreateCa)
}

/// The record follows the version that all voters run. So taking a version out of the spec reverts an upgrade that is under
/// way, and changes nothing after one.
fn version_to_record(observed: &Observed, record: &Record, wanted: Option<&EtcdVersion>) -> Option<String> {
    let version = if observed.is_committed() {
        let running = observed.versions.first().filter(|_| observed.membership.members.is_some())?;
        let runs = |version: &&EtcdVersion| observed.versions.iter().all(|other| other.number() == version.number());
        // Only the spec has a distributor's suffix.
        let recorded = record.etcd_version.parse().ok();
        [wanted, recorded.as_ref(), Some(running)].into_iter().flatten().find(runs)?.to_string()
    } else {
        wanted?.to_string()
    };
    (version != record.etcd_version).then_some(version)
}

fn leftover(observed: &Observed) -> Option<Step> {
    observed.leftovers.iter().find(|config| !capi::is_deleting(*config)).map(|config| Step::Sweep(config.name_any()))
}

fn enrol(observed: &Observed) -> Option<Step> {
    observed.hosts().zip(&observed.etcd.sightings).find_map(|((site, host), sighting)| {
        let mailbox = || site.parts.machine.config_name().and_then(|config| observed.secrets.mailbox(config));
        let member = observed.membership.member_of(host);
        match (&site.offer, sighting) {
            _ if !host.stays() => None,
            (Some(Ok((_, enrolment))), _) if site.enrolled().is_none() => {
                let patch = json!({"metadata": {"annotations": {names::ENROLMENT_ANNOTATION: enrolment.to_json()}}});
                let note = format!("Accept the key of {} at {}", host.name, enrolment.address);
                Some(Step::edit(Purpose::AcceptHost, Subject::Machine(site.name()), patch, note))
            }
            (_, Sighting::Member(report, _))
                if member.is_some_and(|it| it.id == report.member_id) && mailbox().is_some() =>
            {
                Some(Step::CloseMailbox(site.name()))
            }
            _ => None,
        }
    })
}

/// An alarm outlives the member that raised it, and stops all writes. One that names no member is left to a person.
fn disarm(observed: &Observed) -> Option<Step> {
    let membership = &observed.membership;
    let members = membership.members.as_ref().filter(|_| observed.is_committed())?;
    let has_room = |member| {
        let host = membership.host_of(member).filter(|_| membership.is_healthy(member))?;
        let quota = observed.sites[observed.index_of(&host.name)?].settings.as_ref()?.quota_bytes();
        Some(observed.report_of(&host.name)?.database_bytes < quota / 10 * 9)
    };
    let over = |alarm: &&Alarm| {
        let gone = alarm.member_id != 0 && members.iter().all(|member| member.id != alarm.member_id);
        gone && (alarm.name != NOSPACE || members.iter().all(|member| has_room(member) == Some(true)))
    };
    observed.alarms()?.iter().find(over).cloned().map(Step::Disarm)
}
