//! The producer that reports each delivery through a future.

use std::error::Error;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use futures_util::future::select;

pub use super::record::FutureRecord;
use super::{DeliveryResult, NoCustomPartitioner, Partitioner, Producer, ProducerContext, ThreadedProducer};
use crate::client::{ClientContext, DefaultClientContext, OAuthToken};
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext, RDKafkaLogLevel};
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use crate::message::{Message, OwnedMessage, Timestamp, ToBytes};
use crate::statistics::Statistics;
use crate::util::{AsyncRuntime, Deadline, DefaultRuntime, Timeout};

/// Where and when a record was written.
#[derive(Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Its partition.
    pub partition: i32,
    /// Its offset. That is -1001 in the rare case that a broker confirmed the record without saying where it is.
    pub offset: i64,
    /// Its time.
    pub timestamp: Timestamp,
}

/// What became of a record. A failure hands it back.
pub type OwnedDeliveryResult = Result<Delivery, (KafkaError, OwnedMessage)>;

/// Wraps a program's context, to send each delivery report to its future.
#[derive(Clone)]
pub struct FutureProducerContext<C: ClientContext + 'static>(C);

crate::opaque_debug!(FutureProducerContext<C> where C: ClientContext + 'static);

impl<C: ClientContext + 'static> ClientContext for FutureProducerContext<C> {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = C::ENABLE_REFRESH_OAUTH_TOKEN;

    fn log(&self, level: RDKafkaLogLevel, fac: &str, log_message: &str) {
        self.0.log(level, fac, log_message);
    }

    fn stats(&self, statistics: Statistics) {
        self.0.stats(statistics);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.0.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }

    fn generate_oauth_token(&self, oauthbearer_config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.0.generate_oauth_token(oauthbearer_config)
    }
}

impl<C, Part> ProducerContext<Part> for FutureProducerContext<C>
where
    C: ClientContext + 'static,
    Part: Partitioner,
{
    type DeliveryOpaque = Box<oneshot::Sender<OwnedDeliveryResult>>;

    fn delivery(&self, delivery_result: &DeliveryResult<'_>, tx: Box<oneshot::Sender<OwnedDeliveryResult>>) {
        let _ = tx.send(match delivery_result {
            Ok(it) => {
                Ok(Delivery { partition: it.partition(), offset: it.offset(), timestamp: it.timestamp() })
            }
            Err((error, message)) => Err((error.clone(), message.detach())),
        });
    }
}

/// A producer whose sends return futures, which any executor can await. Clones share one queue.
#[must_use = "the producer stops when it is dropped"]
pub struct FutureProducer<C = DefaultClientContext, R = DefaultRuntime, Part = NoCustomPartitioner>
where
    Part: Partitioner,
    C: ClientContext + 'static,
{
    producer: Arc<ThreadedProducer<FutureProducerContext<C>, Part>>,
    runtime: PhantomData<R>,
}

crate::opaque_debug!(FutureProducer<C, R, Part> where Part: Partitioner, C: ClientContext + 'static);

impl<C, R> Clone for FutureProducer<C, R>
where
    C: ClientContext + 'static,
{
    fn clone(&self) -> Self {
        Self { producer: self.producer.clone(), runtime: PhantomData }
    }
}

impl<R> FromClientConfig for FutureProducer<DefaultClientContext, R>
where
    R: AsyncRuntime,
{
    fn from_config(config: &ClientConfig) -> KafkaResult<Self> {
        Self::from_config_and_context(config, DefaultClientContext)
    }
}

impl<C, R> FromClientConfigAndContext<C> for FutureProducer<C, R>
where
    C: ClientContext + 'static,
    R: AsyncRuntime,
{
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<Self> {
        config.create_native_config()?;
        // A future without a report would have nothing to say.
        let mut config = config.clone();
        config.remove("delivery.report.only.error");
        let producer = ThreadedProducer::from_config_and_context(&config, FutureProducerContext(context))?;
        Ok(Self { producer: Arc::new(producer), runtime: PhantomData })
    }
}

/// The result of one record. Dropping it changes nothing about the record.
#[derive(Debug)]
pub struct DeliveryFuture(oneshot::Receiver<OwnedDeliveryResult>);

impl Future for DeliveryFuture {
    type Output = Result<OwnedDeliveryResult, oneshot::Canceled>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl<C, R> FutureProducer<C, R>
where
    C: ClientContext + 'static,
    R: AsyncRuntime,
{
    /// Sends a record and waits for its result. While the queue is full, it waits for room for up to `queue_timeout`.
    ///
    /// Nothing is sent before the first poll. Once the record is queued, dropping the future does not take it back.
    pub async fn send<K, P, T>(&self, record: FutureRecord<'_, K, P>, queue_timeout: T) -> OwnedDeliveryResult
    where
        K: ToBytes + ?Sized,
        P: ToBytes + ?Sized,
        T: Into<Timeout>,
    {
        const FULL: KafkaError = KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull);
        let (deadline, blank) = (Deadline::after(queue_timeout), FutureRecord { headers: None, ..record });
        let (mut record, mut has_room) = (record, None);
        let delivery = loop {
            record = match self.send_result(record) {
                Ok(delivery) => break delivery,
                Err((error, record)) if error == FULL && !deadline.has_passed() => record,
                Err((error, record)) => return Err((error, hand_back(record))),
            };
            // Room may have come just before the listening began, so there is one more try before each wait.
            match has_room.take() {
                Some(room) => drop(select(room, pin!(self.client().link.sleep(deadline.left()))).await),
                None => has_room = Some(self.producer.producer.outbox.has_room.listen()),
            }
        };
        delivery.await.unwrap_or_else(|_| Err((KafkaError::Canceled, hand_back(blank))))
    }

    /// Queues a record without waiting, or hands it back.
    pub fn send_result<'a, K, P>(
        &self,
        record: FutureRecord<'a, K, P>,
    ) -> Result<DeliveryFuture, (KafkaError, FutureRecord<'a, K, P>)>
    where
        K: ToBytes + ?Sized,
        P: ToBytes + ?Sized,
    {
        let (report, reported) = oneshot::channel();
        let sent = self.producer.send(record.with_opaque(Box::new(report)));
        sent.map(|()| DeliveryFuture(reported)).map_err(|(error, record)| (error, record.split().0))
    }

    /// As [`BaseProducer::poll`](super::BaseProducer::poll), which the producer's own thread does anyway.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) {
        self.producer.poll(timeout);
    }
}

fn hand_back<K: ToBytes + ?Sized, P: ToBytes + ?Sized>(record: FutureRecord<'_, K, P>) -> OwnedMessage {
    OwnedMessage::new(
        record.payload.map(|it| it.to_bytes().to_vec()),
        record.key.map(|it| it.to_bytes().to_vec()),
        record.topic.to_owned(),
        record.timestamp.map_or(Timestamp::NotAvailable, Timestamp::CreateTime),
        record.partition.unwrap_or(super::PARTITION_UA),
        0,
        record.headers,
    )
}

impl<C, R, Part> Producer<FutureProducerContext<C>, Part> for FutureProducer<C, R, Part>
where
    C: ClientContext + 'static,
    R: AsyncRuntime,
    Part: Partitioner,
{
    super::delegate_producer!(FutureProducerContext<C>);
}
