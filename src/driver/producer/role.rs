//! One round of a producer's driver: from the inbox, through the state machines, to the waiting callers.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::oneshot;

use super::Shared;
use super::cell::Cell;
use super::gate::Message;
use super::ledger::Ledger;
use super::meter::Meter;
use super::pack::Packer;
use super::topics::Topics;
use crate::driver::rewind::Claim;
use crate::driver::{Role, lock, stopped};
use crate::error::{Error, ErrorKind};
use crate::lean::VecMap;
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::idempotence::{Authority, BatchId, Event, Incident, SelfIssued, Windows};
use crate::protocol::routing::Router;
use crate::protocol::transaction::{Outcome, Status, Transactions};
use crate::wire::Exchange;

pub(super) struct ProducerRole {
    shared: Arc<Shared>,
    issuer: Issuer,
    windows: Windows,
    topics: Topics,
    ledger: Ledger,
    meter: Meter,
    packer: Packer,
    messages: Vec<Message>,
    offset_waiters: VecMap<u64, oneshot::Sender<Result<(), Error>>>,
    offsets_sent: u64,
    /// Answered at the end of the round, when the discarded batches are resolved.
    discards: Vec<oneshot::Sender<()>>,
    /// The consumers' offsets in the current transaction.
    claims: Vec<Claim>,
    published_resolved_below: BatchId,
    /// Set once the gate has closed: when to stop waiting for a coordinator.
    exit_by: Option<Instant>,
}

/// Where the producer id and the epoch come from.
enum Issuer {
    SelfIssued(SelfIssued),
    Transactional(Box<Transactions>),
}

impl Issuer {
    fn authority(&mut self) -> &mut dyn Authority {
        match self {
            Self::SelfIssued(identity) => identity,
            Self::Transactional(transactions) => &mut **transactions,
        }
    }

    fn fatal(&self) -> Option<&Error> {
        match self {
            Self::SelfIssued(identity) => identity.fatal(),
            Self::Transactional(transactions) => transactions.fatal(),
        }
    }

    /// Why no further batch may be sent.
    fn doom(&self) -> Option<&Error> {
        match self {
            Self::SelfIssued(identity) => identity.fatal(),
            Self::Transactional(transactions) => transactions.doom(),
        }
    }

    fn changed_status(&mut self) -> Option<Status> {
        match self {
            Self::SelfIssued(identity) => identity.take_changed().then(|| Status {
                ready: identity.held().is_some(),
                identity: identity.held(),
                fatal: identity.fatal().cloned(),
                last_error: identity.last_error().cloned(),
                ..Status::default()
            }),
            Self::Transactional(transactions) => transactions.changed_status(),
        }
    }
}

impl ProducerRole {
    pub(super) fn new(shared: Arc<Shared>, transactional_id: Option<Arc<str>>) -> Self {
        let settings = &shared.settings;
        Self {
            windows: Windows::new(settings, transactional_id.is_some()),
            issuer: match transactional_id {
                Some(id) => Issuer::Transactional(Box::new(Transactions::new(id, settings.timeouts))),
                None => Issuer::SelfIssued(SelfIssued::default()),
            },
            topics: Topics::default(),
            ledger: Ledger::default(),
            meter: Meter::new(shared.clone()),
            packer: Packer::new(settings, shared.nature),
            messages: Vec::new(),
            offset_waiters: VecMap::new(),
            offsets_sent: 0,
            discards: Vec::new(),
            claims: Vec::new(),
            published_resolved_below: BatchId::default(),
            exit_by: None,
            shared,
        }
    }

