//! [`JobKind`]: the description of one kind of job, as data.

use berth_api::config::{Framework, Gate, Settings};
use berth_api::json::{annotation, at, has_gate, number};
use berth_api::keys;
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::validation::ValidationRules;
use berth_engine::PodControl;
use serde_json::Value;

use super::kinds::{batch_job, jobset};
use super::{JOB_KINDS, JobChange, JobReader, PodPhase, PodSetSource, Progress, queue};

/// Everything that differs between kinds of job. Places in a job are JSON pointers, such as `/spec/suspend`.
///
/// Every kind considers the fields up to `progress`, and ends with `..JobKind::DEFAULTS`. The later fields are for the
/// quirks of particular operators. `docs/contributing.md` has a whole example.
#[derive(Debug)]
pub struct JobKind {
    /// The kind's name under the Configuration's `integrations.frameworks`, such as `ray.io/rayjob`.
    pub framework: &'static str,
    /// The API group, such as `ray.io`.
    pub group: &'static str,
    /// The API version that Berth watches. The default is `v1`.
    pub version: &'static str,
    pub kind: &'static str,
    /// The resource name in URLs and RBAC rules, such as `rayjobs`.
    pub plural: &'static str,
    /// How a job is kept from starting. The default is the field `/spec/suspend`.
    pub suspend_mode: SuspendMode,
    /// The labels that the operator puts on all pods of this job, for `berth list pods --for`. An empty value means
    /// that there are no pods yet. Every kind needs it but Pod, Deployment and StatefulSet. Look for the labels in
    /// the operator's source, or on a running pod.
    pub pod_labels: fn(job: &Value) -> Vec<(&'static str, String)>,
    /// Whether a user can change the pod templates of a running job. That is so for any CRD, unless its schema or its
    /// operator's webhook forbids it. The mutating webhook then sees updates too, and keeps the admission in the
    /// templates. Give such a kind a case in `jobs/tests/reapply.rs`.
    pub has_mutable_templates: bool,
    /// Finds the job's pod templates and how many pods each has, by [`JobReader::pod_set`]. The job may be malformed.
    pub(super) pod_sets: for<'a> fn(&mut JobReader<'a>) -> Vec<PodSetSource<'a>>,
    /// Reads the job's status. It is given the job and the result of `pod_sets`.
    pub(super) progress: fn(job: &Value, &[PodSetSource]) -> Progress,

    /// The field that names the job's controller, and the name of its own operator there. A MultiKueue manager needs it.
    pub managed_by: Option<(&'static str, &'static str)>,
    /// The short name that kubectl accepts, such as `sts`.
    pub(super) short_name: Option<&'static str>,
    /// A feature gate without which jobs of this kind are not queued.
    pub gate: Option<Gate>,
    /// The kinds of the objects that the operator creates directly for a job. They run on the job's quota, while any
    /// other child is queued separately. The default is `["Pod"]`.
    pub(super) creates: &'static [&'static str],
    /// Whether a job may contain objects of any kind, so that all its descendants run on its quota.
    pub(super) wraps_any_kind: bool,
    /// The kind of its children, if Berth must watch them even when that kind is not enabled.
    pub(super) children: Option<&'static JobKind>,
    /// A field that names a PriorityClass. It overrides the PriorityClass of the pod templates.
    pub(super) priority_class: Option<&'static str>,
    /// A field with the number of seconds after which the operator ends a run, such as [`ACTIVE_DEADLINE`].
    pub(super) deadline: Option<&'static str>,
    /// Whether and how a job can be resized while it runs.
    pub(super) elasticity: Elasticity,
    /// Whether this job has no pods of its own, and so is never queued, whatever its labels say.
    pub(super) is_exempt: fn(job: &Value) -> bool,
    /// What the mutating webhook does to a queued job, besides suspending it.
    pub(super) prepare: fn(job: &mut Value, ValidationRules),
    /// The validating webhook's rules for this kind, besides the rules for all kinds.
    pub(super) validate: fn(&JobChange, &mut Problems),

    /// Whether the templates can change only in a separate write, while the job is suspended and not active.
    pub changes_only_while_suspended: bool,
    /// A status field that must be cleared before the templates of a suspended job can change.
    pub(super) start_time: Option<&'static str>,
    /// Whether Berth patches the job's status, and so needs RBAC for that. See `start_time` and
    /// [`Progress::suspend_status_patch`].
    pub needs_status_patches: bool,
    /// Template labels that the job's controller sets and requires. They are left out of the Workload.
    pub(crate) controller_labels: &'static [&'static str],
    /// Whether the pod sets depend on [`crate::catalog::TrainingRuntimes`].
    pub uses_runtimes: bool,
    /// Whether the job is a JobSet, or its operator creates a JobSet for it. The child Jobs are then cleared of an
    /// earlier admission before the job resumes. They can also be recreated after they have succeeded, so that
    /// reclaimed quota is needed again.
    pub runs_as_job_set: bool,
    /// For [`SuspendMode::GatePodGroups`]: whether each replica is a pod group, instead of all replicas being one.
    pub(crate) has_group_per_replica: bool,
    /// Whether the operator creates a launcher Job while the job is suspended, and never updates its containers.
    /// Berth deletes a launcher that has become too large for its pod set.
    pub keeps_outdated_launcher: bool,
    /// Whether the operator creates a JobSet while the job is suspended, and cannot resume that JobSet after the job
    /// is edited. Berth deletes a JobSet that stays suspended.
    pub keeps_outdated_job_set: bool,
    /// Whether the operator creates a submitter Job with the job's own name. An AppWrapper that wraps the job
    /// declares no pods for the submitter, so Berth does not stop it for exceeding the quota.
    pub has_submitter_job: bool,
    /// Whether the operator applies a change by starting a second cluster beside the running one.
    pub upgrades_by_second_cluster: bool,
}

