use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use kafka_txn::ErrorKind::{Authentication, TimedOut};
use kafka_txn::PasswordMechanism::{Plain, ScramSha256, ScramSha512};
use kafka_txn::{
    Address, Client, Connector, ConsumerConfig, OAuthToken, Password, ProducerConfig, Record, Sasl, Start,
    TcpConnector,
};
use protocol_tests::bed::{soon, unique};
use protocol_tests::kafka::Listener::{SaslPlaintext, SaslTls, ShortSessions};

use crate::acls::{Acl, Operation, Resource};
use crate::node::{HOUR, Node, as_user, connect, jwt};
use crate::support::{Counter, Scratch, fails, round_trip, topic};

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn every_mechanism_logs_in() {
    let node = Node::attach().await;
    let with = |mechanism| Sasl::password(mechanism, "admin", &node.password);
    for sasl in [with(Plain), with(ScramSha256), with(ScramSha512), as_user("admin")] {
        round_trip(&node.builder(SaslTls).sasl(sasl).connect().await.unwrap()).await;
    }
    round_trip(&node.builder(SaslPlaintext).sasl(with(ScramSha256)).connect().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn properties_log_in_under_both_clients_names() {
    let (node, scratch) = (Node::attach().await, Scratch::new());
    let (password, token) = (&node.password, scratch.write("token", jwt("admin", SystemTime::now() + HOUR)));
    for login in [
        format!("sasl.mechanisms=PLAIN\nsasl.username=admin\nsasl.password={password}"),
        format!(
            "sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule \
             required \\\n username=\"admin\" \\\n password=\"{password}\";"
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=file:{token}\n\
             sasl.oauthbearer.extensions=logicalCluster=lkc-1"
        ),
    ] {
        let file = format!("security.protocol=SASL_SSL\nssl.ca.location={}\n{login}", node.file("ca.pem"));
        topic(&connect(&node.address(SaslTls), &file).await.unwrap()).await;
    }
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_scram_user_may_have_separators_in_its_name() {
    let (node, user, password) = (Node::attach().await, unique("a=b,c=2C"), "p\u{e4}ss, w=rd");
    node.set_password(&user, password).await;
    let topic = topic(&node.admin).await;
    node.allow(&user, &[Acl(Operation::Describe, Resource::Topic, &topic)]).await;
    let client = node.builder(SaslTls).sasl(Sasl::password(ScramSha256, &user, password)).connect().await;
    client.unwrap().partitions(&topic).await.unwrap();
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_refused_login_names_its_cause_after_one_attempt() {
    let node = Node::attach().await;
    let expired = Sasl::oauth_bearer(async || Ok(OAuthToken::new(jwt("admin", SystemTime::now() - HOUR))));
    for (listener, sasl, cause) in [
        (SaslTls, Sasl::password(Plain, "admin", "hunter2"), "`sasl.password`"),
        (SaslTls, Sasl::password(ScramSha512, "admin", "hunter2"), "`sasl.password`"),
        (SaslPlaintext, Sasl::password(ScramSha256, "nobody", "hunter2"), "`sasl.username`"),
        (SaslPlaintext, Sasl::password(ScramSha512, "admin", "hunter2"), "`sasl.mechanism` must be one of"),
        (SaslTls, expired, "invalid_token"),
    ] {
        let dials = Counting::default();
        let connected = node.builder(listener).connector(dials.clone()).sasl(sasl).connect().await;
        let error = fails(connected, Authentication, &[cause]);
        assert!(dials.0.get() == 1 && !error.to_string().contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn a_login_too_many_or_too_few_names_the_protocol() {
    let node = Node::attach().await;
    let unwanted = Client::builder([node.cluster.bootstrap()]).sasl(as_user("admin")).connect().await;
    fails(unwanted, Authentication, &["takes no SASL login", "`security.protocol`"]);
    let missing = Client::builder([node.address(SaslPlaintext)]).connect().await;
    fails(missing, TimedOut, &["may expect a SASL login", "`security.protocol`"]);
}

#[derive(Clone, Default)]
struct Counting(Counter);

impl Connector for Counting {
    type Stream = tokio::net::TcpStream;

    async fn connect(&self, address: &Address) -> io::Result<Self::Stream> {
        self.0.add();
        TcpConnector::default().connect(address).await
    }
}

/// Commits transactions beside a reader until there is `enough`, and checks that each record came once.
async fn load(client: &Client, topic: &str, enough: impl Fn() -> bool) {
    let mut producer = client.transactional_producer(topic, ProducerConfig::new()).await.unwrap();
    let mut consumer = client.consumer(ConsumerConfig::new()).unwrap();
    consumer.assign_topic(topic, Start::End).await.unwrap();
    consumer.position(&consumer.assignment()[0]).await.unwrap();
    let mut count = 0;
    while !enough() {
        let (transaction, mut next) = (producer.begin().await.unwrap(), count);
        for _ in 0..100 {
            transaction.send(topic, Record::new(&count.to_string())).await.unwrap();
            count += 1;
        }
        transaction.commit().await.unwrap();
        while next < count {
            let Some(batch) = consumer.recv().await.unwrap() else { continue };
            for record in &batch {
                assert_eq!(record.value(), Some(next.to_string().as_bytes()));
                next += 1;
            }
        }
    }
    assert!(count > 0);
}

/// Logins beyond the number of connections are sessions that were renewed in place.
#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn sessions_are_renewed_under_load() {
    let node = Node::attach().await;
    let run = async |mechanism| {
        let (dials, logins, password) = (Counting::default(), Counter::default(), node.password.clone());
        let counter = logins.clone();
        let sasl = match mechanism {
            Some(mechanism) => Sasl::rotating_password(mechanism, move || {
                counter.add();
                std::future::ready(Ok(Password::new("admin", &password)))
            }),
            None => Sasl::oauth_bearer(move || {
                counter.add();
                async { Ok(OAuthToken::new(jwt("admin", SystemTime::now() + HOUR))) }
            }),
        };
        let client = node.builder(ShortSessions).connector(dials.clone()).sasl(sasl).connect().await.unwrap();
        load(&client, &topic(&client).await, || logins.get() >= dials.0.get() + 6).await;
    };
    soon(futures::future::join_all([Some(Plain), Some(ScramSha512), None].map(run))).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn the_user_can_change_under_load() {
    let (node, users) = (Node::attach().await, ["old", "new"].map(unique));
    let topic = topic(&node.admin).await;
    for user in &users {
        node.set_password(user, user).await;
        let acls = [
            Acl(Operation::All, Resource::Topic, &topic),
            Acl(Operation::Write, Resource::TransactionalId, &topic),
        ];
        node.allow(user, &acls).await;
    }
    let (current, logins) = (Arc::new(Mutex::new(users[0].clone())), Counter::default());
    let (provided, counter) = (current.clone(), logins.clone());
    let sasl = Sasl::rotating_password(ScramSha256, move || {
        counter.add();
        let user = provided.lock().unwrap().clone();
        async { Ok(Password::new(user.clone(), user)) }
    });
    let client = node.builder(ShortSessions).sasl(sasl).connect().await.unwrap();
    let changed_at = Mutex::new(None);
    let enough = || {
        // The first call comes when the producer and the reader have connections of the old user.
        current.lock().unwrap().clone_from(&users[1]);
        logins.get() >= *changed_at.lock().unwrap().get_or_insert(logins.get()) + 10
    };
    soon(load(&client, &topic, enough)).await;
}

#[tokio::test]
#[ignore = "needs `kafka run --secured`"]
async fn an_administrative_call_alone_fetches_and_refreshes_tokens() {
    const LIFE: Duration = Duration::from_secs(6);
    let (node, calls) = (Node::attach().await, Counter::default());
    let counter = calls.clone();
    let sasl = Sasl::oauth_bearer(move || {
        counter.add();
        async { Ok(OAuthToken::new(jwt("admin", SystemTime::now() + LIFE)).expires_in(LIFE)) }
    });
    let client = node.builder(ShortSessions).sasl(sasl).connect().await.unwrap();
    let first = topic(&client).await;
    let before = calls.get();
    // The condition is that the token has run out.
    tokio::time::sleep(LIFE).await;
    client.delete_topic(&first).await.unwrap();
    assert!(calls.get() > before);
}
