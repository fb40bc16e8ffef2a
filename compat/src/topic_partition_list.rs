//! Lists of partitions, each with an offset.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use kafka_txn::TopicPartition;

use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use crate::lock;

const TAIL_BASE: i64 = crate::bindings::RD_KAFKA_OFFSET_TAIL_BASE as i64;
const NAMED: [(Offset, i64); 4] =
    [(Offset::Beginning, -2), (Offset::End, -1), (Offset::Stored, -1000), (Offset::Invalid, -1001)];

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offset {
    /// The first record that the log still has.
    Beginning,
    /// After the last record.
    End,
    /// What the group has committed.
    Stored,
    /// None.
    Invalid,
    /// This offset.
    Offset(i64),
    /// This many offsets before the end.
    OffsetTail(i64),
}

impl Offset {
    /// Reads librdkafka's encoding, in which some negative numbers have meanings.
    pub fn from_raw(raw_offset: i64) -> Self {
        match NAMED.iter().find(|(_, raw)| *raw == raw_offset) {
            Some(&(named, _)) => named,
            None if raw_offset <= TAIL_BASE => Self::OffsetTail(TAIL_BASE - raw_offset),
            None => Self::Offset(raw_offset),
        }
    }

    /// The number in librdkafka's encoding. A negative offset has none, nor has a tail below 1.
    pub fn to_raw(self) -> Option<i64> {
        match self {
            Self::Offset(offset @ 0..) => Some(offset),
            Self::OffsetTail(count @ 1..) => TAIL_BASE.checked_sub(count),
            _ => NAMED.iter().find(|(named, _)| *named == self).map(|&(_, raw)| raw),
        }
    }

    fn checked(self) -> KafkaResult<Self> {
        self.to_raw().map(|_| self).ok_or(KafkaError::SetPartitionOffset(RDKafkaErrorCode::InvalidArgument))
    }
}

/// rust-rdkafka lets an entry be changed through a shared list, and rebalance callbacks rely on it.
struct Entry {
    key: TopicPartition,
    fields: Mutex<Fields>,
}

#[derive(Clone)]
struct Fields {
    offset: Offset,
    metadata: Option<Arc<str>>,
    error: Option<RDKafkaErrorCode>,
}

impl Clone for Entry {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), fields: Mutex::new(lock(&self.fields).clone()) }
    }
}

/// One entry of a [`TopicPartitionList`]. A change to it is a change to the list.
pub struct TopicPartitionListElem<'a> {
    entry: &'a Entry,
    /// Keeps alive the text that [`Self::metadata`] lends out.
    metadata: OnceLock<Option<Arc<str>>>,
}

impl<'a> TopicPartitionListElem<'a> {
    fn new(entry: &'a Entry) -> Self {
        Self { entry, metadata: OnceLock::new() }
    }

    pub(crate) fn key(&self) -> &'a TopicPartition {
        &self.entry.key
    }

    pub(crate) fn set_result(&self, result: Result<(), RDKafkaErrorCode>) {
        lock(&self.entry.fields).error = result.err();
    }

    pub(crate) fn put_offset(&self, offset: Offset) {
        lock(&self.entry.fields).offset = offset;
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        self.entry.key.topic()
    }

    /// Whether the last call that was given the list failed for this partition.
    pub fn error(&self) -> KafkaResult<()> {
        lock(&self.entry.fields).error.map_or(Ok(()), |code| Err(KafkaError::OffsetFetch(code)))
    }

    /// The partition's number.
    pub fn partition(&self) -> i32 {
        self.entry.key.partition()
    }

    /// The offset.
    pub fn offset(&self) -> Offset {
        lock(&self.entry.fields).offset
    }

    /// Sets the offset, unless it has no [encoding](Offset::to_raw).
    pub fn set_offset(&mut self, offset: Offset) -> KafkaResult<()> {
        offset.checked().map(|offset| self.put_offset(offset))
    }

    /// The text that is committed with the offset.
    pub fn metadata(&self) -> &str {
        self.metadata.get_or_init(|| lock(&self.entry.fields).metadata.clone()).as_deref().unwrap_or_default()
    }

    /// Sets the text that is committed with the offset.
    pub fn set_metadata<M>(&mut self, metadata: M)
    where
        M: AsRef<str>,
    {
        let metadata = Some(metadata.as_ref().into());
        lock(&self.entry.fields).metadata = metadata;
        self.metadata.take();
    }
}

impl<'a> PartialEq for TopicPartitionListElem<'a> {
    fn eq(&self, other: &Self) -> bool {
        (self.key(), self.offset(), self.metadata()) == (other.key(), other.offset(), other.metadata())
    }
}

impl fmt::Debug for TopicPartitionListElem<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: [(_, &dyn fmt::Debug); 5] = [
            ("topic", &self.topic()),
            ("partition", &self.partition()),
            ("offset", &self.offset()),
            ("metadata", &self.metadata()),
            ("error", &self.error()),
        ];
        let mut shown = f.debug_struct("TopicPartitionListElem");
        fields.iter().fold(&mut shown, |shown, (name, value)| shown.field(name, value)).finish()
    }
}

/// Partitions in the order in which they were added. Two lists are equal whatever their order.
#[derive(Clone)]
pub struct TopicPartitionList(Vec<Entry>);

