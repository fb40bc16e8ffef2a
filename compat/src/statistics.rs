//! The report that a client makes each `statistics.interval.ms`.
//!
//! Counters run from the client's start, and a [`Window`] from the last report. An offset that is not known is
//! -1001, and a lag -1.

use std::collections::HashMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// librdkafka's number for an offset that is not known.
pub(crate) const NO_OFFSET: i64 = crate::bindings::RD_KAFKA_OFFSET_INVALID as i64;

/// One client.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Statistics {
    /// Its client id, its type and a number.
    pub name: String,
    /// The property `client.id`.
    pub client_id: String,
    /// `producer` or `consumer`.
    #[serde(rename = "type")]
    pub client_type: String,
    /// A clock in microseconds that never goes back.
    pub ts: i64,
    /// Seconds since the Unix epoch.
    pub time: i64,
    /// Microseconds since the client was made.
    pub age: i64,
    /// Events, and partitions' delivery reports, that wait for a poll.
    pub replyq: i64,
    /// Records that were sent and not yet reported.
    pub msg_cnt: u64,
    /// The bytes of their values.
    pub msg_size: u64,
    /// The limit on `msg_cnt`, or 0 for none.
    pub msg_max: u64,
    /// The limit on `msg_size`.
    pub msg_size_max: u64,
    /// Requests sent.
    pub tx: i64,
    /// Their bytes.
    pub tx_bytes: i64,
    /// Replies read.
    pub rx: i64,
    /// Their bytes.
    pub rx_bytes: i64,
    /// Records that brokers accepted.
    pub txmsgs: i64,
    /// The bytes of their batches.
    pub txmsg_bytes: i64,
    /// Records fetched.
    pub rxmsgs: i64,
    /// The bytes of their batches.
    pub rxmsg_bytes: i64,
    /// Always 0: this client has no such thing.
    pub simple_cnt: i64,
    /// Topics whose leaders are known.
    pub metadata_cache_cnt: i64,
    /// By name.
    pub brokers: HashMap<String, Broker>,
    /// Those in use, by name.
    pub topics: HashMap<String, Topic>,
    /// For a consumer with a `group.id`.
    pub cgrp: Option<ConsumerGroup>,
    /// For a producer that asked for idempotence or transactions.
    pub eos: Option<ExactlyOnceSemantics>,
}

/// All connections to one address.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Broker {
    /// `host:port/id`, or `host:port/bootstrap`.
    pub name: String,
    /// The broker's id, or -1 for an address that the cluster does not advertise.
    pub nodeid: i32,
    /// `host:port`.
    pub nodename: String,
    /// `learned` or `configured`.
    pub source: String,
    /// `UP` with a connection, `DOWN` without one, and `INIT` until one is needed.
    pub state: String,
    /// Microseconds in that state.
    pub stateage: i64,
    /// Always 0: a request counts once it is written.
    pub outbuf_cnt: i64,
    /// Always 0: records wait in their partitions.
    pub outbuf_msg_cnt: i64,
    /// Requests that wait for a reply.
    pub waitresp_cnt: i64,
    /// The records in them.
    pub waitresp_msg_cnt: i64,
    /// Requests sent.
    pub tx: u64,
    /// Their bytes.
    pub txbytes: u64,
    /// Connections that could not be made, or that broke.
    pub txerrs: u64,
    /// Batches that were sent again.
    pub txretries: u64,
    /// Microseconds since the last request, or -1.
    pub txidle: i64,
    /// Connections that were given up for lack of an answer.
    pub req_timeouts: u64,
    /// Replies read.
    pub rx: u64,
    /// Their bytes.
    pub rxbytes: u64,
    /// Connections that were given up for a malformed reply.
    pub rxerrs: u64,
    /// Always 0: a wrong correlation id counts in `rxerrs`.
    pub rxcorriderrs: u64,
    /// Always 0: a cut-off batch is not counted.
    pub rxpartial: u64,
    /// Microseconds since the last reply, or -1.
    pub rxidle: i64,
    /// Requests sent, by kind.
    pub req: HashMap<String, i64>,
    /// Always 0: this client has no such thing.
    pub zbuf_grow: u64,
    /// Always 0: this client has no such thing.
    pub buf_grow: u64,
    /// Always `None`: a broker has no thread.
    pub wakeups: Option<u64>,
    /// Connections that were opened.
    pub connects: Option<i64>,
    /// Those that have ended.
    pub disconnects: Option<i64>,
    /// Microseconds from a batch's first record to its request.
    pub int_latency: Option<Window>,
    /// Microseconds until a request was written.
    pub outbuf_latency: Option<Window>,
    /// Microseconds from then to its reply.
    pub rtt: Option<Window>,
    /// The throttle time in each reply, in milliseconds.
    pub throttle: Option<Window>,
    /// The partitions that it serves, by `topic-partition`.
    pub toppars: HashMap<String, TopicPartition>,
}

/// The values of one measure since the last report. Percentiles have two significant digits.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Window {
    /// The least.
    pub min: i64,
    /// The greatest.
    pub max: i64,
    /// Their mean.
    pub avg: i64,
    /// Their sum.
    pub sum: i64,
    /// How many there are.
    pub cnt: i64,
    /// Their standard deviation.
    pub stddev: i64,
    /// The bytes of the histogram.
    pub hdrsize: i64,
    /// The median.
    pub p50: i64,
    /// The 75th percentile.
    pub p75: i64,
    /// The 90th percentile.
    pub p90: i64,
    /// The 95th percentile.
    pub p95: i64,
    /// The 99th percentile.
    pub p99: i64,
    /// The 99.99th percentile.
    pub p99_99: i64,
    /// How many the histogram could not hold.
    pub outofrange: i64,
}

