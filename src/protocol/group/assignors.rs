//! How the leader of a classic group shares the partitions out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalog::Sizes;
use crate::config::Assignor;
use crate::lean::{Inserted, VecMap, sort_by_key};
use crate::types::TopicPartition;
use crate::wire::Applicant;

type Share = BTreeSet<TopicPartition>;

/// Returns each member's partitions, by member id.
pub(super) fn assign(assignor: Assignor, members: &[Applicant], sizes: &Sizes) -> VecMap<Arc<str>, Share> {
    // A static member's id changes with each restart, and its place in this order must not.
    let mut members: Vec<_> = members.iter().collect();
    sort_by_key(&mut members, |member| (member.instance.is_none(), &member.instance, &member.id));
    let shares = match assignor {
        Assignor::Range => range(&members, sizes),
        Assignor::RoundRobin => round_robin(&members, sizes),
        Assignor::CooperativeSticky => cooperative_sticky(&members, sizes),
    };
    members.iter().map(|member| member.id.clone()).zip(shares).collect()
}

fn subscribers(members: &[&Applicant], topic: &str) -> Vec<usize> {
    (0..members.len()).filter(|&member| members[member].subscription.topics.contains(topic)).collect()
}

fn partitions(topic: &Arc<str>, size: usize) -> impl Iterator<Item = TopicPartition> {
    (0..size as i32).map(move |number| TopicPartition::sharing(topic, number))
}

fn range(members: &[&Applicant], sizes: &Sizes) -> Vec<Share> {
    let mut shares = vec![Share::new(); members.len()];
    for (topic, &size) in sizes.iter() {
        let (subscribers, mut left) = (subscribers(members, topic), partitions(topic, size));
        for (place, &member) in subscribers.iter().enumerate() {
            let count = size / subscribers.len() + usize::from(place < size % subscribers.len());
            shares[member].extend(left.by_ref().take(count));
        }
    }
    shares
}

fn round_robin(members: &[&Applicant], sizes: &Sizes) -> Vec<Share> {
    let (mut shares, mut turn) = (vec![Share::new(); members.len()], 0);
    for (topic, &size) in sizes.iter() {
        let subscribers = subscribers(members, topic);
        for partition in partitions(topic, size) {
            let next = subscribers.iter().find(|&&member| member >= turn).or(subscribers.first());
            let Some(&member) = next else { break };
            shares[member].insert(partition);
            turn = member + 1;
        }
    }
    shares
}

/// A partition that must move is given to nobody in this round. Its owner finds it missing, lets go of it and
/// joins again, and the next round hands it on. So it never has two owners (KIP-429).
fn cooperative_sticky(members: &[&Applicant], sizes: &Sizes) -> Vec<Share> {
    let claimants = claimants(members);
    let (mut shares, mut free) = (vec![Share::new(); members.len()], Vec::new());
    for (topic, &size) in sizes.iter() {
        let subscribers = subscribers(members, topic);
        let mut unowned = Vec::new();
        for partition in partitions(topic, size) {
            match claimants.get(&partition).map(Vec::as_slice) {
                Some(&[owner]) if subscribers.contains(&owner) => drop(shares[owner].insert(partition)),
                _ => unowned.push(partition),
            }
        }
        free.push((subscribers, unowned));
    }
    // Topics with few takers have the least choice, so they go first.
    sort_by_key(&mut free, |(subscribers, _)| subscribers.len());
    for (subscribers, unowned) in free {
        for partition in unowned {
            if let Some(&emptiest) = subscribers.iter().min_by_key(|&&member| shares[member].len()) {
                shares[emptiest].insert(partition);
            }
        }
    }
    let mut unread: Vec<_> = shares
        .iter()
        .zip(members)
        .map(|(share, it)| share.difference(&it.subscription.owned).cloned().inserted())
        .collect();
    while let Some((from, to, partition)) = evening_move(members, &shares, &unread) {
        shares[from].remove(&partition);
        unread[from].remove(&partition);
        if !members[to].subscription.owned.contains(&partition) {
            unread[to].insert(partition.clone());
        }
        shares[to].insert(partition);
    }
    for (member, share) in shares.iter_mut().enumerate() {
        share.retain(|partition| claimants.get(partition).is_none_or(|claimants| claimants == &[member]));
    }
    shares
}

/// Who claims each partition from the latest generation. An older claim is from a member that missed a round.
/// Members whose protocol has no generation always count.
fn claimants<'a>(members: &[&'a Applicant]) -> BTreeMap<&'a TopicPartition, Vec<usize>> {
    let mut claimants = BTreeMap::<_, Vec<usize>>::new();
    for (member, applicant) in members.iter().enumerate() {
        applicant.subscription.owned.iter().for_each(|it| claimants.entry(it).or_default().push(member));
    }
    let generation = |member: &usize| members[*member].subscription.generation;
    for rivals in claimants.values_mut() {
        let latest = rivals.iter().map(generation).max();
        rivals.retain(|member| generation(member) < 0 || Some(generation(member)) == latest);
    }
    claimants
}

