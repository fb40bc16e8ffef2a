use std::sync::Arc;
use std::time::Duration;

use super::guard::Guard;
use super::{Commit, Held, PreparedToken, TransactionalProducer, outcome_of};
use crate::driver::producer::Shared;
use crate::error::{CommitError, Error, ErrorKind, PreparedAbortError, PreparedCommitError};
use crate::protocol::transaction::{Outcome, Promise};
use crate::status::TransactionState;
use crate::types::ProducerIdentity;

/// The resolution of the coordinator's start times.
const CLOCK_STEP: Duration = Duration::from_millis(1);

/// How far the latest transaction has come, as the handle knows it.
pub(super) enum TwoPhase {
    /// No token has escaped, so it can only abort.
    Preparing,
    Prepared(Box<PreparedToken>),
    Decided,
}

/// A transaction whose records are all written, and which waits for the decision.
///
/// Dropping it does *not* abort, since a saved token may already name it. It stays open and holds readers
/// back until it is ended through [`TransactionalProducer::prepared`] or its token, or until it times out.
///
/// ```no_run
/// # async fn example(mut producer: kafka_txn::TransactionalProducer) -> Result<(), Box<dyn std::error::Error>> {
/// # fn save_durably(_: String) -> std::io::Result<()> { Ok(()) }
/// let transaction = producer.begin().await?;
/// transaction.send("ledger", kafka_txn::Record::new("250")).await?;
/// let prepared = transaction.prepare().await?;
/// // This is the decision. After a crash, `Client::commit_prepared` carries it out.
/// save_durably(prepared.token().to_string())?;
/// prepared.commit().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a prepared transaction holds readers back until it is committed or aborted"]
pub struct Prepared<'p> {
    producer: &'p mut TransactionalProducer,
    token: PreparedToken,
}

impl<'p> Prepared<'p> {
    pub(super) fn new(producer: &'p mut TransactionalProducer, token: PreparedToken) -> Self {
        Self { producer, token }
    }

    /// What another process needs to end this transaction.
    ///
    /// The coordinator remembers only an id's latest transaction. So the token can tell the outcome only until
    /// the next `begin` or the id's next producer, unless there is a [witness](TransactionalProducer::keep_witness).
    pub fn token(&self) -> &PreparedToken {
        &self.token
    }

    /// Commits. It is also `Ok` if the token has done so already.
    ///
    /// The call itself decides, and the commit goes on even if the future is dropped or never polled. Then, and
    /// after a retriable [`Unknown`](PreparedCommitError::Unknown), call [`settle`](TransactionalProducer::settle).
    /// A commit that the coordinator refuses finishes the producer, and only the token can then tell the outcome.
    pub fn commit(self) -> impl Future<Output = Result<(), PreparedCommitError>> + Send + use<'p> {
        let Self { producer, token } = self;
        producer.latest_commit = Some(Commit::Unreported);
        producer.decide(None);
        async move {
            let result = match producer.outcome().await {
                Outcome::Committed => Ok(()),
                Outcome::Undecided(cause) => Err(PreparedCommitError::Unknown(cause)),
                _ => producer.client.commit_prepared(&token).await,
            };
            producer.latest_commit = Some(Commit::reported(result.clone().map_err(|error| match error {
                PreparedCommitError::Lost(cause) => CommitError::Fatal(cause),
                PreparedCommitError::Unknown(cause) => CommitError::Unknown(cause),
            })));
            result
        }
    }

    /// Aborts. Do so only if the token was certainly not saved as a decision to commit.
    ///
    /// The call itself decides, and the abort goes on even if the future is dropped or never polled.
    pub fn abort(self) -> impl Future<Output = Result<(), PreparedAbortError>> + Send + use<'p> {
        let Self { producer, token } = self;
        producer.decide(Some(Error::new(ErrorKind::Cancelled, "the transaction was aborted")));
        async move {
            match producer.outcome().await {
                Outcome::Aborted(_) => Ok(()),
                Outcome::Undecided(cause) => Err(PreparedAbortError::Unknown(cause)),
                _ => producer.client.abort_prepared(&token).await,
            }
        }
    }
}

/// Aborts a transaction that is being prepared, unless its token is handed out.
struct Withdrawal(Option<Arc<Shared>>);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        if let Some(shared) = &self.0 {
            shared.gate.decide(Some(withdrawn()));
        }
    }
}

fn withdrawn() -> Error {
    Error::new(ErrorKind::Cancelled, "preparing the transaction was given up")
}

