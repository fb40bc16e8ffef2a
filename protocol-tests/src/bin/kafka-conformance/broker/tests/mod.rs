//! The checks, on in-process clusters that are sound and that are broken on purpose. The clock is paused.

mod breakages;
mod tamper;
mod unruly;

use std::sync::Arc;

use futures::{StreamExt, stream};
use kafka_txn::testing::{Cluster, ClusterBuilder, KafkaRelease, Resource};
use kafka_txn::{Client, Connector};

use super::checks::{self, Body};
use super::names::Names;
use super::subject::Subject;
use super::{PACE, cleanup};
use crate::check::{Check, Outcome, Verdict};
use crate::run::judge;

async fn discover(cluster: &Cluster, connector: impl Connector + Clone, strict: bool) -> Subject {
    let bootstrap = cluster.bootstrap();
    let builder = move || Client::builder([&bootstrap]).connector(connector.clone()).simulated(0);
    Subject::discover(builder, Names::new("kit-"), strict, PACE.deadline).await.unwrap()
}

async fn sound(builder: ClusterBuilder, strict: bool) -> (Arc<Cluster>, Subject) {
    let cluster = Arc::new(builder.start_in_memory().unwrap());
    let subject =
        discover(&cluster, tamper::Tamper::new(&cluster, tamper::Breakage::default()), strict).await;
    (cluster, subject)
}

async fn attempt(subject: &Subject, check: &Check<Body>) -> Outcome {
    judge(check, subject.deadline, &async |check: &Check<Body>, evidence| {
        check.body.attempt(subject, evidence).await
    })
    .await
}

async fn attempt_all(subject: &Subject) -> Vec<Outcome> {
    stream::iter(&checks::all()).map(|check| attempt(subject, check)).buffered(PACE.jobs).collect().await
}

#[test]
fn names_are_distinct_and_rules_are_sentences() {
    let mut checks = checks::all();
    assert!(checks.iter().all(|it| it.rule.ends_with('.') && it.kip > 0));
    checks.sort_by_key(|it| it.name);
    assert!(checks.windows(2).all(|pair| pair[0].name != pair[1].name));
}

#[test]
fn the_manual_has_every_area() {
    let manual = include_str!("../../../../../../docs/conformance.md");
    for check in checks::all() {
        let (area, _) = check.name.split_once('.').unwrap();
        assert!(manual.contains(&format!("| `{area}.` |")), "{area}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_imitated_release_passes_what_it_offers_and_is_left_clean() {
    use KafkaRelease::*;
    let unverified = [
        "fencing.new-partition.",
        "write.unregistered.",
        "write.no-",
        "write.late.",
        "offsets.unregistered.",
    ];
    let kafka_3 = [".v2", "offsets.member-epoch."];
    for (release, level, lacks) in [
        (V4_4, 2, vec![]),
        (V4_4, 1, vec![]),
        (V3_9, 1, kafka_3.to_vec()),
        (V3_3, 1, [&kafka_3[..], &unverified].concat()),
        (V2_5, 1, [&kafka_3[..], &unverified, &["describe."]].concat()),
    ] {
        let builder = Cluster::builder().brokers(3).like(release).transaction_version(level);
        let (cluster, subject) = sound(builder, true).await;
        cluster.create_topic("kit-of-another-run", 1).unwrap();
        for outcome in attempt_all(&subject).await {
            let lacking = lacks.iter().any(|it| outcome.name.contains(it));
            let expected = if lacking { Verdict::Unsupported } else { Verdict::Passed };
            assert_eq!(outcome.verdict(), expected, "like {release:?} at level {level}: {outcome:#?}");
        }
        assert!(subject.names.left_over().is_some() && !cluster.open_transactions().is_empty());
        assert_eq!(cleanup::run(&subject).await, [""; 0]);
        assert_eq!(subject.names.left_over(), None);
        assert_eq!(cluster.topics(), [("kit-of-another-run".to_owned(), 1)]);
        assert!(cluster.open_transactions().is_empty());
        assert!(subject.connect().await.unwrap().list_groups().await.unwrap().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lenient_run_speaks_version_2_only_where_it_is_finalized() {
    for level in [1, 2] {
        let (_cluster, subject) = sound(Cluster::builder().transaction_version(level), false).await;
        for outcome in attempt_all(&subject).await {
            let lacking = level == 1 && outcome.name.ends_with(".v2");
            let expected = if lacking { Verdict::Unsupported } else { Verdict::Passed };
            assert_eq!(outcome.verdict(), expected, "{outcome:#?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_permission_is_not_held_against_the_broker() {
    let (cluster, subject) = sound(Cluster::builder(), false).await;
    cluster.deny(Resource::Topic(&format!("{}topic1", subject.names.stem())));
    let check = checks::all().into_iter().find(|it| it.name == "sequence.gap").unwrap();
    assert_eq!(attempt(&subject, &check).await.verdict(), Verdict::Inconclusive);
    assert!(subject.denied.get());
}
