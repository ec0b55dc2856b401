//! Coincidences that chance brings about once in ten thousand histories or less, staged for the sweep.

use super::{Recovery, Repair};
use crate::model::World;

/// It waits for `when`, and a story that never comes to that fails.
#[derive(Debug)]
pub struct Scene {
    pub when: fn(&World) -> bool,
    pub then: fn(&mut World) -> Option<()>,
}

/// The old leader still names itself, and the new one has no Machine through which it could be asked.
pub const TWO_LEADERS: Scene = Scene {
    when: |world| world.clusters[0].leader != 0,
    then: |world| {
        let leader = world.clusters[0].leader;
        let old = world.hosts.iter().position(|host| host.member == Some((0, leader)))?;
        let new = (old + 1) % world.hosts.len();
        world.hosts[old].side = 1;
        world.repair_later(Repair::Rejoin(world.hosts[old].name.clone()));
        world.react();
        world.clusters[0].crown(world.hosts[new].member?.1);
        world.force_delete(new);
        Some(())
    },
};

/// No Node tells yet which version the first API server runs.
pub const EARLY_UPGRADE: Scene = Scene {
    when: |world| world.api_server().is_some(),
    then: |world| {
        world.want(|wish| wish.build.minor += 1);
        Some(())
    },
};

pub const LIVE_RESTORE: Scene = Scene {
    when: |_| true,
    then: |world| world.recover(Recovery::TakeSnapshot).and_then(|()| world.recover(Recovery::FromSnapshot)),
};

pub const SURVIVOR: Scene = Scene {
    when: |_| true,
    then: |world| world.recover(Recovery::KillMost).and_then(|()| world.recover(Recovery::FromSurvivor)),
};

pub const TOTAL_LOSS: Scene = Scene {
    when: |_| true,
    then: |world| {
        let story = [Recovery::TakeSnapshot, Recovery::KillEveryHost, Recovery::FromSnapshot];
        story.into_iter().try_for_each(|recovery| world.recover(recovery))
    },
};
