//! Commits outside transactions, in the order of their calls.
//!
//! A program may commit after every record. So while one commit is in flight, the calls that follow are merged
//! into the next, and each still gets its own result.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use kafka_txn::{GroupOffsets, Position, TopicPartition};
use tokio::sync::oneshot;

use super::membership::Group;
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use crate::topic_partition_list::{Offset, TopicPartitionList, TopicPartitionListElem};

/// Calls that wait for the group.
const MOST_CALLS: u64 = 1_000_000;
/// A program that commits and never polls loses the oldest results beyond this many.
const MOST_RESULTS: usize = 100_000;

/// An offset to commit.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) position: Position,
    pub(super) metadata: Option<Arc<str>>,
}

impl Mark {
    pub(super) fn new(position: Position, metadata: &str) -> Self {
        Self { position, metadata: (!metadata.is_empty()).then(|| metadata.into()) }
    }

    /// `None` unless the entry has a plain offset.
    pub(super) fn of(entry: &TopicPartitionListElem<'_>) -> Option<Self> {
        let Offset::Offset(offset @ 0..) = entry.offset() else { return None };
        Some(Self::new(Position::new(offset), entry.metadata()))
    }

    pub(super) fn adds_to(&self, committed: &Self) -> bool {
        let (offset, before) = (self.position.offset(), committed.position.offset());
        offset > before
            || (offset == before && self.metadata.is_some() && self.metadata != committed.metadata)
    }
}

pub(super) type Marks = Vec<(TopicPartition, Mark)>;
/// The partitions of a commit that failed.
pub(super) type Failures = BTreeMap<TopicPartition, Code>;

/// The entries that have a plain offset.
pub(super) fn marks_of(list: &TopicPartitionList) -> Marks {
    list.entries().filter_map(|entry| Some((entry.key().clone(), Mark::of(&entry)?))).collect()
}

pub(super) fn add_to(offsets: GroupOffsets, marks: &Marks) -> GroupOffsets {
    marks.iter().fold(offsets, |offsets, (key, mark)| {
        offsets.with_metadata(key.clone(), mark.position, mark.metadata.as_deref().unwrap_or_default())
    })
}

struct Call {
    marks: Marks,
    /// `None` for the commit callback.
    caller: Option<oneshot::Sender<KafkaResult<()>>>,
}

struct Flight {
    calls: Vec<Call>,
    /// The partitions that were left out, since the member does not hold them.
    refused: Failures,
    answer: BoxFuture<'static, Failures>,
}

#[derive(Default)]
pub(super) struct Commits {
    waiting: Vec<Call>,
    flights: VecDeque<Flight>,
    pub(super) results: VecDeque<(KafkaResult<()>, TopicPartitionList)>,
    /// How many calls there have been, and how many of them have their result.
    pub(super) made: u64,
    pub(super) answered: u64,
}

impl Commits {
    pub(super) fn push(
        &mut self,
        marks: Marks,
        caller: Option<oneshot::Sender<KafkaResult<()>>>,
        group: &Group,
    ) -> KafkaResult<()> {
        if self.made - self.answered >= MOST_CALLS {
            return Err(KafkaError::ConsumerCommit(Code::QueueFull));
        }
        self.made += 1;
        self.waiting.push(Call { marks, caller });
        if self.flights.is_empty() {
            self.launch(group);
        }
        Ok(())
    }

    /// Queues a result for the commit callback.
    pub(super) fn report(&mut self, result: KafkaResult<()>, offsets: TopicPartitionList) {
        if self.results.len() >= MOST_RESULTS {
            self.results.pop_front();
        }
        self.results.push_back((result, offsets));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.answered == self.made
    }

    /// Ties the waiting calls to the partitions that the member holds. It must run before that changes, or a call
    /// would count under an assignment that it was not made under.
    pub(super) fn launch(&mut self, group: &Group) {
        if self.waiting.is_empty() {
            return;
        }
        let (calls, held) = (std::mem::take(&mut self.waiting), group.committable());
        let latest: BTreeMap<_, _> = calls.iter().flat_map(|call| call.marks.iter().cloned()).collect();
        let (marks, refused): (Marks, Marks) =
            latest.into_iter().partition(|(key, _)| held.as_ref().is_none_or(|held| held.contains(key)));
        let why = if group.is_lost() { Code::AssignmentLost } else { Code::IllegalGeneration };
        let refused = refused.into_iter().map(|(key, _)| (key, why)).collect();
        self.flights.push_back(Flight { calls, refused, answer: group.commit(marks) });
    }

    /// Tells `committed` of each offset that the group has taken.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        group: &Group,
        mut committed: impl FnMut(&TopicPartition, &Mark),
    ) {
        while let Some(Poll::Ready(mut failures)) =
            self.flights.front_mut().map(|it| it.answer.as_mut().poll(cx))
            && let Some(Flight { calls, refused, .. }) = self.flights.pop_front()
        {
            failures.extend(refused);
            self.answered += calls.len() as u64;
            for Call { marks, caller } in calls {
                let (mut list, mut result) = (TopicPartitionList::with_capacity(marks.len()), Ok(()));
                for (key, mark) in marks {
                    let own = failures.get(&key).map_or(Ok(()), |&code| Err(code));
                    if own.is_ok() {
                        committed(&key, &mark);
                    }
                    let mut entry = list.push(key, Offset::Offset(mark.position.offset()));
                    if let Some(metadata) = &mark.metadata {
                        entry.set_metadata(metadata);
                    }
                    entry.set_result(own);
                    result = result.and(own);
                }
                let result = result.map_err(KafkaError::ConsumerCommit);
                match caller {
                    Some(caller) => _ = caller.send(result),
                    None => self.report(result, list),
                }
            }
            if self.flights.is_empty() {
                self.launch(group);
            }
        }
    }
}
