//! A group's offsets, inside and outside transactions.

use crate::support::code::*;
use crate::support::*;

async fn stable(group: &Group<'_>) -> i64 {
    eventually("a stable offset", async || group.offset(true).await.ok()).await
}

#[tokio::test]
async fn a_request_for_all_topics_omits_offsets_that_are_only_pending() {
    on_every_cluster(async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        let group = topic.group().await;
        group.write_in(&txn, 5).await;
        assert_eq!(group.fetch(true, true).await, Ok(vec![(UNSTABLE_OFFSET_COMMIT, -1)]));
        assert_eq!(group.fetch(false, true).await, Ok(vec![]));
        assert_eq!(group.commit(3).await, NONE);
        assert_eq!(group.fetch(false, true).await, Ok(vec![(UNSTABLE_OFFSET_COMMIT, -1)]));
    })
    .await;
}

#[tokio::test]
async fn the_later_write_wins_whichever_commits_later() {
    on_every_cluster(async |kafka| {
        let (topic, mut txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        let group = topic.group().await;
        group.write_in(&txn, 5).await;
        assert_eq!(group.commit(3).await, NONE);
        txn.finish(COMMIT).await;
        assert_eq!(stable(&group).await, 3);
    })
    .await;
}

#[tokio::test]
async fn a_generation_is_refused_by_a_group_without_members() {
    on_every_cluster(async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        let group = topic.group().await;
        let member = Group { generation: 3, ..group.clone() };
        assert_eq!(txn.add_offsets(&group).await, NONE);
        assert_eq!(member.commit(1).await, ILLEGAL_GENERATION);
        let unknown_group = if kafka.is_kafka_4() { ILLEGAL_GENERATION } else { UNKNOWN_MEMBER_ID };
        assert_eq!(member.commit_in(&txn, 1).await, unknown_group);
        assert_eq!(group.commit(1).await, NONE);
        assert_eq!(member.commit(1).await, UNKNOWN_MEMBER_ID);
        assert_eq!(member.commit_in(&txn, 1).await, UNKNOWN_MEMBER_ID);
    })
    .await;
}

#[tokio::test]
async fn an_offset_needs_an_existing_partition_and_short_metadata() {
    on_every_cluster(async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        let group = topic.group().await;
        let missing = Group { partition: 1, ..group.clone() };
        assert_eq!(missing.commit(1).await, UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(missing.commit_in(&txn, 1).await, UNKNOWN_TOPIC_OR_PARTITION);
        assert_eq!(missing.offset(true).await, Ok(-1));
        assert_eq!(
            Group { metadata: "m".repeat(4097), ..group.clone() }.commit(1).await,
            OFFSET_METADATA_TOO_LARGE
        );
        assert_eq!(Group { metadata: "m".repeat(4096), ..group }.commit(1).await, NONE);
    })
    .await;
}

#[tokio::test]
async fn deleting_a_topic_deletes_its_offsets() {
    on_every_cluster(async |kafka| {
        let topic = kafka.topic().await;
        let group = topic.group().await;
        assert_eq!(group.commit(1).await, NONE);
        assert_eq!(group.offset(true).await, Ok(1));
        assert_eq!(kafka.delete_topic(&topic.name).await, NONE);
        eventually("the offset to go", async || (group.offset(true).await == Ok(-1)).then_some(())).await;
    })
    .await;
}
