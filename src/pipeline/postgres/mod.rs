//! Sinks for PostgreSQL. `docs/sinks.md` has their tables, which every later release must read.

mod connection;
mod offsets;
mod outputs;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use connection::{Connection, Dial};
use futures_util::future::BoxFuture;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{Config, NoTls, Socket, Transaction};

use super::error::{PipelineError, ProcessError};
use super::outputs::Outputs;
use super::sink::Sink;
use crate::config::{TIMEOUT, check};

/// A PostgreSQL database, from which a pipeline's [`Sink`] is made. It connects when it is first needed, and again
/// after any failure. An outage is waited out.
///
/// ```no_run
/// # fn example(client: kafka_txn::Client) -> Result<(), kafka_txn::PipelineError> {
/// use kafka_txn::{PipelineConfig, Postgres};
///
/// let sink = Postgres::new("postgres://localhost/shop")?.transactional(|transaction, outputs| {
///     Box::pin(async move {
///         transaction.execute("UPDATE counters SET orders = orders + $1", &[&(outputs.len() as i64)]).await?;
///         Ok(())
///     })
/// });
/// let pipeline = client.pipeline_into(sink, "counters", "orders", PipelineConfig::new())?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct Postgres {
    config: Config,
    dial: Dial,
    offset_table: Table,
    set_up: Option<String>,
    timeout: Duration,
}

impl Postgres {
    /// From a URL or `key=value` pairs, as libpq reads them.
    pub fn new(database: &str) -> Result<Self, PipelineError> {
        // The parser's message may quote a part of the password.
        let malformed =
            |_| PipelineError::config("the database is neither a postgres:// URL nor valid key=value pairs");
        database.parse().map(Self::from_config).map_err(malformed)
    }

    /// From settings that were made in code.
    pub fn from_config(config: Config) -> Self {
        let offset_table = Table(r#""kafka_txn_offsets""#.into());
        Self {
            config,
            dial: connection::dial_with(NoTls),
            offset_table,
            set_up: None,
            timeout: Duration::from_secs(10),
        }
    }

    /// Connects through one of `tokio-postgres`'s TLS adapters. Default: no TLS.
    pub fn tls<T>(self, tls: T) -> Self
    where
        T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        Self { dial: connection::dial_with(tls), ..self }
    }

    /// The table of a [transactional](Self::transactional) sink's offsets, which is created if it is missing. The name
    /// is taken exactly as it is, in the connection's search path. Default: `kafka_txn_offsets`.
    pub fn offset_table(self, name: &str) -> Result<Self, PipelineError> {
        Ok(Self { offset_table: Table::named(name)?, ..self })
    }

    /// SQL to run on each new connection, such as `CREATE TABLE IF NOT EXISTS`. Only one instance runs it at a time.
    /// The sink's own table is created first, so a search path belongs in the connection's `options` instead.
    pub fn set_up_with(self, sql: &str) -> Self {
        Self { set_up: Some(sql.into()), ..self }
    }

    /// How long a transaction may sit idle, and so how long a stalled instance can block its successor. Waiting for a
    /// lock may take as long, and a whole checkpoint six times that. Default: 10 s.
    pub fn timeout(self, timeout: Duration) -> Result<Self, PipelineError> {
        check("the database timeout", timeout, TIMEOUT)?;
        Ok(Self { timeout, ..self })
    }

    /// A sink that gives exactly-once. For each checkpoint, `apply` gets the outputs and a transaction that also moves
    /// the offsets. A transient failure of the database is retried, even if `apply` returns it with `?`.
    pub fn transactional(
        self,
        apply: impl for<'a> FnMut(&'a Transaction<'a>, &'a Outputs) -> BoxFuture<'a, Result<(), ProcessError>>
        + Send
        + 'static,
    ) -> Sink {
        let table = self.offset_table.clone();
        let connection = Connection::new(self, table.clone(), offsets::COLUMNS);
        Sink::transactional(offsets::Store { connection, table, apply })
    }

    /// A sink that gives effectively-once. It stores each output as a row of `table` under its id, and drops one that
    /// is there already. The table is created if it is missing.
    pub fn idempotent(self, table: &str) -> Result<Sink, PipelineError> {
        let table = Table::named(table)?;
        let connection =
            Arc::new(tokio::sync::Mutex::new(Connection::new(self, table.clone(), outputs::COLUMNS)));
        Ok(Sink::idempotent(move |outputs| {
            let (connection, table) = (connection.clone(), table.clone());
            async move { outputs::store(&mut *connection.lock().await, &table, &outputs).await }
        }))
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("database", &self.config.get_dbname()).finish_non_exhaustive()
    }
}

/// A name, quoted so that it is an identifier whatever it holds.
#[derive(Clone, Debug)]
struct Table(Arc<str>);

impl Table {
    fn named(name: &str) -> Result<Self, PipelineError> {
        // PostgreSQL would cut a longer one short without an error.
        if name.is_empty() || name.len() > 63 || name.contains('\0') {
            return Err(PipelineError::config("a table's name has 1 to 63 bytes, and no NUL"));
        }
        Ok(Self(format!("\"{}\"", name.replace('"', "\"\"")).into()))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
