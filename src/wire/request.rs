//! All calls as one type, for the connection that carries them.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, ResponseHeader};

#[cfg(feature = "admin")]
use super::any_admin::AnyAdmin;
use super::calls::*;
use super::{Call, Failure, Output, Segments, WireError, guard};

/// A call that can travel as a [`Request`].
pub(crate) trait Typed: Call + Into<Request> {
    /// The result in `exchange`, if that is of this call's kind.
    fn result(exchange: Exchange) -> Option<Result<Self::Reply, Failure>>;
}

macro_rules! requests {
    ($($(#[$only:meta])? $call:ident,)*) => {
        #[derive(Debug)]
        pub(crate) enum Request {
            $($(#[$only])? $call($call),)*
        }

        /// A finished call. It hands the request back, so that its maker need not remember what it asked.
        #[derive(Debug)]
        #[allow(dead_code, reason = "not every maker needs its request back")]
        pub(crate) enum Exchange {
            $($(#[$only])? $call($call, Result<<$call as Call>::Reply, Failure>),)*
        }

        $(
            $(#[$only])?
            impl From<$call> for Request {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }

            $(#[$only])?
            impl Typed for $call {
                fn result(exchange: Exchange) -> Option<Result<Self::Reply, Failure>> {
                    if let Exchange::$call(_, result) = exchange { Some(result) } else { None }
                }
            }
        )*

        impl Exchange {
            pub(crate) fn is_answered(&self) -> bool {
                match self { $($(#[$only])? Self::$call(_, result) => result.is_ok(),)* }
            }
        }

        impl Request {
            pub(crate) fn name(&self) -> &'static str {
                #[cfg(feature = "admin")]
                if let Self::AnyAdmin(call) = self {
                    return call.name;
                }
                match self { $($(#[$only])? Self::$call(_) => stringify!($call),)* }
            }

            pub(crate) fn api_key(&self) -> i16 {
                match self { $($(#[$only])? Self::$call(call) => call.api_key(),)* }
            }

            pub(crate) fn versions(&self) -> RangeInclusive<i16> {
                match self { $($(#[$only])? Self::$call(call) => call.versions(),)* }
            }

            pub(crate) fn patience(&self) -> Duration {
                match self { $($(#[$only])? Self::$call(call) => call.patience(),)* }
            }

            pub(crate) fn reply_limit(&self) -> usize {
                match self { $($(#[$only])? Self::$call(call) => call.reply_limit(),)* }
            }

            pub(crate) fn fail(self, failure: Failure) -> Exchange {
                match self { $($(#[$only])? Self::$call(call) => Exchange::$call(call, Err(failure)),)* }
            }

            fn encode_body(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
                match self { $($(#[$only])? Self::$call(call) => call.encode(version, out),)* }
            }

            #[allow(clippy::result_large_err, reason = "the request goes back to its owner either way")]
            fn decode_body(self, version: i16, body: Bytes) -> Result<(Exchange, i32), (Self, WireError)> {
                match self {
                    $($(#[$only])? Self::$call(call) => match call.decode(version, body) {
                        Ok((reply, throttle)) => Ok((Exchange::$call(call, Ok(reply)), throttle)),
                        Err(error) => Err((Self::$call(call), error)),
                    },)*
                }
            }
        }
    };
}

requests! {
    AddOffsetsToTxn,
    AddPartitionsToTxn,
    #[cfg(feature = "admin")]
    AnyAdmin,
    ApiVersions,
    DescribeTransaction,
    EndTxn,
    Fetch,
    FindCoordinator,
    #[cfg(feature = "groups")]
    GroupHeartbeat,
    #[cfg(feature = "groups")]
    Heartbeat,
    InitProducerId,
    #[cfg(feature = "groups")]
    JoinGroup,
    #[cfg(feature = "groups")]
    LeaveGroup,
    ListOffsets,
    #[cfg(feature = "groups")]
    ListTopics,
    Metadata,
    #[cfg(feature = "groups")]
    OffsetCommit,
    OffsetFetch,
    OffsetForLeaderEpoch,
    Produce,
    #[cfg(feature = "raw")]
    Raw,
    SaslAuthenticate,
    SaslHandshake,
    #[cfg(feature = "groups")]
    SyncGroup,
    TxnOffsetCommit,
}

impl Request {
    fn header_versions(&self, version: i16) -> (i16, i16) {
        // Every API that is newer than `kafka-protocol` is flexible from its first version.
        let versions =
            |api: ApiKey| (api.request_header_version(version), api.response_header_version(version));
        ApiKey::try_from(self.api_key()).map_or((2, 1), versions)
    }

    /// Appends the request's frame to `queue`, whole or not at all.
    pub(crate) fn encode(
        &self,
        version: i16,
        correlation: i32,
        client_id: &str,
        queue: &mut Segments,
    ) -> Result<(), WireError> {
        let mut out = Output::new();
        out.bytes.put_i16(self.api_key());
        out.bytes.put_i16(version);
        out.bytes.put_i32(correlation);
        out.bytes.put_i16(client_id.len() as i16);
        out.bytes.put_slice(client_id.as_bytes());
        if self.header_versions(version).0 >= 2 {
            out.bytes.put_u8(0);
        }
        self.encode_body(version, &mut out)?;
        out.finish(queue)
    }

    /// Reads the reply in `frame`, and the time for which the broker throttles the connection.
    #[allow(clippy::result_large_err, reason = "the request goes back to its owner either way")]
    pub(crate) fn decode(
        self,
        version: i16,
        correlation: i32,
        mut frame: Bytes,
    ) -> Result<(Exchange, Duration), (Self, WireError)> {
        // Being flexible only skips the trial run, and a header has no `i32` count to try.
        let header = guard::decode::<ResponseHeader>(&mut frame, self.header_versions(version).1, true);
        match header.map(|header| header.correlation_id) {
            Ok(answered) if answered == correlation => {
                let (exchange, throttle) = self.decode_body(version, frame)?;
                Ok((exchange, Duration::from_millis(throttle.try_into().unwrap_or(0))))
            }
            Ok(other) => {
                Err((self, WireError::new(format_args!("it has correlation id {other}, not {correlation}"))))
            }
            Err(error) => Err((self, error)),
        }
    }
}