/// Names a partition.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TopicPartition {
    /// Its topic.
    pub topic: String,
    /// Its number.
    pub partition: i32,
}

/// A topic that is written or read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Topic {
    /// Its name.
    pub topic: String,
    /// Milliseconds since its leaders were looked up for this report.
    pub metadata_age: i64,
    /// The bytes of each batch sent.
    pub batchsize: Window,
    /// The records of each batch sent.
    pub batchcnt: Window,
    /// By number. -1 holds the records that wait for metadata.
    pub partitions: HashMap<i32, Partition>,
}

/// A partition that is written or read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Partition {
    /// Its number.
    pub partition: i32,
    /// The broker that serves it to this client, or -1.
    pub broker: i32,
    /// Its leader, or -1.
    pub leader: i32,
    /// Whether it is assigned to this consumer.
    pub desired: bool,
    /// Whether its topic lacks it.
    pub unknown: bool,
    /// Records that have not left yet.
    pub msgq_cnt: i64,
    /// The bytes of their values.
    pub msgq_bytes: u64,
    /// Always 0: this client has no such thing.
    pub xmit_msgq_cnt: i64,
    /// Always 0: this client has no such thing.
    pub xmit_msgq_bytes: u64,
    /// Records that are decoded and wait for a poll. More may be fetched and still compressed.
    pub fetchq_cnt: i64,
    /// The bytes of their values.
    pub fetchq_size: u64,
    /// `none`, `offset-query`, `active` or `stopped`.
    pub fetch_state: String,
    /// The offset that it was assigned with or sought to.
    pub query_offset: i64,
    /// The next offset to decode.
    pub next_offset: i64,
    /// The offset after the last one polled.
    pub app_offset: i64,
    /// The offset to commit next.
    pub stored_offset: i64,
    /// The offset that this consumer last read from its group, or committed.
    pub committed_offset: i64,
    /// Where its end was last reported.
    pub eof_offset: i64,
    /// The start of its log, as of the latest fetch.
    pub lo_offset: i64,
    /// Its high watermark, as of the latest fetch.
    pub hi_offset: i64,
    /// Its last stable offset, as of the latest fetch.
    pub ls_offset: i64,
    /// From `committed_offset` to the readable end.
    pub consumer_lag: i64,
    /// From `stored_offset` to the readable end.
    pub consumer_lag_stored: i64,
    /// Records that the broker accepted.
    pub txmsgs: u64,
    /// The bytes of their batches.
    pub txbytes: u64,
    /// Records fetched since the partition was last assigned or sought.
    pub rxmsgs: u64,
    /// The bytes of their batches.
    pub rxbytes: u64,
    /// Records sent or fetched.
    pub msgs: u64,
    /// Always 0: this client has no such thing.
    pub rx_ver_drops: u64,
    /// Records that have left and are not yet reported.
    pub msgs_inflight: i64,
    /// Always 0: sequences are not reported.
    pub next_ack_seq: i64,
    /// Always 0: sequences are not reported.
    pub next_err_seq: i64,
    /// The same as `txmsgs`.
    pub acked_msgid: u64,
}

/// A consumer's membership.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ConsumerGroup {
    /// `up` while it is a member, `wait-coord` while it becomes one, and else `init`.
    pub state: String,
    /// Milliseconds in that state.
    pub stateage: i64,
    /// `init`, `wait-join`, `wait-unassign-call` or `steady`.
    pub join_state: String,
    /// Milliseconds since the last rebalance callback.
    pub rebalance_age: i64,
    /// How many of those there were.
    pub rebalance_cnt: i64,
    /// What the last one was about.
    pub rebalance_reason: String,
    /// How many partitions are assigned.
    pub assignment_size: i32,
}

/// A producer's identity and transaction.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ExactlyOnceSemantics {
    /// `Assigned`, `WaitPID` or `FatalError`.
    pub idemp_state: String,
    /// Milliseconds in that state.
    pub idemp_stateage: i64,
    /// Such as `Init`, `Ready` or `InTransaction`.
    pub txn_state: String,
    /// Milliseconds in that state.
    pub txn_stateage: i64,
    /// Whether a transaction is open for records.
    pub txn_may_enq: bool,
    /// The producer id, or -1.
    pub producer_id: i64,
    /// Its epoch, or -1.
    pub producer_epoch: i64,
    /// How many different identities the reports have seen.
    pub epoch_cnt: i64,
}

impl Statistics {
    pub(crate) fn partition(&mut self, topic: &str, number: i32) -> &mut Partition {
        let blank = || Topic { topic: topic.to_owned(), ..Topic::default() };
        let partitions = &mut self.topics.entry(topic.to_owned()).or_insert_with(blank).partitions;
        partitions.entry(number).or_insert_with(|| Partition {
            partition: number,
            broker: -1,
            fetch_state: "none".to_owned(),
            query_offset: NO_OFFSET,
            app_offset: NO_OFFSET,
            stored_offset: NO_OFFSET,
            committed_offset: NO_OFFSET,
            eof_offset: NO_OFFSET,
            lo_offset: NO_OFFSET,
            hi_offset: NO_OFFSET,
            ls_offset: NO_OFFSET,
            consumer_lag: -1,
            consumer_lag_stored: -1,
            ..Partition::default()
        })
    }
}

/// A state, and since when it has been seen.
pub(crate) struct Aged(&'static str, Instant);

impl Aged {
    pub(crate) fn new(state: &'static str) -> Self {
        Self(state, Instant::now())
    }

    pub(crate) fn set(&mut self, state: &'static str) -> &Self {
        if state != self.0 {
            *self = Self::new(state);
        }
        self
    }

    /// With its age in milliseconds.
    pub(crate) fn get(&self) -> (String, i64) {
        (self.0.to_owned(), self.1.elapsed().as_millis() as i64)
    }
}
