//! Submits jobs. All kinds except Job are deferred until the whole input is read, because they may depend on a runtime,
//! an owner or the other pods of their group.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{API_VERSION, Resource, Workload};
use berth_api::validation::read;
use berth_engine::Time;
use berth_model::catalog::{Catalog, NamespacePolicy, Priority};
use berth_model::intake::{GroupManifests, workload_for};
use berth_model::jobs::{JobDigest, JobKind, POD, QueuedPod, SuspendMode, validate_job};
use berth_model::pod::default_container_requests;
use serde_json::{Value, json};

use super::limits::{MAX_WORKLOADS, too_many_workloads};
use super::other_kinds::has_queue_label;
use super::setup::imply_namespace;
use super::submission::{Submission, WorkloadInfo, is_queued, owner};
use super::{Identity, Origin, Reader};

pub(super) struct Deferred {
    kind: &'static JobKind,
    identity: Identity,
    object: Value,
    origin: Origin,
    /// How many submissions come before it in the input.
    position: usize,
}

/// The pods of one group that have been seen so far.
struct PodGroup<'a> {
    manifests: GroupManifests,
    last_pod: &'a Deferred,
    /// A group arrives with its last pod.
    arrival: Time,
    /// A group runs as long as its longest pod.
    run: Time,
}

/// By namespace and name.
type Groups<'a> = BTreeMap<(String, String), PodGroup<'a>>;

/// Validates the job against its schema and the webhook's rules.
pub(super) fn checked_digest(kind: &'static JobKind, job: &Value, catalog: &Catalog) -> Result<JobDigest, Problems> {
    let mut problems = berth_schema::job_problems(kind.kind, job);
    let namespace_policy = NamespacePolicy { is_managed: true, has_default_queue: false };
    problems.append(validate_job(kind, job, None, namespace_policy, &catalog.settings));
    let mut digest = JobDigest::read(kind, job, catalog);
    problems.append(digest.fault.take().unwrap_or_default());
    problems.or(digest)
}

/// Does to a pod what the API server and the webhook would do before its role is computed.
fn default_pod(pod: &mut Value) {
    default_container_requests(pod);
    pod.get_mut("metadata")
        .and_then(Value::as_object_mut)
        .map(|meta| meta.insert("finalizers".to_owned(), json!([keys::MANAGED])));
}

/// Copies the queue label of a Deployment's template to the Deployment. Each pod is queued by itself, so a label on the
/// pods is enough.
fn copy_queue_label_from_pods(deployment: &mut Value) {
    let queue = deployment["spec"]["template"]["metadata"]["labels"][keys::QUEUE].clone();
    let labels = &deployment["metadata"]["labels"];
    let can_take_it = deployment["metadata"].is_object() && (labels.is_object() || labels.is_null());
    if queue.is_string() && can_take_it && !has_queue_label(deployment) {
        deployment["metadata"]["labels"][keys::QUEUE] = queue;
    }
}

