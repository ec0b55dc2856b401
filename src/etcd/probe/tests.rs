use super::health::{MIB, coarse, judge};
use super::*;
use crate::etcd::member::FormationMark;

fn report() -> Report {
    Report {
        address: [192, 0, 2, 1].into(),
        cluster_id: 7,
        member_id: 1,
        leader: 1,
        learner: false,
        term: 2,
        committed: 10_000,
        applied: 10_000,
        revision: 9000,
        version: "3.6.17".into(),
        database_bytes: 1,
        free_bytes: 0,
        quota_bytes: None,
        compactable: false,
        alarms: [].into(),
        formation: FormationMark::Holds("ours".into()),
        certificate_expiry: None,
    }
}

/// Returns the health of a healthy leader and of `other` beside it.
fn judged(other: Report) -> [Health; 2] {
    let mut results = [report(), other]
        .map(|report| ProbeResult::Member(report, Health::Bad(HealthProblem::Behind)));
    judge(
        &mut results,
        Some(&Identity {
            cluster_id: 7,
            formation_id: "ours".into(),
        }),
        None,
    );
    results.map(|probed| match probed {
        ProbeResult::Member(_, health) => health,
        _ => unreachable!(),
    })
}

#[test]
fn health_is_a_leader_and_a_current_index_in_our_own_history() {
    let good = |caught_up| Health::Good { caught_up };
    let cases = [
        (
            Report {
                formation: FormationMark::Unreadable,
                ..report()
            },
            good(true),
        ),
        (
            Report {
                applied: 8000,
                ..report()
            },
            good(true),
        ),
        (
            Report {
                applied: 8000,
                learner: true,
                ..report()
            },
            good(false),
        ),
        (
            Report {
                applied: 4000,
                committed: 4000,
                ..report()
            },
            Health::Bad(HealthProblem::Behind),
        ),
        (
            Report {
                leader: 0,
                ..report()
            },
            Health::Bad(HealthProblem::NoLeader),
        ),
        (
            Report {
                formation: FormationMark::Missing,
                ..report()
            },
            Health::Bad(HealthProblem::Unmarked),
        ),
        (
            Report {
                formation: FormationMark::Holds("theirs".into()),
                ..report()
            },
            Health::Bad(HealthProblem::OtherCluster),
        ),
        (
            Report {
                cluster_id: 8,
                committed: 1_000_000,
                ..report()
            },
            Health::Bad(HealthProblem::OtherCluster),
        ),
    ];
    for (other, health) in cases {
        assert_eq!(judged(other), [good(true), health]);
    }
}

#[test]
fn restored_data_is_a_stranger_even_where_it_is_all_that_answers() {
    for (floor, health) in [
        (9001, Health::Good { caught_up: true }),
        (9000, Health::Bad(HealthProblem::OtherCluster)),
    ] {
        let mut results = [ProbeResult::Member(
            report(),
            Health::Bad(HealthProblem::Behind),
        )];
        judge(&mut results, None, Some(floor));
        assert_eq!(results, [ProbeResult::Member(report(), health)]);
    }
}

#[test]
fn without_a_record_the_majority_tells_who_is_a_stranger() {
    let stranger = Report {
        formation: FormationMark::Holds("theirs".into()),
        committed: 1_000_000,
        ..report()
    };
    let mut results = [stranger, report(), report()]
        .map(|report| ProbeResult::Member(report, Health::Bad(HealthProblem::Behind)));
    judge(&mut results, None, None);
    assert!(matches!(
        results[0],
        ProbeResult::Member(_, Health::Bad(HealthProblem::OtherCluster))
    ));
    assert!(matches!(
        results[1],
        ProbeResult::Member(_, Health::Good { .. })
    ));
}

#[test]
fn a_new_revision_counts_as_a_change_only_without_a_leader() {
    let seen = |leader, revision| {
        coarse(&[ProbeResult::Member(
            Report {
                leader,
                revision,
                ..report()
            },
            Health::Bad(HealthProblem::Behind),
        )])
    };
    assert_eq!(seen(1, 5), seen(1, 6));
    assert_ne!(seen(0, 5), seen(0, 6));
}

#[test]
fn sizes_keep_two_digits() {
    let sizes = [0, 20_480, 99 * MIB, 101 * MIB, 2048 * MIB];
    assert_eq!(sizes.map(coarse_mebibytes), [1, 1, 99, 110, 2100]);
}
