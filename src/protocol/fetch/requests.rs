//! What to ask each broker next.

use std::mem;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::cursor::{Cursor, Place};
use super::replies::leave_follower;
use super::{Fetcher, line_up};
use crate::config::{ConsumerConfig, OutOfRange};
use crate::error::{Error, ErrorKind};
use crate::lean::{VecMap, sort_by_key};
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::routing::{Lane, Reach, Route, Router, Target};
use crate::types::{BrokerId, TopicPartition};
use crate::wire::{Fetch, FetchPartition, ListOffsets, OffsetForLeaderEpoch, OffsetQuery, Question};

const SHORTEST_WAIT: Duration = Duration::from_millis(2);
/// A fetch with no more partitions than this is never shortened.
const SPARE_PARTITIONS: usize = 64;
/// Under any budget, a reply of this size is not worth splitting.
const MODEST_REPLY: usize = 4 << 20;

/// The questions for one broker.
#[derive(Default)]
struct Plan {
    starts: Vec<Question<OffsetQuery>>,
    epochs: Vec<Question<i32>>,
    /// With when each was last fed.
    fetches: Vec<(u64, FetchPartition)>,
    /// A partition of this broker cannot be fetched now, but may be at any moment.
    holds_back: bool,
}

impl Fetcher {
    pub(crate) fn drive(&mut self, tick: &mut Tick, router: &mut Router) {
        if mem::take(&mut self.assignment_shrank) {
            let mut topics: Vec<_> = self.cursors.keys().map(TopicPartition::topic).collect();
            topics.dedup();
            router.retain_topics(|topic| topics.binary_search(&topic).is_ok());
        }
        self.backed_up = false;
        let mut plans = VecMap::<BrokerId, Plan>::new();
        for (partition, cursor) in &mut self.cursors {
            let route = route(tick, partition, cursor, &self.config, router);
            if let Some(route) = route {
                let plan = plans.get_or_default(cursor.follower(route.leader_epoch).unwrap_or(route.broker));
                let is_full = cursor.queued_bytes() >= self.config.partition_max_bytes;
                self.backed_up |= is_full;
                plan.add(tick, partition, cursor, route, is_full);
            }
            let is_stuck = route.is_none() || !cursor.retry.is_due(tick);
            give_up_waiting(tick, partition, cursor, is_stuck, router);
            line_up(&mut self.line, partition, cursor);
        }

        // Half the budget is for replies on their way, so that idle brokers cannot starve a busy one.
        let share = self.config.buffer_bytes / (2 * plans.len().max(1));
        // The batch that the application has in hand keeps its whole reply in memory, outside the budget.
        let share = share.min(MODEST_REPLY.max(self.config.buffer_bytes / 8));
        let idle_for = tick.now() - *self.active_at.get_or_insert(tick.now());
        let mut plans = Vec::from_iter(plans);
        sort_by_key(&mut plans, |(broker, _)| self.turns.get(broker).copied());
        let mut room = self.room();
        for (broker, plan) in plans {
            let control = Target::Broker(broker, Lane::Control);
            if !plan.starts.is_empty() {
                let partitions: Vec<_> = plan.starts.iter().map(|it| it.partition.clone()).collect();
                let request = ListOffsets { isolation: self.config.isolation, partitions: plan.starts };
                self.await_call(&partitions, router.call(tick.now(), control.clone(), request));
            }
            if !plan.epochs.is_empty() {
                let partitions: Vec<_> = plan.epochs.iter().map(|it| it.partition.clone()).collect();
                let request = OffsetForLeaderEpoch { partitions: plan.epochs };
                self.await_call(&partitions, router.call(tick.now(), control, request));
            }
            // A long poll for idle neighbours would keep a partition waiting that is only briefly held back.
            let longest = self.config.fetch_max_wait;
            let max_wait =
                if plan.holds_back { (idle_for / 2).max(SHORTEST_WAIT).min(longest) } else { longest };
            if plan.fetches.is_empty() || self.fetches.contains_key(&broker) {
                continue;
            }
            let enough = self.config.partition_max_bytes.saturating_mul(plan.fetches.len());
            let max_bytes = share.min(self.config.fetch_max_bytes).min(enough).max(1);
            if max_bytes <= room {
                self.fetch(tick, broker, plan.fetches, max_bytes, max_wait, router);
                room = self.room();
            } else {
                // Smaller fetches must not overtake this one, or it might never fit.
                (room, self.backed_up) = (0, true);
            }
        }
    }

