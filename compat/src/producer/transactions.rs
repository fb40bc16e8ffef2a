//! librdkafka's transactional calls, which time out and are resumed, on [`kafka_txn`]'s futures.
//!
//! ```text
//! Fresh ─► Initializing ─► Ready ─► Beginning ─► Open ─► Committing ─► Ready
//!                            ▲                    │          │
//!                            ├───── Aborting ◄────┘          ▼
//!                            └──────────────── abort ─── Aborted
//! ```
//!
//! A call that runs out of time leaves its future in the state, and the same call takes it up again.

use std::mem;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_txn::{
    BeginError, CommitError, Error, ErrorKind, OwnedTransaction, ProducerConfig, ProducerIdentity,
    TransactionalProducer,
};

use super::outbox::{Inlet, Outbox};
use crate::TopicPartitionList;
use crate::consumer::ConsumerGroupMetadata;
use crate::error::{Class, KafkaError, KafkaResult, RDKafkaError, RDKafkaErrorCode as Code, code_of};
use crate::link::Link;
use crate::statistics::Aged;
use crate::{lock, try_lock};

/// Programs repeat `init_transactions` at once, and each attempt has a new producer that knows of no refusal.
const PAUSE_AFTER_REFUSED_LOGIN: Duration = Duration::from_secs(1);

/// The producer's ways to wait. Both give up at the call's deadline.
pub(super) trait Waiter {
    fn wait<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Option<F::Output>;
    fn flush(&self) -> KafkaResult<()>;
}

