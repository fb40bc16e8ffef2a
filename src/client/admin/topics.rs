//! Topics, their partitions and their records.

use crate::client::Client;
use crate::description::TopicDescription;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::routing::{Lane, Target, topic_problem};
use crate::types::{Isolation, TopicPartition, validate_topic};
use crate::wire::{CreatePartitions, CreateTopic, DeleteRecords, DeleteTopic, DescribeTopics, Metadata};

/// A topic to create. Whatever is not set is the broker's default.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    replicas: Vec<Vec<i32>>,
    configs: Vec<(String, String)>,
    dry_run: bool,
}

impl NewTopic {
    /// A topic with the broker's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        let (replicas, configs) = Default::default();
        Self {
            name: name.into(),
            partitions: None,
            replication_factor: None,
            replicas,
            configs,
            dry_run: false,
        }
    }

    /// The number of partitions.
    pub fn partitions(self, partitions: i32) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    /// The number of brokers that hold each partition.
    pub fn replication_factor(self, copies: i16) -> Self {
        Self { replication_factor: Some(copies), ..self }
    }

    /// A topic setting under the broker's name for it, such as `cleanup.policy`.
    pub fn config(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.push((name.into(), value.into()));
        self
    }

    /// The brokers of each partition, its preferred leader first. This takes the place of
    /// [`partitions`](Self::partitions) and [`replication_factor`](Self::replication_factor).
    pub fn replicas(self, brokers: Vec<Vec<i32>>) -> Self {
        Self { replicas: brokers, ..self }
    }

    /// Whether the broker only checks that the topic could be created. Default: no.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// Partitions to add to a topic.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewPartitions {
    topic: String,
    total: i32,
    replicas: Option<Vec<Vec<i32>>>,
    dry_run: bool,
}

impl NewPartitions {
    /// As many as give `topic` a `total`, on brokers of the cluster's choice.
    pub fn new(topic: impl Into<String>, total: i32) -> Self {
        Self { topic: topic.into(), total, replicas: None, dry_run: false }
    }

    /// The brokers of each new partition, its preferred leader first.
    pub fn replicas(self, brokers: Vec<Vec<i32>>) -> Self {
        Self { replicas: Some(brokers), ..self }
    }

    /// Whether the broker only checks that they could be added. Default: no.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

impl Client {
    /// Every topic that this client may describe, Kafka's own included, in order of name.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>, Error> {
        let listed =
            self.retrying("no metadata came", || self.call(Target::Any, DescribeTopics(None))).await?;
        let mut topics: Vec<_> = listed.into_iter().map(|(_, topic)| topic).collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// The id of an existing topic, and the brokers that hold each of its partitions.
    pub async fn describe_topic(&self, topic: &str) -> Result<TopicDescription, Error> {
        validate_topic(topic)?;
        self.retrying("no metadata came", || self.ask_about(topic)).await
    }

    /// As [`describe_topic`](Self::describe_topic), but `None` at once if the broker that is asked does not
    /// know the topic. For a moment, that may be so of a new one.
    pub async fn find_topic(&self, topic: &str) -> Result<Option<TopicDescription>, Error> {
        validate_topic(topic)?;
        self.retrying("no metadata came", || async {
            match self.ask_about(topic).await {
                Err(error) if error.kind() == ErrorKind::UnknownTopic => Ok(None),
                found => found.map(Some),
            }
        })
        .await
    }

    /// Asks for a topic as a producer's first write does. If it is missing and the broker creates topics on
    /// demand, it appears a moment later.
    pub async fn demand_topic(&self, topic: &str) -> Result<(), Error> {
        validate_topic(topic)?;
        let request = || Metadata { topics: vec![topic.into()], create_topics: true };
        self.retrying("no metadata came", || self.call(Target::Any, request())).await.map(drop)
    }

    async fn ask_about(&self, topic: &str) -> Result<TopicDescription, Error> {
        let listed = self.call(Target::Any, DescribeTopics(Some(topic.into()))).await?;
        let unlisted = || Error::refused(ErrorCode::LEADER_NOT_AVAILABLE, format_args!("topic `{topic}`"));
        let (metadata, found) = listed.into_iter().find(|(_, it)| it.name == topic).ok_or_else(unlisted)?;
        topic_problem(topic, &metadata).map_or(Ok(found), Err)
    }

