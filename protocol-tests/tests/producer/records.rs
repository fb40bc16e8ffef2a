//! What is sent is what is stored, and the receipt says where and when.

use std::time::{Duration, SystemTime};

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Compression, DeliveryError, ErrorKind, Header, Isolation, ProducerConfig, Record, TimestampType,
};
use protocol_tests::bed::{Bed, soon};
use tokio::time::sleep;

use crate::support::{Sim, assert_error, lingering, script};

const LONG_AGO: i64 = 1_700_000_000_000;
const MONTH: i64 = 30 * 86_400_000;

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[tokio::test]
async fn nulls_empties_and_repeated_headers_come_back_as_they_were() {
    let bed = Bed::start().await;
    let (topic, producer) = (bed.topic(1).await, bed.client().await.producer(lingering()).await.unwrap());
    let headers =
        [Header::new("b", "1"), Header::null("a"), Header::new("b", ""), Header::new("", &[0, 255])];
    let records = [
        Record::default(),
        Record::new("").key(""),
        Record::tombstone("k"),
        Record::new("v").headers(&headers),
    ];
    for record in records {
        producer.send(&topic, record).await.unwrap();
    }
    soon(producer.close()).await.unwrap();
    let log = bed.read(&topic, Isolation::ReadCommitted).await;
    let stored: Vec<_> = log.iter().map(|it| (it.key(), it.value(), it.get().headers().len())).collect();
    let some = |text: &'static str| Some(text.as_bytes());
    assert_eq!(
        stored,
        [(None, None, 0), (some(""), some(""), 0), (some("k"), None, 0), (None, some("v"), 4)]
    );
    assert_eq!(log[3].get().headers().iter().collect::<Vec<_>>(), headers);
}

#[tokio::test]
async fn timestamps_months_apart_and_out_of_order_in_one_batch_come_back_exactly() {
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, &[("retention.ms", "-1")]).await;
    let producer = bed.client().await.producer(lingering()).await.unwrap();
    let times = [LONG_AGO, LONG_AGO + 9 * MONTH, LONG_AGO - 14 * MONTH, 0, LONG_AGO + 1];
    for time in times {
        producer.send(&topic, Record::new("x").timestamp(time)).await.unwrap();
    }
    let negative = producer.send(&topic, Record::new("x").timestamp(-1)).await.unwrap_err();
    assert_error(&negative, ErrorKind::InvalidRecord, "timestamp -1");
    soon(producer.close()).await.unwrap();
    let log = bed.read(&topic, Isolation::ReadCommitted).await;
    assert_eq!(log.iter().map(|record| record.get().timestamp().unwrap()).collect::<Vec<_>>(), times);
    let batches = bed.batches(&topic, 0).await;
    assert_eq!(batches.iter().map(|it| it.max_timestamp()).collect::<Vec<_>>(), [Some(times[1])]);
}

#[tokio::test]
async fn a_receipt_has_the_stored_offset_and_timestamp_even_after_a_retry() {
    let bed = Bed::start().await;
    let producer = bed.client().await.producer(lingering()).await.unwrap();
    for (name, kind) in
        [("CreateTime", TimestampType::CreateTime), ("LogAppendTime", TimestampType::LogAppendTime)]
    {
        let topic = bed.topic_with(1, &[("message.timestamp.type", name), ("retention.ms", "-1")]).await;
        let (began, mut receipts) = (now(), Vec::new());
        for fault in [Fault::default(), Fault::drop_reply_and_cut()] {
            script(&bed.faults, &topic, [fault]);
            let old = producer.send(&topic, Record::new("old").timestamp(LONG_AGO)).await.unwrap();
            let new = producer.send(&topic, Record::new("new")).await.unwrap();
            soon(producer.flush()).await;
            receipts.extend([old.await.unwrap(), new.await.unwrap()]);
        }
        let log = bed.read(&topic, Isolation::ReadCommitted).await;
        let stored: Vec<_> =
            log.iter().map(|it| (Some(it.offset()), it.get().timestamp().unwrap())).collect();
        assert_eq!(
            receipts.iter().map(|it| (it.offset(), it.timestamp())).collect::<Vec<_>>(),
            stored,
            "{name}"
        );
        assert_eq!(log[0].get().timestamp_type(), kind);
        assert_eq!(receipts[0].timestamp() == LONG_AGO, kind == TimestampType::CreateTime);
        assert!(receipts[1].timestamp() > began - 60_000);
    }
}

#[tokio::test]
async fn a_record_that_the_broker_finds_invalid_fails_with_the_reason() {
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, &[("cleanup.policy", "compact")]).await;
    let producer = bed.client().await.producer(ProducerConfig::new()).await.unwrap();
    let failure = soon(producer.send(&topic, Record::new("keyless")).await.unwrap()).await.unwrap_err();
    assert_error(failure.cause(), ErrorKind::InvalidRecord, "key");
    soon(producer.send(&topic, Record::new("keyed").key("k")).await.unwrap()).await.unwrap();
    assert_eq!(bed.committed(&topic).await, ["keyed"]);
}

