//! Being a member of a consumer group.
//!
//! This file has what both protocols share: when a membership begins and ends. [`classic`] and
//! [`incremental`] speak them, [`holdings`] tracks the partitions, and [`offsets`] reads and commits positions.

mod assignors;
mod catalog;
mod classic;
mod farewell;
mod holdings;
mod incremental;
mod offsets;
mod seat;

use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog::Catalog;
use classic::Classic;
use farewell::{Farewell, Intent};
pub(crate) use holdings::{Change, Holdings, Leases, not_owned};
use incremental::Incremental;
pub(crate) use offsets::commit_verdict;
use offsets::{Commits, Starts};
use seat::{Exit, Seat};

use super::connection::CallId;
use super::routing::Router;
use super::{Retry, Tick};
use crate::config::{GroupProtocol, GroupSettings, Selection};
use crate::error::{Error, ErrorKind};
use crate::types::{CommittedOffset, Member, TopicPartition};
use crate::wire::Exchange;

/// Closing takes at most this long. A member that could not say so is removed when its session ends.
pub(crate) const CLOSE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug)]
enum Phase {
    /// Not a member.
    Out,
    Classic(Classic),
    Incremental(Incremental),
    Leaving(Farewell),
    /// With an error if the group may not know.
    Ended(Result<(), Error>),
}

#[derive(Debug)]
pub(crate) struct Group {
    phase: Phase,
    seat: Seat,
    starts: Starts,
    commits: Commits,
    /// When the application last called `recv`, or `None` while it waits there.
    polled_at: Option<Instant>,
    /// How the consumer is to end, and by when.
    closing: Option<(Intent, Instant)>,
    fatal: Option<Error>,
}

impl Group {
    pub(crate) fn new(now: Instant, settings: GroupSettings, selection: Selection) -> Self {
        let seat = Seat {
            member: Member { id: "".into(), instance: settings.instance.clone(), generation: -1 },
            holdings: Holdings::default(),
            catalog: Catalog::new(selection),
            retry: Retry::default(),
            confirmed_at: None,
            session: settings.session_timeout,
            next_beat: None,
            notice: None,
            settings,
        };
        Self {
            phase: Phase::Out,
            seat,
            starts: Starts::default(),
            commits: Commits::default(),
            polled_at: Some(now),
            closing: None,
            fatal: None,
        }
    }

    pub(crate) fn holdings(&mut self) -> &mut Holdings {
        &mut self.seat.holdings
    }

    pub(crate) fn subscribe(&mut self, selection: Selection) {
        self.seat.catalog.select(selection);
    }

    /// The application has begun to wait in `recv`. Returns whether that gives the driver something to do.
    pub(crate) fn poll_began(&mut self, now: Instant) -> bool {
        // A process that was stopped may get here before its driver has run.
        let overdue = self.check_deadlines(&mut Tick::new(now)).map_err(|exit| self.exit(exit)).is_err();
        self.polled_at = None;
        overdue || matches!(self.phase, Phase::Out | Phase::Leaving(_))
    }

    pub(crate) fn poll_ended(&mut self, now: Instant) {
        self.polled_at = Some(now);
    }

    /// An error for `recv`. One that ended the consumer comes back every time.
    pub(crate) fn take_error(&mut self) -> Option<Error> {
        self.fatal.clone().or_else(|| self.seat.notice.take())
    }

    pub(crate) fn fatal(&self) -> Option<&Error> {
        self.fatal.as_ref()
    }

    pub(crate) fn has_news(&self) -> bool {
        self.seat.holdings.has_news() || self.seat.notice.is_some() || self.fatal.is_some()
    }

    /// Who this consumer is in its current generation, if it is in one.
    pub(crate) fn member(&self) -> Option<&Member> {
        let is_in = matches!(self.phase, Phase::Classic(_) | Phase::Incremental(_));
        Some(&self.seat.member).filter(|member| is_in && member.generation > 0)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.seat.holdings.is_settled()
            && match &self.phase {
                Phase::Classic(classic) => classic.is_stable(),
                Phase::Incremental(incremental) => incremental.has_reached_target(&self.seat),
                Phase::Out | Phase::Leaving(_) | Phase::Ended(_) => false,
            }
    }

    /// The member that may commit for these partitions.
    pub(crate) fn owner(&self, leases: &Leases) -> Result<Member, Error> {
        self.seat.holdings.ensure_owned(leases).map(|()| self.seat.member.clone())
    }

