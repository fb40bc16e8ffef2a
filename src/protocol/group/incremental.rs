//! KIP-848. Each heartbeat says what the member owns, and each answer what it should own.
//!
//! The coordinator hands a partition on only after its owner has reported it gone.

use std::time::{Duration, Instant};

use super::seat::{Exit, Seat};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::routing::Router;
use crate::types::{Member, TopicId, TopicPartition};
use crate::wire::{ByTopicId, Exchange, GroupHeartbeat, GroupHeartbeatReply, LeaveGroup};

pub(super) const JOINING: i32 = 0;
const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Incremental {
    /// The one request in flight, and when it was sent.
    call: Option<(CallId, Instant)>,
    reported: ByTopicId,
    target: ByTopicId,
    /// What the target lacks has not been asked back yet.
    must_recall: bool,
    catalog_seen: u64,
    /// Since when another member id has been found to hold the instance id.
    contested_since: Option<Instant>,
}

impl Incremental {
    pub(super) fn drive(&mut self, seat: &mut Seat, tick: &mut Tick, router: &mut Router) {
        if self.must_recall && seat.catalog.is_fresh() {
            self.must_recall = false;
            // Offsets are committed by topic name, so those of a deleted topic would land on its namesake.
            seat.holdings.lose(|partition, id| {
                !includes(&self.target, id, partition.partition)
                    && seat.catalog.is_deleted(&partition.topic, id)
            });
            seat.holdings.recall(tick.now(), |partition, id| includes(&self.target, id, partition.partition));
        }
        if self.call.is_some() {
            return;
        }
        let owned = seat.holdings.by_topic_id();
        if owned != self.reported || self.catalog_seen != seat.catalog.revision() {
            seat.next_beat = None;
        }
        if seat.is_beat_due(tick) {
            (self.reported, self.catalog_seen) = (owned.clone(), seat.catalog.revision());
            let request = GroupHeartbeat { owned, ..heartbeat(seat, seat.member.clone()) };
            self.call = Some((router.call(tick.now(), seat.coordinator(), request), tick.now()));
            seat.next_beat = Some(tick.now() + *INTERVALS.end());
        }
    }

    pub(super) fn has_reached_target(&self, seat: &Seat) -> bool {
        let wanted = self.target.iter().filter(|(_, numbers)| !numbers.is_empty());
        let held = seat.holdings.by_topic_id();
        seat.member.generation > JOINING && wanted.eq(held.iter())
    }

    pub(super) fn handle_reply(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        id: CallId,
        exchange: Exchange,
        router: &mut Router,
    ) -> Result<(), Exit> {
        let Some((_, sent_at)) = self.call.take_if(|(call, _)| *call == id) else { return Ok(()) };
        let reply = match exchange {
            Exchange::GroupHeartbeat(_, Ok(reply)) => reply,
            Exchange::GroupHeartbeat(_, Err(failure)) => {
                let error = Error::from(failure);
                let hint = (error.kind() == ErrorKind::Unsupported).then_some("KIP-848 groups need Kafka 4");
                return seat.failed(now, error.explained(hint), router);
            }
            // The next heartbeat shows whether the predecessor was removed.
            _ => return Ok(()),
        };
        let error = || seat.refusal(reply.error, "reporting to").explained(reply.explanation.as_deref());
        match reply.error {
            ErrorCode::NONE => self.reconcile(seat, now, sent_at, reply),
            ErrorCode::UNRELEASED_INSTANCE_ID => self.contest_instance(seat, now, error(), router),
            // The id belongs to another kind of group.
            ErrorCode::GROUP_ID_NOT_FOUND if seat.member.generation == JOINING => Err(Exit::Fatal(error())),
            // The coordinator does not say which.
            ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
                let topics = Vec::from_iter(seat.catalog.subscribed()).join(", ");
                Err(Exit::Fatal(error().explained(Some(&format!("the subscription is {topics:.1000}")))))
            }
            _ => seat.failed(now, error(), router),
        }
    }

    /// The coordinator keeps an instance id for whoever had it first, even one that has crashed. A consumer that
    /// has just started is the newer of the two, so it removes the other, as a classic join would.
    fn contest_instance(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        refusal: Error,
        router: &mut Router,
    ) -> Result<(), Exit> {
        if seat.confirmed_at.is_none() {
            let member = Member { id: "".into(), ..seat.member.clone() };
            let request = LeaveGroup { group: seat.settings.group.clone(), member };
            self.call = Some((router.call(now, seat.coordinator(), request), now));
        } else if now > *self.contested_since.get_or_insert(now) + seat.session {
            // By now a stray copy of an earlier join of our own would have expired.
            return Err(Exit::Fatal(seat.replaced(&refusal)));
        }
        seat.back_off(now, refusal, router);
        Ok(())
    }

    /// Partitions are taken only here, while the answer is known to be about what was last reported.
    fn reconcile(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        sent_at: Instant,
        reply: GroupHeartbeatReply,
    ) -> Result<(), Exit> {
        let target = reply.assignment.unwrap_or_else(|| self.target.clone());
        let has_more = self
            .reported
            .iter()
            .any(|(&id, numbers)| numbers.iter().any(|&it| !includes(&target, Some(id), it)));
        // The epoch rises only once the coordinator believes that all else has been given up.
        if reply.epoch <= JOINING || (reply.epoch != seat.member.generation && has_more) {
            let error = Error::new(
                ErrorKind::Rebalanced,
                "the group has handed on a partition that was still in use",
            );
            seat.retry.failed_for(now, error.clone(), seat.settings.heartbeat_interval);
            return Err(Exit::Lost(error));
        }
        seat.member.generation = reply.epoch;
        self.must_recall |= has_more;
        if self.target.keys().any(|id| !target.contains_key(id)) {
            seat.catalog.ask_afresh();
        }
        for (&id, numbers) in target.iter() {
            match seat.catalog.name_of(id).cloned() {
                Some(name) => numbers
                    .iter()
                    .for_each(|&it| seat.holdings.grant(TopicPartition::sharing(&name, it), Some(id))),
                None => seat.catalog.doubt(),
            }
        }
        self.target = target;
        let interval = reply.interval.clamp(*INTERVALS.start(), *INTERVALS.end());
        seat.session = seat.settings.session_timeout.max(3 * interval);
        seat.next_beat = seat.next_beat.map(|_| now + interval);
        seat.confirmed(sent_at);
        seat.retry.succeeded();
        Ok(())
    }
}

fn includes(partitions: &ByTopicId, topic: Option<TopicId>, number: i32) -> bool {
    topic.and_then(|id| partitions.get(&id)).is_some_and(|numbers| numbers.contains(&number))
}

/// A heartbeat that owns nothing.
pub(super) fn heartbeat(seat: &Seat, member: Member) -> GroupHeartbeat {
    GroupHeartbeat {
        group: seat.settings.group.clone(),
        member,
        rebalance_timeout: seat.settings.max_poll_interval,
        assignor: seat.settings.broker_assignor.clone(),
        topics: seat.catalog.subscribed(),
        owned: ByTopicId::new(),
    }
}

/// A member chooses its own id (KIP-1082).
pub(super) fn new_member_id(router: &mut Router) -> std::sync::Arc<str> {
    (0..4).map(|_| format!("{:08x}", router.pacing.random())).collect::<String>().into()
}
