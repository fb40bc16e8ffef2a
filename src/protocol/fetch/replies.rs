//! Taking in the brokers' answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Fetcher;
use super::cursor::{Charge, Cursor, Place};
use super::omissions::Outcomes;
use crate::batch::RawBatch;
use crate::config::{ConsumerConfig, OutOfRange};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify;
use crate::protocol::connection::CallId;
use crate::protocol::routing::Router;
use crate::types::{BrokerId, Isolation, Position, TopicPartition};
use crate::wire::{Exchange, Failure, Fetch, FetchReply, Fetched, FoundPosition, Question};

/// Retention may outrun a reset now and then. This many in a row mean that resetting does not help.
const MOST_RESETS: u32 = 8;

/// What a partition was owed of a Fetch reply, whose size limits all partitions share.
#[derive(Clone, Copy, PartialEq)]
enum Owed {
    /// It has the first bytes of the reply, which no limit may cut short.
    WholeBatch,
    /// The reply is empty, so no limit kept back what the partition has.
    WhatThereIs,
    Nothing,
}

/// What went wrong with a Fetch as a whole.
enum Trouble {
    Refused(ErrorCode),
    Unanswered(Error),
}

/// One partition's cursor, while an answer that it was waiting for is applied to it.
struct Answered<'a> {
    now: Instant,
    partition: &'a TopicPartition,
    cursor: &'a mut Cursor,
    config: &'a ConsumerConfig,
    router: &'a mut Router,
}

impl Fetcher {
    pub(crate) fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        match exchange {
            Exchange::Fetch(asked, result) => self.handle_fetch(now, id, &asked, result, router),
            Exchange::ListOffsets(asked, result) => {
                self.handle_lookup(now, id, &asked.partitions, &result, router, |it, _, found| {
                    it.start_found(found)
                });
            }
            Exchange::OffsetForLeaderEpoch(asked, result) => {
                self.handle_lookup(now, id, &asked.partitions, &result, router, |it, epoch, end| {
                    it.epoch_end_found(epoch, end)
                });
            }
            _ => {}
        }
    }

    fn answered<'a>(
        &'a mut self,
        now: Instant,
        id: CallId,
        partition: &'a TopicPartition,
        router: &'a mut Router,
    ) -> Option<Answered<'a>> {
        let cursor = self.cursors.get_mut(partition).filter(|cursor| cursor.awaiting == Some(id))?;
        cursor.awaiting = None;
        Some(Answered { now, partition, cursor, config: &self.config, router })
    }

    fn handle_lookup<T>(
        &mut self,
        now: Instant,
        id: CallId,
        questions: &[Question<T>],
        result: &Result<Vec<FoundPosition>, Failure>,
        router: &mut Router,
        apply: impl Fn(&mut Answered<'_>, i32, Option<Position>),
    ) {
        for (index, question) in questions.iter().enumerate() {
            let Some(mut answered) = self.answered(now, id, &question.partition, router) else { continue };
            match result.as_ref().map(|answers| answers[index]) {
                Ok(Ok(found)) => {
                    answered.cursor.retry.succeeded();
                    apply(&mut answered, question.leader_epoch, found);
                }
                Ok(Err(code)) => answered.refused(code),
                Err(failure) => answered.retry(failure.error().clone()),
            }
        }
    }

    fn handle_fetch(
        &mut self,
        now: Instant,
        id: CallId,
        asked: &Fetch,
        result: Result<FetchReply, Failure>,
        router: &mut Router,
    ) {
        let asked_broker = self.fetches.iter().find(|(_, (call, _))| *call == id).map(|(broker, _)| *broker);
        self.fetches.retain(|_, (call, _)| *call != id);
        self.replies += 1;
        let (trouble, partitions) = match result {
            Ok(FetchReply { error: ErrorCode::NONE, partitions }) => (None, partitions),
            Ok(FetchReply { error, .. }) => (Some(Trouble::Refused(error)), Vec::new()),
            Err(failure) => (Some(Trouble::Unanswered(failure.into())), Vec::new()),
        };
        let bytes = partitions.iter().flatten().map(|fetched| fetched.records.len()).sum();
        if let Some(broker) = asked_broker.filter(|_| bytes >= asked.max_bytes.div_ceil(2)) {
            let fed = partitions.iter().flatten().filter(|fetched| !fetched.records.is_empty());
            self.filled_by.insert(broker, fed.count());
        }
        let (charge, fed_at) = (Charge::new(bytes, &self.buffered), self.replies);
        let mut owes_whole_batch = true;
        let mut partitions = partitions.into_iter();
        for wanted in &asked.partitions {
            let fetched = partitions.next().flatten();
            let has_bytes = fetched.as_ref().is_some_and(|it| !it.records.is_empty());
            let owed = match has_bytes && std::mem::take(&mut owes_whole_batch) {
                true => Owed::WholeBatch,
                false if bytes == 0 => Owed::WhatThereIs,
                false => Owed::Nothing,
            };
            let Some(mut answered) = self.answered(now, id, &wanted.partition, router) else { continue };
            match (&trouble, fetched) {
                (_, fetched) if answered.cursor.replica.asked_follower => {
                    let fetched = match &trouble {
                        Some(Trouble::Unanswered(error)) => Err(error.clone()),
                        Some(Trouble::Refused(code)) => Err(Error::refused(*code, "the follower refused")),
                        None => fetched.ok_or_else(|| answered.omission()),
                    };
                    answered.fetched_from_follower(fetched, owed, fed_at, &charge);
                }
                (
                    None,
                    Some(Fetched {
                        error: ErrorCode::NONE,
                        preferred: Some(broker),
                        records,
                        watermarks,
                        ..
                    }),
                ) if records.is_empty() && Some(broker) != asked_broker => {
                    answered.cursor.watermarks = Some(watermarks);
                    answered.redirected(broker, wanted.leader_epoch);
                }
                (Some(Trouble::Unanswered(error)), _) => answered.retry(error.clone()),
                (Some(Trouble::Refused(code)), _) => answered.refused(*code),
                (None, Some(fetched)) => answered.fetched(fetched, owed, fed_at, &charge),
                (None, None) => answered.left_out(),
            }
        }
    }
}

