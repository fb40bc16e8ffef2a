//! Prepared transactions.
//!
//! The coordinator knows a transaction only by its epoch, and remembers only the latest. So a token is truthful
//! only if no later transaction has its epoch, and useful only until the id moves on. The producer therefore
//! always moves on after a prepared transaction, and only when the next one is wanted.

use std::time::Instant;

use super::Transactions;
use super::state::{Ending, Outcome, Promise, Purpose, Started, State};
use crate::error::Error;
use crate::protocol::routing::Router;
use crate::types::{ProducerIdentity, TransactionVersion};
use crate::wire::Transactor;

impl Transactions {
    /// The open transaction's [`end`](Self::end) will prepare it.
    pub(crate) fn make_two_phase(&mut self) {
        if let State::Open(open) = &mut self.state {
            open.two_phase = true;
        }
    }

    /// Ends the prepared transaction. One that is still being prepared can only be aborted.
    pub(crate) fn decide(&mut self, now: Instant, abort: Option<Error>) {
        match &mut self.state {
            State::Open(open) => {
                if let Some(cause) = &abort {
                    open.doom(cause);
                }
            }
            State::Prepared(from, footprint) if footprint.started == Started::No => {
                let from = from.clone();
                self.report(abort.map_or(Outcome::Committed, Outcome::Aborted));
                self.enter(State::Ready(from));
            }
            State::Prepared(from, footprint) => {
                let ending = Ending {
                    purpose: Purpose::SecondPhase,
                    from: from.clone(),
                    footprint: *footprint,
                    abort,
                    // Anyone with the token may have committed it.
                    in_doubt: true,
                    report_by: now + self.timeouts.block,
                };
                self.enter(State::Ending(ending));
            }
            _ => {}
        }
    }

    pub(crate) fn want_next(&mut self) {
        self.next_wanted = true;
    }

    pub(super) fn promise(&self) -> Option<Promise> {
        let State::Prepared(from, footprint) = &self.state else { return None };
        Some(if footprint.started == Started::No { Promise::Empty } else { Promise::Open(from.clone()) })
    }

    pub(super) fn prepared_one_ended(
        &mut self,
        now: Instant,
        ending: Ending,
        next: Option<ProducerIdentity>,
    ) {
        if ending.purpose == Purpose::Confirmation {
            return self.enter(State::Initializing(Some(next.unwrap_or(ending.from.identity))));
        }
        if next.is_some() {
            self.identity = next;
            self.marker_wait.transaction_ended(now);
        }
        self.report(ending.abort.clone().map_or(Outcome::Committed, Outcome::Aborted));
        self.enter(State::Spent(ending, next));
    }

    pub(super) fn leave_spent(&mut self, router: &Router) {
        let (State::Spent(ending, next), true) = (&self.state, self.next_wanted) else { return };
        let stays_at_2 = router.topology.cluster.transaction_version() == TransactionVersion::V2;
        let state = match next.filter(|next| stays_at_2 && next.epoch < i16::MAX) {
            Some(identity) => {
                self.heir = Some(identity);
                State::Ready(Transactor { identity, ..ending.from.clone() })
            }
            // A zombie that asked for an epoch would abort the transaction of its successor. Repeating the
            // end is harmless, and is refused unless the epoch is still ours.
            None => State::Ending(Ending { purpose: Purpose::Confirmation, ..ending.clone() }),
        };
        self.enter(state);
    }
}
