use std::collections::BTreeMap;

use crate::address::Address;

/// A cluster, as one of its brokers sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterDescription {
    pub(crate) id: Option<String>,
    pub(crate) brokers: BTreeMap<i32, Address>,
}

impl ClusterDescription {
    /// What tells this cluster from all others, if it has an id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The brokers that run, by id.
    pub fn brokers(&self) -> &BTreeMap<i32, Address> {
        &self.brokers
    }
}
