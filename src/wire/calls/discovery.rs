//! Learning what a broker speaks, and who leads or coordinates what.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, FindCoordinatorRequest, FindCoordinatorResponse,
    MetadataRequest, MetadataResponse,
};

use super::{code, put, response, text, topic_name};
use crate::address::Address;
use crate::error::ErrorCode;
use crate::lean::{VecMap, sort_by_key};
use crate::types::{BrokerId, TopicId, TransactionVersion};
use crate::wire::{Call, Output, WireError, guard};

/// The first request on every connection, so its version is a guess and not negotiated.
#[derive(Debug)]
pub(crate) struct ApiVersions {
    pub(crate) version: i16,
}

impl ApiVersions {
    /// The first version that lists the cluster's features.
    pub(crate) const PREFERRED: Self = Self { version: 3 };
}

#[derive(Debug, Default)]
pub(crate) struct ApiVersionsReply {
    pub(crate) error: Option<ErrorCode>,
    pub(crate) supported: VecMap<i16, RangeInclusive<i16>>,
    /// With the epoch of the finalized features: of two brokers, believe the one with the higher.
    pub(crate) transaction_version: Option<(i64, TransactionVersion)>,
    /// Whether the broker asks the coordinator before it accepts a transactional write (KIP-890, part 1).
    pub(crate) verifies_writes: bool,
}

impl Call for ApiVersions {
    type Reply = ApiVersionsReply;

    fn api_key(&self) -> i16 {
        ApiKey::ApiVersions as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=self.version
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(text("kafka-txn"))
            .with_client_software_version(text(env!("CARGO_PKG_VERSION")));
        put(&request, version, out)
    }

    fn decode(&self, version: i16, mut body: Bytes) -> Result<(ApiVersionsReply, i32), WireError> {
        // A refusal may come in the form of another version than the one asked for.
        if let Some(error) =
            body.first_chunk().map(|&number| i16::from_be_bytes(number)).filter(|&number| number != 0)
        {
            return Ok((ApiVersionsReply { error: Some(code(error)), ..Default::default() }, 0));
        }
        let reply = guard::decode::<ApiVersionsResponse>(&mut body, version, version >= 3)?;
        // Only the finalized level counts: every 4.x broker advertises the requests of version 2.
        let features = &reply.finalized_features;
        let version_2 =
            features.iter().any(|it| &it.name == "transaction.version" && it.max_version_level >= 2);
        let level = if version_2 { TransactionVersion::V2 } else { TransactionVersion::V1 };
        let epoch = reply.finalized_features_epoch;
        let supported =
            reply.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        // Brokers verify with version 4 of this request.
        let verifies_writes = reply
            .api_keys
            .iter()
            .any(|api| api.api_key == ApiKey::AddPartitionsToTxn as i16 && api.max_version >= 4);
        let transaction_version = (epoch >= 0).then_some((epoch, level));
        Ok((ApiVersionsReply { error: None, supported, transaction_version, verifies_writes }, 0))
    }

    fn reply_limit(&self) -> usize {
        64 << 10
    }
}

#[derive(Debug)]
pub(crate) struct Metadata {
    pub(crate) topics: Vec<Arc<str>>,
    pub(crate) create_topics: bool,
}

#[derive(Debug)]
pub(crate) struct MetadataReply {
    pub(crate) error: ErrorCode,
    pub(crate) cluster_id: Option<String>,
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    pub(crate) controller: BrokerId,
    pub(crate) brokers: VecMap<BrokerId, Address>,
    /// In the order of the request.
    pub(crate) topics: Vec<TopicMetadata>,
}

#[derive(Clone, Debug)]
pub(crate) struct TopicMetadata {
    pub(crate) error: ErrorCode,
    pub(crate) id: Option<TopicId>,
    /// Indexed by partition.
    pub(crate) leaders: Vec<Leader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    /// `None` during an election.
    pub(crate) broker: Option<BrokerId>,
    /// -1 if the broker does not say.
    pub(crate) epoch: i32,
}

impl Leader {
    pub(super) fn new(broker: BrokerId, epoch: i32) -> Self {
        Self { broker: (broker >= 0).then_some(broker), epoch }
    }
}

impl Call for Metadata {
    type Reply = MetadataReply;

    fn api_key(&self) -> i16 {
        ApiKey::Metadata as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        7..=13
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics =
            self.topics.iter().map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name))));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.collect()))
            .with_allow_auto_topic_creation(self.create_topics);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(MetadataReply, i32), WireError> {
        let reply = response::<MetadataResponse>(body, version)?;
        let brokers = reply.brokers.iter().map(|it| Ok((it.node_id.0, address(&it.host, it.port)?)));
        let listed: VecMap<_, _> =
            reply.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic))).collect();
        let unlisted =
            TopicMetadata { error: ErrorCode::LEADER_NOT_AVAILABLE, id: None, leaders: Vec::new() };
        let topics =
            self.topics.iter().map(|name| listed.get(&**name).map_or(Ok(unlisted.clone()), |it| topic(it)));
        let metadata = MetadataReply {
            error: code(reply.error_code),
            cluster_id: reply.cluster_id.as_ref().map(|id| id.to_string()),
            controller: reply.controller_id.0,
            brokers: brokers.collect::<Result<_, WireError>>()?,
            topics: topics.collect::<Result<_, _>>()?,
        };
        Ok((metadata, reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}

pub(super) fn topic(topic: &MetadataResponseTopic) -> Result<TopicMetadata, WireError> {
    let mut partitions: Vec<_> = topic.partitions.iter().collect();
    sort_by_key(&mut partitions, |partition| partition.partition_index);
    // A wrong count would move keys to other partitions.
    if !(0..).zip(&partitions).all(|(index, partition)| partition.partition_index == index) {
        return Err(WireError::new("a topic's partitions are not numbered from 0 without gaps"));
    }
    let error = match code(topic.error_code) {
        ErrorCode::NONE if partitions.is_empty() => ErrorCode::LEADER_NOT_AVAILABLE,
        error => error,
    };
    let leaders = partitions.iter().map(|it| Leader::new(it.leader_id.0, it.leader_epoch)).collect();
    Ok(TopicMetadata { error, id: TopicId::new(topic.topic_id.as_u128()), leaders })
}

fn address(host: &str, port: i32) -> Result<Address, WireError> {
    let port = port.try_into().map_err(|_| WireError::new(format_args!("a broker has the port {port}")))?;
    Ok(Address::new(host, port))
}

/// Something that one broker coordinates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CoordinatorKey {
    Group(Arc<str>),
    Transaction(Arc<str>),
}

impl fmt::Display for CoordinatorKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(id) => write!(f, "group `{id}`"),
            Self::Transaction(id) => write!(f, "transactional id `{id}`"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct FindCoordinator(pub(crate) CoordinatorKey);

impl Call for FindCoordinator {
    type Reply = Result<Address, ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::FindCoordinator as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=3
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let (key, key_type) = match &self.0 {
            CoordinatorKey::Group(id) => (id, 0),
            CoordinatorKey::Transaction(id) => (id, 1),
        };
        put(&FindCoordinatorRequest::default().with_key(text(key)).with_key_type(key_type), version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<FindCoordinatorResponse>(body, version)?;
        let found = match code(reply.error_code) {
            ErrorCode::NONE => Ok(address(&reply.host, reply.port)?),
            error => Err(error),
        };
        Ok((found, reply.throttle_time_ms))
    }
}
