//! A Kafka cluster inside the test's own process.
//!
//! It shares no protocol logic with the client, so that one misreading cannot hide on both sides.
//!
//! All brokers work on one [`state::State`] behind one lock, so replication is instant. Nothing runs in the
//! background: whatever is due (markers, timeouts) happens, in order and at its own time, when the state is
//! next looked at, and a parked request sleeps no longer than until the next such event.

mod agenda;
mod api;
mod batch;
mod brokers;
mod builder;
mod configs;
mod connection;
mod control;
mod coordinator;
mod error;
mod followers;
mod groups;
mod inspect;
mod log;
mod markers;
mod membership;
mod producers;
mod records;
mod shared;
mod state;
mod topic_config;
mod topics;
mod transport;
mod versions;

use std::fmt;
use std::sync::Arc;

pub use builder::ClusterBuilder;
pub use control::Resource;
pub use error::ClusterError;
pub use inspect::OpenTransaction;
pub use membership::GroupMember;
pub use transport::MemoryConnector;
pub use versions::KafkaRelease;

use crate::Address;
use shared::Shared;

/// Kafka brokers in this process that answer as Apache Kafka 4.4.0 does, quirks included.
///
/// Brokers are numbered from 0. Dropping the cluster closes its listeners and connections.
///
/// It differs from Kafka in these ways:
///
/// - Every broker holds every partition, replication and failover take no time, and only leaders serve
///   fetches.
/// - Logs stay in memory, without segments, compaction or retention.
/// - A transaction is aborted exactly at its timeout, not at the next periodic sweep.
/// - No fetch session is granted.
/// - A classic group's first rebalance is not delayed, and its sessions may be as short as a second.
/// - A KIP-848 group has a shorter [heartbeat interval](ClusterBuilder::consumer_heartbeat_interval) and
///   [session](ClusterBuilder::consumer_session_timeout). Its assignment is computed, and its patterns are
///   matched, within the heartbeat that calls for it, whereas Kafka may take several. `uniform` and `range`
///   name the same sticky, balanced assignor.
/// - The two group protocols do not mix, as under `group.consumer.migration.policy=disabled`.
/// - Groups have no size limit, and they and their offsets never expire.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), kafka_txn::testing::ClusterError> {
/// use kafka_txn::testing::Cluster;
///
/// let cluster = Cluster::builder().brokers(3).start().await?;
/// cluster.create_topic("orders", 2)?;
/// println!("point any Kafka client at {}", cluster.bootstrap());
///
/// let leader = cluster.leader("orders", 0)?;
/// cluster.stop_broker(leader)?;
/// assert_ne!(cluster.leader("orders", 0)?, leader);
/// # Ok(())
/// # }
/// ```
pub struct Cluster {
    shared: Arc<Shared>,
}

impl Cluster {
    /// Settings for a new cluster, which start out as Kafka's defaults except where they say otherwise.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// Starts one broker with the default settings on a loopback socket.
    pub async fn start() -> Result<Self, ClusterError> {
        Self::builder().start().await
    }

    /// Every broker's address, as `host:port,host:port`.
    pub fn bootstrap(&self) -> String {
        self.addresses().iter().map(Address::to_string).collect::<Vec<_>>().join(",")
    }

    /// Every broker's address, by broker id.
    pub fn addresses(&self) -> Vec<Address> {
        self.shared.view().brokers.addresses()
    }

    /// Reaches the brokers without sockets. It is the only way into a cluster that was started
    /// [in memory](ClusterBuilder::start_in_memory).
    pub fn connector(&self) -> MemoryConnector {
        MemoryConnector::new(&self.shared)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.shared.shut_down();
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("bootstrap", &self.bootstrap()).finish_non_exhaustive()
    }
}
