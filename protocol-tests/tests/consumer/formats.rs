//! What batches may look like.

use std::io::Write;
use std::path::Path;

use kafka_txn::testing::{Api, Cluster, Fault};
use kafka_txn::{
    Address, Batch, Client, Compression, ConsumerConfig, ErrorKind, Header, Isolation, Marker,
    ProducerConfig, Record, Start, TcpConnector, TimestampType,
};
use protocol_tests::bed::Bed;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// A fixture's key or value: null, text, or bytes in hex that repeat.
fn bytes(json: &Value) -> Option<Vec<u8>> {
    let Some(hex) = json["hex"].as_str() else { return json.as_str().map(Vec::from) };
    let unit = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    Some(unit.collect::<Vec<_>>().repeat(json["times"].as_u64().unwrap() as usize))
}

/// Snappy in Java's framing and raw is among them, and so are the old formats and compacted logs.
#[tokio::test]
async fn every_log_that_other_clients_wrote_is_delivered_from_any_offset() {
    let bed = Bed::start().await;
    let partition = partition_with(&bed, "replaced by each fixture").await;
    let config = ConsumerConfig::new().isolation(Isolation::ReadUncommitted);
    let client = bed.client().await;
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/records");
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let logs: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "bin")).collect();
    assert!(logs.iter().any(|path| path.ends_with("librdkafka-snappy.bin")));
    for path in logs {
        let json: Value =
            serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        let batches = json["batches"].as_array().unwrap();
        let rule = bed.faults.on(Api::Fetch).inject(Fault::replace_records(std::fs::read(&path).unwrap()));
        for start in [0, 1, 2] {
            let data = batches.iter().filter(|batch| batch["control"] == false);
            let expected: Vec<_> = data
                .flat_map(|batch| batch["records"].as_array().unwrap())
                .map(|it| {
                    let contents = (bytes(&it["key"]), bytes(&it["value"]));
                    (it["offset"].as_i64().unwrap(), it["timestamp"].as_i64().unwrap(), contents)
                })
                .filter(|(offset, ..)| *offset >= start)
                .collect();
            let mut consumer = client.consumer(config.clone()).unwrap();
            consumer.assign(partition.clone(), Start::Offset(start)).unwrap();
            let end = batches.last().unwrap()["lastOffset"].as_i64().unwrap() + 1;
            consumer.stop_at(&partition, Some(end)).unwrap();
            let read = records(&mut consumer, usize::MAX).await;
            let read = read.iter().map(|it| {
                (
                    it.offset(),
                    it.get().timestamp().unwrap_or(-1),
                    (it.key().map(Vec::from), it.value().map(Vec::from)),
                )
            });
            assert!(read.eq(expected), "{} from {start}", path.display());
        }
        rule.remove();
    }
}

#[tokio::test]
async fn nulls_headers_and_timestamps_months_apart_come_back_exactly() {
    const MONTH: i64 = 30 * 24 * 3600 * 1000;
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, &[("retention.ms", "-1")]).await;
    let partition = kafka_txn::TopicPartition::new(&topic, 0);
    let headers = [Header::new("a", "1"), Header::null("a"), Header::new("", "")];
    let sent = [
        Record::new("value").key("key").headers(&headers).timestamp(600 * MONTH),
        Record::new("").key("").timestamp(590 * MONTH),
        Record::tombstone("key").timestamp(610 * MONTH + 1),
        Record::default().timestamp(0),
    ];
    write_batches(&bed.direct, &partition, [sent.to_vec()]).await;
    assert_eq!(bed.batches(&topic, 0).await.len(), 1);
    let read = records(&mut reader(&bed.client().await, &partition, Start::Beginning), 4).await;
    for (read, sent) in read.iter().zip(sent) {
        assert_eq!(
            format!("{:?}", read.get().to_record().headers(&headers)),
            format!("{:?}", sent.headers(&headers))
        );
        assert!(read.get().headers().iter().eq(headers.into_iter().filter(|_| read.offset() == 0)));
        assert_eq!(read.get().timestamp_type(), TimestampType::CreateTime);
    }
}

#[tokio::test]
async fn under_log_append_time_every_record_has_the_brokers_time() {
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, &[("message.timestamp.type", "LogAppendTime")]).await;
    let producer = bed.direct.producer(ProducerConfig::new()).await.unwrap();
    let first = producer.send(&*topic, Record::new("a").timestamp(5)).await.unwrap();
    let second = producer.send(&*topic, Record::new("b").timestamp(9)).await.unwrap();
    let times = [first.await.unwrap().timestamp(), second.await.unwrap().timestamp()];
    assert!(times[0] > 1_600_000_000_000);
    let read = bed.read(&topic, Isolation::ReadCommitted).await;
    let read: Vec<_> =
        read.iter().map(|it| (it.get().timestamp().unwrap(), it.get().timestamp_type())).collect();
    assert_eq!(read, times.map(|time| (time, TimestampType::LogAppendTime)));
}

#[tokio::test]
async fn the_whole_batches_before_a_cut_one_are_read_and_it_is_fetched_again() {
    let bed = Bed::start().await;
    let (partition, client) = (partition_with(&bed, "a|b|c|d").await, bed.client().await);
    let last = bed.batches(partition.topic(), 0).await[3].size();
    for cut in [1, last - 61, last - 12, last - 11, last - 1] {
        let rule = bed.faults.on(Api::Fetch).once().inject(Fault::cut_records(cut));
        let held = bed.faults.on(Api::Fetch).once().inject(Fault::hold_request());
        let mut consumer = reader(&client, &partition, Start::Beginning);
        consumer.stop_at(&partition, Some(4)).unwrap();
        assert_eq!((&*take(&mut consumer, 3).await, rule.hits()), ("a b c", 1));
        held.hit().await;
        held.release();
        assert_eq!(drain(&mut consumer).await, "d");
    }
}

