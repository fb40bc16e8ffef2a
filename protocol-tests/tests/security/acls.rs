//! The least ACLs of each feature, as `docs/security.md` lists them.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{CreateAclsRequest, DescribeAclsRequest};
use kafka_txn::{
    CheckpointConfig, CheckpointSink, Client, Error, ErrorKind, GroupConfig, GroupEvent, GroupOffsets,
    GroupProtocol, NewTopic, PipelineConfig, Position, ProducerConfig, Record, TopicPartition,
};
use protocol_tests::bed::{eventually, soon, unique};
use protocol_tests::kafka::Listener;

use crate::node::{Node, as_user, text};
use crate::support::{fails, read, topic};
use Operation::{Create, Describe, DescribeConfigs, Read, Write};
use Resource::{Cluster, Group, Topic, TransactionalId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    DescribeConfigs = 10,
    AlterConfigs = 11,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
}

pub(crate) struct Acl<'a>(pub(crate) Operation, pub(crate) Resource, pub(crate) &'a str);

impl Node {
    /// Gives a user its only ACLs, and waits until the broker has them. Names are prefixes, but for `*` and the cluster.
    pub(crate) async fn allow(&self, user: &str, acls: &[Acl<'_>]) {
        const ANY: i8 = 1;
        const LITERAL: i8 = 3;
        const PREFIXED: i8 = 4;
        const ALLOW: i8 = 3;
        let principal = text(&format!("User:{user}"));
        let creation = |&Acl(operation, resource, name): &Acl<'_>| {
            let on = AclCreation::default().with_resource_type(resource as i8).with_resource_name(text(name));
            let pattern = if name == "*" || resource == Cluster { LITERAL } else { PREFIXED };
            let by =
                on.with_resource_pattern_type(pattern).with_principal(principal.clone()).with_host(text("*"));
            by.with_operation(operation as i8).with_permission_type(ALLOW)
        };
        let request = CreateAclsRequest::default().with_creations(acls.iter().map(creation).collect());
        let created = self.call(2, &request).await;
        assert!(created.results.iter().all(|result| result.error_code == 0), "{created:?}");
        let filter =
            DescribeAclsRequest::default().with_resource_type_filter(ANY).with_pattern_type_filter(ANY);
        let filter = filter.with_resource_name_filter(None).with_host_filter(None).with_operation(ANY);
        let filter = filter.with_permission_type(ANY).with_principal_filter(Some(principal));
        eventually(async || {
            let found = self.call(2, &filter).await.resources;
            (found.iter().map(|resource| resource.acls.len()).sum::<usize>() == acls.len()).then_some(())
        })
        .await;
    }
}

/// `work` succeeds with the `needed` ACLs. It names the cause if one is missing, or allows only Describe.
///
/// Each run has a user, a topic of one record, a group and a transactional id of its own, all of one name.
pub(crate) async fn needs(
    needed: &[(Operation, Resource)],
    work: impl AsyncFn(&Client, &str) -> Result<(), Error>,
) {
    let node = Node::attach().await;
    let run = async |granted: Vec<(Operation, Resource)>| {
        let name = topic(&node.admin).await;
        let producer = node.admin.producer(ProducerConfig::new()).await.unwrap();
        producer.send(&name, Record::new("first")).await.unwrap().await.unwrap();
        let acls: Vec<_> =
            granted.iter().map(|&(operation, resource)| Acl(operation, resource, &name)).collect();
        node.allow(&name, &acls).await;
        let client = node.builder(Listener::SaslPlaintext).sasl(as_user(&name)).connect().await.unwrap();
        soon(work(&client, &name)).await
    };
    run(needed.to_vec()).await.unwrap();
    for &(operation, resource) in needed {
        let others = needed.iter().copied().filter(|&acl| acl != (operation, resource));
        let what = match resource {
            Topic => "topic",
            Group => "group",
            Cluster => "cluster",
            TransactionalId => "transactional id",
        };
        println!("without {operation:?} on the {what}");
        fails(run(others.clone().collect()).await, ErrorKind::Authorization, &["ACL", what]);
        if operation != Describe {
            let weakened = others.chain([(Describe, resource)]).collect();
            fails(run(weakened).await, ErrorKind::Authorization, &["ACL", what, &format!("{operation:?}")]);
        }
    }
}

