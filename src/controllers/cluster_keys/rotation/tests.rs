use super::*;
use crate::pki::KeyKind;

/// Returns the three Secrets, each in a step of a rotation or in none, in the order in which they are written.
fn secrets(steps: [Option<Step>; 3]) -> Secrets {
    let secrets = SECRETS.into_iter().zip(steps).map(|(which, step)| {
        let pair = match which {
            ServiceAccountKeys => pki::service_account_keys(),
            _ => Authority::generate("ca", KeyKind::Ecdsa, Timestamp::now()),
        };
        let Pair { certificate, key } = pair.unwrap();
        let rotation = json!({"format": 1, "step": step, "replaces": "sha256:old"}).to_string();
        let mut data = vec![("tls.crt", &*certificate), ("tls.key", &key)];
        data.extend(step.map(|_| (KEY, &*rotation)));
        objects::secret(which.name("c"), [].into(), Default::default(), &data)
    });
    Secrets::new("c", secrets.collect())
}

#[test]
fn a_flag_that_names_other_keys_stops_a_rotation_from_beginning() {
    let secrets = secrets([None; 3]);
    let now = Timestamp::now() + SignedDuration::from_mins(1);
    let spec = serde_json::from_value(json!({"rotateCAAfter": now.to_string()})).unwrap();
    for (name, is_refused) in [
        ("cluster-signing-duration", false),
        ("cluster-signing-kubelet-client-cert-file", true),
        ("--service-account-key-file", true),
        ("client-ca-file", true),
    ] {
        let flags = [NamedValue {
            name: name.into(),
            value: "/own".into(),
        }];
        let control_plane = ControlPlane {
            secrets: &secrets,
            spec: &spec,
            labels: &[].into(),
            obstacle: None,
            flags: [&[], &flags],
            behind: Vec::new(),
            followers: None,
            now,
        };
        let plan = control_plane.plan(|| Readiness {
            is_serving: true,
            has_published: true,
        });
        assert_eq!(plan.action.is_none(), is_refused, "{name}");
    }
}

#[test]
fn a_reverted_ca_is_told_from_a_crash_between_two_writes() {
    let [trust, sign, drop] = [Step::Trust, Step::Sign, Step::Drop].map(Some);
    assert!(Rotation::is_reverted(&secrets([sign, sign, None])));
    for crashed in [
        [trust, trust, None],
        [sign, sign, trust],
        [None, None, drop],
    ] {
        assert!(!Rotation::is_reverted(&secrets(crashed)), "{crashed:?}");
    }
}

#[test]
fn hosts_take_a_step_again_that_is_begun_anew_with_another_ca() {
    let stamp = || Rotation::of(&secrets([Some(Step::Trust); 3])).map(|one| one.stamp());
    assert_ne!(stamp(), stamp());
}
