use std::fmt;
use std::time::Duration;

use bytes::Bytes;

use crate::{Address, ErrorCode};

/// What happens to one request and its reply. Faults combine with [`and`](Self::and), and the default one
/// changes nothing.
///
/// A connection keeps its order, as TCP does: what follows a held or delayed frame waits behind it, and
/// what follows a dropped frame in the same direction is lost too.
///
/// A fault that cannot be applied, such as a Metadata edit on a Fetch, cuts the connection and is journaled
/// as [`Outcome::Unsupported`](super::Outcome::Unsupported).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Fault {
    pub(super) request_wait: Option<Wait>,
    pub(super) request_loss: Option<Loss>,
    pub(super) duplicate: Option<Wait>,
    pub(super) error: Option<InjectedError>,
    pub(super) edits: Vec<Edit>,
    pub(super) damage: Option<Damage>,
    pub(super) reply_wait: Option<Wait>,
    pub(super) reply_loss: Option<Loss>,
    pub(super) scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wait {
    For(Duration),
    UntilReleased,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Loss {
    Silent,
    Cut,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct InjectedError {
    pub(super) code: i16,
    pub(super) applied: bool,
    pub(super) top_level: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Edit {
    Throttle(Duration),
    Advertise(Address, Address),
    Leader(i32),
    LeaderEpoch(i32),
    NoBrokers,
    ClusterId(String),
    CutRecords(usize),
    CorruptRecords(usize),
    ReplaceRecords(Bytes),
    ReverseAborted,
}

#[derive(Clone, Debug)]
pub(super) enum Damage {
    Raw(Bytes),
    Body(Bytes),
    CutAfter(usize),
}

/// Topics, or partitions of them. Empty means everything.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope(pub(super) Vec<(String, Option<i32>)>);

impl Scope {
    pub(super) fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// A `partition` of `None` asks about any part of the topic.
    pub(super) fn covers(&self, topic: &str, partition: Option<i32>) -> bool {
        let overlaps = |chosen: Option<i32>| chosen.zip(partition).is_none_or(|(a, b)| a == b);
        self.is_everything() || self.0.iter().any(|(name, chosen)| name == topic && overlaps(*chosen))
    }

    pub(super) fn covers_all_of(&self, topic: &str) -> bool {
        self.is_everything() || self.0.iter().any(|(name, chosen)| name == topic && chosen.is_none())
    }
}

/// Losing and delaying.
impl Fault {
    /// The broker never sees the request, and the connection stays open.
    pub fn drop_request() -> Self {
        Self { request_loss: Some(Loss::Silent), ..Self::default() }
    }

    /// The broker never sees the request, and the connection is cut once earlier ones are answered.
    pub fn drop_request_and_cut() -> Self {
        Self { request_loss: Some(Loss::Cut), ..Self::default() }
    }

    /// The broker applies the request and any behind it, but no more replies arrive on the connection.
    pub fn drop_reply() -> Self {
        Self { reply_loss: Some(Loss::Silent), ..Self::default() }
    }

    /// The broker applies the request, and the connection is cut in place of the reply.
    pub fn drop_reply_and_cut() -> Self {
        Self { reply_loss: Some(Loss::Cut), ..Self::default() }
    }

    /// Keeps the request until [`Rule::release`](super::Rule::release), even if the client has gone by then.
    pub fn hold_request() -> Self {
        Self { request_wait: Some(Wait::UntilReleased), ..Self::default() }
    }

    /// Delivers the request after `delay`, even if the client has gone by then.
    pub fn delay_request(delay: Duration) -> Self {
        Self { request_wait: Some(Wait::For(delay)), ..Self::default() }
    }

    /// Keeps the reply until [`Rule::release`](super::Rule::release).
    pub fn hold_reply() -> Self {
        Self { reply_wait: Some(Wait::UntilReleased), ..Self::default() }
    }

    /// Delivers the reply after `delay`.
    pub fn delay_reply(delay: Duration) -> Self {
        Self { reply_wait: Some(Wait::For(delay)), ..Self::default() }
    }

    /// Passes the request on, and again at [`Rule::release`](super::Rule::release). The copy travels on a
    /// connection of its own, which does not log in. It is the copy that the rule reports as settled.
    pub fn duplicate() -> Self {
        Self { duplicate: Some(Wait::UntilReleased), ..Self::default() }
    }

    /// Like [`duplicate`](Self::duplicate), with the copy sent after `delay`.
    pub fn duplicate_after(delay: Duration) -> Self {
        Self { duplicate: Some(Wait::For(delay)), ..Self::default() }
    }
}

/// Error codes and throttling. These work on the APIs that produce, fetch, look up metadata and offsets,
/// run transactions and groups, commit offsets, and create and delete topics.
impl Fault {
    /// Answers with `code`, and the broker applies nothing. The code goes on each partition, topic or key if
    /// the API has one for each. If the fault is narrowed to some partitions, the others are applied.
    ///
    /// A request that only reads is still passed on, which keeps fetch sessions in step.
    pub fn error(code: impl Into<ErrorCode>) -> Self {
        Self::with_error(InjectedError { code: code.into().number(), applied: false, top_level: false })
    }

    /// The broker applies the request, yet the answer is `code`.
    pub fn error_after_applying(code: impl Into<ErrorCode>) -> Self {
        Self::with_error(InjectedError { code: code.into().number(), applied: true, top_level: false })
    }

    /// Answers with `code` for the request as a whole, where an API has both kinds of code: Fetch from
    /// version 7, Metadata from version 13, and OffsetFetch (for the group).
    pub fn top_level_error(code: impl Into<ErrorCode>) -> Self {
        Self::with_error(InjectedError { code: code.into().number(), applied: false, top_level: true })
    }

    /// Sets the reply's throttle time. The reply itself is not delayed.
    pub fn throttle(time: Duration) -> Self {
        Self::with_edit(Edit::Throttle(time))
    }

    fn with_error(error: InjectedError) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    fn with_edit(edit: Edit) -> Self {
        Self { edits: vec![edit], ..Self::default() }
    }
}

/// Edits to Metadata replies.
impl Fault {
    /// Shows the broker whose own address is `broker` at `instead`, in any reply that carries addresses.
    /// A proxy passes `instead` on unchanged.
    pub fn advertise(broker: &Address, instead: &Address) -> Self {
        Self::with_edit(Edit::Advertise(broker.clone(), instead.clone()))
    }

    /// Shows partitions without a leader, with LEADER_NOT_AVAILABLE.
    pub fn no_leader() -> Self {
        Self::leader(-1)
    }

    /// Shows the broker with this id as the leader.
    pub fn leader(node_id: i32) -> Self {
        Self::with_edit(Edit::Leader(node_id))
    }

    /// Shows this leader epoch, for example a stale one.
    pub fn leader_epoch(epoch: i32) -> Self {
        Self::with_edit(Edit::LeaderEpoch(epoch))
    }

    /// Empties the list of brokers.
    pub fn no_brokers() -> Self {
        Self::with_edit(Edit::NoBrokers)
    }

    /// Shows this cluster id.
    pub fn cluster_id(id: &str) -> Self {
        Self::with_edit(Edit::ClusterId(id.to_owned()))
    }
}

/// Edits to each partition of a Fetch reply. A rule counts requests, so one that is used up on a reply
/// without records has changed nothing.
impl Fault {
    /// Takes `bytes` off the end of the records, as a broker does at its size limit.
    pub fn cut_records(bytes: usize) -> Self {
        Self::with_edit(Edit::CutRecords(bytes))
    }

    /// Inverts the byte of the records at `position`, or the last one if there are fewer.
    pub fn corrupt_records(position: usize) -> Self {
        Self::with_edit(Edit::CorruptRecords(position))
    }

    /// Puts these bytes in place of the record batches.
    pub fn replace_records(batches: impl Into<Bytes>) -> Self {
        Self::with_edit(Edit::ReplaceRecords(batches.into()))
    }

    /// Reverses the list of aborted transactions, whose order brokers do not promise.
    pub fn reverse_aborted() -> Self {
        Self::with_edit(Edit::ReverseAborted)
    }
}

/// Broken replies. The broker applies the request in each case.
impl Fault {
    /// Writes exactly these bytes in place of the reply, its length included.
    pub fn replace_reply(bytes: impl Into<Bytes>) -> Self {
        Self { damage: Some(Damage::Raw(bytes.into())), ..Self::default() }
    }

    /// Writes these bytes after a correct length and header.
    pub fn replace_reply_body(bytes: impl Into<Bytes>) -> Self {
        Self { damage: Some(Damage::Body(bytes.into())), ..Self::default() }
    }

    /// Writes the first `bytes` of the reply, but never all of it, and cuts the connection.
    pub fn cut_reply_after(bytes: usize) -> Self {
        Self { damage: Some(Damage::CutAfter(bytes)), ..Self::default() }
    }
}

/// Combining and narrowing.
impl Fault {
    /// Both faults at once. Where they contradict each other, `other` wins.
    pub fn and(mut self, other: Self) -> Self {
        self.edits.extend(other.edits);
        self.scope.0.extend(other.scope.0);
        Self {
            request_wait: other.request_wait.or(self.request_wait),
            request_loss: other.request_loss.or(self.request_loss),
            duplicate: other.duplicate.or(self.duplicate),
            error: other.error.or(self.error),
            damage: other.damage.or(self.damage),
            reply_wait: other.reply_wait.or(self.reply_wait),
            reply_loss: other.reply_loss.or(self.reply_loss),
            ..self
        }
    }

    /// Narrows error codes and edits to this partition; call it again to add another. A fault that is not
    /// narrowed covers the topics and partitions that its rule selects.
    pub fn only_partition(mut self, topic: &str, partition: i32) -> Self {
        self.scope.0.push((topic.to_owned(), Some(partition)));
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wait = |what, wait| match wait {
            Wait::For(delay) => format!("delay {what} {delay:?}"),
            Wait::UntilReleased => format!("hold {what}"),
        };
        let loss = |what, loss| format!("drop {what}{}", if loss == Loss::Cut { " and cut" } else { "" });
        let mut parts = Vec::new();
        parts.extend(self.request_wait.map(|it| wait("request", it)));
        parts.extend(self.request_loss.map(|it| loss("request", it)));
        parts.extend(self.duplicate.map(|it| wait("duplicate", it)));
        parts.extend(self.error.map(|error| match error {
            InjectedError { code, top_level: true, .. } => format!("top-level error {code}"),
            InjectedError { code, applied: true, .. } => format!("error {code} after applying"),
            InjectedError { code, .. } => format!("error {code}"),
        }));
        parts.extend(self.edits.iter().map(|edit| match edit {
            Edit::Throttle(time) => format!("throttle {time:?}"),
            Edit::Advertise(broker, instead) => format!("advertise {broker} as {instead}"),
            Edit::Leader(id) => format!("leader {id}"),
            Edit::LeaderEpoch(epoch) => format!("leader epoch {epoch}"),
            Edit::NoBrokers => "no brokers".to_owned(),
            Edit::ClusterId(id) => format!("cluster id {id:?}"),
            Edit::CutRecords(bytes) => format!("cut {bytes} bytes off records"),
            Edit::CorruptRecords(position) => format!("corrupt records at {position}"),
            Edit::ReplaceRecords(_) => "replace records".to_owned(),
            Edit::ReverseAborted => "reverse aborted list".to_owned(),
        }));
        parts.extend(self.damage.as_ref().map(|damage| match damage {
            Damage::Raw(_) => "replace reply".to_owned(),
            Damage::Body(_) => "replace reply body".to_owned(),
            Damage::CutAfter(bytes) => format!("cut reply after {bytes} bytes"),
        }));
        parts.extend(self.reply_wait.map(|it| wait("reply", it)));
        parts.extend(self.reply_loss.map(|it| loss("reply", it)));
        parts.extend(self.scope.0.iter().map(|(topic, partition)| match partition {
            Some(partition) => format!("on {}/{partition}", topic.escape_debug()),
            None => format!("on {}", topic.escape_debug()),
        }));
        f.write_str(&parts.join(", "))
    }
}
