//! From librdkafka's properties to the settings of [`kafka_txn`].
//!
//! A backoff or a heartbeat that was not set takes this client's shorter default. Whatever a program can observe
//! in its records or its errors keeps librdkafka's.

use std::time::Duration;

use kafka_txn::{
    Assignor, Client, ClientBuilder, ConsumerConfig, GroupConfig, GroupProtocol, Isolation, OutOfRange,
    Partitioner, ProducerConfig,
};

use super::NativeClientConfig;
use crate::types::RDKafkaType;

/// What stands for "no limit": about 25 days.
const FOR_EVER: Duration = Duration::from_millis(i32::MAX as u64);
const USUAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MIB: usize = 1 << 20;

impl NativeClientConfig {
    pub(crate) fn client_builder(&self, bootstrap: &str, role: RDKafkaType) -> Result<ClientBuilder, String> {
        let is_producer = role == RDKafkaType::RD_KAFKA_PRODUCER;
        // A consumer hears of a missing topic at once, and a producer gives it time to appear.
        let patience = self.time("topic.metadata.propagation.max.ms");
        let mut builder = Client::builder(bootstrap.split(' '))
            .client_id(self.unless_empty("client.id").unwrap_or("rdkafka"))
            .connect_timeout(self.time("socket.connection.setup.timeout.ms"))
            .metadata_max_age(self.limit("topic.metadata.refresh.interval.ms"))
            .unknown_topic_timeout(if is_producer { patience } else { patience.min(Duration::from_secs(1)) })
            .max_retry_backoff(self.time("retry.backoff.max.ms"));
        if let Some(backoff) = self.time_if_set("retry.backoff.ms") {
            builder = builder.retry_backoff(backoff.min(self.time("retry.backoff.max.ms")));
        }
        // `request.timeout.ms` is only the broker's wait for its followers, so it can lengthen ours but not shorten it.
        let of_records =
            self.time_if_set("request.timeout.ms").filter(|it| is_producer && *it > USUAL_REQUEST_TIMEOUT);
        if let Some(timeout) = of_records.max(self.time_if_set("socket.timeout.ms")) {
            builder = builder.request_timeout(timeout);
        }
        self.encrypt(builder).map_err(|error| error.to_string())
    }

    pub(crate) fn isolation(&self) -> Isolation {
        match self.text("isolation.level") {
            "read_uncommitted" => Isolation::ReadUncommitted,
            _ => Isolation::ReadCommitted,
        }
    }

    pub(crate) fn creates_topics(&self, role: RDKafkaType) -> bool {
        match self.is_set("allow.auto.create.topics") {
            true => self.flag("allow.auto.create.topics"),
            false => role == RDKafkaType::RD_KAFKA_PRODUCER,
        }
    }

    fn limit(&self, name: &str) -> Duration {
        Some(self.time(name)).filter(|time| !time.is_zero()).unwrap_or(FOR_EVER)
    }

    pub(crate) fn message_timeout(&self) -> Duration {
        let is_implied = self.time("message.timeout.ms").is_zero() || !self.is_set("message.timeout.ms");
        match self.unless_empty("transactional.id") {
            Some(_) if is_implied => self.time("transaction.timeout.ms"),
            _ => self.limit("message.timeout.ms"),
        }
    }

    pub(crate) fn largest_record(&self) -> usize {
        self.count("message.max.bytes").min(512 * MIB)
    }

    pub(crate) fn queue_bytes(&self) -> usize {
        self.count("queue.buffering.max.kbytes").saturating_mul(1024)
    }

    pub(crate) fn producer(&self) -> Result<ProducerConfig, String> {
        self.check_producer().map_err(str::to_owned)?;
        let (timeout, largest) = (self.message_timeout(), self.largest_record());
        // The limits on the queue are kept outside, and must be met first. A batch is kept until it is reported, and
        // takes a few times its size, so this has room for the default number of records in batches of one.
        let buffer =
            self.queue_bytes().max(largest).saturating_mul(3).saturating_add(256 * MIB).min(usize::MAX >> 4);
        let config = ProducerConfig::new()
            .create_missing_topics(self.creates_topics(RDKafkaType::RD_KAFKA_PRODUCER))
            .linger(self.time("queue.buffering.max.ms").min(timeout / 2))
            .batch_bytes(self.count("batch.size").min(largest))
            .max_record_bytes(largest.min(buffer))
            .buffer_bytes(buffer)
            .keep_records(true)
            .max_in_flight(self.count("max.in.flight.requests.per.connection").min(5))
            .delivery_timeout(timeout)
            .transaction_timeout(self.time("transaction.timeout.ms"));
        let codec = self.text("compression.codec").parse().unwrap_or_default();
        Ok(config.compression(codec).partitioner(self.partitioner()))
    }

    pub(crate) fn partitioner(&self) -> Partitioner {
        let name = self.text("partitioner");
        let hash = match name.trim_end_matches("_random") {
            "consistent" => Partitioner::crc32(),
            "murmur2" => Partitioner::murmur2(),
            "fnv1a" => Partitioner::fnv1a(),
            _ => return Partitioner::custom(|_, _, _| None),
        };
        if name.ends_with("_random") {
            return hash;
        }
        // These hash a missing key as an empty one, whose CRC is 0.
        Partitioner::custom(move |topic, key, count| {
            hash.partition(topic, Some(key.unwrap_or_default()), count).or(Some(0))
        })
    }

