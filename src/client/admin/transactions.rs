//! What coordinators know of transactional ids, and what partitions know of producers.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use crate::client::Client;
use crate::description::{ProducerDescription, TransactionFilter, TransactionListing};
use crate::error::Error;
use crate::protocol::routing::{Lane, Target};
use crate::types::{BrokerId, TopicPartition};
use crate::wire::{DescribeProducers, ListTransactions};

/// A busy partition remembers thousands of producers, and a reply has a limit.
const PARTITIONS_PER_REQUEST: usize = 100;

impl Client {
    /// The transactional ids that pass `filter` and that this client may describe, in order. One whose
    /// coordinator is moving may be missed. It needs Kafka 3.0.
    pub async fn list_transactions(
        &self,
        filter: TransactionFilter,
    ) -> Result<Vec<TransactionListing>, Error> {
        let request = ListTransactions(filter);
        let attempt = || self.gather(&request, "transactions");
        let mut listed = self.retrying("the transactions were not listed", attempt).await?;
        listed.sort_by(|a, b| a.transactional_id.cmp(&b.transactional_id));
        listed.dedup_by(|a, b| a.transactional_id == b.transactional_id);
        Ok(listed)
    }

    /// The producers that each partition's leader remembers, in order of producer id. It needs Kafka 3.0.
    pub async fn describe_producers(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Vec<ProducerDescription>>, Error> {
        self.retrying("the leaders described no producers", || self.producers(partitions)).await
    }

    pub(super) async fn producers(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Vec<ProducerDescription>>, Error> {
        let mut by_leader = BTreeMap::<BrokerId, Vec<_>>::new();
        for (partition, route) in self.routes(partitions).await? {
            by_leader.entry(route.broker).or_default().push(partition);
        }
        let ask = |(broker, led): (BrokerId, Vec<TopicPartition>)| async move {
            let mut found = Vec::new();
            for partitions in led.chunks(PARTITIONS_PER_REQUEST) {
                let request = DescribeProducers(partitions.to_vec());
                let answers = self.call(Target::Broker(broker, Lane::Control), request).await?;
                for (partition, answer) in partitions.iter().zip(answers) {
                    let producers = answer.accepted(format_args!("describing the producers of {partition}"));
                    found.push((partition.clone(), producers.map_err(Error::behind_if_unknown)?));
                }
            }
            Ok::<_, Error>(found)
        };
        Ok(try_join_all(by_leader.into_iter().map(ask)).await?.into_iter().flatten().collect())
    }
}
