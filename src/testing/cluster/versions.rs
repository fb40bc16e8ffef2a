//! Which versions of which requests the brokers offer.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::ClusterError;
use super::builder::Settings;

/// A release of Apache Kafka that a [`Cluster`](super::Cluster) can imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KafkaRelease {
    /// Kafka 2.5: no topic ids, and most requests in their form without tagged fields.
    V2_5 = 205,
    /// Kafka 3.3: leaders do not verify transactional writes.
    V3_3 = 303,
    /// Kafka 3.9: the last release without transaction version 2.
    V3_9 = 309,
    /// Kafka 4.4, the default.
    V4_4 = 404,
}

impl KafkaRelease {
    /// Its place among the newest versions in [`APIS`].
    fn column(self) -> usize {
        match self {
            Self::V2_5 => 0,
            Self::V3_3 => 1,
            Self::V3_9 => 2,
            Self::V4_4 => 3,
        }
    }

    pub(super) fn max_transaction_version(self) -> i16 {
        if self >= Self::V4_4 { 2 } else { 1 }
    }

    pub(super) fn check_transaction_version(self, level: i16) -> Result<(), ClusterError> {
        if (1..=self.max_transaction_version()).contains(&level) {
            return Ok(());
        }
        Err(ClusterError::Invalid(format!("Kafka {self:?} has no transaction version {level}")))
    }
}

const ABSENT: i16 = -1;

/// The API, the oldest version served, and the newest in each [`KafkaRelease`]. Versions that only brokers
/// send, or that need what this cluster lacks, are left out.
const APIS: &[(ApiKey, i16, [i16; 4])] = &[
    (ApiKey::Produce, 3, [8, 9, 11, 13]),
    (ApiKey::Fetch, 4, [11, 13, 17, 17]),
    (ApiKey::ListOffsets, 1, [5, 7, 9, 10]),
    (ApiKey::Metadata, 0, [9, 12, 12, 13]),
    (ApiKey::OffsetCommit, 2, [8, 8, 9, 9]),
    (ApiKey::OffsetFetch, 1, [7, 8, 9, 9]),
    (ApiKey::FindCoordinator, 0, [3, 4, 6, 6]),
    (ApiKey::JoinGroup, 0, [7, 9, 9, 9]),
    (ApiKey::Heartbeat, 0, [4, 4, 4, 4]),
    (ApiKey::LeaveGroup, 0, [4, 5, 5, 5]),
    (ApiKey::SyncGroup, 0, [5, 5, 5, 5]),
    (ApiKey::ApiVersions, 0, [3, 3, 4, 4]),
    (ApiKey::CreateTopics, 2, [5, 7, 7, 7]),
    (ApiKey::DeleteTopics, 1, [4, 6, 6, 6]),
    (ApiKey::DeleteRecords, 0, [1, 2, 2, 2]),
    (ApiKey::InitProducerId, 0, [3, 4, 5, 5]),
    (ApiKey::OffsetForLeaderEpoch, 2, [3, 4, 4, 4]),
    (ApiKey::AddPartitionsToTxn, 0, [1, 3, 3, 3]),
    (ApiKey::AddOffsetsToTxn, 0, [1, 3, 4, 4]),
    (ApiKey::EndTxn, 0, [1, 3, 4, 5]),
    (ApiKey::TxnOffsetCommit, 0, [3, 3, 4, 5]),
    (ApiKey::DescribeConfigs, 1, [2, 4, 4, 4]),
    (ApiKey::IncrementalAlterConfigs, 0, [1, 1, 1, 1]),
    (ApiKey::CreatePartitions, 0, [2, 3, 3, 3]),
    (ApiKey::ListGroups, 0, [3, 4, 5, 5]),
    (ApiKey::DescribeGroups, 0, [5, 5, 5, 5]),
    (ApiKey::DeleteGroups, 0, [2, 2, 2, 2]),
    (ApiKey::OffsetDelete, 0, [0, 0, 0, 0]),
    (ApiKey::WriteTxnMarkers, 1, [ABSENT, 1, 1, 1]),
    (ApiKey::ConsumerGroupDescribe, 0, [ABSENT, ABSENT, ABSENT, 1]),
    (ApiKey::DescribeProducers, 0, [ABSENT, 0, 0, 0]),
    (ApiKey::DescribeTransactions, 0, [ABSENT, 0, 0, 0]),
    (ApiKey::ListTransactions, 0, [ABSENT, 0, 1, 1]),
    (ApiKey::ConsumerGroupHeartbeat, 0, [ABSENT, ABSENT, ABSENT, 1]),
];

pub(super) fn is_served(api_key: i16) -> bool {
    APIS.iter().any(|(key, ..)| *key as i16 == api_key)
}

impl Settings {
    pub(super) fn served_versions(&self) -> impl Iterator<Item = (ApiKey, RangeInclusive<i16>)> {
        let ranges = APIS.iter().map(|&(key, oldest, newest)| {
            let cap = self.version_caps.get(&(key as i16)).copied().unwrap_or(i16::MAX);
            (key, oldest..=newest[self.release.column()].min(cap))
        });
        ranges.filter(|(_, versions)| !versions.is_empty())
    }

    pub(super) fn versions_of(&self, api: ApiKey) -> Option<RangeInclusive<i16>> {
        self.served_versions().find(|(key, _)| *key == api).map(|(_, versions)| versions)
    }
}
