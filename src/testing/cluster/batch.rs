//! Record batches as a broker sees them: checked, stamped and stored whole.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;

use super::records::{self, Codec, RecordInfo};
use super::state::Refusal;
use super::topic_config::TopicConfig;

const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;
const RECORDS: usize = 61;

const LOG_APPEND_TIME: u8 = 1 << 3;
const TRANSACTIONAL: u8 = 1 << 4;
const CONTROL: u8 = 1 << 5;

const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// The end of a transaction, as one partition learns it.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    pub producer: Producer,
    pub commit: bool,
    pub coordinator_epoch: i32,
}

/// One batch of format 2. It always holds a whole header.
#[derive(Clone)]
pub(super) struct Batch(Bytes);

fn invalid(message: &str) -> Refusal {
    Refusal::new(ResponseError::InvalidRecord, message)
}

/// Blames every record that the topic does not take. One bad timestamp decides the code.
fn check_each(records: &[RecordInfo], config: &TopicConfig, now_ms: i64) -> Result<(), Refusal> {
    let allowed = now_ms.saturating_sub(config.timestamp_before_max_ms)
        ..=now_ms.saturating_add(config.timestamp_after_max_ms);
    let lacks_key = |record: &RecordInfo| config.compact && !record.has_key;
    let is_stray = |record: &RecordInfo| {
        !config.log_append_time && record.timestamp != NO_TIMESTAMP && !allowed.contains(&record.timestamp)
    };
    let refusal = match records.iter().find(|record| !lacks_key(record) && is_stray(record)) {
        Some(RecordInfo { timestamp, .. }) => {
            let message = format!("timestamp {timestamp} is outside the topic's range {allowed:?}");
            Refusal::new(ResponseError::InvalidTimestamp, message)
        }
        None if records.iter().any(lacks_key) => invalid("a compacted topic takes no record without a key"),
        None => return Ok(()),
    };
    let blamed = (0..).zip(records).filter(|(_, record)| lacks_key(record) || is_stray(record));
    Err(Refusal { records: blamed.map(|(position, _)| position).collect(), ..refusal })
}

