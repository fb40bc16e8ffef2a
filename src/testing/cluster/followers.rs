//! Steering where consumers read from, while the cluster runs.

use super::{Cluster, ClusterError};

/// A replica that serves one partition's reads in place of its leader.
#[derive(Clone, Copy, Default)]
pub(super) struct Follower {
    pub broker: Option<i32>,
    pub log_start: Option<i64>,
    pub high_watermark: Option<i64>,
}

/// Racks and followers.
impl Cluster {
    /// Makes metadata name only `count` replicas for each of a topic's partitions, from its leader on. Every broker
    /// still holds them.
    pub fn show_replicas(&self, topic: &str, count: usize) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let found =
                state.topics.get_mut(topic).ok_or_else(|| ClusterError::UnknownTopic(topic.to_owned()))?;
            found.replicas_shown = Some(count);
            Ok(())
        })
    }

    /// Moves a broker to a rack, with the effects of [`racks`](super::ClusterBuilder::racks).
    pub fn set_rack(&self, broker: i32, rack: &str) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let count = state.brokers.all().count();
            let index = usize::try_from(broker).ok().filter(|&index| index < count);
            let index = index.ok_or(ClusterError::UnknownBroker(broker))?;
            state.settings.racks.resize(count, String::new());
            state.settings.racks[index] = rack.to_owned();
            Ok(())
        })
    }

    /// Makes a partition's leader send every consumer to `broker`, whatever their racks.
    pub fn set_follower(&self, topic: &str, partition: i32, broker: i32) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            state.brokers.require_running(broker)?;
            state.named_partition(topic, partition).map(|it| it.follower.broker = Some(broker))
        })
    }

    /// Gives a partition's followers only part of the log. `None` follows the leader's bound.
    pub fn set_follower_bounds(
        &self,
        topic: &str,
        partition: i32,
        log_start: Option<i64>,
        high_watermark: Option<i64>,
    ) -> Result<(), ClusterError> {
        self.shared.update(|state| {
            let follower = &mut state.named_partition(topic, partition)?.follower;
            (follower.log_start, follower.high_watermark) = (log_start, high_watermark);
            Ok(())
        })
    }
}
