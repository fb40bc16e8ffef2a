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
use crate::message::{Contents, OwnedHeaders, Sent, Timestamp};
use crate::producer::opaques::Ticket;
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
        // No thread that polls goes to sleep while it is raised, unless another has the turn and rings after it.
        if !self.is_raised.swap(true, Ordering::SeqCst) {
            self.bell.ring();
        }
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

/// A record in a lane.
pub(super) struct Pending {
    pub(super) delivery: Delivery,
    pub(super) headers: Option<Box<OwnedHeaders>>,
    pub(super) ticket: Ticket,
    pub(super) payload_len: u32,
}

pub(super) struct Lane {
    topic: Arc<str>,
    pub(super) line: VecDeque<Pending>,
    waker: Waker,
    /// How many have joined since the lingering was last ended for their number.
    pub(super) run: usize,
}

impl Lane {
    pub(super) fn new(topic: &Arc<str>, id: LaneId, signal: &Arc<Signal>) -> Self {
        let waker = Arc::new(LaneWaker(id, signal.clone())).into();
        Self { topic: topic.clone(), line: VecDeque::new(), waker, run: 0 }
    }

    #[inline]
    pub(super) fn push(&mut self, mut pending: Pending) {
        if self.line.is_empty()
            && Pin::new(&mut pending.delivery).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.waker.wake_by_ref();
        }
        self.line.push_back(pending);
    }

    #[inline(always)]
    fn pop(&mut self, result: Result<Receipt, RDKafkaErrorCode>) -> Option<Report> {
        let Pending { delivery, headers, ticket, payload_len } = self.line.pop_front()?;
        let (offset, timestamp) = match result {
            Ok(receipt) => (receipt.offset(), Timestamp::new(receipt.timestamp_type(), receipt.timestamp())),
            Err(_) => (None, Timestamp::CreateTime(delivery.record().map_or(-1, |it| it.timestamp()))),
        };
        let record = Sent {
            topic: self.topic.clone(),
            partition: delivery.partition(),
            contents: Contents::Kept(delivery),
            headers,
            payload_len,
            offset: offset.unwrap_or(NO_OFFSET),
            timestamp,
        };
        Some((Entry { record, ticket }, result.err()))
    }

    /// Moves up to `most` results to `reports`. Returns whether more may be ready.
    pub(super) fn collect(&mut self, reports: &mut VecDeque<Report>, most: usize) -> bool {
        for _ in 0..most {
            let Some(first) = self.line.front_mut() else { return false };
            let polled = Pin::new(&mut first.delivery).poll(&mut Context::from_waker(&self.waker));
            let Poll::Ready(result) = polled else { return false };
            let Some(report) = self.pop(result.map_err(failure_code)) else { return false };
            reports.push_back(report);
        }
        true
    }

    /// Stops waiting for the records that have left. Returns how many had no result.
    pub(super) fn abandon_sent(&mut self, reports: &mut VecDeque<Report>) -> usize {
        let mut abandoned = 0;
        while let Some(Pending { delivery, .. }) = self.line.front_mut() {
            let result = delivery.try_result();
            if result.is_none() && !delivery.was_sent() {
                break;
            }
            abandoned += usize::from(result.is_none());
            let result = result.map(|result| result.map_err(failure_code));
            reports.extend(self.pop(result.unwrap_or(Err(RDKafkaErrorCode::PurgeInflight))));
        }
        self.waker.wake_by_ref();
        abandoned
    }
}

#[cold]
fn failure_code(failure: DeliveryError) -> RDKafkaErrorCode {
    match (failure.cause().kind(), &failure) {
        (ErrorKind::TimedOut, _) => RDKafkaErrorCode::MessageTimedOut,
        (ErrorKind::Cancelled | ErrorKind::Closed, DeliveryError::NotWritten(_)) => {
            RDKafkaErrorCode::PurgeQueue
        }
        (ErrorKind::Cancelled | ErrorKind::Closed, DeliveryError::Unknown(_)) => {
            RDKafkaErrorCode::PurgeInflight
        }
        _ => code_of(failure.cause()),
    }
}