impl TopicPartitionList {
    /// An empty list.
    pub fn new() -> Self {
        Self::with_capacity(5)
    }

    /// An empty list with room for this many.
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    pub(crate) fn of<'a>(entries: impl IntoIterator<Item = (&'a TopicPartition, Offset)>) -> Self {
        let mut list = Self::with_capacity(0);
        entries.into_iter().for_each(|(key, offset)| _ = list.push(key.clone(), offset));
        list
    }

    pub(crate) fn push(&mut self, key: TopicPartition, offset: Offset) -> TopicPartitionListElem<'_> {
        self.0.push(Entry { key, fields: Mutex::new(Fields { offset, metadata: None, error: None }) });
        TopicPartitionListElem::new(&self.0[self.0.len() - 1])
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = TopicPartitionListElem<'_>> {
        self.0.iter().map(TopicPartitionListElem::new)
    }

    pub(crate) fn keys(&self) -> Vec<TopicPartition> {
        self.0.iter().map(|entry| entry.key.clone()).collect()
    }

    /// The entries of a map from topic and partition to offset.
    pub fn from_topic_map(topic_map: &HashMap<(String, i32), Offset>) -> KafkaResult<Self> {
        let mut list = Self::with_capacity(topic_map.len());
        for ((topic, partition), &offset) in topic_map {
            list.add_partition(topic, *partition).set_offset(offset)?;
        }
        Ok(list)
    }

    /// The number of entries.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// How many entries fit before the list grows.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Adds a topic with the partition -1.
    pub fn add_topic_unassigned<'a>(&'a mut self, topic: &str) -> TopicPartitionListElem<'a> {
        self.add_partition(topic, -1)
    }

    /// Adds a partition with no offset, even if the list has it already.
    pub fn add_partition<'a>(&'a mut self, topic: &str, partition: i32) -> TopicPartitionListElem<'a> {
        self.push(TopicPartition::new(topic, partition), Offset::Invalid)
    }

    /// Adds the partitions from the first number to the second, both included.
    pub fn add_partition_range(&mut self, topic: &str, start_partition: i32, stop_partition: i32) {
        (start_partition..=stop_partition).for_each(|partition| _ = self.add_partition(topic, partition));
    }

    /// Sets the offset of a partition that the list has.
    pub fn set_partition_offset(&mut self, topic: &str, partition: i32, offset: Offset) -> KafkaResult<()> {
        let (offset, missing) = (offset.checked()?, RDKafkaErrorCode::UnknownPartition);
        self.find_partition(topic, partition)
            .ok_or(KafkaError::SetPartitionOffset(missing))?
            .set_offset(offset)
    }

    /// Adds a partition, and sets the offset of its first entry.
    pub fn add_partition_offset(&mut self, topic: &str, partition: i32, offset: Offset) -> KafkaResult<()> {
        self.add_partition(topic, partition);
        self.set_partition_offset(topic, partition, offset)
    }

    /// The first entry for a partition.
    pub fn find_partition(&self, topic: &str, partition: i32) -> Option<TopicPartitionListElem<'_>> {
        self.entries().find(|entry| entry.partition() == partition && entry.topic() == topic)
    }

    /// Gives every entry this offset.
    pub fn set_all_offsets(&mut self, offset: Offset) -> Result<(), KafkaError> {
        self.entries().try_for_each(|mut entry| entry.set_offset(offset))
    }

    /// All entries.
    pub fn elements(&self) -> Vec<TopicPartitionListElem<'_>> {
        self.entries().collect()
    }

    /// The entries of one topic.
    pub fn elements_for_topic<'a>(&'a self, topic: &str) -> Vec<TopicPartitionListElem<'a>> {
        self.entries().filter(|entry| entry.topic() == topic).collect()
    }

    /// A map from topic and partition to offset.
    pub fn to_topic_map(&self) -> HashMap<(String, i32), Offset> {
        self.entries().map(|it| ((it.topic().to_owned(), it.partition()), it.offset())).collect()
    }
}

impl PartialEq for TopicPartitionList {
    fn eq(&self, other: &Self) -> bool {
        let is_in_other = |entry: TopicPartitionListElem<'_>| {
            other.find_partition(entry.topic(), entry.partition()).is_some_and(|theirs| theirs == entry)
        };
        self.count() == other.count() && self.entries().all(is_in_other)
    }
}

impl Default for TopicPartitionList {
    fn default() -> Self {
        Self::new()
    }
}

/// An offset that has no [encoding](Offset::to_raw) is kept, and refused by the call that is given the list.
impl FromIterator<(String, i32, Offset)> for TopicPartitionList {
    fn from_iter<I>(iter: I) -> Self
    where
        I: IntoIterator<Item = (String, i32, Offset)>,
    {
        let mut list = Self::with_capacity(0);
        for (topic, partition, offset) in iter {
            list.push(TopicPartition::new(topic, partition), offset);
        }
        list
    }
}

impl FromIterator<((String, i32), Offset)> for TopicPartitionList {
    fn from_iter<I>(iter: I) -> Self
    where
        I: IntoIterator<Item = ((String, i32), Offset)>,
    {
        Self::from_iter(iter.into_iter().map(|(key, offset)| (key.0, key.1, offset)))
    }
}

impl fmt::Debug for TopicPartitionList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elements().fmt(f)
    }
}
