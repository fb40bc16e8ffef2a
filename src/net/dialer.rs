//! The way to a broker: a connector, TLS on top of it, and what a login needs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::connector::{Connect, Stream};
use super::{Keychain, Observer};
use crate::address::Address;
use crate::error::{Error, ErrorKind};

pub(crate) struct Dialer {
    connector: Arc<dyn Connect>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<super::tls::Encryptor>,
    pub(crate) keychain: Option<Arc<Keychain>>,
    pub(crate) observer: Option<Observer>,
}

impl Dialer {
    pub(crate) fn new(connector: Arc<dyn Connect>) -> Self {
        Self {
            connector,
            #[cfg(feature = "tls")]
            tls: None,
            keychain: None,
            observer: None,
        }
    }

    pub(super) fn dial(
        self: Arc<Self>,
        address: Address,
    ) -> BoxFuture<'static, Result<Box<dyn Stream>, Error>> {
        Box::pin(async move {
            let stream = self.connector.open(&address).await;
            let stream = stream
                .map_err(|error| Error::new(ErrorKind::Network, format_args!("cannot connect: {error}")))?;
            #[cfg(feature = "tls")]
            if let Some(tls) = &self.tls {
                return tls.encrypt(&address, stream).await;
            }
            Ok(stream)
        })
    }
}
