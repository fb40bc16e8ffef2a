use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;

use super::shared::Shared;
use super::state::State;
use super::topics::MAX_PARTITIONS;
use super::{Cluster, ClusterError, KafkaRelease, transport};
use crate::Address;

const MAX_BROKERS: u16 = 100;
/// The name cannot resolve, so a client that lacks the cluster's connector reaches no real broker.
const IN_MEMORY_HOST: &str = "in-memory.invalid";
const IN_MEMORY_FIRST_PORT: u16 = 9092;
const IN_MEMORY_START_MS: i64 = 1_700_000_000_000;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub release: KafkaRelease,
    pub version_caps: BTreeMap<i16, i16>,
    pub transaction_version: i16,
    pub verify_writes: bool,
    pub auto_create_topics: bool,
    pub default_partitions: i32,
    pub max_message_bytes: usize,
    /// How far ahead of the broker's clock a record may be stamped, unless its topic says otherwise.
    pub timestamp_after_max_ms: i64,
    pub producer_id_expiry: Duration,
    pub max_transaction_timeout: Duration,
    pub marker_delay: RangeInclusive<Duration>,
    pub consumer_heartbeat_interval: Duration,
    pub consumer_session_timeout: Duration,
    pub seed: u64,
    /// By broker id.
    pub racks: Vec<String>,
}

/// Settings for a [`Cluster`]. They are checked when it starts.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    brokers: u16,
    host: Option<String>,
    first_port: Option<u16>,
    transaction_version: Option<i16>,
    verify_writes: Option<bool>,
    settings: Settings,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        let marker_delay = Duration::from_millis(2);
        let settings = Settings {
            release: KafkaRelease::V4_4,
            version_caps: BTreeMap::new(),
            transaction_version: 2,
            verify_writes: true,
            auto_create_topics: true,
            default_partitions: 1,
            max_message_bytes: 1_048_588,
            timestamp_after_max_ms: i64::MAX,
            producer_id_expiry: Duration::from_secs(24 * 60 * 60),
            max_transaction_timeout: Duration::from_secs(15 * 60),
            marker_delay: marker_delay..=marker_delay,
            consumer_heartbeat_interval: Duration::from_millis(500),
            consumer_session_timeout: Duration::from_secs(10),
            seed: 0,
            racks: Vec::new(),
        };
        Self {
            brokers: 1,
            host: None,
            first_port: None,
            transaction_version: None,
            verify_writes: None,
            settings,
        }
    }
}

impl ClusterBuilder {
    /// The number of brokers, from 1 (the default) to 100.
    pub fn brokers(mut self, count: u16) -> Self {
        self.brokers = count;
        self
    }

    /// Puts broker `n` in the `n`th rack. Followers then serve reads, and a leader sends a consumer to one in
    /// its own rack, as Kafka's `RackAwareReplicaSelector` does.
    pub fn racks(mut self, racks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.racks = racks.into_iter().map(Into::into).collect();
        self
    }

    /// Offers only the request versions of an older release, and takes its defaults for
    /// [`transaction_version`](Self::transaction_version) and [`verify_writes`](Self::verify_writes).
    pub fn like(mut self, release: KafkaRelease) -> Self {
        self.settings.release = release;
        self
    }

    /// Offers one API only up to `version`. A version below the oldest one served withdraws the API.
    pub fn max_api_version(mut self, api: impl Into<i16>, version: i16) -> Self {
        self.settings.version_caps.insert(api.into(), version);
        self
    }

    /// The level of the `transaction.version` feature: 1, or 2 (KIP-890, the default). As in Kafka 4, the
    /// requests of version 2 are offered and served at either level.
    pub fn transaction_version(mut self, level: i16) -> Self {
        self.transaction_version = Some(level);
        self
    }

    /// Whether a leader asks the coordinator before it accepts a transaction's first write. Without that,
    /// as in Kafka 3.3, a late write can open a transaction that nothing ends.
    pub fn verify_writes(mut self, verify: bool) -> Self {
        self.verify_writes = Some(verify);
        self
    }

    /// Whether a Metadata request may create a topic (`auto.create.topics.enable`, on by default).
    pub fn auto_create_topics(mut self, create: bool) -> Self {
        self.settings.auto_create_topics = create;
        self
    }

    /// The partitions of a topic that is created without a count (`num.partitions`, 1 by default).
    pub fn default_partitions(mut self, count: i32) -> Self {
        self.settings.default_partitions = count;
        self
    }

