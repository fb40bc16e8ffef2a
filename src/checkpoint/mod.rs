//! A sink for engines that keep checkpoints of their own. It is built on the handles that users have.

mod config;
mod leftovers;
mod pool;
mod recovery;
mod snapshot;

use std::collections::VecDeque;

pub use config::CheckpointConfig;
use pool::{Lease, Pool};
pub use snapshot::SinkSnapshot;

use crate::{
    Client, Error, ErrorKind, OwnedTransaction, PreparedCommitError, PreparedToken, Record,
    TransactionalProducer,
};

/// Writes one worker's output so that it becomes visible exactly when the engine's checkpoint that covers it is
/// durable. It goes on writing while earlier checkpoints are pending, in a transaction for each.
///
/// The engine must keep three rules, with its own durable store:
///
/// 1. At every start, claim the next *incarnation* number, and only then read the newest checkpoint.
/// 2. Refuse to save a checkpoint from an incarnation that is not the newest.
/// 3. Call [`commit`](Self::commit) only for a checkpoint that is durable.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), Box<dyn std::error::Error>> {
/// # fn claim_and_read() -> (u64, Vec<kafka_txn::SinkSnapshot>) { (0, Vec::new()) }
/// # fn save(_: u64, _: String) -> std::io::Result<()> { Ok(()) }
/// use kafka_txn::{CheckpointConfig, CheckpointSink, Record};
///
/// let (incarnation, snapshots) = claim_and_read();
/// let config = CheckpointConfig::new("totals", incarnation);
/// let mut sink = CheckpointSink::recover(&client, &config, &snapshots).await?.remove(0);
///
/// sink.send("totals", Record::new("250").key("alice")).await?;
/// let checkpoint = snapshots.first().map_or(0, |restored| restored.checkpoint()) + 1;
/// let snapshot = sink.prepare(checkpoint).await?;
/// save(incarnation, snapshot.to_string())?;
/// sink.commit(checkpoint).await?;
/// # Ok(()) }
/// ```
///
/// A call that fails, or whose future is dropped midway, finishes the sink unless its documentation says otherwise.
/// The engine then starts again from its newest checkpoint, in a new incarnation. Dropping the sink aborts what it
/// has not prepared, and leaves the rest to that recovery.
#[derive(Debug)]
pub struct CheckpointSink {
    pool: Pool,
    open: Option<(Lease, OwnedTransaction)>,
    /// Oldest first.
    pending: VecDeque<Pending>,
    /// The latest checkpoint that was prepared, or else the one that was restored.
    latest: Option<u64>,
    /// Set during each call, and cleared only by its success.
    failure: Option<CheckpointError>,
}

#[derive(Debug)]
struct Pending {
    checkpoint: u64,
    lease: Lease,
    producer: TransactionalProducer,
    token: PreparedToken,
}

/// Why a checkpoint's output is not known to be committed, or a recovery did not finish.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CheckpointError {
    /// Output that the checkpoint counts on was aborted, by its timeout for one. Going on would leave a gap.
    #[error("output of the checkpoint is lost: {0}")]
    Lost(Error),
    /// Output of the checkpoint may or may not be committed. If the cause is [retriable](Error::is_retriable), a
    /// recovery can still find out.
    #[error("cannot tell whether the output of the checkpoint is committed: {0}")]
    Unknown(Error),
    /// Something else is wrong, which loses nothing that a checkpoint names.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl CheckpointError {
    /// The failure behind the outcome.
    pub fn cause(&self) -> &Error {
        let (Self::Lost(cause) | Self::Unknown(cause) | Self::Failed(cause)) = self;
        cause
    }
}

impl From<PreparedCommitError> for CheckpointError {
    fn from(error: PreparedCommitError) -> Self {
        match error {
            PreparedCommitError::Lost(cause) => Self::Lost(cause),
            PreparedCommitError::Unknown(cause) => Self::Unknown(cause),
        }
    }
}

impl CheckpointSink {
    /// The sink of a worker in another process than the one that called [`recover`](Self::recover). That call must
    /// have succeeded for this incarnation, and only one sink of each worker may ever write in it.
    ///
    /// `restored` is the number of the checkpoint that it recovered from, if there was one.
    pub fn after_recovery(
        client: &Client,
        config: &CheckpointConfig,
        worker: u32,
        restored: Option<u64>,
    ) -> Result<Self, Error> {
        config.validate()?;
        if worker >= config.workers {
            let why =
                format_args!("there is no worker {worker} among {}, which count from 0", config.workers);
            return Err(Error::config(why));
        }
        let pool = Pool::new(client.clone(), config.clone(), worker);
        Ok(Self { pool, open: None, pending: VecDeque::new(), latest: restored, failure: None })
    }

