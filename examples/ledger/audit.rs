//! Compares the ledger, as a read_committed reader sees it, with the transfers that were made.

use std::fmt;

use kafka_txn::{Client, ConsumedRecord, Error, Isolation, Start};
use tokio::time::{sleep, timeout};

use crate::bank::{Bank, Failure, PATIENCE, PAUSE, Transfer, persist};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Audit {
    pub(crate) entries: u64,
    /// In the log, and invisible.
    pub(crate) aborted: u64,
    /// The sum of all debits and credits.
    pub(crate) balance: i128,
    /// Transfers with no entry.
    pub(crate) lost: u64,
    /// Transfers with an entry more than once.
    pub(crate) doubled: u64,
    /// Transfers with a debit and no credit, or the reverse.
    pub(crate) torn: u64,
    /// Entries that belong to no transfer.
    pub(crate) stray: u64,
}

impl Audit {
    pub(crate) async fn of(bank: &Bank, client: &Client) -> Result<Self, Failure> {
        timeout(PATIENCE, markers_written(bank, client))
            .await
            .map_err(|_| "a transaction was left open")??;
        Ok(persist(async || Self::attempt(bank, client).await).await?)
    }

    async fn attempt(bank: &Bank, client: &Client) -> Result<Self, Error> {
        let mut audit = Self::default();
        let mut seen = vec![[0_u8; 2]; bank.transfers as usize];
        read(bank, client, Isolation::ReadCommitted, |record| {
            audit.entries += 1;
            match identify(&record).filter(|&(id, ..)| id < bank.transfers) {
                Some((id, side, cents)) => {
                    let count = &mut seen[id as usize][side];
                    *count = count.saturating_add(1);
                    audit.balance += cents;
                }
                None => audit.stray += 1,
            }
        })
        .await?;
        for [debits, credits] in seen {
            audit.lost += u64::from(debits == 0 && credits == 0);
            audit.doubled += u64::from(debits > 1 || credits > 1);
            audit.torn += u64::from((debits == 0) != (credits == 0));
        }
        let mut in_log = 0_u64;
        read(bank, client, Isolation::ReadUncommitted, |_| in_log += 1).await?;
        Ok(Self { aborted: in_log.saturating_sub(audit.entries), ..audit })
    }

    pub(crate) fn is_clean(&self) -> bool {
        [self.lost, self.doubled, self.torn, self.stray] == [0; 4]
    }
}

/// A commit returns once it is decided. Its markers reach the partitions a moment later.
async fn markers_written(bank: &Bank, client: &Client) -> Result<(), Error> {
    loop {
        let bounds =
            persist(async || client.watermarks(&client.partitions(&bank.ledger).await?).await).await?;
        if bounds.values().all(|it| it.last_stable_offset() == it.high_watermark()) {
            return Ok(());
        }
        sleep(PAUSE).await;
    }
}

async fn read(
    bank: &Bank,
    client: &Client,
    isolation: Isolation,
    mut each: impl FnMut(ConsumedRecord<'_>),
) -> Result<(), Error> {
    let mut consumer = client.consumer(bank.consumer_config().isolation(isolation))?;
    consumer.assign_topic(&bank.ledger, Start::Beginning).await?;
    consumer.stop_at_current_end().await?;
    while let Some(batch) = consumer.recv().await? {
        batch.iter().for_each(&mut each);
    }
    Ok(())
}

/// The transfer, the side (0 for the debit) and the amount, if the record is exactly such an entry.
fn identify(record: &ConsumedRecord<'_>) -> Option<(u64, usize, i128)> {
    let (key, value) = (record.key()?, str::from_utf8(record.value()?).ok()?);
    let (id, cents) = value.split_once(' ')?;
    let id = id.parse::<u32>().ok()?.into();
    let entries = Transfer::numbered(id).entries();
    let side = entries.iter().position(|(account, entry)| account.as_bytes() == key && entry == value)?;
    Some((id, side, cents.parse().ok()?))
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { entries, aborted, balance, lost, doubled, torn, stray } = self;
        writeln!(f, "Audit through read_committed:")?;
        writeln!(f, "  {entries} entries are visible, and they add up to {balance}.")?;
        writeln!(f, "  {aborted} aborted entries are in the log, and hidden.")?;
        writeln!(f, "  {lost} lost, {doubled} doubled, {torn} torn, {stray} stray.")?;
        f.write_str(if self.is_clean() {
            "Every transfer was applied exactly once."
        } else {
            "THE LEDGER IS WRONG."
        })
    }
}
