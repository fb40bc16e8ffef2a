//! Unsigned tokens, which Kafka's default validator accepts for development.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_txn::OAuthToken;
use serde_json::{Map, Value};

use crate::util::current_time_millis;

pub(super) struct UnsecuredToken {
    claims: Map<String, Value>,
    seconds: u32,
    extensions: Vec<(String, String)>,
}

impl UnsecuredToken {
    /// Reads `sasl.oauthbearer.config`: `name=value` with spaces between. An error shows none of it.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let invalid = |why| format!("`sasl.oauthbearer.config` {why}");
        let pairs: Option<BTreeMap<_, _>> = text.split_whitespace().map(|it| it.split_once('=')).collect();
        let mut pairs = pairs.ok_or_else(|| invalid("must consist of name=value"))?;
        let principal = pairs.remove("principal").ok_or_else(|| invalid("needs `principal`"))?;
        let mut claims = Map::new();
        claims.insert(pairs.remove("principalClaimName").unwrap_or("sub").to_owned(), principal.into());
        let scope_claim = pairs.remove("scopeClaimName").unwrap_or("scope");
        claims.extend(
            pairs.remove("scope").map(|scopes| (scope_claim.to_owned(), scopes.split(',').collect())),
        );
        let seconds = pairs.remove("lifeSeconds").unwrap_or("3600").parse().ok().filter(|&it| it > 0);
        let seconds = seconds.ok_or_else(|| invalid("needs a positive number for `lifeSeconds`"))?;
        let extension =
            |(name, value): (&str, &str)| Some((name.strip_prefix("extension_")?.into(), value.into()));
        let extensions = pairs.into_iter().map(extension).collect::<Option<_>>();
        Ok(Self { claims, seconds, extensions: extensions.ok_or_else(|| invalid("has an unknown name"))? })
    }

    pub(super) fn issue(&self) -> OAuthToken {
        let (now, mut claims) = (current_time_millis() / 1000, self.claims.clone());
        claims.extend([("iat".into(), now.into()), ("exp".into(), (now + i64::from(self.seconds)).into())]);
        let [header, claims] =
            [r#"{"alg":"none"}"#, &Value::from(claims).to_string()].map(|json| URL_SAFE_NO_PAD.encode(json));
        let token = OAuthToken::new(format!("{header}.{claims}."));
        self.extensions.iter().fold(token, |token, (name, value)| token.extension(name, value))
    }
}
