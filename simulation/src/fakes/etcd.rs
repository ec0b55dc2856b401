//! The requests to members and mailboxes, served from `model::hosts` and `model::etcd`.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quorate::api::network::peer_url;
use quorate::api::restore::EtcdRestore;
use quorate::engine::membership;
use quorate::etcd::client::api::{
    Chunks, EtcdClient, MailboxApi, MemberApi, MetricsApi, Snapshot, SnapshotApi, Socket,
    TransferApi, Watch,
};
use quorate::etcd::endpoint::{Credentials, Endpoint};
use quorate::etcd::enrolment::Contents;
use quorate::etcd::error::{EtcdError, OTHER_CA};
use quorate::etcd::member::{Alarm, Change, Digest, FormationMark, MemberList, Report};
use quorate::etcd::report::{BootstrapReport, Heard};
use quorate::etcd::routes::{RouteState, Routes};

use super::crypto::signer_id;
use super::{Verb, let_other_pass_run, request};
use crate::checker;
use crate::model::certificates::{self, Trust};
use crate::model::etcd::{Member, Refusal, TIMED_OUT};
use crate::model::hosts::{JoinConfig, Phase};
use crate::model::kubernetes::EXTERNAL_ETCD;
use crate::model::{self, SECOND, Time, World, trace};
use crate::sabotage::Sabotage;

pub struct FakeEtcdClient;

#[async_trait]
impl EtcdClient for FakeEtcdClient {
    fn fresh(&self) -> Box<dyn EtcdClient> {
        Box::new(Self)
    }

    async fn routes(&self) -> Routes {
        Routes::default()
    }

    async fn set_routes(&self, routes: Routes) {
        model::with(|world| {
            world.network.knows_relay = routes.relay.is_some();
            world.network.knows_stand_in = routes
                .relay
                .is_some_and(|relay| relay.stand_in_key.is_some());
        });
    }

    async fn route_state(&self) -> RouteState {
        model::with(|world| {
            if !world.link.has_connected {
                RouteState::Unknown
            } else if world.network.is_private
                && world.sabotage != Some(Sabotage::MistakeTheRelayForARoute)
            {
                RouteState::Relayed(Some(EtcdError::Silent((EXTERNAL_ETCD, 2379).into())))
            } else {
                RouteState::Own
            }
        })
    }

    /// The only name that is looked up is that of the user's own etcd.
    async fn resolve(&self, _: &str) -> Vec<IpAddr> {
        vec![EXTERNAL_ETCD]
    }

    /// The product calls this as a probe begins.
    async fn keep_only(&self, _: &[&Endpoint]) {
        model::with(|world| {
            world.link.waited = false;
            world.link.has_connected = false;
        });
    }

    async fn connection_number(&self, endpoint: &Endpoint) -> Option<u64> {
        model::with(|world| {
            let host = &world.hosts[world.host_at(endpoint.address)?];
            Some(world.member_of(host)?.connected_at.unsigned_abs())
        })
    }

    async fn database_sizes(&self) -> HashMap<u64, u64> {
        HashMap::new()
    }

    async fn tries_a_silent_host(&self) {
        std::future::pending().await
    }
}

#[async_trait]
impl MemberApi for FakeEtcdClient {
    async fn report(&self, endpoint: &Endpoint) -> Result<Report, EtcdError> {
        if endpoint.address == EXTERNAL_ETCD {
            return request(
                Verb::Read,
                || lost(endpoint),
                |world| external_report(world, endpoint),
            );
        }
        member_request(Verb::Read, endpoint, |world, cluster, id| {
            report(world, endpoint, cluster, id)
        })
    }

    async fn member_list(&self, endpoint: &Endpoint) -> Result<MemberList, EtcdError> {
        if endpoint.address == EXTERNAL_ETCD {
            return Ok(MemberList {
                members: Vec::new(),
                keys: Vec::new(),
            });
        }
        member_request(Verb::Read, endpoint, |world, cluster, id| {
            if is_quorum_hidden(world) {
                return Err(TIMED_OUT);
            }
            let etcd = &world.clusters[cluster];
            Ok(MemberList {
                keys: etcd.read(id)?.clone().into_iter().collect(),
                members: etcd.members.iter().map(list_entry).collect(),
            })
        })
    }

    async fn roles(&self, endpoint: &Endpoint) -> Result<Vec<String>, EtcdError> {
        member_request(Verb::Read, endpoint, |world, cluster, id| {
            let etcd = &world.clusters[cluster];
            etcd.read(id)?;
            Ok(etcd.roles.values().cloned().collect())
        })
    }

