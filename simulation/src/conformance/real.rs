//! Real etcd processes on 127.0.0.1, which answer in the same words as the model.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, Client, Compare, CompareOp, Error, GetOptions,
    MemberAddOptions, Txn, TxnOp,
};
use quorate::etcd::keys::FORMATION_KEY;
use quorate::etcd::member::Alarm;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::Operation::{self, *};
use super::WAIT;
use crate::model::etcd::TIMED_OUT;

pub struct RealCluster {
    program: PathBuf,
    founders: usize,
    /// Each member's ports, for clients and for peers. A port is kept bound until its member first starts.
    ports: Vec<[u16; 2]>,
    reserved: BTreeMap<usize, Vec<TcpListener>>,
    ids: [u64; 10],
    members: BTreeSet<usize>,
    /// The processes are killed when dropped, and so before their folder goes.
    processes: BTreeMap<usize, Child>,
    folder: TempDir,
}

fn error_message(error: Error) -> String {
    match error {
        // A request that a member passes on to the leader comes back with a prefix.
        Error::GRpcStatus(status) => status
            .message()
            .rsplit("desc = ")
            .next()
            .unwrap_or_default()
            .trim()
            .into(),
        other => other.to_string(),
    }
}

impl RealCluster {
    pub fn new(program: &Path, founders: usize) -> Result<Self, String> {
        Self::start_founders(program, founders)
            .map_err(|error| format!("could not start {}: {error}", program.display()))
    }

    fn start_founders(program: &Path, founders: usize) -> std::io::Result<Self> {
        let mut real = Self {
            program: program.into(),
            founders,
            ports: Vec::new(),
            reserved: BTreeMap::new(),
            ids: [1; 10],
            members: (0..founders).collect(),
            processes: BTreeMap::new(),
            folder: tempfile::tempdir()?,
        };
        for index in 0..6 {
            let client = TcpListener::bind("127.0.0.1:0")?;
            let peer = TcpListener::bind("127.0.0.1:0")?;
            real.ports
                .push([client.local_addr()?.port(), peer.local_addr()?.port()]);
            real.reserved.insert(index, vec![client, peer]);
        }
        for index in 0..founders {
            real.start(index)?;
        }
        Ok(real)
    }

    fn url(&self, index: usize, port: usize) -> String {
        format!("http://127.0.0.1:{}", self.ports[index][port])
    }

