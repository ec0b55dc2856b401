//! Watches all of a member's keys, and puts the events together as whole revisions.
//!
//! The etcd client's own watch needs a request that stays open, and does not tell a fragment from a whole response.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::net::SocketAddr;

use etcd_client::{Channel, Client};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use hyper::http::uri::PathAndQuery;
use prost::Message;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::metadata::MetadataValue;
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

use super::dial::{CHANGE_TIMEOUT, request_error};
use crate::etcd::client::api::Watch;
use crate::etcd::error::EtcdError;
use crate::etcd::history::{Event, MAX_REVISION_BYTES, Revision, Watched};

/// How many leases' lifetimes are remembered.
const MAX_LEASES: usize = 1024;
/// How many leases are asked for at once.
const LEASE_BATCH: usize = 64;

#[derive(Clone, Message)]
struct WatchRequest {
    #[prost(message, required, tag = "1")]
    create: CreateRequest,
}

#[derive(Clone, Message)]
struct CreateRequest {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    start_revision: i64,
    #[prost(bool, tag = "8")]
    fragment: bool,
}

#[derive(Clone, Message)]
struct WatchResponse {
    #[prost(bool, tag = "4")]
    canceled: bool,
    #[prost(int64, tag = "5")]
    compact_revision: i64,
    #[prost(bool, tag = "7")]
    fragment: bool,
    #[prost(message, repeated, tag = "11")]
    events: Vec<Event>,
}

/// Returns the revisions that follow `after`.
pub(super) async fn watch(
    address: SocketAddr,
    channel: Channel,
    after: i64,
) -> Result<Watch, EtcdError> {
    let lost = |_| EtcdError::Lost(address);
    let client = Client::from_channel(channel.clone(), None).await;
    // Some releases leave out the deletions of the very revision that was compacted, so the watch starts one earlier.
    let mut request = Request::new(WatchRequest {
        create: CreateRequest {
            key: vec![0],
            range_end: vec![0],
            start_revision: after,
            fragment: true,
        },
    });
    let yes = MetadataValue::from_static("true");
    request.metadata_mut().insert("hasleader", yes);
    let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REVISION_BYTES);
    grpc.ready().await.map_err(|_| EtcdError::Lost(address))?;
    let path = PathAndQuery::from_static("/etcdserverpb.Watch/Watch");
    let responses = grpc.server_streaming(request, path, ProstCodec::default());
    let responses = timeout(CHANGE_TIMEOUT, responses)
        .await
        .map_err(|_| EtcdError::Stalled(address))?
        .map_err(|status| request_error(address, status.into()))?;
    let watcher = Watcher {
        address,
        client: client.map_err(lost)?,
        responses: responses.into_inner(),
        assembly: Assembly::after(after),
        lease_ttls: HashMap::new(),
    };
    let revisions = stream::try_unfold(watcher, async |mut watcher| {
        Ok(Some((watcher.next().await?, watcher)))
    });
    Ok(revisions.boxed())
}

struct Watcher {
    address: SocketAddr,
    client: Client,
    responses: Streaming<WatchResponse>,
    assembly: Assembly,
    lease_ttls: HashMap<i64, i64>,
}

impl Watcher {
    async fn next(&mut self) -> Result<Watched, EtcdError> {
        let address = self.address;
        loop {
            if let Some(watched) = self.assembly.ready.pop_front() {
                return Ok(watched);
            }
            let response = self.responses.message().await;
            let response = response.map_err(|status| request_error(address, status.into()))?;
            let mut response = response.ok_or(EtcdError::Lost(address))?;
            if response.compact_revision > 0 {
                return Ok(Watched::Gap);
            }
            if response.canceled {
                return Err(EtcdError::Lost(address));
            }
            for events in response.events.chunks_mut(LEASE_BATCH) {
                self.add_lease_ttls(events).await?;
            }
            self.assembly.add(response.events, response.fragment);
        }
    }

    async fn add_lease_ttls(&mut self, events: &mut [Event]) -> Result<(), EtcdError> {
        if self.lease_ttls.len() > MAX_LEASES {
            self.lease_ttls.clear();
        }
        let leases = events.iter().map(|event| event.kv.lease);
        let unknown: BTreeSet<_> = leases
            .filter(|lease| *lease != 0 && !self.lease_ttls.contains_key(lease))
            .collect();
        let questions = unknown.into_iter().map(|lease| {
            let mut client = self.client.lease_client();
            async move { Ok((lease, client.time_to_live(lease, None).await?.granted_ttl())) }
        });
        let answers = timeout(CHANGE_TIMEOUT, try_join_all(questions))
            .await
            .map_err(|_| EtcdError::Stalled(self.address))?
            .map_err(|error| request_error(self.address, error))?;
        self.lease_ttls.extend(answers);
        for event in events {
            event.lease_ttl = self.lease_ttls.get(&event.kv.lease).copied().unwrap_or(0);
        }
        Ok(())
    }
}

/// Collects events until their revision is whole.
struct Assembly {
    /// The last revision that is whole.
    last: i64,
    events: Vec<Event>,
    bytes: usize,
    ready: VecDeque<Watched>,
}

impl Assembly {
    fn after(last: i64) -> Self {
        Self {
            last,
            events: Vec::new(),
            bytes: 0,
            ready: VecDeque::new(),
        }
    }

    /// Only a fragment can end in the middle of a revision.
    fn add(&mut self, events: Vec<Event>, is_fragment: bool) {
        for event in events {
            let revision = event.kv.mod_revision;
            if revision <= self.last {
                continue;
            }
            if revision != self.last + 1 {
                self.close_revision();
            }
            self.bytes += event.encoded_len();
            // Every revision has an event.
            if revision != self.last + 1 || self.bytes > MAX_REVISION_BYTES {
                self.ready.push_back(Watched::Gap);
                return;
            }
            self.events.push(event);
        }
        if !is_fragment {
            self.close_revision();
        }
    }

    fn close_revision(&mut self) {
        if !self.events.is_empty() {
            self.last += 1;
            self.bytes = 0;
            self.ready.push_back(Watched::Revision(Revision {
                number: self.last,
                millisecond: 0,
                events: std::mem::take(&mut self.events),
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each revision that the responses complete with its number of events, or 0 for a gap.
    fn assemble(responses: &[(&[i64], bool)]) -> Vec<(i64, usize)> {
        let mut assembly = Assembly::after(4);
        for (revisions, is_fragment) in responses {
            let events = revisions.iter().map(|revision| {
                let mut event = Event::default();
                event.kv.mod_revision = *revision;
                event
            });
            assembly.add(events.collect(), *is_fragment);
        }
        let describe = |watched: Watched| match watched {
            Watched::Revision(revision) => (revision.number, revision.events.len()),
            Watched::Gap => (0, 0),
        };
        assembly.ready.into_iter().map(describe).collect()
    }

    #[test]
    fn a_transaction_that_spans_fragments_comes_whole_or_not_at_all() {
        assert_eq!(assemble(&[(&[4, 4, 5, 6], true)]), [(5, 1)]);
        let whole = assemble(&[(&[4, 5, 6], true), (&[6, 6], true), (&[6, 7], false)]);
        assert_eq!(whole, [(5, 1), (6, 4), (7, 1)]);
    }

    #[test]
    fn a_revision_that_is_left_out_is_a_gap() {
        assert_eq!(assemble(&[(&[5, 7], false)]), [(5, 1), (0, 0)]);
        assert_eq!(assemble(&[(&[6], false)]), [(0, 0)]);
    }
}
