//! The `tls` section. Cipher suites and curves are given by their IANA numbers, which TLS libraries share.

use std::collections::BTreeSet;

use super::section::{Section, unique};
use super::{FeatureGates, Gate};
use crate::spelling::suggestion;

/// The TLS 1.2 suites that Berth serves.
const SUITES: [(&str, u16); 8] = [
    ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", 0xc02b),
    ("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", 0xc02c),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", 0xcca9),
    ("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca9),
    ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xc02f),
    ("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", 0xc030),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", 0xcca8),
    ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca8),
];

/// These suites are always allowed, whether or not they are listed.
const TLS13_SUITES: [&str; 3] = ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"];

/// Kueue accepts these suites. Berth does not serve them, because they lack forward secrecy or authenticated
/// encryption.
const OLD_SUITES: [&str; 16] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

const CURVES: [u16; 3] = [29, 23, 24];
const CURVE_NAMES: &str = "29 (X25519), 23 (P-256) and 24 (P-384)";
/// P-521 and the ML-KEM hybrids, which Kueue accepts.
const OTHER_CURVES: [u16; 4] = [25, 4587, 4588, 4589];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub min_version: TlsVersion,
    /// The suites allowed under TLS 1.2. Empty only if `min_version` is TLS 1.3, whose suites are always allowed.
    pub tls12_cipher_suites: BTreeSet<u16>,
    /// The allowed key exchange groups; never empty.
    pub curves: Vec<u16>,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            min_version: TlsVersion::Tls12,
            tls12_cipher_suites: SUITES.map(|(_, id)| id).into(),
            curves: CURVES.into(),
        }
    }
}

pub(super) fn read(section: &mut Section<'_>, gates: &FeatureGates) -> Tls {
    let min_version = section.parsed("minVersion", |name: String| match name.as_str() {
        "" | "VersionTLS12" => Ok(TlsVersion::Tls12),
        "VersionTLS13" => Ok(TlsVersion::Tls13),
        _ => Err("must be VersionTLS12 or VersionTLS13"),
    });
    let suites = section.parsed_list("cipherSuites", known_suite);
    let mut seen = BTreeSet::new();
    let curves = section.parsed_list("curvePreferences", |id: i32| {
        let known = CURVES.into_iter().chain(OTHER_CURVES).find(|&known| i32::from(known) == id);
        unique(&mut seen, known.ok_or(format!("is not a known curve; Berth has {CURVE_NAMES}"))?)
    });
    let only_tls13 = min_version == Some(TlsVersion::Tls13);
    if only_tls13 && !suites.is_empty() {
        section.add("cipherSuites", "cannot be chosen when minVersion is VersionTLS13; remove the list");
    }
    if !gates.enabled(Gate::TLSOptions) {
        return Tls::default();
    }
    let tls12_cipher_suites = if only_tls13 { BTreeSet::new() } else { served_suites(section, &suites) };
    let min_version = if tls12_cipher_suites.is_empty() { TlsVersion::Tls13 } else { TlsVersion::Tls12 };
    Tls { min_version, tls12_cipher_suites, curves: served_curves(section, curves) }
}

fn known_suite(name: String) -> Result<&'static str, String> {
    let mut known = SUITES.into_iter().map(|(name, _)| name).chain(TLS13_SUITES).chain(OLD_SUITES);
    let fix = suggestion(&name, known.clone());
    known.find(|known| *known == name).ok_or(format!("is not a known cipher suite; {fix}"))
}

fn served_suites(section: &mut Section<'_>, chosen: &[&str]) -> BTreeSet<u16> {
    let allowed = SUITES.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name));
    let served: BTreeSet<u16> = allowed.map(|&(_, id)| id).collect();
    let old: Vec<_> = OLD_SUITES.into_iter().filter(|name| chosen.contains(name)).collect();
    if !old.is_empty() {
        let outcome = if served.is_empty() { ", so only TLS 1.3 is served" } else { "" };
        section.warn(format_args!("tls.cipherSuites: these are not supported{outcome}: {}", old.join(", ")));
    }
    served
}

fn served_curves(section: &mut Section<'_>, chosen: Vec<u16>) -> Vec<u16> {
    let (served, others): (Vec<u16>, Vec<u16>) = chosen.into_iter().partition(|id| CURVES.contains(id));
    match (served.is_empty(), others.is_empty()) {
        (true, true) => return CURVES.into(),
        (true, false) => {
            section.invalid("curvePreferences", &others, format_args!("has none of {CURVE_NAMES}; add one"))
        }
        (false, false) => section.warn(format_args!("tls.curvePreferences: these are not supported: {others:?}")),
        (false, true) => {}
    }
    served
}
