//! A namespace with the members a, b and c, of which a leads.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::api::condition::Cause;
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::component::PodPlacement;
use crate::api::names::{COMPONENT_LABEL, ClusterSecret, HOSTED_LABEL};
use crate::api::network::peer_url;
use crate::api::restore::{EtcdRestore, RestoreRecord, STAMP_ANNOTATION};
use crate::engine::maintenance::corruption::DataFindings;
use crate::engine::membership::{self, Member};
use crate::engine::record::{self, InitialCluster, PodEntry, Proposal, Record, Start};
use crate::engine::restore::{RestoreRequest, Restores};
use crate::engine::rotation::{self, secret_value};
use crate::engine::upgrade::{Upgrade, Versions};
use crate::engine::{Operation, Plan, PlanBuilder, Secrets, status};
use crate::etcd::endpoint::{Credentials, Endpoint};
use crate::etcd::hashes::Verdict;
use crate::etcd::member::{Alarm, FormationMark, MemberList, Report};
use crate::etcd::probe::{Health, Offers, Probe, ProbeResult, Target};
use crate::hosted::names::Names;
use crate::hosted::{LiveObjects, Ownership, Write};
use crate::members::generate_keys;
use crate::members::observe::{ProbedEtcd, StoredEtcd};
use crate::members::pods::{
    MEMBER_LABEL, PodChange, PodContext, PodGroup, PodInputs, ROLE, objects,
};
use crate::objects::Owner;
use crate::pki::YEAR;

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// When the first members and their CAs were made.
const CREATED: Timestamp = Timestamp::constant(1_800_000_000 - 7200, 0);
/// What `World::settle` returns if nothing was done.
pub const NOTHING: [&str; 0] = [];

pub struct World {
    pub spec: Value,
    pub live_objects: LiveObjects,
    /// The members that the manager cannot reach.
    pub silent: BTreeSet<&'static str>,
    /// The revision of the members that answer, if it is not 1.
    pub revisions: BTreeMap<String, i64>,
    pub alarms: BTreeSet<Alarm>,
    /// What the last comparison has found. The ids of a, b and c are 1, 2 and 3.
    pub verdict: Verdict,
    pub restore: Option<EtcdRestore>,
    /// Whether an upgrade waits for its snapshot.
    pub awaits_snapshot: bool,
    /// A live member that leads, and that the record lacks.
    pub unrecorded_leader: Option<Member>,
    /// Whether the members that answer are cut off from each other.
    pub partitioned: bool,
    pub database_bytes: u64,
    /// Whether the control plane's API has answered.
    pub initialized: bool,
}

/// What one pass has done.
#[derive(Default)]
pub struct Pass {
    /// Whether any object has changed.
    pub wrote: bool,
    /// The writes to StatefulSets, and the reasons of the events.
    pub events: Vec<String>,
}

