//! Administration of topics, groups and settings.

mod configs;
mod options;
mod topics;

use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

pub use configs::{
    AlterConfig, AlterConfigsResult, ConfigEntry, ConfigResource, ConfigResourceResult, ConfigSource,
    OwnedResourceSpecifier, ResourceSpecifier,
};
use futures_util::future::join_all;
use kafka_txn::{Error, TopicPartition};
pub use options::AdminOptions;
use options::ensure;
pub use topics::{NewPartitions, NewTopic, PartitionAssignment, TopicReplication, TopicResult};

use crate::client::{Client, ClientContext, DefaultClientContext};
use crate::config::{ClientConfig, FromClientConfig, FromClientConfigAndContext};
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code, code_of, without_nul};
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::types::RDKafkaType;
use crate::util::{Deadline, Timeout};

/// A group's id, with why it failed if it did.
pub type GroupResult = Result<String, (String, Code)>;

/// Administers a cluster. Each method sends its request at once, and its future works under any executor. The results
/// are in the order of the arguments.
///
/// Its context is called while one of those futures is awaited. Dropping the client cancels them.
pub struct AdminClient<C: ClientContext> {
    client: Client<C>,
    default_timeout: Duration,
}

crate::opaque_debug!(AdminClient<C> where C: ClientContext);

impl FromClientConfig for AdminClient<DefaultClientContext> {
    fn from_config(config: &ClientConfig) -> KafkaResult<Self> {
        Self::from_config_and_context(config, DefaultClientContext)
    }
}

impl<C: ClientContext> FromClientConfigAndContext<C> for AdminClient<C> {
    fn from_config_and_context(config: &ClientConfig, context: C) -> KafkaResult<Self> {
        let mut native = config.create_native_config()?;
        // It writes to no topic, so it need not wait for a missing one to appear.
        native.set("topic.metadata.propagation.max.ms", "1000")?;
        let default_timeout = native.time("socket.timeout.ms");
        Ok(Self {
            client: Client::new(config, native, RDKafkaType::RD_KAFKA_PRODUCER, context)?,
            default_timeout,
        })
    }
}

/// One result for each item of a request.
type Results<L, T> = Vec<(L, Result<T, Code>)>;

impl<C: ClientContext> AdminClient<C> {
    /// Creates topics, and waits until they can be used.
    pub fn create_topics<'a, I>(
        &self,
        topics: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<C, I>
    where
        I: IntoIterator<Item = &'a NewTopic<'a>>,
    {
        let items =
            topics.into_iter().map(|it| Ok((it.name.to_owned(), it.checked(opts.validate_only)?))).collect();
        let create = |cluster: kafka_txn::Client, topic| async move { cluster.create_topic(topic).await };
        self.request(items, opts, create, |results| in_time(results).map(by_name))
    }

