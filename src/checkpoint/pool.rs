//! One worker's transactional ids, which are numbered by *slot*.
//!
//! Slots come into use in order, so recovery can find them all. An id's next transaction erases how the last one
//! ended, so an id rests until the newest durable checkpoint no longer names it.

use std::collections::{BTreeSet, VecDeque};

use super::recovery::ensure_newest;
use super::{CheckpointConfig, SinkSnapshot};
use crate::{Client, Error, ErrorKind, OwnedTransaction, PreparedToken, TransactionalProducer};

/// Ids that one `begin` may give up before it takes the network for broken.
const MOST_RETIRED: usize = 8;

#[derive(Debug)]
pub(super) struct Pool {
    client: Client,
    config: CheckpointConfig,
    worker: u32,
    /// The slots that may have a transaction, now or later.
    live: BTreeSet<u64>,
    next_slot: u64,
    /// Oldest first.
    resting: VecDeque<(Lease, TransactionalProducer)>,
    durable: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Lease {
    slot: u64,
    /// The latest checkpoint whose snapshot has the transaction's token.
    pub(super) named_by: u64,
}

impl Pool {
    pub(super) fn new(client: Client, config: CheckpointConfig, worker: u32) -> Self {
        Self {
            client,
            config,
            worker,
            live: BTreeSet::new(),
            next_slot: 0,
            resting: VecDeque::new(),
            durable: None,
        }
    }

    pub(super) fn config(&self) -> &CheckpointConfig {
        &self.config
    }

    pub(super) async fn begin(&mut self) -> Result<(Lease, OwnedTransaction), Error> {
        for _ in 0..MOST_RETIRED {
            let (slot, mut producer) = self.take().await?;
            // Under transaction version 1, it is the first `begin` that asks for the next epoch. This one is a trial,
            // since the owned one gives no chance to look at the producer.
            let ready = producer.begin().await.map(drop);
            if producer.may_fence_itself() {
                self.live.remove(&slot);
                continue;
            }
            ready?;
            let transaction = producer.begin_owned().await?;
            return Ok((Lease { slot, named_by: 0 }, transaction));
        }
        let why =
            format_args!("the first request for an epoch went unanswered for {MOST_RETIRED} ids in a row");
        Err(Error::new(ErrorKind::Network, why))
    }

    async fn take(&mut self) -> Result<(u64, TransactionalProducer), Error> {
        if self.resting.front().is_some_and(|(lease, _)| self.durable > Some(lease.named_by))
            && let Some((lease, producer)) = self.resting.pop_front()
        {
            return Ok((lease.slot, producer));
        }
        let (slot, config) = (self.next_slot, &self.config);
        let id = config.id(config.incarnation, self.worker, slot);
        let producer = self.client.transactional_producer(&id, config.producer.clone()).await?;
        // A successor leaves its mark before it looks for ids. So either it finds this one, or we find the mark.
        ensure_newest(&self.client, config).await?;
        self.live.insert(slot);
        self.next_slot += 1;
        Ok((slot, producer))
    }

    pub(super) fn give_back(&mut self, lease: Lease, producer: TransactionalProducer) {
        self.resting.push_back((lease, producer));
    }

    pub(super) fn note_durable(&mut self, checkpoint: u64) {
        self.durable = self.durable.max(Some(checkpoint));
    }

    pub(super) fn snapshot(&self, checkpoint: u64, tokens: Vec<PreparedToken>) -> SinkSnapshot {
        SinkSnapshot {
            name: self.config.name.clone(),
            incarnation: self.config.incarnation,
            checkpoint,
            worker: self.worker,
            workers: self.config.workers,
            live: self.live.iter().copied().collect(),
            next_slot: self.next_slot,
            tokens,
        }
    }
}
