//! What a record costs in each step, without a network. `cargo bench` runs it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use kafka_txn::internals::{BatchCodec, count_committed};
use kafka_txn::testing::Cluster;
use kafka_txn::{AsTopic, Client, Compression, Producer, ProducerConfig, Record};
use tokio::runtime::Runtime;

const RECORDS: usize = 4000;
const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

/// Keys of 16 bytes, and values of 100 that compress as events do.
fn events() -> Vec<(String, String)> {
    let mut random = fastrand::Rng::with_seed(0);
    let event = |_| {
        let (account, cents, order) = (random.u32(..1_000_000), random.u32(..100_000), random.u64(..));
        let value =
            format!(r#"{{"account":{account},"cents":{cents},"currency":"EUR","order":"{order:x}"}}"#);
        (format!("account-{account:08}"), format!("{value:100}"))
    };
    (0..RECORDS).map(event).collect()
}

fn records(events: &[(String, String)]) -> Vec<Record<'_>> {
    events.iter().map(|(key, value)| Record::new(value).key(key)).collect()
}

fn encode(criterion: &mut Criterion) {
    let (events, mut codec, mut log) = (events(), BatchCodec::default(), Vec::new());
    let (records, mut group) = (records(&events), criterion.benchmark_group("encode"));
    group.throughput(Throughput::Elements(RECORDS as u64));
    for compression in CODECS {
        group.bench_function(compression.to_string(), |bencher| {
            bencher.iter(|| {
                log.clear();
                codec.encode(black_box(&records), compression, 1, &mut log).unwrap();
            });
        });
    }
}

fn decode(criterion: &mut Criterion) {
    let (events, mut codec) = (events(), BatchCodec::default());
    let mut group = criterion.benchmark_group("decode");
    group.throughput(Throughput::Elements(RECORDS as u64));
    for compression in CODECS {
        let mut log = Vec::new();
        codec.encode(&records(&events), compression, 1, &mut log).unwrap();
        let log = Bytes::from(log);
        group.bench_function(compression.to_string(), |bencher| {
            bencher.iter(|| assert_eq!(codec.decode(log.clone()).unwrap(), RECORDS));
        });
    }
}

/// A log of transactions with one batch and one marker each, of which every tenth is aborted.
#[derive(Default)]
struct Log {
    bytes: Vec<u8>,
    end: i64,
    aborted: Vec<(i64, i64)>,
}

impl Log {
    fn of(records: &[Record<'_>], per_transaction: usize) -> Self {
        let mut log = Self::default();
        for (number, records) in records.chunks(per_transaction).enumerate() {
            let (producer, commits) = (number as i64 % 7, number % 10 > 0);
            log.aborted.extend((!commits).then_some((producer, log.end)));
            log.push(records, producer, false);
            log.push(&[Record::new(&[0; 6]).key(&[0, 0, 0, commits.into()])], producer, true);
        }
        log
    }

    /// Sets what only a broker may: the offset, and the attribute of a control batch.
    fn push(&mut self, records: &[Record<'_>], producer: i64, is_control: bool) {
        let start = self.bytes.len();
        BatchCodec::default().encode(records, Compression::None, producer, &mut self.bytes).unwrap();
        let batch = &mut self.bytes[start..];
        batch[..8].copy_from_slice(&self.end.to_be_bytes());
        batch[22] |= u8::from(is_control) << 5;
        let checksum = crc32c::crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
        self.end += records.len() as i64;
    }
}

fn filter(criterion: &mut Criterion) {
    let (events, mut group) = (events(), criterion.benchmark_group("filter"));
    group.throughput(Throughput::Elements(RECORDS as u64));
    for per_transaction in [1, 400] {
        let Log { bytes, aborted, .. } = Log::of(&records(&events), per_transaction);
        let bytes = Bytes::from(bytes);
        group.bench_function(format!("{per_transaction} per transaction"), |bencher| {
            bencher.iter(|| assert_eq!(count_committed(bytes.clone(), &aborted).unwrap(), RECORDS / 10 * 9));
        });
    }
}

/// The driver shares the thread, so it runs only between rounds, where it discards the batches.
fn time_sends(
    runtime: &Runtime,
    producer: &Producer,
    topic: &impl AsTopic,
    records: &[Record<'_>],
) -> Duration {
    let began = Instant::now();
    for &record in records {
        black_box(producer.try_send(topic, record).expect("the buffer has room"));
    }
    let took = began.elapsed();
    runtime.block_on(producer.discard_queued());
    took
}

fn append(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (events, mut group) = (events(), criterion.benchmark_group("append"));
    let (records, cluster) = (records(&events), runtime.block_on(Cluster::start()).unwrap());
    let client = runtime.block_on(Client::builder([cluster.bootstrap()]).connect()).unwrap();
    let _entered = runtime.enter();
    group.throughput(Throughput::Elements(RECORDS as u64));
    for partitions in [6, 500] {
        let name = format!("{partitions}-partitions");
        cluster.create_topic(&name, partitions).unwrap();
        let producer = runtime.block_on(client.producer(ProducerConfig::new())).unwrap();
        let topic = runtime.block_on(producer.topic(&name)).unwrap();
        group.bench_function(format!("{name} by handle"), |bencher| {
            bencher.iter_custom(|rounds| {
                (0..rounds).map(|_| time_sends(&runtime, &producer, &topic, &records)).sum()
            });
        });
        group.bench_function(format!("{name} by name"), |bencher| {
            bencher.iter_custom(|rounds| {
                (0..rounds).map(|_| time_sends(&runtime, &producer, &name, &records)).sum()
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for group in [encode, decode, filter, append] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
