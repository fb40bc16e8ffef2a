//! The memory limit, and sends that wait for it.

use futures::FutureExt;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Compression, ErrorKind, ProducerConfig, Record};
use protocol_tests::bed::{Bed, soon};
use tokio::time::{sleep, timeout};

use crate::support::{SECOND, Sender, Sim, assert_error, lingering, unbatched};

#[tokio::test]
async fn a_tiny_buffer_keeps_every_record_in_order() {
    let bed = Bed::start().await;
    for (bytes, codec) in [(1024, Compression::None), (3000, Compression::Lz4), (20_000, Compression::Gzip)] {
        let mut sender = Sender::on(&bed, 4, lingering().buffer_bytes(bytes).compression(codec)).await;
        for number in 0..120 {
            sender.send_padded(number as i32 / 7 % 4, number * 37 % 900).await;
        }
        sender.assert_all_written().await;
    }
}

#[tokio::test]
async fn a_record_may_be_as_large_as_the_limit_and_as_the_whole_buffer() {
    let bed = Bed::start().await;
    let (topic, client) = (bed.topic_with(1, &[("max.message.bytes", "2000000")]).await, bed.client().await);
    for (config, limit) in
        [(ProducerConfig::new(), 1 << 20), (ProducerConfig::new().buffer_bytes(5000), 5000)]
    {
        let (producer, value) = (client.producer(config).await.unwrap(), vec![b'x'; limit]);
        for _ in 0..2 {
            soon(producer.send(&topic, Record::new(&value))).await.unwrap();
        }
        let error = producer.send(&topic, Record::new(&value).key("k")).await.unwrap_err();
        assert_error(&error, ErrorKind::RecordTooLarge, &format!("limit is {limit}"));
        soon(producer.close()).await.unwrap();
    }
    let sizes: Vec<_> = bed.committed(&topic).await.iter().map(String::len).collect();
    assert_eq!(sizes, [1 << 20, 1 << 20, 5000, 5000]);
}

/// A sender whose buffer stays full until the faults are cleared.
async fn stalled(sim: &Sim, config: ProducerConfig) -> Sender {
    let mut sender = sim.sender(1, config.buffer_bytes(2048)).await;
    sim.faults.on(Api::Produce).inject(Fault::hold_reply());
    sender.send(0, 2).await;
    sender
}

#[tokio::test(start_paused = true)]
async fn a_send_that_is_dropped_or_times_out_while_it_waits_writes_nothing() {
    let sim = Sim::start(1).await;
    let mut sender = stalled(&sim, unbatched().max_block(5 * SECOND)).await;
    let send = || sender.producer.send(&sender.topic, Record::new("never"));
    drop(send());
    assert!(send().now_or_never().is_none());
    assert!(timeout(SECOND, send()).await.is_err());
    assert_error(&send().await.unwrap_err(), ErrorKind::TimedOut, "buffer of 2048 bytes stayed full");
    sim.faults.clear();
    // This needs the whole buffer, so the abandoned sends kept none of it.
    sender.send_padded(0, 2000).await;
    sender.assert_all_written().await;
    sender.producer.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiting_sends_are_served_in_the_order_of_their_arrival() {
    let sim = Sim::start(1).await;
    let sender = stalled(&sim, unbatched()).await;
    let mut tasks = Vec::new();
    for number in 2..10 {
        let (producer, topic) = (sender.producer.clone(), sender.topic.clone());
        let value = format!("{number} {}", "x".repeat([1500, 0][number % 2]));
        tasks.push(tokio::spawn(
            async move { producer.send(&topic, Record::new(&value)).await.unwrap().await },
        ));
        sleep(SECOND).await;
    }
    assert!(tasks.iter().all(|task| !task.is_finished()));
    sim.faults.clear();
    for task in tasks {
        task.await.unwrap().unwrap();
    }
    assert_eq!(sender.stored().await, Vec::from_iter(0..10));
}

#[tokio::test(start_paused = true)]
async fn close_fails_a_send_that_waits_for_memory() {
    let sim = Sim::start(1).await;
    let mut sender = stalled(&sim, unbatched()).await;
    let began = tokio::time::Instant::now();
    let waiting = async {
        let refusal = sender.producer.send(&sender.topic, Record::new("never")).await.unwrap_err();
        sim.faults.clear();
        refusal
    };
    let (refusal, closed) = futures::future::join(waiting, sender.producer.close()).await;
    assert_eq!((refusal.kind(), closed.is_ok()), (ErrorKind::Closed, true));
    assert!(began.elapsed() < SECOND);
    sender.assert_all_written().await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_cannot_grow_waits_and_is_not_followed_by_smaller_ones() {
    let sim = Sim::start(1).await;
    let mut sender = sim.sender(2, ProducerConfig::new().buffer_bytes(16 << 10).max_in_flight(1)).await;
    sim.faults.on(Api::Produce).inject(Fault::hold_reply());
    sender.send_padded(1, 7000).await;
    sleep(SECOND).await;
    // Half the buffer is left, and growing from a quarter of it to half takes three quarters.
    for _ in 0..3 {
        sender.send_padded(0, 1100).await;
    }
    let tried = sender.producer.try_send(&sender.topic, Record::new(&[0; 1100]).partition(0));
    assert!(matches!(tried, Err(kafka_txn::TrySendError::WouldBlock)), "{tried:?}");
    sim.faults.clear();
    sender.send_padded(0, 1100).await;
    sender.assert_all_written().await;
}

#[tokio::test(start_paused = true)]
async fn a_finished_send_that_is_polled_again_writes_nothing_more() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(1, unbatched()).await;
    let mut send = std::pin::pin!(sender.producer.send(&sender.topic, Record::new("0")));
    send.as_mut().await.unwrap().await.unwrap();
    assert_error(&send.await.unwrap_err(), ErrorKind::InvalidState, "polled again");
    sender.producer.close().await.unwrap();
    assert_eq!(sender.stored().await, [0]);
}

#[tokio::test(start_paused = true)]
async fn requests_for_many_partitions_go_two_at_a_time() {
    for (partitions, expected) in [(20, 5), (300, 2)] {
        let sim = Sim::start(1).await;
        let mut sender = sim.sender(partitions, ProducerConfig::new()).await;
        for partition in 0..partitions {
            sender.send(partition, 1).await;
        }
        sender.producer.flush().await;
        sim.faults.on(Api::Produce).inject(Fault::hold_reply());
        for _ in 0..8 {
            for partition in 0..partitions {
                sender.send(partition, 1).await;
            }
            sleep(SECOND / 50).await;
        }
        assert_eq!(sender.producer.stats().brokers[&0].in_flight, expected);
        sim.faults.clear();
        sender.assert_all_written().await;
    }
}