    /// The contradictions that librdkafka refuses too.
    fn check_producer(&self) -> Result<(), &'static str> {
        let is_transactional = self.unless_empty("transactional.id").is_some();
        let is_idempotent = is_transactional || self.flag("enable.idempotence");
        let in_flight = "max.in.flight.requests.per.connection";
        let lingers_too_long = self.time_if_set("queue.buffering.max.ms") >= Some(self.message_timeout());
        let contradictions = [
            (
                is_transactional && self.is_set("enable.idempotence") && !self.flag("enable.idempotence"),
                "`transactional.id` requires `enable.idempotence=true`",
            ),
            (
                is_transactional && self.message_timeout() > self.time("transaction.timeout.ms"),
                "`message.timeout.ms` must be set <= `transaction.timeout.ms`",
            ),
            (
                is_idempotent && self.text("request.required.acks") != "-1",
                "`acks` must be set to `all` when `enable.idempotence` is true",
            ),
            (
                is_idempotent && self.count("message.send.max.retries") == 0,
                "`retries` must be set >= 1 when `enable.idempotence` is true",
            ),
            (
                is_idempotent && self.is_set(in_flight) && self.count(in_flight) > 5,
                "`max.in.flight` must be set <= 5 when `enable.idempotence` is true",
            ),
            (lingers_too_long, "`message.timeout.ms` must be greater than `linger.ms`"),
        ];
        contradictions.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, why)| Err(why))
    }

    pub(crate) fn out_of_range(&self) -> OutOfRange {
        match self.text("auto.offset.reset") {
            "smallest" => OutOfRange::Beginning,
            "largest" => OutOfRange::End,
            _ => OutOfRange::Fail,
        }
    }

    pub(crate) fn consumer(&self) -> ConsumerConfig {
        let buffer = self.count("queued.max.messages.kbytes").saturating_mul(1024).min(usize::MAX >> 4);
        let config = ConsumerConfig::new()
            .isolation(self.isolation())
            .out_of_range(self.out_of_range())
            .fetch_max_wait(self.time("fetch.wait.max.ms").max(Duration::from_millis(1)))
            .fetch_min_bytes(self.count("fetch.min.bytes").min(1024 * MIB))
            .partition_max_bytes(self.count("fetch.message.max.bytes"))
            .buffer_bytes(buffer)
            .max_batch_bytes(self.count("receive.message.max.bytes").min(1024 * MIB))
            .rack(self.text("client.rack"));
        match self.is_set("fetch.max.bytes") {
            true => config.fetch_max_bytes(self.count("fetch.max.bytes").max(1)),
            false => config,
        }
    }

    pub(crate) fn is_classic_group(&self) -> bool {
        self.text("group.protocol") == "classic"
    }

    pub(crate) fn assignors(&self) -> Result<Vec<Assignor>, String> {
        let known = [Assignor::Range, Assignor::RoundRobin, Assignor::CooperativeSticky];
        let assignor = |name: &str| {
            let found = known.into_iter().find(|it| it.name() == name.trim());
            found.ok_or_else(|| format!("Unsupported partition.assignment.strategy: {name:.100?}"))
        };
        let assignors: Vec<_> =
            self.text("partition.assignment.strategy").split(',').map(assignor).collect::<Result<_, _>>()?;
        if assignors.contains(&Assignor::CooperativeSticky) && assignors.iter().any(|it| *it != assignors[0])
        {
            return Err("`partition.assignment.strategy` mixes cooperative and eager assignors".to_owned());
        }
        Ok(assignors)
    }

    /// A membership that reads nothing itself, and that leaves after `max_poll_interval`.
    pub(crate) fn group(&self, max_poll_interval: Duration) -> Result<GroupConfig, String> {
        let mut config = GroupConfig::new().reads(false).max_poll_interval(max_poll_interval);
        if let Some(id) = self.unless_empty("group.instance.id") {
            config = config.instance_id(id);
        }
        if !self.is_classic_group() {
            let of_classic = ["session.timeout.ms", "heartbeat.interval.ms", "partition.assignment.strategy"];
            if let Some(name) = of_classic.into_iter().find(|name| self.is_set(name)) {
                return Err(format!(
                    "`{name}` is not supported for `group.protocol=consumer`: the broker decides"
                ));
            }
            let config = config.protocol(GroupProtocol::Consumer);
            return Ok(self
                .unless_empty("group.remote.assignor")
                .into_iter()
                .fold(config, GroupConfig::broker_assignor));
        }
        let session = self.time("session.timeout.ms").max(Duration::from_millis(3));
        if self.time("max.poll.interval.ms") < session {
            return Err("`max.poll.interval.ms` must be >= `session.timeout.ms`".to_owned());
        }
        let heartbeat = self.time_if_set("heartbeat.interval.ms").map(|it| it.min(session / 2));
        let config = config.assignors(self.assignors()?).session_timeout(session);
        Ok(heartbeat.into_iter().fold(config, GroupConfig::heartbeat_interval))
    }
}
