//! A compact form of a job, and its comparison with a Workload.

use berth_api::json::{annotation, annotation_or_label, at, field_path, label, number, parse_positive};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::AdmissionCheck;
use berth_api::resources::{Admission, ReclaimablePod};
use berth_engine::Name;
use jiff::Timestamp;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::elastic::Elastic;
use super::kinds::redis_cleanup;
use super::pods::GROUP_NAME;
use super::reader::{JobReader, PodSetSource};
use super::start_stop::InjectionSite;
use super::{JobKind, Progress, SuspendMode, children};
use crate::catalog::{Catalog, MissingClass, Priority};
use crate::dependencies::After;
use crate::digest::{PodSetDigest, SpecDigest, declines_trial};
use crate::pod::PodTemplate;

/// The parts of a job that Berth uses, in the same form for every kind.
#[derive(Clone, Debug)]
pub struct JobDigest {
    pub kind: &'static JobKind,
    /// The LocalQueue.
    pub queue: Option<String>,
    pub user: Option<Name>,
    /// The WorkloadPriorityClass.
    pub priority_class: Option<String>,
    /// The PriorityClass that the job names for all its pods. See [`JobKind::priority_class`].
    job_priority_class: Option<Box<str>>,
    pub admission_gates: Option<String>,
    /// The value of `berth.dev/after`, if it names any job.
    pub after: Option<Box<str>>,
    pub declines_trial: bool,
    /// The value of `berth.dev/ready-for-eviction`.
    ready_for_eviction: Option<Box<str>>,
    pub(super) time_limit: Option<i32>,
    /// Its `activeDeadlineSeconds`. A pod group has none, since its pods can be replaced.
    pub deadline: Option<u32>,
    /// The name of its Workload, if the user or another controller creates that.
    pub prebuilt_workload: Option<Name>,
    /// Whether the job is never queued, whatever its labels say.
    pub is_exempt: bool,
    /// Whether it has a Workload of its own although another job owns it.
    pub is_queued_separately: bool,
    /// Set if this could be KubeRay's Redis cleanup Job. The value says whether it has KubeRay's label for that Job.
    pub redis_cleanup: Option<bool>,
    /// Whether its `managedBy` leaves it to MultiKueue.
    pub is_left_to_multikueue: bool,
    /// For a set that a MultiKueue manager has sent, the UID that the names of its Workloads are made from.
    pub origin_uid: Option<Box<str>>,
    pub is_suspended: bool,
    /// Suspended by Berth, with its templates still to be restored.
    pub is_stopping: bool,
    pub(super) has_annotations: bool,
    pub(super) has_start_time: bool,
    /// Patch operations that create the parent of the suspend field, if that is missing.
    pub(super) suspend_setup: Box<[PatchOperation]>,
    pub(super) elastic: Option<Box<Elastic>>,
    pub progress: Progress,
    pub(super) pod_sets: Vec<JobPodSet>,
    /// Why its pod sets cannot be read, if that is so.
    pub fault: Option<Problems>,
}

/// What is kept of a [`PodSetSource`], which describes the fields.
#[derive(Clone, Debug)]
pub(super) struct JobPodSet {
    pub(super) name: Name,
    pub(super) count: u32,
    pub(super) min_count: Option<u32>,
    may_rerun: bool,
    starts_late: bool,
    pub(super) count_fields: Vec<&'static str>,
    pub(super) site: InjectionSite,
    pub(super) template: PodTemplate,
}

