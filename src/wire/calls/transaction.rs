//! The requests of a transaction. Their version selects the transaction protocol, so each caps itself.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    ApiKey, DescribeTransactionsRequest, DescribeTransactionsResponse, EndTxnRequest, EndTxnResponse,
    InitProducerIdRequest, InitProducerIdResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{align, by_topic, code, put, response, text, topic_name};
use crate::error::ErrorCode;
use crate::status::{TransactionDescription, TransactionState};
use crate::types::{CommittedOffset, Member, ProducerIdentity, TopicPartition, TransactionVersion};
use crate::wire::{Call, Output, WireError, millis};

/// The producer in whose name a request is made.
#[derive(Clone, Debug)]
pub(crate) struct Transactor {
    pub(crate) id: Arc<str>,
    pub(crate) identity: ProducerIdentity,
    pub(crate) version: TransactionVersion,
}

impl Transactor {
    /// TxnOffsetCommit and EndTxn both change their meaning at version 5.
    fn versions(&self, oldest: i16) -> RangeInclusive<i16> {
        match self.version {
            TransactionVersion::V1 => oldest..=4,
            TransactionVersion::V2 => 5..=5,
        }
    }
}

#[derive(Debug)]
pub(crate) struct InitProducerId {
    pub(crate) transactional_id: Option<Arc<str>>,
    pub(crate) transaction_timeout: Duration,
    /// Asks for the next epoch only if this one is still current (KIP-360).
    pub(crate) current: Option<ProducerIdentity>,
}

impl Call for InitProducerId {
    type Reply = Result<ProducerIdentity, ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::InitProducerId as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        if self.current.is_some() { 3..=5 } else { 1..=5 }
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(self.transactional_id.as_deref().map(|id| text(id).into()))
            .with_transaction_timeout_ms(millis(self.transaction_timeout))
            .with_producer_id(self.current.map_or(-1, |current| current.producer_id).into())
            .with_producer_epoch(self.current.map_or(-1, |current| current.epoch));
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<InitProducerIdResponse>(body, version)?;
        let granted = match code(reply.error_code) {
            ErrorCode::NONE => Ok(ProducerIdentity::from_wire(reply.producer_id.0, reply.producer_epoch)
                .ok_or_else(|| WireError::new("it grants a negative producer id or epoch"))?),
            error => Err(error),
        };
        Ok((granted, reply.throttle_time_ms))
    }
}

/// Protocol version 1 only.
#[derive(Debug)]
pub(crate) struct AddPartitionsToTxn {
    pub(crate) from: Transactor,
    pub(crate) partitions: Vec<TopicPartition>,
}

impl Call for AddPartitionsToTxn {
    type Reply = Vec<ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::AddPartitionsToTxn as i16
    }

    /// Later versions are for brokers.
    fn versions(&self) -> RangeInclusive<i16> {
        1..=3
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics = by_topic(&self.partitions, |it| it).into_iter().map(|(name, partitions)| {
            AddPartitionsToTxnTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions.iter().map(|it| it.partition).collect())
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.from.id).into())
            .with_v3_and_below_producer_id(self.from.identity.producer_id.into())
            .with_v3_and_below_producer_epoch(self.from.identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<AddPartitionsToTxnResponse>(body, version)?;
        let answers = reply.results_by_topic_v3_and_below.iter().flat_map(|topic| {
            let results = topic.results_by_partition.iter();
            results.map(|it| ((topic.name.as_str(), it.partition_index), code(it.partition_error_code)))
        });
        Ok((align(self.partitions.iter(), answers)?, reply.throttle_time_ms))
    }
}

/// Protocol version 1 only.
#[derive(Debug)]
pub(crate) struct AddOffsetsToTxn {
    pub(crate) from: Transactor,
    pub(crate) group: Arc<str>,
}

impl Call for AddOffsetsToTxn {
    type Reply = ErrorCode;

    fn api_key(&self) -> i16 {
        ApiKey::AddOffsetsToTxn as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=4
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.from.id).into())
            .with_producer_id(self.from.identity.producer_id.into())
            .with_producer_epoch(self.from.identity.epoch)
            .with_group_id(text(&self.group).into());
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(ErrorCode, i32), WireError> {
        let reply = response::<AddOffsetsToTxnResponse>(body, version)?;
        Ok((code(reply.error_code), reply.throttle_time_ms))
    }
}

