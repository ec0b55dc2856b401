use std::panic::{AssertUnwindSafe, catch_unwind};

use k8s_openapi::jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::api::backup::EtcdSnapshot;
use crate::api::backup::schedule::Schedule;
use crate::api::capi::{Cluster, Machine, MachineDeployment};
use crate::api::control_plane::QuorateControlPlane;
use crate::api::control_plane::settings::NodeSettings;
use crate::api::crds::Provider;
use crate::api::etcdadm_cluster::EtcdadmCluster;
use crate::api::etcdadm_config::EtcdadmConfig;
use crate::api::extremes::{self, NUMBERS, TIMES, fields, least};
use crate::api::hosted::QuorateHostedControlPlane;
use crate::api::hosted::component::PodPlacement;
use crate::api::kubeadm::KubeadmControlPlane;
use crate::api::pool::{
    PoolAutoscaler, PoolCluster, PoolClusterTemplate, PoolHost, PoolMachine, PoolMachineTemplate,
};
use crate::api::restore::EtcdRestore;
use crate::api::settings::Settings;
use crate::api::tenancy::{ClusterVersion, VirtualCluster};
use crate::api::{non_blank, version};
use crate::cloudinit::{self, SecretValues};

#[test]
fn any_duration_of_a_spec_can_be_added_to_any_time_that_is_read() {
    let longest = SignedDuration::from_secs(i32::MAX.into());
    for text in TIMES.into_iter().chain(["-009999-01-02T01:59:59Z"]) {
        let time = time(text).unwrap_or_else(|| panic!("{text} is a time"));
        assert!(
            time.checked_add(longest * 10).is_ok() && time.checked_sub(longest * 10).is_ok(),
            "{text}"
        );
    }
    assert_eq!(
        NUMBERS.map(time_from_second).into_iter().max(),
        Some(LATEST)
    );
    assert_eq!(
        [EARLIEST, LATEST].map(|time| time.to_string()),
        ["0001-01-01T00:00:00Z", "9000-01-01T00:00:00Z"]
    );
    assert_eq!(
        time(" 2026-12-25T10:00:00.5+01:00\n").unwrap().to_string(),
        "2026-12-25T09:00:00.5Z"
    );
    assert_eq!(["", "soon", "9999-13-01T00:00:00Z"].map(time), [None; 3]);
}

#[test]
fn a_time_that_means_never_is_read_and_a_text_that_looks_like_one_is_left_alone() {
    let never = "9999-12-31T23:59:59Z";
    let spec = json!({
        "infrastructureTemplate": {"name": never},
        "rollout": {"after": never},
        "certificates": {"rotateCAAfter": never},
        "remediation": {"startupTimeoutSeconds": 1_i64 << 32},
    });
    let object = json!({"metadata": {"annotations": {never: never}, "managedFields": [{"time": never}]}, "spec": spec});
    assert!(serde_json::from_value::<EtcdadmCluster>(object.clone()).is_err());

    let EtcdadmCluster { metadata, spec, .. } = from_value(object).unwrap();
    assert_eq!(spec.rollout.unwrap().after.unwrap().0, LATEST);
    assert_eq!(
        spec.certificates.unwrap().authorities.rotate_after(),
        Some(LATEST)
    );
    assert_eq!(
        spec.remediation.unwrap().startup_timeout_seconds,
        Some(i32::MAX)
    );
    assert_eq!(spec.infrastructure_template.name.unwrap(), never);
    assert_eq!(metadata.annotations.unwrap()[never], never);
}

#[test]
fn an_error_names_the_field_and_does_not_quote_its_value() {
    let error = |spec| {
        from_value::<EtcdadmConfig>(json!({"metadata": {}, "spec": spec}))
            .unwrap_err()
            .to_string()
    };
    let mistyped = error(json!({"users": [{"name": "a"}, {"name": "b", "inactive": "hunter2"}]}));
    assert_eq!(mistyped, "spec.users[1].inactive: expected a boolean");
    let unknown = error(json!({"files": [{"path": "/a", "encoding": "hunter2"}]}));
    assert_eq!(
        unknown,
        "spec.files[0].encoding: expected one of base64, gzip, gzip+base64"
    );
}

