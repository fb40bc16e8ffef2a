//! `ThreadedProducer`: reports without polling, clones and shutdown.

use std::sync::{OnceLock, mpsc};
use std::thread;

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};

use crate::base_producer::{failed, record};
use crate::support::{Bed, LONG, Recorder, SilentBroker, configure, text, wait_until};

fn threaded(bootstrap: &str) -> ThreadedProducer<Recorder> {
    configure(bootstrap, &[]).create_with_context(Recorder::default()).unwrap()
}

#[test]
fn reports_arrive_on_another_thread_without_polling() {
    let bed = Bed::new(1);
    let producer = threaded(&bed.bootstrap);
    for number in 0..3 {
        producer.send(record(&bed.topic, number, "a")).unwrap();
    }
    wait_until("the reports", || producer.context().outcomes() == [(0, Ok(())), (1, Ok(())), (2, Ok(()))]);
    assert!(producer.context().reports().iter().all(|report| report.thread != thread::current().id()));
}

#[test]
fn flush_returns_after_every_report_of_every_clone() {
    let bed = Bed::new(3);
    let producer = threaded(&bed.bootstrap);
    thread::scope(|scope| {
        for first in [0, 250, 500, 750] {
            let (clone, topic) = (producer.clone(), &bed.topic);
            scope.spawn(move || {
                (first..first + 250).for_each(|it| clone.send(record(topic, it, "a")).unwrap())
            });
        }
    });
    producer.flush(LONG).unwrap();
    let mut outcomes = producer.context().outcomes();
    outcomes.sort_by_key(|&(opaque, _)| opaque);
    assert_eq!(outcomes, (0..1_000).map(|opaque| (opaque, Ok(()))).collect::<Vec<_>>());
    assert_eq!(producer.in_flight_count(), 0);
}

#[test]
fn only_the_last_clone_purges_when_dropped() {
    let broker = SilentBroker::new();
    let producer = threaded(&broker.address());
    let recorder = producer.context().clone();
    producer.send(record("topic", 0, "a")).unwrap();
    drop(producer.clone());
    assert_eq!(recorder.outcomes(), []);
    drop(producer);
    assert_eq!(recorder.outcomes(), [(0, failed(Code::PurgeQueue))]);
}

#[test]
fn the_default_context_needs_no_opaque() {
    let bed = Bed::new(1);
    let producer: ThreadedProducer<DefaultProducerContext> = bed.config(&[]).create().unwrap();
    producer.send(BaseRecord::to(&bed.topic).key("key").payload("a")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(text(&bed.read(0, &[])), "a");
}

/// Sends a record from each delivery report, until the opaque has counted down.
struct Relay(mpsc::Sender<i64>);

static RELAY: OnceLock<ThreadedProducer<Relay>> = OnceLock::new();

impl ClientContext for Relay {}

impl ProducerContext for Relay {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, left: usize) {
        let message = result.as_ref().unwrap();
        self.0.send(message.offset()).unwrap();
        if left > 0 {
            RELAY.get().unwrap().send(record(message.topic(), left - 1, "again")).unwrap();
        }
    }
}

#[test]
fn a_delivery_callback_may_send() {
    let bed = Bed::new(1);
    let (sender, offsets) = mpsc::channel();
    let producer = RELAY.get_or_init(|| bed.config(&[]).create_with_context(Relay(sender)).unwrap());
    producer.send(record(&bed.topic, 2, "first")).unwrap();
    assert_eq!([(); 3].map(|()| offsets.recv_timeout(LONG).unwrap()), [0, 1, 2]);
}
