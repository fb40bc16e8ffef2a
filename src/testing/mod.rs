//! Tools for testing code that uses Kafka, without a broker.

mod cluster;
pub mod faults;
pub mod history;

pub use cluster::{
    Cluster, ClusterBuilder, ClusterError, GroupMember, KafkaRelease, MemoryConnector, OpenTransaction,
    Resource,
};
pub use faults::{Api, Fault, Faults, Proxy};

/// Decodes a message from the front of `bytes` without letting it choose how much is allocated. It is for this
/// workspace's tools, and no part of the API.
#[doc(hidden)]
pub fn decode_guarded<M: kafka_protocol::protocol::Decodable>(
    bytes: &mut bytes::Bytes,
    version: i16,
    flexible: bool,
) -> Result<M, String> {
    crate::wire::guard::decode_with_records(bytes, version, flexible).map_err(|error| error.to_string())
}
