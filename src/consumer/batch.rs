//! Records as a consumer hands them out: views into one decoded batch.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, slice};

use crate::batch::{Codecs, Entry, RawBatch, Records, Scratch};
use crate::driver::lock;
use crate::error::Error;
use crate::record::{Headers, Record, TimestampType};
use crate::types::{Position, TopicPartition};

/// A consumer keeps the buffers of one finished batch for the next, unless they are larger than this.
const SPARE_LIMIT: usize = 8 << 20;

pub(super) type Spare = Mutex<Scratch>;

struct Decoded {
    partition: TopicPartition,
    records: Records,
    leader_epoch: Option<i32>,
    timestamp_type: TimestampType,
    spare: Weak<Spare>,
}

impl Drop for Decoded {
    fn drop(&mut self) {
        let scratch = std::mem::take(&mut self.records).into_scratch();
        if let Some(spare) = self.spare.upgrade().filter(|_| scratch.capacity_bytes() <= SPARE_LIMIT) {
            *lock(&spare) = scratch;
        }
    }
}

/// Records of one partition, in order of offset. They are already validated, so reading cannot fail.
///
/// Clones share the bytes. Keeping a batch, or one [`OwnedRecord`] of it, may keep the whole reply that it
/// came in alive, outside the consumer's budget.
#[derive(Clone)]
pub struct Batch {
    decoded: Arc<Decoded>,
    range: Range<usize>,
}

impl Batch {
    /// Decodes the records of `raw` whose offsets are in `wanted`.
    pub(super) fn decode(
        partition: TopicPartition,
        raw: &RawBatch,
        wanted: Range<i64>,
        codecs: &mut Codecs,
        spare: &Arc<Spare>,
        limit: usize,
    ) -> Result<Self, Error> {
        let scratch = std::mem::take(&mut *lock(spare));
        let records = raw
            .decode(codecs, scratch, limit)
            .map_err(|error| error.context(&partition).about(&partition))?;
        let index_of = |offset| records.entries().partition_point(|entry| entry.offset < offset);
        let range = index_of(wanted.start)..index_of(wanted.end.max(wanted.start));
        let timestamp_type =
            if raw.has_log_append_time() { TimestampType::LogAppendTime } else { TimestampType::CreateTime };
        let decoded = Decoded {
            partition,
            records,
            leader_epoch: raw.leader_epoch(),
            timestamp_type,
            spare: Arc::downgrade(spare),
        };
        Ok(Self { decoded: Arc::new(decoded), range })
    }

    /// Decodes all records of a raw batch, control records too, within a consumer's default size limit.
    #[cfg(feature = "raw")]
    pub fn from_raw(partition: TopicPartition, raw: &RawBatch) -> Result<Self, Error> {
        let limit = crate::ConsumerConfig::default().max_batch_bytes;
        Self::decode(partition, raw, 0..i64::MAX, &mut Codecs::default(), &Arc::default(), limit)
    }

    /// The partition that the records are from.
    pub fn partition(&self) -> &TopicPartition {
        &self.decoded.partition
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether there are no records. A consumer never hands out such a batch.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The records, borrowed.
    #[inline]
    pub fn iter(&self) -> BatchIter<'_> {
        let decoded = &*self.decoded;
        BatchIter {
            decoded,
            bytes: decoded.records.bytes(),
            entries: decoded.records.entries()[self.range.clone()].iter(),
        }
    }

    /// The position of the first record.
    pub(super) fn start(&self) -> Option<Position> {
        // A position's leader epoch describes what lies before it.
        let after_a_record = self.range.start > 0;
        self.iter().next().map(|first| Position {
            offset: first.offset(),
            leader_epoch: self.decoded.leader_epoch.filter(|_| after_a_record),
        })
    }

