//! Where each answer of a coordinator leads.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::Transactions;
use super::state::{Ending, Outcome, Purpose, Started, State};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::classify::{self, Action, Standing};
use crate::protocol::offsets::Tenure;
use crate::protocol::routing::Router;
use crate::types::{ProducerIdentity, TopicPartition, TransactionVersion};
use crate::wire::{CoordinatorKey, Exchange, Failure, Transactor, TxnOffsetCommit};

/// Markers take less time than a timer can measure, so the first retries are paced by the round trip.
const RETRIES_WITHOUT_PAUSE: u32 = 16;

/// A request that did not succeed.
struct Setback {
    error: Error,
    action: Action,
    may_be_applied: bool,
}

impl Setback {
    fn refused(code: ErrorCode, action: Action, doing: impl Display) -> Self {
        let error = Error::refused(code, doing);
        Self { error, action, may_be_applied: classify::coordinator_may_have_applied(code) }
    }

    /// Whether version 1 needs a new epoch after this transaction. A coordinator that has lost track of
    /// the producer asks for one (KIP-360).
    fn taints_epoch(&self) -> bool {
        self.may_be_applied || self.error.code() == Some(ErrorCode::UNKNOWN_PRODUCER_ID)
    }

    /// A member's generation moves on while it keeps its partitions, so an old one is worth another try.
    /// Each try checks afresh that the partitions are still the member's.
    fn of_member(self, tenure: Option<&dyn Tenure>) -> Self {
        let (Some(tenure), Some(standing)) = (tenure, self.error.code().and_then(classify::standing)) else {
            return self;
        };
        tenure.refused();
        let action = if standing == Standing::Behind { Action::Retry } else { Action::Abort };
        Self { error: self.error.caused(ErrorKind::Rebalanced, "the group has moved on"), action, ..self }
    }

    /// The gravest refusal among the partitions of one request.
    fn gravest<'a>(
        answers: impl Iterator<Item = (&'a TopicPartition, ErrorCode)>,
        classify: fn(ErrorCode) -> Option<Action>,
        doing: &str,
    ) -> Result<(), Self> {
        // A code that is no reason by itself still means that the partition was not accepted.
        let refusals = answers.filter(|(_, code)| *code != ErrorCode::NONE);
        match refusals.max_by_key(|(_, code)| classify(*code)) {
            Some((partition, code)) => Err(Self::refused(
                code,
                classify(code).unwrap_or(Action::Abort),
                format_args!("{doing} {partition}"),
            )),
            None => Ok(()),
        }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let error = failure.error().clone();
        let action = match error.code() {
            _ if error.is_retriable() => Action::Refind,
            // From looking up the group's coordinator.
            Some(ErrorCode::GROUP_AUTHORIZATION_FAILED) => Action::Abort,
            _ => Action::Fatal,
        };
        Self { error, action, may_be_applied: failure.may_be_applied() }
    }
}

impl Transactions {
    pub(crate) fn handle_reply(&mut self, now: Instant, exchange: Exchange, router: &mut Router) {
        if let Exchange::DescribeTransaction(_, result) = &exchange {
            return self.marker_wait.handle_reply(now, result);
        }
        self.awaiting_reply = false;
        let mut coordinator = self.coordinator();
        let handled = match exchange {
            Exchange::InitProducerId(_, result) => self.handle_init(result, router),
            Exchange::AddPartitionsToTxn(asked, result) => {
                self.handle_add_partitions(asked.partitions, result)
            }
            Exchange::AddOffsetsToTxn(asked, result) => self.handle_add_offsets(asked.group, result),
            Exchange::TxnOffsetCommit(asked, result) => {
                coordinator = CoordinatorKey::Group(asked.group.clone());
                self.handle_offsets(&asked, result)
            }
            Exchange::EndTxn(_, result) => self.handle_end(now, result, router),
            _ => return,
        };
        match handled {
            Ok(()) => self.retry.succeeded(),
            Err(setback) => self.recover(now, setback, &coordinator, router),
        }
    }

    fn recover(&mut self, now: Instant, setback: Setback, coordinator: &CoordinatorKey, router: &mut Router) {
        let Setback { error, action, .. } = setback;
        tracing::debug!(id = %self.id, ?action, %error, "a coordinator request did not succeed");
        self.status_changed = true;
        match (action, &mut self.state) {
            (Action::RetrySoon, _) => {
                let doublings = self.retry.failures().checked_sub(RETRIES_WITHOUT_PAUSE);
                let pause = doublings
                    .map_or(Duration::ZERO, |doublings| Duration::from_millis(1 << doublings.min(6)));
                self.retry.failed_for(now, error, pause);
            }
            (Action::Retry | Action::Refind, _) => {
                if action == Action::Refind {
                    router.forget_coordinator(coordinator);
                }
                self.retry.failed(now, error, &mut router.pacing);
            }
            (Action::Abort, State::Open(open)) if error.kind() == ErrorKind::Fenced => {
                open.doom(&classify::timed_out_or_fenced(&error))
            }
            (Action::Abort, State::Open(open)) => open.doom(&error),
            (Action::Abort, State::Ending(ending)) if ending.abort.is_none() => ending.abort = Some(error),
            // An abort that is told to abort would loop.
            (Action::Abort, _) => self.stop(&error.caused(ErrorKind::Broker, "the abort was refused")),
            (Action::Fatal, _) if error.kind() == ErrorKind::Fenced => {
                let what = format_args!(
                    "a newer producer took transactional id `{}`, or the transaction timed out",
                    self.id
                );
                self.stop(&error.context(what));
            }
            (Action::Fatal, _) => self.stop(&error),
        }
    }

