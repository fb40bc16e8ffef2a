//! The PostgreSQL sinks, each test with a server of its own.
#![cfg(unix)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    ErrorCode, GroupConfig, GroupOffsets, Guarantee, NewTopic, Outputs, Pipeline, PipelineConfig,
    PipelineError, PipelineErrorKind as Kind, Position, Postgres, ProcessError, ProducerConfig, Progress,
    Record, Sink, TopicPartition,
};
use protocol_tests::bed::{Bed, eventually, soon, unique};
use protocol_tests::postgres::Server;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio_postgres::Transaction;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    bed: Bed,
    server: Server,
    database: tokio_postgres::Client,
    group: String,
    input: String,
}

async fn insert(transaction: &Transaction<'_>, outputs: &Outputs) -> Result<(), ProcessError> {
    let offsets: Vec<_> = outputs.iter().map(|output| output.id().offset()).collect();
    transaction.execute("INSERT INTO seen SELECT * FROM unnest($1::bigint[])", &[&offsets]).await?;
    Ok(())
}

fn inserting(postgres: Postgres) -> Sink {
    postgres.transactional(|transaction, outputs| Box::pin(insert(transaction, outputs)))
}

fn config() -> PipelineConfig {
    PipelineConfig::new().group(GroupConfig::new().heartbeat_interval(SECOND / 10)).stop_at_current_end(true)
}

async fn forward(pipeline: Pipeline) -> Result<Progress, PipelineError> {
    soon(Box::pin(pipeline.run(async |record, effects| {
        effects.send("rows", record.to_record());
        Ok(())
    })))
    .await
}

#[track_caller]
fn failed(result: Result<Progress, PipelineError>, kind: Kind, saying: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind() == kind
            && error.to_string().contains(saying)
            && !format!("{error:?}").contains("hunter2"),
        "{error:?}"
    );
}

