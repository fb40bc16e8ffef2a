//! What producers, consumers and admin clients have in common.

use std::error::Error;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::future::try_join_all;
use kafka_txn::{ErrorKind, TopicPartition};

use crate::config::{ClientConfig, NativeClientConfig, RDKafkaLogLevel};
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode, code_of, without_nul};
use crate::groups::{GroupInfo, GroupList};
use crate::link::{Event, IoThread, Link};
use crate::logging;
use crate::metadata::{Metadata, MetadataTopic};
use crate::mocking::{Mock, MockCluster};
use crate::statistics::Statistics;
use crate::types::RDKafkaType;
use crate::util::{Deadline, Timeout};

/// The program's side of a client. Its methods run on whichever thread polls.
pub trait ClientContext: Send + Sync {
    /// Whether [`generate_oauth_token`](Self::generate_oauth_token) is implemented.
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = false;

    /// Takes a log line. By default it goes to the `log` crate, or to `tracing` with that feature.
    fn log(&self, level: RDKafkaLogLevel, fac: &str, log_message: &str) {
        logging::write(level, fac, log_message);
    }

    /// Takes a report each `statistics.interval.ms`. By default it is logged.
    fn stats(&self, statistics: Statistics) {
        logging::info!(target: "rdkafka::client", "Client stats: {statistics:?}");
    }

    /// Takes the same report as JSON. By default it is parsed for [`stats`](Self::stats).
    fn stats_raw(&self, statistics: &[u8]) {
        match serde_json::from_slice(statistics) {
            Ok(statistics) => self.stats(statistics),
            Err(error) => {
                logging::error!(target: "rdkafka::client", "the statistics are not valid JSON: {error}")
            }
        }
    }

    /// Hears of trouble that belongs to no one call, such as a broker that is down. By default it is logged.
    fn error(&self, error: KafkaError, reason: &str) {
        logging::error!(target: "rdkafka::client", "librdkafka: {error}: {reason}");
    }

    /// Makes a token for OAUTHBEARER, from the property `sasl.oauthbearer.config`. It is called at the first poll or
    /// blocking call, and again after four fifths of each token's life.
    fn generate_oauth_token(&self, _oauthbearer_config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        Err("`generate_oauth_token` is not implemented".into())
    }
}

/// A context that only logs.
#[derive(Clone, Debug, Default)]
pub struct DefaultClientContext;

impl ClientContext for DefaultClientContext {}

/// What [`ClientContext::generate_oauth_token`] returns.
pub struct OAuthToken {
    /// The bearer token.
    pub token: String,
    /// Whose it is. Brokers read that from the token.
    pub principal_name: String,
    /// When it expires, in milliseconds since the Unix epoch.
    pub lifetime_ms: i64,
}

crate::opaque_debug!(OAuthToken);

/// The connections of one producer, consumer or admin client, and the questions that any of them can ask.
pub struct Client<C: ClientContext = DefaultClientContext> {
    pub(crate) link: Link,
    pub(crate) caller: Caller<C>,
    _thread: IoThread,
    mock: Option<Arc<Mock>>,
}

crate::opaque_debug!(Client<C> where C: ClientContext);

/// Hands events to the program's context.
pub(crate) struct Caller<C> {
    context: Arc<C>,
    oauth_config: Option<Arc<str>>,
}

impl<C> Clone for Caller<C> {
    fn clone(&self) -> Self {
        Self { context: self.context.clone(), oauth_config: self.oauth_config.clone() }
    }
}

impl<C: ClientContext> Caller<C> {
    /// Returns what a consumer's poll must give as well.
    pub(crate) fn serve(&self, event: Event) -> Option<KafkaError> {
        match event {
            Event::Log(level, facility, message) => self.context.log(level, facility, &message),
            Event::Statistics(json) => self.context.stats_raw(json.as_bytes()),
            Event::TokenWanted(reply) => {
                let token = self.context.generate_oauth_token(self.oauth_config.as_deref());
                let _ = reply.send(token.map_err(|error| error.to_string()));
            }
            Event::Error(code, reason) => {
                self.context.error(KafkaError::Global(code), &reason);
                return Some(KafkaError::MessageConsumption(code));
            }
            Event::Fatal(code, reason) => {
                self.context.error(KafkaError::Global(code), &reason);
                return Some(KafkaError::MessageConsumptionFatal(code));
            }
        }
        None
    }

