//! Starting, harming and finally auditing the processes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use kafka_txn::testing::faults::FaultyConnector;
use kafka_txn::{Client, ConsumerConfig, Error, Start};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::process::Process;
use super::{INPUT, OUTPUT, Phase, Stage, Victims, copier, reader, sender, teller};

/// How long each step after the healing may take. It is far more than all timeouts together.
pub(super) const PATIENCE: Duration = Duration::from_secs(300);

/// How many processes of each kind there are.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    /// Idempotent producers.
    pub senders: usize,
    /// Transactional producers.
    pub tellers: usize,
    /// Whether the input is copied to the output, exactly once.
    pub copier: bool,
    /// Consumers.
    pub readers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sender,
    Teller,
    Copier,
    Reader,
}

#[derive(Debug)]
struct Life {
    kind: Kind,
    role: String,
    task: JoinHandle<()>,
    connector: FaultyConnector,
    /// A replaced process runs on until it notices, but is not started again.
    replaced: Arc<AtomicBool>,
}

/// The running processes.
#[derive(Debug)]
pub struct Troupe {
    stage: Arc<Stage>,
    random: Rng,
    current: Vec<Life>,
    zombies: Vec<Life>,
}

impl Troupe {
    /// Starts the processes.
    pub fn start(stage: Arc<Stage>, cast: Cast, seed: u64) -> Self {
        let mut troupe =
            Self { stage, random: Rng::with_seed(seed), current: Vec::new(), zombies: Vec::new() };
        let kinds = [
            (Kind::Sender, cast.senders),
            (Kind::Teller, cast.tellers),
            (Kind::Copier, cast.copier.into()),
            (Kind::Reader, cast.readers),
        ];
        for (kind, count) in kinds {
            for number in 0..count {
                let life = troupe.spawn(kind, format!("{kind:?}{number}").to_lowercase());
                troupe.current.push(life);
            }
        }
        troupe
    }

    fn spawn(&mut self, kind: Kind, role: String) -> Life {
        let (process, connector) = self.stage.process(&role, &mut self.random);
        let replaced = Arc::new(AtomicBool::new(false));
        Life { kind, role, task: tokio::spawn(live(kind, process, replaced.clone())), connector, replaced }
    }

    /// Call it once the faults are healed. Every process must finish its work, and every transaction must
    /// end. `lateness` is how long a delayed request may still be on its way, and `auditor` has no faults.
    pub async fn finish(mut self, auditor: &Client, lateness: Duration) {
        let stage = self.stage.clone();
        for zombie in &self.zombies {
            zombie.connector.crash();
            zombie.task.abort();
        }
        let audit = async {
            // A zombie may have fenced its successor and left a transaction open, which then times out.
            self.enter(Phase::Healed, &[Kind::Sender, Kind::Teller]).await?;
            sleep(lateness).await;
            settled(auditor, INPUT).await?;
            self.enter(Phase::InputComplete, &[Kind::Copier]).await?;
            settled(auditor, OUTPUT).await?;
            self.enter(Phase::OutputComplete, &[Kind::Reader]).await?;
            match self.current.iter().any(|life| life.kind == Kind::Copier) {
                true => compare_output(auditor).await,
                false => Ok(()),
            }
        };
        if let Err(finding) = audit.await {
            stage.find("audit", finding);
        }
        self.current.iter().for_each(|life| life.task.abort());
    }

    async fn enter(&mut self, phase: Phase, finishing: &[Kind]) -> Result<(), String> {
        self.stage.enter(phase);
        for Life { role, task, .. } in self.current.iter_mut().filter(|life| finishing.contains(&life.kind)) {
            let ended = timeout(PATIENCE, task)
                .await
                .map_err(|_| format!("{role} made no progress after the healing"))?;
            ended.map_err(|panic| format!("{role}: {panic}"))?;
        }
        Ok(())
    }
}

impl Victims for Troupe {
    /// The transactional ids, which are also the group ids.
    fn transactional_ids(&self) -> Vec<String> {
        let transactional =
            self.current.iter().filter(|life| matches!(life.kind, Kind::Teller | Kind::Copier));
        transactional.map(|life| life.role.clone()).collect()
    }

