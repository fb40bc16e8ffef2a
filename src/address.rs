use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;
use std::sync::Arc;

use crate::error::Error;

const DEFAULT_PORT: u16 = 9092;

/// The host and port of a broker, as configured or as the cluster advertises it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    host: Arc<str>,
    port: u16,
}

impl Address {
    /// `host` is a name or an IP address. An IPv6 address may have brackets.
    pub fn new(host: &str, port: u16) -> Self {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        Self { host: bare.unwrap_or(host).into(), port }
    }

    /// The name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The TCP port.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        let printable = host.escape_debug();
        if host.contains(':') { write!(f, "[{printable}]:{port}") } else { write!(f, "{printable}:{port}") }
    }
}

/// A list of addresses as `Debug` may show it. A login, or a property that ran into it, may hold a password.
pub(crate) fn safe_to_show(list: &str) -> &str {
    if list.contains(['@', '=']) { "(hidden)" } else { list }
}

/// Reads `host:port`, `[ipv6]:port`, or a host alone, which means port 9092.
impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.contains('@') {
            let why = "a login belongs in `sasl.username` and `sasl.password`, not in front of `@`";
            return Err(Error::config(format_args!("invalid broker address: {why}")));
        }
        // Another property may have run into this one, and its value may be a password.
        let shown = text.split_inclusive('=').next().unwrap_or_default();
        let invalid = |why| Error::config(format_args!("invalid broker address `{shown}`: {why}"));
        let trimmed = text.trim();
        let address = match trimmed.split_once("://") {
            None => trimmed,
            Some((listener, rest)) if listener.eq_ignore_ascii_case("PLAINTEXT") => rest,
            Some(_) => {
                return Err(invalid(
                    "write it as host:port, without a scheme, and choose the protocol with `security.protocol`",
                ));
            }
        };
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => {
                let port = port.parse().ok().filter(|&port| port != 0);
                (host, port.ok_or_else(|| invalid("the port must be a number from 1 to 65535"))?)
            }
            _ => (address, DEFAULT_PORT),
        };
        let address = Self::new(host, port);
        let host = address.host();
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let without_zone = host.split_once('%').filter(|(_, zone)| is_name(zone)).map_or(host, |(ip, _)| ip);
        if is_name(host) || without_zone.parse::<Ipv6Addr>().is_ok() {
            Ok(address)
        } else {
            Err(invalid("expected host:port, with an IPv6 address in brackets"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for (text, shown) in [
            ("broker-1.example:9093", "broker-1.example:9093"),
            (" broker ", "broker:9092"),
            ("PLAINTEXT://10.0.0.1:1", "10.0.0.1:1"),
            ("[::1]:9093", "[::1]:9093"),
            ("[::1]", "[::1]:9092"),
            ("::1:9093", "[::1]:9093"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn refuses_what_is_not_an_address() {
        let odd_names = ["[fe80::1%e\x03]:9", "[fe80::1%]:9", "\u{345}:1"];
        for text in ["", ":9092", "a:0", "a:65536", "a:b", "a b:1", "http://a:1", "::1", "a:1:2"]
            .iter()
            .chain(&odd_names)
        {
            assert!(
                text.parse::<Address>().unwrap_err().to_string().contains("invalid broker address"),
                "{text}"
            );
        }
    }
}
