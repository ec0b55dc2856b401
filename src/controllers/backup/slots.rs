//! Shares the slots for transfers, which bound the manager's memory, among namespaces.
//!
//! Namespaces take turns, and none holds more than half of the slots. A slow transfer gives its
//! slot up to a namespace that has none and whose own last transfer was not slow. So slow stores,
//! however many, delay the others only briefly.

use std::collections::{HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

/// The limit on concurrent transfers.
pub struct TransferSlots(Mutex<State>);

#[derive(Default)]
struct State {
    capacity: usize,
    last_id: u64,
    /// The transfers that hold a slot, oldest first.
    holders: Vec<Holder>,
    /// The namespaces that wait, in the order of their turns. None has an empty queue.
    queues: VecDeque<Queue>,
    /// The namespaces whose last transfer was slow.
    slow_namespaces: HashSet<String>,
}

struct Holder {
    id: u64,
    namespace: String,
    /// Whether the transfer is slow. Unknown until it has begun.
    slow: Option<bool>,
    giving_way: bool,
}

struct Queue {
    namespace: String,
    waiters: VecDeque<(u64, oneshot::Sender<()>)>,
}

/// A request for a slot, and then the slot itself. Dropping it gives up either.
pub struct Ticket<'a> {
    slots: &'a TransferSlots,
    id: u64,
    granted: oneshot::Receiver<()>,
}

impl TransferSlots {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(State {
            capacity,
            ..State::default()
        }))
    }

    pub fn request(&self, namespace: &str) -> Ticket<'_> {
        let (grant, granted) = oneshot::channel();
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        match state
            .queues
            .iter_mut()
            .find(|queue| queue.namespace == namespace)
        {
            Some(queue) => queue.waiters.push_back((id, grant)),
            None => state.queues.push_back(Queue {
                namespace: namespace.into(),
                waiters: [(id, grant)].into(),
            }),
        }
        state.fill_free_slots();
        Ticket {
            slots: self,
            id,
            granted,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn held_by(&self, namespace: &str) -> usize {
        self.holders
            .iter()
            .filter(|holder| holder.namespace == namespace)
            .count()
    }

    /// Whether a slow transfer has to give way to this namespace.
    fn has_precedence(&self, namespace: &str) -> bool {
        self.held_by(namespace) == 0 && !self.slow_namespaces.contains(namespace)
    }

    fn next_turn(&self) -> Option<usize> {
        let is_below_share =
            |queue: &Queue| self.held_by(&queue.namespace) < self.capacity.div_ceil(2);
        let with_precedence = self
            .queues
            .iter()
            .position(|queue| self.has_precedence(&queue.namespace));
        with_precedence.or_else(|| self.queues.iter().position(is_below_share))
    }

    fn fill_free_slots(&mut self) {
        while self.holders.len() < self.capacity
            && let Some(mut queue) = self.next_turn().and_then(|turn| self.queues.remove(turn))
        {
            if let Some((id, grant)) = queue.waiters.pop_front() {
                self.holders.push(Holder {
                    id,
                    namespace: queue.namespace.clone(),
                    slow: None,
                    giving_way: false,
                });
                grant.send(()).ok();
            }
            if !queue.waiters.is_empty() {
                self.queues.push_back(queue);
            }
        }
    }
}

impl Ticket<'_> {
    pub fn is_granted(&self) -> bool {
        self.slots
            .state()
            .holders
            .iter()
            .any(|holder| holder.id == self.id)
    }

    pub async fn wait(&mut self) {
        if !self.is_granted() {
            (&mut self.granted).await.ok();
        }
    }

    /// Notes how the transfer is doing, and returns whether it has to end. The youngest slow one
    /// goes, as it loses least.
    pub fn must_give_way(&self, slow: bool) -> bool {
        let mut state = self.slots.state();
        let Some(index) = state.holders.iter().position(|holder| holder.id == self.id) else {
            return false;
        };
        state.holders[index].slow = Some(slow);
        let is_youngest_slow = state
            .holders
            .iter()
            .rposition(|holder| holder.slow == Some(true))
            == Some(index);
        let is_wanted = state
            .queues
            .iter()
            .any(|queue| state.has_precedence(&queue.namespace));
        if is_youngest_slow && is_wanted && !state.holders.iter().any(|holder| holder.giving_way) {
            state.holders[index].giving_way = true;
        }
        state.holders[index].giving_way
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut state = self.slots.state();
        if let Some(index) = state.holders.iter().position(|holder| holder.id == self.id) {
            let holder = state.holders.remove(index);
            match holder.slow {
                Some(true) => drop(state.slow_namespaces.insert(holder.namespace)),
                Some(false) => drop(state.slow_namespaces.remove(&holder.namespace)),
                None => {}
            }
        }
        for queue in &mut state.queues {
            queue.waiters.retain(|(id, _)| *id != self.id);
        }
        state.queues.retain(|queue| !queue.waiters.is_empty());
        state.fill_free_slots();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn granted(tickets: &[Ticket]) -> Vec<bool> {
        tickets.iter().map(Ticket::is_granted).collect()
    }

    #[test]
    fn one_namespace_gets_half_of_the_slots() {
        let slots = TransferSlots::new(4);
        let tickets = ["a", "a", "a", "a", "b"].map(|namespace| slots.request(namespace));
        assert_eq!(granted(&tickets), [true, true, false, false, true]);
    }

    #[test]
    fn namespaces_take_turns_however_many_snapshots_one_has_queued() {
        let slots = TransferSlots::new(1);
        let mut tickets =
            Vec::from(["a", "a", "a", "a", "b"].map(|namespace| slots.request(namespace)));
        assert!(tickets[4].wait().now_or_never().is_none());
        tickets.drain(..2);
        assert_eq!(granted(&tickets), [false, false, true]);
        assert!(tickets[2].wait().now_or_never().is_some());
    }

    #[test]
    fn the_youngest_of_four_slow_namespaces_gives_way_to_a_fifth() {
        let slots = TransferSlots::new(4);
        let mut holders = Vec::from(["a", "b", "c", "d"].map(|namespace| slots.request(namespace)));
        let giving_way = |holders: &[Ticket], slow| {
            holders
                .iter()
                .map(|ticket| ticket.must_give_way(slow))
                .collect::<Vec<_>>()
        };
        let another_of_a = slots.request("a");
        assert_eq!(giving_way(&holders, true), [false; 4]);

        let fifth = slots.request("e");
        assert_eq!(giving_way(&holders, true), [false, false, false, true]);
        holders.pop();
        assert!(fifth.is_granted() && !another_of_a.is_granted());

        // Otherwise slow namespaces would cut each other off, and none would ever finish.
        let _retry = slots.request("d");
        assert_eq!(giving_way(&holders, true), [false; 3]);
    }

    #[test]
    fn a_quick_transfer_keeps_its_slot_and_a_withdrawn_request_takes_none() {
        let slots = TransferSlots::new(1);
        let [holder, withdrawn, last] = ["a", "b", "c"].map(|namespace| slots.request(namespace));
        assert!(!holder.must_give_way(false));
        drop(withdrawn);
        drop(holder);
        assert!(last.is_granted());
    }
}
