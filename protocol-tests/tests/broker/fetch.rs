//! What Fetch and ListOffsets return.

use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::fetch_response::PartitionData;

use crate::support::code::*;
use crate::support::*;

fn offsets(data: &PartitionData) -> Vec<i64> {
    parse(data.records.as_ref().unwrap()).iter().map(|batch| batch.offset).collect()
}

#[tokio::test]
async fn the_byte_limit_cuts_any_batch_but_the_first() {
    on_every_cluster(async |kafka| {
        let topic = kafka.topic().await;
        let size = Batch::plain(3).encode().len();
        for _ in 0..3 {
            topic.produce(Batch::plain(3)).await.unwrap();
        }
        for (limit, returned, whole) in
            [(1, size, vec![0]), (size + 5, size + 5, vec![0]), (2 * size, 2 * size, vec![0, 3])]
        {
            let data =
                topic.fetch_with(1, UNCOMMITTED, |wanted| wanted.partition_max_bytes = limit as i32).await;
            assert_eq!((data.records.as_ref().unwrap().len(), offsets(&data)), (returned, whole));
        }
    })
    .await;
}

#[tokio::test]
async fn only_the_first_partition_with_data_may_exceed_the_limit() {
    on_every_cluster(async |kafka| {
        let first = kafka.topic().await;
        let second = eventually("a topic on the same broker", async || {
            Some(kafka.topic().await).filter(|topic| topic.leader == first.leader)
        })
        .await;
        let mut request = first.fetch_request(0, UNCOMMITTED).with_max_bytes(100);
        request.topics.extend(second.fetch_request(0, UNCOMMITTED).topics);
        let sizes = async || {
            let responses = kafka.call(first.leader, &request).await.responses;
            responses
                .iter()
                .map(|topic| topic.partitions[0].records.as_ref().unwrap().len())
                .collect::<Vec<_>>()
        };
        second.produce(Batch::plain(10)).await.unwrap();
        assert_eq!(sizes().await, [0, Batch::plain(10).encode().len()]);
        first.produce(Batch::plain(1)).await.unwrap();
        assert_eq!(sizes().await, [Batch::plain(1).encode().len(), 0]);
    })
    .await;
}

#[tokio::test]
async fn a_fetch_without_stable_data_waits_for_its_deadline() {
    on_every_cluster(async |kafka| {
        let (topic, txn) = (kafka.topic().await, kafka.txn(Protocol::V1).await);
        txn.write(&topic, 0).await;
        let request = topic.fetch_request(0, COMMITTED).with_min_bytes(1);
        let started = Instant::now();
        let response = kafka.call(topic.leader, &request.with_max_wait_ms(50)).await;
        assert!(started.elapsed() >= Duration::from_millis(45));
        assert_eq!(offsets(&response.responses[0].partitions[0]), [0; 0]);
    })
    .await;
}

#[tokio::test]
async fn offsets_outside_the_log_are_out_of_range() {
    on_every_cluster(async |kafka| {
        let topic = kafka.topic().await;
        topic.produce(Batch::plain(3)).await.unwrap();
        assert_eq!(topic.delete_records(4).await, Err(OFFSET_OUT_OF_RANGE));
        assert_eq!(topic.delete_records(1).await, Ok(1));
        assert_eq!(topic.delete_records(0).await, Ok(1));
        for offset in [0, 4] {
            let data = topic.fetch(offset, COMMITTED).await;
            assert_eq!(
                (data.error_code, data.high_watermark, data.log_start_offset),
                (OFFSET_OUT_OF_RANGE, -1, -1)
            );
        }
        let data = topic.fetch(1, COMMITTED).await;
        assert_eq!((data.log_start_offset, offsets(&data)), (1, vec![0]));
        assert_eq!(topic.batches(3, COMMITTED).await, []);
        assert_eq!(topic.list_offset(EARLIEST, COMMITTED).await, Ok((1, -1)));
        assert_eq!(topic.list_offset(0, COMMITTED).await, Ok((1, Batch::TIMESTAMP)));
    })
    .await;
}

#[tokio::test]
async fn an_epoch_from_the_future_or_an_unknown_session_is_refused() {
    on_every_cluster(async |kafka| {
        let topic = kafka.topic().await;
        topic.produce(Batch::plain(2)).await.unwrap();
        let data = topic.fetch_with(0, COMMITTED, |wanted| wanted.current_leader_epoch = 1).await;
        assert_eq!(data.error_code, UNKNOWN_LEADER_EPOCH);
        assert_eq!((topic.end_of_epoch(0).await, topic.end_of_epoch(1).await), (Ok((0, 2)), Ok((-1, -1))));
        let request = topic.fetch_request(0, COMMITTED).with_session_id(1).with_session_epoch(1);
        assert_eq!(kafka.call(topic.leader, &request).await.error_code, FETCH_SESSION_ID_NOT_FOUND);
    })
    .await;
}

#[tokio::test]
async fn a_timestamp_finds_its_record_in_every_codec() {
    on_every_cluster(async |kafka| {
        for attributes in 0..=4 {
            let topic = kafka.topic().await;
            topic
                .produce(Batch { attributes, timestamps: vec![200, 100, 400, 300], ..Batch::plain(0) })
                .await
                .unwrap();
            for (timestamp, found) in [(0, (0, 200)), (200, (0, 200)), (201, (2, 400)), (401, (-1, -1))] {
                assert_eq!(topic.list_offset(timestamp, COMMITTED).await, Ok(found), "codec {attributes}");
            }
            if kafka.newest(ApiKey::ListOffsets) >= 9 {
                assert_eq!(topic.list_offset(-3, COMMITTED).await, Ok((2, 400)));
            }
        }
    })
    .await;
}
