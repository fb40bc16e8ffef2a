//! Results and offsets in one database transaction.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use tokio_postgres::{Row, Transaction};

use super::Table;
use super::connection::{Connection, begin};
use crate::pipeline::error::ProcessError;
use crate::pipeline::outputs::Outputs;
use crate::pipeline::sink::{Advance, TransactionalStore};
use crate::types::{Position, StoredOffset, TopicPartition};

const FORMAT: i16 = 1;
/// A row without an offset is there only to be locked.
pub(super) const COLUMNS: &str = "group_id text NOT NULL, topic text NOT NULL, partition integer NOT NULL, \
    format smallint NOT NULL, next_offset bigint, leader_epoch integer, topic_id text, PRIMARY KEY (group_id, topic, partition)";

pub(super) struct Store<F> {
    pub(super) connection: Connection,
    pub(super) table: Table,
    pub(super) apply: F,
}

impl<F> TransactionalStore for Store<F>
where
    F: for<'a> FnMut(&'a Transaction<'a>, &'a Outputs) -> BoxFuture<'a, Result<(), ProcessError>>
        + Send
        + 'static,
{
    async fn offsets(
        &mut self,
        group: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, StoredOffset>, ProcessError> {
        let (table, timeout) = (&self.table, self.connection.timeout());
        let read = move |mut open: super::connection::Open| async move {
            let transaction = begin(&mut open.client, timeout).await?;
            let (topics, numbers) = columns(partitions);
            let insert = format!(
                "INSERT INTO {table} (group_id, topic, partition, format) SELECT $1, *, {FORMAT} \
                 FROM unnest($2::text[], $3::integer[]) ORDER BY 2, 3 ON CONFLICT DO NOTHING"
            );
            transaction.execute(&insert, &[&group, &topics, &numbers]).await?;
            // A COMMIT whose answer was lost may still be running, and holds these locks until it is over.
            let stored = lock(&transaction, table, group, partitions).await?;
            transaction.commit().await?;
            Ok((open, stored))
        };
        self.connection.with(read).await
    }

    async fn commit(
        &mut self,
        group: &str,
        advances: &[Advance],
        outputs: &Outputs,
    ) -> Result<(), ProcessError> {
        let (table, apply, timeout) = (&self.table, &mut self.apply, self.connection.timeout());
        let write = move |mut open: super::connection::Open| async move {
            let transaction = begin(&mut open.client, timeout).await?;
            let partitions: Vec<_> = advances.iter().map(|advance| advance.partition.clone()).collect();
            // The offsets are locked before anything else, so two instances never wait for each other.
            let stored = lock(&transaction, table, group, &partitions).await?;
            if let Some(stale) = advances
                .iter()
                .find(|it| stored.get(&it.partition).map(|it| it.position().offset()) != it.expected)
            {
                return Err(ProcessError::retry(format!(
                    "another instance has moved the offset of {}",
                    stale.partition
                )));
            }
            if !outputs.is_empty() {
                apply(&transaction, outputs).await?;
            }
            // This comes last: after an error that `apply` swallowed it fails, where COMMIT would roll back in silence.
            advance(&transaction, table, group, &partitions, advances).await?;
            transaction.commit().await?;
            Ok((open, ()))
        };
        self.connection.with(write).await
    }
}

fn columns(partitions: &[TopicPartition]) -> (Vec<&str>, Vec<i32>) {
    partitions.iter().map(|partition| (partition.topic(), partition.partition())).unzip()
}

async fn lock(
    transaction: &Transaction<'_>,
    table: &Table,
    group: &str,
    partitions: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, StoredOffset>, ProcessError> {
    let select = format!(
        "SELECT topic, partition, format, next_offset, leader_epoch, topic_id FROM {table} WHERE group_id = $1 \
         AND (topic, partition) IN (SELECT * FROM unnest($2::text[], $3::integer[])) ORDER BY topic, partition FOR UPDATE"
    );
    let (topics, numbers) = columns(partitions);
    let rows = transaction.query(&select, &[&group, &topics, &numbers]).await?;
    rows.iter().filter_map(|row| read_row(row, table).transpose()).collect()
}

fn read_row(row: &Row, table: &Table) -> Result<Option<(TopicPartition, StoredOffset)>, ProcessError> {
    let partition = TopicPartition::new(row.try_get::<_, &str>(0)?, row.try_get(1)?);
    let unreadable =
        |why: String| ProcessError::stop(format!("cannot read the row of {partition} in {table}: {why}"));
    match row.try_get(2)? {
        FORMAT => {}
        format => {
            return Err(unreadable(format!(
                "it has format version {format}, and this release reads {FORMAT}"
            )));
        }
    }
    let position = match row.try_get(3)? {
        None => return Ok(None),
        Some(offset @ ..0) => return Err(unreadable(format!("the offset {offset} is negative"))),
        Some(offset) => {
            Position::new(offset).with_leader_epoch(row.try_get::<_, Option<i32>>(4)?.unwrap_or(-1))
        }
    };
    let topic_id = row.try_get::<_, Option<&str>>(5)?.map(|id| u128::from_str_radix(id, 16)).transpose();
    let stored = StoredOffset::new(
        position,
        topic_id.map_err(|_| unreadable("its topic id is not hexadecimal".into()))?,
    );
    Ok(Some((partition, stored)))
}

async fn advance(
    transaction: &Transaction<'_>,
    table: &Table,
    group: &str,
    partitions: &[TopicPartition],
    advances: &[Advance],
) -> Result<(), ProcessError> {
    let update = format!(
        "UPDATE {table} AS old SET next_offset = new.next_offset, leader_epoch = new.leader_epoch, topic_id = new.topic_id \
         FROM unnest($2::text[], $3::integer[], $4::bigint[], $5::bigint[], $6::integer[], $7::text[]) \
         AS new (topic, partition, expected, next_offset, leader_epoch, topic_id) \
         WHERE (old.group_id, old.topic, old.partition) = ($1, new.topic, new.partition) \
         AND old.next_offset IS NOT DISTINCT FROM new.expected"
    );
    let (topics, numbers) = columns(partitions);
    let expected: Vec<_> = advances.iter().map(|it| it.expected).collect();
    let (offsets, epochs): (Vec<_>, Vec<_>) =
        advances.iter().map(|it| (it.next.position().offset(), it.next.position().leader_epoch())).unzip();
    let ids: Vec<_> = advances.iter().map(|it| it.next.topic_id().map(|id| format!("{id:032x}"))).collect();
    match transaction
        .execute(&update, &[&group, &topics, &numbers, &expected, &offsets, &epochs, &ids])
        .await?
    {
        count if count == advances.len() as u64 => Ok(()),
        _ => Err(ProcessError::retry(format!("the offsets in {table} are not the expected ones"))),
    }
}
