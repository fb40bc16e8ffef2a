//! One type per request. Replies list their partitions in the order of the request.

#[cfg(feature = "admin")]
mod admin;
#[cfg(feature = "admin")]
mod admin_configs;
#[cfg(all(feature = "admin", feature = "groups"))]
mod admin_groups;
#[cfg(feature = "admin")]
mod admin_transactions;
mod discovery;
mod fetch;
mod fetch_reply;
#[cfg(feature = "groups")]
mod group;
#[cfg(feature = "groups")]
mod group_classic;
mod offsets;
mod produce;
#[cfg(feature = "raw")]
mod raw;
mod sasl;
mod transaction;

use std::sync::Arc;

#[cfg(feature = "admin")]
pub(crate) use admin::*;
#[cfg(feature = "admin")]
pub(crate) use admin_configs::*;
#[cfg(all(feature = "admin", feature = "groups"))]
pub(crate) use admin_groups::*;
#[cfg(feature = "admin")]
pub(crate) use admin_transactions::*;
use bytes::Bytes;
pub(crate) use discovery::*;
pub(crate) use fetch::*;
#[cfg(feature = "groups")]
pub(crate) use group::*;
#[cfg(feature = "groups")]
pub(crate) use group_classic::*;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
pub(crate) use offsets::*;
pub(crate) use produce::*;
#[cfg(feature = "raw")]
pub(crate) use raw::*;
pub(crate) use sasl::*;
pub(crate) use transaction::*;

use super::{Output, WireError, guard};
use crate::error::ErrorCode;
use crate::lean::VecMap;
use crate::types::TopicPartition;

fn put(message: &impl Encodable, version: i16, out: &mut Output) -> Result<(), WireError> {
    message.encode(&mut out.bytes, version).map_err(WireError::new)
}

/// A response is flexible if its header is, except for ApiVersions, whose header never changes.
fn response<R: Decodable + HeaderVersion>(mut body: Bytes, version: i16) -> Result<R, WireError> {
    guard::decode(&mut body, version, R::header_version(version) >= 1)
}

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub(super) fn topic_name(name: &str) -> TopicName {
    text(name).into()
}

fn code(number: i16) -> ErrorCode {
    ErrorCode::new(number)
}

/// Groups `items` by topic, as every request lists them.
pub(super) fn by_topic<'a, T>(
    items: &'a [T],
    partition: impl Fn(&'a T) -> &'a TopicPartition,
) -> VecMap<&'a Arc<str>, Vec<&'a T>> {
    let mut topics = VecMap::<_, Vec<_>>::new();
    for item in items {
        topics.get_or_default(&partition(item).topic).push(item);
    }
    topics
}

/// Puts `answers` in the order of the partitions `asked`. A partition without one must never pass for
/// a success, so it makes the whole reply malformed.
fn align<'a, T>(
    asked: impl Iterator<Item = &'a TopicPartition>,
    answers: impl Iterator<Item = ((&'a str, i32), T)>,
) -> Result<Vec<T>, WireError> {
    let mut answers: VecMap<_, _> = answers.map(|(key, answer)| (key, Some(answer))).collect();
    asked
        .map(|partition| {
            let answer = answers.get_mut(&(partition.topic(), partition.partition)).and_then(Option::take);
            answer.ok_or_else(|| WireError::new(format_args!("it does not mention {partition}")))
        })
        .collect()
}
