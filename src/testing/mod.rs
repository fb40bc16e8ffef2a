//! Tools for testing code that uses Kafka, without a broker.

mod cluster;
pub mod faults;
pub mod history;

pub use cluster::{
    Cluster, ClusterBuilder, ClusterError, GroupMember, KafkaRelease, MemoryConnector, OpenTransaction,
    Resource,
};
pub use faults::{Api, Fault, Faults, Proxy};
