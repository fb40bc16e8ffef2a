use std::fmt;
use std::sync::Arc;

use crate::record::Record;

/// Chooses the partition of each record that does not name one.
///
/// Producers in other languages must hash alike, or one key ends up in two partitions. Records that a
/// partitioner does not place fill one batch at a time, on partitions that have a leader.
#[derive(Clone, Default)]
pub struct Partitioner(Rule);

type Choose = dyn Fn(&str, Option<&[u8]>, i32) -> Option<i32> + Send + Sync;

#[derive(Clone, Default)]
enum Rule {
    #[default]
    Murmur2,
    Crc32,
    Fnv1a,
    Custom(Arc<Choose>),
}

impl Partitioner {
    /// The default: as the Java client, and as librdkafka's `murmur2_random`. An empty key is hashed.
    pub fn murmur2() -> Self {
        Self(Rule::Murmur2)
    }

    /// As librdkafka's default, `consistent_random`. An empty key counts as no key.
    pub fn crc32() -> Self {
        Self(Rule::Crc32)
    }

    /// As the Go client Sarama, and as librdkafka's `fnv1a_random`. An empty key is hashed.
    pub fn fnv1a() -> Self {
        Self(Rule::Fnv1a)
    }

    /// Calls `choose(topic, key, partition_count)` on the sending task. `None` leaves the choice to the
    /// producer, and a partition that does not exist fails the send.
    pub fn custom(choose: impl Fn(&str, Option<&[u8]>, i32) -> Option<i32> + Send + Sync + 'static) -> Self {
        Self(Rule::Custom(Arc::new(choose)))
    }

    /// The partition for `key` among `partitions`, or `None` if any will do.
    #[inline]
    pub fn partition(&self, topic: &str, key: Option<&[u8]>, partitions: i32) -> Option<i32> {
        let hash = match &self.0 {
            Rule::Murmur2 => murmur2::murmur2(key?, murmur2::KAFKA_SEED) & 0x7fff_ffff,
            Rule::Crc32 => crc32fast::hash(key.filter(|key| !key.is_empty())?),
            Rule::Fnv1a => fnv1a(key?).cast_signed().unsigned_abs(),
            Rule::Custom(choose) => return choose(topic, key, partitions),
        };
        hash.checked_rem(partitions.try_into().ok()?).map(|partition| partition as i32)
    }

    #[inline]
    pub(crate) fn place(&self, topic: &str, record: &Record<'_>, partitions: usize) -> Option<i32> {
        record.partition.or_else(|| self.partition(topic, record.key, partitions as i32))
    }
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

impl fmt::Debug for Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Rule::Murmur2 => "murmur2",
            Rule::Crc32 => "crc32",
            Rule::Fnv1a => "fnv1a",
            Rule::Custom(_) => "custom",
        })
    }
}
