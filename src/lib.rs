//! A Kafka client for exactly-once processing, in pure Rust.
//!
//! A [`Client`] makes:
//!
//! - a [`Producer`], whose retries neither double nor reorder records;
//! - a [`TransactionalProducer`], whose records and input offsets become visible together or not at all;
//! - a [`Consumer`], which delivers only committed records, and a [`GroupConsumer`], which shares them with others;
//! - a [`Pipeline`], which reads, processes and writes exactly once, and recovers from faults by itself.
//!
//! Start with the pipeline:
//!
//! ```no_run
//! use kafka_txn::{Client, PipelineConfig};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::builder(["localhost:9092"]).connect().await?;
//! let pipeline = client.pipeline("copier", "input", PipelineConfig::new())?;
//! pipeline.run(async move |record, effects| Ok(effects.send("output", record.to_record()))).await?;
//! # Ok(()) }
//! ```
//!
//! The same copy by hand, for one process that reads all partitions and stops at the first error:
//!
//! ```no_run
//! use kafka_txn::{Client, ConsumerConfig, ProducerConfig, Start};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::builder(["localhost:9092"]).connect().await?;
//! // This fences any predecessor, so the offsets read next are final.
//! let mut producer = client.transactional_producer("copier-1", ProducerConfig::new()).await?;
//! let partitions = client.partitions("input").await?;
//! let committed = client.committed_positions("copier", &partitions).await?;
//! let mut consumer = client.consumer(ConsumerConfig::new())?;
//! for partition in partitions {
//!     let start = committed.get(&partition).map_or(Start::Beginning, |&position| position.into());
//!     consumer.assign(partition, start)?;
//! }
//!
//! while let Some(batch) = consumer.recv().await? {
//!     let transaction = producer.begin().await?;
//!     // With the offsets first, the consumer knows of any failure from here on, and refuses to read past it.
//!     transaction.send_offsets(consumer.offsets("copier")).await?;
//!     for record in &batch {
//!         transaction.send("output", record.to_record()).await?;
//!     }
//!     // To go on after `CommitError::Aborted`, call `consumer.rewind()` first.
//!     transaction.commit().await?;
//! }
//! # Ok(()) }
//! ```
//!
//! Errors say what became of the data: see [`DeliveryError`] and [`CommitError`]. Dropping a future never
//! loses or doubles a record in silence, and the documentation of each says what it does.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `gzip`, `snappy`, `lz4`, `zstd` | yes | The codec, in pure Rust |
//! | `admin` | yes | Administration of topics, settings, groups and transactions |
//! | `groups` | yes | Consumer groups |
//! | `pipeline` | yes | The read-process-write loop with its state and sinks, and the sink for engines with their own checkpoints |
//! | `postgres` | | PostgreSQL sinks for the pipeline |
//! | `scram` | yes | The SCRAM mechanisms of [`Sasl`] |
//! | `tls-graviola` | | TLS that needs no C compiler, on x86-64 and AArch64 |
//! | `tls-ring`, `tls-aws-lc` | | TLS on those providers, which need one |
//! | `tls` | | What those three share. It promises no version of rustls. |
//! | `rustls-0_23` | | TLS on the program's own provider or configuration of that version |
//! | `zstd-c` | | The reference zstd library, which decompresses faster and needs a C compiler |
//! | `raw` | | Raw batches and raw requests, for tools |
//! | `testing` | | An in-process cluster, fault injection and a history checker |
//! | `cli` | | The `kafka-txn` program |
//!
//! Features that begin with `_` serve this repository's tests, and are no part of the API.
//!
//! The API names types of tokio 1, bytes 1 and futures 0.3, and with their features those of rustls 0.23 and
//! tokio-postgres 0.7.

