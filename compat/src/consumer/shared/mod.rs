//! A consumer's state, which the program's threads and its [`background`] tasks share under one lock.
//!
//! None of the program's code runs under that lock. Whatever would call it is handed to the poll as a [`Callback`].

mod assigning;
mod background;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use kafka_txn::{OwnedRecord, TopicPartition};
use tokio::sync::oneshot;

use super::commits::{Commits, Marks};
use super::membership::{Change, Group};
use super::reader::Reader;
use crate::bell::Bell;
use crate::config::NativeClientConfig;
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use crate::link::Link;
use crate::lock;
use crate::topic_partition_list::TopicPartitionList;

pub(super) struct Shared {
    link: Link,
    state: Mutex<State>,
    alarms: Arc<Alarms>,
    /// Wakes the background task.
    nudge: Arc<Bell>,
}

pub(super) struct State {
    pub(super) reader: Reader,
    /// `None` without a `group.id`.
    pub(super) group: Option<Group>,
    commits: Commits,
    commits_by_itself: bool,
    is_closing: bool,
}

/// What a poll must do before it takes a record. These let most polls skip the group altogether.
struct Alarms {
    /// Listen to the group. A poll of any queue does.
    group: AtomicBool,
    /// Look for a callback. Only a poll of the main queue does.
    callback: AtomicBool,
    bell: Arc<Bell>,
}

impl Wake for Alarms {
    /// The membership has news.
    fn wake(self: Arc<Self>) {
        self.group.store(true, Ordering::SeqCst);
        self.call_back();
    }
}

pub(super) enum Callback {
    Rebalance(Change),
    Committed(KafkaResult<()>, TopicPartitionList),
}

impl Shared {
    pub(super) fn start(link: &Link, config: &NativeClientConfig) -> Result<Arc<Self>, String> {
        let tick = (config.time("max.poll.interval.ms") / 10)
            .clamp(Duration::from_millis(1), Duration::from_secs(1));
        let group =
            config.unless_empty("group.id").map(|id| Group::new(id, link, config, tick)).transpose()?;
        let fetcher = link.cluster.consumer(config.consumer()).map_err(|error| error.to_string())?;
        let (bell, nudge) = (link.events.bell.clone(), Arc::<Bell>::default());
        let state = State {
            reader: Reader::new(fetcher, config, link.events.clone(), nudge.clone().into()),
            commits: Commits::default(),
            commits_by_itself: config.flag("enable.auto.commit"),
            is_closing: false,
            group,
        };
        let alarms = Arc::new(Alarms { group: false.into(), callback: false.into(), bell });
        let shared = Arc::new(Self { link: link.clone(), state: state.into(), alarms, nudge });
        shared.spawn_tasks(config, tick);
        Ok(shared)
    }

    #[inline]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut lock(&self.state))
    }

    /// As [`Self::with`], for what may concern the group or give the background task work.
    pub(super) fn change<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let result = self.with(|state| {
            let _entered = self.link.runtime.enter();
            work(state)
        });
        self.nudge.ring();
        result
    }

    #[inline]
    pub(super) fn pop(&self, source: Option<&TopicPartition>) -> Option<Result<OwnedRecord, KafkaError>> {
        if self.alarms.group.load(Ordering::Relaxed) {
            self.listen_if_due();
        }
        self.with(|state| state.reader.pop(source))
    }

    fn listen_if_due(&self) {
        if self.alarms.group.swap(false, Ordering::SeqCst) {
            self.change(|state| self.listen(state));
        }
    }

    /// Brings the membership up to date, as part of a call by the program.
    pub(super) fn listen(&self, State { reader, group, commits, .. }: &mut State) {
        let Some(group) = group else { return };
        loop {
            commits.launch(group);
            group.listen(&Waker::from(self.alarms.clone()));
            if !group.leave_or_join() {
                break;
            }
        }
        group.departing().for_each(|key| reader.recall(key));
        if group.has_change() {
            self.alarms.call_back();
        }
    }

    /// What a poll of the main queue must run before it takes a record.
    #[inline]
    pub(super) fn next_callback(&self) -> Option<Callback> {
        let is_due =
            self.alarms.group.load(Ordering::Relaxed) || self.alarms.callback.load(Ordering::Relaxed);
        if is_due { self.find_callback() } else { None }
    }

    /// Makes a poll that has left callbacks undone look again.
    pub(super) fn call_back_later(&self) {
        self.alarms.call_back();
    }

    fn find_callback(&self) -> Option<Callback> {
        self.listen_if_due();
        self.alarms.callback.store(false, Ordering::SeqCst);
        let callback = self.with(|state| {
            let result =
                state.commits.results.pop_front().map(|(result, list)| Callback::Committed(result, list));
            result.or_else(|| state.group.as_mut()?.next_change().map(Callback::Rebalance))
        });
        callback.inspect(|_| self.alarms.callback.store(true, Ordering::SeqCst))
    }

    /// `choose` gives the offsets. Without a `caller`, the result goes to the commit callback.
    pub(super) fn commit(
        &self,
        choose: impl FnOnce(&mut Reader) -> Marks,
        caller: Option<oneshot::Sender<KafkaResult<()>>>,
    ) -> KafkaResult<()> {
        let refusal = |code| Err(KafkaError::ConsumerCommit(code));
        if self.link.events.fatal().is_some() {
            return refusal(Code::Fatal);
        }
        self.change(|State { reader, group, commits, .. }| {
            let Some(group) = group else { return refusal(Code::UnknownGroup) };
            let marks = choose(reader);
            marks.iter().for_each(|(key, mark)| reader.overtake(key, mark));
            match marks {
                marks if marks.is_empty() && caller.is_some() => refusal(Code::NoOffset),
                marks if marks.is_empty() => {
                    commits.report(refusal(Code::NoOffset), TopicPartitionList::with_capacity(0));
                    self.alarms.call_back();
                    Ok(())
                }
                marks => commits.push(marks, caller, group),
            }
        })
    }

    pub(super) fn close(&self) {
        self.change(|state| {
            state.is_closing = true;
            state.group.iter_mut().for_each(Group::unsubscribe);
            self.listen(state);
            if state.group.as_ref().is_none_or(|group| group.departing().next().is_none()) {
                state.unassign(&state.reader.keys());
            }
        });
    }

    pub(super) fn is_closed(&self) -> bool {
        self.with(|state| {
            state.is_closing && state.commits.is_idle() && state.group.as_ref().is_none_or(Group::is_out)
        })
    }
}

impl Alarms {
    fn call_back(&self) {
        self.callback.store(true, Ordering::SeqCst);
        self.bell.announce();
    }
}