/// The size of the batch that `bytes` starts with, if all of it is there.
fn whole_batch_size(bytes: &[u8]) -> Result<Option<usize>, Refusal> {
    let Some(length) = bytes.get(LENGTH..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
    match i32::from_be_bytes(*length) {
        // No record of any format is shorter.
        ..14 => Err(ResponseError::CorruptMessage.into()),
        length => Ok(Some(LEADER_EPOCH + length as usize).filter(|size| *size <= bytes.len())),
    }
}

impl Batch {
    /// The only batch in a partition's part of a Produce request. Kafka drops a cut-off tail after it.
    pub(super) fn from_request(bytes: &Bytes) -> Result<Self, Refusal> {
        let size = whole_batch_size(bytes)?.ok_or_else(|| invalid("the request holds no whole batch"))?;
        if bytes[MAGIC] != 2 {
            return Err(invalid("only batches with magic 2 can be produced"));
        }
        if size < RECORDS {
            return Err(ResponseError::CorruptMessage.into());
        }
        if whole_batch_size(&bytes[size..])?.is_some() {
            return Err(invalid("the request holds more than one batch for the partition"));
        }
        Ok(Self(bytes.slice(..size)))
    }

    pub(super) fn from_marker(marker: Marker, timestamp: i64) -> Self {
        let mut bytes = BytesMut::zeroed(RECORDS);
        // The record's length (16), attributes, timestamp delta, offset delta and key length (4), in zigzag.
        bytes.put_slice(&[32, 0, 0, 0, 8]);
        bytes.put_slice(&[0, 0, 0, marker.commit.into()]);
        // The value's length (6) and version.
        bytes.put_slice(&[12, 0, 0]);
        bytes.put_i32(marker.coordinator_epoch);
        bytes.put_u8(0);
        let length = (bytes.len() - LEADER_EPOCH) as i32;
        put(&mut bytes, LENGTH, length.to_be_bytes());
        bytes[MAGIC] = 2;
        bytes[ATTRIBUTES + 1] = TRANSACTIONAL | CONTROL;
        put(&mut bytes, BASE_TIMESTAMP, timestamp.to_be_bytes());
        put(&mut bytes, MAX_TIMESTAMP, timestamp.to_be_bytes());
        put(&mut bytes, PRODUCER_ID, marker.producer.id.to_be_bytes());
        put(&mut bytes, PRODUCER_EPOCH, marker.producer.epoch.to_be_bytes());
        put(&mut bytes, BASE_SEQUENCE, (-1i32).to_be_bytes());
        put(&mut bytes, RECORD_COUNT, 1i32.to_be_bytes());
        Self::checksummed(bytes)
    }

    fn checksummed(mut bytes: BytesMut) -> Self {
        let crc = crc32c::crc32c(&bytes[ATTRIBUTES..]);
        put(&mut bytes, CRC, crc.to_be_bytes());
        Self(bytes.freeze())
    }

    /// Checks a produced batch in Kafka's order, and returns it with the max timestamp that the log keeps.
    pub(super) fn validated(&self, config: &TopicConfig, now_ms: i64) -> Result<Self, Refusal> {
        if self.base_offset() != 0 {
            return Err(invalid("the base offset of a produced batch must be 0"));
        }
        if self.0.len() > config.max_message_bytes {
            return Err(ResponseError::MessageTooLarge.into());
        }
        if u32::from_be_bytes(self.field(CRC)) != crc32c::crc32c(&self.0[ATTRIBUTES..]) {
            return Err(ResponseError::CorruptMessage.into());
        }
        if self.record_count() <= 0 || self.record_count() - 1 != self.last_offset_delta() {
            return Err(invalid("the record count must be positive and match the last offset delta"));
        }
        if self.has(CONTROL) {
            return Err(invalid("clients may not write control batches"));
        }
        if self.producer().is_some() && self.base_sequence() < 0 {
            return Err(invalid("the sequence of a batch with a producer id must not be negative"));
        }
        let records = self.records()?;
        check_each(&records, config, now_ms)?;
        if self.has(LOG_APPEND_TIME) && config.log_append_time {
            return Err(Refusal::new(ResponseError::InvalidTimestamp, "only a broker may set LogAppendTime"));
        }
        let timestamps = records.iter().map(|record| record.timestamp);
        let max_timestamp =
            if config.log_append_time { now_ms } else { timestamps.fold(NO_TIMESTAMP, i64::max) };
        if !config.log_append_time && !self.has(LOG_APPEND_TIME) && max_timestamp == self.max_timestamp() {
            return Ok(self.clone());
        }
        let mut bytes = BytesMut::from(&self.0[..]);
        put(&mut bytes, MAX_TIMESTAMP, max_timestamp.to_be_bytes());
        bytes[ATTRIBUTES + 1] &= !LOG_APPEND_TIME;
        if config.log_append_time {
            bytes[ATTRIBUTES + 1] |= LOG_APPEND_TIME;
        }
        Ok(Self::checksummed(bytes))
    }

    /// A copy at its place in the log. The checksum covers neither field.
    pub(super) fn placed(&self, base_offset: i64, leader_epoch: i32) -> Self {
        let mut bytes = BytesMut::from(&self.0[..]);
        put(&mut bytes, 0, base_offset.to_be_bytes());
        put(&mut bytes, LEADER_EPOCH, leader_epoch.to_be_bytes());
        Self(bytes.freeze())
    }

    pub(super) fn records(&self) -> Result<Vec<RecordInfo>, Refusal> {
        let base_timestamp = i64::from_be_bytes(self.field(BASE_TIMESTAMP));
        let mut records =
            records::read(self.codec()?, &self.0[RECORDS..], self.record_count(), base_timestamp)?;
        if self.has(LOG_APPEND_TIME) {
            records.iter_mut().for_each(|record| record.timestamp = self.max_timestamp());
        }
        Ok(records)
    }

    pub(super) fn marker(&self) -> Option<Marker> {
        // Only `from_marker` makes the control batches of a log, so the record's layout is fixed.
        let producer = self.producer().filter(|_| self.has(CONTROL))?;
        let record = &self.0[RECORDS..];
        let coordinator_epoch = i32::from_be_bytes(*record.get(12..)?.first_chunk()?);
        Some(Marker { producer, commit: record[8] == 1, coordinator_epoch })
    }

    pub(super) fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub(super) fn codec(&self) -> Result<Codec, Refusal> {
        Codec::from_id(self.0[ATTRIBUTES + 1] & 0b111)
    }

    pub(super) fn base_offset(&self) -> i64 {
        i64::from_be_bytes(self.field(0))
    }

    /// The offset after the last record.
    pub(super) fn end_offset(&self) -> i64 {
        self.base_offset() + i64::from(self.last_offset_delta()) + 1
    }

    pub(super) fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(self.field(LEADER_EPOCH))
    }

    pub(super) fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.field(MAX_TIMESTAMP))
    }

    pub(super) fn producer(&self) -> Option<Producer> {
        let id = i64::from_be_bytes(self.field(PRODUCER_ID));
        (id >= 0).then(|| Producer { id, epoch: i16::from_be_bytes(self.field(PRODUCER_EPOCH)) })
    }

    pub(super) fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.field(BASE_SEQUENCE))
    }

    pub(super) fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA))
    }

    pub(super) fn is_transactional(&self) -> bool {
        self.has(TRANSACTIONAL)
    }

    fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.field(RECORD_COUNT))
    }

    fn has(&self, attribute: u8) -> bool {
        self.0[ATTRIBUTES + 1] & attribute != 0
    }

    fn field<const N: usize>(&self, position: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[position + index])
    }
}

fn put<const N: usize>(header: &mut [u8], position: usize, value: [u8; N]) {
    header[position..position + N].copy_from_slice(&value);
}
