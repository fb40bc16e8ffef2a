//! Writing batches exactly once and in order.
//!
//! [`window`] has the rules for one partition, and [`answer`] what each reply means. This file groups the
//! partitions' batches into requests.

mod answer;
mod authority;
mod pending;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

pub(crate) use authority::{Authority, Incident, SelfIssued};
pub(crate) use pending::{Ack, BatchId, Resolved};
use window::{Offer, Window};

use super::Tick;
use super::connection::CallId;
use super::routing::{Lane, Reach, Route, Router, Target};
use crate::activity::Activity;
use crate::batch::PackedBatch;
use crate::config::{ProducerSettings, ProducerTimeouts};
use crate::error::Error;
use crate::lean::{VecMap, sort_by_key};
use crate::types::{BrokerId, ProducerIdentity, Sequence, TopicPartition};
use crate::wire::{Failure, Produce, ProduceBatch, Produced};

/// A request takes no further batch once it has this much. Brokers accept 100 MiB.
const REQUEST_BYTES: usize = 8 << 20;
const REQUEST_BATCHES: usize = 1024;
/// While memory is short, a request takes only the oldest quarter of the batches, but at least this many. That leaves
/// most of the memory to the open ones, which then leave several times as large.
const SCARCE_BATCHES: usize = 128;
/// This many batches in two requests keep a broker busy for a round trip. Others do better to
/// stay open and grow, since both sides pay for each batch.
const BUSY_BATCHES: usize = 2 * SCARCE_BATCHES;
/// Looking at this many windows costs less than setting a timer.
const FEW_WINDOWS: usize = 16;

/// Takes an open batch away from its senders. `None` means that it will come through
/// [`Windows::closed`] instead.
pub(crate) type Seal<'a> = &'a mut dyn FnMut(usize, BatchId) -> Option<PackedBatch>;

#[derive(Debug)]
pub(crate) enum Event {
    Sent(BatchId),
    Resolved(Resolved),
    /// The broker found a batch too large, so the slot's topic should get smaller ones.
    TooLarge {
        slot: usize,
        plain_bytes: usize,
    },
}

/// All that a window touches outside itself.
struct Outside<'a> {
    authority: &'a mut dyn Authority,
    events: &'a mut VecDeque<Event>,
    seal: Seal<'a>,
}

/// The windows of all partitions that a producer has written to. Each is known by its slot number.
#[derive(Debug)]
pub(crate) struct Windows {
    timeouts: ProducerTimeouts,
    max_in_flight: usize,
    first_sequence: Sequence,
    transactional: bool,
    windows: BTreeMap<usize, Window>,
    /// The slots whose windows are not idle.
    active: BTreeSet<usize>,
    /// Those in flight, each with its number of batches.
    requests: VecMap<CallId, (BrokerId, usize)>,
    /// Batches with a lower id do not linger.
    hurry_below: BatchId,
    newest_opened: Option<Instant>,
    pub(crate) is_short_of_memory: bool,
    events: VecDeque<Event>,
}

/// A batch that could go to a broker now.
struct Candidate {
    slot: usize,
    route: Route,
    identity: ProducerIdentity,
    offer: Offer,
}

impl Windows {
    pub(crate) fn new(settings: &ProducerSettings, transactional: bool) -> Self {
        Self {
            timeouts: settings.timeouts,
            max_in_flight: settings.max_in_flight,
            first_sequence: settings.first_sequence,
            transactional,
            windows: BTreeMap::new(),
            active: BTreeSet::new(),
            requests: VecMap::new(),
            hurry_below: BatchId::default(),
            newest_opened: None,
            is_short_of_memory: false,
            events: VecDeque::new(),
        }
    }

    /// A batch got its first record at `opened`.
    pub(crate) fn opened(
        &mut self,
        slot: usize,
        partition: &TopicPartition,
        batch: BatchId,
        opened: Instant,
    ) {
        let new = || Window::new(partition.clone(), self.transactional, self.first_sequence);
        self.windows.entry(slot).or_insert_with(new).opened(batch, opened);
        self.active.insert(slot);
        self.newest_opened = Some(opened);
    }

    /// A batch takes no more records. With `None` it is still being compressed.
    pub(crate) fn closed(&mut self, slot: usize, batch: BatchId, packed: Option<PackedBatch>) {
        if let Some(window) = self.windows.get_mut(&slot) {
            window.closed(batch, packed);
        }
    }

    /// Ends the lingering of all batches before `next`.
    pub(crate) fn hurry(&mut self, next: BatchId) {
        self.hurry_below = self.hurry_below.max(next);
    }

    /// Gives up on every batch there is. Those in flight are waited out.
    pub(crate) fn abandon(&mut self, cause: &Error) {
        for active in &self.active {
            self.windows.entry(*active).and_modify(|window| _ = window.doom(cause));
        }
    }

    /// Whether every batch is resolved and every request answered, as of the last [`Self::drive`].
    pub(crate) fn is_drained(&self) -> bool {
        self.active.is_empty()
    }

    /// The latest failure of a partition that is held up by one.
    pub(crate) fn last_error(&self) -> Option<&Error> {
        self.active.iter().find_map(|slot| self.windows.get(slot)?.retry.last_error())
    }

    pub(crate) fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub(crate) fn handle_reply(
        &mut self,
        now: Instant,
        id: CallId,
        (request, result): (Produce, Result<Vec<Produced>, Failure>),
        router: &mut Router,
        authority: &mut dyn Authority,
    ) {
        self.requests.remove(&id);
        let mut out = Outside { authority, events: &mut self.events, seal: &mut |_, _| None };
        for (index, ProduceBatch { tag, .. }) in request.batches.into_iter().enumerate() {
            if let Some(window) = self.windows.get_mut(&tag.0) {
                window.handle_answer(
                    now,
                    tag,
                    result.as_ref().map(|answers| &answers[index]),
                    router,
                    &mut out,
                );
            }
        }
    }

