//! The mutating and the validating webhook's rules for jobs.

use std::fmt::Display;

use berth_api::config::Settings;
use berth_api::json::{
    annotation, annotation_or_label, annotation_path, controller_of, label, label_path, parse_positive, put, put_label,
};
use berth_api::problem::Problems;
use berth_api::resources::{MAX_POD_SETS, ObjectMeta};
use berth_api::validation::validate_admission_gates;
use berth_api::{keys, names};
use serde::Deserialize;
use serde_json::Value;

use super::reader::JobReader;
use super::{Elasticity, JobKind, SuspendMode, elastic, queue, topology};
use crate::catalog::NamespacePolicy;
use crate::dependencies::After;
use crate::digest::declines_trial;
use crate::multikueue::ClusterChoice;

impl NamespacePolicy {
    /// Whether [`default_job`] needs to know if this new object has a queued ancestor.
    pub fn depends_on_ancestors(self, job: &Value, settings: &Settings) -> bool {
        self.queues(queue(job).is_some() || self.has_default_queue, settings) && !is_gated_by_parent(job)
    }
}

/// The creation or update of a job, as it is given to [`JobKind::validate`].
pub(super) struct JobChange<'a> {
    pub(super) job: &'a Value,
    /// None on creation.
    pub(super) old: Option<&'a Value>,
    pub(super) is_queued: bool,
    pub(super) is_elastic: bool,
}

/// Whether it is a pod of a queued Deployment, StatefulSet or LeaderWorkerSet.
pub fn is_gated_by_parent(job: &Value) -> bool {
    job["kind"] == "Pod" && annotation(job, keys::SUSPENDING_PARENT).is_some()
}

/// Gives a new job the default queue if it names none, and suspends or gates the job if it is queued. On an update,
/// only pod parents are changed, and only if they name a queue or were queued before.
pub fn default_job(
    kind: &JobKind,
    (job, old): (&mut Value, Option<&Value>),
    (namespace_policy, has_queued_ancestor): (NamespacePolicy, bool),
    settings: &Settings,
) {
    let is_pod_parent = kind.gates_its_pods();
    let applies = old.is_none_or(|old| is_pod_parent && (queue(job).is_some() || kind.is_marked(old)));
    let is_left_alone =
        kind.leaves_running_jobs_alone(settings) && old.is_some_and(|old| would_restart(kind, job, old));
    if !applies || is_left_alone || !namespace_policy.is_managed || kind.is_exempt(job) {
        return;
    }
    let rules = settings.rules();
    if is_gated_by_parent(job) {
        return (kind.prepare)(job, rules);
    }
    if !has_queued_ancestor && kind.is_enabled(settings) {
        // The children of a job that is not queued do not get the default queue either, except for pods.
        let is_child =
            kind.suspend_mode != SuspendMode::SchedulingGate && has_owner_of_queued_kind(kind, job, settings);
        let has_default_queue = namespace_policy.has_default_queue && kind.is_queued_without_label(settings);
        if has_default_queue && queue(job).is_none() && old.is_none() && !is_child {
            put_label(job, "", keys::QUEUE, keys::DEFAULT_QUEUE);
        }
        if !kind.asks_for_queue(queue(job).is_some(), settings) {
            return;
        }
        if let SuspendMode::Field(field) = kind.suspend_mode {
            put(job, field, true);
        }
        (kind.prepare)(job, rules);
    } else if !has_queued_ancestor {
        return;
    }
    elastic::gate_templates(kind, job, rules);
}

/// Whether starting to queue an existing pod parent would replace running pods that the update itself leaves alone.
fn would_restart(kind: &JobKind, parent: &Value, old: &Value) -> bool {
    let templates =
        |job| Vec::from_iter((kind.pod_sets)(&mut JobReader::alone(job)).into_iter().map(|pods| pods.template));
    !kind.is_marked(old) && !kind.is_suspended(old) && templates(parent) == templates(old)
}

