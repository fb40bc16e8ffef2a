use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::{
    BaseProducer, BaseRecord, DefaultProducerContext, NoCustomPartitioner, Partitioner, Producer,
    ProducerContext,
};
use crate::bell::Bell;
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext};
use crate::error::{KafkaError, KafkaResult};
use crate::message::ToBytes;
use crate::util::{Deadline, Timeout};

/// A [`BaseProducer`] with a thread that polls it. Clones share both.
#[must_use = "the producer stops when it is dropped"]
pub struct ThreadedProducer<C, Part: Partitioner = NoCustomPartitioner>
where
    C: ProducerContext<Part> + 'static,
{
    /// Dropped first, so that the last owner of the producer is the program's thread.
    poller: Arc<Poller>,
    pub(super) producer: Arc<BaseProducer<C, Part>>,
}

crate::opaque_debug!(ThreadedProducer<C, Part> where Part: Partitioner, C: ProducerContext<Part> + 'static);

struct Poller {
    must_stop: Arc<AtomicBool>,
    bell: Arc<Bell>,
    thread: std::sync::Mutex<Option<JoinHandle<()>>>,
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.must_stop.store(true, Ordering::SeqCst);
        self.bell.ring();
        // A callback may have held the last clone.
        let other = crate::lock(&self.thread).take().filter(|it| it.thread().id() != thread::current().id());
        let _ = other.map(JoinHandle::join);
    }
}

impl FromClientConfig for ThreadedProducer<DefaultProducerContext, NoCustomPartitioner> {
    fn from_config(config: &ClientConfig) -> KafkaResult<Self> {
        Self::from_config_and_context(config, DefaultProducerContext)
    }
}

impl<C, Part> FromClientConfigAndContext<C> for ThreadedProducer<C, Part>
where
    Part: Partitioner + Send + Sync + 'static,
    C: ProducerContext<Part> + 'static,
{
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<Self> {
        let producer = Arc::new(BaseProducer::from_config_and_context(config, context)?);
        let must_stop = Arc::new(AtomicBool::new(false));
        let (polled, stop) = (producer.clone(), must_stop.clone());
        let thread = thread::Builder::new().name("producer polling thread".into()).spawn(move || {
            let poll = || polled.serve_until(Deadline::after(Timeout::Never), || stop.load(Ordering::SeqCst));
            // One callback's panic has been printed, and must not keep all later records from being reported.
            while catch_unwind(AssertUnwindSafe(poll)).is_err() {}
        });
        let thread = Some(thread.map_err(|error| KafkaError::ClientCreation(error.to_string()))?).into();
        let bell = producer.client().link.events.bell.clone();
        Ok(Self { poller: Arc::new(Poller { must_stop, bell, thread }), producer })
    }
}

impl<C, Part> ThreadedProducer<C, Part>
where
    Part: Partitioner,
    C: ProducerContext<Part> + 'static,
{
    /// As [`BaseProducer::send`].
    #[inline]
    pub fn send<'a, K, P>(
        &self,
        record: BaseRecord<'a, K, P, C::DeliveryOpaque>,
    ) -> Result<(), (KafkaError, BaseRecord<'a, K, P, C::DeliveryOpaque>)>
    where
        K: ToBytes + ?Sized,
        P: ToBytes + ?Sized,
    {
        self.producer.send(record)
    }

    /// As [`BaseProducer::poll`], which the producer's own thread does anyway.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) {
        self.producer.poll(timeout);
    }
}

impl<C, Part> Producer<C, Part> for ThreadedProducer<C, Part>
where
    Part: Partitioner,
    C: ProducerContext<Part> + 'static,
{
    super::delegate_producer!(C);
}

impl<C: ProducerContext + 'static> Clone for ThreadedProducer<C> {
    fn clone(&self) -> Self {
        Self { poller: self.poller.clone(), producer: self.producer.clone() }
    }
}