    /// Returns whether a round is due before any newer batch can be, as it is while one lingers.
    pub(crate) fn drive(
        &mut self,
        tick: &mut Tick,
        router: &mut Router,
        authority: &mut dyn Authority,
        seal: Seal<'_>,
    ) -> bool {
        let mut out = Outside { authority, events: &mut self.events, seal };
        let mut candidates = VecMap::<BrokerId, Vec<Candidate>>::new();
        self.active.retain(|&slot| {
            let Some(window) = self.windows.get_mut(&slot) else { return false };
            if let Some(error) = window.retry.hopeless(tick, &router.pacing) {
                window.doom(&error);
                window.retry.succeeded();
            }
            window.sweep(tick, self.timeouts.delivery, slot, &mut out);
            if let Some(candidate) = candidate(tick, slot, window, self.max_in_flight, router, &mut out) {
                candidates.get_or_default(candidate.route.broker).push(candidate);
            }
            if window.is_idle() {
                window.retry.succeeded();
            }
            !window.is_idle()
        });

        let mut lingering = false;
        for (broker, mut candidates) in candidates {
            // When one batch is due, the others for its broker ride along.
            let is_due = |Candidate { offer, .. }: &Candidate| {
                !offer.is_open
                    || offer.batch < self.hurry_below
                    || tick.reached(offer.opened + self.timeouts.linger)
            };
            if !candidates.iter().any(is_due) {
                lingering = true;
            } else if self.has_room(tick, broker, &candidates, router) {
                sort_by_key(&mut candidates, |candidate| candidate.offer.batch);
                self.send(tick.now(), broker, &candidates, router, authority, seal);
                tick.again();
            }
        }
        // A round looks at every active window, so one for each new batch would cost their number squared.
        let is_busy = self.active.len() > FEW_WINDOWS;
        lingering || is_busy && self.newest_opened.is_some_and(|it| !tick.reached(it + self.timeouts.linger))
    }

    /// Batches are stamped only for a live connection, so that an outage leaves them certainly unsent.
    fn has_room(
        &mut self,
        tick: &mut Tick,
        broker: BrokerId,
        candidates: &[Candidate],
        router: &mut Router,
    ) -> bool {
        match router.reach(tick, broker, Lane::Produce) {
            Reach::Ready => {
                let sizes =
                    self.requests.values().filter(|(to, _)| *to == broker).map(|(_, batches)| batches);
                let (requests, batches) = (sizes.clone().count(), sizes.sum::<usize>());
                return requests < self.max_in_flight && (requests < 2 || batches < BUSY_BATCHES);
            }
            Reach::Pending => {}
            Reach::Failed(error) => {
                for candidate in candidates {
                    self.windows.entry(candidate.slot).and_modify(|window| {
                        router.refresh_topic(tick.now(), &window.partition.topic);
                        blocked(tick, window, error.clone(), router);
                    });
                }
            }
        }
        false
    }

    fn send(
        &mut self,
        now: Instant,
        broker: BrokerId,
        candidates: &[Candidate],
        router: &mut Router,
        authority: &mut dyn Authority,
        seal: Seal<'_>,
    ) {
        let most =
            if self.is_short_of_memory { SCARCE_BATCHES.max(candidates.len() / 4) } else { REQUEST_BATCHES };
        let candidates = &candidates[..candidates.len().min(most)];
        let (mut batches, mut bytes) = (Vec::with_capacity(candidates.len()), 0);
        for &Candidate { slot, route, identity, offer } in candidates {
            let Some(window) = self.windows.get_mut(&slot).filter(|_| bytes < REQUEST_BYTES) else { break };
            if offer.is_open {
                window.closed(offer.batch, seal(slot, offer.batch));
            }
            let Some((batch, records)) = window.send(now, slot, route, identity) else { continue };
            self.events.push_back(Event::Sent(offer.batch));
            router.note(broker, || Activity::Batch {
                partition: batch.partition.clone(),
                records,
                bytes: batch.header.len() + batch.body.len(),
                waited: now - offer.opened,
                is_retry: offer.is_retry,
            });
            bytes += batch.body.len();
            batches.push(batch);
        }
        if !batches.is_empty() {
            // The broker gives up on its followers first, since its answer says more than our timeout.
            let timeout = self.timeouts.request * 3 / 4;
            let load = (broker, batches.len());
            let request = Produce { transaction: authority.authorize_request(), timeout, batches };
            self.requests.insert(router.call(now, Target::Broker(broker, Lane::Produce), request), load);
        }
    }
}

fn candidate(
    tick: &mut Tick,
    slot: usize,
    window: &mut Window,
    max_in_flight: usize,
    router: &mut Router,
    out: &mut Outside<'_>,
) -> Option<Candidate> {
    if !window.has_batches() {
        return None;
    }
    let route = router.route(tick.now(), &window.partition);
    let route = route.map_err(|error| blocked(tick, window, error, router)).ok()??;
    if window.check_topic(route.topic_id, out) {
        tick.again();
        return None;
    }
    let identity = out.authority.admit(tick, &window.partition).filter(|_| window.retry.is_due(tick))?;
    let offer = window.offer(tick.now(), route.broker, identity, max_in_flight)?;
    Some(Candidate { slot, route, identity, offer })
}

fn blocked(tick: &mut Tick, window: &mut Window, error: Error, router: &Router) {
    window.retry.blocked(tick.now(), error);
    if let Some(error) = window.retry.hopeless(tick, &router.pacing) {
        if window.doom(&error) {
            tick.again();
        }
        window.retry.succeeded();
    }
}
