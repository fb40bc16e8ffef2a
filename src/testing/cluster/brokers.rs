//! Which brokers run, which of them coordinates what, and failover between them.

use std::time::Duration;

use kafka_protocol::ResponseError;

use super::ClusterError;
use super::state::State;
use crate::Address;

/// The partitions of each of Kafka's two internal topics. The ids in one shard share a coordinator.
const SHARDS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Group,
    Transaction,
}

pub(super) struct Broker {
    pub address: Address,
    pub running: bool,
    /// Whether metadata lists it among the replicas.
    pub is_replica: bool,
    pub throttle: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Shard {
    pub coordinator: Option<i32>,
    pub epoch: i32,
}

pub(super) struct Brokers {
    by_id: Vec<Broker>,
    /// Indexed by [`Role`], then by [`shard_of`].
    shards: [[Shard; SHARDS]; 2],
}

/// Kafka's rule: Java's `String.hashCode`, made positive.
pub(super) fn shard_of(id: &str) -> usize {
    let hash = id.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % SHARDS
}

impl Brokers {
    pub(super) fn new(addresses: Vec<Address>) -> Self {
        let shard = |index| Shard { coordinator: Some((index % addresses.len()) as i32), epoch: 0 };
        let shards = [std::array::from_fn(shard), std::array::from_fn(|index| shard(index + 1))];
        let broker = |address| Broker { address, running: true, is_replica: true, throttle: Duration::ZERO };
        Self { by_id: addresses.into_iter().map(broker).collect(), shards }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (i32, &Broker)> {
        (0..).zip(&self.by_id)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = i32> {
        self.all().filter(|(_, broker)| broker.running).map(|(id, _)| id)
    }

    pub(super) fn get(&self, id: i32) -> Option<&Broker> {
        self.by_id.get(usize::try_from(id).ok()?)
    }

    pub(super) fn get_mut(&mut self, id: i32) -> Result<&mut Broker, ClusterError> {
        let broker = usize::try_from(id).ok().and_then(|index| self.by_id.get_mut(index));
        broker.ok_or(ClusterError::UnknownBroker(id))
    }

    pub(super) fn is_running(&self, id: i32) -> bool {
        self.get(id).is_some_and(|broker| broker.running)
    }

    pub(super) fn require_running(&self, id: i32) -> Result<(), ClusterError> {
        let broker = self.get(id).ok_or(ClusterError::UnknownBroker(id))?;
        if broker.running { Ok(()) } else { Err(ClusterError::BrokerStopped(id)) }
    }

    pub(super) fn addresses(&self) -> Vec<Address> {
        self.by_id.iter().map(|broker| broker.address.clone()).collect()
    }

    pub(super) fn id_at(&self, address: &Address) -> Option<i32> {
        self.all().find(|(_, broker)| broker.address == *address).map(|(id, _)| id)
    }

    /// Deals the running brokers out in turn.
    pub(super) fn pick(&self, turn: usize) -> Option<i32> {
        self.running().nth(turn.checked_rem(self.running().count())?)
    }

    pub(super) fn shard(&self, role: Role, id: &str) -> Shard {
        self.shards[role as usize][shard_of(id)]
    }

    pub(super) fn require_coordinator(&self, role: Role, id: &str, broker: i32) -> Result<(), ResponseError> {
        if self.shard(role, id).coordinator == Some(broker) {
            Ok(())
        } else {
            Err(ResponseError::NotCoordinator)
        }
    }
}

impl State {
    pub(super) fn stop_broker(&mut self, id: i32) -> Result<(), ClusterError> {
        self.brokers.require_running(id)?;
        self.brokers.get_mut(id)?.running = false;
        for partition in self.topics.values_mut().flat_map(|topic| &mut topic.partitions) {
            partition.stopped_at.insert(id, partition.log.end_offset());
        }
        self.replace_leader(Some(id));
        Ok(())
    }

    pub(super) fn start_broker(&mut self, id: i32) -> Result<(), ClusterError> {
        if std::mem::replace(&mut self.brokers.get_mut(id)?.running, true) {
            return Err(ClusterError::Invalid(format!("broker {id} is already running")));
        }
        self.brokers.get_mut(id)?.is_replica = true;
        self.replace_leader(None);
        self.retry_stalled_markers();
        Ok(())
    }

    /// Hands everything that `former` leads or coordinates to the running brokers.
    fn replace_leader(&mut self, former: Option<i32>) {
        let partitions = self.topics.values_mut().flat_map(|topic| &mut topic.partitions);
        for (turn, partition) in partitions.filter(|partition| partition.leader == former).enumerate() {
            partition.elect(self.brokers.pick(turn));
        }
        for role in [Role::Group, Role::Transaction] {
            for shard in 0..SHARDS {
                if self.brokers.shards[role as usize][shard].coordinator == former {
                    self.load_shard(role, shard, self.brokers.pick(shard));
                }
            }
        }
    }

    pub(super) fn load_shard(&mut self, role: Role, index: usize, coordinator: Option<i32>) {
        let shard = &mut self.brokers.shards[role as usize][index];
        *shard = Shard { coordinator, epoch: shard.epoch.saturating_add(1) };
        if role == Role::Transaction {
            // Kafka does not write the previous epoch to its transaction log.
            for (_, transaction) in self.transactions.iter_mut().filter(|(id, _)| shard_of(id) == index) {
                transaction.previous_epoch = None;
            }
        } else {
            self.reload_groups(index);
        }
    }
}
