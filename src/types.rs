//! Small values that every layer shares.

use std::fmt;
use std::num::NonZeroU128;
use std::sync::Arc;

use crate::error::{Error, ErrorCode};

/// One partition of one topic. It is cheap to clone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Names a partition, which need not exist.
    pub fn new(topic: impl AsRef<str>, partition: i32) -> Self {
        Self { topic: topic.as_ref().into(), partition }
    }

    /// Shares the name instead of copying it.
    pub(crate) fn sharing(topic: &Arc<str>, partition: i32) -> Self {
        Self { topic: topic.clone(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        validate_topic(&self.topic)?;
        if self.partition < 0 {
            return Err(Error::config(format_args!(
                "partition numbers start at 0, but got {}",
                self.partition
            )));
        }
        Ok(())
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic.escape_debug(), self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn validate_topic(name: &str) -> Result<(), Error> {
    let legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if legal && name.len() <= 249 && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    Err(Error::invalid(
        ErrorCode::INVALID_TOPIC_EXCEPTION,
        format_args!(
            "invalid topic name `{name:.300}`: use 1 to 249 ASCII letters, digits, `.`, `_` and `-`"
        ),
    ))
}

/// The longest string of the protocol's older encoding.
pub(crate) const LONGEST_TEXT: usize = i16::MAX as usize;

/// Checks a group, transactional or client id against the protocol's limit on strings.
pub(crate) fn validate_id(what: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() || id.len() > LONGEST_TEXT {
        return Err(Error::config(format_args!(
            "the {what} must have 1 to 32767 bytes, but has {}",
            id.len()
        )));
    }
    Ok(())
}

/// A place in a partition: the offset of the next record to read.
///
/// A position that comes from a consumer also remembers the leader epoch of the last batch before it,
/// which lets a later reader notice that the log was truncated in between (KIP-320). `==` compares that too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: Option<i32>,
}

impl Position {
    /// The position just before the record at `offset`.
    pub const fn new(offset: i64) -> Self {
        Self { offset, leader_epoch: None }
    }

    /// Restores the leader epoch of a position that was stored outside Kafka. A negative one means none.
    #[must_use]
    pub const fn with_leader_epoch(self, epoch: i32) -> Self {
        Self { offset: self.offset, leader_epoch: if epoch < 0 { None } else { Some(epoch) } }
    }

    /// The offset of the next record to read.
    pub const fn offset(self) -> i64 {
        self.offset
    }

    /// The leader epoch of the last batch before this position, if known.
    pub const fn leader_epoch(self) -> Option<i32> {
        self.leader_epoch
    }
}

/// A position as it is kept outside Kafka, in a checkpoint or a database. Store its offset, its leader epoch and
/// the topic id: the last two show a log that was truncated, or a topic that was deleted and created again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoredOffset {
    position: Position,
    topic_id: Option<u128>,
}

impl StoredOffset {
    /// An offset as it was read from the store.
    pub fn new(position: Position, topic_id: Option<u128>) -> Self {
        Self { position, topic_id }
    }

    /// Where reading goes on.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The id of the topic in which the position means something, if it is known.
    pub fn topic_id(&self) -> Option<u128> {
        self.topic_id
    }
}

/// Where to start reading a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// At the first record that the log still has.
    Beginning,
    /// After the records there are. Under read_committed that is the last stable offset, so the records
    /// of transactions that are open now will be delivered if they commit.
    End,
    /// At this offset.
    Offset(i64),
    /// At a position from a consumer or a group, which also notices a truncation since.
    Position(Position),
    /// At a position that was stored outside Kafka, which also notices that the topic is another one now.
    Stored(StoredOffset),
    /// At the first record whose timestamp, in milliseconds since the Unix epoch, is at least this. If
    /// there is none, at the end.
    Timestamp(i64),
}

impl From<Position> for Start {
    fn from(position: Position) -> Self {
        Self::Position(position)
    }
}

impl From<StoredOffset> for Start {
    fn from(stored: StoredOffset) -> Self {
        Self::Stored(stored)
    }
}

