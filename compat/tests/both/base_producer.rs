//! `BaseProducer`: delivery reports, opaques, queue limits, flush, purge and timeouts.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, ProducerContext, PurgeConfig};
use rdkafka::util::Timeout;
use rdkafka::{ClientContext, IntoOpaque, Message, Timestamp};

use crate::support::{
    BRIEF, Bed, ClosedPort, LONG, Properties, Recorder, SilentBroker, TICK, configure, text, wait_until,
};

pub(crate) fn record<'a>(topic: &'a str, opaque: usize, payload: &'a str) -> BaseRecord<'a, str, str, usize> {
    BaseRecord::with_opaque_to(topic, opaque).payload(payload)
}

pub(crate) fn failed(code: Code) -> KafkaResult<()> {
    Err(KafkaError::MessageProduction(code))
}

/// A producer whose records stay in its queue.
fn stranded(properties: Properties) -> (SilentBroker, BaseProducer<Recorder>) {
    let broker = SilentBroker::new();
    let producer = configure(&broker.address(), properties).create_with_context(Recorder::default()).unwrap();
    (broker, producer)
}

#[test]
fn reports_come_once_each_in_order_on_the_polling_thread() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("enable.idempotence", "true")]);
    for number in 0..500 {
        producer.send(record(&bed.topic, number, &number.to_string())).unwrap();
    }
    wait_until("the reports", || {
        producer.poll(Duration::ZERO);
        producer.in_flight_count() == 0
    });
    let reports = producer.context().reports();
    assert_eq!(reports.len(), 500);
    for (number, report) in reports.iter().enumerate() {
        assert_eq!((report.opaque, &report.result), (number, &Ok(())));
        assert_eq!(report.message.offset(), number as i64);
        assert_eq!(report.message.payload(), Some(number.to_string().as_bytes()));
        assert_eq!(report.thread, thread::current().id());
    }
}

#[test]
fn each_report_has_its_own_opaque_among_threads_topics_partitions_and_purges() {
    let bed = Bed::new(3);
    let topics = [bed.topic.clone(), format!("{}-second", bed.topic)];
    bed.create_topic(&topics[1], 3, &[]);
    let producer = bed.producer(&[("linger.ms", "1")]);
    let send = |number: usize| {
        let payload = number.to_string();
        producer.send(record(&topics[number % 2], number, &payload).partition(number as i32 % 3)).unwrap();
        match number % 700 {
            0 => producer.purge(PurgeConfig::default().queue().inflight()),
            100 => producer.flush(LONG).unwrap(),
            _ => producer.poll(Duration::ZERO),
        }
    };
    thread::scope(|scope| {
        for first in [0, 1000, 2000] {
            scope.spawn(move || (first..first + 1000).for_each(send));
        }
    });
    producer.flush(LONG).unwrap();
    let mut reports = producer.context().reports();
    reports.sort_by_key(|report| report.opaque);
    assert_eq!(reports.len(), 3000);
    for (number, report) in reports.iter().enumerate() {
        assert_eq!((report.opaque, report.message.payload()), (number, Some(number.to_string().as_bytes())));
    }
}

#[test]
fn records_are_sent_without_polling_but_count_as_in_flight_until_reported() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[]);
    producer.send(record(&bed.topic, 1, "a")).unwrap();
    wait_until("the record", || bed.admin.inner().fetch_watermarks(&bed.topic, 0, LONG) == Ok((0, 1)));
    assert_eq!(producer.context().outcomes(), []);
    assert!(producer.in_flight_count() >= 1);
    producer.flush(Timeout::Never).unwrap();
    assert_eq!(producer.context().outcomes(), [(1, Ok(()))]);
    assert_eq!(producer.in_flight_count(), 0);
}