    /// Crashes a process, pauses one, or starts a successor to one that is paused or even running.
    fn harm_one(&mut self) {
        let index = self.random.usize(..self.current.len());
        let Life { kind, role, connector, task, .. } = &self.current[index];
        let (kind, role, harm) = (*kind, role.clone(), self.random.u32(..4));
        let (pause, replace) = (matches!(harm, 1 | 2), harm != 1);
        if harm == 0 {
            self.stage.note(&role, "CRASHED");
            // The links go first, so that nothing can tidy up on its way out.
            connector.crash();
            task.abort();
        }
        if pause {
            self.stage.pause(&role, connector, &mut self.random);
        }
        if replace && (harm == 0 || matches!(kind, Kind::Teller | Kind::Copier)) {
            self.stage.note(&role, "REPLACED");
            let successor = self.spawn(kind, role);
            let zombie = std::mem::replace(&mut self.current[index], successor);
            zombie.replaced.store(true, Ordering::Relaxed);
            self.zombies.push(zombie);
        }
    }
}

/// Runs a process, and starts it again whenever it stops before its work is done.
async fn live(kind: Kind, mut process: Process, replaced: Arc<AtomicBool>) {
    while !replaced.load(Ordering::Relaxed) {
        process.name = format!("{}.{}", process.role, process.stage.serial());
        let result = match kind {
            Kind::Sender => sender::run(&mut process).await,
            Kind::Teller => teller::run(&mut process).await,
            Kind::Copier => copier::run(&mut process).await,
            Kind::Reader => reader::run(&mut process).await,
        };
        match result {
            Ok(()) => return process.note("done"),
            Err(error) => process.died(&error),
        }
        sleep(process.stage.pace).await;
    }
}

/// Waits until no transaction is open on `topic`.
pub(super) async fn settled(auditor: &Client, topic: &str) -> Result<(), String> {
    let wait = async {
        let partitions = auditor.partitions(topic).await?;
        while auditor
            .watermarks(&partitions)
            .await?
            .values()
            .any(|it| it.last_stable_offset() < it.high_watermark())
        {
            sleep(Duration::from_millis(500)).await;
        }
        Ok::<_, Error>(())
    };
    let waited = timeout(PATIENCE, wait).await.map_err(|_| format!("a transaction hangs on `{topic}`"))?;
    waited.map_err(|error| error.to_string())
}

async fn compare_output(auditor: &Client) -> Result<(), String> {
    let read = async |topic, source: fn(i64, &[u8]) -> Option<i64>| {
        let mut consumer = auditor.consumer(ConsumerConfig::new())?;
        consumer.assign_topic(topic, Start::Beginning).await?;
        consumer.stop_at_current_end().await?;
        let mut offsets = BTreeMap::<i32, Vec<_>>::new();
        while let Some(batch) = consumer.recv().await? {
            let sources =
                batch.iter().map(|record| source(record.offset(), record.value().unwrap_or_default()));
            offsets.entry(batch.partition().partition()).or_default().extend(sources);
        }
        Ok::<_, Error>(offsets)
    };
    let input = read(INPUT, |offset, _| Some(offset)).await.map_err(|error| error.to_string())?;
    let mut output =
        read(OUTPUT, |_, value| copier::source_of(value)).await.map_err(|error| error.to_string())?;
    for (partition, inputs) in input {
        let outputs = output.remove(&partition).unwrap_or_default();
        if let Some(at) = (0..inputs.len().max(outputs.len())).find(|&at| inputs.get(at) != outputs.get(at)) {
            let (input, output) = (inputs.get(at).copied().flatten(), outputs.get(at).copied().flatten());
            return Err(format!(
                "output {at} of partition {partition} is from offset {output:?}, not {input:?}"
            ));
        }
    }
    output
        .pop_first()
        .map_or(Ok(()), |(partition, _)| Err(format!("partition {partition} has output and no input")))
}
