use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, FutureProducer, FutureRecord, Producer, ProducerContext,
    PurgeConfig, ThreadedProducer,
};
use rdkafka::{ClientContext, Offset};

use crate::network::Network;
use crate::support::{BRIEF, Bed, LONG, Properties, Recorder, take, text, wait_until};

fn send(bed: &Bed, producer: &BaseProducer<Recorder>, partition: i32, payload: &str) {
    let record = BaseRecord::<(), _, _>::with_opaque_to(&bed.topic, 0).payload(payload);
    producer.send(record.partition(partition)).unwrap();
}

fn begun(bed: &Bed, properties: Properties) -> BaseProducer<Recorder> {
    let producer = bed.producer(&[&[("transactional.id", &*bed.group)], properties].concat());
    producer.init_transactions(LONG).unwrap();
    producer.begin_transaction().unwrap();
    producer
}

fn refusal(result: KafkaResult<()>) -> RDKafkaError {
    let Err(KafkaError::Transaction(error)) = result else { panic!("{result:?}") };
    error
}

/// Commits a last record, so that the reader has something to wait for.
fn committed_up_to_last(bed: &Bed, producer: &BaseProducer<Recorder>, count: usize) -> String {
    producer.begin_transaction().unwrap();
    send(bed, producer, 0, "last");
    producer.commit_transaction(LONG).unwrap();
    text(&take(&bed.assigned(&[(0, Offset::Beginning)], &[]), count))
}

#[test]
fn a_lost_reply_doubles_nothing_even_if_the_properties_would_allow_it() {
    let bed = Bed::new(1);
    let network = Network::before(&bed);
    let lost = network.faults.on(Api::Produce).times(2).inject(Fault::drop_reply_and_cut());
    let producer =
        bed.producer(&[network.property(), ("acks", "1"), ("enable.idempotence", "false"), ("retries", "0")]);
    ["a", "b", "c"].into_iter().for_each(|payload| send(&bed, &producer, 0, payload));
    producer.flush(LONG).unwrap();
    assert_eq!((lost.hits(), producer.context().outcomes()), (2, vec![(0, Ok(())); 3]));
    assert_eq!(text(&bed.read(0, &[])), "a b c");
}

#[test]
fn a_record_that_fails_before_it_reaches_a_batch_still_dooms_its_transaction() {
    let bed = Bed::new(1);
    let network = Network::before(&bed);
    let producer = begun(&bed, &[network.property()]);
    network.faults.freeze();
    send(&bed, &producer, 0, "debit");
    send(&bed, &producer, 7, "credit");
    network.faults.thaw();
    let error = refusal(producer.commit_transaction(LONG));
    assert_eq!((error.code(), error.txn_requires_abort()), (Code::UnknownPartition, true));
    producer.abort_transaction(LONG).unwrap();
    assert_eq!(committed_up_to_last(&bed, &producer, 1), "last");
}

#[test]
fn purging_a_record_in_flight_dooms_its_transaction() {
    let bed = Bed::new(1);
    let network = Network::before(&bed);
    let (producer, held) =
        (begun(&bed, &[network.property()]), network.faults.on(Api::Produce).inject(Fault::hold_reply()));
    send(&bed, &producer, 0, "purged");
    wait_until("the request", || held.hits() > 0);
    producer.purge(PurgeConfig::default().inflight());
    held.remove();
    assert!(refusal(producer.commit_transaction(LONG)).txn_requires_abort());
    assert_eq!(producer.context().outcomes(), [(0, Err(KafkaError::MessageProduction(Code::PurgeInflight)))]);
    producer.abort_transaction(LONG).unwrap();
    assert_eq!(committed_up_to_last(&bed, &producer, 1), "last");
}

#[test]
fn a_commit_in_doubt_cannot_be_aborted_and_is_settled_by_calling_again() {
    let bed = Bed::new(1);
    let network = Network::before(&bed);
    let producer = begun(&bed, &[network.property()]);
    send(&bed, &producer, 0, "once");
    producer.flush(LONG).unwrap();
    let lost = network.faults.on(Api::EndTxn).inject(Fault::drop_reply_and_cut());
    wait_until("the request", || {
        refusal(producer.commit_transaction(BRIEF)).is_retriable() && lost.hits() > 0
    });
    assert_eq!(refusal(producer.abort_transaction(LONG)).code(), Code::Conflict);
    lost.remove();
    producer.commit_transaction(LONG).unwrap();
    assert_eq!(committed_up_to_last(&bed, &producer, 2), "once last");
}

#[test]
fn a_commit_that_can_never_be_settled_is_fatal_and_says_so() {
    let bed = Bed::new(1);
    let network = Network::before(&bed);
    let producer = begun(&bed, &[network.property()]);
    send(&bed, &producer, 0, "once");
    producer.flush(LONG).unwrap();
    let lost = network.faults.on(Api::EndTxn).inject(Fault::drop_request_and_cut());
    wait_until("the request", || {
        refusal(producer.commit_transaction(BRIEF)).is_retriable() && lost.hits() > 0
    });
    let successor = begun(&bed, &[]);
    send(&bed, &successor, 0, "successor");
    successor.commit_transaction(LONG).unwrap();
    lost.remove();
    let error = refusal(producer.commit_transaction(LONG));
    assert!(
        error.is_fatal() && !error.txn_requires_abort() && error.string().contains("may or may not"),
        "{error}"
    );
}

#[test]
fn dropping_a_producer_aborts_its_transaction_at_once() {
    let bed = Bed::new(1);
    let producer = begun(&bed, &[("transaction.timeout.ms", "600000")]);
    send(&bed, &producer, 0, "open");
    producer.flush(LONG).unwrap();
    drop(producer);
    let reader = bed.consumer(&[]);
    wait_until("the marker", || reader.fetch_watermarks(&bed.topic, 0, LONG) == Ok((0, 2)));
    assert_eq!(text(&bed.read(0, &[])), "");
}

/// Panics at the first report.
#[derive(Default)]
struct Clumsy(AtomicUsize);

impl ClientContext for Clumsy {}

impl ProducerContext for Clumsy {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {
        assert!(self.0.fetch_add(1, Ordering::SeqCst) > 0, "this panic is expected");
    }
}

#[test]
fn a_panic_in_one_delivery_callback_loses_no_other_report() {
    let bed = Bed::new(1);
    let record = || BaseRecord::<(), _>::to(&bed.topic).payload("a");
    let base: BaseProducer<_> = bed.config(&[]).create_with_context(Clumsy::default()).unwrap();
    let threaded: ThreadedProducer<_> = bed.config(&[]).create_with_context(Clumsy::default()).unwrap();
    for _ in 0..5 {
        base.send(record()).unwrap();
        threaded.send(record()).unwrap();
    }
    assert!(catch_unwind(AssertUnwindSafe(|| base.flush(LONG))).is_err());
    base.flush(LONG).unwrap();
    wait_until("the thread", || threaded.in_flight_count() == 0);
    assert_eq!([base.context(), threaded.context()].map(|it| it.0.load(Ordering::SeqCst)), [5, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_paused_clock_in_the_program_delays_no_batch() {
    let bed = Bed::new(1);
    let producer: FutureProducer = bed.future_producer(&[("delivery.report.only.error", "true")]);
    for offset in 0..2 {
        tokio::time::advance(Duration::from_secs(3600)).await;
        let delivery = producer.send_result(FutureRecord::<(), _>::to(&bed.topic).payload("a")).unwrap();
        assert_eq!(delivery.await.unwrap().unwrap().offset, offset);
    }
}
