//! What administration reads from a cluster, and what it changes there.

mod cluster;
mod config;
#[cfg(feature = "groups")]
mod group;
mod topic;
mod transaction;

pub use cluster::ClusterDescription;
pub(crate) use config::Change;
pub use config::{ConfigChanges, ConfigEntry, ConfigResource, ConfigSource};
#[cfg(feature = "groups")]
pub use group::{GroupDescription, GroupListing, GroupState, MemberDescription};
pub use topic::{PartitionDescription, TopicDescription};
pub use transaction::{HangingTransaction, ProducerDescription, TransactionFilter, TransactionListing};
