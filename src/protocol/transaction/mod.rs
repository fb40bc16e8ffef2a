//! The conversation with the transaction coordinator, in protocol versions 1 and 2 (KIP-890).
//!
//! | Step | Version 1 | Version 2 |
//! |---|---|---|
//! | Take the id | InitProducerId | the same |
//! | First write to a partition | AddPartitionsToTxn, then Produce | Produce |
//! | Offsets | AddOffsetsToTxn, then TxnOffsetCommit | TxnOffsetCommit |
//! | End | EndTxn, and the epoch stays | EndTxn, which returns the next epoch |
//!
//! One request is in flight at a time. [`state`] has the states, this file what is sent in each, and
//! [`replies`] where each answer leads. [`two_phase`] adds the states of a prepared transaction.

mod marker_wait;
mod replies;
mod state;
mod two_phase;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use marker_wait::MarkerWait;
use state::{Ending, Open, Purpose, QueuedOffsets, Started, State};
pub(crate) use state::{Outcome, Promise, Status};

use super::idempotence::{Authority, Incident, Windows};
use super::offsets::Offsets;
use super::routing::{Router, Target};
use super::{Retry, Tick};
use crate::config::ProducerTimeouts;
use crate::error::{Error, ErrorKind};
use crate::types::{ProducerIdentity, TopicPartition, TransactionVersion};
use crate::wire::{
    AddOffsetsToTxn, AddPartitionsToTxn, CoordinatorKey, EndTxn, InitProducerId, Request, Transactor,
    TxnOffsetCommit,
};

/// Calls of `send_offsets` that may wait at once.
const QUEUED_OFFSETS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Transactions {
    id: Arc<str>,
    timeouts: ProducerTimeouts,
    state: State,
    /// The latest that the coordinator granted. It outlasts the states.
    identity: Option<ProducerIdentity>,
    turn: u64,
    outcome: Option<Outcome>,
    awaiting_reply: bool,
    retry: Retry,
    marker_wait: MarkerWait,
    offsets_results: VecDeque<(u64, Result<(), Error>)>,
    status_changed: bool,
    stray_init: bool,
    /// The handle waits to begin the transaction after a prepared one.
    next_wanted: bool,
    /// The epoch after a prepared transaction of version 2. An end under version 1 would keep that epoch, and
    /// the coordinator would give its outcome to the holder of the token.
    heir: Option<ProducerIdentity>,
}

impl Transactions {
    pub(crate) fn new(id: Arc<str>, timeouts: ProducerTimeouts) -> Self {
        Self {
            id,
            timeouts,
            state: State::Initializing(None),
            identity: None,
            turn: 0,
            outcome: None,
            awaiting_reply: false,
            retry: Retry::default(),
            marker_wait: MarkerWait::default(),
            offsets_results: VecDeque::new(),
            status_changed: false,
            stray_init: false,
            next_wanted: false,
            heir: None,
        }
    }

    /// Opens transaction number `turn`. Nothing is sent: the coordinator hears of it with its first write.
    pub(crate) fn begin(&mut self, turn: u64, router: &Router) {
        self.turn = turn;
        self.outcome = None;
        self.next_wanted = false;
        match &self.state {
            State::Ready(from) => {
                let mut from = from.clone();
                // Version 2 leaves a fresh epoch behind, so it can follow a downgrade at any time.
                if router.topology.cluster.transaction_version() == TransactionVersion::V1
                    && self.heir != Some(from.identity)
                {
                    from.version = TransactionVersion::V1;
                }
                self.enter(State::Open(Open::new(from)));
            }
            State::Fatal(error) => self.report(Outcome::Failed(error.clone())),
            _ => self
                .stop(&Error::new(ErrorKind::InvalidState, "a transaction began before the last one ended")),
        }
    }

