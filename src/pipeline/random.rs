use crate::types::TopicPartition;

/// Random numbers that are the same each time one record is processed, in every release. They are easy to
/// predict, so they are no good as secrets.
#[derive(Clone, Debug)]
pub struct Random(u64);

/// SplitMix64, written out here because a crate may change its sequence between versions.
impl Random {
    pub(super) fn seed_of(partition: &TopicPartition) -> u64 {
        let topic = u64::from(crc32c::crc32c(partition.topic().as_bytes()));
        mix(topic << 32 | u64::from(partition.partition() as u32))
    }

    #[inline]
    pub(super) fn at(seed: u64, offset: i64) -> Self {
        Self(seed ^ mix(offset as u64))
    }

    /// Any `u64`.
    pub fn u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    /// A number below `limit`, or 0 if that is 0.
    pub fn below(&mut self, limit: u64) -> u64 {
        ((u128::from(self.u64()) * u128::from(limit)) >> 64) as u64
    }

    /// A number from 0 up to but not including 1.
    pub fn f64(&mut self) -> f64 {
        (self.u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

#[inline]
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sequence_is_splitmix64_and_its_seeding_never_changes() {
        assert_eq!(Random(0).u64(), 0xe220_a839_7b1d_cdaf);
        let seed = Random::seed_of(&TopicPartition::new("orders", 3));
        assert_eq!(Random::at(seed, 17).u64(), 0x2f29_b398_356c_779f);
        assert_eq!((Random(0).below(1000), Random(0).f64()), (883, 0.883_310_808_213_642_6));
    }
}