    fn start(&mut self, index: usize) -> std::io::Result<()> {
        self.reserved.remove(&index);
        let cluster: Vec<_> = self
            .members
            .iter()
            .map(|other| format!("m{other}={}", self.url(*other, 1)))
            .collect();
        let client = self.url(index, 0);
        let peer = self.url(index, 1);
        let mut command = Command::new(&self.program);
        command.args([
            "--name",
            &format!("m{index}"),
            "--initial-cluster",
            &cluster.join(","),
        ]);
        command.args([
            "--initial-cluster-state",
            if index < self.founders {
                "new"
            } else {
                "existing"
            },
        ]);
        command.args([
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ]);
        command.args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ]);
        command
            .arg("--data-dir")
            .arg(self.folder.path().join(index.to_string()));
        self.processes.insert(
            index,
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .kill_on_drop(true)
                .spawn()?,
        );
        Ok(())
    }

    async fn client(&self, index: usize) -> Result<Client, Error> {
        Client::connect([self.url(index, 0)], None).await
    }

    fn number(&self, id: u64) -> usize {
        self.ids
            .iter()
            .position(|known| *known == id)
            .unwrap_or_default()
    }

    pub async fn answer(&mut self, operation: Operation) -> Result<String, String> {
        match operation {
            Start(index) => self.start(index).map_err(|error| error.to_string())?,
            Kill(index) => self
                .processes
                .remove(&index)
                .ok_or("it does not run")?
                .kill()
                .await
                .map_err(|error| error.to_string())?,
            Wait => {
                // The model's wait begins when members are up, which on a busy machine takes a while.
                for index in self
                    .processes
                    .keys()
                    .copied()
                    .filter(|index| self.members.contains(index))
                    .collect::<Vec<_>>()
                {
                    for _ in 0..100 {
                        let status = timeout(Duration::from_secs(5), async {
                            self.client(index).await?.status().await
                        })
                        .await;
                        if let Some(id) = status
                            .ok()
                            .and_then(|status| Some(status.ok()?.header()?.member_id()))
                        {
                            self.ids[index] = id;
                            break;
                        }
                        sleep(Duration::from_millis(200)).await;
                    }
                }
                sleep(WAIT).await;
            }
            Peers(via) => return self.peers(via).await.map_err(|error| error.to_string()),
            // The product's client gives up before etcd does, too.
            _ => {
                let answer = timeout(Duration::from_secs(4), self.ask(operation)).await;
                // Followers apply an entry a moment after the leader has answered.
                sleep(Duration::from_millis(150)).await;
                return answer.map_err(|_| TIMED_OUT)?.map_err(error_message);
            }
        }
        Ok(String::new())
    }

    async fn ask(&mut self, operation: Operation) -> Result<String, Error> {
        match operation {
            Status(via) => {
                let mut client = self.client(via).await?;
                let status = client.status().await?;
                let alarms = status.errors().iter().filter_map(|line| Alarm::parse(line));
                let alarms: Vec<_> = alarms
                    .map(|alarm| (self.number(alarm.member_id), alarm.name))
                    .collect();
                let found = client
                    .get(FORMATION_KEY, Some(GetOptions::new().with_serializable()))
                    .await?;
                let id = found
                    .kvs()
                    .first()
                    .map(|entry| String::from_utf8_lossy(entry.value()));
                let roles = (
                    status.leader() != 0,
                    status.leader() == self.ids[via],
                    status.is_learner(),
                );
                return Ok(format!("{roles:?} {alarms:?} {id:?}"));
            }
            List(via) => {
                let mut client = self.client(via).await?;
                client
                    .get("/quorate/", Some(GetOptions::new().with_prefix()))
                    .await?;
                let list = client.member_list().await?;
                let members = list.members().iter().map(|member| {
                    (
                        self.number(member.id()),
                        member.is_learner(),
                        !member.name().is_empty(),
                    )
                });
                return Ok(format!(
                    "{:?}",
                    Vec::from_iter(members.collect::<BTreeSet<_>>())
                ));
            }
            Add(via, index) => {
                let learner = Some(MemberAddOptions::new().with_is_learner());
                let added = self
                    .client(via)
                    .await?
                    .member_add([self.url(index, 1)], learner)
                    .await?;
                self.ids[index] = added.member().map_or(0, |added| added.id());
                self.members.insert(index);
            }
            Promote(via, index) => {
                self.client(via)
                    .await?
                    .member_promote(self.ids[index])
                    .await?;
            }
            Remove(via, index) => {
                self.client(via)
                    .await?
                    .member_remove(self.ids[index])
                    .await?;
                self.members.remove(&index);
            }
            MoveLeader(via, index) => {
                self.client(via).await?.move_leader(self.ids[index]).await?;
            }
            MakeLeader(index) => {
                let leader = self.number(self.client(index).await?.status().await?.leader());
                self.client(leader)
                    .await?
                    .move_leader(self.ids[index])
                    .await?;
            }
            Mark(via, id) => {
                let absent = Compare::create_revision(FORMATION_KEY, CompareOp::Equal, 0);
                self.client(via)
                    .await?
                    .txn(
                        Txn::new()
                            .when([absent])
                            .and_then([TxnOp::put(FORMATION_KEY, id, None)]),
                    )
                    .await?;
            }
            Put(via) => {
                self.client(via)
                    .await?
                    .put("/quorate/key", "value", None)
                    .await?;
            }
            Delete(via) => {
                self.client(via).await?.delete("/quorate/key", None).await?;
            }
            Raise(index, name) | Disarm(index, name) => {
                let action = if matches!(operation, Raise(..)) {
                    AlarmAction::Activate
                } else {
                    AlarmAction::Deactivate
                };
                let kind = if name == "NOSPACE" {
                    AlarmType::Nospace
                } else {
                    AlarmType::Corrupt
                };
                let mut options = AlarmOptions::new();
                options.with_member(self.ids[index]);
                self.client(0)
                    .await?
                    .alarm(action, kind, Some(options))
                    .await?;
            }
            Fence(via) => {
                self.client(via)
                    .await?
                    .alarm(AlarmAction::Activate, AlarmType::Corrupt, None)
                    .await?;
            }
            Unfence(via) => {
                self.client(via)
                    .await?
                    .alarm(AlarmAction::Deactivate, AlarmType::Corrupt, None)
                    .await?;
            }
            Compact(via) => {
                self.client(via).await?.compact(2, None).await?;
            }
            Start(_) | Kill(_) | Wait | Peers(_) => {}
        }
        Ok(String::new())
    }

    async fn peers(&self, via: usize) -> std::io::Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.ports[via][0])).await?;
        let mut metrics = String::new();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut metrics).await?;
        let active = |index: &usize| {
            let end = format!("Remote=\"{:x}\"}} 1", self.ids[*index]);
            metrics
                .lines()
                .any(|line| line.starts_with("etcd_network_active_peers{") && line.ends_with(&end))
        };
        Ok(format!(
            "{:?}",
            (0..self.ports.len())
                .filter(active)
                .collect::<BTreeSet<_>>()
        ))
    }
}
