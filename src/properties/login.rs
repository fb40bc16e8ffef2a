//! The `sasl.*` properties as a [`Sasl`].

use std::fs::File;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use super::Properties;
use super::jaas::{Jaas, Module};
use super::security::{Mechanism, contradiction, mechanism};
use super::unknown::TOKENS;
use super::value::Read;
use crate::config::{OAuthToken, PasswordMechanism, Sasl};
use crate::error::Error;

const JAAS: &str = "sasl.jaas.config";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
/// A broker reads no more of a login by default.
const LARGEST_TOKEN: u64 = 512 << 10;

pub(super) enum Described {
    Whole(Sasl),
    /// Nothing is wrong, if code supplies the login.
    Lacking(Error),
}

fn lacking(why: impl std::fmt::Display) -> Result<Described, Error> {
    Ok(Described::Lacking(Error::config(why)))
}

pub(super) fn sasl(properties: &Properties) -> Result<Described, Error> {
    let jaas = properties.read(JAAS, Jaas::parse)?;
    let mechanism = match (properties.read("sasl.mechanism", mechanism)?, jaas.as_ref().map(|it| it.module)) {
        (Some(chosen), Some(module)) if module != module_of(chosen) => {
            let why = format!("that mechanism goes with {:?}LoginModule", module_of(chosen));
            return Err(Error::config(format_args!("`sasl.mechanism` contradicts `{JAAS}`: {why}")));
        }
        (Some(chosen), _) => chosen,
        (None, Some(Module::Plain)) => Mechanism::Password(PasswordMechanism::Plain),
        (None, Some(Module::OAuthBearer)) => Mechanism::OAuthBearer,
        (None, _) => {
            return lacking(
                "`security.protocol` asks for SASL, so `sasl.mechanism` must be PLAIN, SCRAM-SHA-256, \
                 SCRAM-SHA-512 or OAUTHBEARER",
            );
        }
    };
    let foreign: &[&str] =
        if mechanism == Mechanism::OAuthBearer { &["sasl.username", "sasl.password"] } else { &[TOKEN_URL] };
    let chooser = properties.first_given(&["sasl.mechanism", JAAS]);
    if let Some((foreign, chooser)) = properties.first_given(foreign).zip(chooser) {
        return Err(contradiction(foreign, chooser, "it belongs to another mechanism"));
    }
    match mechanism {
        Mechanism::Password(mechanism) => with_password(properties, mechanism, jaas.as_ref()),
        Mechanism::OAuthBearer => with_token(properties, jaas.as_ref()),
    }
}

fn module_of(mechanism: Mechanism) -> Module {
    match mechanism {
        Mechanism::Password(PasswordMechanism::Plain) => Module::Plain,
        Mechanism::Password(_) => Module::Scram,
        Mechanism::OAuthBearer => Module::OAuthBearer,
    }
}

fn with_password(
    properties: &Properties,
    mechanism: PasswordMechanism,
    jaas: Option<&Jaas>,
) -> Result<Described, Error> {
    let option = |name| jaas.and_then(|jaas| jaas.option(name));
    if option("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(Error::config(format_args!("property `{JAAS}`: delegation tokens are not supported")));
    }
    let field = |property, name| match (properties.given(property), option(name)) {
        (Some(entry), Some(other)) if entry.text != other => Err(Error::config(format_args!(
            "`{property}` contradicts `{JAAS}`, which has another {name}: remove one"
        ))),
        (entry, other) => Ok(other.or(entry.map(|entry| &*entry.text))),
    };
    let missing = match (field("sasl.username", "username")?, field("sasl.password", "password")?) {
        (Some(username), Some(password)) => {
            return Ok(Described::Whole(Sasl::password(mechanism, username, password)));
        }
        (Some(_), None) => "`sasl.password`",
        (None, Some(_)) => "`sasl.username`",
        (None, None) => "`sasl.username` and `sasl.password`",
    };
    lacking(format_args!("`sasl.mechanism` {} needs {missing}, or a `{JAAS}` with both", mechanism.name()))
}

fn with_token(properties: &Properties, jaas: Option<&Jaas>) -> Result<Described, Error> {
    let Some(path) = properties.read(TOKEN_URL, token_path)? else {
        return lacking(format_args!("`sasl.mechanism` OAUTHBEARER needs a token: {TOKENS}"));
    };
    let mut extensions = properties.read("sasl.oauthbearer.extensions", extensions)?.unwrap_or_default();
    for (name, value) in jaas.iter().flat_map(|jaas| &jaas.options) {
        extensions.extend(name.strip_prefix("extension_").map(|name| (name.to_owned(), value.clone())));
    }
    Ok(Described::Whole(Sasl::oauth_bearer(move || {
        let (path, extensions) = (path.clone(), extensions.clone());
        async move {
            let token = tokio::task::spawn_blocking(move || read_token(&path)).await?;
            let token = token.map_err(|error| format!("cannot read the file of `{TOKEN_URL}`: {error}"))?;
            Ok(extensions.iter().fold(token, |token, (name, value)| token.extension(name, value)))
        }
    })))
}

fn token_path(url: &str) -> Read<PathBuf> {
    let (_, path) =
        url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")).ok_or(TOKENS)?;
    Ok(path.strip_prefix("//").unwrap_or(path).into())
}

fn extensions(text: &str) -> Read<Vec<(String, String)>> {
    let pair =
        |pair: &str| pair.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into()));
    text.split(',').map(pair).collect::<Option<_>>().ok_or_else(|| "write name=value,name=value".into())
}

fn read_token(path: &Path) -> io::Result<OAuthToken> {
    match io::read_to_string(File::open(path)?.take(LARGEST_TOKEN))?.trim_start_matches('\u{feff}').trim() {
        // It may be in the middle of being replaced.
        "" => Err(io::Error::other("it is empty")),
        token => Ok(OAuthToken::new(token)),
    }
}
