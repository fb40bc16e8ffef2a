//! Records to send. Programs build them as struct literals too, so the fields are rust-rdkafka's.

use crate::message::{OwnedHeaders, ToBytes};
use crate::util::IntoOpaque;

macro_rules! record {
    ($(#[$about:meta])* $name:ident<$($parameter:ident),*> [$($generics:tt)*] [$($bounds:tt)*] { $($more:tt)* }) => {
        $(#[$about])*
        #[derive(Debug)]
        pub struct $name<'a, $($generics)*> {
            /// The topic's name.
            pub topic: &'a str,
            /// The partition, unless the partitioner is to choose.
            pub partition: Option<i32>,
            /// The value, unless it is null.
            pub payload: Option<&'a P>,
            /// The key, unless it is null.
            pub key: Option<&'a K>,
            /// Milliseconds since the Unix epoch. `None` and 0 mean the time of the send.
            pub timestamp: Option<i64>,
            /// The headers.
            pub headers: Option<OwnedHeaders>,
            $($more)*
        }

        impl<'a, $($bounds)*> $name<'a, $($parameter),*> {
            /// Sets the partition.
            pub fn partition(self, partition: i32) -> Self {
                Self { partition: Some(partition), ..self }
            }

            /// Sets the value.
            pub fn payload(self, payload: &'a P) -> Self {
                Self { payload: Some(payload), ..self }
            }

            /// Sets the key.
            pub fn key(self, key: &'a K) -> Self {
                Self { key: Some(key), ..self }
            }

            /// Sets the time.
            pub fn timestamp(self, timestamp: i64) -> Self {
                Self { timestamp: Some(timestamp), ..self }
            }

            /// Sets the headers.
            pub fn headers(self, headers: OwnedHeaders) -> Self {
                Self { headers: Some(headers), ..self }
            }
        }
    };
}

record! {
    /// A record for a [`BaseProducer`](super::BaseProducer) or a [`ThreadedProducer`](super::ThreadedProducer).
    BaseRecord<K, P, D>
    [K: ToBytes + ?Sized = (), P: ToBytes + ?Sized = (), D: IntoOpaque = ()]
    [K: ToBytes + ?Sized, P: ToBytes + ?Sized, D: IntoOpaque]
    {
        /// What the delivery callback gets with the result.
        pub delivery_opaque: D,
    }
}

record! {
    /// A record for a [`FutureProducer`](super::FutureProducer).
    FutureRecord<K, P> [K: ToBytes + ?Sized, P: ToBytes + ?Sized] [K: ToBytes + ?Sized, P: ToBytes + ?Sized] {}
}

impl<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized, D: IntoOpaque> BaseRecord<'a, K, P, D> {
    /// An empty record for a topic, with a value for the delivery callback.
    pub fn with_opaque_to(topic: &'a str, delivery_opaque: D) -> Self {
        FutureRecord::to(topic).with_opaque(delivery_opaque)
    }

    /// Sets the topic.
    pub fn topic(self, topic: &'a str) -> Self {
        Self { topic, ..self }
    }

    /// Sets the value for the delivery callback.
    pub fn delivery_opaque(self, delivery_opaque: D) -> Self {
        Self { delivery_opaque, ..self }
    }

    pub(super) fn split(self) -> (FutureRecord<'a, K, P>, D) {
        let Self { topic, partition, payload, key, timestamp, headers, delivery_opaque } = self;
        (FutureRecord { topic, partition, payload, key, timestamp, headers }, delivery_opaque)
    }
}

impl<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized> BaseRecord<'a, K, P, ()> {
    /// An empty record for a topic.
    pub fn to(topic: &'a str) -> Self {
        Self::with_opaque_to(topic, ())
    }
}

impl<'a, K: ToBytes + ?Sized, P: ToBytes + ?Sized> FutureRecord<'a, K, P> {
    /// An empty record for a topic.
    pub fn to(topic: &'a str) -> Self {
        Self { topic, partition: None, payload: None, key: None, timestamp: None, headers: None }
    }

    pub(super) fn with_opaque<D: IntoOpaque>(self, delivery_opaque: D) -> BaseRecord<'a, K, P, D> {
        let Self { topic, partition, payload, key, timestamp, headers } = self;
        BaseRecord { topic, partition, payload, key, timestamp, headers, delivery_opaque }
    }
}
