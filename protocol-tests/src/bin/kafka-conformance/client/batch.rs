//! Batches that no request makes a broker store, to be put into a Fetch reply.

use std::ops::RangeInclusive;

use bytes::BufMut;

const SNAPPY: i16 = 2;
const TIMESTAMP: i64 = 1_700_000_000_000;

/// A batch that covers `offsets`, with a record at some of them. The values must be shorter than 50 bytes.
pub(super) fn plain(offsets: RangeInclusive<i64>, records: &[(i64, &str)]) -> Vec<u8> {
    wrap(&offsets, records.len(), 0, &encode(*offsets.start(), records))
}

/// As [`plain`], in one snappy block without Java's framing. The records must take under 128 bytes in all.
pub(super) fn bare_snappy(offsets: RangeInclusive<i64>, records: &[(i64, &str)]) -> Vec<u8> {
    let content = encode(*offsets.start(), records);
    // The block's length, and then one literal whose own length follows its tag.
    let block = [&[content.len() as u8, 60 << 2, content.len() as u8 - 1], &content[..]].concat();
    wrap(&offsets, records.len(), SNAPPY, &block)
}

fn encode(base_offset: i64, records: &[(i64, &str)]) -> Vec<u8> {
    // Numbers below 64 take one byte as zigzag varints, and -1 is 1.
    let small = |number: usize| 2 * number as u8;
    let mut bytes = Vec::new();
    for (offset, value) in records {
        let delta = (offset - base_offset) as usize;
        bytes.extend([small(value.len() + 6), 0, 0, small(delta), 1, small(value.len())]);
        bytes.extend(value.bytes().chain([0]));
    }
    bytes
}

fn wrap(offsets: &RangeInclusive<i64>, count: usize, attributes: i16, records: &[u8]) -> Vec<u8> {
    let mut checked = Vec::new();
    checked.put_i16(attributes);
    checked.put_i32((offsets.end() - offsets.start()) as i32);
    checked.put_i64(TIMESTAMP);
    checked.put_i64(TIMESTAMP);
    checked.put_bytes(0xff, 14); // no producer id, epoch or sequence
    checked.put_i32(count as i32);
    checked.extend(records);
    let mut batch = Vec::new();
    batch.put_i64(*offsets.start());
    batch.put_i32(checked.len() as i32 + 9);
    batch.put_i32(0); // leader epoch
    batch.put_u8(2);
    batch.put_u32(crc32c::crc32c(&checked));
    batch.extend(checked);
    batch
}
