//! The checkpoint sink under seeded faults, in an engine that can be killed or paused at any step.
//!
//! A step is the moment before each call of the sink or the store, and both sides of each request.

mod engine;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use engine::Engine;
use fastrand::Rng;
use kafka_txn::testing::{Cluster, Fault, Faults};
use kafka_txn::{Client, ConsumerConfig, Error, Start};
use tokio::time::{sleep, timeout};
use world::{INPUTS, Life, OUTPUT, World};

use super::requests;

const CHAOS: Duration = Duration::from_secs(20);
/// Far below the sink's transaction timeout, so that no timeout can do recovery's work.
const PATIENCE: Duration = Duration::from_secs(300);
const PAST_EVERY_TIMEOUT: Duration = Duration::from_secs(1000);
/// About as many steps as a run has.
const USUAL_STEPS: usize = 500;

/// What happens at a step.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Kill,
    /// A successor starts, and the paused process resumes later.
    Pause,
    RestartBroker,
    ChangeTransactionVersion,
    TimeOutTransaction,
}

/// What came of one run.
#[derive(Debug, Default, PartialEq)]
pub struct Run {
    /// What is wrong. Empty if the run is clean.
    pub findings: Vec<String>,
    /// Every request, step and outcome in order of time, if a trace was asked for.
    pub trace: Vec<String>,
    /// How many steps it had.
    pub steps: usize,
    /// How many recoveries had a prepared transaction to commit.
    pub recoveries: usize,
    /// Whether a recovery reported a loss, which ends the run.
    pub lost: bool,
}

/// Runs one seed, with blows at the steps that it draws.
pub fn run(seed: u64, traced: bool) -> Run {
    use Blow::*;
    let mut random = Rng::with_seed(!seed);
    let kinds = [Kill, Kill, Kill, Pause, Pause, RestartBroker, ChangeTransactionVersion, TimeOutTransaction];
    let blows =
        (0..random.usize(..8)).map(|_| (random.usize(..USUAL_STEPS), kinds[random.usize(..kinds.len())]));
    run_with(seed, blows.collect(), traced)
}

/// Runs one seed again and again, with a kill and then a pause at each of its steps. Returns the runs.
pub fn at_every_step(seed: u64) -> impl Iterator<Item = Run> {
    let steps = run_with(seed, BTreeMap::new(), false).steps;
    (0..steps).flat_map(|step| [(step, Blow::Kill), (step, Blow::Pause)]).map(move |blow| {
        let mut run = run_with(seed, [blow].into(), false);
        run.findings.iter_mut().for_each(|finding| *finding = format!("seed {seed}, {blow:?}: {finding}"));
        run
    })
}

fn run_with(seed: u64, blows: BTreeMap<usize, Blow>, traced: bool) -> Run {
    super::on_paused_clock(simulate(Rng::with_seed(seed), blows, traced))
}

async fn simulate(mut random: Rng, blows: BTreeMap<usize, Blow>, traced: bool) -> Run {
    let (cluster, description) = super::world::cluster(&mut random, false);
    let partitions = random.i32(1..=2);
    cluster.create_topic(OUTPUT, partitions).expect("a new topic");
    let world = Arc::new(World::new(blows, partitions, traced));
    world.note("setup", description);

    let faults = Faults::new();
    faults.set_journal_length(if traced { 1_000_000 } else { 0 });
    let (mut latencies, slowest) = (random.fork(), random.choice([0, 2, 20]).unwrap_or(0));
    faults.set_latency(move |_| Duration::from_millis(latencies.u64(..=slowest)));
    let stepper = world.clone();
    faults.on_any().choose(move |request| {
        // The request dies with its sender, or arrives just after.
        [Fault::drop_request(), Fault::delay_request(Duration::from_millis(5))]
            .into_iter()
            .find(|_| stepper.step(request.client_id()))
    });
    requests::inject(&faults, random.fork());
    let healer = faults.clone();
    tokio::spawn(async move {
        sleep(CHAOS).await;
        healer.clear();
    });

    if timeout(PATIENCE, supervise(&world, &cluster, &faults, random)).await.is_err() {
        world.find("the job did not finish");
    }
    faults.clear();
    // Zombies resume and give up, and delayed requests arrive. After a loss, recovery rightly aborts nothing.
    sleep(if world.state().gave_up.is_some() { PAST_EVERY_TIMEOUT } else { 10 * requests::LATEST }).await;
    match read_output(&cluster).await {
        Ok(output) => world.audit(&cluster, output),
        Err(error) => world.find(error),
    }
    world.conclude(faults.journal())
}

/// Keeps one engine running, and deals the blows, until the job is done or has given up.
async fn supervise(world: &Arc<World>, cluster: &Cluster, faults: &Faults, mut random: Rng) {
    loop {
        let (life, connector) = (world.new_life(), faults.connector(cluster.connector()));
        let builder =
            Client::builder([cluster.bootstrap()]).connector(connector.clone()).simulated(random.u64(..));
        let mut task = tokio::spawn(Engine::new(world.clone(), life.clone(), random.fork()).run(builder));
        loop {
            let blow = tokio::select! {
                biased;
                blow = world.next_blow() => blow,
                ended = &mut task => match ended.expect("the engine does not panic") {
                    true => return,
                    false => break,
                },
            };
            world.note(&life.name, format_args!("{blow:?}"));
            match blow {
                Blow::Kill => {
                    connector.crash();
                    break task.abort();
                }
                Blow::Pause => break pause(&life, connector, Duration::from_millis(random.u64(1..4000))),
                _ => harm_cluster(blow, world, cluster, &mut random),
            }
        }
        sleep(Duration::from_millis(random.u64(..200))).await;
    }
}

fn pause(life: &Life, connector: kafka_txn::testing::faults::FaultyConnector, time: Duration) {
    life.pause(time);
    connector.freeze();
    tokio::spawn(async move {
        sleep(time).await;
        connector.thaw();
    });
}

fn harm_cluster(blow: Blow, world: &World, cluster: &Cluster, random: &mut Rng) {
    match blow {
        Blow::RestartBroker => {
            cluster.restart_broker(random.i32(0..cluster.addresses().len() as i32)).expect("the broker runs")
        }
        Blow::ChangeTransactionVersion => {
            cluster.set_transaction_version(random.i16(1..=2)).expect("Kafka 4")
        }
        _ => {
            let open = cluster.open_transactions();
            let expired = random
                .choice(&open)
                .is_some_and(|it| cluster.expire_transaction(it.transactional_id()).is_ok());
            world.state().timed_out |= expired;
        }
    }
}

/// The number of the input behind each visible record.
async fn read_output(cluster: &Cluster) -> Result<Vec<u64>, Error> {
    let client =
        Client::builder([cluster.bootstrap()]).connector(cluster.connector()).simulated(0).connect().await?;
    let mut consumer = client.consumer(ConsumerConfig::new())?;
    consumer.assign_topic(OUTPUT, Start::Beginning).await?;
    consumer.stop_at_current_end().await?;
    let mut inputs = Vec::new();
    while let Some(batch) = consumer.recv().await? {
        let values = batch.iter().map(|record| String::from_utf8_lossy(record.value().unwrap_or_default()));
        inputs.extend(
            values.map(|value| value.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or(INPUTS)),
        );
    }
    Ok(inputs)
}
