//! A connection that comes back: dialled on demand, closed when idle, and redialled with backoff.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::activity::Activity;
use crate::address::Address;
use crate::config::ClientSettings;
use crate::error::{Error, ErrorKind};
use crate::protocol::connection::{CallId, Connection};
use crate::protocol::{Pacing, Retry, Tick};
use crate::wire::{Exchange, Failure, Request};

/// Brokers close a connection after ten idle minutes. Closing first means that no request races that.
const IDLE_LIMIT: Duration = Duration::from_secs(9 * 60);
/// One garbled reply may be an accident. This many in a row is what the peer is like.
const MALFORMED_LIMIT: u32 = 3;
/// After this much silence, and again at this interval, other brokers are asked whether this one is gone.
const SUSPECT_AFTER: Duration = Duration::from_secs(2);
const SHORTEST_REDIAL: Duration = Duration::from_millis(10);
/// After a refused login, calls fail without another attempt for this long, doubling up to four times.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub(super) type Finished = VecDeque<(CallId, Exchange)>;

/// A broker serves each connection's requests one at a time, so those that it may hold get their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Control,
    Produce,
    /// Fetches, joins, and administration that waits for other brokers.
    Held,
}

/// Whether a request could go out on a link right now.
#[derive(Debug)]
pub(crate) enum Reach {
    Ready,
    /// Connecting, or throttled.
    Pending,
    /// Backing off after this failure.
    Failed(Error),
}

#[derive(Debug)]
pub(super) struct Queued {
    pub(super) id: CallId,
    pub(super) request: Request,
    pub(super) send_by: Instant,
}

impl Queued {
    pub(super) fn fail(self, error: &Error) -> (CallId, Exchange) {
        (self.id, self.request.fail(Failure::NotSent(error.clone())))
    }
}

#[derive(Debug)]
pub(crate) struct Link {
    address: Address,
    connection: Option<Connection>,
    /// Why the connection must end. The next round closes it.
    broken: Option<Error>,
    queue: VecDeque<Queued>,
    wanted: bool,
    retry: Retry,
    malformed_in_a_row: u32,
    refusals_in_a_row: u32,
    suspected_at: Option<Instant>,
    /// What a connection that failed had still to tell an observer.
    last_activities: Vec<Activity>,
}

impl Link {
    pub(super) fn new(address: Address) -> Self {
        Self {
            address,
            connection: None,
            broken: None,
            queue: VecDeque::new(),
            wanted: false,
            retry: Retry::default(),
            malformed_in_a_row: 0,
            refusals_in_a_row: 0,
            suspected_at: None,
            last_activities: Vec::new(),
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) fn connection_mut(&mut self) -> Option<&mut Connection> {
        self.connection.as_mut().filter(|_| self.broken.is_none())
    }

    pub(super) fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref().filter(|_| self.broken.is_none())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.connection().is_some_and(Connection::is_open)
    }

    pub(super) fn note(&mut self, activity: Activity) {
        if let Some(activities) = self.activities() {
            activities.push(activity);
        }
    }

    pub(crate) fn take_activities(&mut self) -> impl Iterator<Item = Activity> {
        let earlier = std::mem::take(&mut self.last_activities);
        earlier.into_iter().chain(self.activities().into_iter().flat_map(|activities| activities.drain(..)))
    }

    fn activities(&mut self) -> Option<&mut Vec<Activity>> {
        self.connection.as_mut()?.activities.as_mut()
    }

    /// Ends the connection. Replies that have already arrived are still delivered.
    pub(crate) fn break_off(&mut self, error: Error) {
        if self.connection.is_some() {
            self.broken.get_or_insert(error);
        }
    }

    pub(super) fn enqueue(&mut self, queued: Queued) {
        self.queue.push_back(queued);
    }

    /// Starts connecting if need be.
    pub(super) fn reach(&mut self, tick: &mut Tick) -> Reach {
        if let Some(connection) = self.connection_mut() {
            let is_ready = connection.accepts_requests(tick) && !connection.is_congested();
            return if is_ready { Reach::Ready } else { Reach::Pending };
        }
        if let Some(refusal) = self.refusal(tick.now()) {
            return Reach::Failed(refusal.clone());
        }
        self.wanted = true;
        match self.retry.last_error() {
            Some(error) if !self.retry.is_due(tick) => Reach::Failed(error.clone()),
            _ => Reach::Pending,
        }
    }

    /// The refusal of the latest login, while it stands for the next one too.
    pub(super) fn refusal(&self, now: Instant) -> Option<&Error> {
        let stands = self.retry.not_before().is_some_and(|time| now < time);
        self.retry.last_error().filter(|error| stands && error.kind() == ErrorKind::Authentication)
    }

