//! Brokers inside the program, for its tests.
//!
//! This is [`kafka_txn::testing::Cluster`] behind a fault proxy. Unlike librdkafka's mock, it writes markers, hides
//! aborted transactions, fences producers and serves the admin client.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_txn::Address;
use kafka_txn::testing::faults::{Request, Rule};
use kafka_txn::testing::{Api, Cluster, ClusterError, Fault, Faults, Proxy};

use crate::client::ClientContext;
use crate::config::NativeClientConfig;
use crate::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode, without_nul};
use crate::link::IoThread;
use crate::lock;
use crate::producer::DefaultProducerContext;
use crate::types::{RDKafkaApiKey, RDKafkaRespErr};

/// As in librdkafka's mock.
const PARTITIONS_ON_DEMAND: i32 = 4;
const NOT_LEADER: i16 = RDKafkaErrorCode::NotLeaderForPartition as i16;

pub(crate) struct Mock {
    cluster: Cluster,
    faults: Faults,
    script: Arc<Mutex<Script>>,
    /// Each topic's error, and under `None` the script.
    rules: Mutex<BTreeMap<Option<String>, Rule>>,
    bootstrap: String,
    _proxy: Proxy,
    _thread: IoThread,
}

/// What is to go wrong with the next requests.
#[derive(Default)]
struct Script {
    errors: BTreeMap<i16, VecDeque<RDKafkaRespErr>>,
    leaderless: BTreeSet<(String, i32)>,
    round_trips: BTreeMap<Address, Duration>,
}

impl Script {
    fn fault(&mut self, request: &Request) -> Option<Fault> {
        let error =
            self.errors.get_mut(&request.api_key()).and_then(VecDeque::pop_front).filter(IsError::is_error);
        let error = error.map(|error| match error {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__TRANSPORT => Fault::drop_request_and_cut(),
            code => Fault::error(code as i16),
        });
        let delay = self
            .round_trips
            .get(request.broker())
            .filter(|it| !it.is_zero())
            .map(|&time| Fault::delay_reply(time));
        error.or_else(|| self.without_leaders(request)).into_iter().chain(delay).reduce(Fault::and)
    }

    fn without_leaders(&self, request: &Request) -> Option<Fault> {
        let fault = match request.api().filter(|_| !self.leaderless.is_empty())? {
            Api::Metadata => Fault::no_leader(),
            Api::Produce | Api::Fetch | Api::ListOffsets => Fault::error(NOT_LEADER),
            _ => return None,
        };
        Some(
            self.leaderless
                .iter()
                .fold(fault, |fault, (topic, partition)| fault.only_partition(topic, *partition)),
        )
    }
}

crate::unwind_safe!(Mock);

impl Mock {
    fn start(brokers: i32) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let count = u16::try_from(brokers)
            .ok()
            .filter(|it| (1..100).contains(it))
            .ok_or("a mock has 1 to 99 brokers")?;
        let (thread, script) = (IoThread::start()?, Arc::<Mutex<Script>>::default());
        let (cluster, faults, proxy, bootstrap) = thread.run(async move {
            // librdkafka's brokers are numbered from 1.
            let builder = Cluster::builder().brokers(count + 1).default_partitions(PARTITIONS_ON_DEMAND);
            let (cluster, faults) = (builder.start().await?, Faults::new());
            cluster.remove_broker(0)?;
            faults.set_journal_length(0);
            let addresses = cluster.addresses().split_off(1);
            let proxy = Proxy::start_with(cluster.connector(), &addresses[0], &faults).await?;
            let fronts = addresses.iter().map(|it| proxy.address_of(it).map(|front| front.to_string()));
            let bootstrap = fronts.collect::<Result<Vec<_>, _>>()?.join(",");
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((cluster, faults, proxy, bootstrap))
        })??;
        let mock = Self {
            cluster,
            faults,
            script,
            rules: Mutex::default(),
            bootstrap,
            _proxy: proxy,
            _thread: thread,
        };
        mock.put_script_last();
        Ok(mock)
    }

    /// The first rule to catch a request decides, and a round trip catches them all.
    fn put_script_last(&self) {
        let script = self.script.clone();
        let rule = self.faults.on_any().choose(move |request| lock(&script).fault(request));
        lock(&self.rules).insert(None, rule).inspect(Rule::remove);
    }

    /// Starts the cluster that the properties ask for, and points them at it.
    pub(crate) fn configured(config: &mut NativeClientConfig) -> KafkaResult<Option<Arc<Self>>> {
        let brokers @ 1.. = config.count("test.mock.num.brokers") as i32 else { return Ok(None) };
        let mock = Self::start(brokers)
            .map_err(|why| KafkaError::ClientCreation(format!("test.mock.num.brokers: {why}")))?;
        mock.set_round_trip(-1, config.time("test.mock.broker.rtt"))?;
        config.set("bootstrap.servers", &mock.bootstrap)?;
        Ok(Some(Arc::new(mock)))
    }

    /// -1 stands for all.
    fn addresses(&self, broker: i32) -> KafkaResult<Vec<Address>> {
        let all = (1..).zip(self.cluster.addresses().split_off(1));
        let chosen: Vec<_> = all.filter(|(id, _)| broker == -1 || broker == *id).map(|(_, it)| it).collect();
        if chosen.is_empty() {
            Err(KafkaError::MockCluster(RDKafkaErrorCode::BrokerNotAvailable))
        } else {
            Ok(chosen)
        }
    }

    fn set_round_trip(&self, broker: i32, time: Duration) -> KafkaResult<()> {
        lock(&self.script).round_trips.extend(self.addresses(broker)?.into_iter().map(|it| (it, time)));
        Ok(())
    }

    /// librdkafka's controls make the topic that they name.
    fn ensure_partition(&self, topic: &str, partition: i32) -> KafkaResult<()> {
        if !self.cluster.topics().iter().any(|(name, _)| name == topic) {
            let partitions = partition.saturating_add(1).max(PARTITIONS_ON_DEMAND);
            self.cluster.create_topic(without_nul(topic)?, partitions).map_err(refusal)?;
        }
        self.cluster.leader(topic, partition).map(drop).map_err(refusal)
    }
}

