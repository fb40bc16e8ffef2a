//! The one place where senders, the handle and the driver agree on an order.
//!
//! Opening a batch, adding offsets and ending a transaction each check the gate and tell the driver under
//! one lock. So the driver hears of everything that belongs to a transaction before it hears of the end,
//! and a send that races a commit is either in the transaction or refused. The lock order is slot, then
//! gate. Appending to a batch that is already open takes no lock here.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Instant;

use tokio::sync::oneshot;

use super::cell::Cell;
use super::slot::{OpenBatch, Slot, TopicSlots};
use crate::driver::rewind::Claim;
use crate::driver::{lock, now};
use crate::error::{Error, ErrorKind};
use crate::protocol::idempotence::BatchId;
use crate::protocol::offsets::Offsets;
use crate::types::TopicPartition;

/// Numbers a producer's transactions from 1. A producer without them stays in turn 0.
pub(crate) type Turn = u64;

/// Batches are bounded by the memory budget, and the rest by the callers that wait for them.
#[derive(Debug)]
pub(super) enum Message {
    Opened { slot: Arc<Slot>, cell: Arc<Cell>, at: Instant },
    Sealed { slot: usize, batch: OpenBatch },
    Lookup { partition: TopicPartition, reply: oneshot::Sender<Result<Arc<TopicSlots>, Error>> },
    // A lookup for which nobody waits.
    Wanted(TopicPartition),
    Discard(oneshot::Sender<()>),
    Begin(Turn),
    Offsets { offsets: Offsets, claim: Option<Claim>, reply: oneshot::Sender<Result<(), Error>> },
    // The `End` that follows prepares the transaction instead of committing it.
    TwoPhase,
    End { abort: Option<Error> },
    Decide { abort: Option<Error> },
    WantNext,
    Close,
}

#[derive(Debug)]
pub(crate) struct Gate {
    inner: Mutex<Inner>,
    /// The turn for which `inner` is open, or [`NO_TURN`]. It is written only under the lock.
    open_turn: AtomicU64,
}

const NO_TURN: Turn = Turn::MAX;

#[derive(Debug)]
struct Inner {
    turn: Turn,
    state: State,
    next_batch: BatchId,
    hurry_below: BatchId,
    inbox: Vec<Message>,
    driver: Option<Waker>,
    /// False while the driver's timer is already set for an older batch's linger.
    wake_on_open: bool,
    /// The driver has ended, and collects nothing more.
    is_deserted: bool,
}

#[derive(Debug)]
enum State {
    /// With the number of sends that wait for memory or metadata.
    Open {
        waiting: usize,
    },
    /// Between transactions, with the cause if the last one was doomed.
    Shut(Option<Error>),
    Closed(Error),
}

impl Gate {
    pub(super) fn new(transactional: bool) -> Self {
        let inner = Mutex::new(Inner {
            turn: 0,
            state: if transactional { State::Shut(None) } else { State::Open { waiting: 0 } },
            next_batch: BatchId::default(),
            hurry_below: BatchId::default(),
            inbox: Vec::new(),
            driver: None,
            wake_on_open: true,
            is_deserted: false,
        });
        Self { inner, open_turn: AtomicU64::new(if transactional { NO_TURN } else { 0 }) }
    }

