//! SASL: a password that the program can replace, and tokens that it makes when it polls.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_txn::{PasswordMechanism, Sasl};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::events::{Event, Events};
use super::unsecured_token::UnsecuredToken;
use crate::client::OAuthToken;
use crate::config::NativeClientConfig;
use crate::error::RDKafkaErrorCode;
use crate::lock;
use crate::util::current_time_millis;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// Keeps tokens that are about to expire from being asked for in a busy loop.
const SHORTEST_USE: Duration = Duration::from_millis(100);

/// A user name and a password.
pub(super) type Password = Arc<Mutex<(String, String)>>;

/// `makes_tokens` says whether the program's context does.
pub(super) fn sasl(
    config: &NativeClientConfig,
    password: &Password,
    makes_tokens: bool,
    events: &Arc<Events>,
    runtime: &Handle,
) -> Result<Sasl, String> {
    let mechanism = match config.text("sasl.mechanisms") {
        "PLAIN" => PasswordMechanism::Plain,
        "SCRAM-SHA-256" => PasswordMechanism::ScramSha256,
        "SCRAM-SHA-512" => PasswordMechanism::ScramSha512,
        "OAUTHBEARER" => return oauth(config, makes_tokens, events, runtime),
        other => {
            return Err(format!(
                "`sasl.mechanism` {other:.40?} is not supported: use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
            ));
        }
    };
    let given = (config.text("sasl.username").to_owned(), config.text("sasl.password").to_owned());
    if given.0.is_empty() || given.1.is_empty() {
        return Err("sasl.username and sasl.password must be set".to_owned());
    }
    *lock(password) = given;
    let password = password.clone();
    Ok(Sasl::rotating_password(mechanism, move || {
        let (username, password) = lock(&password).clone();
        std::future::ready(Ok(kafka_txn::Password::new(username, password)))
    }))
}

fn oauth(
    config: &NativeClientConfig,
    makes_tokens: bool,
    events: &Arc<Events>,
    runtime: &Handle,
) -> Result<Sasl, String> {
    match (makes_tokens, config.flag("enable.sasl.oauthbearer.unsecure.jwt")) {
        (true, false) => {}
        (false, true) => {
            let recipe = UnsecuredToken::parse(config.text("sasl.oauthbearer.config"))?;
            return Ok(Sasl::oauth_bearer(move || std::future::ready(Ok(recipe.issue()))));
        }
        _ => {
            return Err("`sasl.mechanism` OAUTHBEARER needs exactly one source of tokens: a context with \
                        `ENABLE_REFRESH_OAUTH_TOKEN`, or `enable.sasl.oauthbearer.unsecure.jwt`"
                .to_owned());
        }
    }
    let (publish, latest) = watch::channel(None);
    runtime.spawn(refresh(events.clone(), publish));
    Ok(Sasl::oauth_bearer(move || {
        let mut latest = latest.clone();
        async move {
            let is_valid =
                |it: &Option<OAuthToken>| it.as_ref().is_some_and(|token| time_left(token).is_some());
            let valid = latest.wait_for(is_valid).await?;
            Ok(kafka_txn::OAuthToken::new(valid.as_ref().map_or("", |it| &it.token)))
        }
    }))
}

/// Asks for a token at once, and for the next after four fifths of its life.
async fn refresh(events: Arc<Events>, publish: watch::Sender<Option<OAuthToken>>) {
    loop {
        let (reply, replied) = oneshot::channel();
        events.push(Event::TokenWanted(reply));
        let made = replied.await.unwrap_or_else(|_| Err("`generate_oauth_token` panicked".to_owned()));
        let pause = match made.and_then(checked) {
            Ok((token, left)) => {
                publish.send_replace(Some(token));
                (left / 5 * 4).max(SHORTEST_USE)
            }
            Err(why) => {
                let reason = format_args!("Failed to acquire SASL OAUTHBEARER token: {why}");
                events.error(RDKafkaErrorCode::Authentication, reason);
                PAUSE_AFTER_FAILURE
            }
        };
        tokio::time::sleep(pause).await;
    }
}

fn checked(token: OAuthToken) -> Result<(OAuthToken, Duration), String> {
    if token.token.trim().is_empty() {
        return Err("it is empty".to_owned());
    }
    let left = time_left(&token).ok_or("it has expired: `lifetime_ms` counts from the Unix epoch")?;
    Ok((token, left))
}

fn time_left(token: &OAuthToken) -> Option<Duration> {
    let left = token.lifetime_ms.saturating_sub(current_time_millis());
    (left > 0).then(|| Duration::from_millis(left.unsigned_abs()))
}
