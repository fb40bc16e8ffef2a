use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_txn::testing::{Api, Cluster, Fault, Faults};
use kafka_txn::{Activity, Client, ProducerConfig, Record};

#[tokio::test(start_paused = true)]
async fn an_observer_sees_batches_round_trips_and_every_connection_end() {
    let (cluster, faults) = (Cluster::builder().start_in_memory().unwrap(), Faults::new());
    cluster.create_topic("t", 1).unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let builder = Client::builder([cluster.bootstrap()]).connector(faults.connector(cluster.connector()));
    let client = builder.observer(move |_, it| sink.lock().unwrap().push(it)).connect().await.unwrap();

    let (linger, delay) = (Duration::from_millis(30), Duration::from_millis(70));
    faults.on(Api::Produce).once().inject(Fault::drop_reply_and_cut());
    faults.on(Api::Produce).inject(Fault::delay_reply(delay));
    let producer = client.producer(ProducerConfig::new().linger(linger)).await.unwrap();
    producer.send("t", Record::new("a")).await.unwrap();
    let mut delivery = producer.send("t", Record::new("b")).await.unwrap();
    assert!(!delivery.was_sent());
    (&mut delivery).await.unwrap();
    assert!(delivery.was_sent());
    drop((producer, client));
    tokio::time::sleep(Duration::from_secs(1)).await;

    let seen = seen.lock().unwrap();
    let batches = seen.iter().filter_map(|it| match it {
        Activity::Batch { records, waited, is_retry, .. } => Some((*records, *waited >= linger, *is_retry)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(batches), [(2, true, false), (2, true, true)]);
    let count = |wanted: &dyn Fn(&Activity) -> bool| seen.iter().filter(|it| wanted(it)).count();
    assert_eq!(count(&|it| matches!(it, Activity::Sent { api_key: 0, bytes: 61.., .. })), 2);
    assert_eq!(
        count(&|it| matches!(it, Activity::Answered { api_key: 0, round_trip, .. } if *round_trip >= delay)),
        1
    );
    assert_eq!(count(&|it| matches!(it, Activity::Failed { .. })), 1);
    let opened = count(&|it| matches!(it, Activity::Opened { .. }));
    assert!(opened >= 3 && opened == count(&|it| matches!(it, Activity::Closed { .. })), "{seen:?}");
}
