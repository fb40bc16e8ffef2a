//! One assigned partition: how far the program has come, and what it has stored.

use std::collections::VecDeque;

use kafka_txn::{Batch, Position, TopicPartition, Watermarks};

use crate::consumer::commits::Mark;
use crate::topic_partition_list::Offset;

/// What waits in a queue, with its partition's place in the reader.
pub(super) enum Item {
    Records(usize, Batch),
    End(usize),
}

impl Item {
    pub(super) fn place(&self) -> usize {
        let (Self::Records(place, _) | Self::End(place)) = self;
        *place
    }
}

/// How reading begins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// The offset must be looked up first. Only the lookup with this number counts.
    Wanted(u64),
    /// There is no offset, and `auto.offset.reset` is `error`.
    Missing,
    /// The fetcher has the partition, and the offset at which it began once that is known.
    Fetching(Option<i64>),
}

pub(super) struct Partition {
    pub(super) key: TopicPartition,
    pub(super) assigned_at: Offset,
    /// That, or where it was last sought to.
    pub(super) sought: Offset,
    pub(super) start: Start,
    /// `None` until it has advanced.
    pub(super) position: Option<Position>,
    pub(super) stored: Option<Mark>,
    pub(super) committed: Option<Mark>,
    /// The group wants it back, so it delivers nothing more.
    pub(super) is_recalled: bool,
    pub(super) is_halted: bool,
    /// Its items, while it is halted.
    pub(super) held: VecDeque<Item>,
    /// How many items it has, in a queue or held.
    pub(super) items: usize,
    pub(super) end_told: Option<i64>,
    pub(super) watermarks: Option<Watermarks>,
}

impl Partition {
    pub(super) fn new(key: TopicPartition, assigned_at: Offset) -> Self {
        Self {
            key,
            assigned_at,
            sought: assigned_at,
            start: Start::Missing,
            position: None,
            stored: None,
            committed: None,
            is_recalled: false,
            is_halted: false,
            held: VecDeque::new(),
            items: 0,
            end_told: None,
            watermarks: None,
        }
    }

    #[inline]
    pub(super) fn advance(&mut self, position: Position, stores: bool) {
        self.position = Some(position);
        if stores {
            self.stored = Some(Mark { position, metadata: None });
        }
    }

    /// Follows the fetcher over markers and aborted records. With records still queued, that would skip them.
    pub(super) fn catch_up(&mut self, fetched_to: Option<Position>, stores: bool) {
        let (Start::Fetching(origin), Some(fetched_to), 0) = (&mut self.start, fetched_to, self.items) else {
            return;
        };
        let reached = self.position.map_or(*origin.get_or_insert(fetched_to.offset()), Position::offset);
        if reached != fetched_to.offset() {
            self.advance(fetched_to, stores);
        }
    }

    /// The stored offset, if it is past the committed one. Only an explicit commit moves that back.
    pub(super) fn uncommitted(&self) -> Option<&Mark> {
        self.stored.as_ref().filter(|stored| self.committed.as_ref().is_none_or(|it| stored.adds_to(it)))
    }
}