    /// Serves the events that wait now.
    #[inline]
    pub(crate) fn serve_all(&self, link: &Link) {
        for _ in 0..link.events.len() {
            link.events.pop().map(|event| self.serve(event));
        }
    }
}

impl<C: ClientContext> Client<C> {
    /// A client that neither produces nor consumes. The type only chooses some defaults.
    pub fn new(
        config: &ClientConfig,
        native_config: NativeClientConfig,
        rd_kafka_type: RDKafkaType,
        context: C,
    ) -> KafkaResult<Client<C>> {
        let mut native = native_config;
        let mock = Mock::configured(&mut native)?;
        let thread = IoThread::start().map_err(|error| KafkaError::ClientCreation(error.to_string()))?;
        let link =
            Link::open(&native, rd_kafka_type, config.log_level, C::ENABLE_REFRESH_OAUTH_TOKEN, &thread);
        let oauth_config = native.unless_empty("sasl.oauthbearer.config").map(Arc::from);
        let caller = Caller { context: Arc::new(context), oauth_config };
        Ok(Self { link: link.map_err(KafkaError::ClientCreation)?, caller, _thread: thread, mock })
    }

    /// The program's context.
    pub fn context(&self) -> &Arc<C> {
        &self.caller.context
    }

    pub(crate) fn block_on<F: Future + ?Sized>(
        &self,
        deadline: Deadline,
        mut future: Pin<&mut F>,
    ) -> Option<F::Output> {
        let (events, waker) = (&self.link.events, Waker::from(self.link.events.bell.clone()));
        events.bell.wait_for(deadline, || {
            // No answer can come before a login.
            events.take(|it| matches!(it, Event::TokenWanted(_))).map(|event| self.caller.serve(event));
            if let Poll::Ready(output) = self.link.poll(future.as_mut(), &waker) {
                Some(output)
            } else {
                None
            }
        })
    }

    /// Asks until there is an answer or the caller's time is up, however that compares with [`kafka_txn`]'s limit.
    pub(crate) fn ask<T>(
        &self,
        timeout: impl Into<Timeout>,
        question: impl AsyncFn(&kafka_txn::Client) -> Result<T, kafka_txn::Error>,
    ) -> Result<T, RDKafkaErrorCode> {
        let asking = pin!(async {
            loop {
                match question(&self.link.cluster).await {
                    Err(error) if error.kind() == ErrorKind::TimedOut => {}
                    answer => return answer.map_err(|error| code_of(&error)),
                }
            }
        });
        self.block_on(Deadline::after(timeout), asking).unwrap_or(Err(RDKafkaErrorCode::OperationTimedOut))
    }

    /// The brokers, and one topic or all of them. A topic that is missing is listed with an error.
    pub fn fetch_metadata<T: Into<Timeout>>(&self, topic: Option<&str>, timeout: T) -> KafkaResult<Metadata> {
        topic.map(without_nul).transpose()?;
        let metadata = self.ask(timeout, async |cluster| {
            let topics = match topic {
                Some(name) => vec![self.describe(name).await?],
                None => cluster
                    .list_topics()
                    .await?
                    .iter()
                    .map(|it| MetadataTopic::new(it.name(), Ok(it.partitions())))
                    .collect(),
            };
            let described = cluster.describe_cluster().await?;
            Ok(Metadata::new(self.link.watch.last_heard(described.brokers()), described.brokers(), topics))
        });
        metadata.map_err(|code| match code {
            RDKafkaErrorCode::OperationTimedOut if !self.link.watch.is_connected() => {
                KafkaError::MetadataFetch(RDKafkaErrorCode::BrokerTransportFailure)
            }
            code => KafkaError::MetadataFetch(code),
        })
    }

