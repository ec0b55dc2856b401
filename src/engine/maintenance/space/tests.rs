use super::*;
use crate::engine::membership::{self, Wait};

const GIB: u64 = 1024 * MIB;
const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn after(seconds: i64) -> Timestamp {
    START + SignedDuration::from_secs(seconds)
}

/// Members a and b, and their leader c, under a quota of 2 GiB.
fn cluster(bytes: u64, free: u64) -> Space {
    let database = |host: &str| Database {
        host: host.into(),
        leads: host == "c",
        bytes,
        free,
        quota: 2 * GIB,
        revision: 7,
        compactable: false,
        last: None,
    };
    Space {
        databases: ["a", "b", "c"].map(database).into(),
        alarm: None,
        changing: false,
        deferred: false,
    }
}

fn full() -> Space {
    Space {
        alarm: Some(Alarm {
            member_id: 1,
            name: NOSPACE.into(),
        }),
        ..cluster(2 * GIB, 0)
    }
}

/// Takes steps until there is none. Each defragmentation leaves `left` bytes.
fn run(space: &mut Space, left: u64, now: Timestamp) -> String {
    let mut story = Vec::new();
    while story.len() < 10
        && let Some(step) = space.next(&Plan::Settled, now)
    {
        story.push(match step {
            Step::Compact(revision) => {
                space
                    .databases
                    .iter_mut()
                    .for_each(|database| database.compactable = false);
                format!("compact:{revision}")
            }
            Step::Defragment { host } => {
                let database = space
                    .databases
                    .iter_mut()
                    .find(|database| database.host == host)
                    .unwrap();
                (database.free, database.last) = (
                    database.free.saturating_sub(database.bytes - left),
                    Some(Attempt::new(now, database.revision)),
                );
                database.bytes = left;
                host
            }
            _ => space.alarm.take().map(|_| "disarm".into()).unwrap(),
        });
    }
    story.join(" ")
}

#[test]
fn a_pause_must_win_half_the_file_or_matter_for_the_quota() {
    let cases = [
        (120, 99, ""),
        (200, 100, "a b c"),
        (1000, 499, ""),
        (1700, 205, "a b c"),
        (1700, 200, ""),
    ];
    for (bytes, free, story) in cases {
        assert_eq!(
            run(
                &mut cluster(bytes * MIB, free * MIB),
                (bytes - free) * MIB,
                START
            ),
            story,
            "{bytes} {free}"
        );
    }
}

#[test]
fn an_only_member_pauses_only_for_the_quota() {
    for (bytes, story) in [(1000, ""), (1700, "a")] {
        let mut space = cluster(bytes * MIB, 900 * MIB);
        space.databases.truncate(1);
        assert_eq!(run(&mut space, MIB, START), story);
    }
}

#[test]
fn one_that_wins_nothing_is_tried_again_after_an_hour() {
    let mut space = cluster(GIB, GIB / 2);
    assert_eq!(
        [0, 3599, 3600].map(|time| run(&mut space, GIB, after(time))),
        ["a b c", "", "a b c"]
    );
    assert_eq!(space.deadlines(), [after(7200); 3]);
}

#[test]
fn only_an_alarm_is_reason_to_defragment_in_a_rollout_and_only_while_that_stands_still() {
    let waiting = Plan::Wait(Wait::Joiners(Vec::new()));
    let moving = Plan::Step(membership::Step::AddLearner { host: "d".into() });
    assert_eq!(cluster(GIB, GIB / 2).next(&waiting, START), None);
    assert_eq!(
        full().next(&waiting, START),
        Some(Step::Defragment { host: "a".into() })
    );
    assert_eq!(full().next(&moving, START), None);
    assert_eq!(
        Space {
            changing: true,
            ..full()
        }
        .next(&waiting, START),
        None
    );
}

#[test]
fn an_alarm_ends_once_every_member_has_room() {
    let mut space = full();
    space
        .databases
        .iter_mut()
        .for_each(|database| database.compactable = true);
    assert_eq!(run(&mut space, GIB, START), "compact:7 a b c disarm");
}

