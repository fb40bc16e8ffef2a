//! The flags that every command has.

use std::path::PathBuf;

use clap::Args;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use kafka_txn::{Client, Properties, TopicPartition};

use crate::failure::Failure;

/// How to reach the cluster.
#[derive(Args)]
pub(crate) struct Connection {
    /// The brokers to start from [default: the property bootstrap.servers]
    #[arg(short, long, value_name = "HOST:PORT[,...]")]
    brokers: Option<String>,
    /// A properties file, in Java's format or kcat's; may be repeated, and -X wins over it
    #[arg(short = 'F', long = "config-file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A setting under librdkafka's or Java's name; may be repeated
    // Kept as text here, since clap would echo a password along with an error.
    #[arg(short = 'X', long = "property", value_name = "PROPERTY=VALUE")]
    properties: Vec<String>,
}

impl Connection {
    /// A flag wins over the property that means the same.
    pub(crate) fn properties(&self) -> Result<Properties, Failure> {
        let mut properties = Properties::load(&self.files, &self.properties).map_err(Failure::usage)?;
        match &self.brokers {
            Some(brokers) => properties.set("bootstrap.servers", brokers).map_err(Failure::usage)?,
            None if properties.get("bootstrap.servers").is_some() => {}
            None => return Err(Failure::usage("name a broker with -b HOST:PORT or -X bootstrap.servers")),
        }
        properties.validate_client().map_err(Failure::usage)?;
        Ok(properties)
    }
}

/// A stray word may be a password that the shell split off its `-X`.
pub(crate) fn without_secrets(mut error: clap::Error) -> clap::Error {
    let sets_property = |argument: &str| argument.starts_with("-X") || argument.starts_with("--property");
    if error.kind() == ErrorKind::UnknownArgument
        && matches!(error.get(ContextKind::InvalidArg), Some(ContextValue::String(it)) if !it.starts_with('-'))
        && std::env::args_os().any(|it| sets_property(&it.to_string_lossy()))
    {
        let tip = "each -X takes one name=value, in quotes if it has spaces";
        error.insert(ContextKind::InvalidArg, ContextValue::String("(hidden)".into()));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// The flags of a command that works on one topic.
#[derive(Args)]
pub(crate) struct Common {
    #[command(flatten)]
    connection: Connection,
    /// The topic
    #[arg(short, long, value_parser = topic_name)]
    pub(crate) topic: String,
    /// Only this partition
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    pub(crate) partition: Option<i32>,
}

impl Common {
    pub(crate) fn properties(&self) -> Result<Properties, Failure> {
        self.connection.properties()
    }

    pub(crate) async fn partitions(&self, client: &Client) -> Result<Vec<TopicPartition>, Failure> {
        partitions(client, &self.topic, self.partition).await
    }
}

/// The partitions to read, which must exist.
pub(crate) async fn partitions(
    client: &Client,
    topic: &str,
    only: Option<i32>,
) -> Result<Vec<TopicPartition>, Failure> {
    let all = client.partitions(topic).await.map_err(Failure::at_start)?;
    let Some(wanted) = only else { return Ok(all) };
    all.get(wanted as usize).map(|partition| vec![partition.clone()]).ok_or_else(|| {
        let count = all.len();
        Failure::failed(format_args!("topic `{topic}` has no partition {wanted}: it has {count}, from 0"))
    })
}

pub(crate) async fn connect(properties: &Properties) -> Result<Client, Failure> {
    let builder = Client::builder(properties.get("bootstrap.servers"));
    properties.apply_to_client(builder).connect().await.map_err(Failure::at_start)
}

/// The library checks this too, but only once `produce` has fenced the holder of its transactional id.
pub(crate) fn topic_name(name: &str) -> Result<String, &'static str> {
    let legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    match legal && name.len() <= 249 && !matches!(name, "" | "." | "..") {
        true => Ok(name.to_owned()),
        false => Err("a topic name has 1 to 249 ASCII letters, digits, `.`, `_` and `-`"),
    }
}
