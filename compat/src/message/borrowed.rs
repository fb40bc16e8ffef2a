use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use kafka_txn::{Delivery, OwnedRecord, Position, TopicPartition};

use super::{BorrowedHeaders, Message, OwnedHeaders, OwnedMessage, Timestamp};

/// A record that a producer took, as its delivery report shows it.
pub(crate) struct Sent {
    pub(crate) topic: Arc<str>,
    pub(crate) contents: Contents,
    pub(crate) headers: Option<Box<OwnedHeaders>>,
    pub(crate) partition: i32,
    /// Known without a look at the contents, which have left the cache by the time of the report.
    pub(crate) payload_len: u32,
    pub(crate) offset: i64,
    pub(crate) timestamp: Timestamp,
}

pub(crate) enum Contents {
    /// They are in the record's batch.
    Kept(Delivery),
    /// The key and the payload of a record that got into none.
    Copied(Box<[Option<Box<[u8]>>; 2]>),
}

impl Sent {
    #[inline]
    pub(crate) fn key(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Kept(delivery) => delivery.record()?.key(),
            Contents::Copied(fields) => fields[0].as_deref(),
        }
    }

    #[inline]
    pub(crate) fn payload(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Kept(delivery) => delivery.record()?.value(),
            Contents::Copied(fields) => fields[1].as_deref(),
        }
    }
}

enum Source {
    Fetched {
        record: OwnedRecord,
        /// Copied out when they are first asked for.
        headers: OnceLock<Box<BorrowedHeaders>>,
    },
    Sent(Sent),
}

/// A record that a client hands out. One that was read keeps the whole fetched reply in memory, so
/// [`detach`](Self::detach) what is to be kept for long.
pub struct BorrowedMessage<'a> {
    source: Source,
    /// The bytes are shared with other records, so a payload is copied before it is changed.
    changed_payload: Option<Box<[u8]>>,
    client: PhantomData<&'a u8>,
}

impl<'a> BorrowedMessage<'a> {
    #[inline]
    pub(crate) fn fetched(record: OwnedRecord) -> Self {
        let source = Source::Fetched { record, headers: OnceLock::new() };
        Self { source, changed_payload: None, client: PhantomData }
    }

    #[inline]
    pub(crate) fn sent(record: Sent) -> Self {
        Self { source: Source::Sent(record), changed_payload: None, client: PhantomData }
    }

    pub(crate) fn next_position(&self) -> (TopicPartition, Position) {
        match &self.source {
            Source::Fetched { record, .. } => (record.partition().clone(), record.get().next_position()),
            Source::Sent(sent) => (
                TopicPartition::new(&sent.topic, sent.partition),
                Position::new(sent.offset.saturating_add(1)),
            ),
        }
    }

    /// The key's size in bytes.
    pub fn key_len(&self) -> usize {
        self.key().map_or(0, <[u8]>::len)
    }

    /// The value's size in bytes.
    pub fn payload_len(&self) -> usize {
        self.payload().map_or(0, <[u8]>::len)
    }

    /// A copy that outlives the client.
    pub fn detach(&self) -> OwnedMessage {
        let [payload, key] = [self.payload(), self.key()].map(|bytes| bytes.map(<[u8]>::to_vec));
        let (topic, headers) = (self.topic().to_owned(), self.headers().map(BorrowedHeaders::detach));
        OwnedMessage::new(payload, key, topic, self.timestamp(), self.partition(), self.offset(), headers)
    }
}

impl Message for BorrowedMessage<'_> {
    type Headers = BorrowedHeaders;

    #[inline]
    fn key(&self) -> Option<&[u8]> {
        match &self.source {
            Source::Fetched { record, .. } => record.get().key(),
            Source::Sent(sent) => sent.key(),
        }
    }

    #[inline]
    fn payload(&self) -> Option<&[u8]> {
        self.changed_payload.as_deref().or_else(|| match &self.source {
            Source::Fetched { record, .. } => record.get().value(),
            Source::Sent(sent) => sent.payload(),
        })
    }

    fn payload_mut(&mut self) -> Option<&mut [u8]> {
        if self.changed_payload.is_none() {
            self.changed_payload = self.payload().map(Box::from);
        }
        self.changed_payload.as_deref_mut()
    }

    #[inline]
    fn topic(&self) -> &str {
        match &self.source {
            Source::Fetched { record, .. } => record.partition().topic(),
            Source::Sent(sent) => &sent.topic,
        }
    }

    #[inline]
    fn partition(&self) -> i32 {
        match &self.source {
            Source::Fetched { record, .. } => record.partition().partition(),
            Source::Sent(sent) => sent.partition,
        }
    }

    #[inline]
    fn offset(&self) -> i64 {
        match &self.source {
            Source::Fetched { record, .. } => record.get().offset(),
            Source::Sent(sent) => sent.offset,
        }
    }

    #[inline]
    fn timestamp(&self) -> Timestamp {
        match &self.source {
            Source::Fetched { record, .. } => {
                Timestamp::new(record.get().timestamp_type(), record.get().timestamp().unwrap_or(-1))
            }
            Source::Sent(sent) => sent.timestamp,
        }
    }

    fn headers(&self) -> Option<&BorrowedHeaders> {
        match &self.source {
            Source::Fetched { record, headers, .. } => {
                let read = Some(record.get().headers()).filter(|it| !it.is_empty())?;
                Some(headers.get_or_init(|| Box::new(BorrowedHeaders::read(read))))
            }
            Source::Sent(sent) => sent.headers.as_deref().map(OwnedHeaders::as_borrowed),
        }
    }
}

/// Programs log messages with their errors, so this leaves the contents out, as rust-rdkafka does.
impl fmt::Debug for BorrowedMessage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}
