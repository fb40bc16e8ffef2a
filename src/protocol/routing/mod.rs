//! Getting a request to the right broker.
//!
//! Every call ends, with a reply or a failure, within the timeouts for connecting and for the request, beside
//! any time that the broker may hold it. The router retries nothing, since only the caller knows whether that is safe.

mod link;
mod links;
mod refresh;
mod topology;
mod traffic;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use link::{Finished, Queued};
pub(crate) use link::{Lane, Reach};
pub(crate) use links::Links;
use refresh::Refresh;
pub(crate) use topology::{ClusterView, Route, Topology, no_such_partition, topic_problem};
pub(crate) use traffic::{Traffic, TrafficTotals};

use super::connection::CallId;
use super::{Pacing, Tick};
use crate::activity::Activity;
use crate::address::Address;
use crate::config::ClientSettings;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::lean::VecMap;
use crate::types::{BrokerId, TopicPartition};
use crate::wire::{
    ApiVersions, CoordinatorKey, Exchange, Failure, FindCoordinator, Metadata, MetadataReply, Request,
};

const MOST_PROBES: usize = 4;

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Any,
    Broker(BrokerId, Lane),
    Coordinator(CoordinatorKey),
    /// For a request that the coordinator holds until a rebalance is over.
    #[cfg(feature = "groups")]
    HeldByCoordinator(CoordinatorKey),
}

impl Target {
    fn coordinator(&self) -> Option<&CoordinatorKey> {
        match self {
            Self::Any | Self::Broker(..) => None,
            Self::Coordinator(key) => Some(key),
            #[cfg(feature = "groups")]
            Self::HeldByCoordinator(key) => Some(key),
        }
    }
}

/// A call that does not know its address yet.
#[derive(Debug)]
struct Parked {
    target: Target,
    call: Queued,
    failures_mark: u64,
}

#[derive(Debug)]
pub(crate) struct Router {
    pub(crate) settings: ClientSettings,
    pub(crate) pacing: Pacing,
    pub(crate) topology: Topology,
    pub(crate) links: Links,
    pub(crate) traffic: Traffic,
    refresh: Refresh,
    /// `None` while the lookup runs.
    coordinators: VecMap<CoordinatorKey, Option<Address>>,
    parked: VecDeque<Parked>,
    finished: Finished,
    /// Requests for the list of brokers, made because one is silent. They do not wait for one another,
    /// since any of them may have gone to the silent one.
    probes: Vec<CallId>,
    last_call: u64,
    /// Spreads clients over the brokers.
    rotation: usize,
    /// The address that was last chosen for [`Target::Any`].
    informant: Option<Address>,
    fatal: Option<Error>,
}

impl Router {
    pub(crate) fn new(
        now: Instant,
        settings: ClientSettings,
        cluster: ClusterView,
        create_topics: bool,
        seed: u64,
    ) -> Self {
        let mut pacing = Pacing::new(&settings, seed);
        let mut topology = Topology::default();
        topology.cluster = cluster;
        Self {
            refresh: Refresh::new(now, settings.metadata_max_age, create_topics),
            rotation: pacing.random(),
            settings,
            pacing,
            topology,
            links: Links::default(),
            traffic: Traffic::default(),
            coordinators: VecMap::new(),
            parked: VecDeque::new(),
            finished: Finished::new(),
            probes: Vec::new(),
            last_call: 0,
            informant: None,
            fatal: None,
        }
    }

    pub(crate) fn call(&mut self, now: Instant, target: Target, request: impl Into<Request>) -> CallId {
        self.last_call += 1;
        let id = CallId(self.last_call);
        self.traffic.began(now, id, &target);
        let call = Queued { id, request: request.into(), send_by: now + self.settings.request_timeout() };
        self.parked.push_back(Parked { target, call, failures_mark: self.links.mark() });
        id
    }

    /// Whether a call to `broker` would go out at once. Asking starts the connection.
    pub(crate) fn reach(&mut self, tick: &mut Tick, broker: BrokerId, lane: Lane) -> Reach {
        match self.address_of(broker) {
            Ok(address) => self.links.link(&address, lane).reach(tick),
            Err(error) => Reach::Failed(error),
        }
    }

    /// Tells the client's observer, if it has one, of something on the connection that writes to `broker`.
    pub(crate) fn note(&mut self, broker: BrokerId, activity: impl FnOnce() -> Activity) {
        if let Some(address) =
            self.topology.cluster.brokers.get(&broker).filter(|_| self.settings.is_observed)
        {
            self.links.link(address, Lane::Produce).note(activity());
        }
    }

    /// The partition's leader. Without one, metadata is asked for, and an error says what is in the way.
    pub(crate) fn route(&mut self, now: Instant, partition: &TopicPartition) -> Result<Option<Route>, Error> {
        let route = self.fatal.clone().map_or_else(|| self.topology.route(partition), Err);
        if !matches!(route, Ok(Some(_))) {
            self.refresh_topic(now, &partition.topic);
        }
        match (route, self.metadata_failure()) {
            (Ok(None), Some(failure)) => Err(failure.clone()),
            (route, _) => route,
        }
    }

