use bytes::{Buf, Bytes};

/// A batch as it was fetched.
#[derive(Debug, PartialEq)]
pub(crate) struct Stored {
    pub offset: i64,
    pub leader_epoch: i32,
    pub attributes: i16,
    pub max_timestamp: i64,
    pub producer: (i64, i16),
    pub body: Vec<u8>,
}

/// The whole batches in `bytes`, each with its checksum verified.
pub(crate) fn parse(bytes: &Bytes) -> Vec<Stored> {
    let mut rest = &bytes[..];
    let mut batches = Vec::new();
    while rest.len() >= 12
        && let Some((batch, tail)) = rest.split_at_checked(12 + (&rest[8..]).get_u32() as usize)
    {
        let at = |position: usize| &batch[position..];
        assert_eq!(at(17).get_u32(), crc32c::crc32c(at(21)), "wrong checksum");
        batches.push(Stored {
            offset: at(0).get_i64(),
            leader_epoch: at(12).get_i32(),
            attributes: at(21).get_i16(),
            max_timestamp: at(35).get_i64(),
            producer: (at(43).get_i64(), at(51).get_i16()),
            body: at(61).to_vec(),
        });
        rest = tail;
    }
    batches
}