#[tokio::test]
async fn a_batch_larger_than_every_fetch_limit_is_read_from_each_partition() {
    let bed = Bed::start().await;
    let topic = bed.topic(4).await;
    let large = "v".repeat(200_000);
    for partition in bed.direct.partitions(&topic).await.unwrap() {
        write(&bed.direct, &partition, &format!("{large}|{large}")).await;
    }
    let config = ConsumerConfig::new().fetch_max_bytes(100).partition_max_bytes(100).buffer_bytes(1024);
    let mut consumer = bed.client().await.consumer(config).unwrap();
    consumer.assign_topic(&topic, Start::Beginning).await.unwrap();
    assert!(rest(&mut consumer).await == [&*large; 8].join(" "));
}

#[tokio::test]
async fn a_batch_over_the_size_limit_is_reported_and_not_skipped() {
    let bed = Bed::start().await;
    for codec in [Compression::None, Compression::Zstd] {
        let partition = partition_with(&bed, "a").await;
        let producer = bed.direct.producer(ProducerConfig::new().compression(codec)).await.unwrap();
        producer.send(partition.topic(), Record::new(&[0; 50_000])).await.unwrap().await.unwrap();
        write(&bed.direct, &partition, "b").await;
        let config = ConsumerConfig::new().max_batch_bytes(10_000);
        let mut consumer = reader_with(&bed.client().await, &partition, Start::Beginning, config);
        assert_eq!(take(&mut consumer, 1).await, "a");
        let error = failure(&mut consumer).await;
        assert!(error.kind() == ErrorKind::RecordTooLarge && error.to_string().contains("10000"), "{error}");
        assert_eq!(offset(&mut consumer, &partition).await, 1);
        consumer.seek(&partition, Start::Offset(2)).unwrap();
        assert_eq!(take(&mut consumer, 1).await, "b");
    }
}

#[tokio::test]
async fn raw_batches_show_markers_and_aborted_records() {
    let bed = Bed::start().await;
    let partition = mixed_partition(&bed).await;
    let fetched = bed.client().await.fetch_raw(&partition, 3).await.unwrap();
    let shown: Vec<_> = fetched.batches().iter().map(|it| (it.base_offset(), it.marker().unwrap())).collect();
    assert_eq!(shown, [(3, None), (4, None), (5, Some(Marker::Abort)), (6, None), (7, Some(Marker::Commit))]);
    assert!(fetched.batches().iter().all(|it| it.is_transactional() && it.producer_id().is_some()));
    let aborted = Batch::from_raw(partition.clone(), &fetched.batches()[0]).unwrap();
    assert_eq!(aborted.iter().map(|it| it.value()).collect::<Vec<_>>(), [Some(&b"x"[..])]);
    assert_eq!(fetched.watermarks().high_watermark(), 8);
    assert!(bed.direct.fetch_raw(&partition, 8).await.unwrap().batches().is_empty());
    assert_eq!(bed.direct.fetch_raw(&partition, 99).await.unwrap_err().kind(), ErrorKind::OffsetOutOfRange);
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_advertises_a_bare_ipv6_address_is_reached() {
    let world = World::on(Cluster::builder().brokers(2).advertised_host("::1"), 2).await;
    world.write(1, "a").await;
    let fetches = world.faults.on(Api::Fetch).watch();
    assert_eq!(rest(&mut world.reader(ConsumerConfig::new()).await).await, "a");
    assert!(fetches.hit().await.broker().to_string().starts_with("[::1]:"));
}

async fn relay(listener: TcpListener, broker: Address) {
    while let Ok((mut near, _)) = listener.accept().await {
        let mut far = TcpStream::connect((broker.host(), broker.port())).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
    }
}

#[tokio::test]
async fn a_bare_ipv6_address_in_the_metadata_is_written_to_and_read_from_over_a_socket() {
    let bed = Bed::start().await;
    let mut advertised = Fault::default();
    for broker in bed.direct.brokers().await.unwrap().into_values() {
        let Ok(listener) = TcpListener::bind("[::1]:0").await else {
            // Unlike `eprintln!`, this shows although the test passes.
            return writeln!(std::io::stderr(), "skipped: the loopback interface has no IPv6").unwrap();
        };
        let instead = Address::new("::1", listener.local_addr().unwrap().port());
        advertised = advertised.and(Fault::advertise(&broker, &instead));
        tokio::spawn(relay(listener, broker));
    }
    bed.faults.on(Api::Metadata).inject(advertised);
    let connector = bed.faults.connector(TcpConnector::default());
    let client = Client::builder([&bed.bootstrap]).connector(connector).connect().await.unwrap();
    let requests = [Api::Produce, Api::Fetch].map(|api| bed.faults.on(api).watch());
    let partition = partition_with(&bed, "a").await;
    write(&client, &partition, "b").await;
    assert_eq!(rest(&mut reader(&client, &partition, Start::Beginning)).await, "a b");
    for request in requests {
        assert_eq!(request.hit().await.broker().host(), "::1");
    }
}
