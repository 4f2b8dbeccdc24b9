//! Serves a certificate from files that someone else renews, such as cert-manager.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::sign::CertifiedKey;
use tokio::time::sleep;

use super::x509;
use crate::server::certificate::{CertificateSender, ServingCertificate};

/// Polling by path notices every kind of replacement, including the kubelet's swap of a symbolic link.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot load the serving certificate from {path}: {cause}")]
pub struct CertificateError {
    path: String,
    cause: String,
}

/// Loads `tls.crt` and `tls.key` from the folder, and loads them again whenever they change.
pub async fn from_files(folder: &Path) -> Result<ServingCertificate, CertificateError> {
    let pair = Pair::read(folder).await?;
    let current = CertificateSender::new(Some(pair.parse(folder)?));
    Ok(ServingCertificate::updated_by(poll(folder.to_owned(), pair, current.clone()), current))
}

#[derive(PartialEq)]
struct Pair {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Pair {
    async fn read(folder: &Path) -> Result<Self, CertificateError> {
        let read = |name| async move {
            let path = folder.join(name);
            tokio::fs::read(&path).await.map_err(|error| failure(&path, &error))
        };
        Ok(Self { certificate: read("tls.crt").await?, key: read("tls.key").await? })
    }

    fn parse(&self, folder: &Path) -> Result<Arc<CertifiedKey>, CertificateError> {
        x509::key_pair(&self.certificate, &self.key).map(Arc::new).map_err(|error| failure(folder, &error))
    }
}

fn failure(path: &Path, cause: &impl ToString) -> CertificateError {
    CertificateError { path: path.display().to_string(), cause: cause.to_string() }
}

async fn poll(folder: PathBuf, mut served: Pair, current: CertificateSender) {
    let mut reported = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let outcome = Pair::read(&folder).await.and_then(|pair| {
            if pair != served {
                current.send_replace(Some(pair.parse(&folder)?));
                served = pair;
                tracing::info!(folder = %folder.display(), "Loaded a new serving certificate");
            }
            Ok(())
        });
        let problem = outcome.err().map(|error| error.to_string());
        if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
            tracing::warn!(error, "Still serving the previous certificate");
        }
        reported = problem;
    }
}
