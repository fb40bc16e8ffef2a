//! The producers that report deliveries by callback.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_txn::Topic;

use super::opaques::Opaques;
use super::outbox::{Choose, Draft, Outbox, Report};
pub use super::record::BaseRecord;
pub use super::threaded::ThreadedProducer;
use super::transactions::{Transactions, Waiter, failure};
use super::{
    DefaultProducerContext, NoCustomPartitioner, Partitioner, Producer, ProducerContext, PurgeConfig,
};
use crate::client::Client;
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext};
use crate::consumer::ConsumerGroupMetadata;
use crate::error::{Class, KafkaError, KafkaResult, RDKafkaErrorCode, without_nul};
pub use crate::message::DeliveryResult;
use crate::message::{BorrowedMessage, ToBytes};
use crate::topic_partition_list::TopicPartitionList;
use crate::types::RDKafkaType;
use crate::util::{Deadline, Timeout};
use crate::{lock, try_lock};

/// For the calls that rust-rdkafka gives no timeout, and that wait for a broker only in rare cases.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// How long a drop may take to report the purged records.
const DROP_WAIT: Duration = Duration::from_millis(500);
/// How long it may take to end a transaction.
const ABORT_WAIT: Duration = Duration::from_secs(5);

/// A producer that must be [polled](Self::poll) for its delivery reports. Until then a record counts against the
/// queue's limits.
///
/// Dropping it purges whatever has not been acknowledged, so [`flush`](Producer::flush) first.
pub struct BaseProducer<C = DefaultProducerContext, Part = NoCustomPartitioner>
where
    Part: Partitioner,
    C: ProducerContext<Part>,
{
    pub(super) outbox: Arc<Outbox>,
    transactions: Option<Transactions>,
    opaques: Box<Mutex<Opaques<C::DeliveryOpaque>>>,
    /// Collected, and next in line for the callback. Only the thread that holds this lock calls that.
    reports: Box<Mutex<Collected<C::DeliveryOpaque>>>,
    reports_successes: bool,
    client: Client<C>,
    partitioner: PhantomData<Part>,
}

crate::opaque_debug!(BaseProducer<C, Part> where Part: Partitioner, C: ProducerContext<Part>);

impl FromClientConfig for BaseProducer<DefaultProducerContext> {
    fn from_config(config: &ClientConfig) -> KafkaResult<Self> {
        Self::from_config_and_context(config, DefaultProducerContext)
    }
}

impl<C, Part> FromClientConfigAndContext<C> for BaseProducer<C, Part>
where
    Part: Partitioner,
    C: ProducerContext<Part>,
{
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<Self> {
        let native = config.create_native_config()?;
        let settings = native.producer().map_err(KafkaError::ClientCreation)?;
        let client = Client::new(config, native.clone(), RDKafkaType::RD_KAFKA_PRODUCER, context)?;
        let (link, outbox) = (&client.link, Outbox::new(client.link.clone(), &native));
        let id = native.unless_empty("transactional.id");
        let checked = if id.is_some() { settings.validate_transactional() } else { settings.validate() };
        checked.map_err(|error| KafkaError::ClientCreation(error.to_string()))?;
        let transactions = id.map(|id| Transactions::new(id, settings.clone(), link.clone(), outbox.clone()));
        if transactions.is_none() {
            link.runtime.spawn(outbox.clone().start(settings));
        }
        outbox.show_in_statistics(
            transactions.as_ref().map(|it| it.shown.clone()),
            native.flag("enable.idempotence"),
        );
        let reports_successes = !native.flag("delivery.report.only.error");
        let (opaques, reports, partitioner) = Default::default();
        Ok(Self { outbox, transactions, opaques, reports, reports_successes, client, partitioner })
    }
}

