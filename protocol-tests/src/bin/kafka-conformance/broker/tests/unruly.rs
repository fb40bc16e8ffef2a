//! Brokers that hang, die or talk nonsense.

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, InitProducerIdRequest};
use protocol_tests::raw::code::COORDINATOR_LOAD_IN_PROGRESS;
use tokio::time::Instant;

use super::tamper::{Breakage, Tamper, before, replies};
use super::*;

/// A subject that breaks only after its discovery.
async fn unruly(breakage: Breakage) -> (Arc<Cluster>, Subject) {
    let cluster = Arc::new(Cluster::builder().start_in_memory().unwrap());
    let tamper = Tamper::new(&cluster, Breakage::default());
    let subject = discover(&cluster, tamper.clone(), false).await;
    tamper.set(breakage);
    (cluster, subject)
}

/// Edits each reply but those that a client needs to connect.
fn garbles(mut edit: impl FnMut(&mut Option<Bytes>) + Send + 'static) -> Breakage {
    Breakage::new(move |passing, _| {
        if passing.reply.is_some()
            && ![ApiKey::ApiVersions as i16, ApiKey::Metadata as i16].contains(&passing.key)
        {
            edit(&mut passing.reply);
        }
    })
}

/// Every check must fail in time, with `proof` in its reason or at the end of its exchange.
async fn fails_every_check(breakage: Breakage, proof: &str) -> Subject {
    let (_cluster, subject) = unruly(breakage).await;
    let began = Instant::now();
    let outcomes = attempt_all(&subject).await;
    assert!(began.elapsed() <= PACE.deadline * (outcomes.len().div_ceil(PACE.jobs) as u32 + 1));
    for outcome in outcomes {
        assert_eq!(outcome.verdict(), Verdict::Failed, "{outcome:#?}");
        let mut told = outcome.reason().into_iter().chain(outcome.exchange.last().map(String::as_str));
        assert!(told.any(|it| it.contains(proof)), "{outcome:#?}");
    }
    subject
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_hangs_fails_each_check_and_the_cleanup_gives_up() {
    let subject = fails_every_check(garbles(|reply| *reply = None), "-> no reply").await;
    let began = Instant::now();
    assert!(!cleanup::run(&subject).await.is_empty());
    assert!(began.elapsed() <= PACE.deadline * 4);
    assert!(subject.names.left_over().unwrap().contains(subject.names.stem()));
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_dies_fails_each_check() {
    fails_every_check(
        before(ApiKey::Metadata, |cluster| _ = cluster.stop_broker(0)),
        "no Kafka broker answered",
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_asks_for_gigabytes_fails_each_check() {
    let huge = garbles(|reply| *reply = Some(Bytes::from_static(b"\0\0\0\0\xff\xff\xff\xff\x07")));
    fails_every_check(huge, "an unreadable reply").await;
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_that_never_loads_is_named() {
    let loading = replies::<InitProducerIdRequest>(|_, it| it.error_code = COORDINATOR_LOAD_IN_PROGRESS);
    let (_cluster, subject) = unruly(loading).await;
    let check = checks::all().into_iter().find(|it| it.name == "init.next-epoch").unwrap();
    let outcome = attempt(&subject, &check).await;
    assert_eq!(outcome.reason(), Some("gave up waiting for a final answer to InitProducerId"));
    assert!(outcome.exchange.last().unwrap().contains("COORDINATOR_LOAD_IN_PROGRESS"));
}

#[tokio::test(start_paused = true)]
async fn no_garbled_reply_makes_a_check_panic() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let noise = garbles(move |reply| {
            if random.usize(..10) == 0 {
                let mut bytes = reply.take().unwrap().to_vec();
                let from = random.usize(..bytes.len());
                bytes[from..]
                    .iter_mut()
                    .take(random.usize(1..=8))
                    .for_each(|it| *it = if random.bool() { 0x7f } else { 0xff });
                *reply = Some(bytes.into());
            }
        });
        let (_cluster, subject) = unruly(noise).await;
        let outcomes = attempt_all(&subject).await;
        let reasons: Vec<_> = outcomes.iter().filter_map(Outcome::reason).collect();
        assert!(
            reasons.len() > 20 && !reasons.iter().any(|it| it.contains("panicked")),
            "seed {seed}: {reasons:#?}"
        );
    }
}
