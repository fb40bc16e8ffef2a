//! A send: one attempt to append, and in the rare case that it meets an obstacle, the wait for that to clear.

use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::oneshot;
use tokio::task::coop;
use tokio::time::Instant;

use super::Shared;
use super::append::{Appended, Destination, Obstacle};
use super::cell::Cell;
use super::gate::{Message, Turn};
use super::pool::Buffer;
use super::slot::TopicSlots;
use crate::driver::stopped;
use crate::error::{Error, ErrorKind, TrySendError};
use crate::record::Record;
use crate::types::{TopicPartition, validate_topic};

/// A task that only sends must still yield, or a driver on its thread would never run. Spending tokio's
/// budget on every record would yield far more often than that needs.
const RECORDS_PER_BUDGET_UNIT: u32 = 16;

/// Written by hand, since each layer of `async fn` would copy the record and its result once more.
pub(crate) struct Sending<'a, T> {
    shared: &'a Shared,
    turn: Turn,
    topic: Destination<'a>,
    record: Record<'a>,
    stage: Stage<'a>,
    output: PhantomData<fn() -> T>,
}

enum Stage<'a> {
    Fresh,
    Waiting(BoxFuture<'a, Result<Appended, Error>>),
    Over,
}

impl<T: From<Appended>> Future for Sending<'_, T> {
    type Output = Result<T, Error>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut obstacle = None;
        if matches!(self.stage, Stage::Fresh) && coop::has_budget_remaining() {
            self.stage = Stage::Over;
            match self.shared.try_append(self.turn, self.topic, &self.record, &mut None) {
                Ok(appended) => {
                    if appended.place.index().is_multiple_of(RECORDS_PER_BUDGET_UNIT) {
                        // There is budget left, so this cannot yield.
                        let _ = pin!(coop::consume_budget()).poll(cx);
                    }
                    return Poll::Ready(Ok(appended.into()));
                }
                Err(met) => obstacle = Some(met),
            }
        }
        self.poll_patiently(cx, obstacle).map_ok(T::from)
    }
}

impl<T> Sending<'_, T> {
    #[cold]
    fn poll_patiently(
        &mut self,
        cx: &mut Context<'_>,
        obstacle: Option<Box<Obstacle>>,
    ) -> Poll<Result<Appended, Error>> {
        let mut waiting = match (std::mem::replace(&mut self.stage, Stage::Over), obstacle.map(|it| *it)) {
            (_, Some(Obstacle::Refusal(error))) => {
                return Poll::Ready(Err(self.shared.refuse(self.turn, error)));
            }
            (Stage::Fresh, _) | (_, Some(_)) => {
                Box::pin(self.shared.send_patiently(self.turn, self.topic, self.record))
            }
            (Stage::Waiting(waiting), None) => waiting,
            (Stage::Over, None) => {
                return Poll::Ready(Err(Error::new(
                    ErrorKind::InvalidState,
                    "a finished send was polled again",
                )));
            }
        };
        let polled = waiting.as_mut().poll(cx);
        if polled.is_pending() {
            self.stage = Stage::Waiting(waiting);
        }
        polled
    }
}