#[test]
fn a_report_describes_the_record() {
    let bed = Bed::new(3);
    let producer = bed.producer(&[]);
    let record = BaseRecord {
        topic: &bed.topic,
        partition: Some(2),
        payload: Some("payload"),
        key: Some(&[1_u8, 2]),
        timestamp: Some(1_234),
        headers: None,
        delivery_opaque: 7,
    };
    producer.send(record).unwrap();
    producer.flush(LONG).unwrap();
    let message = &producer.context().reports()[0].message;
    assert_eq!((message.topic(), message.partition(), message.offset()), (bed.topic.as_str(), 2, 0));
    assert_eq!((message.key(), message.payload()), (Some(&[1, 2][..]), Some(&b"payload"[..])));
    assert_eq!(message.timestamp(), Timestamp::CreateTime(1_234));
}

#[test]
fn the_builder_sets_each_field() {
    let record = BaseRecord::with_opaque_to("first", 1).topic("second").delivery_opaque(2_usize);
    let record = record.partition(3).key("key").payload("payload").timestamp(4).headers(OwnedHeaders::new());
    assert_eq!((record.topic, record.delivery_opaque), ("second", 2));
    assert_eq!((record.partition, record.timestamp), (Some(3), Some(4)));
    assert_eq!((record.key, record.payload), (Some("key"), Some("payload")));
    assert_eq!(record.headers.unwrap().count(), 0);

    let bare: BaseRecord = BaseRecord::to("topic");
    assert_eq!((bare.partition, bare.timestamp, bare.key, bare.payload), (None, None, None, None));
    assert!(bare.headers.is_none());
}

struct Keeper<T>(Mutex<Vec<T>>);

impl<T: Send> ClientContext for Keeper<T> {}

impl<T: IntoOpaque> ProducerContext for Keeper<T> {
    type DeliveryOpaque = T;

    fn delivery(&self, _: &DeliveryResult<'_>, opaque: T) {
        self.0.lock().unwrap().push(opaque);
    }
}

fn round_trip<T: IntoOpaque + 'static>(bed: &Bed, opaque: T) -> Vec<T> {
    let producer: BaseProducer<_> = bed.config(&[]).create_with_context(Keeper(Mutex::default())).unwrap();
    assert!(producer.send(BaseRecord::<(), (), T>::with_opaque_to(&bed.topic, opaque)).is_ok());
    producer.flush(LONG).unwrap();
    std::mem::take(&mut producer.context().0.lock().unwrap())
}

#[test]
fn every_kind_of_opaque_comes_back() {
    let bed = Bed::new(1);
    assert_eq!(round_trip(&bed, ()), [()]);
    assert_eq!(round_trip(&bed, usize::MAX), [usize::MAX]);
    assert_eq!(*round_trip(&bed, Box::new("boxed".to_owned()))[0], "boxed");
    let shared = Arc::new(5);
    assert!(Arc::ptr_eq(&round_trip(&bed, shared.clone())[0], &shared));
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[test]
fn a_full_queue_hands_the_record_back() {
    let (_broker, producer) = stranded(&[("queue.buffering.max.messages", "3")]);
    for number in 0..3 {
        producer.send(record("topic", number, "a")).unwrap();
    }
    let headers = OwnedHeaders::new().insert(Header { key: "name", value: Some("value") });
    let (error, back) = producer.send(record("topic", 9, "b").key("key").headers(headers)).unwrap_err();
    assert_eq!(Err(error), failed(Code::QueueFull));
    assert_eq!(
        (back.topic, back.key, back.payload, back.delivery_opaque),
        ("topic", Some("key"), Some("b"), 9)
    );
    assert_eq!(back.headers.unwrap().get(0).key, "name");
    assert_eq!(producer.in_flight_count(), 3);
}

#[test]
fn the_queue_is_limited_in_bytes_too() {
    let (_broker, producer) = stranded(&[("queue.buffering.max.kbytes", "10")]);
    let payload = "x".repeat(4_000);
    let results = [0, 1, 2].map(|number| producer.send(record("topic", number, &payload)).map_err(|it| it.0));
    assert_eq!(results, [Ok(()), Ok(()), failed(Code::QueueFull)]);
}

#[test]
fn a_message_limit_of_zero_means_none() {
    let (_broker, unlimited) = stranded(&[("queue.buffering.max.messages", "0")]);
    // One more than the default limit.
    for number in 0..100_001 {
        unlimited.send(record("topic", number, "")).unwrap();
    }
    assert!(unlimited.in_flight_count() >= 100_001);
}

#[test]
fn polling_makes_room_in_the_queue() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("queue.buffering.max.messages", "1")]);
    producer.send(record(&bed.topic, 0, "a")).unwrap();
    wait_until("the record", || bed.admin.inner().fetch_watermarks(&bed.topic, 0, LONG) == Ok((0, 1)));
    assert_eq!(producer.send(record(&bed.topic, 1, "b")).map_err(|it| it.0), failed(Code::QueueFull));
    wait_until("room", || {
        producer.poll(TICK);
        producer.send(record(&bed.topic, 1, "b")).is_ok()
    });
    producer.flush(LONG).unwrap();
    assert_eq!(text(&bed.read(0, &[])), "a b");
}

