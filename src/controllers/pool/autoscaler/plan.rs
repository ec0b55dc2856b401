//! Whether to add a Machine or remove one. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::capacity;
use super::load::{Load, LoadError};
use super::pod::Pod;
use super::removal::Removal;
use super::scheduler::Layout;
use super::workloads::{Node, Workloads};
use crate::api::capi::{self, Machine};
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::condition::{Cause, Severity};
use crate::api::pool::{PoolAutoscalerSpec, PoolHost, PoolMachineSpec};
use crate::api::reason::Reason;

/// The age at which metrics are stale. metrics-server's slowest usual pace is a sample a minute.
const MAX_METRICS_AGE: SignedDuration = SignedDuration::from_secs(150);
/// After a longer pause between two passes, the load is not known to have stayed as it was.
const MAX_OBSERVATION_GAP: SignedDuration = SignedDuration::from_secs(60);
/// The remaining Nodes must stay this many points under the maximums, or the usual ripple would
/// bring the Machine back.
const MARGIN: f64 = 5.0;

pub struct Observed {
    pub spec: PoolAutoscalerSpec,
    /// The MachineDeployment's `spec.replicas`.
    pub replicas: i32,
    pub machines: Vec<Machine>,
    /// The Cluster's Machines that are not the MachineDeployment's.
    pub other_machines: Vec<Machine>,
    pub model: PoolMachineSpec,
    pub failure_domain: Option<String>,
    pub loads: Result<BTreeMap<String, Load>, LoadError>,
    pub workloads: Result<Workloads, LoadError>,
    /// The namespace's PoolHosts, sorted by name.
    pub hosts: Vec<PoolHost>,
    pub needs: ReservedHosts,
}

/// What the control planes and etcd clusters on the pool have to be left.
#[derive(Default)]
pub struct ReservedHosts {
    /// The specs of their PoolMachines, each with the failure domain that its replacement would be
    /// bound to.
    pub models: Vec<(PoolMachineSpec, Option<String>)>,
    /// How many hosts they are short of.
    pub missing: usize,
}

/// Since when the load has been on one side. It is not stored: a new manager starts the wait again,
/// which errs towards rest.
#[derive(Clone, Copy)]
pub struct Streak {
    trend: Trend,
    replicas: i32,
    since: Timestamp,
    seen: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Trend {
    Up,
    Down,
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub replicas: i32,
    /// The reason for the change, with the figures, for an Event.
    pub note: String,
}

#[derive(Default)]
pub struct Plan {
    pub decision: Option<Decision>,
    /// The Machine that is to go, and is to have the mark for that.
    pub machine_to_remove: Option<String>,
    /// Why no Machine goes, although the load or maxReplicas asks for that.
    pub blocked: Option<String>,
    pub cause: Option<Cause>,
    pub percents: Option<[f64; 2]>,
    pub streak: Option<Streak>,
}

/// Returns the share of CPU and of memory that is used on all these Nodes together.
pub fn percents<'a>(loads: impl Iterator<Item = &'a Load> + Clone) -> [f64; 2] {
    [0, 1].map(|index| {
        100.0 * loads.clone().map(|load| load.used[index]).sum::<f64>()
            / loads
                .clone()
                .map(|load| load.allocatable[index])
                .sum::<f64>()
    })
}

pub fn plan(observed: &Observed, streak: Option<Streak>, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    match observed.decide(&mut plan, streak, now) {
        Ok(decision) => plan.decision = decision,
        Err(cause) => plan.cause = Some(cause),
    }
    plan
}

fn no_metrics(severity: Severity, problem: &str) -> Cause {
    let message = format!("Nothing is changed, since {problem}.");
    Cause::new(severity, Reason::NoMetrics, message)
}

