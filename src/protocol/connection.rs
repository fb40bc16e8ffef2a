//! One connection's life: the handshake, the login, pipelined requests, their deadlines, and throttling.
//!
//! A broker answers in the order of the requests. So one late, missing or malformed reply spoils all that
//! follow, and the only remedy is to close the connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Tick;
use super::login::{Errand, Found, Login, Step};
use crate::activity::Activity;
use crate::config::ClientSettings;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::wire::{ApiVersions, ApiVersionsReply, Exchange, Failure, Input, Request, Segments};

/// Keeps a nonsensical throttle time from silencing a connection for weeks.
const LONGEST_THROTTLE: Duration = Duration::from_secs(600);

/// On a slow link a large request or reply may take this many timeouts, as long as its bytes keep moving.
const MOST_TIMEOUTS_IN_TRANSIT: u32 = 20;

/// A broker refuses to renew a session more often than this.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);

const CONGESTED_BYTES: u64 = 256 << 10;

/// Names one call among all those of a router.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId(pub(crate) u64);

/// The calls of the handshake and of logins. No other has this id.
const HANDSHAKE: CallId = CallId(0);

#[derive(Debug)]
pub(crate) struct Connection {
    client_id: Arc<str>,
    request_timeout: Duration,
    connect_timeout: Duration,
    dialled_at: Instant,
    /// What the broker speaks, once the handshake is done.
    broker: Option<ApiVersionsReply>,
    uses_tls: bool,
    sasl_mechanism: Option<&'static str>,
    session: Session,
    /// Whether any call has been answered.
    has_served: bool,
    unanswered: VecDeque<Sent>,
    next_correlation: i32,
    /// When the oldest unanswered request became the broker's to work on, or the connection fell idle.
    waiting_since: Instant,
    /// When bytes of the oldest request or of its reply last moved.
    moved_at: Instant,
    throttled_until: Instant,
    /// True until the I/O layer has begun to open a stream for this connection.
    pub(crate) needs_stream: bool,
    /// What the login needs from the I/O layer, until that takes it.
    pub(crate) errand: Option<Errand>,
    /// `None` if nobody observes them.
    pub(super) activities: Option<Vec<Activity>>,
    pub(crate) output: Segments,
    pub(crate) input: Input,
}

#[derive(Debug)]
enum Session {
    Greeting,
    /// No call is in flight meanwhile, so a refusal leaves none in doubt.
    LoggingIn {
        login: Box<Login>,
        since: Instant,
        is_renewal: bool,
    },
    Open {
        renew_at: Option<Instant>,
    },
}

#[derive(Debug)]
struct Sent {
    id: CallId,
    request: Request,
    version: i16,
    correlation: i32,
    /// Where its frame ends among all the bytes of `output`.
    frame_end: u64,
    bytes: usize,
    /// When it was queued. On an observed connection, that gives way to when it was written.
    since: Instant,
}

impl Connection {
    /// The handshake is queued at once, and goes out when the socket connects.
    pub(crate) fn new(now: Instant, settings: &ClientSettings) -> Self {
        let mut connection = Self {
            client_id: settings.client_id.clone(),
            request_timeout: settings.request_timeout(),
            connect_timeout: settings.connect_timeout,
            dialled_at: now,
            broker: None,
            uses_tls: settings.uses_tls,
            sasl_mechanism: settings.sasl_mechanism,
            session: Session::Greeting,
            has_served: false,
            unanswered: VecDeque::new(),
            next_correlation: 0,
            waiting_since: now,
            moved_at: now,
            throttled_until: now,
            needs_stream: true,
            errand: None,
            activities: settings.is_observed.then(Vec::new),
            output: Segments::default(),
            input: Input::default(),
        };
        connection.greet(now, ApiVersions::PREFERRED);
        connection
    }

    fn greet(&mut self, now: Instant, greeting: ApiVersions) {
        // Should this fail, the connection ends at its deadline.
        let _ = self.transmit(now, HANDSHAKE, greeting.version, greeting.into());
    }

    pub(crate) fn broker(&self) -> Option<&ApiVersionsReply> {
        self.broker.as_ref()
    }