    /// The result comes from [`Self::next_offsets_result`], under `token`.
    pub(crate) fn add_offsets(&mut self, now: Instant, token: u64, offsets: Offsets) {
        let State::Open(open) = &mut self.state else {
            let ended = Error::new(ErrorKind::InvalidState, "the transaction has ended");
            return self.offsets_results.push_back((token, Err(self.doom().cloned().unwrap_or(ended))));
        };
        if open.offsets.len() >= QUEUED_OFFSETS {
            open.doom(&Error::new(
                ErrorKind::InvalidState,
                "over a thousand calls of send_offsets are waiting",
            ));
        }
        open.offsets.push_back(QueuedOffsets { token, offsets, queued_at: now, unanswered: false });
    }

    /// Nothing more will be added. Without a cause to `abort`, the transaction commits if it still can.
    pub(crate) fn end(&mut self, now: Instant, abort: Option<&Error>) {
        if let State::Open(open) = &mut self.state {
            open.report_by.get_or_insert(now + self.timeouts.block);
            if let Some(cause) = abort {
                open.doom(cause);
            }
            self.status_changed = true;
        }
    }

    /// Why the current transaction's records must not be sent, if they must not.
    pub(crate) fn doom(&self) -> Option<&Error> {
        match &self.state {
            State::Open(open) => open.doom.as_ref(),
            State::Fatal(error) => Some(error),
            _ => None,
        }
    }

