//! Produce. It is encoded by hand, because `kafka-protocol` would copy every batch into the request.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ApiKey, ProduceResponse};

use super::{Leader, align, by_topic, code, response};
use crate::batch::HEADER_BYTES;
use crate::error::ErrorCode;
use crate::lean::VecMap;
use crate::types::{TopicId, TopicPartition, TransactionVersion};
use crate::varint::put_unsigned;
use crate::wire::{Call, Output, REPLY_LIMIT, WireError, millis};

const FLEXIBLE_FROM: i16 = 9;
const TOPIC_IDS_FROM: i16 = 13;
const ACKS_ALL: i16 = -1;

#[derive(Debug)]
pub(crate) struct Produce {
    pub(crate) transaction: Option<(Arc<str>, TransactionVersion)>,
    /// How long the leader waits for its followers.
    pub(crate) timeout: Duration,
    /// At most one per partition.
    pub(crate) batches: Vec<ProduceBatch>,
}

#[derive(Debug)]
pub(crate) struct ProduceBatch {
    pub(crate) partition: TopicPartition,
    pub(crate) topic_id: Option<TopicId>,
    pub(crate) header: [u8; HEADER_BYTES],
    pub(crate) body: Bytes,
    /// The sender's own numbers for the partition and for this attempt. They are not sent.
    pub(crate) tag: (usize, u64),
}

#[derive(Debug)]
pub(crate) struct Produced {
    pub(crate) error: ErrorCode,
    pub(crate) explanation: Option<String>,
    /// How many of the batch's records the refusal blames (KIP-467).
    pub(crate) blamed_records: usize,
    pub(crate) base_offset: Option<i64>,
    pub(crate) log_append_time: Option<i64>,
    pub(crate) log_start_offset: i64,
    /// Who leads now, if this broker does not (KIP-951).
    pub(crate) leader: Leader,
}

impl Call for Produce {
    type Reply = Vec<Produced>;

    fn api_key(&self) -> i16 {
        ApiKey::Produce as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        let newest = if self.batches.iter().all(|batch| batch.topic_id.is_some()) { 13 } else { 12 };
        // From version 12, the leader itself adds the partition to the transaction.
        match self.transaction {
            None => 7..=newest,
            Some((_, TransactionVersion::V1)) => 7..=11,
            Some((_, TransactionVersion::V2)) => 12..=newest,
        }
    }

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let mut out = Fields { out, flexible: version >= FLEXIBLE_FROM };
        out.string(self.transaction.as_ref().map(|(id, _)| &**id));
        out.out.bytes.put_i16(ACKS_ALL);
        out.out.bytes.put_i32(millis(self.timeout));
        let topics = by_topic(&self.batches, |batch| &batch.partition);
        out.length(topics.len());
        for (name, batches) in topics {
            match batches.first().and_then(|batch| batch.topic_id) {
                Some(id) if version >= TOPIC_IDS_FROM => out.out.bytes.put_u128(id.get()),
                _ => out.string(Some(name)),
            }
            out.length(batches.len());
            for batch in batches {
                out.out.bytes.put_i32(batch.partition.partition);
                out.length(HEADER_BYTES + batch.body.len());
                out.out.bytes.put_slice(&batch.header);
                out.out.splice(&batch.body);
                out.end_struct();
            }
            out.end_struct();
        }
        out.end_struct();
        Ok(())
    }

    fn decode(&self, version: i16, body: Bytes) -> Result<(Vec<Produced>, i32), WireError> {
        let reply = response::<ProduceResponse>(body, version)?;
        let names: VecMap<_, _> = self
            .batches
            .iter()
            .filter_map(|batch| Some((batch.topic_id?.get(), batch.partition.topic())))
            .collect();
        let answers = reply.responses.iter().flat_map(|topic| {
            let name = names.get(&topic.topic_id.as_u128()).copied().unwrap_or(topic.name.as_str());
            topic
                .partition_responses
                .iter()
                .map(move |partition| ((name, partition.index), produced(partition)))
        });
        Ok((align(self.batches.iter().map(|batch| &batch.partition), answers)?, reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        // A refusal has a sentence for each bad record, which is far longer than a small record.
        let sent: usize = self.batches.iter().map(|batch| batch.body.len()).sum();
        sent.saturating_mul(32).clamp(REPLY_LIMIT, 8 * REPLY_LIMIT)
    }
}

fn produced(answer: &PartitionProduceResponse) -> Produced {
    let about_record =
        answer.record_errors.first().and_then(|record| record.batch_index_error_message.as_ref());
    // Offsets of the batch's other records are found by addition, which must not overflow.
    let possible_offsets = 0..i64::MAX - i64::from(i32::MAX);
    Produced {
        error: code(answer.error_code),
        explanation: about_record.or(answer.error_message.as_ref()).map(|text| text.to_string()),
        blamed_records: answer.record_errors.len(),
        base_offset: Some(answer.base_offset).filter(|offset| possible_offsets.contains(offset)),
        log_append_time: Some(answer.log_append_time_ms).filter(|&time| time >= 0),
        log_start_offset: answer.log_start_offset,
        leader: Leader::new(answer.current_leader.leader_id.0, answer.current_leader.leader_epoch),
    }
}

/// Writes the fields whose form differs between flexible and older versions (KIP-482).
struct Fields<'a> {
    out: &'a mut Output,
    flexible: bool,
}

impl Fields<'_> {
    fn length(&mut self, length: usize) {
        match self.flexible {
            true => put_unsigned(&mut self.out.bytes, length as u64 + 1),
            false => self.out.bytes.put_i32(length as i32),
        }
    }

    fn string(&mut self, text: Option<&str>) {
        match self.flexible {
            true => put_unsigned(&mut self.out.bytes, text.map_or(0, |text| text.len() as u64 + 1)),
            false => self.out.bytes.put_i16(text.map_or(-1, |text| text.len() as i16)),
        }
        self.out.bytes.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn end_struct(&mut self) {
        if self.flexible {
            self.out.bytes.put_u8(0);
        }
    }
}
