//! The physical floor: the same bytes on one broker's socket with no client logic.
//! It also serves the harness, with `create`, `delete`, `seed` and `verify`.
//!
//! `api=costs` adds to each produced record what a real client is likely to pay: a clock read,
//! an uncontended lock and a shared delivery handle. `api=naive` skips the probe in `Writer::begin`.

mod reader;
mod tools;
mod wire;
mod writer;

use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::{Args, COMMIT_INTERVAL, Meter, STRIDE};
use reader::Reader;
use writer::Writer;

fn produce(args: &Args) {
    let (payloads, mut meter) = (args.payloads(), Meter::start());
    let mut writer = Writer::new(args, args.text("topic"), "");
    let (costs, lock, delivery) = (args.text("api") == "costs", Mutex::new(()), Arc::new(()));
    meter.connected();
    for (key, value) in payloads.take(args.number("records")) {
        let _paid = costs.then(|| black_box((writer::now_ms(), lock.lock(), delivery.clone())));
        writer.send(key, value);
        meter.count(key, value);
    }
    writer.flush();
    meter.report();
}

fn produce_serial(args: &Args) {
    let (payloads, mut meter) = (args.payloads(), Meter::start());
    let mut writer = Writer::new(args, args.text("topic"), "");
    meter.connected();
    for (key, value) in payloads.take(args.number("records")) {
        let sent = Instant::now();
        writer.send(key, value);
        writer.flush();
        meter.count(key, value);
        meter.latencies.push(sent.elapsed());
    }
    meter.report();
}

fn produce_paced(args: &Args) {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let mut writer = Writer::new(args, args.text("topic"), "");
    let (key, value) = payloads.next().unwrap();
    writer.send(key, value);
    writer.flush();
    meter.count(key, value);
    meter.connected();
    let (mut waiting, interval) = (Vec::new(), Duration::from_secs(1) / args.number("rate") as u32);
    let (linger, total) = (args.linger(), args.number("records"));
    for (due, (key, value)) in args.schedule().zip(payloads) {
        writer.send(key, value);
        meter.count(key, value);
        waiting.push(due);
        // Records that are overdue share a request.
        if (due.elapsed() < interval && waiting[0].elapsed() >= linger) || meter.records == total {
            writer.flush();
            meter.latencies.extend(waiting.drain(..).map(|due| due.elapsed()));
        }
    }
    meter.report();
}

fn txn_produce(args: &Args) {
    let (mut payloads, mut meter, total) = (args.payloads(), Meter::start(), args.number("records"));
    let mut writer = Writer::new(args, args.text("topic"), args.text("id"));
    meter.connected();
    while meter.records < total {
        writer.begin(true);
        let began = Instant::now();
        while meter.records < total && began.elapsed() < COMMIT_INTERVAL {
            for (key, value) in payloads.by_ref().take(STRIDE.min(total - meter.records)) {
                writer.send(key, value);
                meter.count(key, value);
            }
        }
        let ending = Instant::now();
        writer.end(true);
        meter.committed(ending);
    }
    meter.report();
}

fn commit_rate(args: &Args) {
    let (mut payloads, mut meter) = (args.payloads(), Meter::start());
    let mut writer = Writer::new(args, args.text("topic"), args.text("id"));
    meter.connected();
    while meter.running(args.number("seconds")) {
        let began = Instant::now();
        writer.begin(args.text("api") != "naive");
        for (i, (key, value)) in (0..10).zip(&mut payloads) {
            writer.send_to(i % 3, key, value);
            meter.count(key, value);
        }
        writer.end(true);
        meter.committed(began);
    }
    meter.report();
}

fn consume(args: &Args) {
    let (mut meter, mut reader) = (Meter::start(), Reader::new(args));
    while reader.fetch(|key, value| meter.count(key, value)) {}
    meter.report();
}

fn copy(args: &Args) {
    let (mut meter, mut reader) = (Meter::start(), Reader::new(args));
    let mut writer = Writer::new(args, args.text("output"), args.text("id"));
    let mut more = true;
    meter.connected();
    while more {
        writer.begin(true);
        let began = Instant::now();
        while more && began.elapsed() < COMMIT_INTERVAL {
            more = reader.fetch(|key, value| {
                writer.send(key, value);
                meter.count(key, value);
            });
        }
        let ending = Instant::now();
        writer.send_offsets(args.text("topic"), &reader.offsets);
        writer.end(true);
        meter.committed(ending);
    }
    meter.report();
}

fn main() {
    let args = Args::parse();
    match args.workload.as_str() {
        "produce" => produce(&args),
        "produce-serial" => produce_serial(&args),
        "produce-paced" => produce_paced(&args),
        "txn-produce" => txn_produce(&args),
        "commit-rate" => commit_rate(&args),
        "consume" => consume(&args),
        "copy" => copy(&args),
        "seed" => tools::seed(&args),
        "verify" => tools::verify(&args),
        "create" => tools::create(&args),
        "delete" => tools::delete(&args),
        other => panic!("unknown workload {other}"),
    }
}
