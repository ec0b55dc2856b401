//! Whether to add a Machine or remove one. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::load::{Load, LoadError};
use crate::api::capi::{self, Machine};
use crate::api::condition::Cause;
use crate::api::condition::Severity::{Error, Info, Warning};
use crate::api::pool::{PoolAutoscalerSpec, PoolHost, PoolMachineSpec};

/// metrics-server's slowest usual pace is a sample a minute.
const STALE: SignedDuration = SignedDuration::from_secs(150);
/// After a longer pause between two looks, the load is not known to have stayed as it was.
const GAP: SignedDuration = SignedDuration::from_secs(60);
/// The rest must stay this many points under the maximums, or the usual ripple would bring the Machine back.
const MARGIN: f64 = 5.0;

pub struct Observed {
    pub spec: PoolAutoscalerSpec,
    /// The MachineDeployment's.
    pub replicas: i32,
    pub machines: Vec<Machine>,
    pub model: PoolMachineSpec,
    pub failure_domain: Option<String>,
    pub loads: Result<BTreeMap<String, Load>, LoadError>,
    /// By name.
    pub hosts: Vec<PoolHost>,
    pub needs: Needs,
}

/// What the control planes and etcd clusters on the pool have to be left.
#[derive(Default)]
pub struct Needs {
    /// The specs of their PoolMachines, each with the failure domain that its replacement would be bound to.
    pub models: Vec<(PoolMachineSpec, Option<String>)>,
    /// How many hosts they are short of.
    pub missing: usize,
}

/// Since when the load has been on one side. It is not stored: a new manager starts the wait again, which errs towards rest.
#[derive(Clone, Copy)]
pub struct Streak {
    high: bool,
    replicas: i32,
    since: Timestamp,
    seen: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub replicas: i32,
    /// The Machine that is to go.
    pub victim: Option<String>,
    /// Why, with the figures.
    pub note: String,
}

#[derive(Default)]
pub struct Plan {
    pub decision: Option<Decision>,
    pub cause: Option<Cause>,
    pub percents: Option<[f64; 2]>,
    pub streak: Option<Streak>,
}

