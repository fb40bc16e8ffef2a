//! A consumer's subscription, and the memberships that serve it one after another.

mod member;

use std::collections::BTreeSet;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use kafka_txn::{Assignor, ErrorKind, GroupConfig, GroupOffsets, TopicPartition, Topics};
pub(super) use member::Change;
use member::Member;

use super::RebalanceProtocol;
use super::commits::{Failures, Marks, add_to};
use crate::config::NativeClientConfig;
use crate::error::{RDKafkaErrorCode as Code, code_of};
use crate::link::Link;
use crate::statistics::{Aged, ConsumerGroup};

/// After a refusal that ends a membership, such as a missing ACL.
const PAUSE_BEFORE_REJOINING: Duration = Duration::from_secs(1);

/// What brokers take by default.
const LONGEST_METADATA: usize = 4096;

pub(super) struct Group {
    pub(super) id: String,
    link: Link,
    config: GroupConfig,
    is_eager: bool,
    is_classic: bool,
    /// `max.poll.interval.ms`, and the time for which a poll may go unnoticed.
    poll_limit: Duration,
    pub(super) subscribed: Vec<String>,
    topics: Option<Topics>,
    member: Option<Member>,
    /// The next membership waits for this, or a static member would fence itself.
    farewell: Option<BoxFuture<'static, ()>>,
    rests_until: Instant,
    /// Tied to the last membership, so that what was read under it can never be committed in a transaction, which a
    /// broker would not fence.
    former: Option<GroupOffsets>,
    state: Aged,
    latest_change: Aged,
    changes: i64,
}

impl Group {
    /// A poll tells the membership of itself only once in each `tick`.
    pub(super) fn new(
        id: &str,
        link: &Link,
        config: &NativeClientConfig,
        tick: Duration,
    ) -> Result<Self, String> {
        let (poll_limit, is_classic) =
            (config.time("max.poll.interval.ms") + tick, config.is_classic_group());
        let settings = config.group(poll_limit)?;
        settings.validate().map_err(|error| error.to_string())?;
        Ok(Self {
            id: id.to_owned(),
            link: link.clone(),
            config: settings,
            is_eager: is_classic && !config.assignors()?.contains(&Assignor::CooperativeSticky),
            is_classic,
            poll_limit,
            subscribed: Vec::new(),
            topics: None,
            member: None,
            farewell: None,
            rests_until: Instant::now(),
            former: None,
            state: Aged::new("init"),
            latest_change: Aged::new(""),
            changes: 0,
        })
    }

    pub(super) fn subscribe(&mut self, names: &[&str]) -> Result<(), Code> {
        let topics = topics(names).ok_or(Code::InvalidArgument)?;
        match self.member.as_mut().filter(|it| !it.is_quitting) {
            Some(member) => member.consumer.subscribe(topics.clone()).map_err(|error| code_of(&error))?,
            None => self.rests_until = Instant::now(),
        }
        (self.topics, self.subscribed) = (Some(topics), names.iter().map(|&name| name.to_owned()).collect());
        Ok(())
    }

    pub(super) fn unsubscribe(&mut self) {
        (self.topics, self.subscribed) = (None, Vec::new());
        self.member.iter_mut().for_each(|member| member.is_quitting = true);
    }

    pub(super) fn is_out(&self) -> bool {
        self.member.is_none() && self.farewell.is_none()
    }

    /// Returns whether the last membership has just ended.
    pub(super) fn poll_farewell(&mut self, cx: &mut Context<'_>) -> bool {
        self.farewell.take_if(|it| it.as_mut().poll(cx).is_ready()).is_some()
    }

