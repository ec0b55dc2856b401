//! The manager under test, and what it costs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::figures::{cpu_seconds, memory_of};
use crate::hosts::Cluster;
use crate::management::{Audit, Management, Process, scrape};
use crate::support::wait_until;

const IDLE: Duration = Duration::from_secs(30);
/// A manager that has asked the API server nothing for this long is done with its start.
const QUIET: Duration = Duration::from_secs(3);

pub struct Manager {
    process: Process,
    audit: Audit,
    /// The writes that the manager made when it first saw the fleet.
    first_writes: Vec<String>,
}

pub struct Cost {
    pub cores: f64,
    /// The resident memory, in MiB.
    pub resident: f64,
    pub peak: f64,
    /// The number of writes since the manager's start. The copies are settled, so a write also
    /// tells that a copy differs from the original.
    pub writes: usize,
    /// The mean seconds between probes, of the member that got the fewest.
    pub period: f64,
}

impl Manager {
    /// Starts a new manager, and waits until it has looked at the whole fleet.
    pub fn start(management: &Management, fleet: &[Arc<Cluster>]) -> Self {
        let audit = management.audit();
        let before = probes(fleet);
        let start = Instant::now();
        let process = management.start_manager();
        let mut manager = Self {
            process,
            audit,
            first_writes: Vec::new(),
        };

        let mut reads = 0;
        let mut last = Instant::now();
        wait_until("the manager has seen every member and is at rest", || {
            assert!(
                manager.process.0.try_wait().unwrap().is_none(),
                "the manager has ended: see fleet-quorate.log"
            );
            let requests = manager.audit.requests();
            if requests.reads + requests.writes.len() > 0 {
                last = Instant::now();
            }
            reads += requests.reads;
            manager.first_writes.extend(requests.writes);
            last.elapsed() > QUIET
                && probes(fleet)
                    .iter()
                    .zip(&before)
                    .all(|(now, before)| now > before)
        });
        let seconds = (last - start).as_secs_f64();
        let cpu = manager.cpu_seconds();
        println!(
            "  start: {seconds:.1} s, {cpu:.2} s of CPU, {reads} reads, peak {:.1} MiB",
            manager.peak()
        );
        for write in manager.first_writes.iter().take(5) {
            println!("  {write}");
        }
        manager
    }

    /// Measures the manager while no cluster changes and Prometheus scrapes it once.
    pub fn idle(&mut self, fleet: &[Arc<Cluster>]) -> Cost {
        let before = probes(fleet);
        let cpu = self.cpu_seconds();
        let start = Instant::now();
        let page = scrape();
        assert!(
            page.lines().count() > fleet.len(),
            "the metrics leave out the fleet"
        );
        sleep(IDLE.saturating_sub(start.elapsed()));
        let cpu = self.cpu_seconds() - cpu;
        let seconds = start.elapsed().as_secs_f64();
        let requests = self.audit.requests();
        let fewest = probes(fleet)
            .iter()
            .zip(before)
            .map(|(now, before)| now - before)
            .min()
            .unwrap();
        let cores = cpu / seconds;
        let resident = memory_of(self.process.0.id(), "VmRSS:");
        println!(
            "  idle: {cores:.4} cores, {resident:.1} MiB, {} reads",
            requests.reads
        );
        let writes = self.first_writes.len() + requests.writes.len();
        Cost {
            cores,
            resident,
            peak: self.peak(),
            writes,
            period: seconds / fewest as f64,
        }
    }

    pub fn peak(&self) -> f64 {
        memory_of(self.process.0.id(), "VmHWM:")
    }

    fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.process.0.id())
    }
}

fn probes(fleet: &[Arc<Cluster>]) -> Vec<u64> {
    fleet
        .iter()
        .flat_map(|cluster| &cluster.hosts)
        .map(|host| host.probes.load(Relaxed))
        .collect()
}