#[test]
fn the_views_of_cluster_apis_objects_read_what_their_crds_admit() {
    for time in TIMES {
        let status = json!({"conditions": [{"type": "Ready", "lastTransitionTime": time}]});
        from_value::<Machine>(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
        from_value::<Cluster>(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
        from_value::<KubeadmControlPlane>(
            json!({"metadata": {}, "spec": {"rollout": {"after": time}}}),
        )
        .unwrap();
    }
    for number in NUMBERS {
        let machine = json!({"deletion": {"nodeDrainTimeoutSeconds": number}});
        let spec = json!({"replicas": number, "template": {"spec": machine}});
        from_value::<MachineDeployment>(json!({"metadata": {}, "spec": spec})).unwrap();
        let status = json!({"controlPlane": {"desiredReplicas": number}, "conditions": [{"observedGeneration": number}]});
        from_value::<Cluster>(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
    }
}

/// Reads an object, and runs the checks that need nothing but its spec. Whether they pass does not
/// matter here.
fn read_and_check(kind: &str, object: Value) -> Result<(), serde_json::Error> {
    match kind {
        "EtcdadmCluster" => {
            let spec = from_value::<EtcdadmCluster>(object)?.spec;
            if let Some(text) = spec
                .backup
                .as_ref()
                .and_then(|backup| non_blank(&backup.schedule))
                && let Ok(schedule) = Schedule::parse(text, Timestamp::UNIX_EPOCH)
            {
                assert!(schedule.after(LATEST).is_none_or(|next| next > LATEST));
            }
        }
        "EtcdadmConfig" => {
            if let Ok(settings) =
                Settings::new(&from_value::<EtcdadmConfig>(object)?.spec, version::DEFAULT)
            {
                drop(cloudinit::check(&settings.extras, &SecretValues::new()));
            }
        }
        "QuorateControlPlane" => {
            drop(NodeSettings::new(
                &from_value::<QuorateControlPlane>(object)?
                    .spec
                    .kubeadm_config_spec,
            ));
        }
        "QuorateHostedControlPlane" => {
            let spec = from_value::<QuorateHostedControlPlane>(object)?.spec;
            drop(spec.api_server.checked(&PodPlacement::default(), &[]));
            drop(spec.karmada.map(|karmada| karmada.release()));
        }
        "EtcdSnapshot" => drop(from_value::<EtcdSnapshot>(object)?),
        "EtcdRestore" => drop(from_value::<EtcdRestore>(object)?),
        "ClusterVersion" => drop(from_value::<ClusterVersion>(object)?),
        "VirtualCluster" => drop(from_value::<VirtualCluster>(object)?),
        "PoolHost" => drop(from_value::<PoolHost>(object)?),
        "PoolCluster" => drop(from_value::<PoolCluster>(object)?),
        "PoolMachine" => drop(from_value::<PoolMachine>(object)?),
        "PoolAutoscaler" => drop(from_value::<PoolAutoscaler>(object)?),
        "PoolClusterTemplate" => drop(from_value::<PoolClusterTemplate>(object)?),
        "PoolMachineTemplate" => drop(from_value::<PoolMachineTemplate>(object)?),
        // Only Cluster API reads these.
        "QuorateControlPlaneTemplate" | "QuorateHostedControlPlaneTemplate" => {}
        other => panic!("this test does not know the kind {other}"),
    }
    Ok(())
}

#[test]
fn every_extreme_value_that_a_crd_admits_is_read_and_checked() {
    let crds = [
        Provider::ControlPlane.crds(),
        Provider::Infrastructure.crds(),
    ]
    .concat();
    let mut tried = 0;
    let mut failures = Vec::new();
    for (kind, schema) in extremes::kinds(&crds) {
        for field in ["spec", "status"]
            .into_iter()
            .flat_map(|part| fields(&schema, part))
        {
            for value in field.extremes() {
                let mut object =
                    json!({"metadata": {}, "spec": least(&schema["properties"]["spec"])});
                let case = format!("{kind} {field} = {:.60}", value.to_string());
                field.set(&mut object, value);
                match catch_unwind(AssertUnwindSafe(|| read_and_check(&kind, object))) {
                    Ok(Ok(())) => tried += 1,
                    Ok(Err(error)) => failures.push(format!("{case}: {error}")),
                    Err(_) => failures.push(format!("{case}: panic")),
                }
            }
        }
    }
    assert_eq!(failures, [""; 0]);
    assert!(tried > 10_000, "{tried}");
}