fn has_owner_of_queued_kind(child: &JobKind, job: &Value, settings: &Settings) -> bool {
    controller_of(job).is_some_and(|owner| {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| owner[field].as_str().unwrap_or_default());
        JobKind::of(api_version, kind).is_some_and(|kind| kind.is_enabled(settings) && kind.creates(child))
            || settings.integrations.is_external(api_version, kind)
    })
}

/// On an update, a problem that the job already had is not reported, so that the job can still be fixed or deleted.
pub fn validate_job(
    kind: &JobKind,
    job: &Value,
    old: Option<&Value>,
    namespace_policy: NamespacePolicy,
    settings: &Settings,
) -> Problems {
    if kind.is_exempt(job) && kind.suspend_mode == SuspendMode::GatePodGroups {
        return Problems::default();
    }
    let mut problems = validate_version(kind, (job, old), namespace_policy, settings);
    let Some(old) = old else { return problems };
    if !problems.is_empty() {
        let inherited = validate_version(kind, (old, None), namespace_policy, settings);
        problems.retain(|problem| !inherited.iter().any(|known| known == problem));
    }
    let is_pod_parent = kind.gates_its_pods();
    let (runs, ran) = (!kind.is_suspended(job), !kind.is_suspended(old));
    let mut immutable = |path, now: Option<&str>, before: Option<&str>, applies: bool, why: &str| {
        if applies && now.unwrap_or_default() != before.unwrap_or_default() {
            problems.invalid(path, &now.unwrap_or_default(), why);
        }
    };
    let mut immutable_label =
        |key, applies, why| immutable(label_path(key), label(job, key), label(old, key), applies, why);
    let while_running = match kind.suspend_mode {
        SuspendMode::Field(_) => "cannot change while the job runs; pause it with berth stop, or submit a new job",
        SuspendMode::SchedulingGate => "cannot change once the pod has started; make a new pod",
        SuspendMode::GateEachPod | SuspendMode::GatePodGroups => {
            "cannot change while a pod is ready; scale to zero first"
        }
    };
    let lacks = |job, key| label(job, key).is_none_or(str::is_empty);
    let has_fallback = namespace_policy.has_default_queue && lacks(job, keys::QUEUE);
    immutable_label(keys::QUEUE, runs, while_running);
    immutable_label(
        keys::QUEUE,
        has_fallback,
        "cannot be removed in a namespace with a default queue; name another queue",
    );
    immutable_label(
        keys::QUEUE,
        is_pod_parent && !has_fallback && lacks(job, keys::QUEUE),
        "cannot be removed; name another queue",
    );
    immutable_label(keys::TIME_LIMIT, runs || ran, while_running);
    immutable_label(
        keys::PRIORITY_CLASS,
        runs && lacks(old, keys::PRIORITY_CLASS),
        "cannot be added while the job runs",
    );
    immutable_label(keys::PRIORITY_CLASS, lacks(job, keys::PRIORITY_CLASS), "cannot be removed; name another class");
    let [prebuilt, old_prebuilt] =
        [job, old].map(|job| annotation_or_label(job, keys::PREBUILT_WORKLOAD).map(|(_, name)| name));
    // A MultiKueue manager points an elastic job at its next slice.
    let is_resized_by_manager =
        label(old, keys::ORIGIN).is_some() && elastic::is_requested(old, settings.rules()) && prebuilt.is_some();
    immutable(
        label_path(keys::PREBUILT_WORKLOAD),
        prebuilt,
        old_prebuilt,
        runs && !is_resized_by_manager,
        while_running,
    );
    let [elastic, old_elastic] = [job, old].map(|job| elastic::is_requested(job, settings.rules()).then_some("true"));
    immutable(annotation_path(keys::ELASTIC), elastic, old_elastic, true, "can only be set when the job is created");
    problems
}