fn owner() -> Owner {
    let object = QuorateHostedControlPlane::new("demo", Default::default());
    Owner::new(&object, HOSTED_LABEL, &[])
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            spec: json!({}),
            live_objects: LiveObjects::default(),
            silent: BTreeSet::new(),
            revisions: BTreeMap::new(),
            alarms: BTreeSet::new(),
            verdict: Verdict::default(),
            restore: None,
            awaits_snapshot: false,
            unrecorded_leader: None,
            partitioned: false,
            database_bytes: 1,
            initialized: true,
        };
        let mut record = Record::new("3.6.17".into());
        record.proposal = Some(Proposal {
            id: "00".into(),
            founders: Vec::new(),
        });
        record.cluster_id = Some(7);
        for (name, last) in [("a", 1), ("b", 2), ("c", 3)] {
            record.pods.push(PodEntry {
                name: name.into(),
                created: NOW - SignedDuration::from_hours(2),
                size: "8Gi".into(),
                address: Some([10, 0, 0, last].into()),
                initial_cluster: Some(InitialCluster {
                    formation: "00".into(),
                    start: Start::Found("a=…".into()),
                }),
                ..PodEntry::default()
            });
        }
        world.store_record(&record);
        for which in [ClusterSecret::CaCertificate, ClusterSecret::PeerCa] {
            let ca =
                generate_keys(ClusterSecret::PeerCa, crate::pki::CA_LIFETIME, CREATED).unwrap();
            world.store_secret(which, &[("tls.crt", &ca.certificate), ("tls.key", &ca.key)]);
        }
        world.settle();
        for name in ["a", "b", "c"] {
            world.run(name);
        }
        world.settle();
        for service in &mut world.live_objects.services {
            let name = service.name_any();
            if let Some(address) = record.pod_mut(&name).and_then(|entry| entry.address) {
                service.spec.get_or_insert_default().cluster_ip = Some(address.to_string());
            }
        }
        world
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new("demo", self.live_objects.secrets.clone())
    }

    pub fn delete_secret(&mut self, which: ClusterSecret) {
        self.live_objects
            .secrets
            .retain(|secret| secret.name_any() != which.name("demo"));
    }

    fn store_secret(&mut self, which: ClusterSecret, data: &[(&str, &str)]) {
        let secret = self
            .secrets()
            .new_secret(which, &owner().labels, &[owner().reference], data);
        self.delete_secret(which);
        self.live_objects.secrets.push(secret);
    }

    pub fn record(&self) -> Option<Record> {
        Record::of(&self.secrets(), &owner()).unwrap()
    }

    pub fn store_record(&mut self, record: &Record) {
        self.store_secret(ClusterSecret::Record, &[(record::KEY, &record.to_json())]);
    }

    fn report(&self, entry: &PodEntry, id: u64, address: IpAddr) -> Report {
        let initial_cluster = entry.initial_cluster.as_ref();
        let formation = initial_cluster.map_or("", |initial| &initial.formation);
        let leader = match &self.unrecorded_leader {
            Some(leader) => leader.id,
            None if formation == "00" => 1,
            None => id,
        };
        Report {
            address,
            cluster_id: 7,
            member_id: id,
            leader,
            learner: false,
            term: 1,
            committed: 1,
            applied: 1,
            revision: self.revisions.get(&entry.name).copied().unwrap_or(1),
            version: self.running_version(entry).unwrap_or("3.6.17").into(),
            database_bytes: self.database_bytes,
            free_bytes: 0,
            quota_bytes: None,
            compactable: false,
            alarms: self.alarms.clone(),
            // Restored data holds the old id too, until it is given a new one.
            formation: FormationMark::Holds("00".into()),
            certificate_expiry: None,
        }
    }

    /// Returns the version in the tag of the pod's image.
    fn running_version(&self, entry: &PodEntry) -> Option<&str> {
        let pod = objects::pod_of(&self.live_objects, entry)?.spec.as_ref()?;
        let (_, tag) = pod.containers.first()?.image.as_ref()?.split_once(':')?;
        tag.strip_suffix("-0")
    }

    fn probe(&self, inputs: &PodInputs) -> Probe {
        let client = inputs.stored.secrets.pair(ClusterSecret::PeerCa).unwrap();
        let credentials = Arc::new(Credentials::Client {
            ca: String::new(),
            client,
        });
        let mut targets = Vec::new();
        let mut results = Vec::new();
        let mut members = Vec::new();
        for (entry, id) in inputs.entries().iter().zip(1..) {
            let address = entry.address.unwrap_or([0; 4].into());
            targets.push(Target {
                members: vec![Endpoint::new(address, credentials.clone())],
                ..Target::default()
            });
            let has_pod = objects::pod_of(&self.live_objects, entry).is_some();
            results.push(if has_pod && !self.silent.contains(entry.name.as_str()) {
                ProbeResult::Member(
                    self.report(entry, id, address),
                    Health::Good { caught_up: true },
                )
            } else {
                ProbeResult::None
            });
            members.push(Member {
                id,
                name: entry.name.clone(),
                peer_url: peer_url(address),
                learner: false,
                reachable_by_peers: false,
            });
        }
        members.extend(self.unrecorded_leader.clone());
        let answers = results
            .iter()
            .filter(|result| **result != ProbeResult::None)
            .count();
        let has_quorum = answers >= 2 && !self.partitioned;
        let mut request = inputs.stored.probe_request(targets);
        // The members' reports are taken as they are, whichever history they tell of.
        request.identity = None;
        Probe {
            request,
            results,
            member_list: has_quorum.then_some(MemberList {
                members,
                keys: Vec::new(),
            }),
            route: Default::default(),
            reports: Default::default(),
            offers: Offers::new(),
        }
    }

    pub fn observe(&self) -> PodGroup {
        let placement = PodPlacement::default();
        let requests = self.restore.iter().map(|object| RestoreRequest {
            id: object.id(),
            object: object.clone(),
            snapshot: None,
        });
        let inputs = PodInputs {
            owner: owner(),
            cluster_name: "demo".into(),
            context: PodContext {
                names: Names::new("demo", "ns"),
                ownership: Ownership {
                    mark: (HOSTED_LABEL, "demo".into()),
                    labels: BTreeMap::new(),
                    owner: None,
                },
                cluster_owner: owner().reference,
                validity: YEAR,
                own_image: Some("q".into()),
                live: Arc::new(self.live_objects.clone()),
            },
            stored: StoredEtcd::open(self.secrets(), &owner(), ClusterSecret::CaCertificate, NOW)
                .unwrap(),
            restores: Restores {
                requests: requests.collect(),
                ..Restores::default()
            },
            spec: from_value(self.spec.clone()).unwrap(),
            placement: Ok(&placement),
            image_repository: "r",
            initialized: self.initialized,
        };
        let probed = ProbedEtcd {
            findings: DataFindings {
                verdict: self.verdict.clone(),
                ..DataFindings::default()
            },
            ..ProbedEtcd::of(self.probe(&inputs))
        };
        let mut group = inputs.interpret(probed, NOW);
        if self.awaits_snapshot {
            let versions = Versions {
                wanted_etcd: group.etcd.wanted_version.as_ref(),
                running_etcd: &group.etcd.versions,
                wanted_kubernetes: None,
                runs_other_kubernetes: true,
            };
            let upgrade = Upgrade::new(&versions, Vec::new());
            group.etcd.set_upgrade(upgrade);
        }
        group
    }

    fn plan(group: &PodGroup) -> Plan {
        PlanBuilder::new(group, membership::plan, None, NOW).finish()
    }

    /// Returns why the members are not as wanted.
    pub fn progress(&self) -> Cause {
        let group = self.observe();
        status::progress(&group, &Self::plan(&group)).unwrap()
    }

    /// Has the kubelets find these members not ready, and the manager get no answer from them.
    pub fn fail(&mut self, members: &[&'static str]) {
        self.silent.extend(members);
        for pod in &mut self.live_objects.pods {
            if members.contains(&pod.labels()[MEMBER_LABEL].as_str()) {
                pod.status = None;
            }
        }
    }

    pub fn ask_for_survivor(&mut self, survivor: Value) {
        let annotations =
            json!({STAMP_ANNOTATION: json!(RestoreRecord::new("r".into(), None)).to_string()});
        let metadata = json!({"name": "r", "annotations": annotations});
        let spec = json!({"clusterName": "demo", "source": {"survivor": survivor}});
        self.restore = Some(from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
    }

    /// Makes one pass. It writes the members' objects, and takes the engine's first action.
    pub fn pass(&mut self) -> Pass {
        let group = self.observe();
        let mut pass = Pass::default();
        let mut desired = group.context.desired_objects(NOW);
        group.want_objects(&mut desired);
        self.write(&desired.writes, &mut pass);

        if let Some(action) = Self::plan(&group).actions.first() {
            if action.is_notable {
                pass.events.push(action.reason.into());
            }
            for operation in action.operations.as_ref().unwrap() {
                self.execute(&group, operation, &mut pass);
            }
        }

        for claim in &mut self.live_objects.claims {
            claim.metadata.uid = claim.metadata.name.clone();
        }
        for service in &mut self.live_objects.services {
            service
                .spec
                .get_or_insert_default()
                .cluster_ip
                .get_or_insert("10.0.0.9".into());
        }
        pass
    }

    fn write(&mut self, writes: &[Write], pass: &mut Pass) {
        for write in writes {
            write.pretend(&mut self.live_objects);
            pass.wrote = true;
            if write.to_string().contains("StatefulSet") {
                pass.events.push(write.to_string());
            }
        }
    }

    /// Carries out an operation on Secrets or hosts. Any other has no effect.
    fn execute(&mut self, group: &PodGroup, operation: &Operation, pass: &mut Pass) {
        match operation {
            Operation::Host(operation) => match group.change_for(operation, NOW).unwrap() {
                PodChange::Record(record) => self.store_record(&record),
                PodChange::Objects(writes) => self.write(&writes, pass),
            },
            Operation::CreateSecret(secret) => {
                self.live_objects.secrets.push(Secret::clone(secret))
            }
            Operation::Patch(handle, patch) if patch.get("data").is_some() => {
                self.patch_secret(&handle.object.name_any(), patch)
            }
            Operation::AddCa(new) => {
                let ca =
                    generate_keys(ClusterSecret::PeerCa, crate::pki::CA_LIFETIME, NOW).unwrap();
                let data = json!({
                    "tls.crt": secret_value(new.bundle.clone() + &ca.certificate),
                    rotation::NEXT_KEY: secret_value(ca.key),
                    rotation::KEY: new.rotation,
                });
                self.patch_secret(&new.secret.object.name_any(), &json!({"data": data}));
            }
            _ => return,
        }
        pass.wrote = true;
    }

    fn patch_secret(&mut self, name: &str, patch: &Value) {
        let mut secrets = self.live_objects.secrets.iter_mut();
        let secret = secrets.find(|secret| secret.name_any() == name).unwrap();
        let mut patched = json!(secret);
        json_patch::merge(&mut patched, patch);
        *secret = from_value(patched).unwrap();
    }

    /// Makes passes until one changes nothing, and returns the events of those before it.
    pub fn settle(&mut self) -> Vec<String> {
        let mut events = Vec::new();
        for _ in 0..30 {
            let pass = self.pass();
            if !pass.wrote {
                break;
            }
            events.extend(pass.events);
        }
        events
    }

    /// Does what the StatefulSet's controller and a kubelet would.
    pub fn run(&mut self, member: &str) {
        let mut sets = self.live_objects.stateful_sets.iter_mut();
        let set = sets.find(|set| set.name_any() == member).unwrap();
        set.status = from_value(json!({"replicas": 1, "updateRevision": "1"})).unwrap();
        let template = &set.spec.as_ref().unwrap().template;
        let annotations = &template.metadata.as_ref().unwrap().annotations;
        let labels =
            json!({"controller-revision-hash": "1", COMPONENT_LABEL: ROLE, MEMBER_LABEL: member});
        let metadata =
            json!({"name": format!("{member}-0"), "labels": labels, "annotations": annotations});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let pod = json!({"metadata": metadata, "spec": template.spec, "status": status});
        self.stop(member);
        self.live_objects.pods.push(from_value(pod).unwrap());
    }

    pub fn stop(&mut self, member: &str) {
        self.live_objects
            .pods
            .retain(|pod| pod.name_any() != format!("{member}-0"));
    }

    /// Leaves a StatefulSet as it is after an update that its controller has yet to see.
    pub fn clear_status(&mut self, member: &str) {
        for set in &mut self.live_objects.stateful_sets {
            if set.name_any() == member {
                set.status = None;
            }
        }
    }
}
