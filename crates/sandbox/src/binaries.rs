//! Finds the binaries of etcd and Kubernetes.

use std::{env, path::PathBuf};

use crate::{Error, Result};

/// The version that `scripts/install-kubernetes` installs.
pub(crate) const KUBERNETES_VERSION: &str = "1.34.3";

/// Finds `etcd`, `kubectl` or a Kubernetes server: in `KUBEBUILDER_ASSETS` if that is set, else where
/// `scripts/install-kubernetes` puts them.
pub fn binary(name: &str) -> Result<PathBuf> {
    let folder = setting("KUBEBUILDER_ASSETS").unwrap_or_else(|| {
        let cache = setting("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
        cache.join(format!("berth/kubernetes-{KUBERNETES_VERSION}/bin"))
    });
    let path = folder.join(name);
    path.canonicalize().map_err(|_| Error::MissingBinary(path))
}

fn setting(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
