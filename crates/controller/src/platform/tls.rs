//! The Configuration's `tls` settings, which use Go's names.

use std::sync::Arc;

use rustls::{
    ServerConfig, SupportedCipherSuite, SupportedProtocolVersion,
    crypto::{CryptoProvider, ring},
    server::ResolvesServerCert,
    version::{TLS12, TLS13},
};

/// Empty fields stand for the defaults.
#[derive(Clone, Debug, Default)]
pub struct TlsOptions {
    pub min_version: String,
    /// Restricts TLS 1.2 only, as in Go.
    pub cipher_suites: Vec<String>,
    /// IANA's numbers of the allowed key exchange groups.
    pub curve_preferences: Vec<i32>,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("tls.minVersion: {0:?} is not supported; use VersionTLS12 or VersionTLS13")]
    MinVersion(String),
    #[error("tls.{field}: none of {given} is supported; list at least one of {supported}")]
    NothingLeft { field: &'static str, given: String, supported: String },
    #[error("tls: {0}")]
    Refused(#[from] rustls::Error),
}

/// Checked [`TlsOptions`].
#[derive(Clone, Debug)]
pub struct TlsPolicy {
    provider: Arc<CryptoProvider>,
    versions: Vec<&'static SupportedProtocolVersion>,
    unsupported: Vec<String>,
}

impl TlsPolicy {
    pub fn new(options: &TlsOptions) -> Result<Self, TlsError> {
        let mut versions = match options.min_version.as_str() {
            "" | "VersionTLS12" => vec![&TLS13, &TLS12],
            "VersionTLS13" => vec![&TLS13],
            other => return Err(TlsError::MinVersion(other.to_owned())),
        };
        let mut provider = crypto_provider();
        let mut unsupported = Vec::new();

        if versions.contains(&&TLS12) && !options.cipher_suites.is_empty() {
            let wanted: Vec<_> = options.cipher_suites.iter().map(|name| current_name(name)).collect();
            let known: Vec<_> = provider.cipher_suites.iter().map(go_name).collect();
            unsupported.extend(lacking("cipherSuites", &wanted, &known)?);
            provider.cipher_suites.retain(|suite| suite.tls13().is_some() || wanted.contains(&go_name(suite)));
            versions.retain(|&version| provider.cipher_suites.iter().any(|suite| suite.version() == version));
        }
        if !options.curve_preferences.is_empty() {
            let wanted: Vec<_> = options.curve_preferences.iter().map(i32::to_string).collect();
            let known: Vec<_> = provider.kx_groups.iter().map(|group| u16::from(group.name()).to_string()).collect();
            unsupported.extend(lacking("curvePreferences", &wanted, &known)?);
            provider.kx_groups.retain(|group| options.curve_preferences.contains(&u16::from(group.name()).into()));
        }
        Ok(Self { provider: Arc::new(provider), versions, unsupported })
    }

    /// The listed suites and curves that will not be offered, each after its field's path. Worth one warning.
    pub fn unsupported(&self) -> &[String] {
        &self.unsupported
    }

    pub(super) fn server_config(&self, certificate: Arc<dyn ResolvesServerCert>) -> Result<ServerConfig, TlsError> {
        let mut config = ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&self.versions)?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

/// The algorithms behind all of Berth's TLS.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube's client is built with")]
pub fn crypto_provider() -> CryptoProvider {
    ring::default_provider()
}

fn go_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// Kubernetes still takes the ChaCha suites' names without their hash.
fn current_name(name: &str) -> String {
    if name.ends_with("_WITH_CHACHA20_POLY1305") { format!("{name}_SHA256") } else { name.to_owned() }
}

fn lacking(field: &'static str, wanted: &[String], known: &[String]) -> Result<Vec<String>, TlsError> {
    if !wanted.iter().any(|name| known.contains(name)) {
        return Err(TlsError::NothingLeft { field, given: wanted.join(", "), supported: known.join(", ") });
    }
    Ok(wanted.iter().filter(|name| !known.contains(name)).map(|name| format!("tls.{field}: {name}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CBC: &str = "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA";

    fn with_suites(min_version: &str, suites: &[&str]) -> Result<TlsPolicy, TlsError> {
        let cipher_suites = suites.iter().map(ToString::to_string).collect();
        TlsPolicy::new(&TlsOptions { min_version: min_version.into(), cipher_suites, ..TlsOptions::default() })
    }

    #[test]
    fn only_listed_suites_are_offered_for_tls_1_2_and_the_lacking_are_reported() {
        let policy = with_suites("", &["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", CBC]).unwrap();
        let older = policy.provider.cipher_suites.iter().filter(|suite| suite.tls13().is_none());
        assert_eq!(older.map(go_name).collect::<Vec<_>>(), ["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"]);
        assert_eq!(policy.unsupported(), [format!("tls.cipherSuites: {CBC}")]);
    }

    #[test]
    fn a_list_with_no_usable_suite_is_refused_unless_tls_1_2_is_off() {
        assert!(matches!(with_suites("", &[CBC]), Err(TlsError::NothingLeft { field: "cipherSuites", .. })));
        assert_eq!(with_suites("VersionTLS13", &[CBC]).unwrap().versions, [&TLS13]);
    }

    #[test]
    fn listing_only_tls_1_3_suites_turns_tls_1_2_off() {
        assert_eq!(with_suites("VersionTLS12", &["TLS_AES_128_GCM_SHA256"]).unwrap().versions, [&TLS13]);
    }

    #[test]
    fn old_versions_are_refused() {
        assert!(matches!(with_suites("VersionTLS11", &[]), Err(TlsError::MinVersion(_))));
    }

    #[test]
    fn curves_are_chosen_by_number() {
        let policy =
            TlsPolicy::new(&TlsOptions { curve_preferences: vec![4588, 29], ..TlsOptions::default() }).unwrap();
        let groups: Vec<_> = policy.provider.kx_groups.iter().map(|group| group.name()).collect();
        assert_eq!(groups, [rustls::NamedGroup::X25519]);
        assert_eq!(policy.unsupported(), ["tls.curvePreferences: 4588"]);
    }
}
