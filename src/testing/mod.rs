//! Tools for testing code that uses Kafka, without a broker.

mod cluster;
pub mod faults;
pub mod history;

pub use cluster::{
    Cluster, ClusterBuilder, ClusterError, GroupMember, KafkaRelease, MemoryConnector, OpenTransaction,
    Resource,
};
pub use faults::{Api, Fault, Faults, Proxy};

use crate::error::{Error, ErrorKind};

/// An error for testing code that reacts to one.
///
/// ```
/// use kafka_txn::{DeliveryError, ErrorKind, testing};
///
/// let failure = DeliveryError::NotWritten(testing::error(ErrorKind::Network, "unplugged"));
/// assert!(failure.cause().is_retriable());
/// ```
pub fn error(kind: ErrorKind, message: &str) -> Error {
    Error::new(kind, message)
}
