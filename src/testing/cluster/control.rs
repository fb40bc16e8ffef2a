//! What a test can do to a running cluster.

use std::time::Duration;

use super::brokers::{Role, shard_of};
use super::coordinator::{LAST_EPOCH, Phase, Transaction};
use super::groups::offsets_partition;
use super::state::{Guarded, Refusal, State};
use super::topic_config::TopicConfig;
use super::topics::{Partition, TopicPartition};
use super::{Cluster, ClusterError};

/// Something that clients can be [denied](Cluster::deny), by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resource<'a> {
    /// Refused with TOPIC_AUTHORIZATION_FAILED (29).
    Topic(&'a str),
    /// Refused with GROUP_AUTHORIZATION_FAILED (30).
    Group(&'a str),
    /// Refused with TRANSACTIONAL_ID_AUTHORIZATION_FAILED (53).
    TransactionalId(&'a str),
}

impl<'a> Resource<'a> {
    fn parts(self) -> (Guarded, &'a str) {
        match self {
            Self::Topic(name) => (Guarded::Topic, name),
            Self::Group(name) => (Guarded::Group, name),
            Self::TransactionalId(name) => (Guarded::TransactionalId, name),
        }
    }
}

/// Topics and their logs.
impl Cluster {
    /// Creates a topic, with its leaders spread over the running brokers.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<(), ClusterError> {
        self.create_topic_with(name, partitions, &[])
    }

    /// Creates a topic with Kafka's topic settings.
    ///
    /// These take effect: `max.message.bytes`, `message.timestamp.type`, `message.timestamp.before.max.ms`,
    /// `message.timestamp.after.max.ms`, `min.insync.replicas` (against the running brokers) and
    /// `cleanup.policy` (`compact` demands keys). Kafka's other settings are accepted and ignored.
    pub fn create_topic_with(
        &self,
        name: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let mut config = TopicConfig::defaults(&state.settings);
            settings.iter().try_for_each(|(name, value)| config.set(name, value)).map_err(invalid)?;
            state.create_topic(name, partitions, config).map(drop).map_err(invalid)
        })
    }

    /// Deletes a topic, and every group's offsets for it.
    pub fn delete_topic(&self, name: &str) -> Result<(), ClusterError> {
        let deleted = self.shared.update(|state| state.delete_topic(name));
        deleted.map(drop).map_err(|_| ClusterError::UnknownTopic(name.to_owned()))
    }

    /// Gives a topic `count` more partitions.
    pub fn add_partitions(&self, topic: &str, count: u16) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let found =
                state.topics.get(topic).ok_or_else(|| ClusterError::UnknownTopic(topic.to_owned()))?;
            state.grow_topic(topic, found.partitions.len() as i32 + i32::from(count)).map_err(invalid)
        })
    }

    /// Moves the start of a log up to `offset`, as retention or DeleteRecords would.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let log = &mut state.named_partition(topic, partition)?.log;
            log.delete_before(offset).map(drop).map_err(|_| outside_log(offset, log.end_offset()))
        })
    }

    /// Loses the batch that holds `offset` and all after it, markers included, and starts a new leader epoch,
    /// as the unclean election of a lagging replica would.
    pub fn truncate(&self, topic: &str, partition: i32, offset: i64) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let now_ms = state.wall_clock_ms();
            let partition = state.named_partition(topic, partition)?;
            if !(0..=partition.log.end_offset()).contains(&offset) {
                return Err(outside_log(offset, partition.log.end_offset()));
            }
            partition.log.truncate(offset, now_ms);
            let end = partition.log.end_offset();
            partition.stopped_at.values_mut().for_each(|stopped_at| *stopped_at = end.min(*stopped_at));
            partition.elect(partition.leader);
            Ok(())
        })
    }

    /// Makes every partition forget the producers that have no transaction open in it, as if they had been
    /// idle for longer than the [expiry](super::ClusterBuilder::producer_id_expiry).
    pub fn forget_idle_producers(&self) {
        self.shared.update(|state| {
            for partition in state.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
                partition.log.producers.expire_all();
            }
        });
    }
}

