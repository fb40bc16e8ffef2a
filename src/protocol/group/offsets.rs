//! A member's offsets: reading those of new partitions, and committing outside transactions.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::holdings::Leases;
use super::seat::{Exit, Seat, back_off, may_pass};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify::{self, Standing};
use crate::protocol::connection::CallId;
use crate::protocol::routing::Router;
use crate::protocol::{Retry, Tick};
use crate::types::{CommittedOffset, TopicPartition};
use crate::wire::{Call, Failure, OffsetCommit, OffsetFetch};

/// Commits that may wait at once.
const QUEUED_COMMITS: usize = 1024;
/// A partition stands still while its former owner's transaction is undecided, so that is asked about often.
const UNSTABLE_PAUSE: Duration = Duration::from_millis(100);

/// Looks up where granted partitions start. The offsets are stable: while the former owner has some pending in
/// a transaction, the new one waits for its outcome (KIP-447).
#[derive(Debug, Default)]
pub(super) struct Starts {
    call: Option<(CallId, Leases)>,
    retry: Retry,
}

impl Starts {
    pub(super) fn drive(&mut self, seat: &Seat, tick: &mut Tick, router: &mut Router) {
        if self.call.is_some() {
            return;
        }
        let granted = seat.holdings.granted();
        if !granted.is_empty() && self.retry.is_due(tick) {
            let request = OffsetFetch {
                group: seat.settings.group.clone(),
                partitions: granted.keys().cloned().collect(),
            };
            self.call = Some((router.call(tick.now(), seat.coordinator(), request), granted));
        }
    }

    /// The error is one that the application should hear of. The lookup goes on all the same.
    pub(super) fn handle_reply(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        id: CallId,
        result: Result<<OffsetFetch as Call>::Reply, Failure>,
        router: &mut Router,
    ) -> Option<Error> {
        let (_, asked) = self.call.take_if(|(call, _)| *call == id)?;
        let refused = |seat: &Seat, code| seat.refusal(code, "reading the offsets of");
        let error = match result {
            Ok(Ok(answers)) => {
                let answers = asked.into_iter().zip(answers);
                let refusals = answers.filter_map(|((partition, lease), answer)| {
                    answer.map(|offset| seat.holdings.found(&partition, lease, offset)).err()
                });
                refusals
                    .min_by_key(|&code| code == ErrorCode::UNSTABLE_OFFSET_COMMIT)
                    .map(|code| refused(seat, code))
            }
            Ok(Err(code)) => Some(refused(seat, code)),
            Err(failure) => Some(failure.into()),
        };
        let Some(error) = error else {
            self.retry.succeeded();
            return None;
        };
        if error.code() == Some(ErrorCode::UNSTABLE_OFFSET_COMMIT) {
            let delay = router.pacing.delay(self.retry.failures());
            self.retry.failed_for(now, error, delay.min(UNSTABLE_PAUSE));
            return None;
        }
        router.forget_coordinator(&seat.key());
        let overdue = back_off(&mut self.retry, now, error.clone(), router);
        (!may_pass(&error) && error.kind() != ErrorKind::UnknownTopic).then_some(error).or(overdue)
    }
}

#[derive(Debug)]
struct Queued {
    token: u64,
    offsets: Vec<(TopicPartition, CommittedOffset)>,
    leases: Leases,
    queued_at: Instant,
}

/// One commit is in flight at a time, so that they apply in order.
#[derive(Debug, Default)]
pub(super) struct Commits {
    queue: VecDeque<Queued>,
    call: Option<CallId>,
    retry: Retry,
    /// A copy of a commit may still be on its way.
    has_stray: bool,
    tokens_made: u64,
    results: VecDeque<(u64, Result<(), Error>)>,
}

