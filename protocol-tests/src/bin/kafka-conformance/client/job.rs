//! A copy from one topic to another that drivers share as a group, and the judge of whether it was exact.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use super::seed::{Seeded, seed};
use super::stage::{Stage, Topic, hitch};
use crate::check::{Checked, Finding};

const PARTITIONS: i32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GroupProtocol {
    Classic,
    /// KIP-848.
    Consumer,
}

pub(super) struct Job<'a> {
    pub(super) stage: &'a Stage<'a>,
    pub(super) input: Topic,
    pub(super) output: Topic,
    pub(super) group: String,
    pub(super) protocol: GroupProtocol,
    /// The input that must be copied, in the order it was written.
    inputs: RefCell<Vec<Seeded>>,
    /// The values of the input whose copy was reported as committed.
    reported: RefCell<BTreeSet<String>>,
    input_has_ended: Cell<bool>,
}

impl<'a> Job<'a> {
    /// The input starts with three records in each partition.
    pub(super) async fn new(stage: &'a Stage<'a>, protocol: GroupProtocol) -> Checked<Self> {
        if protocol == GroupProtocol::Consumer && !stage.venue.has_consumer_groups {
            return Err(Finding::unsupported("the cluster has no KIP-848 groups"));
        }
        let job = Self {
            stage,
            input: stage.topic(PARTITIONS).await?,
            output: stage.topic(PARTITIONS).await?,
            group: stage.venue.name("group"),
            protocol,
            inputs: RefCell::default(),
            reported: RefCell::default(),
            input_has_ended: Cell::new(false),
        };
        stage.venue.groups.borrow_mut().push(job.group.clone());
        job.feed(3).await?;
        Ok(job)
    }

    /// Appends `count` records to each partition of the input.
    pub(super) async fn feed(&self, count: usize) -> Checked {
        let records = seed(self.stage, &self.input, count).await?;
        self.inputs.borrow_mut().extend(records);
        Ok(())
    }

    /// Appends one record, which no client can spread over two transactions.
    pub(super) async fn feed_one(&self) -> Checked {
        let records = seed(self.stage, &Topic { partitions: 1, ..self.input.clone() }, 1).await?;
        self.inputs.borrow_mut().extend(records);
        Ok(())
    }

    /// Appends a last record to each partition. Whatever was going to be repeated or skipped has been by the
    /// time that those are copied.
    pub(super) async fn end_input(&self) -> Checked {
        self.feed(1).await?;
        self.input_has_ended.set(true);
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        self.input_has_ended.get() && self.is_caught_up()
    }

    /// Whether the newest record of each partition was reported as copied.
    pub(super) fn is_caught_up(&self) -> bool {
        let (inputs, reported) = (self.inputs.borrow(), self.reported.borrow());
        let newest = |partition| inputs.iter().rfind(|input| input.partition == partition);
        (0..PARTITIONS).filter_map(newest).all(|input| reported.contains(&input.value))
    }

    pub(super) fn note_committed(&self, inputs: impl IntoIterator<Item = String>) {
        self.reported.borrow_mut().extend(inputs);
    }

    /// Each attempt to copy a record has a value of its own, which starts with that of its input.
    pub(super) fn output_for(&self, input: &str) -> String {
        format!("{input}>{}", self.stage.value())
    }

    /// The committed output must be the input, and the group's offsets must be at its end.
    pub(super) async fn judge(&self) -> Checked {
        let stage = self.stage;
        stage.settle().await?;
        // The history checker confirms this reading from the raw log.
        let reader = stage.history.committed_reader("the kit");
        let mut copied = BTreeMap::<i32, Vec<String>>::new();
        for record in stage.committed(&self.output).await? {
            let (partition, value) = (record.partition().partition(), record.value().unwrap_or_default());
            reader.delivered(&self.output.name, partition, record.offset(), value);
            let input = value.split(|byte| *byte == b'>').next().unwrap_or_default();
            copied.entry(partition).or_default().push(String::from_utf8_lossy(input).into_owned());
        }
        let partitions = self.input.all();
        let offsets = stage.direct().committed_positions(&self.group, &partitions).await.map_err(hitch)?;
        let inputs = self.inputs.take();
        let inputs_of = |partition| inputs.iter().filter(move |input| input.partition == partition);
        for partition in 0..PARTITIONS {
            reader.reached_end(&self.output.name, partition);
            let wanted: Vec<_> = inputs_of(partition).map(|input| input.value.clone()).collect();
            compare(partition, &wanted, &copied.remove(&partition).unwrap_or_default())?;
        }
        for place in &partitions {
            let end = inputs_of(place.partition()).next_back().map(|input| input.offset + 1);
            let offset = offsets.get(place).map(|position| position.offset());
            if offset != end {
                let [offset, end] =
                    [offset, end].map(|it| it.map_or("unset".to_owned(), |it| it.to_string()));
                let why = format_args!("{place} was copied up to {end}, but the group's offset is {offset}");
                return Err(Finding::failed(why));
            }
        }
        Ok(())
    }
}

fn compare(partition: i32, wanted: &[String], copied: &[String]) -> Checked {
    let times = |value| copied.iter().filter(|it| *it == value).count();
    let what = if let Some(value) = wanted.iter().find(|value| times(*value) > 1) {
        format!("{value} was copied {} times", times(value))
    } else if let Some(value) = wanted.iter().find(|value| times(*value) == 0) {
        format!("{value} was never copied")
    } else if let Some(value) = copied.iter().find(|value| !wanted.contains(value)) {
        format!("{value} was copied, but is no committed input")
    } else if wanted != copied {
        "the copies are out of order".to_owned()
    } else {
        return Ok(());
    };
    Err(Finding::failed(format_args!(
        "{what}: partition {partition} has the input {wanted:?} and the output {copied:?}"
    )))
}
