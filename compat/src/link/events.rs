//! What waits for the program's next poll, to be handed to its [`ClientContext`](crate::ClientContext).

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::oneshot;

use crate::bell::Bell;
use crate::client::OAuthToken;
use crate::config::{NativeClientConfig, RDKafkaLogLevel};
use crate::error::RDKafkaErrorCode;
use crate::lock;

/// A program that does not poll misses the oldest log lines and errors beyond this many.
const MOST_EVENTS: usize = 1000;

pub(crate) enum Event {
    Log(RDKafkaLogLevel, &'static str, String),
    Error(RDKafkaErrorCode, String),
    Fatal(RDKafkaErrorCode, String),
    /// As JSON.
    Statistics(String),
    TokenWanted(oneshot::Sender<Result<OAuthToken, String>>),
}

pub(crate) struct Events {
    /// The bell of the client's main queue.
    pub(crate) bell: Arc<Bell>,
    queue: Mutex<VecDeque<Event>>,
    /// Lets a poll skip the lock.
    len: AtomicUsize,
    fatal: OnceLock<(RDKafkaErrorCode, String)>,
    log_level: i32,
}

impl Events {
    pub(super) fn new(config: &NativeClientConfig, log_level: RDKafkaLogLevel) -> Self {
        // librdkafka has debug lines only on request, and then has them whatever the level.
        let log_level = match config.text("debug") {
            "" => (log_level as i32).min(RDKafkaLogLevel::Info as i32),
            _ => RDKafkaLogLevel::Debug as i32,
        };
        let (bell, queue, len, fatal) = Default::default();
        Self { bell, queue, len, fatal, log_level }
    }

    pub(crate) fn push(&self, event: Event) {
        let mut queue = lock(&self.queue);
        let was_empty = queue.is_empty();
        // A report of many partitions is large, and a newer one says the same and more.
        if matches!(event, Event::Statistics(_)) {
            queue.retain(|it| !matches!(it, Event::Statistics(_)));
        } else if queue.len() >= MOST_EVENTS {
            let oldest = queue.iter().position(|it| matches!(it, Event::Log(..) | Event::Error(..)));
            if let Some(index) = oldest {
                queue.remove(index);
            }
        }
        queue.push_back(event);
        self.len.store(queue.len(), Ordering::Release);
        if was_empty {
            self.bell.announce();
        } else {
            // A poll serves only what it found at its start, and may then go to sleep.
            self.bell.ring();
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    pub(crate) fn pop(&self) -> Option<Event> {
        self.take(|_| true)
    }

    pub(crate) fn take(&self, wanted: impl Fn(&Event) -> bool) -> Option<Event> {
        let mut queue = (self.len() > 0).then(|| lock(&self.queue))?;
        let event = queue.iter().position(wanted).and_then(|index| queue.remove(index));
        self.len.store(queue.len(), Ordering::Release);
        event
    }

    pub(crate) fn log(&self, level: RDKafkaLogLevel, facility: &'static str, message: impl Display) {
        if level as i32 <= self.log_level {
            self.push(Event::Log(level, facility, message.to_string()));
        }
    }

    pub(crate) fn debug(&self, facility: &'static str, message: impl Display) {
        self.log(RDKafkaLogLevel::Debug, facility, message);
    }

    pub(crate) fn error(&self, code: RDKafkaErrorCode, reason: impl Display) {
        self.push(Event::Error(code, reason.to_string()));
    }

    /// Records that the client is finished. Only the first cause counts.
    pub(crate) fn set_fatal(&self, code: RDKafkaErrorCode, reason: impl Display) {
        if self.fatal.set((code, reason.to_string())).is_ok() {
            self.log(RDKafkaLogLevel::Emerg, "FATAL", &reason);
            self.push(Event::Fatal(code, reason.to_string()));
        }
    }

    pub(crate) fn fatal(&self) -> Option<&(RDKafkaErrorCode, String)> {
        self.fatal.get()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_event_behind_another_wakes_those_who_wait() {
        let config = crate::ClientConfig::new().create_native_config().unwrap();
        let events = Events::new(&config, RDKafkaLogLevel::Info);
        events.error(RDKafkaErrorCode::BrokerTransportFailure, "first");
        let listener = events.bell.listen();
        events.error(RDKafkaErrorCode::AllBrokersDown, "second");
        assert_eq!(listener.now_or_never(), Some(()));
    }
}