impl<C, Part> BaseProducer<C, Part>
where
    Part: Partitioner,
    C: ProducerContext<Part>,
{
    /// Runs the callbacks that are due, and those that fall due during all of `timeout`.
    pub fn poll<T: Into<Timeout>>(&self, timeout: T) {
        match timeout.into() {
            Timeout::After(Duration::ZERO) => self.serve(),
            timeout => _ = self.serve_until(Deadline::after(timeout), || false),
        }
    }

    /// Queues a record without blocking, or hands it back. With `QueueFull`, poll and try again.
    #[inline]
    pub fn send<'a, K, P>(
        &self,
        record: BaseRecord<'a, K, P, C::DeliveryOpaque>,
    ) -> Result<(), (KafkaError, BaseRecord<'a, K, P, C::DeliveryOpaque>)>
    where
        K: ToBytes + ?Sized,
        P: ToBytes + ?Sized,
    {
        if let Err(error) = without_nul(record.topic) {
            return Err((error, record));
        }
        let (mut record, opaque) = record.split();
        let (key, payload) = (record.key.map(K::to_bytes), record.payload.map(P::to_bytes));
        // Held until the value is in, so that values queue in their records' order and before their reports.
        let mut opaques = lock(&self.opaques);
        let draft = Draft {
            topic: record.topic,
            partition: record.partition,
            key,
            payload,
            timestamp: record.timestamp,
            ticket: opaques.free_slot(),
        };
        match self.with_partitioner(|choose| self.outbox.send(draft, &mut record.headers, choose)) {
            Ok(ticket) => {
                opaques.put(ticket, opaque);
                Ok(())
            }
            Err(code) => Err((KafkaError::MessageProduction(code), record.with_opaque(opaque))),
        }
    }

    #[inline]
    fn with_partitioner<T>(&self, work: impl FnOnce(Choose<'_>) -> T) -> T {
        let Some(partitioner) = self.client.context().get_custom_partitioner() else { return work(None) };
        work(Some(&|topic: &Topic, key: Option<&[u8]>| {
            partitioner
                .partition(topic.name(), key, topic.partition_count(), |number| topic.has_leader(number))
        }))
    }

    /// Returns whether `is_done` came true in time.
    pub(super) fn serve_until(&self, deadline: Deadline, is_done: impl Fn() -> bool) -> bool {
        let look = || {
            self.serve();
            is_done().then_some(())
        };
        self.client.link.events.bell.wait_for(deadline, look).is_some()
    }

    #[inline]
    fn serve(&self) {
        self.client.caller.serve_all(&self.client.link);
        if self.outbox.has_news() {
            self.report_deliveries();
        }
    }

    fn report_deliveries(&self) {
        let mut turn = Turn { outbox: &self.outbox, bell: None, is_unfinished: false };
        // The thread that has the turn rings when it is done.
        let Some(mut collected) = try_lock(&self.reports) else { return };
        (turn.bell, turn.is_unfinished) = (Some(&*self.client.link.events.bell), true);
        // What is sent meanwhile waits for the next poll, or this one might never return.
        for _ in 0..=self.outbox.unreported() {
            let Collected { reports, values } = &mut *collected;
            if reports.is_empty() {
                self.with_partitioner(|choose| self.outbox.collect(reports, choose));
                let mut opaques = lock(&self.opaques);
                values.extend(reports.iter().map(|(entry, _)| opaques.take(entry.ticket)));
            }
            let Some((entry, failure)) = reports.pop_front() else { return turn.is_unfinished = false };
            let _counted = Reported(&self.outbox);
            let Some(opaque) = values.pop_front().flatten() else { continue };
            let message = BorrowedMessage::sent(entry.record);
            match failure {
                Some(code) => {
                    self.context().delivery(&Err((KafkaError::MessageProduction(code), message)), opaque)
                }
                None if self.reports_successes => self.context().delivery(&Ok(message), opaque),
                None => {}
            }
        }
    }

    fn flush_by(&self, deadline: Deadline) -> KafkaResult<()> {
        let is_flushed = || {
            // Records may have come out of a backlog since the last look.
            self.outbox.hurry();
            self.outbox.unreported() == 0
        };
        let timed_out = KafkaError::Flush(RDKafkaErrorCode::OperationTimedOut);
        self.serve_until(deadline, is_flushed).then_some(()).ok_or(timed_out)
    }

    fn transactions(&self) -> KafkaResult<&Transactions> {
        let why = "the transactional calls need the property `transactional.id`";
        self.transactions.as_ref().ok_or_else(|| failure(Class::Misuse, RDKafkaErrorCode::NotConfigured, why))
    }

    fn waiter(&self, timeout: impl Into<Timeout>) -> impl Waiter {
        (self, Deadline::after(timeout))
    }
}

/// Reports, and the opaque value of each.
struct Collected<T> {
    reports: VecDeque<Report>,
    values: VecDeque<Option<T>>,
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self { reports: VecDeque::new(), values: VecDeque::new() }
    }
}

