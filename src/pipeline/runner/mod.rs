//! The loop: take what the group gives, let workers have turns, and checkpoint.
//!
//! [`checkpoint`] commits, and [`recovery`] goes back when that fails. [`partitions`] handles partitions that come
//! and go, and [`restore`] their state. Those four are all of exactly-once into Kafka. [`store`] is for a sink
//! that keeps the offsets, and [`ahead`] for the weaker guarantees.

mod ahead;
mod checkpoint;
mod partitions;
mod recovery;
mod restore;
mod store;
mod topic_check;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use restore::{Restored, Shelf};
use tokio::time::{Instant, Sleep};
use topic_check::TopicCheck;

use super::config::Settings;
use super::end::End;
use super::error::{PipelineError, PipelineErrorKind, printable};
use super::guarantee::Order;
use super::handle::PipelineHandle;
use super::lanes::Lanes;
use super::outlet::Outlet;
use super::patience::{Streak, patiently, pause_after};
use super::processor::Step;
use super::sink::{Erased, ErasedStore, Sink, Write};
use super::state::Budget;
use super::transactor::Transactor;
use super::worker::{Allowance, CHECKPOINT_BYTES, Interruption, Shift, Tally, Turn, Worker};
use crate::client::Client;
use crate::consumer::Batch;
use crate::error::{Error, ErrorKind};
use crate::group::{GroupConsumer, GroupEvent, Revocation};
use crate::producer::Producer;
use crate::types::{Position, TopicPartition};

/// With no records to process, positions still move past markers. This is how often that is committed.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
/// Under at-most-once, about the most that is committed ahead of its processing, and so lost in a crash.
const CLAIM_RECORDS: u64 = 10_000;

/// Something that goes on beside the loop.
type Errand = BoxFuture<'static, Result<(), Error>>;

enum Destination {
    Transaction(Transactor),
    /// `None` until it has started.
    Producer(Option<Producer>),
    Store(Box<dyn ErasedStore>),
    Function(Write),
}

/// Why the loop ends.
pub(super) enum Halt {
    Asked,
    /// What was finished is good, and is committed first.
    Stop(PipelineError),
    /// Nothing more is committed.
    Fail(PipelineError),
}

impl<E: Into<PipelineError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fail(error.into())
    }
}

/// Halts the loop if `work` has to wait during a shutdown.
async fn interruptible<T>(handle: &PipelineHandle, work: impl Future<Output = T>) -> Result<T, Halt> {
    handle.unless_shut_down(work).await.ok_or(Halt::Asked)
}

enum Happening<S> {
    Shutdown,
    Worked(Shift<S>),
    Restored(Option<Restored>),
    EndReached(Result<(), Error>),
    Group(Result<GroupEvent, Error>),
    /// No more records are at hand, so those that are can be claimed.
    Lull,
    Timer,
}

/// The work since the last checkpoint.
#[derive(Default)]
struct Pending {
    has_begun: bool,
    tally: Tally,
    bytes: usize,
    unclaimed: u64,
    /// The first input record whose output was refused.
    refused: Option<(TopicPartition, i64, Error)>,
}

/// `S` is the processor, `M` makes one, and `W` is the future of a worker's turn, which has no name.
pub(super) struct Runner<S, M, W> {
    client: Client,
    settings: Arc<Settings>,
    handle: PipelineHandle,
    consumer: GroupConsumer,
    destination: Destination,
    make_processor: M,
    work: fn(Box<Worker<S>>, Turn<S>) -> W,
    lanes: Lanes<S>,
    turns: FuturesUnordered<W>,
    turns_taken: u64,
    allowance: Arc<Allowance>,
    /// The records that a checkpoint may have. It is halved by an abort, which the size may have caused.
    records_per_checkpoint: u64,
    pending: Pending,
    checkpoint_at: Instant,
    /// No work starts before this.
    calm_until: Instant,
    timer: Pin<Box<Sleep>>,
    streak: Streak,
    /// A commit of offsets that nothing waits for.
    background_commit: Option<Errand>,
    /// A store's commit has begun, and neither an answer nor its offsets have said how it ended.
    is_store_in_doubt: bool,
    topic_check: TopicCheck,
    offsets_repeated_at: Instant,
    /// Kept here, so that a halt in the middle of a revocation leaves the partitions ours for the last checkpoint.
    revocation: Option<Revocation>,
    budget: Option<Arc<Budget>>,
    to_restore: VecDeque<TopicPartition>,
    restores: FuturesUnordered<BoxFuture<'static, Option<Restored>>>,
    shelf: Shelf,
    end: Option<(Arc<End>, Errand)>,
}

