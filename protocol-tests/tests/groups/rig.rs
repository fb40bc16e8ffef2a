//! A group and a topic that belong to one test.

use std::cell::RefCell;
use std::io::Write;
use std::time::Duration;

use kafka_protocol::messages::{ApiVersionsRequest, ConsumerGroupHeartbeatRequest};
use kafka_protocol::protocol::{Decodable, Request};
use kafka_txn::testing::faults::{Rule, Selection};
use kafka_txn::testing::{Api, Cluster, ClusterBuilder, Fault};
use kafka_txn::{
    Assignor, Client, ClientBuilder, GroupConfig, GroupProtocol, ProducerConfig, Record, TopicPartition,
    Topics, TransactionalProducer,
};
use protocol_tests::bed::{Bed, soon, unique};
use protocol_tests::kafka::BOOTSTRAP_VARIABLE;

use crate::member::{Member, until};

pub(crate) const PARTITIONS: usize = 4;
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const BEAT: Duration = Duration::from_millis(100);
/// For a test that waits for a session to end. Under KIP-848 the broker's own is longer.
pub(crate) const SHORT_SESSION: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Eager,
    Cooperative,
    Kip848,
}

impl Kind {
    pub(crate) fn config(self) -> GroupConfig {
        match self {
            Self::Eager => GroupConfig::new(),
            Self::Cooperative => GroupConfig::new().assignors([Assignor::CooperativeSticky]),
            Self::Kip848 => GroupConfig::new().protocol(GroupProtocol::Consumer),
        }
    }

    pub(crate) fn heartbeat(self) -> Api {
        if self == Self::Kip848 { Api::ConsumerGroupHeartbeat } else { Api::Heartbeat }
    }

    pub(crate) fn join(self) -> Api {
        if self == Self::Kip848 { Api::ConsumerGroupHeartbeat } else { Api::JoinGroup }
    }
}

/// `versions` are the transaction versions for the in-process cluster.
pub(crate) async fn run(kind: Kind, versions: &[i16], test: impl AsyncFn(Rig)) {
    if !is_real() {
        for &version in versions {
            let bed = Bed::on(cluster().transaction_version(version).start().await.unwrap()).await;
            run_on(bed, kind, &test).await;
        }
        return;
    }
    let bed = Bed::start().await;
    if kind == Kind::Kip848 && !has_kip_848(&bed).await {
        return skip("KIP-848");
    }
    run_on(bed, kind, &test).await;
}

async fn run_on(bed: Bed, kind: Kind, test: impl AsyncFn(Rig)) {
    // Pinned, so that the bed of a test that hangs is dropped by the panic and prints its journal.
    soon(std::pin::pin!(test(Rig::new(bed, kind).await))).await;
}

pub(crate) fn is_real() -> bool {
    std::env::var_os(BOOTSTRAP_VARIABLE).is_some()
}

pub(crate) fn cluster() -> ClusterBuilder {
    Cluster::builder()
        .brokers(3)
        .consumer_heartbeat_interval(BEAT)
        .consumer_session_timeout(SHORT_SESSION + SECOND)
}

pub(crate) fn skip(needs: &str) {
    // Unlike `eprintln`, this is not captured.
    let notice = format!("SKIPPED {}: needs {needs}\n", std::thread::current().name().unwrap_or(""));
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}

pub(crate) async fn has_kip_848(bed: &Bed) -> bool {
    let broker = bed.direct.brokers().await.unwrap().into_keys().next().unwrap();
    let offers = call(&bed.direct, broker, &ApiVersionsRequest::default(), 0).await.api_keys;
    // Kafka 3.9 lists version 0, and refuses it.
    offers.iter().any(|it| it.api_key == ConsumerGroupHeartbeatRequest::KEY && it.max_version >= 1)
}

pub(crate) async fn call<R: Request>(client: &Client, broker: i32, request: &R, version: i16) -> R::Response {
    let mut body = Vec::new();
    request.encode(&mut body, version).unwrap();
    let mut reply = client.raw_request(broker, R::KEY, version, body.into()).await.unwrap();
    R::Response::decode(&mut reply, version).unwrap()
}

pub(crate) struct Rig {
    pub bed: Bed,
    pub kind: Kind,
    pub group: String,
    /// It has [`PARTITIONS`] partitions.
    pub topic: String,
    written: RefCell<Vec<String>>,
}