    /// Takes the membership's events, which counts as the program's poll.
    pub(super) fn listen(&mut self, waker: &Waker) {
        let Some(member) = &mut self.member else { return };
        let idle = std::mem::replace(&mut member.polled_at, Instant::now()).elapsed();
        if idle > self.poll_limit && !member.is_quitting {
            self.link.events.error(
                Code::PollExceeded,
                format_args!("`max.poll.interval.ms` passed without a poll: it took {idle:?}"),
            );
        }
        while member.departure.is_none() {
            let polled = self.link.poll(pin!(member.consumer.recv()), waker);
            match polled {
                Poll::Ready(Ok(event)) => member.take(event),
                Poll::Ready(Err(error)) if member.consumer.failure().is_none() => {
                    self.link.events.error(code_of(&error), error)
                }
                Poll::Ready(Err(_)) if member.is_quitting => break,
                Poll::Ready(Err(error)) => {
                    (member.is_quitting, self.rests_until) = (true, Instant::now() + PAUSE_BEFORE_REJOINING);
                    if error.kind() == ErrorKind::Fenced {
                        self.topics = None;
                        self.link.events.set_fatal(Code::FencedInstanceId, error);
                    } else {
                        self.link.events.error(code_of(&error), error);
                    }
                }
                Poll::Pending => break,
            }
        }
        if member.is_quitting {
            member.give_up_all();
        }
    }

    /// Leaves once the program has given everything up, and joins if there is a subscription. Returns whether it joined.
    pub(super) fn leave_or_join(&mut self) -> bool {
        if let Some(member) = self.member.take_if(|it| it.is_quitting && it.departure.is_none()) {
            if member.announced_in.is_some() {
                self.former = Some(member.consumer.offsets_at([]));
            }
            self.farewell = Some(member.consumer.close().map(drop).boxed());
        }
        let is_due = self.is_out() && self.rests_until <= Instant::now();
        let Some(topics) = self.topics.clone().filter(|_| is_due) else { return false };
        match self.link.cluster.group_consumer(&self.id, topics, self.config.clone()) {
            Ok(consumer) => self.member = Some(Member::new(consumer, self.is_eager, self.is_classic)),
            Err(error) => {
                self.topics = None;
                self.link.events.error(code_of(&error), error);
            }
        }
        self.member.is_some()
    }

    /// The partitions that must deliver nothing more.
    pub(super) fn departing(&self) -> impl Iterator<Item = &TopicPartition> {
        self.member.iter().flat_map(|it| &it.departure).flat_map(|it| &it.partitions)
    }

    pub(super) fn has_change(&self) -> bool {
        self.member.as_ref().is_some_and(Member::has_change)
    }

    pub(super) fn next_change(&mut self) -> Option<Change> {
        let change = self.member.as_mut()?.next_change()?;
        self.changes += 1;
        self.latest_change = Aged::new(match change {
            Change::Assign(_) => "partitions were assigned",
            Change::Revoke(_) if self.is_lost() => "partitions were lost",
            Change::Revoke(_) => "partitions were revoked",
        });
        Some(change)
    }

    pub(super) fn awaits_release(&self) -> bool {
        self.member.iter().flat_map(|it| &it.departure).any(|it| it.is_told)
    }

    pub(super) fn release(&mut self) {
        self.member.iter_mut().for_each(Member::release);
    }

    pub(super) fn is_lost(&self) -> bool {
        self.member.as_ref().is_some_and(|member| {
            member.departure.as_ref().is_some_and(|it| it.is_lost)
                || (self.holds_any() && member.consumer.membership().is_none())
        })
    }

    pub(super) fn member_id(&self) -> Option<String> {
        self.member.as_ref()?.consumer.membership().map(|it| it.member_id().to_owned())
    }

    pub(super) fn holds_any(&self) -> bool {
        self.member.iter().flat_map(|it| &it.announced).any(|it| !it.is_empty())
    }

    pub(super) fn protocol(&self) -> RebalanceProtocol {
        let has_joined = |it: &Member| it.announced.is_some() || it.consumer.membership().is_some();
        match (self.member.as_ref().is_some_and(has_joined), self.is_eager) {
            (false, _) => RebalanceProtocol::None,
            (true, true) => RebalanceProtocol::Eager,
            (true, false) => RebalanceProtocol::Cooperative,
        }
    }

    /// The member that commits. Without one, a broker takes a commit only while the group is empty.
    fn committer(&self) -> Option<&Member> {
        self.member.as_ref().filter(|it| it.announced_in.is_some() || it.consumer.membership().is_some())
    }

