//! The pipeline's transactional producer, which is replaced whenever it is finished and has no successor.

use std::sync::Arc;
use std::time::Duration;

use super::config::Settings;
use super::patience::{patiently, pause_after};
use crate::client::Client;
use crate::error::{CommitError, Error, ErrorCode, ErrorKind};
use crate::group::GroupConsumer;
use crate::status::{TransactionDescription, TransactionState};
use crate::transaction::{BeginError, GroupOffsets, OwnedTransaction, TransactionalProducer, Writer};
use crate::types::ProducerIdentity;

/// A successor takes the transactional id and the instance id at about the same time. This is how long it gets for
/// the second, before the first is taken to have been a timeout.
const SUCCESSOR_GRACE: Duration = Duration::from_secs(1);
const MARKER_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Debug)]
enum Stage {
    /// With the identity of the producer that is finished, and why it is.
    Vacant(Option<(ProducerIdentity, Error)>),
    Idle(TransactionalProducer),
    Open(OwnedTransaction),
}

#[derive(Debug)]
pub(super) struct Transactor {
    client: Client,
    settings: Arc<Settings>,
    stage: Stage,
    /// The transactional id of the latest producer.
    id: Option<String>,
    /// Why the latest commit may have landed although it is not known to have.
    doubt: Option<Error>,
    /// Until this instance has committed or started over, its predecessor may have taken the id back by mistake.
    is_newcomer: bool,
    /// The id was seen to be ours while the name was. No predecessor can commit after that, for lack of the name.
    has_taken_over: bool,
    /// The name has been held without a break since the id was last looked at.
    is_vouched_for: bool,
}

impl Transactor {
    pub(super) fn new(client: Client, settings: Arc<Settings>) -> Self {
        Self {
            client,
            settings,
            stage: Stage::Vacant(None),
            id: None,
            doubt: None,
            is_newcomer: true,
            has_taken_over: false,
            is_vouched_for: false,
        }
    }

    pub(super) fn doubt(&self) -> Option<&Error> {
        self.doubt.as_ref()
    }

    fn take(&mut self) -> Stage {
        std::mem::replace(&mut self.stage, Stage::Vacant(None))
    }

    /// The open transaction, begun if need be. This waits out any fault that may pass.
    pub(super) async fn writer(&mut self, consumer: &mut GroupConsumer) -> Result<Writer, Error> {
        let mut failures = 0;
        loop {
            self.fill_vacancy(consumer).await?;
            self.stage = match self.take() {
                Stage::Idle(producer) => match producer.begin_owned().await.map_err(BeginError::into_parts) {
                    Ok(transaction) => Stage::Open(transaction),
                    Err((producer, error)) if error.is_retriable() => Stage::Idle(producer),
                    Err((producer, error)) => Stage::Vacant(Some((producer.identity(), error))),
                },
                other => other,
            };
            if let Stage::Open(transaction) = &self.stage {
                return Ok(transaction.writer());
            }
            failures += 1;
            tokio::time::sleep(pause_after(failures)).await;
        }
    }

