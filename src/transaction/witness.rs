//! A group offset that commits with a prepared transaction, and shows its outcome after the coordinator has
//! forgotten it.
//!
//! The offset counts the id's committed prepared transactions. An aborted one leaves its number to the next, so
//! the metadata names who took the latest numbers. It also names the series, since a group that has expired
//! counts from 0 again.

use super::{Fate, GroupOffsets, TransactionalProducer};
use crate::error::{CommitError, Error};
use crate::types::{CommittedOffset, Position, ProducerIdentity, TopicPartition};

const HEADING: &str = "kafka-txn-witness:1";
/// About 2 KiB at most, which is half of what brokers take by default.
const AUTHORS_KEPT: usize = 64;

/// What one transaction leaves behind if it commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Witness {
    pub(crate) group: String,
    pub(crate) partition: TopicPartition,
    pub(super) offset: i64,
    pub(super) series: ProducerIdentity,
    pub(super) author: ProducerIdentity,
}

/// What the group holds.
struct Register {
    offset: i64,
    series: ProducerIdentity,
    /// Of `offset`, `offset - 1` and so on.
    authors: Vec<ProducerIdentity>,
}

impl Register {
    fn new(series: ProducerIdentity) -> Self {
        Self { offset: 0, series, authors: Vec::new() }
    }

    fn read(stored: &CommittedOffset) -> Option<Self> {
        let mut identities =
            stored.metadata().strip_prefix(HEADING)?.strip_prefix(' ')?.split(' ').map(|pair| {
                let (producer_id, epoch) = pair.split_once('.')?;
                ProducerIdentity::from_wire(producer_id.parse().ok()?, epoch.parse().ok()?)
            });
        let (offset, series) = (stored.position.offset, identities.next()??);
        Some(Self { offset, series, authors: identities.collect::<Option<_>>()? })
    }

    fn offsets(&self, group: &str, partition: &TopicPartition) -> GroupOffsets {
        let identities = [&self.series].into_iter().chain(self.authors.iter().take(AUTHORS_KEPT));
        let pairs: String = identities.map(|it| format!(" {}.{}", it.producer_id, it.epoch)).collect();
        GroupOffsets::without_member(group).with_metadata(
            partition.clone(),
            Position::new(self.offset),
            &format!("{HEADING}{pairs}"),
        )
    }
}

impl Witness {
    /// `stored` must be stable, and read after the transaction ended.
    pub(crate) fn fate_in(&self, stored: &CommittedOffset) -> Option<Fate> {
        let register = Register::read(stored).filter(|register| register.series == self.series)?;
        match register.offset - self.offset {
            -1 => Some(Fate::Aborted),
            since => {
                let author = register.authors.get(usize::try_from(since).ok()?)?;
                Some(if *author == self.author { Fate::Committed } else { Fate::Aborted })
            }
        }
    }
}

impl TransactionalProducer {
    /// Makes this producer's prepared transactions leave a witness, so that their tokens still tell "committed"
    /// from "lost" after the transactional id has moved on, for up to 64 later ones.
    ///
    /// The witness is an offset of the group `{transactional id}.witness` for partition 0 of `topic`, so this takes
    /// Read permission on both. It expires as any group's offsets do. This runs a transaction, which
    /// commits a starting value if there is none yet, and which [`settle`](Self::settle) speaks of afterwards.
    pub async fn keep_witness(&mut self, topic: &str) -> Result<(), Error> {
        let (group, partition) = (self.witness_group(), TopicPartition::new(topic, 0));
        self.client.partitions(topic).await?;
        // Beginning first waits out, or refuses, an earlier transaction that holds the offset.
        let guard = self.open().await?;
        if self.register(&partition).await?.is_none() {
            guard.send_offsets(Register::new(self.identity()).offsets(&group, &partition)).await?;
        }
        self.request_commit();
        self.committed().await.map_err(|error: CommitError| error.cause().context("starting the witness"))?;
        self.witness = Some(partition);
        Ok(())
    }

    /// The witness of the open transaction, and the offsets that make it so.
    pub(super) async fn next_witness(&self) -> Result<Option<(Witness, GroupOffsets)>, Error> {
        let Some(partition) = self.witness.clone() else { return Ok(None) };
        let (group, author) = (self.witness_group(), self.identity());
        let mut register = self.register(&partition).await?.unwrap_or_else(|| Register::new(author));
        register.offset += 1;
        register.authors.insert(0, author);
        let offsets = register.offsets(&group, &partition);
        Ok(Some((
            Witness { group, partition, offset: register.offset, series: register.series, author },
            offsets,
        )))
    }

    async fn register(&self, partition: &TopicPartition) -> Result<Option<Register>, Error> {
        let group = self.witness_group();
        let stored = self.client.committed_offsets(&group, std::slice::from_ref(partition)).await?;
        let read = |stored| {
            Register::read(stored).filter(|register| register.offset < i64::MAX).ok_or_else(|| {
                Error::config(format_args!(
                    "group `{group}` has an offset for {partition} that is no witness"
                ))
            })
        };
        stored.get(partition).map(read).transpose()
    }

    fn witness_group(&self) -> String {
        format!("{}.witness", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_series_and_number_decide() {
        let (series, author) =
            (ProducerIdentity { producer_id: 7, epoch: 0 }, ProducerIdentity { producer_id: 7, epoch: 5 });
        let witness =
            Witness { group: "g".into(), partition: TopicPartition::new("t", 0), offset: 3, series, author };
        for (offset, identities, fate) in [
            (3, "7.0 7.5 7.4", Some(Fate::Committed)),
            (5, "7.0 7.8 7.7 7.5", Some(Fate::Committed)),
            (2, "7.0 7.4", Some(Fate::Aborted)),
            (3, "7.0 7.6 7.4", Some(Fate::Aborted)),
            (4, "7.0 7.7 7.6", Some(Fate::Aborted)),
            (5, "7.0 7.8 7.7", None),
            (1, "7.0 7.3", None),
            (2, "7.9 7.11 7.10", None),
            (3, "7.0 seven", None),
        ] {
            let metadata = Some(format!("{HEADING} {identities}").into());
            let stored = CommittedOffset { position: Position::new(offset), metadata };
            assert_eq!(witness.fate_in(&stored), fate, "{offset} {identities}");
        }
    }
}
