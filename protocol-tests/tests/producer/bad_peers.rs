//! Peers that are not Kafka, and replies that make no sense.

use std::io;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{Address, Client, Connector, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::Instant;

use crate::support::Fate::{Unknown, Written};
use crate::support::{SECOND, Sim, assert_error, unbatched};

/// Answers the first request with fixed bytes.
struct Peer {
    says: &'static [u8],
    hangs_up: bool,
}

impl Connector for Peer {
    type Stream = DuplexStream;

    async fn connect(&self, _: &Address) -> io::Result<DuplexStream> {
        let ((near, mut far), &Self { says, hangs_up }) = (tokio::io::duplex(4096), self);
        tokio::spawn(async move {
            far.read_u32().await?;
            far.write_all(says).await?;
            if !hangs_up {
                far.read_to_end(&mut Vec::new()).await?;
            }
            io::Result::Ok(())
        });
        Ok(near)
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_not_kafka_is_named_for_what_it_is() {
    use ErrorKind::{Protocol, TimedOut};
    for (says, hangs_up, kind, words) in [
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], true, Protocol, "speaks HTTP"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", false, Protocol, "speaks HTTP"),
        (b"\x15\x03\x03\x00\x02\x02\x50", true, Protocol, "speaks TLS"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", false, Protocol, "not a Kafka broker"),
        (b"\xff\xff\xff\xff", false, Protocol, "not a Kafka broker"),
        (b"\0\0\0\0", false, Protocol, "not a Kafka broker"),
        (b"\0\0\0\x06\0\0\0\x07\0\0", false, Protocol, "correlation id 7"),
        (b"\0\0\0\x0b\0\0\0\0\0\0\xff\xff\xff\xff\x07", false, Protocol, "not a Kafka broker"),
        (b"", true, TimedOut, "closed the connection in the handshake"),
        (b"", false, TimedOut, "no Kafka broker answered"),
        (b"\0\0\x01\0half", false, TimedOut, "no Kafka broker answered"),
    ] {
        let began = Instant::now();
        let builder = Client::builder(["peer.invalid:80"]).connector(Peer { says, hangs_up });
        let error = builder.connect().await.unwrap_err();
        assert_error(&error, kind, words);
        assert_error(&error, kind, "peer.invalid:80");
        assert!(began.elapsed() < if kind == Protocol { SECOND } else { 6 * SECOND }, "{error}");
    }
}

#[tokio::test]
async fn a_port_on_which_nobody_listens_is_reported_as_refused() {
    // Bound but not listening, so that no other process can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let error = Client::builder([&address]).connect().await.unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, &format!("{address}: cannot connect: Connection refused"));
}

/// Each with the words that name it.
fn broken_replies() -> [(Fault, &'static str); 7] {
    [
        (Fault::replace_reply(&b"\x7f\xff\xff\xff"[..]), "claims 2147483647 bytes"),
        (Fault::replace_reply(&b"\x80\0\0\0"[..]), "claims 2147483648 bytes"),
        (Fault::replace_reply(&b"\0\0\0\x05\0\0\x30\x39\0"[..]), "correlation id 12345"),
        (Fault::replace_reply(&b"\0\0\0\x01\0"[..]), "malformed"),
        (Fault::replace_reply_body(&b""[..]), "malformed"),
        // A huge count at the start, where Produce has its topics, and after a throttle time, as in Metadata.
        (Fault::replace_reply_body(&b"\xff\xff\xff\xff\x07\xff\xff\xff\x07"[..]), "malformed"),
        (Fault::replace_reply_body(&b"\x7f\xff\xff\xff\xff\xff\xff\xff\x07"[..]), "malformed"),
    ]
}

/// A well-formed Produce reply about no partition.
fn empty_produce_reply() -> (Fault, &'static str) {
    (Fault::replace_reply_body(&b"\x01\0\0\0\0\0"[..]), "-0")
}

#[tokio::test(start_paused = true)]
async fn one_broken_reply_to_a_write_is_survived_and_lasting_ones_fail_it_quickly_as_unknown() {
    for (fault, words) in broken_replies().into_iter().chain([empty_produce_reply()]) {
        let (sim, began) = (Sim::start(1).await, Instant::now());
        let mut sender = sim.sender(1, unbatched()).await;
        sender.script([fault.clone()]);
        sender.write(0).await;
        let lasting = sim.faults.on(Api::Produce).inject(fault);
        sender.send(0, 1).await;
        let cause = sender.cause(1).await;
        assert_error(&cause, ErrorKind::Protocol, "the reply to Produce is malformed");
        assert_error(&cause, ErrorKind::Protocol, words);
        assert!(began.elapsed() < SECOND);
        lasting.remove();
        tokio::time::sleep(SECOND).await;
        sender.write(0).await;
        assert_eq!(sender.fates().await, [Written, Unknown, Written]);
    }
}

#[tokio::test(start_paused = true)]
async fn broken_metadata_fails_a_lookup_and_a_first_send_quickly() {
    for (fault, words) in broken_replies() {
        for api_version in [13, 8] {
            let sim = Sim::start(1).await;
            sim.faults.cap_version(Api::Metadata, api_version);
            let (client, began) = (sim.client().await, Instant::now());
            let producer = client.producer(unbatched()).await.unwrap();
            let lasting = sim.faults.on(Api::Metadata).inject(fault.clone());
            assert_error(&client.partitions("t").await.unwrap_err(), ErrorKind::Protocol, words);
            assert_error(&producer.topic("t").await.unwrap_err(), ErrorKind::Protocol, words);
            assert!(began.elapsed() < SECOND);
            lasting.remove();
            tokio::time::sleep(SECOND).await;
            producer.topic("t").await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_cut_at_any_byte_is_asked_for_again() {
    let sim = Sim::start(1).await;
    let mut sender = sim.sender(1, unbatched()).await;
    for bytes in 0..70 {
        sender.script([Fault::cut_reply_after(bytes)]);
        sender.write(0).await;
    }
    sender.assert_all_written().await;
    assert_eq!(sender.wire(0).len(), 140);

    sim.faults.on(Api::Metadata).inject(Fault::cut_reply_after(10));
    assert_error(
        &sim.builder().connect().await.unwrap_err(),
        ErrorKind::TimedOut,
        "in the middle of a reply",
    );
}

#[tokio::test(start_paused = true)]
async fn a_connector_that_panics_fails_the_caller() {
    struct Broken;
    impl Connector for Broken {
        type Stream = DuplexStream;

        async fn connect(&self, _: &Address) -> io::Result<DuplexStream> {
            panic!("a bug in the user's connector")
        }
    }
    let error = Client::builder(["peer.invalid:1"]).connector(Broken).connect().await.unwrap_err();
    assert_error(&error, ErrorKind::Closed, "a connector or an observer panicked");
}
