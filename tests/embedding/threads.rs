//! Whatever a program would move to another thread can go there. These fail by not compiling.

use futures::StreamExt;
use kafka_txn::*;

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

fn shareable<T: Send + Sync + 'static>() {}
fn movable<T: Send + 'static>() {}
fn spawnable<A, F: Future<Output = Outcome> + Send + 'static>(_: fn(A) -> F) {}

#[test]
fn handles_values_and_errors() {
    shareable::<(Client, ClientBuilder, Properties, Sasl, Tls)>();
    shareable::<(Producer, Topic, Scope, Delivery, Receipt)>();
    shareable::<(TransactionalProducer, OwnedTransaction, Writer, GroupOffsets, PreparedToken, SinkSnapshot)>(
    );
    shareable::<(Batch, OwnedRecord, GroupEvent, Revocation, Membership, PipelineHandle, Outputs)>();
    shareable::<(ProducerConfig, ConsumerConfig, GroupConfig, PipelineConfig, CheckpointConfig)>();
    shareable::<(Error, DeliveryError, Undelivered, TrySendError, CommitError, BeginError)>();
    shareable::<(PreparedCommitError, PreparedAbortError, CheckpointError, PipelineError, ProcessError)>();
    movable::<(Consumer, GroupConsumer, Pipeline, Audit, Sink, CheckpointSink)>();
}

#[test]
fn the_futures_of_transactions() {
    spawnable(|(client, token): (Client, PreparedToken)| async move {
        client.commit_prepared(&token).await?;
        client.abort_prepared(&token).await?;
        let mut producer = client.transactional_producer("id", ProducerConfig::new()).await?;
        producer.keep_witness("t").await?;
        let transaction = producer.begin().await?;
        transaction.writer().send("t", Record::new("v")).await?;
        transaction.send_offsets(GroupOffsets::without_member("g")).await?;
        transaction.prepare().await?.commit().await?;
        producer.begin().await?.abort().await?;
        let (mut producer, _) = producer.begin_owned().await?.commit().await;
        producer.settle().await?;
        Ok(producer.close().await?)
    });
}

#[test]
fn the_futures_of_consumers() {
    spawnable(|client: Client| async move {
        let mut consumer = client.consumer(ConsumerConfig::new())?;
        let partitions = consumer.assign_topic("t", Start::Beginning).await?;
        consumer.stop_at_current_end().await?;
        consumer.recv().await?;
        consumer.rewind().await?;
        consumer.stream().next().await;
        let mut member = client.group_consumer("g", "t", GroupConfig::new())?;
        member.recv().await?;
        member.confirm_membership().await?;
        member.position(&partitions[0]).await?;
        member.commit(member.offsets()).await?;
        member.rewind().await?;
        Ok(member.close().await?)
    });
}

#[test]
fn the_futures_of_administration() {
    spawnable(|(client, partitions): (Client, Vec<TopicPartition>)| async move {
        client.describe_cluster().await?;
        client.list_topics().await?;
        client.increase_partitions(NewPartitions::new("t", 2)).await?;
        client.delete_records(&partitions[0], 0).await?;
        client.alter_config(&ConfigResource::AllBrokers, ConfigChanges::new()).await?;
        client.list_groups().await?;
        client.describe_group("g").await?;
        client.list_group_offsets("g").await?;
        client.group_lag("g", &partitions).await?;
        client.commit_offsets(GroupOffsets::without_member("g")).await?;
        client.delete_offsets("g", &partitions).await?;
        client.describe_transaction("id").await?;
        client.list_transactions(TransactionFilter::new()).await?;
        client.describe_producers(&partitions).await?;
        client.abort_hanging_transaction(&client.hanging_transactions(&partitions).await?[0]).await?;
        Ok(())
    });
}

#[test]
fn the_futures_of_pipelines() {
    spawnable(|(pipeline, audit): (Pipeline, Audit)| async move {
        pipeline.run(async move |_, _| Ok(())).await?;
        audit.run(async move |_, _| Ok(())).await?;
        Ok(())
    });
}

#[test]
fn a_processor_need_not_be_sync() {
    spawnable(|(pipeline, audit): (Pipeline, Audit)| async move {
        let mut count = std::cell::Cell::new(0);
        let process = async move |_: kafka_txn::ConsumedRecord<'_>, _: &mut kafka_txn::Effects| {
            *count.get_mut() += 1;
            Ok(())
        };
        pipeline.run(process.clone()).await?;
        audit.run(process).await?;
        Ok(())
    });
}

#[test]
fn the_futures_of_the_checkpoint_sink() {
    spawnable(|(client, config): (Client, CheckpointConfig)| async move {
        CheckpointSink::recover(&client, &config, &[]).await?;
        let mut sink = CheckpointSink::after_recovery(&client, &config, 0, None)?;
        sink.send("t", Record::new("v")).await?;
        let snapshot = sink.prepare(1).await?;
        sink.commit(snapshot.checkpoint()).await?;
        Ok(sink.close().await?)
    });
}