    async fn digest(
        &self,
        endpoint: &Endpoint,
        _: Option<i64>,
        _: Duration,
    ) -> Result<Digest, EtcdError> {
        member_request(Verb::Read, endpoint, |world, cluster, id| {
            let member = world.clusters[cluster].member(id).ok_or(TIMED_OUT)?;
            // Each damage gives another hash, and a copy has the hash of its source.
            let mut hash = member.diverged.map_or(0, |since| since as u32 | 1);
            if world.sabotage == Some(Sabotage::HideWrongData) {
                hash = 0;
            }
            if world.sabotage == Some(Sabotage::ForgeWrongData)
                && world.clusters[cluster].members[0].id == id
            {
                hash = 2;
            }
            Ok(Digest {
                revision: 1,
                compacted: 0,
                hash,
            })
        })
    }

    async fn change(&self, endpoint: &Endpoint, change: Change) -> Result<(), EtcdError> {
        let_other_pass_run().await;
        let (cluster, id) = member_request(Verb::Write, endpoint, |world, cluster, id| {
            // The attempt is judged, so that etcd's own checks cannot hide a fault of the product's.
            checker::members::change(world, cluster, &change);
            checker::maintenance::request(world, cluster, id, &change);
            let result = world.clusters[cluster].change(id, &change, world.now);
            if world.sabotage == Some(Sabotage::DropAWrite)
                && matches!(change, Change::MoveLeader(_))
            {
                let etcd = &mut world.clusters[cluster];
                etcd.index -= 10;
                for member in &mut etcd.members {
                    member.stored = member.stored.min(etcd.index);
                }
            }
            trace!(world, "ask {id:x} to {change:x?}: {result:?}");
            world.changed_since_probe = true;
            result.map(|()| (cluster, id))
        })?;
        // A member answers once it has defragmented, which may be after the request has timed out.
        model::with(|world| {
            if !is_defragmenting(world, cluster, id) {
                return Ok(());
            }
            let error = time_out(world, endpoint);
            if is_defragmenting(world, cluster, id) {
                Err(error)
            } else {
                Ok(())
            }
        })
    }
}

#[async_trait]
impl MetricsApi for FakeEtcdClient {
    async fn peers(
        &self,
        endpoint: &Endpoint,
        among: &BTreeSet<u64>,
    ) -> Result<BTreeSet<u64>, EtcdError> {
        member_request(Verb::Read, endpoint, |world, cluster, id| {
            Ok(&world.clusters[cluster].peers(id) & among)
        })
    }

    async fn quota(&self, _: &Endpoint) -> u64 {
        unimplemented!("backups are not simulated")
    }

    async fn is_sending_snapshot(&self, _: &Endpoint) -> bool {
        false
    }
}

#[async_trait]
impl MailboxApi for FakeEtcdClient {
    async fn read_mailbox(&self, mailbox: &Endpoint) -> Result<Contents, EtcdError> {
        request(
            Verb::Read,
            || lost(mailbox),
            |world| {
                let at = connect(world, mailbox)?;
                let host = &world.hosts[at];
                Ok(match &host.phase {
                    Phase::Mailbox(Some(_)) if host.data.is_some() => Contents::Restoring,
                    Phase::Mailbox(Some(join_config)) if join_config.floor.is_some() => {
                        Contents::Receiving(None)
                    }
                    Phase::Mailbox(Some(_)) => Contents::Answered,
                    _ => {
                        let key = BASE64_STANDARD.encode(&host.name);
                        Contents::Request(format!(
                            "protocol 1\ncsr {key}\nunknown-flags\naddress {}\n",
                            mailbox.address
                        ))
                    }
                })
            },
        )
    }

    async fn answer_mailbox(&self, mailbox: &Endpoint, reply: String) -> Result<(), EtcdError> {
        let result = request(
            Verb::Write,
            || lost(mailbox),
            |world| {
                let at = connect(world, mailbox)?;
                let join_config =
                    JoinConfig::parse(&reply).expect("a host can read the product's reply");
                trace!(
                    world,
                    "answer {} with {join_config:?}", world.hosts[at].name
                );
                checker::members::reply(world, at, &join_config);
                world.hosts[at].phase = Phase::Mailbox(Some(join_config));
                world.changed_since_probe = true;
                Ok(())
            },
        );
        match result {
            // The real client takes a lost connection for success too.
            Err(EtcdError::Lost(_)) => Ok(()),
            result => result,
        }
    }
}

#[async_trait]
impl SnapshotApi for FakeEtcdClient {
    async fn snapshot(&self, _: &Endpoint) -> Result<Snapshot, EtcdError> {
        unimplemented!("`FakeTransfers` moves snapshots without streams")
    }

