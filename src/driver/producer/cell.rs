//! The result of a batch, which all its records' deliveries share.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;

use super::unreported::Failures;
use crate::driver::lock;
use crate::error::DeliveryError;
use crate::protocol::idempotence::{Ack, BatchId, Resolved};

pub(crate) struct Cell {
    pub(crate) batch: BatchId,
    pub(crate) partition: i32,
    pub(crate) was_sent: AtomicBool,
    /// One part, unless the batch was split.
    parts: OnceLock<Vec<Resolved>>,
    waiters: Mutex<Vec<Waker>>,
    failures: OnceLock<Arc<Failures>>,
    /// The uncompressed records, once the batch is sealed, if the producer keeps them.
    pub(crate) records: OnceLock<Bytes>,
}

impl Cell {
    pub(super) fn new(batch: BatchId, partition: i32) -> Arc<Self> {
        Arc::new(Self {
            batch,
            partition,
            was_sent: AtomicBool::new(false),
            parts: OnceLock::new(),
            waiters: Mutex::default(),
            failures: OnceLock::new(),
            records: OnceLock::new(),
        })
    }

    /// `parts` cover all records.
    pub(super) fn resolve(&self, parts: Vec<Resolved>) -> Option<Arc<Failures>> {
        let failures = Failures::among(&parts).inspect(|failures| _ = self.failures.set(failures.clone()));
        let _ = self.parts.set(parts);
        let waiters = std::mem::take(&mut *lock(&self.waiters));
        waiters.into_iter().for_each(Waker::wake);
        failures
    }

    #[inline]
    pub(crate) fn is_resolved(&self) -> bool {
        self.parts.get().is_some()
    }

    /// `place` remembers the caller's waker, so that polling again does not add another.
    #[inline]
    pub(crate) fn poll_resolved(&self, cx: &mut Context<'_>, place: &mut Option<NonZeroU32>) -> Poll<()> {
        if self.is_resolved() {
            return Poll::Ready(());
        }
        let mut waiters = lock(&self.waiters);
        // `resolve` sets the parts before it takes the lock, so either it sees the waker or we see them.
        if self.is_resolved() {
            return Poll::Ready(());
        }
        match place.and_then(|place| waiters.get_mut(place.get() as usize - 1)) {
            Some(waker) => waker.clone_from(cx.waker()),
            None => {
                waiters.push(cx.waker().clone());
                *place = NonZeroU32::new(waiters.len() as u32);
            }
        }
        Poll::Pending
    }

    /// The result of one record, with the acknowledgement adjusted to be its own.
    #[inline]
    pub(crate) fn result(&self, record: u32) -> Option<Result<Ack, DeliveryError>> {
        let part = self.parts.get()?.iter().find(|part| part.records.contains(&record))?;
        let own = |ack: &Ack| Ack {
            base_offset: ack.base_offset.map(|base| base + i64::from(record - part.records.start)),
            ..*ack
        };
        Some(part.result.as_ref().map(own).map_err(DeliveryError::clone))
    }

    pub(crate) fn failures(&self) -> Option<&Failures> {
        self.failures.get().map(Arc::as_ref)
    }
}

/// Leaves the records out, since they may hold secrets.
impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch, partition, parts, .. } = self;
        let mut fields = f.debug_struct("Cell");
        fields
            .field("batch", batch)
            .field("partition", partition)
            .field("parts", parts)
            .finish_non_exhaustive()
    }
}
