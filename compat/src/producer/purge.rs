/// Which records [`purge`](super::Producer::purge) gives up. By default, none.
#[derive(Clone, Copy, Debug, Default)]
pub struct PurgeConfig {
    pub(super) queue: bool,
    pub(super) inflight: bool,
    pub(super) non_blocking: bool,
}

impl PurgeConfig {
    /// Those that have not left. They are not written, and are reported as `PurgeQueue`.
    pub fn queue(self) -> Self {
        Self { queue: true, ..self }
    }

    /// Those that wait for a broker's answer. They may be written, and are reported as `PurgeInflight`.
    pub fn inflight(self) -> Self {
        Self { inflight: true, ..self }
    }

    /// Returns without waiting for the reports to be ready.
    pub fn non_blocking(self) -> Self {
        Self { non_blocking: true, ..self }
    }

    /// Undoes [`queue`](Self::queue).
    pub fn no_queue(self) -> Self {
        Self { queue: false, ..self }
    }

    /// Undoes [`inflight`](Self::inflight).
    pub fn no_inflight(self) -> Self {
        Self { inflight: false, ..self }
    }

    /// Undoes [`non_blocking`](Self::non_blocking).
    pub fn blocking(self) -> Self {
        Self { non_blocking: false, ..self }
    }
}
