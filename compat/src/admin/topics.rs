//! Topics and partitions to create.

use super::options::ensure;
use crate::error::{KafkaResult, RDKafkaErrorCode, without_nul};

/// As in librdkafka.
const MOST_PARTITIONS: i32 = 100_000;
const MOST_REPLICAS: i32 = 10_000;

/// A topic's name, with why it failed if it did.
pub type TopicResult = Result<String, (String, RDKafkaErrorCode)>;

/// For each partition, the ids of its brokers, with its preferred leader first.
pub type PartitionAssignment<'a> = &'a [&'a [i32]];

/// Which brokers hold a new topic.
#[derive(Debug)]
pub enum TopicReplication<'a> {
    /// So many for each partition, or -1 for the broker's default.
    Fixed(i32),
    /// Exactly these.
    Variable(PartitionAssignment<'a>),
}

/// A topic to create.
#[derive(Debug)]
pub struct NewTopic<'a> {
    /// Its name.
    pub name: &'a str,
    /// How many partitions it has, or -1 for the broker's default.
    pub num_partitions: i32,
    /// Which brokers hold them.
    pub replication: TopicReplication<'a>,
    /// Its settings, by name.
    pub config: Vec<(&'a str, &'a str)>,
}

impl<'a> NewTopic<'a> {
    /// A topic with the default settings.
    pub fn new(name: &'a str, num_partitions: i32, replication: TopicReplication<'a>) -> NewTopic<'a> {
        Self { name, num_partitions, replication, config: Vec::new() }
    }

    /// Adds a setting.
    pub fn set(mut self, key: &'a str, value: &'a str) -> NewTopic<'a> {
        self.config.push((key, value));
        self
    }

    pub(super) fn checked(&self, dry_run: bool) -> KafkaResult<kafka_txn::NewTopic> {
        let (mut topic, count) =
            (kafka_txn::NewTopic::new(without_nul(self.name)?).dry_run(dry_run), self.num_partitions);
        ensure(
            (-1..=MOST_PARTITIONS).contains(&count),
            format_args!("num_partitions must be -1 to {MOST_PARTITIONS}"),
        )?;
        match self.replication {
            TopicReplication::Fixed(copies) => {
                ensure(
                    (-1..=MOST_REPLICAS).contains(&copies),
                    format_args!("the replication must be -1 to {MOST_REPLICAS}"),
                )?;
                topic = if count == -1 { topic } else { topic.partitions(count) };
                topic = if copies == -1 { topic } else { topic.replication_factor(copies as i16) };
            }
            TopicReplication::Variable(brokers) => {
                let why = format_args!(
                    "the topic has {count} partitions, and brokers are named for {}",
                    brokers.len()
                );
                ensure(usize::try_from(count) == Ok(brokers.len()), why)?;
                topic = topic.replicas(owned(brokers));
            }
        }
        self.config
            .iter()
            .try_fold(topic, |topic, (name, value)| Ok(topic.config(without_nul(name)?, without_nul(value)?)))
    }
}

/// Partitions to add to a topic.
#[derive(Debug)]
pub struct NewPartitions<'a> {
    /// The topic's name.
    pub topic_name: &'a str,
    /// How many it will have in all.
    pub new_partition_count: usize,
    /// The brokers of the new ones, unless the cluster is to choose.
    pub assignment: Option<PartitionAssignment<'a>>,
}

impl<'a> NewPartitions<'a> {
    /// As many as give the topic this count.
    pub fn new(topic_name: &'a str, new_partition_count: usize) -> NewPartitions<'a> {
        Self { topic_name, new_partition_count, assignment: None }
    }

    /// Names the brokers of the new ones.
    pub fn assign(self, assignment: PartitionAssignment<'a>) -> NewPartitions<'a> {
        Self { assignment: Some(assignment), ..self }
    }

    pub(super) fn checked(&self, dry_run: bool) -> KafkaResult<kafka_txn::NewPartitions> {
        let (total, named) = (self.new_partition_count, self.assignment.map_or(0, <[_]>::len));
        let why = format_args!("new_partition_count must be 1 to {MOST_PARTITIONS}");
        ensure((1..=MOST_PARTITIONS as usize).contains(&total), why)?;
        ensure(
            named <= total,
            format_args!("the topic will have {total} partitions, and brokers are named for {named}"),
        )?;
        let partitions =
            kafka_txn::NewPartitions::new(without_nul(self.topic_name)?, total as i32).dry_run(dry_run);
        Ok(self
            .assignment
            .into_iter()
            .fold(partitions, |partitions, brokers| partitions.replicas(owned(brokers))))
    }
}

fn owned(brokers: PartitionAssignment<'_>) -> Vec<Vec<i32>> {
    brokers.iter().map(|it| it.to_vec()).collect()
}