    pub(crate) fn fatal(&self) -> Option<&Error> {
        if let State::Fatal(error) = &self.state { Some(error) } else { None }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn turn(&self) -> u64 {
        self.turn
    }

    /// Whether no transaction is open or being ended.
    pub(crate) fn is_between_transactions(&self) -> bool {
        match &self.state {
            State::Ending(ending) => !ending.purpose.decides_outcome(),
            state => !matches!(state, State::Open(_)),
        }
    }

    pub(crate) fn changed_status(&mut self) -> Option<Status> {
        std::mem::take(&mut self.status_changed).then(|| Status {
            turn: self.turn,
            outcome: self.outcome.clone(),
            prepared: self.promise(),
            stray_init: self.stray_init,
            ready: matches!(self.state, State::Ready(_)),
            fatal: self.fatal().cloned(),
            identity: self.identity,
            last_error: self.retry.last_error().cloned(),
        })
    }

    pub(crate) fn next_offsets_result(&mut self) -> Option<(u64, Result<(), Error>)> {
        self.offsets_results.pop_front()
    }

    /// Finishes the producer for good.
    pub(crate) fn stop(&mut self, error: &Error) {
        // Callers try again after a retriable error, which here would be for ever.
        let error = &match error.is_retriable() {
            true => error.caused(ErrorKind::Broker, "the producer stopped"),
            false => error.clone(),
        };
        match &mut self.state {
            State::Fatal(_) => return,
            State::Open(open) => {
                self.offsets_results.extend(open.offsets.drain(..).map(|it| (it.token, Err(error.clone()))));
                self.outcome = Some(Outcome::Failed(error.clone()));
            }
            State::Prepared(..) => self.outcome = Some(Outcome::Unknowable(error.clone())),
            State::Ending(ending) if ending.purpose.decides_outcome() => {
                let in_doubt = ending.in_doubt || (self.awaiting_reply && ending.abort.is_none());
                self.outcome =
                    Some(if in_doubt { Outcome::Unknowable } else { Outcome::Failed }(error.clone()));
            }
            State::Initializing(_) | State::Ready(_) | State::Ending(_) | State::Spent(..) => {}
        }
        tracing::debug!(id = %self.id, %error, "the transactional producer stopped");
        self.enter(State::Fatal(error.clone()));
    }

    pub(crate) fn drive(&mut self, tick: &mut Tick, router: &mut Router, windows: &Windows) {
        if let State::Open(open) = &mut self.state {
            open.watch_topics(|name| router.topology.topic(name)?.id);
        }
        self.check_deadlines(tick, router, windows);
        self.leave_open(tick, windows.is_drained());
        self.leave_spent(router);
        if !self.awaiting_reply
            && self.retry.is_due(tick)
            && let Some((coordinator, request)) = self.next_request(tick)
        {
            router.call(tick.now(), Target::Coordinator(coordinator), request);
            self.awaiting_reply = true;
        }
        if matches!(self.state, State::Open(_)) {
            self.marker_wait.drive(tick.now(), &self.id, router);
        }
    }

    fn check_deadlines(&mut self, tick: &mut Tick, router: &Router, windows: &Windows) {
        let (block, delivery) = (self.timeouts.block, self.timeouts.delivery);
        let last_error = self.retry.last_error();
        let late = || {
            let what = format_args!("the transaction did not end within {block:?}");
            Error::timed_out(what, last_error.or_else(|| windows.last_error()))
        };
        let overdue = match &mut self.state {
            State::Open(open) => {
                let offsets_late =
                    open.offsets.front().is_some_and(|it| tick.reached(it.queued_at + delivery));
                let cause = self.retry.hopeless(tick, &router.pacing).or_else(|| {
                    let what = format_args!("the offsets were not accepted within {delivery:?}");
                    offsets_late.then(|| Error::timed_out(what, last_error))
                });
                let overdue = self.outcome.is_none() && open.report_by.is_some_and(|time| tick.reached(time));
                if let Some(cause) = cause.or_else(|| overdue.then(late)).filter(|_| open.doom.is_none()) {
                    open.doom(&cause);
                    tick.again();
                }
                if let Some(doom) = &open.doom {
                    self.offsets_results
                        .extend(open.offsets.drain(..).map(|it| (it.token, Err(doom.clone()))));
                }
                open.doom.clone().filter(|_| overdue).map(|cause| Outcome::Aborting { cause, delay: late() })
            }
            State::Ending(ending) if self.outcome.is_none() && tick.reached(ending.report_by) => {
                let in_doubt = ending.in_doubt || (self.awaiting_reply && ending.abort.is_none());
                Some(match in_doubt {
                    true => Outcome::Undecided(late()),
                    // No commit can have arrived, so it is still ours to decide that none will.
                    false => Outcome::Aborting {
                        cause: ending.abort.get_or_insert_with(late).clone(),
                        delay: late(),
                    },
                })
            }
            _ => None,
        };
        if let Some(outcome) = overdue {
            self.report(outcome);
        }
    }

    /// Moves on to EndTxn once everything before it has been answered. Otherwise a write could arrive
    /// after the marker, and so join the next transaction or hold readers back for ever.
    fn leave_open(&mut self, tick: &mut Tick, drained: bool) {
        let State::Open(open) = &mut self.state else { return };
        let Some(report_by) =
            open.report_by.filter(|_| drained && !self.awaiting_reply && open.offsets.is_empty())
        else {
            return;
        };
        let (from, footprint, abort) = (open.from.clone(), open.footprint, open.doom.take());
        if open.two_phase && abort.is_none() {
            self.enter(State::Prepared(from, footprint));
        } else if footprint.started == Started::No {
            // The coordinator would refuse to commit a transaction that it has not heard of.
            self.report(abort.map_or(Outcome::Committed, Outcome::Aborted));
            self.enter(State::Ready(from));
        } else {
            let purpose = Purpose::OnePhase;
            self.enter(State::Ending(Ending { purpose, from, footprint, abort, in_doubt: false, report_by }));
            tick.again();
        }
    }

    fn next_request(&mut self, tick: &mut Tick) -> Option<(CoordinatorKey, Request)> {
        let request = match &mut self.state {
            State::Initializing(current) => {
                let transaction_timeout = self.timeouts.transaction;
                InitProducerId {
                    transactional_id: Some(self.id.clone()),
                    transaction_timeout,
                    current: *current,
                }
                .into()
            }
            State::Ending(ending) => {
                EndTxn { from: ending.from.clone(), commit: ending.abort.is_none() }.into()
            }
            State::Open(open) if open.doom.is_none() => {
                let unregistered = open.partitions.iter().filter(|(_, registered)| !**registered);
                let partitions: Vec<_> = unregistered.map(|(partition, _)| partition.clone()).collect();
                if !partitions.is_empty() {
                    AddPartitionsToTxn { from: open.from.clone(), partitions }.into()
                } else {
                    let offsets = &open.offsets.front().filter(|_| !self.marker_wait.holds(tick))?.offsets;
                    let member = match offsets.member() {
                        Ok(member) => member,
                        Err(cause) => {
                            open.doom(&cause);
                            tick.again();
                            return None;
                        }
                    };
                    let (from, group) = (open.from.clone(), offsets.group.clone());
                    if from.version == TransactionVersion::V1 && !open.groups.contains(&group) {
                        AddOffsetsToTxn { from, group }.into()
                    } else {
                        let request = TxnOffsetCommit {
                            from,
                            group: group.clone(),
                            member,
                            offsets: offsets.entries.clone(),
                        };
                        open.started(Started::Yes);
                        return Some((CoordinatorKey::Group(group), request.into()));
                    }
                }
            }
            _ => return None,
        };
        Some((self.coordinator(), request))
    }

    fn coordinator(&self) -> CoordinatorKey {
        CoordinatorKey::Transaction(self.id.clone())
    }

    fn enter(&mut self, state: State) {
        match &state {
            State::Ending(Ending { purpose: Purpose::Renewal, .. }) => {
                tracing::info!("aborting once more, for an epoch that no successor can hold too");
            }
            State::Ending(Ending { abort: Some(cause), .. }) => {
                tracing::info!(turn = self.turn, %cause, "aborting the transaction");
            }
            State::Initializing(Some(identity)) => {
                tracing::info!(
                    ?identity,
                    "asking for a new epoch, so that no late request can join the next transaction"
                );
            }
            _ => {}
        }
        if let State::Ready(Transactor { identity, .. })
        | State::Initializing(Some(identity))
        | State::Ending(Ending {
            purpose: Purpose::Renewal, from: Transactor { identity, .. }, ..
        }) = &state
        {
            self.identity = Some(*identity);
        }
        self.state = state;
        self.retry.succeeded();
        self.status_changed = true;
    }

    fn report(&mut self, outcome: Outcome) {
        tracing::debug!(id = %self.id, turn = self.turn, ?outcome, "transaction outcome");
        self.outcome = Some(outcome);
        self.status_changed = true;
    }
}

impl Authority for Transactions {
    fn admit(&mut self, tick: &mut Tick, partition: &TopicPartition) -> Option<ProducerIdentity> {
        let State::Open(open @ Open { doom: None, .. }) = &mut self.state else { return None };
        let registered = *open.partitions.entry(partition.clone()).or_insert_with(|| {
            open.topics.get_or_default(partition.topic.clone());
            open.from.version == TransactionVersion::V2
        });
        (registered && !self.marker_wait.holds(tick)).then_some(open.from.identity)
    }

    fn authorize_request(&mut self) -> Option<(Arc<str>, TransactionVersion)> {
        let State::Open(open) = &mut self.state else { return None };
        // Under version 2 even a failed write may have registered its partition, and an abort is always legal.
        open.started(Started::Yes);
        Some((self.id.clone(), open.from.version))
    }

    fn note(&mut self, incident: Incident<'_>) {
        match (incident, &mut self.state) {
            (Incident::Fatal(error), _) => self.stop(error),
            (Incident::Accepted, State::Open(open)) => open.footprint.was_open = true,
            (Incident::Failed(cause) | Incident::Diverged(cause), State::Open(open)) => open.doom(cause),
            (Incident::Unanswered | Incident::Gap(_), State::Open(open)) => {
                open.footprint.taints_epoch = true
            }
            (Incident::Recreated(partition), State::Open(open))
                if open.partitions.contains_key(partition) =>
            {
                open.lose_topic(&partition.topic)
            }
            _ => {}
        }
    }

    fn last_error(&self) -> Option<&Error> {
        self.retry.last_error()
    }
}