    /// Starts a producer if there is none. Under a name, that fences the predecessor.
    pub(super) async fn fill_vacancy(&mut self, consumer: &mut GroupConsumer) -> Result<(), Error> {
        while let Stage::Vacant(fallen) = &self.stage {
            if let Some((identity, cause)) = fallen {
                self.ensure_replaceable(*identity, cause, consumer).await?;
                self.is_newcomer = false;
                tracing::info!(%cause, "the pipeline starts a new transactional producer");
            }
            // The zombies of instances without a name are fenced by the group's generation (KIP-447).
            let id = self
                .settings
                .named_id
                .clone()
                .unwrap_or_else(|| format!("{}-{}", self.settings.group, self.client.random_id()));
            self.stage = match self.client.transactional_producer(&id, self.settings.producer.clone()).await {
                Ok(producer) => Stage::Idle(producer),
                Err(error) if error.is_retriable() => {
                    tracing::warn!(%error, "the pipeline waits for the transaction coordinator");
                    tokio::time::sleep(pause_after(1)).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            (self.id, self.doubt) = (Some(id), None);
        }
        Ok(())
    }

    /// A timeout under protocol version 1, an id that expired and a stray request of our own all look like fencing.
    /// Starting again after real fencing would fence the successor in turn.
    async fn ensure_replaceable(
        &self,
        ours: ProducerIdentity,
        cause: &Error,
        consumer: &mut GroupConsumer,
    ) -> Result<(), Error> {
        let lost_its_id = matches!(
            cause.code(),
            Some(ErrorCode::INVALID_PRODUCER_ID_MAPPING | ErrorCode::INVALID_TXN_STATE)
        );
        if cause.kind() != ErrorKind::Fenced && !lost_its_id {
            return Err(cause.clone());
        }
        let Some(id) = &self.settings.named_id else { return Ok(()) };
        tokio::time::sleep(SUCCESSOR_GRACE).await;
        // The group keeps one holder of the name, and tells any other so.
        while let Err(error) = consumer.confirm_membership().await {
            if !error.is_retriable() {
                return Err(error);
            }
        }
        // That leaves a producer outside the group, which shows by having used an epoch after ours.
        let Some(holder) = patiently(|| self.client.describe_transaction(id)).await? else { return Ok(()) };
        // Under version 2, a commit of our own leaves the next epoch behind.
        let next = ProducerIdentity { epoch: ours.epoch.saturating_add(1), ..ours };
        let may_be_ours = holder.identity() == ours || (self.doubt.is_some() && holder.identity() == next);
        if !may_be_ours && self.is_successor(&holder) {
            return Err(cause.caused(
                ErrorKind::Fenced,
                format_args!("another producer is using transactional id `{id}`"),
            ));
        }
        Ok(())
    }

    /// Whether a holder of the id that is not us has come after us.
    fn is_successor(&self, holder: &TransactionDescription) -> bool {
        match holder.state() {
            TransactionState::Ongoing => !self.is_newcomer,
            TransactionState::PrepareCommit | TransactionState::CompleteCommit => {
                !self.is_newcomer || self.has_taken_over
            }
            _ => false,
        }
    }

    pub(super) fn lost_membership(&mut self) {
        self.is_vouched_for = false;
    }

    /// For when the group has just assigned partitions. It forgets a successor that has come and gone, and with no
    /// input left, no transaction would tell of it either.
    pub(super) async fn ensure_no_successor(&mut self) -> Result<(), Error> {
        let (Some(id), Stage::Idle(producer), false) =
            (&self.settings.named_id, &self.stage, self.is_vouched_for)
        else {
            return Ok(());
        };
        // Without an answer, the next transaction finds out.
        let Ok(Some(holder)) = self.client.describe_transaction(id).await else { return Ok(()) };
        let (ours, theirs) = (producer.identity(), holder.identity());
        if theirs.producer_id == ours.producer_id && theirs.epoch > ours.epoch && self.is_successor(&holder) {
            let why = format_args!("a newer instance has used transactional id `{id}`");
            return Err(Error::new(ErrorKind::Fenced, why));
        }
        self.has_taken_over |= theirs == ours;
        self.is_vouched_for = true;
        Ok(())
    }

    /// Waits until readers can see the latest commit, which is answered before its markers are written.
    pub(super) async fn await_markers(&self) {
        while let Some(id) = &self.id
            && let Ok(Some(latest)) = self.client.describe_transaction(id).await
            && latest.state() == TransactionState::PrepareCommit
        {
            tokio::time::sleep(MARKER_POLL_INTERVAL).await;
        }
    }

    pub(super) async fn send_offsets(&mut self, offsets: GroupOffsets) -> Result<(), Error> {
        let Stage::Open(transaction) = &self.stage else { return Err(none_open()) };
        transaction.send_offsets(offsets).await
    }

    /// [`CommitError::Unknown`] here is for good.
    pub(super) async fn commit(&mut self) -> Result<(), CommitError> {
        let Stage::Open(transaction) = self.take() else { return Err(CommitError::Aborted(none_open())) };
        self.doubt = Some(Error::new(ErrorKind::TimedOut, "the coordinator has not answered the commit"));
        let (mut producer, mut outcome) = transaction.commit().await;
        while matches!(&outcome, Err(CommitError::Unknown(cause)) if cause.is_retriable()) {
            outcome = producer.settle().await;
        }
        self.doubt = outcome
            .as_ref()
            .err()
            .filter(|it| matches!(it, CommitError::Unknown(_)))
            .map(|it| it.cause().clone());
        self.is_newcomer &= outcome.is_err();
        self.stage = match &outcome {
            Ok(()) | Err(CommitError::Aborted(_)) => Stage::Idle(producer),
            Err(CommitError::Fatal(cause) | CommitError::Unknown(cause)) => {
                Stage::Vacant(Some((producer.identity(), cause.clone())))
            }
        };
        outcome
    }

    /// Aborts the open transaction, if there is one. A producer that this finishes says so at the next `begin`.
    pub(super) async fn abort(&mut self) {
        self.stage = match self.take() {
            Stage::Open(transaction) => Stage::Idle(transaction.abort().await.0),
            other => other,
        };
    }
}

fn none_open() -> Error {
    Error::new(ErrorKind::Cancelled, "no transaction is open")
}