    /// Deletes topics with all their records.
    pub fn delete_topics(
        &self,
        topic_names: &[&str],
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<C> {
        let delete =
            |cluster: kafka_txn::Client, name: String| async move { cluster.delete_topic(&name).await };
        self.request(to_delete(topic_names, opts), opts, delete, |results| in_time(results).map(by_name))
    }

    /// Deletes groups that have no members, with their offsets.
    pub fn delete_groups(
        &self,
        group_names: &[&str],
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<GroupResult>>> + use<C> {
        let delete = |cluster: kafka_txn::Client, id: String| async move { cluster.delete_group(&id).await };
        self.request(to_delete(group_names, opts), opts, delete, |results| Ok(by_name(results)))
    }

    /// Adds partitions to topics, and waits until they can be used.
    pub fn create_partitions<'a, I>(
        &self,
        partitions: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<C, I>
    where
        I: IntoIterator<Item = &'a NewPartitions<'a>>,
    {
        let items =
            partitions.into_iter().map(|it| Ok((it.topic_name.to_owned(), it.checked(opts.validate_only)?)));
        let add = |cluster: kafka_txn::Client, partitions| async move {
            cluster.increase_partitions(partitions).await
        };
        self.request(items.collect(), opts, add, |results| in_time(results).map(by_name))
    }

    /// Deletes each partition's records before an offset, or with [`Offset::End`] all of them. Each entry of the result
    /// has the offset at which its log starts now, or its own error.
    pub fn delete_records(
        &self,
        offsets: &TopicPartitionList,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<TopicPartitionList>> + use<C> {
        let items = offsets.entries().map(|it| (it.key().clone(), (it.key().clone(), it.offset()))).collect();
        let delete = |cluster: kafka_txn::Client, (key, before): (TopicPartition, Offset)| async move {
            let offset = match before {
                Offset::End => cluster.watermarks(std::slice::from_ref(&key)).await?[&key].high_watermark(),
                other => other.to_raw().unwrap_or(-1),
            };
            cluster.delete_records(&key, offset).await
        };
        self.request(refuse_dry_run(opts).map(|()| items), opts, delete, |results| {
            let mut list = TopicPartitionList::new();
            for (key, result) in in_time(results)? {
                list.push(key, result.map_or(Offset::Invalid, Offset::Offset)).set_result(result.map(drop));
            }
            Ok(list)
        })
    }

    /// Every setting of each resource.
    pub fn describe_configs<'a, I>(
        &self,
        configs: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<ConfigResourceResult>>> + use<C, I>
    where
        I: IntoIterator<Item = &'a ResourceSpecifier<'a>>,
    {
        let describe =
            |cluster: kafka_txn::Client, resource| async move { cluster.describe_config(&resource).await };
        self.request(configs.into_iter().map(|it| it.checked()).collect(), opts, describe, |results| {
            Ok(in_time(results)?
                .into_iter()
                .map(|(specifier, found)| Ok(ConfigResource::new(specifier, found?)))
                .collect())
        })
    }

    /// Replaces all settings of each resource.
    pub fn alter_configs<'a, I>(
        &self,
        configs: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<AlterConfigsResult>>> + use<C, I>
    where
        I: IntoIterator<Item = &'a AlterConfig<'a>>,
    {
        let item = |it: &AlterConfig<'_>| {
            let (specifier, resource) = it.specifier.checked()?;
            Ok((specifier, (resource, it.owned_entries()?, opts.validate_only)))
        };
        let replace = |cluster, (resource, wanted, dry_run)| async move {
            configs::replace(&cluster, &resource, &wanted, dry_run).await
        };
        self.request(configs.into_iter().map(item).collect(), opts, replace, |results| {
            in_time(results).map(by_name)
        })
    }

    /// The client underneath.
    pub fn inner(&self) -> &Client<C> {
        &self.client
    }

    /// Starts `work` on all items side by side. Each has a label, which comes back with its result.
    fn request<L, A, T, F, W, R>(
        &self,
        items: KafkaResult<Vec<(L, A)>>,
        options: &AdminOptions,
        work: W,
        finish: fn(Results<L, T>) -> KafkaResult<R>,
    ) -> impl Future<Output = KafkaResult<R>> + use<C, L, A, T, F, W, R>
    where
        L: Send + 'static,
        A: Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
        W: Fn(kafka_txn::Client, A) -> F,
    {
        let (link, caller, broker) =
            (self.client.link.clone(), self.client.caller.clone(), options.broker_id);
        let deadline =
            Deadline::after(options.request_timeout.unwrap_or(Timeout::After(self.default_timeout)));
        let items = options.check().and(items).and_then(|items| match items.is_empty() {
            true => Err(KafkaError::AdminOp(Code::InvalidArgument)),
            false => Ok(items),
        });
        let start = |(label, item)| {
            let (cluster, work) = (link.cluster.clone(), work(link.cluster.clone(), item));
            async move {
                let work = async { wait_for_broker(&cluster, broker).await.map(|()| work)?.await };
                let result = tokio::time::timeout(deadline.left(), work).await;
                (
                    label,
                    result
                        .map_err(|_| Code::OperationTimedOut)
                        .and_then(|it| it.map_err(|error| code_of(&error))),
                )
            }
        };
        let task = items.map(|items| link.runtime.spawn(join_all(items.into_iter().map(start))));
        async move {
            let (mut task, mut has_events) = (task?, link.events.bell.listen());
            let results = std::future::poll_fn(|cx| {
                loop {
                    caller.serve_all(&link);
                    if let Poll::Ready(results) = Pin::new(&mut task).poll(cx) {
                        return Poll::Ready(results);
                    }
                    ready!(Pin::new(&mut has_events).poll(cx));
                    has_events = link.events.bell.listen();
                }
            });
            // A program may block on this inside a tokio task, whose budget would then never be renewed.
            finish(tokio::task::unconstrained(results).await.map_err(|_| KafkaError::Canceled)?)
        }
    }
}

async fn wait_for_broker(cluster: &kafka_txn::Client, broker: Option<i32>) -> Result<(), Error> {
    while let Some(id) = broker
        && !cluster.describe_cluster().await?.brokers().contains_key(&id)
    {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

/// A broker would delete all the same.
fn refuse_dry_run(options: &AdminOptions) -> KafkaResult<()> {
    ensure(!options.validate_only, "a deletion cannot be `validate_only`")
}

fn to_delete(names: &[&str], options: &AdminOptions) -> KafkaResult<Vec<(String, String)>> {
    refuse_dry_run(options)?;
    names.iter().map(|&name| Ok((without_nul(name)?.to_owned(), name.to_owned()))).collect()
}

/// A request of which nothing was answered fails as a whole.
fn in_time<L, T>(results: Results<L, T>) -> KafkaResult<Results<L, T>> {
    let is_late = results.iter().all(|(_, result)| matches!(result, Err(Code::OperationTimedOut)));
    if is_late { Err(KafkaError::AdminOp(Code::OperationTimedOut)) } else { Ok(results) }
}

fn by_name<L>(results: Results<L, ()>) -> Vec<Result<L, (L, Code)>> {
    let label = |(label, result)| if let Err(code) = result { Err((label, code)) } else { Ok(label) };
    results.into_iter().map(label).collect()
}
