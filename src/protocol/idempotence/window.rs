//! One partition's batches, from the first record to the last reply.
//!
//! A broker accepts an identity's batches only in sequence, and answers a repeat of one of the last five
//! with its first answer. Everything here follows from that:
//!
//! 1. A retry carries the same stamp, so it cannot be written twice.
//! 2. A new stamp defeats that protection, so only a batch that is certainly absent ever gets one.
//! 3. The sequences of a batch that was given up are never used again, or other records would be taken
//!    for its duplicate. The partition goes on under a new epoch.
//! 4. A broker that knows nothing of the identity accepts *any* first sequence. So batches go one at a
//!    time until the leader has accepted one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::pending::{BatchId, Body, Presence, Resolved, Stamped, Standing, Ticket, Unstamped};
use super::{Event, Incident, Outside};
use crate::batch::{PackedBatch, Stamp};
use crate::error::{DeliveryError, Error, ErrorKind};
use crate::protocol::routing::Route;
use crate::protocol::{Retry, Tick};
use crate::types::{BrokerId, ProducerIdentity, Sequence, TopicId, TopicPartition};
use crate::wire::ProduceBatch;

/// Brokers forget an idle producer after a time of their choosing, so rule 4 applies after any pause.
const TRUST_LASTS: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Window {
    pub(super) partition: TopicPartition,
    pub(super) transactional: bool,
    /// In order of sequence, and all older than the unstamped ones.
    pub(super) stamped: VecDeque<Stamped>,
    unstamped: VecDeque<Unstamped>,
    /// The stamp of the next batch.
    next: Option<Stamp>,
    /// Where the next new identity starts. It is 0, except for a test's first identity.
    first_sequence: Sequence,
    /// The identity of `next` must not stamp anything more here (rule 3).
    pub(super) spent: bool,
    /// Counts attempts at batches that have expired since, too.
    pub(super) in_flight: usize,
    attempts: u64,
    leader: Option<BrokerId>,
    topic_id: Option<TopicId>,
    /// When the leader last accepted our oldest batch, unless anything went wrong since (rule 4).
    pub(super) trusted_at: Option<Instant>,
    /// The offset after our last acknowledged record.
    pub(super) acknowledged_end: Option<i64>,
    /// Whether the topic was last seen to stamp records with the broker's time.
    pub(super) uses_append_time: bool,
    pub(super) retry: Retry,
    /// When the oldest batch was opened, unless anything has happened since the last sweep that needs another.
    pub(super) calm_since: Option<Instant>,
}

/// What a window would send next.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub(super) batch: BatchId,
    pub(super) opened: Instant,
    /// Still taking records, and so worth waiting for.
    pub(super) is_open: bool,
    pub(super) is_retry: bool,
}

