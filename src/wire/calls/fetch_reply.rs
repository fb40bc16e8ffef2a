//! The Fetch response, versions 11 to 17.
//!
//! It is the one reply that may be very large, so no limit on counts could make `kafka-protocol` safe for
//! it. This parser allocates only for what it has really read.

use bytes::Bytes;

use super::{AbortedTransaction, Fetch, FetchReply, Fetched, Leader, code};
use crate::lean::VecMap;
use crate::types::{TopicId, Watermarks};
use crate::varint::Reader;

const FLEXIBLE_FROM: i16 = 12;
const TOPIC_IDS_FROM: i16 = 13;
const CURRENT_LEADER_TAG: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TopicKey<'a> {
    Name(&'a [u8]),
    Id(u128),
}

pub(super) fn parse(request: &Fetch, version: i16, body: &Bytes) -> Option<(FetchReply, i32)> {
    let by_id = version >= TOPIC_IDS_FROM;
    let asked = request.partitions.iter().enumerate().map(|(index, it)| {
        let topic = match by_id {
            true => TopicKey::Id(it.topic_id.map_or(0, TopicId::get)),
            false => TopicKey::Name(it.partition.topic.as_bytes()),
        };
        ((it.partition.partition, topic), index)
    });
    let asked: VecMap<_, _> = asked.collect();
    let mut partitions: Vec<_> = request.partitions.iter().map(|_| None).collect();

    let mut fields = Fields { reader: Reader::new(body), flexible: version >= FLEXIBLE_FROM };
    let (throttle, error, _session) = (fields.reader.i32()?, fields.reader.i16()?, fields.reader.i32()?);
    for _ in 0..fields.length()? {
        let topic = match by_id {
            true => TopicKey::Id(u128::from_be_bytes(fields.reader.array()?)),
            false => TopicKey::Name(fields.string()?),
        };
        for _ in 0..fields.length()? {
            let (number, fetched) = (fields.reader.i32()?, partition(&mut fields, body)?);
            if let Some(&index) = asked.get(&(number, topic)) {
                partitions[index] = Some(fetched);
            }
        }
        fields.tagged(None)?;
    }
    fields.tagged(None)?;
    Some((FetchReply { error: code(error), partitions }, throttle))
}

fn partition(fields: &mut Fields<'_>, body: &Bytes) -> Option<Fetched> {
    let reader = &mut fields.reader;
    let (error, high, last_stable, log_start) = (reader.i16()?, reader.i64()?, reader.i64()?, reader.i64()?);
    let mut aborted = Vec::new();
    for _ in 0..fields.length()? {
        aborted.push(AbortedTransaction {
            producer_id: fields.reader.i64()?,
            first_offset: fields.reader.i64()?,
        });
        fields.tagged(None)?;
    }
    let preferred = Some(fields.reader.i32()?).filter(|&broker| broker >= 0);
    let length = fields.length()?;
    let records = body.slice_ref(fields.reader.take(length)?);
    let leader = match fields.tagged(Some(CURRENT_LEADER_TAG))? {
        Some(mut field) => Leader::new(field.i32()?, field.i32()?),
        None => Leader::new(-1, -1),
    };
    let watermarks =
        Watermarks { log_start, last_stable: if last_stable < 0 { high } else { last_stable }, high };
    Some(Fetched { error: code(error), watermarks, aborted, records, leader, preferred })
}

/// Reads the fields whose form differs between flexible and older versions (KIP-482).
struct Fields<'a> {
    reader: Reader<'a>,
    flexible: bool,
}

impl<'a> Fields<'a> {
    /// The length of an array or of bytes. Null counts as empty.
    fn length(&mut self) -> Option<usize> {
        match self.flexible {
            true => self.reader.unsigned()?.saturating_sub(1).try_into().ok(),
            false => self
                .reader
                .i32()
                .and_then(|length| if length == -1 { Some(0) } else { length.try_into().ok() }),
        }
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = if self.flexible { self.length()? } else { self.reader.i16()?.try_into().ok()? };
        self.reader.take(length)
    }

    /// Passes the tagged fields that end a structure, and returns the one `wanted` if it is there.
    fn tagged(&mut self, wanted: Option<u64>) -> Option<Option<Reader<'a>>> {
        let mut found = None;
        for _ in 0..if self.flexible { self.reader.unsigned()? } else { 0 } {
            let (tag, size) = (self.reader.unsigned()?, self.reader.unsigned()?);
            let field = self.reader.take(size.try_into().ok()?)?;
            if Some(tag) == wanted {
                found = Some(Reader::new(field));
            }
        }
        Some(found)
    }
}
