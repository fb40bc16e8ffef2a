//! What the kit and the drivers said to each other, to be told in order with what went over the wire.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kafka_txn::testing::faults::Exchange;
use kafka_txn::testing::{Api, Faults};

use crate::evidence::Evidence;
use crate::text::shortened;

const MAX_LINES: usize = 1000;

/// Clones write to the same lines.
#[derive(Clone)]
pub(super) struct Transcript {
    started: Instant,
    lines: Arc<Mutex<VecDeque<(Duration, String)>>>,
}

impl Transcript {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), lines: Arc::default() }
    }

    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn note(&self, line: impl Display) {
        self.note_at(self.now(), line);
    }

    pub(super) fn note_at(&self, time: Duration, line: impl Display) {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.push_back((time, shortened(format!("{:.3}s {line}", time.as_secs_f64()))));
        if lines.len() > MAX_LINES {
            lines.pop_front();
        }
    }

    /// The `networks` must be as old as the transcript, so that their clocks agree.
    pub(super) fn tell(&self, networks: &[Faults], evidence: &Evidence) {
        let mut lines = Vec::from(self.lines.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let exchanges = networks.iter().flat_map(Faults::journal).filter(is_telling);
        lines.extend(exchanges.map(|exchange| (exchange.request().time(), exchange.to_string())));
        lines.sort_by_key(|(time, _)| *time);
        lines.iter().for_each(|(_, line)| evidence.note(line));
    }
}

/// Routine requests that went well would bury the others.
fn is_telling(exchange: &Exchange) -> bool {
    use Api::{ApiVersions, ConsumerGroupHeartbeat, Fetch, FindCoordinator, Heartbeat, Metadata};
    let routine = matches!(
        exchange.request().api(),
        None | Some(ApiVersions | ConsumerGroupHeartbeat | Fetch | FindCoordinator | Heartbeat | Metadata)
    );
    // Refusing a version of ApiVersions is how the handshake goes.
    let is_refused = !exchange.error_codes().is_empty() && exchange.request().api() != Some(ApiVersions);
    !routine || exchange.fault().is_some() || is_refused
}
