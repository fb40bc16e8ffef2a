//! Writing in transactions.

mod guard;
mod offsets;
mod prepared;
mod token;
mod witness;
mod writer;

use std::fmt;
use std::sync::Arc;

use guard::Guard;
pub use guard::{BeginError, OwnedTransaction, Transaction};
pub use offsets::GroupOffsets;
pub use prepared::Prepared;
use prepared::{TwoPhase, cause_of};
pub use token::PreparedToken;
pub(crate) use token::{Fate, Held};
pub use writer::Writer;

use crate::client::Client;
use crate::driver::producer::{Owner, Published, Shared, Turn};
use crate::error::{CommitError, Error, ErrorKind};
use crate::producer::Topic;
use crate::protocol::transaction::Outcome;
use crate::stats::ProducerStats;
use crate::types::{ProducerIdentity, TopicPartition};

/// A producer whose records, and the offsets of the input that they came from, become visible together
/// or not at all. It has one transaction at a time.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), Box<dyn std::error::Error>> {
/// use kafka_txn::{ProducerConfig, Record};
///
/// let mut producer = client.transactional_producer("teller-1", ProducerConfig::new()).await?;
/// let transaction = producer.begin().await?;
/// transaction.send("ledger", Record::new("-250").key("alice")).await?;
/// transaction.send("ledger", Record::new("250").key("bob")).await?;
/// transaction.commit().await?;
/// # Ok(()) }
/// ```
///
/// Dropping it aborts an open transaction in the background.
pub struct TransactionalProducer {
    owner: Owner,
    client: Client,
    id: Arc<str>,
    turn: Turn,
    latest_commit: Option<Commit>,
    /// Set if the latest transaction was asked to prepare.
    two_phase: Option<TwoPhase>,
    /// The partition for which prepared transactions commit a witness offset.
    witness: Option<TopicPartition>,
}

/// What the caller has been told about the latest transaction's commit.
enum Commit {
    Unreported,
    ReportedUnknown,
    Settled(Result<(), CommitError>),
    /// It was settled, and the next transaction was asked for and did not begin.
    Superseded,
}

impl Commit {
    fn reported(result: Result<(), CommitError>) -> Self {
        if matches!(result, Err(CommitError::Unknown(_))) {
            Self::ReportedUnknown
        } else {
            Self::Settled(result)
        }
    }
}

impl TransactionalProducer {
    pub(crate) fn new(owner: Owner, client: Client, id: Arc<str>) -> Self {
        Self { owner, client, id, turn: 0, latest_commit: None, two_phase: None, witness: None }
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.owner.0
    }