    /// Takes the first record out of this batch, and leaves its clones as they are.
    #[inline]
    pub fn pop_front(&mut self) -> Option<OwnedRecord> {
        self.range.next().map(|index| OwnedRecord { decoded: self.decoded.clone(), index })
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = ConsumedRecord<'a>;
    type IntoIter = BatchIter<'a>;

    #[inline]
    fn into_iter(self) -> BatchIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first_offset = self.iter().next().map(|record| record.offset());
        f.debug_struct("Batch")
            .field("partition", self.partition())
            .field("first_offset", &first_offset)
            .field("len", &self.len())
            .finish()
    }
}

/// Iterates over a [`Batch`].
#[derive(Clone)]
pub struct BatchIter<'a> {
    decoded: &'a Decoded,
    bytes: &'a [u8],
    entries: slice::Iter<'a, Entry>,
}

impl<'a> Iterator for BatchIter<'a> {
    type Item = ConsumedRecord<'a>;

    #[inline]
    fn next(&mut self) -> Option<ConsumedRecord<'a>> {
        self.entries.next().map(|entry| ConsumedRecord { decoded: self.decoded, bytes: self.bytes, entry })
    }

    fn nth(&mut self, skipped: usize) -> Option<ConsumedRecord<'a>> {
        self.entries.nth(skipped).map(|entry| ConsumedRecord {
            decoded: self.decoded,
            bytes: self.bytes,
            entry,
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl ExactSizeIterator for BatchIter<'_> {}

impl fmt::Debug for BatchIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchIter").field("remaining", &self.len()).finish()
    }
}

/// A record that was read, borrowed from its [`Batch`].
#[derive(Clone, Copy)]
pub struct ConsumedRecord<'a> {
    decoded: &'a Decoded,
    bytes: &'a [u8],
    entry: &'a Entry,
}

impl<'a> ConsumedRecord<'a> {
    /// The topic and partition.
    pub fn partition(&self) -> &'a TopicPartition {
        &self.decoded.partition
    }

    /// The record's offset in its partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.entry.offset
    }

    /// The position to commit once this record is processed.
    pub fn next_position(&self) -> Position {
        Position { offset: self.entry.offset + 1, leader_epoch: self.decoded.leader_epoch }
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.entry.key(self.bytes)
    }

    /// The value, unless it is null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.entry.value(self.bytes)
    }

    /// The headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        self.entry.headers(self.bytes)
    }

    /// Milliseconds since the Unix epoch, unless the record has no time.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        Some(self.entry.timestamp).filter(|&time| time >= 0)
    }

    /// Who set the timestamp.
    pub fn timestamp_type(&self) -> TimestampType {
        self.decoded.timestamp_type
    }

    /// The same key, value, headers and timestamp, ready to be sent somewhere else.
    #[inline]
    pub fn to_record(&self) -> Record<'a> {
        self.entry.to_record(self.bytes)
    }
}

impl fmt::Debug for ConsumedRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |bytes: Option<&[u8]>| bytes.map(|bytes| bytes.escape_ascii().to_string());
        f.debug_struct("ConsumedRecord")
            .field("partition", self.partition())
            .field("offset", &self.offset())
            .field("timestamp", &self.timestamp())
            .field("key", &text(self.key()))
            .field("value", &text(self.value()))
            .field("headers", &self.headers())
            .finish()
    }
}

/// A record that keeps its batch alive, so that it can be stored or sent to another task.
#[derive(Clone)]
pub struct OwnedRecord {
    decoded: Arc<Decoded>,
    index: usize,
}

impl OwnedRecord {
    /// All the record's fields.
    #[inline]
    pub fn get(&self) -> ConsumedRecord<'_> {
        let decoded = &*self.decoded;
        ConsumedRecord {
            decoded,
            bytes: decoded.records.bytes(),
            entry: &decoded.records.entries()[self.index],
        }
    }

    /// The topic and partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.decoded.partition
    }

    /// The record's offset in its partition.
    pub fn offset(&self) -> i64 {
        self.get().offset()
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.get().key()
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.get().value()
    }
}

impl fmt::Debug for OwnedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