impl Start {
    pub(crate) fn checked(self) -> Result<Self, Error> {
        match self {
            Self::Offset(offset @ ..0) | Self::Position(Position { offset: offset @ ..0, .. }) => {
                Err(Error::config(format_args!("the offset {offset} is negative")))
            }
            Self::Stored(stored) => Self::Position(stored.position).checked().and(Ok(self)),
            // Negative times have special meanings in the protocol.
            Self::Timestamp(time) => Ok(Self::Timestamp(time.max(0))),
            other => Ok(other),
        }
    }
}

/// What a group has stored for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    pub(crate) position: Position,
    pub(crate) metadata: Option<Arc<str>>,
}

impl CommittedOffset {
    /// Where the group goes on.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The text that was committed with the position. It is empty if there was none.
    pub fn metadata(&self) -> &str {
        self.metadata.as_deref().unwrap_or_default()
    }
}

impl From<Position> for CommittedOffset {
    fn from(position: Position) -> Self {
        Self { position, metadata: None }
    }
}

/// A group's member, as it names itself to the coordinator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) id: Arc<str>,
    pub(crate) instance: Option<Arc<str>>,
    /// The member epoch, under KIP-848.
    pub(crate) generation: i32,
}

/// The offsets that bound a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    pub(crate) log_start: i64,
    pub(crate) last_stable: i64,
    pub(crate) high: i64,
}

impl Watermarks {
    /// The first offset that retention has not removed.
    pub fn log_start_offset(&self) -> i64 {
        self.log_start
    }

    /// Where a read_committed reader stops: the start of the oldest open transaction, or else the
    /// high watermark.
    pub fn last_stable_offset(&self) -> i64 {
        self.last_stable
    }

    /// The offset after the last replicated record.
    pub fn high_watermark(&self) -> i64 {
        self.high
    }

    /// Where a reader with this isolation stops: the last stable offset, or the high watermark.
    pub fn end(&self, isolation: Isolation) -> i64 {
        match isolation {
            Isolation::ReadCommitted => self.last_stable,
            Isolation::ReadUncommitted => self.high,
        }
    }
}

/// Which records a reader sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// Records of committed transactions, and records written outside any.
    #[default]
    ReadCommitted,
    /// Records of open and aborted transactions too.
    ReadUncommitted,
}

/// The two versions of the transaction protocol. One transaction never mixes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionVersion {
    /// The client registers each partition with the coordinator, and an epoch spans many transactions.
    V1,
    /// KIP-890: leaders register partitions themselves, and every transaction gets an epoch of its own.
    V2,
}

/// Who is writing, as brokers see it. A broker refuses an epoch older than one it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProducerIdentity {
    /// The number that a broker gave the producer, or its transactional id.
    pub producer_id: i64,
    /// It rises whenever earlier requests, or an earlier holder of the producer id, must be shut out.
    pub epoch: i16,
}

impl ProducerIdentity {
    pub(crate) fn from_wire(producer_id: i64, epoch: i16) -> Option<Self> {
        (producer_id >= 0 && epoch >= 0).then_some(Self { producer_id, epoch })
    }
}

/// The number of a record among those of one identity on one partition. It wraps from 2^31 - 1 to 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sequence(u32);

impl Sequence {
    pub(crate) fn after(self, records: u32) -> Self {
        Self(self.0.wrapping_add(records) & i32::MAX as u32)
    }

    pub(crate) fn get(self) -> i32 {
        self.0 as i32
    }
}

/// Tells a topic from an earlier one of the same name. Brokers before 2.8 have none.
pub(crate) type TopicId = NonZeroU128;

pub(crate) type BrokerId = i32;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_sequence_wraps_to_zero_inside_a_batch() {
        let last = Sequence::default().after(i32::MAX as u32);
        assert_eq!((last.get(), last.after(1).get(), last.after(10).get()), (i32::MAX, 0, 9));
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest())]

        #[test]
        fn a_sequence_is_the_record_count_modulo_two_to_the_31(counts: Vec<u32>) {
            let sequence = counts.iter().fold(Sequence::default(), |sequence, &count| sequence.after(count));
            let total: u64 = counts.iter().copied().map(u64::from).sum();
            prop_assert_eq!(i64::from(sequence.get()), (total % (1 << 31)) as i64);
        }
    }
}