impl Rig {
    /// The input has ten records.
    async fn new() -> Self {
        let (bed, server) = (Bed::start().await, Server::start().await);
        let (database, connection) =
            tokio_postgres::connect(&server.url(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        database.batch_execute("CREATE TABLE seen (number bigint)").await.unwrap();
        let rig = Self { input: bed.topic(1).await, group: unique("o'brien\"; --"), bed, server, database };
        rig.write(10).await;
        rig
    }

    async fn write(&self, count: usize) {
        let producer = self.bed.direct.producer(ProducerConfig::new().linger(10 * SECOND)).await.unwrap();
        for _ in 0..count {
            producer.send(&self.input, Record::new(b"'\0\xff")).await.unwrap();
        }
        producer.close().await.unwrap();
    }

    fn postgres(&self) -> Postgres {
        Postgres::new(&self.server.url()).unwrap()
    }

    async fn pipeline(&self, sink: Sink, config: PipelineConfig) -> Pipeline {
        self.bed.client().await.pipeline_into(sink, &self.group, &self.input, config).unwrap()
    }

    async fn run(&self, sink: Sink) -> Result<Progress, PipelineError> {
        forward(self.pipeline(sink, config()).await).await
    }

    async fn assert_seen(&self, expected: Range<i64>) {
        let rows = self.database.query("SELECT number FROM seen ORDER BY 1", &[]).await.unwrap();
        assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<i64>>(), expected.collect::<Vec<_>>());
    }

    fn partition(&self) -> TopicPartition {
        TopicPartition::new(&self.input, 0)
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn reading_starts_from_the_database_and_the_group_only_mirrors_it() {
    let rig = Rig::new().await;
    let table = || inserting(rig.postgres().offset_table("Offsets\"; DROP TABLE seen; --").unwrap());
    for (group_offset, end) in [(10, 10), (2, 15), (20, 20)] {
        let wrong =
            GroupOffsets::without_member(&rig.group).with(rig.partition(), Position::new(group_offset));
        rig.bed.direct.commit_offsets(wrong).await.unwrap();
        rig.run(table()).await.unwrap();
        rig.assert_seen(0..end).await;
        assert_eq!(
            rig.bed.direct.group_lag(&rig.group, &[rig.partition()]).await.unwrap()[&rig.partition()],
            0
        );
        rig.write(5).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_database_refuses_a_zombies_write() {
    let (rig, stalled, woken) = (Rig::new().await, &Notify::new(), &Notify::new());
    let zombie = rig.pipeline(inserting(rig.postgres()), config().name("a").checkpoint_records(5)).await;
    let handle = zombie.handle();
    let zombie = zombie.run(async |record, effects| {
        effects.send("rows", record.to_record());
        if record.offset() == 4 {
            stalled.notify_one();
            woken.notified().await;
        }
        Ok(())
    });
    let successor = async {
        stalled.notified().await;
        // Its heartbeats go unanswered, so only the database can tell it.
        let deaf = rig.bed.faults.on(Api::Heartbeat).inject(Fault::hold_request());
        let pipeline = rig.bed.direct.pipeline_into(
            inserting(rig.postgres()),
            &rig.group,
            &rig.input,
            config().name("a"),
        );
        forward(pipeline.unwrap()).await.unwrap();
        woken.notify_one();
        let setback = eventually(async || handle.progress().last_setback).await;
        assert!(setback.contains("another instance has moved the offset"), "{setback}");
        deaf.remove();
    };
    let _ = soon(async { tokio::join!(Box::pin(zombie), successor) }).await;
    rig.assert_seen(0..10).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_zombie_that_holds_the_locks_does_not_block_its_successor_for_long() {
    let (rig, holding) = (Rig::new().await, Arc::new(Notify::new()));
    let signal = holding.clone();
    let hanging = rig.postgres().timeout(5 * SECOND).unwrap().transactional(move |transaction, outputs| {
        let signal = signal.clone();
        Box::pin(async move {
            insert(transaction, outputs).await?;
            signal.notify_one();
            std::future::pending().await
        })
    });
    let mut zombie = Box::pin(forward(rig.pipeline(hanging, config().name("a")).await));
    tokio::select! {
        ended = &mut zombie => panic!("{ended:?}"),
        () = holding.notified() => {}
    }
    // The zombie is no longer polled, so its connection stays open and idle.
    let progress =
        forward(rig.pipeline(inserting(rig.postgres().timeout(SECOND).unwrap()), config().name("a")).await)
            .await;
    assert!(progress.unwrap().last_setback.unwrap().contains("lock timeout"));
    rig.assert_seen(0..10).await;
}

/// Cuts off the client whose COMMIT is the first to follow rows. That COMMIT reaches the server after `delay`, or never.
async fn cutting_proxy(server: u16, delay: Option<Duration>) -> (String, Arc<AtomicUsize>) {
    let (listener, cuts) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counted) =
        (format!("postgres://test@{}/postgres", listener.local_addr().unwrap()), cuts.clone());
    let relay = move |mut client: TcpStream, cuts: Arc<AtomicUsize>| async move {
        let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
        let (mut up, mut down, mut has_rows) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
        loop {
            tokio::select! {
                Ok(length @ 1..) = server.read(&mut down) => client.write_all(&down[..length]).await?,
                read = client.read(&mut up) => {
                    let length @ 1.. = read? else { return std::io::Result::Ok(()) };
                    let text = String::from_utf8_lossy(&up[..length]);
                    has_rows |= text.contains("INSERT INTO seen");
                    if has_rows && text.contains("COMMIT") && cuts.fetch_add(1, Ordering::Relaxed) == 0 {
                        drop(client);
                        let Some(delay) = delay else { return Ok(()) };
                        tokio::time::sleep(delay).await;
                        server.write_all(&up[..length]).await?;
                        return server.read(&mut down).await.map(drop);
                    }
                    server.write_all(&up[..length]).await?;
                }
            }
        }
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, counted.clone()));
        }
    });
    (url, cuts)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_that_is_lost_during_commit_is_resolved_by_the_offsets() {
    for (delay, repeated) in [(None, true), (Some(Duration::ZERO), false), (Some(SECOND), false)] {
        let rig = Rig::new().await;
        let (url, cuts) = cutting_proxy(rig.server.port(), delay).await;
        let progress = rig.run(inserting(Postgres::new(&url).unwrap())).await.unwrap();
        assert!(
            cuts.load(Ordering::Relaxed) > 0 && progress.aborts == 1 && (progress.processed > 10) == repeated,
            "{progress:?}"
        );
        rig.assert_seen(0..10).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn errors_that_will_not_pass_stop_the_pipeline_and_change_nothing() {
    let rig = Rig::new().await;
    let swallowing = rig.postgres().transactional(|transaction, outputs| {
        Box::pin(async move {
            insert(transaction, outputs).await?;
            transaction.batch_execute("SELECT 1/0").await.unwrap_err();
            Ok(())
        })
    });
    failed(rig.run(swallowing).await, Kind::Stopped, "current transaction is aborted");
    let stranger = Postgres::new(&rig.server.url().replace("test@", "stranger:hunter2@")).unwrap();
    assert!(!format!("{stranger:?}").contains("hunter2"));
    failed(rig.run(inserting(stranger)).await, Kind::Stopped, "role \"stranger\" does not exist");
    assert!(!format!("{:?}", Postgres::new("password=a hunter2").unwrap_err()).contains("hunter2"));
    rig.assert_seen(0..0).await;

    rig.run(inserting(rig.postgres())).await.unwrap();
    rig.write(5).await;
    rig.database.batch_execute("UPDATE kafka_txn_offsets SET format = 2").await.unwrap();
    failed(rig.run(inserting(rig.postgres())).await, Kind::Stopped, "format version 2");
    rig.database.batch_execute("UPDATE kafka_txn_offsets SET format = 1").await.unwrap();
    rig.bed.direct.delete_topic(&rig.input).await.unwrap();
    eventually(async || rig.bed.direct.create_topic(NewTopic::new(&rig.input).partitions(1)).await.ok())
        .await;
    rig.write(20).await;
    failed(rig.run(inserting(rig.postgres())).await, Kind::State, "deleted and created again");
    rig.assert_seen(0..10).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_offset_table_of_format_1_is_still_read() {
    let rig = Rig::new().await;
    rig.database.batch_execute(include_str!("../fixtures/stored/offsets-1.sql")).await.unwrap();
    let adopt = "UPDATE kafka_txn_offsets SET group_id = $1, topic = $2 WHERE group_id = 'sample'";
    rig.database.execute(adopt, &[&rig.group, &rig.input]).await.unwrap();
    rig.run(inserting(rig.postgres())).await.unwrap();
    rig.assert_seen(4..10).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_idempotent_sink_drops_repeats() {
    let rig = Rig::new().await;
    rig.database.batch_execute(include_str!("../fixtures/stored/outputs-1.sql")).await.unwrap();
    for table in ["sample_outputs", "Out\"puts"] {
        let refusal =
            rig.bed.faults.on(Api::OffsetCommit).once().inject(Fault::error(ErrorCode::UNKNOWN_MEMBER_ID));
        let (sink, config) =
            (rig.postgres().idempotent(table).unwrap(), config().guarantee(Guarantee::EffectivelyOnce));
        let pipeline = rig.bed.client().await.pipeline_into(
            sink,
            &unique("group"),
            &rig.input,
            config.checkpoint_records(10),
        );
        let progress = forward(pipeline.unwrap()).await.unwrap();
        assert!(refusal.hits() == 1 && progress.processed > 10, "{progress:?}");
        let count = format!(
            "SELECT count(*) FROM \"{}\" WHERE destination = 'rows' AND value = $1",
            table.replace('"', "\"\"")
        );
        assert_eq!(rig.database.query_one(&count, &[&&b"'\0\xff"[..]]).await.unwrap().get::<_, i64>(0), 10);
    }
}
