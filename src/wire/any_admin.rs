//! The calls of administration as one kind of request, which no state machine looks into.
//!
//! Their encoders and decoders are large, and most programs use few of them. Behind this type, and marked
//! `#[inline]`, each is compiled only into a program that makes the call.

use std::any::Any;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use super::calls::*;
use super::{Call, Exchange, Failure, Output, Request, Typed, WireError};

type AnyReply = Box<dyn Any + Send + Sync>;

pub(crate) struct AnyAdmin {
    pub(super) name: &'static str,
    call: Box<dyn Call<Reply = AnyReply> + Send + Sync>,
}

struct Boxing<C> {
    call: C,
}

/// All of [`Call`] that does not concern the reply's type.
macro_rules! forward {
    () => {
        fn api_key(&self) -> i16 {
            self.call.api_key()
        }

        fn versions(&self) -> RangeInclusive<i16> {
            self.call.versions()
        }

        fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
            self.call.encode(version, out)
        }

        fn patience(&self) -> Duration {
            self.call.patience()
        }

        fn reply_limit(&self) -> usize {
            self.call.reply_limit()
        }
    };
}

impl<C: Call<Reply: Send + Sync + 'static>> Call for Boxing<C> {
    type Reply = AnyReply;

    forward!();

    fn decode(&self, version: i16, body: Bytes) -> Result<(AnyReply, i32), WireError> {
        let (reply, throttle) = self.call.decode(version, body)?;
        Ok((Box::new(reply), throttle))
    }
}

impl Call for AnyAdmin {
    type Reply = AnyReply;

    forward!();

    fn decode(&self, version: i16, body: Bytes) -> Result<(AnyReply, i32), WireError> {
        self.call.decode(version, body)
    }
}

impl fmt::Debug for AnyAdmin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

macro_rules! admin_calls {
    ($($call:ident),*) => {$(
        impl From<$call> for Request {
            #[inline]
            fn from(call: $call) -> Self {
                Self::AnyAdmin(AnyAdmin { name: stringify!($call), call: Box::new(Boxing { call }) })
            }
        }

        impl Typed for $call {
            #[inline]
            fn result(exchange: Exchange) -> Option<Result<Self::Reply, Failure>> {
                AnyAdmin::result(exchange)?.map(|reply| Some(*reply.downcast().ok()?)).transpose()
            }
        }
    )*};
}

admin_calls!(
    AlterConfigs,
    CreatePartitions,
    CreateTopic,
    DeleteRecords,
    DeleteTopic,
    DescribeConfigs,
    DescribeProducers,
    DescribeTopics,
    ListTransactions,
    WriteAbortMarker
);
#[cfg(feature = "groups")]
admin_calls!(AllOffsets, DeleteGroup, DeleteOffsets, DescribeClassicGroup, DescribeConsumerGroup, ListGroups);
