//! Sends one record to the topic `greetings` of the broker in the first argument.

use krafka::{Kafka, Record};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = std::env::args().nth(1).ok_or("no broker")?;
    let producer = Kafka::builder(broker).connect().await?.producer().build().await?;
    assert!(producer.send(Record::new("greetings", "hello").key("world")).await?.is_persisted());
    Ok(())
}
