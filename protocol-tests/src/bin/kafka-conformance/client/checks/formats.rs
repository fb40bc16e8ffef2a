//! Records keep their contents, on the way out and on the way in.

use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Compression, Header, OwnedRecord, ProducerConfig, Record};
use serde_json::{Value, json};

use super::super::batch;
use super::super::consumer::{Consumer, Reading};
use super::super::producer::{Producer, Settings};
use super::super::seed::seed;
use super::super::stage::{Stage, Topic, hitch};
use super::checks;
use super::reading::alternating;
use crate::check::{Checked, Finding};

/// Keeps a consumer from spinning on a reply that never changes.
const REFETCH_DELAY: Duration = Duration::from_millis(200);

checks! {
    "format.writes-fields", 82,
    "Null and empty keys and values, repeated and null headers, and timestamps far apart are stored as sent.",
    writes_fields();

    "format.writes-gzip", 98, "A transaction compressed with gzip is stored as sent.", writes("gzip");
    "format.writes-snappy", 98, "A transaction compressed with snappy is stored as sent.", writes("snappy");
    "format.writes-lz4", 57, "A transaction compressed with lz4 is stored as sent.", writes("lz4");
    "format.writes-zstd", 110, "A transaction compressed with zstd is stored as sent.", writes("zstd");

    "format.reads-fields", 82,
    "Null and empty keys and values, repeated and null headers, and timestamps far apart are delivered as stored.",
    reads_fields("CreateTime");

    "format.reads-log-append-time", 32,
    "On a topic with LogAppendTime, each record has the broker's timestamp.",
    reads_fields("LogAppendTime");

    "format.reads-gzip", 98, "Of gzip batches, the committed ones are delivered.", reads(Compression::Gzip);
    "format.reads-snappy", 98, "Of snappy batches, the committed ones are delivered.", reads(Compression::Snappy);
    "format.reads-lz4", 57, "Of lz4 batches, the committed ones are delivered.", reads(Compression::Lz4);
    "format.reads-zstd", 110, "Of zstd batches, the committed ones are delivered.", reads(Compression::Zstd);

    "format.reads-bare-snappy", 98,
    "A snappy batch without Java's framing, as librdkafka writes it, is delivered.",
    reads_bare_snappy();

    "format.reads-compacted", 98,
    "In a compacted log, with gaps and an empty batch, each record is delivered with its own offset.",
    reads_compacted();

    "format.corrupt-batch", 98,
    "A batch with a wrong checksum is neither delivered nor skipped in silence.",
    corrupt_batch();
}

struct Sample {
    key: Option<&'static str>,
    value: Option<&'static str>,
    headers: &'static [(&'static str, Option<&'static str>)],
    timestamp: i64,
}

/// The times are months apart, which overflows a 32-bit delta, and out of order.
const SAMPLES: [Sample; 4] = [
    Sample { key: None, value: Some("no key"), headers: &[], timestamp: 1_700_000_000_000 },
    Sample { key: Some(""), value: Some(""), headers: &[("empty", Some(""))], timestamp: 1_710_000_000_001 },
    Sample { key: Some("tombstone"), value: None, headers: &[("null", None)], timestamp: 1_690_000_000_002 },
    Sample {
        key: Some("clé"),
        value: Some("12 €"),
        headers: &[("twice", Some("1")), ("between", Some("ü")), ("twice", Some("2"))],
        timestamp: 1_700_000_000_003,
    },
];

impl Sample {
    fn fields(&self) -> Value {
        json!({"key": self.key, "value": self.value, "headers": self.headers, "timestamp": self.timestamp})
    }
}

fn fields_of(record: &OwnedRecord) -> Value {
    let (record, text) = (record.get(), String::from_utf8_lossy);
    let headers: Vec<_> = record.headers().iter().map(|it| (text(it.name()), it.value().map(text))).collect();
    let (key, value) = (record.key().map(text), record.value().map(text));
    json!({"key": key, "value": value, "headers": headers, "timestamp": record.timestamp().unwrap_or(-1)})
}

fn compare(how: &str, wanted: &[Value], actual: &[Value]) -> Checked {
    match wanted.iter().zip(actual).find(|(wanted, actual)| wanted != actual) {
        Some((wanted, actual)) => Err(Finding::failed(format_args!("{wanted} was {how} as {actual}"))),
        None if wanted.len() == actual.len() => Ok(()),
        None => {
            Err(Finding::failed(format_args!("{} records were {how}, not {}", actual.len(), wanted.len())))
        }
    }
}

async fn writes_fields(stage: &Stage<'_>) -> Checked {
    let topic = stage.unjudged_topic(1, &[]).await?;
    let mut producer = Producer::open(stage, &Settings::idempotent()).await?;
    // The first send waits for metadata. Those of the second round share a batch.
    let sent: Vec<_> = SAMPLES.iter().chain(&SAMPLES).map(Sample::fields).collect();
    for round in sent.chunks(SAMPLES.len()) {
        for record in round {
            producer.send_record(&topic, record.clone()).await?;
        }
        producer.flush().await?.or_fail()?;
    }
    compare("stored", &sent, &stage.committed(&topic).await?.iter().map(fields_of).collect::<Vec<_>>())
}

