//! The 61 bytes before a batch's records.

use crate::types::{ProducerIdentity, Sequence};
use crate::varint::Reader;

pub(crate) const HEADER_BYTES: usize = 61;
/// The base offset and the length field, which the length does not count.
pub(super) const PREFIX_BYTES: usize = 12;
/// The same in every message format.
pub(super) const MAGIC_AT: usize = 16;
/// The checksum starts here, so that a broker can fill in the offset and leader epoch without redoing it.
pub(super) const CHECKED_FROM: usize = 21;

pub(super) const CODEC_BITS: i16 = 0b111;
pub(super) const LOG_APPEND_TIME: i16 = 1 << 3;
pub(super) const TRANSACTIONAL: i16 = 1 << 4;
pub(super) const CONTROL: i16 = 1 << 5;

/// What makes a batch recognizable as a duplicate. A retry must carry the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) identity: ProducerIdentity,
    pub(crate) sequence: Sequence,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BatchHeader {
    pub(super) base_offset: i64,
    pub(super) leader_epoch: i32,
    pub(super) magic: u8,
    pub(super) crc: u32,
    pub(super) attributes: i16,
    pub(super) last_offset_delta: i32,
    pub(super) base_timestamp: i64,
    pub(super) max_timestamp: i64,
    pub(super) producer_id: i64,
    pub(super) producer_epoch: i16,
    pub(super) base_sequence: i32,
    pub(super) record_count: i32,
}

impl BatchHeader {
    /// Every field at the value that means "none".
    pub(super) const BLANK: Self = Self {
        base_offset: 0,
        leader_epoch: -1,
        magic: 2,
        crc: 0,
        attributes: 0,
        last_offset_delta: 0,
        base_timestamp: -1,
        max_timestamp: -1,
        producer_id: -1,
        producer_epoch: -1,
        base_sequence: -1,
        record_count: 0,
    };

    pub(super) fn read(batch: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(batch);
        let (base_offset, _length) = (reader.i64()?, reader.i32()?);
        Some(Self {
            base_offset,
            leader_epoch: reader.i32()?,
            magic: reader.u8()?,
            crc: reader.i32()? as u32,
            attributes: reader.i16()?,
            last_offset_delta: reader.i32()?,
            base_timestamp: reader.i64()?,
            max_timestamp: reader.i64()?,
            producer_id: reader.i64()?,
            producer_epoch: reader.i16()?,
            base_sequence: reader.i32()?,
            record_count: reader.i32()?,
        })
    }

    /// The header for `body`, with its length and checksum worked out.
    pub(super) fn write(&self, body: &[u8]) -> [u8; HEADER_BYTES] {
        use bytes::BufMut;
        let mut header = [0; HEADER_BYTES];
        let mut out = &mut header[..];
        out.put_i64(self.base_offset);
        out.put_i32((HEADER_BYTES - PREFIX_BYTES + body.len()) as i32);
        out.put_i32(self.leader_epoch);
        out.put_u8(self.magic);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        let crc = crc32c::crc32c_append(crc32c::crc32c(&header[CHECKED_FROM..]), body);
        header[MAGIC_AT + 1..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
        header
    }

    pub(super) fn has(&self, attribute: i16) -> bool {
        self.attributes & attribute != 0
    }
}
