//! The least ACLs of administration, as `docs/security.md` lists them.

use kafka_txn::{
    ConfigChanges, ConfigResource, ErrorKind, GroupOffsets, NewPartitions, NewTopic, Position,
    ProducerConfig, TopicPartition,
};
use protocol_tests::bed::{Bed, unique};
use protocol_tests::hang::write_late;
use protocol_tests::kafka::Listener;

use crate::acls::Operation::{Alter, AlterConfigs, Create, Delete, Describe, DescribeConfigs, Read, Write};
use crate::acls::Resource::{Cluster, Group, Topic, TransactionalId};
use crate::acls::{Acl, needs};
use crate::node::{Node, as_user};
use crate::support::fails;

fn first(topic: &str) -> TopicPartition {
    TopicPartition::new(topic, 0)
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn topics() {
    needs(&[(Create, Topic)], async |client, name| {
        client.create_topic(NewTopic::new(format!("{name}-new"))).await
    })
    .await;
    needs(&[(Delete, Topic)], async |client, name| client.delete_topic(name).await).await;
    needs(&[(Delete, Topic)], async |client, name| client.delete_records(&first(name), 1).await.map(drop))
        .await;
    needs(&[(Alter, Topic)], async |client, name| {
        client.increase_partitions(NewPartitions::new(name, 2)).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn settings() {
    needs(&[(DescribeConfigs, Topic)], async |client, name| client.topic_config(name).await.map(drop)).await;
    needs(&[(AlterConfigs, Topic)], async |client, name| {
        let changes = ConfigChanges::new().set("retention.ms", "-1");
        client.alter_config(&ConfigResource::Topic(name.into()), changes).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn groups() {
    let admin = Node::attach().await.admin;
    let commit = async |name: &str| {
        admin
            .commit_offsets(GroupOffsets::without_member(name).with(first(name), Position::new(1)))
            .await
            .unwrap();
    };
    needs(&[(Describe, Group)], async |client, name| client.describe_group(name).await.map(drop)).await;
    needs(&[(Delete, Group)], async |client, name| {
        commit(name).await;
        client.delete_group(name).await
    })
    .await;
    needs(&[(Read, Topic), (Delete, Group)], async |client, name| {
        commit(name).await;
        client.delete_offsets(name, &[first(name)]).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn transactions() {
    needs(&[(Describe, TransactionalId)], async |client, name| {
        client.describe_transaction(name).await.map(drop)
    })
    .await;
    needs(&[(Read, Topic)], async |client, name| client.describe_producers(&[first(name)]).await.map(drop))
        .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_hanging_transaction() {
    let (node, bed, id) = (Node::attach().await, Bed::start().await, unique("hangs"));
    let topic = bed.topic_with(1, &[("retention.ms", "-1")]).await;
    let _producer = bed.direct.transactional_producer(&id, ProducerConfig::new()).await.unwrap();
    let identity = bed.direct.describe_transaction(&id).await.unwrap().unwrap().identity();
    write_late(&bed, &first(&topic), &id, identity, 1000).await;
    let acls = [
        Acl(Read, Topic, &topic),
        Acl(Describe, TransactionalId, "*"),
        Acl(Describe, Topic, "__transaction_state"),
        Acl(Write, TransactionalId, &id),
        Acl(Alter, Cluster, "kafka-cluster"),
    ];
    let with_first = async |count| {
        let user = unique("user");
        node.allow(&user, &acls[..count]).await;
        node.builder(Listener::SaslPlaintext).sasl(as_user(&user)).connect().await.unwrap()
    };
    let search = async |count| with_first(count).await.hanging_transactions(&[first(&topic)]).await;
    fails(search(1).await, ErrorKind::Authorization, &["cannot tell", "transactional id", "Describe"]);
    let [hanging] = search(3).await.unwrap().try_into().unwrap();
    let abort = async |count| with_first(count).await.abort_hanging_transaction(&hanging).await;
    fails(abort(3).await, ErrorKind::Authorization, &["transactional id", "Write"]);
    fails(abort(4).await, ErrorKind::Authorization, &["cluster", "Alter"]);
    abort(5).await.unwrap();
    assert_eq!(search(3).await.unwrap(), []);
}
