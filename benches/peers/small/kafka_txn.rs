//! Sends one record to the topic `greetings` of the broker in the first argument.

use kafka_txn::{Client, ProducerConfig, Record};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = std::env::args().nth(1).ok_or("no broker")?;
    let producer =
        Client::builder([broker.as_str()]).connect().await?.producer(ProducerConfig::new()).await?;
    producer.send("greetings", Record::new("hello").key("world")).await?.await?;
    Ok(())
}