mod activity;
mod address;
mod batch;
#[cfg(test)]
mod captured;
#[cfg(feature = "pipeline")]
mod checkpoint;
mod client;
mod config;
mod consumer;
mod cpu;
#[cfg(feature = "admin")]
mod description;
mod driver;
mod envelope;
mod error;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "groups")]
mod group;
#[cfg(feature = "_internals")]
#[doc(hidden)]
pub mod internals;
mod lean;
mod net;
#[cfg(feature = "pipeline")]
mod pipeline;
mod producer;
mod properties;
mod protocol;
mod record;
mod stats;
mod status;
#[cfg(feature = "testing")]
pub mod testing;
mod transaction;
mod types;
mod varint;
mod wire;

pub use activity::Activity;
pub use address::Address;
#[cfg(feature = "raw")]
pub use batch::{Marker, RawBatch};
#[cfg(feature = "pipeline")]
pub use checkpoint::{CheckpointConfig, CheckpointError, CheckpointSink, SinkSnapshot};
#[cfg(feature = "raw")]
pub use client::RawFetch;
pub use client::{Client, ClientBuilder};
#[cfg(feature = "admin")]
pub use client::{NewPartitions, NewTopic};
#[cfg(feature = "groups")]
pub use config::{Assignor, GroupConfig, GroupProtocol, Topics};
pub use config::{Compression, ConsumerConfig, OutOfRange, Partitioner, ProducerConfig};
pub use config::{OAuthToken, Password, PasswordMechanism, Sasl};
pub use consumer::{Batch, BatchIter, ConsumedRecord, Consumer, OwnedRecord};
#[cfg(feature = "admin")]
pub use description::{
    ClusterDescription, ConfigChanges, ConfigEntry, ConfigResource, ConfigSource, HangingTransaction,
    PartitionDescription, ProducerDescription, TopicDescription, TransactionFilter, TransactionListing,
};
#[cfg(all(feature = "admin", feature = "groups"))]
pub use description::{GroupDescription, GroupListing, GroupState, MemberDescription};
pub use error::{CommitError, DeliveryError, Error, ErrorCode, ErrorKind, TrySendError, Undelivered};
pub use error::{PreparedAbortError, PreparedCommitError};
#[cfg(feature = "groups")]
pub use group::{GroupConsumer, GroupEvent, Membership, Revocation};
#[cfg(feature = "tls")]
pub use net::tls::{Pem, Tls};
pub use net::{Connector, TcpConnector};
#[cfg(feature = "postgres")]
pub use pipeline::Postgres;
#[cfg(feature = "pipeline")]
pub use pipeline::{
    Advance, Audit, AuditReport, Effects, Guarantee, OnReject, Output, OutputId, Outputs, Pipeline,
    PipelineConfig, PipelineError, PipelineErrorKind, PipelineHandle, ProcessError, Processor, Progress,
    Random, Sink, State, TransactionalStore,
};
pub use producer::{AsTopic, Delivery, KeptRecord, Producer, Receipt, Scope, Topic};
pub use properties::Properties;
pub use record::{Header, HeaderIter, Headers, Record, TimestampType};
pub use stats::{BrokerStats, ConsumerStats, Latency, ProducerStats, ReadStats, WriteStats};
pub use status::{TransactionDescription, TransactionState};
pub use transaction::{BeginError, Prepared, PreparedToken};
pub use transaction::{GroupOffsets, OwnedTransaction, Transaction, TransactionalProducer, Writer};
pub use types::{
    CommittedOffset, Isolation, Position, ProducerIdentity, Start, StoredOffset, TopicPartition, Watermarks,
};

/// Compiles the samples of the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => { $(#[doc = include_str!($path)] mod $name {})* };
    }

    pages! {
        readme: "../README.md",
        configuration: "../docs/configuration.md",
        groups: "../docs/groups.md",
        pipelines: "../docs/pipelines.md",
        producing: "../docs/producing.md",
        security: "../docs/security.md",
        sinks: "../docs/sinks.md",
        state: "../docs/state.md",
        testing: "../docs/testing.md",
        two_phase_commit: "../docs/two-phase-commit.md",
    }
}

/// Property tests draw the same cases on every run, so that none is flaky.
#[cfg(test)]
fn seeded_proptest() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
