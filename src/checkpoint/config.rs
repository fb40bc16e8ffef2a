use std::time::Duration;

use crate::{Error, ProducerConfig};

/// The usual `transaction.max.timeout.ms`. An outage that outlasts the timeout loses what is prepared.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_BLOCK: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 1000;
pub(super) const MOST_WORKERS: u32 = 32_768;
const MOST_PENDING: usize = 100;

/// Settings of the [`CheckpointSink`](crate::CheckpointSink)s of one incarnation of a job.
#[derive(Clone, Debug)]
#[must_use]
pub struct CheckpointConfig {
    pub(super) name: String,
    pub(super) incarnation: u64,
    pub(super) workers: u32,
    pub(super) max_pending: usize,
    pub(super) allows_replay: bool,
    pub(super) producer: ProducerConfig,
}

impl CheckpointConfig {
    /// `name` starts every transactional id, and no other job on the cluster may have it. `incarnation` counts the
    /// job's starts: the engine durably raises it by one before it reads its checkpoint.
    pub fn new(name: impl Into<String>, incarnation: u64) -> Self {
        let producer = ProducerConfig::new().transaction_timeout(TRANSACTION_TIMEOUT).max_block(MAX_BLOCK);
        Self { name: name.into(), incarnation, workers: 1, max_pending: 4, allows_replay: false, producer }
    }

    /// The number of parallel sinks. It may differ from one incarnation to the next. Default: 1.
    pub fn workers(self, workers: u32) -> Self {
        Self { workers, ..self }
    }

    /// How many checkpoints with output a sink may have prepared and not committed. It keeps at most twice as many
    /// producers, and one more. Default: 4.
    pub fn max_pending(self, checkpoints: usize) -> Self {
        Self { max_pending: checkpoints, ..self }
    }

    /// Whether recovery goes on when it finds committed output that is newer than its checkpoint. The job will write that
    /// output again. Set it for one start, to go back on purpose or to accept a loss. Default: no.
    pub fn allow_replay(self, allow: bool) -> Self {
        Self { allows_replay: allow, ..self }
    }

    /// Changes the settings of the producers. They start with a transaction timeout of 15 minutes, and a
    /// [limit on blocking](ProducerConfig::max_block) of 1 minute.
    pub fn producer(self, change: impl FnOnce(ProducerConfig) -> ProducerConfig) -> Self {
        Self { producer: change(self.producer), ..self }
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        for (what, value, most) in [
            ("length of the job's name", self.name.len(), LONGEST_NAME),
            ("number of workers", self.workers as usize, MOST_WORKERS as usize),
            ("number of pending checkpoints", self.max_pending, MOST_PENDING),
        ] {
            if !(1..=most).contains(&value) {
                return Err(Error::config(format_args!(
                    "the {what} is {value}, but must be from 1 to {most}"
                )));
            }
        }
        self.producer.validate_transactional()
    }

    /// A zombie's request for an epoch aborts whatever its id has open, so no two incarnations share an id.
    pub(super) fn id(&self, incarnation: u64, worker: u32, slot: u64) -> String {
        format!("{}-{incarnation}-{worker}-{slot}", self.name)
    }

    /// An id that exists once a later incarnation has begun to recover. It never has a transaction.
    pub(super) fn tombstone(&self, incarnation: u64) -> String {
        format!("{}-{incarnation}-over", self.name)
    }
}
