use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use super::KeptRecord;
use crate::batch::read_back;
use crate::driver::producer::Appended;
use crate::error::{DeliveryError, Error, ErrorKind};
use crate::record::TimestampType;

/// The future result of one record. It resolves within the delivery timeout.
///
/// Dropping it changes nothing about the record. A failure then goes to
/// [`Producer::close`](crate::Producer::close), or fails the commit in a transaction.
#[derive(Debug)]
pub struct Delivery {
    record: Appended,
    waker_place: Option<NonZeroU32>,
    reported: bool,
}

impl From<Appended> for Delivery {
    #[inline]
    fn from(record: Appended) -> Self {
        Self { record, waker_place: None, reported: false }
    }
}

impl Delivery {
    /// The partition that the record goes to.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.record.batch.partition
    }

    /// Whether the record has left the queue for a broker at least once. That may change at any moment, so
    /// only the result can say that it is not written.
    pub fn was_sent(&self) -> bool {
        self.record.batch.cell.was_sent.load(Ordering::Acquire)
    }

    /// The record, if the producer [keeps records](crate::ProducerConfig::keep_records). It is missing while its
    /// batch still takes others, and there at the latest when it [was sent](Self::was_sent) or has a result.
    #[inline]
    pub fn record(&self) -> Option<KeptRecord<'_>> {
        let Appended { batch, place, timestamp } = &self.record;
        let record = read_back(batch.records.get()?.get(place.start()..)?)?;
        Some(KeptRecord::new(record, *timestamp))
    }

    /// The result, if it is known by now.
    #[inline]
    pub fn try_result(&mut self) -> Option<Result<Receipt, DeliveryError>> {
        let Appended { batch, place, timestamp } = &self.record;
        let result = batch.cell.result(place.index())?.inspect_err(|failure| {
            if !std::mem::replace(&mut self.reported, true) {
                batch.cell.count_reported(failure, 1);
            }
        });
        Some(result.map(|ack| Receipt {
            partition: batch.partition,
            offset: ack.base_offset,
            timestamp: ack.log_append_time.unwrap_or(*timestamp),
            is_append_time: ack.log_append_time.is_some(),
        }))
    }
}

impl Future for Delivery {
    type Output = Result<Receipt, DeliveryError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { record, waker_place, .. } = &mut *self;
        ready!(record.batch.cell.poll_resolved(cx, waker_place));
        let lost = || {
            DeliveryError::Unknown(Error::new(
                ErrorKind::InvalidState,
                "the record's batch has no result for it",
            ))
        };
        Poll::Ready(self.try_result().unwrap_or_else(|| Err(lost())))
    }
}

/// Says that a record is in the log of every in-sync replica. A record of a transaction still counts only
/// if that commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    partition: i32,
    offset: Option<i64>,
    timestamp: i64,
    is_append_time: bool,
}

impl Receipt {
    /// The partition that holds the record.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The record's offset. It is missing in the rare case that a reply was lost, and the broker could
    /// later confirm the record but no longer say where it is.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// The record's time in milliseconds since the Unix epoch: the broker's on a topic that uses
    /// `LogAppendTime`, or else the producer's. After a lost reply, the producer's may stand in for the
    /// broker's.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// Who set the [timestamp](Self::timestamp).
    pub fn timestamp_type(&self) -> TimestampType {
        if self.is_append_time { TimestampType::LogAppendTime } else { TimestampType::CreateTime }
    }
}
