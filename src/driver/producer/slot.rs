//! Where records are appended: one slot per partition, each with at most one open batch.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use bytes::Bytes;

use super::Shared;
use super::cell::Cell;
use super::pool::Buffer;
use crate::batch::BatchBuilder;
use crate::driver::lock;
use crate::protocol::idempotence::BatchId;
use crate::types::TopicPartition;

/// Aligned so that tasks writing to neighbouring partitions do not share a cache line.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct Slot {
    /// Never held over an await, a codec or user code.
    pub(super) state: Mutex<SlotState>,
    /// Unique within the producer.
    pub(super) number: usize,
    pub(super) partition: TopicPartition,
    pub(super) has_leader: AtomicBool,
}

#[derive(Debug, Default)]
pub(super) struct SlotState {
    pub(super) open: Option<OpenBatch>,
    /// The size of the previous batch, which is the best guess at the next one's.
    pub(super) last_size: usize,
}

#[derive(Debug)]
pub(super) struct OpenBatch {
    pub(super) buffer: Buffer,
    pub(super) builder: BatchBuilder,
    pub(super) handle: Arc<BatchHandle>,
}

impl OpenBatch {
    pub(super) fn id(&self) -> BatchId {
        self.handle.cell.batch
    }
}

/// What a batch's deliveries share. Whoever needs only the result holds the cell, which keeps no record in memory.
pub(crate) struct BatchHandle {
    pub(crate) cell: Arc<Cell>,
    pub(crate) partition: i32,
    /// Uncompressed. They are here once the batch is sealed, if the producer keeps them.
    pub(crate) records: OnceLock<Bytes>,
}

/// Leaves the records out, since they may hold secrets.
impl fmt::Debug for BatchHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchHandle")
            .field("cell", &self.cell)
            .field("partition", &self.partition)
            .finish_non_exhaustive()
    }
}

impl Slot {
    pub(super) fn new(number: usize, partition: TopicPartition) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), number, partition, has_leader: AtomicBool::new(true) })
    }

    /// Takes the batch out, unless a sender has filled and sealed it first.
    pub(super) fn seal(&self, batch: BatchId) -> Option<OpenBatch> {
        let mut state = lock(&self.state);
        let is_that_one = state.open.as_ref().is_some_and(|open| open.id() == batch);
        is_that_one.then(|| state.seal()).flatten()
    }
}

impl SlotState {
    pub(super) fn seal(&mut self) -> Option<OpenBatch> {
        self.open.take().inspect(|batch| self.last_size = batch.buffer.bytes.len())
    }
}

/// One topic's slots in one producer.
#[derive(Debug)]
pub(crate) struct TopicSlots {
    pub(crate) name: Arc<str>,
    pub(super) producer: Weak<Shared>,
    /// Starts as configured, and falls when the broker finds a batch too large.
    pub(super) batch_limit: AtomicUsize,
    /// The partition that keyless records are filling, for senders without a cursor of their own.
    pub(super) cursor: AtomicUsize,
    /// Counts the batches that were begun for keyless records.
    turns: AtomicUsize,
    first_layout: Layout,
}

/// Partition counts change rarely, so a new layout is chained to the old and senders need no lock.
#[derive(Debug)]
struct Layout {
    slots: Vec<Arc<Slot>>,
    successor: OnceLock<Box<Layout>>,
}

impl TopicSlots {
    pub(super) fn new(
        name: Arc<str>,
        producer: &Arc<Shared>,
        slots: Vec<Arc<Slot>>,
        first_partition: usize,
    ) -> Self {
        Self {
            name,
            producer: Arc::downgrade(producer),
            batch_limit: producer.settings.batch_bytes.into(),
            cursor: new_cursor(),
            turns: first_partition.into(),
            first_layout: Layout { slots, successor: OnceLock::new() },
        }
    }

    #[inline]
    fn layout(&self) -> &Layout {
        let mut layout = &self.first_layout;
        while let Some(successor) = layout.successor.get() {
            layout = successor;
        }
        layout
    }

    /// Indexed by partition, and never empty.
    #[inline]
    pub(super) fn slots(&self) -> &[Arc<Slot>] {
        &self.layout().slots
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.slots().len()
    }

    pub(crate) fn has_leader(&self, partition: usize) -> bool {
        self.slots().get(partition).is_some_and(|slot| slot.has_leader.load(Ordering::Relaxed))
    }

    /// Only the driver calls this.
    pub(super) fn set_slots(&self, slots: Vec<Arc<Slot>>) {
        let _ = self.layout().successor.set(Box::new(Layout { slots, successor: OnceLock::new() }));
    }

    /// The next of `slots` in turn that has a leader, if any has.
    pub(super) fn next_partition(&self, slots: &[Arc<Slot>]) -> usize {
        let next = || self.turns.fetch_add(1, Ordering::Relaxed) % slots.len();
        let mut candidates = std::iter::repeat_with(next).take(slots.len());
        candidates.find(|&partition| slots[partition].has_leader.load(Ordering::Relaxed)).unwrap_or_else(next)
    }
}

/// The partition that a sender's keyless records are filling. At first it is none that exists.
pub(crate) fn new_cursor() -> AtomicUsize {
    AtomicUsize::new(usize::MAX)
}
