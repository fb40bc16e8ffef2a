//! Every record between `send` and its delivery report.
//!
//! ```text
//!          topic known
//! send ──┬─────────────► lane ──► report ──► callback
//!        └─► backlog ────┘
//! ```
//!
//! `send` may not wait, so a record whose topic is not known yet goes to that topic's [`backlog`], and so do all
//! behind it. A report hands its record back, so each batch is kept until its reports are made.

mod backlog;
mod inlet;
mod lanes;
mod statistics;

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backlog::Waiting;
use event_listener::Event;
pub(super) use inlet::Inlet;
use kafka_txn::TrySendError::{Refused, WouldBlock};
use kafka_txn::{Delivery, ErrorKind, Partitioner, Record, Topic};
pub(super) use lanes::Report;
use lanes::{Lane, Pending, Signal};

use super::opaques::Ticket;
use crate::config::NativeClientConfig;
use crate::error::{RDKafkaErrorCode as Code, code_of};
use crate::link::Link;
use crate::lock;
use crate::message::{OwnedHeaders, Sent};

/// Reports are collected this many at a time, so that they are still in the cache for their callbacks.
const REPORTS_AT_ONCE: usize = 256;

/// The program's partitioner, which only its own threads can call.
pub(super) type Choose<'a> = Option<&'a dyn Fn(&Topic, Option<&[u8]>) -> i32>;

pub(super) struct Entry {
    pub(super) record: Sent,
    pub(super) ticket: Ticket,
}

/// A record as `send` got it.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    pub(super) topic: &'a str,
    pub(super) partition: Option<i32>,
    pub(super) key: Option<&'a [u8]>,
    pub(super) payload: Option<&'a [u8]>,
    pub(super) timestamp: Option<i64>,
    /// Where the producer keeps the record's opaque value.
    pub(super) ticket: Ticket,
}

impl Draft<'_> {
    #[inline]
    fn payload_len(&self) -> u32 {
        self.payload.map_or(0, |it| it.len() as u32)
    }
}

pub(super) struct Outbox {
    link: Link,
    state: Mutex<State>,
    signal: Arc<Signal>,
    /// Records taken, and callbacks that have returned. Each has one writer at a time, so neither needs a locked
    /// instruction: the first is written under the lock of `state`, the second by the thread whose turn it is.
    taken: AtomicUsize,
    reported: AtomicUsize,
    has_inlet: Event,
    pub(super) has_room: Event,
    limits: Limits,
}

struct Limits {
    record_bytes: usize,
    /// 0 for none.
    records: usize,
    bytes: usize,
    batch_records: usize,
    timeout: Duration,
    /// Set if records that this does not place must not stick to one partition.
    scatterer: Option<Partitioner>,
}

#[derive(Default)]
struct State {
    inlet: Option<Inlet>,
    /// False for a transactional producer between transactions.
    is_open: bool,
    /// Why a record of this transaction failed where [`kafka_txn`] could not see it.
    doom: Option<Code>,
    topics: Vec<Destination>,
    by_name: HashMap<Arc<str>, usize>,
    /// The topic of the latest record, which saves hashing the name of most.
    latest: usize,
    /// Some backlog waits only for the program's partitioner.
    needs_choices: bool,
    /// Those that are not in a lane.
    reports: VecDeque<Report>,
    records: usize,
    bytes: usize,
}

struct Destination {
    name: Arc<str>,
    handle: Option<Topic>,
    backlog: VecDeque<Waiting>,
    has_usher: bool,
    lanes: Vec<Lane>,
}

crate::unwind_safe!(Outbox);

impl Outbox {
    pub(super) fn new(link: Link, config: &NativeClientConfig) -> Arc<Self> {
        let limits = Limits {
            record_bytes: config.largest_record(),
            records: config.count("queue.buffering.max.messages"),
            bytes: config.queue_bytes(),
            batch_records: config.count("batch.num.messages"),
            timeout: config.message_timeout(),
            scatterer: config.time("sticky.partitioning.linger.ms").is_zero().then(|| config.partitioner()),
        };
        let state = State { is_open: config.unless_empty("transactional.id").is_none(), ..State::default() };
        let signal =
            Signal { ready: Mutex::default(), is_raised: false.into(), bell: link.events.bell.clone() };
        let (taken, reported, has_inlet, has_room) = Default::default();
        Arc::new(Self {
            link,
            state: state.into(),
            signal: signal.into(),
            taken,
            reported,
            has_inlet,
            has_room,
            limits,
        })
    }

    /// Starts taking records for a producer without transactions, or for a new transaction.
    pub(super) fn open(&self, inlet: Inlet) {
        let mut state = lock(&self.state);
        if state.inlet.is_none() {
            let (inlet, events) = (inlet.clone(), self.link.events.clone());
            self.link.runtime.spawn(async move {
                let error = Some(inlet.failed().await).filter(|it| it.kind() != ErrorKind::Closed);
                error.into_iter().for_each(|error| events.set_fatal(code_of(&error), error));
            });
        }
        (state.inlet, state.is_open, state.doom) = (Some(inlet), true, None);
        self.has_inlet.notify(usize::MAX);
    }

