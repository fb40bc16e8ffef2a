//! Keeping each topic's slots in step with the metadata, and answering senders that wait for it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use tokio::sync::oneshot;

use super::Shared;
use super::slot::{Slot, TopicSlots};
use crate::error::{Error, ErrorKind};
use crate::lean::VecMap;
use crate::protocol::routing::Router;
use crate::protocol::{Retry, Tick};
use crate::types::TopicPartition;

type Reply = oneshot::Sender<Result<Arc<TopicSlots>, Error>>;
/// Every slot that a topic has ever had. A partition must keep its slot, which holds its order.
type EverySlot = Vec<Arc<Slot>>;

#[derive(Debug, Default)]
pub(super) struct Topics {
    known: VecMap<Arc<str>, (Arc<TopicSlots>, EverySlot)>,
    /// Indexed by slot number.
    slots: Vec<Arc<Slot>>,
    lookups: BTreeMap<TopicPartition, Lookup>,
    revision: u64,
}

#[derive(Debug, Default)]
struct Lookup {
    retry: Retry,
    /// With their deadlines, the earliest first.
    waiters: Vec<(Instant, Reply)>,
    /// Until when it goes on without waiters.
    wanted_until: Option<Instant>,
}

impl Topics {
    pub(super) fn slot(&self, number: usize) -> &Slot {
        &self.slots[number]
    }

    pub(super) fn all_slots(&self) -> &[Arc<Slot>] {
        &self.slots
    }

    pub(super) fn look_up(&mut self, partition: TopicPartition, deadline: Instant, reply: Reply) {
        let waiters = &mut self.lookups.entry(partition).or_default().waiters;
        waiters.push((deadline, reply));
    }

    pub(super) fn want(&mut self, partition: TopicPartition, deadline: Instant) {
        self.lookups.entry(partition).or_default().wanted_until = Some(deadline);
    }

    /// Makes the topic's next batches smaller than one of `size` that was too large.
    pub(super) fn shrink_batches(&self, slot: usize, size: usize) {
        if let Some((topic, _)) = self.known.get(&self.slot(slot).partition.topic) {
            topic.batch_limit.fetch_min(size - size / 4, Ordering::Relaxed);
        }
    }

    pub(super) fn fail_lookups(&mut self, error: &Error) {
        std::mem::take(&mut self.lookups)
            .into_values()
            .for_each(|mut lookup| lookup.answer(&Err(error.clone())));
    }

    pub(super) fn drive(&mut self, tick: &mut Tick, router: &mut Router, shared: &Arc<Shared>) {
        if std::mem::replace(&mut self.revision, router.topology.revision()) != self.revision {
            let names = self.known.keys().chain(self.lookups.keys().map(|partition| &partition.topic));
            for name in names.cloned().collect::<Vec<_>>() {
                self.follow_metadata(&name, router, shared);
            }
        }
        let before = self.lookups.len();
        self.lookups.retain(|partition, lookup| {
            match self
                .known
                .get(&partition.topic)
                .filter(|(topic, _)| topic.partition_count() > partition.partition as usize)
            {
                Some((topic, _)) => lookup.answer(&Ok(topic.clone())),
                None => lookup.wait(tick, partition, router),
            }
            !lookup.waiters.is_empty() || lookup.wanted_until.is_some_and(|time| !tick.reached(time))
        });
        if self.lookups.len() < before {
            router.retain_topics(|name| {
                self.known.contains_key(name) || self.lookups.keys().any(|it| it.topic() == name)
            });
        }
    }

    fn follow_metadata(&mut self, name: &Arc<str>, router: &mut Router, shared: &Arc<Shared>) {
        let first_partition = router.pacing.random();
        let Some(leaders) =
            router.topology.topic(name).map(|topic| &topic.leaders).filter(|it| !it.is_empty())
        else {
            return;
        };
        let (topic, mut slots) = self.known.remove(name).unzip();
        let slots = slots.get_or_insert_default();
        for partition in slots.len()..leaders.len() {
            let slot = Slot::new(self.slots.len(), TopicPartition::sharing(name, partition as i32));
            self.slots.push(slot.clone());
            slots.push(slot);
        }
        for (slot, leader) in slots.iter().zip(leaders) {
            slot.has_leader.store(leader.broker.is_some(), Ordering::Relaxed);
        }
        let current = || slots[..leaders.len()].to_vec();
        let topic = topic.unwrap_or_else(|| {
            let topic = Arc::new(TopicSlots::new(name.clone(), shared, current(), first_partition));
            shared.topics.write().unwrap_or_else(PoisonError::into_inner).insert(name.clone(), topic.clone());
            topic
        });
        if topic.partition_count() != leaders.len() {
            topic.set_slots(current());
        }
        self.known.insert(name.clone(), (topic, std::mem::take(slots)));
    }
}

impl Lookup {
    fn answer(&mut self, result: &Result<Arc<TopicSlots>, Error>) {
        self.wanted_until = None;
        self.waiters.drain(..).for_each(|(_, reply)| drop(reply.send(result.clone())));
    }

    fn wait(&mut self, tick: &mut Tick, partition: &TopicPartition, router: &mut Router) {
        if let Err(error) = router.route(tick.now(), partition) {
            self.retry.blocked(tick.now(), error);
        }
        let hopeless = self.retry.hopeless(tick, &router.pacing);
        if let Some(error) = &hopeless {
            let may_appear = error.kind() == ErrorKind::UnknownTopic
                && router.awaits_creation(&partition.topic)
                && self
                    .retry
                    .failing_since()
                    .is_some_and(|it| !tick.reached(it + router.settings.new_topic_timeout));
            if !may_appear {
                return self.answer(&Err(error.clone()));
            }
        }
        for (_, reply) in
            self.waiters.extract_if(.., |(deadline, reply)| reply.is_closed() || tick.reached(*deadline))
        {
            let what = format_args!("no metadata came for topic `{}` in time", partition.topic);
            let error = hopeless.clone().unwrap_or_else(|| Error::timed_out(what, self.retry.last_error()));
            let _ = reply.send(Err(error));
        }
    }
}