impl Window {
    pub(super) fn new(partition: TopicPartition, transactional: bool, first_sequence: Sequence) -> Self {
        Self {
            partition,
            transactional,
            stamped: VecDeque::new(),
            unstamped: VecDeque::new(),
            next: None,
            first_sequence,
            spent: false,
            in_flight: 0,
            attempts: 0,
            leader: None,
            topic_id: None,
            trusted_at: None,
            acknowledged_end: None,
            uses_append_time: false,
            retry: Retry::default(),
            calm_since: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0 && !self.has_batches()
    }

    pub(super) fn has_batches(&self) -> bool {
        !self.stamped.is_empty() || !self.unstamped.is_empty()
    }

    pub(super) fn opened(&mut self, batch: BatchId, now: Instant) {
        let ticket = Ticket { batch, first_record: 0, opened: now, doom: None };
        self.unstamped.push_back(Unstamped { ticket, body: Body::Open });
    }

    pub(super) fn closed(&mut self, batch: BatchId, packed: Option<PackedBatch>) {
        if let Some(waiting) = self.unstamped.iter_mut().rev().find(|it| it.ticket.batch == batch) {
            waiting.body = packed.map_or(Body::Closing, Body::Packed);
            self.calm_since.take_if(|_| waiting.ticket.doom.is_some());
        }
    }

    /// Gives up on all batches. Those in flight may still succeed. Returns whether that is news to any.
    pub(super) fn doom(&mut self, cause: &Error) -> bool {
        self.calm_since = None;
        let tickets = self
            .stamped
            .iter_mut()
            .map(|it| &mut it.ticket)
            .chain(self.unstamped.iter_mut().map(|it| &mut it.ticket));
        tickets.filter(|ticket| ticket.doom.is_none()).map(|ticket| ticket.doom = Some(cause.clone())).count()
            > 0
    }

    /// Fails the batches that are doomed or older than `timeout`. The oldest are always first in line.
    pub(super) fn sweep(&mut self, tick: &mut Tick, timeout: Duration, slot: usize, out: &mut Outside<'_>) {
        if self.calm_since.is_some_and(|opened| !tick.reached(opened + timeout)) {
            return;
        }
        let overdue = |window: &Self, out: &Outside<'_>| {
            let what = format_args!("{} did not acknowledge the record within {timeout:?}", window.partition);
            Error::timed_out(what, window.retry.last_error().or(out.authority.last_error()))
        };
        let mut index = 0;
        while let Some(stamped) = self.stamped.get(index) {
            match stamped.ticket.doom.clone().filter(|_| stamped.attempt.is_none()) {
                Some(cause) => self.give_up(index, cause, out),
                None if tick.reached(stamped.ticket.opened + timeout) => {
                    self.give_up(index, overdue(self, out), out)
                }
                None => index += 1,
            }
        }
        while let Some(Unstamped { ticket, body }) = self.unstamped.front() {
            if ticket.doom.is_none() && !tick.reached(ticket.opened + timeout) {
                break;
            }
            match body {
                Body::Open => self.closed(ticket.batch, (out.seal)(slot, ticket.batch)),
                Body::Closing => break,
                Body::Packed(packed) => {
                    let cause = ticket.doom.clone().unwrap_or_else(|| overdue(self, out));
                    out.resolve(ticket.resolve(packed, Err(DeliveryError::NotWritten(cause))));
                    self.unstamped.pop_front();
                }
            }
        }
        if self.in_flight == 0 && !self.stamped.iter().any(Stamped::is_worth_resending) {
            self.start_afresh(out);
        }
        let oldest =
            self.stamped.front().map(|it| &it.ticket).or(self.unstamped.front().map(|it| &it.ticket));
        self.calm_since = oldest.map(|ticket| ticket.opened);
    }

    /// Removes a stamped batch that will not be sent again, which leaves a hole in the sequence.
    pub(super) fn give_up(&mut self, index: usize, cause: Error, out: &mut Outside<'_>) {
        let Some(stamped) = self.stamped.remove(index) else { return };
        let resolved = stamped.give_up(cause);
        if resolved.result.is_err() {
            self.open_hole(index, stamped.stamp.identity, out);
        }
        out.resolve(resolved);
    }

    pub(super) fn open_hole(&mut self, before: usize, identity: ProducerIdentity, out: &mut Outside<'_>) {
        self.stamped.range_mut(before..).for_each(|it| it.standing = it.standing.max(Standing::BehindHole));
        (self.spent, self.trusted_at, self.calm_since) = (true, None, None);
        out.authority.note(Incident::Gap(identity));
    }

    /// No stamped batch can be settled by sending it again. Those that are certainly absent queue for a
    /// new stamp, and the rest stay unknown for good (rule 2). A transaction aborts instead.
    fn start_afresh(&mut self, out: &mut Outside<'_>) {
        while let Some(stamped) = self.stamped.pop_back() {
            self.open_hole(0, stamped.stamp.identity, out);
            if stamped.presence == Presence::Absent && !self.transactional {
                self.unstamped
                    .push_front(Unstamped { ticket: stamped.ticket, body: Body::Packed(stamped.batch) });
            } else {
                let why = format_args!(
                    "an attempt to write to {} went unanswered, and the broker no longer knows whether it arrived",
                    self.partition
                );
                out.resolve(stamped.give_up(Error::new(ErrorKind::Network, why)));
            }
        }
    }

