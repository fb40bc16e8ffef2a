//! Two instructions that shorten a send. Where they are missing, only time is lost.

/// Starts loading the memory at `place` into the cache, and does not wait for it.
#[inline]
pub(crate) fn prefetch<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    safe_arch::prefetch_t0(place);
    let _ = place;
}

/// A counter that runs at a rate of its own, and is much quicker to read than a clock.
#[inline]
pub(crate) fn ticks() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    return Some(safe_arch::read_timestamp_counter());
    #[cfg(not(target_arch = "x86_64"))]
    None
}
