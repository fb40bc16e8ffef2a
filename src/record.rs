//! A record to write, and the headers that written and read records share.

use std::fmt;

use crate::varint::Reader;

/// A record to send. It borrows its bytes, which `send` copies straight into a batch.
///
/// ```
/// use kafka_txn::{Header, Record};
///
/// let headers = [Header::new("trace-id", "4bf92f35")];
/// let record = Record::new("-250").key("alice").headers(&headers);
/// ```
///
/// The default record has a null key and a null value.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Record<'a> {
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: Headers<'a>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<i32>,
}

impl<'a> Record<'a> {
    /// A record with this value and a null key.
    #[inline]
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..Self::default() }
    }

    /// A record with a null value, which deletes its key from a compacted topic.
    pub fn tombstone(key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::default().key(key)
    }

    /// Sets the key. Records with equal keys go to the same partition, and so stay in order.
    #[inline]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    /// Sets the key, or makes it null. This takes what the `key` of a record that was read gives.
    #[inline]
    pub fn nullable_key(self, key: Option<&'a [u8]>) -> Self {
        Self { key, ..self }
    }

    /// Replaces the value, for example that of a record that was read.
    #[inline]
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..self }
    }

    /// Sets the headers, from a slice of [`Header`] or from those of a record that was read.
    #[inline]
    pub fn headers(self, headers: impl Into<Headers<'a>>) -> Self {
        Self { headers: headers.into(), ..self }
    }

    /// Sets the time, in milliseconds since the Unix epoch. The default is the time of the send.
    #[inline]
    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    /// Sends the record to this partition instead of asking the partitioner.
    #[inline]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// The bytes of the key, the value and the headers, without the lengths that go before them.
    #[cold]
    pub(crate) fn size(&self) -> usize {
        let headers = self.headers.iter().flat_map(|header| [Some(header.name), header.value]);
        [self.key, self.value].into_iter().chain(headers).flatten().map(<[u8]>::len).sum()
    }
}

/// Who set a record's timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimestampType {
    /// The producer.
    CreateTime,
    /// The broker, when it appended the record.
    LogAppendTime,
}

/// A name and an optional value attached to a record.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Header<'a> {
    name: &'a [u8],
    value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value.
    pub fn new(name: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { name: name.as_bytes(), value: Some(value.as_ref()) }
    }

    /// A header whose value is null.
    pub fn null(name: &'a str) -> Self {
        Self { name: name.as_bytes(), value: None }
    }

    /// The name. It should be UTF-8, but brokers store whatever a producer sends.
    pub fn name(&self) -> &'a [u8] {
        self.name
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }

    #[inline]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<Self> {
        Some(Self { name: reader.nullable_bytes()??, value: reader.nullable_bytes()? })
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "{}=\"{}\"", self.name.escape_ascii(), value.escape_ascii()),
            None => write!(f, "{}=null", self.name.escape_ascii()),
        }
    }
}

/// A record's headers, in order. Names may repeat.
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub(crate) HeaderList<'a>);

#[derive(Clone, Copy)]
pub(crate) enum HeaderList<'a> {
    Listed(&'a [Header<'a>]),
    /// As in a batch, and already validated. Forwarding them is one copy.
    Encoded {
        count: usize,
        bytes: &'a [u8],
    },
}

impl<'a> Headers<'a> {
    /// The number of headers.
    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            HeaderList::Listed(list) => list.len(),
            HeaderList::Encoded { count, .. } => count,
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The headers in order.
    pub fn iter(&self) -> HeaderIter<'a> {
        HeaderIter(*self)
    }

    /// The last header with this name.
    pub fn last(&self, name: &str) -> Option<Header<'a>> {
        self.iter().filter(|header| header.name == name.as_bytes()).last()
    }
}

impl Default for Headers<'_> {
    #[inline]
    fn default() -> Self {
        Self(HeaderList::Listed(&[]))
    }
}

impl<'a, List: AsRef<[Header<'a>]> + ?Sized> From<&'a List> for Headers<'a> {
    fn from(list: &'a List) -> Self {
        Self(HeaderList::Listed(list.as_ref()))
    }
}

impl<'a> IntoIterator for Headers<'a> {
    type Item = Header<'a>;
    type IntoIter = HeaderIter<'a>;

    fn into_iter(self) -> HeaderIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Iterates over [`Headers`].
#[derive(Clone, Debug)]
pub struct HeaderIter<'a>(Headers<'a>);

impl<'a> Iterator for HeaderIter<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        match &mut self.0.0 {
            HeaderList::Listed(list) => list.split_off_first().copied(),
            HeaderList::Encoded { count, bytes } => {
                *count = count.checked_sub(1)?;
                let mut reader = Reader::new(bytes);
                let header = Header::read(&mut reader);
                *bytes = reader.rest();
                header
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for HeaderIter<'_> {}