fn refusal(error: ClusterError) -> KafkaError {
    KafkaError::MockCluster(match error {
        ClusterError::UnknownBroker(_) | ClusterError::BrokerStopped(_) => {
            RDKafkaErrorCode::BrokerNotAvailable
        }
        ClusterError::UnknownTopic(_) | ClusterError::UnknownPartition(..) => {
            RDKafkaErrorCode::UnknownTopicOrPartition
        }
        _ => RDKafkaErrorCode::InvalidArgument,
    })
}

/// A cluster on loopback sockets, whose brokers are numbered from 1. It stops when it and its client are dropped.
pub struct MockCluster<'c, C: ClientContext> {
    mock: Arc<Mock>,
    client: PhantomData<&'c C>,
}

crate::opaque_debug!(MockCluster<'c, C> where C: ClientContext);

/// What a broker can coordinate.
#[derive(Debug)]
pub enum MockCoordinator {
    /// The transactions of this id.
    Transaction(String),
    /// The group with this id.
    Group(String),
}

impl MockCluster<'static, DefaultProducerContext> {
    /// Starts from 1 to 99 brokers.
    pub fn new(broker_count: i32) -> KafkaResult<Self> {
        let mock = Mock::start(broker_count).map_err(|_| KafkaError::MockCluster(RDKafkaErrorCode::Fail))?;
        Ok(Self::of(Arc::new(mock)))
    }
}

