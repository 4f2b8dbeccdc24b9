//! The certificate that a server presents. `runtime::certificates` loads or issues it, and keeps it current.

use std::ops::Range;
use std::sync::Arc;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

/// Publishes the current certificate, or None while there is none.
pub(crate) type CertificateSender = watch::Sender<Option<Arc<CertifiedKey>>>;

/// A handle to the current certificate.
#[derive(Clone, Debug)]
pub struct ServingCertificate(watch::Receiver<Option<Arc<CertifiedKey>>>);

impl ServingCertificate {
    /// Spawns `task`, which publishes certificates through `sender`. The task ends when the last handle is dropped.
    pub(crate) fn updated_by(task: impl Future<Output = ()> + Send + 'static, sender: CertificateSender) -> Self {
        let certificate = Self(sender.subscribe());
        tokio::spawn(async move {
            tokio::select! {
                () = task => {}
                () = sender.closed() => {}
            }
        });
        certificate
    }

    /// Whether there is a certificate to serve. A managed certificate counts only once its CA has been injected.
    pub fn is_ready(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// The validity period, in seconds since the Unix epoch.
    pub(super) fn validity(&self) -> Option<Range<i64>> {
        let current = self.0.borrow().clone()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(current.end_entity_cert().ok()?).ok()?;
        Some(parsed.validity().not_before.timestamp()..parsed.validity().not_after.timestamp())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.borrow().clone()
    }
}