    pub(crate) fn hurry_heartbeat(&mut self) {
        self.seat.next_beat = None;
    }

    pub(crate) fn is_confirmed_since(&self, time: Instant) -> bool {
        self.seat.confirmed_at >= Some(time)
    }

    pub(crate) fn last_error(&self) -> Option<&Error> {
        self.seat.retry.last_error()
    }

    /// The result comes from [`Self::next_commit_result`], under the token that this returns.
    pub(crate) fn commit(
        &mut self,
        now: Instant,
        offsets: Vec<(TopicPartition, CommittedOffset)>,
        leases: Leases,
    ) -> Result<u64, Error> {
        self.fatal.clone().map_or(Ok(()), Err)?;
        self.seat.holdings.ensure_owned(&leases)?;
        self.commits.push(now, offsets, leases)
    }

    pub(crate) fn next_commit_result(&mut self) -> Option<(u64, Result<(), Error>)> {
        self.commits.next_result()
    }

    /// Gives up all partitions, and joins as a new member.
    pub(crate) fn rejoin(&mut self) {
        self.exit(Exit::Lost(Error::new(ErrorKind::Rebalanced, "the application asked to join afresh")));
    }

    /// Sends the queued commits, and then leaves. Unless it is `for_good`, a static member keeps its place.
    pub(crate) fn close(&mut self, now: Instant, for_good: bool) {
        self.closing.get_or_insert((if for_good { Intent::Leave } else { Intent::Close }, now + CLOSE_LIMIT));
    }

    pub(crate) fn ended(&self) -> Option<Result<(), Error>> {
        if let Phase::Ended(result) = &self.phase { Some(result.clone()) } else { None }
    }

    /// Ends the consumer at once.
    pub(crate) fn stop(&mut self, error: &Error) {
        if self.ended().is_none() {
            self.exit(Exit::Fatal(error.clone()));
            self.phase = Phase::Ended(Err(error.clone()));
        }
    }

    pub(crate) fn drive(&mut self, tick: &mut Tick, router: &mut Router) {
        if let Some(error) = router.fatal() {
            self.stop(error);
        }
        if let Err(exit) =
            self.check_deadlines(tick).and_then(|()| self.commits.drive(&self.seat, tick, router))
        {
            self.exit(exit);
        }
        self.seat.holdings.drop_released(|partition| self.commits.concern(partition));
        let intent = self.intent(tick);
        if intent == Intent::Rejoin {
            let problem = self.seat.catalog.drive(tick, router);
            self.seat.notify(problem);
        }
        match &mut self.phase {
            Phase::Out => self.drive_outside(intent, tick, router),
            Phase::Classic(classic) => classic.drive(&mut self.seat, tick, router),
            Phase::Incremental(incremental) => incremental.drive(&mut self.seat, tick, router),
            Phase::Leaving(farewell) => {
                router.abandon_held();
                if farewell.drive(&self.seat, intent, tick, router) {
                    self.phase = Phase::Out;
                    tick.again();
                }
            }
            Phase::Ended(_) => {}
        }
        self.starts.drive(&self.seat, tick, router);
        // This only sets the timer for what has just begun.
        if self.check_deadlines(tick).is_err() {
            tick.again();
        }
    }

    fn intent(&mut self, tick: &mut Tick) -> Intent {
        let Some((intent, deadline)) = self.closing.filter(|_| self.ended().is_none()) else {
            let limit = self.seat.settings.max_poll_interval;
            let rests = self.fatal.is_some() || self.polled_at.is_some_and(|time| tick.reached(time + limit));
            return if rests { Intent::Rest } else { Intent::Rejoin };
        };
        if tick.reached(deadline) {
            let what = format_args!("the group was not left within {CLOSE_LIMIT:?}");
            self.stop(&Error::timed_out(what, self.seat.retry.last_error()));
        } else if self.commits.is_empty() {
            self.exit(Exit::Lost(Error::new(ErrorKind::Closed, "the consumer is closed")));
        }
        intent
    }