pub(super) const ACTIVE_DEADLINE: Option<&str> = Some("/spec/activeDeadlineSeconds");

/// How the jobs of a kind are kept from starting until they are admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuspendMode {
    /// The boolean field at this JSON pointer suspends the job.
    Field(&'static str),
    /// The job is a Pod, and has a scheduling gate.
    SchedulingGate,
    /// The job's pods are gated, and each pod has its own Workload.
    GateEachPod,
    /// The job's pods are gated, and each group of them has a Workload that the job owns.
    GatePodGroups,
}

/// Whether and how the jobs of a kind can be resized while they run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Elasticity {
    None,
    /// The job's own counts change, and its templates get the elastic scheduling gate.
    Direct,
    /// The counts of a child change.
    ThroughChild {
        /// The field with the child's name.
        name: &'static str,
        /// Whether the job's own templates get the elastic scheduling gate.
        is_gated: bool,
    },
}

impl JobKind {
    pub(super) const DEFAULTS: Self = Self {
        framework: "",
        group: "",
        version: "v1",
        kind: "",
        plural: "",
        suspend_mode: SuspendMode::Field("/spec/suspend"),
        pod_labels: |_| Vec::new(),
        pod_sets: |_| Vec::new(),
        progress: |_, _| Progress::default(),
        managed_by: None,
        short_name: None,
        gate: None,
        creates: &["Pod"],
        wraps_any_kind: false,
        children: None,
        priority_class: None,
        deadline: None,
        elasticity: Elasticity::None,
        is_exempt: |_| false,
        prepare: |_, _| {},
        validate: |_, _| {},
        has_mutable_templates: false,
        changes_only_while_suspended: false,
        start_time: None,
        needs_status_patches: false,
        controller_labels: &[],
        uses_runtimes: false,
        runs_as_job_set: false,
        has_group_per_replica: false,
        keeps_outdated_launcher: false,
        keeps_outdated_job_set: false,
        has_submitter_job: false,
        upgrades_by_second_cluster: false,
    };

