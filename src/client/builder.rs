use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Client, Inner};
use crate::activity::Activity;
use crate::address::{Address, safe_to_show};
use crate::config::{ClientSettings, Sasl};
use crate::driver::control::Control;
use crate::driver::{Environment, Nature};
use crate::error::{Error, ErrorKind};
#[cfg(feature = "tls")]
use crate::net::tls::{self, Tls};
use crate::net::{Connect, Connector, Dialer, Keychain, Observer, TcpConnector};

/// The settings that a [`Client`] shares with its producers and consumers. They are checked by
/// [`connect`](Self::connect).
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    bootstrap: Vec<String>,
    settings: ClientSettings,
    connector: Arc<dyn Connect>,
    observer: Option<Observer>,
    #[cfg(feature = "tls")]
    tls: Option<tls::Choice>,
    /// An error if properties asked for a login and left part of it out, which [`Self::sasl`] makes good.
    pub(crate) sasl: Option<Result<Sasl, Error>>,
    /// Set by properties that contradict each other.
    pub(crate) refusal: Option<Error>,
    nature: Nature,
}

impl ClientBuilder {
    pub(super) fn new(bootstrap: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            bootstrap: bootstrap.into_iter().map(|list| list.as_ref().to_owned()).collect(),
            settings: ClientSettings::default(),
            connector: Arc::new(TcpConnector),
            observer: None,
            #[cfg(feature = "tls")]
            tls: None,
            sasl: None,
            refusal: None,
            nature: Nature::Real,
        }
    }

    /// The name in the brokers' logs and quotas. Default: `kafka-txn`.
    pub fn client_id(mut self, id: &str) -> Self {
        self.settings.client_id = id.into();
        self
    }

    /// Opens the streams to brokers. Default: [`TcpConnector`].
    pub fn connector(mut self, connector: impl Connector) -> Self {
        self.connector = Arc::new(connector);
        self
    }

    /// Calls `observe` with what happens on each connection: per request and per batch, never per record. It runs
    /// on the client's background tasks, so it must not block. Default: nobody is told.
    pub fn observer(mut self, observe: impl Fn(&Address, Activity) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observe));
        self.settings.is_observed = true;
        self
    }

    /// Encrypts every connection. Default: plaintext.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: Tls) -> Self {
        (self.tls, self.settings.uses_tls) = (Some(tls::Choice::Described(Box::new(tls))), true);
        self
    }

    /// As [`tls`](Self::tls), with a configuration of rustls 0.23. Its verifier and its signer run on the
    /// client's background tasks, so they must not block.
    #[cfg(feature = "rustls-0_23")]
    pub fn rustls_0_23(mut self, config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        (self.tls, self.settings.uses_tls) =
            (Some(tls::Choice::Own(crate::config::Secret(config.into()))), true);
        self
    }

    /// Logs in on every connection. Default: no login.
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.sasl = Some(Ok(sasl));
        self
    }

    /// How long [`connect`](Self::connect) keeps trying. Default: 5 s.
    pub fn bootstrap_timeout(mut self, timeout: Duration) -> Self {
        self.settings.bootstrap_timeout = timeout;
        self
    }

    /// How long one attempt to connect to a broker may take, with its handshakes and login. Default: 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// How long a broker has to answer before the connection is replaced. Default: 30 s, or for a
    /// producer half its delivery timeout if that is less, but at least 1 s.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.request_timeout = Some(timeout);
        self
    }

    /// How long a lookup or an administrative call is retried, and how long a consumer retries a
    /// partition before `recv` reports it. Default: 1 minute.
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.settings.operation_timeout = timeout;
        self
    }

    /// The pause before the first retry. It doubles with each further one. Default: 20 ms.
    pub fn retry_backoff(mut self, backoff: Duration) -> Self {
        self.settings.retry_backoff = Some(backoff);
        self
    }

    /// The longest pause between retries. Default: 1 s.
    pub fn max_retry_backoff(mut self, backoff: Duration) -> Self {
        self.settings.max_retry_backoff = Some(backoff);
        self
    }

    /// How often metadata is refreshed when nothing fails, which is how new partitions and a new
    /// transaction version are noticed. Default: 5 minutes.
    pub fn metadata_max_age(mut self, age: Duration) -> Self {
        self.settings.metadata_max_age = age;
        self
    }

    /// How long a topic or partition may be unknown before that is an error. A new one takes a moment to
    /// reach every broker. Default: 5 s, or 20 s for a topic that a producer has asked the broker to create.
    pub fn unknown_topic_timeout(mut self, timeout: Duration) -> Self {
        (self.settings.unknown_topic_timeout, self.settings.new_topic_timeout) = (timeout, timeout);
        self
    }

    /// Makes the client repeatable on a paused, single-threaded runtime: its jitter comes from `seed`, its
    /// record timestamps from tokio's clock, and it compresses on the runtime's thread.
    #[cfg(feature = "testing")]
    pub fn simulated(mut self, seed: u64) -> Self {
        self.nature = Nature::Simulated { seed, began: crate::driver::now() };
        self
    }

    /// Checks the settings and reaches the cluster. It needs a tokio runtime with I/O and time enabled.
    pub async fn connect(self) -> Result<Client, Error> {
        let client = self.connect_lazily().await?;
        let settings = &client.0.environment.settings;
        let seeds: Vec<_> = settings.seeds.iter().map(ToString::to_string).collect();
        let failure = format!("no Kafka broker answered at {}", seeds.join(", "));
        client.retrying_for(settings.bootstrap_timeout, &failure, || client.metadata(Vec::new())).await?;
        Ok(client)
    }

    /// As [`connect`](Self::connect), but it only checks the settings and reads the files that they name. A
    /// wrong address or login shows at the first use.
    pub async fn connect_lazily(mut self) -> Result<Client, Error> {
        self.validate()?;
        self.settings.seeds = self.seeds()?;
        if self.settings.seeds.is_empty() {
            return Err(Error::config("no bootstrap address was given"));
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|_| {
            Error::new(ErrorKind::InvalidState, "the client must connect inside a tokio runtime")
        })?;

        let mut dialer = Dialer::new(self.connector);
        dialer.observer = self.observer;
        #[cfg(feature = "tls")]
        if let Some(choice) = self.tls {
            dialer.tls = Some(tls::Encryptor::new(choice).await?);
        }
        if let Some(Ok(sasl)) = self.sasl {
            self.settings.sasl_mechanism = Some(sasl.mechanism);
            dialer.keychain = Some(Arc::new(Keychain::new(sasl.source)));
        }
        let environment = Environment::new(self.settings, Arc::new(dialer), runtime, self.nature);
        Ok(Client(Arc::new(Inner { control: Control::spawn(&environment), environment })))
    }

    fn seeds(&self) -> Result<Vec<Address>, Error> {
        // Confluent Cloud shows its endpoints with the protocol in front.
        let protocol = match (self.sasl.is_some(), self.settings.uses_tls) {
            (false, false) => "PLAINTEXT",
            (false, true) => "SSL",
            (true, false) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        };
        let parse = |text: &str| match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case(protocol) => rest.parse(),
            _ => text.parse(),
        };
        // A list with a login is refused whole, so that no error shows a password up to its first comma.
        let texts =
            self.bootstrap.iter().flat_map(|list| list.split(move |c| c == ',' && !list.contains('@')));
        texts.filter(|text| !text.trim().is_empty()).map(parse).collect()
    }

    /// Checks all but the addresses and the files.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.sasl.clone().transpose()?.as_ref().map_or(Ok(()), Sasl::validate)?;
        self.settings.validate()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bootstrap, settings, sasl, .. } = self;
        f.debug_struct("ClientBuilder")
            .field("bootstrap", &bootstrap.iter().map(|list| safe_to_show(list)).collect::<Vec<_>>())
            .field("settings", settings)
            .field("sasl", sasl)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::PasswordMechanism;

    #[test]
    fn an_address_may_name_the_protocol_that_is_in_use() {
        let builder = Client::builder(["SASL_PLAINTEXT://a:1, b:2"]);
        assert!(builder.seeds().unwrap_err().to_string().contains("`security.protocol`"));
        let builder = builder.sasl(Sasl::password(PasswordMechanism::Plain, "user", "password"));
        assert_eq!(builder.seeds().unwrap(), [Address::new("a", 1), Address::new("b", 2)]);
    }

    #[test]
    fn a_password_among_the_addresses_is_not_shown() {
        for list in ["me:hunter2@a:1", "kafka://me:hunter2,x@a:1", "a:1,sasl.password=hunter2"] {
            let error = Client::builder([list]).seeds().unwrap_err().to_string();
            assert!(error.contains("sasl.password") && !error.contains("hunter2"), "{error}");
            let properties = crate::Properties::parse([format!("bootstrap.servers={list}")]).unwrap();
            let shown = format!("{:?} {properties:?}", Client::builder([list]));
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