impl TransactionalProducer {
    /// The transaction that this producer has prepared, until its `commit` or `abort` is called.
    pub fn prepared(&mut self) -> Option<Prepared<'_>> {
        let Some(TwoPhase::Prepared(token)) = &self.two_phase else { return None };
        let token = PreparedToken::clone(token);
        Some(Prepared::new(self, token))
    }

    /// Whether a request for a new epoch has ever gone unanswered. A copy of it may still arrive, and would abort
    /// whichever transaction the id has open then. For a prepared one that is a loss, which only another
    /// transactional id rules out.
    ///
    /// Such a request is made when the producer is built, and under transaction version 1 also between transactions.
    pub fn may_fence_itself(&self) -> bool {
        self.shared().status().stray_init
    }

    pub(super) async fn prepare(&mut self, guard: Guard) -> Result<PreparedToken, Error> {
        let mut witness = None;
        if let Some((next, offsets)) = self.next_witness().await? {
            guard.send_offsets(offsets).await?;
            witness = Some(next);
        }
        self.two_phase = Some(TwoPhase::Preparing);
        let mut withdrawal = Withdrawal(Some(self.shared().clone()));
        self.shared().gate.prepare(self.turn);
        let held = match self.promise().await? {
            Promise::Empty => None,
            Promise::Open(from) => Some(Held {
                cluster: self.client.cluster_id().await?,
                started_at: self.confirm_open(from.identity).await?,
                identity: from.identity,
                version: from.version,
                witness,
            }),
        };
        let token = PreparedToken { id: self.id.clone(), held };
        withdrawal.0 = None;
        self.two_phase = Some(TwoPhase::Prepared(Box::new(token.clone())));
        Ok(token)
    }

    /// The driver reports something within the limit on blocking.
    async fn promise(&self) -> Result<Promise, Error> {
        self.shared()
            .wait_for(|published| match outcome_of(self.turn, published) {
                Some(outcome) => Some(Err(cause_of(outcome))),
                None => {
                    published.status.prepared.clone().filter(|_| published.status.turn == self.turn).map(Ok)
                }
            })
            .await
    }

    /// A transaction that timed out or was fenced after its last write must fail here, while its work can still be
    /// done again. Returns when it started, unless the broker is too old to say.
    async fn confirm_open(&self, identity: ProducerIdentity) -> Result<Option<i64>, Error> {
        let timeouts = self.shared().settings.timeouts;
        let late = |_| {
            Error::timed_out(format_args!("the coordinator did not answer within {:?}", timeouts.block), None)
        };
        match tokio::time::timeout(timeouts.block, self.client.describe_transaction(&self.id))
            .await
            .map_err(late)?
        {
            Ok(Some(latest)) if latest.identity == identity && latest.state == TransactionState::Ongoing => {
                // So that no later transaction can have the same start time.
                tokio::time::sleep(CLOCK_STEP).await;
                Ok(latest.started_at)
            }
            Ok(_) => {
                // The answer to the abort tells a timeout from a successor.
                let why = format!("the transaction outlived its timeout of {:?}", timeouts.transaction);
                self.shared().gate.decide(Some(Error::new(ErrorKind::TransactionTimedOut, why)));
                Err(cause_of(self.outcome().await))
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn decide(&mut self, abort: Option<Error>) {
        self.two_phase = Some(TwoPhase::Decided);
        self.shared().gate.decide(abort);
    }

    /// Lets the driver get ready for the transaction after one that was asked to prepare.
    pub(super) fn leave_two_phase(&self) -> Result<(), Error> {
        let gate = &self.shared().gate;
        match &self.two_phase {
            None => return Ok(()),
            Some(TwoPhase::Prepared(_)) => {
                let why = "a transaction is prepared: commit or abort it through `prepared` before the next";
                return Err(Error::new(ErrorKind::InvalidState, why));
            }
            // A future that was leaked never got to withdraw.
            Some(TwoPhase::Preparing) => gate.decide(Some(withdrawn())),
            Some(TwoPhase::Decided) => {}
        }
        gate.want_next();
        Ok(())
    }
}

/// Why a transaction ended that was not meant to commit yet.
pub(super) fn cause_of(outcome: Outcome) -> Error {
    match outcome {
        Outcome::Committed => Error::new(ErrorKind::InvalidState, "the transaction has ended"),
        Outcome::Aborted(cause)
        | Outcome::Aborting { cause, .. }
        | Outcome::Failed(cause)
        | Outcome::Undecided(cause)
        | Outcome::Unknowable(cause) => cause,
    }
}
