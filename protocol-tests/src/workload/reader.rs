//! A consumer that seeks, pauses and changes its mind, and must still get every record once.

use futures::StreamExt;
use kafka_txn::{ConsumedRecord, Error, Isolation, Start};

use super::process::Process;
use super::{INPUT, OUTPUT, Phase};

pub(super) async fn run(process: &mut Process) -> Result<(), Error> {
    let (stage, name) = (process.stage.clone(), process.name.clone());
    let (isolation, history) = match process.random.u32(..4) {
        0 => (Isolation::ReadUncommitted, stage.history.uncommitted_reader(&name)),
        _ => (Isolation::ReadCommitted, stage.history.committed_reader(&name)),
    };
    let deliver = |record: ConsumedRecord<'_>| {
        let partition = record.partition();
        stage.count(|it| &mut it.read);
        history.delivered(
            partition.topic(),
            partition.partition(),
            record.offset(),
            record.value().unwrap_or_default(),
        );
    };
    let mut consumer = process.connect().await?.consumer(process.consumer_config().isolation(isolation))?;
    consumer.assign_topic(INPUT, Start::Beginning).await?;
    consumer.assign_topic(OUTPUT, Start::Beginning).await?;
    let partitions = consumer.assignment();

    while stage.phase() < Phase::OutputComplete {
        let partition = &partitions[process.random.usize(..partitions.len())];
        if process.sometimes(20) {
            let offset = (consumer.position(partition).await?.offset() - process.random.i64(0..20)).max(0);
            process.note(format_args!("seek {partition} to {offset}"));
            history.seek(partition.topic(), partition.partition(), offset);
            consumer.seek(partition, Start::Offset(offset))?;
        } else if process.sometimes(20) {
            consumer.pause(partition)?;
        } else {
            consumer.resume(partition)?;
        }
        // Running out of patience drops the future in whatever state it is.
        let patience = stage.pace * process.one_of([1, 10]);
        let result = if process.random.bool() {
            let next = tokio::time::timeout(patience, consumer.stream().next()).await;
            next.ok().flatten().map(|record| record.map(|record| deliver(record.get())))
        } else {
            let event = tokio::time::timeout(patience, consumer.recv()).await.ok();
            event.map(|event| {
                event.map(|event| {
                    if let Some(batch) = event {
                        batch.iter().for_each(deliver)
                    }
                })
            })
        };
        match result {
            Some(Err(error)) if !error.is_retriable() => return Err(error),
            _ if process.sometimes(8) => process.rest().await,
            _ => {}
        }
    }

    partitions.iter().try_for_each(|partition| consumer.resume(partition))?;
    consumer.stop_at_current_end().await?;
    while let Some(batch) = consumer.recv().await? {
        batch.iter().for_each(deliver);
    }
    partitions.iter().for_each(|partition| history.reached_end(partition.topic(), partition.partition()));
    Ok(())
}
