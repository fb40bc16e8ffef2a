//! Brokers that cannot be reached, played by loopback ports that the test holds.

use std::net::TcpListener;

use tokio::net::TcpSocket;

/// Lets clients connect and never answers.
pub(crate) struct SilentBroker(TcpListener);

impl SilentBroker {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

/// Refuses connections. It is bound without listening, so nothing else can take the port.
pub(crate) struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub(crate) fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}
