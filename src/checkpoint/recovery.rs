//! Committing what a checkpoint names, and then aborting whatever else earlier incarnations left open.

use futures_util::{StreamExt, stream};

use super::{CheckpointConfig, CheckpointError, CheckpointSink, SinkSnapshot, leftovers};
use crate::lean::VecMap;
use crate::{Client, Error, ErrorKind, PreparedCommitError, PreparedToken};

pub(super) const AT_ONCE: usize = 16;
/// How many failures an error spells out.
const LISTED: usize = 8;

impl CheckpointSink {
    /// Starts an incarnation, and returns the sink of each worker. `snapshots` are those of all workers in the newest
    /// durable checkpoint, or none if there is no checkpoint yet.
    ///
    /// It commits what they name. Only if all of that is committed does it fence the earlier incarnations and abort the
    /// rest of their output, so that readers need not wait for a timeout.
    ///
    /// An older checkpoint is refused as [stale](ErrorKind::StaleCheckpoint) if a later one's commit still shows, unless
    /// [replay is allowed](CheckpointConfig::allow_replay). It does not always show.
    ///
    /// Until a sink has written, it is safe to repeat, and to drop. It needs Kafka 3.0.
    pub async fn recover(
        client: &Client,
        config: &CheckpointConfig,
        snapshots: &[SinkSnapshot],
    ) -> Result<Vec<Self>, CheckpointError> {
        config.validate()?;
        ensure_whole(config, snapshots)?;
        ensure_newest(client, config).await?;
        for worker in 0..config.workers {
            if exists(client, &config.id(config.incarnation, worker, 0)).await? {
                let CheckpointConfig { name, incarnation, .. } = config;
                let why = format_args!(
                    "incarnation {incarnation} of `{name}` has run before: claim a higher one, or choose another name"
                );
                return Err(Error::config(why).into());
            }
        }
        let tokens: Vec<_> = snapshots.iter().flat_map(|snapshot| &snapshot.tokens).collect();
        commit_all(client, &tokens).await?;
        leftovers::abort(client, config, snapshots).await?;
        let restored = snapshots.first().map(|it| it.checkpoint);
        Ok((0..config.workers)
            .map(|worker| Self::after_recovery(client, config, worker, restored))
            .collect::<Result<_, _>>()?)
    }
}

/// The transactions of a missing snapshot would be aborted as leftovers.
fn ensure_whole(config: &CheckpointConfig, snapshots: &[SinkSnapshot]) -> Result<(), Error> {
    let Some(first) = snapshots.first() else { return Ok(()) };
    if let Some(SinkSnapshot { name, .. }) = snapshots.iter().find(|it| it.name != config.name) {
        return Err(Error::config(format_args!("a snapshot belongs to `{name}`, not to `{}`", config.name)));
    }
    let origin = |it: &SinkSnapshot| (it.incarnation, it.checkpoint, it.workers);
    if snapshots.iter().any(|it| origin(it) != origin(first)) {
        return Err(Error::config("the snapshots are not all from the same checkpoint"));
    }
    let workers: VecMap<_, _> = snapshots.iter().map(|it| (it.worker, it)).collect();
    if let Some(missing) = (0..first.workers).find(|worker| !workers.contains_key(worker)) {
        let why = format_args!("checkpoint {} lacks the snapshot of worker {missing}", first.checkpoint);
        return Err(Error::config(why));
    }
    if first.incarnation >= config.incarnation {
        let kind =
            if first.incarnation == config.incarnation { ErrorKind::Config } else { ErrorKind::Fenced };
        let (theirs, ours) = (first.incarnation, config.incarnation);
        return Err(Error::new(
            kind,
            format_args!("incarnation {ours} cannot follow the checkpoint's, which is {theirs}"),
        ));
    }
    Ok(())
}

pub(super) async fn ensure_newest(client: &Client, config: &CheckpointConfig) -> Result<(), Error> {
    let CheckpointConfig { name, incarnation, .. } = config;
    match exists(client, &config.tombstone(*incarnation)).await? {
        true => Err(Error::new(
            ErrorKind::Fenced,
            format_args!("incarnation {incarnation} of `{name}` has a successor"),
        )),
        false => Ok(()),
    }
}

pub(super) async fn exists(client: &Client, id: &str) -> Result<bool, Error> {
    Ok(client.describe_transaction(id).await?.is_some())
}

/// One loss does not keep the others from committing before they time out too.
async fn commit_all(client: &Client, tokens: &[&PreparedToken]) -> Result<(), CheckpointError> {
    let commits: Vec<_> = tokens.iter().map(|token| client.commit_prepared(token)).collect();
    let results: Vec<_> = stream::iter(commits).buffered(AT_ONCE).collect().await;
    let mut failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    // Whatever can still be saved comes first. A loss is reported again by the next attempt.
    failures.sort_by_key(|failure| match failure {
        PreparedCommitError::Unknown(cause) if cause.is_retriable() => 0,
        PreparedCommitError::Lost(_) => 1,
        PreparedCommitError::Unknown(_) => 2,
    });
    let Some((first, others)) = failures.split_first() else { return Ok(()) };
    let others: String = others.iter().take(LISTED).map(|other| format!("; {other}")).collect();
    let tally =
        format!("{} of {} transactions are not known to be committed{others}", failures.len(), tokens.len());
    let cause = first.cause().clone().explained(Some(&tally));
    Err(match first {
        PreparedCommitError::Lost(_) => CheckpointError::Lost(cause),
        PreparedCommitError::Unknown(_) => CheckpointError::Unknown(cause),
    })
}