    /// Queues a record for the next checkpoint. If it cannot be written, [`prepare`](Self::prepare) fails.
    pub async fn send(&mut self, topic: &str, record: Record<'_>) -> Result<(), Error> {
        self.check()?;
        let (_, transaction) = match &mut self.open {
            Some(open) => open,
            None => {
                self.failure = Some(interrupted().into());
                let begun = self.pool.begin().await;
                self.failure = begun.as_ref().err().cloned().map(Into::into);
                self.open.insert(begun?)
            }
        };
        // A send that fails or is dropped dooms the transaction, so no checkpoint can leave the record out.
        transaction.send(topic, record).await.map(drop)
    }

    /// Call it when the barrier of `checkpoint` arrives. It writes everything sent so far, and returns what the
    /// engine must store with the checkpoint. Numbers must rise, from the restored one on, and may have gaps.
    ///
    /// A checkpoint that is never saved needs no call: it stays pending, and its output commits with the next one that is.
    ///
    /// Two errors change nothing: [`InvalidState`](ErrorKind::InvalidState) for a number that does not rise, and
    /// [`TooManyPending`](ErrorKind::TooManyPending) at [the limit](CheckpointConfig::max_pending).
    pub async fn prepare(&mut self, checkpoint: u64) -> Result<SinkSnapshot, Error> {
        self.check()?;
        if let Some(latest) = self.latest.filter(|&latest| latest >= checkpoint) {
            return Err(refusal(format_args!("checkpoint {checkpoint} cannot follow checkpoint {latest}")));
        }
        if self.open.is_some() && self.pending.len() >= self.pool.config().max_pending {
            let pending = self.pending.len();
            let why = format_args!(
                "{pending} checkpoints are pending, which is the limit: commit a durable one, or recover if none will be"
            );
            return Err(Error::new(ErrorKind::TooManyPending, why));
        }
        if let Some((lease, transaction)) = self.open.take() {
            self.failure = Some(interrupted().into());
            let (producer, token) = transaction.prepare().await;
            self.failure = token.as_ref().err().cloned().map(Into::into);
            self.pending.push_back(Pending { checkpoint, lease, producer, token: token? });
        }
        self.latest = Some(checkpoint);
        self.pending.iter_mut().for_each(|pending| pending.lease.named_by = checkpoint);
        Ok(self.pool.snapshot(checkpoint, self.pending.iter().map(|pending| pending.token.clone()).collect()))
    }

    /// Call it once `checkpoint` is durable. It commits the output of that one and of all before it. Calls may be left
    /// out, repeated or come late. After `Lost` or `Unknown`, every later call says the same.
    ///
    /// A number above the latest that was prepared or restored is refused, which changes nothing.
    pub async fn commit(&mut self, checkpoint: u64) -> Result<(), CheckpointError> {
        if let Some(outcome @ (CheckpointError::Lost(_) | CheckpointError::Unknown(_))) = &self.failure {
            return Err(outcome.clone());
        }
        self.check()?;
        if self.latest < Some(checkpoint) {
            return Err(refusal(format_args!("checkpoint {checkpoint} was not prepared")).into());
        }
        while let Some(oldest) = self.pending.front_mut().filter(|oldest| oldest.checkpoint <= checkpoint) {
            self.failure = Some(CheckpointError::Unknown(interrupted()));
            let prepared = oldest.producer.prepared().ok_or_else(interrupted)?;
            let result = prepared.commit().await.map_err(CheckpointError::from);
            self.failure = result.clone().err();
            result?;
            if let Some(Pending { lease, producer, .. }) = self.pending.pop_front() {
                self.pool.give_back(lease, producer);
            }
        }
        self.pool.note_durable(checkpoint);
        Ok(())
    }

    /// How many checkpoints with output are prepared and not known to be committed.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Aborts what was sent since the latest [`prepare`](Self::prepare), and waits until the coordinator has confirmed
    /// it. Pending checkpoints stay prepared.
    pub async fn close(self) -> Result<(), Error> {
        match self.open {
            Some((_, transaction)) => transaction.abort().await.1,
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<(), Error> {
        match &self.failure {
            None => Ok(()),
            // To recover now would fence a successor in turn.
            Some(CheckpointError::Failed(cause)) if cause.kind() == ErrorKind::Fenced => Err(cause.clone()),
            Some(failure) => Err(failure
                .cause()
                .caused(ErrorKind::Closed, "the sink has stopped, so recover from the newest checkpoint")),
        }
    }
}

fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "one of its calls was dropped midway")
}

fn refusal(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidState, why)
}
