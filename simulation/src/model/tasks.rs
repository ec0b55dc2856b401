//! What the world does by itself. A task is done after a random delay, if it has been possible all that time.

use quorate::etcd::member::Alarm;

use super::desired::Subject;
use super::hosts::{Defect, Host, Phase};
use super::{
    MINUTE, SECOND, Time, World, capi, clients, cluster_deletion, kubeadm, kubernetes, link, pods,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Capi(capi::Task, String),
    ClusterDeletion(cluster_deletion::Task),
    Kubeadm(kubeadm::Task),
    Follower(clients::Task, String),
    Pods(pods::Task, String),
    Kubernetes(kubernetes::Task, String),
    Link(link::Task, String),
    OpenMailbox(String),
    TakeReply(String),
    StartEtcd(String),
    /// A member catches up. The number is the lag that it starts from.
    CatchUp(String, u64),
    EndDefragmenting(usize, u64),
    StopMember(String),
    RestartMember(String),
    Rescue(String),
    /// A host's certificates run out, at this time.
    Expire(String, Time),
    Elect(usize),
    /// A member finds that it has lost its leader.
    ForgetLeader(usize, u64),
    RaiseVersion(usize),
    RaiseNospace(usize, u64),
}

/// The longest that a member names a leader whom it has lost.
const MAX_STALE_LEADER_TIME: Time = 2 * SECOND;

impl World {
    pub(super) fn tasks(&self) -> Vec<Task> {
        let mut tasks = Vec::new();
        self.capi_tasks(|task, name| tasks.push(Task::Capi(task, name.into())));
        self.cluster_deletion_tasks(|task| tasks.push(Task::ClusterDeletion(task)));
        self.kubeadm_tasks(|task| tasks.push(Task::Kubeadm(task)));
        self.follower_tasks(|task, name| tasks.push(Task::Follower(task, name.into())));
        self.pod_tasks(|task, name| tasks.push(Task::Pods(task, name.into())));
        self.kubernetes_tasks(|task, name| tasks.push(Task::Kubernetes(task, name.into())));
        self.link_tasks(|task, name| tasks.push(Task::Link(task, name.into())));
        for host in &self.hosts {
            tasks.extend(self.host_task(host));
            // Years away is as good as never, and a task costs time.
            if let Some(expiry) = host.expiry()
                && expiry < self.now + 100 * super::HOUR
                && !host.destroyed
                && !host.pod.has_expired
            {
                tasks.push(Task::Expire(host.name.clone(), expiry));
            }
        }
        for (at, etcd) in self.clusters.iter().enumerate() {
            if etcd.leader == 0 && !etcd.candidates().is_empty() {
                tasks.push(Task::Elect(at));
            }
            if etcd.upgrade().is_some() {
                tasks.push(Task::RaiseVersion(at));
            }
            let busy = etcd.members.iter().filter(|member| member.defragmenting);
            tasks.extend(busy.map(|member| Task::EndDefragmenting(at, member.id)));
            let mistaken = etcd
                .members
                .iter()
                .filter(|member| member.known_leader != 0 && !etcd.in_touch(member));
            tasks.extend(mistaken.map(|member| Task::ForgetLeader(at, member.id)));
        }
        tasks
    }

    /// Returns the one thing that a host does next.
    fn host_task(&self, host: &Host) -> Option<Task> {
        if host.off || host.destroyed || host.subject == Subject::External {
            return None;
        }
        if host.subject == Subject::Pods {
            return self.member_task(host);
        }
        let name = || host.name.clone();
        match &host.phase {
            Phase::Requested => None,
            Phase::Booting if host.defect == Some(Defect::NoBoot) || host.host_spec.typo => None,
            Phase::Booting => Some(Task::OpenMailbox(name())),
            Phase::Mailbox(Some(join_config))
                if join_config.floor.is_none() || host.data.is_some() =>
            {
                Some(Task::TakeReply(name()))
            }
            Phase::Mailbox(_) => None,
            Phase::Enrolled(_) if host.member_ref.is_some() => self.member_task(host),
            Phase::Enrolled(join_config) => {
                let can_start = host.can_run() && host.defect != Some(Defect::EtcdFails);
                if can_start
                    && (join_config.token.is_some()
                        || self.member_to_join(host, join_config).is_some())
                {
                    return Some(Task::StartEtcd(name()));
                }
                None
            }
        }
    }

    /// Returns the next task of a host on which etcd has started before.
    fn member_task(&self, host: &Host) -> Option<Task> {
        let name = || host.name.clone();
        let (cluster, id) = host.member_ref?;
        let etcd = &self.clusters[cluster];
        if let Some(member) = etcd.member(id)
            && member.running
            && !member.serving
            && host.rescued != Some(member.connected_at)
        {
            return if host.is_foreign || host.subject == Subject::Pods {
                None
            } else {
                Some(Task::Rescue(name()))
            };
        }
        if host.is_stopped {
            return Some(Task::RestartMember(name()));
        }
        let member = etcd.member(id).filter(|member| etcd.in_touch(member))?;
        if self.member_stop_request(host).is_some() {
            return Some(Task::StopMember(name()));
        }
        let is_stuck =
            member.learner && host.defect == Some(Defect::StuckLearner) && member.lag < 5000;
        if member.lag > 0 && !is_stuck {
            return Some(Task::CatchUp(name(), member.lag));
        }
        if etcd.file_bytes(member) > host.host_spec.quota_bytes() && !etcd.has_alarm("NOSPACE") {
            return Some(Task::RaiseNospace(cluster, id));
        }
        None
    }

