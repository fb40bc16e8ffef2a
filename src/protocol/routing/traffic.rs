//! Counting and timing the requests that carry records.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::{Lane, Target};
use crate::lean::VecMap;
use crate::protocol::connection::CallId;
use crate::stats::BrokerStats;
use crate::types::BrokerId;
use crate::wire::Exchange;

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) totals: TrafficTotals,
    in_flight: VecMap<CallId, (BrokerId, Instant)>,
}

/// Clones share the numbers, so a handle can read them while the driver runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct TrafficTotals(Arc<Mutex<BTreeMap<BrokerId, BrokerStats>>>);

impl TrafficTotals {
    pub(crate) fn snapshot(&self) -> BTreeMap<BrokerId, BrokerStats> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<BrokerId, BrokerStats>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Traffic {
    pub(super) fn began(&mut self, now: Instant, id: CallId, target: &Target) {
        if let Target::Broker(broker, Lane::Produce | Lane::Held) = *target {
            self.in_flight.insert(id, (broker, now));
            self.totals.lock().entry(broker).or_default().in_flight += 1;
        }
    }

    pub(super) fn ended(&mut self, now: Instant, (id, exchange): &(CallId, Exchange)) {
        let Some((broker, began)) = self.in_flight.remove(id) else { return };
        let mut totals = self.totals.lock();
        let stats = totals.entry(broker).or_default();
        stats.in_flight -= 1;
        match exchange.is_answered() {
            true => stats.latency.add(now - began),
            false => stats.unanswered += 1,
        }
    }
}
