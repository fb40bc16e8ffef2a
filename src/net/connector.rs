use std::io;

use futures_util::future::BoxFuture;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::address::Address;

/// Opens the byte stream to a broker. Implement it to go through a tunnel or to rewrite the addresses
/// that a cluster advertises.
///
/// The client applies its own timeout and backoff, and drops the future when it gives up. The future and
/// the stream are polled on the client's background task, so neither may block. TLS runs on top of the
/// stream, and verifies the address that was asked for, wherever the connector went.
pub trait Connector: Send + Sync + 'static {
    /// The connected stream. One that supports vectored writes saves system calls.
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    /// Connects to a bootstrap address or to one that the cluster advertised.
    fn connect(&self, address: &Address) -> impl Future<Output = io::Result<Self::Stream>> + Send;
}

/// The default [`Connector`]: plain TCP without Nagle's delay, resolving the name on every attempt.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TcpConnector;

impl Connector for TcpConnector {
    type Stream = TcpStream;

    async fn connect(&self, address: &Address) -> io::Result<TcpStream> {
        let stream = TcpStream::connect((address.host(), address.port())).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A [`Connector`] with its types erased, so that no handle of the client needs a type parameter.
pub(crate) trait Connect: Send + Sync {
    fn open<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Stream>>>;
}

impl<C: Connector> Connect for C {
    fn open<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move { Ok(Box::new(self.connect(address).await?) as Box<dyn Stream>) })
    }
}
