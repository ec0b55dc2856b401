//! Runs the product's controllers against models, and judges what they do. `docs/simulation.md` is the manual.
//!
//! `fakes` implements the product's I/O traits over `model`, `faults` disturbs the model, and `checker` judges every write.

mod cases;
mod checker;
mod conformance;
mod controller;
mod extreme_values;
mod fakes;
mod faults;
mod history;
mod initial_state;
mod manager;
mod model;
mod random;
mod runner;
mod sabotage;
mod sweep;
mod user;

use std::process::ExitCode;

use clap::Parser;

/// With the system's allocator, a third of the time went to allocating.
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
    /// Crash the manager, and lose a reply, after every write of some fixed scenarios
    Sweep,
    /// Play the runs of faults that random histories rarely come to
    Cases,
    /// Break the planner in several ways, and fail unless the checker catches each
    Sabotage {
        /// Only those whose names contain this
        #[arg(default_value = "")]
        filter: String,
    },
    /// Run the controller on extreme values in every field and annotation, and fail if it panics
    Extremes,
    /// Compare the model of etcd with real ones on 127.0.0.1
    Conform {
        /// etcd programs. By default, those in the archives under $QUORATE_LAB_RELEASES
        programs: Vec<std::path::PathBuf>,
    },
}

fn main() -> ExitCode {
    fakes::install_providers();
    let result = match Command::parse() {
        Command::Run {
            histories,
            from,
            threads,
        } => runner::run(from..from.saturating_add(histories), threads),
        Command::Replay { seed } => runner::replay(seed),
        Command::Sweep => sweep::run(),
        Command::Cases => cases::run(),
        Command::Sabotage { filter } => sabotage::run(&filter),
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
