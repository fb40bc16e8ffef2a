//! Which partition a record goes to: the built-in partitioners and custom ones.

use std::collections::BTreeSet;
use std::sync::Mutex;

use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{
    BaseProducer, PARTITION_UA, Partitioner, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message};

use crate::base_producer::{failed, record};
use crate::support::{Bed, LONG, Properties, Recorder};

const KEYS: [&str; 8] =
    ["a", "b", "abc", "kafka", "123456789", "user-42", "é", "a much longer key than the rest"];

/// Where each key went.
fn spread(bed: &Bed, properties: Properties, keys: &[Option<&str>]) -> Vec<i32> {
    let producer = bed.producer(properties);
    for (index, &key) in keys.iter().enumerate() {
        let mut record = record(&bed.topic, index, "a");
        record.key = key;
        producer.send(record).unwrap();
    }
    producer.flush(LONG).unwrap();
    placements(producer.context()).into_iter().map(Result::unwrap).collect()
}

fn placements(recorder: &Recorder) -> Vec<KafkaResult<i32>> {
    let mut reports = recorder.reports();
    reports.sort_by_key(|report| report.opaque);
    reports.into_iter().map(|report| report.result.map(|()| report.message.partition())).collect()
}

#[test]
fn keys_are_hashed_as_the_partitioner_says() {
    let (bed, keys) = (Bed::new(7), KEYS.map(Some));
    let crc32 = [4, 4, 5, 6, 5, 1, 4, 4];
    let murmur2 = [5, 6, 4, 3, 1, 1, 4, 6];
    let fnv1a = [6, 5, 5, 4, 3, 6, 2, 4];
    assert_eq!(spread(&bed, &[], &keys), crc32);
    for (name, expected) in [
        ("consistent", crc32),
        ("consistent_random", crc32),
        ("murmur2", murmur2),
        ("murmur2_random", murmur2),
        ("fnv1a", fnv1a),
        ("fnv1a_random", fnv1a),
    ] {
        assert_eq!(spread(&bed, &[("partitioner", name)], &keys), expected, "{name}");
    }
}

#[test]
fn missing_and_empty_keys_are_hashed_or_scattered_as_the_partitioner_says() {
    let bed = Bed::new(7);
    // `None` stands for scattered.
    for (name, missing, empty) in [
        ("random", None, None),
        ("consistent", Some(0), Some(0)),
        ("consistent_random", None, None),
        ("murmur2", Some(2), Some(2)),
        ("murmur2_random", None, Some(2)),
        ("fnv1a", Some(2), Some(2)),
        ("fnv1a_random", None, Some(2)),
    ] {
        let properties = [("partitioner", name), ("sticky.partitioning.linger.ms", "0")];
        let placed = spread(&bed, &properties, &[[None; 40], [Some(""); 40]].concat());
        let only = |placed: &[i32]| placed.iter().all(|&it| it == placed[0]).then_some(placed[0]);
        assert_eq!((only(&placed[..40]), only(&placed[40..])), (missing, empty), "{name}");
    }
}

#[test]
fn keyless_records_stick_to_one_partition_for_a_while() {
    let bed = Bed::new(7);
    let producer = bed.producer(&[("sticky.partitioning.linger.ms", "600000")]);
    // The choice sticks only once the client knows the topic's leaders.
    for opaques in [0..1, 1..40] {
        opaques.for_each(|opaque| producer.send(record(&bed.topic, opaque, "a")).unwrap());
        producer.flush(LONG).unwrap();
    }
    let placed = placements(producer.context());
    assert!(placed[1..].iter().all(|it| it.is_ok() && *it == placed[1]), "{placed:?}");
}

/// The topic, the key, the number of partitions and those that are available.
type Question = (String, Option<Vec<u8>>, i32, Vec<i32>);

/// Takes the key for the partition's number, and sends keyless records to the last partition.
#[derive(Default)]
struct Literal(Mutex<BTreeSet<Question>>);

impl Partitioner for Literal {
    fn partition(&self, topic: &str, key: Option<&[u8]>, count: i32, available: impl Fn(i32) -> bool) -> i32 {
        let available = (0..=count).filter(|&partition| available(partition)).collect();
        self.0.lock().unwrap().insert((topic.to_owned(), key.map(<[u8]>::to_vec), count, available));
        key.map_or(count - 1, |key| str::from_utf8(key).unwrap().parse().unwrap_or(PARTITION_UA))
    }
}

#[derive(Default)]
struct Custom {
    partitioner: Literal,
    recorder: Recorder,
}

impl ClientContext for Custom {}

impl ProducerContext<Literal> for Custom {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, opaque: usize) {
        self.recorder.delivery(result, opaque);
    }

    fn get_custom_partitioner(&self) -> Option<&Literal> {
        Some(&self.partitioner)
    }
}

/// The real library crashes on a custom partitioner unless some topic property is set, as the timeout is here.
const CUSTOM: Properties = &[("message.timeout.ms", "40000"), ("sticky.partitioning.linger.ms", "0")];

#[test]
fn a_custom_partitioner_places_records_that_name_no_partition() {
    let bed = Bed::new(3);
    let producer: BaseProducer<Custom, Literal> =
        bed.config(CUSTOM).create_with_context(Custom::default()).unwrap();
    // These also make the client learn which partitions are available.
    for partition in 0..3 {
        producer.send(record(&bed.topic, 0, "a").key("2").partition(partition)).unwrap();
        producer.flush(LONG).unwrap();
    }
    producer.send(record(&bed.topic, 1, "a").key("1")).unwrap();
    producer.send(record(&bed.topic, 2, "a")).unwrap();
    producer.flush(LONG).unwrap();
    assert_eq!(placements(&producer.context().recorder), [0, 1, 2, 1, 2].map(Ok));
    let expected = [None, Some(b"1".to_vec())].map(|key| (bed.topic.clone(), key, 3, vec![0, 1, 2]));
    assert_eq!(*producer.context().partitioner.0.lock().unwrap(), BTreeSet::from(expected));
}

#[test]
fn a_custom_partitioners_answer_must_be_a_partition() {
    let bed = Bed::new(3);
    let producer: ThreadedProducer<Custom, Literal> =
        bed.config(CUSTOM).create_with_context(Custom::default()).unwrap();
    let outcome = |key| {
        producer.send(record(&bed.topic, 0, "a").key(key)).map_err(|(error, _)| error)?;
        producer.flush(LONG).unwrap();
        producer.context().recorder.outcomes().pop().unwrap().1
    };
    assert_eq!(outcome("3"), failed(Code::UnknownPartition));
    assert_eq!(outcome("2"), Ok(()));
}
