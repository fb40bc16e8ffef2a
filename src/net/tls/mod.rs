//! TLS on rustls, over whatever stream the connector opens.

mod config;
mod diagnosis;
pub(crate) mod key;
pub(crate) mod pem;
mod verifier;

use std::sync::Arc;

pub use config::Tls;
pub(super) use diagnosis::diagnose;
pub use pem::Pem;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

use super::blocking;
use super::connector::Stream;
use crate::address::Address;
use crate::error::{Error, ErrorKind};

/// What a builder was given.
#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Described(Box<Tls>),
    #[cfg(feature = "rustls-0_23")]
    Own(crate::config::Secret<Arc<ClientConfig>>),
}

pub(crate) enum Encryptor {
    Fixed(Arc<ClientConfig>),
    Watching(Arc<Mutex<Loaded>>),
}

pub(crate) struct Loaded {
    tls: Tls,
    revision: config::Revision,
    config: Arc<ClientConfig>,
}

impl Loaded {
    fn new(tls: Tls) -> Result<Self, Error> {
        Ok(Self { revision: tls.revision(), config: tls.build()?, tls })
    }

    /// A certificate and its key are seldom replaced at one instant, so a failure keeps the old pair.
    fn refreshed(&mut self) -> Arc<ClientConfig> {
        if self.tls.revision() != self.revision {
            match Self::new(self.tls.clone()) {
                Ok(loaded) => *self = loaded,
                Err(error) => {
                    tracing::warn!(%error, "the TLS files have changed, and the old ones stay in use")
                }
            }
        }
        self.config.clone()
    }
}

impl Encryptor {
    pub(crate) async fn new(choice: Choice) -> Result<Self, Error> {
        let loaded = match choice {
            #[cfg(feature = "rustls-0_23")]
            Choice::Own(config) => return Ok(Self::Fixed(config.0)),
            Choice::Described(tls) => blocking(move || Loaded::new(*tls)).await?,
        };
        Ok(match loaded.revision.is_empty() {
            true => Self::Fixed(loaded.config),
            false => Self::Watching(Arc::new(Mutex::new(loaded))),
        })
    }

    pub(super) async fn encrypt(
        &self,
        address: &Address,
        stream: Box<dyn Stream>,
    ) -> Result<Box<dyn Stream>, Error> {
        let config = match self {
            Self::Fixed(config) => config.clone(),
            Self::Watching(loaded) => {
                let mut loaded = loaded.clone().lock_owned().await;
                blocking(move || Ok(loaded.refreshed())).await?
            }
        };
        let without_zone = address.host().split('%').next().unwrap_or_default();
        let name = ServerName::try_from(without_zone.to_owned())
            .map_err(|_| Error::config("TLS needs a host that is a valid DNS name or IP address"))?;
        match TlsConnector::from(config).connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            // A broker that is going down does the same as one that expects plaintext, so this may pass.
            Err(error) => Err(diagnose(&error).unwrap_or_else(|| {
                let why = format!("the peer closed the connection in the TLS handshake ({})", error.kind());
                Error::new(ErrorKind::Network, why).advised(diagnosis::PERHAPS_PLAINTEXT)
            })),
        }
    }
}
