//! `berth why` for a Workload that has been admitted: its size, and where to look for its pods.

use berth_api::keys;
use berth_engine::{CapacityCheck, Name};
use berth_model::amounts::{flavors_in_words, several};
use berth_model::jobs::POD;
use berth_model::pending::{reservation_in_words, time_in_words};
use berth_report::answers::{Detail, JobPhase, Why};
use berth_report::diagnosis::{Actor, Diagnosis};
use berth_report::pod_diagnosis::{ExpectedPods, FAILED_UPDATE};

use super::{NextStep, warning};
use crate::ids::WorkloadId;
use crate::lifecycle::StoredWorkload;
use crate::query::View;
use crate::scheduler::engine_input;
use crate::store::JobRecord;

/// How to find the pods of a Workload.
pub(crate) struct PodSearch {
    pub(crate) label_selector: String,
    /// The Workload name that the pods carry.
    pub(crate) workload: Name,
    /// The UIDs of the Workload's job and of that job's descendants. Their Events say why a pod was not created.
    pub(crate) makers: Vec<Name>,
    pub(crate) expectation: ExpectedPods,
}

impl PodSearch {
    /// None for a Workload of a kind that Berth does not queue.
    pub(super) fn of(view: &View, stored: &StoredWorkload) -> Option<Self> {
        let (store, kind) = (view.store, view.store.queued_kind(stored)?);
        let job_uid = stored.owner().map(|owner| owner.uid.clone());
        let mut makers = Vec::from_iter(job_uid.clone());
        let mut label_selector = keys::POD_SET.to_owned();
        match job_uid {
            Some(uid) if kind.is_batch_job() => label_selector = format!("batch.kubernetes.io/controller-uid={uid}"),
            Some(uid) if kind != POD => {
                let is_descendant =
                    |job: &&JobRecord| store.queued_ancestor(job).is_some_and(|ancestor| ancestor.uid == uid);
                let jobs =
                    store.jobs.iter().filter(|job| job.meta.namespace == stored.meta.namespace && job.pod.is_none());
                makers.extend(jobs.filter(is_descendant).map(|job| job.meta.uid.clone()));
            }
            _ => {}
        }
        let held = engine_input::last_admission(store, stored);
        let queue = store.cluster_queue_of(stored).and_then(|name| store.catalog.cluster().queues.get(name));
        let is_assigned = |name: &Name| held.iter().flat_map(|held| held.resources()).any(|held| held.flavor == *name);
        let mut flavors = queue.into_iter().flat_map(|queue| queue.flavors());
        let expectation = ExpectedPods {
            checks_room: flavors.any(|flavor| flavor.check == CapacityCheck::Free && is_assigned(&flavor.name)),
            pods: held.as_ref().map_or(0, |held| held.pods()),
            mismatches: view.adviser().on_sizes(
                (&stored.meta.namespace, &stored.spec.queue),
                &stored.spec.pod_sets,
                held.as_ref(),
            ),
            unavailable_pools: held.map(|held| view.unavailable_pools().of_admission(&held)).unwrap_or_default(),
        };
        let (_, workload) = stored.name_on_pods();
        Some(Self { label_selector, workload, makers, expectation })
    }
}

pub(super) fn describe(view: &View, why: &mut Why, stored: &StoredWorkload) -> NextStep {
    let flavors = engine_input::last_admission(view.store, stored).map(|held| flavors_in_words(&held));
    why.details.extend(flavors.filter(|names| !names.is_empty()).map(|names| Detail::new("flavor", names)));
    let Some(search) = PodSearch::of(view, stored) else { return NextStep::None };
    why.stage = JobPhase::Starting;
    let suspended = view.store.job_of(stored).filter(|job| job.digest.is_suspended && job.pod.is_none());
    let Some(event) = suspended.and_then(|job| warning(view, job.id)) else { return NextStep::SearchPods(search) };
    let actor = if event.reason == FAILED_UPDATE { Actor::Administrator } else { Actor::User };
    why.diagnosis = Diagnosis::new(actor, &event.message);
    NextStep::None
}

/// The end of the Workload's trial run, or its eviction for a Reservation.
pub(super) fn coming_eviction(view: &View, id: WorkloadId) -> Option<Detail> {
    if let Some(end) = view.engine().trial_end(id) {
        let text =
            format!("until {}; it is then queued again, unless it has ended or its turn has come", time_in_words(end));
        return Some(Detail::new("trial run", text));
    }
    let eviction = view.engine().planned_evictions().into_iter().find(|eviction| eviction.id == id)?;
    let (at, reservation) = (time_in_words(eviction.at), reservation_in_words(&eviction.reservation));
    Some(Detail::new("eviction", format!("at {at}, if it still runs then. {reservation}")))
}

/// None unless the Workload has quota for fewer pods than it asked for.
pub(super) fn partial_admission(stored: &StoredWorkload) -> Option<Detail> {
    let admitted = stored.spec.held(stored.status.admission.as_ref()?, &[]).pods();
    let may_shrink = stored.spec.pod_sets.iter().any(|pods| pods.min_count.is_some());
    let asked: u64 =
        stored.spec.pod_sets.iter().map(|pods| u64::from(pods.unfinished(&stored.status.reclaimable_pods))).sum();
    (may_shrink && admitted < asked).then(|| {
        Detail::new(
            "partial admission",
            format!("admitted with {} of the {asked} that it requested", several(admitted, "pod")),
        )
    })
}
