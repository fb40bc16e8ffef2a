//! Clusters that are old, or change under a producer.

use kafka_txn::testing::{Api, Cluster, Fault, KafkaRelease, Resource};
use kafka_txn::{ErrorCode, ErrorKind, Record};

use crate::rig::{aborted, assert_finished, fatal};
use crate::simulated::{GROUP, ID, Simulated, TOPIC, at_version, let_news_spread};

#[tokio::test(start_paused = true)]
async fn moved_coordinators_and_leaders_are_found() {
    for version in [1, 2] {
        let mut sim = Simulated::start(at_version(version));
        let mut producer = sim.producer().await;
        sim.commit(&mut producer).await;
        let move_all = async |cluster: &Cluster| {
            let other = |now: i32| cluster.running_brokers().into_iter().find(|&it| it != now).unwrap();
            let coordinator = cluster.transaction_coordinator(ID).unwrap();
            cluster.move_transaction_coordinator(ID, other(coordinator)).unwrap();
            cluster.move_group_coordinator(GROUP, other(cluster.group_coordinator(GROUP).unwrap())).unwrap();
            cluster.move_leader(TOPIC, 1, other(cluster.leader(TOPIC, 1).unwrap())).unwrap();
        };
        sim.commit_around(&mut producer, move_all).await.unwrap();
        assert!(sim.exchanges(Api::TxnOffsetCommit).iter().any(|it| it.error_code() == Some(16)));
        let stop = async |cluster: &Cluster| {
            cluster.stop_broker(cluster.transaction_coordinator(ID).unwrap()).unwrap()
        };
        sim.commit_around(&mut producer, stop).await.unwrap();
        sim.commit(&mut producer).await;
        sim.check().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_of_version_takes_effect_between_transactions() {
    for (from, to) in [(1, 2), (2, 1)] {
        let mut sim = Simulated::start(at_version(from));
        let mut producer = sim.producer().await;
        for (old, new) in [(from, to), (to, from)] {
            let change = async |cluster: &Cluster| {
                cluster.set_transaction_version(new).unwrap();
                let_news_spread().await;
            };
            let spoken = |sim: &Simulated| {
                [(Api::Produce, 11), (Api::TxnOffsetCommit, 4), (Api::EndTxn, 4)].map(
                    |(api, last_of_version_1)| {
                        1 + i16::from(
                            sim.exchanges(api).pop().unwrap().request().version() > last_of_version_1,
                        )
                    },
                )
            };
            sim.commit_around(&mut producer, change).await.unwrap();
            assert_eq!(spoken(&sim), [old; 3]);
            let epoch = |sim: &Simulated| sim.exchanges(Api::EndTxn).pop().unwrap().request().producer();
            let before = epoch(&sim);
            sim.commit(&mut producer).await;
            assert_eq!(spoken(&sim), [new; 3]);
            assert!(epoch(&sim) > before, "two versions shared an epoch");
        }
        sim.check().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_epoch_leads_to_a_new_producer_id() {
    for version in [1, 2] {
        for ending in ["commit", "lost reply", "lost request", "refused write", "timeout"] {
            println!("version {version}: {ending}");
            let mut sim = Simulated::start(at_version(version));
            sim.producer().await;
            sim.cluster.set_producer_epoch(ID, 32765).unwrap();
            let mut producer = sim.producer().await;
            let (old_id, epoch) =
                sim.exchanges(Api::InitProducerId).pop().unwrap().granted_producer().unwrap();
            assert_eq!(epoch, 32766);
            match ending {
                "lost reply" => _ = sim.faults.on(Api::EndTxn).once().inject(Fault::drop_reply_and_cut()),
                "lost request" => _ = sim.faults.on(Api::EndTxn).once().inject(Fault::drop_request()),
                "refused write" => _ = sim.faults.on(Api::Produce).once().inject(Fault::error(87)),
                _ => {}
            }
            let expire = async |cluster: &Cluster| {
                if ending == "timeout" {
                    cluster.expire_transaction(ID).unwrap();
                    let_news_spread().await;
                }
            };
            let result = sim.commit_around(&mut producer, expire).await;
            match ending {
                // Under version 2 the abort retires the producer id, which then looks like an expired one.
                "timeout" => {
                    fatal(result);
                    producer = sim.producer().await;
                }
                "refused write" => _ = aborted(result),
                _ => result.unwrap(),
            }
            sim.commit(&mut producer).await;
            let (id, epoch) = sim.exchanges(Api::EndTxn).pop().unwrap().request().producer().unwrap();
            assert_eq!((id == old_id, epoch == 32766), ((version, ending) == (1, "commit"), id == old_id));
            sim.check().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn older_releases_commit_abort_bump_and_fence() {
    for release in [KafkaRelease::V2_5, KafkaRelease::V3_3, KafkaRelease::V3_9] {
        println!("{release:?}");
        let mut sim = Simulated::start(Cluster::builder().like(release));
        let mut producer = sim.producer().await;
        sim.commit(&mut producer).await;
        for api in [Api::AddPartitionsToTxn, Api::Produce, Api::TxnOffsetCommit, Api::EndTxn] {
            sim.faults.on(api).once().inject(Fault::drop_reply_and_cut());
            sim.commit(&mut producer).await;
        }
        sim.faults.on(Api::Produce).skip(1).once().inject(Fault::error(87));
        aborted(sim.commit_around(&mut producer, async |_| {}).await);
        sim.commit(&mut producer).await;
        let mut successor = sim.producer().await;
        assert_eq!(fatal(sim.commit_around(&mut producer, async |_| {}).await).kind(), ErrorKind::Fenced);
        sim.commit(&mut successor).await;
        sim.check().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_id_is_not_taken_again_by_itself() {
    for version in [1, 2] {
        let mut sim = Simulated::start(at_version(version));
        let mut producer = sim.producer().await;
        sim.cluster.forget_transactional_id(ID).unwrap();
        let cause = fatal(sim.commit_around(&mut producer, async |_| {}).await);
        assert_eq!(cause.code(), Some(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
        assert_eq!([cause.kind(), producer.failed().await.kind()], [ErrorKind::ProducerExpired; 2]);
        assert_finished(&mut producer).await;
        assert_eq!(sim.exchanges(Api::InitProducerId).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_topic_or_group_aborts_and_is_named() {
    for version in [1, 2] {
        for (resource, name) in [(Resource::Topic("secret"), "secret"), (Resource::Group(GROUP), GROUP)] {
            let mut sim = Simulated::start(at_version(version));
            sim.cluster.create_topic("secret", 1).unwrap();
            let mut producer = sim.producer().await;
            producer.topic("secret").await.unwrap();
            producer.topic(TOPIC).await.unwrap();
            sim.cluster.deny(resource);
            let result = if name == GROUP {
                sim.commit_around(&mut producer, async |_| {}).await
            } else {
                // Under version 1, the first is answered OPERATION_NOT_ATTEMPTED because of the second.
                let transaction = producer.begin().await.unwrap();
                transaction.send(TOPIC, Record::new("half")).await.unwrap();
                transaction.send("secret", Record::new("half")).await.unwrap();
                transaction.commit().await
            };
            let cause = aborted(result);
            assert_eq!(cause.kind(), ErrorKind::Authorization);
            assert!(cause.to_string().contains(name), "{cause}");
            sim.cluster.allow(resource);
            sim.commit(&mut producer).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_topic_that_is_seen_to_be_created_again_aborts_only_the_open_transaction() {
    let recreate = async |cluster: &Cluster| {
        cluster.delete_topic(TOPIC).unwrap();
        cluster.create_topic(TOPIC, 2).unwrap();
        let_news_spread().await;
    };
    for version in [1, 2] {
        for next_partition in [Some(0), Some(1), None] {
            println!("version {version}, then a write to {next_partition:?}");
            let mut sim = Simulated::start(at_version(version));
            let mut producer = sim.producer().await;
            let transaction = producer.begin().await.unwrap();
            transaction.send(TOPIC, Record::new("deleted").partition(0)).await.unwrap().await.unwrap();
            recreate(&sim.cluster).await;
            if let Some(partition) = next_partition {
                _ = transaction.send(TOPIC, Record::new("half").partition(partition)).await;
            }
            assert_eq!(aborted(transaction.commit().await).kind(), ErrorKind::TopicRecreated);
            sim.commit(&mut producer).await;
            let_news_spread().await;
            recreate(&sim.cluster).await;
            sim.commit(&mut producer).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_cannot_have_arrived_by_its_deadline_becomes_an_abort() {
    for version in [1, 2] {
        let mut sim = Simulated::start(at_version(version));
        let mut producer = sim.producer().await;
        let busy = sim.faults.on(Api::EndTxn).commits().inject(Fault::error(51));
        assert_eq!(aborted(sim.commit_around(&mut producer, async |_| {}).await).kind(), ErrorKind::TimedOut);
        busy.remove();
        sim.check().await;
    }
}
