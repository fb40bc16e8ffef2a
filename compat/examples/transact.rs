//! Writes the lines of its input to a topic in one transaction. It is an ordinary rust-rdkafka program.
//!
//! ```sh
//! seq 10 | transact TOPIC bootstrap.servers=localhost:9092 transactional.id=demo
//! ```

use std::error::Error;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const USAGE: &str = "usage: transact TOPIC NAME=VALUE...";
const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (topic, mut config) = (arguments.next().ok_or(USAGE)?, ClientConfig::new());
    for pair in arguments {
        let (name, value) = pair.split_once('=').ok_or(USAGE)?;
        config.set(name, value);
    }
    let producer: BaseProducer = config.create()?;
    producer.init_transactions(TIMEOUT)?;
    producer.begin_transaction()?;
    let mut count = 0;
    for line in std::io::stdin().lines() {
        let line = line?;
        while let Err((error, _)) = producer.send(BaseRecord::<(), _>::to(&topic).payload(&line)) {
            match error {
                KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => {
                    producer.poll(Duration::from_millis(10))
                }
                other => return Err(other.into()),
            }
        }
        count += 1;
    }
    producer.commit_transaction(TIMEOUT)?;
    println!("committed {count}");
    Ok(())
}
