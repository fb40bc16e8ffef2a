//! Avoiding a 20 ms sleep inside the broker, under protocol version 2.
//!
//! EndTxn is answered before the markers are written. A write for the next transaction that arrives in
//! between is held by the leader, which retries only every 20 ms. Asking the coordinator until the markers
//! are done is much quicker. This is only a hint: it decides nothing, and any trouble just ends the wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::ErrorCode;
use crate::protocol::Tick;
use crate::protocol::routing::{Router, Target};
use crate::status::TransactionDescription;
use crate::wire::{CoordinatorKey, DescribeTransaction, Failure};

/// Waiting longer than the broker's own sleep gains nothing.
const LONGEST_WAIT: Duration = Duration::from_millis(20);
/// Over a link this slow, the markers are done before the next write arrives.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(5);
const MOST_POLLS: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct MarkerWait {
    waiting: Option<Waiting>,
    asked_at: Option<Instant>,
    /// One quick answer proves that the link is quick.
    is_near: bool,
    /// A broker's first answers are slow over any link, so each only doubles the transactions until the next try.
    slow_answers: u32,
    transactions_since_try: u32,
    /// The broker is too old, or we may not describe the transaction.
    refused: bool,
}

#[derive(Debug)]
struct Waiting {
    until: Instant,
    polls: u32,
    holding_something: bool,
}

impl MarkerWait {
    pub(super) fn transaction_ended(&mut self, now: Instant) {
        self.transactions_since_try = self.transactions_since_try.saturating_add(1);
        let is_worth_a_try = self.transactions_since_try.ilog2() >= self.slow_answers;
        let useful = !self.refused && (self.is_near || is_worth_a_try);
        self.waiting =
            useful.then_some(Waiting { until: now + LONGEST_WAIT, polls: 0, holding_something: false });
    }

    /// Whether the new transaction's first write should wait.
    pub(super) fn holds(&mut self, tick: &mut Tick) -> bool {
        self.waiting.take_if(|waiting| tick.reached(waiting.until));
        self.waiting.as_mut().map(|waiting| waiting.holding_something = true).is_some()
    }

    pub(super) fn drive(&mut self, now: Instant, id: &Arc<str>, router: &mut Router) {
        if let Some(waiting) =
            self.waiting.as_mut().filter(|it| it.holding_something && self.asked_at.is_none())
        {
            waiting.polls += 1;
            self.asked_at = Some(now);
            let coordinator = Target::Coordinator(CoordinatorKey::Transaction(id.clone()));
            router.call(now, coordinator, DescribeTransaction { id: id.clone() });
        }
    }

    pub(super) fn handle_reply(
        &mut self,
        now: Instant,
        result: &Result<Result<TransactionDescription, ErrorCode>, Failure>,
    ) {
        let took = self.asked_at.take().map(|asked_at| now - asked_at);
        match result {
            Ok(Ok(_)) if took.is_some_and(|time| time < SLOW_ROUND_TRIP) => self.is_near = true,
            Ok(Ok(_)) => {
                (self.slow_answers, self.transactions_since_try) = (self.slow_answers.saturating_add(1), 0)
            }
            Ok(Err(code)) => self.refused = *code == ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            Err(failure) => self.refused = !failure.error().is_retriable(),
        }
        let still_writing = matches!(result, Ok(Ok(it)) if it.state.is_ending());
        self.waiting.take_if(|waiting| !still_writing || waiting.polls >= MOST_POLLS);
    }
}
