//! Whole passes over a control plane with etcd as pods, whose members the manager does not reach.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use super::components::{ETCD_ANNOTATION, FORMATION_ANNOTATION, VERSION_ANNOTATION};
use super::exposure::Exposure;
use super::immutable::{self, Inputs};
use super::keys::Keys;
use super::observe::{HostedContext, HostedEtcd, Observed, ownership};
use super::stored::HostedRecord;
use super::validation::ValidatedSpec;
use super::versions::Running;
use super::{plan, status};
use crate::api::capi::Cluster;
use crate::api::condition::Cause;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::status::QuorateHostedControlPlaneStatus as Status;
use crate::api::names::{
    self, CONTROL_PLANE_RECORD_ANNOTATION as RECORD, ClusterSecret, HOSTED_LABEL,
};
use crate::api::reading;
use crate::controllers::immutable::ACCEPT_ANNOTATION;
use crate::engine::{Secrets, membership, record};
use crate::etcd::probe::{Probe, ProbeRequest, ProbeResult, Target};
use crate::extremes::{annotation_texts, specs, try_sample};
use crate::hosted::LiveObjects;
use crate::hosted::names::Names;
use crate::members::generate_keys;
use crate::members::observe::{ProbedEtcd, StoredEtcd};
use crate::members::pods::{PodContext, PodInputs};
use crate::objects::{self, Owner};
use crate::pki::Pair;
use ClusterSecret::{
    CaCertificate, FrontProxyCa, KubernetesCa, PeerCa, Record, ServiceAccountKeys,
};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const KIND: &str = "QuorateHostedControlPlane";

#[derive(Clone)]
struct World {
    object: QuorateHostedControlPlane,
    live_objects: LiveObjects,
}

fn secret(which: ClusterSecret, data: &[(&str, &str)]) -> Secret {
    objects::secret(
        which.name("demo"),
        Default::default(),
        Default::default(),
        data,
    )
}

fn key_secret(which: ClusterSecret, pair: &Pair) -> Secret {
    secret(
        which,
        &[("tls.crt", &pair.certificate), ("tls.key", &pair.key)],
    )
}

impl World {
    /// Returns a control plane that has served, and whose components are all ready.
    fn new() -> Self {
        let record = json!({"format": 1, "initialized": true, "version": "v1.34.3"}).to_string();
        let metadata = json!({"name": "demo", "namespace": "ns", "annotations": {RECORD: record}});
        let object =
            from_value(json!({"metadata": metadata, "spec": {"version": "v1.34.3"}})).unwrap();
        let mut world = Self {
            object,
            live_objects: LiveObjects::default(),
        };

        let ca = generate_keys(PeerCa, crate::pki::CA_LIFETIME, NOW).unwrap();
        world.live_objects.secrets = [KubernetesCa, FrontProxyCa, CaCertificate, PeerCa]
            .map(|which| key_secret(which, &ca))
            .into();
        world.live_objects.secrets.push(key_secret(
            ServiceAccountKeys,
            &generate_keys(ServiceAccountKeys, crate::pki::CA_LIFETIME, NOW).unwrap(),
        ));
        let initial_cluster = json!({"formation": "00", "start": "refuse"});
        let member =
            json!({"name": "a", "size": "8Gi", "address": "10.0.0.1", "seat": initial_cluster});
        let etcd = json!({
            "format": 1, "etcdVersion": "3.6.17", "proposal": {"id": "00", "founders": []}, "clusterID": "7", "pods": [member],
        });
        world
            .live_objects
            .secrets
            .push(secret(Record, &[(record::KEY, &etcd.to_string())]));

        for _ in 0..4 {
            world.pass();
            for service in &mut world.live_objects.services {
                service.spec.get_or_insert_default().cluster_ip = Some("10.0.0.9".into());
            }
            for deployment in &mut world.live_objects.deployments {
                deployment.status.get_or_insert_default().ready_replicas = Some(1);
            }
        }
        let record = json!(world.observe().unwrap().record).to_string();
        world.object.annotations_mut().insert(RECORD.into(), record);
        assert_eq!(world.live_objects.deployments.len(), 3);
        world
    }

