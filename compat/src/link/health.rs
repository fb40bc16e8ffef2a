//! Which brokers can be reached, and the errors that tell the program so.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_txn::{Activity, Address, ErrorKind};

use super::sockets::UNRESOLVED;
use crate::error::RDKafkaErrorCode;

/// A broker that keeps failing in the same way is reported this often.
const REPEAT_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Health {
    pub(super) brokers: BTreeMap<Address, Broker>,
    uses_tls: bool,
}

pub(super) struct Broker {
    /// `None` for a bootstrap address that the cluster does not advertise.
    pub(super) id: Option<i32>,
    pub(super) state: State,
    pub(super) since: Instant,
    pub(super) connects: i64,
    pub(super) disconnects: i64,
    reported: Option<(RDKafkaErrorCode, Instant)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// No connection has been needed.
    Init,
    Up,
    Down,
}

impl Default for Broker {
    fn default() -> Self {
        Self {
            id: None,
            state: State::Init,
            since: Instant::now(),
            connects: 0,
            disconnects: 0,
            reported: None,
        }
    }
}

impl Health {
    pub(super) fn new(uses_tls: bool) -> Self {
        Self { brokers: BTreeMap::new(), uses_tls }
    }

    /// Takes the cluster's own list, and forgets the brokers that have left it.
    pub(super) fn learn(&mut self, listed: &BTreeMap<i32, Address>) {
        let is_listed = |address: &Address| listed.values().any(|it| it == address);
        self.brokers.retain(|address, it| it.id.is_none() || it.state == State::Up || is_listed(address));
        listed
            .iter()
            .for_each(|(&id, address)| self.brokers.entry(address.clone()).or_default().id = Some(id));
    }

    pub(super) fn is_any_up(&self) -> bool {
        self.brokers.values().any(|it| it.state == State::Up)
    }

    /// Returns the errors to report.
    pub(super) fn note(&mut self, address: &Address, activity: &Activity) -> Vec<(RDKafkaErrorCode, String)> {
        let broker = self.brokers.entry(address.clone()).or_default();
        match activity {
            Activity::Opened { .. } => (broker.connects, broker.reported) = (broker.connects + 1, None),
            Activity::Closed { .. } => broker.disconnects += 1,
            _ => {}
        }
        let state = if broker.connects > broker.disconnects { State::Up } else { State::Down };
        if std::mem::replace(&mut broker.state, state) != state {
            broker.since = Instant::now();
        }
        let Activity::Failed { error, .. } = activity else { return Vec::new() };
        let code = match error.kind() {
            // A refused login comes with the broker's code, and a refused certificate without one.
            ErrorKind::Authentication if self.uses_tls && error.code().is_none() => RDKafkaErrorCode::SSL,
            ErrorKind::Authentication => RDKafkaErrorCode::Authentication,
            _ if error.to_string().contains(UNRESOLVED) => RDKafkaErrorCode::Resolve,
            _ => RDKafkaErrorCode::BrokerTransportFailure,
        };
        if broker.reported.is_some_and(|(last, at)| last == code && at.elapsed() < REPEAT_AFTER) {
            return Vec::new();
        }
        broker.reported = Some((code, Instant::now()));
        let mut errors = vec![(code, error.to_string())];
        if self.brokers.values().all(|it| it.state == State::Down) {
            let count = self.brokers.len();
            errors.push((RDKafkaErrorCode::AllBrokersDown, format!("{count}/{count} brokers are down")));
        }
        errors
    }
}