/// A move from a fuller member to one with at least two fewer. Each lowers the sum of the squared loads, so
/// they come to an end. What a member is given but has left `unread` so far moves for free, so that goes first.
fn evening_move(
    members: &[&Applicant],
    shares: &[Share],
    unread: &[Share],
) -> Option<(usize, usize, TopicPartition)> {
    let mut by_load: Vec<_> = (0..shares.len()).collect();
    sort_by_key(&mut by_load, |&member| shares[member].len());
    by_load.iter().rev().find_map(|&from| {
        let mut takers = by_load.iter().take_while(|&&to| shares[to].len() + 1 < shares[from].len());
        takers.find_map(|&to| {
            let mut offered = unread[from].iter().chain(&shares[from]);
            Some((from, to, offered.find(|it| members[to].subscription.topics.contains(&it.topic))?.clone()))
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::Subscription;

    const TOPICS: [&str; 3] = ["a", "b", "c"];

    fn member(id: usize, topics: &[&str], owned: &[i32], generation: i32) -> Applicant {
        let topics = topics.iter().map(|&name| name.into()).collect();
        let owned = owned.iter().map(|&number| TopicPartition::new("a", number)).collect();
        Applicant {
            id: format!("m{id}").into(),
            instance: None,
            subscription: Subscription { topics, owned, generation },
        }
    }

    fn shown(assignor: Assignor, members: &[Applicant], sizes: &[usize]) -> Vec<String> {
        let sizes = TOPICS.iter().map(|&name| name.into()).zip(sizes.iter().copied()).collect();
        let names = |share: Share| share.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        assign(assignor, members, &sizes).into_values().map(names).collect()
    }

    #[test]
    fn range_cuts_each_topic_and_round_robin_deals_across_them() {
        let members = [member(0, &["a", "b"], &[], -1), member(1, &["a", "b"], &[], -1)];
        assert_eq!(shown(Assignor::Range, &members, &[3, 3]), ["a-0 a-1 b-0 b-1", "a-2 b-2"]);
        assert_eq!(shown(Assignor::RoundRobin, &members, &[3, 3]), ["a-0 a-2 b-1", "a-1 b-0 b-2"]);
    }

    #[test]
    fn a_stale_claim_yields_and_equal_claims_both_do() {
        let stale = [member(0, &["a"], &[0], 3), member(1, &["a"], &[0], 4)];
        assert_eq!(shown(Assignor::CooperativeSticky, &stale, &[1]), ["", "a-0"]);
        let equal = [member(0, &["a"], &[0], 4), member(1, &["a"], &[0], 4)];
        assert_eq!(shown(Assignor::CooperativeSticky, &equal, &[1]), ["", ""]);
    }

    #[test]
    fn a_new_member_takes_no_more_than_balance_needs() {
        let members = [
            member(0, &["a"], &[0, 1, 2, 3, 4], 1),
            member(1, &["a"], &[5, 6, 7], 1),
            member(2, &["a"], &[], -1),
        ];
        let kept = shown(Assignor::CooperativeSticky, &members, &[8]).join(" ");
        assert_eq!(kept.split_whitespace().count(), 6, "{kept}");
    }

    /// The leader sends no heartbeat while it assigns. So the work must not be quadratic.
    #[test]
    fn halving_a_large_share_is_quick() {
        let members = [member(0, &["a"], &Vec::from_iter(0..20_000), 1), member(1, &["a"], &[], -1)];
        let shares = shown(Assignor::CooperativeSticky, &members, &[20_000]);
        assert_eq!(shares[0].split_whitespace().count(), 10_000);
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest())]

        #[test]
        fn every_subscribed_partition_ends_with_one_owner_and_never_has_two(
            assignor in prop::sample::select(vec![Assignor::Range, Assignor::RoundRobin, Assignor::CooperativeSticky]),
            sizes in [0..12usize, 0..12usize, 0..12usize],
            rounds in prop::collection::vec(prop::collection::vec(prop::sample::subsequence(TOPICS.to_vec(), 0..=3), 1..6), 1..4),
        ) {
            let sizes: Sizes = TOPICS.iter().map(|&name| name.into()).zip(sizes).collect();
            let mut shares = BTreeMap::<Arc<str>, Share>::new();
            for subscriptions in rounds {
                let mut members: Vec<_> = subscriptions.iter().enumerate().map(|(id, topics)| member(id, topics, &[], 1)).collect();
                for _ in 0..4 {
                    members.iter_mut().for_each(|it| it.subscription.owned = shares.remove(&it.id).unwrap_or_default());
                    shares = assign(assignor, &members, &sizes).into_iter().collect();
                    for (one, other) in members.iter().flat_map(|one| members.iter().map(move |other| (one, other))) {
                        prop_assert!(shares[&one.id].iter().all(|it| one.subscription.topics.contains(&it.topic)));
                        if one.id != other.id {
                            prop_assert!(shares[&one.id].is_disjoint(&shares[&other.id]));
                            prop_assert!(assignor != Assignor::CooperativeSticky || shares[&one.id].is_disjoint(&other.subscription.owned));
                        }
                    }
                }
                let wanted = sizes.iter().filter(|(name, _)| members.iter().any(|it| it.subscription.topics.contains(*name)));
                prop_assert_eq!(shares.values().map(Share::len).sum::<usize>(), wanted.map(|(_, size)| size).sum::<usize>());
                if assignor != Assignor::Range && subscriptions.iter().all(|it| *it == subscriptions[0]) {
                    let loads = || shares.values().map(Share::len);
                    prop_assert!(loads().max() <= loads().min().map(|least| least + 1));
                }
            }
        }
    }
}
