//! Writing without transactions.

mod delivery;
mod kept;
mod scope;
mod topic;

use std::fmt;
use std::sync::Arc;

pub use delivery::{Delivery, Receipt};
pub use kept::KeptRecord;
pub use scope::Scope;
pub use topic::{AsTopic, Topic};

use crate::driver::producer::{Owner, Shared};
use crate::error::{Error, TrySendError, Undelivered};
use crate::record::Record;
use crate::stats::ProducerStats;

/// An idempotent producer: each record is written at most once, and those that one task sends to one
/// partition stay in order, whatever is retried.
///
/// Clones share one buffer and one set of connections, and any number of tasks may send at once.
///
/// A failure is reported to the record's owner, and to nobody else: through its [`Delivery`], through its
/// [`Scope`], or, if neither was asked, by [`close`](Self::close). Dropping the last clone does not stop
/// delivery, but the end of the runtime does, so close a producer before the program ends.
///
/// ```no_run
/// # async fn example(client: kafka_txn::Client) -> Result<(), Box<dyn std::error::Error>> {
/// use kafka_txn::{ProducerConfig, Record};
///
/// let producer = client.producer(ProducerConfig::new()).await?;
/// let delivery = producer.send("orders", Record::new("2 apples").key("alice")).await?;
/// println!("written at {:?}", delivery.await?.offset());
/// producer.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Producer(Arc<Owner>);

impl Producer {
    pub(crate) fn new(owner: Owner) -> Self {
        Self(Arc::new(owner))
    }

    #[inline]
    fn shared(&self) -> &Shared {
        &self.0.0
    }

    /// A handle that saves looking the topic up for each record.
    pub async fn topic(&self, name: &str) -> Result<Topic, Error> {
        Topic::look_up(self.shared(), name).await
    }

    /// Queues a record, waiting only for memory or for a new topic's metadata. The [`Delivery`] tells
    /// what became of it, and need not be awaited.
    ///
    /// After an error, or if the future is dropped, the record is not written.
    #[inline]
    pub fn send<'a>(
        &'a self,
        topic: &'a (impl AsTopic + ?Sized),
        record: Record<'a>,
    ) -> impl Future<Output = Result<Delivery, Error>> + Send + 'a {
        self.shared().send(0, topic.destination().0, record)
    }

    /// As [`send`](Self::send), for code that cannot wait.
    ///
    /// A topic or a partition that does not exist gives `WouldBlock` too, since it may yet appear. To rule that out, send to a
    /// handle from [`topic`](Self::topic), and mind its [`partition_count`](Topic::partition_count).
    #[inline]
    pub fn try_send(
        &self,
        topic: &(impl AsTopic + ?Sized),
        record: Record<'_>,
    ) -> Result<Delivery, TrySendError> {
        self.shared().try_send(0, topic.destination().0, &record).map(Delivery::from)
    }

    /// A group of sends whose failures are reported together.
    pub fn scope(&self) -> Scope {
        Scope::new(self.clone())
    }

    /// Sends what is queued without lingering, and waits until each record queued so far has succeeded or
    /// failed. It reports no failures, since they may be another task's.
    ///
    /// Dropping the future only stops the waiting.
    pub async fn flush(&self) {
        self.shared().flush().await;
    }

    /// Counters, queue sizes and latencies, of all clones together.
    pub fn stats(&self) -> ProducerStats {
        self.shared().stats()
    }

    /// Gives up on every record queued so far, by any clone. They fail as
    /// [`Cancelled`](crate::ErrorKind::Cancelled), except that one in flight gets its answer first, and may
    /// succeed. A record that is sent before the future is ready may go with them. It cuts a [`close`](Self::close) short too.
    ///
    /// The call itself decides. The future waits for the results, except those of records that are in flight or
    /// being compressed.
    pub fn discard_queued(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared().discard()
    }

    /// Waits until the producer can send no more, and says why. After an orderly end that is
    /// [`Closed`](crate::ErrorKind::Closed).
    pub async fn failed(&self) -> Error {
        self.shared().failed().await
    }

    /// Refuses further sends, from all clones, and waits for those that are queued, for at most the
    /// delivery timeout. The error counts the failures that no [`Delivery`] or [`Scope`] has reported, and every
    /// call gets it.
    ///
    /// Dropping the future only stops the waiting.
    pub async fn close(&self) -> Result<(), Undelivered> {
        self.shared().shut();
        self.shared().exited().await;
        self.shared().unreported().total().map_or(Ok(()), Err)
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("settings", &self.shared().settings).finish_non_exhaustive()
    }
}