    /// Whether the broker was asked to create the topic, and may be doing so. It answers as one that never will.
    pub(crate) fn awaits_creation(&self, topic: &str) -> bool {
        self.refresh.create_topics && self.topology.topic(topic).is_some_and(|it| it.leaders.is_empty())
    }

    /// Asks for the topic's metadata soon, and from then on periodically.
    pub(crate) fn refresh_topic(&mut self, now: Instant, topic: &Arc<str>) {
        if !self.topology.topics.contains_key(topic) {
            self.topology.topics.insert(topic.clone(), Default::default());
            self.refresh.hurry(now);
        }
        self.refresh.want(Some(topic));
    }

    /// Stops watching the topics that `wanted` refuses.
    pub(crate) fn retain_topics(&mut self, mut wanted: impl FnMut(&str) -> bool) {
        self.topology.topics.retain(|name, _| wanted(name));
    }

    /// Why the latest request for metadata failed, if it did.
    pub(crate) fn metadata_failure(&self) -> Option<&Error> {
        self.fatal.as_ref().or(self.refresh.last_failure.as_ref())
    }

    /// Set once the cluster turns out to be another one. No call succeeds after that.
    pub(crate) fn fatal(&self) -> Option<&Error> {
        self.fatal.as_ref()
    }

    pub(crate) fn forget_coordinator(&mut self, key: &CoordinatorKey) {
        self.coordinators.retain(|known, address| known != key || address.is_none());
    }

    /// Gives up the requests that a coordinator is holding, since later ones would wait behind them.
    #[cfg(feature = "groups")]
    pub(crate) fn abandon_held(&mut self) {
        self.parked.retain(|parked| !matches!(parked.target, Target::HeldByCoordinator(_)));
        self.links.links.retain(|(_, lane), _| *lane != Lane::Held);
    }

    /// Takes in what has arrived and notices what is overdue. The first step of a round.
    pub(crate) fn receive(&mut self, tick: &mut Tick) {
        let mut failures = Vec::new();
        for link in self.links.links.values_mut() {
            let failure = link.receive(tick, &mut self.pacing, &mut self.finished);
            failures.extend(failure.map(|error| (link.address().clone(), error)));
            if let Some(broker) = link.connection().and_then(|connection| connection.broker()) {
                self.topology.cluster.learn_features(broker);
            }
        }
        for (address, error) in failures {
            self.coordinators.retain(|_, known| known.as_ref() != Some(&address));
            self.links.shun(&address, Some(error));
        }
    }

    /// The next finished call of a machine.
    pub(crate) fn next_exchange(&mut self, now: Instant) -> Option<(CallId, Exchange)> {
        loop {
            self.traffic.ended(now, self.finished.front()?);
            match self.finished.pop_front()? {
                (_, Exchange::FindCoordinator(asked, result)) => self.handle_coordinator(asked.0, result),
                (_, Exchange::ApiVersions(_, result)) => {
                    if let Ok(reply) = result {
                        self.topology.cluster.learn_features(&reply);
                    }
                }
                (id, Exchange::Metadata(asked, result)) => {
                    let result = result.and_then(|reply| self.handle_metadata(&asked, reply));
                    if self.probes.extract_if(.., |probe| *probe == id).next().is_some() {
                        continue;
                    }
                    if !self.refresh.is_waiting_for(id) {
                        return Some((id, Exchange::Metadata(asked, result)));
                    }
                    let failure = result.err().map(|failure| failure.error().clone());
                    if self.refresh.finished(now, &asked, failure, &mut self.pacing) {
                        self.change_informant();
                    }
                }
                other => return Some(other),
            }
        }
    }

    fn handle_metadata(&mut self, asked: &Metadata, reply: MetadataReply) -> Result<MetadataReply, Failure> {
        if reply.error == ErrorCode::REBOOTSTRAP_REQUIRED {
            self.rebootstrap();
        }
        // A broker that is starting up or shutting down may know of no brokers at all.
        if reply.error != ErrorCode::NONE || reply.brokers.is_empty() {
            self.change_informant();
            let error = Error::new(
                ErrorKind::Unavailable,
                format_args!("the metadata lists no brokers: {}", reply.error),
            );
            return Err(Failure::Unanswered(error));
        }
        if let Err(error) = self.topology.learn(&asked.topics, &reply) {
            self.fatal = Some(error.clone());
            return Err(Failure::Unanswered(error));
        }
        let is_listed = |address: &Address| reply.brokers.values().any(|listed| listed == address);
        self.links.break_off_suspects(is_listed);
        self.coordinators.retain(|_, address| address.as_ref().is_none_or(is_listed));
        self.links.prune(|address| self.settings.seeds.contains(address) || is_listed(address));
        Ok(reply)
    }