    fn take_message(&mut self, now: Instant, message: Message, router: &Router) {
        self.meter.message(now, &message);
        let block = self.shared.settings.timeouts.block;
        match (message, &mut self.issuer) {
            (Message::Opened { slot, cell, at }, _) => {
                self.windows.opened(slot.number, &slot.partition, cell.batch, at);
                self.ledger.opened(cell);
            }
            (Message::Sealed { slot, batch }, _) => {
                self.ledger.sealed(&batch);
                self.windows.closed(slot, batch.id(), self.packer.pack(slot, batch));
            }
            (Message::Lookup { partition, reply }, _) => self.topics.look_up(partition, now + block, reply),
            (Message::Wanted(partition), _) => self.topics.want(partition, now + block),
            (Message::Discard(reply), _) => {
                self.windows.abandon(&Error::new(ErrorKind::Cancelled, "the record was discarded"));
                self.discards.push(reply);
            }
            (Message::Close, _) => {
                self.exit_by = Some(now + block);
                // Senders that wait for memory look at the gate again.
                self.shared.publish(|_| {});
            }
            (Message::Begin(turn), Issuer::Transactional(transactions)) => transactions.begin(turn, router),
            (Message::Offsets { offsets, claim, reply }, Issuer::Transactional(transactions)) => {
                self.claims.extend(claim);
                self.offsets_sent += 1;
                self.offset_waiters.insert(self.offsets_sent, reply);
                transactions.add_offsets(now, self.offsets_sent, offsets);
            }
            (Message::End { abort }, Issuer::Transactional(transactions)) => {
                transactions.end(now, abort.as_ref())
            }
            (Message::TwoPhase, Issuer::Transactional(transactions)) => transactions.make_two_phase(),
            (Message::Decide { abort }, Issuer::Transactional(transactions)) => {
                transactions.decide(now, abort)
            }
            (Message::WantNext, Issuer::Transactional(transactions)) => transactions.want_next(),
            (_, Issuer::SelfIssued(_)) => {}
        }
    }

    /// Returns whether a batch is lingering.
    fn drive_windows(&mut self, tick: &mut Tick, router: &mut Router) -> bool {
        let doomed = self.issuer.doom().is_some();
        if let Some(cause) = self.issuer.doom() {
            self.windows.abandon(cause);
        }
        let mut seal = |slot, batch| {
            let batch = self.topics.slot(slot).seal(batch)?;
            self.ledger.sealed(&batch);
            self.packer.pack(slot, batch)
        };
        let lingering = self.windows.drive(tick, router, self.issuer.authority(), &mut seal);
        match &mut self.issuer {
            Issuer::SelfIssued(identity) => identity.drive(tick, router),
            Issuer::Transactional(transactions) => transactions.drive(tick, router, &self.windows),
        }
        if !doomed && self.issuer.doom().is_some() {
            tick.again();
        }
        lingering
    }

    /// Stops senders before they are told of a failure, so that none can see it and still get through.
    fn shut_gate_if_doomed(&mut self) {
        match (&self.issuer, self.issuer.fatal()) {
            (_, Some(fatal)) => {
                self.shared.gate.close(fatal.clone());
                self.topics.fail_lookups(fatal);
            }
            (Issuer::Transactional(transactions), None) => {
                if let Some(doom) = transactions.doom() {
                    self.shared.gate.end(transactions.turn(), Some(doom.clone()));
                }
            }
            (Issuer::SelfIssued(_), None) => {}
        }
    }

    fn report(&mut self) {
        while let Some(event) = self.windows.next_event() {
            match event {
                Event::Sent(batch) => self.ledger.sent(batch),
                Event::Resolved(part) => {
                    self.meter.resolved(&part, self.ledger.unresolved(part.batch));
                    let failed = self.ledger.resolve(part);
                    self.keep_for_close(failed);
                }
                Event::TooLarge { slot, plain_bytes } => self.topics.shrink_batches(slot, plain_bytes),
            }
        }
        if let Issuer::Transactional(transactions) = &mut self.issuer {
            while let Some((token, result)) = transactions.next_offsets_result() {
                if let Some(waiter) = self.offset_waiters.remove(&token) {
                    _ = waiter.send(result);
                }
            }
        }
        let (status, resolved_below) = (self.issuer.changed_status(), self.ledger.resolved_below());
        self.meter.status(status.as_ref());
        // Consumers learn the outcome before the producer's handle does.
        match status.as_ref().and_then(|status| status.outcome.as_ref()) {
            Some(Outcome::Committed) => self.claims.drain(..).for_each(Claim::committed),
            Some(Outcome::Unknowable(_)) => self.claims.drain(..).for_each(Claim::never_known),
            Some(Outcome::Aborted(_) | Outcome::Aborting { .. } | Outcome::Failed(_)) => self.claims.clear(),
            Some(Outcome::Undecided(_)) | None => {}
        }
        if std::mem::replace(&mut self.published_resolved_below, resolved_below) != resolved_below
            || status.is_some()
        {
            self.shared.publish(|published| {
                published.resolved_below = resolved_below;
                if let Some(status) = status {
                    published.status = status;
                }
            });
        }
    }

