//! The kinds of job that a Configuration can list under `integrations.frameworks`.

use super::Gate;

/// Identifies a kind of job. How its jobs are read and started is up to the `JobKind` of `berth_model`.
#[derive(Clone, Copy, Debug)]
pub struct Framework {
    /// Its name under `integrations.frameworks`.
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// The feature gate without which its jobs are not queued.
    pub gate: Option<Gate>,
}

impl Framework {
    const fn new(name: &'static str, group: &'static str, version: &'static str, kind: &'static str) -> Self {
        Self { name, group, version, kind, gate: None }
    }
}

pub const JOB: Framework = Framework::new("batch/job", "batch", "v1", "Job");
pub const POD: Framework = Framework::new("pod", "", "v1", "Pod");
pub const DEPLOYMENT: Framework = Framework::new("deployment", "apps", "v1", "Deployment");
pub const STATEFUL_SET: Framework = Framework::new("statefulset", "apps", "v1", "StatefulSet");
pub const LEADER_WORKER_SET: Framework =
    Framework::new("leaderworkerset.x-k8s.io/leaderworkerset", "leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet");
pub const JOB_SET: Framework = Framework::new("jobset.x-k8s.io/jobset", "jobset.x-k8s.io", "v1alpha2", "JobSet");
pub const JAX_JOB: Framework = Framework::new("kubeflow.org/jaxjob", "kubeflow.org", "v1", "JAXJob");
pub const PADDLE_JOB: Framework = Framework::new("kubeflow.org/paddlejob", "kubeflow.org", "v1", "PaddleJob");
pub const PYTORCH_JOB: Framework = Framework::new("kubeflow.org/pytorchjob", "kubeflow.org", "v1", "PyTorchJob");
pub const TF_JOB: Framework = Framework::new("kubeflow.org/tfjob", "kubeflow.org", "v1", "TFJob");
pub const XGBOOST_JOB: Framework = Framework::new("kubeflow.org/xgboostjob", "kubeflow.org", "v1", "XGBoostJob");
pub const MPI_JOB: Framework = Framework::new("kubeflow.org/mpijob", "kubeflow.org", "v2beta1", "MPIJob");
pub const TRAIN_JOB: Framework =
    Framework::new("trainer.kubeflow.org/trainjob", "trainer.kubeflow.org", "v1alpha1", "TrainJob");
pub const RAY_CLUSTER: Framework = Framework::new("ray.io/raycluster", "ray.io", "v1", "RayCluster");
pub const RAY_JOB: Framework = Framework::new("ray.io/rayjob", "ray.io", "v1", "RayJob");
pub const RAY_SERVICE: Framework = Framework::new("ray.io/rayservice", "ray.io", "v1", "RayService");
pub const APP_WRAPPER: Framework =
    Framework::new("workload.codeflare.dev/appwrapper", "workload.codeflare.dev", "v1beta2", "AppWrapper");
pub const SPARK_APPLICATION: Framework = Framework {
    gate: Some(Gate::SparkApplicationIntegration),
    ..Framework::new("sparkoperator.k8s.io/sparkapplication", "sparkoperator.k8s.io", "v1beta2", "SparkApplication")
};

pub const ALL: &[Framework] = &[
    JOB,
    POD,
    DEPLOYMENT,
    STATEFUL_SET,
    LEADER_WORKER_SET,
    JOB_SET,
    JAX_JOB,
    PADDLE_JOB,
    PYTORCH_JOB,
    TF_JOB,
    XGBOOST_JOB,
    MPI_JOB,
    TRAIN_JOB,
    RAY_CLUSTER,
    RAY_JOB,
    RAY_SERVICE,
    APP_WRAPPER,
    SPARK_APPLICATION,
];
