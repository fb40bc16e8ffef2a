use kafka_txn::testing::Cluster;
use kafka_txn::{ConfigChanges, ConfigResource, ErrorKind, GroupConfig, NewPartitions, NewTopic};

use crate::start;

#[tokio::test(start_paused = true)]
async fn a_topic_is_found_or_not_without_waiting_and_created_only_on_demand() {
    let (cluster, _, client) = start(Cluster::builder().brokers(3)).await;
    let described = client.describe_cluster().await.unwrap();
    assert!(described.id().is_some() && described.brokers().values().eq(&cluster.addresses()));

    let began = tokio::time::Instant::now();
    assert_eq!(client.find_topic("t").await.unwrap().unwrap().partitions().len(), 2);
    for _ in 0..2 {
        assert_eq!(client.find_topic("new").await.unwrap(), None);
    }
    assert!(began.elapsed().as_secs() < 1);
    client.demand_topic("new").await.unwrap();
    assert!(client.find_topic("new").await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_is_checked_and_changes_nothing() {
    let (cluster, _, client) = start(Cluster::builder()).await;
    client.create_topic(NewTopic::new("new").dry_run(true)).await.unwrap();
    let exists = client.create_topic(NewTopic::new("t").dry_run(true)).await.unwrap_err();
    assert_eq!(exists.kind(), ErrorKind::TopicExists);
    client.increase_partitions(NewPartitions::new("t", 3).dry_run(true)).await.unwrap();
    client.increase_partitions(NewPartitions::new("t", 1).dry_run(true)).await.unwrap_err();
    assert_eq!(cluster.topics(), [("t".to_owned(), 2)]);

    let before = client.topic_config("t").await.unwrap();
    let changes = ConfigChanges::new().set("max.message.bytes", "1234").dry_run(true);
    client.alter_config(&ConfigResource::Topic("t".into()), changes).await.unwrap();
    assert_eq!(client.topic_config("t").await.unwrap(), before);
}

#[tokio::test(start_paused = true)]
async fn partitions_go_to_the_brokers_that_are_named() {
    let (cluster, _, client) = start(Cluster::builder().brokers(3)).await;
    client.create_topic(NewTopic::new("placed").replicas(vec![vec![2], vec![2]])).await.unwrap();
    assert_eq!([0, 1].map(|it| cluster.leader("placed", it).unwrap()), [2, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_classic_member_is_described_with_its_bytes() {
    let (cluster, _, client) = start(Cluster::builder()).await;
    cluster.create_topic("orders", 1).unwrap();
    let mut member = client.group_consumer("g", "orders", GroupConfig::new()).unwrap();
    member.recv().await.unwrap();
    let group = client.describe_group("g").await.unwrap().unwrap();
    assert_eq!(group.protocol_type(), "consumer");
    for bytes in [group.members()[0].encoded_subscription(), group.members()[0].encoded_assignment()] {
        assert!(bytes.windows(6).any(|it| it == b"orders"));
    }
}
