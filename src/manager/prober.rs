//! Watches a cluster's hosts between passes.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, RemoteHandle};
use tokio::time::{Instant, sleep_until};

use crate::etcd::client::Dialler;
use crate::etcd::survey::Probe;

const SLOW: Duration = Duration::from_secs(2);
const FAST: Duration = Duration::from_millis(100);

/// Dropping it stops it.
pub struct Prober {
    _task: RemoteHandle<()>,
}

impl Prober {
    /// Calls `wake` when the cluster no longer looks as it did. An `eager` prober expects that: it starts fast, and slows
    /// down while nothing changes.
    pub fn start(probe: Probe, dialler: Arc<Dialler>, eager: bool, wake: impl FnOnce() + Send + 'static) -> Self {
        let (task, handle) = async move {
            let start = Instant::now();
            let mut last = start;
            loop {
                sleep_until(last + if eager { (start.elapsed() / 20).clamp(FAST, SLOW) } else { SLOW }).await;
                last = Instant::now();
                if probe.differs(&dialler).await {
                    return wake();
                }
            }
        }
        .remote_handle();
        tokio::spawn(task);
        Self { _task: handle }
    }
}
