//! Watching a client's connections, for its error callback, its log and its statistics.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kafka_txn::{Activity, Address};
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::events::{Event, Events};
use super::health::Health;
use super::meters::{Meters, micros};
use super::sockets::NO_BROKER;
use crate::config::{NativeClientConfig, RDKafkaLogLevel};
use crate::lock;
use crate::statistics::Statistics;
use crate::util::current_time_millis;

/// How old the brokers' ids and the partitions' leaders in a report may be.
const SURVEY_EVERY: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Enters what only a producer or a consumer knows.
type Contributor = Box<dyn FnMut(&mut Statistics) + Send>;

pub(crate) struct Watch {
    events: Arc<Events>,
    health: Mutex<Health>,
    meters: Option<Mutex<Meters>>,
    contributor: Mutex<Option<Contributor>>,
    is_outdated: Notify,
    last_heard: Mutex<Option<Address>>,
    /// What goes before an address in a broker's name.
    scheme: String,
}

impl Watch {
    pub(super) fn new(config: &NativeClientConfig, events: Arc<Events>) -> Self {
        let protocol = config.text("security.protocol");
        Self {
            events,
            health: Mutex::new(Health::new(config.uses_tls())),
            meters: (config.count("statistics.interval.ms") > 0).then(Mutex::default),
            contributor: Mutex::default(),
            is_outdated: Notify::new(),
            last_heard: Mutex::default(),
            scheme: if protocol == "plaintext" { String::new() } else { format!("{protocol}://") },
        }
    }

    pub(crate) fn set_contributor(&self, contribute: impl FnMut(&mut Statistics) + Send + 'static) {
        *lock(&self.contributor) = Some(Box::new(contribute));
    }

    pub(super) fn observe(&self, address: &Address, activity: &Activity) {
        if address.host() == NO_BROKER {
            return;
        }
        if let Some(meters) = &self.meters {
            lock(meters).note(address, activity);
        }
        match activity {
            Activity::Opened { .. } => self.events.debug("CONNECTED", format_args!("{address}: connected")),
            Activity::Closed { .. } => {
                self.events.debug("DISCONNECTED", format_args!("{address}: disconnected"))
            }
            Activity::Failed { error, .. } => self.events.debug("CONNECT", error),
            Activity::Answered { .. } => return *lock(&self.last_heard) = Some(address.clone()),
            _ => return,
        }
        let errors = lock(&self.health).note(address, activity);
        if let Some((_, reason)) = errors.first() {
            self.events.log(RDKafkaLogLevel::Error, "FAIL", reason);
        }
        errors.into_iter().for_each(|(code, reason)| self.events.error(code, reason));
    }

    pub(crate) fn is_connected(&self) -> bool {
        lock(&self.health).is_any_up()
    }

    /// The id and the name of the broker that answered last.
    pub(crate) fn last_heard<'a>(
        &self,
        brokers: impl IntoIterator<Item = (&'a i32, &'a Address)>,
    ) -> (i32, String) {
        let Some(address) = lock(&self.last_heard).clone() else { return (-1, String::new()) };
        match brokers.into_iter().find(|(_, it)| **it == address) {
            Some((&id, _)) => (id, format!("{}{address}/{id}", self.scheme)),
            None => (-1, format!("{}{address}/bootstrap", self.scheme)),
        }
    }

    /// Connects at once, so that a wrong address or login is reported before the first record. For statistics it
    /// goes on, which also keeps an idle client's broker `UP`.
    pub(super) async fn survey(self: Arc<Self>, cluster: kafka_txn::Client) {
        loop {
            let Ok(described) = cluster.describe_cluster().await else {
                sleep(Duration::from_secs(1)).await;
                continue;
            };
            lock(&self.health).learn(described.brokers());
            let Some(meters) = &self.meters else { return };
            let names: Vec<_> = lock(meters).topics.keys().cloned().collect();
            for name in names {
                if let Ok(Some(topic)) = cluster.find_topic(&name).await {
                    lock(meters).topics.insert(name, Some((topic, Instant::now())));
                }
            }
            sleep(SHORTEST_PAUSE).await;
            let _ = timeout(SURVEY_EVERY, self.is_outdated.notified()).await;
        }
    }

    /// Queues a report each `period`. `blank` has the fields that never change.
    pub(super) async fn report(self: Arc<Self>, period: Duration, blank: Statistics) {
        let (Some(meters), began) = (&self.meters, Instant::now()) else { return };
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        loop {
            ticks.tick().await;
            let age = micros(began.elapsed());
            let (ts, time, replyq) = (blank.ts + age, current_time_millis() / 1000, self.events.len() as i64);
            let mut report = Statistics { ts, time, age, replyq, ..blank.clone() };
            lock(&self.contributor).iter_mut().for_each(|contribute| contribute(&mut report));
            {
                let (mut meters, health) = (lock(meters), lock(&self.health));
                let has_new_topic = report.topics.keys().any(|name| !meters.topics.contains_key(name));
                meters.fill(&mut report, &health, &self.scheme);
                if has_new_topic || !health.is_any_up() {
                    self.is_outdated.notify_one();
                }
            }
            serde_json::to_string(&report)
                .into_iter()
                .for_each(|json| self.events.push(Event::Statistics(json)));
        }
    }
}
