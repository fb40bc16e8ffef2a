//! Making a transaction hang, the way that a late write does on a broker that does not verify writes.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};
use kafka_txn::{ConfigChanges, ConfigResource, ErrorCode, ProducerIdentity, TopicPartition};
use tokio::sync::Mutex;

use crate::bed::{Bed, eventually};

const VERIFY: &str = "transaction.partition.verification.enable";
/// Of transaction version 1, whatever the cluster's level.
const VERSION: i16 = 9;

/// Writes the record `late` into a transaction that its coordinator knows nothing about. It is the first
/// of `identity` in the partition.
pub async fn write_late(
    bed: &Bed,
    partition: &TopicPartition,
    id: &str,
    identity: ProducerIdentity,
    timestamp: i64,
) {
    // The setting is the whole cluster's.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let (client, all) = (&bed.direct, ConfigResource::AllBrokers);
    client
        .alter_config(&all, ConfigChanges::new().set(VERIFY, "false"))
        .await
        .expect("verification is dynamic");
    let request = request(partition, id, identity, timestamp);
    // The leader refuses until it has heard of the change.
    eventually(async || {
        let topic = client.describe_topic(partition.topic()).await.expect("the topic exists");
        let leader = topic.partitions()[partition.partition() as usize].leader()?;
        let reply = client.raw_request(leader, ApiKey::Produce as i16, VERSION, request.clone()).await;
        let reply = ProduceResponse::decode(&mut reply.expect("a reply"), VERSION).expect("it decodes");
        let code = ErrorCode::new(reply.responses[0].partition_responses[0].error_code);
        println!("the late write: {code}");
        (code == ErrorCode::NONE).then_some(())
    })
    .await;
    client.alter_config(&all, ConfigChanges::new().reset(VERIFY)).await.expect("verification is dynamic");
}

fn request(
    partition: &TopicPartition,
    id: &str,
    ProducerIdentity { producer_id, epoch: producer_epoch }: ProducerIdentity,
    timestamp: i64,
) -> Bytes {
    let record = Record {
        transactional: true,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id,
        producer_epoch,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: 0,
        timestamp,
        key: None,
        value: Some("late".into()),
        headers: Default::default(),
    };
    let (mut batch, mut body) = (BytesMut::new(), BytesMut::new());
    let options = RecordEncodeOptions { version: 2, compression: Compression::None };
    RecordBatchEncoder::encode(&mut batch, [&record], &options).expect("the batch encodes");
    let data =
        PartitionProduceData::default().with_index(partition.partition()).with_records(Some(batch.freeze()));
    let topic = TopicProduceData::default()
        .with_name(StrBytes::from_string(partition.topic().to_owned()).into())
        .with_partition_data(vec![data]);
    let request = ProduceRequest::default()
        .with_transactional_id(Some(StrBytes::from_string(id.to_owned()).into()))
        .with_acks(-1)
        .with_timeout_ms(30_000)
        .with_topic_data(vec![topic]);
    request.encode(&mut body, VERSION).expect("the request encodes");
    body.freeze()
}
