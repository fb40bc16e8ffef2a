//! Record batches whose headers can be changed.

use bytes::{Buf, Bytes};

pub(crate) const CODEC: u8 = 0x07;
pub(crate) const LOG_APPEND_TIME: u8 = 0x08;
pub(crate) const TRANSACTIONAL: u8 = 0x10;
pub(crate) const CONTROL: u8 = 0x20;

const HEADER: usize = 61;
const FLAGS: usize = 22;

/// At least as long as its header.
pub(crate) struct Batch(Vec<u8>);

/// The whole batches, and the base offset of one behind them that is cut off.
pub(crate) fn split(mut log: &[u8]) -> (Vec<Batch>, Option<i64>) {
    let mut batches = Vec::new();
    while let Some(mut length) = log.get(8..12)
        && let Some(batch) = log.split_off(..(12 + length.get_u32() as usize).max(HEADER))
    {
        batches.push(Batch(batch.to_vec()));
    }
    (batches, log.try_get_i64().ok())
}

pub(crate) fn join(batches: Vec<Batch>) -> Bytes {
    batches.into_iter().flat_map(|batch| batch.0).collect()
}

impl Batch {
    pub(crate) fn base_offset(&self) -> i64 {
        (&self.0[..]).get_i64()
    }

    pub(crate) fn last_offset(&self) -> i64 {
        self.base_offset().saturating_add((&self.0[23..]).get_i32().into())
    }

    pub(crate) fn producer_id(&self) -> i64 {
        (&self.0[43..]).get_i64()
    }

    pub(crate) fn flags(&self, mask: u8) -> u8 {
        self.0[FLAGS] & mask
    }

    /// The type is the second half of the key of the marker's one record.
    pub(crate) fn is_abort_marker(&self) -> bool {
        self.flags(CONTROL) != 0 && self.0.get(HEADER + 8) == Some(&0)
    }

    pub(crate) fn clear(&mut self, flags: u8) {
        self.0[FLAGS] &= !flags;
        self.seal();
    }

    pub(crate) fn set_epoch(&mut self, epoch: i16) {
        self.0[51..53].copy_from_slice(&epoch.to_be_bytes());
        self.seal();
    }

    pub(crate) fn forget_producer(&mut self) {
        self.0[43..57].fill(0xff);
        self.seal();
    }

    /// Leaves the header, as compaction does.
    pub(crate) fn drop_records(&mut self) {
        self.0.truncate(HEADER);
        self.0[8..12].copy_from_slice(&(HEADER as u32 - 12).to_be_bytes());
        self.0[57..].fill(0);
        self.clear(CODEC);
    }

    pub(crate) fn records(&mut self) -> &mut [u8] {
        &mut self.0[HEADER..]
    }

    pub(crate) fn seal(&mut self) {
        let checksum = crc32c::crc32c(&self.0[21..]);
        self.0[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}
