//! Sends one record to the topic `greetings` of the broker in the first argument.

use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let broker = std::env::args().nth(1).ok_or("no broker")?;
    let producer: FutureProducer = ClientConfig::new().set("bootstrap.servers", broker).create()?;
    producer
        .send(FutureRecord::to("greetings").payload("hello").key("world"), None)
        .await
        .map_err(|(error, _)| error)?;
    Ok(())
}
