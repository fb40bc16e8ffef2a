//! The two ways into [`kafka_txn`]'s batches, under one type.

use futures_util::FutureExt;
use kafka_txn::{Delivery, Error, Producer, ProducerStats, Record, Topic, TrySendError, Writer};

#[derive(Clone)]
pub(in crate::producer) enum Inlet {
    Plain(Producer),
    /// The latest transaction's, which may have ended.
    Transactional(Writer),
}

impl Inlet {
    #[inline]
    pub(super) fn try_send(&self, topic: &Topic, record: Record<'_>) -> Result<Delivery, TrySendError> {
        match self {
            Self::Plain(producer) => producer.try_send(topic, record),
            Self::Transactional(writer) => writer.try_send(topic, record),
        }
    }

    pub(super) async fn topic(&self, name: &str) -> Result<Topic, Error> {
        match self {
            Self::Plain(producer) => producer.topic(name).await,
            Self::Transactional(writer) => writer.topic(name).await,
        }
    }

    /// Ends the lingering of all batches, which a flush does at its first poll.
    pub(super) fn hurry(&self) {
        match self {
            Self::Plain(producer) => producer.flush().now_or_never(),
            Self::Transactional(writer) => writer.flush().now_or_never(),
        };
    }

    pub(super) async fn failed(&self) -> Error {
        match self {
            Self::Plain(producer) => producer.failed().await,
            Self::Transactional(writer) => writer.failed().await,
        }
    }

    pub(super) fn stats(&self) -> ProducerStats {
        match self {
            Self::Plain(producer) => producer.stats(),
            Self::Transactional(writer) => writer.stats(),
        }
    }
}
