//! One file for each kind of job. To add a kind, describe it as a [`JobKind`] in a new file, and list it in
//! [`JOB_KINDS`].

mod app_wrapper;
pub(super) mod batch_job;
mod deployment;
pub(super) mod jobset;
mod kubeflow;
pub(super) mod leader_worker_set;
mod mpi_job;
pub(super) mod pod;
mod ray_cluster;
mod ray_job;
mod ray_service;
mod spark;
pub(super) mod stateful_set;
pub(super) mod train_job;
mod train_runtime;

pub(super) use self::ray_cluster::{has_redis_cleanup_label, redis_cleanup};
pub use self::train_runtime::{RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION};
use super::JobKind;

pub const POD: &JobKind = &pod::KIND;

/// The Configuration, watches, webhooks, RBAC rules, the command line and the simulator all follow from this table.
pub const JOB_KINDS: &[&JobKind] = &[
    &batch_job::KIND,
    POD,
    &deployment::KIND,
    &stateful_set::KIND,
    &leader_worker_set::KIND,
    &jobset::KIND,
    &kubeflow::JAX,
    &kubeflow::PADDLE,
    &kubeflow::PYTORCH,
    &kubeflow::TENSORFLOW,
    &kubeflow::XGBOOST,
    &mpi_job::KIND,
    &train_job::KIND,
    &ray_cluster::KIND,
    &ray_job::KIND,
    &ray_service::KIND,
    &app_wrapper::KIND,
    &spark::KIND,
];
