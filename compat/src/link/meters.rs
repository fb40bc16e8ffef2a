//! The counters and histograms behind the statistics. They exist only if a program asks for statistics.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use kafka_txn::{Activity, Address, ErrorKind, TopicDescription};

use super::health::{Health, State};
use crate::statistics::{Broker, Statistics, TopicPartition, Window};
use crate::types::RDKafkaApiKey;

#[derive(Default)]
pub(super) struct Meters {
    brokers: BTreeMap<Address, BrokerMeter>,
    /// The sizes of each topic's batches, in bytes and in records.
    batches: BTreeMap<String, [Samples; 2]>,
    /// Where each partition's latest batch went.
    written_to: BTreeMap<kafka_txn::TopicPartition, Address>,
    /// The topics of the latest report, each with its leaders and the time of that answer.
    pub(super) topics: BTreeMap<String, Option<(TopicDescription, Instant)>>,
}

#[derive(Default)]
struct BrokerMeter {
    totals: Broker,
    sent_at: Option<Instant>,
    answered_at: Option<Instant>,
    round_trips: Samples,
    batch_waits: Samples,
    write_waits: Samples,
    throttles: Samples,
}

/// Those since the last report.
#[derive(Default)]
struct Samples {
    histogram: Option<Histogram<u32>>,
    exact: Window,
}

impl Samples {
    fn add(&mut self, value: impl TryInto<u32>) {
        let value = value.try_into().unwrap_or(u32::MAX);
        let (exact, signed) = (&mut self.exact, i64::from(value));
        exact.min = if exact.cnt == 0 { signed } else { exact.min.min(signed) };
        (exact.max, exact.sum, exact.cnt) =
            (exact.max.max(signed), exact.sum.saturating_add(signed), exact.cnt + 1);
        self.histogram = self.histogram.take().or_else(|| Histogram::new(2).ok());
        exact.outofrange +=
            i64::from(self.histogram.as_mut().is_none_or(|it| it.record(value.into()).is_err()));
    }

    fn take(&mut self) -> Window {
        let Self { histogram: Some(histogram), exact } = std::mem::take(self) else {
            return Window::default();
        };
        let [p50, p75, p90, p95, p99, p99_99] = [0.5, 0.75, 0.9, 0.95, 0.99, 0.9999]
            .map(|share| (histogram.value_at_quantile(share) as i64).min(exact.max));
        let (stddev, hdrsize) =
            (histogram.stdev() as i64, (histogram.distinct_values() * size_of::<u32>()) as i64);
        Window { avg: exact.sum / exact.cnt, stddev, hdrsize, p50, p75, p90, p95, p99, p99_99, ..exact }
    }
}

impl Meters {
    pub(super) fn note(&mut self, address: &Address, activity: &Activity) {
        let meter = self.brokers.entry(address.clone()).or_default();
        let totals = &mut meter.totals;
        match activity {
            Activity::Sent { api_key, bytes, waited, .. } => {
                (totals.tx, totals.txbytes) = (totals.tx + 1, totals.txbytes + *bytes as u64);
                *totals.req.entry(RDKafkaApiKey::name(*api_key)).or_default() += 1;
                totals.waitresp_cnt += 1;
                meter.write_waits.add(waited.as_micros());
                meter.sent_at = Some(Instant::now());
            }
            Activity::Answered { bytes, round_trip, throttle, .. } => {
                (totals.rx, totals.rxbytes) = (totals.rx + 1, totals.rxbytes + *bytes as u64);
                totals.waitresp_cnt = (totals.waitresp_cnt - 1).max(0);
                meter.round_trips.add(round_trip.as_micros());
                meter.throttles.add(throttle.as_millis());
                meter.answered_at = Some(Instant::now());
            }
            Activity::Batch { partition, records, bytes, waited, is_retry, .. } => {
                totals.txretries += u64::from(*is_retry);
                meter.batch_waits.add(waited.as_micros());
                self.written_to.insert(partition.clone(), address.clone());
                let [sizes, counts] = self.batches.entry(partition.topic().to_owned()).or_default();
                sizes.add(*bytes);
                counts.add(*records);
            }
            Activity::Failed { error, .. } => match error.kind() {
                ErrorKind::TimedOut => totals.req_timeouts += 1,
                ErrorKind::Protocol => totals.rxerrs += 1,
                _ => totals.txerrs += 1,
            },
            // Requests are not told apart by connection, so the count starts afresh.
            Activity::Closed { .. } => totals.waitresp_cnt = 0,
            _ => {}
        }
    }