#[test]
fn a_database_that_is_really_full_is_left_alone_until_keys_are_deleted() {
    let mut space = full();
    assert_eq!(
        [0, 600].map(|time| run(&mut space, 1900 * MIB, after(time))),
        ["a b c", ""]
    );
    assert!(!space.may_shrink());
    assert_eq!(
        space.crowded().unwrap().to_string(),
        "The database on a takes about 1900Mi, and its quota is 2048Mi"
    );

    space
        .databases
        .iter_mut()
        .for_each(|database| (database.revision, database.compactable) = (8, true));
    assert_eq!(
        [60, 600].map(|time| run(&mut space, GIB, after(time))),
        ["", "compact:8 a b c disarm"]
    );
}

/// Begins to defragment the member that is next, and leaves its file as it is.
fn fail_next(space: &mut Space, now: Timestamp) -> Option<String> {
    let Step::Defragment { host } = space.next(&Plan::Settled, now)? else {
        panic!("it should defragment")
    };
    let database = space
        .databases
        .iter_mut()
        .find(|database| database.host == host)
        .unwrap();
    database.last = Some(Attempt::new(now, database.revision).of_file(
        database.bytes,
        database.free,
        database.last,
    ));
    Some(host)
}

#[test]
fn after_a_failure_only_that_member_is_tried_again_ever_more_seldom() {
    for alarm in [None, full().alarm] {
        let mut space = Space {
            alarm,
            ..cluster(2 * GIB, GIB)
        };
        let tries = (0..7000)
            .filter_map(|time| Some(format!("{}@{time}", fail_next(&mut space, after(time))?)));
        assert_eq!(
            tries.collect::<Vec<_>>().join(" "),
            "a@0 a@138 a@378 a@1338 a@4938"
        );
        assert!(space.deadlines().contains(&after(4938 + 3600)));
        let message = space.databases[0]
            .failed_defragmentation("Add disk.")
            .unwrap()
            .message;
        assert!(
            message.contains("on a failed") && message.contains("about 1100Mi. Add disk."),
            "{message}"
        );

        (space.databases[0].bytes, space.databases[0].free) = (GIB, 0);
        assert_eq!(
            space.next(&Plan::Settled, after(7000)),
            Some(Step::NoteDefragmented { host: "a".into() })
        );
        space.databases[0].last = space.databases[0].last.map(Attempt::succeeded);
        assert_eq!(fail_next(&mut space, after(7000)).as_deref(), Some("b"));
    }
}

#[test]
fn a_file_that_had_nothing_to_win_has_failed_only_if_etcd_said_so() {
    let mut space = full();
    fail_next(&mut space, START);
    assert!(!space.databases[0].has_failed());
    space.databases[0].last = space.databases[0].last.map(Attempt::refused);
    assert!(space.databases[0].has_failed());
}

#[test]
fn under_an_alarm_a_file_that_has_not_changed_has_failed_unless_it_was_compact_before() {
    let mut space = full();
    space.databases[0].free = MIB;
    fail_next(&mut space, START);
    assert!(space.databases[0].has_failed());

    let database = &mut space.databases[0];
    let earlier = database.last.map(Attempt::succeeded);
    database.last = Some(Attempt::new(START, database.revision).of_file(
        database.bytes,
        database.free,
        earlier,
    ));
    assert!(!database.has_failed());
}

/// Every later release must read this.
#[test]
fn format_1_opens_whole() {
    let stored = r#"{"format":1,"at":"2027-01-15T08:00:00Z","revision":7}"#;
    assert_eq!(Attempt::parse(stored).unwrap(), Attempt::new(START, 7));
    let stored = stored.replace(
        '}',
        r#","unfinished":{"bytes":9,"refused":true,"earlierFailures":0}}"#,
    );
    let wanted = Attempt::new(START, 7).of_file(9, 0, None).refused();
    assert_eq!(Attempt::parse(&stored).unwrap(), wanted);
}
