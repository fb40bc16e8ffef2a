use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, FindCoordinatorRequest, MetadataRequest};
use kafka_protocol::protocol::Request;
use kafka_txn::testing::{Cluster, ClusterBuilder, KafkaRelease};
use kafka_txn::{Address, Connector, TcpConnector};
use protocol_tests::kafka::BOOTSTRAP_VARIABLE;
use protocol_tests::raw::transaction_level;

use super::{Connection, Protocol, code, eventually, requests, result};

pub(crate) struct Kafka {
    in_process: Option<Cluster>,
    in_memory: bool,
    brokers: BTreeMap<i32, Address>,
    versions: ApiVersionsResponse,
    /// Requests go out in this version, or the nearest that both sides have.
    pub preferred_version: i16,
}

pub(crate) async fn on_every_cluster(test: impl AsyncFn(&mut Kafka)) {
    on_clusters_where("", |_| true, test).await;
}

/// Says that the test was skipped if the real cluster lacks what it `needs`.
pub(crate) async fn on_clusters_where(
    needs: &str,
    suits: fn(&Kafka) -> bool,
    test: impl AsyncFn(&mut Kafka),
) {
    if let Ok(bootstrap) = std::env::var(BOOTSTRAP_VARIABLE) {
        let (host, port) = bootstrap.split(',').next().unwrap().rsplit_once(':').unwrap();
        let mut kafka = Kafka::discover(None, false, Address::new(host, port.parse().unwrap())).await;
        if suits(&kafka) {
            return test(&mut kafka).await;
        }
        // Unlike `eprintln`, this is not captured.
        let thread = std::thread::current();
        let notice = format!("SKIPPED {}: needs {needs}\n", thread.name().unwrap_or(""));
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    let mut runs = 0;
    use KafkaRelease::*;
    for (release, level) in [(V4_4, 2), (V4_4, 1), (V3_9, 1), (V3_3, 1), (V2_5, 1)] {
        println!("like {release:?} at transaction version {level}");
        let cluster =
            Cluster::builder().brokers(3).like(release).transaction_version(level).start().await.unwrap();
        let mut kafka = Kafka::on_sockets(cluster).await;
        if suits(&kafka) {
            test(&mut kafka).await;
            runs += 1;
        }
    }
    assert!(runs > 0, "no in-process cluster has {needs}");
}

/// A name that no other test or run uses on a shared cluster.
pub(crate) fn unique(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
    format!("{prefix}-{micros}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Kafka {
    pub(crate) async fn in_memory(builder: ClusterBuilder) -> Self {
        let cluster = builder.start_in_memory().unwrap();
        let seed = cluster.addresses().remove(0);
        Self::discover(Some(cluster), true, seed).await
    }

    pub(crate) async fn on_sockets(cluster: Cluster) -> Self {
        let seed = cluster.addresses().remove(0);
        Self::discover(Some(cluster), false, seed).await
    }

    async fn discover(in_process: Option<Cluster>, in_memory: bool, seed: Address) -> Self {
        let brokers = BTreeMap::from([(0, seed)]);
        let mut kafka = Self {
            in_process,
            in_memory,
            brokers,
            versions: Default::default(),
            preferred_version: i16::MAX,
        };
        kafka.versions = kafka.api_versions().await;
        let metadata = kafka.call(0, &MetadataRequest::default().with_topics(Some(Vec::new()))).await;
        let brokers = metadata.brokers.iter();
        kafka.brokers = brokers
            .map(|broker| (broker.node_id.0, Address::new(&broker.host, broker.port as u16)))
            .collect();
        kafka
    }

    pub(crate) fn in_process(&self) -> Option<&Cluster> {
        self.in_process.as_ref()
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.in_process().expect("only the in-process cluster has controls")
    }

    pub(crate) fn any_broker(&self) -> i32 {
        self.in_process().map_or(*self.brokers.keys().next().unwrap(), |cluster| cluster.running_brokers()[0])
    }

    pub(crate) fn broker_ids(&self) -> impl Iterator<Item = i32> {
        self.brokers.keys().copied()
    }

    pub(crate) async fn connect(&self, broker: i32) -> Connection {
        let address = &self.brokers[&broker];
        if self.in_memory {
            Connection(Box::new(self.cluster().connector().connect(address).await.unwrap()))
        } else {
            Connection(Box::new(TcpConnector::default().connect(address).await.unwrap()))
        }
    }

    pub(crate) async fn api_versions(&self) -> ApiVersionsResponse {
        self.connect(self.any_broker()).await.call(&requests::api_versions(), 3).await
    }

    /// -1 if the API is not offered.
    pub(crate) fn newest(&self, api: ApiKey) -> i16 {
        self.versions
            .api_keys
            .iter()
            .find(|offer| offer.api_key == api as i16)
            .map_or(-1, |offer| offer.max_version)
    }

    pub(crate) fn version<R: Request>(&self) -> i16 {
        let offer = self.versions.api_keys.iter().find(|offer| offer.api_key == R::KEY).expect("not offered");
        self.preferred_version
            .clamp(offer.min_version.max(R::VERSIONS.min), offer.max_version.min(R::VERSIONS.max))
    }

    pub(crate) async fn call<R: Request>(&self, broker: i32, request: &R) -> R::Response {
        self.call_up_to(broker, request, i16::MAX).await
    }

    pub(crate) async fn call_up_to<R: Request>(&self, broker: i32, request: &R, version: i16) -> R::Response {
        self.connect(broker).await.call(request, self.version::<R>().min(version)).await
    }

    pub(crate) fn transaction_level(&self) -> i16 {
        transaction_level(&self.versions)
    }

    pub(crate) fn is_kafka_4(&self) -> bool {
        self.newest(ApiKey::EndTxn) >= 5
    }

    /// Those that the brokers serve, whatever the feature level.
    pub(crate) fn protocols(&self) -> Vec<Protocol> {
        if self.is_kafka_4() { vec![Protocol::V1, Protocol::V2] } else { vec![Protocol::V1] }
    }

    /// Every release with TRANSACTION_ABORTABLE does.
    pub(crate) fn verifies_writes(&self) -> bool {
        self.newest(ApiKey::Produce) >= 11
    }

    /// Kafka 2.5 predates PRODUCER_FENCED.
    pub(crate) fn fenced(&self) -> i16 {
        if self.newest(ApiKey::EndTxn) >= 2 { code::PRODUCER_FENCED } else { code::INVALID_PRODUCER_EPOCH }
    }

    pub(crate) async fn find_coordinator(&self, key_type: i8, key: &str) -> Result<i32, i16> {
        // Only groups can be looked up in v0.
        let version = self.version::<FindCoordinatorRequest>().max(key_type.into());
        let request = requests::find_coordinator(version, key_type, key);
        let response = self.connect(self.any_broker()).await.call(&request, version).await;
        if version < 4 {
            return result(response.error_code, response.node_id.0);
        }
        result(response.coordinators[0].error_code, response.coordinators[0].node_id.0)
    }

    pub(crate) async fn coordinator(&self, key_type: i8, key: &str) -> i32 {
        eventually("a coordinator", async || self.find_coordinator(key_type, key).await.ok()).await
    }

    pub(crate) async fn new_producer_id(&self) -> i64 {
        let request = requests::init_producer_id(None, 0, (-1, -1));
        eventually("a producer id", async || {
            let response = self.call(self.any_broker(), &request).await;
            result(response.error_code, response.producer_id.0).ok()
        })
        .await
    }
}