    /// `None` if the broker alone decides.
    pub(super) fn committable(&self) -> Option<BTreeSet<TopicPartition>> {
        self.committer().map(|member| member.consumer.assignment().into_iter().collect())
    }

    /// A consumer that assigns partitions without a subscription reads on its own account from then on.
    pub(super) fn note_assignment(&mut self) {
        self.former.take_if(|_| self.member.is_none() && self.topics.is_none());
    }

    /// What a transaction's offsets are added to.
    pub(super) fn no_offsets(&self) -> GroupOffsets {
        let tied = self.committer().map(|member| member.consumer.offsets_at([]));
        tied.or_else(|| self.former.clone()).unwrap_or_else(|| GroupOffsets::without_member(&self.id))
    }

    /// An error names no partition, and these may be the offsets of many calls. So whatever a broker may refuse for
    /// reasons of its own is sent alone.
    pub(super) fn commit(&self, marks: Marks) -> BoxFuture<'static, Failures> {
        let failed = |marks: Marks, result: Result<(), kafka_txn::Error>| -> Failures {
            result
                .err()
                .into_iter()
                .flat_map(|error| marks.iter().map(move |it| (it.0.clone(), code_of(&error))))
                .collect()
        };
        let Some(member) = self.committer() else {
            let (cluster, none) = (self.link.cluster.clone(), GroupOffsets::without_member(&self.id));
            return Box::pin(async move {
                let commit = |marks: &Marks| cluster.commit_offsets(add_to(none.clone(), marks));
                match commit(&marks).await {
                    Err(error) if marks.len() > 1 && !error.is_retriable() => {
                        let singly = marks
                            .into_iter()
                            .map(|it| vec![it])
                            .map(|one| commit(&one).map(|it| failed(one, it)));
                        join_all(singly.collect::<Vec<_>>()).await.into_iter().flatten().collect()
                    }
                    result => failed(marks, result),
                }
            });
        };
        let (long, usual): (Marks, Marks) = marks
            .into_iter()
            .partition(|(_, mark)| mark.metadata.as_ref().is_some_and(|it| it.len() > LONGEST_METADATA));
        let commit = |marks: Marks| {
            member.consumer.commit(add_to(self.no_offsets(), &marks)).map(move |it| failed(marks, it))
        };
        let commits: Vec<_> =
            [usual].into_iter().chain(long.into_iter().map(|it| vec![it])).map(commit).collect();
        join_all(commits).map(|failures| failures.into_iter().flatten().collect()).boxed()
    }

    pub(super) fn statistics(&mut self, assigned: usize) -> ConsumerGroup {
        let (state, join_state) = match &self.member {
            None => ("init", "init"),
            Some(member) if member.departure.is_some() => ("up", "wait-unassign-call"),
            Some(member) if member.consumer.is_stable() => ("up", "steady"),
            Some(member) if member.consumer.membership().is_some() => ("up", "wait-join"),
            Some(_) => ("wait-coord", "wait-join"),
        };
        let ((state, stateage), (rebalance_reason, rebalance_age)) =
            (self.state.set(state).get(), self.latest_change.get());
        let (join_state, rebalance_cnt, assignment_size) =
            (join_state.to_owned(), self.changes, assigned as i32);
        ConsumerGroup {
            state,
            stateage,
            join_state,
            rebalance_age,
            rebalance_cnt,
            rebalance_reason,
            assignment_size,
        }
    }
}

/// `None` for no names, an empty or a repeated one, or a bad pattern.
fn topics(names: &[&str]) -> Option<Topics> {
    if names.is_empty() || names.contains(&"") || BTreeSet::from_iter(names).len() < names.len() {
        return None;
    }
    if !names.iter().any(|name| name.starts_with('^')) {
        return Some(Topics::named(names));
    }
    // librdkafka's patterns need not match to the end of a name.
    let pattern = |name: &&str| match name.starts_with('^') {
        true => Topics::matching(name).ok().map(|_| format!(".*(?:{name}).*")),
        false => Some(regex_lite::escape(name)),
    };
    Topics::matching(&names.iter().map(pattern).collect::<Option<Vec<_>>>()?.join("|")).ok()
}
