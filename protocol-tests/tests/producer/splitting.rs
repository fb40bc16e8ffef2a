//! Batches that the broker finds too large.

use kafka_txn::testing::Fault;
use kafka_txn::{Compression, ErrorKind, Header, Isolation, Record};
use protocol_tests::bed::{Bed, soon};

use crate::support::Fate::{NotWritten, Unknown, Written};
use crate::support::{Sender, assert_error, lingering, pass};

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
const SMALL_BATCHES: &[(&str, &str)] = &[("max.message.bytes", "3000")];

#[tokio::test]
async fn records_that_fit_alone_are_all_written_in_pieces_that_tile_the_sequences() {
    let bed = Bed::start().await;
    for codec in CODECS {
        println!("{codec}");
        let topic = bed.topic_with(1, SMALL_BATCHES).await;
        let mut sender = Sender::to(&bed, topic, lingering().compression(codec).batch_bytes(12_000)).await;
        for number in 0..41 {
            sender.send_padded(0, [2500, 10, 700][number % 3]).await;
        }
        sender.assert_all_written().await;
        assert_eq!(sender.wire(0)[0].code, Some(10));
        for batch in bed.batches(&sender.topic, 0).await {
            assert_eq!((batch.producer_epoch(), batch.compression().unwrap()), (Some(0), codec));
            assert_eq!(batch.base_sequence(), Some(batch.base_offset() as i32));
        }
    }
}

#[tokio::test]
async fn only_the_record_that_is_too_large_alone_fails() {
    let bed = Bed::start().await;
    for codec in CODECS {
        println!("{codec}");
        let topic = bed.topic_with(1, SMALL_BATCHES).await;
        let mut sender = Sender::to(&bed, topic, lingering().compression(codec)).await;
        for padding in [5000, 10, 10, 5000, 10, 10, 5000] {
            sender.send_padded(0, padding).await;
        }
        let expected = [NotWritten, Written, Written, NotWritten, Written, Written, NotWritten];
        assert_eq!(sender.fates().await, expected);
        assert_error(&sender.cause(3).await, ErrorKind::RecordTooLarge, "MESSAGE_TOO_LARGE");
    }
}

#[tokio::test]
async fn the_pieces_of_a_batch_in_doubt_are_in_doubt() {
    let bed = Bed::start().await;
    let mut sender = Sender::on(&bed, 1, lingering()).await;
    sender.script([pass(), Fault::drop_reply_and_cut(), Fault::error(10)]);
    sender.send(0, 1).await;
    sender.assert_all_written().await;
    sender.send(0, 4).await;
    assert_eq!(sender.fates().await, [Written, Unknown, Unknown, Unknown, Unknown]);
    assert_eq!(sender.stored().await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn splitting_keeps_keys_headers_and_timestamps_also_across_the_sequence_wrap() {
    let bed = Bed::start().await;
    let topic = bed.topic_with(1, SMALL_BATCHES).await;
    let config = lingering().first_sequence(i32::MAX as u32 - 2);
    let producer = bed.client().await.producer(config).await.unwrap();
    let (value, headers) = ([7; 2000], [Header::new("a", "1"), Header::null("a")]);
    let times = [5, 1, 9, 3, 7, 2].map(|day| 1_700_000_000_000 + day * 86_400_000);
    for time in times {
        let key = time.to_string();
        producer.send(&topic, Record::new(&value).key(&key).headers(&headers).timestamp(time)).await.unwrap();
    }
    soon(producer.close()).await.unwrap();
    let log = bed.read(&topic, Isolation::ReadCommitted).await;
    assert_eq!(log.iter().map(|record| record.get().timestamp().unwrap()).collect::<Vec<_>>(), times);
    for record in log.iter().map(|record| record.get()) {
        assert_eq!(record.key(), Some(record.timestamp().unwrap().to_string().as_bytes()));
        assert_eq!(record.headers().iter().collect::<Vec<_>>(), headers);
    }
}
