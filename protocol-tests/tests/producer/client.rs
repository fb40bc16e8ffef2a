//! Administration, lookups and raw requests.

use bytes::Bytes;
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Address, Client, Delivery, ErrorKind, Isolation, NewTopic, Producer, ProducerConfig, Record, Scope,
    TcpConnector, Topic, TopicPartition,
};
use protocol_tests::bed::{Bed, eventually, soon, unique};

use crate::support::{SECOND, Sim, Via, assert_error};

#[tokio::test]
async fn a_topic_is_created_once_and_deleted_once() {
    let (bed, name) = (Bed::start().await, unique("admin"));
    let (client, topic) = (bed.client().await, NewTopic::new(&name).partitions(3).replication_factor(1));
    client.create_topic(topic.clone()).await.unwrap();
    assert_eq!(client.partitions(&name).await.unwrap(), [0, 1, 2].map(|it| TopicPartition::new(&name, it)));
    assert_error(&client.create_topic(topic).await.unwrap_err(), ErrorKind::TopicExists, &name);
    client.delete_topic(&name).await.unwrap();
    assert_error(&client.delete_topic(&name).await.unwrap_err(), ErrorKind::UnknownTopic, &name);
    let impatient = bed.builder().unknown_topic_timeout(SECOND / 10).connect().await.unwrap();
    let gone = eventually(async || impatient.partitions(&name).await.err()).await;
    assert_error(&gone, ErrorKind::UnknownTopic, "does not exist");
}

#[tokio::test]
async fn creating_and_deleting_succeed_when_the_reply_is_lost() {
    let (bed, name) = (Bed::start().await, unique("admin"));
    let losses = [Api::CreateTopics, Api::DeleteTopics]
        .map(|api| bed.faults.on(api).once().inject(Fault::drop_reply_and_cut()));
    let client = bed.client().await;
    client.create_topic(NewTopic::new(&name)).await.unwrap();
    client.delete_topic(&name).await.unwrap();
    assert_eq!(losses.map(|rule| rule.hits()), [1, 1]);
}

#[tokio::test]
async fn a_topic_that_cannot_be_created_is_refused_by_its_cause() {
    let bed = Bed::start().await;
    let topic = || NewTopic::new(unique("bad"));
    for (topic, words) in [
        (NewTopic::new("a b"), "invalid topic name"),
        (NewTopic::new(""), "invalid topic name"),
        (topic().partitions(0), "number of partitions is 0"),
        (topic().partitions(-1), "number of partitions is -1"),
        (topic().replication_factor(-1), "replication factor is -1"),
        (topic().replication_factor(99), "INVALID_REPLICATION_FACTOR"),
        (topic().config("no.such.setting", "1"), "no.such.setting"),
    ] {
        assert_error(&bed.direct.create_topic(topic).await.unwrap_err(), ErrorKind::Config, words);
    }
}

