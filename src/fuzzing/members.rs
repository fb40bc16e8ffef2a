//! The groups' share of the `replies` target: their calls, and what members send one another inside them.

use bytes::Bytes;

use super::replies::TIME;
use crate::config::Assignor;
use crate::types::{Member, TopicPartition};
use crate::wire::{Assignment, GroupHeartbeat, JoinGroup, Request, Subscription, SyncGroup};

pub(super) fn member() -> Member {
    Member { id: "m".into(), instance: None, generation: 1 }
}

pub(super) fn join() -> Request {
    Request::from(JoinGroup {
        group: "g".into(),
        member: member(),
        session_timeout: TIME,
        rebalance_timeout: TIME,
        assignors: vec![Assignor::Range],
        subscription: subscription(),
    })
}

pub(super) fn sync() -> Request {
    let (assignor, assignments) = (Assignor::Range, Default::default());
    SyncGroup { group: "g".into(), member: member(), assignor, assignments, rebalance_timeout: TIME }.into()
}

pub(super) fn heartbeat() -> Request {
    let (group, topics, owned) = ("g".into(), subscription().topics, Default::default());
    GroupHeartbeat { group, member: member(), rebalance_timeout: TIME, assignor: None, topics, owned }.into()
}

fn subscription() -> Subscription {
    Subscription { topics: ["t".into()].into(), owned: [TopicPartition::new("t", 0)].into(), generation: 1 }
}

/// A subscription and an assignment, each under every version number.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let assignment = Assignment { partitions: subscription().owned, basis: Some(1) };
    let messages = [subscription().encode(true), assignment.encode()].map(|it| it.expect("it encodes"));
    messages
        .iter()
        .flat_map(|message| (0..=3).map(|version| [&[0, version], &message[2..]].concat()))
        .collect()
}

/// Returns the number of decoders that accepted the input. What they read must survive being sent on.
pub(super) fn run(input: &[u8]) -> usize {
    let bytes = Bytes::copy_from_slice(input);
    let subscription = Subscription::decode(bytes.clone()).inspect(|read| {
        assert_eq!(read.encode(true).and_then(Subscription::decode).ok().as_ref(), Some(read));
    });
    let assignment = Assignment::decode(bytes).inspect(|read| {
        assert!(read.partitions.iter().all(|partition| partition.validate().is_ok()));
        assert_eq!(read.encode().and_then(Assignment::decode).ok().as_ref(), Some(read));
    });
    usize::from(subscription.is_ok()) + usize::from(assignment.is_ok())
}
