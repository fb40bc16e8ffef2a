//! The records that [`kafka_txn`] has taken, in one line per partition, until their results are collected.
//!
//! Only the first record of a line is polled, so a batch costs one waker however many records it has.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use kafka_txn::{Delivery, DeliveryError, ErrorKind, Receipt};

use super::Entry;
use crate::bell::Bell;
use crate::error::{RDKafkaErrorCode, code_of};
use crate::lock;
use crate::message::Timestamp;
use crate::statistics::NO_OFFSET;

/// A lane's topic, by its place in the outbox, and its partition.
pub(super) type LaneId = (usize, usize);

/// Tells the threads that poll where to look.
pub(super) struct Signal {
    pub(super) ready: Mutex<VecDeque<LaneId>>,
    /// Lets a poll with nothing to do skip every lock.
    pub(super) is_raised: AtomicBool,
    pub(super) bell: Arc<Bell>,
}

impl Signal {
    pub(super) fn raise(&self) {
        self.is_raised.store(true, Ordering::SeqCst);
        self.bell.ring();
    }
}

struct LaneWaker(LaneId, Arc<Signal>);

impl Wake for LaneWaker {
    fn wake(self: Arc<Self>) {
        lock(&self.1.ready).push_back(self.0);
        self.1.raise();
    }
}

/// A record, and why it failed if it did.
pub(in crate::producer) type Report = (Entry, Option<RDKafkaErrorCode>);

pub(super) struct Lane {
    pub(super) line: VecDeque<(Entry, Delivery)>,
    waker: Waker,
    /// How many have joined since the lingering was last ended for their number.
    pub(super) run: usize,
}

impl Lane {
    pub(super) fn new(id: LaneId, signal: &Arc<Signal>) -> Self {
        Self { line: VecDeque::new(), waker: Arc::new(LaneWaker(id, signal.clone())).into(), run: 0 }
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry, mut delivery: Delivery) {
        if self.line.is_empty()
            && Pin::new(&mut delivery).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.waker.wake_by_ref();
        }
        self.line.push_back((entry, delivery));
    }

    /// Moves up to `most` results to `reports`. Returns whether more may be ready.
    pub(super) fn collect(&mut self, reports: &mut VecDeque<Report>, most: usize) -> bool {
        for _ in 0..most {
            let polled =
                self.line.front_mut().map(|(_, it)| Pin::new(it).poll(&mut Context::from_waker(&self.waker)));
            let Some(Poll::Ready(result)) = polled else { return false };
            reports.extend(self.line.pop_front().map(|(entry, _)| report(entry, result)));
        }
        true
    }

    /// Stops waiting for the records that have left. Returns how many had no result.
    pub(super) fn abandon_sent(&mut self, reports: &mut VecDeque<Report>) -> usize {
        let mut abandoned = 0;
        while let Some((_, first)) = self.line.front_mut() {
            let result = first.try_result();
            if result.is_none() && !first.was_sent() {
                break;
            }
            abandoned += usize::from(result.is_none());
            reports.extend(self.line.pop_front().map(|(entry, _)| match result {
                Some(result) => report(entry, result),
                None => (entry, Some(RDKafkaErrorCode::PurgeInflight)),
            }));
        }
        self.waker.wake_by_ref();
        abandoned
    }
}

#[inline]
fn report(mut entry: Entry, result: Result<Receipt, DeliveryError>) -> Report {
    let failure = match result {
        Ok(receipt) => {
            entry.record.offset = receipt.offset().unwrap_or(NO_OFFSET);
            entry.record.timestamp = Timestamp::new(receipt.timestamp_type(), receipt.timestamp());
            return (entry, None);
        }
        Err(failure) => failure,
    };
    let code = match (failure.cause().kind(), &failure) {
        (ErrorKind::TimedOut, _) => RDKafkaErrorCode::MessageTimedOut,
        (ErrorKind::Cancelled | ErrorKind::Closed, DeliveryError::NotWritten(_)) => {
            RDKafkaErrorCode::PurgeQueue
        }
        (ErrorKind::Cancelled | ErrorKind::Closed, DeliveryError::Unknown(_)) => {
            RDKafkaErrorCode::PurgeInflight
        }
        _ => code_of(failure.cause()),
    };
    (entry, Some(code))
}
