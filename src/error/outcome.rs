use super::Error;

/// Why a record has no receipt, and whether it may be in the log all the same.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeliveryError {
    /// The record is not in the log and never will be. Sending it again cannot double it.
    #[error("not written: {0}")]
    NotWritten(Error),
    /// The record may be in the log. Sending it again may double it.
    #[error("possibly written: {0}")]
    Unknown(Error),
}

impl DeliveryError {
    /// The failure behind the outcome.
    pub fn cause(&self) -> &Error {
        let (Self::NotWritten(cause) | Self::Unknown(cause)) = self;
        cause
    }
}

/// Why a send that cannot wait has queued nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TrySendError {
    /// The buffer is full, or the partition is not known yet. A later attempt may succeed.
    #[error("the record was not queued, since the buffer is full or its partition is not known yet")]
    WouldBlock,
    /// A send that waits would fail too.
    #[error(transparent)]
    Refused(Error),
}

/// Why a transaction is not known to be committed. The three cases need three different reactions, so
/// there will never be a fourth.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    /// Not committed, and it never will be. The producer can begin another transaction;
    /// [`Error::is_retriable`] says whether the same work could succeed in it.
    #[error("the transaction was aborted: {0}")]
    Aborted(Error),
    /// Not committed, and this producer is finished, for example because a successor fenced it.
    #[error("the transaction was not committed, and the producer cannot go on: {0}")]
    Fatal(Error),
    /// Possibly committed, so do not repeat the work. The producer keeps asking, and
    /// [`settle`](crate::TransactionalProducer::settle) waits for the answer. If the cause is not
    /// [retriable](Error::is_retriable), no answer can come: start a new producer with the same id and
    /// read the committed offsets. The exception is `settle` for a transaction that is still prepared.
    #[error("the transaction may or may not be committed: {0}")]
    Unknown(Error),
}

impl CommitError {
    /// The failure behind the outcome.
    pub fn cause(&self) -> &Error {
        let (Self::Aborted(cause) | Self::Fatal(cause) | Self::Unknown(cause)) = self;
        cause
    }
}

/// The failures among many records.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{not_written} records were not written and {unknown} may have been; the first was {first}")]
pub struct Undelivered {
    not_written: u64,
    unknown: u64,
    first: DeliveryError,
}

impl Undelivered {
    /// How many records are certainly not in the log.
    pub fn not_written(&self) -> u64 {
        self.not_written
    }

    /// How many records may be in the log.
    pub fn unknown(&self) -> u64 {
        self.unknown
    }

    /// One of the failures, the first that was counted.
    pub fn first(&self) -> &DeliveryError {
        &self.first
    }

    pub(crate) fn add(tally: &mut Option<Self>, failure: &DeliveryError, records: u64) {
        let (not_written, unknown) = match failure {
            _ if records == 0 => return,
            DeliveryError::NotWritten(_) => (records, 0),
            DeliveryError::Unknown(_) => (0, records),
        };
        Self { not_written, unknown, first: failure.clone() }.add_to(tally);
    }

    pub(crate) fn add_to(self, tally: &mut Option<Self>) {
        match tally {
            Some(tally) => {
                tally.not_written += self.not_written;
                tally.unknown += self.unknown;
            }
            None => *tally = Some(self),
        }
    }
}
