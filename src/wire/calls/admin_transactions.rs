//! Transactions, as coordinators and partitions each see them (KIP-664).

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{
    ApiKey, DescribeProducersRequest, DescribeProducersResponse, ListTransactionsRequest,
    ListTransactionsResponse, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

use super::{AdminReply, align, by_topic, only, put, response, text, topic_name};
use crate::description::{ProducerDescription, TransactionFilter, TransactionListing};
use crate::status::TransactionState;
use crate::types::{ProducerIdentity, TopicPartition};
use crate::wire::{Call, Output, WireError};

/// The transactional ids that one broker coordinates, less those that the client may not describe.
#[derive(Clone, Debug)]
pub(crate) struct ListTransactions(pub(crate) TransactionFilter);

impl Call for ListTransactions {
    type Reply = AdminReply<Vec<TransactionListing>>;

    fn api_key(&self) -> i16 {
        ApiKey::ListTransactions as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        self.0.older_than.is_some().into()..=1
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let TransactionFilter { states, producer_ids, older_than } = &self.0;
        let request = ListTransactionsRequest::default()
            // The variants have the coordinator's names.
            .with_state_filters(states.iter().map(|state| text(state.name())).collect())
            .with_producer_id_filters(producer_ids.iter().map(|&id| id.into()).collect())
            .with_duration_filter(
                older_than.map_or(-1, |age| age.as_millis().try_into().unwrap_or(i64::MAX)),
            );
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<ListTransactionsResponse>(body, version)?;
        let listed = reply.transaction_states.iter().map(|it| TransactionListing {
            transactional_id: it.transactional_id.to_string(),
            producer_id: it.producer_id.0,
            state: TransactionState::named(&it.transaction_state),
        });
        Ok((AdminReply::new(reply.error_code, &None, listed.collect()), reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        64 << 20
    }
}

#[derive(Debug)]
pub(crate) struct DescribeProducers(pub(crate) Vec<TopicPartition>);

impl Call for DescribeProducers {
    type Reply = Vec<AdminReply<Vec<ProducerDescription>>>;

    fn api_key(&self) -> i16 {
        ApiKey::DescribeProducers as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=0
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics = by_topic(&self.0, |it| it).into_iter().map(|(name, partitions)| {
            TopicRequest::default()
                .with_name(topic_name(name))
                .with_partition_indexes(partitions.iter().map(|it| it.partition).collect())
        });
        put(&DescribeProducersRequest::default().with_topics(topics.collect()), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<DescribeProducersResponse>(body, version)?;
        let answers = reply.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let mut producers: Vec<_> = it.active_producers.iter().map(producer).collect();
                producers.sort_by_key(|it| it.identity.producer_id);
                let answer = AdminReply::new(it.error_code, &it.error_message, producers);
                ((topic.name.as_str(), it.partition_index), answer)
            })
        });
        Ok((align(self.0.iter(), answers)?, reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        64 << 20
    }
}

fn producer(state: &ProducerState) -> ProducerDescription {
    ProducerDescription {
        identity: ProducerIdentity {
            producer_id: state.producer_id.0,
            epoch: state.producer_epoch.try_into().unwrap_or(-1),
        },
        last_sequence: Some(state.last_sequence).filter(|&sequence| sequence >= 0),
        last_timestamp: Some(state.last_timestamp).filter(|&time| time >= 0),
        open_since: Some(state.current_txn_start_offset).filter(|&offset| offset >= 0),
        coordinator_epoch: state.coordinator_epoch,
    }
}

/// Does for one partition what a coordinator does when a transaction aborts.
#[derive(Debug)]
pub(crate) struct WriteAbortMarker {
    pub(crate) partition: TopicPartition,
    pub(crate) identity: ProducerIdentity,
    pub(crate) coordinator_epoch: i32,
}

impl Call for WriteAbortMarker {
    type Reply = AdminReply;

    fn api_key(&self) -> i16 {
        ApiKey::WriteTxnMarkers as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=1
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(topic_name(&self.partition.topic))
            .with_partition_indexes(vec![self.partition.partition]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(self.identity.producer_id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_transaction_result(false)
            .with_topics(vec![topic])
            .with_coordinator_epoch(self.coordinator_epoch);
        put(&WriteTxnMarkersRequest::default().with_markers(vec![marker]), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(AdminReply, i32), WireError> {
        let reply = response::<WriteTxnMarkersResponse>(body, version)?;
        let result = only(&only(&only(&reply.markers)?.topics)?.partitions)?;
        Ok((AdminReply::new(result.error_code, &None, ()), 0))
    }
}
