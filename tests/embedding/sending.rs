use std::time::Duration;

use kafka_txn::TrySendError::{Refused, WouldBlock};
use kafka_txn::testing::{Api, Cluster, Fault};
use kafka_txn::{CommitError, DeliveryError, ErrorKind, ProducerConfig, Record};
use tokio::time::{Instant, sleep};

use crate::start;

/// The clock is paused, so this passes only once every task is idle.
const IDLE: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn try_send_looks_up_what_it_lacked() {
    let (cluster, _, client) = start(Cluster::builder()).await;
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    for partition in [0, 2] {
        let record = Record::new("v").partition(partition);
        assert!(matches!(producer.try_send("t", record), Err(WouldBlock)));
        cluster.add_partitions("t", (partition / 2) as u16).ok();
        sleep(3 * IDLE).await;
        assert_eq!(producer.try_send("t", record).unwrap().await.unwrap().offset(), Some(0));
    }
    let topic = producer.topic("t").await.unwrap();
    assert_eq!([-1, 2, 3].map(|it| topic.has_leader(it)), [false, true, false]);
    assert!(
        matches!(producer.try_send("no topic", Record::new("v")), Err(Refused(it)) if it.kind() == ErrorKind::Config)
    );
}

#[tokio::test(start_paused = true)]
async fn a_full_buffer_does_not_doom_a_transaction_but_an_error_does() {
    let (cluster, faults, client) = start(Cluster::builder()).await;
    let config = ProducerConfig::new().buffer_bytes(4096).linger(20 * IDLE);
    let mut producer = client.transactional_producer("id", config).await.unwrap();
    let (topic, record) = (producer.topic("t").await.unwrap(), Record::new(&[0; 500]).partition(0));

    let held = faults.on(Api::Produce).inject(Fault::hold_request());
    let transaction = producer.begin().await.unwrap();
    let writer = transaction.writer();
    let queued = std::iter::from_fn(|| writer.try_send(&topic, record).ok()).take(100).count();
    assert!((1..9).contains(&queued), "{queued}");
    held.remove();
    writer.flush().await;
    let (mut last, began) = (writer.try_send(&topic, record).unwrap(), Instant::now());
    writer.flush().await;
    assert!(last.try_result().unwrap().is_ok() && began.elapsed() < IDLE);
    assert_eq!(cluster.high_watermark("t", 0).unwrap(), queued as i64 + 1);
    transaction.commit().await.unwrap();
    assert!(
        matches!(writer.try_send("other", record), Err(Refused(it)) if it.kind() == ErrorKind::InvalidState)
    );

    let transaction = producer.begin().await.unwrap();
    assert!(matches!(transaction.writer().try_send(&topic, Record::new(&[0; 5000])), Err(Refused(_))));
    assert!(matches!(transaction.commit().await, Err(CommitError::Aborted(_))));
}

#[tokio::test(start_paused = true)]
async fn discarded_records_are_reported_truthfully_and_later_ones_go_on() {
    for (fault, in_flight_succeeds) in
        [(Fault::hold_reply(), true), (Fault::hold_request().and(Fault::error_after_applying(7)), false)]
    {
        let (cluster, faults, client) = start(Cluster::builder()).await;
        let producer = client.producer(ProducerConfig::new()).await.unwrap();
        let send = |value| producer.send("t", Record::new(value).partition(0));
        let held = faults.on(Api::Produce).once().inject(fault);
        let mut in_flight = send("in flight").await.unwrap();
        held.hit().await;
        let mut queued = send("queued").await.unwrap();

        producer.discard_queued().await;
        let result = queued.try_result();
        assert!(
            matches!(result, Some(Err(DeliveryError::NotWritten(it))) if it.kind() == ErrorKind::Cancelled)
        );
        assert!(in_flight.try_result().is_none());
        let later = send("later").await.unwrap();
        held.release();
        match in_flight.await {
            Ok(receipt) => assert!(in_flight_succeeds && receipt.offset() == Some(0)),
            Err(error) => assert!(!in_flight_succeeds && matches!(error, DeliveryError::Unknown(_))),
        }
        assert_eq!(later.await.unwrap().offset(), Some(1));
        assert_eq!(cluster.high_watermark("t", 0).unwrap(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_writer_can_doom_only_its_own_transaction() {
    let (_cluster, _, client) = start(Cluster::builder()).await;
    let mut producer = client.transactional_producer("id", ProducerConfig::new()).await.unwrap();
    let transaction = producer.begin().await.unwrap();
    let writer = transaction.writer();
    writer.try_send(&writer.topic("t").await.unwrap(), Record::new("a")).unwrap();
    writer.doom("a record is missing");
    let failure = transaction.commit().await.unwrap_err();
    assert!(
        matches!(&failure, kafka_txn::CommitError::Aborted(why) if why.to_string().contains("is missing"))
    );

    let transaction = producer.begin().await.unwrap();
    transaction.send("t", Record::new("b")).await.unwrap();
    writer.doom("too late");
    transaction.commit().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_producer_says_why_it_has_ended() {
    let (_cluster, _, client) = start(Cluster::builder()).await;
    let mut zombie = client.transactional_producer("id", ProducerConfig::new()).await.unwrap();
    let transaction = zombie.begin().await.unwrap();
    let _successor = client.transactional_producer("id", ProducerConfig::new()).await.unwrap();
    transaction.send("t", Record::new("a")).await.unwrap();
    assert_eq!(transaction.writer().failed().await.kind(), kafka_txn::ErrorKind::Fenced);

    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    producer.close().await.unwrap();
    assert_eq!(producer.failed().await.kind(), kafka_txn::ErrorKind::Closed);
}
