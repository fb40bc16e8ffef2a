//! Decoding with `kafka-protocol` without letting a message choose how much is allocated.
//!
//! That crate reserves room for an array as soon as it has read the count, so four bytes can ask for
//! hundreds of gigabytes and abort the process. It reads through a trait, which lets us see each number
//! first. We cannot tell a count from other numbers, so the two encodings need a trick each:
//!
//! - In flexible versions, every varint is a count, a length or a tag, and a large one is refused.
//! - In older versions, counts are plain `i32`s. A trial run replaces each large one with a negative
//!   number, which an ordinary field takes and a count does not.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use super::WireError;

/// The most elements in an array, or bytes in a field, of a reply. Fetch has a parser of its own.
const REPLY_FIELD_LIMIT: usize = 1 << 18;
/// Tags are varints too, and bear no relation to the bytes that remain.
const TAG_LIMIT: usize = 1 << 14;

/// Decodes a message from the front of `bytes`.
pub(crate) fn decode<M: Decodable>(bytes: &mut Bytes, version: i16, flexible: bool) -> Result<M, WireError> {
    decode_within(bytes, version, flexible, REPLY_FIELD_LIMIT)
}

/// As [`decode`], for messages with large fields. Only the bytes that remain limit a count.
#[cfg(feature = "testing")]
pub(crate) fn decode_with_records<M: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    flexible: bool,
) -> Result<M, WireError> {
    decode_within(bytes, version, flexible, usize::MAX)
}

fn decode_within<M: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    flexible: bool,
    limit: usize,
) -> Result<M, WireError> {
    let mode = if flexible { Mode::Varints { value: 0, shift: 0 } } else { Mode::Trial };
    let mut guard = Guard { bytes: bytes.clone(), mode, limit, refused: false };
    let decoded = M::decode(&mut guard, version).map_err(|error| match guard.refused {
        true => WireError::new("it holds an impossible count or length"),
        false => WireError::new(error),
    })?;
    if flexible {
        *bytes = guard.bytes;
        return Ok(decoded);
    }
    drop(decoded);
    // Reading `bytes` itself would compile every decoder a second time.
    (guard.bytes, guard.mode) = (bytes.clone(), Mode::Tried);
    let decoded = M::decode(&mut guard, version).map_err(WireError::new)?;
    *bytes = guard.bytes;
    Ok(decoded)
}

struct Guard {
    bytes: Bytes,
    mode: Mode,
    limit: usize,
    /// Whether the latest number read was too large.
    refused: bool,
}

enum Mode {
    /// The varint read so far. A boolean passes as a short one.
    Varints {
        value: u64,
        shift: u32,
    },
    Trial,
    Tried,
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.refused = false;
        self.bytes.advance(count);
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let byte = self.bytes.try_get_u8()?;
        let Mode::Varints { value, shift } = &mut self.mode else { return Ok(byte) };
        *value |= u64::from(byte & 0x7f) << *shift;
        *shift += 7;
        let available = self.bytes.len();
        // The crate ends a varint at its fifth byte whatever that says, so a fifth byte is never let by.
        if *value > (available + 1).max(TAG_LIMIT).min(self.limit) as u64 || (byte >= 0x80 && *shift >= 28) {
            self.refused = true;
            return Err(TryGetError { requested: *value as usize, available });
        }
        if byte < 0x80 {
            (*value, *shift) = (0, 0);
        }
        Ok(byte)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let number = self.bytes.try_get_i32()?;
        let too_large = usize::try_from(number).is_ok_and(|number| number > self.bytes.len().min(self.limit));
        self.refused = too_large && matches!(self.mode, Mode::Trial);
        Ok(if self.refused { i32::MIN } else { number })
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{MetadataResponse, ProduceResponse};

    use super::*;

    #[test]
    fn a_huge_array_count_is_an_error_in_both_encodings() {
        let flexible = decode::<ProduceResponse>(&mut Bytes::from_static(b"\xff\xff\xff\x7f"), 12, true);
        let plain = decode::<MetadataResponse>(&mut Bytes::from_static(b"\x7f\xff\xff\xff"), 0, false);
        for error in [flexible.unwrap_err(), plain.unwrap_err()] {
            assert_eq!(error.to_string(), "it holds an impossible count or length");
        }
    }

    #[test]
    fn a_large_frame_does_not_make_a_large_count_possible() {
        let mut frame = vec![0; 4 << 20];
        frame[..4].copy_from_slice(b"\x80\x80\x80\x01");
        let error = decode::<ProduceResponse>(&mut frame.into(), 12, true).unwrap_err();
        assert_eq!(error.to_string(), "it holds an impossible count or length");
    }

    #[test]
    fn a_large_ordinary_number_survives_the_trial_run() {
        let mut body = Bytes::from_static(b"\0\0\0\0\x7f\xff\xff\xff");
        assert_eq!(decode::<ProduceResponse>(&mut body, 7, false).unwrap().throttle_time_ms, i32::MAX);
    }
}
