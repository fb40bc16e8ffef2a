//! The classic protocol. At each change all members join again, the leader assigns, and all sync.
//!
//! ```text
//! Preparing ──► Joining ──► Assigning (the leader) ──► Syncing ──► Stable
//!     ▲            └──────────────────────────────────────▲           │
//!     └─────── a rebalance, a new subscription, or partitions to hand on ┘
//! ```
//!
//! An eager member gives up everything before it joins. A cooperative one keeps reading, and gives up only
//! what its new assignment lacks.

use std::sync::Arc;
use std::time::Instant;

use super::assignors::assign;
use super::catalog::Sizes;
use super::seat::{Exit, Seat};
use crate::config::Assignor;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::lean::{Inserted, VecMap};
use crate::protocol::Tick;
use crate::protocol::connection::CallId;
use crate::protocol::routing::{Router, Target};
use crate::types::Member;
use crate::wire::{
    Applicant, Assignment, Exchange, Failure, Heartbeat, JoinGroup, JoinReply, Subscription, SyncGroup,
    SyncReply,
};

const NO_GENERATION: i32 = -1;

#[derive(Debug, Default)]
enum Step {
    /// Waiting for the application to let go.
    #[default]
    Preparing,
    Joining(CallId),
    /// Waiting for the sizes of everyone's topics.
    Assigning(Assignor, Vec<Applicant>),
    Syncing(CallId),
    Stable,
}

#[derive(Debug, Default)]
pub(super) struct Classic {
    step: Step,
    /// The heartbeat whose answer counts, and when it was sent.
    beat: Option<(CallId, Instant)>,
    joined_with: Subscription,
    /// What the assignment was made from, if this member made it.
    assigned_from: Option<Sizes>,
    catalog_seen: Option<u64>,
    /// The basis of the assignment that a static member took over, until it has been checked.
    inherited: Option<u32>,
    /// By when the latest join must have reached the coordinator.
    join_due: Option<Instant>,
}

impl Classic {
    pub(super) fn drive(&mut self, seat: &mut Seat, tick: &mut Tick, router: &mut Router) {
        if matches!(self.step, Step::Stable) && self.is_outdated(seat) {
            tracing::info!(
                "joining again, since the subscription, its topics or the partitions held have changed"
            );
            self.enter(Step::Preparing);
        }
        match &self.step {
            Step::Preparing => self.prepare(seat, tick, router),
            Step::Assigning(assignor, members) if seat.catalog.is_fresh() => {
                let sizes = self.assigned_from.insert(seat.catalog.sizes());
                let mut shares = assign(*assignor, members, sizes);
                // Partitions that are kept back need one more round. If the member that owes it is static and
                // restarts first, a basis that fits nothing makes it join again.
                let is_partial =
                    shares.values().map(|share| share.len()).sum::<usize>() < sizes.values().sum();
                let assignments = members.iter().map(|member| {
                    let partitions = shares.remove(&member.id).unwrap_or_default();
                    let basis =
                        Some(seat.catalog.digest(&member.subscription.topics) ^ u32::from(is_partial));
                    (member.id.clone(), Assignment { partitions, basis })
                });
                let (assignor, assignments) = (*assignor, assignments.collect());
                self.sync(seat, tick.now(), assignor, assignments, router);
            }
            _ => {}
        }
        self.keep_alive(seat, tick, router);
    }

    pub(super) fn is_stable(&self) -> bool {
        matches!(self.step, Step::Stable)
    }

    fn is_outdated(&mut self, seat: &Seat) -> bool {
        let inherited = self.inherited.take_if(|_| seat.catalog.is_fresh());
        if inherited.is_some_and(|basis| basis != seat.catalog.digest(&self.joined_with.topics)) {
            return true;
        }
        self.catalog_seen.replace(seat.catalog.revision()) != Some(seat.catalog.revision())
            && (seat.catalog.subscribed() != self.joined_with.topics
                || self.assigned_from.as_ref().is_some_and(|sizes| *sizes != seat.catalog.sizes()))
    }

