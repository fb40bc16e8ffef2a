//! Settings under the names that librdkafka and the Java client give them.

mod file;
#[cfg(feature = "groups")]
mod group;
mod jaas;
mod login;
mod security;
mod table;
#[cfg(test)]
mod tests;
#[cfg(feature = "tls")]
mod tls;
mod unknown;
mod value;

use std::fmt;
use std::path::Path;

use table::{OF_THE_REGISTRY, Row, TABLE};
use unknown::{shown, unknown};
use value::{Kind, Scope, Setting};

use crate::address::safe_to_show;
use crate::client::{Client, ClientBuilder};
use crate::config::{ConsumerConfig, ProducerConfig, Secret};
#[cfg(feature = "groups")]
use crate::config::{GroupConfig, OutOfRange};
use crate::error::Error;
#[cfg(feature = "groups")]
use crate::types::Start;

const MASK_OF_RDKAFKA: &str = "[sanitized for safety]";

/// Settings as text, under librdkafka's or the Java client's names.
///
/// One set serves the client, its producers and its consumers, and each takes what applies to it. A
/// property that would weaken a guarantee is refused rather than ignored, by what it would weaken.
///
/// ```no_run
/// # async fn example() -> Result<(), kafka_txn::Error> {
/// use kafka_txn::{Client, ProducerConfig, Properties};
///
/// let properties = Properties::load(Some("client.properties"), ["linger.ms=20"])?;
/// let builder = Client::builder(properties.get("bootstrap.servers"));
/// let client = properties.apply_to_client(builder).connect().await?;
/// let producer = client.producer(properties.apply_to_producer(ProducerConfig::new())).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Properties(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    row: &'static Row,
    /// The one of its names that was used.
    name: &'static str,
    text: String,
    setting: Setting,
}

impl Properties {
    /// No properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// [Sets](Self::set) each `name=value`, in order.
    pub fn parse(pairs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        Self::load(None::<&Path>, pairs)
    }

    /// Reads the text of a properties file, in Java's format or librdkafka's. An error names the line.
    pub fn from_text(text: &str) -> Result<Self, Error> {
        let mut properties = Self::new();
        file::set_lines(&mut properties, text)?;
        Ok(properties)
    }

