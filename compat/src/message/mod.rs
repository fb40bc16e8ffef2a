//! Records as they are read, and as they come back in delivery reports.

mod borrowed;
mod bytes;
mod headers;
mod owned;

use std::time::SystemTime;

pub use borrowed::BorrowedMessage;
pub(crate) use borrowed::{Contents, Sent};
pub use bytes::{FromBytes, ToBytes};
pub use headers::{BorrowedHeaders, Header, Headers, HeadersIter, OwnedHeaders};
pub use owned::OwnedMessage;

use crate::error::KafkaError;
use crate::util::millis_to_epoch;

/// What became of a record that was sent. Either way it comes with the record.
pub type DeliveryResult<'a> = Result<BorrowedMessage<'a>, (KafkaError, BorrowedMessage<'a>)>;

/// A record's time, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timestamp {
    /// It has none.
    NotAvailable,
    /// Its producer set it.
    CreateTime(i64),
    /// The broker set it.
    LogAppendTime(i64),
}

impl Timestamp {
    /// The milliseconds, unless there is no time. On the wire, -1 says so.
    pub fn to_millis(self) -> Option<i64> {
        match self {
            Self::CreateTime(millis) | Self::LogAppendTime(millis) if millis != -1 => Some(millis),
            _ => None,
        }
    }

    /// The present, as a producer's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub(crate) fn new(kind: kafka_txn::TimestampType, millis: i64) -> Self {
        match kind {
            _ if millis == -1 => Self::NotAvailable,
            kafka_txn::TimestampType::CreateTime => Self::CreateTime(millis),
            kafka_txn::TimestampType::LogAppendTime => Self::LogAppendTime(millis),
        }
    }
}

impl From<i64> for Timestamp {
    fn from(millis: i64) -> Self {
        Self::CreateTime(millis)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        millis_to_epoch(time).into()
    }
}

/// The fields of a record.
pub trait Message {
    /// The type of its headers.
    type Headers: Headers;

    /// The key, unless it is null.
    fn key(&self) -> Option<&[u8]>;

    /// The value, unless it is null.
    fn payload(&self) -> Option<&[u8]>;

    /// The value, to be changed. No other message sees the change, so unlike rust-rdkafka's this is safe.
    fn payload_mut(&mut self) -> Option<&mut [u8]>;

    /// The topic's name.
    fn topic(&self) -> &str;

    /// The partition's number.
    fn partition(&self) -> i32;

    /// The offset in the partition.
    fn offset(&self) -> i64;

    /// The time.
    fn timestamp(&self) -> Timestamp;

    /// The value, viewed as a `P`.
    fn payload_view<P: ?Sized + FromBytes>(&self) -> Option<Result<&P, P::Error>> {
        Some(P::from_bytes(self.payload()?))
    }

    /// The key, viewed as a `K`.
    fn key_view<K: ?Sized + FromBytes>(&self) -> Option<Result<&K, K::Error>> {
        Some(K::from_bytes(self.key()?))
    }

    /// The headers, if there are any.
    fn headers(&self) -> Option<&Self::Headers>;
}