    fn prepare(&mut self, seat: &mut Seat, tick: &mut Tick, router: &mut Router) {
        let topics = seat.catalog.subscribed();
        let cooperative = is_cooperative(seat);
        seat.holdings.recall(tick.now(), |partition, _| cooperative && topics.contains(&partition.topic));
        if seat.holdings.draining_since().is_some() || !seat.retry.is_due(tick) {
            return;
        }
        let owned = seat.holdings.partitions().cloned().inserted();
        self.joined_with = Subscription { topics, owned, generation: seat.member.generation };
        let request = JoinGroup {
            group: seat.settings.group.clone(),
            member: seat.member.clone(),
            session_timeout: seat.settings.session_timeout,
            rebalance_timeout: seat.settings.max_poll_interval,
            assignors: seat.settings.assignors.clone(),
            subscription: self.joined_with.clone(),
        };
        self.enter(Step::Joining(router.call(tick.now(), Target::HeldByCoordinator(seat.key()), request)));
        self.join_due = Some(tick.now() + router.settings.request_timeout());
        if seat.member.generation == NO_GENERATION {
            seat.next_beat = Some(tick.now() + seat.settings.heartbeat_interval);
        }
    }

    fn sync(
        &mut self,
        seat: &Seat,
        now: Instant,
        assignor: Assignor,
        assignments: VecMap<Arc<str>, Assignment>,
        router: &mut Router,
    ) {
        let (group, member) = (seat.settings.group.clone(), seat.member.clone());
        let request = SyncGroup {
            group,
            member,
            assignor,
            assignments,
            rebalance_timeout: seat.settings.max_poll_interval,
        };
        self.enter(Step::Syncing(router.call(now, Target::HeldByCoordinator(seat.key()), request)));
    }

    /// A join may be held for minutes, so meanwhile heartbeats find out whether the coordinator is alive and
    /// knows the member. They name no generation, so that they do not keep alive a member whose join was lost.
    fn keep_alive(&mut self, seat: &mut Seat, tick: &mut Tick, router: &mut Router) {
        // A failed heartbeat abandons the join. If that join only asks for an id, the group would then wait a
        // whole session for a member that never learnt of it.
        let asks_for_id = seat.member.id.is_empty() && seat.member.instance.is_none();
        if asks_for_id && !self.join_due.is_some_and(|time| tick.reached(time)) {
            return;
        }
        if self.beat.is_some() || !seat.is_beat_due(tick) {
            return;
        }
        let in_generation = matches!(self.step, Step::Stable) || seat.holdings.draining_since().is_some();
        let generation = if in_generation { seat.member.generation } else { NO_GENERATION };
        let request = Heartbeat {
            group: seat.settings.group.clone(),
            member: Member { generation, ..seat.member.clone() },
        };
        self.beat = Some((router.call(tick.now(), seat.coordinator(), request), tick.now()));
        seat.next_beat = Some(tick.now() + seat.settings.heartbeat_interval);
    }

    pub(super) fn handle_reply(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        id: CallId,
        exchange: Exchange,
        router: &mut Router,
    ) -> Result<(), Exit> {
        let is_awaited = matches!(self.step, Step::Joining(call) | Step::Syncing(call) if call == id);
        let handled = match exchange {
            Exchange::JoinGroup(_, result) if is_awaited => self.handle_join(seat, now, result, router),
            Exchange::SyncGroup(_, result) if is_awaited => self.handle_sync(seat, now, result),
            Exchange::Heartbeat(asked, result) => match self.beat.take_if(|(call, _)| *call == id) {
                Some((_, sent_at)) => self.handle_beat(seat, sent_at, &asked.member, result),
                None => Ok(()),
            },
            _ => Ok(()),
        };
        let Err(error) = handled else { return Ok(()) };
        if !matches!(self.step, Step::Stable | Step::Preparing) {
            router.abandon_held();
            self.enter(Step::Preparing);
        }
        if error.code() == Some(ErrorCode::REBALANCE_IN_PROGRESS) {
            seat.retry.failed(now, error, &mut router.pacing);
            return Ok(());
        }
        seat.failed(now, error, router)
    }

