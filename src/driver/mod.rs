//! The background task of a client, a producer or a consumer.
//!
//! One task owns a router, its sockets, one timer and the state machines of its role, and polls them in a
//! fixed order. There is no task per broker, request or batch.

pub(crate) mod consumer;
pub(crate) mod control;
mod environment;
#[cfg(feature = "groups")]
pub(crate) mod group;
pub(crate) mod producer;
pub(crate) mod rewind;
mod wall_clock;

use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Instant;

pub(crate) use environment::{Environment, Nature};
use tokio::time::Sleep;

use crate::error::{Error, ErrorKind};
use crate::net::Sockets;
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::routing::Router;
use crate::wire::Exchange;

/// A driver that is never out of work still lets other tasks run after this many rounds.
const ROUNDS_PER_POLL: usize = 16;

/// What a driver is for. Dropping a role must fail everyone who waits on it.
trait Role: Send + 'static {
    /// What the driver's events happen in. It has no parent, since it outlives the call that started it.
    fn span(&self, client_id: &str) -> tracing::Span;

    fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router);

    /// Whether no handle has asked for a round since the last. False is always safe, and costs a round.
    fn is_undisturbed(&self) -> bool {
        false
    }

    /// Does what is due. `Break` ends the task.
    fn drive(&mut self, cx: &mut Context<'_>, tick: &mut Tick, router: &mut Router) -> ControlFlow<()>;
}

struct Driver {
    role: Box<dyn Role>,
    router: Router,
    sockets: Sockets,
    timer: Pin<Box<Sleep>>,
    /// When the last round asked for the next.
    next_round: Option<Instant>,
    span: tracing::Span,
}

fn spawn(role: impl Role, router: Router, environment: &Environment) {
    let _entered = environment.runtime.enter();
    let timer = Box::pin(tokio::time::sleep_until(now().into()));
    environment.runtime.spawn(Driver {
        span: role.span(&environment.settings.client_id),
        role: Box::new(role),
        router,
        sockets: Sockets::new(environment.connector.clone()),
        timer,
        next_round: Some(now()),
    });
}

impl Future for Driver {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { role, router, sockets, timer, next_round, span } = self.get_mut();
        let _entered = span.enter();
        // A large reply comes in many pieces, and a round may look at thousands of partitions.
        if !sockets.poll(cx, &mut router.links)
            && next_round.is_none_or(|next| next > now())
            && role.is_undisturbed()
        {
            std::task::ready!(poll_until(*next_round, timer, cx));
        }
        for _ in 0..ROUNDS_PER_POLL {
            let mut tick = Tick::new(now());
            router.receive(&mut tick);
            while let Some((id, exchange)) = router.next_exchange(tick.now()) {
                role.handle_reply(tick.now(), id, exchange, router);
            }
            if role.drive(cx, &mut tick, router).is_break() {
                return Poll::Ready(());
            }
            router.send(&mut tick);
            *next_round =
                if sockets.poll(cx, &mut router.links) { Some(tick.now()) } else { tick.next_round() };
            if next_round.is_none_or(|next| next > tick.now()) {
                std::task::ready!(poll_until(*next_round, timer, cx));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

fn poll_until(time: Option<Instant>, timer: &mut Pin<Box<Sleep>>, cx: &mut Context<'_>) -> Poll<()> {
    let Some(time) = time else { return Poll::Pending };
    if timer.deadline().into_std() != time {
        timer.as_mut().reset(time.into());
    }
    timer.as_mut().poll(cx)
}

/// Tokio's clock, so that tests can pause it.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// The only user code under our locks is a consumer's `wanted`, which runs between changes. So a poisoned lock
/// still guards a consistent value.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stopped() -> Error {
    Error::new(
        ErrorKind::Closed,
        "the background task ended: its runtime shut down, or a connector or an observer panicked",
    )
}
