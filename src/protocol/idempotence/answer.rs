//! What a leader's answer means for a batch, given what became of the batches around it.

use std::time::{Duration, Instant};

use super::pending::{Ack, Presence, Standing};
use super::window::Window;
use super::{Event, Incident, Outside};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify::{self, ProduceVerdict as Verdict};
use crate::protocol::routing::Router;
use crate::wire::{Failure, Produced};

const TRIES_WHEN_DAMAGED: u8 = 3;
/// Each halving costs round trips. Within either limit, a batch's invalid records are singled out in a few hundred.
const FEW_BLAMED: usize = 8;
const FEW_RECORDS: usize = 64;

/// Any answer but acceptance, or none.
struct Refusal<'a> {
    verdict: Verdict,
    error: Error,
    reply: Option<&'a Produced>,
}

impl Window {
    pub(super) fn handle_answer(
        &mut self,
        now: Instant,
        (slot, attempt): (usize, u64),
        answer: Result<&Produced, &Failure>,
        router: &mut Router,
        out: &mut Outside<'_>,
    ) {
        let verdict = self.verdict(answer);
        let maybe_written = matches!(
            verdict,
            Verdict::Retry { maybe_written: true, .. } | Verdict::Refused { maybe_written: true }
        );
        if maybe_written {
            out.authority.note(Incident::Unanswered);
        }
        self.in_flight -= 1;
        self.calm_since = None;
        // The batch is gone if it expired while in flight.
        let Some(index) = self.stamped.iter().position(|it| it.attempt == Some(attempt)) else { return };
        let stamped = &mut self.stamped[index];
        stamped.attempt = None;
        if maybe_written {
            stamped.presence = stamped.presence.max(Presence::Possible);
        }

        let error = match answer {
            Ok(produced) if verdict == Verdict::Written => return self.accepted(now, index, produced, out),
            Ok(it) => router
                .topology
                .refusal(it.error, "writing to", &self.partition)
                .explained(it.explanation.as_deref()),
            Err(failure) => failure.error().clone(),
        };
        tracing::debug!(partition = %self.partition, stamp = ?stamped.stamp, %error, "a batch was not accepted");
        self.trusted_at = None;
        self.not_accepted(now, (slot, index), Refusal { verdict, error, reply: answer.ok() }, router, out);
    }

    fn verdict(&self, answer: Result<&Produced, &Failure>) -> Verdict {
        match answer {
            Ok(produced) => classify::produce(produced.error, self.transactional),
            Err(failure) if failure.error().is_retriable() => {
                Verdict::Retry { moved: true, maybe_written: failure.may_be_applied() }
            }
            Err(failure) => Verdict::Refused { maybe_written: failure.may_be_applied() },
        }
    }

    fn not_accepted(
        &mut self,
        now: Instant,
        (slot, index): (usize, usize),
        Refusal { verdict, error, reply }: Refusal<'_>,
        router: &mut Router,
        out: &mut Outside<'_>,
    ) {
        let stamped = &mut self.stamped[index];
        let (records, blamed) = (stamped.batch.count() as usize, reply.map_or(0, |it| it.blamed_records));
        match verdict {
            Verdict::Retry { moved, .. } => {
                if moved {
                    router.refresh_topic(now, &self.partition.topic);
                }
                match reply {
                    Some(it) if router.topology.learn_leader(&self.partition, it.leader) => {
                        self.retry.failed_for(now, error, Duration::ZERO);
                    }
                    // Batches that fail together back off once, for the one that goes again first.
                    _ if self.waits_its_turn(index) && self.retry.last_error().is_some() => {}
                    _ => self.retry.failed(now, error, &mut router.pacing),
                }
            }
            Verdict::Damaged if stamped.times_damaged < TRIES_WHEN_DAMAGED => stamped.times_damaged += 1,
            Verdict::TooLarge if records > 1 => {
                out.events.push_back(Event::TooLarge { slot, plain_bytes: stamped.batch.plain_bytes() });
                self.split(index, out);
            }
            Verdict::Refused { .. } if (1..records).contains(&blamed) => {
                // The blameless records may be other senders'. But a transaction fails without the rest anyway,
                // and a piece that is in doubt could not be stamped again behind the hole.
                let may_split = !self.transactional && stamped.presence == Presence::Absent;
                if may_split && (blamed <= FEW_BLAMED || records <= FEW_RECORDS) {
                    return self.split(index, out);
                }
                let share = format_args!(
                    "{blamed} of the {records} records in its batch are at fault, perhaps not this one"
                );
                self.give_up(index, error.advised(share), out);
            }
            Verdict::OutOfOrder | Verdict::Forgotten => {
                // If retention took all our records, the broker had every right to forget us.
                let outlived = reply
                    .is_some_and(|it| self.acknowledged_end.is_some_and(|end| it.log_start_offset >= end));
                let forgotten = verdict == Verdict::Forgotten || outlived;
                // The batch goes again under a new epoch, which may meet the same answer.
                if forgotten && !self.waits_its_turn(index) {
                    let why = error.caused(ErrorKind::Unavailable, "the leader forgot the producer");
                    self.retry.failed(now, why, &mut router.pacing);
                }
                self.out_of_order(index, error, forgotten, out);
            }
            Verdict::StaleEpoch => {
                out.authority.note(Incident::Outdated(stamped.stamp.identity));
                let error = if self.transactional {
                    classify::timed_out_or_fenced(&error)
                } else {
                    error.caused(ErrorKind::Unavailable, "the producer needs a new id")
                };
                self.give_up(index, error, out);
            }
            Verdict::Fatal => {
                out.authority.note(Incident::Fatal(&error));
                self.give_up(index, error, out);
            }
            _ => self.give_up(index, error, out),
        }
    }

