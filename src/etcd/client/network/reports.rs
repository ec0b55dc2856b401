//! Reads hosts' bootstrap reports in the background, so that no pass waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::RemoteHandle;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::dial::{Key, PROBE_TIMEOUT, key};
use super::router::Router;
use super::transfer::{download, transfer_endpoint};
use crate::etcd::endpoint::Endpoint;
use crate::etcd::report::{BootstrapReport, Heard, MAX_REPORT_BYTES};

/// The time from one answer to the next request.
const PERIOD: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A host restarts its server now and then, and is listening again by this time.
const SECOND_TRY: Duration = Duration::from_millis(300);
/// An answer that nobody has wanted for this long is forgotten.
const FORGOTTEN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Reports(Mutex<HashMap<Key, Entry>>);

struct Entry {
    heard: Heard,
    /// When the last answer came, or the request that is under way began.
    since: Instant,
    request: Option<RemoteHandle<Heard>>,
}

impl Reports {
    /// Returns the host's last answer at once, and asks again if that is due.
    pub async fn latest(&self, router: &Arc<Router>, host: &Endpoint) -> Heard {
        let mut entries = self.0.lock().await;
        entries.retain(|_, entry| entry.since.elapsed() < FORGOTTEN);
        let entry = entries.entry(key(host)).or_insert_with(|| Entry {
            heard: Heard::NotYet,
            since: Instant::now(),
            request: None,
        });
        if let Some(heard) = entry.request.as_mut().and_then(FutureExt::now_or_never) {
            entry.heard = heard;
            entry.request = None;
        }
        let is_due = entry.heard == Heard::NotYet || entry.since.elapsed() >= PERIOD;
        if entry.request.is_none() && is_due {
            let has_answered = matches!(entry.heard, Heard::Report(_));
            let (task, handle) = ask(router.clone(), host.clone(), has_answered).remote_handle();
            tokio::spawn(task);
            entry.since = Instant::now();
            entry.request = Some(handle);
        }
        entry.heard.clone()
    }
}

async fn ask(router: Arc<Router>, host: Endpoint, has_answered: bool) -> Heard {
    let attempt = || async { timeout(READ_TIMEOUT, read(&router, &host)).await.ok()? };
    let mut report = attempt().await;
    if report.is_none() && has_answered {
        sleep(SECOND_TRY).await;
        report = attempt().await;
    }
    report.map_or(Heard::Nothing, Heard::Report)
}

async fn read(router: &Router, host: &Endpoint) -> Option<BootstrapReport> {
    // The name tells a host that still stands in for the API server to stop, in case it cannot see the endpoint itself.
    let relay = router.routes().relay;
    let path = match relay.and_then(|relay| relay.stand_in_key) {
        Some(_) => "/report",
        None => "/report-after-initialization",
    };
    let server = transfer_endpoint(host);
    let mut chunks = download(router, &server, path, PROBE_TIMEOUT).await.ok()?;
    let mut bytes = Vec::new();
    while bytes.len() < MAX_REPORT_BYTES
        && let Some(chunk) = chunks.try_next().await.ok()?
    {
        bytes.extend(chunk);
    }
    bytes.truncate(MAX_REPORT_BYTES);
    BootstrapReport::parse(&String::from_utf8_lossy(&bytes))
}
