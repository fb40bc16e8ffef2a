//! What else a duplicate batch meets.

use crate::support::code::*;
use crate::support::*;

#[tokio::test]
async fn a_duplicate_gets_its_original_timestamp() {
    on_every_cluster(async |kafka| {
        let (topic, producer) = (kafka.topic().await, (kafka.new_producer_id().await, 0));
        assert_eq!(topic.produce(Batch::idempotent(producer, 0, 2)).await, Ok(0));
        let request = topic.produce_request(Batch::idempotent(producer, 2, 3).encode());
        let (first, repeat) = (topic.send(&request, 11).await, topic.send(&request, 11).await);
        assert_eq!((first.error_code, first.base_offset, first.log_append_time_ms), (NONE, 2, -1));
        assert_eq!(
            (repeat.error_code, repeat.base_offset, repeat.log_append_time_ms),
            (NONE, 2, Batch::TIMESTAMP)
        );
    })
    .await;
}

#[tokio::test]
async fn the_size_check_comes_before_the_duplicate_check() {
    on_every_cluster(async |kafka| {
        let topic = kafka.topic_with(&[("max.message.bytes", "200")]).await;
        let batch = Batch::idempotent((kafka.new_producer_id().await, 0), 0, 1);
        assert_eq!(topic.produce(batch.clone()).await, Ok(0));
        assert_eq!(topic.produce(Batch { value_size: 200, ..batch }).await, Err(MESSAGE_TOO_LARGE));
    })
    .await;
}
