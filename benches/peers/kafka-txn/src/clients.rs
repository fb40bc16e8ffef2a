//! The clients' settings: the defaults, but for those that all contestants share.

use std::time::Duration;

use common::{Args, BATCH_BYTES, COMMIT_INTERVAL};
use kafka_txn::{
    Client, Consumer, ConsumerConfig, GroupConfig, Pem, PipelineConfig, ProducerConfig, Start, Tls,
};

use crate::Result;

pub async fn connect(args: &Args) -> Result<Client> {
    let mut builder = Client::builder(args.text("bootstrap").split(','));
    if let milliseconds @ 1.. = args.number("backoff-ms") {
        builder = builder.retry_backoff(Duration::from_millis(milliseconds as u64));
    }
    if let Some([ca, certificate, key]) = args.tls_files() {
        builder = builder.tls(Tls::new().ca(Pem::file(ca)).identity(Pem::file(certificate), Pem::file(key)));
    }
    Ok(builder.connect().await?)
}

pub fn producer_config(args: &Args) -> Result<ProducerConfig> {
    let codec = Some(args.text("codec")).filter(|codec| !codec.is_empty()).unwrap_or("none");
    let config = ProducerConfig::new().compression(codec.parse()?).linger(args.linger());
    Ok(config.batch_bytes(BATCH_BYTES).buffer_bytes(args.buffer_bytes()))
}

fn consumer_config(args: &Args) -> ConsumerConfig {
    ConsumerConfig::new().buffer_bytes(args.buffer_bytes())
}

pub async fn consumer(args: &Args) -> Result<Consumer> {
    let mut consumer = connect(args).await?.consumer(consumer_config(args))?;
    consumer.assign_topic(args.text("topic"), Start::Beginning).await?;
    Ok(consumer)
}

pub fn pipeline_config(args: &Args) -> Result<PipelineConfig> {
    Ok(PipelineConfig::new()
        .group(GroupConfig::new().consumer(consumer_config(args)))
        .producer(producer_config(args)?)
        .checkpoint_interval(COMMIT_INTERVAL))
}
