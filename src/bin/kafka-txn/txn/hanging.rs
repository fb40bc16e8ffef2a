//! `txn hanging`: transactions that hold readers back, and that nobody will end.

use clap::Args;
use kafka_txn::{Client, HangingTransaction, ProducerIdentity, TopicPartition};
use serde_json::{Value, json};

use super::show::name;
use crate::failure::{Failure, Status};
use crate::options::{Connection, connect, partitions, topic_name};
use crate::output::{Halt, report};
use crate::stop::Stop;
use crate::table;

const COLUMNS: [&str; 8] = [
    "topic",
    "partition",
    "start_offset",
    "producer_id",
    "producer_epoch",
    "transactional_id",
    "coordinator_state",
    "state",
];

const EXAMPLES: &str = "Examples:
  kafka-txn txn hanging -b localhost:9092
  kafka-txn txn hanging -b localhost:9092 -t orders -p 0 --abort";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Options {
    #[command(flatten)]
    connection: Connection,
    /// Only this topic [default: all that the ACLs let this client describe, Kafka's own too]
    #[arg(short, long, value_parser = topic_name)]
    topic: Option<String>,
    /// Only this partition of it
    #[arg(short, long, value_name = "N", requires = "topic", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Aborts the topic's hanging transactions, fencing their producers where that is needed
    #[arg(long, requires = "topic")]
    abort: bool,
    /// Prints a line of JSON for each transaction
    #[arg(short = 'J', long)]
    json: bool,
}

pub(super) async fn run(options: Options, stop: &Stop) -> Result<(), Failure> {
    let properties = options.connection.properties()?;
    let search = async {
        let client = connect(&properties).await?;
        let hanging = client.hanging_transactions(&searched(&client, &options).await?).await?;
        Ok::<_, Failure>((client, hanging))
    };
    let (client, hanging) = stop.unless_requested(search).await.ok_or_else(Failure::interrupted)??;
    let (mut rows, mut outcome) = (Vec::new(), Ok(()));
    for transaction in &hanging {
        let mut state = "hanging";
        if options.abort {
            let aborted = abort(&client, transaction, stop).await;
            state = if aborted.is_ok() { "aborted" } else { state };
            outcome = outcome.and(aborted);
        }
        rows.push(row(transaction, state));
    }
    let printed = report(stop, async |output| {
        table::print(COLUMNS, rows, options.json, output);
        Ok::<_, Halt>(())
    });
    outcome.and(printed.await)
}

async fn searched(client: &Client, options: &Options) -> Result<Vec<TopicPartition>, Failure> {
    if let Some(topic) = &options.topic {
        return partitions(client, topic, options.partition).await;
    }
    let mut all = Vec::new();
    for topic in client.list_topics().await? {
        all.extend((0..).zip(topic.partitions()).map(|(index, _)| TopicPartition::new(topic.name(), index)));
    }
    Ok(all)
}

async fn abort(client: &Client, transaction: &HangingTransaction, stop: &Stop) -> Result<(), Failure> {
    match stop.unless_requested(client.abort_hanging_transaction(transaction)).await {
        Some(Ok(())) => Ok(()),
        Some(Err(error)) if error.is_retriable() => Err(Failure::new(Status::Unknown, error)),
        Some(Err(error)) => Err(Failure::failed(error)),
        None => Err(Failure::new(Status::Unknown, Failure::interrupted())),
    }
}

fn row(transaction: &HangingTransaction, state: &str) -> [Value; 8] {
    let (partition, ProducerIdentity { producer_id, epoch }) =
        (transaction.partition(), transaction.producer().identity());
    let (id, owner) = transaction.owner().unzip();
    [
        json!(partition.topic()),
        json!(partition.partition()),
        json!(transaction.start_offset()),
        json!(producer_id),
        json!(epoch),
        json!(id),
        json!(owner.map(|owner| name(owner.state()))),
        json!(state),
    ]
}