#[tokio::test]
async fn lookups_find_the_bounds_and_the_offset_of_a_time_through_passing_failures() {
    let bed = Bed::start().await;
    let (topic, client) = (bed.topic_with(2, &[("retention.ms", "-1")]).await, bed.client().await);
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    for time in [1000, 2000, 3000] {
        producer.send(&topic, Record::new("x").partition(0).timestamp(time)).await.unwrap();
    }
    soon(producer.close()).await.unwrap();
    for fault in [Fault::error(6), Fault::error(3), Fault::drop_reply_and_cut()] {
        bed.faults.on(Api::ListOffsets).once().inject(fault);
    }
    let partitions = client.partitions(&topic).await.unwrap();
    let bounds = client.watermarks(&partitions).await.unwrap();
    let bounds =
        bounds.values().map(|it| (it.log_start_offset(), it.last_stable_offset(), it.high_watermark()));
    assert_eq!(bounds.collect::<Vec<_>>(), [(0, 3, 3), (0, 0, 0)]);
    for (time, expected) in [(-5, &[0][..]), (2000, &[1]), (2001, &[2]), (3001, &[])] {
        let found = client.offsets_for_timestamp(&partitions, time, Isolation::ReadCommitted).await.unwrap();
        assert_eq!(found.into_values().collect::<Vec<_>>(), expected, "at {time}");
    }
    assert!(client.watermarks(&[]).await.unwrap().is_empty());
    assert!(client.committed_positions(&unique("group"), &partitions).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_lookup_of_what_does_not_exist_names_it() {
    let sim = Sim::start(1).await;
    sim.cluster.create_topic("t", 1).unwrap();
    for (topic, partition, kind, words) in [
        ("t", 1, ErrorKind::UnknownTopic, "no partition 1"),
        ("t", -1, ErrorKind::Config, "got -1"),
        ("missing", 0, ErrorKind::UnknownTopic, "`missing` does not exist"),
        ("a/b", 0, ErrorKind::Config, "invalid topic name"),
    ] {
        let partition = TopicPartition::new(topic, partition);
        assert_error(&sim.direct.fetch_raw(&partition, 0).await.unwrap_err(), kind, words);
        assert_error(&sim.direct.watermarks(&[partition]).await.unwrap_err(), kind, words);
    }
    let past_the_end = sim.direct.fetch_raw(&TopicPartition::new("t", 0), 1).await.unwrap_err();
    assert_error(&past_the_end, ErrorKind::OffsetOutOfRange, "t-0");
    assert_eq!(sim.cluster.topics(), [("t".to_owned(), 1)]);
}

#[tokio::test(start_paused = true)]
async fn far_more_lookups_than_fit_in_flight_all_finish() {
    let sim = Sim::start(1).await;
    let client = sim.client().await;
    let answers = soon(futures::future::try_join_all((0..700).map(|_| client.brokers()))).await.unwrap();
    assert!(answers.iter().all(|brokers| brokers[&0] == sim.address(0)));
}

#[tokio::test]
async fn a_raw_request_is_sent_once_and_only_in_a_version_that_the_broker_offers() {
    let bed = Bed::start().await;
    let client = bed.client().await;
    let broker = *client.brokers().await.unwrap().keys().next().unwrap();
    let versions = async |broker, version| client.raw_request(broker, 18, version, Bytes::new()).await;
    let reply = versions(broker, 0).await.unwrap();
    let count = i32::from_be_bytes(reply[2..6].try_into().unwrap()) as usize;
    assert_eq!((&reply[..2], reply.len()), (&[0, 0][..], 6 + 6 * count));
    assert_error(&versions(broker, 99).await.unwrap_err(), ErrorKind::Unsupported, "99");
    assert_error(&versions(99, 0).await.unwrap_err(), ErrorKind::Unavailable, "broker 99");
    bed.faults.on(Api::ApiVersions).choose(|it| (it.version() == 0).then(Fault::drop_reply_and_cut));
    assert_eq!(versions(broker, 0).await.unwrap_err().kind(), ErrorKind::Network);
}

#[tokio::test]
async fn a_custom_connector_opens_every_connection() {
    let bed = Bed::start().await;
    let (topic, proxy) = (bed.topic(1).await, bed.proxy_address().clone());
    let (seed, host) = (format!("tunnel.invalid:{}", proxy.port()), proxy.host().to_owned());
    let (dialled, dials) = std::sync::mpsc::channel();
    let tunnel = Via(TcpConnector::default(), move |address: &Address| {
        let _ = dialled.send(address.to_string());
        Address::new(&host, address.port())
    });
    let builder = Client::builder([&seed]).bootstrap_timeout(90 * SECOND).client_id("tunnelled");
    let producer =
        builder.connector(tunnel).connect().await.unwrap().producer(ProducerConfig::new()).await.unwrap();
    soon(producer.send(&topic, Record::new("x")).await.unwrap()).await.unwrap();
    let (dials, journal): (Vec<_>, _) = (dials.try_iter().collect(), bed.faults.journal());
    assert_eq!(dials[0], seed);
    assert!(journal.iter().all(|it| it.request().client_id() == "tunnelled"));
    assert!(journal.iter().all(|it| it.request().connection() <= dials.len() as u64));
}

#[tokio::test(start_paused = true)]
async fn handles_and_futures_can_move_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Client, Producer, Topic, Scope, Delivery, ProducerConfig, kafka_txn::ClientBuilder)>();
    let sim = Sim::start(1).await;
    let builder = sim.builder();
    let everything = async move {
        let client = builder.connect().await?;
        client.create_topic(NewTopic::new("t")).await?;
        let producer = client.producer(ProducerConfig::new()).await?;
        let (topic, mut scope) = (producer.topic("t").await?, producer.scope());
        producer.send("t", Record::new("x")).await?.await?;
        scope.send(&topic, Record::new("x")).await?;
        scope.finish().await?;
        producer.flush().await;
        producer.close().await?;
        let partitions = client.partitions("t").await?;
        client.watermarks(&partitions).await?;
        client.offsets_for_timestamp(&partitions, 0, Isolation::ReadCommitted).await?;
        client.committed_positions("g", &partitions).await?;
        client.brokers().await?;
        client.raw_request(0, 18, 0, Bytes::new()).await?;
        let fetched = client.fetch_raw(&partitions[0], 0).await?;
        client.delete_topic("t").await?;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(fetched.batches().len())
    };
    assert_eq!(tokio::spawn(everything).await.unwrap().unwrap(), 2);
}
