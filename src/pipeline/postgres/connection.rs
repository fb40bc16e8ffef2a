//! A connection that is thrown away after any failure, since it may be in the middle of a transaction.

use std::error::Error as _;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{Client, Config, Error, Socket};

use super::{Postgres, Table};
use crate::pipeline::error::{ProcessError, Verdict};

/// The advisory lock under which tables are created: `CREATE TABLE IF NOT EXISTS` fails in a race.
const SET_UP_LOCK: i64 = i64::from_be_bytes(*b"kafkatxn");

pub(super) type Dial = Box<dyn Fn(Config) -> BoxFuture<'static, Result<Open, Error>> + Send + Sync>;

pub(super) struct Open {
    pub(super) client: Client,
    task: JoinHandle<()>,
}

/// Closing the socket rolls back whatever is open.
impl Drop for Open {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) fn dial_with<T>(tls: T) -> Dial
where
    T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Box::new(move |config| {
        let tls = tls.clone();
        Box::pin(async move {
            let (client, connection) = config.connect(tls).await?;
            // Its failure reaches the client's next call.
            Ok(Open { client, task: tokio::spawn(async move { drop(connection.await) }) })
        })
    })
}

pub(super) struct Connection {
    database: Postgres,
    table: Table,
    columns: &'static str,
    idle: Option<Open>,
}

impl Connection {
    /// `table` is created with `columns` if it is missing.
    pub(super) fn new(database: Postgres, table: Table, columns: &'static str) -> Self {
        Self { database, table, columns, idle: None }
    }

    /// Runs `work`, within the time limit, on a connection that it hands back if all went well.
    pub(super) async fn with<T, F>(&mut self, work: impl FnOnce(Open) -> F) -> Result<T, ProcessError>
    where
        F: Future<Output = Result<(Open, T), ProcessError>>,
    {
        let limit = 6 * self.database.timeout;
        let attempt = async {
            let open = match self.idle.take().filter(|open| !open.client.is_closed()) {
                Some(open) => open,
                None => self.open().await?,
            };
            work(open).await
        };
        let late = |_| ProcessError::retry(format!("PostgreSQL did not answer within {limit:?}"));
        let (open, value) = tokio::time::timeout(limit, attempt).await.map_err(late)?.map_err(classify)?;
        self.idle = Some(open);
        Ok(value)
    }

    async fn open(&self) -> Result<Open, Error> {
        let Postgres { config, dial, set_up, timeout, .. } = &self.database;
        let mut config = config.clone();
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(*timeout));
        let mut open = dial(config).await?;
        let transaction = begin(&mut open.client, *timeout).await?;
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&SET_UP_LOCK]).await?;
        // Asking first needs no right to create.
        let is_missing =
            transaction.query_one("SELECT to_regclass($1) IS NULL", &[&self.table.to_string()]).await?;
        if is_missing.try_get(0)? {
            transaction.batch_execute(&format!("CREATE TABLE {} ({})", self.table, self.columns)).await?;
        }
        if let Some(sql) = set_up {
            transaction.batch_execute(sql).await?;
        }
        transaction.commit().await?;
        Ok(open)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.database.timeout
    }
}

/// The limits are the transaction's own, so that they also hold behind a connection pooler. They keep a stalled
/// instance from holding its locks for ever.
pub(super) async fn begin(
    client: &mut Client,
    timeout: Duration,
) -> Result<tokio_postgres::Transaction<'_>, Error> {
    let transaction = client.transaction().await?;
    let limits = "SELECT set_config('lock_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $1, true)";
    transaction.execute(limits, &[&timeout.as_millis().to_string()]).await?;
    Ok(transaction)
}

/// Turns a database's error into a retry if it may pass, and puts the server's own words in the message.
fn classify(error: ProcessError) -> ProcessError {
    let (verdict, cause) = error.into_parts();
    let (may_pass, cause) = match cause.downcast::<Error>() {
        Ok(error) => (may_pass(&error), Box::new(Described(*error)) as _),
        Err(cause) => (false, cause),
    };
    if may_pass || verdict == Verdict::Retry { ProcessError::retry(cause) } else { ProcessError::stop(cause) }
}

fn may_pass(error: &Error) -> bool {
    let Some(code) = error.code().map(|state| state.code()) else {
        let is_transport = |io: &std::io::Error| {
            !matches!(io.kind(), std::io::ErrorKind::InvalidData | std::io::ErrorKind::InvalidInput)
        };
        return error.is_closed()
            || error.source().and_then(|source| source.downcast_ref()).is_some_and(is_transport);
    };
    // Connection trouble, a deadlock or serialization failure, no resources, a shutdown or cancellation; then a lock
    // timeout, an idle timeout, and a server that is a standby for now.
    ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class))
        || ["55P03", "25P03", "25006"].contains(&code)
}

#[derive(Debug, thiserror::Error)]
#[error("PostgreSQL: {}", describe(.0))]
struct Described(#[source] Error);

/// Without the server's detail, which quotes rows.
fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => format!("{} ({})", refusal.message(), refusal.code().code()),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