impl<S: Step, M: FnMut(&TopicPartition) -> S, W: Future<Output = Shift<S>>> Runner<S, M, W> {
    pub(super) fn new(
        client: Client,
        settings: Arc<Settings>,
        handle: PipelineHandle,
        consumer: GroupConsumer,
        sink: Sink,
        make_processor: M,
        work: fn(Box<Worker<S>>, Turn<S>) -> W,
    ) -> Self {
        let now = Instant::now();
        Self {
            destination: match (sink.0, settings.order) {
                (Erased::Kafka, Order::Together) => {
                    Destination::Transaction(Transactor::new(client.clone(), settings.clone()))
                }
                (Erased::Kafka, _) => Destination::Producer(None),
                (Erased::Transactional(store), _) => Destination::Store(store),
                (Erased::Idempotent(write) | Erased::Function(write), _) => Destination::Function(write),
            },
            lanes: Lanes::new(),
            turns: FuturesUnordered::new(),
            turns_taken: 0,
            allowance: Allowance::new(settings.checkpoint_records),
            records_per_checkpoint: settings.checkpoint_records,
            pending: Pending::default(),
            checkpoint_at: now + settings.checkpoint_interval.max(IDLE_INTERVAL),
            calm_until: now,
            timer: Box::pin(tokio::time::sleep_until(now)),
            streak: Streak::default(),
            background_commit: None,
            is_store_in_doubt: false,
            topic_check: TopicCheck::new(),
            offsets_repeated_at: now,
            revocation: None,
            budget: Budget::of(&settings),
            to_restore: VecDeque::new(),
            restores: FuturesUnordered::new(),
            shelf: Shelf::default(),
            end: None,
            client,
            settings,
            handle,
            consumer,
            make_processor,
            work,
        }
    }

    /// Runs until the pipeline is shut down or cannot go on, and commits what it can.
    pub(super) async fn run(&mut self, end: Option<Arc<End>>) -> Result<(), PipelineError> {
        self.watch_for(end);
        let Err(halt) = self.work_until_halted().await;
        match halt {
            Halt::Asked => match self.last_checkpoint(true).await {
                Ok(()) | Err(Halt::Asked) => Ok(()),
                Err(Halt::Stop(error) | Halt::Fail(error)) => Err(error),
            },
            Halt::Stop(error) => match self.last_checkpoint(false).await {
                Err(Halt::Fail(worse)) if worse.kind() == PipelineErrorKind::Panicked => Err(worse),
                _ => Err(error),
            },
            Halt::Fail(error) => Err(error),
        }
    }

    /// Why the latest checkpoint may be committed although it is not known to be.
    pub(super) fn doubt(&self) -> Option<Error> {
        match &self.destination {
            Destination::Transaction(transactor) => transactor.doubt().cloned(),
            _ => self.is_store_in_doubt.then(|| Error::new(ErrorKind::TimedOut, "the sink has not answered")),
        }
    }

    /// Ends an open transaction, so that readers need not wait for its timeout, and then leaves the group.
    pub(super) async fn close(self) {
        let Self { turns, mut destination, consumer, settings, .. } = self;
        drop(turns);
        if let Destination::Transaction(transactor) = &mut destination {
            transactor.abort().await;
        }
        let left = if settings.keeps_place { consumer.close().await } else { consumer.leave().await };
        if let Err(error) = left {
            tracing::debug!(%error, "the group learns of the departure when the session ends");
        }
        // Whoever waited for the end is about to read the output.
        if let (Destination::Transaction(transactor), true) = (&destination, settings.stops_at_end) {
            transactor.await_markers().await;
        }
    }