    fn enter(&self, turn: Turn) -> Result<MutexGuard<'_, Inner>, Error> {
        let inner = lock(&self.inner);
        match &inner.state {
            State::Open { .. } if inner.turn == turn => Ok(inner),
            State::Closed(error) => Err(error.clone()),
            State::Shut(Some(doom)) if inner.turn == turn => Err(doom.clone()),
            _ => Err(Error::new(ErrorKind::InvalidState, "the transaction has ended")),
        }
    }

    #[inline]
    pub(crate) fn is_open(&self, turn: Turn) -> bool {
        self.open_turn.load(Ordering::Acquire) == turn
    }

    pub(crate) fn check(&self, turn: Turn) -> Result<(), Error> {
        self.enter(turn).map(drop)
    }

    pub(super) fn open_batch(&self, turn: Turn, slot: &Arc<Slot>) -> Result<Arc<Cell>, Error> {
        let at = now();
        let mut inner = self.enter(turn)?;
        let cell = Cell::new(inner.next_batch);
        inner.next_batch.0 += 1;
        inner.inbox.push(Message::Opened { slot: slot.clone(), cell: cell.clone(), at });
        if inner.wake_on_open {
            wake(inner);
        }
        Ok(cell)
    }

    pub(super) fn sealed(&self, slot: usize, batch: OpenBatch) {
        post(lock(&self.inner), Message::Sealed { slot, batch });
    }

    pub(super) fn post(&self, turn: Option<Turn>, message: Message) -> Result<(), Error> {
        post(turn.map_or_else(|| self.unless_closed(), |turn| self.enter(turn))?, message);
        Ok(())
    }

    /// Gets through a closed gate too, for as long as there is a driver to answer.
    pub(super) fn discard(&self, reply: oneshot::Sender<()>) {
        let inner = lock(&self.inner);
        if !inner.is_deserted {
            post(inner, Message::Discard(reply));
        }
    }

    /// A sender that tries again and again, and never lets the driver run, asks only once.
    pub(super) fn want(&self, turn: Turn, partition: TopicPartition) -> Result<(), Error> {
        let inner = self.enter(turn)?;
        if !inner.inbox.iter().any(|message| matches!(message, Message::Wanted(it) if *it == partition)) {
            post(inner, Message::Wanted(partition));
        }
        Ok(())
    }

    fn unless_closed(&self) -> Result<MutexGuard<'_, Inner>, Error> {
        let inner = lock(&self.inner);
        if let State::Closed(error) = &inner.state { Err(error.clone()) } else { Ok(inner) }
    }

    /// Ends the lingering of every batch there is, and returns the id of the next one.
    pub(crate) fn hurry(&self) -> BatchId {
        let mut inner = lock(&self.inner);
        let next = inner.next_batch;
        inner.hurry_below = next;
        wake(inner);
        next
    }

    pub(crate) fn begin(&self, turn: Turn) -> Result<(), Error> {
        let mut inner = self.unless_closed()?;
        (inner.turn, inner.state) = (turn, State::Open { waiting: 0 });
        self.open_turn.store(turn, Ordering::Release);
        // The driver has nothing to do about it until the first batch or the end.
        inner.inbox.push(Message::Begin(turn));
        Ok(())
    }

    /// Ends transaction `turn`, unless it has ended already: the first decision stands.
    pub(crate) fn end(&self, turn: Turn, abort: Option<Error>) {
        let Ok(mut inner) = self.enter(turn) else { return };
        let left_behind = matches!(inner.state, State::Open { waiting: 1.. });
        let abort = abort.or_else(|| {
            left_behind
                .then(|| Error::new(ErrorKind::Cancelled, "a send was still waiting when the commit began"))
        });
        inner.state = State::Shut(abort.clone());
        self.open_turn.store(NO_TURN, Ordering::Release);
        inner.hurry_below = inner.next_batch;
        post(inner, Message::End { abort });
    }

    /// As [`Self::end`], but the transaction stays open at the coordinator until [`Self::decide`].
    pub(crate) fn prepare(&self, turn: Turn) {
        if self.post(Some(turn), Message::TwoPhase).is_ok() {
            self.end(turn, None);
        }
    }

    /// The second phase. A driver that has stopped has reported an outcome already.
    pub(crate) fn decide(&self, abort: Option<Error>) {
        let _ = self.post(None, Message::Decide { abort });
    }

    /// Lets the producer leave the epoch of a prepared transaction that has ended.
    pub(crate) fn want_next(&self) {
        let _ = self.post(None, Message::WantNext);
    }

    /// Counts a send as waiting, or as no longer waiting.
    pub(super) fn count_waiting(&self, turn: Turn, change: isize) -> Result<(), Error> {
        if let State::Open { waiting } = &mut self.enter(turn)?.state {
            *waiting = waiting.saturating_add_signed(change);
        }
        Ok(())
    }

    /// Refuses everything from now on with `why`, and aborts an open transaction.
    pub(crate) fn close(&self, why: Error) {
        let Ok(mut inner) = self.unless_closed() else { return };
        if matches!(inner.state, State::Open { .. }) && inner.turn > 0 {
            inner.inbox.push(Message::End { abort: Some(why.clone()) });
        }
        inner.state = State::Closed(why);
        self.open_turn.store(NO_TURN, Ordering::Release);
        inner.hurry_below = inner.next_batch;
        post(inner, Message::Close);
    }

    /// Swaps the inbox for the empty `messages`. Returns the id below which batches must not linger.
    pub(super) fn collect(&self, messages: &mut Vec<Message>) -> BatchId {
        let mut inner = lock(&self.inner);
        mem::swap(&mut inner.inbox, messages);
        inner.hurry_below
    }

    /// The driver's last collection.
    pub(super) fn desert(&self) -> Vec<Message> {
        let mut inner = lock(&self.inner);
        inner.is_deserted = true;
        mem::take(&mut inner.inbox)
    }

    /// Returns false if something came since the driver collected with that `hurry_below`.
    pub(super) fn sleep(&self, driver: &Waker, hurry_below: BatchId, lingering: bool) -> bool {
        let mut inner = lock(&self.inner);
        inner.driver = Some(driver.clone());
        inner.wake_on_open = !lingering;
        let can_wait = |message: &Message| lingering && matches!(message, Message::Opened { .. });
        inner.hurry_below == hurry_below && inner.inbox.iter().all(can_wait)
    }
}

fn post(mut inner: MutexGuard<'_, Inner>, message: Message) {
    inner.inbox.push(message);
    wake(inner);
}

fn wake(mut inner: MutexGuard<'_, Inner>) {
    let driver = inner.driver.take();
    drop(inner);
    if let Some(driver) = driver {
        driver.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_that_keeps_trying_does_not_fill_the_inbox() {
        let (gate, mut messages) = (Gate::new(false), Vec::new());
        (0..100).for_each(|attempt| gate.want(0, TopicPartition::new("t", attempt % 2)).unwrap());
        gate.collect(&mut messages);
        assert_eq!(messages.len(), 2);
    }
}
