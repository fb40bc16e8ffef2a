//! `kafka-conformance client`: this crate passes it, broken clients fail it, and broken drivers do not stop it.

mod bad_clusters;
mod bad_drivers;
mod broken_clients;
mod kit;
mod this_crate;
