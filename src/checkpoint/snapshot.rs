use std::fmt;
use std::str::FromStr;

use super::config::MOST_WORKERS;
use crate::envelope::Format;
use crate::{Error, PreparedToken};

const FORMAT: Format = Format { label: "kafka-txn-sink", version: 1, noun: "sink snapshot" };

/// One [`CheckpointSink`](crate::CheckpointSink)'s part of a checkpoint.
///
/// `to_string` gives one line of ASCII to store, and `parse` reads it back, in this release or a later one. The
/// line has a version and a checksum, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "output that no saved checkpoint names is aborted by the next recovery"]
pub struct SinkSnapshot {
    pub(super) name: String,
    pub(super) incarnation: u64,
    pub(super) checkpoint: u64,
    pub(super) worker: u32,
    pub(super) workers: u32,
    /// The slots in use. Others below `next_slot` never have a transaction again, and their ids may have expired.
    pub(super) live: Vec<u64>,
    pub(super) next_slot: u64,
    pub(super) tokens: Vec<PreparedToken>,
}

impl SinkSnapshot {
    /// The job's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The incarnation that took it.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// How many workers that incarnation had, and so how many snapshots its checkpoints have.
    pub fn workers(&self) -> u32 {
        self.workers
    }

    /// The number of the checkpoint that it was taken for.
    pub fn checkpoint(&self) -> u64 {
        self.checkpoint
    }

    /// The worker that took it, from 0.
    pub fn worker(&self) -> u32 {
        self.worker
    }

    /// The transactions that were prepared and not yet committed, oldest first. After a failed recovery,
    /// [`Client::commit_prepared`](crate::Client::commit_prepared) tells what became of each.
    pub fn tokens(&self) -> &[PreparedToken] {
        &self.tokens
    }
}

impl fmt::Display for SinkSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = FORMAT.write();
        fields.text(&self.name).number(self.incarnation).number(self.checkpoint);
        fields.number(self.worker).number(self.workers).number(self.next_slot).number(self.live.len() as u64);
        self.live.iter().for_each(|&slot| _ = fields.number(slot));
        fields.number(self.tokens.len() as u64);
        self.tokens.iter().for_each(|token| _ = fields.text(&token.to_string()));
        f.write_str(&fields.finish())
    }
}

impl FromStr for SinkSnapshot {
    type Err = Error;

    /// The error's kind is `Config` for a damaged snapshot, and `Unsupported` for one from a newer release.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut fields = FORMAT.read(text)?;
        let name = fields.text("name")?;
        let (incarnation, checkpoint) = (fields.number("incarnation")?, fields.number("checkpoint")?);
        let (worker, workers) = (fields.number("worker")?, fields.number("number of workers")?);
        if worker >= workers || workers > MOST_WORKERS {
            return Err(fields.invalid("worker"));
        }
        let next_slot = fields.number("next slot")?;
        let live = (0..fields.number::<u32>("number of slots")?).map(|_| fields.number("slot"));
        let live = live.collect::<Result<_, _>>()?;
        let tokens = (0..fields.number::<u32>("number of tokens")?).map(|_| fields.text("token")?.parse());
        let tokens = tokens.collect::<Result<_, _>>()?;
        fields.finish()?;
        Ok(Self { name, incarnation, checkpoint, worker, workers, live, next_slot, tokens })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored snapshots outlive releases, so neither this file nor these values may ever change.
    #[test]
    fn a_snapshot_of_format_1_opens() {
        let text = include_str!("../../fixtures/tokens/v1-sink-snapshot.txt");
        let token = include_str!("../../fixtures/tokens/v1-transaction-version-2.txt").parse().unwrap();
        let snapshot = SinkSnapshot {
            name: "totals".into(),
            incarnation: 7,
            checkpoint: 1200,
            worker: 1,
            workers: 3,
            live: vec![0, 2, 3],
            next_slot: 4,
            tokens: vec![token],
        };
        assert_eq!(text.parse::<SinkSnapshot>().unwrap(), snapshot);
        assert_eq!(snapshot.to_string(), text.trim());
    }
}
