//! The command line, and the records that it asks for.

use std::collections::HashMap;
use std::fmt::Debug;
use std::iter::Take;
use std::str::FromStr;
use std::time::{Duration, Instant};

use crate::KEY_BYTES;

pub type Payload = (&'static [u8], &'static [u8]);

/// The command line, `WORKLOAD NAME=VALUE...`.
pub struct Args {
    pub workload: String,
    options: HashMap<String, String>,
}

impl Args {
    pub fn parse() -> Self {
        let mut words = std::env::args().skip(1);
        let workload = words.next().expect("usage: WORKLOAD NAME=VALUE...");
        let pair = |word: String| word.split_once('=').map(|(k, v)| (k.into(), v.into()));
        let options = words.map(|word| pair(word).expect("NAME=VALUE")).collect();
        Self { workload, options }
    }

    /// Empty when absent.
    pub fn text(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }

    /// Zero when absent.
    pub fn number(&self, name: &str) -> usize {
        self.parsed(name).unwrap_or(0)
    }

    fn parsed<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        self.options.get(name).map(|value| value.parse().expect(name))
    }

    pub fn linger(&self) -> Duration {
        Duration::from_millis(self.parsed("linger-ms").unwrap_or(5))
    }

    pub fn buffer_bytes(&self) -> usize {
        self.parsed("buffer-bytes").unwrap_or(64 << 20)
    }

    /// `None` leaves each client its default.
    pub fn zstd_level(&self) -> Option<i32> {
        self.parsed("zstd-level")
    }

    pub fn senders(&self) -> usize {
        self.parsed("senders").unwrap_or(1)
    }

    /// The paths of the CA's certificate, the client's certificate and its key, if the broker speaks TLS.
    pub fn tls_files(&self) -> Option<[String; 3]> {
        let directory = self.options.get("tls")?;
        Some(["ca.pem", "client.pem", "client.key"].map(|name| format!("{directory}/{name}")))
    }

    /// Keys and values from the corpus file, repeated for ever.
    pub fn payloads(&self) -> Payloads {
        let bytes = std::fs::read(self.text("corpus")).expect("corpus").leak();
        Payloads(bytes.chunks_exact(KEY_BYTES + self.number("value-bytes")).cycle())
            .after(self.number("skip"))
    }

    /// The record that opens the connection, and the rest of `records` divided among the senders.
    pub fn shares(&self) -> (Payload, Vec<Take<Payloads>>) {
        let (mut payloads, rest) = (self.payloads(), self.number("records") - 1);
        let first = payloads.next().expect("an empty corpus");
        let start = |sender| rest * sender / self.senders();
        let share = |sender| payloads.clone().after(start(sender)).take(start(sender + 1) - start(sender));
        (first, (0..self.senders()).map(share).collect())
    }

    /// Sleeps until each record after the first is due, at `rate` a second, and gives that time. Latency counts
    /// from it, so that a stall is charged to every record that it delays.
    pub fn schedule(&self) -> impl Iterator<Item = Instant> + use<> {
        let (start, interval) = (Instant::now(), Duration::from_secs(1) / self.number("rate") as u32);
        (1..self.number("records") as u32)
            .map(move |index| start + interval * index)
            .inspect(|due| std::thread::sleep(due.saturating_duration_since(Instant::now())))
    }
}

#[derive(Clone)]
pub struct Payloads(std::iter::Cycle<std::slice::ChunksExact<'static, u8>>);

impl Payloads {
    fn after(mut self, records: usize) -> Self {
        self.0.by_ref().take(records).for_each(drop);
        self
    }
}

impl Iterator for Payloads {
    type Item = Payload;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|record| record.split_at(KEY_BYTES))
    }
}
