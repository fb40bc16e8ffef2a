use std::time::Duration;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, MetadataRequest, TopicName};
use kafka_protocol::protocol::Encodable;
use kafka_txn::testing::Fault;
use kafka_txn::{ErrorKind, NewPartitions, NewTopic, ProducerConfig, Record, TopicPartition};
use protocol_tests::bed::{Bed, eventually, unique};

use crate::assert_error;

#[tokio::test]
async fn a_topic_is_described_and_listed_and_gets_a_new_id_when_created_again() {
    let bed = Bed::start().await;
    let (name, client) = (bed.topic(3).await, bed.client().await);
    let (topic, brokers) = (client.describe_topic(&name).await.unwrap(), client.brokers().await.unwrap());
    assert_eq!((topic.name(), topic.partitions().len(), topic.is_internal()), (&*name, 3, false));
    for partition in topic.partitions() {
        assert!(partition.in_sync_replicas().contains(&partition.leader().unwrap()));
        assert!(partition.in_sync_replicas().iter().all(|id| partition.replicas().contains(id)));
        assert!(partition.replicas().iter().all(|id| brokers.contains_key(id)));
    }
    let listed =
        eventually(async || Some(client.list_topics().await.unwrap()).filter(|it| it.contains(&topic)));
    assert!(listed.await.is_sorted_by_key(|it| it.name().to_owned()));

    client.delete_topic(&name).await.unwrap();
    client.create_topic(NewTopic::new(&name)).await.unwrap();
    let again =
        eventually(async || client.describe_topic(&name).await.ok().filter(|it| it.partitions().len() == 1));
    assert_ne!(again.await.id().unwrap(), topic.id().unwrap());
}

#[tokio::test]
async fn describing_a_missing_topic_names_it_and_does_not_create_it() {
    let (bed, name) = (Bed::start().await, unique("missing"));
    let client = bed.builder().unknown_topic_timeout(Duration::from_millis(200)).connect().await.unwrap();
    assert_error(client.describe_topic(&name).await, ErrorKind::UnknownTopic, &name);
    assert_error(client.topic_config(&name).await, ErrorKind::UnknownTopic, &name);
    assert_error(client.describe_topic("a b").await, ErrorKind::Config, "invalid topic name");
    assert_error(client.topic_config("").await, ErrorKind::Config, "invalid topic name");
    assert!(client.list_topics().await.unwrap().iter().all(|topic| topic.name() != name));
}

#[tokio::test]
async fn partitions_are_added_once_even_if_the_reply_is_lost() {
    let bed = Bed::start().await;
    let (topic, client) = (bed.topic(2).await, bed.client().await);
    let loss = bed.faults.on(ApiKey::CreatePartitions as i16).once().inject(Fault::drop_reply_and_cut());
    client.increase_partitions(NewPartitions::new(&topic, 5)).await.unwrap();
    assert_eq!(loss.hits(), 1);
    eventually(async || (client.partitions(&topic).await.unwrap().len() == 5).then_some(())).await;
    for total in [5, 3, -1] {
        assert_error(
            client.increase_partitions(NewPartitions::new(&topic, total)).await,
            ErrorKind::Config,
            "INVALID_PARTITIONS",
        );
    }
    assert_error(
        client.increase_partitions(NewPartitions::new(unique("missing"), 2)).await,
        ErrorKind::UnknownTopic,
        "missing",
    );
}

#[tokio::test]
async fn records_are_deleted_up_to_an_offset_in_the_log() {
    let bed = Bed::start().await;
    let (topic, client) = (bed.topic(1).await, bed.client().await);
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    for value in ["a", "b", "c"] {
        producer.send(&topic, Record::new(value)).await.unwrap();
    }
    producer.close().await.unwrap();
    let partition = TopicPartition::new(&topic, 0);
    assert_error(client.delete_records(&partition, -1).await, ErrorKind::Config, "negative");
    assert_error(client.delete_records(&partition, 4).await, ErrorKind::OffsetOutOfRange, "offset 4");
    bed.faults.on(ApiKey::DeleteRecords as i16).once().inject(Fault::drop_reply_and_cut());
    assert_eq!(client.delete_records(&partition, 2).await.unwrap(), 2);
    assert_eq!(client.delete_records(&partition, 1).await.unwrap(), 2);
    assert_eq!(bed.committed(&topic).await, ["c"]);

    let compacted = TopicPartition::new(bed.topic_with(1, &[("cleanup.policy", "compact")]).await, 0);
    assert_error(client.delete_records(&compacted, 0).await, ErrorKind::Broker, "POLICY_VIOLATION");
}

/// What is written to the old topic in the meantime would be acknowledged, and then deleted.
#[tokio::test]
async fn creating_a_topic_again_waits_for_a_broker_that_still_has_the_old_one() {
    const VERSION: i16 = 12;
    let bed = Bed::start().await;
    bed.faults.cap_version(ApiKey::Metadata as i16, VERSION);
    let (name, client) = (bed.topic(1).await, bed.client().await);
    let leader = client.describe_topic(&name).await.unwrap().partitions()[0].leader().unwrap();
    let (topic, mut request) =
        (MetadataRequestTopic::default().with_name(Some(TopicName(name.clone().into()))), Vec::new());
    MetadataRequest::default().with_topics(Some(vec![topic])).encode(&mut request, VERSION).unwrap();
    let old = bed.direct.raw_request(leader, ApiKey::Metadata as i16, VERSION, request.into()).await.unwrap();

    client.delete_topic(&name).await.unwrap();
    let behind =
        bed.faults.on(ApiKey::Metadata as i16).topic(&name).times(5).inject(Fault::replace_reply_body(old));
    client.create_topic(NewTopic::new(&name).partitions(1)).await.unwrap();
    assert_eq!(behind.hits(), 5);
}
