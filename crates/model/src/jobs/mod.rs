//! The kinds of job that can be queued.
//!
//! A kind says where its pod templates and its suspend flag are, and how it reports progress. Everything else is done
//! alike for all kinds, on JSON and by patch, so that fields which Berth does not know survive.

mod child_steering;
mod children;
mod digest;
mod elastic;
mod kinds;
mod pod_edits;
mod pods;
mod progress;
mod reading;
mod reapply;
mod steering;
#[cfg(test)]
mod tests;
mod topology;
mod webhook;
mod workload;

use serde_json::Value;

pub use self::children::{Owners, is_queued_separately, prepare_child};
pub use self::digest::JobDigest;
pub use self::elastic::Predecessor;
pub use self::kinds::{JOB_KINDS, POD, RUNTIME_GROUP, RUNTIME_KINDS, RUNTIME_VERSION, TrainingRuntimes};
pub use self::pod_edits::{check_pod_edit, check_pod_resize, gate_surplus_pod, waits_for_admission, workload_of_pod};
pub use self::pods::{PodGroupInfo, PodParent, PodPhase, QueuedPod, group_workload};
pub use self::progress::{JobOutcome, Progress};
use self::reading::{PodSource, Reading};
pub use self::reapply::Reapplication;
pub use self::steering::{AdmittedWorkload, InjectError, StartStep, StopStep};
use self::webhook::Change;
pub use self::webhook::{NamespacePolicy, default_job, validate_job};
pub use self::workload::{workload_for, workload_name};
use berth_api::config::frameworks::Framework;
use berth_api::config::{Gate, Settings};
use berth_api::json::{annotation, at, has_gate, label, number};
use berth_api::keys;
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::validation::ValidationRules;

#[derive(Debug)]
pub struct JobKind {
    /// Its name under `integrations.frameworks`.
    pub framework: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub suspend_mode: SuspendMode,
    /// The feature gate that it needs, if any.
    pub gate: Option<Gate>,
    /// The kind of its children, if those must be followed even where that kind is not queued.
    children: Option<&'static JobKind>,
    /// Whether its operator creates objects of the named kind as a part of the job.
    creates: fn(&str) -> bool,
    /// Whether its operator can make a Job again that had succeeded, so that quota which was given back is needed again.
    recreates_succeeded_jobs: bool,
    /// A status field that must be cleared before the templates of a suspended job may change.
    start_time: Option<&'static str>,
    /// Whether its templates may change only in a write of their own, while it is suspended and not active.
    pub changes_at_rest: bool,
    /// Whether its pod sets depend on [`TrainingRuntimes`].
    pub uses_runtimes: bool,
    /// A field that names a PriorityClass, and goes before those of its pods.
    priority_class: Option<&'static str>,
    /// A field with the seconds after which its own controller ends a run.
    deadline: Option<&'static str>,
    elasticity: Elasticity,
    /// Template labels that the job's own controller sets and insists on. Its Workload goes without them.
    own_labels: &'static [&'static str],
    pod_sets: for<'a> fn(&mut Reading<'a>) -> Vec<PodSource<'a>>,
    progress: fn(&Value, &[PodSource]) -> Progress,
    /// Whether it has no pods of its own to queue, whatever its labels say.
    is_exempt: fn(&Value) -> bool,
    /// What the webhook does to a queued job, besides suspending it.
    prepare: fn(&mut Value, ValidationRules),
    /// Rules of the kind's own.
    validate: fn(&Change, &mut Problems),
}

const ACTIVE_DEADLINE: Option<&str> = Some("/spec/activeDeadlineSeconds");

/// How a kind is kept from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuspendMode {
    /// By the field at this JSON pointer.
    Field(&'static str),
    /// By a scheduling gate: it is a Pod.
    SchedulingGate,
    /// Its pods are gated, and each is queued by itself.
    GateEachPod,
    /// Its pods are gated, and each group of them is queued by a Workload that it owns.
    GatePodGroups,
}

/// Whether a kind can be resized while it runs.
#[derive(Clone, Copy, Debug)]
enum Elasticity {
    None,
    /// Its templates are gated.
    Own,
    /// It is resized through the child that this field names.
    ThroughChild {
        name: &'static str,
        is_gated: bool,
    },
}

impl JobKind {
    /// The defaults, which each kind overrides as needed.
    const fn new(framework: Framework) -> Self {
        Self {
            framework: framework.name,
            group: framework.group,
            version: framework.version,
            kind: framework.kind,
            plural: "",
            suspend_mode: SuspendMode::Field("/spec/suspend"),
            gate: framework.gate,
            children: None,
            creates: |kind| kind == "Pod",
            recreates_succeeded_jobs: false,
            start_time: None,
            changes_at_rest: false,
            uses_runtimes: false,
            priority_class: None,
            deadline: None,
            elasticity: Elasticity::None,
            own_labels: &[],
            pod_sets: |_| Vec::new(),
            progress: |_, _| Progress::default(),
            is_exempt: |_| false,
            prepare: |_, _| {},
            validate: |_, _| {},
        }
    }

    /// Whether the job is stopped by a suspend field, and not by scheduling gates on its pods.
    pub fn is_suspendable(&self) -> bool {
        matches!(self.suspend_mode, SuspendMode::Field(..))
    }

    /// Whether it is a pod parent: a Deployment or the like, which cannot be suspended, so that its pods are gated.
    pub fn gates_its_pods(&self) -> bool {
        matches!(self.suspend_mode, SuspendMode::GateEachPod | SuspendMode::GatePodGroups)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        JOB_KINDS.iter().copied().find(|known| known.kind == kind && known.group == group_of(api_version))
    }

