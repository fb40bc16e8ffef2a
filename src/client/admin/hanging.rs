//! Finding and aborting transactions that a partition holds open and no coordinator will end (KIP-664).
//!
//! A partition joins a transaction at the coordinator before its first write, and leaves it only once its
//! marker is written. So a transaction hangs if the partition shows it both before and after a moment at
//! which the coordinator did not count that partition. No clock is needed for this, which matters because
//! the only time that a partition reports is the one that the producer put on its records.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::client::Client;
use crate::description::{ConfigResource, HangingTransaction, ProducerDescription, TransactionFilter};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::routing::{Lane, Target};
use crate::status::{TransactionDescription, TransactionState};
use crate::types::TopicPartition;
use crate::wire::{CoordinatorKey, InitProducerId, Leader, ListTransactions, WriteAbortMarker};

const COORDINATORS_LOG: &str = "__transaction_state";
/// Kafka's default for `transaction.max.timeout.ms`.
const USUAL_MAX_TIMEOUT_MS: i64 = 15 * 60 * 1000;

type Owner = (String, TransactionDescription);

impl Client {
    /// The transactions that hang in `partitions`, in order. One that is merely open, however long, or
    /// whose markers are on their way, is not among them.
    ///
    /// A transaction whose producer id no coordinator remembers counts only once its last record is older
    /// than the brokers' `transaction.max.timeout.ms`. To judge that case, the client must be allowed to
    /// describe every transactional id and the topic `__transaction_state`, or it gets an error.
    pub async fn hanging_transactions(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<Vec<HangingTransaction>, Error> {
        let attempt = || async { self.judge(self.open_transactions(partitions).await?).await };
        self.retrying("the search for hanging transactions did not finish", attempt).await
    }

    /// Writes the abort marker that a hanging transaction lacks, which lets the partition's readers go on.
    ///
    /// It checks again first, and refuses with [`ErrorKind::InvalidState`] if the transaction has ended, if
    /// a coordinator will end it after all, or if it may be part of one that committed. If its producer still
    /// has the same epoch, that producer is **fenced**, since the marker could otherwise hit its next transaction.
    pub async fn abort_hanging_transaction(&self, hanging: &HangingTransaction) -> Result<(), Error> {
        let HangingTransaction { partition, start_offset, .. } = hanging;
        let doing = format!("aborting the transaction at offset {start_offset} of {partition}");
        let refuse = |why: &str| Err(Error::new(ErrorKind::InvalidState, format_args!("{doing}: {why}")));
        let may_have_landed = AtomicBool::new(false);
        let attempt = || async {
            let mut open = self.open_transactions(slice::from_ref(partition)).await?;
            open.retain(|it| it.is_same(hanging));
            if open.is_empty() {
                return if may_have_landed.load(Ordering::Relaxed) { Ok(()) } else { refuse("it has ended") };
            }
            let Some(HangingTransaction { producer, owner, .. }) = self.judge(open).await?.pop() else {
                return refuse("it does not hang, so its coordinator decides how it ends");
            };
            if let Some((id, owner)) = owner {
                match (i32::from(owner.identity.epoch) - i32::from(producer.identity.epoch), owner.state) {
                    // Under transaction version 2, this is what a lost commit marker leaves.
                    (1, TransactionState::CompleteCommit) => {
                        return refuse(&format!(
                            "it may be part of the last transaction of `{id}`, which committed; \
                             if it is not, start a producer with that id and try again"
                        ));
                    }
                    // Fencing would abort that transaction, which may be a prepared one.
                    (0, TransactionState::Ongoing) => {
                        return refuse(&format!(
                            "`{id}` has another transaction open; stop its producer first"
                        ));
                    }
                    (0, _) => {
                        self.fence(id.into(), &owner).await?;
                        return Err(Error::new(
                            ErrorKind::Unavailable,
                            "the producer was fenced only just now",
                        ));
                    }
                    _ => {}
                }
            }
            self.write_abort_marker(partition, &producer, &doing, &may_have_landed).await
        };
        self.retrying(&format!("{doing} did not finish"), attempt).await
    }

    /// The suspects. None has an owner yet.
    async fn open_transactions(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<Vec<HangingTransaction>, Error> {
        let mut open = Vec::new();
        for (partition, producers) in self.producers(partitions).await? {
            open.extend(producers.into_iter().filter_map(|producer| {
                let start_offset = producer.open_since?;
                Some(HangingTransaction { partition: partition.clone(), start_offset, producer, owner: None })
            }));
        }
        open.sort_by(|a, b| (&a.partition, a.start_offset).cmp(&(&b.partition, b.start_offset)));
        Ok(open)
    }

    /// Keeps those of the `open` transactions that hang.
    async fn judge(&self, mut open: Vec<HangingTransaction>) -> Result<Vec<HangingTransaction>, Error> {
        let mut owners = self.owners(&open).await?;
        let is_orphan =
            |owners: &BTreeMap<_, _>, it: &HangingTransaction| !owners.contains_key(&it.producer_id());
        if open.iter().any(|it| is_orphan(&owners, it)) {
            let expired_before =
                self.0.environment.nature.wall_clock().saturating_sub(self.max_timeout_ms().await?);
            open.retain(|it| !is_orphan(&owners, it) || it.producer.last_timestamp < Some(expired_before));
        }
        if open.iter().any(|it| is_orphan(&owners, it)) {
            owners = self.owners_beyond_doubt(&open).await?;
        }
        open.retain_mut(|it| {
            it.owner = owners.get(&it.producer_id()).cloned();
            it.owner.as_ref().is_none_or(|(_, owner)| !may_end(owner, it))
        });
        if open.is_empty() {
            return Ok(open);
        }
        let partitions: Vec<_> = open.iter().map(|it| it.partition.clone()).collect();
        let still_open = self.open_transactions(&partitions).await?;
        open.retain(|it| still_open.iter().any(|later| later.is_same(it) && later.producer == it.producer));
        Ok(open)
    }

    /// By producer id.
    async fn owners(&self, open: &[HangingTransaction]) -> Result<BTreeMap<i64, Owner>, Error> {
        let (wanted, mut owners) =
            (BTreeSet::from_iter(open.iter().map(|it| it.producer_id())), BTreeMap::new());
        // An empty filter would list everything.
        if wanted.is_empty() {
            return Ok(owners);
        }
        let filter = wanted.into_iter().fold(TransactionFilter::new(), TransactionFilter::producer_id);
        for listed in self.gather(&ListTransactions(filter), "transactions").await? {
            let described = self.describe_transaction(&listed.transactional_id).await?;
            // An id that has gone on to another producer id has finished with this one.
            if let Some(owner) = described.filter(|it| it.identity.producer_id == listed.producer_id) {
                owners.insert(listed.producer_id, (listed.transactional_id, owner));
            }
        }
        Ok(owners)
    }

    /// As [`Self::owners`], but fails if an id may have been left out. Brokers silently omit the ids that
    /// a client may not describe, and nobody lists those whose coordinator is down or moving.
    async fn owners_beyond_doubt(&self, open: &[HangingTransaction]) -> Result<BTreeMap<i64, Owner>, Error> {
        let blind =
            |error: Error| error.context("cannot tell whether a coordinator knows an open transaction");
        let unused_id = self.random_id();
        self.describe_transaction(&unused_id).await.map_err(blind)?;
        let before = self.coordinators().await.map_err(blind)?;
        let owners = self.owners(open).await?;
        if before.iter().any(|it| it.broker.is_none()) || self.coordinators().await? != before {
            return Err(blind(Error::new(ErrorKind::Unavailable, "a coordinator is down or moving")));
        }
        Ok(owners)
    }

    /// Empty on a cluster that keeps its transactions elsewhere.
    async fn coordinators(&self) -> Result<Vec<Leader>, Error> {
        let log = self.metadata(vec![COORDINATORS_LOG.into()]).await?.topics.remove(0);
        match log.error {
            ErrorCode::NONE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::INVALID_TOPIC_EXCEPTION => {
                Ok(log.leaders)
            }
            code => Err(Error::refused(code, format_args!("looking up topic `{COORDINATORS_LOG}`"))),
        }
    }

    async fn max_timeout_ms(&self) -> Result<i64, Error> {
        let broker = ConfigResource::Broker(self.metadata(Vec::new()).await?.controller);
        let settings = match self.describe_config(&broker).await {
            Err(error) if !error.is_retriable() => BTreeMap::new(),
            settings => settings?,
        };
        let set = settings.get("transaction.max.timeout.ms").and_then(|entry| entry.value()?.parse().ok());
        Ok(set.unwrap_or(USUAL_MAX_TIMEOUT_MS))
    }

    async fn fence(&self, id: Arc<str>, owner: &TransactionDescription) -> Result<(), Error> {
        // Naming the epoch leaves a successor alone, should one have started meanwhile.
        let request = InitProducerId {
            transactional_id: Some(id.clone()),
            transaction_timeout: owner.timeout,
            current: Some(owner.identity),
        };
        match self.call(Target::Coordinator(CoordinatorKey::Transaction(id.clone())), request).await? {
            Ok(_) | Err(ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH) => Ok(()),
            Err(code) => Err(Error::refused(code, format_args!("fencing transactional id `{id}`"))),
        }
    }

    async fn write_abort_marker(
        &self,
        partition: &TopicPartition,
        producer: &ProducerDescription,
        doing: &str,
        may_have_landed: &AtomicBool,
    ) -> Result<(), Error> {
        let leader = self.routes(slice::from_ref(partition)).await?[partition].broker;
        // The partition refuses the marker if it has seen a newer epoch of either kind since it was asked.
        let marker = WriteAbortMarker {
            partition: partition.clone(),
            identity: producer.identity,
            coordinator_epoch: producer.coordinator_epoch.max(0),
        };
        may_have_landed.store(true, Ordering::Relaxed);
        let reply = self.call(Target::Broker(leader, Lane::Held), marker).await?;
        reply.accepted(doing).map_err(Error::behind_if_unknown)
    }
}

impl HangingTransaction {
    fn producer_id(&self) -> i64 {
        self.producer.identity.producer_id
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.partition, self.start_offset, self.producer_id())
            == (&other.partition, other.start_offset, other.producer_id())
    }
}

/// Whether the coordinator owes the partition a marker, or knows too little to say that it does not.
fn may_end(owner: &TransactionDescription, open: &HangingTransaction) -> bool {
    use TransactionState::*;
    // A deposed coordinator may lack epochs that the partition has seen.
    let is_stale = owner.identity.epoch < open.producer.identity.epoch;
    is_stale
        || match owner.state {
            Empty | CompleteCommit | CompleteAbort | Dead => false,
            Ongoing | PrepareCommit | PrepareAbort | PrepareEpochFence => {
                owner.partitions.contains(&open.partition)
            }
            Unknown => true,
        }
}
