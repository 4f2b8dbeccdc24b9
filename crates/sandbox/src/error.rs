//! The sandbox's errors. Each says what was being attempted.

use std::{io, path::PathBuf, process::ExitStatus, time::Duration};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} is missing: run scripts/install-kubernetes, or set KUBEBUILDER_ASSETS to a folder with the binaries of \
         etcd and Kubernetes 1.34",
        .0.display()
    )]
    MissingBinary(PathBuf),
    #[error("{name} ended ({status}); the end of its log:\n{log}")]
    Exited { name: String, status: ExitStatus, log: String },
    #[error("{name} did not {goal} within {limit:?}; the end of its log:\n{log}")]
    Stuck { name: String, goal: String, limit: Duration, log: String },
    #[error("no port on 127.0.0.1 is free")]
    NoFreePort,
    #[error("cannot install the manifests: {0}")]
    Manifest(String),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

/// Says what was being attempted when something failed.
pub(crate) trait During<T> {
    fn during(self, action: impl Into<String>) -> Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|error| Error::Failed { action: action.into(), cause: error.to_string() })
    }
}

impl<T> During<T> for kube::Result<T> {
    fn during(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|error| {
            let cause = match error {
                kube::Error::Api(status) => status.message,
                other => other.to_string(),
            };
            Error::Failed { action: action.into(), cause }
        })
    }
}