impl Observed {
    fn decide(
        &self,
        plan: &mut Plan,
        streak: Option<Streak>,
        now: Timestamp,
    ) -> Result<Option<Decision>, Cause> {
        let spec = &self.spec;
        let replicas = self.replicas;
        let thresholds = self.spec.thresholds();
        if spec.min_replicas() > spec.max_replicas || thresholds.iter().any(|(min, max)| min >= max)
        {
            let message = "minReplicas must not be over maxReplicas, and each minPercent must be under its maxPercent, defaults included.";
            return Err(Cause::new(Error, Reason::InvalidSpec, message));
        }
        if i32::try_from(self.machines.len()) != Ok(replicas)
            || self.machines.iter().any(capi::is_deleting)
        {
            return Err(Cause::new(
                Info,
                Reason::Scaling,
                "Waiting for the MachineDeployment to have its Machines, and no others.",
            ));
        }
        if replicas < spec.min_replicas() {
            return self
                .add(format!("{replicas} is under minReplicas"))
                .map(Some);
        }
        let workers = self.workers(now);
        plan.percents = workers
            .as_ref()
            .ok()
            .map(|workers| percents(workers.iter().map(|(_, load)| load)));
        if replicas > spec.max_replicas {
            let load = self.describe_load(plan.percents.unwrap_or_default());
            let why = format!("{replicas} is over maxReplicas, with {load}");
            let removal = self.choose_removal(&workers?, [f64::INFINITY; 2]);
            return Ok(self.scale_down(plan, removal, &why));
        }

        // Pending pods count even without metrics, since metrics-server may be one of them.
        let [cpu_max, memory_max] = self.max_percents();
        let overload = plan
            .percents
            .filter(|[cpu, memory]| *cpu > cpu_max || *memory > memory_max);
        let pending = self.pods_wanting_a_node();
        if overload.is_none() && pending.is_empty() {
            return Ok(self.decide_on_low_load(plan, &workers?, streak, now));
        }
        let wait = spec.scale_up_after_seconds.unwrap_or(30);
        if !self.has_lasted(plan, streak, Trend::Up, wait, now) {
            return Ok(None);
        }
        let why = self.reason_to_add(overload, &pending)?;
        self.add(format!("{why} for {wait} s")).map(Some)
    }

    /// Returns the minimums for CPU and memory.
    fn min_percents(&self) -> [f64; 2] {
        self.spec.thresholds().map(|(min, _)| f64::from(min))
    }

    /// Returns the maximums for CPU and memory.
    fn max_percents(&self) -> [f64; 2] {
        self.spec.thresholds().map(|(_, max)| f64::from(max))
    }

    fn describe_load(&self, [cpu, memory]: [f64; 2]) -> String {
        let replicas = self.replicas;
        format!("CPU {cpu:.0}% and memory {memory:.0}% of {replicas} Nodes")
    }

    /// Returns what another Machine is needed for. The error says why none can be added for that.
    fn reason_to_add(&self, overload: Option<[f64; 2]>, pending: &[&Pod]) -> Result<String, Cause> {
        if self.replicas == self.spec.max_replicas {
            let problem = match pending.first() {
                Some(pod) => format!("There is no room for {pod}"),
                None => "The load is over a maximum".into(),
            };
            let message = format!("{problem}, and maxReplicas allows no more Machines.");
            return Err(Cause::new(Warning, Reason::AtMaxReplicas, message));
        }
        let Some(load) = overload else {
            return Ok(format!("no room for {}", self.pod_for_next_host(pending)?));
        };
        let load = self.describe_load(load);
        let [cpu_max, memory_max] = self.max_percents();
        Ok(format!(
            "{load}, over a maximum ({cpu_max}% and {memory_max}%)"
        ))
    }

    /// Removes a Machine if the load has been under both minimums for long enough.
    fn decide_on_low_load(
        &self,
        plan: &mut Plan,
        workers: &[(String, Load)],
        streak: Option<Streak>,
        now: Timestamp,
    ) -> Option<Decision> {
        let [cpu, memory] = plan.percents.unwrap_or_default();
        let [cpu_min, memory_min] = self.min_percents();
        if cpu >= cpu_min || memory >= memory_min || self.replicas <= self.spec.min_replicas() {
            return None;
        }
        let wait = self.spec.scale_down_after_seconds.unwrap_or(180);
        let removal = self.choose_removal(workers, self.max_percents().map(|max| max - MARGIN));
        if removal.is_ok() && !self.has_lasted(plan, streak, Trend::Down, wait, now) {
            return None;
        }
        let load = self.describe_load([cpu, memory]);
        let why = format!("{load}, under the minimums ({cpu_min}% and {memory_min}%) for {wait} s");
        self.scale_down(plan, removal, &why)
    }

    /// Starts or continues the wait for this trend, and tells whether it is over.
    fn has_lasted(
        &self,
        plan: &mut Plan,
        streak: Option<Streak>,
        trend: Trend,
        wait: i32,
        now: Timestamp,
    ) -> bool {
        let replicas = self.replicas;
        let continues = |streak: &Streak| {
            (streak.trend, streak.replicas) == (trend, replicas)
                && now.duration_since(streak.seen).abs() <= MAX_OBSERVATION_GAP
        };
        let since = streak.filter(continues).map_or(now, |streak| streak.since);
        plan.streak = Some(Streak {
            trend,
            replicas,
            since,
            seen: now,
        });
        now.duration_since(since).as_secs() >= wait.into()
    }

    /// Returns each Machine's name and load. A Machine without fresh metrics could be the busiest,
    /// so all must have them.
    fn workers(&self, now: Timestamp) -> Result<Vec<(String, Load)>, Cause> {
        let loads = match &self.loads {
            Ok(loads) => loads,
            Err(error) => return Err(no_metrics(Warning, &error.to_string())),
        };
        let mut workers = Vec::new();
        for machine in &self.machines {
            let name = machine.name_any();
            let Some(load) = machine.node_name().and_then(|node| loads.get(node)) else {
                let problem = format!("Machine {name} has no ready Node with metrics");
                return Err(no_metrics(Info, &problem));
            };
            if now.duration_since(load.measured).abs() > MAX_METRICS_AGE {
                let problem = format!("the metrics of Machine {name} are stale");
                return Err(no_metrics(Warning, &problem));
            }
            workers.push((name, *load));
        }
        Ok(workers)
    }

