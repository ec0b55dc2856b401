//! Taking over a cluster that has formed and has no record: aws/etcdadm-controller's, or our own. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::hosts::Site;
use super::observe::Observed;
use super::record::{Proposal, Record};
use super::step::{Purpose, Step, Subject};
use crate::api::condition::{Cause, Severity};
use crate::api::names::{self, ClusterSecret};
use crate::api::network::host_of;
use crate::etcd::enrolment::Enrolment;
use crate::etcd::member::FormationMark;
use crate::etcd::survey::{Health, Sighting};
use crate::machines;
use crate::membership::{Member, Trouble};

/// The step towards a record, if there is one, and what to say meanwhile.
pub fn take_over(observed: &Observed, now: Timestamp) -> (Option<Step>, Cause) {
    // Only members that we never enrolled may lack a formation id with good reason. Ours would have been wiped.
    if !is_theirs(observed) {
        let message = format!(
            "This etcd has formed, but Secret {} does not say so, and no quorum of members that Quorate enrolled is there \
             to ask. Nothing is changed and no new cluster is formed. Restore the Secret, or bring the hosts back.",
            observed.secrets.name(ClusterSecret::Record)
        );
        return (recover(observed), Cause::new(Severity::Error, "RecordMissing", message));
    }
    match next(observed, now) {
        Ok(step) => {
            let cause = Cause::new(Severity::Info, "InProgress", format!("Next step: {step}."));
            (Some(step), cause)
        }
        Err(why) => {
            let message = format!("This running etcd cannot be taken over yet, and nothing is changed: {why}.");
            (None, Cause::new(Severity::Error, "CannotAdopt", message))
        }
    }
}

/// Whether the other controller set up some hosts, and we none.
pub fn is_theirs(observed: &Observed) -> bool {
    let enrolled = observed.sites.iter().any(|site| site.enrolled().is_some() && !site.is_adopted());
    !enrolled && observed.sites.iter().any(|site| site.is_foreign() || site.is_adopted())
}

fn next(observed: &Observed, now: Timestamp) -> Result<Step, String> {
    let membership = &observed.membership;
    observed.ca.as_ref().map_err(ToString::to_string)?;
    let cluster = |sighting: &Sighting| match sighting {
        Sighting::Member(report, _) => Some(report.cluster_id),
        _ => None,
    };
    // Once we hold the Machines, the user could not delete one before there is a record.
    let loose = observed.sites.iter().any(|site| !machines::is_held(&site.parts.machine));
    if loose && observed.etcd.sightings.iter().filter_map(cluster).collect::<BTreeSet<_>>().len() > 1 {
        return Err("its Machines run more than one etcd cluster; delete those whose data you do not want".into());
    }
    if membership.members.is_none() {
        return Err(format!("no quorum can be seen among {}", Trouble::list(&membership.troubles())));
    }
    if !is_of_most(observed) {
        return Err(
            "the etcd that answers is not that of most Machines; delete those whose data you do not want".into()
        );
    }
    if let Some(step) = adopt(observed, now) {
        return Ok(step);
    }
    // It would be removed for having no Machine, which may only be one that we cannot reach.
    if let Some(member) = membership.voters().find(|member| member.heard && membership.host_of(member).is_none()) {
        return Err(format!("member {:x} at {} is running, and no Machine answers for it", member.id, member.peer_url));
    }
    if observed.secrets.get(ClusterSecret::PeerCa).is_none() {
        return Ok(Step::ShareCa);
    }
    Ok(recover(observed).unwrap_or(Step::Mark))
}

/// Ties a Machine to its member: the one that answers at its address or else, if none does, the one that claims to be there.
pub fn adopt(observed: &Observed, now: Timestamp) -> Option<Step> {
    let members = observed.membership.members.as_ref()?;
    let free = |member: &&Member| observed.membership.hosts.iter().all(|host| host.member_id != Some(member.id));
    let mut foreign = observed.sites.iter().zip(&observed.etcd.sightings).filter(|(site, _)| site.is_foreign());
    foreign.find_map(|(site, sighting)| {
        let (member, address, version) = match sighting {
            Sighting::Member(report, Health::Good { .. }) => (
                members.iter().filter(free).find(|member| member.id == report.member_id)?,
                report.address,
                report.version.clone(),
            ),
            _ => {
                let member = members.iter().filter(free).find(|member| site.addresses.serve(&member.peer_url))?;
                (member, host_of(&member.peer_url).parse().ok()?, observed.versions.iter().min()?.to_string())
            }
        };
        let enrolment = Enrolment::adopt(address, member.id, version, now);
        let patch = json!({"metadata": {"annotations": {names::ENROLMENT_ANNOTATION: enrolment.to_json()}}});
        let note = format!("Adopt {}, which runs member {:x} at {address}", site.name(), member.id);
        Some(Step::edit(Purpose::AdoptMachine, Subject::Machine(site.name()), patch, note))
    })
}

/// Whether the member list accounts for most Machines that have run a member. While the others are down, one wiped or
/// foreign host has a quorum of its own, and with its word in the record they would all be replaced.
fn is_of_most(observed: &Observed) -> bool {
    let Some(members) = &observed.membership.members else { return false };
    let listed = |site: &Site, host| {
        observed.membership.member_of(host).is_some()
            || (site.is_foreign() && members.iter().any(|member| site.addresses.serve(&member.peer_url)))
    };
    // A deleted Machine's member may have left already.
    let veterans = observed.hosts().filter(|(site, _)| site.has_been_ready() || site.is_foreign() || site.is_adopted());
    let votes: Vec<_> = veterans.map(|(site, host)| (listed(site, host), host.stays())).collect();
    let against = votes.iter().filter(|(listed, stays)| !listed && *stays).count();
    against == 0 || votes.iter().filter(|(listed, _)| *listed).count() > against
}

fn recover(observed: &Observed) -> Option<Step> {
    is_of_most(observed).then_some(())?;
    let (_, report) = observed.etcd.survey.spokesman(&observed.etcd.sightings)?;
    let FormationMark::Holds(id) = &report.formation else { return None };
    let mut record = Record::new(observed.versions.iter().min()?.to_string());
    record.proposal = Some(Proposal { id: id.clone(), founders: Vec::new() });
    record.cluster_id = Some(report.cluster_id);
    Some(Step::Recover(record))
}
