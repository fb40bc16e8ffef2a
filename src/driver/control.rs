//! The client's own driver, which carries lookups and administration.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};

use super::{Environment, Role, lock, now, spawn, stopped};
use crate::lean::VecMap;
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::routing::{ClusterView, Router, Target};
use crate::wire::{Exchange, Failure, Request, Typed};

/// Calls in flight, and again as many queued. Further callers wait.
const CALLS: usize = 256;

#[derive(Debug)]
pub(crate) struct Control {
    commands: mpsc::Sender<Command>,
    cluster: Arc<Mutex<ClusterView>>,
}

#[derive(Debug)]
struct Command {
    target: Target,
    request: Request,
    reply: oneshot::Sender<Exchange>,
}

impl Control {
    /// The driver ends when this handle is dropped.
    pub(crate) fn spawn(environment: &Environment) -> Self {
        let (commands, receiver) = mpsc::channel(CALLS);
        let cluster = Arc::<Mutex<_>>::default();
        let role = ControlRole { commands: receiver, calls: VecMap::new(), cluster: cluster.clone() };
        let router = Router::new(
            now(),
            environment.settings.clone(),
            ClusterView::default(),
            false,
            environment.seed(),
        );
        spawn(role, router, environment);
        Self { commands, cluster }
    }

    /// One attempt. Dropping the future does not take the request back.
    pub(crate) async fn call<C: Typed>(&self, target: Target, call: C) -> Result<C::Reply, Failure> {
        let (reply, replied) = oneshot::channel();
        let command = Command { target, request: call.into(), reply };
        self.commands.send(command).await.map_err(|_| Failure::NotSent(stopped()))?;
        replied.await.ok().and_then(C::result).unwrap_or_else(|| Err(Failure::Unanswered(stopped())))
    }

    /// The cluster as of the latest metadata.
    pub(crate) fn cluster(&self) -> ClusterView {
        lock(&self.cluster).clone()
    }
}

struct ControlRole {
    commands: mpsc::Receiver<Command>,
    calls: VecMap<CallId, (Target, oneshot::Sender<Exchange>)>,
    cluster: Arc<Mutex<ClusterView>>,
}

impl Role for ControlRole {
    fn span(&self, client_id: &str) -> tracing::Span {
        tracing::info_span!(parent: None, "client", client_id)
    }

    fn handle_reply(&mut self, _: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        if matches!(exchange, Exchange::Metadata(..)) {
            lock(&self.cluster).clone_from(&router.topology.cluster);
        }
        let Some((target, reply)) = self.calls.remove(&id) else { return };
        // These calls are rare, so looking again each time is simpler than learning when to.
        if let Target::Coordinator(key) = target {
            router.forget_coordinator(&key);
        }
        let _ = reply.send(exchange);
    }

    fn drive(&mut self, cx: &mut Context<'_>, tick: &mut Tick, router: &mut Router) -> ControlFlow<()> {
        while self.calls.len() < CALLS {
            match self.commands.poll_recv(cx) {
                Poll::Ready(Some(Command { target, request, reply })) => {
                    self.calls.insert(router.call(tick.now(), target.clone(), request), (target, reply));
                }
                Poll::Ready(None) => return ControlFlow::Break(()),
                Poll::Pending => break,
            }
        }
        ControlFlow::Continue(())
    }
}