    async fn work_until_halted(&mut self) -> Result<std::convert::Infallible, Halt> {
        self.start_destination().await?;
        loop {
            if self.is_checkpoint_due() {
                self.checkpoint().await?;
                self.start_destination().await?;
            }
            self.start_turns().await?;
            match self.next_happening().await {
                Happening::Shutdown => return Err(Halt::Asked),
                Happening::Worked(shift) => self.end_turn(shift)?,
                Happening::Restored(restored) => self.restored(restored).await?,
                Happening::EndReached(result) => self.end_reached(result).await?,
                Happening::Group(Ok(GroupEvent::Records(batch))) => self.accept(batch),
                Happening::Group(Ok(GroupEvent::Assigned(partitions))) => self.assigned(partitions).await?,
                Happening::Group(Ok(GroupEvent::Revoking(revocation))) => self.revoking(revocation).await?,
                Happening::Group(Ok(GroupEvent::Lost(partitions))) => self.lost(&partitions).await?,
                Happening::Group(Err(error)) => self.input_failed(error)?,
                Happening::Lull => self.claim().await?,
                Happening::Timer => {}
            }
        }
    }

    async fn start_destination(&mut self) -> Result<(), Halt> {
        match &mut self.destination {
            Destination::Transaction(transactor) => {
                interruptible(&self.handle, transactor.fill_vacancy(&mut self.consumer)).await??
            }
            Destination::Producer(producer @ None) => {
                let (client, settings) = (&self.client, &self.settings);
                let started = patiently(|| client.producer(settings.producer.clone()));
                *producer = Some(interruptible(&self.handle, started).await??);
            }
            _ => {}
        }
        Ok(())
    }

    fn is_checkpoint_due(&self) -> bool {
        Instant::now() >= self.checkpoint_at
            || self.allowance.left() == 0
            || self.pending.bytes >= CHECKPOINT_BYTES
            || self.pending.refused.is_some()
    }

    async fn next_happening(&mut self) -> Happening<S> {
        let now = Instant::now();
        let is_calm = now < self.calm_until;
        let (waiting, rested_at) = (self.lanes.waiting(), self.lanes.wake(now));
        if self.lanes.waiting() > waiting {
            return Happening::Timer;
        }
        let wake_at = [rested_at, is_calm.then_some(self.calm_until)]
            .into_iter()
            .flatten()
            .fold(self.checkpoint_at, Instant::min);
        if self.timer.deadline() != wake_at {
            self.timer.as_mut().reset(wake_at);
        }
        let may_claim = self.pending.unclaimed > 0 && !is_calm;
        let has_room = !is_calm
            && self.turns.len() + waiting < self.settings.concurrency
            && self.pending.unclaimed < CLAIM_RECORDS.min(self.settings.checkpoint_records);
        let mut shutdown = pin!(self.handle.shutdown_requested());
        let mut event = pin!(self.consumer.recv_except(self.lanes.unwanted(has_room)));
        poll_fn(|cx| {
            Poll::Ready(if self.handle.shutdown_at().is_some() {
                Happening::Shutdown
            } else if let Poll::Ready(Some(shift)) = self.turns.poll_next_unpin(cx) {
                Happening::Worked(shift)
            } else if let Some(Poll::Ready(result)) =
                self.end.as_mut().map(|(_, reached)| reached.poll_unpin(cx))
            {
                Happening::EndReached(result)
            } else if let Poll::Ready(Some(restored)) = self.restores.poll_next_unpin(cx) {
                Happening::Restored(restored)
            } else if let Poll::Ready(event) = event.as_mut().poll(cx) {
                Happening::Group(event)
            } else if may_claim {
                Happening::Lull
            } else if self.timer.as_mut().poll(cx).is_ready() {
                Happening::Timer
            } else {
                return shutdown.as_mut().poll(cx).map(|_| Happening::Shutdown);
            })
        })
        .await
    }

    fn accept(&mut self, batch: Batch) {
        let partition = batch.partition().clone();
        let Some(lane) = self.lanes.by_partition.get_mut(&partition) else { return };
        lane.origin = lane.origin.or(batch.iter().next().map(|first| Position::new(first.offset())));
        lane.is_ahead = true;
        if self.settings.order == Order::OffsetsFirst {
            self.pending.unclaimed += batch.len() as u64;
            lane.unclaimed.push(batch);
        } else {
            self.lanes.hand_over(&partition, [batch]);
        }
    }

    fn input_failed(&mut self, error: Error) -> Result<(), Halt> {
        match error.kind() {
            ErrorKind::Fenced => Err(error.into()),
            // Its offsets would be committed for the new topic.
            ErrorKind::TopicRecreated => Err(error.into()),
            _ if error.is_retriable() => {
                self.note_setback(&error);
                Ok(())
            }
            _ => Err(Halt::Stop(error.into())),
        }
    }

