//! Where a producer's identity comes from.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify::{self, Action};
use crate::protocol::routing::{Router, Target};
use crate::protocol::{Retry, Tick};
use crate::types::{ProducerIdentity, TopicPartition, TransactionVersion};
use crate::wire::{Failure, InitProducerId};

/// Grants the right to write, and hears what came of it. For a transactional producer this is the
/// transaction machine, and for any other a [`SelfIssued`] identity.
pub(crate) trait Authority {
    /// The identity under which `partition` may be written now, if it may.
    fn admit(&mut self, tick: &mut Tick, partition: &TopicPartition) -> Option<ProducerIdentity>;

    /// Called for each Produce request, which it tells what transaction it belongs to.
    fn authorize_request(&mut self) -> Option<(Arc<str>, TransactionVersion)>;

    fn note(&mut self, incident: Incident<'_>);

    /// What is keeping [`Self::admit`] from admitting.
    fn last_error(&self) -> Option<&Error>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Incident<'a> {
    /// A leader has accepted a write.
    Accepted,
    /// A write has no certain answer, so a copy of it may still reach the broker.
    Unanswered,
    /// Records were given up.
    Failed(&'a Error),
    /// A partition's sequences cannot go on under this identity.
    Gap(ProducerIdentity),
    /// A broker knows a newer epoch than this identity's.
    Outdated(ProducerIdentity),
    /// A leader lacks records that were acknowledged.
    Diverged(&'a Error),
    /// The partition's topic was deleted and created again.
    Recreated(&'a TopicPartition),
    Fatal(&'a Error),
}

/// The identity of a producer without transactions. No coordinator keeps its epoch, so it raises that
/// by itself.
#[derive(Debug, Default)]
pub(crate) struct SelfIssued {
    state: State,
    retry: Retry,
    changed: bool,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Missing,
    Requested,
    Held(ProducerIdentity),
    Fatal(Error),
}

impl SelfIssued {
    pub(crate) fn fatal(&self) -> Option<&Error> {
        if let State::Fatal(error) = &self.state { Some(error) } else { None }
    }

    pub(crate) fn held(&self) -> Option<ProducerIdentity> {
        if let State::Held(identity) = self.state { Some(identity) } else { None }
    }

    /// Whether anything has happened since the last call.
    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    pub(crate) fn drive(&mut self, tick: &mut Tick, router: &mut Router) {
        if matches!(self.state, State::Missing) && self.retry.is_due(tick) {
            let request =
                InitProducerId { transactional_id: None, transaction_timeout: Duration::MAX, current: None };
            router.call(tick.now(), Target::Any, request);
            self.state = State::Requested;
        }
    }

    pub(crate) fn handle_init(
        &mut self,
        now: Instant,
        result: Result<Result<ProducerIdentity, ErrorCode>, Failure>,
        router: &mut Router,
    ) {
        self.changed = true;
        let (error, is_transient) = match result {
            _ if self.fatal().is_some() => return,
            Ok(Ok(identity)) => {
                self.retry.succeeded();
                self.state = State::Held(identity);
                return;
            }
            Ok(Err(code)) => (
                Error::refused(code, "asking for a producer id"),
                classify::init_producer_id(code) < Action::Abort,
            ),
            Err(failure) => (failure.error().clone(), failure.error().is_retriable()),
        };
        self.state = if is_transient { State::Missing } else { State::Fatal(error.clone()) };
        self.retry.failed(now, error, &mut router.pacing);
    }
}

impl Authority for SelfIssued {
    fn admit(&mut self, _: &mut Tick, _: &TopicPartition) -> Option<ProducerIdentity> {
        self.held()
    }

    fn authorize_request(&mut self) -> Option<(Arc<str>, TransactionVersion)> {
        None
    }

    fn note(&mut self, incident: Incident<'_>) {
        self.state = match (incident, &self.state) {
            (_, State::Fatal(_)) => return,
            (Incident::Gap(spent), &State::Held(current)) if spent == current => {
                match current.epoch.checked_add(1) {
                    Some(epoch) => State::Held(ProducerIdentity { epoch, ..current }),
                    None => State::Missing,
                }
            }
            (Incident::Outdated(refused), State::Held(current))
                if refused.producer_id == current.producer_id =>
            {
                State::Missing
            }
            // Going on would leave a hole in the middle of what the caller believes to be in order.
            (Incident::Diverged(error), _) => {
                State::Fatal(error.caused(ErrorKind::LogTruncated, "the producer stopped"))
            }
            // A caller that retries what is retriable would go on for ever.
            (Incident::Fatal(error), _) if error.is_retriable() => {
                State::Fatal(error.caused(ErrorKind::Broker, "the producer stopped"))
            }
            (Incident::Fatal(error), _) => State::Fatal(error.clone()),
            _ => return,
        };
        self.changed = true;
        tracing::info!(cause = ?incident, state = ?self.state, "producer identity changed");
    }

    fn last_error(&self) -> Option<&Error> {
        self.retry.last_error()
    }
}