    fn accepted(&mut self, now: Instant, index: usize, produced: &Produced, out: &mut Outside<'_>) {
        let base_offset = produced.base_offset.filter(|_| produced.error == ErrorCode::NONE);
        let Some(stamped) = self.stamped.remove(index) else { return };
        out.authority.note(Incident::Accepted);
        // To a duplicate, a broker gives the batch's latest timestamp as its append time on any topic. A
        // true append time may equal that, so only the other answers tell which kind of topic it is.
        let may_be_echo = stamped.presence > Presence::Absent
            && produced.log_append_time == Some(stamped.batch.max_timestamp());
        if base_offset.is_some() && !may_be_echo {
            self.uses_append_time = produced.log_append_time.is_some();
        }
        let ack =
            Ack { base_offset, log_append_time: produced.log_append_time.filter(|_| self.uses_append_time) };
        out.resolve(stamped.ticket.resolve(&stamped.batch, Ok(ack)));

        // Acceptance proves the batches before this one, provided that the broker still had our sequence
        // to compare with. Then there is room for them between our last acknowledged record and this batch.
        let earlier_records: i64 = self.stamped.range(..index).map(|it| i64::from(it.batch.count())).sum();
        let leaves_room =
            base_offset.is_some_and(|base| base - earlier_records >= self.acknowledged_end.unwrap_or(0));
        for earlier in (0..index).rev() {
            let stamped = &mut self.stamped[earlier];
            if stamped.presence == Presence::Possible && leaves_room {
                stamped.presence = Presence::Certain;
            }
            // A proven batch is sent once more if that may still fetch its offset. An absent one can no
            // longer be written in order.
            if stamped.standing == Standing::Stuck || stamped.presence != Presence::Certain {
                let why = format_args!("a later batch overtook the record on {}", self.partition);
                self.give_up(earlier, Error::new(ErrorKind::Unavailable, why), out);
            }
        }
        if !self.spent {
            // Whatever was stuck has turned out to be in the log, so there is no hole after all.
            self.stamped.iter_mut().for_each(|it| it.standing = Standing::InLine);
        }
        if index == 0 {
            self.acknowledged_end =
                base_offset.map(|base| base + i64::from(stamped.batch.count())).max(self.acknowledged_end);
            self.trusted_at = Some(now).filter(|_| !self.spent);
            self.retry.succeeded();
        }
    }

    /// Whether an earlier batch will be sent again before this one.
    fn waits_its_turn(&self, index: usize) -> bool {
        self.stamped.range(..index).any(|earlier| earlier.is_worth_resending())
    }

    fn out_of_order(&mut self, index: usize, error: Error, forgotten: bool, out: &mut Outside<'_>) {
        // A knock-on effect: an earlier batch failed, and both will be sent again.
        if self.waits_its_turn(index) {
            return;
        }
        let stamped = &mut self.stamped[index];
        match (stamped.presence, stamped.standing) {
            (Presence::Certain, _) => self.give_up(index, error, out),
            (Presence::Absent, _) if self.transactional => self.give_up(
                index,
                error.caused(ErrorKind::Unavailable, "the leader lost the producer's sequence"),
                out,
            ),
            (Presence::Absent, Standing::InLine) if !forgotten => {
                let error =
                    error.caused(ErrorKind::LogTruncated, "the leader lacks records that were acknowledged");
                out.authority.note(Incident::Diverged(&error));
                self.give_up(index, error, out);
            }
            // A restarted broker remembers only its last batch, so this one may well be in the log. If a
            // later one is accepted, that proves it.
            _ => {
                stamped.standing = Standing::Stuck;
                self.stamped
                    .range_mut(index..)
                    .for_each(|it| it.standing = it.standing.max(Standing::BehindHole));
            }
        }
    }

    fn split(&mut self, index: usize, out: &mut Outside<'_>) {
        match self.stamped[index].split(self.transactional) {
            Ok([first, second]) => {
                self.stamped[index] = second;
                self.stamped.insert(index, first);
            }
            Err(error) => self.give_up(index, error, out),
        }
    }
}
