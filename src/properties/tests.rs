use std::time::Duration;

use super::*;
use crate::config::{ClientSettings, Compression, OutOfRange, Proof, Source};
use crate::{Client, ErrorKind, Isolation};

fn refusal(pair: &str) -> String {
    let checked = Properties::parse(pair.split('\n')).and_then(|properties| {
        properties.validate_client()?;
        properties.validate_producer()?;
        properties.apply_to_group(GroupConfig::new()).validate()
    });
    let error = checked.expect_err(pair);
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[test]
fn each_property_reaches_its_setting() {
    let pairs = "client.id=me bootstrap.timeout.ms=1 socket.connection.setup.timeout.ms=2 socket.timeout.ms=3 \
        default.api.timeout.ms=4 retry.backoff.ms=5 retry.backoff.max.ms=6 metadata.max.age.ms=7 \
        topic.metadata.propagation.max.ms=8 compression.codec=LZ4 partitioner=consistent_random \
        allow.auto.create.topics=false linger.ms=0.5 batch.size=9 message.max.bytes=10 \
        queue.buffering.max.kbytes=11 max.in.flight=2 topic.message.timeout.ms=12 transaction.timeout.ms=13 \
        max.block.ms=14 isolation.level=read_uncommitted auto.offset.reset=latest fetch.wait.max.ms=15 \
        fetch.min.bytes=16 fetch.max.bytes=17 max.partition.fetch.bytes=18 queued.max.messages.kbytes=19 \
        receive.message.max.bytes=20 acks=-1 enable.idempotence=true security.protocol=PLAINTEXT retries=3";
    let (properties, ms) = (Properties::parse(pairs.split(' ')).unwrap(), Duration::from_millis);
    let client = Client::builder(["a"])
        .client_id("me")
        .bootstrap_timeout(ms(1))
        .connect_timeout(ms(2))
        .request_timeout(ms(3))
        .operation_timeout(ms(4))
        .retry_backoff(ms(5))
        .max_retry_backoff(ms(6))
        .metadata_max_age(ms(7))
        .unknown_topic_timeout(ms(8));
    let producer = ProducerConfig::new()
        .compression(Compression::Lz4)
        .partitioner(crate::Partitioner::crc32())
        .create_missing_topics(false)
        .linger(Duration::from_micros(500))
        .batch_bytes(9)
        .max_record_bytes(10)
        .buffer_bytes(11 << 10)
        .max_in_flight(2)
        .delivery_timeout(ms(12))
        .transaction_timeout(ms(13))
        .max_block(ms(14));
    let consumer = ConsumerConfig::new()
        .isolation(Isolation::ReadUncommitted)
        .out_of_range(OutOfRange::End)
        .fetch_max_wait(ms(15))
        .fetch_min_bytes(16)
        .fetch_max_bytes(17)
        .partition_max_bytes(18)
        .buffer_bytes(19 << 10)
        .max_batch_bytes(20);
    let applied = (
        properties.apply_to_client(Client::builder(["a"])),
        properties.apply_to_producer(ProducerConfig::new()),
        properties.apply_to_consumer(ConsumerConfig::new()),
    );
    assert_eq!(format!("{applied:#?}"), format!("{:#?}", (client, producer, consumer)));
}

#[test]
fn the_last_value_wins_under_any_name() {
    let properties = Properties::parse(["bootstrap.servers=a", " metadata.broker.list = b=c "]).unwrap();
    assert_eq!((properties.get("bootstrap.servers"), properties.get("group.id")), (Some("b=c"), None));
}

#[test]
fn one_property_alone_contradicts_no_default() {
    for pair in ["transaction.timeout.ms=5000", "message.timeout.ms=3000", "message.max.bytes=50000000"] {
        let config = Properties::parse([pair]).unwrap().apply_to_producer(ProducerConfig::new());
        for transactional in [false, true] {
            config.resolve(&ClientSettings::default(), transactional).expect(pair);
        }
    }
}

#[test]
fn a_bad_or_weakening_value_is_refused_by_name() {
    let pairs = "acks=1 acks=0 enable.idempotence=false retries=0 enable.auto.commit=true max.in.flight=6 \
        security.protocol=SASL_SSL security.protocol=tls ssl.ca.location=/ca linger.ms=-1 linger.ms=NaN linger.ms=1e99 linger.ms= \
        batch.size=1k isolation.level=dirty session.timeout.ms=soon transactional.id= partitioner=fnv2";
    for pair in pairs.split(' ') {
        let name = pair.split_once('=').unwrap().0;
        assert!(refusal(pair).contains(&format!("`{name}`")), "{pair}");
    }
}

#[test]
fn an_unknown_name_gets_a_suggestion_if_one_is_near() {
    assert_eq!(refusal("lingre.ms=1"), "unknown property `lingre.ms`: did you mean `linger.ms`?");
    assert_eq!(refusal("GROUP_ID=g"), "unknown property `GROUP_ID`: did you mean `group.id`?");
    assert_eq!(
        refusal("colour=red"),
        "unknown property `colour`: this client has no such setting, so remove it"
    );
    for (name, meant) in [
        ("spring.kafka.properties.sasl.mechanism", "sasl.mechanism"),
        ("spring.kafka.bootstrap-servers", "bootstrap.servers"),
        ("producer.acks", "acks"),
    ] {
        assert_eq!(
            refusal(&format!("{name}=a")),
            format!("unknown property `{name}`: did you mean `{meant}`?")
        );
    }
}

#[test]
fn a_secret_is_never_echoed() {
    for pair in [
        "sasl.password=hunter2",
        "sasl.password hunter2",
        "sasl.password:hunter2==",
        "sals.pasword=hunter2",
        "sasl.jaas.config=Plain required password=\"hunter2\";",
        "acks=all,sasl.password=hunter2",
        "security.protocol=SASL_SSL\nsasl.jaas.config=hunter2 required;",
        "security.protocol=SASL_SSL\nsasl.jaas.config=PlainLoginModule required password=\"hunter2;",
        "security.protocol=SASL_SSL\nsasl.jaas.config=PlainLoginModule required password=a hunter2;",
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=hunter2\0",
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         sasl.oauthbearer.token.endpoint.url=https://a:hunter2@idp.invalid",
    ] {
        assert!(!refusal(pair).contains("hunter2"), "{pair}");
    }
}

#[test]
fn debug_shows_no_secret() {
    let names = "sasl.password sasl.jaas.config ssl.key.pem ssl.keystore.key ssl.key.password ssl.keystore.password \
        ssl.truststore.password basic.auth.user.info ssl.certificate.pem sasl.oauthbearer.extensions";
    for name in names.split(' ') {
        let shown = format!("{:?}", Properties::parse([format!("{name}=hunter2")]).unwrap());
        assert_eq!(shown, format!("{{{name:?}: (hidden)}}"));
    }
}

#[test]
fn a_weaker_guarantee_is_refused_only_where_it_applies() {
    let verdicts = |pair| {
        let properties = Properties::parse([pair]).unwrap();
        properties.validate_client().unwrap();
        crate::PipelineConfig::new()
            .group(properties.apply_to_member(GroupConfig::new()))
            .validate("g")
            .unwrap();
        let producer = properties.apply_to_producer(ProducerConfig::new()).validate();
        assert_eq!(producer.is_ok(), properties.validate_producer().is_ok());
        (producer.is_ok(), properties.apply_to_group(GroupConfig::new()).validate().is_ok())
    };
    let of_producers = "acks=1 acks=0 enable.idempotence=false retries=0 max.in.flight=1000000 \
        message.timeout.ms=0 partitioner.class=Mine enable.gapless.guarantee=true partitioner.ignore.keys=true";
    for pair in of_producers.split(' ') {
        assert_eq!(verdicts(pair), (false, true), "{pair}");
    }
    assert_eq!(verdicts("enable.auto.commit=TRUE"), (true, false));
    Properties::parse(["acks=1", "acks=all"]).unwrap().validate_producer().unwrap();
    for nonsense in ["acks=some", "enable.auto.commit=perhaps", "max.in.flight=-1"] {
        Properties::parse([nonsense]).unwrap_err();
    }
}

#[test]
fn a_value_that_only_other_clients_support_stops_only_what_it_concerns() {
    for (pair, expected) in [
        ("max.block.ms=0", [false, true, true]),
        ("message.max.bytes=1000000000", [false, true, true]),
        ("compression.codec=inherit", [false, true, true]),
        ("transaction.two.phase.commit.enable=true", [false, true, true]),
        ("fetch.wait.max.ms=0", [true, false, false]),
        ("auto.offset.reset=by_duration:PT1H", [true, false, false]),
        (
            "partition.assignment.strategy=org.apache.kafka.clients.consumer.StickyAssignor",
            [true, true, false],
        ),
        ("max.block.ms=9223372036854775807", [true; 3]),
        ("client.rack=", [true; 3]),
        ("client.id=", [true; 3]),
        ("api.version.fallback.ms=0", [true; 3]),
        ("schema.registry.ssl.truststore.location=registry.jks", [true; 3]),
    ] {
        let properties = Properties::from_text(pair).unwrap();
        properties.validate_client().unwrap();
        let verdicts = [
            properties.apply_to_producer(ProducerConfig::new()).validate_transactional(),
            properties.apply_to_consumer(ConsumerConfig::new()).validate(),
            properties.apply_to_group(GroupConfig::new()).validate(),
        ];
        assert_eq!(verdicts.each_ref().map(Result::is_ok), expected, "{pair}: {verdicts:?}");
        let name = pair.split_once('=').unwrap().0;
        assert!(
            verdicts.into_iter().filter_map(Result::err).all(|it| it.to_string().contains(name)),
            "{pair}"
        );
    }
}

const JAAS: &str = "sasl.jaas.config=org.apache.kafka.common.security";

/// The mechanism, the user name and the password.
fn login(file: &str) -> [String; 3] {
    let properties = Properties::from_text(file).unwrap();
    properties.validate_client().unwrap();
    let sasl = properties.apply_to_client(Client::builder(["a"])).sasl.unwrap().unwrap();
    let Source::Fixed(credentials) = sasl.source else { panic!("{file} has no password") };
    let Proof::Password { username, password, .. } = &credentials.proof else { panic!("{file} has a token") };
    [sasl.mechanism.into(), username.0.clone(), password.0.clone()]
}

#[test]
fn the_vendors_files_give_their_logins() {
    let confluent_java = format!(
        "bootstrap.servers=pkc.invalid:9092
         security.protocol=SASL_SSL
         {JAAS}.plain.PlainLoginModule required username='KEY' password='a+b/c==';
         sasl.mechanism=PLAIN
         ssl.endpoint.identification.algorithm=https
         client.dns.lookup=use_all_dns_ips
         session.timeout.ms=45000
         acks=all
         schema.registry.url=https://psrc.invalid
         basic.auth.credentials.source=USER_INFO
         basic.auth.user.info=KEY:SECRET"
    );
    assert_eq!(login(&confluent_java), ["PLAIN", "KEY", "a+b/c=="]);
    let confluent_c =
        "security.protocol=sasl_ssl\nsasl.mechanisms=plain\nsasl.username=KEY\nsasl.password=a+b/c==";
    assert_eq!(login(confluent_c), ["PLAIN", "KEY", "a+b/c=="]);
    let msk = format!(
        r#"security.protocol=SASL_SSL
           sasl.mechanism=SCRAM-SHA-512
           {JAAS}.scram.ScramLoginModule required \
             username = alice \
             password="a \\"b\\\\;=";"#
    );
    assert_eq!(login(&msk), ["SCRAM-SHA-512", "alice", r#"a "b\;="#]);
}

#[test]
fn what_cannot_work_says_what_to_change() {
    let plain = format!("{JAAS}.plain.PlainLoginModule required username=a password=b");
    let cases: [(&str, &[&str]); 16] = [
        ("sasl.mechanism=GSSAPI", &["Kerberos", "SCRAM"]),
        ("sasl.kerberos.service.name=kafka", &["Kerberos"]),
        ("sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;", &["Kerberos"]),
        ("sasl.mechanism=AWS_MSK_IAM", &["IAM", "sasl.mechanism=OAUTHBEARER", "file:PATH"]),
        ("sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;", &["IAM", "file:PATH"]),
        ("sasl.login.callback.handler.class=Handler", &["remove it", "file:PATH"]),
        ("sasl.oauthbearer.client.id=a", &["`Sasl::oauth_bearer`"]),
        ("sasl.mechanism=OAUTHBEARER", &["needs a token", "`Sasl::oauth_bearer`"]),
        ("sasl.username=a\nsasl.password=b", &["`sasl.mechanism` must be"]),
        ("sasl.mechanism=PLAIN\nsasl.username=a", &["needs `sasl.password`"]),
        (&plain, &["`sasl.jaas.config`", "must end with `;`"]),
        (&format!("{plain} tokenauth=true;"), &["delegation tokens"]),
        (&format!("{JAAS}.plain.PlainLoginModule required username=\u{201c}a\u{201d};"), &["curly"]),
        ("enable.ssl.certificate.verification=false", &["`ssl.ca.location`"]),
        ("interceptor.classes=io.confluent.Monitor", &["`interceptor.classes`", "remove it"]),
        ("ssl.enabled.protocols=TLSv1,TLSv1.1", &["TLSv1.2"]),
    ];
    for (pairs, words) in cases {
        let message = refusal(&format!("security.protocol=SASL_SSL\n{pairs}"));
        assert!(words.iter().all(|word| message.contains(word)), "{pairs}: {message}");
    }
}

#[test]
fn a_contradiction_names_both_properties() {
    let jaas = &format!("{JAAS}.plain.PlainLoginModule required username=a password=b;");
    for [one, other, rest] in [
        ["security.protocol=SSL", "sasl.username=a", "client.id=a"],
        ["security.protocol=PLAINTEXT", jaas, "client.id=a"],
        ["security.protocol=SASL_PLAINTEXT", "ssl.truststore.location=ca.pem", jaas],
        ["sasl.mechanism=SCRAM-SHA-256", jaas, "security.protocol=SASL_SSL"],
        ["sasl.password=c", jaas, "security.protocol=SASL_SSL"],
        ["sasl.mechanism=OAUTHBEARER", "sasl.password=c", "security.protocol=SASL_SSL"],
        ["ssl.ca.location=ca.pem", "ssl.truststore.certificates=a", "security.protocol=SSL"],
        ["ssl.keystore.location=a", "ssl.key.location=b", "security.protocol=SSL"],
        ["retry.backoff.ms=2", "retry.backoff.max.ms=1", "client.id=a"],
    ] {
        let message = refusal(&[one, other, rest].join("\n"));
        for (name, _) in [one, other].map(|pair| pair.split_once('=').unwrap()) {
            assert!(message.contains(&format!("`{name}`")), "{message}");
        }
    }
}

#[test]
fn code_can_supply_the_login_that_properties_leave_out() {
    let properties = Properties::parse(["security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER"]).unwrap();
    let sasl = crate::Sasl::oauth_bearer(async || Ok(crate::OAuthToken::new("token")));
    properties.apply_to_client(Client::builder(["a"])).sasl(sasl.clone()).validate().unwrap();
    properties.apply_to_client(Client::builder(["a"]).sasl(sasl)).validate().unwrap();
}

#[test]
fn every_name_is_unique_and_documented() {
    let page = include_str!("../../docs/configuration.md");
    for row in TABLE {
        for name in row.names {
            assert_eq!(find(name).unwrap().0.names, row.names);
            assert!(page.contains(&format!("`{name}`")), "{name} is not documented");
        }
    }
}

#[test]
fn the_mask_that_rdkafka_shows_is_no_password() {
    assert!(refusal("sasl.password=[sanitized for safety]").contains("config_map"));
}

#[test]
fn fnv1a_places_keys_as_librdkafka_does() {
    let place =
        |name, key: Option<&str>| value::partitioner(name).unwrap().partition("t", key.map(str::as_bytes), 7);
    for name in ["fnv1a", "fnv1a_random"] {
        assert_eq!(["a", "abc", "kafka", ""].map(|key| place(name, Some(key))), [6, 5, 4, 2].map(Some));
    }
    assert_eq!((place("fnv1a", None), place("fnv1a_random", None)), (Some(2), None));
}