impl Answered<'_> {
    fn retry(&mut self, error: Error) {
        tracing::debug!(partition = %self.partition, %error, "reading will be retried");
        self.router.refresh_topic(self.now, &self.partition.topic);
        self.cursor.retry.failed(self.now, error, &mut self.router.pacing);
    }

    fn refused(&mut self, code: ErrorCode) {
        let error = self.router.topology.refusal(code, "reading", self.partition);
        match classify::is_leader_trouble(code) || error.is_retriable() {
            true => self.retry(error),
            false => self.cursor.error = Some(error),
        }
    }

    /// A throttled reply is empty. Backing off keeps any other such reply from becoming a busy loop.
    fn left_out(&mut self) {
        self.cursor.retry.failed(self.now, self.omission(), &mut self.router.pacing);
    }

    fn omission(&self) -> Error {
        let why = format_args!("the reply to Fetch leaves out the records of {}", self.partition);
        Error::new(ErrorKind::Unavailable, why)
    }

    /// This is no progress, so it does not clear earlier failures.
    fn redirected(&mut self, broker: BrokerId, leader_epoch: i32) {
        tracing::debug!(partition = %self.partition, broker, "reading from a follower");
        // A broker's selector may go by something other than the rack.
        if self.cursor.replica.avoids_followers(self.now) {
            let why =
                format_args!("the leader of {} insists on broker {broker}, which failed", self.partition);
            self.retry(Error::new(ErrorKind::Unavailable, why));
        }
        self.cursor.replica.prefer(self.now, broker, leader_epoch);
    }

    fn fetched_from_follower(
        &mut self,
        fetched: Result<Fetched, Error>,
        owed: Owed,
        fed_at: u64,
        charge: &Arc<Charge>,
    ) {
        let had_records = fetched.as_ref().is_ok_and(|it| !it.records.is_empty());
        let trouble = match fetched {
            Err(error) => Some(error),
            Ok(Fetched { error, .. }) if error != ErrorCode::NONE => {
                Some(Error::refused(error, "the follower refused"))
            }
            Ok(fetched) => {
                self.fetched(fetched, owed, fed_at, charge);
                self.cursor.error.take().or_else(|| self.cursor.retry.last_error().cloned())
            }
        };
        match trouble {
            Some(error) => leave_follower(self.now, self.partition, self.cursor, &error, self.router),
            None => self.cursor.replica.served(self.now, had_records, self.router.settings.metadata_max_age),
        }
    }

    fn fetched(&mut self, fetched: Fetched, owed: Owed, fed_at: u64, charge: &Arc<Charge>) {
        let Fetched { error, watermarks, aborted, records, leader, .. } = fetched;
        let before = self.cursor.fetch_offset();
        let is_behind = before.is_some_and(|next| next < watermarks.end(self.config.isolation));
        match error {
            ErrorCode::NONE if is_behind && owed == Owed::WhatThereIs => self.left_out(),
            ErrorCode::NONE => self.cursor.retry.succeeded(),
            ErrorCode::OFFSET_OUT_OF_RANGE => return self.out_of_range(),
            code if self.router.topology.learn_leader(self.partition, leader) => {
                return self.cursor.retry.failed_for(
                    self.now,
                    Error::refused(code, self.partition),
                    Duration::ZERO,
                );
            }
            code => return self.refused(code),
        }
        (self.cursor.watermarks, self.cursor.resets) = (Some(watermarks), 0);
        self.cursor.is_unproven = false;
        let outcomes = (self.config.isolation == Isolation::ReadCommitted)
            .then_some(Outcomes { aborted, last_stable: watermarks.last_stable });
        let absorbed = self.cursor.absorb(records, outcomes, charge);
        let advanced = self.cursor.fetch_offset() != before;
        if advanced {
            self.cursor.fed_at = fed_at;
        }
        let error =
            absorbed.err().or_else(|| (owed == Owed::WholeBatch && !advanced).then(RawBatch::none_whole));
        self.cursor.error = error.map(|error| error.context(format_args!("reading {}", self.partition)));
    }

    fn out_of_range(&mut self) {
        // This says nothing about the position, which is asked for next.
        if self.cursor.guard.scouting_at().is_some() {
            self.cursor.guard.forget_what_lies_ahead();
            return self.cursor.retry.rest(self.now + self.router.pacing.delay(0));
        }
        // What was fetched before is still good, and the application gets it first.
        if self.cursor.queued_bytes() > 0 && self.config.out_of_range != OutOfRange::Fail {
            return self.cursor.retry.rest(self.now + self.router.pacing.longest());
        }
        let offset = self.cursor.fetch_position().map_or(-1, Position::offset);
        let what = format_args!("offset {offset} is not in the log of {}", self.partition);
        let error = Error::refused(ErrorCode::OFFSET_OUT_OF_RANGE, what);
        // The cause may be a re-created topic, which only metadata shows.
        self.router.refresh_topic(self.now, &self.partition.topic);
        let place =
            self.cursor.follows_log_start.then_some(Place::Beginning).or(self.config.out_of_range.place());
        let resets = std::mem::take(&mut self.cursor.resets);
        match place.filter(|_| resets < MOST_RESETS) {
            Some(place) => {
                tracing::warn!(%error, ?place, "the position is reset");
                self.cursor.move_to(place);
                self.cursor.resets = resets + 1;
                self.cursor.retry.rest(self.now + self.router.pacing.delay(resets));
            }
            None => self.cursor.error = Some(error),
        }
    }

    fn start_found(&mut self, found: Option<Position>) {
        self.cursor.place = match (self.cursor.place, found) {
            (Place::Time { time, end: None }, Some(end)) => Place::Time { time, end: Some(end) },
            (_, Some(position)) | (Place::Time { end: Some(position), .. }, None) => Place::at(position),
            (_, None) => return self.refused(ErrorCode::OFFSET_NOT_AVAILABLE),
        };
    }

    /// `end` is where the epoch of our last batch ends in the log of the leader with `leader_epoch`.
    fn epoch_end_found(&mut self, leader_epoch: i32, end: Option<Position>) {
        let (Some(next), Some(consumed)) = (self.cursor.fetch_position(), self.cursor.position()) else {
            return;
        };
        let intact = |end: Position| end.offset >= next.offset;
        if end.is_some_and(intact) {
            self.cursor.place = Place::At { next, verified_under: Some(leader_epoch) };
        } else if consumed != next {
            // Perhaps only prefetched records were lost. The application's own position is checked next.
            self.cursor.discard_prefetched();
        } else {
            let cut =
                end.map_or("to an unknown offset".to_owned(), |end| format!("to offset {}", end.offset));
            let why = format_args!(
                "{} was truncated {cut}, after it was read up to {}",
                self.partition, next.offset
            );
            let error = Error::new(ErrorKind::LogTruncated, why);
            match self.config.out_of_range.place() {
                Some(fallback) => {
                    tracing::warn!(%error, "the position is reset");
                    self.cursor.move_to(end.map_or(fallback, Place::at));
                }
                None => self.cursor.error = Some(error),
            }
        }
    }
}

/// Goes back to the leader, who alone can say whether there is something to report.
pub(super) fn leave_follower(
    now: Instant,
    partition: &TopicPartition,
    cursor: &mut Cursor,
    error: &Error,
    router: &mut Router,
) {
    tracing::debug!(%partition, %error, "reading from the leader again");
    router.refresh_topic(now, &partition.topic);
    cursor.replica.failed(now, router.settings.metadata_max_age);
}
