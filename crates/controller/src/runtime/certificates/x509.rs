//! Reading, checking and signing certificates. Times are durations since the Unix epoch.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::{
    RootCertStore, SignatureScheme,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, UnixTime,
        pem::{self, PemObject},
    },
    server::ParsedCertificate,
    sign::{CertifiedKey, Signer},
};
use x509_parser::parse_x509_certificate;

use crate::server::tls::crypto_provider;

/// Certificates are backdated by this much, for API servers whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) type Certificate = CertificateDer<'static>;

/// A new certificate and its key.
pub(super) struct Issued {
    pub(super) certificate: Certificate,
    pub(super) key_pem: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PairError {
    #[error("tls.crt is not a certificate in PEM: {0}")]
    Certificate(pem::Error),
    #[error("tls.key is not an unencrypted private key in PEM: {0}")]
    Key(pem::Error),
    #[error("tls.crt and tls.key are not a usable pair: {0}")]
    Unusable(rustls::Error),
}

pub(super) fn key_pair(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, PairError> {
    let chain = CertificateDer::pem_slice_iter(without_bom(chain)).collect::<Result<_, _>>();
    let key = PrivateKeyDer::from_pem_slice(without_bom(key)).map_err(PairError::Key)?;
    CertifiedKey::from_der(chain.map_err(PairError::Certificate)?, key, &crypto_provider()).map_err(PairError::Unusable)
}

/// The readable certificates of a bundle.
pub(super) fn certificates(bundle: &[u8]) -> Vec<Certificate> {
    CertificateDer::pem_slice_iter(without_bom(bundle)).map_while(Result::ok).collect()
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

pub(super) fn to_pem(certificates: &[Certificate]) -> Vec<u8> {
    let config = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
    let blocks = certificates.iter().map(|der| ::pem::Pem::new("CERTIFICATE", der.to_vec()));
    blocks.flat_map(|block| ::pem::encode_config(&block, config).into_bytes()).collect()
}

pub(super) fn is_valid_until(certificate: &Certificate, time: Duration) -> bool {
    let end = parse_x509_certificate(certificate).map(|(_, parsed)| parsed.validity().not_after.timestamp());
    end.is_ok_and(|end| u64::try_from(end).is_ok_and(|end| end >= time.as_secs()))
}

/// Whether a client that trusts `authorities` would accept the server under each of `names` at `time`.
pub(super) fn is_trusted(server: &CertifiedKey, authorities: &[Certificate], names: &[String], time: Duration) -> bool {
    let Some((leaf, intermediates)) = server.cert.split_first() else { return false };
    let Ok(leaf) = ParsedCertificate::try_from(leaf) else { return false };
    let mut roots = RootCertStore::empty();
    // Unlike rustls, Go refuses a root that has expired.
    roots.add_parsable_certificates(authorities.iter().filter(|root| is_valid_until(root, time)).cloned());
    let algorithms = crypto_provider().signature_verification_algorithms.all;
    let time = UnixTime::since_unix_epoch(time);
    let is_named = |name: &str| ServerName::try_from(name).is_ok_and(|name| verify_server_name(&leaf, &name).is_ok());
    verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, time, algorithms).is_ok()
        && names.iter().all(|name| is_named(name))
}

/// The CA must not be valid for the DNS name `kueue-ca`. After a swap back, Kueue would keep such a CA and then fail on
/// its key, which is not RSA. Kueue replaces any other CA.
pub(super) fn new_authority(now: Duration, lifetime: Duration) -> Result<Issued, rcgen::Error> {
    let mut params = params(&format!("berth-ca-{}", now.as_secs()), Vec::new(), now, lifetime)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    Ok(Issued { certificate: params.self_signed(&key)?.into(), key_pem: key.serialize_pem() })
}

fn params(
    name: &str,
    hosts: Vec<String>,
    now: Duration,
    lifetime: Duration,
) -> Result<CertificateParams, rcgen::Error> {
    let epoch = rcgen::date_time_ymd(1970, 1, 1);
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = epoch + now.saturating_sub(CLOCK_SKEW);
    params.not_after = epoch + now + lifetime;
    Ok(params)
}

/// A CA with its private key.
pub(super) struct Authority {
    pub(super) certificate: Certificate,
    issuer: Issuer<'static, AuthorityKey>,
}

impl Authority {
    /// Loads the first certificate of the bundle, if it is a CA and `key` belongs to it.
    pub(super) fn load(bundle: &[u8], key: &[u8]) -> Option<Self> {
        let pair = key_pair(bundle, key).ok()?;
        let certificate = pair.cert.first()?.clone();
        let (_, parsed) = parse_x509_certificate(&certificate).ok().filter(|(_, parsed)| parsed.is_ca())?;
        let public = parsed.public_key().subject_public_key.data.as_ref().into();
        let schemes = [
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
        ];
        let (signer, algorithm) = schemes
            .into_iter()
            .find_map(|(scheme, algorithm)| Some((pair.key.choose_scheme(&[scheme])?, algorithm)))?;
        let issuer = Issuer::from_ca_cert_der(&certificate, AuthorityKey { signer, algorithm, public }).ok()?;
        Some(Self { certificate, issuer })
    }

    pub(super) fn issue(&self, hosts: &[String], now: Duration, lifetime: Duration) -> Result<Issued, rcgen::Error> {
        let mut params = params("berth-webhook", hosts.to_vec(), now, lifetime)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(Issued { certificate: params.signed_by(&key, &self.issuer)?.into(), key_pem: key.serialize_pem() })
    }
}

/// Signs through rustls, which unlike rcgen reads the PKCS #1 keys that Kueue stores.
struct AuthorityKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl PublicKeyData for AuthorityKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for AuthorityKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
