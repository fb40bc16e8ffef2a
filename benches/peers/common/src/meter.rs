//! The result line.

use std::time::{Duration, Instant};

use crate::process::{cpu_seconds, memory_kb};

/// Counts records, commits and time for the result line.
pub struct Meter {
    pub records: usize,
    pub latencies: Vec<Duration>,
    checksum: u64,
    commits: usize,
    cpu: f64,
    wall: Instant,
}

impl Meter {
    /// Starts counting CPU time. Call it before building the client.
    pub fn start() -> Self {
        Self {
            records: 0,
            latencies: Vec::new(),
            checksum: 0,
            commits: 0,
            cpu: cpu_seconds(),
            wall: Instant::now(),
        }
    }

    /// Starts the wall clock, so that connecting and joining do not count as throughput.
    pub fn connected(&mut self) {
        self.wall = Instant::now();
    }

    /// Whether `commit-rate` should go on.
    pub fn running(&self, seconds: usize) -> bool {
        self.commits == 0 || self.wall.elapsed().as_secs() < seconds as u64
    }

    #[inline]
    pub fn count(&mut self, key: &[u8], value: &[u8]) {
        let tail = |bytes: &[u8]| u64::from_le_bytes(*bytes.last_chunk().unwrap());
        self.checksum = self.checksum.wrapping_add(tail(key) ^ tail(value)).wrapping_add(value.len() as u64);
        self.records += 1;
    }

    /// Adds what one of several senders has counted.
    pub fn absorb(&mut self, sender: Self) {
        self.records += sender.records;
        self.checksum = self.checksum.wrapping_add(sender.checksum);
        self.latencies.extend(sender.latencies);
    }

    /// Counts a commit whose latency runs from `since`.
    pub fn committed(&mut self, since: Instant) {
        self.commits += 1;
        self.latencies.push(since.elapsed());
    }

    /// Prints the result line. Call it before closing the client.
    pub fn report(mut self) {
        let (cpu, wall) = (cpu_seconds() - self.cpu, self.wall.elapsed().as_secs_f64());
        self.latencies.sort();
        let ms = |p: usize| {
            self.latencies.get(self.latencies.len() * p / 100).map_or(0.0, |d| d.as_secs_f64() * 1e3)
        };
        let rss = memory_kb("VmHWM");
        println!(
            r#"{{"records":{},"checksum":{},"commits":{},"cpu_s":{cpu},"wall_s":{wall},"rss_kb":{rss},"p50_ms":{},"p99_ms":{}}}"#,
            self.records,
            self.checksum,
            self.commits,
            ms(50),
            ms(99)
        );
    }
}
