//! What the tests share: a cluster, a context that records its callbacks, and ways to wait.

mod bed;
mod lists;
mod outage;
mod recorder;
mod waiting;

pub(crate) use bed::{Bed, configure, unique};
pub(crate) use lists::{list, offsets, partitions};
pub(crate) use outage::{ClosedPort, SilentBroker};
pub(crate) use recorder::{Recorder, Step};
pub(crate) use waiting::{
    BRIEF, LONG, TICK, assert_quiet, next, next_error, poll_until, take, text, wait_for, wait_until, within,
};

/// Properties of a client or a topic.
pub(crate) type Properties<'a> = &'a [(&'a str, &'a str)];