    fn handle_join(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        result: Result<JoinReply, Failure>,
        router: &mut Router,
    ) -> Result<(), Error> {
        let reply = result?;
        match reply.error {
            ErrorCode::NONE => {}
            ErrorCode::MEMBER_ID_REQUIRED if seat.member.id.is_empty() && !reply.member_id.is_empty() => {
                seat.member.id = reply.member_id;
                self.enter(Step::Preparing);
                return Ok(());
            }
            code => return Err(seat.refusal(code, "joining").explained(join_hint(code, seat).as_deref())),
        }
        let assignor = reply.assignor.ok_or_else(|| {
            Error::new(ErrorKind::Protocol, "the group chose an assignor that was not offered")
        })?;
        // In a round that this member did not see, its partitions may have been another's.
        if !matches!(reply.generation.checked_sub(seat.member.generation), Some(0 | 1)) {
            seat.holdings.lose_all();
        }
        (seat.member.id, seat.member.generation) = (reply.member_id, reply.generation);
        seat.confirmed(now);
        self.assigned_from = None;
        if reply.members.is_empty() {
            seat.catalog.exclude_others();
            self.sync(seat, now, assignor, VecMap::new(), router);
        } else {
            seat.catalog
                .include(reply.members.iter().flat_map(|it| &it.subscription.topics).cloned().inserted());
            self.enter(Step::Assigning(assignor, reply.members));
        }
        Ok(())
    }

    fn handle_sync(
        &mut self,
        seat: &mut Seat,
        now: Instant,
        result: Result<SyncReply, Failure>,
    ) -> Result<(), Error> {
        let Assignment { partitions: mut assigned, basis } = match result? {
            SyncReply::Assigned(assignment) => assignment,
            SyncReply::Refused(code) => return Err(seat.refusal(code, "syncing with")),
            SyncReply::Unreadable(why) => {
                let group = &seat.settings.group;
                let what = format_args!("the leader of group `{group}` sent a malformed assignment: {why}");
                return Err(Error::new(ErrorKind::Protocol, what));
            }
        };
        tracing::debug!(group = %seat.settings.group, generation = seat.member.generation, ?assigned, "rebalanced");
        // A static member that returns is handed its old assignment, even if its topics have changed since.
        let has_returned = seat.member.instance.is_some() && self.joined_with.generation == NO_GENERATION;
        self.inherited = basis.filter(|_| has_returned);
        let count = assigned.len();
        assigned.retain(|partition| self.joined_with.topics.contains(&partition.topic));
        // The leader keeps from everybody what a member claimed and must give up. Joining again frees it.
        // Another client's leader does not say whether a member that returns still owes that.
        let is_usable = assigned.len() == count && (basis.is_some() || !is_cooperative(seat));
        let is_final = (is_usable || !has_returned) && self.joined_with.owned.is_subset(&assigned);
        seat.holdings.recall(now, |partition, _| assigned.contains(partition));
        assigned.into_iter().for_each(|partition| seat.holdings.grant(partition, None));
        seat.confirmed(now);
        seat.retry.succeeded();
        self.catalog_seen = None;
        self.enter(if is_final { Step::Stable } else { Step::Preparing });
        Ok(())
    }

    fn handle_beat(
        &mut self,
        seat: &mut Seat,
        sent_at: Instant,
        asked_as: &Member,
        result: Result<ErrorCode, Failure>,
    ) -> Result<(), Error> {
        let is_probe = asked_as.generation == NO_GENERATION;
        let may_overtake_join = seat.member.generation == NO_GENERATION && Some(sent_at) < self.join_due;
        match result? {
            ErrorCode::UNKNOWN_MEMBER_ID if may_overtake_join => return Ok(()),
            // The instance id has a holder, which is this member once its join has arrived.
            ErrorCode::FENCED_INSTANCE_ID if asked_as.id.is_empty() => return Ok(()),
            ErrorCode::NONE | ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION
                if is_probe => {}
            ErrorCode::NONE => seat.retry.succeeded(),
            ErrorCode::REBALANCE_IN_PROGRESS => {
                tracing::info!("joining again, since the coordinator has begun a rebalance");
                self.enter(Step::Preparing);
            }
            code => return Err(seat.refusal(code, "reporting to")),
        }
        seat.confirmed(sent_at);
        Ok(())
    }

    /// A heartbeat's answer is about the step in which it was sent.
    fn enter(&mut self, step: Step) {
        (self.step, self.beat) = (step, None);
    }
}

fn is_cooperative(seat: &Seat) -> bool {
    seat.settings.assignors.iter().all(|&it| it == Assignor::CooperativeSticky)
}

fn join_hint(code: ErrorCode, seat: &Seat) -> Option<String> {
    let offered = || seat.settings.assignors.iter().map(|it| it.name()).collect::<Vec<_>>().join(", ");
    match code {
        ErrorCode::INVALID_SESSION_TIMEOUT => Some(format!(
            "{:?} is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
            seat.settings.session_timeout
        )),
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            Some(format!("its members share none of the assignors {}", offered()))
        }
        _ => None,
    }
}
