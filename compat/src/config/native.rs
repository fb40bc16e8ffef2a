use std::collections::BTreeMap;
use std::time::Duration;

use super::property::{Treatment, Values, find, shown};
use crate::error::{KafkaError, KafkaResult, without_nul};
use crate::types::RDKafkaConfRes::{self, RD_KAFKA_CONF_INVALID, RD_KAFKA_CONF_UNKNOWN};

/// Properties that are each valid, with the defaults of the rest.
#[derive(Clone)]
pub struct NativeClientConfig {
    /// Each under its first name.
    given: BTreeMap<&'static str, String>,
}

crate::opaque_debug!(NativeClientConfig);

impl NativeClientConfig {
    pub(super) fn new() -> Self {
        Self { given: BTreeMap::new() }
    }

    /// The value in effect, under any of the property's names. A text that has no default counts as unknown.
    pub fn get(&self, key: &str) -> KafkaResult<String> {
        let is_text = |values| matches!(values, Values::Text | Values::Secret | Values::Pointer);
        let has_value = |it: &&super::property::Property| {
            self.is_set(it.names[0]) || !it.default.is_empty() || !is_text(it.values)
        };
        let property = find(without_nul(key)?).filter(has_value);
        let unknown = || refusal(RD_KAFKA_CONF_UNKNOWN, "Unknown configuration name".to_owned(), key, "");
        property.map(|it| self.text(it.names[0]).to_owned()).ok_or_else(unknown)
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> KafkaResult<()> {
        without_nul(value)?;
        let unknown = || format!("No such configuration property: {name:.100?}");
        let property =
            find(without_nul(name)?).ok_or_else(|| refusal(RD_KAFKA_CONF_UNKNOWN, unknown(), name, value))?;
        let read = property.read(value).and_then(|read| match property.treatment {
            Treatment::Refused(why) if read != property.default => {
                Err(format!("`{name}` is not supported: {why}"))
            }
            _ => Ok(read),
        });
        self.given
            .insert(property.names[0], read.map_err(|why| refusal(RD_KAFKA_CONF_INVALID, why, name, value))?);
        Ok(())
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    pub(super) fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.given.iter().map(|(&name, value)| (name, &**value))
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        let property = find(name);
        debug_assert!(property.is_some_and(|it| it.names[0] == name), "{name} is not a first name");
        self.given.get(name).map_or_else(|| property.map_or("", |it| it.default), String::as_str)
    }

    pub(crate) fn unless_empty(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    /// 0 stands for a negative number.
    pub(crate) fn count(&self, name: &str) -> usize {
        self.text(name).parse().unwrap_or(0)
    }

    pub(crate) fn time(&self, name: &str) -> Duration {
        Duration::from_micros(self.text(name).parse().map_or(0, |millis: f64| (millis * 1e3) as u64))
    }

    pub(crate) fn time_if_set(&self, name: &str) -> Option<Duration> {
        self.is_set(name).then(|| self.time(name))
    }
}

fn refusal(kind: RDKafkaConfRes, why: String, name: &str, value: &str) -> KafkaError {
    KafkaError::ClientConfig(kind, why, name.to_owned(), shown(name, value).to_owned())
}
