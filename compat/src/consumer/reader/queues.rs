//! The main queue and the partitions' own.
//!
//! A queue takes a batch from the fetcher only when it is empty, so whatever is fetched ahead stays compressed and
//! within the fetcher's budget. It takes the next as soon as it runs out, so it is empty only if nothing has come.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};

use kafka_txn::{ErrorKind, OwnedRecord, TopicPartition};

use super::partition::{Item, Start};
use super::{Code, Reader};
use crate::bell::Bell;
use crate::error::{KafkaError, code_of};

pub(super) struct Queue {
    pub(super) items: VecDeque<Item>,
    bell: Arc<Bell>,
    /// Whether it has finished an item, or been empty, since it was last checked for a stall.
    has_moved: bool,
    /// Its partitions are not fetched until it is empty again.
    is_stalled: bool,
    /// It is being refilled by the poll that emptied it, so to the program it has not been empty.
    is_being_refilled: bool,
}

impl Queue {
    pub(super) fn new(bell: Arc<Bell>) -> Self {
        Self { items: VecDeque::new(), bell, has_moved: true, is_stalled: false, is_being_refilled: false }
    }

    fn push(&mut self, item: Item) {
        if self.items.is_empty() {
            if self.is_being_refilled { self.bell.ring() } else { self.bell.announce() }
        }
        self.items.push_back(item);
    }
}

impl Reader {
    fn queue_of(&mut self, place: usize) -> &mut Queue {
        self.split.get_mut(&self.partitions[place].key).unwrap_or(&mut self.main)
    }

    /// Takes a partition's items out of its queue.
    pub(super) fn withdraw(&mut self, place: usize) -> VecDeque<Item> {
        let queue = &mut self.queue_of(place).items;
        let withdrawn;
        (withdrawn, *queue) = std::mem::take(queue).into_iter().partition(|item| item.place() == place);
        withdrawn
    }

    /// Gives a partition a queue of its own, and returns its bell.
    pub(in crate::consumer) fn split(&mut self, key: &TopicPartition) -> Arc<Bell> {
        if !self.split.contains_key(key) {
            let items = self.places.get(key).copied().map(|place| self.withdraw(place)).unwrap_or_default();
            self.split.insert(key.clone(), Queue { items, ..Queue::new(Arc::default()) });
            self.places.get(key).copied().into_iter().for_each(|place| self.halt_as_needed(place));
        }
        self.split[key].bell.clone()
    }

    /// The records of a queue that was dropped never turn up in the main one, until the next assignment.
    pub(super) fn forget_abandoned_queue(&mut self, key: &TopicPartition) {
        if self.split.get(key).is_some_and(|queue| Arc::strong_count(&queue.bell) == 1) {
            self.split.remove(key);
        }
    }

    pub(in crate::consumer) fn ring_all(&self) {
        self.split.values().chain([&self.main]).for_each(|queue| queue.bell.ring());
    }

    pub(super) fn halt_as_needed(&mut self, place: usize) {
        let partition = &mut self.partitions[place];
        partition.is_halted = partition.is_recalled || self.paused.contains(&partition.key);
        if partition.is_halted {
            // The fetcher lacks a partition whose start is being looked up, and this runs again when it gets it.
            let _ = self.fetcher.pause(&partition.key);
            let withdrawn = self.withdraw(place);
            self.partitions[place].held.extend(withdrawn);
        } else {
            let _ = self.fetcher.resume(&partition.key);
            std::mem::take(&mut partition.held).into_iter().for_each(|item| self.queue_of(place).push(item));
        }
        self.waker.wake_by_ref();
    }

    /// The next record, or end of a partition, from a partition's queue or from the main one.
    #[inline]
    pub(in crate::consumer) fn pop(
        &mut self,
        source: Option<&TopicPartition>,
    ) -> Option<Result<OwnedRecord, KafkaError>> {
        let queue = source.map_or(Some(&mut self.main), |key| self.split.get_mut(key))?;
        let (place, popped) = match queue.items.front_mut()? {
            Item::Records(place, batch) => {
                let (partition, record) = (&mut self.partitions[*place], batch.pop_front()?);
                partition.advance(record.get().next_position(), self.stores_offsets);
                if !batch.is_empty() {
                    return Some(Ok(record));
                }
                (*place, Ok(record))
            }
            Item::End(place) => {
                (*place, Err(KafkaError::PartitionEOF(self.partitions[*place].key.partition())))
            }
        };
        queue.items.pop_front();
        (queue.has_moved, queue.is_being_refilled) = (true, true);
        self.partitions[place].items -= 1;
        self.fill();
        self.look_at(place);
        self.queue_of(place).is_being_refilled = false;
        Some(popped)
    }

