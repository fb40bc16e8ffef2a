//! The state that a `Faults` handle shares with its links.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::inspect::TopicNames;
use super::rule::RuleState;
use super::{Exchange, codec};
use crate::Address;

const DEFAULT_JOURNAL_LENGTH: usize = 10_000;
const MAX_WAITING_DUPLICATES: usize = 1024;

/// A test's closure may panic while it holds a lock. That test fails already, and needs no second panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Latency = Box<dyn FnMut(&Address) -> Duration + Send>;

pub(super) struct Network {
    pub(super) started: Instant,
    pub(super) state: Mutex<State>,
    pub(super) names: Mutex<TopicNames>,
    pub(super) latency: Mutex<Option<Latency>>,
    pub(super) duplicates: Arc<Semaphore>,
    /// Wakes tests and connection attempts. Links have wakers of their own, so that traffic on one link does
    /// not wake the others.
    progress: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) rules: Vec<Arc<RuleState>>,
    pub(super) journal: VecDeque<Exchange>,
    pub(super) journal_length: usize,
    /// How many exchanges were ever journaled.
    pub(super) journaled: usize,
    pub(super) version_caps: BTreeMap<i16, i16>,
    pub(super) version_floors: BTreeMap<i16, i16>,
    pub(super) frozen: bool,
    links: BTreeMap<u64, LinkEntry>,
    last_link: u64,
    reach: Reach,
    /// Exceptions to `reach`.
    reach_of: BTreeMap<Address, Reach>,
}

struct LinkEntry {
    broker: Address,
    cut: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Reach {
    #[default]
    Open,
    Blackholed,
    Refused,
}

/// The client end of some links: one connector with its clones, or one proxy.
#[derive(Debug, Default)]
pub(super) struct Process {
    pub(super) crashed: AtomicBool,
    pub(super) frozen: AtomicBool,
}

#[derive(Clone, Copy)]
pub(super) struct Condition {
    pub(super) cut: bool,
    pub(super) frozen: bool,
    pub(super) reach: Reach,
}

impl State {
    pub(super) fn condition(&self, broker: &Address, process: &Process) -> Condition {
        let crashed = process.crashed.load(Ordering::SeqCst);
        Condition {
            cut: crashed,
            frozen: self.frozen || (!crashed && process.frozen.load(Ordering::SeqCst)),
            reach: self.reach_of.get(broker).copied().unwrap_or(self.reach),
        }
    }

    /// A `broker` of `None` means all of them, here and in `cut`.
    pub(super) fn set_reach(&mut self, broker: Option<&Address>, reach: Reach) {
        if let Some(broker) = broker {
            self.reach_of.insert(broker.clone(), reach);
        } else {
            self.reach_of.clear();
            self.reach = reach;
        }
        if reach == Reach::Refused {
            self.cut(broker);
        }
    }

    pub(super) fn cut(&mut self, broker: Option<&Address>) {
        for link in self.links.values_mut() {
            link.cut |= broker.is_none_or(|broker| *broker == link.broker);
        }
    }

    pub(super) fn trim_journal(&mut self) {
        let excess = self.journal.len().saturating_sub(self.journal_length);
        self.journal.drain(..excess);
    }

    /// The newest version of an API that clients are shown, if there is a limit.
    pub(super) fn version_cap(&self, key: i16) -> Option<i16> {
        self.version_caps.get(&key).copied().into_iter().chain(codec::newest_version(key)).min()
    }
}

impl Network {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            state: Mutex::new(State { journal_length: DEFAULT_JOURNAL_LENGTH, ..State::default() }),
            names: Mutex::default(),
            latency: Mutex::default(),
            duplicates: Arc::new(Semaphore::new(MAX_WAITING_DUPLICATES)),
            progress: Notify::new(),
        }
    }

    /// Changes the state, then has every link and waiter look again.
    pub(super) fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let wakers: Vec<_> = state.links.values_mut().filter_map(|link| link.waker.take()).collect();
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        self.notify();
    }

    pub(super) fn notify(&self) {
        self.progress.notify_waiters();
    }

    pub(super) async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let mut progress = pin!(self.progress.notified());
            progress.as_mut().enable();
            if let Some(found) = check() {
                return found;
            }
            progress.await;
        }
    }

    pub(super) fn add_rule(&self, rule: Arc<RuleState>) {
        let mut state = lock(&self.state);
        // A spent rule stays while it may hold something, so that `Faults::clear` can release that.
        state.rules.retain(|rule| Arc::strong_count(rule) > 1 || !rule.is_spent());
        state.rules.push(rule);
    }

    pub(super) fn add_link(&self, broker: &Address) -> u64 {
        let mut state = lock(&self.state);
        state.last_link += 1;
        let id = state.last_link;
        state.links.insert(id, LinkEntry { broker: broker.clone(), cut: false, waker: None });
        id
    }

    pub(super) fn remove_link(&self, id: u64) {
        lock(&self.state).links.remove(&id);
    }

    /// The condition of a link. `waker` is woken when that may have changed.
    pub(super) fn watch_link(
        &self,
        id: u64,
        broker: &Address,
        process: &Process,
        waker: &Waker,
    ) -> Condition {
        let mut state = lock(&self.state);
        let mut condition = state.condition(broker, process);
        if let Some(link) = state.links.get_mut(&id) {
            condition.cut |= link.cut;
            if !link.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
                link.waker = Some(waker.clone());
            }
        }
        condition
    }

    pub(super) fn record(&self, exchange: Exchange, rules: &[Arc<RuleState>]) {
        let mut state = lock(&self.state);
        // Under the journal's lock, so that a test which sees the one finds the other.
        rules.iter().for_each(|rule| rule.settle(&exchange));
        state.journal.push_back(exchange);
        state.journaled += 1;
        state.trim_journal();
        drop(state);
        self.notify();
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}
