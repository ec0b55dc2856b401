//! Whole passes over a control plane with etcd as pods, whose members the manager does not reach.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use super::components::{ETCD_ANNOTATION, FORMATION_ANNOTATION, VERSION_ANNOTATION};
use super::exposure::Exposure;
use super::immutable::{self, Edits, Inputs};
use super::keys::Keys;
use super::memo::Memo;
use super::observe::{Backing, Observed, holder};
use super::versions::Running;
use super::wish::Wish;
use super::{plan, status};
use crate::api::capi::Cluster;
use crate::api::condition::Cause;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::status::QuorateHostedControlPlaneStatus as Status;
use crate::api::names::{self, CONTROL_PLANE_RECORD_ANNOTATION as RECORD, ClusterSecret, HOSTED_LABEL};
use crate::api::reading;
use crate::controllers::fleet::{Secrets, generate, read_record, record};
use crate::controllers::immutable::ACCEPT_ANNOTATION;
use crate::etcd::survey::{Offers, Probe, Sighting, Survey, Target};
use crate::extremes::{annotation_texts, specs, try_sample};
use crate::hosted::deed::Action;
use crate::hosted::engine::Stock;
use crate::hosted::etcd::{Estate, Pods, Terms};
use crate::hosted::names::Names;
use crate::machines::Owner;
use crate::objects;
use crate::pki::Pair;
use ClusterSecret::{CaCertificate, FrontProxyCa, KubernetesCa, PeerCa, Record, ServiceAccountKeys};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const KIND: &str = "QuorateHostedControlPlane";

#[derive(Clone)]
struct World {
    object: QuorateHostedControlPlane,
    stock: Stock,
}

fn secret(which: ClusterSecret, data: &[(&str, &str)]) -> Secret {
    objects::secret(which.name("demo"), Default::default(), Default::default(), data)
}

fn key_secret(which: ClusterSecret, pair: &Pair) -> Secret {
    secret(which, &[("tls.crt", &pair.certificate), ("tls.key", &pair.key)])
}

impl World {
    /// One that has served, and whose components are all ready.
    fn new() -> Self {
        let memo = json!({"format": 1, "initialized": true, "version": "v1.34.3"}).to_string();
        let metadata = json!({"name": "demo", "namespace": "ns", "annotations": {RECORD: memo}});
        let object = from_value(json!({"metadata": metadata, "spec": {"version": "v1.34.3"}})).unwrap();
        let mut world = Self { object, stock: Stock::default() };

        let ca = generate(PeerCa, NOW).unwrap();
        world.stock.secrets = [KubernetesCa, FrontProxyCa, CaCertificate, PeerCa].map(|it| key_secret(it, &ca)).into();
        world.stock.secrets.push(key_secret(ServiceAccountKeys, &generate(ServiceAccountKeys, NOW).unwrap()));
        let seat = json!({"formation": "00", "start": "refuse"});
        let member = json!({"name": "a", "size": "8Gi", "address": "10.0.0.1", "seat": seat});
        let etcd = json!({
            "format": 1, "etcdVersion": "3.6.17", "proposal": {"id": "00", "founders": []}, "clusterID": "7", "pods": [member],
        });
        world.stock.secrets.push(secret(Record, &[(record::KEY, &etcd.to_string())]));

        for _ in 0..4 {
            world.pass();
            for service in &mut world.stock.services {
                service.spec.get_or_insert_default().cluster_ip = Some("10.0.0.9".into());
            }
            for deployment in &mut world.stock.deployments {
                deployment.status.get_or_insert_default().ready_replicas = Some(1);
            }
        }
        let memo = json!(world.observe().unwrap().memo).to_string();
        world.object.annotations_mut().insert(RECORD.into(), memo);
        assert_eq!(world.stock.deployments.len(), 3);
        world
    }

    /// What `observe::observe` makes of these objects.
    fn observe(&self) -> Result<Observed, Cause> {
        let (mut object, stock, names) = (self.object.clone(), self.stock.clone(), Names::new("demo", "ns"));
        let mut cluster = Cluster::new("demo", Default::default());
        let mut secrets = Secrets::new("demo", stock.secrets.clone());
        let mut memo = Memo::of_or_inherited(&object, stock.get("demo-apiserver"))?;
        let inputs = Inputs { object: &mut object, cluster: &mut cluster, secrets: &mut secrets };
        let Edits { report, replaced_keys } = immutable::keep(inputs, &mut memo, &names)?;
        let versions = Running { stock: &stock, names: &names, now: NOW }.versions(&memo);
        let wish = Wish::new(&object, &versions);
        let (owner, heir) = (Owner::new(&object, HOSTED_LABEL, &[]), objects::reference(&cluster, false));
        let estate = Estate { names, owner, heir, secrets, replaced_keys, validity: wish.validity };
        let terms = Terms {
            spec: object.spec.etcd.pods.clone().unwrap_or_default(),
            site: wish.site.as_ref().map_err(Clone::clone),
            repository: &wish.repository,
            initialized: memo.initialized,
        };
        let survey = Survey { targets: vec![Target::default()], ..Survey::default() };
        let probe = Probe { survey, sightings: vec![Sighting::None], roster: None, offers: Offers::new() };
        let record = read_record(&estate.secrets, &estate.owner)?;
        let pods = Pods::interpret(terms, &estate, &stock, record, probe, Default::default(), NOW);
        Ok(Observed {
            time: NOW,
            holder: holder(&object, Some(&cluster)),
            keys: Keys::of(&estate, NOW),
            exposure: Exposure::new(&object.spec, &cluster, stock.get("demo-apiserver"), None),
            addresses: Vec::new(),
            mounted: Vec::new(),
            backing: Backing::Pods(Box::new(pods)),
            upgrade: Default::default(),
            karmada: None,
            workers: Default::default(),
            management: Default::default(),
            edits: report,
            deletion: None,
            object,
            cluster,
            memo,
            versions,
            wish,
            estate,
            stock,
        })
    }

