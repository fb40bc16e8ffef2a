//! Reading partitions ahead of the application, within a memory budget.
//!
//! This file is the application's side: assigning, seeking and taking. [`requests`] decides what to ask
//! the brokers, [`replies`] takes in their answers, [`filter`] drops what they list as aborted, and
//! [`omissions`] what they should have listed.

mod cursor;
pub(crate) mod filter;
pub(crate) mod omissions;
mod replica;
mod replies;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use cursor::{Cursor, Place};

use super::connection::CallId;
use crate::batch::RawBatch;
use crate::config::ConsumerConfig;
use crate::error::{Error, ErrorKind};
use crate::lean::{Inserted, VecMap};
use crate::stats::{ConsumerStats, ReadStats};
use crate::types::{BrokerId, Position, Start, StoredOffset, TopicPartition, Watermarks};

#[derive(Debug)]
pub(crate) struct Fetcher {
    config: ConsumerConfig,
    cursors: BTreeMap<TopicPartition, Cursor>,
    /// Partitions with something to hand out. Each hands out one batch and goes to the back.
    line: VecDeque<TopicPartition>,
    /// At most one per broker, with the bytes reserved for its reply.
    fetches: VecMap<BrokerId, (CallId, usize)>,
    /// Each broker's latest fetch. When memory is short, the one that has waited longest goes first.
    turns: VecMap<BrokerId, CallId>,
    /// For each broker whose latest reply was full, how many partitions filled it.
    filled_by: VecMap<BrokerId, usize>,
    buffered: Arc<AtomicUsize>,
    replies: u64,
    /// When the application last took or changed something, or `None` if that was since the last round.
    active_at: Option<Instant>,
    /// A partition or the budget is full, so taking a batch may allow a fetch.
    backed_up: bool,
    assignment_shrank: bool,
    /// The sum over the partitions that are no longer assigned.
    unassigned: ReadStats,
}

/// A batch that has left the fetcher, whose position is now past it.
#[derive(Debug)]
pub(crate) struct Taken {
    pub(crate) partition: TopicPartition,
    pub(crate) batch: RawBatch,
    /// Records before this were read already.
    pub(crate) from: Position,
    pub(crate) stop: Option<i64>,
}

impl Fetcher {
    pub(crate) fn new(config: ConsumerConfig) -> Self {
        Self {
            config,
            cursors: BTreeMap::new(),
            line: VecDeque::new(),
            fetches: VecMap::new(),
            turns: VecMap::new(),
            filled_by: VecMap::new(),
            buffered: Arc::default(),
            replies: 0,
            active_at: None,
            backed_up: false,
            assignment_shrank: false,
            unassigned: ReadStats::default(),
        }
    }

    pub(crate) fn assign(&mut self, partition: TopicPartition, start: Start) {
        self.unassign(&partition);
        let mut cursor = Cursor::new(start.into());
        cursor.expect(start);
        self.cursors.insert(partition, cursor);
        self.active_at = None;
    }

    pub(crate) fn unassign(&mut self, partition: &TopicPartition) {
        if let Some(ReadStats { records, bytes, .. }) = self.cursors.remove(partition).map(|it| it.stats()) {
            self.unassigned.records += records;
            self.unassigned.bytes += bytes;
            self.line.retain(|other| other != partition);
            self.assignment_shrank = true;
        }
    }

    pub(crate) fn assignment(&self) -> impl Iterator<Item = &TopicPartition> {
        self.cursors.keys()
    }

    pub(crate) fn seek(&mut self, partition: &TopicPartition, start: Start) -> Result<(), Error> {
        self.change(partition, |cursor| {
            cursor.move_to(start.into());
            cursor.guard.forget_what_lies_ahead();
            cursor.retry.succeeded();
            cursor.expect(start);
            cursor.resting = false;
        })
    }

    /// Takes back a batch, or its end, that did not reach the application. After a `failure` to read it,
    /// the next attempt waits.
    pub(crate) fn unread(&mut self, partition: &TopicPartition, from: Position, failure: bool) {
        let _ = self.change(partition, |cursor| {
            cursor.move_to(Place::at(from));
            (cursor.topic_id, cursor.resting) = (cursor.taken_from, failure);
        });
    }

    /// Pausing frees what was prefetched, which would otherwise pin the budget.
    pub(crate) fn set_paused(&mut self, partition: &TopicPartition, paused: bool) -> Result<(), Error> {
        self.change(partition, |cursor| {
            cursor.paused = paused;
            if paused {
                cursor.discard_prefetched();
            }
        })
    }

