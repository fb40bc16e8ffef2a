//! [`Consumer`] for [`BaseConsumer`]: from rust-rdkafka's arguments, and to its errors.

use std::pin::pin;

use kafka_txn::{Position, TopicPartition};
use tokio::sync::oneshot;

use super::BaseConsumer;
use crate::client::Client;
use crate::consumer::commits::{Mark, Marks, marks_of};
use crate::consumer::reader::Reader;
use crate::consumer::{
    CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol, lookups,
};
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code, without_nul};
use crate::groups::GroupList;
use crate::message::BorrowedMessage;
use crate::metadata::Metadata;
use crate::topic_partition_list::{Offset, TopicPartitionList};
use crate::util::{Deadline, Timeout};

impl<C: ConsumerContext> BaseConsumer<C> {
    fn commit_chosen(&self, mode: CommitMode, choose: impl FnOnce(&mut Reader) -> Marks) -> KafkaResult<()> {
        if matches!(mode, CommitMode::Async) {
            return self.shared.commit(choose, None);
        }
        let (caller, result) = oneshot::channel();
        self.shared.commit(choose, Some(caller))?;
        // Each commit has a time limit of its own.
        let result = self.client.block_on(Deadline::after(Timeout::Never), pin!(result));
        result.and_then(Result::ok).unwrap_or(Err(KafkaError::Canceled))
    }

    fn store(&self, key: &TopicPartition, position: Position) -> KafkaResult<()> {
        self.shared
            .with(|state| state.reader.store(key, Mark::new(position, "")))
            .map_err(KafkaError::StoreOffset)
    }

    fn move_to(&self, key: &TopicPartition, offset: Offset) -> Result<(), Code> {
        offset.to_raw().ok_or(Code::InvalidArgument)?;
        self.shared.change(|state| state.reader.seek(key, offset)).then_some(()).ok_or(Code::State)
    }

    fn set_paused(&self, partitions: &TopicPartitionList, paused: bool) -> KafkaResult<()> {
        let keys = partitions.keys();
        self.shared.with(|state| keys.iter().for_each(|key| state.reader.set_paused(key, paused)));
        Ok(())
    }

    fn group_id(&self) -> Result<String, Code> {
        self.shared.with(|state| state.group.as_ref().map(|it| it.id.clone())).ok_or(Code::UnknownGroup)
    }
}

fn in_words(code: Code) -> KafkaError {
    KafkaError::Subscription(code.text().to_owned())
}

fn by_name(code: Code) -> KafkaError {
    KafkaError::Subscription(code.name())
}

