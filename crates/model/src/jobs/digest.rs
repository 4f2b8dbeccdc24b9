//! What Berth remembers of a job, and whether a Workload stands for it.

use berth_api::json::{annotation, annotation_or_label, at, field_path, label, number, parse_positive};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::{Admission, ReclaimablePod};
use berth_engine::Name;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::elastic::Elastic;
use super::kinds::redis_cleanup;
use super::pods::GROUP_NAME;
use super::reading::{PodSource, Reading};
use super::steering::Slot;
use super::{JobKind, Progress, SuspendMode, children};
use crate::catalog::Catalog;
use crate::digest::{PodSetDigest, SpecDigest};
use crate::pod::PodTemplate;

#[derive(Clone, Debug)]
pub struct JobDigest {
    pub kind: &'static JobKind,
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    /// The PriorityClass that it names for all its pods.
    own_priority_class: Option<Box<str>>,
    pub admission_gates: Option<String>,
    pub(super) time_limit: Option<i32>,
    /// Its `activeDeadlineSeconds`. A group of pods has none, since its pods can be replaced.
    pub deadline: Option<u32>,
    /// The name of its Workload, if someone else makes that.
    pub prebuilt_workload: Option<Name>,
    /// Whether it is not queued, whatever its labels say.
    pub is_exempt: bool,
    /// Whether it has a Workload of its own although another job owns it.
    pub is_queued_separately: bool,
    /// For the Job with which KubeRay clears Redis after a cluster, whether it has KubeRay's label.
    pub redis_cleanup: Option<bool>,
    pub is_suspended: bool,
    /// Suspended by Berth, with its templates still to be restored.
    pub is_stopping: bool,
    pub(super) has_annotations: bool,
    pub(super) has_start_time: bool,
    /// What must be added before the suspend flag can be.
    pub(super) flag_scaffold: Box<[PatchOperation]>,
    pub(super) elastic: Option<Box<Elastic>>,
    pub progress: Progress,
    pub(super) pod_sets: Vec<JobPodSet>,
    /// Why its pods cannot be read, if they cannot.
    pub fault: Option<Problems>,
}

#[derive(Clone, Debug)]
pub(super) struct JobPodSet {
    pub(super) name: Name,
    pub(super) count: u32,
    pub(super) min_count: Option<u32>,
    /// Whether a restart of the job would run its succeeded pods again.
    may_rerun: bool,
    starts_late: bool,
    pub(super) count_fields: Vec<&'static str>,
    pub(super) slot: Slot,
    pub(super) template: PodTemplate,
}

