//! Conversions between a `TopicPartitionList` of one topic and plain values.

use rdkafka::{Offset, TopicPartitionList};

pub(crate) fn list(topic: &str, offsets: &[(i32, Offset)]) -> TopicPartitionList {
    offsets.iter().map(|&(partition, offset)| (topic.to_owned(), partition, offset)).collect()
}

/// Sorted by partition.
pub(crate) fn offsets(list: &TopicPartitionList) -> Vec<(i32, Offset)> {
    let mut offsets: Vec<_> = list.elements().iter().map(|it| (it.partition(), it.offset())).collect();
    offsets.sort_by_key(|&(partition, _)| partition);
    offsets
}

/// Sorted.
pub(crate) fn partitions(list: &TopicPartitionList) -> Vec<i32> {
    offsets(list).into_iter().map(|(partition, _)| partition).collect()
}
