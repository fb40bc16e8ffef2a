//! The cluster that a test runs on: the real one that `KAFKA_BOOTSTRAP` names, or a `MockCluster` of its own.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, FutureProducer, Producer};
use rdkafka::util::current_time_millis;
use rdkafka::{ClientConfig, Offset};

use super::{LONG, Properties, Recorder, TICK, list, offsets, wait_until};

/// A name that no other test or run uses.
pub(crate) fn unique(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("{prefix}-{}-{}-{count}", current_time_millis(), std::process::id())
}

pub(crate) fn configure(bootstrap: &str, properties: Properties) -> ClientConfig {
    let mut config = ClientConfig::new();
    // The default follows the process's logger, and the real library counts unread lines as in flight.
    config.set("bootstrap.servers", bootstrap).set_log_level(RDKafkaLogLevel::Error);
    config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    config
}

/// A cluster, with a topic and a group that belong to one test.
pub(crate) struct Bed {
    pub(crate) bootstrap: String,
    pub(crate) topic: String,
    pub(crate) group: String,
    pub(crate) admin: AdminClient<DefaultClientContext>,
    _mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Bed {
    pub(crate) fn new(partitions: i32) -> Self {
        Self::with_topic_settings(partitions, &[])
    }

    pub(crate) fn with_topic_settings(partitions: i32, settings: Properties) -> Self {
        let bed = Self::without_topic();
        bed.create_topic(&bed.topic, partitions, settings);
        bed
    }

    pub(crate) fn without_topic() -> Self {
        let (bootstrap, mock) = match std::env::var("KAFKA_BOOTSTRAP") {
            Ok(bootstrap) => (bootstrap, None),
            Err(_) => {
                let mock = MockCluster::new(1).unwrap();
                (mock.bootstrap_servers(), Some(mock))
            }
        };
        let admin = configure(&bootstrap, &[("allow.auto.create.topics", "false")]).create().unwrap();
        Self { bootstrap, topic: unique("topic"), group: unique("group"), admin, _mock: mock }
    }

    /// Returns once every partition is served, which on a real cluster is later than its creation.
    pub(crate) fn create_topic(&self, name: &str, partitions: i32, settings: Properties) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(1))
        };
        let results = block_on(self.admin.create_topics([&topic], &AdminOptions::new())).unwrap();
        assert_eq!(results, [Ok(name.to_owned())]);
        wait_until("the topic to be listed", || self.partition_count(name) == partitions as usize);
        for partition in 0..partitions {
            wait_until("a leader", || self.admin.inner().fetch_watermarks(name, partition, LONG).is_ok());
        }
    }

    /// Zero if the topic does not exist.
    pub(crate) fn partition_count(&self, topic: &str) -> usize {
        self.admin.inner().fetch_metadata(Some(topic), LONG).unwrap().topics()[0].partitions().len()
    }

    pub(crate) fn config(&self, properties: Properties) -> ClientConfig {
        configure(&self.bootstrap, properties)
    }

    /// For a consumer of the test's group that starts at the beginning and commits only when told to.
    pub(crate) fn consumer_config(&self, properties: Properties) -> ClientConfig {
        let usual = [
            ("group.id", self.group.as_str()),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            // A seek and the end of a partition both wait for the fetch under way.
            ("fetch.wait.max.ms", "50"),
        ];
        self.config(&[&usual, properties].concat())
    }

    pub(crate) fn producer(&self, properties: Properties) -> BaseProducer<Recorder> {
        self.config(properties).create_with_context(Recorder::default()).unwrap()
    }

    pub(crate) fn future_producer(&self, properties: Properties) -> FutureProducer {
        self.config(properties).create().unwrap()
    }

    pub(crate) fn consumer(&self, properties: Properties) -> BaseConsumer<Recorder> {
        self.consumer_config(properties).create_with_context(Recorder::default()).unwrap()
    }

    /// A consumer that is assigned the given partitions of the topic.
    pub(crate) fn assigned(
        &self,
        starts: &[(i32, Offset)],
        properties: Properties,
    ) -> BaseConsumer<Recorder> {
        let consumer = self.consumer(properties);
        consumer.assign(&list(&self.topic, starts)).unwrap();
        consumer
    }

    pub(crate) fn subscribed(&self, properties: Properties) -> BaseConsumer<Recorder> {
        let consumer = self.consumer(properties);
        consumer.subscribe(&[&self.topic]).unwrap();
        consumer
    }

    /// Writes a record for each number, which is also its payload.
    pub(crate) fn fill(&self, partition: i32, numbers: Range<usize>) {
        self.fill_topic(&self.topic, partition, numbers);
    }

    pub(crate) fn fill_topic(&self, topic: &str, partition: i32, numbers: Range<usize>) {
        let producer = self.producer(&[]);
        for number in numbers.clone() {
            let payload = number.to_string();
            let record = BaseRecord::<(), _, _>::with_opaque_to(topic, number);
            producer.send(record.partition(partition).payload(&payload)).unwrap();
        }
        producer.flush(LONG).unwrap();
        assert_eq!(producer.context().outcomes(), numbers.map(|number| (number, Ok(()))).collect::<Vec<_>>());
    }

    /// Reads a partition from its beginning to its end.
    pub(crate) fn read(&self, partition: i32, properties: Properties) -> Vec<OwnedMessage> {
        let properties = [&[("enable.partition.eof", "true")], properties].concat();
        let consumer = self.assigned(&[(partition, Offset::Beginning)], &properties);
        let mut messages = Vec::new();
        wait_until("the end of the partition", || {
            loop {
                match consumer.poll(TICK) {
                    Some(Ok(message)) => messages.push(message.detach()),
                    Some(Err(KafkaError::PartitionEOF(_))) => return true,
                    Some(Err(error)) => panic!("{error}"),
                    None => return false,
                }
            }
        });
        messages
    }

    /// The group's offset, as another client sees it.
    pub(crate) fn committed(&self, partition: i32) -> Offset {
        let wanted = list(&self.topic, &[(partition, Offset::Invalid)]);
        offsets(&self.consumer(&[]).committed_offsets(wanted, LONG).unwrap())[0].1
    }
}