impl JobDigest {
    pub fn read(kind: &'static JobKind, job: &Value, catalog: &Catalog) -> Self {
        let (sources, mut problems) = Reading::of(kind, job, &catalog.training_runtimes);
        let progress = (kind.progress)(job, &sources);
        let elastic = Elastic::read(kind, job, &sources, &catalog.settings).map(Box::new);
        let pod_set = |PodSource {
                           name,
                           template,
                           origin,
                           count,
                           min_count,
                           may_rerun,
                           starts_after,
                           count_fields,
                           slot,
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
                slot,
                template: template.unwrap_or_default(),
            }
        };
        let given = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(str::to_owned);
        let flag = if let SuspendMode::Field(flag) = kind.suspend_mode { Some(flag) } else { None };
        let parent = flag.and_then(|flag| flag.rsplit_once('/')).map(|(parent, _)| parent);
        let is_grouped =
            kind.suspend_mode == SuspendMode::SchedulingGate && annotation_or_label(job, GROUP_NAME).is_some();
        Self {
            kind,
            queue: given(label(job, keys::QUEUE)),
            priority_class: given(label(job, keys::PRIORITY_CLASS)),
            own_priority_class: given(kind.priority_class.and_then(|field| at(job, field).as_str())).map(Into::into),
            admission_gates: given(annotation(job, keys::ADMISSION_GATES)),
            time_limit: label(job, keys::TIME_LIMIT).and_then(parse_positive),
            deadline: kind
                .deadline
                .and_then(|field| number(at(job, field)))
                .filter(|seconds| *seconds > 0 && !is_grouped),
            prebuilt_workload: given(annotation_or_label(job, keys::PREBUILT_WORKLOAD).map(|(_, name)| name))
                .map(Into::into),
            is_exempt: kind.stands_apart(job),
            is_queued_separately: children::is_queued_separately(job, &catalog.settings),
            redis_cleanup: redis_cleanup(kind, job),
            is_suspended: flag.map_or_else(|| kind.is_suspended(job), |flag| at(job, flag) == true),
            is_stopping: flag.is_some() && annotation(job, keys::STOPPING).is_some(),
            has_annotations: job["metadata"]["annotations"].is_object(),
            has_start_time: kind.start_time.is_some_and(|field| !at(job, field).is_null()),
            flag_scaffold: parent.iter().flat_map(|parent| Reading::alone(job).scaffold(parent, json!({}))).collect(),
            elastic,
            progress,
            pod_sets: sources.into_iter().map(pod_set).collect(),
            fault: problems.or(()).err(),
        }
    }

    pub fn pod_priority_class(&self) -> Option<&str> {
        let of_pods = || self.pod_sets.iter().find_map(|pods| pods.template.priority_class.as_deref());
        self.own_priority_class.as_deref().or_else(of_pods)
    }

    /// Each of its pod sets that the Workload has too, with its place among its own.
    pub(super) fn pairs<'a>(
        &'a self,
        workload: &'a SpecDigest,
    ) -> impl Iterator<Item = (usize, &'a JobPodSet, &'a PodSetDigest)> {
        let pair = |(place, own): (usize, &'a JobPodSet)| {
            Some((place, own, &workload.pod_sets[workload.pod_set_index(&own.name)?]))
        };
        self.pod_sets.iter().enumerate().filter_map(pair)
    }

    /// Whether the job's pods are those that the Workload asks quota for. An elastic job may have more or fewer.
    pub fn matches(&self, workload: &SpecDigest, admission: Option<&Admission>) -> bool {
        // A runtime that is edited does not change the pods that were made from it.
        if self.kind.uses_runtimes && !self.is_suspended && admission.is_some() {
            return true;
        }
        let is_untouched = self.is_suspended
            && !self.is_stopping
            && !self.has_injected_admission(workload)
            && self.prebuilt_workload.is_none();
        let same = |(_, own, theirs): &(usize, &JobPodSet, &PodSetDigest)| {
            let assignment =
                admission.and_then(|given| given.pod_set_assignments.iter().find(|a| *a.name == *theirs.name));
            let admitted = assignment.and_then(|assignment| u32::try_from(assignment.count?).ok());
            let running_count = admitted.filter(|_| theirs.min_count.is_some()).unwrap_or(theirs.count);
            // Kueue leaves some overhead and claims out of its Workloads, and that is no reason to stop a job.
            let may_lack_extras = admission.is_some() || self.prebuilt_workload.is_some();
            // A set may change all that does not bear on quota, and rolls its pods over under the same Workload.
            let is_alike = match self.kind.suspend_mode {
                SuspendMode::GatePodGroups | SuspendMode::SchedulingGate => {
                    own.template.asks_the_same_as(&theirs.template)
                }
                _ => {
                    own.template.containers == theirs.template.containers
                        && own.template.resources.has_the_same_pod_level_as(&theirs.template.resources)
                        && (may_lack_extras || own.template.has_the_same_extras_as(&theirs.template))
                }
            };
            // No webhook sees a set's subresource `scale`, and that is no reason to stop its pods.
            let may_drift =
                self.is_elastic() || (self.kind.suspend_mode == SuspendMode::GatePodGroups && admission.is_some());
            (own.count == running_count || (self.is_suspended && own.count == theirs.count) || may_drift)
                && (theirs.min_count.is_none() || own.min_count == theirs.min_count)
                && is_alike
                && (!is_untouched || own.template.constraints == theirs.template.constraints)
        };
        self.fault.is_none()
            && self.time_limit == workload.time_limit
            && self.pod_sets.len() == workload.pod_sets.len()
            && self.pairs(workload).filter(same).count() == self.pod_sets.len()
    }

    /// For the child of a queued job: whether each of its pod templates is covered by one of that job's Workload.
    pub fn is_declared_by(&self, workload: &SpecDigest) -> bool {
        self.pod_sets
            .iter()
            .all(|own| workload.pod_sets.iter().any(|theirs| own.template.asks_no_more_than(&theirs.template)))
    }

    /// For the child of a queued job: whether a pod template asks for more than the pod set that its label names.
    pub fn exceeds_its_pod_set(&self, workload: &SpecDigest) -> bool {
        self.pod_sets.iter().any(|pods| {
            let place = pods.template.steering.labels.get(keys::POD_SET).and_then(|name| workload.pod_set_index(name));
            place.is_some_and(|place| !pods.template.asks_no_more_than(&workload.pod_sets[place].template))
        })
    }

    /// Whether it is held, and names another queue than its Workload. A prebuilt Workload may have a queue of its own.
    pub fn has_changed_queue(&self, workload: &SpecDigest) -> bool {
        self.is_suspended
            && self.prebuilt_workload.is_none()
            && self.queue.as_ref().is_some_and(|queue| *queue != workload.queue)
    }

    /// Whether the job may now start with fewer pods, though its Workload does not say so.
    pub fn has_new_minimum(&self, workload: &SpecDigest) -> bool {
        self.pairs(workload).any(|(_, own, theirs)| own.min_count.is_some() && theirs.min_count.is_none())
    }

    /// Whether the pods of that pod set are made only once those of another have succeeded.
    pub fn starts_late(&self, pod_set: &str) -> bool {
        self.pod_sets.iter().any(|pods| pods.starts_late && *pods.name == *pod_set)
    }

    /// How many pods of that pod set have yet to succeed, of those that it runs at once.
    pub fn unfinished_pods(&self, pod_set: &str) -> Option<u32> {
        Some(self.needed(self.pod_sets.iter().position(|pods| *pods.name == *pod_set)?))
    }

    /// Whether it still carries what an admission put there.
    pub fn has_injected_admission(&self, workload: &SpecDigest) -> bool {
        self.has_filled_lists()
            || self.pairs(workload).any(|(_, own, theirs)| {
                let (own, theirs) = (&own.template.steering, &theirs.template.steering);
                let differs = |own: Option<&String>, theirs| own.is_some() && own != theirs;
                differs(own.labels.get(keys::POD_SET), theirs.labels.get(keys::POD_SET))
                    || differs(own.annotations.get(keys::POD_WORKLOAD), theirs.annotations.get(keys::POD_WORKLOAD))
            })
    }

    /// Whether a template has what an admission adds to it.
    pub fn was_admitted(&self) -> bool {
        self.pod_sets
            .iter()
            .map(|pods| &pods.template.steering)
            .any(|own| own.labels.contains_key(keys::POD_SET) || own.annotations.contains_key(keys::POD_WORKLOAD))
    }

    pub(super) fn has_filled_lists(&self) -> bool {
        self.pod_sets.iter().any(|pods| !pods.slot.clearing().is_empty())
    }

    /// How many pods of a set still need quota.
    pub(super) fn needed(&self, place: usize) -> u32 {
        self.pod_sets[place].count.saturating_sub(self.progress.reclaimable.get(place).copied().unwrap_or(0))
    }

    /// The pods that a running set has fewer than its Workload.
    pub fn surplus_pods(&self, workload: &SpecDigest) -> Vec<ReclaimablePod> {
        let shrunk = self.pairs(workload).filter(|(_, own, theirs)| (1..theirs.count).contains(&own.count));
        shrunk.map(|(_, own, theirs)| theirs.reclaimable(theirs.count - own.count)).collect()
    }

    /// Whether it needs pods again whose quota the Workload has given back as `done`.
    pub fn needs_reclaimed_pods(&self, workload: &SpecDigest, done: &[ReclaimablePod]) -> bool {
        let is_short = |(place, _, theirs): (usize, _, &PodSetDigest)| {
            self.progress
                .reclaimable
                .get(place)
                .is_some_and(|succeeded| *succeeded < theirs.count - theirs.unfinished(done))
        };
        self.kind.recreates_succeeded_jobs && self.pairs(workload).any(is_short)
    }

    /// The pods whose quota the job does not need any more, and will not need again.
    pub fn reclaimable_pods(&self, workload: &SpecDigest) -> Vec<ReclaimablePod> {
        // A job that was admitted in part counts from its admitted size, its Workload from the full one.
        let counts = self.pairs(workload).filter(|(place, own, _)| !own.may_rerun && self.needed(*place) < own.count);
        let counts = counts.map(|(place, _, theirs)| (theirs, theirs.count.saturating_sub(self.needed(place))));
        counts.filter(|(_, count)| *count > 0).map(|(theirs, count)| theirs.reclaimable(count)).collect()
    }
}