async fn produce(client: &Client, topic: &str) -> Result<(), Error> {
    let producer = client.producer(ProducerConfig::new()).await?;
    producer.send(topic, Record::new("a")).await?.await.map(drop).map_err(|error| error.cause().clone())
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn producing() {
    needs(&[(Write, Topic)], produce).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn producing_to_a_forbidden_or_missing_topic() {
    let (node, user) = (Node::attach().await, unique("user"));
    let (forbidden, missing, creatable) = (topic(&node.admin).await, unique("missing"), unique("creatable"));
    let acls = [(Describe, &forbidden), (Write, &missing), (Write, &creatable), (Create, &creatable)];
    node.allow(&user, &acls.map(|(operation, name)| Acl(operation, Topic, name))).await;
    let client = node.builder(Listener::SaslPlaintext).sasl(as_user(&user)).connect().await.unwrap();
    fails(produce(&client, &forbidden).await, ErrorKind::Authorization, &[&forbidden, "Write"]);
    fails(produce(&client, &missing).await, ErrorKind::Authorization, &[&missing, "Create"]);
    produce(&client, &creatable).await.unwrap();
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn consuming() {
    needs(&[(Read, Topic)], async |client, name| read(client, name, 1).await.map(drop)).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn transactions() {
    needs(&[(Write, Topic), (Write, TransactionalId)], async |client, name| {
        let mut producer = client.transactional_producer(name, ProducerConfig::new()).await?;
        for _ in 0..2 {
            let transaction = producer.begin().await?;
            transaction.send(name, Record::new("a")).await?;
            transaction.commit().await.map_err(|error| error.cause().clone())?;
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn offsets_in_a_transaction() {
    needs(&[(Read, Topic), (Read, Group), (Write, TransactionalId)], async |client, name| {
        let mut producer = client.transactional_producer(name, ProducerConfig::new()).await?;
        let transaction = producer.begin().await?;
        transaction
            .send_offsets(
                GroupOffsets::without_member(name).with(TopicPartition::new(name, 0), Position::new(1)),
            )
            .await?;
        transaction.commit().await.map_err(|error| error.cause().clone())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn reading_committed_offsets() {
    needs(&[(Describe, Topic), (Describe, Group)], async |client, name| {
        client.committed_positions(name, &[TopicPartition::new(name, 0)]).await.map(drop)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn groups() {
    let has_both = !Node::attach().await.cluster.jars().version().starts_with("3.");
    for protocol in [GroupProtocol::Classic].into_iter().chain(has_both.then_some(GroupProtocol::Consumer)) {
        println!("{protocol:?}");
        needs(&[(Read, Topic), (Read, Group)], async |client, name| {
            let mut member = client.group_consumer(name, name, GroupConfig::new().protocol(protocol))?;
            while !matches!(member.recv().await?, GroupEvent::Records(_)) {}
            member.commit(member.offsets()).await?;
            member.close().await
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_pipeline() {
    let admin = Node::attach().await.admin;
    needs(&[(Read, Topic), (Write, Topic), (Read, Group), (Write, TransactionalId)], async |client, name| {
        let output = format!("{name}-output");
        admin.create_topic(NewTopic::new(&output).partitions(1)).await.unwrap();
        let pipeline = client.pipeline(name, name, PipelineConfig::new().stop_at_current_end(true)).unwrap();
        let copied = pipeline.run(async |record, effects| {
            effects.send(&output, record.to_record());
            Ok(())
        });
        let progress =
            copied.await.map_err(|error| error.cause().downcast_ref::<Error>().unwrap().clone())?;
        assert_eq!(progress.committed, 1);
        Ok(())
    })
    .await;
}

const STATE: &[(Operation, Resource)] =
    &[(Read, Topic), (Write, Topic), (DescribeConfigs, Topic), (Read, Group), (Write, TransactionalId)];

/// Counts the one record of the topic `name`, with no output, so only the changelog is written.
async fn count(client: &Client, name: &str) -> Result<(), Error> {
    let config = PipelineConfig::new().state(1 << 20).stop_at_current_end(true);
    let counted = client.pipeline(name, name, config).unwrap().run(async |_, effects| {
        effects.state().put("count", "1");
        Ok(())
    });
    let progress = counted.await.map_err(|error| error.cause().downcast_ref::<Error>().unwrap().clone())?;
    assert_eq!(progress.committed, 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_pipeline_that_creates_its_changelog() {
    needs(&[STATE, &[(Create, Topic)]].concat(), count).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_pipeline_whose_changelog_exists() {
    let admin = Node::attach().await.admin;
    needs(STATE, async |client, name| {
        let changelog = NewTopic::new(format!("{name}-{name}-changelog")).partitions(1);
        admin.create_topic(changelog.config("cleanup.policy", "compact")).await.unwrap();
        count(client, name).await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_checkpoint_sink() {
    needs(&[(Write, Topic), (Write, TransactionalId)], async |client, name| {
        let mut snapshots = Vec::new();
        for incarnation in 1..=2 {
            let config = CheckpointConfig::new(name, incarnation).workers(1);
            let recovered = CheckpointSink::recover(client, &config, &snapshots).await;
            let mut sink = recovered.map_err(|error| error.cause().clone())?.remove(0);
            sink.send(name, Record::new("a")).await?;
            snapshots = vec![sink.prepare(incarnation).await?];
        }
        Ok(())
    })
    .await;
}
