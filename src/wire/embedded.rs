//! What the members of a classic group say to one another. The coordinator passes these bytes on unread, so
//! they may come from any client, and be anything.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::calls::{by_topic, text, topic_name};
use super::{WireError, guard};
use crate::lean::Inserted;
use crate::types::{TopicPartition, validate_topic};

/// The first with a generation. Later versions only add fields at the end.
const VERSION: i16 = 2;
/// Tells our user data in an assignment from that of other clients.
const BASIS_TAG: &[u8] = b"ktx1";

/// What a member asks of the leader.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub(crate) topics: BTreeSet<Arc<str>>,
    /// What it is still reading, so that nobody else may get it yet.
    pub(crate) owned: BTreeSet<TopicPartition>,
    /// The generation in which it owned those, or -1.
    pub(crate) generation: i32,
}

impl Subscription {
    /// The Java client's cooperative assignor looked for the generation in the user data before version 2.
    pub(crate) fn encode(&self, generation_as_user_data: bool) -> Result<Bytes, WireError> {
        let owned = numbers_by_topic(&self.owned).map(|(name, numbers)| {
            consumer_protocol_subscription::TopicPartition::default()
                .with_topic(topic_name(&name))
                .with_partitions(numbers)
        });
        let user_data =
            generation_as_user_data.then(|| Bytes::copy_from_slice(&self.generation.to_be_bytes()));
        let message = ConsumerProtocolSubscription::default()
            .with_topics(self.topics.iter().map(|name| text(name)).collect())
            .with_user_data(user_data)
            .with_owned_partitions(owned.collect())
            .with_generation_id(self.generation);
        encode(&message)
    }

    pub(crate) fn decode(bytes: Bytes) -> Result<Self, WireError> {
        let message = decode::<ConsumerProtocolSubscription>(bytes)?;
        let in_user_data = message.user_data.as_deref().and_then(|data| data.try_into().ok());
        let generation = match message.generation_id {
            ..0 => in_user_data.map_or(-1, i32::from_be_bytes),
            generation => generation,
        };
        let topics = message.topics.iter().filter(|name| validate_topic(name).is_ok());
        let owned = message.owned_partitions.iter().flat_map(|it| partitions(&it.topic, &it.partitions));
        Ok(Self {
            topics: topics.map(|name| name.as_str().into()).inserted(),
            owned: owned.inserted(),
            generation,
        })
    }
}

/// What the leader gives a member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Assignment {
    pub(crate) partitions: BTreeSet<TopicPartition>,
    /// A digest of the member's topics as the leader saw them. Other clients neither send nor read it.
    pub(crate) basis: Option<u32>,
}

impl Assignment {
    pub(crate) fn encode(&self) -> Result<Bytes, WireError> {
        let topics = numbers_by_topic(&self.partitions).map(|(name, numbers)| {
            consumer_protocol_assignment::TopicPartition::default()
                .with_topic(topic_name(&name))
                .with_partitions(numbers)
        });
        let message = ConsumerProtocolAssignment::default()
            .with_assigned_partitions(topics.collect())
            .with_user_data(self.basis.map(|basis| [BASIS_TAG, &basis.to_be_bytes()].concat().into()));
        encode(&message)
    }

    /// A member that the leader left out gets no bytes at all.
    pub(crate) fn decode(bytes: Bytes) -> Result<Self, WireError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let message = decode::<ConsumerProtocolAssignment>(bytes)?;
        let assigned =
            message.assigned_partitions.iter().flat_map(|it| partitions(&it.topic, &it.partitions));
        let partitions: BTreeSet<_> = assigned.inserted();
        partitions.iter().try_for_each(TopicPartition::validate).map_err(WireError::new)?;
        let basis =
            message.user_data.as_deref().and_then(|data| data.strip_prefix(BASIS_TAG)?.try_into().ok());
        Ok(Self { partitions, basis: basis.map(u32::from_be_bytes) })
    }
}

fn numbers_by_topic(
    partitions: &BTreeSet<TopicPartition>,
) -> impl Iterator<Item = (Arc<str>, Vec<i32>)> + use<> {
    let listed: Vec<_> = partitions.iter().collect();
    let topics = by_topic(&listed, |it| it).into_iter();
    let topics =
        topics.map(|(name, partitions)| (name.clone(), partitions.iter().map(|it| it.partition).collect()));
    topics.collect::<Vec<_>>().into_iter()
}

fn partitions<'a>(topic: &str, numbers: &'a [i32]) -> impl Iterator<Item = TopicPartition> + use<'a> {
    let topic: Arc<str> = topic.into();
    numbers.iter().map(move |&number| TopicPartition::sharing(&topic, number))
}

fn encode(message: &impl Encodable) -> Result<Bytes, WireError> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(VERSION);
    message.encode(&mut bytes, VERSION).map_err(WireError::new)?;
    Ok(bytes.freeze())
}

fn decode<M: Decodable>(mut bytes: Bytes) -> Result<M, WireError> {
    let version = bytes.try_get_i16().map_err(WireError::new)?;
    guard::decode(&mut bytes, version.min(VERSION), false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_version_with_more_fields_is_read_as_ours() {
        let (topics, owned) = (["a".into()].into(), [TopicPartition::new("a", 3)].into());
        let subscription = Subscription { topics, owned, generation: 7 };
        let newer = [&[0, 9], &subscription.encode(false).unwrap()[2..], b"more"].concat();
        assert_eq!(Subscription::decode(newer.into()).unwrap(), subscription);
    }

    #[test]
    fn the_generation_of_an_old_java_member_is_in_its_user_data() {
        let version_1 = Bytes::from_static(b"\0\x01\0\0\0\x01\0\x01a\0\0\0\x04\0\0\0\x05\0\0\0\0");
        assert_eq!(Subscription::decode(version_1).unwrap().generation, 5);
    }

    #[test]
    fn a_huge_count_from_another_member_is_an_error() {
        let bytes = Bytes::from_static(b"\0\0\x7f\xff\xff\xff");
        assert!(Subscription::decode(bytes.clone()).is_err());
        assert!(Assignment::decode(bytes).is_err());
    }
}
