use super::{GroupOffsets, Prepared, PreparedToken, TransactionalProducer, Writer};
use crate::driver::rewind::{RewindPoints, Stake};
use crate::error::{CommitError, Error, ErrorKind};
use crate::producer::{AsTopic, Delivery};
use crate::record::Record;

/// Aborts its transaction when dropped, unless the transaction has ended.
#[derive(Debug)]
pub(super) struct Guard(Writer);

impl Guard {
    pub(super) fn new(writer: Writer) -> Self {
        Self(writer)
    }

    pub(super) async fn send_offsets(&self, offsets: GroupOffsets) -> Result<(), Error> {
        let Writer { shared, turn } = &self.0;
        let claim = offsets.claim(Stake::Transaction);
        let checked =
            offsets.source.as_ref().map_or(Ok(()), RewindPoints::ensure_whole).and_then(|()| offsets.check());
        let offsets = checked.inspect_err(|error| shared.gate.end(*turn, Some(error.clone())))?;
        if offsets.entries.is_empty() {
            return shared.gate.check(*turn);
        }
        shared.send_offsets(*turn, offsets, claim).await
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let Writer { shared, turn } = &self.0;
        if shared.gate.is_open(*turn) {
            shared.gate.end(*turn, Some(Error::new(ErrorKind::Cancelled, "the transaction was dropped")));
        }
    }
}

/// An open transaction. Unless it is committed, it aborts.
///
/// Kafka would commit whatever part of a transaction reached it. So here one record or offset that fails
/// or is refused *dooms* the transaction, even if nobody looks at the error: it is aborted at once, later
/// sends fail with the same cause, and the commit reports it.
///
/// Dropping it never blocks. The abort goes on in the background, and the next `begin` waits for it.
#[derive(Debug)]
#[must_use = "a transaction aborts unless it is committed"]
pub struct Transaction<'p> {
    guard: Guard,
    producer: &'p mut TransactionalProducer,
}

impl<'p> Transaction<'p> {
    pub(super) fn new(producer: &'p mut TransactionalProducer, guard: Guard) -> Self {
        Self { guard, producer }
    }

    /// Queues a record, waiting only for memory or for a new topic's metadata. The [`Delivery`] need not be
    /// awaited, since the commit waits for every record.
    ///
    /// Dropping the future after it was polled dooms the transaction, which would otherwise commit
    /// without the record.
    #[inline]
    pub fn send<'a>(
        &'a self,
        topic: &'a (impl AsTopic + ?Sized),
        record: Record<'a>,
    ) -> impl Future<Output = Result<Delivery, Error>> + Send + 'a {
        self.guard.0.send(topic, record)
    }

    /// Makes a group's offsets part of the transaction, and waits until its coordinator has them.
    ///
    /// If they came from a consumer and the transaction does not commit, that consumer delivers nothing more
    /// until it is [rewound](crate::Consumer::rewind). Those of a group's member are refused once a partition
    /// among them has been taken from it.
    ///
    /// They are queued at the first poll, and dropping the future after that only stops the waiting.
    pub async fn send_offsets(&self, offsets: GroupOffsets) -> Result<(), Error> {
        self.guard.send_offsets(offsets).await
    }

    /// A handle with which other tasks can send into this transaction.
    pub fn writer(&self) -> Writer {
        self.guard.0.clone()
    }

    /// Sends what is queued, and commits if all of it succeeds.
    ///
    /// The call itself decides, and the commit goes on even if the future is dropped or never polled.
    /// [`settle`](TransactionalProducer::settle) then gives the outcome.
    pub fn commit(self) -> impl Future<Output = Result<(), CommitError>> + Send + use<'p> {
        self.producer.request_commit();
        self.producer.committed()
    }

    /// Aborts, and waits until the coordinator has confirmed it. Whatever the result, the transaction will
    /// never commit. After an error that is not retriable, the producer is finished.
    ///
    /// The call itself decides, and the abort goes on even if the future is dropped or never polled.
    pub fn abort(self) -> impl Future<Output = Result<(), Error>> + Send + use<'p> {
        self.producer.abort_latest("the transaction was aborted");
        self.producer.aborted()
    }

    /// The first phase of a two-phase commit: sends what is queued, checks that the coordinator still holds
    /// the transaction open, and leaves it so. Save the [token](Prepared::token) durably, and then commit.
    ///
    /// The broker aborts a prepared transaction too when it outlives the
    /// [transaction timeout](crate::ProducerConfig::transaction_timeout), so choose one that outlasts an outage.
    ///
    /// After an error, or if the future is dropped, the transaction aborts.
    pub async fn prepare(self) -> Result<Prepared<'p>, Error> {
        let token = self.producer.prepare(self.guard).await?;
        Ok(Prepared::new(self.producer, token))
    }
}

/// A [`Transaction`] that owns its producer, so that it can be kept in a struct.
///
/// Dropping it, or the future of its commit or abort, drops the producer too. The transaction still ends
/// as it would have.
#[derive(Debug)]
#[must_use = "a transaction aborts unless it is committed"]
pub struct OwnedTransaction {
    guard: Guard,
    producer: TransactionalProducer,
}

impl OwnedTransaction {
    pub(super) fn new(producer: TransactionalProducer, guard: Guard) -> Self {
        Self { guard, producer }
    }

    /// As [`Transaction::send`].
    #[inline]
    pub fn send<'a>(
        &'a self,
        topic: &'a (impl AsTopic + ?Sized),
        record: Record<'a>,
    ) -> impl Future<Output = Result<Delivery, Error>> + Send + 'a {
        self.guard.0.send(topic, record)
    }

    /// As [`Transaction::send_offsets`].
    pub async fn send_offsets(&self, offsets: GroupOffsets) -> Result<(), Error> {
        self.guard.send_offsets(offsets).await
    }

    /// As [`Transaction::writer`].
    pub fn writer(&self) -> Writer {
        self.guard.0.clone()
    }

    /// As [`Transaction::commit`].
    pub fn commit(self) -> impl Future<Output = (TransactionalProducer, Result<(), CommitError>)> + Send {
        let mut producer = self.producer;
        producer.request_commit();
        async move {
            let result = producer.committed().await;
            (producer, result)
        }
    }

    /// As [`Transaction::abort`].
    pub fn abort(self) -> impl Future<Output = (TransactionalProducer, Result<(), Error>)> + Send {
        let producer = self.producer;
        producer.abort_latest("the transaction was aborted");
        async move {
            let result = producer.aborted().await;
            (producer, result)
        }
    }

    /// As [`Transaction::prepare`]. The producer's [`prepared`](TransactionalProducer::prepared) commits or
    /// aborts it.
    pub async fn prepare(self) -> (TransactionalProducer, Result<PreparedToken, Error>) {
        let mut producer = self.producer;
        let result = producer.prepare(self.guard).await;
        (producer, result)
    }
}

/// Why [`begin_owned`](TransactionalProducer::begin_owned) failed. It holds the producer, which can try again if the
/// cause is [retriable](Error::is_retriable).
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BeginError {
    producer: Box<TransactionalProducer>,
    cause: Error,
}

impl BeginError {
    pub(super) fn new(producer: TransactionalProducer, cause: Error) -> Self {
        Self { producer: Box::new(producer), cause }
    }

    /// The failure, as [`begin`](TransactionalProducer::begin) would give it.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// The producer and the failure.
    pub fn into_parts(self) -> (TransactionalProducer, Error) {
        (*self.producer, self.cause)
    }
}

/// Drops the producer.
impl From<BeginError> for Error {
    fn from(error: BeginError) -> Self {
        error.cause
    }
}
