//! Questions to the cluster about lists of partitions.

use std::collections::BTreeMap;

use kafka_txn::{Client, Error, Isolation, Position, TopicPartition};

use super::commits::Mark;
use super::reader::Wanted;
use crate::client::exist;
use crate::topic_partition_list::{Offset, TopicPartitionList};

/// Where partitions of one topic start that were assigned at the group's offset, or at a distance from the end.
pub(super) async fn starts(
    cluster: &Client,
    group: &str,
    isolation: Isolation,
    wanted: &[Wanted],
) -> Result<BTreeMap<TopicPartition, Mark>, Error> {
    let (mut stored, mut tails) = (Vec::new(), BTreeMap::new());
    for (key, offset, _) in wanted {
        match offset {
            Offset::OffsetTail(count) => _ = tails.insert(key.clone(), *count),
            _ => stored.push(key.clone()),
        }
    }
    let mut found = committed(cluster, group, &stored).await?;
    if let Some(topic) = tails.keys().next().map(|key| key.topic().to_owned()) {
        // A partition that does not exist has no tail yet, and reading it says so.
        let count = cluster.find_topic(&topic).await?.map_or(0, |it| it.partitions().len());
        let missing = tails.split_off(&TopicPartition::new(topic, count as i32));
        found.extend(missing.into_keys().map(|key| (key, Mark::new(Position::new(0), ""))));
        for (key, marks) in cluster.watermarks(&Vec::from_iter(tails.keys().cloned())).await? {
            let offset = marks.end(isolation).saturating_sub(tails[&key]).max(marks.log_start_offset());
            found.insert(key, Mark::new(Position::new(offset), ""));
        }
    }
    Ok(found)
}

pub(super) async fn committed(
    cluster: &Client,
    group: &str,
    keys: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, Mark>, Error> {
    let offsets =
        if keys.is_empty() { BTreeMap::new() } else { cluster.committed_offsets(group, keys).await? };
    Ok(offsets.into_iter().map(|(key, it)| (key, Mark::new(it.position(), it.metadata()))).collect())
}

/// `None` if one of the partitions does not exist.
pub(super) async fn offsets_for_times(
    cluster: &Client,
    isolation: Isolation,
    times: &TopicPartitionList,
) -> Result<Option<BTreeMap<TopicPartition, i64>>, Error> {
    if !exist(cluster, &times.keys()).await? {
        return Ok(None);
    }
    let (mut by_time, mut found) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    times.entries().for_each(|it| by_time.entry(it.offset().to_raw()).or_default().push(it.key().clone()));
    for (time, keys) in by_time {
        match time.map(Offset::from_raw) {
            Some(Offset::Offset(time)) => {
                found.extend(cluster.offsets_for_timestamp(&keys, time, isolation).await?)
            }
            Some(bound @ (Offset::Beginning | Offset::End)) => {
                found.extend(cluster.watermarks(&keys).await?.into_iter().map(|(key, marks)| {
                    (key, if bound == Offset::End { marks.end(isolation) } else { marks.log_start_offset() })
                }));
            }
            _ => {}
        }
    }
    Ok(Some(found))
}