    async fn describe(&self, topic: &str) -> Result<MetadataTopic, kafka_txn::Error> {
        let found = self.link.cluster.find_topic(topic).await;
        if self.link.creates_topics && matches!(found, Ok(None)) {
            self.link.cluster.demand_topic(topic).await?;
        }
        let partitions = match &found {
            Ok(found) => {
                found.as_ref().map(|it| it.partitions()).ok_or(RDKafkaErrorCode::UnknownTopicOrPartition)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Config | ErrorKind::Authorization) => {
                Err(code_of(error))
            }
            Err(error) => return Err(error.clone()),
        };
        Ok(MetadataTopic::new(topic, partitions))
    }

    /// A partition's first offset, and its end as `isolation.level` sees it.
    pub fn fetch_watermarks<T: Into<Timeout>>(
        &self,
        topic: &str,
        partition: i32,
        timeout: T,
    ) -> KafkaResult<(i64, i64)> {
        let partitions = [TopicPartition::new(without_nul(topic)?, partition)];
        let bounds = self.ask(timeout, async |cluster| {
            if !exist(cluster, &partitions).await? {
                return Ok(None);
            }
            let marks = cluster.watermarks(&partitions).await?.into_values().next();
            Ok(marks.map(|it| (it.log_start_offset(), it.end(self.link.isolation))))
        });
        bounds.and_then(|it| it.ok_or(RDKafkaErrorCode::UnknownPartition)).map_err(KafkaError::MetadataFetch)
    }

    /// The cluster's id, if it has one and answers in time.
    pub fn fetch_cluster_id<T: Into<Timeout>>(&self, timeout: T) -> Option<String> {
        self.ask(timeout, async |cluster| Ok(cluster.describe_cluster().await?.id().map(str::to_owned)))
            .ok()?
    }

    /// One group or all of them, with their members. A group that does not exist is left out.
    pub fn fetch_group_list<T: Into<Timeout>>(
        &self,
        group: Option<&str>,
        timeout: T,
    ) -> KafkaResult<GroupList> {
        group.map(without_nul).transpose()?;
        let groups = self.ask(timeout, async |cluster| {
            let names = match group {
                Some(name) => vec![name.to_owned()],
                None => cluster.list_groups().await?.iter().map(|it| it.id().to_owned()).collect(),
            };
            let described = try_join_all(names.iter().map(|name| cluster.describe_group(name))).await?;
            Ok(names
                .into_iter()
                .zip(described)
                .filter_map(|(name, it)| Some(GroupInfo::new(name, it?)))
                .collect())
        });
        groups.map(GroupList).map_err(KafkaError::GroupListFetch)
    }

    /// Why the client is finished, if it is.
    pub fn fatal_error(&self) -> Option<(RDKafkaErrorCode, String)> {
        self.link.events.fatal().cloned()
    }

    /// The cluster that the property `test.mock.num.brokers` has started for this client.
    pub fn mock_cluster(&self) -> Option<MockCluster<'_, C>> {
        self.mock.clone().map(MockCluster::of)
    }

    /// Replaces the user name and the password of PLAIN or SCRAM, from the next login on.
    pub fn sasl_set_credentials(&self, username: &str, password: &str) -> KafkaResult<()> {
        self.link.set_password(without_nul(username)?, without_nul(password)?);
        Ok(())
    }
}

/// Says at once what a question about the partitions would say only after giving them time to appear.
pub(crate) async fn exist(
    cluster: &kafka_txn::Client,
    partitions: &[TopicPartition],
) -> Result<bool, kafka_txn::Error> {
    for of_topic in partitions.chunk_by(|one, other| one.topic() == other.topic()) {
        let count = cluster.find_topic(of_topic[0].topic()).await?.map_or(0, |it| it.partitions().len());
        if !of_topic.iter().all(|it| usize::try_from(it.partition()).is_ok_and(|number| number < count)) {
            return Ok(false);
        }
    }
    Ok(true)
}
