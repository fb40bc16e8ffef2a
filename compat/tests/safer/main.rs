//! Where the drop-in differs from rust-rdkafka on purpose, as `docs/migrating.md` lists it, and how it bears faults.
//!
//! These run on the cluster that `KAFKA_BOOTSTRAP` names, and otherwise each on a `MockCluster`.

mod consuming;
mod exactly_once;
mod network;
mod producing;
mod settings;
#[allow(dead_code, unused_imports)]
#[path = "../both/support/mod.rs"]
mod support;
