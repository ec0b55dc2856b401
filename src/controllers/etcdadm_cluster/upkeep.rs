//! Edits that keep owners, labels, annotations and conditions true. No I/O.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Map, json};

use super::hosts::Site;
use super::observe::Observed;
use super::step::{Purpose, Step, Subject};
use crate::api::capi::MachineCondition;
use crate::api::names::{self, ClusterSecret};
use crate::machines::{self, inheritance};
use crate::membership::Fate;
use crate::objects;

const UP_TO_DATE: &str = "UpToDate";

/// Owner references decide what `clusterctl move` carries and what is deleted with the cluster.
pub fn own(observed: &Observed) -> Option<Step> {
    let Observed { object, cluster, secrets, .. } = observed;
    let edit = |subject, patch, what: String| Step::edit(Purpose::Own, subject, patch, format!("Own {what}"));
    let machine = observed.hosts().filter(|(_, host)| host.stays()).find_map(|(site, host)| {
        let patch = machines::hold(&site.parts.machine, objects::reference(object, true))?;
        Some(edit(Subject::Machine(site.name()), patch, format!("Machine {}", host.name)))
    });
    let secret = |secret: &Secret, metadata| {
        edit(Subject::Secret(secret.name_any()), json!({"metadata": metadata}), format!("Secret {}", secret.name_any()))
    };
    let orphan = || {
        let orphan = secrets.ours.iter().find(|secret| secret.owner_references().is_empty())?;
        Some(secret(orphan, json!({"ownerReferences": [objects::reference(object, true)]})))
    };
    let adopted = || {
        let adopted = secrets.others.iter().find(|secret| comes_with_adoption(observed, secret))?;
        Some(secret(adopted, json!({"labels": {names::ETCD_CLUSTER_LABEL: object.name_any()}})))
    };
    let template = || {
        let found = observed.template.as_ref().ok().filter(|found| !objects::is_owned_by(&found.object, cluster))?;
        let owners = objects::owners_with(&found.object, objects::reference(cluster, false));
        let note = "Make the Cluster an owner of the machine template";
        Some(Step::edit(Purpose::Own, Subject::Template, json!({"metadata": {"ownerReferences": owners}}), note))
    };
    machine.or_else(orphan).or_else(adopted).or_else(template)
}

/// The other controller's Secrets lack our label. A CA that it did not own is the user's.
fn comes_with_adoption(observed: &Observed, secret: &Secret) -> bool {
    let is_ca = [ClusterSecret::Ca, ClusterSecret::PeerCa]
        .iter()
        .any(|which| observed.secrets.name(*which) == secret.name_any());
    objects::is_owned_by(secret, &observed.object)
        || (!is_ca && observed.foreign_secret.is_none() && observed.sites.iter().any(Site::is_adopted))
}

/// What the planner must still know after a restart, and the label that the other controller's users look for.
pub fn note_health(observed: &Observed, now: Timestamp) -> Option<Step> {
    let membership = &observed.membership;
    observed.hosts().filter(|(_, host)| host.fate != Fate::Released).find_map(|(site, host)| {
        let healthy = observed.is_committed() && membership.is_healthy_voter(host);
        let expiry = observed.report_of(&host.name).filter(|_| healthy).and_then(|report| report.certificate_expiry);
        let mut annotations = Map::new();
        if membership.ailing_since(host, now) != host.ailing_since {
            annotations.insert(names::UNHEALTHY_SINCE_ANNOTATION.into(), json!(membership.ailing_since(host, now)));
        }
        if expiry.is_some() && expiry != site.time(names::CERTIFICATES_EXPIRY_ANNOTATION) {
            annotations.insert(names::CERTIFICATES_EXPIRY_ANNOTATION.into(), json!(expiry));
        }
        let label = healthy && !site.has_been_ready();
        (label || !annotations.is_empty()).then(|| {
            let labels = if label { json!({names::ETCD_READY_LABEL: "true"}) } else { json!({}) };
            let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
            Step::edit(
                Purpose::NoteHealth,
                Subject::Machine(site.name()),
                patch,
                format!("Note the health of {}", host.name),
            )
        })
    })
}

