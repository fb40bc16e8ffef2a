use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::protocol::Request;
use protocol_tests::raw::Committer;

use super::{Protocol, Topic, Txn, code, eventually, requests, result, text, unique};

/// A group's offset for one partition, and what its commits say.
#[derive(Clone)]
pub(crate) struct Group<'a> {
    pub topic: &'a Topic<'a>,
    pub id: String,
    pub coordinator: i32,
    pub partition: i32,
    pub generation: i32,
    pub member: Option<String>,
    pub instance_id: Option<&'static str>,
    pub metadata: String,
}

impl<'a> Topic<'a> {
    pub(crate) async fn group(&'a self) -> Group<'a> {
        let id = unique("group");
        let coordinator = self.kafka.coordinator(0, &id).await;
        let group = Group {
            topic: self,
            id,
            coordinator,
            partition: 0,
            generation: -1,
            member: None,
            instance_id: None,
            metadata: String::new(),
        };
        eventually("the group coordinator", async || group.offset(false).await.ok()).await;
        group
    }
}

impl Group<'_> {
    /// A generation without a member comes from one that no group knows.
    pub(crate) fn member_id(&self) -> &str {
        self.member.as_deref().unwrap_or(if self.generation < 0 { "" } else { "member" })
    }

    fn committer(&self) -> Committer<'_> {
        let Self { id, generation, instance_id, .. } = self;
        Committer { group: id, generation: *generation, member: self.member_id(), instance: *instance_id }
    }

    /// Asks the coordinator, again if it is not available. Kafka 3.9 says so about an empty group that it is
    /// dropping, which it does whenever any test deletes a topic.
    pub(super) async fn ask<R: Request>(
        &self,
        request: &R,
        newest_version: i16,
        code_of: fn(&R::Response) -> i16,
    ) -> R::Response {
        eventually("the group coordinator", async || {
            let response = self.topic.kafka.call_up_to(self.coordinator, request, newest_version).await;
            (code_of(&response) != code::COORDINATOR_NOT_AVAILABLE).then_some(response)
        })
        .await
    }

    /// As [`ask`](Self::ask), for the code alone.
    pub(super) async fn code<R: Request>(
        &self,
        request: &R,
        newest_version: i16,
        code_of: fn(&R::Response) -> i16,
    ) -> i16 {
        code_of(&self.ask(request, newest_version, code_of).await)
    }

    pub(crate) async fn commit(&self, offset: i64) -> i16 {
        self.commit_up_to(8, offset).await
    }

    pub(crate) async fn commit_up_to(&self, version: i16, offset: i64) -> i16 {
        let mut request = requests::offset_commit(self.committer(), &self.topic.name, self.partition, offset);
        request.topics[0].partitions[0].committed_metadata = Some(text(&self.metadata));
        self.code(&request, version, |reply| reply.topics[0].partitions[0].error_code).await
    }

    /// Sends TxnOffsetCommit, and nothing else.
    pub(crate) async fn commit_in(&self, txn: &Txn<'_>, offset: i64) -> i16 {
        let (committer, topic) = (self.committer(), &self.topic.name);
        let request =
            requests::txn_offset_commit(&txn.id, txn.producer, committer, topic, self.partition, offset);
        self.code(&request, txn.protocol.cap(4), |reply| reply.topics[0].partitions[0].error_code).await
    }

    /// Puts an offset in the transaction, adding the group first if the protocol needs that.
    pub(crate) async fn write_in(&self, txn: &Txn<'_>, offset: i64) {
        if txn.protocol == Protocol::V1 {
            assert_eq!(txn.add_offsets(self).await, code::NONE);
        }
        assert_eq!(self.commit_in(txn, offset).await, code::NONE);
    }

    pub(crate) async fn offset(&self, require_stable: bool) -> Result<i64, i16> {
        // In v1, Kafka 3.9 reports trouble with the coordinator by leaving the partition out.
        let found = self.fetch(true, require_stable).await?.pop();
        let (error_code, offset) = found.ok_or(code::COORDINATOR_NOT_AVAILABLE)?;
        result(error_code, offset)
    }

    /// The code and offset of this partition if `named`, and otherwise of all that the group has.
    pub(crate) async fn fetch(&self, named: bool, require_stable: bool) -> Result<Vec<(i16, i64)>, i16> {
        let kafka = self.topic.kafka;
        let (version, wanted) = (kafka.version::<OffsetFetchRequest>(), (&*self.topic.name, self.partition));
        let mut request = requests::offset_fetch(version, &self.id, named.then_some(wanted), require_stable);
        if version < 8 {
            let response = kafka.call(self.coordinator, &request).await;
            let found = response.topics.iter().flat_map(|topic| &topic.partitions);
            return result(
                response.error_code,
                found.map(|found| (found.error_code, found.committed_offset)).collect(),
            );
        }
        request.groups[0].member_id = self.member.as_deref().map(text);
        request.groups[0].member_epoch = self.generation;
        let response = kafka.call(self.coordinator, &request).await.groups.remove(0);
        let found = response.topics.iter().flat_map(|topic| &topic.partitions);
        result(response.error_code, found.map(|found| (found.error_code, found.committed_offset)).collect())
    }
}
