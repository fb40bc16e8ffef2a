//! The records of a changelog. `docs/state.md` has the format, which every later release must read.

use crate::types::Position;
use crate::varint::Reader;

const MAGIC: &[u8; 2] = b"KS";
const VERSION: u8 = 1;
const CHECKPOINT: u8 = 0;
const ENTRY: u8 = 1;
/// What an entry's record has beside its key and its value: the magic, the version, the kind and a checksum.
pub(super) const ENTRY_FRAMING: usize = 8;

/// Ends each transaction's records in a partition. It has one key, so compaction keeps only the latest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Checkpoint {
    /// The input that the state includes.
    pub(super) position: Position,
    pub(super) topic_id: Option<u128>,
    /// How many keys the state has, which shows whether records have gone missing.
    pub(super) keys: u64,
    pub(super) group: String,
    pub(super) topic: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Item<'a> {
    Entry { key: &'a [u8], value: Option<&'a [u8]> },
    Checkpoint(Checkpoint),
}

/// Reused buffers for one record at a time.
#[derive(Debug, Default)]
pub(super) struct Encoder {
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Encoder {
    /// Returns the record's key and value.
    pub(super) fn encode(&mut self, item: &Item<'_>) -> (&[u8], Option<&[u8]>) {
        self.key.clear();
        self.value.clear();
        self.key.extend(MAGIC.iter().chain(&[VERSION]));
        match item {
            Item::Entry { key, value } => {
                self.key.push(ENTRY);
                self.key.extend_from_slice(key);
                let Some(value) = value else { return (&self.key, None) };
                self.value.extend_from_slice(value);
            }
            Item::Checkpoint(Checkpoint { position, topic_id, keys, group, topic }) => {
                self.key.push(CHECKPOINT);
                self.value.extend(position.offset().to_be_bytes());
                self.value.extend(position.leader_epoch().unwrap_or(-1).to_be_bytes());
                self.value.extend(topic_id.unwrap_or(0).to_be_bytes());
                self.value.extend(keys.to_be_bytes());
                for text in [group, topic] {
                    self.value.extend((text.len() as u16).to_be_bytes());
                    self.value.extend_from_slice(text.as_bytes());
                }
            }
        }
        self.value.extend(checksum(&self.key, &self.value));
        (&self.key, Some(&self.value))
    }
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(key), value).to_be_bytes()
}

/// The error says what is wrong with the record.
pub(super) fn decode<'a>(key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Result<Item<'a>, String> {
    let whole_key = key.unwrap_or_default();
    let (kind, key) = match whole_key.strip_prefix(MAGIC) {
        Some([VERSION, kind, key @ ..]) => (*kind, key),
        Some([newer, ..]) if *newer > VERSION => {
            return Err(format!("it has format version {newer}, and this release reads up to {VERSION}"));
        }
        _ => return Err("it is not a changelog record".into()),
    };
    let value = match value.map(<[u8]>::split_last_chunk) {
        None => None,
        Some(Some((value, sum))) if *sum == checksum(whole_key, value) => Some(value),
        Some(_) => return Err("it is damaged: its checksum is wrong".into()),
    };
    match kind {
        ENTRY => Ok(Item::Entry { key, value }),
        CHECKPOINT => {
            value.and_then(checkpoint).map(Item::Checkpoint).ok_or("it is a damaged checkpoint".into())
        }
        _ => Err(format!("it is of the unknown kind {kind}")),
    }
}

fn checkpoint(value: &[u8]) -> Option<Checkpoint> {
    let mut reader = Reader::new(value);
    let position =
        Position::new(reader.i64().filter(|&offset| offset >= 0)?).with_leader_epoch(reader.i32()?);
    let topic_id = Some(u128::from_be_bytes(reader.array()?)).filter(|&id| id != 0);
    let keys = u64::from_be_bytes(reader.array()?);
    let mut text = || {
        let length = u16::from_be_bytes(reader.array()?);
        String::from_utf8(reader.take(length.into())?.to_vec()).ok()
    };
    Some(Checkpoint { position, topic_id, keys, group: text()?, topic: text()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_comes_back_and_no_changed_byte_passes_for_it() {
        let checkpoint = Checkpoint {
            position: Position::new(7).with_leader_epoch(2),
            topic_id: Some(9),
            keys: 3,
            group: "g".into(),
            topic: "t".into(),
        };
        let entries = [Some(&b"value"[..]), Some(b"")].map(|value| Item::Entry { key: b"key", value });
        let mut encoder = Encoder::default();
        for item in entries.into_iter().chain([Item::Checkpoint(checkpoint)]) {
            let (key, value) = encoder.encode(&item);
            assert_eq!(decode(Some(key), value), Ok(item));
            let whole = [key, value.unwrap()].concat();
            for place in 0..whole.len() {
                let mut damaged = whole.clone();
                damaged[place] ^= 1;
                let (key, value) = damaged.split_at(key.len());
                assert!(decode(Some(key), Some(value)).is_err(), "byte {place}");
            }
        }
    }
}
