//! The system's time in milliseconds, without asking the system for every record.
//!
//! A reading also says how many nanoseconds its millisecond will last. If the processor's counter ticks at least once
//! in a nanosecond, then the reading holds until that many ticks have passed. Only a step of the clock shows late, by
//! less than a millisecond.

use std::cell::Cell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::cpu;

const NANOS_PER_MILLI: u32 = 1_000_000;

thread_local! {
    static LATEST: Cell<Reading> = const { Cell::new(Reading::NONE) };
}

/// Milliseconds since the Unix epoch.
#[inline]
pub(super) fn now() -> i64 {
    let Some(ticks) = cpu::ticks() else { return milliseconds(system_time()) };
    LATEST.get().at(ticks).unwrap_or_else(|| read_again(ticks))
}

#[inline(never)]
fn read_again(ticks: u64) -> i64 {
    let reading = LATEST.get().followed_by(ticks, system_time());
    LATEST.set(reading);
    reading.milliseconds
}

fn system_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn milliseconds(time: Duration) -> i64 {
    time.as_secs() as i64 * 1000 + i64::from(time.subsec_millis())
}

#[derive(Clone, Copy)]
struct Reading {
    time: Duration,
    milliseconds: i64,
    /// The counter just before the time was read.
    ticks: u64,
    lasts_ticks: u64,
}

impl Reading {
    const NONE: Self = Self { time: Duration::ZERO, milliseconds: 0, ticks: 0, lasts_ticks: 0 };

    /// A counter that went backwards, as after a suspend, seems to have come a long way.
    #[inline]
    fn at(self, ticks: u64) -> Option<i64> {
        (ticks.wrapping_sub(self.ticks) < self.lasts_ticks).then_some(self.milliseconds)
    }

    /// The counter's rate is checked each time, since an emulator's may be far lower than any processor's.
    fn followed_by(self, ticks: u64, time: Duration) -> Self {
        let passed = ticks.checked_sub(self.ticks).zip(time.checked_sub(self.time));
        let is_fast = passed.is_some_and(|(ticks, time)| u128::from(ticks) > time.as_nanos());
        let lasts_ticks = if is_fast { NANOS_PER_MILLI - time.subsec_nanos() % NANOS_PER_MILLI } else { 0 };
        Self { time, milliseconds: milliseconds(time), ticks, lasts_ticks: lasts_ticks.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_system_across_many_milliseconds() {
        let end = now() + 50;
        loop {
            let (before, ours, after) = (milliseconds(system_time()), now(), milliseconds(system_time()));
            assert!((before..=after).contains(&ours) || after < before, "{ours} in {before}..={after}");
            if ours >= end {
                break;
            }
        }
    }

    #[test]
    fn it_is_exact_at_any_rate_of_the_counter_and_saves_readings_at_a_fast_one() {
        for ticks_per_micro in [24, 1000, 1100, 3000] {
            let (mut latest, mut readings) = (Reading::NONE, 0);
            for micros in 0..10_000 {
                let (ticks, time) = (micros * ticks_per_micro, Duration::from_micros(5_000_123 + micros));
                if latest.at(ticks).is_none() {
                    (latest, readings) = (latest.followed_by(ticks, time), readings + 1);
                }
                assert_eq!(latest.milliseconds, milliseconds(time));
            }
            assert_eq!(readings < 200, ticks_per_micro > 1000, "{readings} at {ticks_per_micro}");
        }
    }

    #[test]
    fn a_counter_that_went_backwards_is_not_believed() {
        let reading = Reading::NONE.followed_by(9_000_000, Duration::from_millis(3));
        assert_eq!((reading.at(9_000_001), reading.at(8_999_999)), (Some(3), None));
        assert_eq!(reading.followed_by(5, Duration::from_millis(4)).at(6), None);
    }
}
