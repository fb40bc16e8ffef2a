//! The records that [`kafka_txn`] has taken, in one line per partition, until their results are collected.
//!
//! Only the first record of a line is polled, so a batch costs one waker however many records it has.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use kafka_txn::{Delivery, DeliveryError, ErrorKind, Receipt};

use super::copies::Copies;
use super::{Draft, Entry};
use crate::bell::Bell;
use crate::error::{RDKafkaErrorCode, code_of};
use crate::lock;
use crate::message::{OwnedHeaders, Sent, Timestamp};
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

/// A record in a lane. Its bytes are in the lane's copies.
pub(super) struct Pending {
    pub(super) delivery: Delivery,
    headers: Option<Box<OwnedHeaders>>,
    timestamp: i64,
    ticket: Ticket,
    key_len: Option<u32>,
    pub(super) payload_len: Option<u32>,
}

pub(super) struct Lane {
    topic: Arc<str>,
    pub(super) line: VecDeque<Pending>,
    copies: Copies,
    waker: Waker,
    /// How many have joined since the lingering was last ended for their number.
    pub(super) run: usize,
}

impl Lane {
    pub(super) fn new(topic: &Arc<str>, id: LaneId, signal: &Arc<Signal>) -> Self {
        let waker = Arc::new(LaneWaker(id, signal.clone())).into();
        Self { topic: topic.clone(), line: VecDeque::new(), copies: Copies::default(), waker, run: 0 }
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        draft: Draft<'_>,
        headers: Option<Box<OwnedHeaders>>,
        mut delivery: Delivery,
    ) {
        if self.line.is_empty()
            && Pin::new(&mut delivery).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.waker.wake_by_ref();
        }
        self.copies.push(draft.key.unwrap_or_default(), draft.payload.unwrap_or_default());
        let [key_len, payload_len] = [draft.key, draft.payload].map(|bytes| bytes.map(|it| it.len() as u32));
        let Draft { timestamp, ticket, .. } = draft;
        self.line.push_back(Pending { delivery, headers, timestamp, ticket, key_len, payload_len });
    }

    #[inline]
    fn pop(&mut self) -> Option<Entry> {
        let Pending { delivery, headers, timestamp, ticket, key_len, payload_len } = self.line.pop_front()?;
        let record = Sent {
            topic: self.topic.clone(),
            bytes: self.copies.pop(key_len.unwrap_or(0) as usize + payload_len.unwrap_or(0) as usize),
            key_len,
            has_payload: payload_len.is_some(),
            headers,
            partition: delivery.partition(),
            offset: NO_OFFSET,
            timestamp: Timestamp::CreateTime(timestamp),
        };
        Some(Entry { record, ticket })
    }

    /// Moves up to `most` results to `reports`. Returns whether more may be ready.
    pub(super) fn collect(&mut self, reports: &mut VecDeque<Report>, most: usize) -> bool {
        for _ in 0..most {
            let Some(first) = self.line.front_mut() else { return false };
            let polled = Pin::new(&mut first.delivery).poll(&mut Context::from_waker(&self.waker));
            let Poll::Ready(result) = polled else { return false };
            let Some(entry) = self.pop() else { return false };
            reports.push_back(report(entry, result));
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
            reports.extend(self.pop().map(|entry| match result {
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
