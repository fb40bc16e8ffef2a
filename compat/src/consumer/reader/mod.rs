//! The assignment: which partitions are read, from where, and into which queue.

mod partition;
mod queues;
mod statistics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;

use kafka_txn::{OutOfRange, Position, TopicPartition};
use partition::{Partition, Start};
use queues::Queue;
use slab::Slab;

use super::commits::{Mark, Marks};
use crate::config::NativeClientConfig;
use crate::error::{RDKafkaErrorCode as Code, code_of};
use crate::link::Events;
use crate::topic_partition_list::{Offset, TopicPartitionList};

/// A start that has to be looked up, with the number of the lookup.
pub(super) type Wanted = (TopicPartition, Offset, u64);

pub(super) struct Reader {
    fetcher: kafka_txn::Consumer,
    /// Wakes the consumer's background task.
    waker: Waker,
    events: Arc<Events>,
    partitions: Slab<Partition>,
    places: BTreeMap<TopicPartition, usize>,
    paused: BTreeSet<TopicPartition>,
    /// Programs tell a partition that was revoked from one that they never had.
    formerly_assigned: BTreeSet<TopicPartition>,
    main: Queue,
    split: BTreeMap<TopicPartition, Queue>,
    /// Whether any queue is stalled.
    has_stalled: bool,
    buffer_bytes: usize,
    lookups_made: u64,
    reset: OutOfRange,
    isolation: kafka_txn::Isolation,
    pub(super) stores_offsets: bool,
    tells_ends: bool,
}

impl Reader {
    pub(super) fn new(
        fetcher: kafka_txn::Consumer,
        config: &NativeClientConfig,
        events: Arc<Events>,
        waker: Waker,
    ) -> Self {
        Self {
            fetcher,
            waker,
            partitions: Slab::new(),
            places: BTreeMap::new(),
            paused: BTreeSet::new(),
            formerly_assigned: BTreeSet::new(),
            main: Queue::new(events.bell.clone()),
            events,
            has_stalled: false,
            buffer_bytes: config.count("queued.max.messages.kbytes").saturating_mul(1024),
            split: BTreeMap::new(),
            lookups_made: 0,
            reset: config.out_of_range(),
            isolation: config.isolation(),
            stores_offsets: config.flag("enable.auto.offset.store"),
            tells_ends: config.flag("enable.partition.eof"),
        }
    }

    pub(super) fn keys(&self) -> Vec<TopicPartition> {
        self.places.keys().cloned().collect()
    }

    pub(super) fn has(&self, key: &TopicPartition) -> bool {
        self.places.contains_key(key)
    }

    fn partition(&mut self, key: &TopicPartition) -> Option<&mut Partition> {
        self.partitions.get_mut(*self.places.get(key)?)
    }

    pub(super) fn assignment(&self) -> TopicPartitionList {
        TopicPartitionList::of(
            self.places.iter().map(|(key, &place)| (key, self.partitions[place].assigned_at)),
        )
    }

    /// The partition must not be assigned yet.
    pub(super) fn assign(&mut self, key: &TopicPartition, offset: Offset) {
        let place = self.partitions.insert(Partition::new(key.clone(), offset));
        self.places.insert(key.clone(), place);
        self.forget_abandoned_queue(key);
        self.seek(key, offset);
    }

    /// Returns the stored offset, unless that was committed.
    pub(super) fn unassign(&mut self, key: &TopicPartition) -> Option<Mark> {
        self.catch_up(*self.places.get(key)?);
        let place = self.places.remove(key)?;
        self.stop(place);
        self.formerly_assigned.insert(key.clone());
        self.partitions.remove(place).uncommitted().cloned()
    }

    fn stop(&mut self, place: usize) {
        drop(self.withdraw(place));
        let partition = &mut self.partitions[place];
        (partition.items, partition.held, partition.start) = (0, Default::default(), Start::Missing);
        self.fetcher.unassign(&partition.key);
        // Its queue may have room for another partition now.
        self.waker.wake_by_ref();
    }

    /// Returns whether the partition is assigned.
    pub(super) fn seek(&mut self, key: &TopicPartition, offset: Offset) -> bool {
        let Some(&place) = self.places.get(key) else { return false };
        // A fresh start also drops the watermarks, which could make an end that has moved look reached.
        self.stop(place);
        let partition = &mut self.partitions[place];
        (partition.sought, partition.position, partition.stored, partition.end_told) =
            (offset, None, None, None);
        match offset {
            Offset::Beginning => self.fetch(place, kafka_txn::Start::Beginning),
            Offset::End => self.fetch(place, kafka_txn::Start::End),
            Offset::Offset(offset) => self.fetch(place, kafka_txn::Start::Offset(offset)),
            Offset::Stored | Offset::Invalid | Offset::OffsetTail(_) => {
                self.lookups_made += 1;
                partition.start = Start::Wanted(self.lookups_made);
            }
        }
        true
    }

