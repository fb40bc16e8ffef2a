use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::network::{Network, Process, Reach, lock};
use super::pipe::Pipe;
use crate::{Address, Connector};

pub(super) type Dial = Arc<dyn Fn(Address) -> BoxFuture<'static, io::Result<Pipe>> + Send + Sync>;

/// Gives the address at which a proxy fronts a broker.
pub(super) type Front = Arc<dyn Fn(&Address) -> Option<Address> + Send + Sync>;

pub(super) fn dial_with(connector: impl Connector) -> Dial {
    let connector = Arc::new(connector);
    Arc::new(move |address| {
        let connector = connector.clone();
        Box::pin(async move { connector.connect(&address).await.map(Pipe::new) })
    })
}

/// The way from one client process to one broker.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) network: Arc<Network>,
    pub(super) process: Arc<Process>,
    pub(super) broker: Address,
    pub(super) dial: Dial,
    pub(super) front: Option<Front>,
}

impl Route {
    /// Connects to the broker, unless it is refused. Waits while it is blackholed or the links are frozen.
    pub(super) async fn open(&self) -> io::Result<Pipe> {
        self.admitted().await?;
        let pipe = (self.dial)(self.broker.clone()).await?;
        // An outage may have begun meanwhile.
        self.admitted().await?;
        Ok(pipe)
    }

    async fn admitted(&self) -> io::Result<()> {
        let verdict = || {
            let condition = lock(&self.network.state).condition(&self.broker, &self.process);
            let refusal = |why| Some(Err(io::Error::new(io::ErrorKind::ConnectionRefused, why)));
            match condition.reach {
                _ if condition.cut => refusal("injected fault: this client has crashed"),
                _ if condition.frozen => None,
                Reach::Refused => refusal("injected fault: the broker refuses connections"),
                Reach::Blackholed => None,
                Reach::Open => Some(Ok(())),
            }
        };
        self.network.until(verdict).await
    }
}