impl Shared {
    /// Appends in the poll that returns, so a send that is dropped has queued nothing. In a transaction,
    /// a send that fails or is dropped dooms it.
    #[inline]
    pub(crate) fn send<'a, T>(
        &'a self,
        turn: Turn,
        topic: Destination<'a>,
        record: Record<'a>,
    ) -> Sending<'a, T> {
        Sending { shared: self, turn, topic, record, stage: Stage::Fresh, output: PhantomData }
    }

    /// As [`Self::send`], but in place of waiting it starts what a later attempt needs.
    #[inline(always)]
    pub(crate) fn try_send(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: &Record<'_>,
    ) -> Result<Appended, TrySendError> {
        self.try_append(turn, topic, record, &mut None).map_err(|obstacle| {
            match self.start_clearing(turn, topic.name(), *obstacle) {
                Ok(()) => TrySendError::WouldBlock,
                Err(error) => TrySendError::Refused(self.refuse(turn, error)),
            }
        })
    }

    #[cold]
    fn start_clearing(&self, turn: Turn, topic: &str, obstacle: Obstacle) -> Result<(), Error> {
        match obstacle {
            Obstacle::Refusal(error) => Err(error),
            Obstacle::Partition(partition) => {
                validate_topic(topic)?;
                self.gate.want(turn, TopicPartition::new(topic, partition))
            }
            Obstacle::Memory(..) => {
                self.gate.hurry();
                self.gate.check(turn)
            }
        }
    }

    async fn send_patiently(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: Record<'_>,
    ) -> Result<Appended, Error> {
        self.gate.count_waiting(turn, 1)?;
        let mut unfinished = Unfinished { shared: self, turn, finished: false };
        coop::consume_budget().await;
        let (mut reserved, mut deadline) = (None, None);
        let result = async {
            loop {
                let obstacle = match self.try_append(turn, topic, &record, &mut reserved) {
                    Ok(appended) => return Ok(appended),
                    Err(obstacle) => *obstacle,
                };
                match obstacle {
                    Obstacle::Refusal(error) => return Err(error),
                    Obstacle::Partition(partition) => drop(self.look_up(topic.name(), partition).await?),
                    Obstacle::Memory(bytes, growing) => {
                        // Nobody waits for memory while holding some.
                        drop(reserved.take());
                        let deadline =
                            *deadline.get_or_insert_with(|| Instant::now() + self.settings.timeouts.block);
                        reserved = self.reserve(turn, bytes, growing, deadline).await?;
                    }
                }
            }
        };
        let result = result.await.map_err(|error| self.refuse(turn, error));
        unfinished.finished = true;
        // A batch that lingered now would sit on memory for which others are queueing.
        if self.pool.is_exhausted() {
            self.gate.hurry();
        }
        result
    }

    #[cold]
    fn refuse(&self, turn: Turn, error: Error) -> Error {
        if turn > 0 {
            self.gate.end(turn, Some(error.clone()));
        }
        error
    }

    /// Waits until the topic is known to have `partition`.
    pub(crate) async fn look_up(&self, topic: &str, partition: i32) -> Result<Arc<TopicSlots>, Error> {
        validate_topic(topic)?;
        let (reply, replied) = oneshot::channel();
        self.gate.post(None, Message::Lookup { partition: TopicPartition::new(topic, partition), reply })?;
        replied.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// `None` if the batch that was `growing` has gone meanwhile, so that much less will do.
    async fn reserve(
        &self,
        turn: Turn,
        bytes: usize,
        growing: Option<Arc<Cell>>,
        deadline: Instant,
    ) -> Result<Option<Buffer>, Error> {
        // Memory comes back only with acknowledgements, so nothing may linger.
        self.gate.hurry();
        let limit = self.settings.timeouts.block;
        let refused = pin!(self.wait_for(|_| self.gate.check(turn).err()));
        let gone = pin!(async {
            match growing {
                Some(cell) => cell.resolved().await,
                None => std::future::pending().await,
            }
        });
        let taken = pin!(self.pool.take(bytes));
        match tokio::time::timeout_at(deadline, select(taken, select(refused, gone))).await {
            Ok(Either::Left((buffer, _))) => Ok(Some(buffer)),
            Ok(Either::Right((Either::Left((error, _)), _))) => Err(error),
            Ok(Either::Right((Either::Right(_), _))) => Ok(None),
            Err(_) => {
                let what = format_args!(
                    "the producer's buffer of {} bytes stayed full for {limit:?}",
                    self.settings.buffer_bytes
                );
                let full = Error::timed_out(what, None);
                Err(match self.settings.keeps_records {
                    true => full
                        .advised("with `keep_records`, a record takes room until its `Delivery` is dropped"),
                    false => full,
                })
            }
        }
    }
}

/// A send that has begun. A transaction must not commit without it.
struct Unfinished<'a> {
    shared: &'a Shared,
    turn: Turn,
    finished: bool,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if !self.finished {
            self.shared
                .refuse(self.turn, Error::new(ErrorKind::Cancelled, "a send was dropped before it finished"));
        }
        let _ = self.shared.gate.count_waiting(self.turn, -1);
    }
}
