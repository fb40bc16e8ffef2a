//! The cluster that all checks of a run share, and what they have made on it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::Decodable;
use kafka_txn::testing::Cluster;
use kafka_txn::{Address, Client, Error, ErrorCode, ErrorKind, ProducerConfig};
use tokio::time::Instant;

use crate::Trouble;

/// Well within a check's deadline, so that a cluster in trouble is not taken for a client that hangs.
pub(super) const CLUSTER_PATIENCE: Duration = Duration::from_secs(30);
/// A group cannot be deleted until the sessions of its killed members have ended.
const GROUP_PATIENCE: Duration = Duration::from_secs(50);
/// For the KIP-848 groups of the in-process cluster.
const SESSION: Duration = Duration::from_secs(6);
const HEARTBEAT: Duration = Duration::from_millis(500);

pub(super) struct Venue {
    /// The kit's own client, which no fault reaches.
    pub(super) direct: Client,
    pub(super) broker: Address,
    pub(super) description: String,
    /// Whether the brokers serve the groups of KIP-848.
    pub(super) has_consumer_groups: bool,
    pub(super) topics: RefCell<Vec<String>>,
    pub(super) groups: RefCell<Vec<String>>,
    /// The transactional ids that may have a transaction open.
    pub(super) ids: RefCell<BTreeSet<String>>,
    run: u32,
    names: Cell<u32>,
    in_process: Option<Cluster>,
}

impl Venue {
    pub(super) async fn open(brokers: Option<&str>, transaction_version: i16) -> Result<Self, Trouble> {
        let (bootstrap, description, in_process) = match brokers {
            Some(brokers) => (brokers.to_owned(), brokers.to_owned(), None),
            None => {
                let cluster = Cluster::builder().brokers(3).transaction_version(transaction_version);
                let cluster =
                    cluster.consumer_session_timeout(SESSION).consumer_heartbeat_interval(HEARTBEAT);
                let cluster = cluster.start().await?;
                let description = format!("in process, transaction version {transaction_version}");
                (cluster.bootstrap(), description, Some(cluster))
            }
        };
        let direct = Client::builder([bootstrap]).client_id("kafka-conformance");
        let direct = direct.operation_timeout(CLUSTER_PATIENCE).connect().await?;
        let (id, broker) = direct.brokers().await?.pop_first().ok_or("the cluster lists no broker")?;
        let mut versions = direct.raw_request(id, ApiKey::ApiVersions as i16, 0, Bytes::new()).await?;
        let versions = ApiVersionsResponse::decode(&mut versions, 0)?.api_keys;
        // Kafka 3.7 to 3.9 list version 0, of a preview that is off by default.
        let has_consumer_groups = versions
            .iter()
            .any(|it| it.api_key == ApiKey::ConsumerGroupHeartbeat as i16 && it.max_version >= 1);
        let venue = Self {
            has_consumer_groups,
            direct,
            broker,
            description,
            topics: RefCell::default(),
            groups: RefCell::default(),
            ids: RefCell::default(),
            run: RandomState::new().hash_one(()) as u32,
            names: Cell::new(0),
            in_process,
        };
        // A new cluster creates its coordinators' topics on demand, which no client should have to wait for.
        venue.fence(&venue.name("id")).await?;
        venue.direct.describe_group(&venue.name("group")).await?;
        Ok(venue)
    }

    /// What all names of this run start with.
    pub(super) fn stem(&self) -> String {
        format!("conformance-{:08x}-", self.run)
    }

    /// A name that nobody else uses.
    pub(super) fn name(&self, kind: &str) -> String {
        format!("{}{kind}{}", self.stem(), self.names.replace(self.names.get() + 1))
    }

    /// Aborts the id's open transaction, and makes sure that no late request can begin or end another.
    pub(super) async fn fence(&self, id: &str) -> Result<(), Error> {
        let config = ProducerConfig::new().delivery_timeout(CLUSTER_PATIENCE).max_block(CLUSTER_PATIENCE);
        self.direct.transactional_producer(id, config).await?;
        self.ids.borrow_mut().remove(id);
        Ok(())
    }

    /// Removes what the checks made, and returns what could not be removed.
    pub(super) async fn tidy(&self) -> Vec<String> {
        if self.in_process.is_some() {
            return Vec::new();
        }
        let (ids, topics, groups) = (self.ids.take(), self.topics.take(), self.groups.take());
        let mut results = join_all(ids.iter().map(async |id| (id, self.fence(id).await))).await;
        results
            .extend(join_all(topics.iter().map(async |it| (it, self.direct.delete_topic(it).await))).await);
        results
            .extend(join_all(groups.iter().map(async |group| (group, self.delete_group(group).await))).await);
        let problems = results.into_iter().filter_map(|(name, result)| Some((name, result.err()?)));
        problems
            .filter(|(_, error)| error.kind() != ErrorKind::UnknownTopic)
            .map(|(name, error)| format!("`{name}` is left behind: {error}"))
            .collect()
    }

    async fn delete_group(&self, group: &str) -> Result<(), Error> {
        let give_up_at = Instant::now() + GROUP_PATIENCE;
        loop {
            let Err(error) = self.direct.delete_group(group).await else { return Ok(()) };
            match error.code() {
                Some(ErrorCode::GROUP_ID_NOT_FOUND) => return Ok(()),
                Some(ErrorCode::NON_EMPTY_GROUP) if Instant::now() < give_up_at => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                _ => return Err(error),
            }
        }
    }
}
