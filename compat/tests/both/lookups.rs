//! Questions to the cluster: metadata, watermarks, offsets for times and groups.

use std::time::Instant;

use rdkafka::Offset;
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::types::{RDKafkaRespErr, RDKafkaType};

use crate::base_producer::{outcome, record};
use crate::support::{BRIEF, Bed, LONG, SilentBroker, configure, list, next, offsets, unique, wait_until};

#[test]
fn metadata_describes_brokers_and_partitions() {
    let bed = Bed::new(3);
    let metadata = bed.admin.inner().fetch_metadata(Some(&bed.topic), LONG).unwrap();
    let mut addresses = metadata.brokers().iter().map(|it| format!("{}:{}", it.host(), it.port()));
    assert!(addresses.any(|address| bed.bootstrap.contains(&address)), "{metadata:?}");
    assert!(metadata.orig_broker_name().contains(metadata.brokers()[0].host()), "{metadata:?}");
    let ids: Vec<_> = metadata.brokers().iter().map(|broker| broker.id()).collect();
    // A bootstrap connection has no id.
    assert!(metadata.orig_broker_id() == -1 || ids.contains(&metadata.orig_broker_id()));

    let [topic] = metadata.topics() else { panic!("{metadata:?}") };
    assert_eq!((topic.name(), topic.error()), (bed.topic.as_str(), None));
    assert_eq!(topic.partitions().iter().map(|it| it.id()).collect::<Vec<_>>(), [0, 1, 2]);
    for partition in topic.partitions() {
        assert!(ids.contains(&partition.leader()));
        let only = &[partition.leader()][..];
        assert_eq!((partition.replicas(), partition.isr(), partition.error()), (only, only, None));
    }
}

#[test]
fn metadata_without_a_topic_lists_them_all() {
    let (bed, other) = (Bed::new(1), unique("other"));
    bed.create_topic(&other, 2, &[]);
    let metadata = bed.producer(&[]).client().fetch_metadata(None, LONG).unwrap();
    let count = |name| metadata.topics().iter().find(|it| it.name() == name).map(|it| it.partitions().len());
    assert_eq!((count(&bed.topic), count(&other)), (Some(1), Some(2)));
}

#[test]
fn a_missing_topics_error_is_inside_the_metadata() {
    let bed = Bed::without_topic();
    let consumer = bed.consumer(&[]);
    for (name, error) in [
        (bed.topic.as_str(), RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART),
        ("no spaces!", RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION),
    ] {
        let metadata = consumer.fetch_metadata(Some(name), LONG).unwrap();
        let topic = &metadata.topics()[0];
        assert_eq!((topic.name(), topic.error(), topic.partitions().len()), (name, Some(error), 0));
    }
    assert!(matches!(consumer.fetch_metadata(Some("nul\0"), LONG), Err(KafkaError::Nul(_))));
}

#[test]
fn a_producers_metadata_request_creates_the_topic() {
    let bed = Bed::without_topic();
    bed.producer(&[]).client().fetch_metadata(Some(&bed.topic), LONG).unwrap();
    wait_until("the topic", || bed.partition_count(&bed.topic) > 0);
}

#[test]
fn a_bare_client_and_a_consumer_without_a_group_can_ask() {
    let bed = Bed::new(1);
    bed.fill(0, 0..3);
    let config = bed.config(&[]);
    let native = config.create_native_config().unwrap();
    let client = Client::new(&config, native, RDKafkaType::RD_KAFKA_PRODUCER, DefaultClientContext).unwrap();
    let consumer: BaseConsumer = config.create().unwrap();
    assert_eq!(client.fetch_watermarks(&bed.topic, 0, LONG), Ok((0, 3)));
    assert_eq!(consumer.fetch_watermarks(&bed.topic, 0, None), Ok((0, 3)));
    let id = client.fetch_cluster_id(LONG).unwrap();
    assert!(!id.is_empty());
    assert_eq!(consumer.client().fetch_cluster_id(LONG), Some(id));
}

#[test]
fn watermarks_need_a_partition_that_exists() {
    let bed = Bed::new(1);
    let consumer = bed.consumer(&[]);
    let unknown = Err(KafkaError::MetadataFetch(Code::UnknownPartition));
    assert_eq!(consumer.fetch_watermarks(&bed.topic, 0, LONG), Ok((0, 0)));
    assert_eq!(consumer.fetch_watermarks(&bed.topic, 1, LONG), unknown);
    assert_eq!(consumer.fetch_watermarks(&unique("missing"), 0, LONG), unknown);
}

