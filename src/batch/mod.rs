//! Record batches: the unit in which Kafka stores, compresses, checksums and deduplicates records.
//!
//! `kafka-protocol` has a batch codec too, but it drops what a correct reader needs: the last offset of a
//! compacted batch, the broker's timestamp and repeated header names.

mod codec;
mod header;
mod index;
mod legacy;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use codec::Codecs;
pub(crate) use header::{HEADER_BYTES, Stamp};
pub(crate) use index::{Entry, Records, Scratch};
#[cfg_attr(not(feature = "raw"), allow(unreachable_pub))]
pub use read::{Marker, RawBatch};
pub(crate) use write::{BatchBuilder, PackedBatch, RECORD_OVERHEAD, payload_bytes, read_back};

use crate::error::{Error, ErrorKind};

fn corrupt(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::CorruptBatch, why)
}