impl JobDigest {
    pub fn read(kind: &'static JobKind, job: &Value, catalog: &Catalog) -> Self {
        let (sources, mut problems) = JobReader::of(kind, job, &catalog.training_runtimes);
        let progress = (kind.progress)(job, &sources);
        let elastic = Elastic::read(kind, job, &sources, &catalog.settings).map(Box::new);
        let pod_set = |PodSetSource {
                           name,
                           template,
                           origin,
                           count,
                           min_count,
                           may_rerun,
                           starts_after,
                           count_fields,
                           site,
                           ..
                       }| {
            let template = PodTemplate::read(&template, &field_path(&origin)).map_err(|found| problems.append(found));
            JobPodSet {
                name,
                count,
                min_count,
                may_rerun,
                starts_late: !starts_after.is_empty(),
                count_fields,
                site,
                template: template.unwrap_or_default(),
            }
        };
        let given = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(str::to_owned);
        let suspend_field =
            if let SuspendMode::Field(suspend_field) = kind.suspend_mode { Some(suspend_field) } else { None };
        let parent = suspend_field.and_then(|suspend_field| suspend_field.rsplit_once('/')).map(|(parent, _)| parent);
        let is_grouped =
            kind.suspend_mode == SuspendMode::SchedulingGate && annotation_or_label(job, GROUP_NAME).is_some();
        Self {
            kind,
            queue: given(label(job, keys::QUEUE)),
            user: annotation(job, keys::USER).and_then(berth_api::user::normalized),
            priority_class: given(label(job, keys::PRIORITY_CLASS)),
            job_priority_class: given(kind.priority_class.and_then(|field| at(job, field).as_str())).map(Into::into),
            admission_gates: given(annotation(job, keys::ADMISSION_GATES)),
            after: annotation(job, keys::AFTER).filter(|text| After::names_any(text)).map(Into::into),
            declines_trial: annotation(job, keys::TRIAL_RUN).is_some_and(declines_trial),
            ready_for_eviction: annotation(job, keys::READY_FOR_EVICTION).map(|text| text.trim().into()),
            time_limit: label(job, keys::TIME_LIMIT).and_then(parse_positive),
            deadline: kind
                .deadline
                .and_then(|field| number(at(job, field)))
                .filter(|seconds| *seconds > 0 && !is_grouped),
            prebuilt_workload: given(annotation_or_label(job, keys::PREBUILT_WORKLOAD).map(|(_, name)| name))
                .map(Into::into),
            is_exempt: kind.is_never_queued(job),
            is_queued_separately: children::is_queued_separately(job, &catalog.settings),
            redis_cleanup: redis_cleanup(kind, job),
            is_left_to_multikueue: kind
                .managed_by
                .is_some_and(|(field, _)| at(job, field) == AdmissionCheck::MULTIKUEUE),
            origin_uid: label(job, keys::ORIGIN)
                .filter(|_| kind.gates_its_pods())
                .and(annotation(job, keys::ORIGIN_UID))
                .map(Into::into),
            is_suspended: suspend_field
                .map_or_else(|| kind.is_suspended(job), |suspend_field| at(job, suspend_field) == true),
            is_stopping: suspend_field.is_some() && annotation(job, keys::STOPPING).is_some(),
            has_annotations: job["metadata"]["annotations"].is_object(),
            has_start_time: kind.start_time.is_some_and(|field| !at(job, field).is_null()),
            suspend_setup: parent
                .iter()
                .flat_map(|parent| JobReader::alone(job).ensure_object(parent, json!({})))
                .collect(),
            elastic,
            progress,
            pod_sets: sources.into_iter().map(pod_set).collect(),
            fault: problems.or(()).err(),
        }
    }

    /// An answer to an earlier notice does not count.
    pub fn is_ready_for_eviction_at(&self, moment: Timestamp) -> bool {
        self.ready_for_eviction.as_ref().is_some_and(|text| text.parse().is_ok_and(|named: Timestamp| named == moment))
    }

    /// The priority of its Workload.
    pub fn priority(&self, catalog: &Catalog) -> Result<Priority, MissingClass> {
        catalog.priority(self.priority_class.as_deref(), self.pod_priority_class())
    }

    /// How many Workloads the job has at present. A pod in a group shares its Workload with the other pods.
    pub fn workload_count(&self) -> usize {
        match self.kind.gates_its_pods() {
            _ if self.progress.is_on_hold => 0,
            true => self.progress.groups as usize,
            false => 1,
        }
    }

    pub fn pod_priority_class(&self) -> Option<&str> {
        let of_pods = || self.pod_sets.iter().find_map(|pods| pods.template.priority_class.as_deref());
        self.job_priority_class.as_deref().or_else(of_pods)
    }