    fn add(&self, why: String) -> Result<Decision, Cause> {
        let free = || self.hosts.iter().filter(|host| host.is_free());
        let host = self.next_host()?;
        let reserve = self.needs.missing
            + usize::try_from(self.spec.spare_hosts.unwrap_or(1)).unwrap_or_default();
        let is_short = |(model, domain): &(PoolMachineSpec, _)| {
            model.fits(domain, host)
                && free().filter(|other| model.fits(domain, other)).count() <= reserve
        };
        if self.needs.models.iter().any(is_short) {
            let message = format!(
                "Another Machine is needed, but of free hosts such as {}, the control plane must be left {reserve}.",
                host.name_any()
            );
            return Err(Cause::new(Warning, Reason::HostsReserved, message));
        }
        Ok(Decision {
            replicas: self.replicas + 1,
            note: format!("Scale up to {}: {why}", self.replicas + 1),
        })
    }

    /// The Machine is marked in one pass, and the replicas are lowered in a later one, if it may
    /// still go then. By that time Cluster API has seen the mark, and so has any other autoscaler
    /// of the Cluster.
    fn scale_down(
        &self,
        plan: &mut Plan,
        removal: Result<Removal, String>,
        why: &str,
    ) -> Option<Decision> {
        let Removal {
            machine,
            is_marked,
            remaining_load: [cpu, memory],
        } = match removal {
            Ok(removal) => removal,
            Err(obstacle) => {
                plan.blocked = Some(obstacle);
                return None;
            }
        };
        let replicas = self.replicas - 1;
        let note = format!(
            "Scale down to {replicas}: {why}. Without {machine}: {cpu:.0}% and {memory:.0}%"
        );
        plan.machine_to_remove = Some(machine);
        if !is_marked {
            return None;
        }
        Some(Decision { replicas, note })
    }

    fn next_host(&self) -> Result<&PoolHost, Cause> {
        let host = self
            .hosts
            .iter()
            .find(|host| host.is_free() && self.model.fits(&self.failure_domain, host));
        host.ok_or_else(|| {
            Cause::new(
                Warning,
                Reason::NoFreeHost,
                "Another Machine is needed, and no free host fits it.",
            )
        })
    }

    /// Returns the workloads, and the Nodes of our Machines. While one of those is not ready, its room may be
    /// about to come.
    fn ready_nodes(&self) -> Option<(&Workloads, Vec<&Node>)> {
        let workloads = self.workloads.as_ref().ok()?;
        let ready_node = |machine: &Machine| {
            workloads
                .node(machine.node_name()?)
                .filter(|node| node.is_ready)
        };
        Some((
            workloads,
            self.machines
                .iter()
                .map(ready_node)
                .collect::<Option<_>>()?,
        ))
    }

    /// Returns the pending pods that have no room now, and would have on a new Node like one of ours, of
    /// its size or the next host's.
    fn pods_wanting_a_node(&self) -> Vec<&Pod> {
        let Some((workloads, nodes)) = self.ready_nodes() else {
            return Vec::new();
        };
        let layout = Layout::of(workloads);
        let pending = capacity::pods_without_room(workloads, &layout);
        if pending.is_empty() {
            return pending;
        }
        let next_host = self.next_host().ok().and_then(PoolHost::facts);
        let mut wanting = BTreeMap::new();
        for node in nodes {
            for host in [None, next_host] {
                let fitting = capacity::fitting_a_new_node(&layout, &pending, node, host);
                wanting.extend(fitting.into_iter().map(|pod| (pod.to_string(), pod)));
            }
        }
        wanting.into_values().collect()
    }

    /// Returns one of these pods that is sure to fit the next Machine. Our Nodes may differ, so it has to
    /// fit the like of each.
    fn pod_for_next_host<'a>(&self, pods: &[&'a Pod]) -> Result<&'a Pod, Cause> {
        let host = self.next_host()?;
        let mut fitting = pods.to_vec();
        if let Some((workloads, nodes)) = self.ready_nodes() {
            let layout = Layout::of(workloads);
            for node in nodes {
                fitting = capacity::fitting_a_new_node(&layout, &fitting, node, host.facts());
            }
        }
        fitting.first().copied().ok_or_else(|| {
            let message = format!(
                "Pods are pending, but may not fit {}, which is the next free host.",
                host.name_any()
            );
            Cause::new(Warning, Reason::NoFreeHost, message)
        })
    }
}