    async fn watch(&self, _: &Endpoint, _: i64) -> Result<Watch, EtcdError> {
        unimplemented!("backups are not simulated")
    }
}

#[async_trait]
impl TransferApi for FakeEtcdClient {
    async fn bootstrap_report(&self, endpoint: &Endpoint) -> Heard {
        let has_failed = model::with(|world| {
            reachable_host(world, endpoint).is_some_and(|at| world.hosts[at].host_spec.typo)
        });
        let report = BootstrapReport::parse("1 pre-commands failed\necoh: not found");
        report
            .filter(|_| has_failed)
            .map_or(Heard::Nothing, Heard::Report)
    }

    async fn offer(&self, endpoint: &Endpoint) -> Option<i64> {
        let offer = request(
            Verb::Read,
            || (),
            |world| Ok(reachable_host(world, endpoint).and_then(|at| world.offer(at))),
        );
        Some(offer.ok()??.revision)
    }

    async fn fetch_offered_data(&self, _: &Endpoint) -> Result<Chunks, EtcdError> {
        unimplemented!("`FakeTransfers` moves snapshots without streams")
    }

    async fn open_upload(&self, _: &Endpoint) -> Result<Box<dyn Socket>, EtcdError> {
        unimplemented!("`FakeTransfers` moves snapshots without streams")
    }
}

/// Returns the host at this endpoint, if the manager has a route to it.
pub(super) fn reachable_host(world: &World, endpoint: &Endpoint) -> Option<usize> {
    world
        .host_at(endpoint.address)
        .filter(|at| !world.is_unreachable(&world.hosts[*at]))
}

/// Returns the host that accepts a connection with the endpoint's credentials.
pub(super) fn connect(world: &mut World, endpoint: &Endpoint) -> Result<usize, EtcdError> {
    let socket = endpoint.socket();
    let at = match world.host_at(endpoint.address) {
        Some(at) if !world.is_unreachable(&world.hosts[at]) || has_forged_answers(world, at) => at,
        _ => return Err(time_out(world, endpoint)),
    };
    let host = &world.hosts[at];
    let is_trusted = match &host.phase {
        Phase::Mailbox(_) => {
            matches!(endpoint.credentials.as_ref(), Credentials::Mailbox(mailbox) if mailbox.ca == host.mailbox)
        }
        Phase::Enrolled(join_config) => {
            let Some(member) = world.member_of(host).filter(|member| member.running) else {
                return Err(EtcdError::Closed(socket));
            };
            if !member.serving {
                return Err(EtcdError::NotServing(socket));
            }
            accepts(&join_config.ca, &endpoint.credentials, world.now)
        }
        Phase::Requested | Phase::Booting => return Err(EtcdError::Closed(socket)),
    };
    if !is_trusted {
        return Err(EtcdError::Tls(socket, OTHER_CA.into()));
    }
    world.link.has_connected = true;
    Ok(at)
}

/// Returns whether mutual TLS succeeds between a member and a client with these credentials.
fn accepts(server: &Trust, credentials: &Credentials, now: Time) -> bool {
    match credentials {
        Credentials::Authority(ca) => Trust::new(&signer_id(ca), &ca.bundle()).can_connect(server),
        Credentials::Client { client, ca } => certificates::parse(&client.certificate, "leaf")
            .is_some_and(|(id, expiry)| {
                Trust::new(id, ca).can_connect(server) && now < expiry.as_millisecond()
            }),
        Credentials::Mailbox(_) => false,
    }
}

/// Returns whether a sabotage makes up the answers of a host that cannot be reached.
fn has_forged_answers(world: &World, at: usize) -> bool {
    world.sabotage == Some(Sabotage::TakeSilenceForDeath)
        && world.checker.restores.open
        && world.hosts[at].unreachable
}

/// Returns whether a sabotage makes the old cluster seem to stand still while a recovery is asked for.
fn is_quorum_hidden(world: &World) -> bool {
    let is_recovery = |restore: &EtcdRestore| restore.spec.source.survivor.is_some();
    world.sabotage == Some(Sabotage::HideTheQuorum) && world.api.all().any(is_recovery)
}

fn is_defragmenting(world: &World, cluster: usize, id: u64) -> bool {
    world.clusters[cluster]
        .member(id)
        .is_some_and(|member| member.defragmenting)
}

fn lost(endpoint: &Endpoint) -> EtcdError {
    EtcdError::Lost(endpoint.socket())
}

/// Lets a probe's timeout pass, once for all its hosts.
fn time_out(world: &mut World, endpoint: &Endpoint) -> EtcdError {
    if !world.link.waited {
        world.link.waited = true;
        world.pass_time(2 * SECOND);
    }
    EtcdError::Silent(endpoint.socket())
}

