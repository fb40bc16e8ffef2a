//! A consumer's driver. It shares the fetcher with the handle, so a seek has taken effect when it returns.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use super::{Environment, Role, lock, now, spawn, stopped};
use crate::config::ConsumerConfig;
use crate::error::Error;
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::fetch::Fetcher;
use crate::protocol::routing::{ClusterView, Router, TrafficTotals};
use crate::stats::ConsumerStats;
use crate::wire::Exchange;

#[derive(Debug)]
struct Shared {
    fetcher: Fetcher,
    driver: Option<Waker>,
    reader: Option<Waker>,
    /// One side has gone.
    ended: bool,
}

/// The handle's side. Dropping it ends the driver.
#[derive(Debug)]
pub(crate) struct SharedFetcher(Arc<Mutex<Shared>>, TrafficTotals);

impl SharedFetcher {
    pub(crate) fn spawn(config: ConsumerConfig, cluster: ClusterView, environment: &Environment) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            fetcher: Fetcher::new(config),
            driver: None,
            reader: None,
            ended: false,
        }));
        let router = Router::new(now(), environment.settings.clone(), cluster, false, environment.seed());
        let traffic = router.traffic.totals.clone();
        spawn(ConsumerRole { shared: shared.clone(), has_news: false }, router, environment);
        Self(shared, traffic)
    }

    pub(crate) fn stats(&self) -> ConsumerStats {
        ConsumerStats { brokers: self.1.snapshot(), ..self.read(Fetcher::stats) }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Fetcher) -> T) -> T {
        read(&lock(&self.0).fetcher)
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Fetcher) -> T) -> T {
        let mut shared = lock(&self.0);
        let result = change(&mut shared.fetcher);
        let driver = shared.driver.take();
        drop(shared);
        if let Some(driver) = driver {
            driver.wake();
        }
        result
    }

    /// Polls until `take` gets something from the fetcher.
    pub(crate) fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        take: impl FnOnce(&mut Fetcher) -> Option<Result<T, Error>>,
    ) -> Poll<Result<T, Error>> {
        let mut shared = lock(&self.0);
        let Some(taken) = take(&mut shared.fetcher).or_else(|| shared.ended.then(|| Err(stopped()))) else {
            shared.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        // Most batches leave without the driver having to know.
        let unblocks = taken.is_err() || shared.fetcher.is_backed_up();
        let driver = shared.driver.take_if(|_| unblocks);
        drop(shared);
        if let Some(driver) = driver {
            driver.wake();
        }
        Poll::Ready(taken)
    }
}

impl Drop for SharedFetcher {
    fn drop(&mut self) {
        end(&self.0);
    }
}

fn end(shared: &Mutex<Shared>) {
    let mut shared = lock(shared);
    shared.ended = true;
    let wakers = [shared.driver.take(), shared.reader.take()];
    drop(shared);
    wakers.into_iter().flatten().for_each(Waker::wake);
}

struct ConsumerRole {
    shared: Arc<Mutex<Shared>>,
    has_news: bool,
}

impl Role for ConsumerRole {
    fn span(&self, client_id: &str) -> tracing::Span {
        tracing::info_span!(parent: None, "consumer", client_id)
    }

    fn handle_reply(&mut self, now: Instant, id: CallId, exchange: Exchange, router: &mut Router) {
        lock(&self.shared).fetcher.handle_reply(now, id, exchange, router);
        self.has_news = true;
    }

    /// A handle takes the waker in order to wake it.
    fn is_undisturbed(&self) -> bool {
        lock(&self.shared).driver.is_some()
    }

    fn drive(&mut self, cx: &mut Context<'_>, tick: &mut Tick, router: &mut Router) -> ControlFlow<()> {
        let mut shared = lock(&self.shared);
        if shared.ended {
            return ControlFlow::Break(());
        }
        shared.fetcher.drive(tick, router);
        shared.driver = Some(cx.waker().clone());
        let has_news = std::mem::take(&mut self.has_news) || shared.fetcher.has_something();
        let reader = shared.reader.take_if(|_| has_news);
        drop(shared);
        if let Some(reader) = reader {
            reader.wake();
        }
        ControlFlow::Continue(())
    }
}

impl Drop for ConsumerRole {
    fn drop(&mut self) {
        end(&self.shared);
    }
}