    fn handle_init(
        &mut self,
        result: Result<Result<ProducerIdentity, ErrorCode>, Failure>,
        router: &Router,
    ) -> Result<(), Setback> {
        let State::Initializing(current) = self.state else { return Ok(()) };
        self.stray_init |= result.as_ref().is_err_and(Failure::may_be_applied);
        let identity = result?.map_err(|code| {
            let mut setback = Setback::refused(
                code,
                classify::init_producer_id(code),
                format_args!("initializing transactional id `{}`", self.id),
            );
            if code == ErrorCode::INVALID_TRANSACTION_TIMEOUT {
                let hint = format!(
                    "{:?} exceeds the broker's transaction.max.timeout.ms",
                    self.timeouts.transaction
                );
                setback.error = setback.error.explained(Some(&hint));
            }
            setback
        })?;
        let cluster = &router.topology.cluster;
        if current.is_none() && cluster.has_unverified_writes {
            tracing::warn!(
                "brokers before Kafka 3.6 can let a delayed write into a later transaction (KIP-890)"
            );
        }
        let version = cluster.transaction_version();
        tracing::debug!(id = %self.id, ?identity, ?version, "initialized");
        self.enter(State::Ready(Transactor { id: self.id.clone(), identity, version }));
        Ok(())
    }

    fn handle_add_partitions(
        &mut self,
        partitions: Vec<TopicPartition>,
        result: Result<Vec<ErrorCode>, Failure>,
    ) -> Result<(), Setback> {
        let added = result.map_err(Setback::from).and_then(|codes| {
            Setback::gravest(
                partitions.iter().zip(codes),
                classify::add_partition,
                "adding to the transaction",
            )
        });
        self.registered(added)?;
        if let State::Open(open) = &mut self.state {
            open.partitions.extend(partitions.into_iter().map(|partition| (partition, true)));
        }
        Ok(())
    }

    fn handle_add_offsets(
        &mut self,
        group: std::sync::Arc<str>,
        result: Result<ErrorCode, Failure>,
    ) -> Result<(), Setback> {
        self.registered(result.map_err(Setback::from).and_then(|code| match code {
            ErrorCode::NONE => Ok(()),
            _ => Err(Setback::refused(
                code,
                classify::add_offsets(code),
                format_args!("adding group `{group}` to the transaction"),
            )),
        }))?;
        if let State::Open(open) = &mut self.state {
            open.groups.insert(group);
        }
        Ok(())
    }

    /// Notes what an attempt to register something with the coordinator may have started.
    fn registered(&mut self, result: Result<(), Setback>) -> Result<(), Setback> {
        match (&result, &mut self.state) {
            (Ok(()), State::Open(open)) => open.started(Started::Yes),
            (Err(setback), State::Open(open)) if setback.taints_epoch() => {
                open.started(Started::Maybe);
                open.footprint.taints_epoch = true;
            }
            _ => {}
        }
        result
    }

    fn handle_offsets(
        &mut self,
        asked: &TxnOffsetCommit,
        result: Result<Vec<ErrorCode>, Failure>,
    ) -> Result<(), Setback> {
        let State::Open(open) = &mut self.state else { return Ok(()) };
        if result.as_ref().is_err_and(Failure::may_be_applied) {
            // We may have been fenced meanwhile. Kafka 3 forgets the successor's offsets when it refuses ours,
            // so the transaction coordinator is asked again first.
            open.groups.remove(&asked.group);
            if let Some(queued) = open.offsets.front_mut() {
                queued.unanswered = true;
            }
            open.footprint.taints_epoch = true;
        }
        let partitions = asked.offsets.iter().map(|(partition, _)| partition);
        let doing = format!("committing the offset of group `{}` for", asked.group);
        let tenure = open.offsets.front().and_then(|queued| queued.offsets.tenure.as_ref());
        Setback::gravest(partitions.zip(result?), classify::commit_offset, &doing)
            .map_err(|setback| setback.of_member(tenure.map(|tenure| &**tenure)))?;
        open.footprint.was_open = true;
        // Had a partition left and come back meanwhile, its offset would have been read without these.
        if let Some(Err(cause)) = tenure.map(|tenure| tenure.member()) {
            open.doom(&cause);
            return Ok(());
        }
        if open.groups_in_doubt.contains(&asked.group) {
            let why = format_args!(
                "a delayed copy of earlier offsets for group `{}` could overwrite these",
                asked.group
            );
            open.doom(&Error::new(ErrorKind::Network, why));
            return Ok(());
        }
        if let Some(queued) = open.offsets.pop_front() {
            open.groups_in_doubt.extend(queued.unanswered.then_some(queued.offsets.group));
            self.offsets_results.push_back((queued.token, Ok(())));
        }
        Ok(())
    }

