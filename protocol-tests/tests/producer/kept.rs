//! Deliveries that hand their records back.

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Compression, ErrorKind, Header, ProducerConfig, Record};
use protocol_tests::bed::{Bed, soon};

use crate::support::{SECOND, Sim, assert_error, lingering, unbatched};

#[tokio::test]
async fn each_delivery_has_its_own_record_with_any_codec() {
    let bed = Bed::start().await;
    let headers = [Header::new("trace", "7"), Header::null("trace")];
    for codec in [Compression::None, Compression::Lz4, Compression::Zstd] {
        let config = lingering().keep_records(true).compression(codec).batch_bytes(20_000);
        let (topic, producer) = (bed.topic(2).await, bed.client().await.producer(config).await.unwrap());
        let mut sent = Vec::new();
        for number in 0..200 {
            let (key, value) = (number.to_string(), "v".repeat(number * 7));
            let (key, value) = ((number % 3 > 0).then_some(key), (number % 5 > 0).then_some(value));
            let mut record = value.as_ref().map_or_else(Record::default, Record::new);
            record = key.as_ref().map_or(record, |key| record.key(key)).headers(&headers[..number % 3]);
            sent.push((soon(producer.send(&topic, record)).await.unwrap(), key, value));
        }
        soon(producer.close()).await.unwrap();
        for (number, (mut delivery, key, value)) in sent.into_iter().enumerate() {
            let (receipt, kept) = (delivery.try_result().unwrap().unwrap(), delivery.record().unwrap());
            assert_eq!(kept.key(), key.as_deref().map(str::as_bytes));
            assert_eq!(kept.value(), value.as_deref().map(str::as_bytes));
            assert_eq!(Vec::from_iter(kept.headers().iter()), headers[..number % 3]);
            assert_eq!(kept.timestamp(), receipt.timestamp());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_failed_can_be_sent_elsewhere_and_is_in_no_debug_output() {
    let sim = Sim::start(1).await;
    let (first, second) =
        (sim.sender(1, lingering().keep_records(true)).await, sim.sender(1, unbatched()).await);
    let mut delivery = first.producer.send(&first.topic, Record::new("4242 hunter2")).await.unwrap();
    assert!(delivery.record().is_none());
    first.producer.discard_queued().await;
    assert!(delivery.try_result().unwrap().is_err());
    let kept = delivery.record().unwrap();
    assert!(!format!("{delivery:?} {kept:?}").contains("hunter2"));
    let mut again = second.producer.send(&second.topic, kept.to_record()).await.unwrap();
    assert_eq!((&mut again).await.unwrap().timestamp(), kept.timestamp());
    assert!(again.record().is_none(), "this producer keeps nothing");
    assert_eq!(second.stored().await, [4242]);
}

fn keeping_two() -> ProducerConfig {
    unbatched().keep_records(true).buffer_bytes(2048).max_block(5 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn a_kept_record_fills_the_buffer_until_its_delivery_is_dropped() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(1, keeping_two()).await;
    let send = || sender.producer.send(&sender.topic, Record::new("0"));
    let held = [send().await.unwrap(), send().await.unwrap()];
    sender.producer.flush().await;
    assert_error(&send().await.unwrap_err(), ErrorKind::TimedOut, "stayed full");
    drop(held);
    send().await.unwrap().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn failures_that_wait_for_close_keep_no_memory() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(1, keeping_two()).await;
    sim.faults.on(Api::Produce).inject(Fault::error(87));
    for _ in 0..10 {
        let unread = sender.producer.send(&sender.topic, Record::new("0")).await.unwrap();
        sender.producer.flush().await;
        drop(unread);
        assert_eq!(sender.producer.stats().buffered_bytes, 0);
    }
    assert_eq!(sender.producer.close().await.unwrap_err().not_written(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_scope_keeps_no_memory() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(1, keeping_two()).await;
    let mut scope = sender.producer.scope();
    for number in 0..10 {
        scope.send(&sender.topic, Record::new(&number.to_string())).await.unwrap();
    }
    scope.finish().await.unwrap();
    assert_eq!(sender.stored().await, Vec::from_iter(0..10));
}

#[tokio::test(start_paused = true)]
async fn a_send_stops_waiting_for_room_to_grow_a_batch_that_has_gone() {
    let sim = Sim::start(1).await;
    let config = lingering().keep_records(true).buffer_bytes(16 << 10).max_block(5 * SECOND);
    let sender = sim.sender(3, config).await;
    let value = [b'0'; 8000];
    let send = |partition, size| {
        sender.producer.send(&sender.topic, Record::new(&value[..size]).partition(partition))
    };
    // These leave 6 KiB, so a batch of 4 KiB can never double.
    let _held = [send(1, 8000).await.unwrap(), send(2, 2000).await.unwrap()];
    for _ in 0..3 {
        send(0, 3000).await.unwrap();
    }
    sender.producer.close().await.unwrap();
    assert_eq!(sender.producer.stats().partitions.values().map(|it| it.records).sum::<u64>(), 5);
}
