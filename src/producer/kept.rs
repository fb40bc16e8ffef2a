use std::fmt;

use crate::record::{Headers, Record};

/// A record that was sent, as [`Delivery::record`](super::Delivery::record) hands it back.
#[derive(Clone, Copy)]
pub struct KeptRecord<'a> {
    record: Record<'a>,
    timestamp: i64,
}

impl<'a> KeptRecord<'a> {
    #[inline]
    pub(super) fn new(record: Record<'a>, timestamp: i64) -> Self {
        Self { record, timestamp }
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.record.key
    }

    /// The value, unless it is null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.record.value
    }

    /// The headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.record.headers
    }

    /// The time that it was sent with, in milliseconds since the Unix epoch.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The same key, value, headers and timestamp, to send again or elsewhere.
    #[inline]
    pub fn to_record(&self) -> Record<'a> {
        self.record.timestamp(self.timestamp)
    }
}

impl fmt::Debug for KeptRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeptRecord").field("timestamp", &self.timestamp).finish_non_exhaustive()
    }
}
