//! The fixtures, for unit tests: bytes from real brokers, and what Kafka's own classes make of them.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::batch::{Codecs, Marker, RawBatch, Scratch};
use crate::types::{Isolation, TopicId, TopicPartition};
use crate::wire::{Fetch, FetchPartition, FetchReply, Request, Typed};

pub(crate) struct Fixture {
    pub(crate) bytes: Bytes,
    pub(crate) json: Value,
}

/// Prints each fixture's name as it is reached, so that a failure shows which it was.
pub(crate) fn each(kind: &str) -> impl Iterator<Item = Fixture> {
    crate::fuzzing::fixtures(kind).into_iter().map(|(path, bytes)| {
        println!("{}", path.display());
        let json = std::fs::read(path.with_extension("json")).unwrap();
        Fixture { bytes: bytes.into(), json: serde_json::from_slice(&json).unwrap() }
    })
}

pub(crate) fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn number<T: TryFrom<i64>>(json: &Value) -> T {
    json.as_i64().and_then(|number| number.try_into().ok()).unwrap()
}

pub(crate) fn topic_id(json: &Value) -> Option<TopicId> {
    let id = URL_SAFE_NO_PAD.decode(json.as_str()?).unwrap();
    TopicId::new(u128::from_be_bytes(id.try_into().unwrap()))
}

fn bytes(json: &Value) -> Option<Vec<u8>> {
    let Some(hex) = json["hex"].as_str() else { return json.as_str().map(Vec::from) };
    let once: Vec<_> =
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    Some(once.repeat(number(&json["times"])))
}

impl Fixture {
    /// The captured response as the reply to `call`.
    pub(crate) fn reply<C: Typed>(&self, call: C) -> C::Reply {
        let (version, correlation) = (number(&self.json["apiVersion"]), number(&self.json["correlationId"]));
        let request: Request = call.into();
        let (exchange, _) = request.decode(version, correlation, self.bytes.slice(4..)).unwrap();
        C::result(exchange).unwrap().unwrap()
    }

    pub(crate) fn fetched_partitions(&self) -> Vec<FetchPartition> {
        let topic = &self.json["request"]["topics"][0];
        let wanted = |it: &Value| FetchPartition {
            partition: TopicPartition::new(
                topic["topic"].as_str().unwrap_or("unnamed"),
                number(&it["partition"]),
            ),
            topic_id: topic_id(&topic["topicId"]),
            leader_epoch: -1,
            offset: number(&it["fetchOffset"]),
        };
        list(&topic["partitions"]).iter().map(wanted).collect()
    }

    pub(crate) fn fetch_reply(&self) -> FetchReply {
        self.reply(Fetch {
            rack: None,
            isolation: Isolation::default(),
            max_wait: Duration::ZERO,
            min_bytes: 0,
            max_bytes: 0,
            partition_max_bytes: 0,
            max_batch_bytes: 0,
            partitions: self.fetched_partitions(),
        })
    }
}

pub(crate) fn assert_record_set(mut log: Bytes, set: &Value) {
    for expected in list(&set["batches"]) {
        let batch = RawBatch::split_from(&mut log).unwrap().unwrap();
        let marker = batch.marker().unwrap().map(|it| if it == Marker::Abort { "ABORT" } else { "COMMIT" });
        let fields = json!({
            "size": batch.size(),
            "magic": batch.magic(),
            "lastOffset": batch.last_offset(),
            "partitionLeaderEpoch": batch.leader_epoch().unwrap_or(-1),
            "compression": batch.compression().unwrap().to_string(),
            "maxTimestamp": batch.max_timestamp().unwrap_or(-1),
            "producerId": batch.producer_id().unwrap_or(-1),
            "producerEpoch": batch.producer_epoch().unwrap_or(-1),
            "baseSequence": batch.base_sequence().unwrap_or(-1),
            "transactional": batch.is_transactional(),
            "control": batch.is_control(),
            "marker": marker,
        });
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(value, &expected[name], "{name}");
        }
        assert_eq!(batch.has_log_append_time(), expected["timestampType"] == "LogAppendTime");
        // An old wrapper's header has only its last offset.
        assert_eq!(
            batch.base_offset(),
            expected[if batch.magic() == 2 { "baseOffset" } else { "lastOffset" }]
        );
        assert_records(&batch, list(&expected["records"]));
    }
    assert!(RawBatch::split_from(&mut log).unwrap().is_none());
    assert_eq!(log.len(), set["trailingBytes"]);
}

fn assert_records(batch: &RawBatch, expected: &[Value]) {
    let records = batch.decode(&mut Codecs::default(), Scratch::default(), 1 << 20).unwrap();
    assert_eq!(records.entries().len(), expected.len());
    for (entry, expected) in records.entries().iter().zip(expected) {
        let record = entry.to_record(records.bytes());
        assert_eq!(entry.offset, expected["offset"]);
        assert_eq!(entry.timestamp, expected["timestamp"]);
        assert_eq!(record.key, bytes(&expected["key"]).as_deref());
        assert_eq!(record.value, bytes(&expected["value"]).as_deref());
        let headers = record.headers.iter().map(|it| (Some(it.name().to_vec()), it.value().map(Vec::from)));
        assert!(headers.eq(list(&expected["headers"]).iter().map(|it| (bytes(&it[0]), bytes(&it[1])))));
    }
}