    /// Returns whether the topic is no longer the one that we wrote to.
    pub(super) fn check_topic(&mut self, topic_id: Option<TopicId>, out: &mut Outside<'_>) -> bool {
        let Some(topic_id) = topic_id else { return false };
        if self.topic_id.replace(topic_id).is_none_or(|known| known == topic_id) {
            return false;
        }
        tracing::warn!(partition = %self.partition, "the topic was deleted and created again");
        out.authority.note(Incident::Recreated(&self.partition));
        self.stamped.iter_mut().for_each(|it| it.presence = it.presence.min(Presence::Possible));
        (self.trusted_at, self.acknowledged_end, self.calm_since) = (None, None, None);
        // A transactional producer changes its epoch only by ending a transaction.
        if let Some(next) = self.next.filter(|_| !self.transactional) {
            self.open_hole(0, next.identity, out);
        }
        true
    }

    /// What could go to `leader` now under `identity`, with at most `limit` batches in flight.
    pub(super) fn offer(
        &self,
        now: Instant,
        leader: BrokerId,
        identity: ProducerIdentity,
        limit: usize,
    ) -> Option<Offer> {
        let trusted =
            self.leader == Some(leader) && self.trusted_at.is_some_and(|time| now < time + TRUST_LASTS);
        if self.in_flight >= if trusted { limit } else { 1 } {
            return None;
        }
        let offer = |ticket: &Ticket, is_open| Offer {
            batch: ticket.batch,
            opened: ticket.opened,
            is_open,
            is_retry: false,
        };
        if let Some(index) = self.next_to_resend() {
            return Some(Offer { is_retry: true, ..offer(&self.stamped[index].ticket, false) });
        }
        // Identities change only between batches: a broker refuses the old one once it has seen the new.
        let continues = self.next.is_some_and(|next| next.identity == identity);
        let must_wait = if continues { self.spent } else { self.in_flight > 0 || !self.stamped.is_empty() };
        if must_wait {
            return None;
        }
        let Unstamped { ticket, body } = self.unstamped.front()?;
        (ticket.doom.is_none() && !matches!(body, Body::Closing))
            .then(|| offer(ticket, matches!(body, Body::Open)))
    }

    fn next_to_resend(&self) -> Option<usize> {
        self.stamped.iter().position(|it| it.attempt.is_none() && it.is_worth_resending())
    }

    /// Puts the batch that was offered in flight, unless it is not packed yet. It comes with its record count.
    pub(super) fn send(
        &mut self,
        now: Instant,
        slot: usize,
        route: Route,
        identity: ProducerIdentity,
    ) -> Option<(ProduceBatch, u32)> {
        let index = self.next_to_resend().or_else(|| self.stamp_next(identity))?;
        let paused = self.trusted_at.is_some_and(|time| now >= time + TRUST_LASTS);
        if self.leader.replace(route.broker) != Some(route.broker) || paused {
            self.trusted_at = None;
        }
        self.in_flight += 1;
        self.attempts += 1;
        let stamped = &mut self.stamped[index];
        stamped.attempt = Some(self.attempts);
        let batch = ProduceBatch {
            partition: self.partition.clone(),
            topic_id: route.topic_id,
            header: stamped.header,
            body: stamped.batch.body().clone(),
            tag: (slot, self.attempts),
        };
        Some((batch, stamped.batch.count()))
    }

    fn stamp_next(&mut self, identity: ProducerIdentity) -> Option<usize> {
        let Body::Packed(packed) = &self.unstamped.front()?.body else { return None };
        let packed = packed.clone();
        let ticket = self.unstamped.pop_front()?.ticket;
        let stamp = self.next.filter(|next| next.identity == identity).unwrap_or_else(|| {
            (self.spent, self.trusted_at) = (false, None);
            Stamp { identity, sequence: std::mem::take(&mut self.first_sequence) }
        });
        self.next = Some(Stamp { identity, sequence: stamp.sequence.after(packed.count()) });
        self.stamped.push_back(Stamped::new(ticket, packed, stamp, self.transactional));
        Some(self.stamped.len() - 1)
    }
}

impl Outside<'_> {
    pub(super) fn resolve(&mut self, resolved: Resolved) {
        if let Err(failure) = &resolved.result {
            self.authority.note(Incident::Failed(failure.cause()));
        }
        self.events.push_back(Event::Resolved(resolved));
    }
}