    /// The part of the budget that is neither used nor reserved.
    fn room(&self) -> usize {
        let reserved: usize = self.fetches.values().map(|(_, bytes)| bytes).sum();
        self.config.buffer_bytes.saturating_sub(self.buffered.load(Ordering::Relaxed) + reserved)
    }

    fn fetch(
        &mut self,
        tick: &mut Tick,
        broker: BrokerId,
        mut wanted: Vec<(u64, FetchPartition)>,
        max_bytes: usize,
        max_wait: Duration,
        router: &mut Router,
    ) {
        let config = &self.config;
        match router.reach(tick, broker, Lane::Held) {
            Reach::Ready => {}
            Reach::Pending => return,
            Reach::Failed(error) => {
                return wanted
                    .iter()
                    .for_each(|(_, it)| self.unreachable(tick, &it.partition, &error, router));
            }
        }
        sort_by_key(&mut wanted, |(fed_at, _)| *fed_at);
        let listed = wanted.len();
        if let Some(filled_by) = self.filled_by.remove(&broker) {
            wanted.truncate(self.within_reach(&wanted, filled_by));
        }
        let partitions: Vec<_> = wanted.iter().map(|(_, it)| it.partition.clone()).collect();
        let avoids_followers =
            |it| self.cursors.get(it).is_some_and(|it| it.replica.avoids_followers(tick.now()));
        let request = Fetch {
            rack: config.rack.clone().filter(|_| !partitions.iter().any(avoids_followers)),
            isolation: config.isolation,
            max_wait,
            // With a minimum of 0 a broker never waits, and an idle consumer would spin.
            // The partitions that are left out may be the ones that would meet a higher one.
            min_bytes: if wanted.len() < listed { 1 } else { config.fetch_min_bytes.clamp(1, max_bytes) },
            max_bytes,
            partition_max_bytes: config.partition_max_bytes,
            max_batch_bytes: config.max_batch_bytes,
            partitions: wanted.into_iter().map(|(_, it)| it).collect(),
        };
        let id = router.call(tick.now(), Target::Broker(broker, Lane::Held), request);
        self.fetches.insert(broker, (id, max_bytes));
        self.turns.insert(broker, id);
        self.await_call(&partitions, id);
    }

    /// A broker fills its reply in the order of the request, so listing thousands of partitions for a reply that a
    /// few will fill is wasted. Only those with records waiting count, so the shorter request is answered at once.
    fn within_reach(&self, wanted: &[(u64, FetchPartition)], filled_by: usize) -> usize {
        let is_behind = |asked: &FetchPartition| {
            let log = self.cursors.get(&asked.partition).and_then(|cursor| cursor.watermarks);
            log.is_some_and(|log| asked.offset < log.end(self.config.isolation))
        };
        let mut behind = wanted.iter().enumerate().filter(|(_, (_, asked))| is_behind(asked));
        behind.nth(2 * filled_by + SPARE_PARTITIONS).map_or(wanted.len(), |(place, _)| place)
    }

    fn unreachable(
        &mut self,
        tick: &mut Tick,
        partition: &TopicPartition,
        error: &Error,
        router: &mut Router,
    ) {
        router.refresh_topic(tick.now(), &partition.topic);
        let Some(cursor) = self.cursors.get_mut(partition) else { return };
        if cursor.replica.asked_follower {
            leave_follower(tick.now(), partition, cursor, error, router);
            return tick.again();
        }
        cursor.retry.blocked(tick.now(), error.clone());
        give_up_waiting(tick, partition, cursor, true, router);
        line_up(&mut self.line, partition, cursor);
    }

    fn await_call(&mut self, partitions: &[TopicPartition], id: CallId) {
        for partition in partitions {
            if let Some(cursor) = self.cursors.get_mut(partition) {
                cursor.awaiting = Some(id);
            }
        }
    }
}

