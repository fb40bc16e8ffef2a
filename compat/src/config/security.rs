//! The properties of TLS and SASL. None that was set is passed over in silence.

use kafka_txn::{ClientBuilder, Properties};

use super::NativeClientConfig;
use super::property::{Treatment, find};

/// [`Properties`] knows these under the same names.
const OF_TLS: [&str; 8] = [
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
    "ssl.key.pem",
];

impl NativeClientConfig {
    pub(crate) fn uses_sasl(&self) -> bool {
        self.text("security.protocol").starts_with("sasl")
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.text("security.protocol").ends_with("ssl")
    }

    /// Refuses what would be counted on and cannot be done. Returns a warning for each that is not in use.
    pub(crate) fn check_security(&self) -> Result<Vec<String>, String> {
        let uses_oauth = self.uses_sasl() && self.text("sasl.mechanisms") == "OAUTHBEARER";
        let (protocol, mut warnings) = (self.text("security.protocol"), Vec::new());
        for (name, value) in self.given().filter(|(_, value)| !value.is_empty()) {
            let Some(property) = find(name).filter(|it| it.default != value) else { continue };
            match property.treatment {
                Treatment::RefusedWithTls(why) if self.uses_tls() => return Err(unsupported(name, why)),
                Treatment::RefusedWithOAuth(why) if uses_oauth => return Err(unsupported(name, why)),
                _ if (name.contains("ssl.") && !self.uses_tls())
                    || (name.contains("sasl.") && !self.uses_sasl()) =>
                {
                    warnings.push(format!("`{name}` has no effect while `security.protocol` is {protocol}"));
                }
                _ => {}
            }
        }
        Ok(warnings)
    }

    pub(super) fn encrypt(&self, builder: ClientBuilder) -> Result<ClientBuilder, kafka_txn::Error> {
        let mut properties = Properties::new();
        if self.uses_tls() {
            properties.set("security.protocol", "ssl")?;
            for (name, value) in self.given().filter(|(name, _)| OF_TLS.contains(name)) {
                properties.set(name, value)?;
            }
        }
        Ok(properties.apply_to_client(builder))
    }
}

fn unsupported(name: &str, why: &str) -> String {
    format!("`{name}` is not supported: {why}")
}
