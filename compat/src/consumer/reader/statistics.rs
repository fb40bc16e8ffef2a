//! The partitions of a consumer's statistics.

use super::Reader;
use super::partition::{Item, Start};
use crate::statistics::{NO_OFFSET, Statistics};

impl Reader {
    pub(in crate::consumer) fn contribute(&mut self, report: &mut Statistics) {
        let fetched = self.fetcher.stats();
        (report.rxmsgs, report.rxmsg_bytes) = (fetched.records as i64, fetched.bytes as i64);
        for (_, it) in &mut self.partitions {
            let next = self.fetcher.known_position(&it.key);
            it.catch_up(next, self.stores_offsets);
            it.watermarks = self.fetcher.watermarks(&it.key).or(it.watermarks);
            let partition = report.partition(it.key.topic(), it.key.partition());
            partition.desired = true;
            partition.fetch_state = match it.start {
                Start::Wanted(_) | Start::Fetching(None) => "offset-query",
                Start::Fetching(Some(_)) if it.is_recalled => "stopped",
                Start::Fetching(Some(_)) => "active",
                Start::Missing => "none",
            }
            .to_owned();
            partition.query_offset = it.sought.to_raw().unwrap_or(NO_OFFSET);
            partition.next_offset = next.map_or(NO_OFFSET, |it| it.offset());
            partition.app_offset = it.position.map_or(NO_OFFSET, |it| it.offset());
            partition.eof_offset = it.end_told.unwrap_or(NO_OFFSET);
            let [stored, committed] =
                [&it.stored, &it.committed].map(|mark| mark.as_ref().map(|it| it.position.offset()));
            (partition.stored_offset, partition.committed_offset) =
                (stored.unwrap_or(NO_OFFSET), committed.unwrap_or(NO_OFFSET));
            if let Some(marks) = it.watermarks {
                (partition.lo_offset, partition.hi_offset) =
                    (marks.log_start_offset(), marks.high_watermark());
                partition.ls_offset = marks.last_stable_offset();
                let lag = |from: Option<i64>| {
                    from.map_or(-1, |it| marks.end(self.isolation).saturating_sub(it).max(0))
                };
                (partition.consumer_lag, partition.consumer_lag_stored) = (lag(committed), lag(stored));
            }
            let Some(stats) = fetched.partitions.get(&it.key) else { continue };
            (partition.rxmsgs, partition.msgs, partition.rxbytes) =
                (stats.records, stats.records, stats.bytes);
            partition.broker = stats.follower.unwrap_or(-1);
        }
        let queued = self.split.values().chain([&self.main]).flat_map(|queue| &queue.items);
        for item in queued.chain(self.partitions.iter().flat_map(|(_, it)| &it.held)) {
            let Item::Records(_, batch) = item else { continue };
            let partition = report.partition(batch.partition().topic(), batch.partition().partition());
            partition.fetchq_cnt += batch.len() as i64;
            partition.fetchq_size +=
                batch.iter().map(|it| it.value().map_or(0, <[u8]>::len) as u64).sum::<u64>();
        }
    }
}
