//! Runs the product's controllers against models, and judges what they do. `docs/simulation.md` is the manual.
//!
//! The first modules are the product's own files, under the names that they know each other by. The parts that do I/O,
//! cryptography or compression have stand-ins with the same signatures, so the product needs no traits or switches for our sake.

#[allow(dead_code)]
#[path = "../../src/api/mod.rs"]
mod api;
#[allow(dead_code)]
#[path = "../../src/cloudinit/mod.rs"]
mod rendering;
mod cloudinit {
    pub use crate::rendering::*;
    pub use crate::stand_in::user_data::check;
    pub mod control_plane {
        pub use crate::rendering::control_plane::{Etcd, Host};
        pub use crate::stand_in::user_data::render;
    }
}
#[allow(dead_code, unused_imports)]
#[path = "../../src/controllers/mod.rs"]
mod controllers;
#[allow(dead_code)]
#[path = "../../src/courier"]
mod courier {
    pub use crate::stand_in::courier::Courier;
    pub mod errand;
}
#[allow(dead_code)]
#[path = "../../src/etcd"]
mod etcd {
    pub use crate::stand_in::dialler as client;
    pub mod defaults;
    pub mod endpoint;
    pub mod enrolment;
    pub mod error;
    pub mod hashes;
    pub mod member;
    pub mod notes;
    pub mod survey;
}
#[allow(dead_code, unused_imports)]
#[path = "../../src/kubeadm/mod.rs"]
mod configuring;
#[path = "../../src/api/extremes.rs"]
mod extremes;
mod kubeadm {
    pub use crate::configuring::*;
    pub use crate::stand_in::user_data::read_kubeconfig;
}
#[path = "../../src/machines/mod.rs"]
mod machines;
mod membership {
    pub use crate::planner::*;
    pub use crate::sabotage::plan;
}
#[path = "../../src/objects"]
mod objects {
    mod error;
    mod handle;
    mod meta;
    pub use crate::stand_in::objects::Namespace;
    pub use error::ApiError;
    pub use handle::Handle;
    pub use meta::*;
}
#[path = "../../src/membership/mod.rs"]
mod planner;
#[allow(dead_code, unused_imports)]
#[path = "../../src/workload"]
mod workload {
    pub mod furniture;
    mod lookout;
    pub mod sight;
    pub use crate::stand_in::workload::Workload;
    pub use lookout::Lookout;
}
use stand_in::pki;

mod campaign;
mod cases;
mod checker;
mod conformance;
mod extreme_values;
mod faults;
mod history;
mod manager;
mod model;
mod origin;
mod random;
mod sabotage;
mod stand_in;
mod sweep;

use std::process::ExitCode;

use clap::Parser;

/// A third of the time went to the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Run random histories
    Run {
        #[arg(default_value_t = 10_000)]
        histories: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// By default, one for each core
        #[arg(long)]
        threads: Option<usize>,
    },
    /// Print one history, step by step
    Replay { seed: u64 },
    /// Crash the manager, and lose a reply, after every write of some fixed stories
    Sweep,
    /// Play the runs of faults that random histories rarely come to
    Cases,
    /// Break the planner in several ways, and fail unless the checker catches each
    Sabotage,
    /// Run the controller on extreme values in every field and annotation, and fail if it panics
    Extremes,
    /// Compare the model of etcd with real ones on 127.0.0.1
    Conform {
        /// etcd programs. By default, those in the archives under $QUORATE_LAB_RELEASES
        programs: Vec<std::path::PathBuf>,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run { histories, from, threads } => campaign::run(from..from.saturating_add(histories), threads),
        Command::Replay { seed } => campaign::replay(seed),
        Command::Sweep => sweep::run(),
        Command::Cases => cases::run(),
        Command::Sabotage => sabotage::run(),
        Command::Extremes => extreme_values::run(),
        Command::Conform { programs } => conformance::run(programs),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("quorate-simulation: {error}");
            ExitCode::FAILURE
        }
    }
}
