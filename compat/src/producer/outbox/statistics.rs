//! A producer's part of the statistics.

use std::sync::{Arc, Mutex};

use super::{Inlet, Outbox};
use crate::lock;
use crate::producer::PARTITION_UA;
use crate::producer::transactions::Shown;
use crate::statistics::{Aged, ExactlyOnceSemantics, Statistics};

impl Outbox {
    /// As with librdkafka, only a producer that asked for idempotence or transactions shows its identity.
    pub(in crate::producer) fn show_in_statistics(
        self: &Arc<Self>,
        transaction: Option<Arc<Mutex<Shown>>>,
        is_idempotent: bool,
    ) {
        let (outbox, mut state, mut seen, mut epoch_cnt) =
            (Arc::downgrade(self), Aged::new("WaitPID"), None, 0);
        self.link.watch.set_contributor(move |report| {
            let Some(outbox) = outbox.upgrade() else { return };
            let identity = outbox.contribute(report);
            let transaction = transaction.as_deref().map(lock);
            let identity = identity.or(transaction.as_ref().and_then(|it| it.first_identity));
            epoch_cnt += i64::from(identity.is_some() && std::mem::replace(&mut seen, identity) != identity);
            let name = if identity.is_some() { "Assigned" } else { "WaitPID" };
            let (idemp_state, idemp_stateage) =
                state.set(outbox.link.events.fatal().map_or(name, |_| "FatalError")).get();
            let (txn_state, txn_stateage) =
                transaction.as_ref().map_or(("Init".to_owned(), 0), |it| it.state.get());
            let (producer_id, producer_epoch) =
                identity.map_or((-1, -1), |it| (it.producer_id, it.epoch.into()));
            report.eos = (is_idempotent || transaction.is_some()).then(|| ExactlyOnceSemantics {
                txn_may_enq: txn_state == "InTransaction",
                idemp_state,
                idemp_stateage,
                txn_state,
                txn_stateage,
                producer_id,
                producer_epoch,
                epoch_cnt,
            });
        });
    }

    /// Returns the producer id and the epoch, if there are any.
    fn contribute(&self, report: &mut Statistics) -> Option<kafka_txn::ProducerIdentity> {
        let state = lock(&self.state);
        (report.msg_cnt, report.msg_size) = (state.records as u64, state.bytes as u64);
        (report.msg_max, report.msg_size_max) = (self.limits.records as u64, self.limits.bytes as u64);
        report.replyq += (lock(&self.signal.ready).len() + usize::from(!state.reports.is_empty())) as i64;
        for topic in &state.topics {
            for number in 0..topic.handle.as_ref().map_or(0, |it| it.partition_count()) {
                report.partition(&topic.name, number);
            }
            let mut count = |number, inflight: usize, queued: &mut dyn Iterator<Item = usize>| {
                let partition = report.partition(&topic.name, number);
                partition.msgs_inflight = inflight as i64;
                for bytes in queued {
                    partition.msgq_cnt += 1;
                    partition.msgq_bytes += bytes as u64;
                }
            };
            count(PARTITION_UA, 0, &mut topic.backlog.iter().map(|it| it.entry.record.payload_len as usize));
            for (number, lane) in (0..).zip(&topic.lanes) {
                let sent = lane.line.partition_point(|it| it.delivery.was_sent());
                count(number, sent, &mut lane.line.range(sent..).map(|it| it.payload_len as usize));
            }
        }
        let written = state.inlet.as_ref().map(Inlet::stats)?;
        for (key, stats) in &written.partitions {
            report.txmsgs += stats.records as i64;
            report.txmsg_bytes += stats.bytes as i64;
            let partition = report.partition(key.topic(), key.partition());
            (partition.txmsgs, partition.acked_msgid, partition.txbytes) =
                (stats.records, stats.records, stats.bytes);
            partition.msgs = stats.records + stats.failed_records + partition.msgq_cnt as u64;
        }
        written.identity
    }
}