/// Brokers and their roles.
impl Cluster {
    /// Cuts a broker's connections and hands what it leads or coordinates to the others, under new epochs.
    ///
    /// In memory it then refuses connections. On a socket it keeps its port and hangs up at once.
    pub fn stop_broker(&self, broker: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| state.stop_broker(broker))?;
        self.shared.cut_connections(broker);
        Ok(())
    }

    /// [Stops](Self::stop_broker) a broker and takes it out of every list of replicas, until it is started again.
    pub fn remove_broker(&self, broker: i32) -> Result<(), ClusterError> {
        self.stop_broker(broker)?;
        self.shared.update(|state| state.brokers.get_mut(broker).map(|it| it.is_replica = false))
    }

    /// Starts a stopped broker, which takes over only what has no leader.
    ///
    /// Of the batches from before its stop, it recognizes only each producer's last as a duplicate, whereas
    /// a broker that kept running recognizes five.
    pub fn start_broker(&self, broker: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| state.start_broker(broker))
    }

    /// [Stops](Self::stop_broker) a broker and [starts](Self::start_broker) it again at once.
    pub fn restart_broker(&self, broker: i32) -> Result<(), ClusterError> {
        self.stop_broker(broker)?;
        self.start_broker(broker)
    }

    /// Makes `broker` the leader of a partition, under a new leader epoch.
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.brokers.require_running(broker)?;
            state.named_partition(topic, partition).map(|partition| partition.elect(Some(broker)))
        })
    }

    /// Makes `broker` load a transactional id, and the others in its partition of Kafka's transaction log.
    /// It finishes pending markers, but no longer recognizes a retried epoch bump.
    pub fn move_transaction_coordinator(
        &self,
        transactional_id: &str,
        broker: i32,
    ) -> Result<(), ClusterError> {
        self.move_coordinator(Role::Transaction, transactional_id, broker)
    }

    /// Makes `broker` load a group, and the others in its partition of Kafka's offsets topic.
    ///
    /// Members stay, with fresh sessions. A classic group in the middle of a rebalance goes back to its last
    /// completed one, and the requests that were waiting get NOT_COORDINATOR.
    pub fn move_group_coordinator(&self, group: &str, broker: i32) -> Result<(), ClusterError> {
        self.move_coordinator(Role::Group, group, broker)
    }

    fn move_coordinator(&self, role: Role, id: &str, broker: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.brokers.require_running(broker)?;
            state.load_shard(role, shard_of(id), Some(broker));
            Ok(())
        })
    }

    /// Makes a broker report this throttle time in each reply except to ApiVersions, and then ignore the
    /// connection for as long (KIP-219). Zero turns it off.
    pub fn throttle(&self, broker: i32, time: Duration) -> Result<(), ClusterError> {
        self.shared.update(|state| state.brokers.get_mut(broker).map(|broker| broker.throttle = time))
    }

    /// Refuses every client all access to a resource, which need not exist.
    pub fn deny(&self, resource: Resource<'_>) {
        let (kind, name) = resource.parts();
        self.shared.update(|state| state.denied.entry(kind).or_default().insert(name.to_owned()));
    }

    /// Undoes [`deny`](Self::deny).
    pub fn allow(&self, resource: Resource<'_>) {
        let (kind, name) = resource.parts();
        self.shared.update(|state| state.denied.entry(kind).or_default().remove(name));
    }
}

/// Transactions.
impl Cluster {
    /// Changes the `transaction.version` feature. Clients learn of it from their next ApiVersions reply,
    /// which has a higher finalized-features epoch.
    pub fn set_transaction_version(&self, level: i16) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.settings.release.check_transaction_version(level)?;
            state.settings.transaction_version = level;
            state.features_epoch += 1;
            Ok(())
        })
    }

    /// Aborts an open transaction as its timeout would.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            if !matches!(state.named_transaction(transactional_id)?.phase, Phase::Ongoing { .. }) {
                return Err(ClusterError::NoOpenTransaction(transactional_id.to_owned()));
            }
            state.abort_and_fence(transactional_id);
            Ok(())
        })
    }

    /// Forgets a transactional id between transactions, as Kafka does after seven idle days.
    pub fn forget_transactional_id(&self, transactional_id: &str) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.idle_transaction(transactional_id)?;
            state.transactions.remove(transactional_id);
            Ok(())
        })
    }

    /// Raises the epoch of a transactional id between transactions, which fences its current producer. The
    /// next producer gets `epoch + 1`, so 32765 gives it the last epoch of its producer id.
    pub fn set_producer_epoch(&self, transactional_id: &str, epoch: i16) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let transaction = state.idle_transaction(transactional_id)?;
            let allowed = transaction.producer.epoch..=LAST_EPOCH;
            if !allowed.contains(&epoch) {
                return Err(ClusterError::Invalid(format!("epoch {epoch} is outside {allowed:?}")));
            }
            transaction.producer.epoch = epoch;
            transaction.previous_epoch = None;
            transaction.phase = Phase::Empty;
            Ok(())
        })
    }

    /// Keeps markers out of a partition. Transactions that touch it can be decided but do not complete.
    pub fn hold_markers(&self, topic: &str, partition: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.named_partition(topic, partition)?;
            state.marker_holds.insert(TopicPartition::new(topic, partition));
            Ok(())
        })
    }

    /// Writes the markers that [`hold_markers`](Self::hold_markers) kept back, and lets later ones through.
    pub fn release_markers(&self, topic: &str, partition: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.named_partition(topic, partition)?;
            state.marker_holds.remove(&TopicPartition::new(topic, partition));
            state.retry_stalled_markers();
            Ok(())
        })
    }

    /// Keeps markers from a group, so that offsets sent in a transaction stay pending after it is decided.
    pub fn hold_group_markers(&self, group: &str) {
        self.shared.update(|state| state.marker_holds.insert(offsets_partition(group)));
    }

    /// Undoes [`hold_group_markers`](Self::hold_group_markers).
    pub fn release_group_markers(&self, group: &str) {
        self.shared.update(|state| {
            state.marker_holds.remove(&offsets_partition(group));
            state.retry_stalled_markers();
        });
    }
}

impl State {
    pub(super) fn named_partition(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<&mut Partition, ClusterError> {
        if !self.topics.contains_key(topic) {
            return Err(ClusterError::UnknownTopic(topic.to_owned()));
        }
        self.partition_mut(topic, index).map_err(|_| ClusterError::UnknownPartition(topic.to_owned(), index))
    }

    fn named_transaction(&mut self, id: &str) -> Result<&mut Transaction, ClusterError> {
        self.transactions.get_mut(id).ok_or_else(|| ClusterError::UnknownTransactionalId(id.to_owned()))
    }

    fn idle_transaction(&mut self, id: &str) -> Result<&mut Transaction, ClusterError> {
        let transaction = self.named_transaction(id)?;
        if transaction.phase.is_unfinished() {
            return Err(ClusterError::UnfinishedTransaction(id.to_owned()));
        }
        Ok(transaction)
    }
}

fn invalid(refusal: Refusal) -> ClusterError {
    ClusterError::Invalid(refusal.message.unwrap_or_else(|| refusal.error.to_string()))
}

fn outside_log(offset: i64, end: i64) -> ClusterError {
    ClusterError::Invalid(format!("offset {offset} is outside the log, which ends at {end}"))
}