    /// What is fetched for a queue that nobody reads would keep the other queues from their share of the memory.
    /// Pausing the fetcher frees it.
    pub(in crate::consumer) fn stall_unread_queues(&mut self) {
        let is_short = !self.split.is_empty() && self.fetcher.stats().buffered_bytes > self.buffer_bytes / 4;
        for queue in self.split.values_mut().chain([&mut self.main]) {
            let has_moved = std::mem::replace(&mut queue.has_moved, queue.items.is_empty());
            queue.is_stalled |= is_short && !has_moved && !queue.items.is_empty();
            self.has_stalled |= queue.is_stalled;
        }
        for (_, partition) in self.partitions.iter().filter(|_| self.has_stalled) {
            if self.split.get(&partition.key).unwrap_or(&self.main).is_stalled {
                let _ = self.fetcher.pause(&partition.key);
            }
        }
    }

    fn revive_read_queues(&mut self) {
        let is_revived = |queue: &Queue| queue.is_stalled && queue.items.is_empty();
        if self.split.values().chain([&self.main]).any(is_revived) {
            for (_, partition) in self.partitions.iter().filter(|(_, it)| !it.is_halted) {
                if is_revived(self.split.get(&partition.key).unwrap_or(&self.main)) {
                    let _ = self.fetcher.resume(&partition.key);
                }
            }
        }
        self.has_stalled = false;
        for queue in self.split.values_mut().chain([&mut self.main]) {
            queue.is_stalled &= !queue.items.is_empty();
            self.has_stalled |= queue.is_stalled;
        }
    }

    /// Gives each empty queue a batch, if the fetcher has one.
    fn fill(&mut self) {
        if self.has_stalled {
            self.revive_read_queues();
        }
        loop {
            let has_room = |key: &TopicPartition| self.split.get(key).unwrap_or(&self.main).items.is_empty();
            match self.fetcher.poll_recv(&mut Context::from_waker(&self.waker), has_room) {
                Poll::Ready(Ok(Some(batch))) => {
                    let Some(&place) = self.places.get(batch.partition()) else { continue };
                    self.partitions[place].items += 1;
                    self.queue_of(place).push(Item::Records(place, batch));
                }
                Poll::Ready(Err(error)) => match error.kind() {
                    // Nothing is assigned, or the client is being dropped.
                    ErrorKind::InvalidState | ErrorKind::Closed => return,
                    ErrorKind::OffsetOutOfRange => self.events.error(Code::AutoOffsetReset, error),
                    _ => self.events.error(code_of(&error), error),
                },
                Poll::Ready(Ok(_)) | Poll::Pending => return,
            }
        }
    }

    /// What the background task does whenever the fetcher has news.
    pub(in crate::consumer) fn survey(&mut self) {
        let is_due =
            |(place, it): (_, &super::Partition)| (it.start == Start::Fetching(None)).then_some(place);
        let unplaced: Vec<_> = self.partitions.iter().filter_map(is_due).collect();
        unplaced.into_iter().for_each(|place| self.catch_up(place));
        self.fill();
        if self.tells_ends {
            let idle: Vec<_> =
                self.partitions.iter().filter(|(_, it)| it.items == 0).map(|(place, _)| place).collect();
            idle.into_iter().for_each(|place| self.look_at(place));
        }
    }

    /// Queues the end of a partition that has nothing queued, once for each offset.
    fn look_at(&mut self, place: usize) {
        let partition = &mut self.partitions[place];
        if !self.tells_ends || partition.items > 0 || partition.is_halted {
            return;
        }
        // The end is read second, so that a fetch in between cannot make it look reached.
        let position = self.fetcher.known_position(&partition.key);
        let end = self.fetcher.watermarks(&partition.key).map(|marks| marks.end(self.isolation));
        let Some((reached, _)) = position.zip(end).filter(|(position, end)| position.offset() >= *end) else {
            return;
        };
        if partition.end_told.replace(reached.offset()) != Some(reached.offset()) {
            partition.catch_up(position, self.stores_offsets);
            partition.items += 1;
            self.queue_of(place).push(Item::End(place));
        }
    }
}