    /// Pairs the job's pod sets with the Workload's by name. Each pair comes with its index in the job.
    pub(super) fn pairs<'a>(
        &'a self,
        workload: &'a SpecDigest,
    ) -> impl Iterator<Item = (usize, &'a JobPodSet, &'a PodSetDigest)> {
        let pair = |(index, of_job): (usize, &'a JobPodSet)| {
            Some((index, of_job, &workload.pod_sets[workload.pod_set_index(&of_job.name)?]))
        };
        self.pod_sets.iter().enumerate().filter_map(pair)
    }

    /// Whether the Workload requests quota for exactly the job's pods. An elastic job may have more or fewer pods.
    pub fn matches(&self, workload: &SpecDigest, admission: Option<&Admission>) -> bool {
        // Editing a TrainingRuntime does not change the pods that were already created from it.
        if self.kind.uses_runtimes && !self.is_suspended && admission.is_some() {
            return true;
        }
        let is_untouched = self.is_suspended
            && !self.is_stopping
            && !self.has_injected_admission(workload)
            && self.prebuilt_workload.is_none();
        let same = |(_, of_job, of_workload): &(usize, &JobPodSet, &PodSetDigest)| {
            let assignment =
                admission.and_then(|given| given.pod_set_assignments.iter().find(|a| *a.name == *of_workload.name));
            let admitted = assignment.and_then(|assignment| u32::try_from(assignment.count?).ok());
            let running_count = admitted.filter(|_| of_workload.min_count.is_some()).unwrap_or(of_workload.count);
            // Kueue leaves some overhead and claims out of its Workloads, and that is no reason to stop a job.
            let may_lack_extras = admission.is_some() || self.prebuilt_workload.is_some();
            // A pod parent may change anything that does not affect quota, and rolls its pods under the same Workload.
            let has_same_pods = match self.kind.suspend_mode {
                SuspendMode::GatePodGroups | SuspendMode::SchedulingGate => {
                    of_job.template.asks_the_same_as(&of_workload.template)
                }
                _ => {
                    of_job.template.containers == of_workload.template.containers
                        && of_job.template.resources.has_the_same_pod_level_as(&of_workload.template.resources)
                        && (may_lack_extras || of_job.template.has_the_same_extras_as(&of_workload.template))
                }
            };
            // No webhook sees the `scale` subresource of a pod parent, and scaling is no reason to stop its pods.
            let may_drift =
                self.is_elastic() || (self.kind.suspend_mode == SuspendMode::GatePodGroups && admission.is_some());
            (of_job.count == running_count || (self.is_suspended && of_job.count == of_workload.count) || may_drift)
                && (of_workload.min_count.is_none() || of_job.min_count == of_workload.min_count)
                && has_same_pods
                && (!is_untouched || of_job.template.constraints == of_workload.template.constraints)
        };
        self.fault.is_none()
            && self.time_limit == workload.time_limit
            && self.pod_sets.len() == workload.pod_sets.len()
            && self.pairs(workload).filter(same).count() == self.pod_sets.len()
    }

    /// For the child of a queued job: whether each of its pod templates requests no more than some pod set of that
    /// job's Workload.
    pub fn is_declared_by(&self, workload: &SpecDigest) -> bool {
        self.pod_sets.iter().all(|of_job| {
            workload.pod_sets.iter().any(|of_workload| of_job.template.asks_no_more_than(&of_workload.template))
        })
    }

    /// For the child of a queued job: whether a pod template asks for more than the pod set that its label names.
    pub fn exceeds_its_pod_set(&self, workload: &SpecDigest) -> bool {
        self.pod_sets.iter().any(|pods| {
            let index = pods.template.info.labels.get(keys::POD_SET).and_then(|name| workload.pod_set_index(name));
            index.is_some_and(|index| !pods.template.asks_no_more_than(&workload.pod_sets[index].template))
        })
    }

    /// Whether the job is suspended and names another LocalQueue than its Workload does. A prebuilt Workload may have
    /// its own queue.
    pub fn has_changed_queue(&self, workload: &SpecDigest) -> bool {
        self.is_suspended
            && self.prebuilt_workload.is_none()
            && self.queue.as_ref().is_some_and(|queue| *queue != workload.queue)
    }

    /// Whether the job allows partial admission, but its Workload does not yet.
    pub fn has_new_minimum(&self, workload: &SpecDigest) -> bool {
        self.pairs(workload)
            .any(|(_, of_job, of_workload)| of_job.min_count.is_some() && of_workload.min_count.is_none())
    }

    /// Whether the pods of this pod set are created only after another pod set has succeeded.
    pub fn starts_late(&self, pod_set: &str) -> bool {
        self.pod_sets.iter().any(|pods| pods.starts_late && *pods.name == *pod_set)
    }

    /// The pod set's count, less its reclaimable pods.
    pub fn unfinished_pods(&self, pod_set: &str) -> Option<u32> {
        Some(self.needed(self.pod_sets.iter().position(|pods| *pods.name == *pod_set)?))
    }

    /// Whether the job's templates still have what an admission injected.
    pub fn has_injected_admission(&self, workload: &SpecDigest) -> bool {
        self.has_injected_lists()
            || self.pairs(workload).any(|(_, of_job, of_workload)| {
                let (of_job, of_workload) = (&of_job.template.info, &of_workload.template.info);
                let differs = |of_job: Option<&String>, of_workload| of_job.is_some() && of_job != of_workload;
                differs(of_job.labels.get(keys::POD_SET), of_workload.labels.get(keys::POD_SET))
                    || differs(
                        of_job.annotations.get(keys::POD_WORKLOAD),
                        of_workload.annotations.get(keys::POD_WORKLOAD),
                    )
            })
    }

    /// Whether any template has the label or the annotation that an admission adds.
    pub fn was_admitted(&self) -> bool {
        self.pod_sets.iter().map(|pods| &pods.template.info).any(|of_job| {
            of_job.labels.contains_key(keys::POD_SET) || of_job.annotations.contains_key(keys::POD_WORKLOAD)
        })
    }

    pub(super) fn has_injected_lists(&self) -> bool {
        self.pod_sets.iter().any(|pods| !pods.site.clear_patch().is_empty())
    }

    /// How many pods of the pod set at this index still need quota.
    pub(super) fn needed(&self, index: usize) -> u32 {
        self.pod_sets[index].count.saturating_sub(self.progress.reclaimable.get(index).copied().unwrap_or(0))
    }

    /// For a pod parent that was scaled down while running: the pods that its Workload has in excess, as reclaimable
    /// pods.
    pub fn surplus_pods(&self, workload: &SpecDigest) -> Vec<ReclaimablePod> {
        let shrunk =
            self.pairs(workload).filter(|(_, of_job, of_workload)| (1..of_workload.count).contains(&of_job.count));
        shrunk.map(|(_, of_job, of_workload)| of_workload.reclaimable(of_workload.count - of_job.count)).collect()
    }

    /// Whether the job needs pods again that its Workload has already released as `reclaimable`.
    pub fn needs_reclaimed_pods(&self, workload: &SpecDigest, reclaimable: &[ReclaimablePod]) -> bool {
        let is_short = |(index, _, of_workload): (usize, _, &PodSetDigest)| {
            self.progress
                .reclaimable
                .get(index)
                .is_some_and(|succeeded| *succeeded < of_workload.count - of_workload.unfinished(reclaimable))
        };
        self.kind.runs_as_job_set && self.pairs(workload).any(is_short)
    }

    /// The pods whose quota the job no longer needs, and will not need again.
    pub fn reclaimable_pods(&self, workload: &SpecDigest) -> Vec<ReclaimablePod> {
        // After a partial admission, the job has the admitted count, while its Workload has the full count.
        let counts =
            self.pairs(workload).filter(|(index, of_job, _)| !of_job.may_rerun && self.needed(*index) < of_job.count);
        let counts =
            counts.map(|(index, _, of_workload)| (of_workload, of_workload.count.saturating_sub(self.needed(index))));
        counts.filter(|(_, count)| *count > 0).map(|(of_workload, count)| of_workload.reclaimable(count)).collect()
    }
}