#[test]
fn a_time_maps_to_the_first_offset_at_or_after_it() {
    let bed = Bed::with_topic_settings(2, &[("retention.ms", "-1")]);
    let producer = bed.producer(&[]);
    for time in [1_000, 2_000, 3_000] {
        assert_eq!(outcome(&producer, record(&bed.topic, 0, "a").partition(0).timestamp(time)), Ok(()));
    }
    let consumer = bed.assigned(&[(0, Offset::Beginning), (1, Offset::Beginning)], &[]);
    for (time, offset) in
        [(0, Offset::Offset(0)), (2_000, Offset::Offset(1)), (2_001, Offset::Offset(2)), (3_001, Offset::End)]
    {
        let found = consumer.offsets_for_timestamp(time, LONG).unwrap();
        assert_eq!(offsets(&found), [(0, offset), (1, Offset::End)], "{time}");
    }
    // Programs pass logical offsets as times to get many watermarks in one call.
    for (time, offset) in [(Offset::Offset(1_500), 1), (Offset::Beginning, 0), (Offset::End, 3)] {
        let found = consumer.offsets_for_times(list(&bed.topic, &[(0, time)]), LONG).unwrap();
        assert_eq!(offsets(&found), [(0, Offset::Offset(offset))], "{time:?}");
    }
}

#[test]
fn times_need_some_partition() {
    let bed = Bed::without_topic();
    let result = bed.consumer(&[]).offsets_for_timestamp(0, LONG);
    assert_eq!(result, Err(KafkaError::MetadataFetch(Code::InvalidArgument)));
}

#[test]
fn a_group_is_listed_with_its_members() {
    let bed = Bed::new(1);
    bed.fill(0, 0..1);
    let consumer = bed.subscribed(&[("client.id", "listed")]);
    next(&consumer);
    let listing = consumer.fetch_group_list(Some(&bed.group), LONG).unwrap();
    let [group] = listing.groups() else { panic!("{:?}", listing.groups()) };
    assert_eq!((group.name(), group.state()), (bed.group.as_str(), "Stable"));
    assert_eq!((group.protocol_type(), group.protocol()), ("consumer", "range"));
    let [member] = group.members() else { panic!("{} members", group.members().len()) };
    assert_eq!(member.client_id(), "listed");
    assert!(member.id().starts_with("listed-"), "{}", member.id());
    assert!(member.client_host().starts_with('/'), "{}", member.client_host());
    for encoded in [member.metadata(), member.assignment()] {
        assert!(String::from_utf8_lossy(encoded.unwrap()).contains(&bed.topic));
    }

    drop(consumer);
    let listing = bed.admin.inner().fetch_group_list(None, LONG).unwrap();
    let group = listing.groups().iter().find(|group| group.name() == bed.group).unwrap();
    assert_eq!((group.state(), group.members().len()), ("Empty", 0));
    assert_eq!(bed.admin.inner().fetch_group_list(Some(&unique("missing")), LONG).unwrap().groups().len(), 0);
}

#[test]
fn every_question_to_a_silent_broker_times_out() {
    let broker = SilentBroker::new();
    let consumer: BaseConsumer = configure(&broker.address(), &[]).create().unwrap();
    let began = Instant::now();
    for error in [
        consumer.fetch_metadata(None, BRIEF).err(),
        consumer.fetch_watermarks("topic", 0, BRIEF).err(),
        consumer.offsets_for_times(list("topic", &[(0, Offset::Offset(0))]), BRIEF).err(),
    ] {
        // The real library's choice among these depends on the step at which the time ran out.
        let codes = [Code::OperationTimedOut, Code::BrokerTransportFailure, Code::AllBrokersDown];
        assert!(matches!(error, Some(KafkaError::MetadataFetch(code)) if codes.contains(&code)), "{error:?}");
    }
    let error = consumer.fetch_group_list(None, BRIEF).err();
    assert_eq!(error, Some(KafkaError::GroupListFetch(Code::OperationTimedOut)));
    assert_eq!(consumer.client().fetch_cluster_id(BRIEF), None);
    assert!(began.elapsed() >= BRIEF * 4);
}
