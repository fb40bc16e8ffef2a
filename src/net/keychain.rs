//! Runs the errands of a client's logins away from its drivers, and shares their results.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

#[cfg(feature = "scram")]
use crate::config::Secret;
use crate::config::{Credentials, Source};
use crate::error::{Error, ErrorKind};
#[cfg(feature = "scram")]
use crate::protocol::login::scram::Derivation;
use crate::protocol::login::{Errand, Found};

pub(crate) struct Keychain {
    source: Source,
    /// The provider's last answer, and when it came. The lock is held while the provider runs.
    provided: Mutex<Option<(Arc<Credentials>, Instant)>>,
    /// The lock is held while a key is derived, so a client never spends more than one thread on that.
    #[cfg(feature = "scram")]
    derived: Arc<Mutex<Option<Derived>>>,
}

#[cfg(feature = "scram")]
struct Derived {
    from: Derivation,
    key: Secret<Vec<u8>>,
}

impl Keychain {
    pub(crate) fn new(source: Source) -> Self {
        Self {
            source,
            provided: Mutex::default(),
            #[cfg(feature = "scram")]
            derived: Arc::default(),
        }
    }

    pub(super) async fn run(self: Arc<Self>, errand: Errand) -> Result<Found, Error> {
        match errand {
            Errand::Credentials => {
                // Dropping the set cancels its task.
                let mut task = JoinSet::new();
                task.spawn(async move { self.credentials().await });
                match task.join_next().await {
                    Some(Ok(credentials)) => credentials.map(Found::Credentials),
                    _ => Err(Error::new(
                        ErrorKind::Authentication,
                        "the provider of SASL credentials panicked",
                    )),
                }
            }
            #[cfg(feature = "scram")]
            Errand::Nonce => nonce().map(Found::Nonce),
            #[cfg(feature = "scram")]
            Errand::Key(derivation) => self.key(derivation).await.map(Found::Key),
        }
    }

    async fn credentials(&self) -> Result<Arc<Credentials>, Error> {
        let provider = match &self.source {
            Source::Fixed(credentials) => return Ok(credentials.clone()),
            Source::Provided(provider) => provider,
        };
        let asked_at = Instant::now();
        let mut provided = self.provided.lock().await;
        // An answer that came while this login was waiting is as fresh as one of its own.
        if let Some((credentials, _)) = provided.as_ref().filter(|(it, at)| asked_at < *at + it.shelf_life())
        {
            return Ok(credentials.clone());
        }
        let credentials = provider().await.map_err(|error| {
            let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |it| it.source());
            let causes: Vec<_> = causes.take(8).map(ToString::to_string).collect();
            let why = format!("the provider of SASL credentials failed: {}", causes.join(": "));
            Error::new(ErrorKind::Unavailable, why)
        })?;
        credentials.validate()?;
        Ok(provided.insert((Arc::new(credentials), Instant::now())).0.clone())
    }

    #[cfg(feature = "scram")]
    async fn key(&self, from: Derivation) -> Result<Secret<Vec<u8>>, Error> {
        let mut derived = self.derived.clone().lock_owned().await;
        if let Some(Derived { key, .. }) = derived.as_ref().filter(|last| last.from == from) {
            return Ok(key.clone());
        }
        super::blocking(move || Ok(derived.insert(Derived { key: from.run(), from }).key.clone())).await
    }
}

#[cfg(feature = "scram")]
fn nonce() -> Result<String, Error> {
    let mut bytes = [0; 18];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::new(ErrorKind::Unsupported, format_args!("the system gives no random numbers: {error}"))
    })?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
