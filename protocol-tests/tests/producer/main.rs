//! The producer without transactions, and the connections under it.
//!
//! A test on a `Bed` runs on real Kafka when `KAFKA_BOOTSTRAP` is set. One on a `Sim` runs in memory, on
//! paused time. The ignored tests kill or start real nodes, and each says what it needs.

mod bad_peers;
mod buffer;
mod client;
mod closing;
mod codes;
mod connections;
mod expiry;
mod idempotence;
mod kept;
mod outage;
mod partitioning;
mod records;
mod retention;
mod settings;
mod slowness;
mod splitting;
mod support;
mod topology;
