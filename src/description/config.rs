use std::fmt;

/// Something in a cluster that has settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigResource {
    /// The topic with this name.
    Topic(String),
    /// The broker with this id.
    Broker(i32),
    /// What every broker uses unless it has a value of its own. Only the values that were set are described.
    AllBrokers,
    /// The group with this id. Groups have settings since Kafka 4.
    Group(String),
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic `{name}`"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::AllBrokers => f.write_str("all brokers"),
            Self::Group(id) => write!(f, "group `{id}`"),
        }
    }
}

/// The value that one setting has in effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    pub(crate) value: Option<String>,
    pub(crate) source: ConfigSource,
    pub(crate) sensitive: bool,
    pub(crate) read_only: bool,
}

impl ConfigEntry {
    /// The value, unless there is none or it [is sensitive](Self::is_sensitive).
    pub fn value(&self) -> Option<&str> {
        self.value.as_deref()
    }

    /// Where the value comes from.
    pub fn source(&self) -> ConfigSource {
        self.source
    }

    /// Whether the broker withholds the value, as it does with passwords.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    /// Whether changing it takes a restart of the broker.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }
}

/// Where a setting's value comes from. Each of the first five overrides those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigSource {
    /// It was set on the topic.
    Topic,
    /// It was set on the running broker.
    Broker,
    /// It was set for [all brokers](ConfigResource::AllBrokers).
    AllBrokers,
    /// The broker's properties file.
    BrokerFile,
    /// Kafka's default.
    Default,
    /// It was set on the group, which overrides all else.
    Group,
    /// A source that this client does not know.
    Unknown,
}

/// Changes to some settings, which take effect together or not at all. All other settings keep their values.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConfigChanges {
    pub(crate) list: Vec<Change>,
    pub(crate) dry_run: bool,
}

#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) name: String,
    pub(crate) edit: Edit,
    pub(crate) value: Option<String>,
}

/// With the numbers of the protocol.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Edit {
    Set = 0,
    Reset = 1,
    Append = 2,
    Remove = 3,
}

impl ConfigChanges {
    /// No changes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a setting this value.
    pub fn set(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(name.into(), Edit::Set, Some(value.into()))
    }

    /// Takes back a value that was set, so that the next [source](ConfigSource) applies.
    pub fn reset(self, name: impl Into<String>) -> Self {
        self.with(name.into(), Edit::Reset, None)
    }

    /// Adds an item to a setting that is a list, such as `cleanup.policy`, unless it is there.
    pub fn append(self, name: impl Into<String>, item: impl Into<String>) -> Self {
        self.with(name.into(), Edit::Append, Some(item.into()))
    }

    /// Takes an item out of a setting that is a list.
    pub fn remove(self, name: impl Into<String>, item: impl Into<String>) -> Self {
        self.with(name.into(), Edit::Remove, Some(item.into()))
    }

    /// Whether the broker only checks that the changes could be made. Default: no.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    fn with(mut self, name: String, edit: Edit, value: Option<String>) -> Self {
        self.list.push(Change { name, edit, value });
        self
    }
}

/// Leaves the value out, since it may be a password.
impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.edit, self.name)
    }
}
