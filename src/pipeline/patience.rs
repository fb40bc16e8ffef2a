//! Riding out faults.

use std::time::Duration;

use crate::error::{Error, ErrorKind};

/// After this many failures in a row of a kind that says neither "transient" nor "for good", it is for good.
const DOUBTFUL_IN_A_ROW: u32 = 10;

pub(super) fn pause_after(failures: u32) -> Duration {
    Duration::from_millis(20 << failures.saturating_sub(1).min(8)).min(Duration::from_secs(3))
}

/// Repeats a call that is harmless to repeat, through an outage of any length.
pub(super) async fn patiently<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut failures = 0;
    loop {
        match attempt().await {
            Err(error) if error.is_retriable() => {
                tracing::warn!(%error, "the pipeline waits for the cluster")
            }
            result => return result,
        }
        failures += 1;
        tokio::time::sleep(pause_after(failures)).await;
    }
}

/// The checkpoints that have failed since one succeeded.
#[derive(Debug, Default)]
pub(super) struct Streak {
    pub(super) failures: u32,
    doubtful: u32,
}

impl Streak {
    /// Fails with `cause` if doing the same work again is no use.
    pub(super) fn judge(&mut self, cause: &Error) -> Result<(), Error> {
        let may_pass = match cause.kind() {
            // Whether there is a successor is found out before the next transaction.
            ErrorKind::Fenced => true,
            ErrorKind::Broker
            | ErrorKind::ProducerExpired
            | ErrorKind::CorruptBatch
            | ErrorKind::LogTruncated => {
                self.doubtful += 1;
                self.doubtful < DOUBTFUL_IN_A_ROW
            }
            _ => cause.is_retriable(),
        };
        if may_pass { Ok(()) } else { Err(cause.clone()) }
    }
}