    /// Makes one pass, and returns its writes and its status.
    fn pass(&mut self) -> (Vec<String>, Status) {
        let observed = match self.observe() {
            Ok(observed) => observed,
            Err(cause) => return (Vec::new(), status::refused(&self.object, cause, None, &self.stock, NOW)),
        };
        let plan = plan::plan(&observed, &Default::default(), None, NOW);
        let mut writes = Vec::new();
        for action in plan.deeds.iter().flat_map(|deed| deed.actions()) {
            if let Action::Write(write) = action {
                writes.push(write);
            }
        }
        if !writes.is_empty() {
            self.stock.edit(|objects| writes.iter().for_each(|write| write.apply_to(objects)));
        }
        (writes.iter().map(ToString::to_string).collect(), status::status(&observed, &plan, None, true, NOW))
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
    let of = |kind: &str| json!(status.conditions.iter().find(|condition| condition.kind == kind));
    [of("SpecValid")["status"].take(), of("SpecValid")["reason"].take(), of("Available")["status"].take()]
}

#[test]
fn a_replaced_key_is_reported_and_signs_nothing_and_the_rest_is_tended() {
    let (settled, other) = (World::new(), generate(PeerCa, NOW).unwrap());
    for which in [FrontProxyCa, CaCertificate, PeerCa] {
        let mut world = settled.clone();
        let lost = [which.name("demo"), "demo-scheduler".into()];
        world.stock.secrets.retain(|secret| !lost.contains(&secret.name_any()));
        world.stock.secrets.push(key_secret(which, &other));
        let (mut writes, status) = world.pass();
        writes.retain(|write| write.contains(" Secret ") || write.contains(" StatefulSet "));
        assert_eq!(writes, ["Create Secret demo-scheduler"]);
        assert_eq!(validity_and_availability(&status), ["False", "CannotBeChanged", "True"]);
    }
}

#[test]
fn another_kind_of_etcd_is_an_invalid_spec_and_the_api_stays_available() {
    let mut world = World::new();
    world.object.spec.etcd = from_value(json!({"clusterRef": {"name": "other"}})).unwrap();
    let (writes, status) = world.pass();
    assert!(writes.is_empty());
    assert_eq!(validity_and_availability(&status), ["False", "CannotBeChanged", "True"]);
}

#[test]
fn extreme_specs_are_planned() {
    let settled = World::new();
    let versions = settled.observe().unwrap().versions;
    // Without first values, no edit is undone before the plan sees it.
    let memo = json!({"format": 1, "initialized": true}).to_string();
    let object = json!({"metadata": {"name": "demo", "annotations": {RECORD: memo}}, "spec": {"version": "v1.34.3"}});
    let cases = specs(KIND, &object);
    let read = |object: &Value| reading::from_str::<QuorateHostedControlPlane>(&object.to_string()).unwrap();
    try_sample(cases.clone(), usize::MAX, |object| drop(Wish::new(&read(object), &versions)));
    try_sample(cases, 60, |object| World { object: read(object), stock: settled.stock.clone() }.take_up_change());
}

#[test]
fn extreme_annotations_are_planned() {
    const ISSUED: &str = "controlplane.cluster.x-k8s.io/quorate-issued";
    let settled = World::new();
    let issued = &settled.stock.get::<Secret>("demo-scheduler").unwrap().annotations()[ISSUED];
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
        cases.extend(annotation_texts(usual).into_iter().map(|text| (format!("{key}: {text}"), (key, text))));
    }
    try_sample(cases, 60, |(key, text)| {
        let mut world = settled.clone();
        let Stock { secrets, services, deployments, .. } = &mut world.stock;
        let templates = deployments.iter_mut().filter_map(|it| it.spec.as_mut()?.template.metadata.as_mut());
        let others =
            secrets.iter_mut().map(|it| &mut it.metadata).chain(services.iter_mut().map(|it| &mut it.metadata));
        for metadata in templates.chain(others).chain([&mut world.object.metadata]) {
            metadata.annotations.get_or_insert_default().insert(key.to_string(), text.clone());
        }
        world.pass();
    });
}
