//! The clients' settings, and one interface over the two producers that report deliveries by callback.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use common::{Args, BATCH_BYTES, Meter};
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientConfig, ClientContext};

pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const PAUSE: Duration = Duration::from_millis(1);
pub type Base = BaseProducer<Acks>;
pub type Threaded = ThreadedProducer<Acks>;
/// The opaque is the send time in nanoseconds for a sampled record, else zero.
pub type Outgoing<'a> = BaseRecord<'a, [u8], [u8], usize>;

pub struct Acks {
    pub origin: Instant,
    count: AtomicUsize,
    latencies: Mutex<Vec<Duration>>,
}

impl Acks {
    pub fn new() -> Self {
        Self { origin: Instant::now(), count: 0.into(), latencies: Mutex::default() }
    }

    pub fn finish(&self, mut meter: Meter) {
        assert_eq!(self.count.load(Relaxed), meter.records);
        meter.latencies.append(&mut self.latencies.lock().unwrap());
        meter.report();
    }
}

impl ClientContext for Acks {}

impl ProducerContext for Acks {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: usize) {
        assert!(result.is_ok(), "{result:?}");
        self.count.fetch_add(1, Relaxed);
        if sent != 0 {
            self.latencies.lock().unwrap().push(self.origin.elapsed() - Duration::from_nanos(sent as u64));
        }
    }
}

fn connection(args: &Args) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", args.text("bootstrap"));
    if let Some([ca, certificate, key]) = args.tls_files() {
        config
            .set("security.protocol", "ssl")
            .set("ssl.ca.location", ca)
            .set("ssl.certificate.location", certificate)
            .set("ssl.key.location", key);
    }
    config
}

pub fn producer_config(args: &Args) -> ClientConfig {
    let mut config = connection(args);
    config
        .set("enable.idempotence", "true")
        .set("acks", "all")
        .set("linger.ms", args.linger().as_millis().to_string())
        .set("batch.size", BATCH_BYTES.to_string())
        .set("batch.num.messages", "100000")
        .set("queue.buffering.max.kbytes", (args.buffer_bytes() >> 10).to_string())
        .set("queue.buffering.max.messages", "10000000")
        .set("partitioner", "murmur2_random")
        .set("compression.type", args.text("codec"));
    if let Some(level) = args.zstd_level() {
        config.set("compression.level", level.to_string());
    }
    if args.number("backoff-ms") > 0 {
        config.set("retry.backoff.ms", args.text("backoff-ms"));
    }
    config
}

pub fn transactional<P: Sender>(args: &Args) -> P {
    let mut config = producer_config(args);
    let producer: P =
        config.set("transactional.id", args.text("id")).create_with_context(Acks::new()).unwrap();
    // Asking for metadata first connects at once, where init alone can wait for a retry timer.
    producer.client().fetch_metadata(Some(args.text("topic")), TIMEOUT).unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    producer
}

pub fn consumer(args: &Args) -> BaseConsumer {
    connection(args)
        .set("group.id", args.text("id"))
        .set("isolation.level", "read_committed")
        .set("check.crcs", "true")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "earliest")
        .set("fetch.queue.backoff.ms", "5")
        .create()
        .unwrap()
}

pub fn record<'a>(topic: &'a str, key: &'a [u8], value: &'a [u8], sent: usize) -> Outgoing<'a> {
    BaseRecord::with_opaque_to(topic, sent).key(key).payload(value)
}

/// Retries while the buffer is full.
pub fn offer<R, T>(mut record: R, send: impl Fn(R) -> Result<T, (KafkaError, R)>, wait: impl Fn()) -> T {
    loop {
        match send(record) {
            Ok(sent) => return sent,
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), back)) => record = back,
            Err((error, _)) => panic!("{error}"),
        }
        wait();
    }
}

pub trait Sender: Producer<Acks> + FromClientConfigAndContext<Acks> + Sync {
    fn put(&self, record: Outgoing);
    /// Serves delivery reports.
    fn serve(&self) {}
    /// Flushes. The wrapper's own flush, which its commit calls, waits in whole steps of 100 ms.
    fn drain(&self);
}

impl Sender for Base {
    fn put(&self, record: Outgoing) {
        offer(record, |r| self.send(r), || self.poll(PAUSE));
    }

    fn serve(&self) {
        self.poll(Duration::ZERO);
    }

    fn drain(&self) {
        while self.flush(PAUSE).is_err() {}
    }
}

impl Sender for Threaded {
    fn put(&self, record: Outgoing) {
        offer(record, |r| self.send(r), || std::thread::sleep(PAUSE));
    }

    /// The wrapper's flush would sleep for all of its timeout, since the producer's own thread takes the reports.
    #[cfg(feature = "librdkafka")]
    #[allow(unsafe_code, reason = "without this call the peer would commit ten times a second")]
    fn drain(&self) {
        // SAFETY: the handle lives as long as `self`.
        let code = unsafe { rdkafka::bindings::rd_kafka_flush(self.client().native_ptr(), 60_000) };
        assert_eq!(code as i32, 0);
    }

    #[cfg(not(feature = "librdkafka"))]
    fn drain(&self) {
        self.flush(TIMEOUT).unwrap();
    }
}
