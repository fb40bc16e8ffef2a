//! Messages, headers, timestamps and their conversions to and from bytes.

use std::time::{Duration, UNIX_EPOCH};

use rdkafka::message::{FromBytes, Header, Headers, OwnedHeaders, OwnedMessage, ToBytes};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Message, Offset, Timestamp};

use crate::base_producer::{outcome, record};
use crate::support::{Bed, LONG, next};

const HEADERS: [(&str, Option<&[u8]>); 5] = [
    ("twice", Some(b"first")),
    ("null", None),
    ("", Some(b"")),
    ("twice", Some(b"second")),
    ("é", Some(&[0xff])),
];

fn headers() -> OwnedHeaders {
    HEADERS
        .into_iter()
        .fold(OwnedHeaders::new_with_capacity(1), |all, (key, value)| all.insert(Header { key, value }))
}

fn pairs(headers: &impl Headers) -> Vec<(&str, Option<&[u8]>)> {
    headers.iter().map(|header| (header.key, header.value)).collect()
}

#[test]
fn headers_keep_their_order_duplicates_and_nulls() {
    let headers = headers();
    assert_eq!((headers.count(), pairs(&headers)), (5, HEADERS.to_vec()));
    assert_eq!(pairs(headers.as_borrowed()), HEADERS);
    let longer = headers.as_borrowed().detach().insert(Header { key: "more", value: Some("x") });
    assert_eq!((headers.clone().count(), longer.count(), OwnedHeaders::default().count()), (5, 6, 0));
}

#[test]
fn headers_are_read_by_index_and_as_text() {
    let headers = headers();
    assert_eq!(headers.get(3), Header { key: "twice", value: Some(&b"second"[..]) });
    assert_eq!(headers.get_as::<str>(0), Ok(Header { key: "twice", value: Some("first") }));
    assert_eq!(headers.try_get_as::<str>(1), Some(Ok(Header { key: "null", value: None })));
    assert!(headers.get_as::<str>(4).is_err());
    assert_eq!((headers.try_get(5), headers.try_get_as::<[u8]>(5)), (None, None));
}

#[test]
#[should_panic(expected = "out of bounds")]
fn getting_a_header_past_the_end_panics() {
    headers().get(5);
}

#[test]
fn a_consumed_message_has_all_that_was_sent_and_so_has_its_copy() {
    let bed = Bed::with_topic_settings(2, &[("retention.ms", "-1")]);
    let sent = record(&bed.topic, 0, "payload").key("key").partition(1).timestamp(1_234).headers(headers());
    outcome(&bed.producer(&[]), sent).unwrap();
    fn check(message: &impl Message<Headers: Headers>, topic: &str) {
        assert_eq!((message.topic(), message.partition(), message.offset()), (topic, 1, 0));
        assert_eq!((message.key_view(), message.payload_view()), (Some(Ok("key")), Some(Ok("payload"))));
        assert_eq!(message.timestamp(), Timestamp::CreateTime(1_234));
        assert_eq!(pairs(message.headers().unwrap()), HEADERS);
    }
    let consumer = bed.assigned(&[(1, Offset::Beginning)], &[]);
    let borrowed = next(&consumer);
    check(&borrowed, &bed.topic);
    assert_eq!((borrowed.key_len(), borrowed.payload_len()), (3, 7));
    let owned = borrowed.detach();
    drop(borrowed);
    drop(consumer);
    check(&owned, &bed.topic);
}

#[test]
fn null_and_empty_stay_apart() {
    let bed = Bed::new(1);
    let producer = bed.producer(&[]);
    let contents: [Option<&[u8]>; 3] = [None, Some(b""), Some(&[0, 0xff])];
    for content in contents {
        let blank = BaseRecord::with_opaque_to(&bed.topic, 0).headers(OwnedHeaders::new());
        producer.send(BaseRecord { key: content, payload: content, ..blank }).unwrap();
    }
    producer.flush(LONG).unwrap();
    let messages = bed.read(0, &[]);
    let read: Vec<_> = messages.iter().map(|it| (it.key(), it.payload(), it.headers().is_none())).collect();
    assert_eq!(read, contents.map(|content| (content, content, true)));
    assert!(messages[0].payload_view::<str>().is_none());
    assert!(messages[2].payload_view::<str>().unwrap().is_err());
}

#[test]
fn an_owned_message_is_built_and_changed() {
    let message =
        OwnedMessage::new(Some(vec![1]), Some(vec![2]), "a".into(), Timestamp::NotAvailable, 3, 4, None);
    assert_eq!((message.payload(), message.key()), (Some(&[1][..]), Some(&[2][..])));
    assert_eq!((message.topic(), message.partition(), message.offset()), ("a", 3, 4));

    let message = message.set_payload(None).set_key(Some(vec![5])).set_topic("b".into()).set_partition(6);
    let mut message = message.set_offset(7).set_timestamp(8.into()).replace_headers(Some(headers()));
    assert_eq!((message.payload(), message.key()), (None, Some(&[5][..])));
    assert_eq!((message.topic(), message.partition(), message.offset()), ("b", 6, 7));
    assert_eq!(message.timestamp(), Timestamp::CreateTime(8));
    assert!(message.clone().replace_headers(None).headers().is_none());
    assert_eq!(pairs(&message.detach_headers().unwrap()), HEADERS);
    assert!(message.headers().is_none());
}

#[test]
fn timestamps_convert_to_milliseconds() {
    assert_eq!(Timestamp::from(UNIX_EPOCH + Duration::from_micros(2_999)), Timestamp::CreateTime(2));
    assert_eq!(
        [Timestamp::CreateTime(0), Timestamp::LogAppendTime(5)].map(Timestamp::to_millis),
        [Some(0), Some(5)]
    );
    for missing in [Timestamp::NotAvailable, Timestamp::CreateTime(-1), Timestamp::LogAppendTime(-1)] {
        assert_eq!(missing.to_millis(), None);
    }
}

#[test]
fn common_types_convert_to_and_from_bytes() {
    let (string, vector) = ("ab".to_owned(), b"ab".to_vec());
    for bytes in
        ["ab".to_bytes(), string.to_bytes(), vector.to_bytes(), vector[..].to_bytes(), b"ab".to_bytes()]
    {
        assert_eq!(bytes, b"ab");
    }
    assert_eq!((<&String as ToBytes>::to_bytes(&&string), ().to_bytes()), (&b"ab"[..], &b""[..]));
    assert_eq!(<str as FromBytes>::from_bytes(b"ab"), Ok("ab"));
    assert_eq!(<[u8] as FromBytes>::from_bytes(&[0xff]), Ok(&[0xff][..]));
}
