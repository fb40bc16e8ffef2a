//! The input, which can be replayed from any position, and the audit of the output.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_txn::{Client, ConsumerConfig, Isolation, Start};

use crate::job::Failure;

pub(crate) const SOURCES: usize = 2;

const WORDS: [&str; 12] =
    ["alder", "ash", "beech", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "yew"];
/// The markers of the last commit take a moment. Anything that is open for longer was left behind.
const SETTLING: Duration = Duration::from_secs(60);

pub(crate) fn at(source: usize, position: u64) -> &'static str {
    WORDS[fastrand::Rng::with_seed(position * SOURCES as u64 + source as u64).u32(..WORDS.len() as u32)
        as usize]
}

pub(crate) fn worker_of(word: &str, workers: usize) -> usize {
    word.bytes().map(usize::from).sum::<usize>() % workers
}

/// Checks that each word's counts go 1, 2, 3 and so on, up to the number of times that it is in the input.
/// Returns how many records are committed, and how many aborted.
pub(crate) async fn audit(
    client: &Client,
    topic: &str,
    words_per_source: u64,
) -> Result<(u64, u64), Failure> {
    tokio::time::timeout(SETTLING, settled(client, topic))
        .await
        .map_err(|_| "a transaction is still open")??;
    let mut counted = BTreeMap::<String, u64>::new();
    let committed = read(client, topic, Isolation::ReadCommitted, |word, count| {
        let expected = counted.entry(word.to_owned()).or_default();
        *expected += 1;
        match count == expected.to_string() {
            true => Ok(()),
            false => Err(format!("{word:?} has the count {count:?} where {expected} is due").into()),
        }
    })
    .await?;
    let mut expected = BTreeMap::<String, u64>::new();
    for (source, position) in
        (0..SOURCES).flat_map(|source| (0..words_per_source).map(move |at| (source, at)))
    {
        *expected.entry(at(source, position).to_owned()).or_default() += 1;
    }
    if counted != expected {
        return Err(format!("the counts are {counted:?}, not {expected:?}").into());
    }
    Ok((committed, read(client, topic, Isolation::ReadUncommitted, |_, _| Ok(())).await? - committed))
}

async fn settled(client: &Client, topic: &str) -> Result<(), Failure> {
    let partitions = client.partitions(topic).await?;
    while client
        .watermarks(&partitions)
        .await?
        .values()
        .any(|it| it.last_stable_offset() < it.high_watermark())
    {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn read(
    client: &Client,
    topic: &str,
    isolation: Isolation,
    mut check: impl FnMut(&str, &str) -> Result<(), Failure>,
) -> Result<u64, Failure> {
    let mut consumer = client.consumer(ConsumerConfig::new().isolation(isolation))?;
    consumer.assign_topic(topic, Start::Beginning).await?;
    consumer.stop_at_current_end().await?;
    let mut records = 0;
    while let Some(batch) = consumer.recv().await? {
        for record in &batch {
            let [word, count] =
                [record.key(), record.value()].map(|it| String::from_utf8_lossy(it.unwrap_or_default()));
            check(&word, &count)?;
            records += 1;
        }
    }
    Ok(records)
}
