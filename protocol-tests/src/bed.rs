//! The cluster that a test runs on: the in-process one, or the real one that `KAFKA_BOOTSTRAP` names.
//!
//! These are test helpers, so they panic when the cluster does not cooperate.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::{Decodable, Encodable};
use kafka_txn::testing::{Cluster, Faults, Proxy};
use kafka_txn::{
    Address, Client, ClientBuilder, ConsumerConfig, Isolation, NewTopic, OwnedRecord, RawBatch, Start,
    TopicPartition,
};

use crate::raw::{requests, transaction_level};

/// Far longer than anything takes, so that a hang fails its test and a slow machine does not.
const PATIENCE: Duration = Duration::from_secs(90);

/// Fails the test if `future` hangs.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("the test waited too long")
}

/// Polls until `attempt` finds something.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            if let Some(found) = attempt().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

/// A name for a topic, group or transactional id that no other test uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", RandomState::new().hash_one(()))
}

/// Runs `test` under each transaction version of the in-process cluster, or once on the real cluster.
pub async fn on_each_version(test: impl AsyncFn(Bed)) {
    match real_bootstrap() {
        Some(_) => soon(test(Bed::start().await)).await,
        None => {
            for version in [1, 2] {
                println!("transaction version {version}");
                soon(test(Bed::in_process(version).await)).await;
            }
        }
    }
}

fn real_bootstrap() -> Option<String> {
    std::env::var("KAFKA_BOOTSTRAP").ok()
}

/// A cluster behind a fault proxy. If the test fails, the proxy's journal is printed.
#[derive(Debug)]
pub struct Bed {
    /// The faults between the cluster and the clients from [`builder`](Self::builder).
    pub faults: Faults,
    /// A client that no fault reaches, for setting up and for checking.
    pub direct: Client,
    /// The brokers' own addresses, with commas between them.
    pub bootstrap: String,
    /// 1 or 2.
    pub transaction_version: i16,
    proxy: Proxy,
    cluster: Option<Cluster>,
}

impl Bed {
    /// The real cluster if there is one, or else three in-process brokers at transaction version 2.
    pub async fn start() -> Self {
        match real_bootstrap() {
            Some(bootstrap) => Self::around(bootstrap, None).await,
            None => Self::in_process(2).await,
        }
    }

    /// Three in-process brokers, whatever the environment says, for a test that needs their controls.
    pub async fn in_process(transaction_version: i16) -> Self {
        let builder = Cluster::builder().brokers(3).transaction_version(transaction_version);
        Self::on(builder.start().await.expect("the cluster starts")).await
    }

    /// An in-process cluster with settings of the test's own.
    pub async fn on(cluster: Cluster) -> Self {
        Self::around(cluster.bootstrap(), Some(cluster)).await
    }

    async fn around(bootstrap: String, cluster: Option<Cluster>) -> Self {
        let direct = Client::builder([&bootstrap])
            .bootstrap_timeout(PATIENCE)
            .connect()
            .await
            .expect("the cluster answers");
        let (broker, address) = direct.brokers().await.expect("metadata").pop_first().expect("a broker");
        let faults = Faults::new();
        let proxy = Proxy::start(&address, &faults).await.expect("the proxy starts");
        let transaction_version = transaction_version(&direct, broker).await;
        Self { faults, direct, bootstrap, transaction_version, proxy, cluster }
    }

    /// The in-process cluster, unless the test runs on a real one.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    /// Where a client connects to be subject to the faults.
    pub fn proxy_address(&self) -> &Address {
        self.proxy.address()
    }

    /// A client behind the proxy, for settings of the test's own.
    pub fn builder(&self) -> ClientBuilder {
        Client::builder([self.proxy_address().to_string()]).bootstrap_timeout(PATIENCE)
    }

    /// A client behind the proxy.
    pub async fn client(&self) -> Client {
        self.builder().connect().await.expect("the proxy answers")
    }

    /// Creates a topic, and returns its name.
    pub async fn topic(&self, partitions: i32) -> String {
        self.topic_with(partitions, &[]).await
    }

    /// Creates a topic with the broker's `configs`, and returns its name.
    pub async fn topic_with(&self, partitions: i32, configs: &[(&str, &str)]) -> String {
        let name = unique("topic");
        let topic = NewTopic::new(&name).partitions(partitions);
        let topic = configs.iter().fold(topic, |topic, &(name, value)| topic.config(name, value));
        self.direct.create_topic(topic).await.expect("the topic is created");
        name
    }

    /// Waits until no transaction is open on the topic and all markers are written.
    pub async fn settled(&self, topic: &str) {
        let partitions = self.direct.partitions(topic).await.expect("the topic exists");
        eventually(async || {
            let watermarks = self.direct.watermarks(&partitions).await.expect("watermarks");
            watermarks.values().all(|it| it.last_stable_offset() == it.high_watermark()).then_some(())
        })
        .await;
    }

    /// What a reader sees right now, in order of partition and offset.
    pub async fn read(&self, topic: &str, isolation: Isolation) -> Vec<OwnedRecord> {
        use futures::TryStreamExt;
        let mut consumer =
            self.direct.consumer(ConsumerConfig::new().isolation(isolation)).expect("a consumer");
        consumer.assign_topic(topic, Start::Beginning).await.expect("the topic exists");
        consumer.stop_at_current_end().await.expect("the end is known");
        let mut records: Vec<_> = soon(consumer.stream().try_collect()).await.expect("the topic is readable");
        records.sort_by_key(|record: &OwnedRecord| (record.partition().partition(), record.offset()));
        records
    }

    /// The committed values as text, once the topic has [settled](Self::settled).
    pub async fn committed(&self, topic: &str) -> Vec<String> {
        self.settled(topic).await;
        let records = self.read(topic, Isolation::ReadCommitted).await;
        records
            .iter()
            .map(|record| String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned())
            .collect()
    }

    /// Every batch of a partition, markers included.
    pub async fn batches(&self, topic: &str, partition: i32) -> Vec<RawBatch> {
        let (partition, mut batches) = (TopicPartition::new(topic, partition), Vec::<RawBatch>::new());
        loop {
            let next = batches.last().map_or(0, |last| last.last_offset() + 1);
            let fetched = self.direct.fetch_raw(&partition, next).await.expect("the log is readable");
            if fetched.batches().is_empty() {
                return batches;
            }
            batches.extend_from_slice(fetched.batches());
        }
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let journal = self.faults.journal();
            journal
                .iter()
                .skip(journal.len().saturating_sub(200))
                .for_each(|exchange| eprintln!("{exchange}"));
        }
    }
}

async fn transaction_version(client: &Client, broker: i32) -> i16 {
    let mut request = Vec::new();
    requests::api_versions().encode(&mut request, 3).expect("the request encodes");
    let reply = client.raw_request(broker, ApiKey::ApiVersions as i16, 3, Bytes::from(request)).await;
    transaction_level(&ApiVersionsResponse::decode(&mut reply.expect("a reply"), 3).expect("it decodes"))
}
