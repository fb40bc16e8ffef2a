//! Groups, as seen and changed from outside.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::{
    ApiKey, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest,
    DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest,
    ListGroupsResponse, OffsetDeleteRequest, OffsetDeleteResponse, OffsetFetchRequest, OffsetFetchResponse,
};

use super::{AdminReply, align, by_topic, code, only, put, response, text, topic_name};
use crate::config::GroupProtocol;
use crate::description::{GroupDescription, GroupListing, GroupState, MemberDescription};
use crate::error::ErrorCode;
use crate::types::{CommittedOffset, Position, TopicPartition};
use crate::wire::{Assignment, Call, Output, WireError};

/// The groups that one broker coordinates.
#[derive(Clone, Debug)]
pub(crate) struct ListGroups;

impl Call for ListGroups {
    type Reply = AdminReply<Vec<GroupListing>>;

    fn api_key(&self) -> i16 {
        ApiKey::ListGroups as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        2..=5
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        put(&ListGroupsRequest::default(), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<ListGroupsResponse>(body, version)?;
        let groups = reply.groups.iter().map(|group| GroupListing {
            id: group.group_id.to_string(),
            state: GroupState::named(&group.group_state),
            protocol: match &*group.group_type.to_ascii_lowercase() {
                "" | "classic" => Some(GroupProtocol::Classic),
                "consumer" => Some(GroupProtocol::Consumer),
                _ => None,
            },
        });
        Ok((AdminReply::new(reply.error_code, &None, groups.collect()), reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        64 << 20
    }
}

/// In these versions, a group that does not exist or is of another kind is described as dead.
#[derive(Debug)]
pub(crate) struct DescribeClassicGroup(pub(crate) Arc<str>);

impl Call for DescribeClassicGroup {
    type Reply = AdminReply<GroupDescription>;

    fn api_key(&self) -> i16 {
        ApiKey::DescribeGroups as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        4..=5
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        put(&DescribeGroupsRequest::default().with_groups(vec![text(&self.0).into()]), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<DescribeGroupsResponse>(body, version)?;
        let group = only(&reply.groups)?;
        let members = group.members.iter().map(|member| {
            // The bytes are whatever the group's leader wrote.
            let bytes = Some(member.member_assignment.clone()).filter(|_| &group.protocol_type == "consumer");
            let assignment =
                bytes.and_then(|bytes| Assignment::decode(bytes).ok()).unwrap_or_default().partitions;
            MemberDescription {
                id: member.member_id.to_string(),
                instance_id: member.group_instance_id.as_ref().map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                host: member.client_host.to_string(),
                assignment: assignment.into_iter().collect(),
                encoded_subscription: member.member_metadata.to_vec(),
                encoded_assignment: member.member_assignment.to_vec(),
            }
        });
        let description = GroupDescription {
            protocol_type: group.protocol_type.to_string(),
            ..described(GroupProtocol::Classic, &group.group_state, &group.protocol_data, members)
        };
        Ok((AdminReply::new(group.error_code, &group.error_message, description), reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}

/// A group of KIP-848.
#[derive(Debug)]
pub(crate) struct DescribeConsumerGroup(pub(crate) Arc<str>);

impl Call for DescribeConsumerGroup {
    type Reply = AdminReply<GroupDescription>;

    fn api_key(&self) -> i16 {
        ApiKey::ConsumerGroupDescribe as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=1
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        put(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(&self.0).into()]), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<ConsumerGroupDescribeResponse>(body, version)?;
        let group = only(&reply.groups)?;
        let members = group.members.iter().map(|member| {
            let partitions = member.assignment.topic_partitions.iter().flat_map(|topic| {
                let name: Arc<str> = topic.topic_name.as_str().into();
                topic.partitions.iter().map(move |&number| TopicPartition::sharing(&name, number))
            });
            let mut assignment: Vec<_> = partitions.collect();
            assignment.sort();
            MemberDescription {
                id: member.member_id.to_string(),
                instance_id: member.instance_id.as_ref().map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                host: member.client_host.to_string(),
                assignment,
                encoded_subscription: Vec::new(),
                encoded_assignment: Vec::new(),
            }
        });
        let description =
            described(GroupProtocol::Consumer, &group.group_state, &group.assignor_name, members);
        Ok((AdminReply::new(group.error_code, &group.error_message, description), reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}

#[inline]
fn described(
    protocol: GroupProtocol,
    state: &str,
    assignor: &str,
    members: impl Iterator<Item = MemberDescription>,
) -> GroupDescription {
    let mut members: Vec<_> = members.collect();
    members.sort_by(|a, b| a.id.cmp(&b.id));
    GroupDescription {
        state: GroupState::named(state),
        protocol,
        protocol_type: "consumer".to_owned(),
        assignor: assignor.to_owned(),
        members,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DeleteGroup(pub(crate) Arc<str>);

impl Call for DeleteGroup {
    type Reply = AdminReply;

    fn api_key(&self) -> i16 {
        ApiKey::DeleteGroups as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        1..=2
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        put(&DeleteGroupsRequest::default().with_groups_names(vec![text(&self.0).into()]), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(AdminReply, i32), WireError> {
        let reply = response::<DeleteGroupsResponse>(body, version)?;
        Ok((AdminReply::new(only(&reply.results)?.error_code, &None, ()), reply.throttle_time_ms))
    }
}

/// Every stable offset of a group. One partition's error is the whole reply's.
#[derive(Debug)]
pub(crate) struct AllOffsets(pub(crate) Arc<str>);

impl Call for AllOffsets {
    type Reply = AdminReply<BTreeMap<TopicPartition, CommittedOffset>>;

    fn api_key(&self) -> i16 {
        ApiKey::OffsetFetch as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        7..=7
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let request = OffsetFetchRequest::default()
            .with_group_id(text(&self.0).into())
            .with_topics(None)
            .with_require_stable(true);
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<OffsetFetchResponse>(body, version)?;
        let (mut error, mut offsets) = (reply.error_code, BTreeMap::new());
        for topic in &reply.topics {
            let name: Arc<str> = topic.name.as_str().into();
            for it in &topic.partitions {
                error = if error == 0 { it.error_code } else { error };
                if it.committed_offset >= 0 {
                    let position =
                        Position::new(it.committed_offset).with_leader_epoch(it.committed_leader_epoch);
                    let metadata = it.metadata.as_deref().filter(|text| !text.is_empty()).map(Arc::from);
                    let partition = TopicPartition::sharing(&name, it.partition_index);
                    offsets.insert(partition, CommittedOffset { position, metadata });
                }
            }
        }
        Ok((AdminReply::new(error, &None, offsets), reply.throttle_time_ms))
    }

    fn reply_limit(&self) -> usize {
        16 << 20
    }
}

#[derive(Debug)]
pub(crate) struct DeleteOffsets {
    pub(crate) group: Arc<str>,
    pub(crate) partitions: Vec<TopicPartition>,
}

impl Call for DeleteOffsets {
    type Reply = AdminReply<Vec<ErrorCode>>;

    fn api_key(&self) -> i16 {
        ApiKey::OffsetDelete as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=0
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let topics = by_topic(&self.partitions, |it| it).into_iter().map(|(name, partitions)| {
            let partitions = partitions
                .iter()
                .map(|it| OffsetDeleteRequestPartition::default().with_partition_index(it.partition));
            OffsetDeleteRequestTopic::default()
                .with_name(topic_name(name))
                .with_partitions(partitions.collect())
        });
        let request = OffsetDeleteRequest::default()
            .with_group_id(text(&self.group).into())
            .with_topics(topics.collect());
        put(&request, version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<OffsetDeleteResponse>(body, version)?;
        let answers = reply.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| ((topic.name.as_str(), it.partition_index), code(it.error_code)))
        });
        let codes = if reply.error_code == 0 { align(self.partitions.iter(), answers)? } else { Vec::new() };
        Ok((AdminReply::new(reply.error_code, &None, codes), reply.throttle_time_ms))
    }
}
