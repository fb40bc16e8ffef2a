//! The command line, payloads and result line that the Rust contestants share.

mod args;
mod meter;
pub mod process;

use std::time::Duration;

pub use args::{Args, Payload, Payloads};
pub use meter::Meter;

pub const KEY_BYTES: usize = 16;
pub const BATCH_BYTES: usize = 1_000_000;
pub const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// Records between looks at the clock, and between latency samples.
pub const STRIDE: usize = 256;
