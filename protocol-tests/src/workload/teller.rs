//! A transactional producer with every bad habit: it ignores errors, and drops futures and transactions.

use kafka_txn::testing::history::TransactionHistory;
use kafka_txn::{Error, GroupOffsets, Position, Record, TopicPartition, Transaction};

use super::process::{Awaited, Process};
use super::{INPUT, Phase};

pub(super) async fn run(process: &mut Process) -> Result<(), Error> {
    let config = process.producer_config();
    let mut producer = process.connect().await?.transactional_producer(&process.role, config).await?;
    let history = process.stage.history.producer(&process.name);
    let mut awaited = Vec::new();
    loop {
        let is_last = process.stage.phase() > Phase::Chaos;
        let transaction = match process.impatiently(10, producer.begin()).await {
            Some(Err(error)) if !error.is_retriable() => return Err(error),
            Some(Err(_)) | None => continue,
            Some(Ok(transaction)) => transaction,
        };
        let noted = history.transaction();
        fill(process, &transaction, &noted, &mut awaited, is_last).await;

        let committed = if process.sometimes(5) {
            process.note("abort");
            process.stage.count(|it| &mut it.aborted);
            noted.aborted();
            match process.random.bool() {
                true => drop(process.impatiently(3, transaction.abort()).await),
                false => drop(transaction),
            }
            false
        } else {
            let outcome = process.commit(transaction, &noted).await;
            process.conclude(outcome, &mut producer, &noted).await?
        };
        process.record_known(&mut awaited);
        if committed && !awaited.is_empty() {
            process.stage.find(&process.name, "a commit succeeded before every record had its result");
        }
        if committed && is_last {
            return Ok(());
        }
        if process.random.bool() {
            process.rest().await;
        }
    }
}

async fn fill(
    process: &mut Process,
    transaction: &Transaction<'_>,
    noted: &TransactionHistory,
    awaited: &mut Vec<Awaited>,
    everywhere: bool,
) {
    let steps = if everywhere { process.stage.partitions } else { process.one_of([0, 1, 3, 6, 12]) };
    for step in 0..steps {
        let partition = if everywhere { step } else { process.partition() };
        if process.sometimes(6) {
            let (group, offset) = (process.role.clone(), process.stage.serial() as i64);
            noted.offset(&group, INPUT, 0, offset);
            let offsets = GroupOffsets::without_member(&group)
                .with(TopicPartition::new(INPUT, 0), Position::new(offset));
            let result = process.impatiently(4, transaction.send_offsets(offsets)).await;
            process.note(format_args!("offset {offset}: {result:?}"));
        } else {
            let value = process.value();
            let send = noted.send(INPUT, partition, &value);
            match process
                .impatiently(10, transaction.send(INPUT, Record::new(&value).partition(partition)))
                .await
            {
                Some(Ok(delivery)) => awaited.push((delivery, send)),
                Some(Err(_)) | None => send.not_written(),
            }
        }
        if process.sometimes(6) {
            process.rest().await;
        }
    }
}
