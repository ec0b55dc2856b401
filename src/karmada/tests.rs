//! The order in which a Karmada starts and is upgraded, over a model of both API servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::client::KarmadaObjects;
use super::loader::Archive;
use super::manifests::{API_SERVICE, FINGERPRINT_ANNOTATION};
use super::wait::Wait;
use super::*;
use crate::api::hosted::component::PodPlacement;
use crate::extremes::{specs, try_sample};
use crate::hosted::credentials::Server;
use crate::hosted::{DesiredObjects, Ownership};
use crate::pki::{Authority, KeyKind, YEAR};

struct World {
    spec: Value,
    ca: Arc<Authority>,
    live_objects: LiveObjects,
    archive: Result<Archive, Wait>,
    api_objects: KarmadaObjects,
}

fn archive(sha256: &str) -> Result<Archive, Wait> {
    Ok(Archive {
        bytes: [].into(),
        sha256: sha256.into(),
        names: vec!["resourcebindings.work.karmada.io".into()],
    })
}

impl World {
    fn new() -> Self {
        let now = Timestamp::now();
        let pair = Authority::generate("ca", KeyKind::Ecdsa, now).unwrap();
        Self {
            spec: json!({"version": "1.17.0", "descheduler": {}}),
            ca: Arc::new(
                Authority::load(pair.certificate.as_bytes(), pair.key.as_bytes(), now).unwrap(),
            ),
            live_objects: LiveObjects::default(),
            archive: archive("first"),
            api_objects: KarmadaObjects::new(),
        }
    }

    /// Passes until one writes nothing. Returns what was written inside, and what that pass waits for.
    fn settle(&mut self) -> (Vec<String>, Vec<Wait>) {
        let mut written = Vec::new();
        for _ in 0..10 {
            let validated = ValidatedSpec::of(
                &serde_json::from_value(self.spec.clone()).unwrap(),
                &PodPlacement::default(),
            )
            .unwrap();
            let ownership = Ownership {
                mark: ("plane", "demo".into()),
                labels: BTreeMap::new(),
                owner: None,
            };
            let control_plane = ControlPlane {
                name: "demo",
                namespace: "team",
                replicas: 1,
                ca: &self.ca,
                server: Server {
                    name: "demo".into(),
                    url: "https://demo.team.svc:6443".into(),
                },
                lifetime: YEAR,
                etcd: Etcd {
                    servers: Ok("https://etcd".into()),
                    prefix: None,
                    login: &|credentials, _| Ok(credentials),
                    annotations: BTreeMap::new(),
                },
                secrets: &[],
            };
            let observed = Observed {
                archive: self.archive.clone(),
                objects: Ok(self.api_objects.clone()),
            };
            let mut desired = DesiredObjects::new(&self.live_objects, &ownership, Timestamp::now());
            let plan = Plan::new(&mut desired, &validated, &control_plane, &observed);
            let writes = desired.writes;
            if writes.is_empty() && plan.puts.is_empty() && plan.obsolete.is_empty() {
                return (written, plan.waits);
            }
            writes
                .iter()
                .for_each(|write| write.pretend(&mut self.live_objects));
            self.api_objects.retain(|live| {
                !plan.obsolete.contains(live) && plan.puts.iter().all(|manifest| !manifest.is(live))
            });
            for manifest in plan.puts {
                let mut live: DynamicObject =
                    serde_json::from_value(manifest.body.clone()).unwrap();
                live.metadata.name = Some(manifest.name.clone());
                live.metadata.namespace = manifest.namespace.map(Into::into);
                live.data["aDefault"] = json!(true);
                let fingerprint = manifest.fingerprint(&live);
                live.annotations_mut()
                    .insert(FINGERPRINT_ANNOTATION.into(), fingerprint);
                self.api_objects.push((manifest.kind, live));
                written.push(manifest.name);
            }
        }
        panic!("it never settles");
    }