impl Plan {
    fn add(
        &mut self,
        tick: &mut Tick,
        partition: &TopicPartition,
        cursor: &mut Cursor,
        route: Route,
        is_full: bool,
    ) {
        let leader_epoch = route.leader_epoch;
        let partition = partition.clone();
        if cursor.awaiting.is_none() && cursor.error.is_none() && cursor.retry.is_due(tick) {
            cursor.guard.follow(route.topic_id, leader_epoch);
            match (cursor.place, cursor.place.query()) {
                (_, Some(about)) => self.starts.push(Question { partition, leader_epoch, about }),
                _ if cursor.paused || is_full => {}
                (Place::At { next, verified_under }, _) => match next.leader_epoch {
                    // A new leader may lack what we read from the old one (KIP-320). The broker checks
                    // `leader_epoch` on every request, so no change of leader gets past this.
                    Some(about) if leader_epoch >= 0 && verified_under != Some(leader_epoch) => {
                        self.epochs.push(Question { partition, leader_epoch, about });
                    }
                    _ => {
                        cursor.replica.asked_follower = cursor.follower(leader_epoch).is_some();
                        cursor.place = Place::At { next, verified_under: Some(leader_epoch) };
                        let fetch = FetchPartition {
                            partition,
                            topic_id: route.topic_id,
                            leader_epoch,
                            offset: cursor.guard.scouting_at().unwrap_or(next.offset),
                        };
                        return self.fetches.push((cursor.fed_at, fetch));
                    }
                },
                _ => {}
            }
        }
        self.holds_back = true;
    }
}

/// The partition's leader, if the partition has anything left to ask.
fn route(
    tick: &mut Tick,
    partition: &TopicPartition,
    cursor: &mut Cursor,
    config: &ConsumerConfig,
    router: &mut Router,
) -> Option<Route> {
    if cursor.has_fetched_enough() || cursor.error.is_some() {
        return None;
    }
    if mem::take(&mut cursor.resting) {
        cursor.retry.rest(tick.now() + router.pacing.longest());
    }
    let route = router.route(tick.now(), partition);
    // While backing off, the obstacle on record is one that was already counted or reported.
    if route.is_err() && !cursor.retry.is_due(tick) {
        return None;
    }
    let route = route.map_err(|error| cursor.retry.blocked(tick.now(), error)).ok()??;
    let recreated = cursor.topic_id.zip(route.topic_id).is_some_and(|(ours, theirs)| ours != theirs);
    if recreated && cursor.position().is_some() {
        if !cursor.retry.is_due(tick) {
            return None;
        }
        // A stored id may be newer than the metadata.
        router.refresh_topic(tick.now(), &partition.topic);
        match config.out_of_range.place() {
            Some(place) => {
                cursor.move_to(place);
                (cursor.topic_id, cursor.watermarks) = (route.topic_id, None);
            }
            None => cursor.awaiting = None,
        }
        let why = format_args!(
            "topic `{}` was deleted and created again, so the position in {partition} is void",
            partition.topic
        );
        cursor.error = Some(Error::new(ErrorKind::TopicRecreated, why));
        return None;
    }
    cursor.topic_id = route.topic_id.or(cursor.topic_id);
    Some(route)
}

/// Tells the application about a failure that will not pass, or has not passed for too long.
///
/// Unless the partition `is_stuck`, its failure may be long over, and it has only been waiting for memory.
fn give_up_waiting(
    tick: &mut Tick,
    partition: &TopicPartition,
    cursor: &mut Cursor,
    is_stuck: bool,
    router: &Router,
) {
    if cursor.paused && cursor.position().is_some() {
        cursor.retry.succeeded();
    }
    let limit = router.settings.operation_timeout;
    let report = cursor.retry.hopeless(tick, &router.pacing).or_else(|| {
        let overdue =
            is_stuck && cursor.retry.failing_since().is_some_and(|since| tick.reached(since + limit));
        let what = format_args!("{partition} could not be read for {limit:?}");
        overdue.then(|| Error::timed_out(what, cursor.retry.last_error()))
    });
    if let Some(error) = report {
        cursor.retry.succeeded();
        cursor.error.get_or_insert(error);
    }
}

impl OutOfRange {
    pub(super) fn place(self) -> Option<Place> {
        match self {
            Self::Fail => None,
            Self::Beginning => Some(Place::Beginning),
            Self::End => Some(Place::End),
        }
    }
}
