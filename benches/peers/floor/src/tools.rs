//! What the harness needs around a run: topics, input, and an account of the log that no contestant gave.

use std::collections::HashMap;

use common::{Args, Meter};

use crate::reader::Reader;
use crate::wire::{Api, Out, Socket};
use crate::writer::Writer;

/// Commits `records` in transactions of 10,000, and aborts one transaction in ten besides.
pub fn seed(args: &Args) {
    let mut writer = Writer::new(args, args.text("topic"), args.text("id"));
    let (mut kept, mut left) = (args.payloads(), args.number("records"));
    let mut lost = kept.clone().skip(12_345);
    for commit in (0..).map(|n| n % 10 != 4) {
        writer.begin(true);
        if commit {
            kept.by_ref().take(left.min(10_000)).for_each(|(key, value)| writer.send(key, value));
            left = left.saturating_sub(10_000);
        } else {
            lost.by_ref().take(10_000).for_each(|(key, value)| writer.send(key, value));
        }
        writer.end(commit);
        if left == 0 {
            return;
        }
    }
}

/// Prints the result line for the committed records, and then the log's bytes and batches. With `counts=1`, each
/// key's values must be 1, 2, 3 and so on.
pub fn verify(args: &Args) {
    let (mut meter, mut reader, has_counts) = (Meter::start(), Reader::new(args), args.number("counts") == 1);
    let mut counts = HashMap::<Vec<u8>, u64>::new();
    while reader.fetch(|key, value| {
        meter.count(key, value);
        if has_counts {
            let count = counts.entry(key.to_vec()).or_default();
            *count += 1;
            assert_eq!(value, count.to_be_bytes(), "the count of {}", key.escape_ascii());
        }
    }) {}
    meter.report();
    println!("{} {}", reader.log_bytes, reader.batches);
}

/// Each partition has one replica. `leaders=0,0,1` places them, instead of `partitions`.
pub fn create(args: &Args) {
    let topic = Out::default().len(1).text(args.text("topic"));
    let leaders: Vec<i32> =
        args.text("leaders").split_terminator(',').map(|id| id.parse().unwrap()).collect();
    let topic = match leaders.len() {
        0 => topic.i32(args.number("partitions") as i32).i16(1).len(0),
        partitions => (0..)
            .zip(leaders)
            .fold(topic.i32(-1).i16(-1).len(partitions), |topic, (p, id)| topic.i32(p).len(1).i32(id).none()),
    };
    administer(args, Api::CreateTopics, 5, &topic.len(0).none().i32(60_000).i8(0));
}

pub fn delete(args: &Args) {
    administer(args, Api::DeleteTopics, 4, &Out::default().len(1).text(args.text("topic")).i32(60_000));
}

fn administer(args: &Args, api: Api, version: i16, request: &Out) {
    let mut socket = Socket::connect(args.text("bootstrap"));
    assert_eq!(socket.call(api, version, request).skip(4).only().i16(), 0, "{}", args.workload);
}
