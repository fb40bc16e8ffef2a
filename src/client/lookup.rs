//! Questions about topics, logs and groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::Client;
use crate::error::{Error, ErrorCode};
use crate::protocol::routing::{Lane, Route, Target, no_such_partition, topic_problem};
use crate::status::TransactionDescription;
use crate::types::{
    BrokerId, CommittedOffset, Isolation, Position, TopicPartition, Watermarks, validate_id, validate_topic,
};
use crate::wire::{
    CoordinatorKey, DescribeTransaction, ListOffsets, Metadata, MetadataReply, OffsetFetch, OffsetQuery,
    Question,
};

type Routes = BTreeMap<TopicPartition, Route>;

impl Client {
    /// The partitions of an existing topic, in order.
    pub async fn partitions(&self, topic: &str) -> Result<Vec<TopicPartition>, Error> {
        validate_topic(topic)?;
        let name: Arc<str> = topic.into();
        self.retrying("no metadata came", || async {
            let metadata = self.metadata(vec![name.clone()]).await?.topics.remove(0);
            topic_problem(topic, &metadata).map_or(Ok(()), Err)?;
            Ok((0..metadata.leaders.len() as i32)
                .map(|partition| TopicPartition::sharing(&name, partition))
                .collect())
        })
        .await
    }

