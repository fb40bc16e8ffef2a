//! What every kind of client has underneath: a [`kafka_txn::Client`] on a thread of its own, and a queue of events.
//!
//! A program's context need not be `'static`, so nothing here refers to it. It is called only by the threads that
//! poll or block.

mod events;
mod health;
mod login;
mod meters;
mod sockets;
mod thread;
mod unsecured_token;
mod watch;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub(crate) use events::{Event, Events};
use kafka_txn::Isolation;
use login::Password;
use sockets::{NO_BROKER, Sockets};
pub(crate) use thread::IoThread;
use tokio::runtime::Handle;
use watch::Watch;

use crate::config::{NativeClientConfig, RDKafkaLogLevel};
use crate::lock;
use crate::statistics::Statistics;
use crate::types::RDKafkaType;
use crate::util::current_time_millis;

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) cluster: kafka_txn::Client,
    pub(crate) runtime: Handle,
    pub(crate) events: Arc<Events>,
    pub(crate) watch: Arc<Watch>,
    pub(crate) isolation: Isolation,
    /// Whether asking about a missing topic also asks for it.
    pub(crate) creates_topics: bool,
    password: Password,
}

crate::unwind_safe!(Link);

impl Link {
    pub(crate) fn open(
        config: &NativeClientConfig,
        role: RDKafkaType,
        log_level: RDKafkaLogLevel,
        makes_tokens: bool,
        thread: &IoThread,
    ) -> Result<Self, String> {
        let (runtime, password) = (thread.runtime().clone(), Password::default());
        let events = Arc::new(Events::new(config, log_level));
        let watch = Arc::new(Watch::new(config, events.clone()));
        for warning in config.check_security()? {
            events.log(RDKafkaLogLevel::Warning, "CONFWARN", warning);
        }
        let mut bootstrap = config.text("metadata.broker.list");
        if bootstrap.split([',', ' ']).all(str::is_empty) {
            events.log(RDKafkaLogLevel::Notice, "CONFWARN", "No `bootstrap.servers` configured");
            bootstrap = NO_BROKER;
        }
        let observer = watch.clone();
        let mut builder = config
            .client_builder(bootstrap, role)?
            .connector(Sockets::new(config))
            .observer(move |address, activity| observer.observe(address, &activity));
        if config.uses_sasl() {
            builder = builder.sasl(login::sasl(config, &password, makes_tokens, &events, &runtime)?);
        }
        let cluster = thread.run(builder.connect_lazily()).map_err(|error| error.to_string())?;
        let cluster = cluster.map_err(|error| error.to_string())?;

        let blank = blank_statistics(config, role);
        events.debug(
            "INIT",
            format_args!("kafka-txn {} initialized as {}", env!("CARGO_PKG_VERSION"), blank.name),
        );
        runtime.spawn(watch.clone().survey(cluster.clone()));
        runtime.spawn(watch.clone().report(config.time("statistics.interval.ms"), blank));
        let (isolation, creates_topics) = (config.isolation(), config.creates_topics(role));
        Ok(Self { cluster, runtime, events, watch, isolation, creates_topics, password })
    }

    pub(crate) fn set_password(&self, username: &str, password: &str) {
        *lock(&self.password) = (username.to_owned(), password.to_owned());
    }

    /// Polls a future of [`kafka_txn`] on the program's thread. That may be in the middle of another runtime's
    /// task, whose timers, clock and budget must not apply.
    pub(crate) fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
        let _entered = self.runtime.enter();
        Pin::new(&mut tokio::task::unconstrained(future)).poll(&mut Context::from_waker(waker))
    }

    /// A timer that works under any executor.
    pub(crate) fn sleep(&self, time: Duration) -> tokio::time::Sleep {
        let _entered = self.runtime.enter();
        tokio::time::sleep(time)
    }
}

fn blank_statistics(config: &NativeClientConfig, role: RDKafkaType) -> Statistics {
    static CLIENTS: AtomicU32 = AtomicU32::new(1);
    let client_type = if role == RDKafkaType::RD_KAFKA_PRODUCER { "producer" } else { "consumer" };
    let client_id = config.text("client.id").to_owned();
    Statistics {
        name: format!("{client_id}#{client_type}-{}", CLIENTS.fetch_add(1, Ordering::Relaxed)),
        client_id,
        client_type: client_type.to_owned(),
        ts: current_time_millis() * 1000,
        ..Statistics::default()
    }
}
