use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Compression, ErrorCode, Isolation};
use protocol_tests::bed::{Bed, unique};

use crate::program::{run, start, written};

#[tokio::test]
async fn input_is_split_into_exactly_these_keys_and_values() {
    let bed = Bed::start().await;
    let cases: [(&str, &[u8], &[&str]); 7] = [
        ("", b"", &[]),
        ("", b"\xef\xbb\xbfa\r\n\r\n\n b \n\xff\0\x1b\nlast", &["a", " b ", r"\xff\x00\x1b", "last"]),
        ("-K :", b"k:v:w\nnone\n:v\nk:\n", &["k => v:w", "none", " => v", "k => "]),
        (r"-K \t", b"\xef\xbb\xbfk\tv\r\n", &["k => v"]),
        (r"-D \n", b"\xef\xbb\xbfa\r\n\r\n", &[r"\xef\xbb\xbfa\r", r"\r"]),
        (r"-D \x00", b"\xff\xfe\n\0b\0", &[r"\xff\xfe\n", "b"]),
        ("-D -- -K ->", b"a->b\n--c--", &[r"a => b\n", "c"]),
    ];
    for (flags, input, expected) in cases {
        let topic = bed.topic(1).await;
        assert_eq!(run(&bed, &format!("produce -t {topic} {flags}"), input).await.text(), "");
        let records = bed.read(&topic, Isolation::ReadCommitted).await;
        let shown = records.iter().map(|record| {
            let key = record.key().map(|key| format!("{} => ", key.escape_ascii()));
            format!("{}{}", key.unwrap_or_default(), record.value().unwrap().escape_ascii())
        });
        assert_eq!(shown.collect::<Vec<_>>(), expected, "{flags}");
    }
}

#[tokio::test]
async fn utf_16_is_refused_rather_than_cut_inside_its_characters() {
    let bed = Bed::start().await;
    let topic = bed.topic(1).await;
    run(&bed, &format!("produce -t {topic}"), b"\xff\xfea\0\n\0").await.failed(1, "UTF-16");
    assert!(bed.committed(&topic).await.is_empty());
}

#[tokio::test]
async fn lines_that_end_in_cr_alone_are_refused_rather_than_joined() {
    let bed = Bed::start().await;
    let topic = bed.topic(1).await;
    for (flags, input) in [("", "a\rb\r".to_owned()), ("-X message.max.bytes=1000", "a\r".repeat(1000))] {
        run(&bed, &format!("produce -t {topic} {flags}"), input).await.failed(1, r"-D '\r'");
    }
    run(&bed, &format!(r"produce -t {topic} -D \r"), "a\rb\r").await.text();
    run(&bed, &format!("produce -t {topic}"), "c\r").await.text();
    assert_eq!(bed.committed(&topic).await, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_line_is_sent_as_it_arrives_to_the_partition_and_in_the_codec_asked_for() {
    let bed = Bed::start().await;
    let (topic, line) = (bed.topic(3).await, "a".repeat(500));
    let mut program = start(&bed, &format!("produce -t {topic} -p 2 -z lz4"));
    program.feed(&format!("{line}\nhal")).await;
    written(&bed, &topic, 1).await;
    program.finish("f").await.text();
    assert_eq!(bed.committed(&topic).await, [&line, "half"]);
    assert_eq!(bed.batches(&topic, 2).await[0].compression().unwrap(), Compression::Lz4);
}

#[tokio::test]
async fn many_lines_survive_lost_replies_once_each_and_in_order() {
    let bed = Bed::start().await;
    let (topic, input) = (bed.topic(1).await, (0..100_000).map(|n| format!("{n}\n")).collect::<String>());
    let lost = bed.faults.on(Api::Produce).times(2).inject(Fault::drop_reply_and_cut());
    run(&bed, &format!("produce -t {topic}"), &input).await.text();
    let lost_fetch = bed.faults.on(Api::Fetch).once().inject(Fault::drop_reply_and_cut());
    assert!(run(&bed, &format!("consume -t {topic} -e"), "").await.text() == input);
    assert_eq!((lost.hits(), lost_fetch.hits()), (2, 1));
}

#[tokio::test]
async fn a_missing_output_topic_is_created() {
    let (bed, topic) = (Bed::start().await, unique("new"));
    let arguments = format!("produce -t {topic} -X topic.metadata.propagation.max.ms=60000");
    run(&bed, &arguments, "a\n").await.text();
    assert_eq!(bed.committed(&topic).await, ["a"]);
}

#[tokio::test]
async fn a_broker_may_take_longer_to_create_a_topic_than_a_reader_would_wait_for_it() {
    let (bed, topic) = (Bed::start().await, unique("new"));
    let busy = bed.faults.on(Api::Metadata).topic(&topic).inject(Fault::error(3));
    let program = start(&bed, &format!("produce -t {topic}"));
    busy.hit().await;
    run(&bed, &format!("consume -t {topic}"), "").await.failed(1, "does not exist");
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    busy.remove();
    program.finish("a\n").await.text();
    assert_eq!(bed.committed(&topic).await, ["a"]);
}

#[tokio::test]
async fn a_topic_that_never_appears_is_reported_as_missing_when_the_sender_may_wait_no_longer() {
    let (bed, topic) = (Bed::start().await, unique("new"));
    bed.faults.on(Api::Metadata).topic(&topic).inject(Fault::error(3));
    let ended = run(&bed, &format!("produce -t {topic} -X max.block.ms=8000"), "a\n").await;
    ended.failed(1, &format!("kafka-txn: topic `{topic}` does not exist"));
}

#[tokio::test]
async fn a_line_over_the_limit_is_an_error_before_it_ends() {
    let bed = Bed::start().await;
    let topic = bed.topic(1).await;
    let mut program = start(&bed, &format!("produce -t {topic} -X message.max.bytes=1000"));
    program.feed(&format!("first\n\n{}", "x".repeat(2000))).await;
    program.ended().await.failed(1, "line 3: longer than the record size limit of 1000 bytes");
    let whole = format!("{}\nnever\n", "x".repeat(2000));
    run(&bed, &format!("produce -t {topic} -X message.max.bytes=1000"), whole).await.failed(1, "line 1: ");
    assert_eq!(bed.committed(&topic).await, ["first"]);
}

#[tokio::test]
async fn raising_the_record_limit_needs_no_other_property() {
    let bed = Bed::start().await;
    let (topic, line) = (bed.topic_with(1, &[("max.message.bytes", "5000000")]).await, "x".repeat(3_000_000));
    run(&bed, &format!("produce -t {topic}"), &line).await.failed(1, "message.max.bytes");
    run(&bed, &format!("produce -t {topic} -X message.max.bytes=5000000"), &line).await.text();
    assert!(bed.committed(&topic).await == [line]);
}

#[tokio::test]
async fn a_refused_record_exits_1_while_stdin_is_silent() {
    let bed = Bed::start().await;
    let topic = bed.topic(1).await;
    bed.faults.on(Api::Produce).inject(Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    let mut program = start(&bed, &format!("produce -t {topic}"));
    program.feed("a\n").await;
    program.ended().await.failed(1, "written: 0, not written: 1, unknown: 0");
}

#[tokio::test]
async fn an_unanswered_record_exits_3() {
    let bed = Bed::start().await;
    let topic = bed.topic(1).await;
    bed.faults.on(Api::Produce).inject(Fault::drop_reply());
    let mut program = start(&bed, &format!("produce -t {topic} -X message.timeout.ms=3000"));
    program.feed("a\n").await;
    program.ended().await.failed(3, "unknown: 1");
    assert_eq!(bed.committed(&topic).await, ["a"]);
}
