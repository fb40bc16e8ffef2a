//! The send path. In the common case it takes one uncontended lock and copies the record once.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{Either, select};
use tokio::sync::oneshot;
use tokio::task::coop;

use super::Shared;
use super::cell::Cell;
use super::gate::{Message, Turn};
use super::pool::Buffer;
use super::slot::{OpenBatch, Slot, SlotState, TopicSlots};
use crate::batch::{BatchBuilder, HEADER_BYTES, RECORD_OVERHEAD, payload_bytes};
use crate::driver::{lock, stopped};
use crate::error::{Error, ErrorKind};
use crate::record::Record;
use crate::types::{TopicPartition, validate_topic};

/// A task that only sends must still yield, or a driver on its thread would never run. Spending tokio's
/// budget on every record would yield far more often than that needs.
const RECORDS_PER_BUDGET_UNIT: u32 = 16;

/// A record's place in a batch.
#[derive(Debug)]
pub(crate) struct Appended {
    pub(crate) cell: Arc<Cell>,
    pub(crate) index: u32,
    pub(crate) timestamp: i64,
}

/// A topic as a sender names it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Destination<'a> {
    Named(&'a str),
    /// With the sender's own cursor for keyless records.
    Known(&'a TopicSlots, &'a AtomicUsize),
}

/// What kept a record from being appended at once.
enum Obstacle {
    /// The topic is not known to have this partition.
    Partition(i32),
    Memory(usize),
}

/// A record that is valid and ready to be copied.
struct Measured<'a> {
    record: &'a Record<'a>,
    payload: usize,
    timestamp: i64,
}

impl Measured<'_> {
    #[inline]
    fn most_bytes(&self) -> usize {
        self.payload + RECORD_OVERHEAD
    }
}

impl Shared {
    /// Appends in the poll that returns, so a send that is dropped has queued nothing. In a transaction,
    /// a send that fails or is dropped dooms it.
    #[inline]
    pub(crate) async fn send(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: Record<'_>,
    ) -> Result<Appended, Error> {
        if coop::has_budget_remaining() {
            match self.try_append(turn, topic, &record, &mut None) {
                Ok(Ok(appended)) => {
                    if appended.index.is_multiple_of(RECORDS_PER_BUDGET_UNIT) {
                        // There is budget left, so this cannot yield.
                        coop::consume_budget().await;
                    }
                    return Ok(appended);
                }
                Ok(Err(_)) => {}
                Err(error) => return Err(self.refuse(turn, error)),
            }
        }
        Box::pin(self.send_patiently(turn, topic, record)).await
    }

    /// As [`Self::send`], but in place of waiting it starts what a later attempt needs, and returns `None`.
    #[inline]
    pub(crate) fn try_send(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: Record<'_>,
    ) -> Result<Option<Appended>, Error> {
        let sent = self.try_append(turn, topic, &record, &mut None).and_then(|attempt| match attempt {
            Ok(appended) => Ok(Some(appended)),
            Err(obstacle) => self.start_clearing(turn, topic.name(), obstacle).map(|()| None),
        });
        sent.map_err(|error| self.refuse(turn, error))
    }