#[test]
fn flush_delivers_a_lingering_record() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("linger.ms", "1000")]);
    producer.send(record(&bed.topic, 0, "a")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, Ok(()))]);
}

#[test]
fn a_batch_lingers_until_it_is_full() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("linger.ms", "200000"), ("batch.num.messages", "3")]);
    for number in 0..2 {
        producer.send(record(&bed.topic, number, "a")).unwrap();
    }
    producer.poll(BRIEF);
    assert_eq!(producer.context().outcomes(), []);
    producer.send(record(&bed.topic, 2, "a")).unwrap();
    wait_until("the batch", || {
        producer.poll(TICK);
        producer.context().outcomes() == [(0, Ok(())), (1, Ok(())), (2, Ok(()))]
    });
}

#[test]
fn flush_times_out_and_keeps_the_records() {
    let (_broker, producer) = stranded(&[]);
    assert_eq!(producer.flush(Duration::ZERO), Ok(()));
    producer.send(record("topic", 0, "a")).unwrap();
    let began = Instant::now();
    assert_eq!(producer.flush(BRIEF), Err(KafkaError::Flush(Code::OperationTimedOut)));
    assert!(began.elapsed() >= BRIEF);
    assert_eq!((producer.in_flight_count(), producer.context().outcomes()), (1, vec![]));
}

#[test]
fn purge_fails_queued_records_only_when_asked_to() {
    let (_broker, producer) = stranded(&[]);
    for number in 0..2 {
        producer.send(record("topic", number, "a")).unwrap();
    }
    let all = PurgeConfig::default().queue().inflight();
    for sparing in [PurgeConfig::default(), all.no_queue(), all.no_queue().no_inflight()] {
        producer.purge(sparing);
        producer.poll(TICK);
        assert_eq!(producer.context().outcomes(), [], "{sparing:?}");
    }
    producer.purge(PurgeConfig::default().queue().non_blocking().blocking());
    assert_eq!(producer.context().outcomes(), [], "reports wait for a poll");
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, failed(Code::PurgeQueue)), (1, failed(Code::PurgeQueue))]);
}

#[test]
fn a_purged_record_is_never_written_and_the_producer_goes_on() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[("linger.ms", "200000"), ("batch.num.messages", "2")]);
    producer.send(record(&bed.topic, 0, "purged")).unwrap();
    producer.purge(PurgeConfig::default().queue());
    producer.send(record(&bed.topic, 1, "a")).unwrap();
    producer.send(record(&bed.topic, 2, "b")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(0, failed(Code::PurgeQueue)), (1, Ok(())), (2, Ok(()))]);
    assert_eq!(text(&bed.read(0, &[])), "a b");
}

