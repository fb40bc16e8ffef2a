//! The partitions that an instance has, and which of them may run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures_util::future::AbortHandle;
use tokio::time::Instant;

use super::outputs::{Outputs, Source};
use super::processor::Step;
use super::state::changelog::Changelog;
use super::worker::Worker;
use crate::consumer::Batch;
use crate::types::{Position, TopicPartition};

pub(super) struct Lane<S> {
    pub(super) source: Source,
    /// `None` during its turn, and until its state is restored.
    pub(super) worker: Option<Box<Worker<S>>>,
    pub(super) changelog: Option<Changelog>,
    pub(super) restoring: Option<AbortHandle>,
    /// The last checkpoint.
    pub(super) committed: Option<Position>,
    /// Where reading began. Until there is a checkpoint, an abort goes back here: asking for the end again would
    /// skip the aborted input.
    pub(super) origin: Option<Position>,
    /// Whether it has had records that the last checkpoint does not cover.
    pub(super) is_ahead: bool,
    /// Under at-most-once, records whose offsets must be committed before they are processed.
    pub(super) unclaimed: Vec<Batch>,
    pub(super) retries_in_a_row: u32,
}

impl<S> Lane<S> {
    pub(super) fn new(source: Source, committed: Option<Position>) -> Self {
        Self {
            source,
            worker: None,
            changelog: None,
            restoring: None,
            committed,
            origin: None,
            is_ahead: false,
            unclaimed: Vec::new(),
            retries_in_a_row: 0,
        }
    }

    pub(super) fn checkpoint(&self) -> Option<Position> {
        self.committed.or(self.origin)
    }
}

impl<S> Drop for Lane<S> {
    fn drop(&mut self) {
        if let Some(restore) = &self.restoring {
            restore.abort();
        }
    }
}

pub(super) struct Lanes<S> {
    pub(super) by_partition: BTreeMap<TopicPartition, Lane<S>>,
    all: BTreeSet<TopicPartition>,
    /// Those that take no batch now: they have one, or are not restored.
    busy: BTreeSet<TopicPartition>,
    /// Those whose worker has records and waits for a turn.
    line: VecDeque<TopicPartition>,
    /// Those that wait to try a record again.
    resting: BTreeSet<(Instant, TopicPartition)>,
}

impl<S: Step> Lanes<S> {
    pub(super) fn new() -> Self {
        Self {
            by_partition: BTreeMap::new(),
            all: BTreeSet::new(),
            busy: BTreeSet::new(),
            line: VecDeque::new(),
            resting: BTreeSet::new(),
        }
    }

    /// It is busy until it gets its worker.
    pub(super) fn add(&mut self, lane: Lane<S>) {
        let partition = lane.source.partition.clone();
        self.all.insert(partition.clone());
        self.busy.insert(partition.clone());
        self.by_partition.insert(partition, lane);
    }

    pub(super) fn remove(&mut self, partition: &TopicPartition) -> Option<Lane<S>> {
        self.all.remove(partition);
        self.unschedule(partition);
        self.by_partition.remove(partition)
    }

    /// The lane has nothing left to do.
    pub(super) fn unschedule(&mut self, partition: &TopicPartition) {
        self.busy.remove(partition);
        self.line.retain(|other| other != partition);
        self.resting.retain(|(_, other)| other != partition);
    }

    /// The partitions of which no records are wanted, when `room` says whether any are.
    pub(super) fn unwanted(&self, room: bool) -> &BTreeSet<TopicPartition> {
        if room { &self.busy } else { &self.all }
    }

    pub(super) fn waiting(&self) -> usize {
        self.line.len()
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.line.is_empty() || !self.resting.is_empty()
    }

    pub(super) fn hand_over(&mut self, partition: &TopicPartition, batches: impl IntoIterator<Item = Batch>) {
        if let Some(worker) = self.by_partition.get_mut(partition).and_then(|lane| lane.worker.as_mut()) {
            worker.backlog.extend(batches);
            if !worker.backlog.is_empty() && self.busy.insert(partition.clone()) {
                self.line.push_back(partition.clone());
            }
        }
    }

    pub(super) fn next_turn(&mut self) -> Option<Box<Worker<S>>> {
        self.line.pop_front().and_then(|partition| self.by_partition.get_mut(&partition)?.worker.take())
    }

    /// Puts a worker in its lane. If it has records left, it gets another turn, though not before `rest_until`.
    pub(super) fn park(&mut self, worker: Box<Worker<S>>, rest_until: Option<Instant>) {
        let partition = worker.partition().clone();
        let Some(lane) = self.by_partition.get_mut(&partition) else { return };
        match rest_until {
            _ if worker.backlog.is_empty() => drop(self.busy.remove(&partition)),
            Some(time) => drop(self.resting.insert((time, partition))),
            None => self.line.push_back(partition),
        }
        lane.worker = Some(worker);
    }

    /// Lines up those that have rested enough. Returns when the next one has.
    pub(super) fn wake(&mut self, now: Instant) -> Option<Instant> {
        while self.resting.first()?.0 <= now {
            self.line.extend(self.resting.pop_first().map(|(_, partition)| partition));
        }
        self.resting.first().map(|(time, _)| *time)
    }

    /// The input topics whose ids are known.
    pub(super) fn topic_ids(&self) -> BTreeMap<&str, u128> {
        let sources = self.by_partition.values().map(|lane| &lane.source);
        sources.filter_map(|it| Some((it.partition.topic(), it.topic_id?))).collect()
    }

    pub(super) fn take_outputs(&mut self) -> Outputs {
        Outputs(self.workers().map(|worker| worker.effects.buffer.take()).collect())
    }

    pub(super) fn workers(&mut self) -> impl Iterator<Item = &mut Worker<S>> {
        self.by_partition.values_mut().filter_map(|lane| lane.worker.as_deref_mut())
    }
}
