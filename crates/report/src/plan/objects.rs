//! Adds the objects of a plan: queues, flavors and the like to the catalog, and jobs as new Workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::finding::Finding;
use berth_api::json::annotation;
use berth_api::keys;
use berth_api::paths::group_of;
use berth_api::problem::Problems;
use berth_api::resources::{self, GROUP, PriorityClassKind, RESOURCES, Reservation, Resource};
use berth_api::spelling::suggestion;
use berth_api::validation::{read, read_reservation};
use berth_engine::{JobState, Name, Node, TimeLimit, WorkloadId};
use berth_model::amounts::several;
use berth_model::catalog::{StoredReservation, set};
use berth_model::dependencies::job_key;
use berth_model::digest::SpecDigest;
use berth_model::intake::{GroupManifests, Intake, workload_for};
use berth_model::jobs::{JobDigest, JobKind, POD, QueuedPod, default_job, validate_job};
use berth_model::pending::PendingReason;
use berth_model::pod::default_container_requests;
use serde_json::{Value, json};

use super::{FIRST_NEW, PlannedWorkload, Planner};
use crate::answers::{Effect, Plan, PlanOutcome};
use crate::diagnosis::why_not_queued;
use crate::warnings::Adviser;

/// The most Workloads that a plan adds.
const MAX_NEW: usize = 10_000;

/// The pod groups of the plan, by namespace and name.
type Groups = BTreeMap<(Name, Name), GroupManifests>;

struct Named {
    kind: String,
    namespace: Name,
    name: String,
}

impl Named {
    fn of(object: &Value) -> Self {
        let (text, meta) = (|value: &Value| value.as_str().unwrap_or_default().to_owned(), &object["metadata"]);
        let name = if meta["name"].is_null() { text(&meta["generateName"]) + "x" } else { text(&meta["name"]) };
        Self { kind: text(&object["kind"]), namespace: text(&meta["namespace"]).into(), name }
    }

