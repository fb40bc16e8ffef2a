use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{ConsumerConfig, GroupConfig, GroupEvent, GroupProtocol, ProducerConfig, Record, Start};
use protocol_tests::bed::soon;
use tracing_subscriber::filter::LevelFilter;

use crate::world;

thread_local! {
    /// A test's drivers run on its own thread.
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThisTest;

impl Write for ThisTest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn listen() {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).with_writer(|| ThisTest).init()
    });
    LOG.take();
}

fn log() -> String {
    LOG.with_borrow(|log| String::from_utf8_lossy(log).into_owned())
}

/// One event has all of `words`.
#[track_caller]
fn assert_logged(words: &[&str]) {
    let log = log();
    assert!(log.lines().any(|line| words.iter().all(|word| line.contains(word))), "no {words:?} in:\n{log}");
}

#[tokio::test(start_paused = true)]
async fn each_retry_names_its_driver_and_its_cause() {
    let (_cluster, faults, client) = world(2).await;
    for api in [Api::Produce, Api::Fetch] {
        faults.on(api).once().inject(Fault::error(6));
    }
    faults.on(Api::OffsetFetch).once().inject(Fault::error(14));
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    producer.send("t", Record::new("secret").partition(1)).await.unwrap().await.unwrap();
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    consumer.assign_topic("t", Start::Beginning).await.unwrap();
    soon(consumer.recv()).await.unwrap();
    client.committed_positions("g", &consumer.assignment()).await.unwrap();

    assert_logged(&[
        r#"producer{client_id="teller"}"#,
        "backing off",
        "t-1",
        "NOT_LEADER_OR_FOLLOWER",
        "delay=",
    ]);
    assert_logged(&[r#"consumer{client_id="teller"}"#, "reading will be retried", "NOT_LEADER_OR_FOLLOWER"]);
    assert_logged(&["backing off", "group `g`", "COORDINATOR_LOAD_IN_PROGRESS"]);
    assert!(!log().contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_producer_says_why_its_epoch_changes() {
    let (_cluster, faults, client) = world(2).await;
    faults.on(Api::Produce).once().inject(Fault::error(87));
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    producer.send("t", Record::new("x")).await.unwrap().await.unwrap_err();
    assert_logged(&["not accepted", "INVALID_RECORD"]);
    assert_logged(&["INFO", "identity changed", "cause=Gap", "epoch: 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_and_the_new_epoch_after_it_are_explained() {
    let (_cluster, faults, client) = world(1).await;
    let mut producer = client.transactional_producer("payer", ProducerConfig::new()).await.unwrap();
    for is_refused in [false, true] {
        assert!(!log().contains("INFO"), "{}", log());
        faults.on(Api::Produce).times(is_refused.into()).inject(Fault::error(87));
        let transaction = producer.begin().await.unwrap();
        transaction.send("t", Record::new("x")).await.unwrap();
        assert_eq!(transaction.commit().await.is_err(), is_refused);
    }
    drop(producer.begin().await.unwrap());
    let span = r#"producer{client_id="teller" transactional_id="payer"}"#;
    assert_logged(&["INFO", span, "aborting", "turn=2", "INVALID_RECORD"]);
    assert_logged(&["INFO", span, "asking for a new epoch", "epoch: 0"]);
    assert_logged(&[span, "initialized", "epoch: 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_rebalance_names_the_partitions_that_come_and_go() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let (cluster, _, client) = world(2).await;
        let join = || client.group_consumer("g", "t", GroupConfig::new().protocol(protocol)).unwrap();
        let mut first = join();
        assert!(matches!(soon(first.recv()).await.unwrap(), GroupEvent::Assigned(_)));
        let span = r#"member{client_id="teller" group="g"}"#;
        assert_logged(&["INFO", span, "assigns a partition", "t-1"]);

        let _second = join();
        let revoking = soon(first.recv()).await.unwrap();
        assert!(matches!(revoking, GroupEvent::Revoking(_)));
        assert_logged(&["INFO", span, "wants a partition back", "t-"]);
        if protocol == GroupProtocol::Classic {
            assert_logged(&["INFO", span, "the coordinator has begun a rebalance"]);
        }

        cluster.evict_member("g", first.membership().unwrap().member_id()).unwrap();
        assert!(matches!(soon(first.recv()).await.unwrap(), GroupEvent::Lost(_)));
        assert_logged(&[span, "the membership ended", "cause="]);
        assert_logged(&["INFO", span, "a partition is lost", "t-"]);
    }
}
