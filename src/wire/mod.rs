//! Kafka's requests and replies as plain Rust values, and their bytes.
//!
//! This is the only part of the client that knows `kafka-protocol`. Each call pins the versions that it
//! speaks, so that upgrading that crate cannot switch on new semantics.

#[cfg(feature = "admin")]
mod any_admin;
mod calls;
#[cfg(feature = "groups")]
mod embedded;
mod frame;
pub(crate) mod guard;
mod request;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use calls::*;
#[cfg(feature = "groups")]
pub(crate) use embedded::{Assignment, Subscription};
pub(crate) use frame::{Input, Output, Segments};
pub(crate) use request::{Exchange, Request, Typed};

use crate::error::Error;

/// The most that a reply may hold, unless its call expects more.
const REPLY_LIMIT: usize = 4 << 20;

/// One kind of request, and how to read its reply.
pub(crate) trait Call {
    type Reply;

    fn api_key(&self) -> i16;

    /// The versions that mean what this request intends. The highest that the broker knows is used.
    fn versions(&self) -> RangeInclusive<i16>;

    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError>;

    /// Returns the reply, and the milliseconds for which the broker throttles the connection.
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError>;

    /// How long the broker may hold the request on purpose, on top of the request timeout.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    fn reply_limit(&self) -> usize {
        REPLY_LIMIT
    }
}

/// Why a call has no reply. Every decision about duplicates rests on this difference.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// The broker never got the whole request, so it did nothing.
    NotSent(Error),
    /// The broker may have applied the request, or may still.
    Unanswered(Error),
}

impl Failure {
    pub(crate) fn error(&self) -> &Error {
        let (Self::NotSent(error) | Self::Unanswered(error)) = self;
        error
    }

    pub(crate) fn may_be_applied(&self) -> bool {
        matches!(self, Self::Unanswered(_))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::NotSent(error) | Failure::Unanswered(error)) = failure;
        error
    }
}

/// A message that cannot be encoded or decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WireError(String);

impl WireError {
    fn new(why: impl std::fmt::Display) -> Self {
        Self(why.to_string().trim_end().to_owned())
    }
}

fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
