//! Jobs of the kinds that can be judged only once all input is read: by their runtime, their owner or their group.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{API_VERSION, Resource, Workload};
use berth_api::validation::read;
use berth_engine::Time;
use berth_model::catalog::{Catalog, Priority};
use berth_model::jobs::{
    JobDigest, JobKind, NamespacePolicy, POD, QueuedPod, SuspendMode, group_workload, validate_job, workload_for,
};
use serde_json::{Value, json};

use super::limits::{MAX_WORKLOADS, too_many_workloads};
use super::other_kinds::has_queue_label;
use super::setup::imply_namespace;
use super::submission::{Submission, Terms, is_queued, owner};
use super::{Identity, Origin, Reader};

pub(super) struct Deferred {
    kind: &'static JobKind,
    identity: Identity,
    object: Value,
    origin: Origin,
    /// How many submissions stand before it in the input.
    place: usize,
}

struct GroupMember<'a> {
    source: &'a Deferred,
    digest: JobDigest,
    pod: QueuedPod,
    times: (Time, Time),
}

/// By their namespaces and names.
type Groups<'a> = BTreeMap<(String, String), Vec<GroupMember<'a>>>;

/// Holds the job to its schema and to the webhook's rules.
pub(super) fn checked_digest(kind: &'static JobKind, job: &Value, catalog: &Catalog) -> Result<JobDigest, Problems> {
    let mut problems = berth_schema::job_problems(kind.kind, job);
    let namespace_policy = NamespacePolicy { is_managed: true, has_default_queue: false };
    problems.append(validate_job(kind, job, None, namespace_policy, &catalog.settings));
    let mut digest = JobDigest::read(kind, job, catalog);
    problems.append(digest.fault.take().unwrap_or_default());
    problems.or(digest)
}

/// What the API server and the webhook do to a pod before its role is known.
fn admit_pod(pod: &mut Value) {
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for resources in containers.filter_map(|container| container.get_mut("resources")?.as_object_mut()) {
            let lists = ["limits", "requests"].iter().filter_map(|list| resources.get(*list)?.as_object().cloned());
            let requests = Value::from_iter(lists.flatten());
            resources.insert("requests".to_owned(), requests);
        }
    }
    pod.get_mut("metadata")
        .and_then(Value::as_object_mut)
        .map(|meta| meta.insert("finalizers".to_owned(), json!([keys::MANAGED])));
}

/// Each pod of a Deployment is queued by itself, so it is enough that the pods name a queue.
fn take_label_of_pods(deployment: &mut Value) {
    let queue = deployment["spec"]["template"]["metadata"]["labels"][keys::QUEUE].clone();
    let labels = &deployment["metadata"]["labels"];
    let can_take_it = deployment["metadata"].is_object() && (labels.is_object() || labels.is_null());
    if queue.is_string() && can_take_it && !has_queue_label(deployment) {
        deployment["metadata"]["labels"][keys::QUEUE] = queue;
    }
}

fn number_of_workloads(digest: &JobDigest) -> usize {
    match digest.kind.suspend_mode {
        _ if digest.progress.is_on_hold => 0,
        SuspendMode::Field(_) | SuspendMode::SchedulingGate => 1,
        SuspendMode::GateEachPod | SuspendMode::GatePodGroups => digest.progress.groups as usize,
    }
}

