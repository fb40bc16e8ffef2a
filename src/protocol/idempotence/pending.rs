//! A batch on its way: before it has sequence numbers, after, and when its fate is known.

use std::ops::Range;
use std::time::Instant;

use crate::batch::{HEADER_BYTES, PackedBatch, Stamp};
use crate::error::{DeliveryError, Error};

/// Names a batch among those of one producer. Later batches have higher ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchId(pub(crate) u64);

/// The broker's word that records are in the log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ack {
    /// `None` if the broker confirmed the records without saying where they are.
    pub(crate) base_offset: Option<i64>,
    pub(crate) log_append_time: Option<i64>,
}

/// The fate of a batch's records, or of some of them if it was split.
#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    pub(crate) batch: BatchId,
    pub(crate) records: Range<u32>,
    pub(crate) result: Result<Ack, DeliveryError>,
}

/// What stays with a batch, and with the pieces that it may be split into.
#[derive(Clone, Debug)]
pub(super) struct Ticket {
    pub(super) batch: BatchId,
    /// The index in the original batch of this piece's first record.
    pub(super) first_record: u32,
    pub(super) opened: Instant,
    /// Set when the batch must not be sent again. It fails as soon as it is neither open nor in flight.
    pub(super) doom: Option<Error>,
}

impl Ticket {
    pub(super) fn resolve(&self, batch: &PackedBatch, result: Result<Ack, DeliveryError>) -> Resolved {
        Resolved { batch: self.batch, records: self.first_record..self.first_record + batch.count(), result }
    }
}

/// A batch that has never been sent under the current identity.
#[derive(Debug)]
pub(super) struct Unstamped {
    pub(super) ticket: Ticket,
    pub(super) body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    /// Senders are still appending to it.
    Open,
    /// Sealed, and being compressed.
    Closing,
    Packed(PackedBatch),
}

/// Whether a batch is in the log. It only ever rises: a refusal says nothing about an earlier attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Presence {
    /// Every attempt was refused or never sent.
    Absent,
    Possible,
    /// A later batch was accepted, which a broker does only in sequence.
    Certain,
}

/// A batch that owns a range of sequence numbers. Every attempt sends the same bytes.
#[derive(Debug)]
pub(super) struct Stamped {
    pub(super) ticket: Ticket,
    pub(super) batch: PackedBatch,
    pub(super) stamp: Stamp,
    pub(super) header: [u8; HEADER_BYTES],
    /// The attempt in flight.
    pub(super) attempt: Option<u64>,
    pub(super) presence: Presence,
    pub(super) standing: Standing,
    pub(super) times_damaged: u8,
}

/// Whether the broker can still come to expect a batch's sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    InLine,
    /// A batch before it was given up or is stuck.
    BehindHole,
    /// It was refused as out of order with nothing left to send before it.
    Stuck,
}

impl Stamped {
    pub(super) fn new(ticket: Ticket, batch: PackedBatch, stamp: Stamp, transactional: bool) -> Self {
        Self {
            header: batch.header(stamp, transactional),
            ticket,
            batch,
            stamp,
            attempt: None,
            presence: Presence::Absent,
            standing: Standing::InLine,
            times_damaged: 0,
        }
    }

    /// Whether sending it again can tell us anything. Behind a hole, that is so only for a batch that
    /// may be in the log: the others are simply stamped anew.
    pub(super) fn is_worth_resending(&self) -> bool {
        match self.standing {
            Standing::InLine => true,
            Standing::BehindHole => self.presence > Presence::Absent,
            Standing::Stuck => false,
        }
    }

    /// The truthful result for a batch that will not be sent again.
    pub(super) fn give_up(&self, cause: Error) -> Resolved {
        let presence =
            if self.attempt.is_some() { self.presence.max(Presence::Possible) } else { self.presence };
        let result = match presence {
            Presence::Absent => Err(DeliveryError::NotWritten(cause)),
            Presence::Possible => Err(DeliveryError::Unknown(cause)),
            Presence::Certain => Ok(Ack::default()),
        };
        self.ticket.resolve(&self.batch, result)
    }

    /// Two pieces whose sequences tile this batch's, so that the batches behind it keep theirs.
    pub(super) fn split(&self, transactional: bool) -> Result<[Self; 2], Error> {
        let mut before = 0;
        Ok(self.batch.split()?.map(|piece| {
            let ticket = Ticket { first_record: self.ticket.first_record + before, ..self.ticket.clone() };
            let stamp = Stamp { sequence: self.stamp.sequence.after(before), ..self.stamp };
            before += piece.count();
            // The broker checks the size before it looks for a duplicate, so the doubt is inherited.
            Self {
                presence: self.presence,
                standing: self.standing,
                ..Self::new(ticket, piece, stamp, transactional)
            }
        }))
    }
}