    fn start_pods(&mut self) {
        let status = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1});
        self.live_objects
            .deployments
            .iter_mut()
            .for_each(|deployment| {
                deployment.status = serde_json::from_value(status.clone()).unwrap()
            });
    }

    fn reach(&mut self) {
        let (_, live) = self
            .api_objects
            .iter_mut()
            .find(|(kind, _)| *kind == API_SERVICE)
            .unwrap();
        live.data["status"] = json!({"conditions": [{"type": "Available", "status": "True"}]});
    }

    fn running() -> Self {
        let mut world = Self::new();
        for step in [Self::start_pods, Self::reach, Self::start_pods] {
            world.settle();
            step(&mut world);
        }
        assert_eq!(world.settle(), (vec![], vec![]));
        world
    }

    /// The programs that run in this version.
    fn at(&self, version: &str) -> Vec<String> {
        let program = |deployment: &Deployment| {
            let image =
                json!(deployment)["spec"]["template"]["spec"]["containers"][0]["image"].take();
            Some(
                image
                    .as_str()?
                    .strip_prefix("docker.io/karmada/karmada-")?
                    .strip_suffix(version)?
                    .into(),
            )
        };
        let mut programs: Vec<String> = self
            .live_objects
            .deployments
            .iter()
            .filter_map(program)
            .collect();
        programs.sort();
        programs
    }
}

#[test]
fn each_part_starts_only_once_what_it_needs_is_there() {
    let mut world = World::new();
    world.archive = Err(Wait::Missing("it".into()));
    assert_eq!(
        (
            world.settle().1[0].clone(),
            world.live_objects.deployments.len()
        ),
        (Wait::Missing("it".into()), 0)
    );

    world.archive = archive("first");
    assert_eq!(world.settle().0, ["resourcebindings.work.karmada.io"]);
    assert_eq!(world.at(":v1.17.0"), ["aggregated-apiserver", "webhook"]);

    world.start_pods();
    let (written, waits) = world.settle();
    assert_eq!(written, ["v1alpha1.cluster.karmada.io"]);
    assert!(matches!(waits[0], Wait::Aggregation(_)) && world.live_objects.deployments.len() == 2);

    world.reach();
    world.settle();
    assert_eq!(world.at(":v1.17.0").len(), 5);
}

#[test]
fn a_new_release_brings_its_crds_then_its_servers_then_the_rest() {
    let mut world = World::running();
    world.spec["version"] = json!("v1.18.2");
    world.archive = Err(Wait::Downloading("it".into()));
    world.spec["scheduler"] = json!({"extraArgs": [{"name": "v", "value": "4"}]});
    world.settle();
    assert!(
        world.at(":v1.17.0").len() == 5
            && json!(world.live_objects.deployments)
                .to_string()
                .contains("--v=4")
    );

    world.archive = archive("second");
    assert_eq!(world.settle().0, ["resourcebindings.work.karmada.io"]);
    assert_eq!(world.at(":v1.18.2"), ["aggregated-apiserver", "webhook"]);

    world.start_pods();
    world.settle();
    assert_eq!(world.at(":v1.18.2").len(), 5);
}

#[test]
fn what_is_changed_inside_is_put_back_and_rights_go_with_their_part() {
    let mut world = World::running();
    let (_, hooks) = world
        .api_objects
        .iter_mut()
        .find(|(_, live)| live.name_any() == "validating-config")
        .unwrap();
    hooks.data["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"no": "one"}});
    world.spec["descheduler"] = Value::Null;
    assert_eq!(world.settle().0, ["validating-config"]);
    assert!(
        world
            .api_objects
            .iter()
            .all(|(_, live)| !live.name_any().contains("descheduler"))
    );
    assert_eq!(
        world.at(":v1.17.0"),
        [
            "aggregated-apiserver",
            "controller-manager",
            "scheduler",
            "webhook"
        ]
    );
}

#[test]
fn extreme_specs_are_planned() {
    let usual = json!({"spec": {"karmada": {"version": "1.17.0"}}});
    let mut cases = specs("QuorateHostedControlPlane", &usual);
    cases.retain(|(name, _)| name.starts_with("spec.karmada."));
    try_sample(cases, 60, |object| {
        let spec = &object["spec"]["karmada"];
        if ValidatedSpec::of(
            &serde_json::from_value(spec.clone()).unwrap(),
            &PodPlacement::default(),
        )
        .is_ok()
        {
            World {
                spec: spec.clone(),
                ..World::new()
            }
            .settle();
        }
    });
}