impl Rig {
    pub(crate) async fn new(bed: Bed, kind: Kind) -> Self {
        let topic = bed.topic(PARTITIONS as i32).await;
        Self { bed, kind, group: unique("group"), topic, written: RefCell::default() }
    }

    pub(crate) fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(&self.topic, number)
    }

    pub(crate) fn partitions(&self) -> Vec<TopicPartition> {
        (0..PARTITIONS as i32).map(|number| self.partition(number)).collect()
    }

    /// Its session outlasts any test, so nothing passes merely because a session ended.
    pub(crate) fn config(&self) -> GroupConfig {
        self.kind.config().heartbeat_interval(BEAT).session_timeout(120 * SECOND)
    }

    /// `name` is the client id, by which faults find the member.
    pub(crate) fn builder(&self, name: &str) -> ClientBuilder {
        self.bed.builder().client_id(name).max_retry_backoff(2 * BEAT)
    }

    pub(crate) async fn member(&self, name: &str) -> Member {
        self.member_with(name, self.config()).await
    }

    pub(crate) async fn member_with(&self, name: &str, config: GroupConfig) -> Member {
        self.member_of(self.builder(name), &self.topic, config).await
    }

    pub(crate) async fn member_of(
        &self,
        client: ClientBuilder,
        topics: impl Into<Topics>,
        config: GroupConfig,
    ) -> Member {
        Member::new(client.connect().await.unwrap().group_consumer(&self.group, topics, config).unwrap())
    }

    /// The member `a`, once it has all partitions.
    pub(crate) async fn sole_member(&self, config: GroupConfig) -> Member {
        let mut member = self.member_with("a", config).await;
        member.until_it_owns(PARTITIONS).await;
        member
    }

    /// The members `a` and `b`, once each has half of the partitions. In a classic group, `a` leads.
    pub(crate) async fn pair(&self, a: GroupConfig, b: GroupConfig) -> (Member, Member) {
        let (mut a, mut b) = (self.sole_member(a).await, self.member_with("b", b).await);
        until([&mut a, &mut b], |[a, b]| a.owned.len() == PARTITIONS / 2 && b.owned.len() == PARTITIONS / 2)
            .await;
        (a, b)
    }

    pub(crate) fn on(&self, api: Api, name: &str) -> Selection {
        self.bed.faults.on(api).client_id(name)
    }

    /// Nothing from this client reaches a broker until the rule is removed.
    pub(crate) fn cut_off(&self, name: &str) -> Rule {
        self.bed.faults.on_any().client_id(name).inject(Fault::drop_request_and_cut())
    }

    pub(crate) async fn producer(&self) -> TransactionalProducer {
        let client = self.builder("producer").connect().await.unwrap();
        client.transactional_producer(&unique("producer"), ProducerConfig::new()).await.unwrap()
    }

    /// Adds `count` batches of one record to each partition.
    pub(crate) async fn write(&self, count: usize) {
        self.write_to(&self.partitions(), count).await;
    }

    /// No value is written twice.
    pub(crate) async fn write_to(&self, partitions: &[TopicPartition], count: usize) {
        let producer = self.bed.direct.producer(ProducerConfig::new()).await.unwrap();
        for _ in 0..count {
            for partition in partitions {
                let value = format!("{:03}", self.written.borrow().len());
                producer
                    .send(partition.topic(), Record::new(&value).partition(partition.partition()))
                    .await
                    .unwrap();
                self.written.borrow_mut().push(value);
            }
            producer.flush().await;
        }
        producer.close().await.unwrap();
    }

    /// Runs the members until they have read as many records as were written, which must be each one once.
    pub(crate) async fn expect_each_once<const N: usize>(
        &self,
        members: [&mut Member; N],
        earlier: &[String],
    ) {
        let (written, mut read) = (self.written.borrow().clone(), Vec::new());
        until(members, |members| {
            read = members.iter().flat_map(|member| &member.values).chain(earlier).cloned().collect();
            read.len() >= written.len()
        })
        .await;
        read.sort();
        assert_eq!(read, written);
    }

    /// The group's offset for each partition, or -1.
    pub(crate) async fn committed(&self) -> Vec<i64> {
        let found = self.bed.direct.committed_positions(&self.group, &self.partitions()).await.unwrap();
        self.partitions().iter().map(|partition| found.get(partition).map_or(-1, |it| it.offset())).collect()
    }
}