#[test]
fn dropping_the_producer_reports_queued_records_as_purged() {
    let (_broker, producer) = stranded(&[]);
    let recorder = producer.context().clone();
    producer.send(record("topic", 4, "a")).unwrap();
    drop(producer);
    assert_eq!(recorder.outcomes(), [(4, failed(Code::PurgeQueue))]);
}

#[test]
fn a_record_times_out_under_either_name_of_the_property() {
    for name in ["message.timeout.ms", "delivery.timeout.ms"] {
        let (_broker, producer) = stranded(&[(name, "300")]);
        let began = Instant::now();
        producer.send(record("topic", 0, "late").key("key")).unwrap();
        producer.flush(LONG).unwrap();
        assert!(began.elapsed() >= BRIEF);
        assert_eq!(producer.context().outcomes(), [(0, failed(Code::MessageTimedOut))]);
        let message = &producer.context().reports()[0].message;
        assert_eq!((message.topic(), message.partition()), ("topic", -1));
        assert_eq!((message.key(), message.payload()), (Some(&b"key"[..]), Some(&b"late"[..])));
    }
}

#[test]
fn a_message_timeout_of_zero_means_none() {
    let (_broker, producer) = stranded(&[("message.timeout.ms", "0")]);
    producer.send(record("topic", 0, "a")).unwrap();
    assert_eq!(producer.flush(Duration::from_millis(1_500)), Err(KafkaError::Flush(Code::OperationTimedOut)));
}

#[test]
fn a_record_over_the_clients_limit_is_refused_at_once() {
    let (_broker, producer) = stranded(&[("message.max.bytes", "1000")]);
    let payload = "x".repeat(1_001);
    let (error, back) = producer.send(record("topic", 3, &payload)).unwrap_err();
    assert_eq!((Err(error), back.delivery_opaque), (failed(Code::MessageSizeTooLarge), 3));
    assert_eq!(producer.in_flight_count(), 0);
    assert!(producer.send(record("topic", 4, &payload[..800])).is_ok());
}

#[test]
fn a_record_over_the_topics_limit_fails_in_its_report_and_the_producer_goes_on() {
    let bed = Bed::with_topic_settings(1, &[("max.message.bytes", "1000")]);
    let producer = bed.producer(&[]);
    for (opaque, payload) in ["x".repeat(5_000), "small".to_owned()].iter().enumerate() {
        producer.send(record(&bed.topic, opaque, payload)).unwrap();
        producer.flush(LONG).unwrap();
    }
    assert_eq!(producer.context().outcomes(), [(0, failed(Code::MessageSizeTooLarge)), (1, Ok(()))]);
    assert_eq!(producer.client().fatal_error(), None);
}

/// The error may come from `send` or in the report, depending on what the client knows by then.
pub(crate) fn outcome(
    producer: &BaseProducer<Recorder>,
    record: BaseRecord<str, str, usize>,
) -> KafkaResult<()> {
    producer.send(record).map_err(|(error, _)| error)?;
    producer.flush(LONG).unwrap();
    producer.context().outcomes().pop().unwrap().1
}

#[test]
fn a_partition_that_does_not_exist_fails() {
    let bed = Bed::new(2);
    let producer = bed.producer(&[]);
    assert_eq!(outcome(&producer, record(&bed.topic, 0, "a").partition(2)), failed(Code::UnknownPartition));
    assert_eq!(outcome(&producer, record(&bed.topic, 1, "a").partition(1)), Ok(()));
}

#[test]
fn a_missing_topic_is_created_unless_that_is_turned_off() {
    let bed = Bed::without_topic();
    let strict =
        bed.producer(&[("allow.auto.create.topics", "false"), ("topic.metadata.propagation.max.ms", "200")]);
    assert_eq!(outcome(&strict, record(&bed.topic, 0, "a")), failed(Code::UnknownTopicOrPartition));
    assert_eq!(outcome(&bed.producer(&[]), record(&bed.topic, 0, "a")), Ok(()));
}