    /// Completes a report in which the producer or the consumer has entered its partitions.
    pub(super) fn fill(&mut self, report: &mut Statistics, health: &Health, scheme: &str) {
        self.topics.retain(|name, _| report.topics.contains_key(name));
        for (name, topic) in &mut report.topics {
            [topic.batchsize, topic.batchcnt] =
                self.batches.entry(name.clone()).or_default().each_mut().map(Samples::take);
            let described = self.topics.entry(name.clone()).or_default().as_ref();
            topic.metadata_age = described.map_or(0, |(_, at)| at.elapsed().as_millis() as i64);
            for (&number, partition) in &mut topic.partitions {
                let found = described.and_then(|(it, _)| it.partitions().get(usize::try_from(number).ok()?));
                partition.unknown = number >= 0 && described.is_some() && found.is_none();
                let written_to = self.written_to.get(&kafka_txn::TopicPartition::new(name, number));
                let written_to = written_to.and_then(|address| health.brokers.get(address)?.id);
                partition.leader = written_to.or(found.and_then(|it| it.leader())).unwrap_or(-1);
                partition.broker = if partition.broker < 0 { partition.leader } else { partition.broker };
            }
        }
        report.metadata_cache_cnt = self.topics.values().flatten().count() as i64;
        self.brokers.retain(|address, _| health.brokers.contains_key(address));
        for (address, known) in &health.brokers {
            let meter = self.brokers.entry(address.clone()).or_default();
            let age = |since: Option<Instant>| since.map_or(-1, |it| micros(it.elapsed()));
            let broker = Broker {
                name: format!(
                    "{scheme}{address}/{}",
                    known.id.map_or("bootstrap".into(), |id| id.to_string())
                ),
                nodeid: known.id.unwrap_or(-1),
                nodename: address.to_string(),
                source: if known.id.is_some() { "learned" } else { "configured" }.to_owned(),
                state: match known.state {
                    State::Init => "INIT",
                    State::Up => "UP",
                    State::Down => "DOWN",
                }
                .to_owned(),
                stateage: age(Some(known.since)),
                txidle: age(meter.sent_at),
                rxidle: age(meter.answered_at),
                connects: Some(known.connects),
                disconnects: Some(known.disconnects),
                int_latency: Some(meter.batch_waits.take()),
                outbuf_latency: Some(meter.write_waits.take()),
                rtt: Some(meter.round_trips.take()),
                throttle: Some(meter.throttles.take()),
                ..meter.totals.clone()
            };
            add_broker(report, broker);
        }
    }
}

fn add_broker(report: &mut Statistics, mut broker: Broker) {
    broker.toppars = HashMap::new();
    for (topic, partitions) in report.topics.iter().map(|(name, it)| (name, it.partitions.values())) {
        for partition in partitions.filter(|it| it.broker >= 0 && it.broker == broker.nodeid) {
            broker.waitresp_msg_cnt += partition.msgs_inflight;
            let entry = TopicPartition { topic: topic.clone(), partition: partition.partition };
            broker.toppars.insert(format!("{topic}-{}", partition.partition), entry);
        }
    }
    report.tx += broker.tx as i64;
    report.tx_bytes += broker.txbytes as i64;
    report.rx += broker.rx as i64;
    report.rx_bytes += broker.rxbytes as i64;
    report.brokers.insert(broker.name.clone(), broker);
}

pub(super) fn micros(time: Duration) -> i64 {
    time.as_micros() as i64
}
