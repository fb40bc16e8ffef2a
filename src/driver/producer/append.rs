//! Putting a record into its partition's open batch. That takes one uncontended lock and copies the record once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::Shared;
use super::cell::Cell;
use super::gate::Turn;
use super::pool::Buffer;
use super::slot::{BatchHandle, OpenBatch, Slot, SlotState, TopicSlots};
use crate::batch::{BatchBuilder, HEADER_BYTES, RECORD_OVERHEAD, payload_bytes};
use crate::driver::lock;
use crate::error::{Error, ErrorKind};
use crate::record::Record;

/// A record that is in a batch.
#[derive(Debug)]
pub(crate) struct Appended {
    pub(crate) batch: Arc<BatchHandle>,
    pub(crate) place: Place,
    pub(crate) timestamp: i64,
}

/// A record's index in its batch, and where it begins in the uncompressed bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place(u64);

impl Place {
    #[inline]
    fn new(index: u32, start: usize) -> Self {
        Self((start as u64) << 32 | u64::from(index))
    }

    #[inline]
    pub(crate) fn index(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn start(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// Small enough to come back in registers.
type Attempt = Result<(Arc<BatchHandle>, Place), Box<Obstacle>>;

/// A topic as a sender names it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Destination<'a> {
    Named(&'a str),
    /// With the sender's own cursor for keyless records.
    Known(&'a TopicSlots, &'a AtomicUsize),
}

/// What kept a record from being appended at once.
pub(super) enum Obstacle {
    Refusal(Error),
    /// The topic is not known to have this partition.
    Partition(i32),
    /// With the batch that is to grow into it, unless a new one is to begin.
    Memory(usize, Option<Arc<Cell>>),
}

#[cold]
fn refusal(error: Error) -> Box<Obstacle> {
    Box::new(Obstacle::Refusal(error))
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
    #[inline(always)]
    pub(super) fn try_append(
        &self,
        turn: Turn,
        topic: Destination<'_>,
        record: &Record<'_>,
        reserved: &mut Option<Buffer>,
    ) -> Result<Appended, Box<Obstacle>> {
        let timestamp = record.timestamp.unwrap_or_else(|| self.nature.wall_clock());
        let (batch, place) = self.append_at(turn, &topic, record, timestamp, reserved)?;
        Ok(Appended { batch, place, timestamp })
    }

    fn append_at(
        &self,
        turn: Turn,
        topic: &Destination<'_>,
        record: &Record<'_>,
        timestamp: i64,
        reserved: &mut Option<Buffer>,
    ) -> Attempt {
        let record = self.measure(record, timestamp).map_err(refusal)?;
        let by_name;
        let (topic, cursor) = match *topic {
            Destination::Known(topic, cursor) if std::ptr::eq(topic.producer.as_ptr(), self) => {
                (topic, cursor)
            }
            // Another producer's handle is as good as its name.
            _ => {
                by_name = self.topic(topic.name()).ok_or(Obstacle::Partition(0))?;
                (&*by_name, &by_name.cursor)
            }
        };
        let slots = topic.slots();
        let limit = topic.batch_limit.load(Ordering::Relaxed);
        let slot = match self.settings.partitioner.place(&topic.name, record.record, slots.len()) {
            Some(partition @ ..0) => {
                let why = format_args!("there is no partition {partition}: they are numbered from 0");
                return Err(refusal(Error::config(why)));
            }
            Some(partition) => slots.get(partition as usize).ok_or(Obstacle::Partition(partition))?,
            // Keyless records fill one batch, and the next batch goes to the partition whose turn it is.
            None => {
                let filling = slots.get(cursor.load(Ordering::Relaxed));
                if let Some(slot) = filling
                    && let Some(attempt) =
                        self.append_to_open(turn, slot, &mut lock(&slot.state), &record, limit, reserved)
                {
                    return attempt;
                }
                let next = topic.next_partition(slots);
                cursor.store(next, Ordering::Relaxed);
                &slots[next]
            }
        };
        let mut state = lock(&slot.state);
        match self.append_to_open(turn, slot, &mut state, &record, limit, reserved) {
            Some(attempt) => attempt,
            None => self.open_batch(turn, slot, &mut state, &record, slots.len(), reserved),
        }
    }

    #[inline]
    fn measure<'a>(&self, record: &'a Record<'a>, timestamp: i64) -> Result<Measured<'a>, Error> {
        let (payload, limit) = (payload_bytes(record), self.settings.max_record_bytes);
        if payload > limit && record.size() > limit {
            let why = format!("the record has {} bytes, and the record size limit is {limit}", record.size());
            return Err(Error::new(ErrorKind::RecordTooLarge, why));
        }
        if timestamp < 0 {
            return Err(Error::new(
                ErrorKind::InvalidRecord,
                format_args!("the timestamp {timestamp} is before 1970"),
            ));
        }
        Ok(Measured { record, payload, timestamp })
    }

    /// `None` if no batch is open, or if the record does not fit in it, which seals it.
    #[inline(always)]
    fn append_to_open(
        &self,
        turn: Turn,
        slot: &Slot,
        state: &mut SlotState,
        record: &Measured<'_>,
        limit: usize,
        reserved: &mut Option<Buffer>,
    ) -> Option<Attempt> {
        let open = state.open.as_mut().filter(|_| self.gate.is_open(turn))?;
        let size = open.buffer.bytes.len() + record.most_bytes();
        if HEADER_BYTES + size <= limit {
            // Beginning a small batch instead of waiting would slow the broker just when it is behind.
            let has_room = size <= open.buffer.bytes.capacity() || open.buffer.grow(size, reserved);
            return Some(if has_room {
                Ok(append(open, record))
            } else {
                Err(Obstacle::Memory(size, Some(open.handle.cell.clone())).into())
            });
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
    ) -> Attempt {
        let needed = record.most_bytes();
        // A guess must not take what the topic's other partitions need. A batch can still grow past it.
        let guess = state.last_size.min(self.settings.buffer_bytes / (4 * partitions)).max(needed);
        let buffer =
            self.pool.try_take(guess).or_else(|| reserved.take()).or_else(|| self.pool.try_take(needed));
        let buffer = buffer.ok_or(Obstacle::Memory(needed, None))?;
        // The gate admits one turn at a time and a turn ends with its batches sealed, so the slot is empty.
        let cell = self.gate.open_batch(turn, slot).map_err(refusal)?;
        let handle =
            Arc::new(BatchHandle { cell, partition: slot.partition.partition, records: OnceLock::new() });
        Ok(append(state.open.insert(OpenBatch { buffer, builder: BatchBuilder::default(), handle }), record))
    }
}

#[inline(always)]
fn append(
    batch: &mut OpenBatch,
    &Measured { record, payload, timestamp }: &Measured<'_>,
) -> (Arc<BatchHandle>, Place) {
    // An atomic step waits for all earlier writes, so this one comes before the copy.
    let (handle, start) = (batch.handle.clone(), batch.buffer.bytes.len());
    let index = batch.builder.append(&mut batch.buffer.bytes, record, payload, timestamp);
    batch.buffer.warm(payload);
    (handle, Place::new(index, start))
}

impl Destination<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Known(topic, _) => &topic.name,
        }
    }
}