    /// What `observe::observe` makes of these objects.
    fn observe(&self) -> Result<Observed, Cause> {
        let mut object = self.object.clone();
        let live_objects = Arc::new(self.live_objects.clone());
        let names = Names::new("demo", "ns");
        let mut cluster = Cluster::new("demo", Default::default());
        let mut secrets = Secrets::new("demo", live_objects.secrets.clone());
        let mut record =
            HostedRecord::of_or_inherited(&object, live_objects.get("demo-apiserver"))?;
        let inputs = Inputs {
            object: &mut object,
            cluster: &mut cluster,
            secrets: &mut secrets,
        };
        let edits = immutable::keep(inputs, &mut record, &names)?;
        let versions = Running {
            live_objects: &live_objects,
            names: &names,
            now: NOW,
        }
        .versions(&record);
        let validated = ValidatedSpec::new(&object, &versions);
        let context = HostedContext {
            names,
            owner: Owner::new(&object, HOSTED_LABEL, &[]),
            cluster_owner: objects::reference(&cluster, false),
            secrets,
        };
        let inputs = PodInputs {
            owner: context.owner.clone(),
            cluster_name: "demo".into(),
            context: PodContext {
                names: context.names.clone(),
                ownership: ownership(&object, Some(&cluster)),
                cluster_owner: context.cluster_owner.clone(),
                validity: validated.validity,
                own_image: None,
                live: live_objects.clone(),
            },
            stored: StoredEtcd::open(context.secrets.clone(), &context.owner, CaCertificate, NOW)?,
            restores: Default::default(),
            spec: object.spec.etcd.pods.clone().unwrap_or_default(),
            placement: validated.placement.as_ref().map_err(Clone::clone),
            image_repository: &validated.repository,
            initialized: record.initialized,
        };
        let request = ProbeRequest {
            targets: vec![Target::default()],
            ..ProbeRequest::default()
        };
        let probe = Probe {
            request,
            results: vec![ProbeResult::None],
            ..Probe::default()
        };
        let pods = inputs.interpret(ProbedEtcd::of(probe), NOW);
        Ok(Observed {
            followers: None,
            time: NOW,
            ownership: ownership(&object, Some(&cluster)),
            keys: Keys::of(&context.secrets, NOW),
            exposure: Exposure::new(
                &object.spec,
                &cluster,
                live_objects.get("demo-apiserver"),
                None,
            ),
            addresses: Vec::new(),
            mounted: Vec::new(),
            etcd: HostedEtcd::Pods(Box::new(pods)),
            karmada: None,
            workers: Default::default(),
            management: Default::default(),
            edits,
            deletion: None,
            object,
            cluster,
            record,
            versions,
            validated,
            context,
            live_objects,
        })
    }

    /// Makes one pass, and returns its writes and its status.
    fn pass(&mut self) -> (Vec<String>, Status) {
        let observed = match self.observe() {
            Ok(observed) => observed,
            Err(cause) => {
                return (
                    Vec::new(),
                    status::refused(&self.object, cause, None, &self.live_objects, NOW),
                );
            }
        };
        let plan = plan::plan(&observed, &Default::default(), membership::plan, NOW);
        let mut writes = Vec::new();
        for operation in plan
            .independent
            .iter()
            .flat_map(|action| action.operations.as_ref().unwrap())
        {
            if let plan::Operation::Write(write) = operation {
                writes.push(write);
            }
        }
        if !writes.is_empty() {
            self.live_objects
                .edit(|objects| writes.iter().for_each(|write| write.apply_to(objects)));
        }
        (
            writes.iter().map(ToString::to_string).collect(),
            status::status(&observed, &plan, None, true, NOW),
        )
    }

    /// A component is rendered only once its Secret is issued, which takes a second pass.
    fn take_up_change(&mut self) {
        if self.pass().0.iter().any(|write| write.contains(" Secret ")) {
            self.pass();
        }
    }
}

