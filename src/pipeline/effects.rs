use std::fmt;

use super::error::{PipelineError, PipelineErrorKind};
use super::outputs::{Buffer, Mark, OutputId, Source};
use super::random::Random;
use super::state::State;
use crate::consumer::ConsumedRecord;
use crate::record::{Header, Record};

/// The most of a rejection's reason that goes into a dead letter's header.
const REASON_CHARACTERS: usize = 1000;

/// What processing one record does: its output, and its changes to the state. They count only if the processor
/// returns `Ok`.
///
/// It also has a time and random numbers that are the same on a replay, as the wall clock's and the system's are not.
pub struct Effects {
    pub(super) buffer: Buffer,
    pub(super) state: State,
    max_output_bytes: usize,
    seed: u64,
    current: Current,
}

/// About the record that is being processed.
struct Current {
    offset: i64,
    time: Option<i64>,
    random: Random,
    outputs_from: Mark,
    changes_from: usize,
    has_overflowed: bool,
}

impl Effects {
    pub(super) fn new(source: Source, state: State, max_output_bytes: usize) -> Self {
        let seed = Random::seed_of(&source.partition);
        let current = Current {
            offset: 0,
            time: None,
            random: Random::at(seed, 0),
            outputs_from: Mark::default(),
            changes_from: 0,
            has_overflowed: false,
        };
        Self { buffer: Buffer::new(source), state, max_output_bytes, seed, current }
    }

    /// Adds a record to the output. Without a timestamp of its own it gets the [input's](Self::event_time).
    #[inline]
    pub fn send(&mut self, topic: &str, record: Record<'_>) {
        if !self.current.has_overflowed {
            self.push(topic, record);
            let bytes = self.buffer.mark().size() - self.current.outputs_from.size();
            self.current.has_overflowed = bytes > self.max_output_bytes;
        }
    }

    #[inline]
    fn push(&mut self, topic: &str, mut record: Record<'_>) {
        record.timestamp = record.timestamp.or(self.current.time);
        self.buffer.push(topic, record, self.current.offset, self.outputs());
    }

    /// How many the current record has had.
    #[inline]
    fn outputs(&self) -> u32 {
        (self.buffer.mark().entries - self.current.outputs_from.entries) as u32
    }

    /// The partition's state. Using it stops a pipeline that has [none](crate::PipelineConfig::state).
    #[inline]
    pub fn state(&mut self) -> &mut State {
        self.state.note_use();
        &mut self.state
    }

    /// The input record's timestamp, in milliseconds since the Unix epoch, if it has one.
    pub fn event_time(&self) -> Option<i64> {
        self.current.time
    }

    /// A generator that is seeded by the input record's topic, partition and offset.
    pub fn random(&mut self) -> &mut Random {
        &mut self.current.random
    }

    /// The id that the next output will have. Two calls with no output between them give the same one.
    pub fn next_output_id(&self) -> OutputId {
        OutputId { source: self.buffer.source.clone(), offset: self.current.offset, index: self.outputs() }
    }

    #[inline]
    pub(super) fn begin(&mut self, record: &ConsumedRecord<'_>) {
        self.current = Current {
            offset: record.offset(),
            time: record.timestamp(),
            random: Random::at(self.seed, record.offset()),
            outputs_from: self.buffer.mark(),
            changes_from: self.state.changes(),
            has_overflowed: false,
        };
    }

    /// Where the current record's output and changes begin.
    pub(super) fn marks(&self) -> (Mark, usize) {
        (self.current.outputs_from, self.current.changes_from)
    }

    /// Fails if the current record has gone over a limit.
    #[inline]
    pub(super) fn check_limits(&self) -> Result<(), PipelineError> {
        if self.current.has_overflowed {
            let why =
                format!("its output exceeds the limit of {} bytes for one record", self.max_output_bytes);
            return Err(PipelineError::new(PipelineErrorKind::Stopped, why));
        }
        self.state.check()
    }

    /// Takes back what the current record did.
    pub(super) fn discard(&mut self) {
        self.buffer.cut_back(self.current.outputs_from);
        self.state.undo(self.current.changes_from);
    }

    pub(super) fn dead_letter(
        &mut self,
        topic: &str,
        record: &ConsumedRecord<'_>,
        reason: &dyn fmt::Display,
    ) {
        let (partition, offset) = (record.partition().partition().to_string(), record.offset().to_string());
        let reason: String = reason.to_string().chars().take(REASON_CHARACTERS).collect();
        let added = [
            Header::new("dead-letter.topic", record.partition().topic()),
            Header::new("dead-letter.partition", &partition),
            Header::new("dead-letter.offset", &offset),
            Header::new("dead-letter.reason", &reason),
        ];
        let headers: Vec<_> = record.headers().iter().chain(added).collect();
        // The limit is on what the processor sends.
        self.push(topic, record.to_record().headers(&headers));
    }

    /// The memory that is held until the next checkpoint.
    #[inline]
    pub(super) fn uncommitted_bytes(&self) -> usize {
        self.buffer.mark().size() + self.state.journal_bytes()
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effects").field("next_output_id", &self.next_output_id()).finish_non_exhaustive()
    }
}
