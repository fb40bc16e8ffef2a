//! Reading and changing the settings of topics and brokers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    ApiKey, DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{AdminReply, only, put, response, text};
use crate::description::{Change, ConfigChanges, ConfigEntry, ConfigResource, ConfigSource};
use crate::wire::{Call, Output, WireError};

fn type_and_name(resource: &ConfigResource) -> (i8, StrBytes) {
    match resource {
        ConfigResource::Topic(name) => (2, text(name)),
        ConfigResource::Broker(id) => (4, text(&id.to_string())),
        ConfigResource::AllBrokers => (4, text("")),
        ConfigResource::Group(id) => (32, text(id)),
    }
}

#[derive(Debug)]
pub(crate) struct DescribeConfigs(pub(crate) ConfigResource);

impl Call for DescribeConfigs {
    type Reply = AdminReply<BTreeMap<String, ConfigEntry>>;

    fn api_key(&self) -> i16 {
        ApiKey::DescribeConfigs as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        2..=4
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let (kind, name) = type_and_name(&self.0);
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configuration_keys(None);
        put(&DescribeConfigsRequest::default().with_resources(vec![resource]), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(Self::Reply, i32), WireError> {
        let reply = response::<DescribeConfigsResponse>(body, version)?;
        let result = only(&reply.results)?;
        let entries = result.configs.iter().map(|it| (it.name.to_string(), entry(it))).collect();
        Ok((AdminReply::new(result.error_code, &result.error_message, entries), reply.throttle_time_ms))
    }
}

fn entry(config: &DescribeConfigsResourceResult) -> ConfigEntry {
    ConfigEntry {
        value: config.value.as_ref().filter(|_| !config.is_sensitive).map(|it| it.to_string()),
        source: match config.config_source {
            1 => ConfigSource::Topic,
            2 => ConfigSource::Broker,
            3 => ConfigSource::AllBrokers,
            4 => ConfigSource::BrokerFile,
            5 => ConfigSource::Default,
            8 => ConfigSource::Group,
            _ => ConfigSource::Unknown,
        },
        sensitive: config.is_sensitive,
        read_only: config.read_only,
    }
}

#[derive(Debug)]
pub(crate) struct AlterConfigs {
    pub(crate) resource: ConfigResource,
    pub(crate) changes: ConfigChanges,
}

impl Call for AlterConfigs {
    type Reply = AdminReply;

    fn api_key(&self) -> i16 {
        ApiKey::IncrementalAlterConfigs as i16
    }

    fn versions(&self) -> RangeInclusive<i16> {
        0..=1
    }

    #[inline]
    fn encode(&self, version: i16, out: &mut Output) -> Result<(), WireError> {
        let change = |change: &Change| {
            AlterableConfig::default()
                .with_name(text(&change.name))
                .with_config_operation(change.edit as i8)
                .with_value(change.value.as_deref().map(text))
        };
        let (kind, name) = type_and_name(&self.resource);
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configs(self.changes.list.iter().map(change).collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        put(&request.with_validate_only(self.changes.dry_run), version, out)
    }

    #[inline]
    fn decode(&self, version: i16, body: Bytes) -> Result<(AdminReply, i32), WireError> {
        let reply = response::<IncrementalAlterConfigsResponse>(body, version)?;
        let result = only(&reply.responses)?;
        Ok((AdminReply::new(result.error_code, &result.error_message, ()), reply.throttle_time_ms))
    }
}
