//! From lines to records, with an eye on what becomes of them.

use std::collections::VecDeque;

use futures_util::future::OptionFuture;
use kafka_txn::{Delivery, DeliveryError, Error, Record};
use memchr::memmem::Finder;

use super::input::Input;
use crate::escape::Separator;
use crate::failure::Failure;

/// Bounds the memory for watching tiny records, of which the producer's buffer holds millions.
const MOST_PENDING: usize = 1 << 20;

pub(super) struct Feed {
    pub(super) input: Input,
    key_separator: Option<Finder<'static>>,
    partition: Option<i32>,
    /// Sent and not yet known to be written, with their line numbers, oldest first.
    pub(super) pending: VecDeque<(u64, Delivery)>,
    pub(super) sent: u64,
}

impl Feed {
    pub(super) fn new(input: Input, key_separator: Option<&Separator>, partition: Option<i32>) -> Self {
        let key_separator = key_separator.map(|it| Finder::new(&it.0).into_owned());
        Self { input, key_separator, partition, pending: VecDeque::new(), sent: 0 }
    }

    /// Sends lines until `goal` have been sent in all, the input ends, or one of them fails. A record that
    /// failed stays pending. If the future is dropped, each line is either pending or still in the input.
    pub(super) async fn send_until(
        &mut self,
        goal: u64,
        send: impl AsyncFn(Record<'_>) -> Result<Delivery, Error>,
    ) -> Result<(), Failure> {
        while self.sent < goal {
            while let Some((line, oldest)) = self.pending.front_mut()
                && let Some(result) = oldest.try_result()
            {
                result.map_err(|error| undelivered(*line, &error))?;
                self.pending.pop_front();
            }
            let has_room = self.pending.len() < MOST_PENDING;
            if let Some(line) = self.input.line().filter(|_| has_room) {
                let record = match self.key_separator.as_ref().and_then(|it| Some((it.find(line)?, it))) {
                    Some((at, separator)) => {
                        Record::new(&line[at + separator.needle().len()..]).key(&line[..at])
                    }
                    None => Record::new(line),
                };
                let sent = send(self.partition.map_or(record, |partition| record.partition(partition))).await;
                let number = self.input.number();
                self.pending.push_back((number, sent.map_err(|error| Failure::from(error).at_line(number))?));
                self.input.consume();
                self.sent += 1;
                continue;
            }
            let oldest = self.pending.front_mut().map(|(_, delivery)| delivery);
            tokio::select! {
                biased;
                Some(_) = OptionFuture::from(oldest) => {}
                found = self.input.wait(), if has_room => if !found? {
                    break;
                },
            }
        }
        Ok(())
    }
}

pub(super) fn undelivered(line: u64, error: &DeliveryError) -> Failure {
    Failure::from(error.cause().clone()).at_line(line)
}
