//! The values that the program gets back with each delivery report.
//!
//! They may borrow, so they cannot travel with their records, which tasks of the I/O thread handle.

use std::collections::VecDeque;

use slab::Slab;

/// Where a record's value is.
#[derive(Clone, Copy)]
pub(super) enum Ticket {
    /// The record went straight to this lane. A lane reports in order, so its values need only a queue, which
    /// unlike a table is read and written without cache misses.
    Lane { topic: u32, partition: u32 },
    /// The record went to a backlog, from which it may leave out of turn.
    Slot(u32),
}

pub(super) struct Opaques<T> {
    lanes: Vec<Vec<VecDeque<T>>>,
    slots: Slab<T>,
}

impl<T> Default for Opaques<T> {
    fn default() -> Self {
        Self { lanes: Vec::new(), slots: Slab::new() }
    }
}

impl<T> Opaques<T> {
    /// The only slot that the next [`put`](Self::put) may name.
    #[inline]
    pub(super) fn free_slot(&self) -> Ticket {
        Ticket::Slot(self.slots.vacant_key() as u32)
    }

    #[inline]
    pub(super) fn put(&mut self, ticket: Ticket, value: T) {
        match ticket {
            Ticket::Lane { topic, partition } => {
                grown_to(grown_to(&mut self.lanes, topic), partition).push_back(value);
            }
            Ticket::Slot(_) => _ = self.slots.insert(value),
        }
    }

    #[inline]
    pub(super) fn take(&mut self, ticket: Ticket) -> Option<T> {
        match ticket {
            Ticket::Lane { topic, partition } => {
                self.lanes.get_mut(topic as usize)?.get_mut(partition as usize)?.pop_front()
            }
            Ticket::Slot(slot) => self.slots.try_remove(slot as usize),
        }
    }
}

#[inline]
fn grown_to<T: Default>(items: &mut Vec<T>, index: u32) -> &mut T {
    let index = index as usize;
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