    /// Takes no more records for this transaction, unless some have not reached it yet.
    pub(super) fn close_for_commit(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_open &= state.topics.iter().any(|it| !it.backlog.is_empty());
        !state.is_open
    }

    pub(super) fn close_for_abort(&self) {
        let mut state = lock(&self.state);
        state.is_open = false;
        self.fail_backlogs(&mut state, Code::PurgeQueue);
    }

    pub(super) fn doom(&self) -> Option<Code> {
        lock(&self.state).doom
    }

    /// Takes `headers` only if it takes the record. Returns the ticket that its report will have.
    #[inline]
    pub(super) fn send(
        self: &Arc<Self>,
        mut draft: Draft<'_>,
        headers: &mut Option<OwnedHeaders>,
        choose: Choose<'_>,
    ) -> Result<Ticket, Code> {
        let [key_len, payload_len] = [draft.key, draft.payload].map(|bytes| bytes.map_or(0, <[u8]>::len));
        if key_len + payload_len + headers.as_ref().map_or(0, OwnedHeaders::size) > self.limits.record_bytes {
            return Err(Code::MessageSizeTooLarge);
        }
        match draft.timestamp {
            Some(-1 | 0) => draft.timestamp = None,
            Some(..0) => return Err(Code::InvalidArgument),
            _ => {}
        }
        draft.partition = draft.partition.filter(|&it| it != super::PARTITION_UA);
        let choose_this = choose.filter(|_| {
            draft.partition.is_none() && (draft.key.is_some() || self.limits.scatterer.is_some())
        });

        // Batches are timed by our runtime's clock, since the caller's runtime, if it has one, may be paused.
        let _entered = tokio::runtime::Handle::try_current().is_ok().then(|| self.link.runtime.enter());
        let state = &mut *lock(&self.state);
        self.admit(state, payload_len)?;
        let index = state.find(draft.topic);
        if !state.topics[index].backlog.is_empty() {
            self.drain(state, index, choose);
        }
        let delivery = match state.topics[index].backlog.is_empty() {
            true => self.append(state, index, &draft, headers.as_ref(), choose_this)?,
            false => None,
        };
        (state.records, state.bytes) = (state.records + 1, state.bytes + payload_len);
        count_one(&self.taken);
        let headers = headers.take().map(Box::new);
        match delivery {
            Some(delivery) => {
                draft.ticket = Ticket::Lane { topic: index as u32, partition: delivery.partition() as u32 };
                let (ticket, payload_len) = (draft.ticket, draft.payload_len());
                self.line_up(state, index, Pending { delivery, headers, ticket, payload_len });
            }
            None => self.put_off(state, index, draft, headers, choose_this.is_some()),
        }
        Ok(draft.ticket)
    }

    #[inline]
    fn admit(&self, state: &State, bytes: usize) -> Result<(), Code> {
        let is_full =
            (1..=state.records).contains(&self.limits.records) || state.bytes + bytes > self.limits.bytes;
        match () {
            () if self.link.events.fatal().is_some() => Err(Code::Fatal),
            () if !state.is_open || state.doom.is_some() => Err(Code::State),
            () if is_full => Err(Code::QueueFull),
            () => Ok(()),
        }
    }

    /// `None` if the topic is not known yet.
    #[inline]
    fn append(
        &self,
        state: &State,
        index: usize,
        draft: &Draft<'_>,
        headers: Option<&OwnedHeaders>,
        choose: Choose<'_>,
    ) -> Result<Option<Delivery>, Code> {
        let Some((inlet, topic)) = state.inlet.as_ref().zip(state.topics[index].handle.as_ref()) else {
            return Ok(None);
        };
        let partition = draft.partition.or_else(|| choose.map(|choose| choose(topic, draft.key)));
        let partition = partition.or_else(|| scatter(self.limits.scatterer.as_ref()?, topic, draft.key));
        if partition.is_some_and(i32::is_negative) {
            return Err(Code::UnknownPartition);
        }
        let headers = headers.map(OwnedHeaders::to_send).unwrap_or_default();
        let mut record = draft.payload.map_or_else(Record::default, Record::new).headers(&headers);
        record = draft.timestamp.map_or(record, |time| record.timestamp(time));
        record = draft.key.map_or(record, |key| record.key(key));
        record = partition.map_or(record, |number| record.partition(number));
        match (inlet.try_send(topic, record), inlet) {
            (Ok(delivery), _) => Ok(Some(delivery)),
            (Err(WouldBlock), _) if partition >= Some(topic.partition_count()) => Err(Code::UnknownPartition),
            (Err(WouldBlock), _) => Err(Code::QueueFull),
            // The record has been checked, so it is the transaction or the producer that has ended.
            (Err(Refused(_)), Inlet::Transactional(_)) => Err(Code::State),
            (Err(Refused(error)), Inlet::Plain(_)) => {
                self.link.events.set_fatal(code_of(&error), error);
                Err(Code::Fatal)
            }
        }
    }

