//! All that a driver takes from the world, in one place so that a simulation can replace it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::lock;
use crate::config::ClientSettings;
use crate::net::Dialer;

pub(crate) struct Environment {
    pub(crate) settings: ClientSettings,
    pub(crate) connector: Arc<Dialer>,
    pub(crate) runtime: tokio::runtime::Handle,
    pub(crate) nature: Nature,
    random: Mutex<fastrand::Rng>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Nature {
    Real,
    /// Everything follows from the seed and from tokio's clock, and no work leaves the runtime's thread.
    #[cfg_attr(not(feature = "testing"), allow(dead_code))]
    Simulated {
        seed: u64,
        began: Instant,
    },
}

impl Nature {
    /// Milliseconds since the Unix epoch.
    #[inline]
    pub(crate) fn wall_clock(&self) -> i64 {
        /// The start of 2026.
        const SIMULATED_START: i64 = 1_767_225_600_000;
        match self {
            Self::Real => super::wall_clock::now(),
            Self::Simulated { began, .. } => SIMULATED_START + (super::now() - *began).as_millis() as i64,
        }
    }
}

impl Environment {
    pub(crate) fn new(
        settings: ClientSettings,
        connector: Arc<Dialer>,
        runtime: tokio::runtime::Handle,
        nature: Nature,
    ) -> Self {
        let seed = match nature {
            Nature::Real => std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()),
            Nature::Simulated { seed, .. } => seed,
        };
        Self { settings, connector, runtime, nature, random: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    pub(crate) fn seed(&self) -> u64 {
        lock(&self.random).u64(..)
    }
}
