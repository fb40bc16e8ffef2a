//! One assigned partition: where to fetch next, and what has been fetched but not yet taken.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::filter::{Filter, Sifted};
use super::omissions::{Guard, Outcomes};
use super::replica::Replica;
use crate::batch::RawBatch;
use crate::error::Error;
use crate::protocol::Retry;
use crate::protocol::connection::CallId;
use crate::stats::ReadStats;
use crate::types::{BrokerId, Position, Start, TopicId, Watermarks};
use crate::wire::OffsetQuery;

const IDLE_QUEUE: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Beginning,
    End,
    /// The end is looked up first. The other way round, a record that arrived between "none" and the
    /// end would be skipped.
    Time {
        time: i64,
        end: Option<Position>,
    },
    At {
        next: Position,
        /// The leader epoch whose log is known to hold everything before `next`.
        verified_under: Option<i32>,
    },
}

impl Place {
    pub(super) fn at(next: Position) -> Self {
        Self::At { next, verified_under: None }
    }

    /// What must be looked up before anything can be fetched.
    pub(super) fn query(self) -> Option<OffsetQuery> {
        match self {
            Self::Beginning => Some(OffsetQuery::Earliest),
            Self::End | Self::Time { end: None, .. } => Some(OffsetQuery::Latest),
            Self::Time { time, end: Some(_) } => Some(OffsetQuery::Time(time)),
            Self::At { .. } => None,
        }
    }
}

impl From<Start> for Place {
    fn from(start: Start) -> Self {
        match start {
            Start::Beginning => Self::Beginning,
            Start::End => Self::End,
            Start::Offset(offset) => Self::at(Position::new(offset)),
            Start::Position(position) => Self::at(position),
            Start::Stored(stored) => Self::at(stored.position()),
            Start::Timestamp(time) => Self::Time { time, end: None },
        }
    }
}

/// One reply's share of the prefetch budget. Its batches share one buffer, so the share is given back
/// when the last of them leaves its queue.
#[derive(Debug)]
pub(super) struct Charge {
    bytes: usize,
    buffered: Arc<AtomicUsize>,
}

