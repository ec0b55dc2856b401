//! Probes every host of a cluster.

mod health;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryFutureExt};

use super::client::Dialler;
use super::endpoint::Endpoint;
use super::enrolment::Contents;
use super::error::{EtcdError, ProxyFault};
use super::keys;
use super::member::{MemberList, NOSPACE, Report};
use super::report::ReportProbe;
use super::routes::RouteState;
use crate::api::network::peer_url;
use crate::engine::membership::Member;
pub use health::{Health, HealthProblem, coarse_mebibytes};
use health::{coarse, judge};

/// The endpoints at which one host is probed.
#[derive(Clone, Default)]
pub struct Target {
    /// The endpoint that the host enrolled with, or one for each of its addresses while it is yet to be adopted.
    pub members: Vec<Endpoint>,
    /// A mailbox endpoint for each of the host's addresses, until its member has been seen.
    pub mailboxes: Vec<Endpoint>,
    /// The host's present addresses, if it has lost the one that it enrolled with. Its etcd cannot start, but it can offer its data.
    pub moved: Vec<Endpoint>,
}

/// What tells our members from any others. A cluster has one once its formation is committed.
#[derive(Clone)]
pub struct Identity {
    pub cluster_id: u64,
    pub formation_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProbeResult {
    /// The target has no endpoint.
    None,
    Unreachable(Vec<EtcdError>),
    /// `index` is that of the mailbox's endpoint in the target.
    Mailbox {
        index: usize,
        contents: Contents,
    },
    Member(Report, Health),
}

impl ProbeResult {
    /// Whether the host may well be up though its etcd does not answer. A proxy does not tell.
    pub fn is_of_a_live_host(&self) -> bool {
        let Self::Unreachable(errors) = self else {
            return false;
        };
        errors.iter().any(|error| {
            matches!(
                error,
                EtcdError::NotServing(_)
                    | EtcdError::Closed(_)
                    | EtcdError::Stalled(_)
                    | EtcdError::Proxy {
                        fault: ProxyFault::NoWay,
                        ..
                    }
            )
        })
    }

    fn needs_proxy_login(&self) -> bool {
        let Self::Unreachable(errors) = self else {
            return false;
        };
        errors.iter().any(EtcdError::needs_proxy_login)
    }
}

/// A cluster's hosts, in a fixed order.
#[derive(Clone, Default)]
pub struct ProbeRequest {
    pub targets: Vec<Target>,
    pub identity: Option<Identity>,
    /// During a restore, the revision from which on a member has the restored data, and so is not of this cluster yet.
    pub floor: Option<i64>,
}

impl ProbeRequest {
    /// Probes all hosts at once.
    pub async fn run(&self, dialler: &Dialler) -> Vec<ProbeResult> {
        let endpoints = self
            .targets
            .iter()
            .flat_map(|target| target.members.iter().chain(&target.mailboxes));
        dialler.keep_only(&endpoints.collect::<Vec<_>>()).await;
        let mut results = join_all(
            self.targets
                .iter()
                .map(|target| probe_target(dialler, target)),
        )
        .await;
        judge(&mut results, self.identity.as_ref(), self.floor);
        results
    }

    pub async fn probe(self, dialler: &Dialler) -> Probe {
        let results = self.run(dialler).await;
        let member_list = self.member_list(dialler, &results).await;
        let offers = if member_list.is_none() {
            self.offers(dialler, &results).await
        } else {
            Offers::new()
        };
        Probe {
            request: self,
            results,
            member_list,
            offers,
            route: dialler.route_state().await,
            reports: ReportProbe::default(),
        }
    }

    /// Returns the snapshots on offer from hosts that are up while their etcd is not.
    async fn offers(&self, dialler: &Dialler, results: &[ProbeResult]) -> Offers {
        let mut requests = Vec::new();
        for (target, result) in self.targets.iter().zip(results) {
            requests.push(find_offer(dialler, target, result));
        }
        let offers = join_all(requests).await.into_iter().enumerate();
        offers
            .filter_map(|(index, offer)| Some((index, offer?)))
            .collect()
    }

    /// Returns the healthy voters, each with the index of its target.
    pub fn healthy_voters<'a>(
        &'a self,
        results: &'a [ProbeResult],
    ) -> Vec<(usize, &'a Endpoint, &'a Report)> {
        let mut voters = Vec::new();
        for (index, (target, result)) in self.targets.iter().zip(results).enumerate() {
            if let ProbeResult::Member(report, Health::Good { .. }) = result
                && !report.learner
                && let Some(endpoint) = target
                    .members
                    .iter()
                    .find(|member| member.address == report.address)
            {
                voters.push((index, endpoint, report));
            }
        }
        voters
    }

