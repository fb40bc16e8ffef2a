//! Noticing an input topic that was deleted and created again.
//!
//! Offsets are stored under a topic's name, so the new topic would inherit them. The consumer notices too, but
//! only after the records that it has fetched ahead.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::recovery::Setback;
use crate::client::Client;
use crate::error::{Error, ErrorKind};

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct TopicCheck {
    ran_at: Instant,
}

impl TopicCheck {
    pub(super) fn new() -> Self {
        Self { ran_at: Instant::now() }
    }

    /// Compares the ids with the cluster's, unless that was just done. No answer is no objection.
    pub(super) async fn run(&mut self, client: &Client, ids: BTreeMap<&str, u128>) -> Result<(), Setback> {
        if self.ran_at.elapsed() < INTERVAL {
            return Ok(());
        }
        let deadline = Instant::now() + INTERVAL / 2;
        for (topic, id) in ids {
            if let Ok(Ok(now)) = timeout_at(deadline, client.describe_topic(topic)).await
                && now.id().is_some_and(|now| now != id)
            {
                let why = format_args!("topic `{topic}` was deleted and created again");
                return Err(Setback::Halt(Error::new(ErrorKind::TopicRecreated, why).into()));
            }
        }
        self.ran_at = Instant::now();
        Ok(())
    }
}
