//! Follows a certificate that someone else renews.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustls::sign::CertifiedKey;
use tokio::{sync::watch, time::sleep};

use super::{CertificateError, Current, x509};

/// Reading by name sees every kind of replacement, the kubelet's swap of a symbolic link included.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
pub(super) struct Pair {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Pair {
    pub(super) async fn read(folder: &Path) -> Result<Self, CertificateError> {
        let read = |name| async move {
            let path = folder.join(name);
            tokio::fs::read(&path).await.map_err(|error| failure(&path, &error))
        };
        Ok(Self { certificate: read("tls.crt").await?, key: read("tls.key").await? })
    }

    pub(super) fn parse(&self, folder: &Path) -> Result<Arc<CertifiedKey>, CertificateError> {
        x509::key_pair(&self.certificate, &self.key).map(Arc::new).map_err(|error| failure(folder, &error))
    }
}

fn failure(path: &Path, cause: &impl ToString) -> CertificateError {
    CertificateError { path: path.display().to_string(), cause: cause.to_string() }
}

pub(super) async fn follow(folder: PathBuf, mut served: Pair, current: watch::Sender<Current>) {
    let mut reported = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let outcome = Pair::read(&folder).await.and_then(|pair| {
            if pair != served {
                current.send_replace(Some(pair.parse(&folder)?));
                served = pair;
                tracing::info!(folder = %folder.display(), "loaded a new serving certificate");
            }
            Ok(())
        });
        let problem = outcome.err().map(|error| error.to_string());
        if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
            tracing::warn!(error, "still serving the previous certificate");
        }
        reported = problem;
    }
}