    fn drive_outside(&mut self, intent: Intent, tick: &mut Tick, router: &mut Router) {
        let seat = &mut self.seat;
        self.phase = match (intent, seat.settings.protocol) {
            // A static member that only stepped away still has a place to give up.
            (Intent::Leave, _) if !seat.member.id.is_empty() && self.fatal.is_none() => {
                Phase::Leaving(Farewell::default())
            }
            (Intent::Close | Intent::Leave, _) => Phase::Ended(Ok(())),
            (Intent::Rest, _) => return,
            // A pattern that matches nothing yet gives no reason to join.
            (Intent::Rejoin, _) if seat.catalog.subscribed().is_empty() => return,
            (Intent::Rejoin, GroupProtocol::Classic) => {
                (seat.member.id, seat.member.generation) = ("".into(), -1);
                Phase::Classic(Classic::default())
            }
            (Intent::Rejoin, GroupProtocol::Consumer) => {
                (seat.member.id, seat.member.generation) =
                    (incremental::new_member_id(router), incremental::JOINING);
                Phase::Incremental(Incremental::default())
            }
        };
        seat.next_beat = None;
        tick.again();
    }

    fn check_deadlines(&self, tick: &mut Tick) -> Result<(), Exit> {
        if !matches!(self.phase, Phase::Classic(_) | Phase::Incremental(_)) {
            return Ok(());
        }
        let Seat { settings, holdings, confirmed_at, session, .. } = &self.seat;
        let (limit, now) = (settings.max_poll_interval, tick.now());
        let why = if tick.reached(self.polled_at.unwrap_or(now) + limit) {
            format!("`recv` was not called for {limit:?}")
        } else if holdings.draining_since().is_some_and(|since| tick.reached(since + limit)) {
            format!("revoked partitions were not released within {limit:?}")
        } else if !holdings.is_empty() && confirmed_at.is_some_and(|time| tick.reached(time + *session)) {
            format!("the coordinator was not heard from for {session:?}")
        } else {
            return Ok(());
        };
        Err(Exit::Lost(Error::new(ErrorKind::Rebalanced, why)))
    }

    pub(crate) fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        let seat = &mut self.seat;
        let handled = match (exchange, &mut self.phase) {
            // With a pattern that matches nothing yet, no other request would end the member.
            (Exchange::ListTopics(_, Err(failure)), _)
                if failure.error().kind() == ErrorKind::Authentication =>
            {
                Err(Exit::Fatal(failure.into()))
            }
            (Exchange::ListTopics(_, result), _) => {
                let trouble = seat.catalog.handle_reply(now, id, result, router);
                return seat.notify(trouble);
            }
            (Exchange::OffsetFetch(_, result), _) => {
                let trouble = self.starts.handle_reply(seat, now, id, result, router);
                return seat.notify(trouble);
            }
            (Exchange::OffsetCommit(asked, result), _) => {
                self.commits.handle_reply(seat, now, id, (asked, result), router)
            }
            (exchange, Phase::Classic(classic)) => classic.handle_reply(seat, now, id, exchange, router),
            (exchange, Phase::Incremental(incremental)) => {
                incremental.handle_reply(seat, now, id, exchange, router)
            }
            (exchange, Phase::Leaving(farewell)) => {
                let over = farewell.handle_reply(seat, now, id, exchange, router);
                match &over {
                    Ok(false) => {}
                    Err(error) if self.closing.is_some() && self.fatal.is_none() => {
                        self.phase = Phase::Ended(Err(error.clone()));
                    }
                    _ => self.phase = Phase::Out,
                }
                over.map(drop).map_err(Exit::Fatal)
            }
            (_, Phase::Out | Phase::Ended(_)) => Ok(()),
        };
        if let Err(exit) = handled {
            self.exit(exit);
        }
    }

    pub(crate) fn id(&self) -> Arc<str> {
        self.seat.settings.group.clone()
    }

    fn exit(&mut self, exit: Exit) {
        let cause = match exit {
            Exit::Lost(cause) if matches!(cause.kind(), ErrorKind::Rebalanced | ErrorKind::Closed) => cause,
            Exit::Lost(cause) => cause.caused(ErrorKind::Rebalanced, "the member has lost its partitions"),
            Exit::Fatal(cause) => self.fatal.get_or_insert(cause).clone(),
        };
        if matches!(self.phase, Phase::Classic(_) | Phase::Incremental(_)) {
            tracing::debug!(group = %self.seat.settings.group, member = %self.seat.member.id, %cause, "the membership ended");
            self.seat.holdings.lose_all();
            self.commits.fail_all(&cause);
            self.phase = Phase::Leaving(Farewell::default());
        }
    }
}
