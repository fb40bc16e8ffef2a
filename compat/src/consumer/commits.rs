//! Commits outside transactions, in the order of their calls.
//!
//! A program may commit after every record. So while one commit is in flight, the calls that follow are merged
//! into the next, and each still gets its own result.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use kafka_txn::{GroupOffsets, Position, TopicPartition};
use tokio::sync::oneshot;

use super::membership::Group;
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code, code_of};
use crate::topic_partition_list::{Offset, TopicPartitionList, TopicPartitionListElem};

/// Calls whose result the program has not had yet.
const MOST_CALLS: usize = 1_000_000;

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

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.position.offset() == other.position.offset() && self.metadata == other.metadata
    }
}

pub(super) type Marks = Vec<(TopicPartition, Mark)>;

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
    refused: (BTreeSet<TopicPartition>, Code),
    answer: BoxFuture<'static, Result<(), kafka_txn::Error>>,
}

#[derive(Default)]
pub(super) struct Commits {
    waiting: Vec<Call>,
    flights: VecDeque<Flight>,
    pub(super) results: VecDeque<(KafkaResult<()>, TopicPartitionList)>,
    /// The calls that wait or are in flight.
    calls: usize,
}

impl Commits {
    pub(super) fn push(
        &mut self,
        marks: Marks,
        caller: Option<oneshot::Sender<KafkaResult<()>>>,
        group: &Group,
    ) -> KafkaResult<()> {
        self.ensure_room()?;
        self.calls += 1;
        self.waiting.push(Call { marks, caller });
        if self.flights.is_empty() {
            self.launch(group);
        }
        Ok(())
    }

    /// Gives the commit callback a failure that needs no broker.
    pub(super) fn refuse(&mut self, code: Code) -> KafkaResult<()> {
        self.ensure_room()?;
        self.results.push_back((Err(KafkaError::ConsumerCommit(code)), TopicPartitionList::with_capacity(0)));
        Ok(())
    }

    fn ensure_room(&self) -> KafkaResult<()> {
        let is_full = self.calls + self.results.len() >= MOST_CALLS;
        if is_full { Err(KafkaError::ConsumerCommit(Code::QueueFull)) } else { Ok(()) }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls == 0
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
        let refused = (refused.into_iter().map(|(key, _)| key).collect(), why);
        self.flights.push_back(Flight { calls, refused, answer: group.commit(&marks) });
    }

    /// Tells `committed` of each offset that the group has taken.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        group: &Group,
        mut committed: impl FnMut(&TopicPartition, &Mark),
    ) {
        while let Some(Poll::Ready(answer)) = self.flights.front_mut().map(|it| it.answer.as_mut().poll(cx))
            && let Some(Flight { calls, refused: (refused, why), .. }) = self.flights.pop_front()
        {
            let answer = answer.map_err(|error| code_of(&error));
            self.calls -= calls.len();
            for Call { marks, caller } in calls {
                let (mut list, mut result) = (TopicPartitionList::with_capacity(marks.len()), Ok(()));
                for (key, mark) in marks {
                    let own = if refused.contains(&key) { Err(why) } else { answer };
                    own.iter().for_each(|()| committed(&key, &mark));
                    let mut entry = list.push(key, Offset::Offset(mark.position.offset()));
                    mark.metadata.iter().for_each(|metadata| entry.set_metadata(metadata));
                    entry.set_result(own);
                    result = result.and(own);
                }
                let result = result.map_err(KafkaError::ConsumerCommit);
                match caller {
                    Some(caller) => _ = caller.send(result),
                    None => self.results.push_back((result, list)),
                }
            }
            if self.flights.is_empty() {
                self.launch(group);
            }
        }
    }
}