    #[cold]
    fn start_clearing(&self, turn: Turn, topic: &str, obstacle: Obstacle) -> Result<(), Error> {
        match obstacle {
            Obstacle::Partition(partition) => {
                validate_topic(topic)?;
                self.gate.post(Some(turn), Message::Wanted(TopicPartition::new(topic, partition)))
            }
            Obstacle::Memory(_) => {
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
        let mut reserved = None;
        let result = async {
            loop {
                let obstacle = match self.try_append(turn, topic, &record, &mut reserved)? {
                    Ok(appended) => return Ok(appended),
                    Err(obstacle) => obstacle,
                };
                match obstacle {
                    Obstacle::Partition(partition) => drop(self.look_up(topic.name(), partition).await?),
                    Obstacle::Memory(bytes) => reserved = Some(self.reserve(turn, bytes).await?),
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

    async fn reserve(&self, turn: Turn, bytes: usize) -> Result<Buffer, Error> {
        // Memory comes back only with acknowledgements, so nothing may linger.
        self.gate.hurry();
        let limit = self.settings.timeouts.block;
        let refused = pin!(self.wait_for(|_| self.gate.check(turn).err()));
        let taken = pin!(self.pool.take(bytes));
        match tokio::time::timeout(limit, select(taken, refused)).await {
            Ok(Either::Left((buffer, _))) => Ok(buffer),
            Ok(Either::Right((error, _))) => Err(error),
            Err(_) => {
                let what = format_args!(
                    "the producer's buffer of {} bytes stayed full for {limit:?}",
                    self.settings.buffer_bytes
                );
                Err(Error::timed_out(what, None))
            }
        }
    }

    #[inline]
    fn try_append(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: &Record<'_>,
        reserved: &mut Option<Buffer>,
    ) -> Result<Result<Appended, Obstacle>, Error> {
        let record = self.measure(record)?;
        let by_name;
        let (topic, cursor) = match topic {
            Destination::Known(topic, cursor) if std::ptr::eq(topic.producer.as_ptr(), self) => {
                (topic, cursor)
            }
            // Another producer's handle is as good as its name.
            _ => {
                let Some(known) = self.topic(topic.name()) else { return Ok(Err(Obstacle::Partition(0))) };
                by_name = known;
                (&*by_name, &by_name.cursor)
            }
        };
        let slots = topic.slots();
        let limit = topic.batch_limit.load(Ordering::Relaxed);
        let slot = match self.settings.partitioner.place(&topic.name, record.record, slots.len()) {
            Some(partition @ ..0) => {
                return Err(Error::config(format_args!(
                    "there is no partition {partition}: they are numbered from 0"
                )));
            }
            Some(partition) => match slots.get(partition as usize) {
                Some(slot) => slot,
                None => return Ok(Err(Obstacle::Partition(partition))),
            },
            // Keyless records fill one batch, and the next batch goes to the partition whose turn it is.
            None => {
                let filling = slots.get(cursor.load(Ordering::Relaxed));
                let append = |slot: &Arc<Slot>| {
                    self.append_to_open(turn, slot, &mut lock(&slot.state), &record, limit)
                };
                if let Some(appended) = filling.and_then(append) {
                    return Ok(Ok(appended));
                }
                let next = topic.next_partition(slots);
                cursor.store(next, Ordering::Relaxed);
                &slots[next]
            }
        };
        let mut state = lock(&slot.state);
        match self.append_to_open(turn, slot, &mut state, &record, limit) {
            Some(appended) => Ok(Ok(appended)),
            None => self.open_batch(turn, slot, &mut state, &record, slots.len(), reserved),
        }
    }

    #[inline]
    fn measure<'a>(&self, record: &'a Record<'a>) -> Result<Measured<'a>, Error> {
        let (payload, limit) = (payload_bytes(record), self.settings.max_record_bytes);
        if payload > limit && record.size() > limit {
            let why = format!("the record has {} bytes, and the record size limit is {limit}", record.size());
            return Err(Error::new(ErrorKind::RecordTooLarge, why));
        }
        let timestamp = record.timestamp.unwrap_or_else(|| self.nature.wall_clock());
        if timestamp < 0 {
            return Err(Error::new(
                ErrorKind::InvalidRecord,
                format_args!("the timestamp {timestamp} is before 1970"),
            ));
        }
        Ok(Measured { record, payload, timestamp })
    }

    /// Seals the open batch if the record does not fit in it.
    #[inline]
    fn append_to_open(
        &self,
        turn: Turn,
        slot: &Slot,
        state: &mut SlotState,
        record: &Measured<'_>,
        limit: usize,
    ) -> Option<Appended> {
        let open = state.open.as_mut().filter(|_| self.gate.is_open(turn))?;
        let bytes = record.most_bytes();
        if HEADER_BYTES + open.buffer.bytes.len() + bytes <= limit
            && (open.buffer.room() >= bytes || open.buffer.grow(bytes))
        {
            return Some(append(open, record));
        }
        self.gate.sealed(slot.number, state.seal()?);
        None
    }

    #[inline(never)]
    fn open_batch(
        &self,
        turn: Turn,
        slot: &Arc<Slot>,
        state: &mut SlotState,
        record: &Measured<'_>,
        partitions: usize,
        reserved: &mut Option<Buffer>,
    ) -> Result<Result<Appended, Obstacle>, Error> {
        let needed = record.most_bytes();
        // A guess must not take what the topic's other partitions need. A batch can still grow past it.
        let guess = state.last_size.min(self.settings.buffer_bytes / (4 * partitions)).max(needed);
        let Some(buffer) =
            self.pool.try_take(guess).or_else(|| reserved.take()).or_else(|| self.pool.try_take(needed))
        else {
            return Ok(Err(Obstacle::Memory(needed)));
        };
        // The gate admits one turn at a time and a turn ends with its batches sealed, so the slot is empty.
        let cell = self.gate.open_batch(turn, slot)?;
        Ok(Ok(append(
            state.open.insert(OpenBatch { buffer, builder: BatchBuilder::default(), cell }),
            record,
        )))
    }
}

#[inline]
fn append(batch: &mut OpenBatch, &Measured { record, payload, timestamp }: &Measured<'_>) -> Appended {
    let index = batch.builder.append(&mut batch.buffer.bytes, record, payload, timestamp);
    Appended { cell: batch.cell.clone(), index, timestamp }
}

impl Destination<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Known(topic, _) => &topic.name,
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