    pub(crate) fn set_stop(&mut self, partition: &TopicPartition, stop: Option<i64>) -> Result<(), Error> {
        self.change(partition, |cursor| cursor.stop = stop)
    }

    fn change(&mut self, partition: &TopicPartition, change: impl FnOnce(&mut Cursor)) -> Result<(), Error> {
        let cursor = self.cursors.get_mut(partition).ok_or_else(|| not_assigned(partition))?;
        change(cursor);
        line_up(&mut self.line, partition, cursor);
        self.active_at = None;
        Ok(())
    }

    /// `None` while the start is being looked up. If that fails, so does this.
    pub(crate) fn position(&mut self, partition: &TopicPartition) -> Result<Option<Position>, Error> {
        let cursor = self.cursors.get_mut(partition).ok_or_else(|| not_assigned(partition))?;
        match cursor.position() {
            None => cursor.take_error().map_or(Ok(None), Err),
            known => Ok(known),
        }
    }

    pub(crate) fn known_positions(&self) -> impl Iterator<Item = (&TopicPartition, Position)> {
        self.cursors.iter().filter_map(|(partition, cursor)| Some((partition, cursor.position()?)))
    }

    pub(crate) fn known_position(&self, partition: &TopicPartition) -> Option<Position> {
        self.cursors.get(partition)?.position()
    }

    /// `begun` is the position in the batch that was taken last, if part of that is unread.
    pub(crate) fn stored_offset(
        &self,
        partition: &TopicPartition,
        begun: Option<Position>,
    ) -> Option<StoredOffset> {
        let cursor = self.cursors.get(partition)?;
        let topic_id = if begun.is_some() { cursor.taken_from } else { cursor.topic_id };
        Some(StoredOffset::new(begun.or(cursor.position())?, topic_id.map(Into::into)))
    }

    pub(crate) fn watermarks(&self, partition: &TopicPartition) -> Option<Watermarks> {
        self.cursors.get(partition)?.watermarks
    }

    /// The brokers and the lag are left to the caller.
    pub(crate) fn stats(&self) -> ConsumerStats {
        let partitions: BTreeMap<_, _> =
            self.cursors.iter().map(|(partition, cursor)| (partition.clone(), cursor.stats())).inserted();
        let all = || partitions.values().chain([&self.unassigned]);
        ConsumerStats {
            records: all().map(|it| it.records).sum(),
            bytes: all().map(|it| it.bytes).sum(),
            buffered_bytes: self.buffered.load(Ordering::Relaxed),
            brokers: BTreeMap::new(),
            partitions,
        }
    }

    /// Whether there are partitions, and each has reached its stop.
    pub(crate) fn is_finished(&self) -> bool {
        !self.cursors.is_empty() && self.cursors.values().all(Cursor::is_finished)
    }

    /// Whether taking a batch may let the fetcher do something.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.backed_up
    }

    /// Whether there is something to take, or an error for [`Self::position`], which a pause does not hide.
    pub(crate) fn has_something(&self) -> bool {
        !self.line.is_empty() || self.cursors.values().any(|it| it.error.is_some() && it.position().is_none())
    }

    /// The partitions that are not `wanted` keep their place in line.
    pub(crate) fn take(&mut self, wanted: impl Fn(&TopicPartition) -> bool) -> Option<Result<Taken, Error>> {
        loop {
            let next = self.line.iter().position(&wanted)?;
            let partition = self.line.remove(next)?;
            let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
            cursor.in_line = false;
            let Some(taken) = cursor.has_something().then(|| cursor.take()).flatten() else { continue };
            line_up(&mut self.line, &partition, cursor);
            self.active_at = None;
            let taken = taken.map_err(|error| error.about(&partition));
            return Some(taken.map(|(batch, from)| Taken { partition, batch, from, stop: cursor.stop }));
        }
    }
}

fn line_up(line: &mut VecDeque<TopicPartition>, partition: &TopicPartition, cursor: &mut Cursor) {
    if cursor.is_finished() && cursor.queued_bytes() > 0 {
        cursor.discard_prefetched();
    }
    if !cursor.in_line && cursor.has_something() {
        cursor.in_line = true;
        line.push_back(partition.clone());
    }
}

fn not_assigned(partition: &TopicPartition) -> Error {
    Error::new(ErrorKind::InvalidState, format_args!("{partition} is not assigned to this consumer"))
}
