//! What is known about the cluster. Brokers learn of changes at different times, so newer knowledge is
//! never given up for older.

use std::sync::Arc;

use crate::address::Address;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::lean::VecMap;
use crate::types::{BrokerId, TopicId, TopicPartition, TransactionVersion};
use crate::wire::{ApiVersionsReply, Leader, MetadataReply, TopicMetadata};

/// The facts that hold for a whole cluster. A new producer or consumer starts from its client's.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClusterView {
    pub(crate) id: Option<String>,
    pub(crate) brokers: VecMap<BrokerId, Address>,
    /// With the epoch of the cluster's features.
    transaction_version: Option<(i64, TransactionVersion)>,
    /// Whether some broker lets a write through without asking the coordinator.
    pub(crate) has_unverified_writes: bool,
}

impl ClusterView {
    pub(crate) fn transaction_version(&self) -> TransactionVersion {
        self.transaction_version.map_or(TransactionVersion::V1, |(_, version)| version)
    }

    pub(super) fn learn_features(&mut self, broker: &ApiVersionsReply) {
        let epoch = |features: Option<(i64, _)>| features.map(|(epoch, _)| epoch);
        if epoch(broker.transaction_version) > epoch(self.transaction_version) {
            self.transaction_version = broker.transaction_version;
        }
        self.has_unverified_writes |= !broker.verifies_writes;
    }
}

#[derive(Debug, Default)]
pub(crate) struct TopicView {
    pub(crate) id: Option<TopicId>,
    /// Indexed by partition, and empty until the topic has been seen.
    pub(crate) leaders: Vec<Leader>,
    /// What the latest reply said against the topic.
    pub(crate) problem: Option<Error>,
}

/// Where a partition's requests go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) broker: BrokerId,
    pub(crate) leader_epoch: i32,
    pub(crate) topic_id: Option<TopicId>,
}

#[derive(Debug, Default)]
pub(crate) struct Topology {
    pub(crate) cluster: ClusterView,
    pub(super) topics: VecMap<Arc<str>, TopicView>,
    revision: u64,
}

impl Topology {
    /// Changes whenever anything here may have.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn topic(&self, name: &str) -> Option<&TopicView> {
        self.topics.get(name)
    }

    /// `Ok(None)` until there is an answer about the topic.
    pub(crate) fn route(&self, partition: &TopicPartition) -> Result<Option<Route>, Error> {
        let Some(topic) = self.topic(&partition.topic) else { return Ok(None) };
        match (topic.leaders.get(partition.partition as usize), &topic.problem) {
            (Some(&Leader { broker: Some(broker), epoch }), _)
                if self.cluster.brokers.contains_key(&broker) =>
            {
                Ok(Some(Route { broker, leader_epoch: epoch, topic_id: topic.id }))
            }
            (_, Some(problem)) => Err(problem.clone()),
            (Some(_), None) => Err(Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, partition)),
            (None, None) if topic.leaders.is_empty() => Ok(None),
            (None, None) => Err(no_such_partition(partition, topic.leaders.len())),
        }
    }

    /// A leader's refusal as an error. One broker's "unknown topic" only means that it is behind, as long
    /// as the metadata lists the topic.
    pub(crate) fn refusal(&self, code: ErrorCode, doing: &str, partition: &TopicPartition) -> Error {
        let error = Error::refused(code, format_args!("{doing} {partition}"));
        let listed = self.topic(&partition.topic).is_some_and(|topic| topic.problem.is_none());
        if listed { error.behind_if_unknown() } else { error }
    }

    /// Takes the new leader that a refusal names (KIP-951). Returns whether it is news.
    pub(crate) fn learn_leader(&mut self, partition: &TopicPartition, leader: Leader) -> bool {
        let topic = self.topics.get_mut(&partition.topic);
        let Some(known) = topic.and_then(|topic| topic.leaders.get_mut(partition.partition as usize)) else {
            return false;
        };
        let is_news = leader.epoch > known.epoch
            && leader.broker.is_some_and(|id| self.cluster.brokers.contains_key(&id));
        if is_news {
            *known = leader;
            self.revision += 1;
        }
        is_news
    }

    /// `reply` answers a request about `names`. Topics that nobody watches are not kept.
    pub(super) fn learn(&mut self, names: &[Arc<str>], reply: &MetadataReply) -> Result<(), Error> {
        match (&self.cluster.id, &reply.cluster_id) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                let why = format_args!("the brokers now belong to cluster `{theirs}`, not `{ours}`");
                return Err(Error::new(ErrorKind::ClusterChanged, why));
            }
            (None, theirs) => self.cluster.id.clone_from(theirs),
            _ => {}
        }
        self.cluster.brokers.clone_from(&reply.brokers);
        for (name, metadata) in names.iter().zip(&reply.topics) {
            if let Some(topic) = self.topics.get_mut(name) {
                topic.learn(name, metadata);
            }
        }
        self.revision += 1;
        Ok(())
    }
}

impl TopicView {
    fn learn(&mut self, name: &str, metadata: &TopicMetadata) {
        self.problem = topic_problem(name, metadata);
        if self.problem.is_some() {
            return;
        }
        // Leader epochs start again in a re-created topic, which without ids may be any topic.
        if metadata.id.is_none() || metadata.id != self.id {
            self.id = metadata.id;
            self.leaders.clear();
        }
        for (known, &leader) in self.leaders.iter_mut().zip(&metadata.leaders) {
            if leader.epoch >= known.epoch || leader.epoch < 0 {
                *known = leader;
            }
        }
        self.leaders.extend(metadata.leaders.iter().skip(self.leaders.len()));
    }
}

pub(crate) fn topic_problem(name: &str, metadata: &TopicMetadata) -> Option<Error> {
    match metadata.error {
        ErrorCode::NONE => None,
        code @ ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            Some(Error::refused(code, format_args!("topic `{name}` does not exist")))
        }
        code => Some(Error::refused(code, format_args!("looking up topic `{name}`"))),
    }
}

pub(crate) fn no_such_partition(TopicPartition { topic, partition }: &TopicPartition, count: usize) -> Error {
    let why = format_args!("topic `{topic}` has no partition {partition}: it has {count}, numbered from 0");
    Error::new(ErrorKind::UnknownTopic, why)
}
