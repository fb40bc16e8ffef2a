//! Things that would work in the end, and must not take long. The clock is paused, so times are exact.

use std::io;

use futures::future::join_all;
use kafka_txn::testing::{Api, Cluster, MemoryConnector};
use kafka_txn::{Address, Client, Connector, ConsumerConfig, ProducerConfig, Record, Start};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep};

use crate::support::{SECOND, Sim, lingering, unbatched};

#[tokio::test(start_paused = true)]
async fn a_frozen_leader_is_left_as_soon_as_the_cluster_drops_it() {
    for broker in 0..3 {
        let sim = Sim::start(3).await;
        let mut sender = sim.sender(1, unbatched()).await;
        sim.cluster.move_leader(&sender.topic, 0, broker).unwrap();
        sender.write(0).await;
        sim.faults.blackhole(&sim.address(broker));
        let began = Instant::now();
        sender.send(0, 1).await;
        sleep(3 * SECOND).await;
        sim.cluster.stop_broker(broker).unwrap();
        sender.result(1).await.unwrap();
        assert!(began.elapsed() < 10 * SECOND, "{:?}", began.elapsed());
    }
}

/// 20 kB per second in each direction.
struct Trickle(MemoryConnector);

async fn trickle(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut piece = [0; 2000];
    while let count @ 1.. = from.read(&mut piece).await? {
        sleep(SECOND / 10).await;
        to.write_all(&piece[..count]).await?;
    }
    Ok(())
}

impl Connector for Trickle {
    type Stream = DuplexStream;

    async fn connect(&self, address: &Address) -> io::Result<DuplexStream> {
        let (ours, theirs) = tokio::io::duplex(2000);
        let (client, broker) = (tokio::io::split(theirs), tokio::io::split(self.0.connect(address).await?));
        tokio::spawn(trickle(client.0, broker.1));
        tokio::spawn(trickle(broker.0, client.1));
        Ok(ours)
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_or_reply_that_keeps_moving_may_outlast_the_request_timeout() {
    let cluster = Cluster::builder().start_in_memory().unwrap();
    let builder = Client::builder([cluster.bootstrap()]).connector(Trickle(cluster.connector()));
    let client = builder.request_timeout(2 * SECOND).connect().await.unwrap();
    let (producer, value) = (client.producer(ProducerConfig::new()).await.unwrap(), vec![1; 200_000]);
    producer.send("t", Record::new(&value)).await.unwrap().await.unwrap();
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    consumer.assign_topic("t", Start::Beginning).await.unwrap();
    let batch = consumer.recv().await.unwrap().expect("no stop was set");
    assert_eq!(batch.iter().next().unwrap().value(), Some(&value[..]));
}

#[tokio::test(start_paused = true)]
async fn senders_that_queue_for_memory_do_not_wait_for_lingering_batches() {
    let sim = Sim::start(1).await;
    let sender = sim.sender(20, lingering().buffer_bytes(16 << 10)).await;
    let (began, value) = (Instant::now(), [0; 3000]);
    let sends = (0..20)
        .map(|partition| sender.producer.send(&sender.topic, Record::new(&value).partition(partition)));
    assert!(join_all(sends).await.iter().all(Result::is_ok));
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn one_oversized_record_does_not_make_later_batches_tiny() {
    let sim = Sim::start(1).await;
    sim.cluster.create_topic_with("t", 1, &[("max.message.bytes", "100000")]).unwrap();
    let producer = sim.client().await.producer(lingering()).await.unwrap();
    let send_small = async || {
        for _ in 0..500 {
            producer.send("t", Record::new(&[0; 100])).await.unwrap();
        }
    };
    send_small().await;
    let oversized = producer.send("t", Record::new(&vec![0; 200_000])).await.unwrap();
    producer.flush().await;
    assert!(oversized.await.is_err());
    let requests = sim.faults.on(Api::Produce).watch();
    send_small().await;
    producer.flush().await;
    assert_eq!(requests.hits(), 1);
}
