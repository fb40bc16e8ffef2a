//! The lines of `-J`, with kcat's field names.
//!
//! JSON strings cannot hold bytes that are not UTF-8. Such a field shows U+FFFD in their place, and is
//! followed by a field with `_hex` after its name that has the exact bytes.

use kafka_txn::{ConsumedRecord, TimestampType};

use crate::escape::append_json;
use crate::output::append;

type Field<'a> = Option<&'a [u8]>;

pub(super) fn append_record(buffer: &mut Vec<u8>, record: &ConsumedRecord<'_>) {
    let (topic, partition) = (record.partition().topic(), record.partition().partition());
    let (offset, time) = (record.offset(), record.timestamp().unwrap_or(-1));
    let clock = match record.timestamp_type() {
        TimestampType::CreateTime => "create",
        TimestampType::LogAppendTime => "logappend",
    };
    append(buffer, format_args!(r#"{{"topic":"{topic}","partition":{partition},"offset":{offset},"#));
    append(buffer, format_args!(r#""tstype":"{clock}","ts":{time}"#));
    let headers = || record.headers().iter().flat_map(|header| [Some(header.name()), header.value()]);
    if !record.headers().is_empty() {
        list(buffer, "headers", headers(), text);
    }
    if headers().any(is_binary) {
        list(buffer, "headers_hex", headers(), hex);
    }
    for (name, field) in [("key", record.key()), ("payload", record.value())] {
        append(buffer, format_args!(r#","{name}":"#));
        nullable(buffer, field, text);
        if is_binary(field) {
            append(buffer, format_args!(r#","{name}_hex":"#));
            nullable(buffer, field, hex);
        }
    }
    buffer.extend_from_slice(b"}\n");
}

fn is_binary(field: Field<'_>) -> bool {
    field.is_some_and(|bytes| str::from_utf8(bytes).is_err())
}

fn list<'a>(
    buffer: &mut Vec<u8>,
    name: &str,
    fields: impl Iterator<Item = Field<'a>>,
    write: fn(&mut Vec<u8>, &[u8]),
) {
    append(buffer, format_args!(r#","{name}":["#));
    for (index, field) in fields.enumerate() {
        buffer.extend((index > 0).then_some(b','));
        nullable(buffer, field, write);
    }
    buffer.push(b']');
}

fn nullable(buffer: &mut Vec<u8>, field: Field<'_>, write: fn(&mut Vec<u8>, &[u8])) {
    match field {
        Some(bytes) => write(buffer, bytes),
        None => buffer.extend_from_slice(b"null"),
    }
}

fn text(buffer: &mut Vec<u8>, bytes: &[u8]) {
    append_json(buffer, &String::from_utf8_lossy(bytes).into());
}

fn hex(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.push(b'"');
    bytes.iter().for_each(|byte| append(buffer, format_args!("{byte:02x}")));
    buffer.push(b'"');
}
