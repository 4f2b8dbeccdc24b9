//! What the state knows of a Workload that has been admitted: its size, and where to look for its pods.

use berth_api::keys;
use berth_api::resources::ReclaimablePod;
use berth_engine::{Name, PodSet};
use berth_model::amounts::several;
use berth_model::jobs::POD;
use berth_report::answers::{Detail, JobPhase, Why};
use berth_report::diagnosis::{Actor, Diagnosis};
use berth_report::pod_diagnosis::{ExpectedPods, FAILED_UPDATE};

use super::why::Sequel;
use crate::lifecycle::StoredWorkload;
use crate::state::State;
use crate::state::ancestry::Ancestry;
use crate::state::jobs::JobRecord;
use crate::state::workloads::WorkloadRecord;

/// How to find the pods of a Workload.
pub(crate) struct Search {
    pub(crate) label_selector: String,
    /// The name of the Workload as they carry it.
    pub(crate) workload: Name,
    /// The UIDs of its job and of the job's children. Their Events say why a pod was not made.
    pub(crate) makers: Vec<Name>,
    pub(crate) expectation: ExpectedPods,
}

impl State {
    /// Its pod sets, without the pods that are `done`. If it was admitted in part, they have the admitted counts.
    pub(super) fn counted_pod_sets(&self, stored: &StoredWorkload, done: &[ReclaimablePod]) -> Option<Vec<PodSet>> {
        let mut pod_sets = self.catalog.pod_sets(&stored.meta.namespace, &stored.spec, done).ok()?.to_vec();
        let held = stored.status.admission.as_ref().map(|admission| stored.spec.held(admission, &[]));
        for (pods, given) in pod_sets.iter_mut().zip(held.iter().flat_map(|held| &held.pod_sets)) {
            pods.count = pods.count.min(given.count);
        }
        Some(pod_sets)
    }

    pub(super) fn of_admitted(&self, why: &mut Why, record: &WorkloadRecord) -> Sequel {
        let Some(search) = self.search(record) else { return Sequel::None };
        why.stage = JobPhase::Starting;
        let job = self.job_of(&record.stored).map(|(_, job)| job);
        match job.filter(|job| job.digest.is_suspended && job.digest.kind != POD).and_then(JobRecord::complaint) {
            Some(note) => {
                let mover = if note.reason == FAILED_UPDATE { Actor::Administrator } else { Actor::User };
                why.diagnosis = Diagnosis::new(mover, &note.message);
                Sequel::None
            }
            None => Sequel::Pods(search),
        }
    }

    /// None for a Workload of a kind that Berth does not queue.
    pub(super) fn search(&self, record: &WorkloadRecord) -> Option<Search> {
        let (stored, kind) = (&record.stored, self.queued_kind(&record.stored)?);
        let job_uid = stored.owner().map(|owner| owner.uid.clone());
        let (label_selector, children) = match (kind.group, &job_uid) {
            ("batch", Some(uid)) => (format!("batch.kubernetes.io/controller-uid={uid}"), Vec::new()),
            (_, Some(uid)) if kind != POD => (keys::POD_SET.to_owned(), self.children_of(stored, uid)),
            _ => (keys::POD_SET.to_owned(), Vec::new()),
        };
        let (held, place) = (self.last_held(stored), (&*stored.meta.namespace, &*stored.spec.queue));
        let expectation = ExpectedPods {
            pods: held.as_ref().map_or(0, |held| held.pods()),
            mismatches: self.adviser().on_sizes(place, &stored.spec.pod_sets, held.as_ref()),
            unavailable_pools: held.map(|held| self.unavailable_pools().of_admission(&held)).unwrap_or_default(),
        };
        let makers = job_uid.into_iter().chain(children).collect();
        Some(Search { label_selector, workload: record.key().1, makers, expectation })
    }

    fn children_of(&self, stored: &StoredWorkload, uid: &str) -> Vec<Name> {
        let neighbours =
            self.jobs.values().filter(|job| job.meta.namespace == stored.meta.namespace && job.digest.kind != POD);
        let is_child = |job: &JobRecord| matches!(self.ancestry(job), Ancestry::Queued(root) if *root.uid == *uid);
        neighbours.filter(|job| is_child(job)).map(|job| job.meta.uid.clone()).collect()
    }
}

/// None unless the Workload has quota for fewer pods than it asked for.
pub(super) fn partial_admission(stored: &StoredWorkload) -> Option<Detail> {
    let given = stored.spec.held(stored.status.admission.as_ref()?, &[]).pods();
    let may_shrink = stored.spec.pod_sets.iter().any(|pods| pods.min_count.is_some());
    let asked: u64 =
        stored.spec.pod_sets.iter().map(|pods| u64::from(pods.unfinished(&stored.status.reclaimable_pods))).sum();
    (may_shrink && given < asked).then(|| {
        Detail::new("in part", format!("admitted with {} of the {asked} that it asked for", several(given, "pod")))
    })
}