enum State {
    Fresh,
    Initializing(BoxFuture<'static, Result<TransactionalProducer, Error>>),
    Ready(TransactionalProducer),
    Beginning(BoxFuture<'static, Result<OwnedTransaction, BeginError>>),
    Open(OwnedTransaction),
    Committing(BoxFuture<'static, (TransactionalProducer, Result<(), CommitError>)>),
    /// The commit has failed for good, and the program has yet to abort.
    Aborted(TransactionalProducer, KafkaError),
    Aborting(BoxFuture<'static, (TransactionalProducer, Result<(), Error>)>),
    Finished,
}

impl State {
    /// Under librdkafka's names.
    fn name(&self) -> &'static str {
        match self {
            Self::Fresh => "Init",
            Self::Initializing(_) => "WaitPID",
            Self::Ready(_) | Self::Beginning(_) => "Ready",
            Self::Open(_) => "InTransaction",
            Self::Committing(_) => "CommittingTransaction",
            Self::Aborted(..) => "AbortableError",
            Self::Aborting(_) => "AbortingTransaction",
            Self::Finished => "FatalError",
        }
    }
}

pub(super) struct Transactions {
    id: String,
    config: ProducerConfig,
    link: Link,
    outbox: Arc<Outbox>,
    state: Mutex<State>,
    /// What the statistics show, since a call holds the state for as long as it blocks.
    pub(super) shown: Arc<Mutex<Shown>>,
}

pub(super) struct Shown {
    pub(super) state: Aged,
    pub(super) first_identity: Option<ProducerIdentity>,
}

crate::unwind_safe!(Transactions);

impl Transactions {
    pub(super) fn new(id: &str, config: ProducerConfig, link: Link, outbox: Arc<Outbox>) -> Self {
        let shown =
            Arc::new(Mutex::new(Shown { state: Aged::new(State::Fresh.name()), first_identity: None }));
        Self { id: id.to_owned(), config, link, outbox, state: Mutex::new(State::Fresh), shown }
    }

    /// One call at a time, also when a delivery callback makes another from inside the first.
    fn enter(&self) -> KafkaResult<MutexGuard<'_, State>> {
        let state = try_lock(&self.state).ok_or_else(|| {
            failure(Class::Misuse, Code::Conflict, "another transactional call is in progress")
        })?;
        // A commit tells its own outcome, which may be a success from before the producer's end.
        match self.link.events.fatal().filter(|_| !matches!(*state, State::Committing(_))) {
            Some((code, reason)) => Err(failure(Class::Fatal, *code, reason)),
            None => Ok(state),
        }
    }

    /// Replaces the state with what `next` makes of it.
    fn advance(&self, state: &mut State, next: impl FnOnce(State) -> State) {
        let before = state.name();
        *state = next(mem::replace(state, State::Finished));
        if state.name() != before {
            self.link
                .events
                .debug("TXNSTATE", format_args!("Transaction state change {before} -> {}", state.name()));
            lock(&self.shown).state.set(state.name());
        }
    }

    fn settle(&self, state: &mut State, next: State) -> KafkaResult<()> {
        self.advance(state, |_| next);
        Ok(())
    }

    fn finish(&self, state: &mut State, cause: &Error, reason: &dyn std::fmt::Display) -> KafkaResult<()> {
        self.advance(state, |_| State::Finished);
        self.link.events.set_fatal(code_of(cause), reason);
        self.outbox.close_for_abort();
        Err(failure(Class::Fatal, code_of(cause), reason))
    }

    fn initializing(&self, not_before: Instant) -> State {
        let (cluster, id, config) = (self.link.cluster.clone(), self.id.clone(), self.config.clone());
        State::Initializing(Box::pin(async move {
            if Instant::now() < not_before {
                tokio::time::sleep_until(not_before.into()).await;
            }
            cluster.transactional_producer(&id, config).await
        }))
    }

    pub(super) fn init(&self, waiter: &impl Waiter) -> KafkaResult<()> {
        let state = &mut *self.enter()?;
        loop {
            if matches!(state, State::Fresh) {
                self.advance(state, |_| self.initializing(Instant::now()));
            }
            let State::Initializing(start) = state else { return Err(wrong_state(state)) };
            match waiter.wait(start.as_mut()).ok_or_else(|| timed_out("init_transactions"))? {
                Ok(producer) => {
                    lock(&self.shown).first_identity = Some(producer.identity());
                    return self.settle(state, State::Ready(producer));
                }
                Err(error) if error.kind() == ErrorKind::TimedOut => *state = State::Fresh,
                Err(error) if error.kind() == ErrorKind::Authentication => {
                    *state = self.initializing(Instant::now() + PAUSE_AFTER_REFUSED_LOGIN);
                    return Err(failure(Class::Retriable, code_of(&error), &error));
                }
                Err(error) if error.is_retriable() => {
                    self.advance(state, |_| State::Fresh);
                    return Err(failure(Class::Retriable, code_of(&error), &error));
                }
                Err(error) => return self.finish(state, &error, &error),
            }
        }
    }

    /// This waits only if the last transaction's end needs a new epoch, or was never confirmed.
    pub(super) fn begin(&self, waiter: &impl Waiter) -> KafkaResult<()> {
        let state = &mut *self.enter()?;
        self.advance(state, |state| match state {
            State::Ready(producer) => State::Beginning(producer.begin_owned().boxed()),
            other => other,
        });
        let State::Beginning(beginning) = state else { return Err(wrong_state(state)) };
        match waiter
            .wait(beginning.as_mut())
            .ok_or_else(|| timed_out("begin_transaction"))?
            .map_err(BeginError::into_parts)
        {
            Ok(transaction) => {
                self.outbox.open(Inlet::Transactional(transaction.writer()));
                self.settle(state, State::Open(transaction))
            }
            Err((producer, error)) if error.is_retriable() => {
                self.advance(state, |_| State::Ready(producer));
                Err(failure(Class::Retriable, code_of(&error), &error))
            }
            Err((_, error)) => self.finish(state, &error, &error),
        }
    }

    pub(super) fn send_offsets(
        &self,
        offsets: &TopicPartitionList,
        group: &ConsumerGroupMetadata,
        waiter: &impl Waiter,
    ) -> KafkaResult<()> {
        let state = &mut *self.enter()?;
        let State::Open(transaction) = state else { return Err(wrong_state(state)) };
        let sent = waiter.wait(pin!(transaction.send_offsets(group.tie(offsets))));
        match sent.ok_or_else(|| timed_out("send_offsets_to_transaction"))? {
            Ok(()) => Ok(()),
            Err(error) if code_of(&error) == Code::Fenced => self.finish(state, &error, &error),
            Err(error) if error.kind() == ErrorKind::Rebalanced && !group.is_still_member() => {
                Err(failure(Class::Abortable, Code::UnknownMemberId, error))
            }
            Err(error) => Err(self.abortable(&error)),
        }
    }

    pub(super) fn commit(&self, waiter: &impl Waiter) -> KafkaResult<()> {
        // Other threads may go on sending, and what they send must be in the transaction or be refused.
        let mut is_flushed = false;
        let state = &mut *loop {
            let state = self.enter()?;
            if !matches!(*state, State::Open(_)) || (is_flushed && self.outbox.close_for_commit()) {
                break state;
            }
            drop(state);
            is_flushed = waiter.flush().map(|()| true)?;
        };
        self.advance(state, |state| match state {
            State::Open(transaction) => State::Committing(until_known(transaction.commit()).boxed()),
            other => other,
        });
        let State::Committing(commit) = state else { return Err(wrong_state(state)) };
        let (producer, outcome) =
            waiter.wait(commit.as_mut()).ok_or_else(|| timed_out("commit_transaction"))?;
        match &outcome {
            Ok(()) => self.settle(state, State::Ready(producer)),
            Err(CommitError::Aborted(cause)) => {
                let error = self.abortable(cause);
                self.advance(state, |_| State::Aborted(producer, error.clone()));
                Err(error)
            }
            // An outcome that can never be learnt must not pass for an abort, and only a new producer can go on.
            Err(error @ (CommitError::Fatal(cause) | CommitError::Unknown(cause))) => {
                self.finish(state, cause, error)
            }
        }
    }

    pub(super) fn abort(&self, waiter: &impl Waiter) -> KafkaResult<()> {
        let state = &mut *self.enter()?;
        self.advance(state, |state| match state {
            State::Open(transaction) => {
                self.outbox.close_for_abort();
                State::Aborting(transaction.abort().boxed())
            }
            State::Aborted(producer, _) => State::Aborting(std::future::ready((producer, Ok(()))).boxed()),
            other => other,
        });
        let State::Aborting(abort) = state else { return Err(wrong_state(state)) };
        waiter.flush().map_err(|_| timed_out("abort_transaction"))?;
        match waiter.wait(abort.as_mut()).ok_or_else(|| timed_out("abort_transaction"))? {
            // Confirmed or not, it will never commit, and the next transaction waits for the coordinator.
            (producer, Ok(())) => self.settle(state, State::Ready(producer)),
            (producer, Err(error)) if error.is_retriable() => self.settle(state, State::Ready(producer)),
            (_, Err(error)) => self.finish(state, &error, &error),
        }
    }

    /// Aborts an open transaction, or lets a commit finish, so that readers need not wait for its timeout.
    pub(super) fn close(&self, waiter: &impl Waiter) {
        let state = mem::replace(&mut *lock(&self.state), State::Finished);
        match state {
            State::Open(transaction) => waiter.wait(pin!(transaction.abort())).map(drop),
            State::Committing(mut commit) => waiter.wait(commit.as_mut()).map(drop),
            State::Aborting(mut abort) => waiter.wait(abort.as_mut()).map(drop),
            _ => None,
        };
    }

    fn abortable(&self, cause: &Error) -> KafkaError {
        let own = self.outbox.doom().filter(|_| cause.kind() == ErrorKind::Cancelled);
        failure(Class::Abortable, own.unwrap_or_else(|| code_of(cause)), cause)
    }
}

/// The caller's deadline is the only limit.
async fn until_known(
    commit: impl Future<Output = (TransactionalProducer, Result<(), CommitError>)>,
) -> (TransactionalProducer, Result<(), CommitError>) {
    let (mut producer, mut outcome) = commit.await;
    while matches!(&outcome, Err(CommitError::Unknown(cause)) if cause.is_retriable()) {
        outcome = producer.settle().await;
    }
    (producer, outcome)
}

pub(super) fn failure(class: Class, code: Code, reason: impl std::fmt::Display) -> KafkaError {
    KafkaError::Transaction(RDKafkaError::new(class, code, reason))
}

fn timed_out(call: &str) -> KafkaError {
    failure(
        Class::Retriable,
        Code::OperationTimedOut,
        format_args!("`{call}` timed out; call it again to go on"),
    )
}

fn wrong_state(state: &State) -> KafkaError {
    match state {
        State::Aborted(_, error) => error.clone(),
        State::Initializing(_) | State::Committing(_) | State::Aborting(_) => {
            let why = format!("the call that timed out in state {} must be made again first", state.name());
            failure(Class::Retriable, Code::Conflict, why)
        }
        _ => {
            failure(Class::Misuse, Code::State, format_args!("Operation not valid in state {}", state.name()))
        }
    }
}
