//! The clients' settings, and the check of each delivery.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use common::{Args, BATCH_BYTES, Meter};
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::consumer::{AutoOffsetReset, Consumer, ConsumerBuilder, IsolationLevel};
use krafka::producer::{DeliveryHandle, ProducerBuilder, TransactionalProducer};
use krafka::{Compression, Kafka, Record, Result};

/// Deliveries not yet checked, with the send time of those sampled for latency.
#[derive(Default)]
pub struct Pending(pub VecDeque<(DeliveryHandle, Option<Instant>)>);

impl Pending {
    pub fn check_ready(&mut self, meter: &mut Meter) -> Result<()> {
        while let Some((delivery, sent)) = self.0.front_mut()
            && let Poll::Ready(result) = std::pin::pin!(tokio::task::unconstrained(delivery))
                .poll(&mut Context::from_waker(Waker::noop()))
        {
            assert!(result?.is_persisted());
            meter.latencies.extend(sent.map(|t| t.elapsed()));
            self.0.pop_front();
        }
        Ok(())
    }

    /// Call after a flush or commit, when every delivery has its answer.
    pub fn check_all(&mut self, meter: &mut Meter) -> Result<()> {
        self.check_ready(meter)?;
        assert!(self.0.is_empty());
        Ok(())
    }
}

pub async fn connect(args: &Args) -> Result<Kafka> {
    let mut builder = Kafka::builder(args.text("bootstrap"));
    if let Some([ca, certificate, key]) = args.tls_files() {
        builder = builder
            .security(AuthConfig::ssl(TlsConfig::new().with_ca_cert(ca).with_client_cert(certificate, key)));
    }
    builder.connect().await
}

pub async fn producer(args: &Args) -> Result<ProducerBuilder> {
    let codec = match args.text("codec") {
        "lz4" => Compression::Lz4,
        "zstd" => Compression::Zstd,
        _ => Compression::None,
    };
    let builder = connect(args).await?.producer().linger(args.linger()).compression(codec);
    let builder = builder
        .compression_level(args.zstd_level())
        .batch_size(BATCH_BYTES)
        .buffer_memory(args.buffer_bytes())
        .delivery_timeout(Duration::from_secs(45));
    Ok(match args.number("backoff-ms") {
        0 => builder,
        ms => builder.retry_backoff(Duration::from_millis(ms as u64)),
    })
}

pub async fn transactional(args: &Args) -> Result<TransactionalProducer> {
    producer(args).await?.build_transactional(args.text("id")).await
}

pub async fn consumer(args: &Args, builder: ConsumerBuilder) -> Result<Consumer> {
    let builder = builder.isolation_level(IsolationLevel::ReadCommitted).enable_auto_commit(false);
    let builder = builder.auto_offset_reset(AutoOffsetReset::Earliest);
    match args.text("api") {
        "stock" => builder.build().await,
        _ => builder.max_poll_records(-1).max_buffered_records(0).build().await,
    }
}

pub fn record(topic: &str, key: &'static [u8], value: &'static [u8]) -> Record {
    Record::new(topic, Bytes::from_static(value)).key(Bytes::from_static(key))
}
