use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;

use super::{ConsumerConfig, TIMEOUT, check, check_at_most};
use crate::error::Error;
use crate::lean::Inserted;
use crate::types::{Start, validate_id, validate_topic};

/// The topics that a member wants partitions of. A name or a list of names converts to this.
#[derive(Clone, Debug)]
pub struct Topics(pub(crate) Selection);

#[derive(Clone, Debug)]
pub(crate) enum Selection {
    Named(BTreeSet<Arc<str>>),
    Matching(Regex),
}

impl Topics {
    /// These topics.
    pub fn named(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(Selection::Named(names.into_iter().map(|name| name.as_ref().into()).inserted()))
    }

    /// Every topic whose whole name matches a regular expression, except Kafka's own. New topics are noticed
    /// within the [metadata age limit](crate::ClientBuilder::metadata_max_age).
    pub fn matching(pattern: &str) -> Result<Self, Error> {
        // It is first tried alone, since the brackets could complete a bad one.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        whole
            .map(|regex| Self(Selection::Matching(regex)))
            .map_err(|error| Error::config(format_args!("invalid topic pattern `{pattern:.300}`: {error}")))
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        match &self.0 {
            Selection::Named(names) if names.is_empty() => Err(Error::config("no topic was named")),
            Selection::Named(names) => names.iter().try_for_each(|name| validate_topic(name)),
            Selection::Matching(_) => Ok(()),
        }
    }
}

impl From<&str> for Topics {
    fn from(name: &str) -> Self {
        Self::named([name])
    }
}

impl From<&String> for Topics {
    fn from(name: &String) -> Self {
        Self::named([name])
    }
}

impl From<String> for Topics {
    fn from(name: String) -> Self {
        Self::named([name])
    }
}

impl<S: AsRef<str>> From<&[S]> for Topics {
    fn from(names: &[S]) -> Self {
        Self::named(names)
    }
}

impl<S: AsRef<str>> From<&Vec<S>> for Topics {
    fn from(names: &Vec<S>) -> Self {
        Self::named(names)
    }
}

impl<S: AsRef<str>> From<Vec<S>> for Topics {
    fn from(names: Vec<S>) -> Self {
        Self::named(names)
    }
}

impl<S: AsRef<str>, const N: usize> From<[S; N]> for Topics {
    fn from(names: [S; N]) -> Self {
        Self::named(names)
    }
}

/// How the members of a group agree on who reads what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// All members join again at each change, and one of them [assigns](Assignor). Every broker has it.
    #[default]
    Classic,
    /// KIP-848: the broker assigns, and only the members whose partitions move take part. It needs Kafka 4.
    Consumer,
}

/// How the leader of a classic group shares the partitions out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// Each topic is cut into runs, so partitions of equal number in topics of equal size meet in one member.
    Range,
    /// All partitions are dealt out in turn.
    RoundRobin,
    /// As few partitions move as balance allows. A member that offers only this keeps reading the others
    /// during a rebalance.
    CooperativeSticky,
}

impl Assignor {
    /// The name by which other clients know it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
        }
    }
}

/// Settings of a [`GroupConsumer`](crate::GroupConsumer).
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupConfig {
    pub(crate) consumer: ConsumerConfig,
    pub(crate) start: Option<Start>,
    pub(crate) reads: bool,
    pub(crate) instance_id: Option<Arc<str>>,
    protocol: GroupProtocol,
    assignors: Vec<Assignor>,
    broker_assignor: Option<Arc<str>>,
    session_timeout: Option<Duration>,
    default_session_timeout: Duration,
    heartbeat_interval: Option<Duration>,
    pub(crate) max_poll_interval: Duration,
    monotonic_commits: bool,
    /// Set by a property that no member here can honour.
    pub(crate) refusal: Option<Error>,
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self {
            consumer: ConsumerConfig::default(),
            start: Some(Start::Beginning),
            reads: true,
            instance_id: None,
            protocol: GroupProtocol::default(),
            assignors: vec![Assignor::Range, Assignor::RoundRobin, Assignor::CooperativeSticky],
            broker_assignor: None,
            session_timeout: None,
            default_session_timeout: Duration::from_secs(45),
            heartbeat_interval: None,
            max_poll_interval: Duration::from_secs(300),
            monotonic_commits: false,
            refusal: None,
        }
    }
}

impl GroupConfig {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the assigned partitions are fetched.
    pub fn consumer(self, consumer: ConsumerConfig) -> Self {
        Self { consumer, ..self }
    }

    /// Where a partition starts if the group has no offset for it. With `None`, `recv` fails until the
    /// partition is sought. Default: the beginning.
    pub fn start(self, start: impl Into<Option<Start>>) -> Self {
        Self { start: start.into(), ..self }
    }

    /// Whether the member reads the partitions that it gets. If not, `recv` only tells of changes, for a program
    /// that reads with a [`Consumer`](crate::Consumer) of its own and commits
    /// [offsets of its choice](crate::GroupConsumer::offsets_at). Default: yes.
    pub fn reads(self, reads: bool) -> Self {
        Self { reads, ..self }
    }