    /// By the `apiVersion` and the `kind` of an object, or of a reference to one.
    pub fn of_object(object: &Value) -> Option<&'static Self> {
        Self::of(object["apiVersion"].as_str()?, object["kind"].as_str()?)
    }

    /// By a name that kubectl would take, in any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase();
        let (name, group) = name.split_once('.').unwrap_or((&name, ""));
        let short = [("po", "pods"), ("deploy", "deployments"), ("sts", "statefulsets"), ("lws", "leaderworkersets")];
        let name = short.into_iter().find(|(short, _)| *short == name).map_or(name, |(_, plural)| plural);
        let is_meant = |own: &&Self| {
            (own.plural == name || own.kind.eq_ignore_ascii_case(name))
                && (group.is_empty() || group.ends_with(own.group))
        };
        JOB_KINDS.iter().copied().find(is_meant)
    }

    /// Whether the Configuration has its jobs queued.
    pub fn is_enabled(&self, settings: &Settings) -> bool {
        settings.integrations.frameworks.contains(&self.framework)
            && self.gate.is_none_or(|gate| settings.gates.enabled(gate))
    }

    /// Whether jobs of this kind may have been started before it was queued, and are to be left running. On OpenShift,
    /// kinds and namespaces come under the queue at any time. Elsewhere, Kueue would not have queued a kind that is
    /// enabled only by default.
    pub fn leaves_running_jobs_alone(&self, settings: &Settings) -> bool {
        settings.platform.job_kinds_can_change() || self.is_only_default(settings)
    }

    fn is_only_default(&self, settings: &Settings) -> bool {
        !settings.integrations.are_frameworks_listed && self.group != "batch"
    }

    /// False for a kind that Kueue did not queue before its image was swapped. Only its label then queues a job.
    pub fn is_queued_without_label(&self, settings: &Settings) -> bool {
        !(settings.runs_as_kueues_manager && self.is_only_default(settings))
    }

    /// Whether a job of this kind is to be queued, as far as its label and the Configuration say.
    pub fn asks_for_queue(&self, has_queue_label: bool, settings: &Settings) -> bool {
        // Holding every pod of the cluster, its agents and operators too, must be asked for by listing the kind.
        let is_spared = self.is_only_default(settings) && !self.is_suspendable();
        has_queue_label
            || (settings.manage_jobs_without_queue_name && self.is_queued_without_label(settings) && !is_spared)
    }

    /// Whether it is enabled, or is what the children of an enabled kind are.
    pub fn is_followed(&self, settings: &Settings) -> bool {
        self.is_enabled(settings)
            || JOB_KINDS.iter().any(|parent| parent.children == Some(self) && parent.is_enabled(settings))
    }

    /// On OpenShift a kind can leave the list at any time, and those of its jobs that are queued are seen to their end.
    /// A JobSet and its Jobs are watched for whichever kind runs in them.
    pub fn is_watched(&self, settings: &Settings) -> bool {
        let runs_job_sets = || JOB_KINDS.iter().any(|kind| kind.runs_as_job_set() && kind.is_enabled(settings));
        settings.platform.job_kinds_can_change()
            || self.is_followed(settings)
            || (matches!(self.kind, "JobSet" | "Job") && runs_job_sets())
    }

    pub fn children(&self) -> Option<&'static Self> {
        self.children
    }

    /// Whether it is Kubernetes' own. Others are served only once their CRD is installed.
    pub fn is_built_in(&self) -> bool {
        !self.group.contains('.')
    }

    /// `stage` is `mutate` or `validate`.
    pub fn webhook_path(&self, stage: &str) -> String {
        format!("/{stage}-{}-{}-{}", self.group.replace('.', "-"), self.version, self.kind.to_ascii_lowercase())
    }

    /// Whether the object has its pods queued by itself, in a namespace where jobs are queued.
    pub fn is_queued(&self, job: &Value, settings: &Settings) -> bool {
        self.is_enabled(settings) && !self.stands_apart(job) && self.asks_for_queue(queue(job).is_some(), settings)
    }

    /// Whether the object has no pods of its own to queue, whatever its labels say.
    pub fn is_exempt(&self, job: &Value) -> bool {
        (self.is_exempt)(job)
    }

    /// A set that the webhook has not marked makes pods that nobody gates.
    fn stands_apart(&self, job: &Value) -> bool {
        (self.is_exempt)(job) || (self.gates_its_pods() && !self.is_marked(job))
    }

    fn is_marked(&self, job: &Value) -> bool {
        let sources = (self.pod_sets)(&mut Reading::alone(job));
        sources.iter().any(|source| annotation(&source.template, keys::SUSPENDING_PARENT) == Some(self.framework))
    }

    /// A job that is only half stopped does not count.
    pub fn is_suspended(&self, job: &Value) -> bool {
        match self.suspend_mode {
            SuspendMode::Field(flag) => at(job, flag) == true && annotation(job, keys::STOPPING) != Some("true"),
            SuspendMode::SchedulingGate => has_gate(job, keys::ADMISSION_GATE) || PodPhase::of(job).has_ended(),
            SuspendMode::GateEachPod | SuspendMode::GatePodGroups => {
                number(&job["status"]["readyReplicas"]).unwrap_or(0) == 0
            }
        }
    }
}

impl PartialEq for JobKind {
    fn eq(&self, other: &Self) -> bool {
        self.framework == other.framework
    }
}

/// Whether the object's labels, or the Configuration, ask that it be queued.
pub fn asks_for_queue(job: &Value, settings: &Settings) -> bool {
    queue(job).is_some() || settings.manage_jobs_without_queue_name
}

/// The LocalQueue that its label names.
pub fn queue(job: &Value) -> Option<&str> {
    label(job, keys::QUEUE).filter(|name| !name.is_empty())
}
