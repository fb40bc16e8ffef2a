//! A consumer with a record of what it was told. It commits what it has read whenever partitions are revoked.

use std::collections::BTreeSet;

use futures::FutureExt;
use futures::future::select_all;
use kafka_txn::{Error, GroupConsumer, GroupEvent, Revocation, TopicPartition};
use protocol_tests::bed::soon;
use tokio::time::timeout;

use crate::rig::BEAT;

#[derive(Debug)]
pub(crate) struct Member {
    pub consumer: GroupConsumer,
    pub owned: BTreeSet<TopicPartition>,
    pub values: Vec<String>,
    pub revoked: Vec<TopicPartition>,
    pub lost: Vec<TopicPartition>,
}

impl Member {
    pub(crate) fn new(consumer: GroupConsumer) -> Self {
        Self { consumer, owned: BTreeSet::new(), values: Vec::new(), revoked: Vec::new(), lost: Vec::new() }
    }

    pub(crate) fn id(&self) -> String {
        self.consumer.membership().unwrap().member_id().to_owned()
    }

    pub(crate) fn generation(&self) -> i32 {
        self.consumer.membership().unwrap().generation()
    }

    pub(crate) async fn commit(&self) -> Result<(), Error> {
        self.consumer.commit(self.consumer.offsets()).await
    }

    pub(crate) async fn handle(&mut self, event: GroupEvent) {
        match event {
            GroupEvent::Records(batch) => {
                assert!(self.owned.contains(batch.partition()), "records of {}", batch.partition());
                self.values
                    .extend(batch.iter().map(|it| String::from_utf8_lossy(it.value().unwrap()).into()));
            }
            GroupEvent::Assigned(partitions) => {
                partitions.into_keys().for_each(|partition| assert!(self.owned.insert(partition)));
            }
            GroupEvent::Revoking(revocation) => {
                self.commit().await.unwrap();
                self.release(revocation);
            }
            GroupEvent::Lost(partitions) => {
                partitions.iter().for_each(|partition| assert!(self.owned.remove(partition)));
                self.lost.extend(partitions);
            }
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn release(&mut self, revocation: Revocation) {
        revocation.partitions().for_each(|partition| assert!(self.owned.remove(partition)));
        self.revoked.extend(revocation.partitions().cloned());
    }

    pub(crate) async fn until(&mut self, done: impl Fn(&Self) -> bool) {
        until([self], |[member]| done(member)).await;
    }

    pub(crate) async fn until_it_owns(&mut self, count: usize) {
        self.until(|member| member.owned.len() == count).await;
    }

    pub(crate) async fn until_it_has_read(&mut self, count: usize) {
        self.until(|member| member.values.len() >= count).await;
    }

    /// Runs while `work` does.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(soon(work));
        loop {
            tokio::select! {
                result = &mut work => return result,
                event = self.consumer.recv() => self.handle(event.unwrap()).await,
            }
        }
    }

    /// Runs up to the next revocation, which the test then handles.
    pub(crate) async fn revocation(&mut self) -> Revocation {
        loop {
            match soon(self.consumer.recv()).await.unwrap() {
                GroupEvent::Revoking(revocation) => return revocation,
                event => self.handle(event).await,
            }
        }
    }

    /// Runs up to the next error.
    pub(crate) async fn failure(&mut self) -> Error {
        loop {
            match soon(self.consumer.recv()).await {
                Ok(event) => self.handle(event).await,
                Err(error) => return error,
            }
        }
    }
}

/// Runs the members until `done`. No partition may ever have two owners among them.
pub(crate) async fn until<const N: usize>(
    mut members: [&mut Member; N],
    mut done: impl FnMut([&Member; N]) -> bool,
) {
    while !done(members.each_ref().map(|member| &**member)) {
        let next = select_all(members.iter_mut().map(|member| Box::pin(member.consumer.recv())));
        let next = timeout(BEAT, next).await.map(|(event, index, _)| (event.unwrap(), index));
        let Ok((event, index)) = next else { continue };
        if let GroupEvent::Assigned(partitions) = &event {
            for member in &mut members {
                // The former owner may have its news waiting.
                while let Some(partition) = partitions.keys().find(|it| member.owned.contains(it)) {
                    let news = tokio::task::unconstrained(member.consumer.recv()).now_or_never();
                    let Some(Ok(lost @ GroupEvent::Lost(_))) = news else {
                        panic!("{partition} has two owners")
                    };
                    member.handle(lost).await;
                }
            }
        }
        members[index].handle(event).await;
    }
}