    /// Makes the member static. Its partitions wait for it until its session ends, so a quick restart causes
    /// no rebalance. A newer member with the same id fences it.
    pub fn instance_id(self, id: &str) -> Self {
        Self { instance_id: Some(id.into()), ..self }
    }

    /// Default: classic.
    pub fn protocol(self, protocol: GroupProtocol) -> Self {
        Self { protocol, ..self }
    }

    /// What a classic member offers, in order of preference. The group takes one that all members offer.
    /// Default: all three, range first, which suits the defaults of the Java client and of librdkafka.
    pub fn assignors(self, assignors: impl IntoIterator<Item = Assignor>) -> Self {
        Self { assignors: assignors.into_iter().collect(), ..self }
    }

    /// The broker's assignor that a KIP-848 member asks for, such as `uniform` or `range`. Default: the
    /// broker's first.
    pub fn broker_assignor(self, name: &str) -> Self {
        Self { broker_assignor: Some(name.into()), ..self }
    }

    /// How long a silent member keeps its partitions. Under KIP-848 the broker has its own limit, and this
    /// is only how long a member that cannot reach it goes on. Default: 45 s.
    pub fn session_timeout(self, timeout: Duration) -> Self {
        Self { session_timeout: Some(timeout), ..self }
    }

    /// How often a classic member reports, and so how soon it hears of a rebalance. Default: 1 s, or a third
    /// of the session timeout if that is less.
    pub fn heartbeat_interval(self, interval: Duration) -> Self {
        Self { heartbeat_interval: Some(interval), ..self }
    }

    /// How long the application may go without calling `recv`, or keep a
    /// [`Revocation`](crate::Revocation), before the member gives up its partitions. Default: 5 minutes.
    pub fn max_poll_interval(self, max_poll_interval: Duration) -> Self {
        Self { max_poll_interval, ..self }
    }

    /// Whether a committed offset must never move back. A copy of a commit that went unanswered could arrive
    /// after a later one, so the member then gives up its partitions and joins under a new id. Default: no.
    pub fn monotonic_commits(self, monotonic_commits: bool) -> Self {
        Self { monotonic_commits, ..self }
    }

    /// Checks the settings as [`Client::group_consumer`](crate::Client::group_consumer) will, without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        self.resolve("group").map(drop)
    }

    /// Under KIP-848 the broker ends the session, so a shorter one would free no partition sooner.
    #[cfg(feature = "pipeline")]
    pub(crate) fn shorten_default_session(&mut self, timeout: Duration) {
        if self.protocol == GroupProtocol::Classic {
            self.default_session_timeout = timeout;
        }
    }

    pub(crate) fn resolve(&self, group: &str) -> Result<GroupSettings, Error> {
        validate_id("group id", group)?;
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.consumer.validate()?;
        self.start.map(Start::checked).transpose()?;
        self.instance_id.as_deref().map_or(Ok(()), |id| validate_id("instance id", id))?;
        self.broker_assignor.as_deref().map_or(Ok(()), |name| validate_id("broker assignor", name))?;
        if self.assignors.is_empty() {
            return Err(Error::config("a member must offer at least one assignor"));
        }
        let three_heartbeats =
            self.heartbeat_interval.unwrap_or_default().saturating_mul(3).min(*TIMEOUT.end());
        let session = self.session_timeout.unwrap_or(three_heartbeats.max(self.default_session_timeout));
        let heartbeat = self.heartbeat_interval.unwrap_or((session / 3).min(Duration::from_secs(1)));
        check("the session timeout", session, TIMEOUT)?;
        check("the heartbeat interval", heartbeat, TIMEOUT)?;
        check("the poll interval limit", self.max_poll_interval, TIMEOUT)?;
        check_at_most(
            ("the heartbeat interval `heartbeat.interval.ms`", heartbeat),
            ("half the session timeout `session.timeout.ms`", session / 2),
        )?;
        Ok(GroupSettings {
            group: group.into(),
            instance: self.instance_id.clone(),
            protocol: self.protocol,
            assignors: self.assignors.clone(),
            broker_assignor: self.broker_assignor.clone(),
            session_timeout: session,
            heartbeat_interval: heartbeat,
            max_poll_interval: self.max_poll_interval,
            monotonic_commits: self.monotonic_commits,
        })
    }
}

/// A valid [`GroupConfig`], with its defaults filled in.
#[derive(Clone, Debug)]
pub(crate) struct GroupSettings {
    pub(crate) group: Arc<str>,
    pub(crate) instance: Option<Arc<str>>,
    pub(crate) protocol: GroupProtocol,
    pub(crate) assignors: Vec<Assignor>,
    pub(crate) broker_assignor: Option<Arc<str>>,
    pub(crate) session_timeout: Duration,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) max_poll_interval: Duration,
    pub(crate) monotonic_commits: bool,
}