#[test]
fn a_bad_topic_name_fails() {
    let bed = Bed::without_topic();
    let producer = bed.producer(&[]);
    assert_eq!(outcome(&producer, record("no spaces!", 0, "a")), failed(Code::InvalidTopic));
    assert!(matches!(outcome(&producer, record("nul\0", 0, "a")), Err(KafkaError::Nul(_))));
}

#[test]
fn a_compacted_topic_refuses_a_record_without_a_key() {
    let bed = Bed::with_topic_settings(1, &[("cleanup.policy", "compact")]);
    let producer = bed.producer(&[]);
    assert_eq!(outcome(&producer, record(&bed.topic, 0, "a")), failed(Code::InvalidRecord));
    assert_eq!(outcome(&producer, record(&bed.topic, 1, "a").key("key")), Ok(()));
}

#[test]
fn only_failures_are_reported_on_request() {
    let bed = Bed::with_topic_settings(1, &[("cleanup.policy", "compact")]);
    let producer = bed.producer(&[("delivery.report.only.error", "true")]);
    producer.send(record(&bed.topic, 0, "a").key("key")).unwrap();
    producer.flush(LONG).unwrap();
    producer.send(record(&bed.topic, 1, "a")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(producer.context().outcomes(), [(1, failed(Code::InvalidRecord))]);
}

#[test]
fn refused_connections_reach_the_error_callback() {
    let port = ClosedPort::new();
    let producer: BaseProducer<Recorder> =
        configure(&port.address(), &[]).create_with_context(Recorder::default()).unwrap();
    producer.send(record("topic", 0, "a")).unwrap();
    let expected = [Code::BrokerTransportFailure, Code::AllBrokersDown].map(KafkaError::Global);
    wait_until("both errors", || {
        producer.poll(TICK);
        expected.iter().all(|error| producer.context().errors().contains(error))
    });
    assert!(producer.context().seen().errors.iter().any(|(_, reason)| reason.contains(&port.address())));
    assert_eq!(producer.client().fatal_error(), None);
}

#[test]
fn one_live_bootstrap_address_is_enough() {
    let (bed, port) = (Bed::new(1), ClosedPort::new());
    let servers = format!("{}, PLAINTEXT://{}", port.address(), bed.bootstrap);
    let producer = bed.producer(&[("bootstrap.servers", &servers)]);
    assert_eq!(outcome(&producer, record(&bed.topic, 0, "a")), Ok(()));
}

#[test]
fn every_codec_round_trips() {
    let bed = Bed::new(1);
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    let payloads = codecs.map(|codec| codec.repeat(500));
    for (codec, payload) in codecs.iter().zip(&payloads) {
        let producer = bed.producer(&[("compression.type", codec)]);
        assert_eq!(outcome(&producer, record(&bed.topic, 0, payload)), Ok(()), "{codec}");
    }
    assert_eq!(text(&bed.read(0, &[("check.crcs", "true")])), payloads.join(" "));
}

#[test]
fn compression_gets_a_record_under_the_topics_limit() {
    let bed = Bed::with_topic_settings(1, &[("max.message.bytes", "2000")]);
    let payload = "x".repeat(10_000);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let producer = bed.producer(&[("compression.codec", codec)]);
        assert_eq!(outcome(&producer, record(&bed.topic, 0, &payload)), Ok(()), "{codec}");
    }
}

#[test]
fn every_setting_of_acks_delivers() {
    let bed = Bed::new(1);
    for (count, acks) in (1..).zip(["0", "1", "all", "-1"]) {
        let producer = bed.producer(&[("acks", acks)]);
        assert_eq!(outcome(&producer, record(&bed.topic, 0, acks)), Ok(()), "{acks}");
        wait_until("the record", || {
            bed.admin.inner().fetch_watermarks(&bed.topic, 0, LONG) == Ok((0, count))
        });
    }
}
