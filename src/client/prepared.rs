//! Ending a prepared transaction by its token.
//!
//! This repeats EndTxn as the producer would have sent it. It never sends InitProducerId, which would abort.

use super::Client;
use crate::error::{Error, ErrorCode, ErrorKind, PreparedAbortError, PreparedCommitError};
use crate::protocol::classify;
use crate::protocol::routing::Target;
use crate::status::TransactionDescription;
use crate::transaction::{Fate, Held, PreparedToken};
use crate::types::TransactionVersion;
use crate::wire::{CoordinatorKey, EndTxn, Transactor};

enum Ended {
    AsWanted,
    /// With the coordinator's refusal.
    Otherwise(Error),
}

impl Client {
    /// Commits a prepared transaction, from any process. `Ok` means that it is committed, now or earlier, so
    /// repeating this is safe. It never touches another transaction.
    ///
    /// Call it before building a producer with the token's transactional id, which would abort the transaction.
    /// It keeps trying for the [operation timeout](crate::ClientBuilder::operation_timeout).
    pub async fn commit_prepared(&self, token: &PreparedToken) -> Result<(), PreparedCommitError> {
        match self.end_prepared(token, Fate::Committed).await.map_err(PreparedCommitError::Unknown)? {
            Ended::AsWanted => Ok(()),
            Ended::Otherwise(refusal) => {
                Err(PreparedCommitError::Lost(refusal.context("it timed out or was aborted")))
            }
        }
    }

    /// Aborts a prepared transaction, from any process. `Ok` means that it is aborted, now or earlier, so repeating
    /// this is safe. It never touches another transaction.
    pub async fn abort_prepared(&self, token: &PreparedToken) -> Result<(), PreparedAbortError> {
        match self.end_prepared(token, Fate::Aborted).await.map_err(PreparedAbortError::Unknown)? {
            Ended::AsWanted => Ok(()),
            Ended::Otherwise(refusal) => Err(PreparedAbortError::Committed(refusal)),
        }
    }

    /// A client that connected lazily may not have seen any metadata yet.
    pub(crate) async fn cluster_id(&self) -> Result<Option<String>, Error> {
        match self.0.control.cluster().id {
            None => Ok(self.cluster_metadata().await?.cluster_id),
            known => Ok(known),
        }
    }

    /// The error is why the fate is unknown.
    async fn end_prepared(&self, token: &PreparedToken, wanted: Fate) -> Result<Ended, Error> {
        let (id, Some(held)) = (token.transactional_id(), &token.held) else { return Ok(Ended::AsWanted) };
        if let Some(theirs) = &held.cluster
            && let Some(ours) = self.cluster_id().await?
            && *theirs != ours
        {
            let why =
                format_args!("the token is from cluster `{theirs}`, and these brokers are cluster `{ours}`");
            return Err(Error::config(why));
        }
        let from = held.transactor(id);
        let Some(refusal) = self.repeat_end(&from, wanted == Fate::Committed).await? else {
            return Ok(Ended::AsWanted);
        };
        let latest = match self.describe_transaction(id).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            described => described?,
        };
        // A broker that is cut off from its cluster answers from what it last knew, and so would its witness.
        if latest.as_ref().is_some_and(|latest| held.has_not_ended_in(latest)) {
            let why = "the coordinator has no record of its end, and may be cut off from its cluster";
            return Err(refusal.caused(ErrorKind::Unavailable, why));
        }
        // Under version 1 this code also comes once a late InitProducerId has erased the outcome.
        let ended_otherwise =
            refusal.code() == Some(ErrorCode::INVALID_TXN_STATE) && from.version == TransactionVersion::V2;
        if !ended_otherwise {
            let forgotten =
                || refusal.context("the transactional id has been used again or has expired since");
            if self.investigate(held, latest).await?.ok_or_else(forgotten)? == wanted {
                return Ok(Ended::AsWanted);
            }
        }
        Ok(Ended::Otherwise(refusal))
    }

    /// Returns the refusal if the transaction is no longer open, and the coordinator does not confirm the decision.
    async fn repeat_end(&self, from: &Transactor, commit: bool) -> Result<Option<Error>, Error> {
        let doing = format!("{} under id `{}`", if commit { "committing" } else { "aborting" }, from.id);
        self.retrying("the coordinator did not answer", || async {
            let coordinator = Target::Coordinator(CoordinatorKey::Transaction(from.id.clone()));
            let Err(code) = self.call(coordinator, EndTxn { from: from.clone(), commit }).await? else {
                return Ok(None);
            };
            let refusal = Error::refused(code, &doing);
            match (code, classify::end_txn(code)) {
                (ErrorCode::INVALID_TXN_STATE | ErrorCode::INVALID_PRODUCER_ID_MAPPING, _) => {
                    Ok(Some(refusal))
                }
                _ if refusal.kind() == ErrorKind::Fenced => Ok(Some(refusal)),
                (_, None) => Err(refusal.caused(ErrorKind::Unavailable, "the coordinator failed")),
                _ => Err(refusal),
            }
        })
        .await
    }

    /// Looks for traces of a transaction that has ended.
    async fn investigate(
        &self,
        held: &Held,
        latest: Option<TransactionDescription>,
    ) -> Result<Option<Fate>, Error> {
        match (latest.and_then(|latest| held.fate_in(&latest)), &held.witness) {
            (None, Some(witness)) => {
                let partitions = std::slice::from_ref(&witness.partition);
                let stored = self.committed_offsets(&witness.group, partitions).await?;
                Ok(stored.get(&witness.partition).and_then(|stored| witness.fate_in(stored)))
            }
            (fate, _) => Ok(fate),
        }
    }
}