fn validate_version(
    kind: &JobKind,
    (job, old): (&Value, Option<&Value>),
    namespace_policy: NamespacePolicy,
    settings: &Settings,
) -> Problems {
    let (mut problems, rules) = (Problems::default(), settings.rules());
    let named_queue = label(job, keys::QUEUE).map(|name| (label_path(keys::QUEUE), name));
    for (path, name) in named_queue.into_iter().chain(annotation_or_label(job, keys::PREBUILT_WORKLOAD)) {
        if let Err(why) = names::dns_subdomain(name) {
            problems.invalid(path, name, why);
        }
    }
    if let Some(limit) = label(job, keys::TIME_LIMIT).filter(|limit| parse_positive(limit).is_none()) {
        problems.invalid(
            label_path(keys::TIME_LIMIT),
            limit,
            "must be a whole number of seconds above 0, such as 3600",
        );
    }
    if rules.admission_gated_by && annotation(job, keys::ADMISSION_GATES).is_some() {
        let metadata = |job: &Value| ObjectMeta::deserialize(&job["metadata"]).unwrap_or_default();
        problems.append(validate_admission_gates(&metadata(job), old.map(metadata).as_ref()));
    }
    check_plans(kind, job, settings, &mut problems);
    ClusterChoice::check(job, &mut problems);
    let is_elastic = elastic::is_requested(job, rules);
    if is_elastic && matches!(kind.elasticity, Elasticity::None) {
        let why = format_args!("is not for a {}: only Jobs and the Ray kinds can be elastic; remove it", kind.kind);
        problems.invalid(annotation_path(keys::ELASTIC), "true", why);
    }
    let is_queued = namespace_policy.is_managed && kind.asks_for_queue(queue(job).is_some(), settings);
    if rules.topology_aware_scheduling {
        check_topology(kind, job, is_elastic, &mut problems);
    }
    (kind.validate)(&JobChange { job, old, is_queued, is_elastic }, &mut problems);
    problems
}

/// Checks the annotations for dependencies and trial runs.
fn check_plans(kind: &JobKind, job: &Value, settings: &Settings, problems: &mut Problems) {
    let is_flag = |text: &&str| declines_trial(text) || text.trim().eq_ignore_ascii_case("true");
    if let Some(text) = annotation(job, keys::TRIAL_RUN).filter(|text| !is_flag(text)) {
        let why = "is neither \"false\" nor \"true\"; the length of a trial run is set on the ClusterQueue";
        problems.invalid(annotation_path(keys::TRIAL_RUN), text, why);
    }
    let Some(after) = annotation(job, keys::AFTER).and_then(After::read) else { return };
    problems.append(after.check().err().unwrap_or_default());
    let mut refuse = |why: &dyn Display| problems.invalid(annotation_path(keys::AFTER), &after.text, why);
    if kind.suspend_mode == SuspendMode::GateEachPod {
        refuse(&format_args!(
            "has no effect on a {}, whose pods are queued one by one; put it on the pod template",
            kind.kind
        ));
    }
    if let Some(unknown) = after.kinds().find(|awaited| !awaited.is_watched(settings)) {
        refuse(&format_args!(
            "names a {}, a kind that Berth is not set up to queue and so would never see",
            unknown.kind
        ));
    }
}

fn check_topology(kind: &JobKind, job: &Value, is_elastic: bool, problems: &mut Problems) {
    let mut sources = (kind.pod_sets)(&mut JobReader::alone(job));
    // A job with more pod sets is refused for their number anyway.
    sources.truncate(MAX_POD_SETS);
    if kind.suspend_mode == SuspendMode::SchedulingGate {
        // A single pod does not say how many pods its pod set has.
        sources.iter_mut().for_each(|source| source.count = u32::MAX);
    } else if sources.len() > 1 {
        topology::check_groups(&sources, problems);
    }
    for source in &sources {
        let request = topology::request(source, problems).unwrap_or_default();
        if is_elastic && (request.required.is_some() || request.preferred.is_some()) {
            problems.add(annotation_path(keys::ELASTIC), "cannot be combined with a required or preferred topology");
        }
    }
}