impl<'c, C> MockCluster<'c, C>
where
    C: ClientContext,
{
    pub(crate) fn of(mock: Arc<Mock>) -> Self {
        Self { mock, client: PhantomData }
    }

    /// The value for `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> String {
        self.mock.bootstrap.clone()
    }

    /// Forgets what is left of [`request_errors`](Self::request_errors).
    pub fn clear_request_errors(&self, api_key: RDKafkaApiKey) {
        lock(&self.mock.script).errors.remove(&api_key.into());
    }

    /// Answers the next requests of one kind with these codes, and applies nothing.
    /// `RD_KAFKA_RESP_ERR__TRANSPORT` cuts the connection instead.
    pub fn request_errors(&self, api_key: RDKafkaApiKey, errors: &[RDKafkaRespErr]) {
        lock(&self.mock.script).errors.entry(api_key.into()).or_default().extend(errors);
    }

    /// Shows a topic with this code in all metadata, until the code is "no error".
    pub fn topic_error(&self, topic: &str, error: RDKafkaRespErr) -> KafkaResult<()> {
        self.mock.ensure_partition(topic, 0)?;
        let key = Some(topic.to_owned());
        lock(&self.mock.rules).remove(&key).inspect(Rule::remove);
        if error.is_error() {
            let rule = self.mock.faults.on(Api::Metadata).topic(topic).inject(Fault::error(error as i16));
            lock(&self.mock.rules).insert(key, rule);
            self.mock.put_script_last();
        }
        Ok(())
    }

    /// Creates a topic. The replication factor only shapes the metadata.
    pub fn create_topic(
        &self,
        topic: &str,
        partition_count: i32,
        replication_factor: i32,
    ) -> KafkaResult<()> {
        if self.mock.cluster.topics().iter().any(|(name, _)| name == topic) {
            return Err(KafkaError::MockCluster(RDKafkaErrorCode::TopicAlreadyExists));
        }
        self.mock.cluster.create_topic(without_nul(topic)?, partition_count).map_err(refusal)?;
        self.mock.cluster.show_replicas(topic, replication_factor.max(1) as usize).map_err(refusal)
    }

    /// Moves a partition's leader, or leaves it without one.
    pub fn partition_leader(&self, topic: &str, partition: i32, broker_id: Option<i32>) -> KafkaResult<()> {
        self.mock.ensure_partition(topic, partition)?;
        let (key, mut script) = ((topic.to_owned(), partition), lock(&self.mock.script));
        let Some(broker) = broker_id.filter(|&id| id != -1) else {
            script.leaderless.insert(key);
            return Ok(());
        };
        self.mock.cluster.move_leader(topic, partition, broker).map_err(refusal)?;
        script.leaderless.remove(&key);
        Ok(())
    }

    /// Makes the leader send consumers to this broker.
    pub fn partition_follower(&self, topic: &str, partition: i32, broker_id: i32) -> KafkaResult<()> {
        self.mock.ensure_partition(topic, partition)?;
        self.mock.cluster.set_follower(topic, partition, broker_id).map_err(refusal)
    }

    /// Gives that follower only part of the log. `None` follows the leader's bound.
    pub fn follower_watermarks(
        &self,
        topic: &str,
        partition: i32,
        low_watermark: Option<i64>,
        high_watermark: Option<i64>,
    ) -> KafkaResult<()> {
        self.mock.ensure_partition(topic, partition)?;
        let [low, high] = [low_watermark, high_watermark].map(|bound| bound.filter(|&it| it != -1));
        self.mock.cluster.set_follower_bounds(topic, partition, low, high).map_err(refusal)
    }

    /// Cuts a broker's connections and refuses new ones, or with -1 every broker's. No leader moves.
    pub fn broker_down(&self, broker_id: i32) -> KafkaResult<()> {
        self.mock.addresses(broker_id).map(|all| all.iter().for_each(|it| self.mock.faults.refuse(it)))
    }

    /// Undoes [`broker_down`](Self::broker_down).
    pub fn broker_up(&self, broker_id: i32) -> KafkaResult<()> {
        self.mock.addresses(broker_id).map(|all| all.iter().for_each(|it| self.mock.faults.heal(it)))
    }

    /// Delays a broker's replies, or with -1 every broker's.
    pub fn broker_round_trip_time(&self, broker_id: i32, delay: Duration) -> KafkaResult<()> {
        self.mock.set_round_trip(broker_id, delay)
    }

    /// Puts a broker in a rack, or with -1 every broker.
    pub fn broker_rack(&self, broker_id: i32, rack: &str) -> KafkaResult<()> {
        let (cluster, rack) = (&self.mock.cluster, without_nul(rack)?);
        self.mock.addresses(broker_id)?;
        let mut chosen =
            cluster.running_brokers().into_iter().filter(|&id| broker_id == -1 || broker_id == id);
        chosen.try_for_each(|id| cluster.set_rack(id, rack)).map_err(refusal)
    }

    /// Moves a coordinator.
    pub fn coordinator(&self, coordinator: MockCoordinator, broker_id: i32) -> KafkaResult<()> {
        match coordinator {
            MockCoordinator::Transaction(id) => {
                self.mock.cluster.move_transaction_coordinator(&id, broker_id)
            }
            MockCoordinator::Group(id) => self.mock.cluster.move_group_coordinator(&id, broker_id),
        }
        .map_err(refusal)
    }

    /// Offers later connections only these versions of a request, and with `None` for the newest none at all.
    pub fn apiversion(
        &self,
        api_key: RDKafkaApiKey,
        min_version: Option<i16>,
        max_version: Option<i16>,
    ) -> KafkaResult<()> {
        self.mock.faults.floor_version(api_key, min_version.unwrap_or(0));
        self.mock.faults.cap_version(api_key, max_version.unwrap_or(-1));
        Ok(())
    }
}