#[tokio::test]
async fn invalid_records_fail_alone_and_their_neighbours_are_written_in_order() {
    let bed = Bed::start().await;
    let settings = [("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "3600000")];
    for compression in [Compression::None, Compression::Lz4] {
        let topic = bed.topic_with(1, &settings).await;
        let config = ProducerConfig::new().linger(Duration::from_secs(20)).compression(compression);
        let producer = bed.client().await.producer(config).await.unwrap();
        let values: Vec<_> = (0..12).map(|number| number.to_string()).collect();
        let mut deliveries = Vec::new();
        for (number, value) in values.iter().enumerate() {
            let record = match number {
                0 | 5 | 6 => Record::new(value),
                11 => Record::new(value).key(value).timestamp(LONG_AGO),
                _ => Record::new(value).key(value),
            };
            deliveries.push(producer.send(&topic, record).await.unwrap());
        }
        soon(producer.flush()).await;
        let mut offsets = Vec::new();
        for (number, delivery) in deliveries.into_iter().enumerate() {
            match delivery.await {
                Ok(receipt) => offsets.push(receipt.offset().unwrap()),
                Err(DeliveryError::NotWritten(cause)) if [0, 5, 6, 11].contains(&number) => {
                    assert_eq!(cause.kind(), ErrorKind::InvalidRecord)
                }
                Err(other) => panic!("record {number}: {other}"),
            }
        }
        assert_eq!(offsets, Vec::from_iter(0..8));
        assert_eq!(bed.committed(&topic).await, ["1", "2", "3", "4", "7", "8", "9", "10"]);
    }
}

#[tokio::test]
async fn no_lost_request_or_reply_makes_singling_out_invalid_records_misreport_one() {
    let bed = Bed::start().await;
    for (fault, earlier) in [Fault::drop_reply_and_cut(), Fault::drop_request_and_cut()]
        .into_iter()
        .flat_map(|fault| (0..8).map(move |earlier| (fault.clone(), earlier)))
    {
        println!("{fault} after {earlier} requests");
        let topic = bed.topic_with(1, &[("cleanup.policy", "compact")]).await;
        let loss = bed.faults.on(Api::Produce).partition(&topic, 0).skip(earlier).once().inject(fault);
        let config = ProducerConfig::new().linger(Duration::from_secs(20));
        let producer = bed.client().await.producer(config).await.unwrap();
        let mut deliveries = Vec::new();
        for value in ["a", "b", "C", "d", "e", "f", "G", "h"] {
            let record = Record::new(value);
            let record = if value < "a" { record } else { record.key(value) };
            deliveries.push((value, producer.send(&topic, record).await.unwrap()));
        }
        soon(producer.flush()).await;
        let log = bed.committed(&topic).await;
        assert!(loss.hits() == 1 && log.is_sorted_by(|a, b| a < b), "{log:?}");
        for (value, delivery) in deliveries {
            let is_in_log = log.iter().any(|it| it == value);
            match delivery.await {
                Ok(_) => assert!(is_in_log, "{value}"),
                Err(DeliveryError::NotWritten(_)) => assert!(!is_in_log, "{value}"),
                Err(DeliveryError::Unknown(_)) => {}
            }
        }
    }
}

#[tokio::test]
async fn a_large_batch_with_many_invalid_records_fails_whole_and_says_so() {
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, &[("cleanup.policy", "compact")]).await;
    let config = ProducerConfig::new().linger(Duration::from_secs(20));
    let producer = bed.client().await.producer(config).await.unwrap();
    for number in 0..100 {
        let record = Record::new("v");
        producer.send(&topic, if number % 10 == 1 { record } else { record.key("k") }).await.unwrap();
    }
    let undelivered = soon(producer.close()).await.unwrap_err();
    assert_eq!(undelivered.not_written() + undelivered.unknown(), 100);
    assert_error(undelivered.first().cause(), ErrorKind::InvalidRecord, "10 of the 100 records");
}

#[tokio::test(start_paused = true)]
async fn records_share_a_batch_for_the_linger_time_and_have_no_result_until_its_reply() {
    let sim = Sim::start(1).await;
    let step = Duration::from_millis(40);
    let sender = sim.sender(1, ProducerConfig::new().linger(step * 5 / 2)).await;
    let held = sim.faults.on(Api::Produce).inject(Fault::hold_reply());
    let mut deliveries = Vec::new();
    for _ in 0..3 {
        assert_eq!(held.hits(), 0);
        deliveries.push(sender.producer.send(&sender.topic, Record::new("x")).await.unwrap());
        sleep(step).await;
    }
    assert_eq!(held.hits(), 1);
    assert!(deliveries.iter_mut().all(|delivery| delivery.try_result().is_none()));
    held.release();
    sleep(step).await;
    for (offset, mut delivery) in (0..).zip(deliveries) {
        let receipt = delivery.try_result().unwrap().unwrap();
        assert_eq!((receipt.offset(), delivery.await.unwrap()), (Some(offset), receipt));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retried_batch_reports_an_append_time_that_equals_its_own_latest_timestamp() {
    let sim = Sim::start(1).await;
    let topic = kafka_txn::NewTopic::new("t").config("message.timestamp.type", "LogAppendTime");
    sim.direct.create_topic(topic).await.unwrap();
    let producer = sim.client().await.producer(lingering()).await.unwrap();
    let first = producer.send("t", Record::new("x")).await.unwrap();
    producer.flush().await;
    // The clock stands still until the retry.
    let now = first.await.unwrap().timestamp();
    script(&sim.faults, "t", [Fault::drop_reply_and_cut()]);
    let old = producer.send("t", Record::new("x").timestamp(now - MONTH)).await.unwrap();
    producer.send("t", Record::new("x").timestamp(now)).await.unwrap();
    producer.flush().await;
    assert_eq!(old.await.unwrap().timestamp(), now);
}
