//! The calls that change the subscription or the assignment, with librdkafka's refusals.

use std::collections::BTreeSet;

use kafka_txn::TopicPartition;

use super::{Code, Shared, State};
use crate::consumer::RebalanceProtocol;
use crate::consumer::membership::Group;
use crate::topic_partition_list::TopicPartitionList;

impl Shared {
    pub(in crate::consumer) fn subscribe(&self, names: &[&str]) -> Result<(), Code> {
        self.change(|state| {
            state.open_group(self)?.subscribe(names)?;
            self.listen(state);
            Ok::<_, Code>(())
        })?;
        for name in names.iter().filter(|name| self.link.creates_topics && !name.starts_with('^')) {
            let (cluster, name) = (self.link.cluster.clone(), (*name).to_owned());
            self.link.runtime.spawn(async move { cluster.demand_topic(&name).await });
        }
        Ok(())
    }

    pub(in crate::consumer) fn unsubscribe(&self) {
        self.change(|state| {
            state.group.iter_mut().for_each(Group::unsubscribe);
            self.listen(state);
        });
    }

    /// Adds `added` in place of `removed`, or with `None` in place of everything. That also answers a revocation.
    pub(in crate::consumer) fn reassign(
        &self,
        removed: Option<&[TopicPartition]>,
        added: &TopicPartitionList,
    ) -> Result<(), Code> {
        self.change(|state| {
            let group = if added.count() > 0 { state.open_group(self) } else { state.group() }?;
            if let (RebalanceProtocol::Eager, Some(_)) | (RebalanceProtocol::Cooperative, None) =
                (group.protocol(), removed)
            {
                return Err(Code::State);
            }
            let keys = added.keys();
            if !keys.is_empty() {
                group.note_assignment();
            }
            let is_valid = added.entries().all(|it| it.offset().to_raw().is_some() && it.partition() >= 0);
            if !is_valid || BTreeSet::from_iter(&keys).len() < keys.len() {
                return Err(Code::InvalidArgument);
            }
            match removed {
                Some(_) if keys.iter().any(|key| state.reader.has(key)) => return Err(Code::Conflict),
                Some(removed) if !removed.iter().all(|key| state.reader.has(key)) => {
                    return Err(Code::InvalidArgument);
                }
                Some(removed) => state.unassign(removed),
                None => state.unassign(&state.reader.keys()),
            }
            added.entries().for_each(|it| state.reader.assign(it.key(), it.offset()));
            self.release(state);
            Ok(())
        })
    }

    /// Lets go of revoked partitions, whether or not the program ever assigned them.
    pub(in crate::consumer) fn give_up(&self, revoked: &[TopicPartition]) {
        self.change(|state| {
            state.unassign(revoked);
            self.release(state);
        });
    }

    /// Answers a revocation that the program was told of, if there is one.
    pub(in crate::consumer) fn give_up_revoked(&self) {
        let open = |state: &mut State| {
            Some(state.group.as_ref().filter(|it| it.awaits_release())?.departing().cloned().collect())
        };
        self.with(open).into_iter().for_each(|revoked: Vec<_>| self.give_up(&revoked));
    }

    fn release(&self, state: &mut State) {
        let Some(group) = state.group.as_mut().filter(|it| it.awaits_release()) else { return };
        // The member keeps a partition until the commits that it has for it are answered.
        state.commits.launch(group);
        group.release();
        self.listen(state);
    }
}

impl State {
    fn group(&mut self) -> Result<&mut Group, Code> {
        self.group.as_mut().ok_or(Code::UnknownGroup)
    }

    fn open_group(&mut self, shared: &Shared) -> Result<&mut Group, Code> {
        match (shared.link.events.fatal(), self.is_closing) {
            (Some(_), _) => Err(Code::Fatal),
            (None, true) => Err(Code::BrokerDestroy),
            (None, false) => self.group(),
        }
    }

    /// Under `enable.auto.commit`, this commits what was stored for them.
    pub(super) fn unassign(&mut self, keys: &[TopicPartition]) {
        let marks: Vec<_> =
            keys.iter().filter_map(|key| Some((key.clone(), self.reader.unassign(key)?))).collect();
        let committer = self.group.as_ref().filter(|group| self.commits_by_itself && !group.is_lost());
        if let Some(group) = committer.filter(|_| !marks.is_empty())
            && let Err(error) = self.commits.push(marks, None, group)
        {
            self.commits.report(Err(error), TopicPartitionList::with_capacity(0));
        }
    }
}
