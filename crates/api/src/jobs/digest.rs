//! What Berth remembers of a job, and whether a Workload stands for it.

use serde_json::Value;

use super::{JobKind, PodSetPlace, Progress, annotation, at, label, parse_positive, path_of, prebuilt_workload};
use crate::digest::{PodSetDigest, SpecDigest};
use crate::keys;
use crate::pod::PodTemplate;
use crate::problem::Problems;
use crate::resources::{Admission, ReclaimablePod};

#[derive(Clone, Debug)]
pub struct JobDigest {
    pub kind: &'static JobKind,
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    pub admission_gates: Option<String>,
    pub(super) time_limit: Option<i32>,
    /// Whether it names a Workload that someone else makes.
    pub has_prebuilt_workload: bool,
    pub is_suspended: bool,
    /// Suspended by Berth, with its templates still to be restored.
    pub is_stopping: bool,
    pub(super) has_annotations: bool,
    pub(super) has_start_time: bool,
    pub progress: Progress,
    pub(super) pod_sets: Vec<JobPodSet>,
    /// Why its pods cannot be read, if they cannot.
    pub fault: Option<Problems>,
}

#[derive(Clone, Debug)]
pub(super) struct JobPodSet {
    pub(super) place: PodSetPlace,
    pub(super) has_metadata: bool,
    pub(super) template: PodTemplate,
}

impl JobDigest {
    pub fn read(kind: &'static JobKind, job: &Value) -> Self {
        let mut problems = Problems::default();
        let pod_set = |place: PodSetPlace| {
            let template = at(job, &place.template);
            let digest = PodTemplate::read(template, &path_of(&place.template)).map_err(|found| problems.append(found));
            JobPodSet { has_metadata: template["metadata"].is_object(), template: digest.unwrap_or_default(), place }
        };
        let given = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(str::to_owned);
        Self {
            kind,
            queue: given(label(job, keys::QUEUE)),
            priority_class: given(label(job, keys::PRIORITY_CLASS)),
            admission_gates: given(annotation(job, keys::ADMISSION_GATES)),
            time_limit: label(job, keys::TIME_LIMIT).and_then(parse_positive),
            has_prebuilt_workload: prebuilt_workload(job).is_some(),
            is_suspended: at(job, kind.suspend) == true,
            is_stopping: annotation(job, keys::STOPPING).is_some(),
            has_annotations: job["metadata"]["annotations"].is_object(),
            has_start_time: kind.start_time.is_some_and(|field| !at(job, field).is_null()),
            progress: (kind.progress)(job),
            pod_sets: (kind.pod_sets)(job).into_iter().map(pod_set).collect(),
            fault: problems.or(()).err(),
        }
    }

    /// As its Workload will have them, but for topology requests.
    pub fn into_pod_sets(self) -> Vec<PodSetDigest> {
        let pod_set = |JobPodSet { place: PodSetPlace { name, count, min_count, .. }, template, .. }| PodSetDigest {
            name: name.into(),
            count,
            min_count,
            topology: None,
            template,
        };
        self.pod_sets.into_iter().map(pod_set).collect()
    }

    pub fn pod_priority_class(&self) -> Option<&str> {
        self.pod_sets.iter().find_map(|pods| pods.template.priority_class.as_deref())
    }

    /// Whether the job's pods are those that the Workload asks quota for.
    pub fn matches(&self, workload: &SpecDigest, admission: Option<&Admission>) -> bool {
        let is_untouched = self.is_suspended && !self.is_stopping && !self.is_steered(workload);
        let same = |(own, theirs): (&JobPodSet, &PodSetDigest)| {
            let assignment =
                admission.and_then(|given| given.pod_set_assignments.iter().find(|a| *a.name == *theirs.name));
            let admitted = assignment.and_then(|assignment| u32::try_from(assignment.count?).ok());
            let running_count = admitted.filter(|_| theirs.min_count.is_some()).unwrap_or(theirs.count);
            (own.place.count == running_count || (self.is_suspended && own.place.count == theirs.count))
                && (theirs.min_count.is_none() || own.place.min_count == theirs.min_count)
                && own.template.containers == theirs.template.containers
                && (!is_untouched || own.template.constraints == theirs.template.constraints)
        };
        self.time_limit == workload.time_limit
            && self.pod_sets.len() == workload.pod_sets.len()
            && self.pod_sets.iter().zip(workload.pod_sets.iter()).all(same)
    }

    /// Whether the job may now start with fewer pods, though its Workload does not say so.
    pub fn has_new_minimum(&self, workload: &SpecDigest) -> bool {
        let mut pairs = self.pod_sets.iter().zip(workload.pod_sets.iter());
        pairs.any(|(own, theirs)| own.place.min_count.is_some() && theirs.min_count.is_none())
    }

    /// Whether its templates still carry what an admission put there.
    pub fn is_steered(&self, workload: &SpecDigest) -> bool {
        self.pod_sets.iter().zip(workload.pod_sets.iter()).any(|(own, theirs)| {
            let (own, theirs) = (&own.template.steering, &theirs.template.steering);
            let differs = |own: Option<&String>, theirs| own.is_some() && own != theirs;
            differs(own.labels.get(keys::POD_SET), theirs.labels.get(keys::POD_SET))
                || differs(own.annotations.get(keys::POD_WORKLOAD), theirs.annotations.get(keys::POD_WORKLOAD))
        })
    }

    /// The pods whose quota the job does not need any more.
    pub fn reclaimable_pods(&self, workload: &SpecDigest) -> Vec<ReclaimablePod> {
        let counts = self.progress.reclaimable.iter().zip(&self.pod_sets).zip(workload.pod_sets.iter());
        let reclaimable = counts.filter(|((count, _), _)| **count > 0).map(|((count, own), theirs)| {
            // A job that was admitted in part counts from its admitted size, its Workload from the full one.
            let count = count.saturating_add(theirs.count.saturating_sub(own.place.count)).min(theirs.count);
            ReclaimablePod { name: theirs.name.to_string(), count: i32::try_from(count).unwrap_or(i32::MAX) }
        });
        reclaimable.collect()
    }
}
