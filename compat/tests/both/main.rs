//! Black-box tests that must pass unchanged on the drop-in and on the real rust-rdkafka.
//!
//! They run on the cluster that `KAFKA_BOOTSTRAP` names, and otherwise each on a `MockCluster`. The real
//! library, which `compat/reference` builds them against, needs real Kafka: its mock has no admin requests.

mod admin;
mod base_consumer;
mod base_producer;
mod commits;
mod config;
mod errors;
mod future_producer;
mod logging;
mod lookups;
mod messages;
mod mocking;
mod partition_lists;
mod partition_queues;
mod partitioning;
mod races;
mod rebalancing;
mod runtimes;
mod security;
mod statistics;
mod stream_consumer;
mod support;
mod threaded_producer;
mod transactions;
mod util;
