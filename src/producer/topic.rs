use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use crate::driver::producer::{Destination, Shared, TopicSlots, new_cursor};
use crate::error::Error;

/// A topic that a producer has looked up. Sending to it is a little cheaper than sending by name.
///
/// Each clone fills its own batch with keyless records, and the clones take the partitions in turn. So
/// giving one to each sending task spreads the tasks out.
pub struct Topic {
    slots: Arc<TopicSlots>,
    cursor: AtomicUsize,
}

impl Topic {
    pub(crate) async fn look_up(producer: &Shared, name: &str) -> Result<Self, Error> {
        match producer.topic(name) {
            Some(slots) => Ok(Self::new(slots)),
            None => producer.look_up(name, 0).await.map(Self::new),
        }
    }

    fn new(slots: Arc<TopicSlots>) -> Self {
        Self { cursor: new_cursor(), slots }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.slots.name
    }

    /// The number of partitions, as of the latest metadata.
    pub fn partition_count(&self) -> i32 {
        self.slots.partition_count() as i32
    }

    /// Whether the partition exists and has a leader, as of the latest metadata.
    pub fn has_leader(&self, partition: i32) -> bool {
        partition.try_into().is_ok_and(|partition| self.slots.has_leader(partition))
    }
}

impl Clone for Topic {
    fn clone(&self) -> Self {
        Self::new(self.slots.clone())
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name()).finish()
    }
}

/// A topic's name, or a [`Topic`].
pub trait AsTopic: sealed::Sealed + Sync {}

impl<T: sealed::Sealed + Sync + ?Sized> AsTopic for T {}

mod sealed {
    use super::{Arc, Cow, Destination, Topic};

    #[derive(Debug)]
    pub struct Opaque<'a>(pub(crate) Destination<'a>);

    pub trait Sealed {
        fn destination(&self) -> Opaque<'_>;
    }

    impl Sealed for Topic {
        #[inline]
        fn destination(&self) -> Opaque<'_> {
            Opaque(Destination::Known(&self.slots, &self.cursor))
        }
    }

    impl Sealed for str {
        #[inline]
        fn destination(&self) -> Opaque<'_> {
            Opaque(Destination::Named(self))
        }
    }

    impl Sealed for String {
        fn destination(&self) -> Opaque<'_> {
            self.as_str().destination()
        }
    }

    impl Sealed for Cow<'_, str> {
        fn destination(&self) -> Opaque<'_> {
            (**self).destination()
        }
    }

    impl<T: Sealed + ?Sized> Sealed for Box<T> {
        fn destination(&self) -> Opaque<'_> {
            (**self).destination()
        }
    }

    impl<T: Sealed + ?Sized> Sealed for &T {
        fn destination(&self) -> Opaque<'_> {
            (**self).destination()
        }
    }

    impl<T: Sealed + ?Sized> Sealed for Arc<T> {
        fn destination(&self) -> Opaque<'_> {
            (**self).destination()
        }
    }
}
