//! A client's properties, under librdkafka's names and with its defaults.

mod native;
mod property;
mod security;
mod table;
mod translate;

use std::collections::BTreeMap;
use std::fmt;

pub use native::NativeClientConfig;

use crate::client::ClientContext;
use crate::error::KafkaResult;
use crate::logging;

/// How grave a log line is, with the numbers of syslog.
#[derive(Clone, Copy, Debug)]
pub enum RDKafkaLogLevel {
    /// The client is finished.
    Emerg = 0,
    /// Somebody must act at once.
    Alert = 1,
    /// Grave trouble.
    Critical = 2,
    /// A failure.
    Error = 3,
    /// Probably a mistake.
    Warning = 4,
    /// Normal, but worth knowing.
    Notice = 5,
    /// Normal.
    Info = 6,
    /// Only with the property `debug`.
    Debug = 7,
}

/// Properties as text. They are checked when a client is made.
#[derive(Clone)]
pub struct ClientConfig {
    conf_map: BTreeMap<String, String>,
    /// The least grave lines that reach [`ClientContext::log`]. It starts as what the program's logger takes.
    pub log_level: RDKafkaLogLevel,
}

impl ClientConfig {
    /// No properties.
    pub fn new() -> ClientConfig {
        Self { conf_map: BTreeMap::new(), log_level: logging::enabled_level() }
    }

    /// What was set, with a placeholder for each secret.
    pub fn config_map(&self) -> BTreeMap<&str, &str> {
        self.conf_map.iter().map(|(name, value)| (&**name, property::shown(name, value))).collect()
    }

    /// What was set under this very name. For defaults, see [`NativeClientConfig::get`].
    pub fn get(&self, key: &str) -> Option<&str> {
        self.conf_map.get(key).map(String::as_str)
    }

    /// Sets a property, or replaces its value.
    pub fn set<K, V>(&mut self, key: K, value: V) -> &mut ClientConfig
    where
        K: Into<String>,
        V: Into<String>,
    {
        self.conf_map.insert(key.into(), value.into());
        self
    }

    /// Takes back what was set under this name.
    pub fn remove<'a>(&'a mut self, key: &str) -> &'a mut ClientConfig {
        self.conf_map.remove(key);
        self
    }

    /// Sets [`log_level`](Self::log_level).
    pub fn set_log_level(&mut self, log_level: RDKafkaLogLevel) -> &mut ClientConfig {
        self.log_level = log_level;
        self
    }

    /// Checks each property by itself, and fills in the defaults.
    pub fn create_native_config(&self) -> KafkaResult<NativeClientConfig> {
        let mut native = NativeClientConfig::new();
        self.conf_map.iter().try_for_each(|(name, value)| native.set(name, value)).map(|()| native)
    }

    /// Makes a producer, a consumer or an admin client.
    pub fn create<T: FromClientConfig>(&self) -> KafkaResult<T> {
        T::from_config(self)
    }

    /// Makes a client that calls `context`.
    pub fn create_with_context<C, T>(&self, context: C) -> KafkaResult<T>
    where
        C: ClientContext,
        T: FromClientConfigAndContext<C>,
    {
        T::from_config_and_context(self, context)
    }
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("ClientConfig");
        shown.field("log_level", &self.log_level).field("conf_map", &self.config_map()).finish()
    }
}

impl FromIterator<(String, String)> for ClientConfig {
    fn from_iter<I>(iter: I) -> ClientConfig
    where
        I: IntoIterator<Item = (String, String)>,
    {
        Self { conf_map: iter.into_iter().collect(), ..Self::new() }
    }
}

impl Extend<(String, String)> for ClientConfig {
    fn extend<I>(&mut self, iter: I)
    where
        I: IntoIterator<Item = (String, String)>,
    {
        self.conf_map.extend(iter);
    }
}

/// What [`ClientConfig::create`] can make.
pub trait FromClientConfig: Sized {
    /// Makes one with the default context.
    fn from_config(_: &ClientConfig) -> KafkaResult<Self>;
}

/// What [`ClientConfig::create_with_context`] can make.
pub trait FromClientConfigAndContext<C: ClientContext>: Sized {
    /// Makes one that calls the context.
    fn from_config_and_context(_: &ClientConfig, _: C) -> KafkaResult<Self>;
}
