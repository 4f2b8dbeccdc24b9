//! The Configuration's `tls` settings, for rustls.

use std::sync::Arc;

use berth_api::config::{Tls, TlsVersion};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, ring};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ResolvesServerCert;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::version::{TLS12, TLS13};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

/// The algorithms behind all of Berth's TLS.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube's client is built with")]
pub fn crypto_provider() -> CryptoProvider {
    ring::default_provider()
}

fn restricted_provider(settings: &Tls) -> CryptoProvider {
    let mut provider = crypto_provider();
    let is_listed = |suite: rustls::CipherSuite| settings.tls12_cipher_suites.contains(&suite.into());
    provider.cipher_suites.retain(|suite| suite.tls13().is_some() || is_listed(suite.suite()));
    provider.kx_groups.retain(|group| settings.curves.contains(&group.name().into()));
    provider
}

/// Asks for a client certificate, and checks only that the client has its private key. The chain is verified for each
/// request instead, since the trusted CAs can change while a connection is open.
#[derive(Debug)]
pub(super) struct AcceptAnyClient(WebPkiSupportedAlgorithms);

impl Default for AcceptAnyClient {
    fn default() -> Self {
        Self(crypto_provider().signature_verification_algorithms)
    }
}

impl ClientCertVerifier for AcceptAnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

pub(super) fn server_config(
    settings: &Tls,
    certificate: Arc<dyn ResolvesServerCert>,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<ServerConfig, Error> {
    let versions = if settings.min_version == TlsVersion::Tls13 { &[&TLS13][..] } else { &[&TLS13, &TLS12] };
    let mut config = ServerConfig::builder_with_provider(Arc::new(restricted_provider(settings)))
        .with_protocol_versions(versions)?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(certificate);
    // The API server calls a Service over HTTP/1.1 in any case, and HTTP/2 costs more for each call.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

#[cfg(test)]
mod tests {
    use berth_api::config::Settings;
    use rustls::{CipherSuite, NamedGroup};

    use super::{crypto_provider, restricted_provider};

    #[test]
    fn by_default_everything_that_rustls_has_is_offered() {
        let provider = restricted_provider(&Settings::default().tls);
        assert_eq!(provider.cipher_suites, crypto_provider().cipher_suites);
        assert_eq!(provider.kx_groups.len(), crypto_provider().kx_groups.len());
    }

    #[test]
    fn only_the_listed_suites_and_curves_are_offered() {
        let text = "tls: {cipherSuites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305], curvePreferences: [29]}";
        let provider = restricted_provider(&berth_model::config::from_yaml(text).unwrap().settings.tls);
        let older = provider.cipher_suites.iter().filter(|suite| suite.tls13().is_none()).map(|suite| suite.suite());
        assert_eq!(older.collect::<Vec<_>>(), [CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256]);
        assert_eq!(provider.kx_groups.iter().map(|group| group.name()).collect::<Vec<_>>(), [NamedGroup::X25519]);
    }
}
