use std::fmt;
use std::sync::Arc;

use crate::driver::producer::{Shared, Turn};
use crate::error::{Error, ErrorKind, TrySendError};
use crate::producer::{AsTopic, Delivery, Topic};
use crate::record::Record;
use crate::stats::ProducerStats;

/// Sends into one transaction from other tasks. It stops working when that transaction ends.
///
/// Join the tasks before committing. A send that races the commit is either wholly in the transaction or
/// refused, and one that has begun and is still waiting at that moment makes the commit fail.
#[derive(Clone)]
pub struct Writer {
    pub(super) shared: Arc<Shared>,
    pub(super) turn: Turn,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, turn: Turn) -> Self {
        Self { shared, turn }
    }

    /// As [`TransactionalProducer::topic`](crate::TransactionalProducer::topic).
    pub async fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::look_up(&self.shared, name).await
    }

    /// As [`Transaction::send`](crate::Transaction::send).
    #[inline]
    pub fn send<'a>(
        &'a self,
        topic: &'a (impl AsTopic + ?Sized),
        record: Record<'a>,
    ) -> impl Future<Output = Result<Delivery, Error>> + Send + 'a {
        self.shared.send(self.turn, topic.destination().0, record)
    }

    /// As [`Producer::try_send`](crate::Producer::try_send). A refusal dooms the transaction.
    /// [`WouldBlock`](TrySendError::WouldBlock) does not, so send the record again or [`doom`](Self::doom) it.
    #[inline]
    pub fn try_send(
        &self,
        topic: &(impl AsTopic + ?Sized),
        record: Record<'_>,
    ) -> Result<Delivery, TrySendError> {
        self.shared.try_send(self.turn, topic.destination().0, &record).map(Delivery::from)
    }

    /// As [`Producer::flush`](crate::Producer::flush).
    pub async fn flush(&self) {
        self.shared.flush().await;
    }

    /// As [`TransactionalProducer::stats`](crate::TransactionalProducer::stats). It works after the transaction too.
    pub fn stats(&self) -> ProducerStats {
        self.shared.stats()
    }

    /// As [`Producer::failed`](crate::Producer::failed), for example when a successor has fenced this one. The end
    /// of a transaction does not count.
    pub async fn failed(&self) -> Error {
        self.shared.failed().await
    }

    /// Aborts the transaction, unless its end has been decided. Its commit then reports `why`, as
    /// [`Cancelled`](ErrorKind::Cancelled).
    pub fn doom(&self, why: &str) {
        self.shared.gate.end(self.turn, Some(Error::new(ErrorKind::Cancelled, why)));
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("transaction", &self.turn).finish_non_exhaustive()
    }
}