    fn note_setback(&self, cause: &dyn std::fmt::Display) {
        let cause = printable(cause);
        tracing::warn!(group = %self.settings.group, cause, "the pipeline will try again");
        self.handle.update().last_setback = Some(cause);
    }

    async fn start_turns(&mut self) -> Result<(), Halt> {
        while self.turns.len() < self.settings.concurrency
            && self.lanes.waiting() > 0
            && Instant::now() >= self.calm_until
        {
            let outlet = self.outlet().await?;
            let Some(mut worker) = self.lanes.next_turn() else { continue };
            if !std::mem::replace(&mut self.pending.has_begun, true) {
                self.checkpoint_at = Instant::now() + self.settings.checkpoint_interval;
            }
            worker.outlet.get_or_insert(outlet);
            self.pending.bytes = self.pending.bytes.saturating_sub(worker.effects.uncommitted_bytes());
            let is_sampled = self.turns_taken.checked_rem(self.settings.replay_one_in.into()) == Some(0);
            self.turns_taken += 1;
            let turn = Turn {
                settings: self.settings.clone(),
                allowance: self.allowance.clone(),
                checkpoint_at: self.checkpoint_at,
                twin: is_sampled.then(|| (self.make_processor)(worker.partition())),
            };
            self.turns.push((self.work)(worker, turn));
        }
        Ok(())
    }

    async fn outlet(&mut self) -> Result<Outlet, Halt> {
        Ok(match &mut self.destination {
            Destination::Transaction(transactor) => Outlet::Transaction(
                interruptible(&self.handle, transactor.writer(&mut self.consumer)).await??,
            ),
            Destination::Producer(producer) => {
                let producer = producer.clone().ok_or(Halt::Asked)?;
                Outlet::Producer(producer.clone(), producer.scope())
            }
            Destination::Store(_) | Destination::Function(_) => Outlet::Staged,
        })
    }

    fn end_turn(&mut self, Shift { worker, tally, result }: Shift<S>) -> Result<(), Halt> {
        let partition = worker.partition().clone();
        self.pending.tally.records += tally.records;
        self.pending.tally.rejected += tally.rejected;
        self.pending.bytes += worker.effects.uncommitted_bytes();
        self.handle.update().processed += tally.records;
        let Some(lane) = self.lanes.by_partition.get_mut(&partition) else { return Ok(()) };
        let is_retry = matches!(result, Err(Interruption::Retry(_)));
        lane.retries_in_a_row = lane
            .retries_in_a_row
            .saturating_mul(u32::from(tally.records == 0))
            .saturating_add(is_retry.into());
        let rest_until = is_retry.then(|| Instant::now() + pause_after(lane.retries_in_a_row));
        self.lanes.park(worker, rest_until);
        match result {
            Ok(()) => {}
            Err(Interruption::Retry(cause)) => {
                self.handle.update().retries += 1;
                self.note_setback(&cause);
            }
            Err(Interruption::Unsent(offset, error)) => {
                self.pending.refused.get_or_insert((partition, offset, error));
            }
            Err(Interruption::Stop(error)) => return Err(Halt::Stop(error)),
            Err(Interruption::Poisoned(error)) => return Err(Halt::Fail(error)),
        }
        Ok(())
    }

    fn watch_for(&mut self, end: Option<Arc<End>>) {
        self.end = end.map(|end| {
            let reached =
                end.clone().reached(self.client.clone(), self.settings.group.clone(), self.handle.clone());
            (end, reached.boxed())
        });
    }

    async fn end_reached(&mut self, result: Result<(), Error>) -> Result<(), Halt> {
        let Some((end, _)) = self.end.take() else { return Ok(()) };
        // The group's offsets are only a copy of a store's.
        let is_copy = matches!(self.destination, Destination::Store(_));
        if let Some(error) = result.err().filter(|it| !is_copy || it.kind() != ErrorKind::OffsetOutOfRange) {
            return Err(Halt::Stop(error.into()));
        }
        if let Some(stored) = self.stored_offsets(&end.partitions).await? {
            let positions = stored.into_iter().map(|(partition, stored)| (partition, stored.position()));
            if end.remaining(&positions.collect()) > 0 {
                self.watch_for(Some(end));
                return Ok(());
            }
        }
        self.handle.update().remaining = Some(0);
        Err(Halt::Asked)
    }
}