    /// Whether it is time to ask others about a broker that does not answer.
    pub(super) fn turns_suspect(&mut self, tick: &mut Tick) -> bool {
        let since = self.connection().and_then(Connection::silent_since);
        let turns = since
            .is_some_and(|since| tick.reached(since.max(self.suspected_at.unwrap_or(since)) + SUSPECT_AFTER));
        if turns {
            self.suspected_at = Some(tick.now());
            tick.again();
        }
        turns
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.connection()
            .and_then(Connection::silent_since)
            .is_some_and(|since| self.suspected_at > Some(since))
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.connection.is_none() && self.queue.is_empty() && !self.wanted
    }

    /// Moves the replies that have arrived to `finished`. Returns the failure, if that ended the link's
    /// connection while it was needed.
    pub(super) fn receive(
        &mut self,
        tick: &mut Tick,
        pacing: &mut Pacing,
        finished: &mut Finished,
    ) -> Option<Error> {
        let connection = self.connection.as_mut()?;
        let health = loop {
            match connection.next_reply(tick.now()) {
                Ok(Some(reply)) => finished.push_back(reply),
                Ok(None) => break self.broken.take().map_or_else(|| connection.check_deadline(tick), Err),
                Err(error) => break Err(error),
            }
            self.retry.succeeded();
            (self.malformed_in_a_row, self.refusals_in_a_row) = (0, 0);
        };
        let idle_since = connection.idle_since().filter(|_| self.queue.is_empty());
        let needed = idle_since.is_none();
        match health {
            Ok(()) if !idle_since.is_some_and(|since| tick.reached(since + IDLE_LIMIT)) => None,
            // A session cannot pass to another user, so only a new connection's login has the last word.
            Err(error) if connection.is_renewing() && error.kind() == ErrorKind::Authentication => {
                tracing::debug!(address = %self.address, %error, "the session was not renewed");
                (self.connection, self.broken) = (None, None);
                None
            }
            Err(error) if needed => Some(self.fail(tick.now(), &error, pacing, finished)),
            _ => {
                // A peer that hangs up after every handshake must not be redialled in a busy loop.
                let error = Error::new(
                    ErrorKind::Network,
                    format_args!("{}: the connection was closed", self.address),
                );
                if health.is_err() && tick.now() < connection.dialled_at() + pacing.longest() {
                    self.retry.failed(tick.now(), error, pacing);
                }
                (self.connection, self.broken) = (None, None);
                None
            }
        }
    }

    fn fail(&mut self, now: Instant, cause: &Error, pacing: &mut Pacing, finished: &mut Finished) -> Error {
        self.malformed_in_a_row += u32::from(cause.kind() == ErrorKind::Protocol);
        let accident = cause.kind() == ErrorKind::Protocol && self.malformed_in_a_row < MALFORMED_LIMIT;
        let error = cause.caused(if accident { ErrorKind::Network } else { cause.kind() }, &self.address);
        tracing::debug!(%error, "connection failed");
        self.note(Activity::Failed { error: error.clone() });
        self.last_activities = self.take_activities().collect();
        self.broken = None;
        finished.extend(self.connection.take().into_iter().flat_map(|connection| connection.close(&error)));
        finished.extend(self.queue.drain(..).map(|queued| queued.fail(&error)));
        let mut delay = pacing.delay(self.retry.failures()).max(SHORTEST_REDIAL);
        if error.kind() == ErrorKind::Authentication {
            delay = PAUSE_AFTER_REFUSAL * (1 << self.refusals_in_a_row);
            (self.refusals_in_a_row, self.wanted) = ((self.refusals_in_a_row + 1).min(4), false);
        }
        self.retry.failed_for(now, error.clone(), delay);
        error
    }

    /// Dials if the link is wanted, and sends what is queued.
    pub(super) fn send(&mut self, tick: &mut Tick, settings: &ClientSettings, finished: &mut Finished) {
        let now = tick.now();
        if let Some(refusal) = self.refusal(now).cloned() {
            return finished.extend(self.queue.drain(..).map(|queued| queued.fail(&refusal)));
        }
        if self.connection.is_none() && (self.wanted || !self.queue.is_empty()) && self.retry.is_due(tick) {
            self.connection = Some(Connection::new(now, settings));
            self.wanted = false;
        }
        while let Some(send_by) = self.queue.front().map(|queued| queued.send_by) {
            let connection = self.connection.as_mut().filter(|_| self.broken.is_none());
            let connection = connection.and_then(|it| it.accepts_requests(tick).then_some(it));
            if connection.is_none() && !tick.reached(send_by) {
                break;
            }
            let Some(queued) = self.queue.pop_front() else { break };
            finished.extend(match connection {
                Some(connection) => {
                    connection.send(now, queued.id, queued.request).map(|unsent| (queued.id, unsent))
                }
                None => {
                    let what = format_args!("{} is connecting or throttled for too long", self.address);
                    Some(queued.fail(&Error::timed_out(what, self.retry.last_error())))
                }
            });
        }
        // Sets the timer for what was just sent.
        if self.connection().is_some_and(|connection| connection.check_deadline(tick).is_err()) {
            tick.again();
        }
    }
}
