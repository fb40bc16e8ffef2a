//! Finding the transactional ids that earlier incarnations may have left open, and fencing them.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::recovery::{AT_ONCE, exists};
use super::{CheckpointConfig, SinkSnapshot};
use crate::{Client, Error, ErrorKind, TransactionState};

/// How many of the latest incarnations are searched, besides that of the checkpoint.
const INCARNATIONS_SEARCHED: u64 = 256;

struct Leftover {
    id: String,
    /// It came into use after the checkpoint and has committed, which only a later checkpoint allows.
    shows_later_checkpoint: bool,
}

pub(super) async fn abort(
    client: &Client,
    config: &CheckpointConfig,
    snapshots: &[SinkSnapshot],
) -> Result<(), Error> {
    let search = Search { client, config, snapshots };
    let mut found = search.everywhere().await?;
    // Fencing erases the evidence, so none is fenced before all are seen.
    if let Some(Leftover { id, .. }) =
        found.iter().find(|it| it.shows_later_checkpoint && !config.allows_replay)
    {
        return Err(Error::new(
            ErrorKind::StaleCheckpoint,
            format_args!(
                "`{id}` has committed the output of a later checkpoint, which would be written twice: \
             recover from the newest, or set `allow_replay`"
            ),
        ));
    }
    // Fencing these would erase what a second recovery from this checkpoint must learn. A zombie cannot use them
    // again, since it can never save a checkpoint that leaves them out.
    let named: BTreeSet<_> =
        snapshots.iter().flat_map(|it| &it.tokens).map(|it| it.transactional_id()).collect();
    found.retain(|it| !named.contains(it.id.as_str()));
    all(found.iter().map(|it| search.fence(&it.id)).collect()).await.map(drop)
}

struct Search<'a> {
    client: &'a Client,
    config: &'a CheckpointConfig,
    snapshots: &'a [SinkSnapshot],
}

impl Search<'_> {
    /// The incarnation that saved the checkpoint had dealt with all before it.
    async fn everywhere(&self) -> Result<Vec<Leftover>, Error> {
        let (ours, saver) = (self.config.incarnation, self.snapshots.first().map(|it| it.incarnation));
        let oldest = ours.saturating_sub(INCARNATIONS_SEARCHED).max(saver.unwrap_or(0));
        let incarnations: BTreeSet<_> = saver.into_iter().chain(oldest..ours).collect();
        let found = all(incarnations.into_iter().map(|it| self.in_incarnation(it)).collect()).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn in_incarnation(&self, incarnation: u64) -> Result<Vec<Leftover>, Error> {
        let tombstone = self.config.tombstone(incarnation);
        if !exists(self.client, &tombstone).await? {
            self.fence(&tombstone).await?;
        }
        // An incarnation without a checkpoint may have had any number of workers.
        let mut workers = self.config.workers.max(self.snapshots.first().map_or(0, |it| it.workers));
        while exists(self.client, &self.config.id(incarnation, workers, 0)).await? {
            workers += 1;
        }
        let found = all((0..workers).map(|worker| self.of_worker(incarnation, worker)).collect()).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn of_worker(&self, incarnation: u64, worker: u32) -> Result<Vec<Leftover>, Error> {
        let snapshot = self.snapshots.iter().find(|it| (it.incarnation, it.worker) == (incarnation, worker));
        let id = |slot| self.config.id(incarnation, worker, slot);
        let live = snapshot.map_or(&[][..], |it| &it.live).iter();
        let mut found: Vec<_> =
            live.map(|&slot| Leftover { id: id(slot), shows_later_checkpoint: false }).collect();
        for id in (snapshot.map_or(0, |it| it.next_slot)..u64::MAX).map(id) {
            let Some(latest) = self.client.describe_transaction(&id).await? else { break };
            let shows_later_checkpoint =
                matches!(latest.state(), TransactionState::PrepareCommit | TransactionState::CompleteCommit);
            found.push(Leftover { id, shows_later_checkpoint });
        }
        Ok(found)
    }

    async fn fence(&self, id: &str) -> Result<(), Error> {
        self.client.transactional_producer(id, self.config.producer.clone()).await.map(drop)
    }
}

async fn all<T>(steps: Vec<impl Future<Output = Result<T, Error>>>) -> Result<Vec<T>, Error> {
    stream::iter(steps).buffered(AT_ONCE).try_collect().await
}
