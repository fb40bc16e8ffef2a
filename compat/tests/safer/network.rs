//! A fault proxy in front of a test's cluster.

use kafka_txn::testing::{Faults, Proxy};
use tokio::runtime::{Builder, Runtime};

use crate::support::Bed;

pub(crate) struct Network {
    pub(crate) faults: Faults,
    pub(crate) address: String,
    _proxy: Proxy,
    _runtime: Runtime,
}

impl Network {
    pub(crate) fn before(bed: &Bed) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (faults, broker) = (Faults::new(), bed.bootstrap.split(',').next().unwrap().parse().unwrap());
        let proxy = runtime.block_on(Proxy::start(&broker, &faults)).unwrap();
        Self { faults, address: proxy.address().to_string(), _proxy: proxy, _runtime: runtime }
    }

    pub(crate) fn property(&self) -> (&str, &str) {
        ("bootstrap.servers", &self.address)
    }
}
