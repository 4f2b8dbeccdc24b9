//! What a MultiKueue manager watches on its workers, and what a connection to a worker reports.

use berth_api::config::Settings;
use berth_api::keys;
use berth_api::resources::{KubeConfig, MultiKueueClusterSpec};
use berth_install::multikueue::dispatched_kinds;
use berth_model::jobs::{JOB_KINDS, JobKind, POD};

use crate::watched_kind::{Observation, WatchedKind};

/// Stands for the manager's own cluster among the workers. Only the jobs of external frameworks are watched that way.
pub(crate) const HOME: &str = "";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RemoteKind {
    /// A kind that Berth watches in its own cluster too.
    Known(WatchedKind),
    /// By its index in `multiKueue.externalFrameworks`.
    External(usize),
}

impl RemoteKind {
    pub(crate) const WORKLOAD: Self = Self::Known(WatchedKind::Workload);
    pub(crate) const LOCAL_QUEUE: Self = Self::Known(WatchedKind::LocalQueue);
    pub(crate) const CLUSTER_QUEUE: Self = Self::Known(WatchedKind::ClusterQueue);

    pub(crate) fn of_job(kind: &JobKind) -> Self {
        Self::Known(WatchedKind::of_job(kind))
    }

    pub(crate) fn external(settings: &Settings) -> impl Iterator<Item = Self> + use<> {
        (0..settings.multikueue.as_ref().map_or(0, |it| it.external_frameworks.len())).map(Self::External)
    }

    pub(crate) fn of_jobs(settings: &Settings) -> impl Iterator<Item = Self> {
        dispatched_kinds(settings).map(Self::of_job).chain(Self::external(settings))
    }

    pub(crate) fn on_workers(settings: &Settings) -> impl Iterator<Item = Self> {
        [Self::WORKLOAD, Self::LOCAL_QUEUE, Self::CLUSTER_QUEUE].into_iter().chain(Self::of_jobs(settings))
    }

    pub(crate) fn job_kind(self) -> Option<&'static JobKind> {
        match self {
            Self::Known(WatchedKind::Job(index)) => Some(JOB_KINDS[index]),
            Self::Known(WatchedKind::Pod) => Some(POD),
            _ => None,
        }
    }

    /// Such as `RayJob`.
    pub(crate) fn name(self, settings: &Settings) -> String {
        match self {
            Self::Known(kind) => self.job_kind().map_or_else(|| format!("{kind:?}"), |kind| kind.kind.to_owned()),
            Self::External(index) => settings
                .multikueue
                .iter()
                .filter_map(|it| it.external_frameworks.get(index))
                .map(|it| it.kind.clone())
                .collect(),
        }
    }

    /// Of a worker's jobs and Workloads, only those that this manager has made are watched.
    pub(crate) fn label_selector(self, origin: &str) -> Option<String> {
        (self != Self::LOCAL_QUEUE && self != Self::CLUSTER_QUEUE).then(|| format!("{}={origin}", keys::ORIGIN))
    }
}

/// Where a connection gets its address and its credentials from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Home,
    Kubeconfig(KubeConfig),
    Profile(String),
}

impl Source {
    pub(crate) fn of(spec: MultiKueueClusterSpec) -> Self {
        match spec.cluster_source.cluster_profile_ref {
            Some(profile) => Self::Profile(profile.name),
            None => Self::Kubeconfig(spec.cluster_source.kube_config.unwrap_or_default()),
        }
    }
}

/// Why a worker cannot be used. It never contains a credential.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    /// Of the MultiKueueCluster's condition `Active`.
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub(crate) fn of_connection(message: impl ToString) -> Self {
        Self::new("ClientConnectionFailed", message)
    }
}

#[derive(Debug)]
pub(crate) enum WorkerEvent {
    /// The last connection is closed. Nothing is known of the worker until it is listed again.
    Disconnected,
    Failed(Failure),
    /// The API version and the plural of an external framework, by its index.
    Resource(usize, [String; 2]),
    Observed(RemoteKind, Observation),
    /// The kind's watch has broken. It is listed again at once.
    Broken(RemoteKind),
}