/// Goes to the group's coordinator.
#[derive(Debug)]
pub(crate) struct TxnOffsetCommit {
    pub(crate) from: Transactor,
    pub(crate) group: Arc<str>,
    /// The coordinator refuses a former member (KIP-447). With `None`, as for partitions that are assigned
    /// by hand, it checks nothing.
    pub(crate) member: Option<Member>,
    pub(crate) offsets: Vec<(TopicPartition, CommittedOffset)>,
}

impl Call for TxnOffsetCommit {
    type Reply = Vec<ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::TxnOffsetCommit as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        self.from.versions(if self.member.is_some() { 3 } else { 2 })
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics =
            by_topic(&self.offsets, |(partition, _)| partition).into_iter().map(|(name, offsets)| {
                let partitions = offsets.iter().map(|(partition, CommittedOffset { position, metadata })| {
                    TxnOffsetCommitRequestPartition::default()
                        .with_partition_index(partition.partition)
                        .with_committed_offset(position.offset)
                        .with_committed_leader_epoch(position.leader_epoch.unwrap_or(-1))
                        .with_committed_metadata(Some(text(metadata.as_deref().unwrap_or_default())))
                });
                TxnOffsetCommitRequestTopic::default()
                    .with_name(topic_name(name))
                    .with_partitions(partitions.collect())
            });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.from.id).into())
            .with_producer_id(self.from.identity.producer_id.into())
            .with_producer_epoch(self.from.identity.epoch)
            .with_group_id(text(&self.group).into())
            .with_topics(topics.collect());
        let request = match &self.member {
            Some(member) => request
                .with_member_id(text(&member.id))
                .with_group_instance_id(member.instance.as_deref().map(text))
                .with_generation_id(member.generation),
            None => request,
        };
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<TxnOffsetCommitResponse>(body, version)?;
        let answers = reply.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| ((topic.name.as_str(), it.partition_index), code(it.error_code)))
        });
        Ok((align(self.offsets.iter().map(|(partition, _)| partition), answers)?, reply.throttle_time_ms))
    }
}

#[derive(Debug)]
pub(crate) struct EndTxn {
    pub(crate) from: Transactor,
    pub(crate) commit: bool,
}

impl Call for EndTxn {
    /// Under protocol version 2, a success carries the identity for the next transaction.
    type Reply = Result<Option<ProducerIdentity>, ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::EndTxn as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        self.from.versions(1)
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&self.from.id).into())
            .with_producer_id(self.from.identity.producer_id.into())
            .with_producer_epoch(self.from.identity.epoch)
            .with_committed(self.commit);
        put(&request, version, out)
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<EndTxnResponse>(body, version)?;
        let ended = match code(reply.error_code) {
            ErrorCode::NONE => Ok(ProducerIdentity::from_wire(reply.producer_id.0, reply.producer_epoch)),
            error => Err(error),
        };
        Ok((ended, reply.throttle_time_ms))
    }
}

#[derive(Debug)]
pub(crate) struct DescribeTransaction {
    pub(crate) id: Arc<str>,
}

impl Call for DescribeTransaction {
    type Reply = Result<TransactionDescription, ErrorCode>;

    fn api_key(&self) -> i16 {
        ApiKey::DescribeTransactions as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=0
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        put(
            &DescribeTransactionsRequest::default().with_transactional_ids(vec![text(&self.id).into()]),
            version,
            out,
        )
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<DescribeTransactionsResponse>(body, version)?;
        let state =
            reply.transaction_states.first().ok_or_else(|| WireError::new("it describes no transaction"))?;
        let partitions = state.topics.iter().flat_map(|topic| {
            let name: Arc<str> = topic.topic.as_str().into();
            topic.partitions.iter().map(move |&number| TopicPartition::sharing(&name, number))
        });
        let description = match code(state.error_code) {
            ErrorCode::NONE => Ok(TransactionDescription {
                state: TransactionState::named(&state.transaction_state),
                identity: ProducerIdentity { producer_id: state.producer_id.0, epoch: state.producer_epoch },
                timeout: Duration::from_millis(state.transaction_timeout_ms.try_into().unwrap_or(0)),
                started_at: Some(state.transaction_start_time_ms).filter(|&time| time >= 0),
                partitions: partitions.collect(),
            }),
            error => Err(error),
        };
        Ok((description, reply.throttle_time_ms))
    }
}