fn percents<'a>(loads: impl Iterator<Item = &'a Load> + Clone) -> [f64; 2] {
    [0, 1].map(|at| {
        100.0 * loads.clone().map(|it| it.used[at]).sum::<f64>()
            / loads.clone().map(|it| it.allocatable[at]).sum::<f64>()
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

impl Observed {
    fn decide(&self, plan: &mut Plan, streak: Option<Streak>, now: Timestamp) -> Result<Option<Decision>, Cause> {
        let (spec, replicas, bands) = (&self.spec, self.replicas, self.spec.bands());
        if spec.fewest() > spec.max_replicas || bands.iter().any(|(least, most)| least >= most) {
            let message = "minReplicas must not be over maxReplicas, and each minPercent must be under its maxPercent, defaults included.";
            return Err(Cause::new(Error, "InvalidSpec", message));
        }
        if i32::try_from(self.machines.len()) != Ok(replicas) || self.machines.iter().any(capi::is_deleting) {
            return Err(Cause::new(
                Info,
                "Scaling",
                "Waiting for the MachineDeployment to have its Machines, and no others.",
            ));
        }
        if replicas < spec.fewest() {
            return self.add(format!("{replicas} is under minReplicas")).map(Some);
        }
        let workers = self.workers(now)?;
        let [cpu, memory] = *plan.percents.insert(percents(workers.iter().map(|it| &it.1)));
        let figures = format!("CPU {cpu:.0}% and memory {memory:.0}% of {replicas} Nodes");
        if replicas > spec.max_replicas {
            return Ok(self.remove(&workers, format!("{replicas} is over maxReplicas, with {figures}")).map(|it| it.0));
        }

        let [(cpu_min, cpu_max), (memory_min, memory_max)] =
            bands.map(|(least, most)| (f64::from(least), f64::from(most)));
        let high = cpu > cpu_max || memory > memory_max;
        let wait =
            if high { spec.scale_up_after_seconds.unwrap_or(30) } else { spec.scale_down_after_seconds.unwrap_or(180) };
        let why = format!("{figures}, under the minimums ({cpu_min}% and {memory_min}%) for {wait} s");
        let fits = |(_, [cpu, memory]): &(Decision, [f64; 2])| *cpu < cpu_max - MARGIN && *memory < memory_max - MARGIN;
        let idle = cpu < cpu_min && memory < memory_min && replicas > spec.fewest();
        let down = self.remove(&workers, why).filter(|it| idle && fits(it));
        if !high && down.is_none() {
            return Ok(None);
        }
        let lasts =
            |it: &Streak| (it.high, it.replicas) == (high, replicas) && now.duration_since(it.seen).abs() <= GAP;
        let since = streak.filter(lasts).map_or(now, |streak| streak.since);
        plan.streak = Some(Streak { high, replicas, since, seen: now });
        if now.duration_since(since).as_secs() < wait.into() {
            return Ok(None);
        }
        if high && replicas == spec.max_replicas {
            return Err(Cause::new(
                Warning,
                "AtMaxReplicas",
                "The load is over a maximum, and maxReplicas allows no more Machines.",
            ));
        }
        if high {
            return self
                .add(format!("{figures}, over a maximum ({cpu_max}% and {memory_max}%) for {wait} s"))
                .map(Some);
        }
        Ok(down.map(|it| it.0))
    }

    /// Each Machine's name and load. One without fresh metrics could be the busiest, so all must have them.
    fn workers(&self, now: Timestamp) -> Result<Vec<(String, Load)>, Cause> {
        let blind = |severity, problem: String| {
            Cause::new(severity, "NoMetrics", format!("Nothing is changed, since {problem}."))
        };
        let loads = self.loads.as_ref().map_err(|error| blind(Warning, error.to_string()))?;
        let load = |machine: &Machine| match (machine.name_any(), machine.node_name().and_then(|node| loads.get(node)))
        {
            (name, Some(load)) if now.duration_since(load.measured).abs() <= STALE => Ok((name, *load)),
            (name, Some(_)) => Err(blind(Warning, format!("the metrics of Machine {name} are stale"))),
            (name, None) => Err(blind(Info, format!("Machine {name} has no ready Node with metrics"))),
        };
        self.machines.iter().map(load).collect()
    }

    fn add(&self, why: String) -> Result<Decision, Cause> {
        let free = || self.hosts.iter().filter(|host| host.is_free());
        let Some(host) = free().find(|host| self.model.fits(&self.failure_domain, host)) else {
            return Err(Cause::new(Warning, "NoFreeHost", "Another Machine is needed, and no free host fits it."));
        };
        let reserve = self.needs.missing + usize::try_from(self.spec.spare_hosts.unwrap_or(1)).unwrap_or_default();
        let is_short = |(model, domain): &(PoolMachineSpec, _)| {
            model.fits(domain, host) && free().filter(|other| model.fits(domain, other)).count() <= reserve
        };
        if self.needs.models.iter().any(is_short) {
            let message = format!(
                "Another Machine is needed, but of free hosts such as {}, the control plane must be left {reserve}.",
                host.name_any()
            );
            return Err(Cause::new(Warning, "HostsReserved", message));
        }
        Ok(Decision {
            replicas: self.replicas + 1,
            victim: None,
            note: format!("Scale up to {}: {why}", self.replicas + 1),
        })
    }

    /// Without the least used Node, and the load that the rest would then have.
    fn remove(&self, workers: &[(String, Load)], why: String) -> Option<(Decision, [f64; 2])> {
        let usage = |load: &Load| percents([load].into_iter()).iter().sum::<f64>();
        let (victim, load) = workers.iter().min_by(|a, b| usage(&a.1).total_cmp(&usage(&b.1)))?;
        let moved = Load { allocatable: [0.0; 2], ..*load };
        let rest @ [cpu, memory] =
            percents(workers.iter().map(|(name, load)| if name == victim { &moved } else { load }));
        let replicas = self.replicas - 1;
        let note =
            format!("Scale down to {replicas}: {why}. Without {victim}, the least used: {cpu:.0}% and {memory:.0}%");
        Some((Decision { replicas, victim: Some(victim.clone()), note }, rest))
    }
}
