//! TCP with librdkafka's socket options.

use std::io;
use std::net::SocketAddr;

use kafka_txn::{Address, Connector};
use tokio::net::{TcpSocket, TcpStream, lookup_host};

use crate::config::NativeClientConfig;

/// rust-rdkafka makes a client without any broker, whose calls then time out. This stands in, and is never dialled.
pub(super) const NO_BROKER: &str = "no-bootstrap-servers.invalid";
/// Marks the failures that have a code of their own.
pub(super) const UNRESOLVED: &str = "the name does not resolve";

pub(super) struct Sockets {
    family: String,
    no_delay: bool,
    keepalive: bool,
    /// 0 leaves each to the system.
    send_buffer: u32,
    receive_buffer: u32,
}

impl Sockets {
    pub(super) fn new(config: &NativeClientConfig) -> Self {
        Self {
            family: config.text("broker.address.family").to_owned(),
            no_delay: config.flag("socket.nagle.disable"),
            keepalive: config.flag("socket.keepalive.enable"),
            send_buffer: config.count("socket.send.buffer.bytes") as u32,
            receive_buffer: config.count("socket.receive.buffer.bytes") as u32,
        }
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        let socket = if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_nodelay(self.no_delay)?;
        socket.set_keepalive(self.keepalive)?;
        if self.send_buffer > 0 {
            socket.set_send_buffer_size(self.send_buffer)?;
        }
        if self.receive_buffer > 0 {
            socket.set_recv_buffer_size(self.receive_buffer)?;
        }
        socket.connect(peer).await
    }
}

impl Connector for Sockets {
    type Stream = TcpStream;

    async fn connect(&self, address: &Address) -> io::Result<TcpStream> {
        if address.host() == NO_BROKER {
            return Err(io::Error::other("`bootstrap.servers` is not set"));
        }
        let peers = lookup_host((address.host(), address.port())).await;
        let peers = peers.map_err(|error| io::Error::other(format!("{UNRESOLVED}: {error}")))?;
        let mut failure = io::Error::other(format!("{UNRESOLVED} within `broker.address.family`"));
        for peer in peers.filter(|peer| self.family != if peer.is_ipv4() { "v6" } else { "v4" }) {
            match self.dial(peer).await {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