/// Timeouts also reach a Machine that is being deleted, since they may be what it waits for.
pub fn inherit(observed: &Observed) -> Option<Step> {
    let wish = observed.wish.as_ref().ok()?;
    observed.hosts().find_map(|(site, host)| {
        let parts = &site.parts;
        let timeouts = (parts.machine.spec.deletion.clone().defaulted() != wish.deletion)
            .then(|| (Subject::Machine(site.name()), json!({"spec": {"deletion": wish.deletion}})));
        let machine = || Some((Subject::Machine(site.name()), inheritance::patch(&parts.machine, &wish.inherited)?));
        let config =
            || Some((Subject::Config(site.name()), inheritance::patch(parts.config.as_ref()?, &wish.inherited)?));
        let infrastructure = || {
            let patch = inheritance::patch(&parts.infrastructure.as_ref().ok()?.object, &wish.inherited)?;
            Some((Subject::Infrastructure(site.name()), patch))
        };
        let metadata = || machine().or_else(config).or_else(infrastructure).filter(|_| host.stays());
        let (subject, patch) = timeouts.or_else(metadata)?;
        Some(Step::edit(Purpose::Inherit, subject, patch, format!("Apply spec.machineTemplate to {}", host.name)))
    })
}

/// Cluster API leaves a Machine's `UpToDate` condition to its owner.
pub fn report_machines(observed: &Observed, now: Timestamp) -> Option<Step> {
    observed.hosts().filter(|(_, host)| host.stays()).find_map(|(site, host)| {
        // Until Cluster API has written its own, it would only have to try again.
        let conditions = &site.parts.machine.status.as_ref().filter(|_| site.enrolled().is_some())?.conditions;
        let (status, reason) = if host.due.is_some() { ("False", "NotUpToDate") } else { ("True", UP_TO_DATE) };
        let message = host.due.map(|due| format!("It is to be replaced, since {due}.")).unwrap_or_default();
        if conditions.iter().any(|old| old.kind == UP_TO_DATE && old.status == status && old.message == message) {
            return None;
        }
        let ours = MachineCondition {
            kind: UP_TO_DATE.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            last_transition_time: Some(Time(now)),
            observed_generation: site.parts.machine.metadata.generation,
        };
        let conditions: Vec<_> = conditions.iter().filter(|old| old.kind != UP_TO_DATE).chain([&ours]).collect();
        let note = format!("Set the UpToDate condition of {}", host.name);
        Some(Step::edit(
            Purpose::ReportMachine,
            Subject::MachineStatus(site.name()),
            json!({"conditions": conditions}),
            note,
        ))
    })
}

/// EKS Anywhere's control plane copies `status.endpoints` as soon as `upgrading` is gone, so status comes first.
pub fn end_upgrade(observed: &Observed, now: Timestamp) -> Option<Step> {
    let (object, membership) = (&observed.object, &observed.membership);
    let present = |key: &&str| object.annotations().contains_key(*key);
    let key = [names::UPGRADING_ANNOTATION, names::UPGRADE_COMPLETE_ANNOTATION].into_iter().find(present)?;
    let status = object.status.as_ref().filter(|status| status.observed_generation == object.metadata.generation)?;
    let told = status.ready == Some(true) && status.endpoints == observed.client_urls() && observed.is_ready(now);
    let over = key == names::UPGRADING_ANNOTATION || membership.hosts.len() == membership.replicas;
    (told && over).then(|| {
        let patch = json!({"metadata": {"annotations": {key: null}}});
        Step::edit(Purpose::EndUpgrade, Subject::EtcdadmCluster, patch, format!("Remove annotation {key}"))
    })
}