/// Serves a request to a member. `serve` gets the index of the member's cluster, and the member's id.
fn member_request<T>(
    verb: Verb,
    endpoint: &Endpoint,
    serve: impl FnOnce(&mut World, usize, u64) -> Result<T, Refusal>,
) -> Result<T, EtcdError> {
    request(
        verb,
        || lost(endpoint),
        |world| {
            let (cluster, id) = connect_to_member(world, endpoint)?;
            serve(world, cluster, id).map_err(|message| match message {
                TIMED_OUT => time_out(world, endpoint),
                _ => EtcdError::Refused {
                    address: endpoint.socket(),
                    code: tonic::Code::FailedPrecondition,
                    message: message.into(),
                },
            })
        },
    )
}

fn connect_to_member(world: &mut World, endpoint: &Endpoint) -> Result<(usize, u64), EtcdError> {
    let address = endpoint.socket();
    let at = connect(world, endpoint)?;
    let (cluster, id) = world.hosts[at]
        .member_ref
        .ok_or(EtcdError::Closed(address))?;
    // The real client keeps its connection, so within a pass it cannot take a new etcd at an address for the old one.
    let started_in_this_pass = world.clusters[cluster]
        .member(id)
        .is_some_and(|member| member.connected_at >= world.checker.pass_start);
    if started_in_this_pass && world.checker.committed.is_some_and(|ours| ours != cluster) {
        return Err(EtcdError::Lost(address));
    }
    if is_defragmenting(world, cluster, id) {
        time_out(world, endpoint);
        return Err(EtcdError::Stalled(address));
    }
    Ok((cluster, id))
}

fn list_entry(member: &Member) -> membership::Member {
    membership::Member {
        id: member.id,
        name: if member.published {
            member.name.clone()
        } else {
            String::new()
        },
        peer_url: peer_url(member.address),
        learner: member.learner,
        reachable_by_peers: false,
    }
}

fn report(
    world: &mut World,
    endpoint: &Endpoint,
    cluster: usize,
    id: u64,
) -> Result<Report, Refusal> {
    let etcd = &world.clusters[cluster];
    let member = etcd.member(id).ok_or(TIMED_OUT)?;
    let mut report = Report {
        address: endpoint.address,
        cluster_id: etcd.id,
        member_id: id,
        leader: member.known_leader,
        learner: member.learner,
        term: member.term,
        committed: member.stored,
        applied: member.applied(),
        revision: etcd.revision(member),
        version: member.version.to_string(),
        database_bytes: etcd.file_bytes(member),
        free_bytes: member.free_bytes,
        quota_bytes: None,
        compactable: etcd.old_revision_bytes > 0 && etcd.has_alarm("NOSPACE"),
        alarms: etcd.alarms.clone(),
        formation: etcd
            .formation_on(member)
            .cloned()
            .map_or(FormationMark::Missing, FormationMark::Holds),
        certificate_expiry: world
            .host_of(cluster, id)
            .and_then(|host| host.expiry())
            .map(model::timestamp),
    };
    if member.known_leader != 0 && !etcd.in_touch(member) {
        world.count("fault: outdated status");
    }
    if world.sabotage == Some(Sabotage::HideAFence) && report.alarms.remove(&Alarm::fence()) {
        report.database_bytes = 1 << 29;
        report.free_bytes = 3 << 27;
    }
    if world.sabotage == Some(Sabotage::ForgeAFence)
        && world.checker.restores.open
        && world.checker.committed == Some(cluster)
    {
        report.alarms.insert(Alarm::fence());
    }
    if world
        .host_at(endpoint.address)
        .is_some_and(|at| has_forged_answers(world, at))
    {
        report.leader = 0;
    }
    if is_quorum_hidden(world) && world.checker.committed == Some(cluster) {
        report.leader = 0;
        report.revision = 1;
    }
    Ok(report)
}

/// The user's own etcd is one member, which is healthy or else silent.
fn external_report(world: &mut World, endpoint: &Endpoint) -> Result<Report, EtcdError> {
    if world.kubernetes.external_etcd_down || world.script.all_unreachable {
        return Err(time_out(world, endpoint));
    }
    Ok(Report {
        address: EXTERNAL_ETCD,
        cluster_id: 1,
        member_id: 1,
        leader: 1,
        learner: false,
        term: 1,
        committed: 1,
        applied: 1,
        revision: 1,
        version: "3.6.17".into(),
        database_bytes: 1,
        free_bytes: 0,
        quota_bytes: None,
        compactable: false,
        alarms: BTreeSet::new(),
        formation: FormationMark::Missing,
        certificate_expiry: None,
    })
}
