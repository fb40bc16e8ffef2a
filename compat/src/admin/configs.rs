//! The settings of topics, groups and brokers.

use std::collections::{BTreeMap, HashMap};

use kafka_txn::{Client, ConfigChanges, ConfigSource as Source, Error};

use crate::error::{KafkaResult, RDKafkaErrorCode, without_nul};

/// A resource's settings, or why they are not given.
pub type ConfigResourceResult = Result<ConfigResource, RDKafkaErrorCode>;

/// A resource, with why its settings were not changed if they were not.
pub type AlterConfigsResult = Result<OwnedResourceSpecifier, (OwnedResourceSpecifier, RDKafkaErrorCode)>;

/// Something that has settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceSpecifier<'a> {
    /// The topic with this name.
    Topic(&'a str),
    /// The group with this id.
    Group(&'a str),
    /// The broker with this id.
    Broker(i32),
}

/// A [`ResourceSpecifier`] that owns its name.
#[derive(Debug, PartialEq, Eq)]
pub enum OwnedResourceSpecifier {
    /// The topic with this name.
    Topic(String),
    /// The group with this id.
    Group(String),
    /// The broker with this id.
    Broker(i32),
}

impl ResourceSpecifier<'_> {
    pub(super) fn checked(self) -> KafkaResult<(OwnedResourceSpecifier, kafka_txn::ConfigResource)> {
        use {OwnedResourceSpecifier as Owned, kafka_txn::ConfigResource as Ours};
        Ok(match self {
            Self::Topic(name) => (Owned::Topic(without_nul(name)?.into()), Ours::Topic(name.into())),
            Self::Group(id) => (Owned::Group(without_nul(id)?.into()), Ours::Group(id.into())),
            Self::Broker(id) => (Owned::Broker(id), Ours::Broker(id)),
        })
    }
}

/// Where a setting's value comes from.
#[derive(Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// None of the others, such as a group's own setting.
    Unknown,
    /// It was set on the topic.
    DynamicTopic,
    /// It was set on the running broker.
    DynamicBroker,
    /// It was set for all brokers.
    DynamicDefaultBroker,
    /// The broker's properties file.
    StaticBroker,
    /// Kafka's default.
    Default,
}

/// One setting.
#[derive(Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    /// Its name.
    pub name: String,
    /// Its value, unless it has none or is sensitive.
    pub value: Option<String>,
    /// Where that comes from.
    pub source: ConfigSource,
    /// Whether changing it takes a restart.
    pub is_read_only: bool,
    /// Whether it has Kafka's default.
    pub is_default: bool,
    /// Whether the broker withholds the value.
    pub is_sensitive: bool,
}

/// All settings of one resource.
#[derive(Debug)]
pub struct ConfigResource {
    /// The resource.
    pub specifier: OwnedResourceSpecifier,
    /// Its settings, in order of name.
    pub entries: Vec<ConfigEntry>,
}

impl ConfigResource {
    pub(super) fn new(
        specifier: OwnedResourceSpecifier,
        entries: BTreeMap<String, kafka_txn::ConfigEntry>,
    ) -> Self {
        let entry = |(name, it): (String, kafka_txn::ConfigEntry)| ConfigEntry {
            name,
            value: it.value().map(str::to_owned),
            source: match it.source() {
                Source::Topic => ConfigSource::DynamicTopic,
                Source::Broker => ConfigSource::DynamicBroker,
                Source::AllBrokers => ConfigSource::DynamicDefaultBroker,
                Source::BrokerFile => ConfigSource::StaticBroker,
                Source::Default => ConfigSource::Default,
                _ => ConfigSource::Unknown,
            },
            is_read_only: it.is_read_only(),
            is_default: it.source() == Source::Default,
            is_sensitive: it.is_sensitive(),
        };
        Self { specifier, entries: entries.into_iter().map(entry).collect() }
    }

    /// The settings by name.
    pub fn entry_map(&self) -> HashMap<&str, &ConfigEntry> {
        self.entries.iter().map(|entry| (&*entry.name, entry)).collect()
    }

    /// The setting with this name.
    pub fn get(&self, name: &str) -> Option<&ConfigEntry> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}

/// The settings that a resource is to have. All its others go back to their defaults.
pub struct AlterConfig<'a> {
    /// The resource.
    pub specifier: ResourceSpecifier<'a>,
    /// The values by name.
    pub entries: HashMap<&'a str, &'a str>,
}

crate::opaque_debug!(AlterConfig<'a>);

impl<'a> AlterConfig<'a> {
    /// No settings yet.
    pub fn new(specifier: ResourceSpecifier<'_>) -> AlterConfig<'_> {
        AlterConfig { specifier, entries: HashMap::new() }
    }

    /// Adds a setting.
    pub fn set(mut self, key: &'a str, value: &'a str) -> AlterConfig<'a> {
        self.entries.insert(key, value);
        self
    }

    pub(super) fn owned_entries(&self) -> KafkaResult<BTreeMap<String, String>> {
        self.entries
            .iter()
            .map(|(name, value)| Ok((without_nul(name)?.into(), without_nul(value)?.into())))
            .collect()
    }
}

/// Kafka's request for this is deprecated, so it is put together from the one that changes single settings.
pub(super) async fn replace(
    cluster: &Client,
    resource: &kafka_txn::ConfigResource,
    wanted: &BTreeMap<String, String>,
    dry_run: bool,
) -> Result<(), Error> {
    let own = match resource {
        kafka_txn::ConfigResource::Topic(_) => Source::Topic,
        kafka_txn::ConfigResource::Group(_) => Source::Group,
        _ => Source::Broker,
    };
    let present = cluster.describe_config(resource).await?;
    let dropped = present.iter().filter(|(name, it)| it.source() == own && !wanted.contains_key(*name));
    let changes =
        dropped.fold(ConfigChanges::new().dry_run(dry_run), |changes, (name, _)| changes.reset(name));
    cluster
        .alter_config(
            resource,
            wanted.iter().fold(changes, |changes, (name, value)| changes.set(name, value)),
        )
        .await
}