    #[inline]
    fn line_up(&self, state: &mut State, index: usize, pending: Pending) {
        let (Destination { name, lanes, .. }, number) =
            (&mut state.topics[index], pending.delivery.partition() as usize);
        while lanes.len() <= number {
            lanes.push(Lane::new(name, (index, lanes.len()), &self.signal));
        }
        let lane = &mut lanes[number];
        lane.run = if lane.line.is_empty() { 1 } else { lane.run + 1 };
        lane.push(pending);
        if lane.run >= self.limits.batch_records {
            lane.run = 0;
            state.inlet.iter().for_each(Inlet::hurry);
        }
    }

    pub(super) fn hurry(&self) {
        lock(&self.state).inlet.iter().for_each(Inlet::hurry);
    }

    pub(super) fn unreported(&self) -> usize {
        let reported = self.reported.load(Ordering::Acquire);
        self.taken.load(Ordering::Acquire).wrapping_sub(reported)
    }

    #[inline]
    pub(super) fn count_reported(&self) {
        count_one(&self.reported);
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.signal.is_raised.load(Ordering::SeqCst)
    }

    /// Makes the next poll look, since this one leaves something undone.
    pub(super) fn call_back(&self) {
        self.signal.raise();
    }

    /// Fills the empty `reports` with some that are ready. Their records no longer count against the limits.
    pub(super) fn collect(&self, reports: &mut VecDeque<Report>, choose: Choose<'_>) {
        let state = &mut *lock(&self.state);
        self.signal.is_raised.store(false, Ordering::SeqCst);
        if std::mem::take(&mut state.needs_choices) {
            let _entered = self.link.runtime.enter();
            (0..state.topics.len()).for_each(|index| self.drain(state, index, choose));
        }
        reports.extend(state.reports.drain(..state.reports.len().min(REPORTS_AT_ONCE)));
        while let room @ 1.. = REPORTS_AT_ONCE - reports.len() {
            let Some((topic, partition)) = lock(&self.signal.ready).pop_front() else { break };
            if state.topics[topic].lanes[partition].collect(reports, room) {
                lock(&self.signal.ready).push_back((topic, partition));
            }
        }
        state.records -= reports.len();
        state.bytes -= reports.iter().map(|(it, _)| it.record.payload_len as usize).sum::<usize>();
        self.has_room.notify(usize::MAX);
    }

    /// Gives up the records that have not left. The future waits for their results.
    pub(super) fn purge_queued(&self) -> impl Future<Output = ()> + use<> {
        let state = &mut *lock(&self.state);
        self.fail_backlogs(state, Code::PurgeQueue);
        let mut lanes = state.topics.iter().flat_map(|it| &it.lanes);
        let has_queued = lanes.any(|lane| lane.line.back().is_some_and(|it| !it.delivery.was_sent()));
        let mut discarded = None;
        match &state.inlet {
            Some(Inlet::Plain(producer)) => discarded = Some(producer.discard_queued()),
            Some(Inlet::Transactional(_)) if has_queued => state.doom_transaction(Code::PurgeQueue),
            _ => {}
        }
        async { _ = futures_util::future::OptionFuture::from(discarded).await }
    }

    pub(super) fn purge_in_flight(&self) {
        let state = &mut *lock(&self.state);
        let lanes = state.topics.iter_mut().flat_map(|it| &mut it.lanes);
        if lanes.map(|lane| lane.abandon_sent(&mut state.reports)).sum::<usize>() > 0 {
            state.doom_transaction(Code::PurgeInflight);
        }
    }
}

/// Where the partitioner has no choice, any partition that has a leader.
fn scatter(partitioner: &Partitioner, topic: &Topic, key: Option<&[u8]>) -> Option<i32> {
    let count = topic.partition_count();
    partitioner.partition(topic.name(), key, count).or_else(|| {
        let first = fastrand::i32(0..count.max(1));
        (first..count).chain(0..first).find(|&number| topic.has_leader(number))
    })
}

#[inline]
fn count_one(counter: &AtomicUsize) {
    counter.store(counter.load(Ordering::Relaxed).wrapping_add(1), Ordering::Release);
}

impl State {
    #[inline]
    fn find(&mut self, topic: &str) -> usize {
        if self.topics.get(self.latest).is_none_or(|it| *it.name != *topic) {
            self.latest = self.by_name.get(topic).copied().unwrap_or_else(|| {
                let (name, (handle, backlog, has_usher, lanes)) =
                    (Arc::<str>::from(topic), Default::default());
                self.by_name.insert(name.clone(), self.topics.len());
                self.topics.push(Destination { name, handle, backlog, has_usher, lanes });
                self.topics.len() - 1
            });
        }
        self.latest
    }

    /// A transaction must not commit without a record that `send` accepted.
    fn doom_transaction(&mut self, code: Code) {
        if let Some(Inlet::Transactional(writer)) = &self.inlet {
            self.doom.get_or_insert(code);
            writer.doom(&format!("a record of the transaction failed: {}", code.text()));
        }
    }
}