    /// Reads a properties file, as [`from_text`](Self::from_text) does its text.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load([path], None::<&str>)
    }

    /// Reads each of `files`, and then sets each `name=value`, as the flags `-F` and `-X` of a program do.
    pub fn load(
        files: impl IntoIterator<Item = impl AsRef<Path>>,
        pairs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let mut properties = Self::new();
        for path in files {
            file::read(path.as_ref())
                .and_then(|text| file::set_lines(&mut properties, &text))
                .map_err(|error| error.context(path.as_ref().display()))?;
        }
        for pair in pairs {
            let pair = pair.as_ref();
            let malformed = || Error::config(format_args!("property `{}`: write name=value", shown(pair)));
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            properties.set(name, value)?;
        }
        Ok(properties)
    }

    /// Sets a property, replacing an earlier value under any of its names. Spaces around the name and the
    /// value do not count.
    ///
    /// The error names the property. It never holds a value that could be a secret.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (name, text) = (name.trim(), value.trim());
        let Some((row, name)) = find(name) else {
            let is_ignored = OF_THE_REGISTRY.iter().any(|start| name.starts_with(start));
            return if is_ignored { Ok(()) } else { Err(unknown(name)) };
        };
        if text == MASK_OF_RDKAFKA {
            let why = "rdkafka's `config_map` puts that in place of a secret, which `get` gives";
            return Err(Error::config(format_args!("property `{name}` cannot be `{text}`: {why}")));
        }
        let setting = row.kind.read(text).map_err(|why| refusal(name, text, &why))?;
        self.0.retain(|entry| entry.row.names != row.names);
        self.0.push(Entry { row, name, text: text.to_owned(), setting });
        Ok(())
    }

    /// The value that was set under any of the property's names. This is how to read `bootstrap.servers`,
    /// `transactional.id` and `group.id`, which are arguments and not settings in this crate.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entry(name).map(|entry| entry.text.as_str())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.row.names.contains(&name))
    }

    /// Checks what [`apply_to_client`](Self::apply_to_client) adds, without a cluster and without opening the
    /// files that the properties name.
    pub fn validate_client(&self) -> Result<(), Error> {
        self.apply_to_client(Client::builder(None::<&str>)).validate()
    }

    /// Refuses what no producer here can honour, such as `acks=1`, without a cluster.
    pub fn validate_producer(&self) -> Result<(), Error> {
        self.check(Scope::Producer)
    }

    fn check(&self, wanted: Scope) -> Result<(), Error> {
        self.0.iter().try_for_each(|entry| match &entry.setting {
            Setting::Refused(scope, why) if *scope == wanted => Err(refusal(entry.name, &entry.text, why)),
            _ => Ok(()),
        })
    }

    /// Adds the properties that concern connections, security and retries. If they contradict each other,
    /// `connect` fails. A login that they leave incomplete can be given to the builder in code.
    pub fn apply_to_client(&self, builder: ClientBuilder) -> ClientBuilder {
        self.0.iter().fold(security::apply(self, builder), |builder, entry| match &entry.setting {
            Setting::Client(apply) => apply(builder),
            _ => builder,
        })
    }

    /// Adds the properties that concern a producer. If they fail [`validate_producer`](Self::validate_producer), so
    /// does making one.
    pub fn apply_to_producer(&self, mut config: ProducerConfig) -> ProducerConfig {
        config.refusal = config.refusal.or(self.validate_producer().err());
        self.0.iter().fold(config, |config, entry| match &entry.setting {
            Setting::Producer(apply) => apply(config),
            _ => config,
        })
    }

    /// Adds the properties that concern a consumer. If it cannot honour one, making it fails.
    pub fn apply_to_consumer(&self, mut config: ConsumerConfig) -> ConsumerConfig {
        config.refusal = config.refusal.or(self.check(Scope::Consumer).err());
        self.0.iter().fold(config, |config, entry| match &entry.setting {
            Setting::Consumer(apply) => apply(config),
            _ => config,
        })
    }

    /// Adds the properties that concern a group's member, which include those of a consumer. With
    /// `enable.auto.commit=true` making one fails, since it commits nothing by itself.
    #[cfg(feature = "groups")]
    pub fn apply_to_group(&self, mut config: GroupConfig) -> GroupConfig {
        config.refusal = config.refusal.or(self.check(Scope::GroupConsumer).err());
        self.apply_to_member(config)
    }

    /// For a member whose commits are seen to, as a pipeline's are.
    #[cfg(feature = "groups")]
    pub(crate) fn apply_to_member(&self, mut config: GroupConfig) -> GroupConfig {
        config.consumer = self.apply_to_consumer(config.consumer);
        config.refusal = config.refusal.or(self.check(Scope::Member).err());
        if self.get("auto.offset.reset").is_some() {
            config.start = match config.consumer.out_of_range {
                OutOfRange::Fail => None,
                OutOfRange::Beginning => Some(Start::Beginning),
                OutOfRange::End => Some(Start::End),
            };
        }
        self.0.iter().fold(config, |config, entry| match &entry.setting {
            Setting::Group(apply) => apply(config),
            _ => config,
        })
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for Entry { row, name, text, .. } in &self.0 {
            match row.kind {
                Kind::Secret => map.entry(name, &Secret(())),
                _ if row.names.contains(&"bootstrap.servers") => map.entry(name, &safe_to_show(text)),
                _ => map.entry(name, text),
            };
        }
        map.finish()
    }
}

/// librdkafka also takes its per-topic properties with `topic.` in front.
fn find(name: &str) -> Option<(&'static Row, &'static str)> {
    let named = |name| TABLE.iter().find_map(|row| Some((row, *row.names.iter().find(|&&it| it == name)?)));
    named(name).or_else(|| named(name.strip_prefix("topic.")?))
}

fn refusal(name: &str, text: &str, why: &str) -> Error {
    Error::config(format_args!("property `{name}` cannot be `{}`: {why}", shown(text)))
}