    /// The largest batch, unless its topic says otherwise (`message.max.bytes`, 1,048,588 by default).
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_message_bytes = bytes;
        self
    }

    /// How long a partition remembers an idle producer (`producer.id.expiration.ms`, a day by default).
    pub fn producer_id_expiry(mut self, idle: Duration) -> Self {
        self.settings.producer_id_expiry = idle;
        self
    }

    /// The longest timeout a producer may ask for (`transaction.max.timeout.ms`, 15 minutes by default).
    pub fn max_transaction_timeout(mut self, timeout: Duration) -> Self {
        self.settings.max_transaction_timeout = timeout;
        self
    }

    /// The time from the end of a transaction to its markers, 2 ms by default. Until the last one is
    /// written, the coordinator answers CONCURRENT_TRANSACTIONS.
    pub fn marker_delay(self, delay: Duration) -> Self {
        self.random_marker_delay(delay..=delay)
    }

    /// Draws the delay of each partition's marker from a range, so that readers see a transaction end on
    /// one partition before another.
    pub fn random_marker_delay(mut self, range: RangeInclusive<Duration>) -> Self {
        self.settings.marker_delay = range;
        self
    }

    /// How often members of KIP-848 groups are told to send heartbeats
    /// (`group.consumer.heartbeat.interval.ms`): 500 ms by default, where Kafka has 5 s.
    pub fn consumer_heartbeat_interval(mut self, interval: Duration) -> Self {
        self.settings.consumer_heartbeat_interval = interval;
        self
    }

    /// How long a silent member stays in a KIP-848 group (`group.consumer.session.timeout.ms`): 10 s by
    /// default, where Kafka has 45 s.
    pub fn consumer_session_timeout(mut self, timeout: Duration) -> Self {
        self.settings.consumer_session_timeout = timeout;
        self
    }

    /// Seeds the cluster id, topic ids, member ids and marker delays.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// The host that brokers advertise. They listen on it if it is a loopback address, such as `::1`, and
    /// otherwise on 127.0.0.1.
    pub fn advertised_host(mut self, host: &str) -> Self {
        self.host = Some(host.to_owned());
        self
    }

    /// Gives broker `n` the port `port + n`. By default the system picks free ports.
    pub fn first_port(mut self, port: u16) -> Self {
        self.first_port = Some(port);
        self
    }

    /// Starts the brokers on loopback sockets, as tasks of the current tokio runtime.
    pub async fn start(self) -> Result<Cluster, ClusterError> {
        let runtime = Handle::try_current().map_err(|_| ClusterError::NoRuntime)?;
        let mut settings = self.checked_settings()?;
        if settings.release >= KafkaRelease::V4_4 {
            settings.timestamp_after_max_ms = 60 * 60 * 1000;
        }
        let host = self.host.as_deref().unwrap_or("127.0.0.1");
        let mut listeners = Vec::new();
        let mut addresses = Vec::new();
        for broker in 0..self.brokers {
            let wanted = Address::new(host, self.first_port.map_or(0, |first| first + broker));
            let (listener, address) = transport::listen(&wanted).await.map_err(ClusterError::Listen)?;
            listeners.push(listener);
            addresses.push(address);
        }
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let shared = Shared::new(runtime, State::new(settings, addresses, super::state::millis(since_1970)));
        for (broker, listener) in (0..).zip(listeners) {
            shared.spawn(None, transport::accept(shared.clone(), broker, listener));
        }
        Ok(Cluster { shared })
    }

    /// Starts the brokers without sockets; clients reach them through [`Cluster::connector`].
    ///
    /// On a current-thread runtime with paused time, equal requests get equal replies at equal times. The
    /// brokers' wall clock starts at 1,700,000,000,000 ms and follows tokio's clock. Since clients may not
    /// share it, Kafka 4's default limit of one hour on timestamps from the future is lifted.
    pub fn start_in_memory(self) -> Result<Cluster, ClusterError> {
        let runtime = Handle::try_current().map_err(|_| ClusterError::NoRuntime)?;
        let settings = self.checked_settings()?;
        let host = self.host.as_deref().unwrap_or(IN_MEMORY_HOST);
        let first_port = self.first_port.unwrap_or(IN_MEMORY_FIRST_PORT);
        let addresses = (0..self.brokers).map(|broker| Address::new(host, first_port + broker)).collect();
        Ok(Cluster { shared: Shared::new(runtime, State::new(settings, addresses, IN_MEMORY_START_MS)) })
    }

    fn checked_settings(&self) -> Result<Settings, ClusterError> {
        let invalid = |message: String| Err(ClusterError::Invalid(message));
        let mut settings = self.settings.clone();
        if !(1..=MAX_BROKERS).contains(&self.brokers) {
            return invalid(format!("a cluster has 1 to {MAX_BROKERS} brokers, not {}", self.brokers));
        }
        if ![0, self.brokers.into()].contains(&settings.racks.len()) {
            return invalid(format!("{} brokers cannot have {} racks", self.brokers, settings.racks.len()));
        }
        if let Some(port) = self.first_port
            && (port == 0 || port.checked_add(self.brokers - 1).is_none())
        {
            return invalid(format!("{} ports from {port} do not fit in 1 to 65535", self.brokers));
        }
        if !(1..=MAX_PARTITIONS).contains(&settings.default_partitions) {
            let count = settings.default_partitions;
            return invalid(format!("a topic has 1 to {MAX_PARTITIONS} partitions, not {count}"));
        }
        if settings.marker_delay.is_empty() {
            return invalid(format!("the marker delay range {:?} is empty", settings.marker_delay));
        }
        let (interval, session) = (settings.consumer_heartbeat_interval, settings.consumer_session_timeout);
        if !(Duration::from_millis(1)..session).contains(&interval) {
            return invalid(format!(
                "the heartbeat interval {interval:?} must be at least 1ms and below the session timeout {session:?}"
            ));
        }
        if let Some(key) = settings.version_caps.keys().find(|key| !super::versions::is_served(**key)) {
            return invalid(format!("the cluster does not serve API key {key}"));
        }
        let release = settings.release;
        settings.transaction_version = self.transaction_version.unwrap_or(release.max_transaction_version());
        release.check_transaction_version(settings.transaction_version)?;
        settings.verify_writes = self.verify_writes.unwrap_or(release >= KafkaRelease::V3_9);
        Ok(settings)
    }
}
