//! Everything that the brokers know.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::agenda::{Agenda, Event};
use super::brokers::Brokers;
use super::builder::Settings;
use super::configs::Overrides;
use super::coordinator::Transaction;
use super::groups::Groups;
use super::markers::PendingMarker;
use super::topics::{Topic, TopicPartition};
use crate::Address;

/// What a client may be denied, each with its own error code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guarded {
    Topic,
    Group,
    TransactionalId,
}

pub(super) struct State {
    pub settings: Settings,
    /// Time since the cluster started.
    pub now: Duration,
    start_ms: i64,
    pub agenda: Agenda,
    pub random: fastrand::Rng,
    pub cluster_id: String,
    pub features_epoch: i64,
    pub brokers: Brokers,
    /// The settings that were changed on each running broker, and under `None` on all.
    pub broker_overrides: BTreeMap<Option<i32>, Overrides>,
    pub topics: BTreeMap<String, Topic>,
    pub transactions: BTreeMap<String, Transaction>,
    pub groups: Groups,
    pub denied: BTreeMap<Guarded, BTreeSet<String>>,
    /// Partitions that take no markers for now.
    pub marker_holds: BTreeSet<TopicPartition>,
    /// Markers that came due while their partition was held or no broker ran.
    pub stalled_markers: Vec<PendingMarker>,
    next_producer_id: i64,
}

impl State {
    pub(super) fn new(settings: Settings, addresses: Vec<Address>, start_ms: i64) -> Self {
        let mut random = fastrand::Rng::with_seed(settings.seed);
        Self {
            settings,
            now: Duration::ZERO,
            start_ms,
            agenda: Agenda::default(),
            cluster_id: (0..22).map(|_| random.alphanumeric()).collect(),
            random,
            features_epoch: 1,
            brokers: Brokers::new(addresses),
            broker_overrides: BTreeMap::new(),
            topics: BTreeMap::new(),
            transactions: BTreeMap::new(),
            groups: Groups::default(),
            denied: BTreeMap::new(),
            marker_holds: BTreeSet::new(),
            stalled_markers: Vec::new(),
            next_producer_id: 0,
        }
    }

    /// Runs each event that is due with the clock at that event's time, so that the result does not depend
    /// on when anybody looked.
    pub(super) fn advance_to(&mut self, now: Duration) {
        while let Some((time, event)) = self.agenda.pop_due(now) {
            self.now = self.now.max(time);
            match event {
                Event::WriteMarker(marker) => self.write_marker(marker),
                Event::TransactionTimeout { transactional_id } => self.abort_and_fence(&transactional_id),
                Event::GroupDeadline { group } => self.expire_members(&group),
            }
        }
        self.now = self.now.max(now);
    }

    pub(super) fn wall_clock_ms(&self) -> i64 {
        self.start_ms.saturating_add(millis(self.now))
    }

    pub(super) fn new_producer_id(&mut self) -> i64 {
        self.next_producer_id += 1;
        self.next_producer_id - 1
    }

    pub(super) fn new_topic_id(&mut self) -> Uuid {
        // Kafka reserves 0 and 1.
        Uuid::from_u128(self.random.u128(2..))
    }

    pub(super) fn authorize(&self, kind: Guarded, name: &str) -> Result<(), ResponseError> {
        if !self.denied.get(&kind).is_some_and(|names| names.contains(name)) {
            return Ok(());
        }
        Err(match kind {
            Guarded::Topic => ResponseError::TopicAuthorizationFailed,
            Guarded::Group => ResponseError::GroupAuthorizationFailed,
            Guarded::TransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
        })
    }
}

pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// An error code with the message that newer responses carry beside it.
#[derive(Debug)]
pub(super) struct Refusal {
    pub error: ResponseError,
    pub message: Option<String>,
    /// The positions of the batch's records that are at fault.
    pub records: Vec<i32>,
}

impl Refusal {
    pub(super) fn new(error: ResponseError, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..error.into() }
    }
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None, records: Vec::new() }
    }
}