    /// A handle that saves looking the topic up for each record. It serves all transactions.
    pub async fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::look_up(self.shared(), name).await
    }

    /// Counters, queue sizes and latencies.
    pub fn stats(&self) -> ProducerStats {
        self.shared().stats()
    }

    /// As [`Producer::failed`](crate::Producer::failed), in a future that does not borrow the producer. Only a request
    /// can show that a successor has fenced it, and an idle producer makes none.
    pub fn failed(&self) -> impl Future<Output = Error> + Send + use<> {
        let shared = self.shared().clone();
        async move { shared.failed().await }
    }

    /// The id that it was made with.
    pub fn transactional_id(&self) -> &str {
        &self.id
    }

    /// The producer id and the epoch that the coordinator last granted.
    pub fn identity(&self) -> ProducerIdentity {
        // No handle is made before the first grant, and the latest is never forgotten.
        self.shared().status().identity.unwrap_or(ProducerIdentity { producer_id: -1, epoch: -1 })
    }

    /// Begins a transaction, once the previous one is over.
    ///
    /// This fails as [`Unsettled`](ErrorKind::Unsettled) while the previous commit's outcome is unknown, or if that commit
    /// failed and its future was dropped before it could say so. [`settle`](Self::settle) clears both. It also fails while a
    /// transaction is [prepared](Self::prepared), and after that one has ended, it makes the coordinator forget how.
    ///
    /// Dropping the future begins nothing, though `settle` no longer repeats the previous outcome after it.
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Error> {
        let guard = self.open().await?;
        Ok(Transaction::new(self, guard))
    }

    /// As [`begin`](Self::begin), for a transaction that can be kept in a struct. Every outcome hands the
    /// producer back.
    pub async fn begin_owned(mut self) -> Result<OwnedTransaction, BeginError> {
        match self.open().await {
            Ok(guard) => Ok(OwnedTransaction::new(self, guard)),
            Err(cause) => Err(BeginError::new(self, cause)),
        }
    }

    async fn open(&mut self) -> Result<Guard, Error> {
        let unsettled = |why| {
            Error::new(ErrorKind::Unsettled, format_args!("{why}: call `settle` before the next transaction"))
        };
        match self.latest_commit {
            Some(Commit::ReportedUnknown) => {
                let fatal = self.shared().wait_for(|published| Some(published.status.fatal.clone())).await;
                return Err(fatal.unwrap_or_else(|| unsettled("the outcome of the last commit is unknown")));
            }
            Some(Commit::Unreported) if !matches!(self.outcome().await, Outcome::Committed) => {
                return Err(unsettled("the last commit did not succeed, and nobody was told"));
            }
            // If this fails or is dropped, `settle` must not answer for the work with an earlier success.
            Some(Commit::Settled(_)) => self.latest_commit = Some(Commit::Superseded),
            // A guard that was leaked never got to abort.
            _ => self.abort_latest("the transaction was leaked"),
        }
        self.leave_two_phase()?;
        self.shared().ready(self.turn, "the previous transaction did not end").await?;
        self.shared().gate.begin(self.turn + 1)?;
        self.turn += 1;
        (self.latest_commit, self.two_phase) = (None, None);
        Ok(Guard::new(Writer::new(self.shared().clone(), self.turn)))
    }

    /// The outcome of the latest transaction's commit, waiting for it if it is not known. `Ok` always means
    /// that it is committed. Once an outcome has been reported, the next `begin` starts the latest transaction
    /// even if it fails or is dropped.
    ///
    /// Call it after [`CommitError::Unknown`], or after dropping the future of a commit. It may itself
    /// return `Unknown`, and can be called again. Dropping its future only stops the waiting.
    ///
    /// While a transaction is [prepared](Self::prepared), this is `Unknown` with a cause of kind
    /// [`InvalidState`](ErrorKind::InvalidState). Commit or abort it then, since a new producer would abort it.
    pub async fn settle(&mut self) -> Result<(), CommitError> {
        match &self.latest_commit {
            None => Err(self.without_commit().await),
            Some(Commit::Superseded) => Err(self.never_committed()),
            Some(Commit::Settled(result)) => result.clone(),
            Some(Commit::Unreported | Commit::ReportedUnknown) => {
                let outcome = self.decided_outcome().await;
                self.report(outcome)
            }
        }
    }

    /// What became of a transaction that this handle never asked to commit.
    async fn without_commit(&self) -> CommitError {
        match self.two_phase {
            // Whoever has the token may have committed it.
            Some(TwoPhase::Prepared(_)) => {
                let why = "it is prepared: commit or abort it through `prepared`";
                CommitError::Unknown(Error::new(ErrorKind::InvalidState, why))
            }
            Some(TwoPhase::Decided) => match self.decided_outcome().await {
                Outcome::Aborted(cause) => CommitError::Aborted(cause),
                other => CommitError::Unknown(cause_of(other)),
            },
            Some(TwoPhase::Preparing) | None => self.never_committed(),
        }
    }

    fn never_committed(&self) -> CommitError {
        match self.shared().status().fatal {
            Some(fatal) => CommitError::Fatal(fatal),
            None => CommitError::Aborted(Error::new(ErrorKind::InvalidState, "no commit was asked for")),
        }
    }

    async fn decided_outcome(&self) -> Outcome {
        let is_decided = |outcome: &Outcome| !matches!(outcome, Outcome::Undecided(_));
        self.shared()
            .wait_in_time("the coordinator did not answer", |it| outcome_of(self.turn, it).filter(is_decided))
            .await
            .unwrap_or_else(Outcome::Undecided)
    }

    /// Waits for the latest transaction to end, for at most [`max_block`](crate::ProducerConfig::max_block), and stops.
    /// The error is that of a commit whose failure or unknown outcome is not yet [settled](Self::settle). An abort
    /// that has not got through is no error: the broker does it at the transaction's timeout.
    ///
    /// If the future is dropped, the background task still finishes the transaction.
    pub async fn close(mut self) -> Result<(), CommitError> {
        self.shared().shut();
        self.shared().exited().await;
        match self.latest_commit {
            None | Some(Commit::Settled(_) | Commit::Superseded) => Ok(()),
            Some(Commit::Unreported | Commit::ReportedUnknown) => self.settle().await,
        }
    }

    /// Decides to commit. From here on, the driver finishes the job whatever the caller does.
    fn request_commit(&mut self) {
        self.latest_commit = Some(Commit::Unreported);
        self.shared().gate.end(self.turn, None);
    }

    fn abort_latest(&self, why: &str) {
        self.shared().gate.end(self.turn, Some(Error::new(ErrorKind::Cancelled, why)));
    }

    async fn committed(&mut self) -> Result<(), CommitError> {
        let outcome = self.outcome().await;
        self.report(outcome)
    }

    async fn aborted(&self) -> Result<(), Error> {
        match self.outcome().await {
            Outcome::Aborted(_) | Outcome::Committed => Ok(()),
            Outcome::Aborting { delay: error, .. }
            | Outcome::Failed(error)
            | Outcome::Undecided(error)
            | Outcome::Unknowable(error) => Err(error),
        }
    }

    /// The driver reports something within the limit on blocking.
    async fn outcome(&self) -> Outcome {
        self.shared().wait_for(|published| outcome_of(self.turn, published)).await
    }

    fn report(&mut self, outcome: Outcome) -> Result<(), CommitError> {
        let result = match outcome {
            Outcome::Committed => Ok(()),
            Outcome::Aborted(cause) | Outcome::Aborting { cause, .. } => Err(CommitError::Aborted(cause)),
            Outcome::Failed(cause) => Err(CommitError::Fatal(cause)),
            Outcome::Undecided(cause) | Outcome::Unknowable(cause) => Err(CommitError::Unknown(cause)),
        };
        self.latest_commit = Some(Commit::reported(result.clone()));
        result
    }
}

fn outcome_of(turn: Turn, Published { status, exited, .. }: &Published) -> Option<Outcome> {
    match status.turn == turn {
        true => status.outcome.clone(),
        // The driver ended before it heard of the transaction.
        false => status.fatal.clone().filter(|_| *exited).map(Outcome::Failed),
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer")
            .field("settings", &self.shared().settings)
            .finish_non_exhaustive()
    }
}
