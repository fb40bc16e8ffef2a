//! Byte streams to brokers.

mod connector;
mod dialer;
mod keychain;
mod sockets;
#[cfg(feature = "tls")]
pub(crate) mod tls;
mod watch;

pub(crate) use connector::Connect;
pub use connector::{Connector, TcpConnector};
pub(crate) use dialer::Dialer;
pub(crate) use keychain::Keychain;
pub(crate) use sockets::Sockets;
pub(crate) use watch::Observer;

#[cfg(any(feature = "scram", feature = "tls"))]
use crate::error::{Error, ErrorKind};

/// Runs what would stall a driver on a thread of its own.
#[cfg(any(feature = "scram", feature = "tls"))]
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| Err(Error::new(ErrorKind::Closed, error)))
}