/// One thread's turn at the delivery callback, which may end in that callback's panic. It outlives the lock.
struct Turn<'a> {
    outbox: &'a Outbox,
    bell: Option<&'a crate::bell::Bell>,
    is_unfinished: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.is_unfinished {
            self.outbox.call_back();
        }
        self.bell.into_iter().for_each(crate::bell::Bell::ring);
    }
}

/// Counts a record as reported once its callback is over, however that ends.
struct Reported<'a>(&'a Outbox);

impl Drop for Reported<'_> {
    fn drop(&mut self) {
        self.0.count_reported();
    }
}

impl<C: ProducerContext<Part>, Part: Partitioner> Waiter for (&BaseProducer<C, Part>, Deadline) {
    fn wait<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Option<F::Output> {
        self.0.client.block_on(self.1, future)
    }

    fn flush(&self) -> KafkaResult<()> {
        self.0.flush_by(self.1)
    }
}

impl<C, Part> Producer<C, Part> for BaseProducer<C, Part>
where
    Part: Partitioner,
    C: ProducerContext<Part>,
{
    fn client(&self) -> &Client<C> {
        &self.client
    }

    fn in_flight_count(&self) -> i32 {
        self.outbox.unreported().try_into().unwrap_or(i32::MAX)
    }

    fn flush<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
        self.flush_by(Deadline::after(timeout))
    }

    fn purge(&self, flags: PurgeConfig) {
        if flags.queue {
            let discarded = pin!(self.outbox.purge_queued());
            // Otherwise a batch could leave just after those in flight were looked at.
            if !flags.non_blocking || flags.inflight {
                self.waiter(DROP_WAIT).wait(discarded);
            }
        }
        if flags.inflight {
            self.outbox.purge_in_flight();
        }
    }

    fn init_transactions<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
        self.transactions()?.init(&self.waiter(timeout))
    }

    fn begin_transaction(&self) -> KafkaResult<()> {
        self.transactions()?.begin(&self.waiter(LONGEST_WAIT))
    }

    fn send_offsets_to_transaction<T: Into<Timeout>>(
        &self,
        offsets: &TopicPartitionList,
        cgm: &ConsumerGroupMetadata,
        timeout: T,
    ) -> KafkaResult<()> {
        self.transactions()?.send_offsets(offsets, cgm, &self.waiter(timeout))
    }

    fn commit_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
        self.transactions()?.commit(&self.waiter(timeout))
    }

    fn abort_transaction<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<()> {
        self.transactions()?.abort(&self.waiter(timeout))
    }
}

impl<C, Part: Partitioner> Drop for BaseProducer<C, Part>
where
    C: ProducerContext<Part>,
{
    fn drop(&mut self) {
        self.purge(PurgeConfig::default().queue().inflight());
        // A callback that panicked now would abort the process.
        if !std::thread::panicking() {
            let _ = self.flush(DROP_WAIT);
        }
        self.transactions.iter().for_each(|transactions| transactions.close(&self.waiter(ABORT_WAIT)));
    }
}
