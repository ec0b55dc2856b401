//! Reads a member's metrics, for what its gRPC services do not tell.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep, timeout_at};

use super::dial::{Connections, PROBE_TIMEOUT};
use crate::etcd::client::api::{MemberApi, MetricsApi};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::error::EtcdError;

const MAX_BYTES: usize = 8 << 20;
const DEFAULT_QUOTA_BYTES: u64 = 2 << 30;
const ACTIVE_PEERS: &str = "etcd_network_active_peers{";
const RECEIVED: &str = "etcd_network_peer_received_bytes_total{";
/// How long a peer has to be heard from. By default, a leader sends three heartbeats in this time.
const HEARTBEAT_ANSWER: Duration = Duration::from_millis(300);

#[async_trait]
impl MetricsApi for Connections {
    async fn peers(
        &self,
        member: &Endpoint,
        among: &BTreeSet<u64>,
    ) -> Result<BTreeSet<u64>, EtcdError> {
        let before = self.metrics(member).await?;
        let mut peers = among.clone();
        peers.retain(|id| of_peer(&before, ACTIVE_PEERS, *id) > 0.0);
        // Followers send each other nothing, so the gauge is all that one of them can tell.
        if peers.is_empty() || !before.lines().any(|line| line == "etcd_server_is_leader 1") {
            return Ok(peers);
        }
        // The gauge can stay up for a dead peer: on a member that has joined, etcd adds several
        // connections' states into it, and does not always take off one that it has dropped. So the
        // peer must also answer a heartbeat, which a linearizable read has the leader send at once.
        self.member_list(member).await?;
        sleep(HEARTBEAT_ANSWER).await;
        let after = self.metrics(member).await?;
        peers.retain(|id| was_heard(&before, &after, *id));
        Ok(peers)
    }

    async fn quota(&self, member: &Endpoint) -> u64 {
        if let Ok(report) = self.report(member).await
            && let Some(bytes) = report.quota_bytes
        {
            return bytes;
        }
        let metrics = self.metrics(member).await.unwrap_or_default();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("etcd_server_quota_backend_bytes "))
            .and_then(|text| text.parse::<f64>().ok())
            .map_or(DEFAULT_QUOTA_BYTES, |bytes| bytes as u64)
    }

    async fn is_sending_snapshot(&self, member: &Endpoint) -> bool {
        let metrics = self.metrics(member).await.unwrap_or_default();
        snapshot_calls(&metrics, "grpc_server_started_total")
            > snapshot_calls(&metrics, "grpc_server_handled_total")
    }
}

impl Connections {
    /// Returns a member's metrics, in Prometheus's text format.
    async fn metrics(&self, member: &Endpoint) -> Result<String, EtcdError> {
        let address = member.socket();
        let deadline = Instant::now() + PROBE_TIMEOUT;
        let stream = TokioIo::new(self.stream(member, b"http/1.1", deadline).await?);
        let fetch = async {
            let (mut sender, connection) = http1::handshake(stream).await.ok()?;
            let request = Request::get("/metrics")
                .header("host", address.to_string())
                .body(String::new())
                .ok()?;
            // The connection ends once the sender is dropped.
            let body = async move {
                let response = sender.send_request(request).await.ok()?;
                Limited::new(response.into_body(), MAX_BYTES)
                    .collect()
                    .await
                    .ok()
            };
            futures::join!(body, connection).0
        };
        let Ok(Some(body)) = timeout_at(deadline, fetch).await else {
            return Err(EtcdError::Lost(address));
        };
        Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
    }
}

/// Returns whether a member has received anything from a peer between two scrapes.
fn was_heard(before: &str, after: &str, id: u64) -> bool {
    of_peer(after, RECEIVED, id) > of_peer(before, RECEIVED, id)
}

/// Returns the value of a metric whose last label is this peer's id, or zero if there is none.
fn of_peer(metrics: &str, metric: &str, id: u64) -> f64 {
    let last_label = format!("=\"{id:x}\"}} ");
    metrics
        .lines()
        .filter(|line| line.starts_with(metric))
        .find_map(|line| line.split_once(&last_label)?.1.parse().ok())
        .unwrap_or_default()
}

/// Sums a gRPC counter over the calls of `Snapshot`.
fn snapshot_calls(metrics: &str, counter: &str) -> f64 {
    metrics
        .lines()
        .filter(|line| line.starts_with(counter) && line.contains(r#"grpc_method="Snapshot""#))
        .filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_that_the_gauge_counts_is_not_heard_unless_it_sends() {
        let scrape = |from_a: &str| {
            format!(
                r#"etcd_network_active_peers{{Local="b",Remote="a"}} 2
etcd_network_active_peers{{Local="b",Remote="ca"}} 1
etcd_network_peer_received_bytes_total{{From="a"}} {from_a}
etcd_network_peer_received_bytes_total{{From="ca"}} 4096"#
            )
        };
        let before = scrape("1.048576e+06");
        let after = scrape("1.048631e+06");

        let active = [0xa, 0xb, 0xca].map(|id| of_peer(&before, ACTIVE_PEERS, id));
        assert_eq!(active, [2.0, 0.0, 1.0]);
        let heard = [0xa, 0xb, 0xca].map(|id| was_heard(&before, &after, id));
        assert_eq!(heard, [true, false, false]);
    }
}
