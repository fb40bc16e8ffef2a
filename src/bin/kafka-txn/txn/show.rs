//! `txn list` and `txn describe`: what the coordinators know.

use std::time::{Duration, SystemTime};

use clap::Args;
use kafka_txn::{ProducerIdentity, TransactionFilter, TransactionState};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::options::{Connection, connect};
use crate::output::report;
use crate::stop::Stop;
use crate::table;

const LIST_EXAMPLES: &str = "Examples:
  kafka-txn txn list -b localhost:9092 --state Ongoing --older-than 60000
  kafka-txn txn list -b localhost:9092 --producer-id 72 -J";
const DESCRIBE_EXAMPLES: &str = "Examples:
  kafka-txn txn describe -b localhost:9092 loader
  kafka-txn txn describe -F client.properties loader -J | jq .open_for_ms";

#[derive(Args)]
#[command(after_help = LIST_EXAMPLES)]
pub(crate) struct List {
    #[command(flatten)]
    connection: Connection,
    /// Only ids in this state, such as Ongoing; may be repeated
    #[arg(long = "state", value_name = "STATE", value_parser = state)]
    states: Vec<TransactionState>,
    /// Only the id that has this producer id; may be repeated
    #[arg(long = "producer-id", value_name = "N")]
    producer_ids: Vec<i64>,
    /// Only ids whose latest transaction began longer ago than this (Kafka 3.8)
    #[arg(long, value_name = "MILLISECONDS")]
    older_than: Option<u32>,
    /// Prints a line of JSON for each id
    #[arg(short = 'J', long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = DESCRIBE_EXAMPLES)]
pub(crate) struct Describe {
    #[command(flatten)]
    connection: Connection,
    /// The transactional id
    id: String,
    /// Prints a line of JSON
    #[arg(short = 'J', long)]
    json: bool,
}

pub(super) async fn list(options: List, stop: &Stop) -> Result<(), Failure> {
    let properties = options.connection.properties()?;
    let filter = options.states.into_iter().fold(TransactionFilter::new(), TransactionFilter::state);
    let filter = options.producer_ids.into_iter().fold(filter, TransactionFilter::producer_id);
    let age = options.older_than.map(|age| Duration::from_millis(age.into()));
    let filter = age.into_iter().fold(filter, TransactionFilter::older_than);
    report(stop, async |output| {
        let listed = connect(&properties).await?.list_transactions(filter).await?;
        let rows =
            listed.iter().map(|it| [json!(it.transactional_id()), json!(it.producer_id()), name(it.state())]);
        table::print(["transactional_id", "producer_id", "state"], rows.collect(), options.json, output);
        Ok(())
    })
    .await
}

pub(super) async fn describe(
    Describe { connection, id, json }: Describe,
    stop: &Stop,
) -> Result<(), Failure> {
    let properties = connection.properties()?;
    report(stop, async |output| {
        let described = connect(&properties).await?.describe_transaction(&id).await;
        let described = described.map_err(Failure::at_start)?.ok_or_else(|| {
            Failure::failed(format_args!("no coordinator knows the transactional id `{id}`"))
        })?;
        let ProducerIdentity { producer_id, epoch } = described.identity();
        let began = described.started_at().filter(|_| described.state() == TransactionState::Ongoing);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let fields = [
            ("transactional_id", json!(id)),
            ("state", name(described.state())),
            ("producer_id", json!(producer_id)),
            ("producer_epoch", json!(epoch)),
            ("timeout_ms", json!(described.timeout().as_millis() as u64)),
            ("started_at_ms", json!(described.started_at())),
            ("open_for_ms", json!(began.map(|began| now.saturating_sub(began).max(0)))),
            ("partitions", described.partitions().iter().map(ToString::to_string).collect()),
        ];
        table::print_one(fields, json, output);
        Ok(())
    })
    .await
}

pub(super) fn name(state: TransactionState) -> Value {
    state.name().into()
}

fn state(text: &str) -> Result<TransactionState, String> {
    use TransactionState::*;
    let states =
        [Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit, CompleteAbort, PrepareEpochFence, Dead];
    let is_named =
        |state: &TransactionState| state.name().eq_ignore_ascii_case(&text.replace(['-', '_'], ""));
    states.into_iter().find(is_named).ok_or_else(|| format!("the states are {states:?}"))
}
