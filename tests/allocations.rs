//! In steady state, memory is allocated per batch and never per record.
//!
//! The count covers the test's thread, which also runs the client's driver. The cluster has another.

use futures::StreamExt;
use kafka_txn::testing::Cluster;
use kafka_txn::{Client, Compression, ConsumerConfig, Header, ProducerConfig, Record, Start};
use tokio::runtime::{Builder, Runtime};

const RECORDS: u64 = 100_000;
/// About 2,000 records, so that what a batch costs cannot hide what a record does.
const BATCH_BYTES: usize = 256 << 10;

struct Bench {
    client: Client,
    runtime: Runtime,
    _cluster: (Cluster, Runtime),
}

impl Bench {
    fn start() -> Self {
        let elsewhere = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let cluster = elsewhere.block_on(Cluster::start()).unwrap();
        cluster.create_topic("topic", 3).unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(Client::builder([cluster.bootstrap()]).connect()).unwrap();
        Self { client, runtime, _cluster: (cluster, elsewhere) }
    }

    /// Runs `work` once to warm up and once under the counter.
    fn assert_no_allocation_per_record(&self, what: &str, mut work: impl AsyncFnMut()) {
        self.runtime.block_on(work());
        let allocations = allocation_counter::measure(|| self.runtime.block_on(work())).count_total;
        println!("{what}: {allocations} allocations for {RECORDS} records");
        assert!(
            (1..RECORDS / 20).contains(&allocations),
            "{what}: {allocations} allocations for {RECORDS} records"
        );
    }
}

/// With a long linger, batches are full however slow the machine is.
fn config(compression: Compression) -> ProducerConfig {
    ProducerConfig::new()
        .compression(compression)
        .batch_bytes(BATCH_BYTES)
        .linger(std::time::Duration::from_secs(30))
}

fn produce_and_consume(compression: Compression) {
    let bench = Bench::start();
    let (value, headers) = ([7; 100], [Header::new("trace", "1")]);
    let producer = bench.runtime.block_on(bench.client.producer(config(compression))).unwrap();
    let mut deliveries = Vec::with_capacity(RECORDS as usize);
    bench.assert_no_allocation_per_record("produce", async || {
        for number in 0..RECORDS {
            let key = number.to_be_bytes();
            deliveries
                .push(producer.send("topic", Record::new(&value).key(&key).headers(&headers)).await.unwrap());
        }
        producer.flush().await;
        for delivery in deliveries.drain(..) {
            delivery.await.unwrap();
        }
    });

    let mut producer =
        bench.runtime.block_on(bench.client.transactional_producer("id", config(compression))).unwrap();
    let topic = bench.runtime.block_on(producer.topic("topic")).unwrap();
    bench.assert_no_allocation_per_record("transaction", async || {
        let transaction = producer.begin().await.unwrap();
        for _ in 0..RECORDS {
            transaction.send(&topic, Record::new(&value).headers(&headers)).await.unwrap();
        }
        transaction.commit().await.unwrap();
    });

    let mut consumer = bench.client.consumer(ConsumerConfig::new()).unwrap();
    bench.runtime.block_on(consumer.assign_topic("topic", Start::Beginning)).unwrap();
    let mut read = 0;
    bench.assert_no_allocation_per_record("recv", async || {
        let goal = read / RECORDS * RECORDS + RECORDS;
        while read < goal {
            let batch = consumer.recv().await.unwrap().expect("no stop was set");
            read += batch
                .iter()
                .filter(|record| record.value() == Some(&value) && record.headers().iter().eq(headers))
                .count() as u64;
        }
    });
    consumer.assignment().iter().for_each(|partition| consumer.seek(partition, Start::Beginning).unwrap());
    bench.assert_no_allocation_per_record("stream", async || {
        let records = consumer.stream().take(RECORDS as usize);
        records.for_each(async |record| assert_eq!(record.unwrap().value(), Some(&value[..]))).await;
    });
}

#[test]
fn uncompressed_records_cost_no_allocation() {
    produce_and_consume(Compression::None);
}

#[test]
fn compressed_records_cost_no_allocation() {
    produce_and_consume(Compression::Lz4);
}
