//! The settings of topics and brokers.

use std::collections::BTreeMap;

use crate::client::Client;
use crate::description::{ConfigChanges, ConfigEntry, ConfigResource};
use crate::error::Error;
use crate::protocol::routing::{Lane, Target};
use crate::types::{validate_id, validate_topic};
use crate::wire::{AlterConfigs, DescribeConfigs};

impl Client {
    /// The value in effect for each of a topic's settings, defaults included. Those that have no value, and
    /// sensitive ones, are left out.
    pub async fn topic_config(&self, topic: &str) -> Result<BTreeMap<String, String>, Error> {
        let entries = self.describe_config(&ConfigResource::Topic(topic.to_owned())).await?;
        Ok(entries.into_iter().filter_map(|(name, entry)| Some((name, entry.value?))).collect())
    }

    /// Every setting of a topic or a broker, with where its value comes from.
    pub async fn describe_config(
        &self,
        resource: &ConfigResource,
    ) -> Result<BTreeMap<String, ConfigEntry>, Error> {
        let target = self.keeper(resource).await?;
        self.retrying(&format!("the settings of {resource} did not come"), || async {
            let reply = self.call(target.clone(), DescribeConfigs(resource.clone())).await?;
            reply.accepted(format_args!("reading the settings of {resource}"))
        })
        .await
    }

    /// Changes some settings of a topic or a broker. Each broker learns of it a moment after this returns.
    pub async fn alter_config(&self, resource: &ConfigResource, changes: ConfigChanges) -> Result<(), Error> {
        let target = self.keeper(resource).await?;
        self.retrying(&format!("the settings of {resource} were not confirmed"), || async {
            let request = AlterConfigs { resource: resource.clone(), changes: changes.clone() };
            let reply = self.call(target.clone(), request).await?;
            reply.accepted(format_args!("changing the settings of {resource}"))
        })
        .await
    }

    /// Whom to ask about `resource`. Only a broker itself knows its properties file.
    async fn keeper(&self, resource: &ConfigResource) -> Result<Target, Error> {
        match *resource {
            ConfigResource::Topic(ref name) => validate_topic(name).map(|()| Target::Any),
            ConfigResource::Group(ref id) => validate_id("group id", id).map(|()| Target::Any),
            ConfigResource::AllBrokers => Ok(Target::Any),
            ConfigResource::Broker(id) => {
                let running = self.retrying("no metadata came", || self.metadata(Vec::new())).await?.brokers;
                if !running.contains_key(&id) {
                    let ids: Vec<_> = running.keys().collect();
                    return Err(Error::config(format_args!(
                        "broker {id} is not among those that run: {ids:?}"
                    )));
                }
                Ok(Target::Broker(id, Lane::Control))
            }
        }
    }
}
