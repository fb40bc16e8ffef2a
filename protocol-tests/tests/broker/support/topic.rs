use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{
    DeleteTopicsRequest, FetchRequest, MetadataRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};
use protocol_tests::raw::LATEST;

use super::{Batch, Kafka, UNCOMMITTED, code, eventually, requests, result, text, unique};

/// A topic with one partition.
#[derive(Clone)]
pub(crate) struct Topic<'a> {
    pub kafka: &'a Kafka,
    pub name: String,
    pub metadata: MetadataResponseTopic,
    /// Where requests go.
    pub leader: i32,
}

impl Kafka {
    pub(crate) async fn topic(&self) -> Topic<'_> {
        self.topic_with(&[]).await
    }

    pub(crate) async fn topic_with(&self, settings: &[(&str, &str)]) -> Topic<'_> {
        let name = unique("topic");
        assert_eq!(self.create_topic(&name, 1, -1, settings).await, code::NONE);
        self.existing_topic(&name).await
    }

    pub(crate) async fn existing_topic(&self, name: &str) -> Topic<'_> {
        // Each broker checks that a partition exists in its own copy of the metadata.
        for broker in self.broker_ids() {
            let known =
                async || (self.metadata(broker, name, false).await.error_code == code::NONE).then_some(());
            eventually("the topic's metadata", known).await;
        }
        let metadata = self.metadata(self.any_broker(), name, false).await;
        let topic = Topic {
            kafka: self,
            name: name.to_owned(),
            leader: metadata.partitions[0].leader_id.0,
            metadata,
        };
        eventually("the topic's leader", async || topic.list_offset(LATEST, UNCOMMITTED).await.ok()).await;
        topic
    }

    pub(crate) async fn create_topic(
        &self,
        name: &str,
        partitions: i32,
        replicas: i16,
        settings: &[(&str, &str)],
    ) -> i16 {
        // The records' timestamps are old. Kafka would delete them, or put a marker in a new segment, and a
        // fetch ends with its segment.
        let settings = [settings, &[("retention.ms", "-1"), ("segment.ms", "9000000000000")]].concat();
        let request = requests::create_topic(name, partitions, replicas, &settings);
        self.call(self.any_broker(), &request).await.topics[0].error_code
    }

    pub(crate) async fn delete_topic(&self, name: &str) -> i16 {
        let request = requests::delete_topic(self.version::<DeleteTopicsRequest>(), name);
        self.call(self.any_broker(), &request).await.responses[0].error_code
    }

    pub(crate) async fn metadata(&self, broker: i32, name: &str, create: bool) -> MetadataResponseTopic {
        let request = requests::metadata(self.version::<MetadataRequest>(), name, create);
        self.call(broker, &request).await.topics.remove(0)
    }
}

impl Topic<'_> {
    pub(crate) fn produce_request(&self, records: Vec<u8>) -> ProduceRequest {
        requests::produce(&self.name, self.metadata.topic_id, 0, records)
    }

    pub(crate) async fn send(&self, request: &ProduceRequest, max_version: i16) -> PartitionProduceResponse {
        self.kafka.call_up_to(self.leader, request, max_version).await.responses[0]
            .partition_responses
            .remove(0)
    }

    /// Returns the base offset.
    pub(crate) async fn produce_bytes(&self, records: Vec<u8>) -> Result<i64, i16> {
        let response = self.send(&self.produce_request(records), i16::MAX).await;
        result(response.error_code, response.base_offset)
    }

    pub(crate) async fn produce(&self, batch: Batch) -> Result<i64, i16> {
        self.produce_bytes(batch.encode()).await
    }

    pub(crate) fn fetch_request(&self, offset: i64, isolation: i8) -> FetchRequest {
        requests::fetch(&self.name, self.metadata.topic_id, 0, offset, isolation)
    }

    pub(crate) async fn fetch_with(
        &self,
        offset: i64,
        isolation: i8,
        edit: impl FnOnce(&mut FetchPartition),
    ) -> PartitionData {
        let mut request = self.fetch_request(offset, isolation);
        edit(&mut request.topics[0].partitions[0]);
        self.kafka.call(self.leader, &request).await.responses[0].partitions.remove(0)
    }

    pub(crate) async fn fetch(&self, offset: i64, isolation: i8) -> PartitionData {
        self.fetch_with(offset, isolation, |_| ()).await
    }

    pub(crate) async fn batches(&self, offset: i64, isolation: i8) -> Vec<super::Stored> {
        let data = self.fetch(offset, isolation).await;
        assert_eq!(data.error_code, code::NONE);
        super::parse(&data.records.unwrap())
    }

    /// Returns the offset and the timestamp.
    pub(crate) async fn list_offset(&self, timestamp: i64, isolation: i8) -> Result<(i64, i64), i16> {
        let request = requests::list_offset(&self.name, 0, timestamp, isolation);
        let found = self.kafka.call(self.leader, &request).await.topics[0].partitions.remove(0);
        result(found.error_code, (found.offset, found.timestamp))
    }

    pub(crate) async fn end(&self, isolation: i8) -> i64 {
        self.list_offset(LATEST, isolation).await.unwrap().0
    }

    /// Returns the epoch that the leader knows, and where it ended.
    pub(crate) async fn end_of_epoch(&self, epoch: i32) -> Result<(i32, i64), i16> {
        let partitions = vec![OffsetForLeaderPartition::default().with_leader_epoch(epoch)];
        let topic = OffsetForLeaderTopic::default().with_topic(text(&self.name)).with_partitions(partitions);
        let request =
            OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
        let end = self.kafka.call(self.leader, &request).await.topics[0].partitions.remove(0);
        result(end.error_code, (end.leader_epoch, end.end_offset))
    }

    /// Returns the new start of the log.
    pub(crate) async fn delete_records(&self, offset: i64) -> Result<i64, i16> {
        let request = requests::delete_records(&self.name, 0, offset);
        let deleted = self.kafka.call(self.leader, &request).await.topics[0].partitions.remove(0);
        result(deleted.error_code, deleted.low_watermark)
    }
}
