use kafka_protocol::messages::ApiKey;
use kafka_txn::testing::{Api, Cluster, Fault, KafkaRelease};
use kafka_txn::{
    ErrorKind, GroupConfig, GroupEvent, GroupOffsets, GroupProtocol, GroupState, Position, ProducerConfig,
    TopicPartition,
};
use protocol_tests::bed::{Bed, eventually, soon, unique};

use crate::assert_error;

async fn check_the_life_of_a_group(bed: &Bed, protocol: GroupProtocol) {
    let (topic, group) = (bed.topic(2).await, unique("group"));
    let client = bed.builder().client_id("reader").connect().await.unwrap();
    let partitions = client.partitions(&topic).await.unwrap();
    assert_eq!(client.describe_group(&group).await.unwrap(), None);
    assert_error(client.delete_group(&group).await, ErrorKind::Broker, "GROUP_ID_NOT_FOUND");

    let config = GroupConfig::new().protocol(protocol).instance_id("one");
    let mut member = client.group_consumer(&group, &topic, config).unwrap();
    while member.assignment().len() < 2 {
        assert!(matches!(soon(member.recv()).await.unwrap(), GroupEvent::Assigned(_)));
    }
    let described = eventually(async || {
        client.describe_group(&group).await.unwrap().filter(|it| it.state() == GroupState::Stable)
    })
    .await;
    assert!(described.protocol() == protocol && described.assignor().is_some(), "{described:?}");
    let [only] = described.members() else { panic!("{described:?}") };
    assert_eq!((only.id(), only.instance_id()), (member.membership().unwrap().member_id(), Some("one")));
    assert_eq!((only.client_id(), only.host(), only.assignment()), ("reader", "/127.0.0.1", &partitions[..]));
    let listed = client.list_groups().await.unwrap().into_iter().find(|it| it.id() == group).unwrap();
    assert_eq!((listed.state(), listed.protocol()), (GroupState::Stable, Some(protocol)));

    assert_error(client.delete_group(&group).await, ErrorKind::Broker, "NON_EMPTY_GROUP");
    let refused = client.delete_offsets(&group, &partitions).await;
    assert_error(refused, ErrorKind::Broker, "GROUP_SUBSCRIBED_TO_TOPIC");

    // Kafka 3.9 drops an empty group that has no offsets whenever any topic is deleted.
    member.commit(member.offsets_at([(partitions[0].clone(), Position::new(0))])).await.unwrap();
    soon(member.leave()).await.unwrap();
    eventually(async || {
        client.describe_group(&group).await.unwrap().filter(|it| it.state() == GroupState::Empty)
    })
    .await;
    let loss = bed.faults.on(ApiKey::DeleteGroups as i16).once().inject(Fault::drop_reply_and_cut());
    client.delete_group(&group).await.unwrap();
    assert_eq!(loss.hits(), 1);
    eventually(async || client.describe_group(&group).await.unwrap().is_none().then_some(())).await;
    assert!(client.list_groups().await.unwrap().iter().all(|it| it.id() != group));
}

#[tokio::test]
async fn a_classic_group_is_listed_described_and_deleted() {
    check_the_life_of_a_group(&Bed::start().await, GroupProtocol::Classic).await;
    let old = Cluster::builder().like(KafkaRelease::V3_3).start().await.unwrap();
    check_the_life_of_a_group(&Bed::on(old).await, GroupProtocol::Classic).await;
}

#[tokio::test]
async fn a_kip_848_group_is_listed_described_and_deleted() {
    let bed = Bed::start().await;
    let settings =
        kafka_txn::ConfigResource::Broker(*bed.direct.brokers().await.unwrap().keys().next().unwrap());
    let settings = bed.direct.describe_config(&settings).await.unwrap();
    let protocols = settings.get("group.coordinator.rebalance.protocols").and_then(|entry| entry.value());
    if protocols.is_some_and(|offered| !offered.contains("consumer")) {
        return println!("skipped: this broker has only classic groups");
    }
    check_the_life_of_a_group(&bed, GroupProtocol::Consumer).await;
}

#[tokio::test]
async fn all_offsets_are_read_once_they_are_stable_and_some_are_deleted() {
    let bed = Bed::start().await;
    let (group, client) = (unique("group"), bed.client().await);
    let (a, b) = (TopicPartition::new(bed.topic(2).await, 1), TopicPartition::new(bed.topic(1).await, 0));
    let offsets = |offset| GroupOffsets::without_member(&group).with(a.clone(), Position::new(offset));
    assert!(client.list_group_offsets(&group).await.unwrap().is_empty());
    client.commit_offsets(offsets(3).with_metadata(b.clone(), Position::new(7), "note")).await.unwrap();

    let mut producer = bed.direct.transactional_producer(&group, ProducerConfig::new()).await.unwrap();
    let transaction = producer.begin().await.unwrap();
    transaction.send_offsets(offsets(4)).await.unwrap();
    let asked = bed.faults.on(Api::OffsetFetch).watch();
    let (all, ()) = tokio::join!(client.list_group_offsets(&group), async {
        soon(asked.settled_times(2)).await;
        transaction.commit().await.unwrap();
    });
    let all = all.unwrap();
    assert_eq!((all.len(), all[&a].position().offset(), all[&b].position().offset()), (2, 4, 7));
    assert_eq!(all[&b].metadata(), "note");

    client.delete_offsets(&group, &[a.clone(), a.clone()]).await.unwrap();
    assert_eq!(client.list_group_offsets(&group).await.unwrap().into_keys().collect::<Vec<_>>(), [b]);
    assert_error(
        client.delete_offsets(&unique("missing"), &[a]).await,
        ErrorKind::Broker,
        "GROUP_ID_NOT_FOUND",
    );
    assert_error(client.list_group_offsets("").await, ErrorKind::Config, "group id");
}