    /// The start, the last stable offset and the high watermark of each partition.
    pub async fn watermarks(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Watermarks>, Error> {
        self.retrying("the leaders gave no offsets", || async {
            let routes = self.routes(partitions).await?;
            // All three only rise, so asking in this order keeps them in order.
            let starts = self.bounds(&routes, Isolation::ReadUncommitted, OffsetQuery::Earliest).await?;
            let stable = self.bounds(&routes, Isolation::ReadCommitted, OffsetQuery::Latest).await?;
            let high = self.bounds(&routes, Isolation::ReadUncommitted, OffsetQuery::Latest).await?;
            let all = starts.into_iter().zip(stable.into_values()).zip(high.into_values());
            Ok(all
                .map(|(((partition, log_start), last_stable), high)| {
                    (partition, Watermarks { log_start, last_stable, high })
                })
                .collect())
        })
        .await
    }

    /// For each partition, the offset of the first record whose timestamp, in milliseconds since the Unix
    /// epoch, is at least `timestamp`. A partition that has none within reach of `isolation` is left out.
    pub async fn offsets_for_timestamp(
        &self,
        partitions: &[TopicPartition],
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        self.retrying("the leaders gave no offsets", || async {
            self.list_offsets(&self.routes(partitions).await?, isolation, OffsetQuery::Time(timestamp.max(0)))
                .await
        })
        .await
    }

    /// The positions that `group` has committed. A partition that has none is left out.
    ///
    /// While an open transaction holds an offset for one of the partitions, this waits for its outcome,
    /// so the answer is never about to be overtaken by a predecessor's commit.
    pub async fn committed_positions(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Position>, Error> {
        let offsets = self.committed_offsets(group, partitions).await?;
        Ok(offsets.into_iter().map(|(partition, committed)| (partition, committed.position)).collect())
    }

    /// As [`committed_positions`](Self::committed_positions), with the metadata of each.
    pub async fn committed_offsets(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>, Error> {
        validate_id("group id", group)?;
        partitions.iter().try_for_each(TopicPartition::validate)?;
        let (group, partitions): (Arc<str>, BTreeSet<_>) = (group.into(), partitions.iter().collect());
        let refused = |code| Error::refused(code, format_args!("reading the offsets of group `{group}`"));
        self.retrying("the group gave no stable offsets", || async {
            let request = OffsetFetch {
                group: group.clone(),
                partitions: partitions.iter().copied().cloned().collect(),
            };
            let answers = self
                .call(Target::Coordinator(CoordinatorKey::Group(group.clone())), request)
                .await?
                .map_err(refused)?;
            let mut offsets = BTreeMap::new();
            for (&partition, answer) in partitions.iter().zip(answers) {
                offsets.extend(answer.map_err(refused)?.map(|committed| (partition.clone(), committed)));
            }
            Ok(offsets)
        })
        .await
    }

    /// For each partition, how many offsets lie between what `group` has committed and the last stable
    /// offset. Without a committed offset, the whole log counts.
    pub async fn group_lag(
        &self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, u64>, Error> {
        let committed = self.committed_positions(group, partitions).await?;
        let lags = self.watermarks(partitions).await?.into_iter().map(|(partition, log)| {
            let from = committed.get(&partition).map_or(log.log_start, |position| position.offset);
            (partition, log.last_stable.saturating_sub(from).max(0) as u64)
        });
        Ok(lags.collect())
    }

    /// What the coordinator knows of a transactional id, or `None` if it was never used or has expired.
    pub async fn describe_transaction(
        &self,
        transactional_id: &str,
    ) -> Result<Option<TransactionDescription>, Error> {
        validate_id("transactional id", transactional_id)?;
        let id: Arc<str> = transactional_id.into();
        self.retrying("the coordinator described no transaction", || async {
            let coordinator = Target::Coordinator(CoordinatorKey::Transaction(id.clone()));
            match self.call(coordinator, DescribeTransaction { id: id.clone() }).await? {
                Ok(description) => Ok(Some(description)),
                Err(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND) => Ok(None),
                Err(code) => Err(Error::refused(code, format_args!("describing transactional id `{id}`"))),
            }
        })
        .await
    }

    /// Where a reader with `isolation` would stop now.
    pub(crate) async fn ends(
        &self,
        partitions: &[TopicPartition],
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        self.retrying("the leaders gave no offsets", || async {
            self.bounds(&self.routes(partitions).await?, isolation, OffsetQuery::Latest).await
        })
        .await
    }

    /// The cluster's id and its brokers, with retries.
    pub(super) async fn cluster_metadata(&self) -> Result<MetadataReply, Error> {
        self.retrying("no metadata came", || self.metadata(Vec::new())).await
    }

    pub(super) async fn metadata(&self, topics: Vec<Arc<str>>) -> Result<MetadataReply, Error> {
        self.call(Target::Any, Metadata { topics, create_topics: false }).await
    }

    pub(super) async fn routes(&self, partitions: &[TopicPartition]) -> Result<Routes, Error> {
        partitions.iter().try_for_each(TopicPartition::validate)?;
        let names: BTreeSet<_> = partitions.iter().map(|partition| partition.topic.clone()).collect();
        let metadata = self.metadata(names.iter().cloned().collect()).await?;
        let topics: BTreeMap<_, _> = names.into_iter().zip(metadata.topics).collect();
        let route = |partition: &TopicPartition| {
            let topic = &topics[&partition.topic];
            topic_problem(&partition.topic, topic).map_or(Ok(()), Err)?;
            let leader = topic
                .leaders
                .get(partition.partition as usize)
                .ok_or_else(|| no_such_partition(partition, topic.leaders.len()))?;
            let broker =
                leader.broker.ok_or_else(|| Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, partition))?;
            Ok((partition.clone(), Route { broker, leader_epoch: leader.epoch, topic_id: topic.id }))
        };
        partitions.iter().map(route).collect()
    }

    /// An offset that every partition has.
    async fn bounds(
        &self,
        routes: &Routes,
        isolation: Isolation,
        query: OffsetQuery,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        let offsets = self.list_offsets(routes, isolation, query).await?;
        match routes.keys().find(|partition| !offsets.contains_key(partition)) {
            Some(partition) => Err(Error::refused(ErrorCode::OFFSET_NOT_AVAILABLE, partition)),
            None => Ok(offsets),
        }
    }

    async fn list_offsets(
        &self,
        routes: &Routes,
        isolation: Isolation,
        about: OffsetQuery,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        let mut by_leader = BTreeMap::<BrokerId, Vec<_>>::new();
        for (partition, route) in routes {
            by_leader.entry(route.broker).or_default().push((partition, route.leader_epoch));
        }
        let ask = |(broker, partitions): (BrokerId, Vec<(&TopicPartition, i32)>)| {
            let questions = partitions.iter().map(|&(partition, leader_epoch)| Question {
                partition: partition.clone(),
                leader_epoch,
                about,
            });
            self.call(
                Target::Broker(broker, Lane::Control),
                ListOffsets { isolation, partitions: questions.collect() },
            )
        };
        let calls: Vec<_> = by_leader.clone().into_iter().map(ask).collect();
        let answers = try_join_all(calls).await?;
        let mut offsets = BTreeMap::new();
        for ((partition, _), answer) in by_leader.into_values().flatten().zip(answers.into_iter().flatten()) {
            let found = answer.map_err(|code| leader_refusal(code, partition))?;
            offsets.extend(found.map(|position| (partition.clone(), position.offset)));
        }
        Ok(offsets)
    }
}

/// The metadata has just listed the partition.
pub(super) fn leader_refusal(code: ErrorCode, partition: &TopicPartition) -> Error {
    Error::refused(code, format_args!("asking the leader of {partition}")).behind_if_unknown()
}
