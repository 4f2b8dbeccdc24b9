//! Follows the Secret, the file or the ClusterProfile that says how a worker is reached.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use berth_api::config::MultiKueue;
use berth_api::names::dns_subdomain;
use berth_api::paths::collection;
use berth_api::resources::{KubeConfig, LocationType};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use super::kubeconfig::{self, BAD_KUBECONFIG, BAD_PROFILE};
use super::watch::{Selection, Step, Watch};
use crate::object::{Object, decode};
use crate::remote::{Failure, Source};
use crate::watched_kind::Observation;

const FOLDER: &str = "/etc/multikueue/kubeconfigs";
/// What a Secret can hold.
const MAX_BYTES: u64 = 1 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(10);

/// A kubeconfig that is safe to use, or why there is none.
type Found = Result<Value, Failure>;

/// Sends what is found now, and again at least whenever it may have changed.
pub(super) async fn follow(
    home: Client,
    source: Source,
    (namespace, rules): (String, Arc<MultiKueue>),
    out: Sender<Found>,
) {
    match source {
        Source::Home => {}
        Source::Kubeconfig(KubeConfig { location, location_type: LocationType::Path }) => loop {
            let (path, checks_path) = (location.clone(), rules.checks_paths);
            let Ok(found) = tokio::task::spawn_blocking(move || from_file(Path::new(&path), checks_path)).await else {
                return;
            };
            drop(out.send(found).await);
            tokio::time::sleep(POLL_INTERVAL).await;
        },
        Source::Kubeconfig(KubeConfig { location, .. }) => {
            let read = |secret: &Object| {
                let data = decode::<Secret>(&secret.json).0.data.and_then(|mut data| data.remove("kubeconfig"));
                kubeconfig::checked(
                    &data
                        .ok_or_else(|| {
                            Failure::new(BAD_KUBECONFIG, format!("Secret {location} has no key kubeconfig"))
                        })?
                        .0,
                )
            };
            follow_object(
                home,
                (collection("v1", "secrets", &namespace), "Secret", &location),
                BAD_KUBECONFIG,
                read,
                out,
            )
            .await;
        }
        Source::Profile(name) => {
            let Some(providers) = &rules.access_providers else {
                let failure = Failure::new(
                    "MultiKueueClusterProfileFeatureDisabled",
                    "A ClusterProfile needs the feature gate MultiKueueClusterProfile",
                );
                return drop(out.send(Err(failure)).await);
            };
            let path = collection("multicluster.x-k8s.io/v1alpha1", "clusterprofiles", &namespace);
            let read = |profile: &Object| kubeconfig::of_profile(&decode(&profile.json).0, providers);
            follow_object(home, (path, "ClusterProfile", &name), BAD_PROFILE, read, out).await;
        }
    }
}

/// The watch selects the one name, so no other Secret is ever read.
async fn follow_object(
    home: Client,
    (path, kind, name): (String, &str, &str),
    reason: &'static str,
    read: impl Fn(&Object) -> Found,
    out: Sender<Found>,
) {
    let missing = || Err(Failure::new(reason, format!("There is no {kind} {name:?} in Berth's namespace")));
    if dns_subdomain(name).is_err() {
        return drop(out.send(missing()).await);
    }
    let mut watch = Watch::new(home, Selection { path, labels: None, fields: Some(format!("metadata.name={name}")) });
    let (mut found, mut is_listing) = (None, false);
    loop {
        // The last result is sent again now and then, since an access provider may have failed only for a while.
        let step = watch.next();
        tokio::pin!(step);
        let step = loop {
            match tokio::time::timeout(POLL_INTERVAL, &mut step).await {
                Ok(step) => break step,
                Err(_) => drop(futures::future::OptionFuture::from(found.clone().map(|found| out.send(found))).await),
            }
        };
        match step {
            Step::Observed(Observation::Listing) => (found, is_listing) = (Some(missing()), true),
            Step::Observed(Observation::Present(object)) => found = Some(read(&object)),
            Step::Observed(Observation::Deleted(_)) => found = Some(missing()),
            Step::Observed(_) => is_listing = false,
            Step::CannotList { code: 403 | 404, message } => {
                found = Some(Err(Failure::new(reason, format!("{kind} {name} cannot be read: {message}"))))
            }
            // A fault of the manager's own API server is no reason to give the worker up.
            Step::CannotList { .. } | Step::Broken => continue,
        }
        if let Some(found) = found.clone().filter(|_| !is_listing) {
            drop(out.send(found).await);
        }
    }
}

fn from_file(path: &Path, checks_path: bool) -> Found {
    let failed =
        |why: &dyn std::fmt::Display| Failure::new(BAD_KUBECONFIG, format!("The file {path:?} cannot be used: {why}"));
    let real = path.canonicalize().map_err(|error| failed(&error))?;
    if checks_path && !(path.is_absolute() && real.starts_with(FOLDER)) {
        return Err(failed(&format_args!("it is not under {FOLDER}")));
    }
    if !real.is_file() {
        return Err(failed(&"it is not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(real)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| failed(&error))?;
    if bytes.len() as u64 > MAX_BYTES { Err(failed(&"it is over 1 MiB")) } else { kubeconfig::checked(&bytes) }
}
