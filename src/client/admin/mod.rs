//! Administration: topics, settings, groups and transactions.

mod configs;
#[cfg(feature = "groups")]
mod groups;
mod hanging;
mod topics;
mod transactions;

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::try_join_all;
pub use topics::{NewPartitions, NewTopic};

use super::Client;
use crate::description::ClusterDescription;
use crate::error::{Error, ErrorCode};
use crate::protocol::classify;
use crate::protocol::routing::{Lane, Target};
use crate::wire::{AdminReply, CoordinatorKey, Typed};

impl Client {
    /// The cluster's id and its brokers.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription, Error> {
        let metadata = self.cluster_metadata().await?;
        Ok(ClusterDescription { id: metadata.cluster_id, brokers: metadata.brokers.into_iter().collect() })
    }

    /// Makes a change through `coordinator`, or else through the controller.
    ///
    /// `already_done` is the answer to a repeat, which is a success if an earlier attempt may have landed.
    async fn administer<C, T: Default>(
        &self,
        coordinator: Option<CoordinatorKey>,
        request: C,
        doing: &str,
        already_done: ErrorCode,
    ) -> Result<T, Error>
    where
        C: Typed<Reply = AdminReply<T>> + Clone,
    {
        let may_have_landed = AtomicBool::new(false);
        let attempt = || async {
            let target = match &coordinator {
                Some(key) => Target::Coordinator(key.clone()),
                None => Target::Broker(self.metadata(Vec::new()).await?.controller, Lane::Held),
            };
            let reply = self.0.control.call(target, request.clone()).await.map_err(|failure| {
                may_have_landed.fetch_or(failure.may_be_applied(), Ordering::Relaxed);
                failure.error().clone()
            })?;
            let landed = may_have_landed
                .fetch_or(classify::coordinator_may_have_applied(reply.error), Ordering::Relaxed);
            match reply.accepted(doing) {
                Err(error) if error.is_retriable() => Err(error),
                Err(error) if landed && error.code() == Some(already_done) => Ok(Ok(T::default())),
                outcome => Ok(outcome),
            }
        };
        self.retrying(&format!("{doing} did not finish"), attempt).await?
    }

    /// One attempt to gather what each broker lists of the things that it coordinates.
    async fn gather<C, T>(&self, request: &C, what: &str) -> Result<Vec<T>, Error>
    where
        C: Typed<Reply = AdminReply<Vec<T>>> + Clone,
    {
        let ask = |broker| async move {
            let reply = self.call(Target::Broker(broker, Lane::Control), request.clone()).await?;
            reply.accepted(format_args!("listing the {what} of broker {broker}"))
        };
        let brokers = self.metadata(Vec::new()).await?.brokers;
        Ok(try_join_all(brokers.keys().copied().map(ask)).await?.into_iter().flatten().collect())
    }
}
