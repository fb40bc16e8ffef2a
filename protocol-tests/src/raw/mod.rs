//! Requests and batches made by hand, for `kafka-conformance` and the tests of brokers. The client has no part
//! in them, so a misreading of its own cannot hide here.

mod batch;
pub mod code;
pub mod requests;
mod stored;

pub use batch::Batch;
use kafka_protocol::messages::ApiVersionsResponse;
use kafka_protocol::protocol::StrBytes;
pub use stored::Stored;

/// A producer id and its epoch.
pub type Producer = (i64, i16);

/// A decision in EndTxn.
pub const COMMIT: bool = true;
/// A decision in EndTxn.
pub const ABORT: bool = false;

/// The isolation level `read_uncommitted`.
pub const UNCOMMITTED: i8 = 0;
/// The isolation level `read_committed`.
pub const COMMITTED: i8 = 1;

/// In place of a timestamp, asks ListOffsets for the end of the log.
pub const LATEST: i64 = -1;
/// In place of a timestamp, asks ListOffsets for the start of the log.
pub const EARLIEST: i64 = -2;

/// The transaction protocol, which the versions of the requests select.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// One epoch lasts for many transactions, and the producer adds partitions to each.
    V1,
    /// KIP-890: each transaction has an epoch of its own, and the brokers add partitions.
    V2,
}

impl Protocol {
    /// The newest version of a request that speaks this protocol.
    pub fn cap(self, newest_of_v1: i16) -> i16 {
        if self == Self::V1 { newest_of_v1 } else { i16::MAX }
    }
}

/// In whose name offsets are committed.
#[derive(Clone, Copy, Debug)]
pub struct Committer<'a> {
    /// The group's id.
    pub group: &'a str,
    /// The generation or member epoch; -1 from outside the group.
    pub generation: i32,
    /// The member id; empty from outside the group.
    pub member: &'a str,
    /// The id of a static member.
    pub instance: Option<&'a str>,
}

/// A string field of a request.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

/// The finalized level of `transaction.version`, where absent and 0 count as 1.
pub fn transaction_level(versions: &ApiVersionsResponse) -> i16 {
    let mut features = versions.finalized_features.iter();
    features.find(|it| &*it.name == "transaction.version").map_or(1, |it| it.max_version_level.max(1))
}
