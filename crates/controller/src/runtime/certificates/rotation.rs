//! Decides what the Secret should hold next. No I/O and no clock.
//!
//! A CA is replaced in three writes, so that every replica's certificate stays trusted. First the new CA is added to
//! the bundle. Once the API servers have that bundle, the new CA signs the serving certificate. Once all replicas serve
//! that certificate, the old CA is removed.

use std::{slice, time::Duration};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use rustls::sign::CertifiedKey;

use super::x509::{self, Authority, Certificate};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const AUTHORITY_LIFETIME: Duration = DAY.saturating_mul(3650);
const SERVING_LIFETIME: Duration = DAY.saturating_mul(365);
const RENEWAL_MARGIN: Duration = DAY.saturating_mul(90);

/// The Secret's entries, in PEM.
#[derive(Clone, Default, PartialEq)]
pub(super) struct SecretData {
    /// The signing CA, followed by older CAs that are still trusted.
    pub(super) bundle: Vec<u8>,
    authority_key: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

/// How far the Secret's content is known to have propagated.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Propagation {
    Unknown,
    /// Every API server has the bundle.
    Bundle,
    /// Every replica also serves the certificate.
    Certificate,
}

impl SecretData {
    pub(super) fn read(secret: &Secret) -> Self {
        let mut stored = Self::default();
        for (name, value) in stored.entries() {
            *value = secret.data.as_ref().and_then(|data| data.get(name)).cloned().unwrap_or_default().0;
        }
        stored
    }

    pub(super) fn write(mut self, secret: &mut Secret) {
        let entries = self.entries().map(|(name, value)| (name.to_owned(), ByteString(std::mem::take(value))));
        secret.data.get_or_insert_default().extend(entries);
    }

    fn entries(&mut self) -> [(&'static str, &mut Vec<u8>); 4] {
        [
            ("ca.crt", &mut self.bundle),
            ("ca.key", &mut self.authority_key),
            ("tls.crt", &mut self.certificate),
            ("tls.key", &mut self.key),
        ]
    }

    pub(super) fn authorities(&self) -> Vec<Certificate> {
        x509::certificates(&self.bundle)
    }

    pub(super) fn serving(&self) -> Option<CertifiedKey> {
        x509::key_pair(&self.certificate, &self.key).ok()
    }

    /// The next state, which equals this one if nothing is due.
    pub(super) fn renewed(
        &self,
        names: &[String],
        now: Duration,
        mut propagation: Propagation,
    ) -> Result<Self, rcgen::Error> {
        let mut next = self.clone();
        let authority = Authority::load(&self.bundle, &self.authority_key);
        let authority = match authority.filter(|ca| x509::is_valid_until(&ca.certificate, now + SERVING_LIFETIME)) {
            Some(authority) => authority,
            None => {
                propagation = Propagation::Unknown;
                next.add_authority(now)?
            }
        };
        let signer = slice::from_ref(&authority.certificate);
        let (authorities, serving) = (next.authorities(), next.serving());
        let is_trusted = |by, time| serving.as_ref().is_some_and(|serving| x509::is_trusted(serving, by, names, time));
        let is_current = is_trusted(signer, now + RENEWAL_MARGIN);
        if !is_trusted(&authorities, now) || (!is_current && propagation >= Propagation::Bundle) {
            let issued = authority.issue(names, now, SERVING_LIFETIME)?;
            next.certificate = x509::to_pem(&[issued.certificate]);
            next.key = issued.key_pem.into_bytes();
        } else if is_current && propagation == Propagation::Certificate && authorities.len() > 1 {
            next.bundle = x509::to_pem(signer);
        }
        Ok(next)
    }

    fn add_authority(&mut self, now: Duration) -> Result<Authority, rcgen::Error> {
        let issued = x509::new_authority(now, AUTHORITY_LIFETIME)?;
        let mut authorities = vec![issued.certificate];
        authorities.extend(self.authorities().into_iter().filter(|old| x509::is_valid_until(old, now)));
        self.bundle = x509::to_pem(&authorities);
        self.authority_key = issued.key_pem.into_bytes();
        Authority::load(&self.bundle, &self.authority_key).ok_or(rcgen::Error::CouldNotParseKeyPair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: u32) -> Duration {
        DAY * (20_000 + number)
    }

    fn names() -> Vec<String> {
        vec!["hooks.system.svc".into()]
    }

    fn on(number: u32, stored: &SecretData, propagation: Propagation) -> SecretData {
        stored.renewed(&names(), day(number), propagation).unwrap()
    }

    fn first() -> SecretData {
        on(0, &SecretData::default(), Propagation::Unknown)
    }

    fn trusts(client: &SecretData, server: &SecretData, number: u32) -> bool {
        x509::is_trusted(&server.serving().unwrap(), &client.authorities(), &names(), day(number))
    }

    #[test]
    fn an_empty_secret_is_filled_and_then_left_alone() {
        let stored = first();
        assert!(trusts(&stored, &stored, 0));
        assert!(on(270, &stored, Propagation::Certificate) == stored);
    }

    #[test]
    fn the_certificate_is_renewed_early_under_the_same_authority() {
        let old = first();
        let new = on(280, &old, Propagation::Bundle);
        assert_eq!(new.bundle, old.bundle);
        assert!(trusts(&new, &new, 600) && !trusts(&old, &old, 600));
    }

    #[test]
    fn an_ageing_authority_is_replaced_without_a_moment_of_distrust() {
        let old = on(3200, &first(), Propagation::Certificate);
        let joined = on(3300, &old, Propagation::Certificate);
        assert_eq!((joined.authorities().len(), &joined.certificate), (2, &old.certificate));
        assert!(on(3300, &joined, Propagation::Unknown) == joined);

        let signed = on(3300, &joined, Propagation::Bundle);
        assert!(trusts(&joined, &signed, 3300) && trusts(&signed, &old, 3300));
        assert!(on(3300, &signed, Propagation::Bundle) == signed);

        let done = on(3300, &signed, Propagation::Certificate);
        assert!(trusts(&done, &signed, 3300) && !trusts(&done, &old, 3300));
    }

    #[test]
    fn a_certificate_for_another_name_is_replaced_at_once() {
        let other = SecretData::default().renewed(&["other.system.svc".into()], day(0), Propagation::Unknown).unwrap();
        assert!(trusts(&other, &on(0, &other, Propagation::Unknown), 0));
    }

    #[test]
    fn an_authority_without_its_key_stays_trusted_beside_a_new_one() {
        let old = SecretData { authority_key: b"lost".to_vec(), ..first() };
        let new = on(1, &old, Propagation::Certificate);
        assert_eq!((new.authorities().len(), &new.certificate), (2, &old.certificate));
    }

    #[test]
    fn everything_is_replaced_after_everything_has_expired() {
        let new = on(4000, &first(), Propagation::Unknown);
        assert!(trusts(&new, &new, 4000));
        assert_eq!(new.authorities().len(), 1);
    }
}