/// The status and the reason of `SpecValid`, and the status of `Available`.
fn validity_and_availability(status: &Status) -> [Value; 3] {
    let of = |kind: &str| {
        json!(
            status
                .conditions
                .iter()
                .find(|condition| condition.kind == kind)
        )
    };
    [
        of("SpecValid")["status"].take(),
        of("SpecValid")["reason"].take(),
        of("Available")["status"].take(),
    ]
}

#[test]
fn a_replaced_key_is_reported_and_signs_nothing_and_the_rest_is_tended() {
    let settled = World::new();
    let other = generate_keys(PeerCa, crate::pki::CA_LIFETIME, NOW).unwrap();
    for which in [FrontProxyCa, CaCertificate, PeerCa] {
        let mut world = settled.clone();
        let lost = [which.name("demo"), "demo-scheduler".into()];
        world
            .live_objects
            .secrets
            .retain(|secret| !lost.contains(&secret.name_any()));
        world.live_objects.secrets.push(key_secret(which, &other));
        let (mut writes, status) = world.pass();
        writes.retain(|write| write.contains(" Secret ") || write.contains(" StatefulSet "));
        assert_eq!(writes, ["Create Secret demo-scheduler"]);
        assert_eq!(
            validity_and_availability(&status),
            ["False", "CannotBeChanged", "True"]
        );
    }
}

#[test]
fn another_kind_of_etcd_is_an_invalid_spec_and_the_api_stays_available() {
    let mut world = World::new();
    world.object.spec.etcd = from_value(json!({"clusterRef": {"name": "other"}})).unwrap();
    let (writes, status) = world.pass();
    assert!(writes.is_empty());
    assert_eq!(
        validity_and_availability(&status),
        ["False", "CannotBeChanged", "True"]
    );
}

#[test]
fn extreme_specs_are_planned() {
    let settled = World::new();
    let versions = settled.observe().unwrap().versions;
    // Without first values, no edit is undone before the plan sees it.
    let record = json!({"format": 1, "initialized": true}).to_string();
    let object = json!({"metadata": {"name": "demo", "annotations": {RECORD: record}}, "spec": {"version": "v1.34.3"}});
    let cases = specs(KIND, &object);
    let read = |object: &Value| {
        reading::from_str::<QuorateHostedControlPlane>(&object.to_string()).unwrap()
    };
    try_sample(cases.clone(), usize::MAX, |object| {
        drop(ValidatedSpec::new(&read(object), &versions))
    });
    try_sample(cases, 60, |object| {
        World {
            object: read(object),
            live_objects: settled.live_objects.clone(),
        }
        .take_up_change()
    });
}

#[test]
fn extreme_annotations_are_planned() {
    const ISSUED: &str = "controlplane.cluster.x-k8s.io/quorate-issued";
    let settled = World::new();
    let issued = &settled
        .live_objects
        .get::<Secret>("demo-scheduler")
        .unwrap()
        .annotations()[ISSUED];
    let mut cases = Vec::new();
    for (key, usual) in [
        (RECORD, settled.object.annotations()[RECORD].as_str()),
        (ISSUED, issued),
        (ACCEPT_ANNOTATION, ""),
        (names::SKIP_COREDNS_ANNOTATION, ""),
        (names::SKIP_KUBE_PROXY_ANNOTATION, ""),
        (VERSION_ANNOTATION, ""),
        (ETCD_ANNOTATION, ""),
        (FORMATION_ANNOTATION, ""),
    ] {
        cases.extend(
            annotation_texts(usual)
                .into_iter()
                .map(|text| (format!("{key}: {text}"), (key, text))),
        );
    }
    try_sample(cases, 60, |(key, text)| {
        let mut world = settled.clone();
        let LiveObjects {
            secrets,
            services,
            deployments,
            ..
        } = &mut world.live_objects;
        let templates = deployments
            .iter_mut()
            .filter_map(|deployment| deployment.spec.as_mut()?.template.metadata.as_mut());
        let others = secrets
            .iter_mut()
            .map(|secret| &mut secret.metadata)
            .chain(services.iter_mut().map(|service| &mut service.metadata));
        for metadata in templates.chain(others).chain([&mut world.object.metadata]) {
            metadata
                .annotations
                .get_or_insert_default()
                .insert(key.to_string(), text.clone());
        }
        world.pass();
    });
}