    fn job(&self) -> String {
        format!("{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }

    fn refusal(&self, problems: &Problems) -> String {
        format!("{} {}: {problems}", self.kind, self.name)
    }
}

impl Planner {
    /// Returns whether any of the objects was not a job.
    pub(super) fn add_objects(
        &mut self,
        objects: Vec<Value>,
        scope: Option<&str>,
        plan: &mut Plan,
    ) -> Result<bool, String> {
        let (mut jobs, mut setup) = (Vec::new(), Vec::new());
        for object in objects {
            let (named, api_version) = (Named::of(&object), object["apiVersion"].as_str().unwrap_or_default());
            let (kind, is_kueue_kind) =
                (JobKind::of(api_version, &named.kind), [GROUP, Reservation::GROUP].contains(&group_of(api_version)));
            if kind.is_none() && !is_kueue_kind && named.kind != "Namespace" {
                if !object["metadata"]["labels"][keys::QUEUE].is_null() {
                    let Named { kind, name, .. } = named;
                    return Err(format!(
                        "{kind} {name}: it names a queue, but Berth does not queue the kind {kind:?} of {api_version:?}; \
                         check the spelling of both"
                    ));
                }
                plan.warnings
                    .push(format!("{} {} is left out, since plans do not cover its kind", named.kind, named.name));
                continue;
            }
            let is_job = kind.is_some() || named.kind == resources::Workload::KIND;
            if scope.is_some_and(|scope| scope != &*named.namespace || !(is_job || named.kind == "LocalQueue")) {
                let Named { kind, name, .. } = named;
                return Err(format!(
                    "{kind} {name}: it is not in your namespace; plans for it need kueue-batch-admin-role"
                ));
            }
            if is_job {
                jobs.push((named, kind, object));
            } else {
                self.set_up(&named, object.clone()).map_err(|problems| named.refusal(&problems))?;
                setup.push((named, object));
            }
        }
        self.catalog.resolve();
        setup.iter().for_each(|(named, object)| plan.warnings.extend(self.warnings_on(named, object)));
        self.submit_all(jobs, plan)?;
        plan.warnings.dedup();
        Ok(!setup.is_empty())
    }

    fn submit_all(
        &mut self,
        jobs: Vec<(Named, Option<&'static JobKind>, Value)>,
        plan: &mut Plan,
    ) -> Result<(), String> {
        let mut groups = Groups::new();
        for (named, kind, object) in jobs {
            let key = job_key(&named.namespace, &named.job());
            let is_taken = self.existing.contains_key(&key);
            self.existing.entry(key).or_insert((JobState::Waiting, None));
            if is_taken && !object["metadata"]["name"].is_null() {
                plan.warnings.push(format!("{} is left out, since its name is taken", named.job()));
                continue;
            }
            let added = match kind {
                Some(kind) => self.submit_job(&named, (kind, object), &mut groups, plan),
                None => self.submit_workload(&named, object, plan),
            };
            added.map_err(|problems| named.refusal(&problems))?;
        }
        for ((namespace, name), group) in groups.into_iter().filter(|(_, group)| group.missing_pods() > 0) {
            let (job, missing) = (format!("workload/{name}"), several(group.missing_pods(), "pod"));
            let detail = format!("Its pod group lacks {missing}, and is queued once all its pods exist");
            plan.effects.push(Effect {
                namespace,
                job,
                is_new: true,
                outcome: PlanOutcome::Waits,
                detail,
                start: None,
            });
        }
        for (_, PlannedWorkload { namespace, spec, job, .. }) in self.workloads.range(FIRST_NEW..) {
            let warnings = self.adviser().on_pods(namespace, spec, None);
            plan.warnings.extend(warnings.into_iter().map(|warning| format!("{job}: {warning}")));
        }
        Ok(())
    }

    pub(super) fn adviser(&self) -> Adviser<'_, impl Iterator<Item = &Arc<Node>> + Clone> {
        Adviser { catalog: &self.catalog, nodes: self.engine.node_cache().nodes() }
    }

    fn warnings_on(&self, Named { kind, name, .. }: &Named, object: &Value) -> Vec<String> {
        if kind == Reservation::KIND {
            let rooms =
                self.catalog.cluster().reserved_rooms(self.engine.node_cache().nodes(), self.at.as_millisecond());
            let fault = self.catalog.reservation_fault(name, &rooms);
            return Vec::from_iter(fault.map(|fault| format!("Reservation {name} could not be honoured. {fault}")));
        }
        let inactive = self.catalog.why_inactive(name).filter(|_| kind == "ClusterQueue");
        let inactive = inactive.map(|why| format!("ClusterQueue {name} would be inactive: {why}"));
        self.adviser().on_setup(kind, object).iter().map(Finding::on_one_line).chain(inactive).collect()
    }

    fn set_up(&mut self, Named { kind, namespace, name }: &Named, object: Value) -> Result<(), Problems> {
        if kind == "Namespace" {
            let written = object["metadata"]["labels"].as_object().into_iter().flatten();
            let mut labels = self.catalog.namespaces.get(name).cloned().unwrap_or_default();
            labels.extend(written.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
            labels.insert(berth_api::config::NAMESPACE_NAME.to_owned(), name.clone());
            set(&mut self.catalog.namespaces, name, Some(labels));
            return Ok(());
        }
        if kind == Reservation::KIND {
            let reservation = StoredReservation::new(read_reservation(&object)?, self.at.as_second() * 1000);
            self.catalog.set_reservation(name, Some(reservation.as_newest()));
            return Ok(());
        }
        if RESOURCES.iter().all(|resource| resource.kind != kind) {
            let advice = suggestion(kind, RESOURCES.iter().map(|resource| resource.kind));
            return Problems::refuse("kind", kind, format_args!("is not a kind of {GROUP}; {advice}"));
        }
        self.catalog.enter(kind, (namespace, name), object)?;
        let value = self.catalog.workload_priorities.get(name).filter(|_| kind == "WorkloadPriorityClass");
        for (planned, value) in self.workloads.values_mut().zip(value.into_iter().cycle()) {
            let class = planned.spec.priority_class.as_ref();
            if class.is_some_and(|class| class.kind == PriorityClassKind::WorkloadPriorityClass && class.name == *name)
            {
                planned.spec.priority = *value;
            }
        }
        Ok(())
    }

    fn submit_workload(&mut self, named: &Named, object: Value, plan: &mut Plan) -> Result<(), Problems> {
        let rules = self.catalog.settings.rules();
        let gates =
            annotation(&object, keys::ADMISSION_GATES).filter(|gates| rules.admission_gated_by && !gates.is_empty());
        let blocking_reason = gates.map(|gates| PendingReason::Gated(gates.to_owned()));
        let spec = SpecDigest::of(&read::<resources::Workload>(object, rules)?);
        if !spec.active {
            let (namespace, job) = (named.namespace.clone(), named.job());
            let detail = "It is deactivated (spec.active is false), so it requests no quota".to_owned();
            plan.effects.push(Effect {
                namespace,
                job,
                is_new: true,
                outcome: PlanOutcome::NotQueued,
                detail,
                start: None,
            });
            return Ok(());
        }
        let id = self.submit(named, named.job(), spec, None)?;
        self.workloads
            .entry(id)
            .and_modify(|planned| planned.blocking_reason = blocking_reason.or(planned.blocking_reason.take()));
        Ok(())
    }

    fn submit_job(
        &mut self,
        named: &Named,
        (kind, mut job): (&'static JobKind, Value),
        groups: &mut Groups,
        plan: &mut Plan,
    ) -> Result<(), Problems> {
        let (catalog, namespace) = (&self.catalog, &named.namespace);
        let Some(namespace_policy) = catalog.namespace_policy(namespace) else {
            return Problems::refuse(
                "metadata.namespace",
                namespace,
                "does not exist; correct it, or add the Namespace to the file",
            );
        };
        if let Some(meta) = job.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.insert("name".to_owned(), json!(named.name));
        }
        if kind == POD {
            default_container_requests(&mut job);
        }
        default_job(kind, (&mut job, None), (namespace_policy, false), &catalog.settings);
        validate_job(kind, &job, None, namespace_policy, &catalog.settings).or(())?;
        let digest = JobDigest::read(kind, &job, catalog);
        let mut tell = |outcome, detail: String| {
            let (namespace, job) = (namespace.clone(), named.job());
            plan.effects.push(Effect { namespace, job, is_new: true, outcome, detail, start: None });
            Ok(())
        };
        if let Some(why) = why_not_queued(catalog, namespace, &digest) {
            return tell(PlanOutcome::NotQueued, why.to_string());
        }
        let priority = match digest.priority(catalog) {
            Ok(priority) => priority,
            Err(missing) => return tell(PlanOutcome::Impossible, missing.to_string()),
        };
        let spec = SpecDigest::of(&workload_for(kind, (&job, 0), priority.clone(), catalog)?);
        if let Some((digest, pod)) = (kind == POD).then(|| QueuedPod::read(&job, catalog)).flatten()
            && let Some(name) = pod.group.as_ref().map(|group| group.name.clone())
        {
            let group = groups.entry((namespace.clone(), name.clone())).or_default();
            let was_complete = group.pod_count() > 0 && group.missing_pods() == 0;
            group.add(job, digest, pod);
            if let Some((_, first)) = group.first().filter(|_| !was_complete && group.missing_pods() == 0) {
                let spec = SpecDigest::of(&group.workload(first.priority(catalog).unwrap_or(priority), catalog)?);
                self.submit(named, format!("workload/{name}"), spec, Some(first))?;
            }
            return Ok(());
        }
        if !kind.gates_its_pods() || digest.progress.groups == 1 {
            return self.submit(named, named.job(), spec, Some(&digest)).map(drop);
        }
        for index in 0..digest.progress.groups {
            self.submit(named, format!("{}-{index}", named.job()), spec.clone(), None)?;
        }
        Ok(())
    }

    fn submit(
        &mut self,
        named: &Named,
        job: String,
        mut spec: SpecDigest,
        digest: Option<&JobDigest>,
    ) -> Result<WorkloadId, Problems> {
        spec.user = spec.user.or_else(|| self.sender.clone());
        let last = self.workloads.last_key_value().map(|(id, _)| id.0).filter(|id| *id >= FIRST_NEW.0);
        let id = WorkloadId(last.map_or(FIRST_NEW.0, |last| last + 1));
        if id.0 - FIRST_NEW.0 >= MAX_NEW as u64 {
            Problems::refuse(
                "metadata.name",
                &named.name,
                format_args!("is past the limit of {MAX_NEW} Workloads in a plan; use berth simulate"),
            )?;
        }
        let intake = Intake {
            queued_at: self.at.as_millisecond(),
            may_have_trial: digest.is_some_and(|job| job.kind.is_suspendable()),
            limit: TimeLimit::of(spec.time_limit, digest.and_then(|job| job.deadline)),
            ..Intake::new(&self.catalog, &named.namespace, &spec)
        };
        // The ClusterQueue and the pods are filled in when the plan is played.
        let workload = Arc::new(intake.build(Name::default(), Arc::default()));
        let key = (named.namespace.clone(), Name::from(spec.queue.as_str()));
        let overspent = || {
            let pod_sets = intake.pod_sets().ok()?;
            berth_model::budget::check(self.budgets.get(&key)?, &spec.queue, &pod_sets).err()
        };
        let blocking_reason =
            digest.and_then(|job| job.admission_gates.clone()).map(PendingReason::Gated).or_else(overspent);
        let names = spec.pod_sets.iter().map(|pods| pods.name.clone());
        let late_pod_sets = names.filter(|name| digest.is_some_and(|job| job.starts_late(name))).collect();
        let planned = PlannedWorkload {
            namespace: key.0,
            job,
            spec,
            done: Vec::new(),
            workload,
            blocking_reason,
            is_elastic_growth: false,
            has_pods: false,
            late_pod_sets,
        };
        self.workloads.insert(id, planned);
        Ok(id)
    }
}