async fn writes(stage: &Stage<'_>, compression: &'static str) -> Checked {
    let topic = stage.topic(1).await?;
    let mut producer =
        Producer::open(stage, &Settings { compression, ..Settings::transactional(stage) }).await?;
    producer.begin().await?.or_fail()?;
    // The last value spans several blocks of each codec.
    for size in [10, 1000, 1000, 200_000] {
        let value = stage.value() + &".".repeat(size);
        producer.send_value(&topic, 0, &value).await?;
    }
    producer.flush().await?.or_fail()?;
    producer.commit().await?.or_fail()
}

async fn reads_fields(stage: &Stage<'_>, timestamp_type: &str) -> Checked {
    let topic = stage.unjudged_topic(1, &[("message.timestamp.type", timestamp_type)]).await?;
    let producer = stage.direct().producer(ProducerConfig::new()).await.map_err(hitch)?;
    let mut deliveries = Vec::new();
    for Sample { key, value, headers, timestamp } in SAMPLES {
        let header = |&(name, value): &(_, Option<&'static str>)| {
            value.map_or(Header::null(name), |it| Header::new(name, it))
        };
        let headers: Vec<_> = headers.iter().map(header).collect();
        let record =
            value.map_or(Record::tombstone(""), Record::new).headers(&headers[..]).timestamp(timestamp);
        let record = key.map_or(record, |key| record.key(key));
        deliveries.push(producer.send(&*topic.name, record).await.map_err(hitch)?);
    }
    let mut stored = Vec::new();
    for (sample, delivery) in SAMPLES.iter().zip(deliveries) {
        stored.push(Sample { timestamp: delivery.await.map_err(hitch)?.timestamp(), ..*sample }.fields());
    }
    let mut consumer = Consumer::open(stage, &topic, Reading::PLAIN).await?;
    consumer.poll_until(|it| it.has_reached(SAMPLES.len() as i64 - 1)).await?;
    let fields = |record: &Value| {
        Value::from_iter(["key", "value", "headers", "timestamp"].map(|name| (name, record[name].clone())))
    };
    compare("delivered", &stored, &consumer.delivered.iter().map(|it| fields(&it.whole)).collect::<Vec<_>>())
}

async fn reads(stage: &Stage<'_>, compression: Compression) -> Checked {
    let topic = alternating(stage, compression).await?;
    Consumer::open(stage, &topic, Reading::PLAIN).await?.read_to_end().await
}

/// A topic with the offsets 0 to 9, whose Fetch replies all hold `batches` instead.
async fn served_as(stage: &Stage<'_>, batches: Vec<u8>) -> Checked<Topic> {
    let topic = stage.unjudged_topic(1, &[]).await?;
    seed(stage, &topic, 10).await?;
    let served = Fault::replace_records(batches);
    stage.faults().on(Api::Fetch).topic(&topic.name).once().inject(served.clone());
    stage.faults().on(Api::Fetch).topic(&topic.name).inject(served.and(Fault::delay_reply(REFETCH_DELAY)));
    Ok(topic)
}

async fn delivers(stage: &Stage<'_>, batches: Vec<u8>, wanted: &[(i64, &str)]) -> Checked {
    let topic = served_as(stage, batches).await?;
    let mut consumer = Consumer::open(stage, &topic, Reading::PLAIN).await?;
    consumer.poll_until(|it| it.has_reached(9) || it.delivered.len() >= wanted.len()).await?;
    let delivered: Vec<_> = consumer.delivered.iter().map(|it| json!((it.offset, &it.value))).collect();
    compare("delivered", &wanted.iter().map(|it| json!(it)).collect::<Vec<_>>(), &delivered)
}

async fn reads_bare_snappy(stage: &Stage<'_>) -> Checked {
    let records: Vec<_> = (0..).zip("a b c d e f g h i j".split(' ')).collect();
    delivers(stage, batch::bare_snappy(0..=9, &records), &records).await
}

async fn reads_compacted(stage: &Stage<'_>) -> Checked {
    let records = [(1, "second"), (3, "fourth"), (9, "last")];
    let batches =
        [batch::plain(0..=4, &records[..2]), batch::plain(5..=7, &[]), batch::plain(8..=9, &records[2..])];
    delivers(stage, batches.concat(), &records).await
}

async fn corrupt_batch(stage: &Stage<'_>) -> Checked {
    let mut damaged = batch::plain(0..=0, &[(0, "pay 10")]);
    let digit = damaged.len() - 3;
    damaged[digit] = b'9';
    let topic = served_as(stage, [damaged, batch::plain(1..=9, &[(9, "behind it")])].concat()).await?;
    let fetches = stage.faults().on(Api::Fetch).watch();
    let mut consumer = Consumer::open(stage, &topic, Reading::UNDER_FAULTS).await?;
    // To ask again and again, without a word, loses nothing.
    consumer.poll_until(|it| it.errors > 0 || !it.delivered.is_empty() || fetches.hits() > 5).await?;
    match consumer.delivered.first() {
        Some(record) if record.offset == 0 => {
            Err(Finding::failed(format_args!("\"pay 10\" was damaged, and delivered as {:?}", record.value)))
        }
        Some(_) if consumer.errors == 0 => {
            Err(Finding::failed("the damaged batch was skipped without an error"))
        }
        _ => Ok(()),
    }
}
