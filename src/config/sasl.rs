//! How a client logs in, and where its secrets come from.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::LONGEST;
use crate::error::{Error, ErrorKind};

type ProviderError = Box<dyn std::error::Error + Send + Sync>;
type Provider = dyn Fn() -> BoxFuture<'static, Result<Credentials, ProviderError>> + Send + Sync;

/// A SASL login, for [`ClientBuilder::sasl`](crate::ClientBuilder::sasl).
///
/// Every connection logs in, and again before the session that the broker granted ends. A refusal is an
/// [`Authentication`](ErrorKind::Authentication) error, which is not retried.
///
/// A provider runs as a task of its own, one call at a time, and is cancelled at the
/// [connect timeout](crate::ClientBuilder::connect_timeout). Its failure counts as transient, and its message
/// goes into the client's errors.
///
/// ```
/// use std::time::Duration;
///
/// use kafka_txn::{OAuthToken, PasswordMechanism, Sasl};
///
/// let fixed = Sasl::password(PasswordMechanism::ScramSha512, "alice", "secret");
/// let oauth = Sasl::oauth_bearer(|| async {
///     let token = tokio::fs::read_to_string("/run/secrets/kafka-token").await?;
///     Ok(OAuthToken::new(token).expires_in(Duration::from_secs(600)))
/// });
/// ```
#[derive(Clone)]
pub struct Sasl {
    pub(crate) mechanism: &'static str,
    pub(crate) source: Source,
}

#[derive(Clone)]
pub(crate) enum Source {
    Fixed(Arc<Credentials>),
    Provided(Arc<Provider>),
}

/// The SASL mechanisms that take a user name and a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PasswordMechanism {
    /// Sends the password itself, so it belongs inside TLS.
    Plain,
    /// Needs the feature `scram`.
    ScramSha256,
    /// Needs the feature `scram`.
    ScramSha512,
}

impl PasswordMechanism {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

impl Sasl {
    pub(crate) const OAUTH_BEARER: &str = "OAUTHBEARER";

    /// A user name and a password that never change.
    pub fn password(mechanism: PasswordMechanism, username: &str, password: &str) -> Self {
        let credentials = Credentials::password(mechanism, Password::new(username, password));
        Self { mechanism: mechanism.name(), source: Source::Fixed(Arc::new(credentials)) }
    }

    /// Asks `provider` for the user name and the password at each login. Both may change.
    pub fn rotating_password<F>(
        mechanism: PasswordMechanism,
        provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Password, ProviderError>> + Send + 'static,
    {
        Self::provided(mechanism.name(), provider, move |given| Credentials::password(mechanism, given))
    }

    /// OAUTHBEARER. `provider` is asked at each login, unless its last token said when it
    /// [expires](OAuthToken::expires_in).
    pub fn oauth_bearer<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<OAuthToken, ProviderError>> + Send + 'static,
    {
        Self::provided(Self::OAUTH_BEARER, provider, |token| Credentials::new(Proof::Token(token)))
    }

    fn provided<T, F>(
        mechanism: &'static str,
        provider: impl Fn() -> F + Send + Sync + 'static,
        wrap: impl Fn(T) -> Credentials + Copy + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, ProviderError>> + Send + 'static,
    {
        let provider: Arc<Provider> = Arc::new(move || {
            let asked = provider();
            Box::pin(async move { asked.await.map(wrap) })
        });
        Self { mechanism, source: Source::Provided(provider) }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.mechanism.starts_with("SCRAM") && !cfg!(feature = "scram") {
            let why = format_args!("{} needs the Cargo feature `scram`", self.mechanism);
            return Err(Error::new(ErrorKind::Unsupported, why));
        }
        match &self.source {
            Source::Fixed(credentials) => credentials.validate(),
            Source::Provided(_) => Ok(()),
        }
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sasl").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

/// What the provider of [`Sasl::rotating_password`] returns.
#[derive(Clone, Debug)]
pub struct Password {
    username: Secret<String>,
    password: Secret<String>,
}

impl Password {
    /// A user's name and password.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: Secret(username.into()), password: Secret(password.into()) }
    }
}

/// What the provider of [`Sasl::oauth_bearer`] returns.
#[derive(Clone, Debug)]
#[must_use]
pub struct OAuthToken {
    pub(crate) value: Secret<String>,
    pub(crate) extensions: Secret<Vec<(String, String)>>,
    lifetime: Duration,
}

impl OAuthToken {
    /// A bearer token. Spaces and line ends around it do not count.
    pub fn new(token: impl AsRef<str>) -> Self {
        let value = Secret(token.as_ref().trim().to_owned());
        Self { value, extensions: Secret(Vec::new()), lifetime: Duration::ZERO }
    }

    /// Lets logins share the token for the first half of this time, or until a broker refuses it.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { lifetime: lifetime.min(LONGEST), ..self }
    }

    /// Adds a SASL extension (KIP-342), such as Confluent Cloud's `logicalCluster`.
    pub fn extension(mut self, name: &str, value: &str) -> Self {
        self.extensions.0.push((name.into(), value.into()));
        self
    }
}

/// A value that `Debug` leaves out.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret<T>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// What one or more logins present.
#[derive(Debug)]
pub(crate) struct Credentials {
    pub(crate) proof: Proof,
    refused: AtomicBool,
}

#[derive(Debug)]
pub(crate) enum Proof {
    Password { mechanism: PasswordMechanism, username: Secret<String>, password: Secret<String> },
    Token(OAuthToken),
}

impl Credentials {
    fn new(proof: Proof) -> Self {
        Self { proof, refused: AtomicBool::new(false) }
    }

    fn password(mechanism: PasswordMechanism, Password { username, password }: Password) -> Self {
        Self::new(Proof::Password { mechanism, username, password })
    }

    pub(crate) fn mark_refused(&self) {
        self.refused.store(true, Ordering::Relaxed);
    }

    /// For how long later logins may present these too. A session ends with its token, so the limit must
    /// come well before a session is renewed.
    pub(crate) fn shelf_life(&self) -> Duration {
        match &self.proof {
            Proof::Token(token) if !self.refused.load(Ordering::Relaxed) => token.lifetime / 2,
            _ => Duration::ZERO,
        }
    }

    /// Refuses what would break out of its field in the mechanism's message.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let is_field = |text: &Secret<String>| !text.0.is_empty() && !text.0.contains('\0');
        let is_token = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        let is_extension = |(name, value): &(String, String)| {
            !matches!(&**name, "" | "auth")
                && name.bytes().all(|byte| byte.is_ascii_alphabetic())
                && is_token(&value.replace(' ', "_"))
        };
        Err(Error::config(match &self.proof {
            Proof::Password { username, .. } if !is_field(username) => {
                "the SASL user name (`sasl.username`) is empty or holds a NUL"
            }
            Proof::Password { password, .. } if !is_field(password) => {
                "the SASL password (`sasl.password`) is empty or holds a NUL"
            }
            Proof::Token(token) if !is_token(&token.value.0) => {
                "an OAuth token is one word of printable ASCII, without `Bearer` in front"
            }
            Proof::Token(token) if !token.extensions.0.iter().all(is_extension) => {
                "an OAuth extension needs a name of ASCII letters other than `auth`, and a printable ASCII value"
            }
            _ => return Ok(()),
        }))
    }
}
