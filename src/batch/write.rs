//! Building a batch. Records are encoded once, into the buffer that the socket later reads.

use bytes::Bytes;

use super::header::{BatchHeader, HEADER_BYTES, Stamp, TRANSACTIONAL};
use super::{Codecs, RawBatch, Scratch};
use crate::config::Compression;
use crate::error::Error;
use crate::record::{HeaderList, Headers, Record};
use crate::varint::{Reader, put_signed, signed_len};

/// The most that a record adds to its [`payload_bytes`]: length, attributes, timestamp and offset.
pub(crate) const RECORD_OVERHEAD: usize = 5 + 1 + 10 + 5;

/// The encoded size of a record's key, value and headers, which is the same in any batch.
#[inline(always)]
pub(crate) fn payload_bytes(record: &Record<'_>) -> usize {
    let headers = match record.headers.0 {
        HeaderList::Listed(list) => {
            list.iter().map(|header| field_bytes(Some(header.name())) + field_bytes(header.value())).sum()
        }
        HeaderList::Encoded { bytes, .. } => bytes.len(),
    };
    field_bytes(record.key) + field_bytes(record.value) + signed_len(record.headers.len() as i64) + headers
}

#[inline]
fn field_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| signed_len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    match field {
        Some(bytes) => {
            put_signed(out, bytes.len() as i64);
            out.extend_from_slice(bytes);
        }
        None => put_signed(out, -1),
    }
}

/// The key, value and headers of the record with which `body` begins.
#[inline]
pub(crate) fn read_back(body: &[u8]) -> Option<Record<'_>> {
    let mut body = Reader::new(body);
    let length = body.length()?;
    let mut record = Reader::new(body.take(length)?);
    let (_attributes, _timestamp, _offset) = (record.u8()?, record.signed()?, record.signed()?);
    let (key, value, count) = (record.nullable_bytes()?, record.nullable_bytes()?, record.length()?);
    let headers = Headers(HeaderList::Encoded { count, bytes: record.rest() });
    Some(Record { key, value, headers, ..Record::default() })
}

/// What the header must say about the records appended to a buffer so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BatchBuilder {
    count: u32,
    plain_bytes: usize,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl BatchBuilder {
    /// Appends a record to `body` and returns its index. `payload` is its [`payload_bytes`].
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        body: &mut Vec<u8>,
        record: &Record<'_>,
        payload: usize,
        timestamp: i64,
    ) -> u32 {
        let index = self.count;
        if index == 0 {
            (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        }
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
        let delta = timestamp.wrapping_sub(self.base_timestamp);

        put_signed(body, (1 + signed_len(delta) + signed_len(index.into()) + payload) as i64);
        body.push(0);
        put_signed(body, delta);
        put_signed(body, index.into());
        put_field(body, record.key);
        put_field(body, record.value);
        put_signed(body, record.headers.len() as i64);
        match record.headers.0 {
            HeaderList::Listed(list) => {
                for header in list {
                    put_field(body, Some(header.name()));
                    put_field(body, header.value());
                }
            }
            HeaderList::Encoded { bytes, .. } => body.extend_from_slice(bytes),
        }
        self.plain_bytes = body.len();
        index
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// `body` holds the appended records, compressed with `compression`.
    pub(crate) fn finish(self, body: Bytes, compression: Compression) -> PackedBatch {
        PackedBatch { summary: self, compression, body }
    }
}

/// A finished batch that lacks only its header. The body never changes, so a new stamp costs one
/// checksum pass and no compression.
#[derive(Clone, Debug)]
pub(crate) struct PackedBatch {
    summary: BatchBuilder,
    compression: Compression,
    body: Bytes,
}

impl PackedBatch {
    pub(crate) fn count(&self) -> u32 {
        self.summary.count
    }

    /// The size of the records before compression.
    pub(crate) fn plain_bytes(&self) -> usize {
        self.summary.plain_bytes
    }

    pub(crate) fn max_timestamp(&self) -> i64 {
        self.summary.max_timestamp
    }

    pub(crate) fn body(&self) -> &Bytes {
        &self.body
    }

    pub(crate) fn header(&self, stamp: Stamp, transactional: bool) -> [u8; HEADER_BYTES] {
        BatchHeader {
            attributes: self.compression as i16 | if transactional { TRANSACTIONAL } else { 0 },
            producer_id: stamp.identity.producer_id,
            producer_epoch: stamp.identity.epoch,
            base_sequence: stamp.sequence.get(),
            ..self.unstamped()
        }
        .write(&self.body)
    }

    fn unstamped(&self) -> BatchHeader {
        BatchHeader {
            attributes: self.compression as i16,
            last_offset_delta: self.summary.count as i32 - 1,
            base_timestamp: self.summary.base_timestamp,
            max_timestamp: self.summary.max_timestamp,
            record_count: self.summary.count as i32,
            ..BatchHeader::BLANK
        }
    }

    /// Halves the batch by record count, so that repeated splitting ends at single records.
    pub(crate) fn split(&self) -> Result<[Self; 2], Error> {
        let mut codecs = Codecs::default();
        let whole = RawBatch::from_parts(self.unstamped(), self.body.clone());
        let records = whole.decode(&mut codecs, Scratch::default(), i32::MAX as usize)?;
        let (first, second) = records.entries().split_at(records.entries().len() / 2);
        let mut pack = |entries: &[super::Entry]| {
            let (mut builder, mut plain, mut body) = (BatchBuilder::default(), Vec::new(), Vec::new());
            for entry in entries {
                let record = entry.to_record(records.bytes());
                builder.append(&mut plain, &record, payload_bytes(&record), entry.timestamp);
            }
            codecs.compress(self.compression, &plain, &mut body)?;
            Ok::<_, Error>(builder.finish(body.into(), self.compression))
        };
        Ok([pack(first)?, pack(second)?])
    }
}
