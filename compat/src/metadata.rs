//! A cluster's brokers and topics.

use kafka_txn::{Address, PartitionDescription};

use crate::types::{RDKafkaErrorCode, RDKafkaRespErr};

/// A broker.
#[derive(Debug)]
pub struct MetadataBroker {
    id: i32,
    host: String,
    port: i32,
}

impl MetadataBroker {
    /// Its id.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The host that it advertises.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port that it advertises.
    pub fn port(&self) -> i32 {
        self.port
    }
}

/// A partition, and the brokers that hold it.
#[derive(Debug)]
pub struct MetadataPartition {
    id: i32,
    leader: i32,
    replicas: Vec<i32>,
    isr: Vec<i32>,
}

impl MetadataPartition {
    /// Its number.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The broker that leads it, or -1.
    pub fn leader(&self) -> i32 {
        self.leader
    }

    /// Says so if it has no leader.
    pub fn error(&self) -> Option<RDKafkaRespErr> {
        (self.leader < 0).then_some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE)
    }

    /// Every broker that should hold a copy.
    pub fn replicas(&self) -> &[i32] {
        &self.replicas
    }

    /// The replicas that keep up.
    pub fn isr(&self) -> &[i32] {
        &self.isr
    }
}

/// A topic, or why it cannot be described.
#[derive(Debug)]
pub struct MetadataTopic {
    name: String,
    error: Option<RDKafkaRespErr>,
    partitions: Vec<MetadataPartition>,
}

impl MetadataTopic {
    pub(crate) fn new(name: &str, found: Result<&[PartitionDescription], RDKafkaErrorCode>) -> Self {
        let partitions = (0..).zip(found.unwrap_or_default()).map(|(id, it)| MetadataPartition {
            id,
            leader: it.leader().unwrap_or(-1),
            replicas: it.replicas().to_vec(),
            isr: it.in_sync_replicas().to_vec(),
        });
        let error = found.err().map(RDKafkaErrorCode::in_c);
        Self { name: name.to_owned(), error, partitions: partitions.collect() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its partitions, in order.
    pub fn partitions(&self) -> &[MetadataPartition] {
        &self.partitions
    }

    /// Why it has no partitions, such as that it does not exist.
    pub fn error(&self) -> Option<RDKafkaRespErr> {
        self.error
    }
}

/// What [`fetch_metadata`](crate::client::Client::fetch_metadata) returns.
#[derive(Debug)]
pub struct Metadata {
    orig_broker_name: String,
    orig_broker_id: i32,
    brokers: Vec<MetadataBroker>,
    topics: Vec<MetadataTopic>,
}

impl Metadata {
    pub(crate) fn new<'a>(
        (orig_broker_id, orig_broker_name): (i32, String),
        brokers: impl IntoIterator<Item = (&'a i32, &'a Address)>,
        topics: Vec<MetadataTopic>,
    ) -> Self {
        let broker = |(&id, at): (&i32, &Address)| MetadataBroker {
            id,
            host: at.host().to_owned(),
            port: at.port().into(),
        };
        Self { orig_broker_name, orig_broker_id, brokers: brokers.into_iter().map(broker).collect(), topics }
    }

    /// The id of the broker that this client last heard from, or -1 if it is known only by a bootstrap address.
    pub fn orig_broker_id(&self) -> i32 {
        self.orig_broker_id
    }

    /// That broker, as `host:port/id`.
    pub fn orig_broker_name(&self) -> &str {
        &self.orig_broker_name
    }

    /// The brokers that run.
    pub fn brokers(&self) -> &[MetadataBroker] {
        &self.brokers
    }

    /// The topics that were asked for.
    pub fn topics(&self) -> &[MetadataTopic] {
        &self.topics
    }
}