    /// Returns the healthy voter to ask about the cluster: the leader if we can see it.
    pub fn preferred_voter<'a>(
        &'a self,
        results: &'a [ProbeResult],
    ) -> Option<(&'a Endpoint, &'a Report)> {
        let voters = self
            .healthy_voters(results)
            .into_iter()
            .map(|(_, endpoint, report)| (endpoint, report));
        voters.max_by_key(|(_, report)| (report.term, report.leader == report.member_id))
    }

    /// Returns the member list and our keys, if a quorum confirms them.
    pub async fn member_list(
        &self,
        dialler: &Dialler,
        results: &[ProbeResult],
    ) -> Option<MemberList> {
        let (preferred_voter, report) = self.preferred_voter(results)?;
        let mut member_list = dialler.member_list(preferred_voter).await.ok()?;
        member_list.members.sort_by_key(|member| member.id);
        let unreached: BTreeSet<_> = member_list
            .members
            .iter()
            .filter(|member| self.is_unreached(member, results))
            .map(|member| member.id)
            .collect();
        if !unreached.is_empty() {
            // Without this answer, a member that only we cannot reach would pass for dead.
            let peers = dialler.peers(preferred_voter, &unreached).await.ok()?;
            for member in &mut member_list.members {
                member.reachable_by_peers = peers.contains(&member.id);
            }
        }
        if report.alarms.iter().any(|alarm| alarm.name == NOSPACE) {
            let roles = dialler.roles(preferred_voter).await.unwrap_or_default();
            member_list
                .keys
                .extend(roles.iter().filter_map(|role| keys::from_role(role)));
        }
        Some(member_list)
    }

    /// Whether all that we know against a voter could be the fault of our route to it, or of our credentials.
    fn is_unreached(&self, member: &Member, results: &[ProbeResult]) -> bool {
        if member.learner {
            return false;
        }
        let mut probed = self.targets.iter().zip(results);
        !probed.any(|(target, result)| is_evidence_about(member, target, result))
    }
}

/// Returns whether the result of probing a target tells how this member itself is doing.
fn is_evidence_about(member: &Member, target: &Target, result: &ProbeResult) -> bool {
    match result {
        ProbeResult::Member(report, _) if report.member_id == member.id => true,
        ProbeResult::Unreachable(errors) if errors.iter().all(may_be_the_managers_fault) => false,
        _ => target
            .members
            .iter()
            .any(|endpoint| peer_url(endpoint.address) == member.peer_url),
    }
}

fn may_be_the_managers_fault(error: &EtcdError) -> bool {
    error.may_be_the_route() || error.is_about_the_caller()
}

async fn find_offer(dialler: &Dialler, target: &Target, result: &ProbeResult) -> Option<Offer> {
    let mut hosts = Vec::new();
    if result.is_of_a_live_host() {
        hosts.extend(target.members.first());
    }
    hosts.extend(&target.moved);
    for host in hosts {
        if let Some(revision) = dialler.offer(host).await {
            return Some(Offer {
                revision,
                address: host.address,
            });
        }
    }
    None
}

/// A request and its results, to be repeated between passes.
#[derive(Default)]
pub struct Probe {
    pub request: ProbeRequest,
    pub results: Vec<ProbeResult>,
    pub member_list: Option<MemberList>,
    pub offers: Offers,
    pub route: RouteState,
    pub reports: ReportProbe,
}

/// A snapshot that a host offers for want of a quorum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub revision: i64,
    pub address: IpAddr,
}

/// The offers, by the index of their targets.
pub type Offers = BTreeMap<usize, Offer>;

impl Probe {
    /// Whether a proxy has turned us away, even if the relay makes up for that.
    pub fn needs_login(&self) -> bool {
        self.results.iter().any(ProbeResult::needs_proxy_login)
            || matches!(&self.route, RouteState::Relayed(Some(error)) if error.needs_proxy_login())
    }

    /// Whether the cluster no longer looks as it did, in any way that status or the planner would notice.
    pub async fn differs(&self, dialler: &Dialler) -> bool {
        let results = self.request.run(dialler).await;
        coarse(&results) != coarse(&self.results)
            || self.request.member_list(dialler, &results).await != self.member_list
            || (self.member_list.is_none()
                && self.request.offers(dialler, &results).await != self.offers)
            || dialler.route_state().await != self.route
            || self.reports.differs(dialler).await
    }
}

/// Probes one host. Member and mailbox share a port, so at most one of them answers.
async fn probe_target(dialler: &Dialler, target: &Target) -> ProbeResult {
    let mut reports = Vec::new();
    let mut reads = Vec::new();
    let mut mailboxes = &target.mailboxes[..];
    for endpoint in &target.members {
        reports.push(dialler.report(endpoint));
        if !mailboxes.is_empty() && dialler.connection_number(endpoint).await.is_some() {
            mailboxes = &[];
        }
    }
    for (index, endpoint) in mailboxes.iter().enumerate() {
        reads.push(
            dialler
                .read_mailbox(endpoint)
                .map_ok(move |contents| (index, contents)),
        );
    }
    match futures::join!(first_answer(reports), first_answer(reads)) {
        (Ok(report), _) => ProbeResult::Member(report, Health::Good { caught_up: true }),
        (_, Ok((index, contents))) => ProbeResult::Mailbox { index, contents },
        (Err(errors), _) | (_, Err(errors)) if !errors.is_empty() => {
            ProbeResult::Unreachable(errors)
        }
        _ => ProbeResult::None,
    }
}

/// Returns the first success, without waiting for addresses that drop packets; else every failure, in a stable order.
async fn first_answer<T>(
    attempts: Vec<impl Future<Output = Result<T, EtcdError>>>,
) -> Result<T, Vec<EtcdError>> {
    let mut attempts: FuturesUnordered<_> = attempts.into_iter().collect();
    let mut errors = Vec::new();
    while let Some(result) = attempts.next().await {
        match result {
            Ok(answer) => return Ok(answer),
            Err(error) => errors.push(error),
        }
    }
    errors.sort_by_key(EtcdError::to_string);
    Err(errors)
}