    pub(super) fn delay(&mut self, task: &Task) -> Time {
        let (usual, longest) = match task {
            Task::Expire(_, expiry) => return expiry - self.now,
            Task::Pods(task, _) => return task.delay(&mut self.random),
            Task::Link(task, _) => return task.delay(&mut self.random),
            Task::Rescue(_) => return super::restore::RESCUE_DELAY,
            Task::RestartMember(_) => return 16 * SECOND,
            Task::ForgetLeader(..) => return self.random.within(SECOND..MAX_STALE_LEADER_TIME),
            Task::Kubernetes(kubernetes::Task::ExpireLease, _) => return MINUTE,
            Task::Kubernetes(kubernetes::Task::MarkNodeUnknown, _) => return 50 * SECOND,
            Task::Kubernetes(kubernetes::Task::FailHealthCheck, _) => return 3 * MINUTE,
            Task::Kubernetes(
                kubernetes::Task::Start | kubernetes::Task::Drain | kubernetes::Task::StopApiServer,
                _,
            ) => (15 * SECOND, 2 * MINUTE),
            Task::Kubernetes(..) => (SECOND, 30 * SECOND),
            Task::OpenMailbox(_) => (10 * SECOND, 90 * SECOND),
            Task::CatchUp(..) => (3 * SECOND, 40 * SECOND),
            Task::Elect(_) | Task::RaiseVersion(_) => (2 * SECOND, 4 * SECOND),
            // The longest outlasts the controller's timeout for a member that is down.
            Task::EndDefragmenting(..) => (10 * SECOND, 600 * SECOND),
            Task::StopMember(_) => (300, 5 * SECOND),
            Task::ClusterDeletion(cluster_deletion::Task::RemoveWorker) => {
                (20 * SECOND, 3 * MINUTE)
            }
            Task::Kubeadm(_) | Task::Follower(..) => (2 * SECOND, 60 * SECOND),
            _ => (100, 10 * SECOND),
        };
        self.random.delay(usual, longest)
    }

    pub(super) fn perform(&mut self, task: Task) {
        let index = |name: &str| {
            self.hosts
                .iter()
                .position(|host| host.name == name)
                .expect("a task goes with its host")
        };
        match task {
            Task::Capi(task, name) => self.perform_capi(task, &name),
            Task::ClusterDeletion(task) => self.perform_cluster_deletion(task),
            Task::Kubeadm(task) => self.perform_kubeadm(task),
            Task::Follower(task, name) => self.perform_follower(task, &name),
            Task::Pods(task, name) => self.perform_pods(task, &name),
            Task::Kubernetes(task, name) => self.perform_kubernetes(task, &name),
            Task::Link(task, name) => {
                self.perform_link(task, &name);
            }
            Task::OpenMailbox(name) => {
                let at = index(&name);
                self.hosts[at].phase = Phase::Mailbox(None);
            }
            Task::TakeReply(name) => {
                let at = index(&name);
                if let Phase::Mailbox(Some(join_config)) = self.hosts[at].phase.clone() {
                    self.hosts[at].phase = Phase::Enrolled(join_config);
                }
            }
            Task::StartEtcd(name) => self.start_etcd(index(&name)),
            Task::CatchUp(name, _) => {
                if let Some((cluster, id)) = self.hosts[index(&name)].member_ref {
                    self.clusters[cluster].catch_up(id);
                }
            }
            Task::EndDefragmenting(at, id) => {
                if let Some(member) = self.clusters[at].member_mut(id) {
                    member.defragmenting = false;
                    member.free_bytes = 0;
                }
            }
            Task::StopMember(name) => {
                let at = index(&name);
                self.hosts[at].seen_stop_request =
                    self.member_stop_request(&self.hosts[at]).cloned();
                self.hosts[at].is_stopped = true;
                self.count("host: member stopped");
            }
            Task::RestartMember(name) => {
                let at = index(&name);
                let started = self.hosts[at].kube.started;
                self.power_off(at);
                self.hosts[at].off = false;
                self.hosts[at].kube.started = started;
            }
            Task::Rescue(name) => {
                let at = index(&name);
                self.hosts[at].rescued = self
                    .member_of(&self.hosts[at])
                    .map(|member| member.connected_at);
            }
            Task::Expire(name, _) => {
                let at = index(&name);
                let host = &mut self.hosts[at];
                // Only a pod can get new certificates.
                if host.subject == Subject::Pods {
                    host.pod.has_expired = true;
                } else {
                    host.destroyed = true;
                }
                crate::checker::renewal::expiry(self, &name);
            }
            Task::Elect(at) => {
                let winner = self.random.pick(&self.clusters[at].candidates());
                self.clusters[at].make_leader(winner.unwrap_or_default());
                self.checker.elected = self.now;
            }
            Task::ForgetLeader(at, id) => {
                if let Some(member) = self.clusters[at].member_mut(id) {
                    member.known_leader = 0;
                }
            }
            Task::RaiseVersion(at) => {
                self.clusters[at].minor = self.clusters[at].upgrade().unwrap_or_default();
                self.count("etcd: version raised");
            }
            Task::RaiseNospace(at, member_id) => {
                self.clusters[at].alarms.insert(Alarm {
                    member_id,
                    name: "NOSPACE".into(),
                });
            }
        }
    }
}
