//! Output that has not left the process yet. It is copied into reused buffers, so it costs no allocation.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::record::{HeaderList, Headers, Record};
use crate::types::TopicPartition;
use crate::varint::put_signed;

/// A buffer forgets its destinations when there are more than this, so that no processor can make it grow for ever.
const DESTINATIONS_KEPT: usize = 256;
/// And gives its memory back when it has more than this.
const BYTES_KEPT: usize = 1 << 20;

/// An input partition, told apart from one of the same name in a topic that was deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Source {
    pub(super) partition: TopicPartition,
    pub(super) topic_id: Option<u128>,
}

/// Names one output of one input record. It is the same on every replay, as long as the processor is
/// deterministic, so a store that keeps it can drop repeats. It does not name the group, so pipelines that read
/// the same input must keep their ids apart.
///
/// As text it is `topic/topic id/partition/offset/index`, which never changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputId {
    pub(super) source: Source,
    pub(super) offset: i64,
    pub(super) index: u32,
}

impl OutputId {
    /// The input's partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.source.partition
    }

    /// The input's offset.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The output's place among those of its input, from 0.
    pub fn index(&self) -> u32 {
        self.index
    }
}

impl fmt::Display for OutputId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source: Source { partition, topic_id }, offset, index } = self;
        write!(
            f,
            "{}/{:032x}/{}/{offset}/{index}",
            partition.topic(),
            topic_id.unwrap_or(0),
            partition.partition()
        )
    }
}

#[derive(Debug)]
struct Entry {
    destination: usize,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: (usize, Range<usize>),
    timestamp: Option<i64>,
    partition: Option<i32>,
    input_offset: i64,
    index: u32,
}

/// The output of one input partition.
#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) source: Source,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    destinations: Vec<Arc<str>>,
    numbers: BTreeMap<Arc<str>, usize>,
    latest: usize,
}

/// How full a buffer was.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    pub(super) entries: usize,
    bytes: usize,
}

impl Mark {
    #[inline]
    pub(super) fn size(self) -> usize {
        self.bytes + self.entries * size_of::<Entry>()
    }
}

impl Buffer {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            bytes: Vec::new(),
            entries: Vec::new(),
            destinations: Vec::new(),
            numbers: BTreeMap::new(),
            latest: 0,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, destination: &str, record: Record<'_>, input_offset: i64, index: u32) {
        if self.destinations.get(self.latest).is_none_or(|latest| **latest != *destination) {
            self.latest = self.number_of(destination);
        }
        let (key, value) = (record.key.map(|it| self.put(it)), record.value.map(|it| self.put(it)));
        let start = self.bytes.len();
        match record.headers.0 {
            HeaderList::Encoded { bytes, .. } => self.bytes.extend_from_slice(bytes),
            HeaderList::Listed(list) => {
                for field in list.iter().flat_map(|header| [Some(header.name()), header.value()]) {
                    put_signed(&mut self.bytes, field.map_or(-1, |bytes| bytes.len() as i64));
                    self.bytes.extend_from_slice(field.unwrap_or_default());
                }
            }
        }
        let headers = (record.headers.len(), start..self.bytes.len());
        let Record { timestamp, partition, .. } = record;
        self.entries.push(Entry {
            destination: self.latest,
            key,
            value,
            headers,
            timestamp,
            partition,
            input_offset,
            index,
        });
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn number_of(&mut self, destination: &str) -> usize {
        self.numbers.get(destination).copied().unwrap_or_else(|| {
            let name: Arc<str> = destination.into();
            self.numbers.insert(name.clone(), self.destinations.len());
            self.destinations.push(name);
            self.destinations.len() - 1
        })
    }

    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark { entries: self.entries.len(), bytes: self.bytes.len() }
    }

    #[inline]
    pub(super) fn cut_back(&mut self, mark: Mark) {
        self.entries.truncate(mark.entries);
        self.bytes.truncate(mark.bytes);
    }

    /// Empties the buffer. Returns whether [destination numbers](Output::destination_number) start afresh.
    #[inline]
    pub(super) fn clear(&mut self) -> bool {
        self.cut_back(Mark::default());
        let is_bloated = self.destinations.len() > DESTINATIONS_KEPT || self.bytes.capacity() > BYTES_KEPT;
        if is_bloated {
            self.take();
        }
        is_bloated
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.source.clone()))
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<Output<'_>> {
        self.entries.get(index).map(|entry| Output { buffer: self, entry })
    }

    #[inline]
    pub(super) fn since(&self, mark: Mark) -> impl Iterator<Item = Output<'_>> {
        self.entries[mark.entries..].iter().map(|entry| Output { buffer: self, entry })
    }
}

/// One record that a processor sent, as a sink gets it.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    buffer: &'a Buffer,
    entry: &'a Entry,
}

impl<'a> Output<'a> {
    /// The same on every replay.
    pub fn id(&self) -> OutputId {
        OutputId {
            source: self.buffer.source.clone(),
            offset: self.entry.input_offset,
            index: self.entry.index,
        }
    }

    /// What the processor gave as the topic. It means whatever the sink makes of it.
    #[inline]
    pub fn destination(&self) -> &'a str {
        &self.buffer.destinations[self.entry.destination]
    }

    #[inline]
    pub(super) fn destination_number(&self) -> usize {
        self.entry.destination
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        self.entry.key.clone().map(|range| &self.buffer.bytes[range])
    }

    /// The value, unless it is null.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        self.entry.value.clone().map(|range| &self.buffer.bytes[range])
    }

    /// The headers.
    #[inline]
    pub fn headers(&self) -> Headers<'a> {
        let (count, range) = self.entry.headers.clone();
        Headers(HeaderList::Encoded { count, bytes: &self.buffer.bytes[range] })
    }

    /// Milliseconds since the Unix epoch: what the processor set, or else the input's time, if it has one.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.entry.timestamp
    }

    /// The record as the processor sent it.
    #[inline]
    pub fn to_record(&self) -> Record<'a> {
        let Entry { timestamp, partition, .. } = *self.entry;
        Record { key: self.key(), value: self.value(), headers: self.headers(), timestamp, partition }
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("id", &self.id())
            .field("destination", &self.destination())
            .finish_non_exhaustive()
    }
}

/// The output since the last checkpoint. That of each input partition is in order.
pub struct Outputs(pub(super) Vec<Buffer>);

impl Outputs {
    /// The number of records.
    pub fn len(&self) -> usize {
        self.0.iter().map(|buffer| buffer.entries.len()).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The records.
    pub fn iter(&self) -> impl Iterator<Item = Output<'_>> + Send {
        self.0.iter().flat_map(|buffer| buffer.since(Mark::default()))
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outputs").field("len", &self.len()).finish()
    }
}
