//! What a client does on its connections, for a program that keeps metrics or a health check.

use std::time::Duration;

use crate::error::Error;
use crate::types::TopicPartition;

/// Something that happened on a connection to one address. A client's [observer](crate::ClientBuilder::observer)
/// gets these for all its producers and consumers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Activity {
    /// A connection has finished its handshake and its login. An address may have several at once.
    #[non_exhaustive]
    Opened {},
    /// A connection that was [opened](Self::Opened) has ended, for whatever reason.
    #[non_exhaustive]
    Closed {},
    /// A connection could not be made, or broke while it was needed. Its requests are usually retried.
    #[non_exhaustive]
    Failed {
        /// Why.
        error: Error,
    },
    /// A request was written whole.
    #[non_exhaustive]
    Sent {
        /// Its kind, by its key in the protocol.
        api_key: i16,
        /// Its size before encryption.
        bytes: usize,
        /// How long it waited for the stream to take it.
        waited: Duration,
    },
    /// A reply was read.
    #[non_exhaustive]
    Answered {
        /// The kind of its request.
        api_key: i16,
        /// Its size after decryption.
        bytes: usize,
        /// The time since the request was written, which includes a fetch's wait for records.
        round_trip: Duration,
        /// For how long the broker throttles the connection.
        throttle: Duration,
    },
    /// A producer put a batch into a request.
    #[non_exhaustive]
    Batch {
        /// Where it goes.
        partition: TopicPartition,
        /// How many records it has.
        records: u32,
        /// Its size after compression.
        bytes: usize,
        /// The time since its first record was sent.
        waited: Duration,
        /// Whether the same bytes went out before.
        is_retry: bool,
    },
}
