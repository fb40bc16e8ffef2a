//! How a broker answers raw requests, beyond the rules that `kafka-conformance broker --strict` checks.
//!
//! The tests run on the in-process cluster in each of its guises, or on the real cluster that
//! `KAFKA_BOOTSTRAP` names. That both pass is the evidence that the imitation is faithful. Those under
//! `control` need the in-process cluster's own controls, and always use it.

mod admin;
mod classic_groups;
mod connections;
mod consumer_groups;
mod control;
mod end_txn;
mod epochs;
mod fencing;
mod fetch;
mod offsets;
mod produce;
mod sequences;
mod support;
mod transactional_writes;