    fn fetch(&mut self, place: usize, start: kafka_txn::Start) {
        let partition = &mut self.partitions[place];
        partition.start = match self.fetcher.assign(partition.key.clone(), start) {
            Ok(()) => Start::Fetching(self.fetcher.known_position(&partition.key).map(Position::offset)),
            Err(error) => {
                self.events.error(code_of(&error), error);
                Start::Missing
            }
        };
        self.waker.wake_by_ref();
        self.halt_as_needed(place);
    }

    pub(super) fn wanted(&self) -> Vec<Wanted> {
        let wanted = |it: &Partition| match it.start {
            Start::Wanted(number) => Some((it.key.clone(), it.sought, number)),
            _ => None,
        };
        self.places.values().map(|&place| &self.partitions[place]).filter_map(wanted).collect()
    }

    pub(super) fn lookups_made(&self) -> u64 {
        self.lookups_made
    }

    /// Takes the answer to a lookup, unless the partition has been moved or unassigned since.
    pub(super) fn found(&mut self, (key, asked, number): &Wanted, found: Option<Mark>) {
        let current = self.places.get(key).filter(|&&it| self.partitions[it].start == Start::Wanted(*number));
        let Some(&place) = current else { return };
        let start = match (&found, self.reset) {
            (Some(mark), _) => mark.position.into(),
            (None, OutOfRange::Beginning) => kafka_txn::Start::Beginning,
            (None, OutOfRange::End) => kafka_txn::Start::End,
            (None, _) => {
                self.partitions[place].start = Start::Missing;
                return self
                    .events
                    .error(Code::AutoOffsetReset, format_args!("the group has no offset for {key}"));
            }
        };
        if !matches!(asked, Offset::OffsetTail(_)) {
            self.partitions[place].committed = found;
        }
        self.fetch(place, start);
    }

    pub(super) fn set_paused(&mut self, key: &TopicPartition, paused: bool) {
        _ = if paused { self.paused.insert(key.clone()) } else { self.paused.remove(key) };
        self.places.get(key).copied().into_iter().for_each(|place| self.halt_as_needed(place));
    }

    pub(super) fn recall(&mut self, key: &TopicPartition) {
        let Some(&place) = self.places.get(key) else { return };
        self.partitions[place].is_recalled = true;
        self.halt_as_needed(place);
    }

    fn catch_up(&mut self, place: usize) {
        let partition = &mut self.partitions[place];
        partition.catch_up(self.fetcher.known_position(&partition.key), self.stores_offsets);
    }

    fn caught_up(&mut self) -> impl Iterator<Item = &Partition> {
        for (_, partition) in &mut self.partitions {
            partition.catch_up(self.fetcher.known_position(&partition.key), self.stores_offsets);
        }
        self.places.values().map(|&place| &self.partitions[place])
    }

    pub(super) fn positions(&mut self) -> TopicPartitionList {
        let offset = |it: &Partition| it.position.map_or(Offset::Invalid, |it| Offset::Offset(it.offset()));
        TopicPartitionList::of(self.caught_up().map(|partition| (&partition.key, offset(partition))))
    }

    pub(super) fn uncommitted(&mut self) -> Marks {
        self.caught_up().filter_map(|it| Some((it.key.clone(), it.uncommitted()?.clone()))).collect()
    }

    pub(super) fn store(&mut self, key: &TopicPartition, mark: Mark) -> Result<(), Code> {
        let stored = self.partition(key).map(|partition| partition.stored = Some(mark));
        stored.ok_or_else(|| {
            if self.formerly_assigned.contains(key) { Code::State } else { Code::UnknownPartition }
        })
    }

    /// An explicit commit overtakes what was stored before it.
    pub(super) fn overtake(&mut self, key: &TopicPartition, mark: &Mark) {
        self.partition(key)
            .map(|it| it.stored.take_if(|stored| stored.position.offset() < mark.position.offset()));
    }

    pub(super) fn committed(&mut self, key: &TopicPartition, mark: &Mark) {
        self.partition(key).into_iter().for_each(|partition| partition.committed = Some(mark.clone()));
    }
}