impl Reader<'_> {
    pub(super) fn add_job(
        &mut self,
        kind: &'static JobKind,
        identity: &Identity,
        mut object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        if kind.is_batch_job() {
            return self.submit_job(kind, identity, object, origin);
        }
        if kind == POD {
            default_pod(&mut object);
        }
        if matches!(kind.suspend_mode, SuspendMode::GateEachPod) {
            copy_queue_label_from_pods(&mut object);
        }
        self.deferred.push(Deferred {
            kind,
            identity: identity.clone(),
            object,
            origin,
            position: self.scenario.submissions.len(),
        });
        Ok(())
    }

    /// Without a Configuration, every kind is queued.
    pub(super) fn submit_deferred(&mut self, is_configured: bool) {
        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.retain(|job| self.is_submitted(job, is_configured));
        let is_prebuilt = |job: &Deferred| {
            owner(&job.object).is_none()
                && JobDigest::read(job.kind, &job.object, &self.scenario.catalog).prebuilt_workload.is_some()
        };
        let names = deferred.iter().filter(|job| !is_prebuilt(job)).map(|Deferred { kind, identity, .. }| {
            (identity.namespace.as_str().into(), kind.kind, identity.name.as_str().into())
        });
        self.scenario.owners.extend(Vec::from_iter(names));
        deferred.retain(|job| {
            let namespace = job.identity.namespace.as_str();
            owner(&job.object)
                .is_none_or(|(kind, name)| !self.scenario.owners.contains(&(namespace.into(), kind, name)))
        });
        if !self.check_number_of_workloads(&deferred) {
            return;
        }
        // Sort keys that restore the order of the input. A deferred job goes just before the submission that followed it.
        let mut positions = Vec::from_iter((0..self.scenario.submissions.len()).map(|position| 2 * position + 1));
        let mut groups = Groups::new();
        for job in &deferred {
            if let Err(problems) = self.submit_one(job, &mut groups) {
                self.report(&job.identity, job.origin, &problems);
            }
            positions.resize(self.scenario.submissions.len(), 2 * job.position);
        }
        for (key, group) in groups {
            let last = group.last_pod;
            if let Err(problems) = self.submit_group(key, &group) {
                self.report(&last.identity, last.origin, &problems);
            }
            positions.resize(self.scenario.submissions.len(), 2 * last.position);
        }
        if !deferred.is_empty() {
            let mut sorted = Vec::from_iter(positions.into_iter().zip(std::mem::take(&mut self.scenario.submissions)));
            sorted.sort_by_key(|(position, _)| *position);
            self.scenario.submissions = sorted.into_iter().map(|(_, submission)| submission).collect();
        }
    }

    /// Checks the limit before any Workload is made, since a few lines of YAML can ask for millions.
    fn check_number_of_workloads(&mut self, deferred: &[Deferred]) -> bool {
        let mut total = self.scenario.submissions.len();
        for Deferred { kind, identity, object, origin, .. } in deferred {
            let has_replicas = kind.gates_its_pods();
            let digest = has_replicas.then(|| JobDigest::read(kind, object, &self.scenario.catalog));
            total += digest.as_ref().map_or(1, JobDigest::workload_count);
            if total > MAX_WORKLOADS {
                let (field, advice) =
                    if has_replicas { ("spec.replicas", "ask for fewer replicas") } else { ("", "leave some out") };
                let mut problems = Problems::default();
                problems.add(FieldPath::new(field), too_many_workloads(advice));
                self.report(identity, *origin, &problems);
                return false;
            }
        }
        true
    }

    /// Whether the job would be queued. If not, it is warned of only if it names a queue, since most pods and
    /// Deployments in a cluster do not.
    fn is_submitted(&mut self, Deferred { kind, identity, object, .. }: &Deferred, is_configured: bool) -> bool {
        let (catalog, has_label) = (&mut self.scenario.catalog, has_queue_label(object));
        imply_namespace(catalog, &identity.namespace);
        let why = if is_configured && !kind.is_enabled(&catalog.settings) {
            format!("the Configuration does not enable {}", kind.framework)
        } else if !is_queued(catalog, &identity.namespace, has_label) {
            format!("namespace {} is not managed", identity.namespace.escape_debug())
        } else {
            return !kind.is_exempt(object);
        };
        if has_label && owner(object).is_none() {
            self.warn(format!("objects of kind {} name a queue, but {why}; they are left out", kind.kind));
        } else if !has_label {
            self.warn_of_labelled_template(identity, object);
        }
        false
    }

    fn submit_one<'a>(&mut self, source: &'a Deferred, groups: &mut Groups<'a>) -> Result<(), Problems> {
        let (Deferred { kind, identity, object, origin, .. }, mut problems) = (source, Problems::default());
        let (name, at, run) = self.schedule_of(identity, object, *origin, &mut problems);
        let catalog = &self.scenario.catalog;
        let digest = checked_digest(kind, object, catalog).map_err(|found| problems.clone().with(found))?;
        problems.or(())?;
        if let Some((digest, pod)) = QueuedPod::read(object, catalog).filter(|_| *kind == POD)
            && let Some(group) = &pod.group
        {
            let new = PodGroup { manifests: GroupManifests::default(), last_pod: source, arrival: 0, run: 0 };
            let group = groups.entry((identity.namespace.clone(), group.name.to_string())).or_insert(new);
            group.last_pod = source;
            if group.manifests.add(object.clone(), digest, pod) {
                (group.arrival, group.run) = (group.arrival.max(at), group.run.max(run));
            }
            return Ok(());
        }
        let workload = workload_for(kind, (object, 0), Priority::default(), catalog)?;
        // Berth has no schema for a custom resource, but the Workload's schema covers its pod templates.
        if !kind.is_built_in() {
            let whole = json!({"apiVersion": API_VERSION, "kind": Workload::KIND, "metadata": {"name": "job"}, "spec": workload.spec});
            read::<Workload>(whole, catalog.settings.rules())?;
        }
        let names = match digest.workload_count() {
            1 => vec![name],
            count => (0..count).map(|index| format!("{name}-{index}")).collect(),
        };
        self.push(&identity.namespace, names, (at, run), WorkloadInfo::of_job(&digest, object, &workload));
        Ok(())
    }

    fn submit_group(&mut self, (namespace, name): (String, String), group: &PodGroup) -> Result<(), Problems> {
        let Some((first_pod, digest)) = group.manifests.first() else { return Ok(()) };
        let (present, missing) = (group.manifests.pod_count(), group.manifests.missing_pods());
        if missing > 0 {
            let (mut problems, size) = (Problems::default(), present + missing);
            let message =
                format_args!("its group {name} has {present} of {size} pods, and would wait forever; add the others");
            problems.add(FieldPath::default(), message);
            return Err(problems);
        }
        let workload = group.manifests.workload(Priority::default(), &self.scenario.catalog)?;
        let info = WorkloadInfo::of_job(digest, first_pod, &workload);
        self.push(&namespace, vec![name], (group.arrival, group.run), info);
        Ok(())
    }

    fn push(&mut self, namespace: &str, names: Vec<String>, (at, run): (Time, Time), info: WorkloadInfo) {
        let (namespace, pod_sets, info) =
            (berth_engine::Name::from(namespace), info.spec.pod_sets.clone(), Arc::new(info));
        let submission = |name: String| Submission {
            namespace: namespace.clone(),
            name: name.into(),
            at,
            run,
            submitter: 0,
            info: info.clone(),
            pod_sets: pod_sets.clone(),
        };
        self.scenario.submissions.extend(names.into_iter().map(submission));
    }
}
