//! The topics that matter to a member: those that it subscribes to, and if it leads, those of the others.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::seat::back_off;
use crate::config::Selection;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::lean::{Inserted, VecMap};
use crate::protocol::connection::CallId;
use crate::protocol::routing::{Router, Target, topic_problem};
use crate::protocol::{Retry, Tick};
use crate::types::TopicId;
use crate::wire::{Failure, ListTopics, TopicMetadata};

/// The number of partitions of each topic that exists.
pub(super) type Sizes = VecMap<Arc<str>, usize>;

#[derive(Debug)]
pub(super) struct Catalog {
    selection: Selection,
    /// What the other members subscribe to.
    others: BTreeSet<Arc<str>>,
    known: VecMap<Arc<str>, (Option<TopicId>, usize)>,
    /// `None` if an answer is wanted now.
    fresh_until: Option<Instant>,
    call: Option<CallId>,
    retry: Retry,
    revision: u64,
    /// What is wrong with a subscribed topic, and since when. The time is gone once it has been reported.
    problem: Option<(Error, Option<Instant>)>,
}

impl Catalog {
    pub(super) fn new(selection: Selection) -> Self {
        Self {
            selection,
            others: BTreeSet::new(),
            known: VecMap::new(),
            fresh_until: None,
            call: None,
            retry: Retry::default(),
            revision: 0,
            problem: None,
        }
    }

    pub(super) fn select(&mut self, selection: Selection) {
        (self.selection, self.problem) = (selection, None);
        self.revision += 1;
        self.ask_afresh();
    }

    pub(super) fn include(&mut self, others: BTreeSet<Arc<str>>) {
        self.others = others;
        self.ask_afresh();
    }

    /// This member no longer leads.
    pub(super) fn exclude_others(&mut self) {
        self.others.clear();
    }

    pub(super) fn ask_afresh(&mut self) {
        (self.fresh_until, self.call) = (None, None);
        self.retry.succeeded();
    }

    /// The group knows a topic that this does not.
    pub(super) fn doubt(&mut self) {
        self.fresh_until = None;
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.fresh_until.is_some()
    }

    /// Changes with the subscription, and with any topic's id or size.
    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    pub(super) fn subscribed(&self) -> BTreeSet<Arc<str>> {
        match &self.selection {
            Selection::Named(names) => names.clone(),
            Selection::Matching(pattern) => {
                self.known.keys().filter(|name| pattern.is_match(name)).cloned().inserted()
            }
        }
    }

    /// Of the topics that were [included](Self::include).
    pub(super) fn sizes(&self) -> Sizes {
        self.others.iter().filter_map(|name| Some((name.clone(), self.known.get(name)?.1))).collect()
    }

    /// Changes with the choice of topics, and with the size of any of them.
    pub(super) fn digest(&self, topics: &BTreeSet<Arc<str>>) -> u32 {
        topics.iter().fold(0, |digest, name| {
            let size = self.known.get(name).map_or(0, |(_, size)| *size);
            crc32c::crc32c_append(digest, format!("{name}:{size},").as_bytes())
        })
    }

    /// Whether the topic that had this name and id is known to have been deleted.
    pub(super) fn is_deleted(&self, name: &str, id: Option<TopicId>) -> bool {
        self.matters(name) && self.known.get(name).is_none_or(|(known, _)| *known != id)
    }

    pub(super) fn name_of(&self, id: TopicId) -> Option<&Arc<str>> {
        self.known.iter().find(|(_, (known, _))| *known == Some(id)).map(|(name, _)| name)
    }

    /// Returns a problem with a subscribed topic, once. A new topic gets some time to appear.
    pub(super) fn drive(&mut self, tick: &mut Tick, router: &mut Router) -> Option<Error> {
        if self.call.is_none()
            && self.fresh_until.is_none_or(|time| tick.reached(time))
            && self.retry.is_due(tick)
        {
            let names = match &self.selection {
                Selection::Named(names) => Some(names | &self.others),
                Selection::Matching(_) => None,
            };
            self.call = Some(router.call(tick.now(), Target::Any, ListTopics(names)));
        }
        let (problem, since) = self.problem.as_mut()?;
        let grace =
            router.settings.unknown_topic_timeout * u32::from(problem.kind() == ErrorKind::UnknownTopic);
        since.take_if(|since| tick.reached(*since + grace)).map(|_| problem.clone())
    }

    /// The error is one that the application should hear of.
    pub(super) fn handle_reply(
        &mut self,
        now: Instant,
        id: CallId,
        result: Result<VecMap<Arc<str>, TopicMetadata>, Failure>,
        router: &mut Router,
    ) -> Option<Error> {
        self.call.take_if(|call| *call == id)?;
        let listed = match result {
            Ok(listed) => listed,
            Err(failure) => {
                // With a topic to join for, the requests about membership tell of an outage.
                let overdue = back_off(&mut self.retry, now, failure.into(), router);
                return overdue.filter(|_| self.subscribed().is_empty());
            }
        };
        let mut known = VecMap::new();
        for (name, topic) in listed.iter().filter(|(name, _)| self.matters(name)) {
            let before = self.known.get(name).copied();
            let found = match topic.error {
                // A topic only grows, so a smaller size is from a broker that is behind.
                ErrorCode::NONE => before
                    .filter(|&(id, size)| id.is_some() && id == topic.id && size > topic.leaders.len())
                    .or(Some((topic.id, topic.leaders.len()))),
                ErrorCode::LEADER_NOT_AVAILABLE => before,
                _ => None,
            };
            if let Some(found) = found {
                known.insert(name.clone(), found);
            }
        }
        self.revision += u64::from(known != self.known);
        self.known = known;

        let subscribed = self.subscribed();
        let mut problems = subscribed.iter().filter_map(|name| topic_problem(name, listed.get(name)?));
        let earlier = self.problem.take();
        self.problem = problems.find(|problem| !problem.is_retriable()).map(|problem| {
            earlier.filter(|(it, _)| it.to_string() == problem.to_string()).unwrap_or((problem, Some(now)))
        });

        let missing = subscribed.iter().chain(&self.others).any(|name| !self.known.contains_key(name));
        self.fresh_until = Some(if missing { now } else { now + router.settings.metadata_max_age });
        if missing {
            self.retry.failed(
                now,
                Error::new(ErrorKind::UnknownTopic, "a topic is missing"),
                &mut router.pacing,
            );
        } else {
            self.retry.rest(now + router.pacing.delay(0));
        }
        None
    }

    fn matters(&self, name: &str) -> bool {
        self.others.contains(name)
            || match &self.selection {
                Selection::Named(names) => names.contains(name),
                Selection::Matching(pattern) => pattern.is_match(name),
            }
    }
}