impl<C> Consumer<C> for BaseConsumer<C>
where
    C: ConsumerContext,
{
    fn client(&self) -> &Client<C> {
        &self.client
    }

    fn group_metadata(&self) -> Option<ConsumerGroupMetadata> {
        ConsumerGroupMetadata::of(&self.shared)
    }

    fn subscribe(&self, topics: &[&str]) -> KafkaResult<()> {
        self.shared.subscribe(topics).map_err(in_words)
    }

    fn unsubscribe(&self) {
        self.shared.unsubscribe();
    }

    fn assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.reassign(None, assignment).map_err(in_words)
    }

    fn unassign(&self) -> KafkaResult<()> {
        self.assign(&TopicPartitionList::with_capacity(0))
    }

    fn incremental_assign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.reassign(Some(&[]), assignment).map_err(by_name)
    }

    fn incremental_unassign(&self, assignment: &TopicPartitionList) -> KafkaResult<()> {
        self.shared.reassign(Some(&assignment.keys()), &TopicPartitionList::with_capacity(0)).map_err(by_name)
    }

    fn seek<T: Into<Timeout>>(&self, topic: &str, partition: i32, offset: Offset, _: T) -> KafkaResult<()> {
        let key = TopicPartition::new(without_nul(topic)?, partition);
        self.move_to(&key, offset).map_err(|code| KafkaError::Seek(code.text().to_owned()))
    }

    fn seek_partitions<T: Into<Timeout>>(
        &self,
        list: TopicPartitionList,
        _: T,
    ) -> KafkaResult<TopicPartitionList> {
        if list.count() == 0 {
            return Err(KafkaError::Seek(Code::InvalidArgument.name()));
        }
        list.entries().for_each(|entry| entry.set_result(self.move_to(entry.key(), entry.offset())));
        Ok(list)
    }

    fn commit(&self, topic_partition_list: &TopicPartitionList, mode: CommitMode) -> KafkaResult<()> {
        let marks = marks_of(topic_partition_list);
        self.commit_chosen(mode, |_| marks)
    }

    fn commit_consumer_state(&self, mode: CommitMode) -> KafkaResult<()> {
        self.commit_chosen(mode, Reader::uncommitted)
    }

    fn commit_message(&self, message: &BorrowedMessage<'_>, mode: CommitMode) -> KafkaResult<()> {
        let (key, position) = message.next_position();
        self.commit_chosen(mode, |_| vec![(key, Mark::new(position, ""))])
    }

    fn store_offset(&self, topic: &str, partition: i32, offset: i64) -> KafkaResult<()> {
        let next = offset
            .checked_add(1)
            .filter(|&it| it >= 0)
            .ok_or(KafkaError::StoreOffset(Code::InvalidArgument))?;
        self.store(&TopicPartition::new(without_nul(topic)?, partition), Position::new(next))
    }

    fn store_offset_from_message(&self, message: &BorrowedMessage<'_>) -> KafkaResult<()> {
        let (key, position) = message.next_position();
        self.store(&key, position)
    }

    /// As with librdkafka, this fails only if no offset was stored, and each entry has its own error.
    fn store_offsets(&self, tpl: &TopicPartitionList) -> KafkaResult<()> {
        let stored = self.shared.with(|state| {
            if state.reader.stores_offsets {
                return Err(Code::InvalidArgument);
            }
            let results = tpl.entries().map(|entry| {
                let result = Mark::of(&entry).map_or(Ok(()), |mark| state.reader.store(entry.key(), mark));
                entry.set_result(result);
                result
            });
            results.reduce(Result::or).unwrap_or(Ok(()))
        });
        stored.map_err(KafkaError::StoreOffset)
    }

    fn subscription(&self) -> KafkaResult<TopicPartitionList> {
        let names = self.shared.with(|state| state.group.as_ref().map(|it| it.subscribed.clone()));
        let names = names.ok_or(KafkaError::MetadataFetch(Code::UnknownGroup))?;
        Ok(names.into_iter().map(|name| (name, -1, Offset::Invalid)).collect())
    }

    fn assignment(&self) -> KafkaResult<TopicPartitionList> {
        self.group_id().map_err(KafkaError::MetadataFetch)?;
        Ok(self.shared.with(|state| state.reader.assignment()))
    }

    fn assignment_lost(&self) -> bool {
        self.shared.with(|state| state.group.as_ref().is_some_and(|group| group.is_lost()))
    }

    fn committed<T: Into<Timeout>>(&self, timeout: T) -> KafkaResult<TopicPartitionList> {
        self.committed_offsets(self.assignment()?, timeout)
    }

    fn committed_offsets<T: Into<Timeout>>(
        &self,
        tpl: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        let (group, keys) = (self.group_id().map_err(KafkaError::MetadataFetch)?, tpl.keys());
        let found =
            self.client.ask(timeout, async |cluster| lookups::committed(cluster, &group, &keys).await);
        let found = found.map_err(KafkaError::MetadataFetch)?;
        for mut entry in tpl.entries() {
            let mark = found.get(entry.key());
            entry.put_offset(mark.map_or(Offset::Invalid, |it| Offset::Offset(it.position.offset())));
            entry.set_metadata(mark.and_then(|it| it.metadata.as_deref()).unwrap_or_default());
            entry.set_result(Ok(()));
        }
        Ok(tpl)
    }

    fn offsets_for_timestamp<T: Into<Timeout>>(
        &self,
        timestamp: i64,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        let mut times = self.assignment()?;
        times.set_all_offsets(Offset::Offset(timestamp))?;
        self.offsets_for_times(times, timeout)
    }

    fn offsets_for_times<T: Into<Timeout>>(
        &self,
        times: TopicPartitionList,
        timeout: T,
    ) -> KafkaResult<TopicPartitionList> {
        if times.count() == 0 {
            return Err(KafkaError::MetadataFetch(Code::InvalidArgument));
        }
        let isolation = self.client.link.isolation;
        let found = self
            .client
            .ask(timeout, async |cluster| lookups::offsets_for_times(cluster, isolation, &times).await);
        let found =
            found.and_then(|it| it.ok_or(Code::UnknownPartition)).map_err(KafkaError::MetadataFetch)?;
        times
            .entries()
            .for_each(|it| it.put_offset(found.get(it.key()).map_or(Offset::End, |&at| Offset::Offset(at))));
        Ok(times)
    }

    fn position(&self) -> KafkaResult<TopicPartitionList> {
        self.group_id().map_err(KafkaError::MetadataFetch)?;
        Ok(self.shared.with(|state| state.reader.positions()))
    }

    fn fetch_metadata<T: Into<Timeout>>(&self, topic: Option<&str>, timeout: T) -> KafkaResult<Metadata> {
        self.client.fetch_metadata(topic, timeout)
    }

    fn fetch_watermarks<T: Into<Timeout>>(
        &self,
        topic: &str,
        partition: i32,
        timeout: T,
    ) -> KafkaResult<(i64, i64)> {
        self.client.fetch_watermarks(topic, partition, timeout)
    }

    fn fetch_group_list<T: Into<Timeout>>(&self, group: Option<&str>, timeout: T) -> KafkaResult<GroupList> {
        self.client.fetch_group_list(group, timeout)
    }

    fn pause(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        self.set_paused(partitions, true)
    }

    fn resume(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        self.set_paused(partitions, false)
    }

    fn rebalance_protocol(&self) -> RebalanceProtocol {
        self.shared
            .with(|state| state.group.as_ref().map_or(RebalanceProtocol::None, |group| group.protocol()))
    }
}