    fn handle_end(
        &mut self,
        now: Instant,
        result: Result<Result<Option<ProducerIdentity>, ErrorCode>, Failure>,
        router: &Router,
    ) -> Result<(), Setback> {
        let State::Ending(ending) = &mut self.state else { return Ok(()) };
        let committing = ending.abort.is_none();
        let doing = if committing { "committing" } else { "aborting" };
        let mut setback = match result {
            Ok(Ok(next)) => {
                self.ended(now, next, router);
                return Ok(());
            }
            // The request that would have started it never arrived, so there is nothing to abort.
            Ok(Err(ErrorCode::INVALID_TXN_STATE))
                if !committing && ending.footprint.started == Started::Maybe =>
            {
                self.ended(now, None, router);
                return Ok(());
            }
            // A coordinator that is out of date says this too, and an abort could then reach the true one.
            Ok(Err(code @ ErrorCode::INVALID_TXN_STATE))
                if committing && ending.purpose != Purpose::OnePhase =>
            {
                Setback::refused(code, Action::Fatal, "committing the prepared transaction")
            }
            // The coordinator aborted it. An abort from us now fetches the epoch with which to go on.
            Ok(Err(code @ ErrorCode::INVALID_TXN_STATE))
                if committing && ending.from.version == TransactionVersion::V2 =>
            {
                let what =
                    format_args!("the transaction outlived its timeout of {:?}", self.timeouts.transaction);
                ending.abort = Some(Error::refused(code, doing).caused(ErrorKind::TransactionTimedOut, what));
                return Ok(());
            }
            // An abort is always legal at the current epoch, so a successor on version 1 has committed in the next.
            Ok(Err(code @ ErrorCode::INVALID_TXN_STATE)) if ending.from.version == TransactionVersion::V2 => {
                let setback = Setback::refused(code, Action::Fatal, doing);
                Setback {
                    error: setback.error.caused(ErrorKind::Fenced, "the epoch is no longer ours"),
                    ..setback
                }
            }
            Ok(Err(code)) => match classify::end_txn(code) {
                Some(action) => Setback::refused(code, action, doing),
                None => Setback { may_be_applied: true, ..Setback::refused(code, Action::Retry, doing) },
            },
            Err(failure) => failure.into(),
        };
        ending.footprint.taints_epoch |= setback.taints_epoch();
        ending.in_doubt |= setback.may_be_applied && committing;
        // An earlier copy of the commit may yet arrive, so the only safe thing to send is the same again.
        if ending.in_doubt && committing && setback.action == Action::Abort {
            setback.action = Action::Retry;
        }
        Err(setback)
    }

    fn ended(&mut self, now: Instant, next: Option<ProducerIdentity>, router: &Router) {
        let State::Ending(ending) = &self.state else { return };
        let ending = ending.clone();
        match ending.purpose {
            Purpose::SecondPhase | Purpose::Confirmation => {
                return self.prepared_one_ended(now, ending, next);
            }
            Purpose::OnePhase => {
                self.report(ending.abort.clone().map_or(Outcome::Committed, Outcome::Aborted))
            }
            Purpose::Renewal => {}
        }
        let mut from = ending.from.clone();
        let upgraded = router.topology.cluster.transaction_version() == TransactionVersion::V2;
        let needs_epoch = match (from.version, next) {
            (TransactionVersion::V2, Some(next)) => {
                from.identity = next;
                self.marker_wait.transaction_ended(now);
                // After a downgrade, a coordinator hands out the epoch that it otherwise keeps for fencing.
                next.epoch == i16::MAX
            }
            _ => ending.footprint.taints_epoch || upgraded,
        };
        // The coordinator takes our abort for a retry if a successor on version 1 has aborted in the next epoch,
        // and grants us that epoch too. Leaders would then drop our batches as duplicates of the successor's.
        let may_be_shared = from.version == TransactionVersion::V2
            && ending.purpose == Purpose::OnePhase
            && ending.abort.is_some()
            && !ending.footprint.was_open;
        if may_be_shared && !needs_epoch {
            return self.enter(State::Ending(Ending { purpose: Purpose::Renewal, from, ..ending }));
        }
        // This is the one safe moment to ask for an epoch: the coordinator has just accepted ours. From a
        // zombie, the request would abort the transaction of its successor.
        self.enter(if needs_epoch { State::Initializing(Some(from.identity)) } else { State::Ready(from) });
    }
}
