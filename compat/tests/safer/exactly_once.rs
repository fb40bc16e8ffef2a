//! The read-process-write loop that librdkafka's documentation teaches, with members coming and going on a bad network.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientContext, Message, Offset};

use crate::network::Network;
use crate::support::{Bed, LONG, Properties, TICK, take, text, wait_until};

const PARTITIONS: i32 = 4;
const RECORDS: usize = 60;
const PER_TRANSACTION: usize = 7;

struct Copier {
    producer: BaseProducer,
    is_open: AtomicBool,
}

impl ClientContext for Copier {
    fn error(&self, _: KafkaError, _: &str) {}
}

impl ConsumerContext for Copier {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if matches!(rebalance, Rebalance::Revoke(_)) {
            self.checkpoint(consumer);
        }
    }
}

fn retrying(call: impl Fn() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match call() {
            Err(KafkaError::Transaction(error)) if error.is_retriable() => {}
            Err(KafkaError::Flush(_)) => {}
            result => return result,
        }
    }
}

impl Copier {
    /// Commits, or else aborts and goes back to the group's offsets.
    fn checkpoint(&self, consumer: &BaseConsumer<Self>) {
        if !self.is_open.swap(false, SeqCst) {
            return;
        }
        // So short that the calls are also resumed.
        let (producer, limit) = (&self.producer, Duration::from_millis(50));
        let (positions, group) = (consumer.position().unwrap(), consumer.group_metadata().unwrap());
        let committed = retrying(|| producer.send_offsets_to_transaction(&positions, &group, limit))
            .and_then(|()| retrying(|| producer.commit_transaction(limit)));
        let Err(error) = committed else { return };
        assert!(matches!(&error, KafkaError::Transaction(it) if it.txn_requires_abort()), "{error}");
        retrying(|| producer.abort_transaction(limit)).unwrap();
        for entry in positions.elements() {
            consumer.seek(entry.topic(), entry.partition(), Offset::Stored, LONG).unwrap();
        }
    }
}

/// Copies until `goes_on`, which is told how many records this member has read, says no.
fn copy(bed: &Bed, name: &str, properties: Properties, goes_on: impl Fn(usize) -> bool) {
    let (id, output) = (format!("{}-{name}", bed.group), format!("{}-out", bed.topic));
    let producer: BaseProducer =
        bed.config(&[properties, &[("transactional.id", &id)]].concat()).create().unwrap();
    producer.init_transactions(LONG).unwrap();
    let copier = Copier { producer, is_open: false.into() };
    let consumer: BaseConsumer<_> = bed.consumer_config(properties).create_with_context(copier).unwrap();
    consumer.subscribe(&[&bed.topic]).unwrap();
    let (copier, mut read) = (consumer.context(), 0);
    while goes_on(read) {
        let Some(Ok(message)) = consumer.poll(TICK) else {
            copier.checkpoint(&consumer);
            continue;
        };
        if !copier.is_open.swap(true, SeqCst) {
            copier.producer.begin_transaction().unwrap();
        }
        // A transaction that has failed refuses the record, and then cannot commit.
        let record = BaseRecord::<(), _>::to(&output).partition(message.partition());
        let _ = copier.producer.send(record.payload(message.payload().unwrap()));
        read += 1;
        if read % PER_TRANSACTION == 0 {
            copier.checkpoint(&consumer);
        }
    }
}

fn survives(protocol: (&str, &str)) {
    let bed = Bed::new(PARTITIONS);
    let output = format!("{}-out", bed.topic);
    bed.create_topic(&output, PARTITIONS, &[]);
    let network = Network::before(&bed);
    let mut random = fastrand::Rng::with_seed(0);
    let faults = network.faults.on_any().choose(move |request| match (request.api()?, random.u8(..16)) {
        (Api::Produce | Api::Fetch | Api::EndTxn | Api::TxnOffsetCommit, 0) => {
            Some(Fault::drop_reply_and_cut())
        }
        (Api::Produce | Api::EndTxn | Api::OffsetFetch, 1) => Some(Fault::drop_request_and_cut()),
        (Api::Produce, 2) => Some(Fault::error(rdkafka::error::RDKafkaErrorCode::InvalidRecord as i16)),
        _ => None,
    });
    let (properties, is_done, visits) =
        (&[network.property(), protocol], AtomicBool::new(false), AtomicUsize::new(0));
    let goes_on = || !is_done.load(SeqCst);
    thread::scope(|scope| {
        let stop_members = Raise(&is_done);
        scope.spawn(|| copy(&bed, "resident", properties, |_| goes_on()));
        scope.spawn(|| {
            while goes_on() {
                copy(&bed, "visitor", properties, |read| goes_on() && read < 25);
                visits.fetch_add(1, SeqCst);
            }
        });
        // The input trickles in until the visitor has left twice, so that rebalances meet open transactions.
        let mut written = 0;
        while written < RECORDS || visits.load(SeqCst) < 2 {
            (0..PARTITIONS).for_each(|partition| bed.fill(partition, written..written + 10));
            written += 10;
            let is_copied = |partition| bed.committed(partition) == Offset::Offset(written as i64);
            wait_until("the copy", || (0..PARTITIONS).all(is_copied));
        }
        drop(stop_members);
        let expected = (0..written).map(|it| it.to_string()).collect::<Vec<_>>().join(" ");
        for partition in 0..PARTITIONS {
            bed.fill_topic(&output, partition, written..written + 1);
            let reader = bed.consumer(&[]);
            reader.assign(&crate::support::list(&output, &[(partition, Offset::Beginning)])).unwrap();
            assert_eq!(text(&take(&reader, written + 1)), format!("{expected} {written}"));
        }
    });
    assert!(faults.hits() > 10, "{} faults", faults.hits());
}

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn an_eager_group_copies_exactly_once() {
    survives(("partition.assignment.strategy", "range"));
}

#[test]
fn a_cooperative_group_copies_exactly_once() {
    survives(("partition.assignment.strategy", "cooperative-sticky"));
}

#[test]
fn a_kip_848_group_copies_exactly_once() {
    survives(("group.protocol", "consumer"));
}
