//! What a member has under either protocol.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::catalog::Catalog;
use super::holdings::Holdings;
use crate::config::GroupSettings;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify::{self, Standing};
use crate::protocol::routing::{Router, Target};
use crate::protocol::{Retry, Tick};
use crate::types::Member;
use crate::wire::CoordinatorKey;

/// Fewer may be mere mishaps before and after a long rebalance.
const LASTING_FAILURES: u32 = 3;

/// Why a membership ends.
#[derive(Debug)]
pub(super) enum Exit {
    /// The partitions are gone, and the consumer joins again as a new member.
    Lost(Error),
    Fatal(Error),
}

#[derive(Debug)]
pub(super) struct Seat {
    pub(super) settings: GroupSettings,
    pub(super) member: Member,
    pub(super) holdings: Holdings,
    pub(super) catalog: Catalog,
    /// Paces the requests about membership.
    pub(super) retry: Retry,
    /// When the coordinator last counted this consumer as a member, at the latest.
    pub(super) confirmed_at: Option<Instant>,
    /// How long after that the partitions must be taken for lost.
    pub(super) session: Duration,
    /// `None` if a heartbeat is wanted now.
    pub(super) next_beat: Option<Instant>,
    /// A trouble that the application has not heard of, and that ends nothing.
    pub(super) notice: Option<Error>,
}

impl Seat {
    pub(super) fn key(&self) -> CoordinatorKey {
        CoordinatorKey::Group(self.settings.group.clone())
    }

    pub(super) fn coordinator(&self) -> Target {
        Target::Coordinator(self.key())
    }

    pub(super) fn is_beat_due(&self, tick: &mut Tick) -> bool {
        self.next_beat.is_none_or(|time| tick.reached(time)) && self.retry.is_due(tick)
    }

    pub(super) fn confirmed(&mut self, as_of: Instant) {
        self.confirmed_at = self.confirmed_at.max(Some(as_of));
    }

    pub(super) fn refusal(&self, code: ErrorCode, doing: impl Display) -> Error {
        Error::refused(code, format_args!("{doing} group `{}`", self.settings.group))
    }

    pub(super) fn notify(&mut self, trouble: Option<Error>) {
        self.notice = trouble.or(self.notice.take());
    }

    pub(super) fn back_off(&mut self, now: Instant, error: Error, router: &mut Router) {
        tracing::debug!(%error, "a request about membership did not succeed");
        let overdue = back_off(&mut self.retry, now, error, router);
        self.notify(overdue);
        self.next_beat = None;
    }

    /// Backs off after a failure that may pass. Any other ends the membership.
    pub(super) fn failed(&mut self, now: Instant, error: Error, router: &mut Router) -> Result<(), Exit> {
        self.back_off(now, error.clone(), router);
        match error.code().and_then(classify::standing) {
            Some(Standing::Replaced) => Err(Exit::Fatal(self.replaced(&error))),
            Some(Standing::Behind | Standing::Out) => Err(Exit::Lost(error)),
            None if may_pass(&error) => {
                router.forget_coordinator(&self.key());
                Ok(())
            }
            None => Err(Exit::Fatal(error)),
        }
    }

    pub(super) fn replaced(&self, refusal: &Error) -> Error {
        let instance = self.settings.instance.as_deref().unwrap_or_default();
        refusal.caused(ErrorKind::Fenced, format_args!("a newer member took instance id `{instance}`"))
    }
}

/// Records a failure. Once failures have lasted for the operation timeout, returns the error that says so.
pub(super) fn back_off(retry: &mut Retry, now: Instant, error: Error, router: &mut Router) -> Option<Error> {
    retry.failed(now, error, &mut router.pacing);
    let limit = router.settings.operation_timeout;
    if retry.failures() < LASTING_FAILURES || now < retry.failing_since()? + limit {
        return None;
    }
    let overdue = Error::timed_out(format_args!("the member got nowhere for {limit:?}"), retry.last_error());
    retry.rest(retry.not_before()?);
    Some(overdue)
}

/// Requests to a group are harmless to repeat, so a failure that says nothing counts as transient.
pub(super) fn may_pass(error: &Error) -> bool {
    error.is_retriable() || error.code() == Some(ErrorCode::UNKNOWN_SERVER_ERROR)
}