impl Reader<'_> {
    pub(super) fn enter_job(
        &mut self,
        kind: &'static JobKind,
        identity: &Identity,
        mut object: Value,
        origin: Origin,
    ) -> Result<(), Problems> {
        if kind.kind == "Job" {
            return self.submit_job(kind, identity, object, origin);
        }
        if kind == POD {
            admit_pod(&mut object);
        }
        if matches!(kind.suspend_mode, SuspendMode::GateEachPod) {
            take_label_of_pods(&mut object);
        }
        self.deferred.push(Deferred {
            kind,
            identity: identity.clone(),
            object,
            origin,
            place: self.scenario.submissions.len(),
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
        self.scenario.composites.extend(Vec::from_iter(names));
        deferred.retain(|job| {
            let namespace = job.identity.namespace.as_str();
            owner(&job.object)
                .is_none_or(|(kind, name)| !self.scenario.composites.contains(&(namespace.into(), kind, name)))
        });
        if !self.check_number_of_workloads(&deferred) {
            return;
        }
        let (mut places, mut groups) =
            (Vec::from_iter((0..self.scenario.submissions.len()).map(|place| 2 * place + 1)), Groups::new());
        for job in &deferred {
            if let Err(problems) = self.submit_one(job, &mut groups) {
                self.report(&job.identity, job.origin, &problems);
            }
            places.resize(self.scenario.submissions.len(), 2 * job.place);
        }
        for (key, members) in groups {
            let Some(last) = members.last().map(|member| member.source) else { continue };
            if let Err(problems) = self.submit_group(key, &members) {
                self.report(&last.identity, last.origin, &problems);
            }
            places.resize(self.scenario.submissions.len(), 2 * last.place);
        }
        if !deferred.is_empty() {
            let mut placed = Vec::from_iter(places.into_iter().zip(std::mem::take(&mut self.scenario.submissions)));
            placed.sort_by_key(|(place, _)| *place);
            self.scenario.submissions = placed.into_iter().map(|(_, submission)| submission).collect();
        }
    }

    /// Counts before any Workload is made, since a few lines can ask for millions.
    fn check_number_of_workloads(&mut self, deferred: &[Deferred]) -> bool {
        let mut total = self.scenario.submissions.len();
        for Deferred { kind, identity, object, origin, .. } in deferred {
            let has_replicas = kind.gates_its_pods();
            let digest = has_replicas.then(|| JobDigest::read(kind, object, &self.scenario.catalog));
            total += digest.as_ref().map_or(1, number_of_workloads);
            if total > MAX_WORKLOADS {
                let (field, way_out) =
                    if has_replicas { ("spec.replicas", "ask for fewer replicas") } else { ("", "leave some out") };
                let mut problems = Problems::default();
                problems.add(FieldPath::new(field), too_many_workloads(way_out));
                self.report(identity, *origin, &problems);
                return false;
            }
        }
        true
    }

    /// Most pods and Deployments of a cluster have nothing to do with a queue, and are not worth a word.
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
            let members = groups.entry((identity.namespace.clone(), group.name.to_string())).or_default();
            members.push(GroupMember { source, digest, pod, times: (at, run) });
            return Ok(());
        }
        let workload = workload_for(kind, (object, 0), Priority::default(), catalog)?;
        // Berth has no schema for the kind itself, but has one for its pods.
        if !kind.is_built_in() {
            let whole = json!({"apiVersion": API_VERSION, "kind": Workload::KIND, "metadata": {"name": "job"}, "spec": workload.spec});
            read::<Workload>(whole, catalog.settings.rules())?;
        }
        let names = match number_of_workloads(&digest) {
            1 => vec![name],
            count => (0..count).map(|index| format!("{name}-{index}")).collect(),
        };
        self.push(&identity.namespace, names, (at, run), Terms::of_job(&digest, object, &workload));
        Ok(())
    }

    /// A group arrives with its last pod, and runs as long as its longest.
    fn submit_group(&mut self, (namespace, name): (String, String), members: &[GroupMember]) -> Result<(), Problems> {
        let Some((first, group)) = members.first().and_then(|first| Some((first, first.pod.group.as_ref()?))) else {
            return Ok(());
        };
        let (size, mut problems) = (group.size as usize, Problems::default());
        if members.len() < size && !group.has_fast_admission {
            let message = format_args!(
                "its group {name} has {} of {size} pods, and would wait for ever; add the others",
                members.len()
            );
            problems.add(FieldPath::default(), message);
        }
        problems.or(())?;
        let (members, mut roles) = (&members[..members.len().min(size)], BTreeMap::new());
        for member in if group.has_fast_admission { std::slice::from_ref(first) } else { members } {
            let (_, count) = roles.entry(member.digest.role()).or_insert_with(|| (member.source.object.clone(), 0));
            *count += if group.has_fast_admission { group.size } else { 1 };
        }
        let named = Vec::from_iter(
            members.iter().map(|member| ((member.source.identity.name.as_str(), ""), &member.digest, &member.pod)),
        );
        let workload =
            group_workload(&Vec::from_iter(roles.into_values()), &named, Priority::default(), &self.scenario.catalog)?;
        let times = members.iter().fold((0, 0), |(at, run), member| (member.times.0.max(at), member.times.1.max(run)));
        self.push(&namespace, vec![name], times, Terms::of_job(&first.digest, &first.source.object, &workload));
        Ok(())
    }

    fn push(&mut self, namespace: &str, names: Vec<String>, (at, run): (Time, Time), terms: Terms) {
        let (namespace, pod_sets, terms) =
            (berth_engine::Name::from(namespace), terms.spec.pod_sets.clone(), Arc::new(terms));
        let submission = |name: String| Submission {
            namespace: namespace.clone(),
            name: name.into(),
            at,
            run,
            terms: terms.clone(),
            pod_sets: pod_sets.clone(),
        };
        self.scenario.submissions.extend(names.into_iter().map(submission));
    }
}
