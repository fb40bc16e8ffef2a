//! The log and the protocol without interpretation, for tools.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::Client;
use super::lookup::leader_refusal;
use crate::address::Address;
use crate::batch::RawBatch;
use crate::config::ConsumerConfig;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::protocol::routing::{Lane, Target};
use crate::types::{Isolation, TopicPartition, Watermarks};
use crate::wire::{Fetch, FetchPartition, Raw};

/// A stretch of a partition's log as the broker holds it: markers, aborted and open transactions included.
#[derive(Clone, Debug)]
pub struct RawFetch {
    batches: Vec<RawBatch>,
    watermarks: Watermarks,
}

impl RawFetch {
    /// Whole batches, from the one that holds the offset asked for. Empty at the high watermark.
    pub fn batches(&self) -> &[RawBatch] {
        &self.batches
    }

    /// The partition's bounds at the time of the fetch.
    pub fn watermarks(&self) -> Watermarks {
        self.watermarks
    }
}

impl Client {
    /// The cluster's brokers, by id.
    pub async fn brokers(&self) -> Result<BTreeMap<i32, Address>, Error> {
        Ok(self.cluster_metadata().await?.brokers.into_iter().collect())
    }

    /// Reads about a megabyte of batches from `offset` on, without waiting for new ones.
    pub async fn fetch_raw(&self, partition: &TopicPartition, offset: i64) -> Result<RawFetch, Error> {
        let ConsumerConfig { partition_max_bytes, max_batch_bytes, .. } = ConsumerConfig::default();
        let attempt = || async {
            let route = self.routes(std::slice::from_ref(partition)).await?[partition];
            let wanted = FetchPartition {
                partition: partition.clone(),
                topic_id: route.topic_id,
                leader_epoch: route.leader_epoch,
                offset,
            };
            let request = Fetch {
                rack: None,
                isolation: Isolation::ReadUncommitted,
                max_wait: Duration::ZERO,
                min_bytes: 0,
                max_bytes: partition_max_bytes,
                partition_max_bytes,
                max_batch_bytes,
                partitions: vec![wanted],
            };
            let mut reply = self.call(Target::Broker(route.broker, Lane::Held), request).await?;
            match (reply.error, reply.partitions.pop().flatten()) {
                (ErrorCode::NONE, Some(fetched)) if fetched.error == ErrorCode::NONE => Ok(fetched),
                (ErrorCode::NONE, Some(fetched)) => Err(leader_refusal(fetched.error, partition)),
                (ErrorCode::NONE, None) => Err(Error::new(ErrorKind::Unavailable, "the fetch was throttled")),
                (code, _) => Err(leader_refusal(code, partition)),
            }
        };
        let mut fetched = self.retrying("the leader gave no batches", attempt).await?;
        let mut batches = Vec::new();
        // The batches before a damaged one are returned. The fetch that starts at it reports it.
        loop {
            match RawBatch::split_from(&mut fetched.records) {
                Ok(Some(batch)) => batches.push(batch),
                Err(error) if batches.is_empty() => return Err(error.context(partition)),
                Ok(None) if batches.is_empty() && !fetched.records.is_empty() => {
                    return Err(RawBatch::none_whole().context(partition));
                }
                _ => return Ok(RawFetch { batches, watermarks: fetched.watermarks }),
            }
        }
    }

    /// Sends `body` to a broker once, and returns the body of the reply. The headers are added and
    /// removed, and the version must be one that the broker offers.
    ///
    /// After an error the request may or may not have been applied. A Produce request with `acks=0` is not
    /// answered, so it times out.
    pub async fn raw_request(
        &self,
        broker: i32,
        api_key: i16,
        version: i16,
        body: Bytes,
    ) -> Result<Bytes, Error> {
        self.call(Target::Broker(broker, Lane::Produce), Raw { api_key, version, body }).await
    }
}
