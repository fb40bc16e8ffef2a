//! Waiting on conditions, with deadlines that a loaded machine can meet.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, OwnedMessage};

/// A timeout that only a failing test reaches.
pub(crate) const LONG: Duration = Duration::from_secs(40);
/// A timeout that is meant to pass.
pub(crate) const BRIEF: Duration = Duration::from_millis(300);
/// One turn of a polling loop.
pub(crate) const TICK: Duration = Duration::from_millis(10);

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < LONG, "gave up waiting for {what}");
        thread::sleep(TICK);
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Fails if the future takes too long. Needs tokio.
pub(crate) async fn within<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(LONG, future).await.expect("gave up waiting for a future")
}

/// Serves the callbacks of consumers that must yield nothing meanwhile.
#[track_caller]
pub(crate) fn poll_until<C: ConsumerContext>(
    what: &str,
    consumers: &[&BaseConsumer<C>],
    mut condition: impl FnMut() -> bool,
) {
    wait_until(what, || {
        for consumer in consumers {
            let polled = consumer.poll(TICK).map(|result| result.map(|message| message.detach()));
            assert!(polled.is_none(), "got {polled:?} while waiting for {what}");
        }
        condition()
    });
}

/// Gives the consumer a moment to yield something that it should not.
#[track_caller]
pub(crate) fn assert_quiet<C: ConsumerContext>(consumer: &BaseConsumer<C>) {
    let began = Instant::now();
    poll_until("a quiet moment", &[consumer], || began.elapsed() >= BRIEF);
}

#[track_caller]
fn next_result<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> KafkaResult<BorrowedMessage<'_>> {
    wait_for("a message or an error", || consumer.poll(TICK))
}

#[track_caller]
pub(crate) fn next<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> BorrowedMessage<'_> {
    next_result(consumer).unwrap()
}

#[track_caller]
pub(crate) fn next_error<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> KafkaError {
    next_result(consumer).map(|message| message.detach()).unwrap_err()
}

#[track_caller]
pub(crate) fn take<C: ConsumerContext>(consumer: &BaseConsumer<C>, count: usize) -> Vec<OwnedMessage> {
    (0..count).map(|_| next(consumer).detach()).collect()
}

/// The messages' payloads, with spaces between them.
pub(crate) fn text(messages: &[OwnedMessage]) -> String {
    let payloads: Vec<_> = messages.iter().map(|it| it.payload_view::<str>().unwrap().unwrap()).collect();
    payloads.join(" ")
}
