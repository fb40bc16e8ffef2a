//! Logins and sessions, on paused time.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_txn::ErrorKind::{Authentication, Config, TimedOut};
use kafka_txn::PasswordMechanism::Plain;
use kafka_txn::{
    Client, CommitError, ConsumerConfig, DeliveryError, ErrorCode, GroupConfig, GroupProtocol, OAuthToken,
    Password, ProducerConfig, Properties, Record, Sasl, Start, TopicPartition, Topics,
};
use protocol_tests::bed::soon;
use tokio::time::{Instant, sleep};
use tracing::span::{Attributes, Id};

use crate::gate::Gate;
use crate::support::{Counter, Scratch, fails, read, round_trip, topic};

const SESSION: Duration = Duration::from_secs(10);

fn bearer(token: &str) -> String {
    format!("n,,\x01auth=Bearer {token}\x01\x01")
}

async fn logged_in() -> (Gate, Client, String) {
    let gate = Gate::new();
    gate.accept("\0alice\0hunter2");
    gate.state().lifetime = SESSION;
    let client = gate.builder().sasl(Sasl::password(Plain, "alice", "hunter2")).connect().await.unwrap();
    let topic = topic(&client).await;
    (gate, client, topic)
}

/// Writes and reads ten records a second for six sessions, and calls `halfway` once.
async fn keep_busy(client: &Client, topic: &str, halfway: impl Fn()) {
    let (producer, values) =
        (client.producer(ProducerConfig::new()).await.unwrap(), (0..600).map(|n| n.to_string()));
    let writing = async {
        for value in values.clone() {
            producer.send(topic, Record::new(&value)).await.unwrap().await.unwrap();
            sleep(Duration::from_millis(100)).await;
            (value == "300").then(&halfway);
        }
    };
    assert_eq!(tokio::join!(writing, read(client, topic, 600)).1.unwrap(), values.collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn sessions_are_renewed_in_place_and_in_time() {
    let (gate, client, topic) = logged_in().await;
    let halfway = Mutex::new(0);
    keep_busy(&client, &topic, || *halfway.lock().unwrap() = gate.state().connections).await;
    let state = gate.state();
    assert_eq!((state.connections, state.trespasses, state.refusals), (*halfway.lock().unwrap(), 0, 0));
    // Two connections are busy, and each renews every eight seconds.
    assert_eq!(state.logins - state.connections, 2 * 7);
}

#[tokio::test(start_paused = true)]
async fn an_idle_session_is_renewed_only_when_it_is_needed() {
    let (gate, client, topic) = logged_in().await;
    let before = gate.state().logins;
    sleep(SESSION * 10).await;
    assert_eq!(gate.state().logins, before);
    client.partitions(&topic).await.unwrap();
    let state = gate.state();
    assert_eq!((state.logins, state.trespasses), (before + 1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_password_and_the_user_can_change_under_load() {
    for next in [("alice", "new"), ("bob", "new")] {
        let (gate, _, topic) = logged_in().await;
        let current = Arc::new(Mutex::new(("alice", "hunter2")));
        let provided = current.clone();
        let sasl = Sasl::rotating_password(Plain, move || {
            let (username, password) = *provided.lock().unwrap();
            async move { Ok(Password::new(username, password)) }
        });
        let rotate = || {
            *current.lock().unwrap() = next;
            gate.accept(&format!("\0{}\0{}", next.0, next.1));
        };
        keep_busy(&gate.builder().sasl(sasl).connect().await.unwrap(), &topic, rotate).await;
        assert_eq!(gate.state().trespasses, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_is_tried_once() {
    let (gate, ..) = logged_in().await;
    let began = Instant::now();
    let connected = gate.builder().sasl(Sasl::password(Plain, "alice", "wrong")).connect().await;
    let error = fails(connected, Authentication, &["PLAIN", "`sasl.password`"]);
    assert_eq!((error.code(), error.is_retriable()), (Some(ErrorCode::SASL_AUTHENTICATION_FAILED), false));
    assert_eq!(began.elapsed(), Duration::ZERO);
    sleep(SESSION).await;
    assert_eq!(gate.state().refusals, 1);
}

#[tokio::test(start_paused = true)]
async fn every_new_handle_reports_a_refused_login_at_once() {
    let (gate, client, topic) = logged_in().await;
    gate.accept("nobody");
    sleep(SESSION).await;
    let began = Instant::now();
    fails(client.partitions(&topic).await, Authentication, &[]);
    fails(client.producer(ProducerConfig::new()).await, Authentication, &[]);
    fails(client.transactional_producer("id", ProducerConfig::new()).await, Authentication, &[]);
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    consumer.assign(TopicPartition::new(&topic, 0), Start::Beginning).unwrap();
    fails(soon(consumer.recv()).await, Authentication, &[]);
    let mut members = Vec::new();
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        for topics in [Topics::from(&topic), Topics::matching("topic.*").unwrap()] {
            let mut member =
                client.group_consumer("g", topics, GroupConfig::new().protocol(protocol)).unwrap();
            fails(soon(member.recv()).await, Authentication, &[]);
            members.push(member);
        }
    }
    assert!(began.elapsed() < Duration::from_millis(100), "{:?}", began.elapsed());

    // Handles that nobody calls do not go on trying.
    sleep(SESSION).await;
    let before = gate.state().refusals;
    sleep(SESSION * 10).await;
    assert_eq!(gate.state().refusals, before);
}

#[tokio::test(start_paused = true)]
async fn every_working_handle_reports_a_revoked_login_and_writes_nothing() {
    let (gate, client, topic) = logged_in().await;
    let producer = client.producer(ProducerConfig::new()).await.unwrap();
    producer.send(&topic, Record::new("before")).await.unwrap().await.unwrap();
    let mut transactional = client.transactional_producer("id", ProducerConfig::new()).await.unwrap();
    let transaction = transactional.begin().await.unwrap();
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    consumer.assign_topic(&topic, Start::Beginning).await.unwrap();
    consumer.recv().await.unwrap();
    let mut member = client.group_consumer("g", &topic, GroupConfig::new()).unwrap();
    while !matches!(member.recv().await.unwrap(), kafka_txn::GroupEvent::Records(_)) {}
    transaction.send(&topic, Record::new("open")).await.unwrap().await.unwrap();

    gate.accept("nobody");
    sleep(SESSION).await;
    let began = Instant::now();
    let delivery = producer.send(&topic, Record::new("refused")).await.unwrap().await;
    assert!(
        matches!(&delivery, Err(DeliveryError::NotWritten(it)) if it.kind() == Authentication),
        "{delivery:?}"
    );
    let commit = transaction.commit().await;
    assert!(matches!(&commit, Err(CommitError::Fatal(it)) if it.kind() == Authentication), "{commit:?}");
    fails(soon(consumer.recv()).await, Authentication, &[]);
    let refusal = loop {
        if let Err(error) = soon(member.recv()).await {
            break error;
        }
    };
    assert_eq!(refusal.kind(), Authentication, "{refusal}");
    assert!(began.elapsed() < Duration::from_millis(100), "{:?}", began.elapsed());

    // A caller that insists does not turn into a flood of logins, and gets through once the login is back.
    let before = gate.state().refusals;
    for _ in 0..1000 {
        fails(client.partitions(&topic).await, Authentication, &[]);
        sleep(Duration::from_millis(100)).await;
    }
    let refusals = gate.state().refusals - before;
    assert!(refusals <= 30, "{refusals} logins in 100 s");
    gate.accept("\0alice\0hunter2");
    sleep(SESSION * 2).await;
    let receipt = producer.send(&topic, Record::new("after")).await.unwrap().await.unwrap();
    // Before it are two records, and the marker of the transaction that timed out.
    assert_eq!(receipt.offset(), Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_token_is_shared_for_half_its_life_or_until_it_is_refused() {
    let (gate, calls) = (Gate::new(), Counter::default());
    let counter = calls.clone();
    let sasl = Sasl::oauth_bearer(move || {
        let token = OAuthToken::new(format!("t{}\n", counter.add())).expires_in(Duration::from_secs(100));
        async { Ok(token) }
    });
    gate.accept(&bearer("t0"));
    let client = gate.builder().sasl(sasl).connect().await.unwrap();
    round_trip(&client).await;
    assert_eq!(calls.get(), 1);

    gate.accept(&bearer("t1"));
    sleep(Duration::from_secs(50)).await;
    round_trip(&client).await;
    assert_eq!(calls.get(), 2);

    gate.accept(&bearer("t2"));
    fails(client.producer(ProducerConfig::new()).await, Authentication, &["OAUTHBEARER", "check the token"]);
    round_trip(&client).await;
    assert_eq!(calls.get(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_provider_may_fail_for_a_while_but_not_for_ever() {
    let (gate, calls) = (Gate::new(), Counter::default());
    gate.accept(&bearer("token"));
    let connect =
        async |sasl| gate.builder().connect_timeout(Duration::from_secs(1)).sasl(sasl).connect().await;
    let shaky = Sasl::oauth_bearer(move || {
        let is_up = calls.add() > 5;
        async move { if is_up { Ok(OAuthToken::new("token")) } else { Err("not yet".into()) } }
    });
    round_trip(&connect(shaky).await.unwrap()).await;

    let down = Sasl::oauth_bearer(async || Err("the issuer is down".into()));
    fails(connect(down).await, TimedOut, &["provider of SASL credentials failed: the issuer is down"]);
    let silent = Sasl::oauth_bearer(std::future::pending);
    fails(connect(silent).await, TimedOut, &["the call for SASL credentials got no answer"]);
    let broken = Sasl::oauth_bearer(async || panic!("a bug in the provider"));
    fails(connect(broken).await, Authentication, &["panicked"]);
    for token in [OAuthToken::new("Bearer a"), OAuthToken::new("a").extension("b", "\x01auth=c")] {
        let smuggling = Sasl::oauth_bearer(move || std::future::ready(Ok(token.clone())));
        fails(connect(smuggling).await, Config, &["OAuth", "ASCII"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_file_is_read_at_each_login() {
    let (gate, scratch) = (Gate::new(), Scratch::new());
    let properties = Properties::from_text(&format!(
        "security.protocol=SASL_PLAINTEXT
         sasl.oauthbearer.token.endpoint.url=file://{}
         sasl.jaas.config=OAuthBearerLoginModule required extension_logicalCluster='lkc-1';",
        scratch.write("token", "first\r\n")
    ));
    gate.accept("n,,\x01auth=Bearer first\x01logicalCluster=lkc-1\x01\x01");
    let client = properties.unwrap().apply_to_client(gate.builder()).connect().await.unwrap();
    scratch.write("token", "second");
    gate.accept("n,,\x01auth=Bearer second\x01logicalCluster=lkc-1\x01\x01");
    round_trip(&client).await;
}

/// Collects the fields of every event and span.
struct Log;

static LOG: Mutex<String> = Mutex::new(String::new());

fn note(field: &tracing::field::Field, value: &dyn Debug) {
    let line = format!("{field}={value:?}");
    writeln!(LOG.lock().unwrap(), "{line}").unwrap();
}

impl tracing::Subscriber for Log {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        span.record(&mut note);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &tracing::span::Record<'_>) {
        values.record(&mut note);
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut note);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

#[tokio::test(start_paused = true)]
async fn no_secret_reaches_a_log_an_error_or_debug() {
    tracing::subscriber::set_global_default(Log).unwrap();
    // Another test may have met an event for the first time just then, and found nobody interested.
    tracing::callsite::rebuild_interest_cache();
    let token = OAuthToken::new("hunter2");
    let pem = kafka_txn::Pem::text("hunter2");
    let tls = kafka_txn::Tls::new().identity(pem.clone(), pem).key_password("hunter2");
    let mut shown = format!("{token:?} {tls:?} {:?}", Gate::new().builder().tls(tls.clone()).connect().await);
    for (sasl, message) in [
        (Sasl::password(Plain, "alice", "hunter2"), "\0alice\0hunter2".into()),
        (Sasl::oauth_bearer(move || std::future::ready(Ok(token.clone()))), bearer("hunter2")),
    ] {
        let gate = Gate::new();
        gate.accept(&message);
        let builder = gate.builder().sasl(sasl);
        let client = builder.clone().connect().await.unwrap();
        round_trip(&client).await;
        gate.accept("nobody");
        write!(shown, "{builder:?} {client:?} {:?}", builder.clone().connect().await.unwrap_err()).unwrap();
    }
    shown += &LOG.lock().unwrap();
    assert!(shown.contains("logged in") && shown.contains("connection failed"));
    let as_numbers = format!("{:?}", b"hunter2").replace(['[', ']'], "");
    assert!(!shown.contains("hunter2") && !shown.contains(&as_numbers), "{shown}");
}