    /// Creates a topic, and waits until all its partitions have a leader that serves them. A client that may
    /// not describe the topic cannot wait.
    ///
    /// If the topic exists, the error's kind is [`TopicExists`](ErrorKind::TopicExists).
    pub async fn create_topic(&self, topic: NewTopic) -> Result<(), Error> {
        validate_topic(&topic.name)?;
        // On the wire, -1 asks for the broker's default.
        let copies = topic.replication_factor.map(i32::from);
        for (what, count, code) in [
            ("number of partitions", topic.partitions, ErrorCode::INVALID_PARTITIONS),
            ("replication factor", copies, ErrorCode::INVALID_REPLICATION_FACTOR),
        ] {
            if let Some(count @ ..1) = count {
                return Err(Error::invalid(
                    code,
                    format_args!("the {what} is {count}, but must be at least 1"),
                ));
            }
        }
        let request = CreateTopic {
            name: topic.name.as_str().into(),
            partitions: topic.partitions.unwrap_or(-1),
            replication_factor: topic.replication_factor.unwrap_or(-1),
            replicas: topic.replicas,
            configs: topic.configs,
            dry_run: topic.dry_run,
            timeout: self.0.environment.settings.request_timeout(),
        };
        let id = self
            .administer(
                None,
                request,
                &format!("creating topic `{}`", topic.name),
                if topic.dry_run { ErrorCode::NONE } else { ErrorCode::TOPIC_ALREADY_EXISTS },
            )
            .await?;
        if topic.dry_run {
            return Ok(());
        }
        // The topic exists, so a broker that does not know it is only behind.
        let served = || async {
            let known = self.metadata(vec![topic.name.as_str().into()]).await?.topics.remove(0);
            if known.id.zip(id).is_some_and(|(known, created)| known != created) {
                return Err(Error::new(ErrorKind::Unavailable, "the broker has another topic of that name"));
            }
            let partitions = self.partitions(&topic.name).await.map_err(Error::behind_if_unknown)?;
            self.ends(&partitions, Isolation::ReadUncommitted).await.map_err(Error::behind_if_unknown)
        };
        match self.retrying(&format!("the new topic `{}` was not served", topic.name), served).await {
            // Create does not include Describe.
            Err(error) if error.kind() == ErrorKind::Authorization => Ok(()),
            served => served.map(drop),
        }
    }

    /// Deletes a topic with all its records.
    ///
    /// If there is none, the error's kind is [`UnknownTopic`](ErrorKind::UnknownTopic).
    pub async fn delete_topic(&self, name: &str) -> Result<(), Error> {
        validate_topic(name)?;
        let request =
            DeleteTopic { name: name.into(), timeout: self.0.environment.settings.request_timeout() };
        self.administer(
            None,
            request,
            &format!("deleting topic `{name}`"),
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        )
        .await
    }

    /// Adds partitions until the topic has its new total, and waits until each has a leader that serves it.
    ///
    /// From then on a key may go to another partition than before, so its records are no longer in one order.
    pub async fn increase_partitions(&self, partitions: NewPartitions) -> Result<(), Error> {
        let NewPartitions { ref topic, total, replicas, dry_run } = partitions;
        validate_topic(topic)?;
        let doing = format!("increasing the partitions of topic `{topic}` to {total}");
        let timeout = self.0.environment.settings.request_timeout();
        let request = CreatePartitions { name: topic.as_str().into(), total, replicas, dry_run, timeout };
        let done = if dry_run { ErrorCode::NONE } else { ErrorCode::INVALID_PARTITIONS };
        self.administer(None, request, &doing, done).await?;
        if dry_run {
            return Ok(());
        }
        let grown = || async {
            let partitions = self.partitions(topic).await?;
            if partitions.len() < total.try_into().unwrap_or(0) {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "a broker does not know the new partitions yet",
                ));
            }
            self.ends(&partitions, Isolation::ReadUncommitted).await.map(drop)
        };
        self.retrying(&format!("{doing} did not finish"), grown).await
    }

    /// Deletes the records before `offset` for good, and returns the offset at which the log starts now.
    ///
    /// An offset past the high watermark is [out of range](ErrorKind::OffsetOutOfRange). A topic whose
    /// `cleanup.policy` lacks `delete` is refused.
    pub async fn delete_records(&self, partition: &TopicPartition, offset: i64) -> Result<i64, Error> {
        // On the wire, -1 asks to delete everything.
        if offset < 0 {
            return Err(Error::config(format_args!("the offset {offset} is negative")));
        }
        let doing = format!("deleting the records before offset {offset} of {partition}");
        let timeout = self.0.environment.settings.request_timeout();
        self.retrying(&format!("{doing} did not finish"), || async {
            let leader = self.routes(std::slice::from_ref(partition)).await?[partition].broker;
            let request = DeleteRecords { partition: partition.clone(), before: offset, timeout };
            let reply = self.call(Target::Broker(leader, Lane::Held), request).await?;
            reply.accepted(&doing).map_err(Error::behind_if_unknown)
        })
        .await
    }
}
