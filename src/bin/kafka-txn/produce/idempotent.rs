//! Writing without transactions: each line is written, not written, or in doubt.

use futures_util::FutureExt;
use kafka_txn::{DeliveryError, Producer, Topic};

use super::feed::{Feed, undelivered};
use crate::failure::{Failure, Status};
use crate::stop::Stop;

pub(super) async fn write(
    producer: &Producer,
    topic: &Topic,
    mut feed: Feed,
    stop: &Stop,
) -> Result<(), Failure> {
    let sending = feed.send_until(u64::MAX, async |record| producer.send(topic, record).await);
    let mut failure = match stop.unless_requested(sending).await {
        Some(result) => result.err(),
        None => feed.input.has_more().await.then(|| Failure::interrupted().and("the rest was not sent")),
    };
    // The pending deliveries say more than the result does.
    stop.with_grace(producer.close().map(drop)).await;

    let (mut not_written, mut unknown) = (0, 0);
    for (line, delivery) in &mut feed.pending {
        let result = delivery.try_result();
        match &result {
            Some(Ok(_)) => continue,
            Some(Err(DeliveryError::NotWritten(_))) => not_written += 1,
            Some(Err(DeliveryError::Unknown(_))) | None => unknown += 1,
        }
        failure.get_or_insert_with(|| match result {
            Some(Err(error)) => undelivered(*line, &error),
            _ => Failure::interrupted(),
        });
    }
    let Some(failure) = failure else { return Ok(()) };
    let (sent, written) = (feed.sent, feed.sent - not_written - unknown);
    let tally = format_args!(
        "lines sent: {sent}, written: {written}, not written: {not_written}, unknown: {unknown}"
    );
    Err(Failure::new(if unknown > 0 { Status::Unknown } else { Status::Failed }, failure).and(tally))
}