    /// Starts again from the bootstrap addresses, as a broker may demand (KIP-1102).
    fn rebootstrap(&mut self) {
        self.topology.cluster.brokers = VecMap::new();
        self.coordinators.retain(|_, address| address.is_none());
        let error = Error::new(ErrorKind::Network, "a broker told the client to bootstrap again");
        self.links.links.values_mut().for_each(|link| link.break_off(error.clone()));
        self.refresh.want(None);
    }

    fn change_informant(&mut self) {
        if let Some(address) = &self.informant {
            self.links.shun(address, None);
        }
    }

    fn handle_coordinator(
        &mut self,
        key: CoordinatorKey,
        result: Result<Result<Address, ErrorCode>, Failure>,
    ) {
        let error = match result {
            Ok(Ok(address)) => return drop(self.coordinators.insert(key, Some(address))),
            Ok(Err(code)) => Error::refused(code, format_args!("finding the coordinator of {key}")),
            Err(failure) => failure.error().clone(),
        };
        self.coordinators.remove(&key);
        for parked in mem::take(&mut self.parked) {
            match parked.target.coordinator() == Some(&key) {
                true => self.finished.push_back(parked.call.fail(&error)),
                false => self.parked.push_back(parked),
            }
        }
    }

    /// Sends the calls that can go. The last step of a round.
    pub(crate) fn send(&mut self, tick: &mut Tick) {
        if let Some((request, periodic)) = self.refresh.due(tick, &self.topology, &self.pacing) {
            let id = self.call(tick.now(), Target::Any, request);
            self.refresh.sent(id);
            // Features come only with ApiVersions, so an old connection would never hear of an upgrade.
            if periodic {
                self.call(tick.now(), Target::Any, ApiVersions::PREFERRED);
            }
        }
        for parked in mem::take(&mut self.parked) {
            match self.resolve(tick, &parked) {
                Ok(Some((address, lane))) => self.links.link(&address, lane).enqueue(parked.call),
                Ok(None) if !tick.reached(parked.call.send_by) => self.parked.push_back(parked),
                Ok(None) => {
                    let error =
                        Error::timed_out("no broker could be reached", self.links.latest_failures().as_ref());
                    self.finished.push_back(parked.call.fail(&error));
                }
                Err(error) => self.finished.push_back(parked.call.fail(&error)),
            }
        }
        for link in self.links.links.values_mut() {
            link.send(tick, &self.settings, &mut self.finished);
        }
        if self.links.has_new_suspect(tick)
            && self.topology.cluster.brokers.len() > 1
            && self.probes.len() < MOST_PROBES
        {
            let id =
                self.call(tick.now(), Target::Any, Metadata { topics: Vec::new(), create_topics: false });
            self.probes.push(id);
        }
        if !self.finished.is_empty() || self.links.any_broken() {
            tick.again();
        }
    }

    fn resolve(&mut self, tick: &mut Tick, parked: &Parked) -> Result<Option<(Address, Lane)>, Error> {
        if let Some(fatal) = &self.fatal {
            return Err(fatal.clone());
        }
        let address = match &parked.target {
            Target::Broker(broker, lane) => return Ok(Some((self.address_of(*broker)?, *lane))),
            Target::Coordinator(key) => self.coordinator(tick, key),
            #[cfg(feature = "groups")]
            Target::HeldByCoordinator(key) => {
                return Ok(self.coordinator(tick, key).map(|address| (address, Lane::Held)));
            }
            Target::Any => {
                let candidates = self.candidates();
                if let Some(error) = self.links.all_failed_since(parked.failures_mark, &candidates) {
                    return Err(error);
                }
                self.links.any(tick, candidates).inspect(|address| self.informant = Some(address.clone()))
            }
        };
        Ok(address.map(|address| (address, Lane::Control)))
    }

    fn coordinator(&mut self, tick: &mut Tick, key: &CoordinatorKey) -> Option<Address> {
        if let Some(known) = self.coordinators.get(key) {
            return known.clone();
        }
        self.coordinators.insert(key.clone(), None);
        self.call(tick.now(), Target::Any, FindCoordinator(key.clone()));
        tick.again();
        None
    }

    fn address_of(&mut self, broker: BrokerId) -> Result<Address, Error> {
        self.topology.cluster.brokers.get(&broker).cloned().ok_or_else(|| {
            self.refresh.want(None);
            Error::new(ErrorKind::Unavailable, format_args!("broker {broker} is not in the cluster"))
        })
    }

    /// The known brokers, then the bootstrap addresses.
    fn candidates(&self) -> Vec<Address> {
        let mut candidates: Vec<_> = self.topology.cluster.brokers.values().cloned().collect();
        let turn = self.rotation.checked_rem(candidates.len()).unwrap_or(0);
        candidates.rotate_left(turn);
        for seed in &self.settings.seeds {
            if !candidates.contains(seed) {
                candidates.push(seed.clone());
            }
        }
        candidates
    }
}
