//! Runs `tests/scenarios/*.txt`. Lines that start with `>` are the planner's output for the command above them;
//! `REWRITE=1 cargo test` brings them up to date.

use std::fs;
use std::path::Path;

use super::world::{Stage, World};
use crate::engine::membership::{
    ControlPlaneHealth, DataState, EtcdClient, Lifecycle, Plan, Platform, Protection, Repair,
    ReplaceReason, Rollout, Update,
};

/// Carries out one command, and returns what it prints.
fn command(world: &mut World, line: &str) -> Vec<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    match words[..] {
        ["run"] => return world.run().iter().map(describe).collect(),
        ["cluster", replicas] => {
            world.replicas = replicas.parse().unwrap();
            assert_eq!(world.run().last(), Some(&Plan::Settled));
        }
        ["replicas", replicas] => world.replicas = replicas.parse().unwrap(),
        ["surge", surge] => world.max_surge = surge.parse().unwrap(),
        ["drains"] => world.stops_on_request = true,
        [verb @ ("follows" | "lists"), name, ref machines @ ..] => {
            let members = world
                .members
                .iter()
                .filter(|member| machines.contains(&member.machine.as_str()));
            let client = EtcdClient {
                name: name.into(),
                known_members: members.map(|member| member.id).collect(),
                is_static: verb == "lists",
            };
            world.clients.retain(|other| other.name != name);
            world.clients.push(client);
        }
        ["domains", ref names @ ..] => {
            world.domains = names.iter().map(ToString::to_string).collect()
        }
        ["obstacle", ref text @ ..] => world.obstacle = (!text.is_empty()).then(|| text.join(" ")),
        ["upgrade", "waits"] => world.rollout = Rollout::Held,
        ["upgrade", "resumes"] => world.rollout = Rollout::Allowed,
        ["data", "differs"] => {
            world.data = DataState::MayDiffer {
                repair: Repair::Automatic,
                majority_agrees: true,
            }
        }
        ["data", "undecided"] => {
            world.data = DataState::MayDiffer {
                repair: Repair::Manual,
                majority_agrees: false,
            }
        }
        ["data", "agrees"] => world.data = DataState::Trusted,
        ["wait", seconds] => world.wait(seconds.parse().unwrap()),
        ["leader", name] => world.leader = Some(name.into()),
        ["reuse-address", old, new] => drop(
            world
                .addresses
                .insert(new.into(), world.machines[old].address),
        ),
        ["stall", name, stage] => {
            let stages = [
                ("booting", Stage::Booting),
                ("starting", Stage::Starting),
                ("catching-up", Stage::CatchingUp),
                ("vanishing", Stage::Running),
            ];
            world.stalls.insert(
                name.into(),
                stages.iter().find(|known| known.0 == stage).unwrap().1,
            );
        }
        ["unstall", name] => drop(world.stalls.remove(name).unwrap()),
        [verb, ref names @ ..] => {
            for name in names {
                let machine = world
                    .machines
                    .get_mut(*name)
                    .unwrap_or_else(|| panic!("no {name} in: {line}"));
                match verb {
                    "kill" => machine.alive = false,
                    "revive" => machine.alive = true,
                    "mark" => machine.lifecycle = Lifecycle::Marked,
                    "outdate" => machine.replace_reason = Some(ReplaceReason::Spec),
                    "reconfigure" => machine.in_place.update = Some(Update::Settings),
                    "about-to-restart" => machine.in_place.is_about_to_stop = true,
                    "restarted" => machine.in_place.is_about_to_stop = false,
                    "revert" => machine.replace_reason = None,
                    "remediate" => machine.replace_reason = Some(ReplaceReason::Remediation),
                    "pause" => machine.protection = Some(Protection::Paused),
                    "skip-remediation" => machine.protection = Some(Protection::SkipRemediation),
                    "unmark" => machine.protection = None,
                    "dawdle" => machine.ignores_stop = true,
                    "serve" => machine.control_plane = ControlPlaneHealth::Serving,
                    "idle" => machine.control_plane = ControlPlaneHealth::Absent("no Node".into()),
                    "stop-api" => machine.control_plane = ControlPlaneHealth::Stopping,
                    "prove" => machine.control_plane = ControlPlaneHealth::OnTrial,
                    "fail" => {
                        machine.control_plane =
                            ControlPlaneHealth::Failing("its Node is not Ready".into())
                    }
                    "predate" => {
                        machine.control_plane = ControlPlaneHealth::AwaitsVote("no Node".into())
                    }
                    "hide" => machine.hidden = true,
                    "orphan" => (machine.orphan, machine.hidden) = (true, true),
                    "unhide" => machine.hidden = false,
                    "delete" => machine.lifecycle = Lifecycle::Leaving,
                    "force-delete" => machine.lifecycle = Lifecycle::Released,
                    "reboot-unenrolled" => machine.stage = Stage::Booting,
                    _ => panic!("unknown command: {line}"),
                }
            }
        }
        [] => {}
    }
    Vec::new()
}

fn describe(plan: &Plan) -> String {
    match plan {
        Plan::Step(step) => step.describe(Platform::Machines),
        Plan::Wait(wait) => format!(
            "{}: {}",
            wait.reason(Platform::Machines),
            wait.describe(Platform::Machines)
        ),
        Plan::Settled => "Settled".into(),
    }
}

#[test]
fn the_planner_decides_as_the_scenario_files_say() {
    let files: Vec<_> = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios"))
        .unwrap()
        .collect();
    assert!(!files.is_empty());
    for path in files.into_iter().map(|entry| entry.unwrap().path()) {
        let stored = fs::read_to_string(&path).unwrap();
        let mut world = World::new();
        let mut actual = String::new();
        for line in stored.lines().filter(|line| !line.starts_with('>')) {
            actual += &format!("{line}\n");
            if !line.starts_with('#') {
                actual.extend(
                    command(&mut world, line)
                        .iter()
                        .map(|output| format!("> {output}\n")),
                );
            }
        }
        if std::env::var_os("REWRITE").is_some() {
            fs::write(&path, &actual).unwrap();
        } else {
            assert!(actual == stored, "{} now gives:\n{actual}", path.display());
        }
    }
}
