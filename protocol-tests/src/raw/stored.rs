use std::fmt;

use bytes::Buf;

use super::Producer;

const HEADER: usize = 61;

/// A batch as it was fetched.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// That of the first record.
    pub offset: i64,
    /// The offset that follows the batch.
    pub end: i64,
    /// The epoch of the leader that appended it.
    pub leader_epoch: i32,
    /// The codec and the flags.
    pub attributes: i16,
    /// The latest timestamp of its records.
    pub max_timestamp: i64,
    /// Who wrote it, or whose transaction it ends.
    pub producer: Producer,
    /// That of the first record.
    pub sequence: i32,
    /// Whether it matches its checksum.
    pub intact: bool,
    /// What follows the header.
    pub body: Vec<u8>,
}

impl Stored {
    /// The flag in `attributes` of a transaction's batches and of its markers.
    pub const TRANSACTIONAL: i16 = 1 << 4;
    /// The flag in `attributes` of a marker.
    pub const CONTROL: i16 = 1 << 5;

    /// The whole batches in `bytes`, or what is wrong with one. A tail that is cut off is left out.
    pub fn parse(mut bytes: &[u8]) -> Result<Vec<Self>, &'static str> {
        let mut batches = Vec::new();
        while bytes.len() >= 12
            && let Some((batch, rest)) =
                bytes.split_at_checked(((&bytes[8..]).get_u32() as usize).saturating_add(12))
        {
            batches.push(Self::parse_one(batch)?);
            bytes = rest;
        }
        Ok(batches)
    }

    fn parse_one(batch: &[u8]) -> Result<Self, &'static str> {
        if batch.len() < HEADER || batch[16] != 2 {
            return Err("a batch is not in format 2");
        }
        let at = |position: usize| &batch[position..];

        let (offset, last_delta) = (at(0).get_i64(), at(23).get_i32());
        let end = offset.checked_add(i64::from(last_delta) + 1).filter(|_| offset >= 0 && last_delta >= 0);
        Ok(Self {
            offset,
            end: end.ok_or("a batch has impossible offsets")?,
            leader_epoch: at(12).get_i32(),
            attributes: at(21).get_i16(),
            max_timestamp: at(35).get_i64(),
            producer: (at(43).get_i64(), at(51).get_i16()),
            sequence: at(53).get_i32(),
            intact: at(17).get_u32() == crc32c::crc32c(at(21)),
            body: at(HEADER).to_vec(),
        })
    }

    /// Whether it is a control batch, which no consumer delivers.
    pub fn is_control(&self) -> bool {
        self.attributes & Self::CONTROL != 0
    }

    /// Whether it commits or aborts, if it is a transaction's marker.
    pub fn decision(&self) -> Option<bool> {
        // The key follows the record's length, attributes, two deltas and the key's length. The attributes are
        // 0, so each of the five ends with a byte below 0x80.
        let (last, _) = self.body.iter().enumerate().filter(|(_, byte)| **byte < 0x80).nth(4)?;
        match self.body[last + 1..] {
            [_, _, 0, kind @ (0 | 1), ..] if self.is_control() => Some(kind == 1),
            _ => None,
        }
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.decision() {
            Some(true) => "COMMIT",
            Some(false) => "ABORT",
            None if self.is_control() => "control",
            None if self.attributes & Self::TRANSACTIONAL != 0 => "transactional",
            None => "data",
        };
        write!(f, "{}..{} {kind}", self.offset, self.end)?;
        if self.producer.0 < 0 { Ok(()) } else { write!(f, " by {:?}", self.producer) }
    }
}