    pub(super) fn dialled_at(&self) -> Instant {
        self.dialled_at
    }

    /// When the latest handshake began, be it the first or a renewal.
    pub(super) fn shaking_hands_since(&self) -> Instant {
        if let Session::LoggingIn { since, .. } = self.session { since } else { self.dialled_at }
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        (self.unanswered.is_empty() && matches!(self.session, Session::Open { .. }))
            .then_some(self.waiting_since)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.session, Session::Open { .. }) || self.is_renewing()
    }

    /// Whether a new request would only queue behind bytes that the stream has not taken. Batches are better off
    /// waiting unstamped: they can still grow, and a failure leaves them certainly unwritten.
    pub(crate) fn is_congested(&self) -> bool {
        self.output.queued() - self.output.written() > CONGESTED_BYTES
    }

    pub(super) fn is_renewing(&self) -> bool {
        matches!(self.session, Session::LoggingIn { is_renewal: true, .. })
    }

    /// A throttling broker stops reading, so a request sent meanwhile would only time out (KIP-219).
    ///
    /// Asking near the end of a session renews it, as soon as all replies are in (KIP-368).
    pub(super) fn accepts_requests(&mut self, tick: &mut Tick) -> bool {
        let Session::Open { renew_at } = self.session else { return false };
        if !tick.reached(self.throttled_until) {
            return false;
        }
        let is_ending = renew_at.is_some_and(|time| time <= tick.now());
        if is_ending && self.unanswered.is_empty() {
            // The same request has gone out before, so it cannot be turned back.
            let _ = self.log_in(tick.now());
        }
        !is_ending
    }

    fn log_in(&mut self, now: Instant) -> Result<(), Error> {
        let Some(mechanism) = self.sasl_mechanism else {
            self.session = Session::Open { renew_at: None };
            return Ok(());
        };
        let ((login, step), is_renewal) =
            (Login::begin(mechanism), !matches!(self.session, Session::Greeting));
        let since = if is_renewal { now } else { self.dialled_at };
        self.session = Session::LoggingIn { login: Box::new(login), since, is_renewal };
        self.advance_login(now, |_| Ok(step))
    }

    /// Takes the result of the latest [`errand`](Self::errand). An error ends the connection.
    pub(crate) fn handle_found(&mut self, now: Instant, found: Found) -> Result<(), Error> {
        self.advance_login(now, |login| login.handle_found(found))
    }

    fn advance_login(
        &mut self,
        now: Instant,
        next: impl FnOnce(&mut Login) -> Result<Step, Error>,
    ) -> Result<(), Error> {
        let Session::LoggingIn { login, is_renewal, .. } = &mut self.session else { return Ok(()) };
        match next(login)? {
            Step::Run(errand) => self.errand = Some(errand),
            Step::Send(request) => {
                if self.send(now, HANDSHAKE, request).is_some() {
                    return Err(Login::not_offered());
                }
            }
            Step::Done { lifetime } => {
                tracing::debug!(
                    mechanism = self.sasl_mechanism,
                    is_renewal = *is_renewal,
                    ?lifetime,
                    "logged in"
                );
                // The broker began to count no sooner than our last message went out. The rest of the time
                // is for the requests in flight, since one that it reads too late closes the connection.
                let renew_at =
                    lifetime.map(|it| (self.waiting_since + it * 4 / 5).max(now + SHORTEST_SESSION));
                self.session = Session::Open { renew_at };
            }
        }
        Ok(())
    }

    /// Queues a request at the newest version that both sides speak, or hands it back as not sent.
    pub(crate) fn send(&mut self, now: Instant, id: CallId, request: Request) -> Option<Exchange> {
        let (name, ours) = (request.name(), request.versions());
        let theirs = self.broker.as_ref().and_then(|broker| broker.supported.get(&request.api_key()));
        let newest = theirs.map(|theirs| *ours.end().min(theirs.end()));
        match newest.filter(|version| ours.contains(version) && theirs.is_some_and(|it| it.contains(version)))
        {
            Some(version) => self.transmit(now, id, version, request),
            None => {
                let offered = theirs.map_or("none".to_owned(), |theirs| format!("{theirs:?}"));
                let why =
                    format!("{name} is needed in a version from {ours:?}, but the broker offers {offered}");
                Some(request.fail(Failure::NotSent(Error::new(ErrorKind::Unsupported, why))))
            }
        }
    }

    fn transmit(&mut self, now: Instant, id: CallId, version: i16, request: Request) -> Option<Exchange> {
        let (correlation, frame_start) = (self.next_correlation, self.output.queued());
        if let Err(why) = request.encode(version, correlation, &self.client_id, &mut self.output) {
            let error = Error::config(format_args!("cannot encode {}: {why}", request.name()));
            return Some(request.fail(Failure::NotSent(error)));
        }
        self.next_correlation = correlation.checked_add(1).unwrap_or(0);
        if self.unanswered.is_empty() {
            self.waiting_since = now;
        }
        self.unanswered.push_back(Sent {
            id,
            request,
            version,
            correlation,
            frame_end: self.output.queued(),
            bytes: (self.output.queued() - frame_start) as usize,
            since: now,
        });
        None
    }

    /// Whether `input` holds only part of a large reply, about which a round could do nothing.
    pub(crate) fn is_inside_large_reply(&mut self) -> bool {
        self.unanswered
            .front()
            .is_some_and(|sent| self.input.is_inside_large_frame(sent.request.reply_limit()))
    }

    /// The next reply in `input`. An error ends the connection.
    pub(crate) fn next_reply(&mut self, now: Instant) -> Result<Option<(CallId, Exchange)>, Error> {
        while !self.input.is_empty() {
            let Some(sent) = self.unanswered.pop_front() else {
                return Err(Error::new(ErrorKind::Protocol, "the broker sent bytes that nobody asked for"));
            };
            let frame = match self.input.next_frame(sent.request.reply_limit()) {
                Ok(Some(frame)) => frame,
                other => {
                    let result = other.map(|_| None).map_err(|why| self.malformed(&sent.request, why));
                    self.unanswered.push_front(sent);
                    return result;
                }
            };
            let (api_key, bytes) = (sent.request.api_key(), size_of::<i32>() + frame.len());
            let (exchange, throttle) = match sent.request.decode(sent.version, sent.correlation, frame) {
                Ok(decoded) => decoded,
                Err((request, why)) => {
                    let error = self.malformed(&request, why);
                    self.unanswered.push_front(Sent { request, ..sent });
                    return Err(error);
                }
            };
            self.throttled_until = self.throttled_until.max(now + throttle.min(LONGEST_THROTTLE));
            if let Some(activities) = &mut self.activities {
                activities.push(Activity::Answered {
                    api_key,
                    bytes,
                    round_trip: now - sent.since,
                    throttle,
                });
            }
            match exchange {
                Exchange::ApiVersions(asked, Ok(reply)) if sent.id == HANDSHAKE => {
                    self.greeted(now, &asked, reply)?
                }
                exchange if sent.id == HANDSHAKE => {
                    self.advance_login(now, |login| login.handle_reply(exchange))?
                }
                exchange => {
                    (self.waiting_since, self.has_served) = (now, true);
                    return Ok(Some((sent.id, exchange)));
                }
            }
        }
        Ok(None)
    }

    fn greeted(&mut self, now: Instant, asked: &ApiVersions, reply: ApiVersionsReply) -> Result<(), Error> {
        match reply.error {
            None => {
                self.broker = Some(reply);
                self.log_in(now)?;
            }
            // Only the features need a newer version than 0, and a broker this old has none.
            Some(ErrorCode::UNSUPPORTED_VERSION) if asked.version > 0 => {
                self.greet(now, ApiVersions { version: 0 })
            }
            Some(code) => return Err(Error::refused(code, "the handshake was refused")),
        }
        Ok(())
    }

    fn malformed(&self, request: &Request, why: impl std::fmt::Display) -> Error {
        let message = match (&self.broker, self.input.peek()) {
            (Some(_), _) => format!("the reply to {} is malformed: {why}", request.name()),
            (None, [0x15 | 0x16, 0x03, ..]) => {
                "the peer speaks TLS, and this connection is plaintext; `security.protocol` must be SSL or SASL_SSL"
.to_owned()
            }
            (None, [b'H', b'T', b'T', b'P', ..]) => {
                "the peer is not a Kafka broker: it speaks HTTP".to_owned()
            }
            (None, _) => format!("the peer is not a Kafka broker: its first reply is malformed: {why}"),
        };
        Error::new(ErrorKind::Protocol, message)
    }

    /// Whether what is written next belongs to the oldest request.
    pub(crate) fn is_writing_oldest(&self) -> bool {
        self.unanswered.front().is_some_and(|oldest| self.output.written() < oldest.frame_end)
    }

    /// The stream has taken more of `output` than the `before` bytes.
    pub(crate) fn wrote(&mut self, now: Instant, before: u64) {
        let Some(activities) = &mut self.activities else { return };
        let taken = before + 1..=self.output.written();
        for sent in self.unanswered.iter_mut().filter(|sent| taken.contains(&sent.frame_end)) {
            let waited = now - std::mem::replace(&mut sent.since, now);
            activities.push(Activity::Sent { api_key: sent.request.api_key(), bytes: sent.bytes, waited });
        }
    }

    /// Part of the oldest request was written, or part of its reply was read.
    pub(crate) fn moved(&mut self, now: Instant) {
        self.moved_at = now.min(self.waiting_since + self.request_timeout * (MOST_TIMEOUTS_IN_TRANSIT - 1));
    }

    /// Since when the broker has owed us something that it had no reason to hold.
    pub(super) fn silent_since(&self) -> Option<Instant> {
        let patience = self.unanswered.front()?.request.patience();
        Some(self.expecting_since() + patience)
    }

    fn expecting_since(&self) -> Instant {
        self.waiting_since.max(self.moved_at).max(self.throttled_until)
    }

    /// The error for a stream that has ended.
    pub(crate) fn hung_up(&self) -> Error {
        let why = match (&self.broker, self.input.is_empty()) {
            (None, _) if self.uses_tls => {
                "the peer closed the connection in the handshake; it may want a client certificate \
                 (`ssl.certificate.location`), or not be Kafka"
            }
            (None, _) => {
                "the peer closed the connection in the handshake; it may expect TLS (`security.protocol`), or not \
                 be Kafka"
            }
            (Some(_), true) if !self.has_served && self.sasl_mechanism.is_none() => {
                "the broker closed the connection before its first answer; it may expect a SASL login \
                 (`security.protocol`)"
            }
            (Some(_), false) => "the connection was closed in the middle of a reply",
            (Some(_), true) => "the broker closed the connection",
        };
        Error::new(ErrorKind::Network, why)
    }

    /// An error if the broker is overdue, which ends the connection.
    pub(super) fn check_deadline(&self, tick: &mut Tick) -> Result<(), Error> {
        let (what, since, limit) = match (&self.session, self.unanswered.front()) {
            (Session::Greeting, _) => {
                let what = match (self.output.written(), self.uses_tls) {
                    (0, false) => "connecting",
                    (0, true) => "connecting with TLS",
                    _ => "the handshake",
                };
                (what, self.dialled_at, self.connect_timeout)
            }
            (Session::LoggingIn { login, since, .. }, _) => (login.waits_for(), *since, self.connect_timeout),
            (Session::Open { .. }, Some(Sent { request, .. })) => {
                (request.name(), self.expecting_since(), self.request_timeout + request.patience())
            }
            (Session::Open { .. }, None) => return Ok(()),
        };
        match tick.reached(since + limit) {
            true => Err(Error::timed_out(format_args!("{what} got no answer within {limit:?}"), None)),
            false => Ok(()),
        }
    }

    /// Fails every call. One whose frame was not written whole cannot have been applied.
    pub(crate) fn close(self, error: &Error) -> impl Iterator<Item = (CallId, Exchange)> {
        let written = self.output.written();
        self.unanswered.into_iter().filter(|sent| sent.id != HANDSHAKE).map(move |sent| {
            let failure = if sent.frame_end <= written { Failure::Unanswered } else { Failure::NotSent };
            (sent.id, sent.request.fail(failure(error.clone())))
        })
    }
}
