use std::future::poll_fn;
use std::time::Duration;

use futures::StreamExt;
use kafka_txn::testing::{Api, Cluster, Fault};
use kafka_txn::{
    Client, ConsumerConfig, GroupConfig, GroupEvent, GroupProtocol, Position, ProducerConfig, Record, Start,
};
use tokio::time::timeout;

use crate::start;

const IDLE: Duration = Duration::from_secs(2);

async fn write(client: &Client, partition: i32, values: &[&str]) {
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    for value in values {
        producer.send("t", Record::new(value).partition(partition)).await.unwrap();
    }
    producer.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_busy_partition_waits_even_in_the_middle_of_a_batch() {
    let (_cluster, _, client) = start(Cluster::builder()).await;
    write(&client, 0, &["a", "b", "c"]).await;
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    let busy = consumer.assign_topic("t", Start::Beginning).await.unwrap().remove(0);
    assert_eq!(consumer.stream().next().await.unwrap().unwrap().offset(), 0);
    assert!(timeout(IDLE, poll_fn(|cx| consumer.poll_recv(cx, |it| *it != busy))).await.is_err());
    assert_eq!(consumer.known_position(&busy).unwrap().offset(), 1);

    write(&client, 1, &["x"]).await;
    let Ok(Some(other)) = poll_fn(|cx| consumer.poll_recv(cx, |it| *it != busy)).await else { panic!() };
    assert_eq!(other.partition().partition(), 1);
    let Ok(Some(mut rest)) = consumer.recv().await else { panic!() };
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| rest.pop_front()).map(|it| it.offset())), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_member_is_stable_once_it_has_heard_of_its_whole_share() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let (cluster, faults, client) = start(Cluster::builder()).await;
        let unstable = Fault::error(88).only_partition("t", 1);
        let pending = faults.on(Api::OffsetFetch).inject(unstable);
        let config = GroupConfig::new().protocol(protocol);
        let mut member = client.group_consumer("g", "t", config.clone()).unwrap();
        member.recv().await.unwrap();
        assert_eq!((member.assignment().len(), member.is_stable()), (1, false));
        pending.remove();
        member.recv().await.unwrap();
        assert_eq!((member.assignment().len(), member.is_stable()), (2, true));

        cluster.create_topic("single", 1).unwrap();
        let mut pair = [(); 2].map(|()| client.group_consumer("pair", "single", config.clone()).unwrap());
        assert!(!pair[0].is_stable());
        for turn in 0..20 {
            drop(timeout(IDLE, pair[turn % 2].recv()).await);
        }
        assert!(pair.iter().all(|it| it.is_stable()));
        assert_eq!(pair.iter().map(|it| it.assignment().len()).sum::<usize>(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_cluster_can_be_given_racks_and_a_lagging_follower() {
    for by_rack in [false, true] {
        let (cluster, faults, client) = start(Cluster::builder().brokers(2)).await;
        cluster.move_leader("t", 0, 0).unwrap();
        if by_rack { cluster.set_rack(1, "near") } else { cluster.set_follower("t", 0, 1) }.unwrap();
        cluster.set_follower_bounds("t", 0, None, Some(1)).unwrap();
        write(&client, 0, &["a"]).await;
        write(&client, 0, &["b"]).await;

        let at_follower = faults.on(Api::Fetch).broker(&cluster.addresses()[1]).watch();
        let mut consumer = client.consumer(ConsumerConfig::new().rack("near")).unwrap();
        consumer.assign(kafka_txn::TopicPartition::new("t", 0), Start::Beginning).unwrap();
        assert_eq!(consumer.stream().next().await.unwrap().unwrap().offset(), 0);
        assert!(at_follower.hits() > 0 && timeout(IDLE, consumer.recv()).await.is_err());
        cluster.set_follower_bounds("t", 0, None, None).unwrap();
        assert_eq!(consumer.stream().next().await.unwrap().unwrap().offset(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_does_not_read_fetches_nothing_and_still_commits() {
    let (cluster, faults, client) = start(Cluster::builder()).await;
    write(&client, 0, &["a"]).await;
    let fetches = faults.on(Api::Fetch).watch();
    let mut member = client.group_consumer("g", "t", GroupConfig::new().reads(false)).unwrap();
    assert!(matches!(member.recv().await, Ok(GroupEvent::Assigned(_))));
    assert!(timeout(IDLE, member.recv()).await.is_err() && fetches.hits() == 0);

    let partitions = member.assignment();
    assert_eq!(
        member.seek(&partitions[0], Start::End).unwrap_err().kind(),
        kafka_txn::ErrorKind::InvalidState
    );
    member.commit(member.offsets_at([(partitions[0].clone(), Position::new(1))])).await.unwrap();
    assert_eq!(client.committed_positions("g", &partitions).await.unwrap()[&partitions[0]].offset(), 1);

    assert!(member.failure().is_none());
    cluster.deny(kafka_txn::testing::Resource::Group("g"));
    while member.recv().await.is_ok() {}
    assert_eq!(member.failure().unwrap().kind(), kafka_txn::ErrorKind::Authorization);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_in_many_partitions_is_read_without_listing_them_all_each_time() {
    const IDLE_PARTITIONS: i32 = 100;
    let (cluster, faults, client) = start(Cluster::builder()).await;
    cluster.create_topic("wide", 600).unwrap();
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    for partition in IDLE_PARTITIONS..600 {
        producer.send("wide", Record::new(&[0; 1000]).partition(partition)).await.unwrap();
    }
    producer.close().await.unwrap();

    let mut consumer = client.consumer(ConsumerConfig::new().fetch_max_bytes(10_000)).unwrap();
    consumer.assign_topic("wide", Start::Beginning).await.unwrap();
    let (mut read, began) = (Vec::new(), tokio::time::Instant::now());
    while read.len() < 500 {
        read.push(consumer.recv().await.unwrap().unwrap().partition().partition());
    }
    read.sort_unstable();
    assert_eq!(read, Vec::from_iter(IDLE_PARTITIONS..600));
    assert!(began.elapsed().as_millis() < 100, "a request waited for idle partitions");
    let journal = faults.journal();
    let mut fetches = journal.iter().map(|it| it.request()).filter(|it| it.api() == Some(Api::Fetch));
    assert!(fetches.any(|it| it.partitions().count() < 300));
}
