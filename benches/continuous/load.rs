//! Writes Kubernetes objects to etcd at a steady rate.

use std::time::{Duration, Instant};

use etcd_client::{Client, CompactionOptions, DeleteOptions};
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;

use crate::objects;
use crate::support::{RUNTIME, TestNamespace};

pub struct Load {
    /// A client for each member. The first takes the writes.
    clients: Vec<Client>,
    objects: Vec<(String, String)>,
}

pub struct Write {
    pub revision: i64,
    pub acknowledged: Timestamp,
    latency: Duration,
}

impl Load {
    pub fn new(namespace: &TestNamespace) -> Self {
        let objects: Vec<_> = (0..2000).map(objects::numbered).collect();
        let bytes: usize = objects.iter().map(|(_, value)| value.len()).sum();
        println!("an object has {} bytes on average", bytes / objects.len());
        Self {
            clients: crate::figures::member_clients(namespace),
            objects,
        }
    }

    /// No write waits for an earlier one, so a slow one does not lower the rate.
    pub fn write(&self, rate: u32, duration: Duration) -> Vec<Write> {
        let count = rate * duration.as_secs() as u32;
        RUNTIME.block_on(async {
            let mut ticks = tokio::time::interval(Duration::from_secs(1) / rate);
            let mut tasks = Vec::new();
            for (key, value) in self.objects.iter().cycle().take(count as usize).cloned() {
                ticks.tick().await;
                let mut client = self.clients[0].kv_client();
                tasks.push(tokio::spawn(async move {
                    let start = Instant::now();
                    let answer = client.put(key, value, None).await.unwrap();
                    Write {
                        revision: answer.header().unwrap().revision(),
                        acknowledged: Timestamp::now(),
                        latency: start.elapsed(),
                    }
                }));
            }
            join_all(tasks)
                .await
                .into_iter()
                .map(Result::unwrap)
                .collect()
        })
    }

    /// Leaves etcd as small as it was.
    pub fn clear(&self) {
        let mut client = self.clients[0].clone();
        RUNTIME.block_on(async {
            let all = Some(DeleteOptions::new().with_prefix());
            let deleted = client.delete("/registry/", all).await.unwrap();
            let next = client.put("/cleared", "", None).await.unwrap();
            let revision = next.header().or(deleted.header()).unwrap().revision();
            let physical = Some(CompactionOptions::new().with_physical());
            client.compact(revision, physical).await.unwrap();
            for mut client in self.clients.clone() {
                client.defragment().await.unwrap();
            }
        });
    }
}

/// Returns milliseconds.
pub fn mean_latency(writes: &[Write]) -> f64 {
    let total: Duration = writes.iter().map(|write| write.latency).sum();
    total.as_secs_f64() * 1000.0 / writes.len() as f64
}