impl Commits {
    pub(super) fn push(
        &mut self,
        now: Instant,
        offsets: Vec<(TopicPartition, CommittedOffset)>,
        leases: Leases,
    ) -> Result<u64, Error> {
        if self.queue.len() >= QUEUED_COMMITS {
            return Err(Error::new(ErrorKind::Unavailable, "over a thousand commits are waiting"));
        }
        self.tokens_made += 1;
        self.queue.push_back(Queued { token: self.tokens_made, offsets, leases, queued_at: now });
        Ok(self.tokens_made)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn concern(&self, partition: &TopicPartition) -> bool {
        self.queue.iter().any(|queued| queued.leases.contains_key(partition))
    }

    pub(super) fn next_result(&mut self) -> Option<(u64, Result<(), Error>)> {
        self.results.pop_front()
    }

    /// The member id is being given up, and with it whatever was sent under it.
    pub(super) fn fail_all(&mut self, cause: &Error) {
        self.results.extend(self.queue.drain(..).map(|queued| (queued.token, Err(cause.clone()))));
        (self.call, self.has_stray) = (None, false);
        self.retry.succeeded();
    }

    pub(super) fn drive(&mut self, seat: &Seat, tick: &mut Tick, router: &mut Router) -> Result<(), Exit> {
        let limit = router.settings.operation_timeout;
        while let Some(next) = self.queue.front().filter(|_| self.call.is_none()) {
            if let Err(error) = seat.holdings.ensure_held(&next.leases) {
                self.finish(seat, Err(error))?;
            } else if tick.reached(next.queued_at + limit) {
                let what = format_args!("the offsets were not accepted within {limit:?}");
                self.finish(seat, Err(Error::timed_out(what, self.retry.last_error())))?;
            } else if self.retry.is_due(tick) {
                let (group, member) = (seat.settings.group.clone(), Some(seat.member.clone()));
                let request = OffsetCommit { group, member, offsets: next.offsets.clone() };
                self.call = Some(router.call(tick.now(), seat.coordinator(), request));
            } else {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn handle_reply(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        id: CallId,
        (asked, result): (OffsetCommit, Result<Vec<ErrorCode>, Failure>),
        router: &mut Router,
    ) -> Result<(), Exit> {
        if self.call.take_if(|call| *call == id).is_none() {
            return Ok(());
        }
        self.has_stray |= result.as_ref().is_err_and(Failure::may_be_applied);
        let Err(error) = result.map_err(Error::from).and_then(|codes| commit_verdict(&asked, &codes)) else {
            return self.finish(seat, Ok(()));
        };
        match error.code().and_then(classify::standing) {
            // The generation moves on while a member keeps its partitions. A heartbeat tells which it is.
            Some(Standing::Behind) => seat.next_beat = None,
            Some(Standing::Out | Standing::Replaced) => return seat.failed(now, error, router),
            None if may_pass(&error) => router.forget_coordinator(&seat.key()),
            None => return self.finish(seat, Err(error)),
        }
        self.retry.failed(now, error, &mut router.pacing);
        Ok(())
    }

    /// A late copy of a commit is harmless until a later commit is made.
    fn finish(&mut self, seat: &Seat, result: Result<(), Error>) -> Result<(), Exit> {
        self.results.extend(self.queue.pop_front().map(|queued| (queued.token, result)));
        self.retry.succeeded();
        if self.has_stray && seat.settings.monotonic_commits {
            let why = "a delayed copy of an unanswered commit could move the offsets back";
            return Err(Exit::Lost(Error::new(ErrorKind::Rebalanced, why)));
        }
        Ok(())
    }
}

/// The first refusal among the partitions of a commit.
pub(crate) fn commit_verdict(asked: &OffsetCommit, codes: &[ErrorCode]) -> Result<(), Error> {
    match asked.offsets.iter().zip(codes).find(|(_, code)| **code != ErrorCode::NONE) {
        Some(((partition, _), &code)) => Err(Error::refused(
            code,
            format_args!("committing the offset of group `{}` for {partition}", asked.group),
        )),
        None => Ok(()),
    }
}
