//! Topics, their partitions and who leads them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::followers::Follower;
use super::log::Log;
use super::state::{Guarded, Refusal, State};
use super::topic_config::TopicConfig;

/// The most that Kafka's controller creates in one request.
pub(super) const MAX_PARTITIONS: i32 = 10_000;
pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";
const TRANSACTIONS_TOPIC: &str = "__transaction_state";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TopicPartition {
    pub topic: String,
    pub index: i32,
}

impl TopicPartition {
    pub(super) fn new(topic: &str, index: i32) -> Self {
        Self { topic: topic.to_owned(), index }
    }
}

pub(super) struct Topic {
    pub id: Uuid,
    pub config: TopicConfig,
    pub partitions: Vec<Partition>,
    /// How many brokers metadata names for each partition, if not all.
    pub replicas_shown: Option<usize>,
}

pub(super) struct Partition {
    pub leader: Option<i32>,
    pub follower: Follower,
    pub log: Log,
    /// Where the log ended when each broker last stopped.
    pub stopped_at: BTreeMap<i32, i64>,
}

impl Partition {
    pub(super) fn elect(&mut self, leader: Option<i32>) {
        self.leader = leader;
        self.log.start_leader_epoch();
    }

    /// The offset up to which the leader knows its producers only from the snapshot it loaded on restart.
    pub(super) fn snapshot_end(&self) -> i64 {
        self.leader.and_then(|leader| self.stopped_at.get(&leader).copied()).unwrap_or(0)
    }

    /// `believed_epoch` is the client's idea of the leader epoch, or -1 if it has none.
    fn require_leader(&self, broker: i32, believed_epoch: i32) -> Result<(), ResponseError> {
        match believed_epoch.cmp(&self.log.leader_epoch()) {
            Ordering::Less if believed_epoch != -1 => Err(ResponseError::FencedLeaderEpoch),
            Ordering::Greater => Err(ResponseError::UnknownLeaderEpoch),
            _ if self.leader == Some(broker) => Ok(()),
            _ => Err(ResponseError::NotLeaderOrFollower),
        }
    }
}

impl State {
    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<&Partition, ResponseError> {
        let found = || self.topics.get(topic)?.partitions.get(usize::try_from(index).ok()?);
        found().ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub(super) fn partition_mut(&mut self, topic: &str, index: i32) -> Result<&mut Partition, ResponseError> {
        let found = self.topics.get_mut(topic).zip(usize::try_from(index).ok());
        found
            .and_then(|(topic, index)| topic.partitions.get_mut(index))
            .ok_or(ResponseError::UnknownTopicOrPartition)
    }

    /// Permission is checked first, so a denied client cannot learn which topics exist.
    pub(super) fn permitted_partition(&self, topic: &str, index: i32) -> Result<&Partition, ResponseError> {
        self.authorize(Guarded::Topic, topic)?;
        self.partition(topic, index)
    }

    pub(super) fn led_partition(
        &self,
        broker: i32,
        topic: &str,
        index: i32,
        believed_epoch: i32,
    ) -> Result<&Partition, ResponseError> {
        let partition = self.permitted_partition(topic, index)?;
        partition.require_leader(broker, believed_epoch)?;
        Ok(partition)
    }

    pub(super) fn topic_name(&self, id: Uuid) -> Result<&str, ResponseError> {
        let found = self.topics.iter().find(|(_, topic)| topic.id == id);
        found.map(|(name, _)| name.as_str()).ok_or(ResponseError::UnknownTopicId)
    }

    pub(super) fn check_new_topic(&self, name: &str, partitions: i32) -> Result<(), Refusal> {
        check_name(name)?;
        if self.topics.contains_key(name) {
            return Err(Refusal::new(
                ResponseError::TopicAlreadyExists,
                format!("topic {name:?} already exists"),
            ));
        }
        // Metric names do not tell the two characters apart.
        let folded = name.replace('.', "_");
        if let Some(other) = self.topics.keys().find(|other| other.replace('.', "_") == folded) {
            let message = format!("topic {name:?} collides with topic {other:?}");
            return Err(Refusal::new(ResponseError::InvalidTopicException, message));
        }
        check_partition_count(partitions)
    }

    pub(super) fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        config: TopicConfig,
    ) -> Result<Uuid, Refusal> {
        self.check_new_topic(name, partitions)?;
        let id = self.new_topic_id();
        self.topics
            .insert(name.to_owned(), Topic { id, config, partitions: Vec::new(), replicas_shown: None });
        self.grow_topic(name, partitions)?;
        Ok(id)
    }

    pub(super) fn grow_topic(&mut self, name: &str, total: i32) -> Result<(), Refusal> {
        check_partition_count(total)?;
        let existing: usize = self.topics.values().map(|topic| topic.partitions.len()).sum();
        let topic = self.topics.get_mut(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let added = (total as usize).saturating_sub(topic.partitions.len());
        topic.partitions.extend((existing..existing + added).map(|turn| Partition {
            leader: self.brokers.pick(turn),
            log: Log::new(),
            stopped_at: BTreeMap::new(),
            follower: Follower::default(),
        }));
        Ok(())
    }

    pub(super) fn delete_topic(&mut self, name: &str) -> Result<Uuid, ResponseError> {
        let topic = self.topics.remove(name).ok_or(ResponseError::UnknownTopicOrPartition)?;
        self.groups.forget_topic(name);
        self.marker_holds.retain(|held| held.topic != name);
        self.retry_stalled_markers();
        Ok(topic.id)
    }
}

fn check_name(name: &str) -> Result<(), Refusal> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let fault = match name {
        "" => "it is empty",
        "." | ".." | OFFSETS_TOPIC | TRANSACTIONS_TOPIC => "it is reserved",
        _ if name.len() > 249 => "it is longer than 249 characters",
        _ if !name.bytes().all(legal) => "only ASCII letters, digits, '.', '_' and '-' are allowed",
        _ => return Ok(()),
    };
    let shown: String = name.chars().take(300).collect();
    Err(Refusal::new(ResponseError::InvalidTopicException, format!("invalid topic name {shown:?}: {fault}")))
}

fn check_partition_count(count: i32) -> Result<(), Refusal> {
    let error = match count {
        1..=MAX_PARTITIONS => return Ok(()),
        ..=0 => ResponseError::InvalidPartitions,
        _ => ResponseError::PolicyViolation,
    };
    Err(Refusal::new(error, format!("a topic has 1 to {MAX_PARTITIONS} partitions, not {count}")))
}
