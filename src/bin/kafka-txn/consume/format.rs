//! The template of `-f`.

use std::ffi::OsString;

use clap::builder::{OsStringValueParser, TypedValueParser};
use kafka_txn::ConsumedRecord;

use crate::escape::{Separator, append_for_terminal, unescape};
use crate::output::append;

#[derive(Clone)]
pub(super) struct Format(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeySize,
    Value,
    ValueSize,
    Headers,
}

impl Format {
    pub(super) fn plain(key_separator: Option<&Separator>, delimiter: Option<&Separator>) -> Self {
        let key = key_separator.into_iter().flat_map(|it| [Piece::Key, Piece::Text(it.0.clone())]);
        let end = Piece::Text(delimiter.map_or_else(|| b"\n".to_vec(), |it| it.0.clone()));
        Self(key.chain([Piece::Value, end]).collect())
    }

    pub(super) fn parser() -> impl TypedValueParser<Value = Self> {
        OsStringValueParser::new().try_map(|text: OsString| Self::parse(text.as_encoded_bytes()))
    }

    fn parse(mut text: &[u8]) -> Result<Self, &'static str> {
        let mut pieces = Vec::new();
        while let Some(at) = memchr::memchr(b'%', text) {
            pieces.push(Piece::Text(unescape(&text[..at])));
            pieces.push(match text.get(at + 1) {
                Some(b't') => Piece::Topic,
                Some(b'p') => Piece::Partition,
                Some(b'o') => Piece::Offset,
                Some(b'T') => Piece::Timestamp,
                Some(b'k') => Piece::Key,
                Some(b'K') => Piece::KeySize,
                Some(b's') => Piece::Value,
                Some(b'S') => Piece::ValueSize,
                Some(b'h') => Piece::Headers,
                Some(b'%') => Piece::Text(b"%".to_vec()),
                _ => return Err("a % must begin one of %t %p %o %k %s %T %h %K %S %%"),
            });
            text = &text[at + 2..];
        }
        pieces.push(Piece::Text(unescape(text)));
        Ok(Self(pieces))
    }

    /// The record's bytes are exact, unless they go to a `terminal`.
    pub(super) fn append_record(&self, buffer: &mut Vec<u8>, record: &ConsumedRecord<'_>, terminal: bool) {
        let data = |buffer: &mut Vec<u8>, bytes: &[u8]| match terminal {
            true => append_for_terminal(buffer, bytes),
            false => buffer.extend_from_slice(bytes),
        };
        let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => buffer.extend_from_slice(text),
                Piece::Topic => buffer.extend_from_slice(record.partition().topic().as_bytes()),
                Piece::Partition => append(buffer, record.partition().partition()),
                Piece::Offset => append(buffer, record.offset()),
                Piece::Timestamp => append(buffer, record.timestamp().unwrap_or(-1)),
                Piece::Key => data(buffer, record.key().unwrap_or_default()),
                Piece::KeySize => append(buffer, size(record.key())),
                Piece::Value => data(buffer, record.value().unwrap_or_default()),
                Piece::ValueSize => append(buffer, size(record.value())),
                Piece::Headers => {
                    for (index, header) in record.headers().iter().enumerate() {
                        buffer.extend((index > 0).then_some(b','));
                        data(buffer, header.name());
                        buffer.push(b'=');
                        data(buffer, header.value().unwrap_or(b"NULL"));
                    }
                }
            }
        }
    }
}
