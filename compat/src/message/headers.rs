use super::{FromBytes, ToBytes};

/// A name and a value that may be null.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Header<'a, V> {
    /// The name, which need not be unique.
    pub key: &'a str,
    /// The value.
    pub value: Option<V>,
}

/// A record's headers, in order.
pub trait Headers {
    /// How many there are.
    fn count(&self) -> usize;

    /// The header at `idx`.
    ///
    /// # Panics
    /// If there is none, as indexing does.
    fn get(&self, idx: usize) -> Header<'_, &[u8]> {
        let Some(header) = self.try_get(idx) else {
            panic!("headers index out of bounds: the count is {} but the index is {idx}", self.count());
        };
        header
    }

    /// As [`get`](Self::get), with the value viewed as a `V`.
    fn get_as<V>(&self, idx: usize) -> Result<Header<'_, &V>, V::Error>
    where
        V: FromBytes + ?Sized,
    {
        view(self.get(idx))
    }

    /// The header at `idx`, if there is one.
    fn try_get(&self, idx: usize) -> Option<Header<'_, &[u8]>>;

    /// As [`try_get`](Self::try_get), with the value viewed as a `V`.
    fn try_get_as<V>(&self, idx: usize) -> Option<Result<Header<'_, &V>, V::Error>>
    where
        V: FromBytes + ?Sized,
    {
        self.try_get(idx).map(view)
    }

    /// All of them.
    fn iter(&self) -> HeadersIter<'_, Self>
    where
        Self: Sized,
    {
        HeadersIter { headers: self, rest: 0..self.count() }
    }
}

fn view<'a, V: FromBytes + ?Sized>(header: Header<'a, &'a [u8]>) -> Result<Header<'a, &'a V>, V::Error> {
    header.value.map(V::from_bytes).transpose().map(|value| Header { key: header.key, value })
}

/// Iterates over [`Headers`].
#[derive(Debug)]
pub struct HeadersIter<'a, H> {
    headers: &'a H,
    rest: std::ops::Range<usize>,
}

impl<'a, H: Headers> Iterator for HeadersIter<'a, H> {
    type Item = Header<'a, &'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        self.headers.try_get(self.rest.next()?)
    }
}

type List = Vec<(String, Option<Vec<u8>>)>;

/// The headers of a [`BorrowedMessage`](super::BorrowedMessage). In a name that is not UTF-8, U+FFFD stands for
/// the bad bytes.
#[derive(Debug)]
pub struct BorrowedHeaders(List);

impl BorrowedHeaders {
    pub(super) fn read(headers: kafka_txn::Headers<'_>) -> Self {
        let copy = |header: kafka_txn::Header<'_>| {
            (String::from_utf8_lossy(header.name()).into_owned(), header.value().map(<[u8]>::to_vec))
        };
        Self(headers.iter().map(copy).collect())
    }

    /// A copy that outlives the message.
    pub fn detach(&self) -> OwnedHeaders {
        OwnedHeaders(Self(self.0.clone()))
    }
}

impl Headers for BorrowedHeaders {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn try_get(&self, idx: usize) -> Option<Header<'_, &[u8]>> {
        self.0.get(idx).map(|(key, value)| Header { key, value: value.as_deref() })
    }
}

/// Headers to send or to keep.
#[derive(Debug)]
pub struct OwnedHeaders(BorrowedHeaders);

impl OwnedHeaders {
    /// None yet.
    pub fn new() -> Self {
        Self::new_with_capacity(0)
    }

    /// None yet, with room for this many.
    pub fn new_with_capacity(initial_capacity: usize) -> Self {
        Self(BorrowedHeaders(List::with_capacity(initial_capacity)))
    }

    /// Adds a header at the end.
    pub fn insert<V>(mut self, header: Header<'_, &V>) -> Self
    where
        V: ToBytes + ?Sized,
    {
        self.0.0.push((header.key.to_owned(), header.value.map(|value| value.to_bytes().to_vec())));
        self
    }

    /// The same headers under the other type.
    pub fn as_borrowed(&self) -> &BorrowedHeaders {
        &self.0
    }

    pub(crate) fn to_send(&self) -> Vec<kafka_txn::Header<'_>> {
        let headers = self.0.0.iter().map(|(key, value)| match value {
            Some(value) => kafka_txn::Header::new(key, value),
            None => kafka_txn::Header::null(key),
        });
        headers.collect()
    }

    pub(crate) fn size(&self) -> usize {
        self.iter().map(|header| header.key.len() + header.value.map_or(0, <[u8]>::len)).sum()
    }
}

impl Default for OwnedHeaders {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for OwnedHeaders {
    fn clone(&self) -> Self {
        self.0.detach()
    }
}

impl Headers for OwnedHeaders {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn try_get(&self, idx: usize) -> Option<Header<'_, &[u8]>> {
        self.0.try_get(idx)
    }
}