impl Charge {
    pub(super) fn new(bytes: usize, buffered: &Arc<AtomicUsize>) -> Arc<Self> {
        buffered.fetch_add(bytes, Ordering::Relaxed);
        Arc::new(Self { bytes, buffered: buffered.clone() })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.buffered.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// One batch's hold on its reply's charge, and its own for its place in a queue, which may be larger than the batch.
#[derive(Debug)]
struct Seat(Arc<Charge>);

impl Seat {
    /// A queue has room for up to twice its length.
    const BYTES: usize = 2 * size_of::<Queued>();

    fn new(charge: &Arc<Charge>) -> Self {
        charge.buffered.fetch_add(Self::BYTES, Ordering::Relaxed);
        Self(charge.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.buffered.fetch_sub(Self::BYTES, Ordering::Relaxed);
    }
}

#[derive(Debug)]
struct Queued {
    batch: RawBatch,
    /// The position from which this is the next batch to deliver. It may lie inside the batch.
    from: Position,
    _seat: Seat,
}

#[derive(Debug)]
pub(super) struct Cursor {
    pub(super) place: Place,
    pub(super) guard: Guard,
    queue: VecDeque<Queued>,
    queued_bytes: usize,
    fetched: ReadStats,
    /// Reported once the queue is empty. Nothing is fetched meanwhile.
    pub(super) error: Option<Error>,
    /// An error was just reported, so the next attempt waits.
    pub(super) resting: bool,
    /// The only call whose answer counts. Clearing it voids a late reply, even one about the same offset.
    pub(super) awaiting: Option<CallId>,
    pub(super) retry: Retry,
    pub(super) replica: Replica,
    pub(super) paused: bool,
    /// Nothing from this offset on is delivered.
    pub(super) stop: Option<i64>,
    /// It began at a stored offset that no fetch has borne out yet. A stop must not hide that the log has changed.
    pub(super) is_unproven: bool,
    /// The topic in which `place` means something.
    pub(super) topic_id: Option<TopicId>,
    /// The topic of the batch that was taken last, which may be given back after a reset.
    pub(super) taken_from: Option<TopicId>,
    pub(super) watermarks: Option<Watermarks>,
    /// Asked to start at the beginning and has read nothing, so it may follow the log's start.
    pub(super) follows_log_start: bool,
    /// How often it was found out of range and moved, since a fetch last worked.
    pub(super) resets: u32,
    /// When it last got data, counted in replies. The hungriest partition is asked for first.
    pub(super) fed_at: u64,
    /// Whether it is in the fetcher's line of partitions with something to hand out.
    pub(super) in_line: bool,
}

impl Cursor {
    pub(super) fn new(place: Place) -> Self {
        Self {
            place,
            guard: Guard::default(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            fetched: ReadStats::default(),
            error: None,
            resting: false,
            awaiting: None,
            retry: Retry::default(),
            replica: Replica::default(),
            paused: false,
            stop: None,
            is_unproven: false,
            topic_id: None,
            taken_from: None,
            watermarks: None,
            follows_log_start: matches!(place, Place::Beginning),
            resets: 0,
            fed_at: 0,
            in_line: false,
        }
    }

    /// Takes on what `start` says about its topic.
    pub(super) fn expect(&mut self, start: Start) {
        let stored = if let Start::Stored(stored) = start { Some(stored) } else { None };
        self.topic_id = stored.and_then(|it| TopicId::new(it.topic_id()?));
        self.is_unproven = stored.is_some();
    }

    /// The position of the application. With nothing to deliver in between it is the fetch position, so
    /// it passes markers and aborted records.
    pub(super) fn position(&self) -> Option<Position> {
        self.queue.front().map(|queued| queued.from).or(self.fetch_position())
    }

    pub(super) fn fetch_position(&self) -> Option<Position> {
        if let Place::At { next, .. } = self.place { Some(next) } else { None }
    }

    /// The offset that a fetch asks for.
    pub(super) fn fetch_offset(&self) -> Option<i64> {
        self.guard.scouting_at().or(self.fetch_position().map(Position::offset))
    }

    /// The follower to fetch from. Until the leader has vouched for the position, the questions go to it.
    pub(super) fn follower(&self, leader_epoch: i32) -> Option<BrokerId> {
        let verified =
            matches!(self.place, Place::At { verified_under, .. } if verified_under == Some(leader_epoch));
        self.replica.follower(leader_epoch).filter(|_| verified)
    }

    /// Drops all that was fetched or is being fetched.
    pub(super) fn move_to(&mut self, place: Place) {
        self.place = place;
        self.guard.position_jumped();
        self.queue = VecDeque::new();
        self.queued_bytes = 0;
        self.error = None;
        self.awaiting = None;
        self.follows_log_start = matches!(place, Place::Beginning);
    }

    pub(super) fn discard_prefetched(&mut self) {
        match self.queue.front() {
            Some(first) => self.move_to(Place::at(first.from)),
            // An error stays, since it may be the only report of a reset.
            None => self.awaiting = None,
        }
    }

    fn is_past_stop(&self, position: Option<Position>) -> bool {
        !self.is_unproven && position.zip(self.stop).is_some_and(|(position, stop)| position.offset >= stop)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_past_stop(self.position())
    }

    pub(super) fn has_fetched_enough(&self) -> bool {
        self.is_past_stop(self.fetch_position())
    }

    pub(super) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub(super) fn stats(&self) -> ReadStats {
        ReadStats { queued_batches: self.queue.len(), follower: self.replica.named(), ..self.fetched }
    }

    pub(super) fn has_something(&self) -> bool {
        (self.error.is_some() || !self.queue.is_empty()) && !self.paused && !self.is_finished()
    }

    /// The next batch with the position to read it from, or else the error that follows the batches.
    pub(super) fn take(&mut self) -> Option<Result<(RawBatch, Position), Error>> {
        let Some(Queued { batch, from, .. }) = self.queue.pop_front() else {
            return self.take_error().map(Err);
        };
        self.queued_bytes -= footprint(&batch);
        if self.queue.is_empty() {
            // Or each partition would keep room for the most batches that it ever had.
            self.queue.shrink_to(IDLE_QUEUE);
        }
        self.taken_from = self.topic_id;
        if let Some(stop) = self.stop.filter(|&stop| stop <= batch.last_offset()) {
            self.move_to(Place::at(Position { offset: stop, leader_epoch: batch.leader_epoch() }));
        }
        Some(Ok((batch, from)))
    }

    pub(super) fn take_error(&mut self) -> Option<Error> {
        self.error.take().inspect(|_| self.resting = true)
    }

    /// Queues the deliverable batches of a reply, and moves the fetch position past all that are decided.
    /// A read_uncommitted reply has no `outcomes`.
    pub(super) fn absorb(
        &mut self,
        log: bytes::Bytes,
        outcomes: Option<Outcomes>,
        charge: &Arc<Charge>,
    ) -> Result<(), Error> {
        let Some(position) = self.fetch_position() else { return Ok(()) };
        let Some(outcomes) = outcomes else {
            let mut filter = Filter::new(log, Vec::new());
            while let Some(sifted) = filter.next_batch()? {
                self.advance(sifted, charge);
            }
            return Ok(());
        };
        let mut certain = Vec::new();
        let reviewed = self.guard.review(position.offset, log, outcomes, &mut certain);
        certain.into_iter().for_each(|sifted| self.advance(sifted, charge));
        reviewed
    }

    fn advance(&mut self, Sifted { batch, deliver }: Sifted, charge: &Arc<Charge>) {
        let Place::At { next, .. } = &mut self.place else { return };
        if batch.last_offset() < next.offset {
            return;
        }
        let from = std::mem::replace(next, batch.end());
        self.follows_log_start = false;
        if deliver {
            self.fetched.records += u64::try_from(batch.record_count()).unwrap_or(0);
            self.fetched.bytes += batch.size() as u64;
            self.queued_bytes += footprint(&batch);
            self.queue.push_back(Queued { batch, from, _seat: Seat::new(charge) });
        }
    }
}

fn footprint(batch: &RawBatch) -> usize {
    batch.size() + size_of::<Queued>()
}