    /// Finds a kind by its group and name. The version is ignored.
    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        JOB_KINDS.iter().copied().find(|known| known.kind == kind && known.group == group_of(api_version))
    }

    /// Finds the kind of an object, or of an owner reference.
    pub fn of_object(object: &Value) -> Option<&'static Self> {
        Self::of(object["apiVersion"].as_str()?, object["kind"].as_str()?)
    }

    /// Finds a kind by a name that kubectl would accept, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase();
        let (name, group) = name.split_once('.').unwrap_or((&name, ""));
        JOB_KINDS.iter().copied().find(|kind| {
            (kind.plural == name || kind.short_name == Some(name) || kind.kind.eq_ignore_ascii_case(name))
                && (group.is_empty() || group.ends_with(kind.group))
        })
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }

    pub(crate) fn as_framework(&self) -> Framework {
        let Self { framework, group, version, kind, gate, .. } = *self;
        Framework { name: framework, group, version, kind, gate }
    }

    /// `stage` is `mutate` or `validate`.
    pub fn webhook_path(&self, stage: &str) -> String {
        format!("/{stage}-{}-{}-{}", self.group.replace('.', "-"), self.version, self.kind.to_ascii_lowercase())
    }

    pub fn children(&self) -> Option<&'static Self> {
        self.children
    }

    /// Whether the kind is part of Kubernetes. Other kinds are served only once their CRD is installed.
    pub fn is_built_in(&self) -> bool {
        !self.group.contains('.')
    }

    pub fn is_batch_job(&self) -> bool {
        *self == batch_job::KIND
    }

    /// Whether the job is stopped by a suspend field, and not by scheduling gates on its pods.
    pub fn is_suspendable(&self) -> bool {
        matches!(self.suspend_mode, SuspendMode::Field(..))
    }

    /// Whether it is a pod parent: a Deployment or the like, which cannot be suspended, so that its pods are gated.
    pub fn gates_its_pods(&self) -> bool {
        matches!(self.suspend_mode, SuspendMode::GateEachPod | SuspendMode::GatePodGroups)
    }

    /// Whether a MultiKueue manager can send jobs of this kind to its workers. A Deployment goes pod by pod.
    pub fn can_be_dispatched(&self) -> bool {
        self.managed_by.is_some()
            || matches!(self.suspend_mode, SuspendMode::SchedulingGate | SuspendMode::GatePodGroups)
    }

    /// What an eviction does to the job's pods.
    pub fn pod_control(&self) -> PodControl {
        if self.is_suspendable() { PodControl::Suspend } else { PodControl::Delete }
    }

    /// Whether a direct child of this kind is part of the job.
    pub(super) fn creates(&self, child: &Self) -> bool {
        self.wraps_any_kind || self.creates.contains(&child.kind)
    }

    /// Whether the Configuration has jobs of this kind queued.
    pub fn is_enabled(&self, settings: &Settings) -> bool {
        settings.integrations.enables(&self.as_framework(), &settings.gates)
    }

    /// Whether the kind is enabled, or is the [`Self::children`] of an enabled kind.
    pub fn is_followed(&self, settings: &Settings) -> bool {
        self.is_enabled(settings)
            || JOB_KINDS.iter().any(|parent| parent.children == Some(self) && parent.is_enabled(settings))
    }

    /// Whether the controller watches this kind. On OpenShift it watches all kinds, since a kind can be disabled at any
    /// time and its queued jobs must still be handled. JobSets and Jobs are watched for any kind that runs in them.
    pub fn is_watched(&self, settings: &Settings) -> bool {
        let runs_job_sets = || JOB_KINDS.iter().any(|kind| kind.runs_as_job_set && kind.is_enabled(settings));
        settings.platform.job_kinds_can_change()
            || self.is_followed(settings)
            || ((*self == jobset::KIND || self.is_batch_job()) && runs_job_sets())
    }

    /// Whether the kind is enabled by Berth's default list of frameworks, but not by Kueue's, which has only Jobs.
    fn is_only_default(&self, settings: &Settings) -> bool {
        settings.integrations.frameworks.is_empty() && !self.is_batch_job()
    }

    /// Whether running jobs of this kind may have started before the kind was queued, and must be left running. On
    /// OpenShift, kinds and namespaces can become managed at any time. Elsewhere, this holds for a kind that Kueue
    /// did not queue under the same Configuration.
    pub fn leaves_running_jobs_alone(&self, settings: &Settings) -> bool {
        settings.platform.job_kinds_can_change() || self.is_only_default(settings)
    }

    /// Whether a job can be queued without a queue label. That is false for a kind that Kueue did not queue before its
    /// image was swapped for Berth's.
    pub(crate) fn is_queued_without_label(&self, settings: &Settings) -> bool {
        !(settings.runs_as_kueues_manager && self.is_only_default(settings))
    }

    /// Whether a job of this kind is to be queued, as far as its label and the Configuration say.
    pub fn asks_for_queue(&self, has_queue_label: bool, settings: &Settings) -> bool {
        // Gating every pod in the cluster, including agents and operators, requires that the kind be listed.
        let needs_label = self.is_only_default(settings) && !self.is_suspendable();
        has_queue_label
            || (settings.manage_jobs_without_queue_name && self.is_queued_without_label(settings) && !needs_label)
    }

    /// Whether this job is queued, provided that its namespace is managed and no ancestor is queued.
    pub fn is_queued(&self, job: &Value, settings: &Settings) -> bool {
        self.is_enabled(settings) && !self.is_never_queued(job) && self.asks_for_queue(queue(job).is_some(), settings)
    }

    /// Whether the job has no pods of its own to queue, whatever its labels say.
    pub fn is_exempt(&self, job: &Value) -> bool {
        (self.is_exempt)(job)
    }

    /// Whether the job is exempt, or is a pod parent that the webhook has not marked, so that its pods are not gated.
    pub(super) fn is_never_queued(&self, job: &Value) -> bool {
        self.is_exempt(job) || (self.gates_its_pods() && !self.is_marked(job))
    }

    /// Whether a template of the pod parent has the annotation that gets its pods gated.
    pub(super) fn is_marked(&self, job: &Value) -> bool {
        let sources = (self.pod_sets)(&mut JobReader::alone(job));
        sources.iter().any(|source| annotation(&source.template, keys::SUSPENDING_PARENT) == Some(self.framework))
    }

    /// A job whose templates are still being restored does not count as suspended.
    pub fn is_suspended(&self, job: &Value) -> bool {
        match self.suspend_mode {
            SuspendMode::Field(field) => at(job, field) == true && annotation(job, keys::STOPPING) != Some("true"),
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