    /// In a transaction, the commit reports any failure.
    fn keep_for_close(&self, failed: impl IntoIterator<Item = Arc<Cell>>) {
        for cell in failed {
            if matches!(self.issuer, Issuer::SelfIssued(_)) {
                lock(&self.shared.unreported).watch(cell);
            }
        }
    }

    fn may_exit(&self, tick: &mut Tick) -> bool {
        let settled = match &self.issuer {
            Issuer::SelfIssued(_) => true,
            Issuer::Transactional(transactions) => transactions.is_between_transactions(),
        };
        self.exit_by.is_some_and(|exit_by| self.ledger.is_empty() && (settled || tick.reached(exit_by)))
    }
}

impl Role for ProducerRole {
    fn span(&self, client_id: &str) -> tracing::Span {
        let transactional_id =
            if let Issuer::Transactional(it) = &self.issuer { Some(it.id()) } else { None };
        tracing::info_span!(parent: None, "producer", client_id, transactional_id)
    }

    fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        self.meter.reply(&exchange);
        match (exchange, &mut self.issuer) {
            (Exchange::Produce(asked, result), issuer) => {
                self.windows.handle_reply(now, id, (asked, result), router, issuer.authority());
            }
            (Exchange::InitProducerId(_, result), Issuer::SelfIssued(identity)) => {
                identity.handle_init(now, result, router)
            }
            (exchange, Issuer::Transactional(transactions)) => {
                transactions.handle_reply(now, exchange, router)
            }
            (_, Issuer::SelfIssued(_)) => {}
        }
    }

    fn drive(&mut self, cx: &mut Context<'_>, tick: &mut Tick, router: &mut Router) -> ControlFlow<()> {
        let mut messages = std::mem::take(&mut self.messages);
        let hurry_below = self.shared.gate.collect(&mut messages);
        messages.drain(..).for_each(|message| self.take_message(tick.now(), message, router));
        self.messages = messages;
        self.windows.hurry(hurry_below);
        self.windows.is_short_of_memory = self.shared.pool.in_use() > self.shared.settings.buffer_bytes / 2;
        if let Some(fatal) = router.fatal() {
            self.issuer.authority().note(Incident::Fatal(fatal));
        }

        self.topics.drive(tick, router, &self.shared);
        let lingering = self.drive_windows(tick, router);
        while let Poll::Ready(packed) = self.packer.poll_packed(cx) {
            let Ok((slot, batch, packed)) = packed else { return ControlFlow::Break(()) };
            self.windows.closed(slot, batch, Some(packed));
            tick.again();
        }
        self.shut_gate_if_doomed();
        self.report();
        self.discards.drain(..).for_each(|reply| _ = reply.send(()));

        if self.may_exit(tick) {
            let closed = Error::new(ErrorKind::Closed, "the producer is closed");
            self.topics.fail_lookups(&closed);
            self.issuer.authority().note(Incident::Fatal(&closed));
            return ControlFlow::Break(());
        }
        if !self.shared.gate.sleep(cx.waker(), hurry_below, lingering) {
            tick.again();
        }
        ControlFlow::Continue(())
    }
}

impl Drop for ProducerRole {
    /// After an orderly exit nothing is left. After any other, this fails whoever still waits.
    fn drop(&mut self) {
        let cause = stopped();
        self.issuer.authority().note(Incident::Fatal(&cause));
        self.shared.gate.close(cause.clone());
        let mut unpacked: Vec<_> =
            self.topics.all_slots().iter().filter_map(|slot| lock(&slot.state).seal()).collect();
        for message in self.shared.gate.desert() {
            match message {
                Message::Opened { cell, .. } => self.ledger.opened(cell),
                Message::Sealed { batch, .. } => unpacked.push(batch),
                _ => {}
            }
        }
        for batch in unpacked {
            self.ledger.sealed(&batch);
            self.packer.unload(batch);
        }
        self.report();
        let failed: Vec<_> = self.ledger.give_up(&cause).collect();
        self.keep_for_close(failed);
        self.shared.publish(|published| published.exited = true);
    }
}
