//! Fault injection that understands the Kafka protocol.
//!
//! [`Faults`] holds the rules. [`Faults::connector`] puts them between this crate's client and any cluster,
//! and a [`Proxy`] does the same for other clients.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use tokio::io::AsyncWriteExt;
//! use kafka_txn::Connector;
//! use kafka_txn::testing::{Api, Cluster, Fault, Faults, Proxy};
//!
//! let cluster = Cluster::start().await?;
//! let faults = Faults::new();
//!
//! // One line puts the cluster under the faults: give this connector to the client,
//! let connector = faults.connector(cluster.connector());
//! // or give any other client `proxy.address()`.
//! let proxy = Proxy::start(&cluster.addresses()[0], &faults).await?;
//!
//! faults.on(Api::EndTxn).commits().once().inject(Fault::drop_reply_and_cut());
//! faults.on(Api::Produce).partition("orders", 0).skip(2).times(3).inject(Fault::error(6));
//! let late = faults.on(Api::ApiVersions).once().inject(Fault::hold_request());
//!
//! // A client sends a request and crashes. Only then does the broker get the request.
//! # let api_versions_request = [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0, 0];
//! let mut stream = connector.connect(&cluster.addresses()[0]).await?;
//! stream.write_all(&api_versions_request).await?;
//! late.hit().await;
//! connector.crash();
//! late.release();
//! assert_eq!(late.settled().await.error_code(), Some(0));
//!
//! for exchange in faults.journal() {
//!     println!("{exchange}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Everything runs on tokio's clock and in a fixed order, so a test on a paused current-thread runtime with
//! an in-memory connector repeats exactly. The streams must be plaintext, and clients are shown no API version
//! newer than this module can read.

mod api;
mod call;
mod codec;
mod connector;
mod edits;
mod errors;
mod exchange;
mod fault;
mod inspect;
mod link;
mod network;
mod pipe;
mod proxy;
mod request;
mod route;
mod rule;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub use api::Api;
pub use connector::FaultyConnector;
pub use exchange::{Exchange, Outcome};
pub use fault::Fault;
use network::{Network, Reach, lock};
pub use proxy::Proxy;
pub use request::{ProducedBatch, Request};
pub use rule::{Rule, Selection};

use crate::{Address, Connector};

/// The rules, outages and journal of one test's network. Clones share them.
///
/// Rules are tried in the order they were added, and the first to catch a request decides its fault.
#[derive(Clone, Debug)]
pub struct Faults {
    network: Arc<Network>,
}

impl Default for Faults {
    fn default() -> Self {
        Self::new()
    }
}

/// Rules and settings.
impl Faults {
    /// A network on which nothing goes wrong yet.
    pub fn new() -> Self {
        Self { network: Arc::new(Network::new()) }
    }

    /// Wraps `inner` for one client process. Each connection spawns a task.
    pub fn connector(&self, inner: impl Connector) -> FaultyConnector {
        FaultyConnector::new(self.network.clone(), route::dial_with(inner))
    }

    /// Starts a rule for the requests of one [`Api`] or key number.
    pub fn on(&self, api: impl Into<i16>) -> Selection {
        Selection::new(self.network.clone(), Some(api.into()))
    }

    /// Starts a rule for requests of every API.
    pub fn on_any(&self) -> Selection {
        Selection::new(self.network.clone(), None)
    }

    /// Shows later connections no version of `api` above `newest`. A cap below the broker's oldest version
    /// hides the API.
    pub fn cap_version(&self, api: impl Into<i16>, newest: i16) {
        lock(&self.network.state).version_caps.insert(api.into(), newest);
    }

    /// Shows later connections no version of `api` below `oldest`, as a broker that has dropped them would.
    pub fn floor_version(&self, api: impl Into<i16>, oldest: i16) {
        lock(&self.network.state).version_floors.insert(api.into(), oldest);
    }

    /// Asks `latency` once for each later connection how long its frames take in each direction. The closure
    /// is given the broker's address, and must not use this `Faults`.
    pub fn set_latency(&self, latency: impl FnMut(&Address) -> Duration + Send + 'static) {
        *lock(&self.network.latency) = Some(Box::new(latency));
    }

    /// Removes every rule, lets go of what they hold, heals every broker and undoes [`freeze`](Self::freeze).
    /// Version caps, latency and the journal stay, and so do a connector's own crash or freeze.
    pub fn clear(&self) {
        let mut rules = Vec::new();
        self.network.change(|state| {
            rules = mem::take(&mut state.rules);
            rules.iter().for_each(|rule| rule.retire());
            state.set_reach(None, Reach::Open);
            state.frozen = false;
        });
    }
}

/// Outages. A broker is named by the address that is dialled, which is the one it advertises except for a
/// bootstrap connection under another name.
impl Faults {
    /// Loses every frame to and from a broker without a sign, and makes attempts to connect hang. A connection
    /// that lost a frame is cut when the broker is healed.
    pub fn blackhole(&self, broker: &Address) {
        self.network.change(|state| state.set_reach(Some(broker), Reach::Blackholed));
    }

    /// [`blackhole`](Self::blackhole) for every broker.
    pub fn blackhole_all(&self) {
        self.network.change(|state| state.set_reach(None, Reach::Blackholed));
    }

    /// Cuts the connections to a broker and refuses new ones.
    pub fn refuse(&self, broker: &Address) {
        self.network.change(|state| state.set_reach(Some(broker), Reach::Refused));
    }

    /// [`refuse`](Self::refuse) for every broker.
    pub fn refuse_all(&self) {
        self.network.change(|state| state.set_reach(None, Reach::Refused));
    }

    /// Ends a broker's blackhole or refusal.
    pub fn heal(&self, broker: &Address) {
        self.network.change(|state| state.set_reach(Some(broker), Reach::Open));
    }

    /// [`heal`](Self::heal) for every broker.
    pub fn heal_all(&self) {
        self.network.change(|state| state.set_reach(None, Reach::Open));
    }

    /// Cuts the connections to a broker. Nothing more gets through them, except requests that a fault is
    /// holding or delaying. Clients may connect again, unlike after [`FaultyConnector::crash`].
    pub fn cut(&self, broker: &Address) {
        self.network.change(|state| state.cut(Some(broker)));
    }

    /// [`cut`](Self::cut) for every broker.
    pub fn cut_all(&self) {
        self.network.change(|state| state.cut(None));
    }

    /// Stops all traffic and all attempts to connect, without losing anything.
    pub fn freeze(&self) {
        self.network.change(|state| state.frozen = true);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.network.change(|state| state.frozen = false);
    }
}

/// The journal.
impl Faults {
    /// The latest exchanges, in the order they were settled.
    pub fn journal(&self) -> Vec<Exchange> {
        lock(&self.network.state).journal.iter().cloned().collect()
    }

    /// Sets how many exchanges the journal keeps. The default is 10,000.
    pub fn set_journal_length(&self, exchanges: usize) {
        let mut state = lock(&self.network.state);
        state.journal_length = exchanges;
        state.trim_journal();
    }

    /// Waits until the journal has an exchange that is `wanted`, which may be an old one. Cancel safe.
    pub async fn wait_for(&self, mut wanted: impl FnMut(&Exchange) -> bool) -> Exchange {
        let mut seen = 0;
        let search = || {
            let state = lock(&self.network.state);
            let unseen = state.journaled - mem::replace(&mut seen, state.journaled);
            let fresh: Vec<_> =
                state.journal.range(state.journal.len().saturating_sub(unseen)..).cloned().collect();
            drop(state);
            fresh.into_iter().find(&mut wanted)
        };
        self.network.until(search).await
    }
}
