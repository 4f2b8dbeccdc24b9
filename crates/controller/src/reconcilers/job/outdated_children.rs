//! Deletes a child job that its operator can no longer update, so that the operator makes it again.

use std::time::Duration;

use super::children::OPERATOR_TIMEOUT;
use crate::lifecycle::conditions::{ADMITTED, EVICTED, EvictionReason};
use crate::lifecycle::{Event, TERMINATION_SLACK};
use crate::queue::Action;
use crate::reconcilers::Context;
use crate::request::Request;
use crate::store::{Ancestor, JobRecord, Store};

#[derive(Clone, Copy)]
pub(super) enum Outdated {
    MpiLauncher,
    TrainersJobSet,
    /// KubeRay would never resume it, and does not finish an upgrade while it exists without a head.
    SuspendedRayCluster,
}

impl Outdated {
    pub(super) fn of(child: &JobRecord, ancestor: &Ancestor, store: &Store) -> Option<Self> {
        if is_outdated_launcher(child, ancestor, store) {
            Some(Self::MpiLauncher)
        } else if is_left_suspended(child, ancestor, store) {
            Some(Self::TrainersJobSet)
        } else {
            (child.digest.is_suspended && is_being_replaced(child, store)).then_some(Self::SuspendedRayCluster)
        }
    }

    /// How long the operator gets to see to the child itself.
    pub(super) fn timeout(self) -> Duration {
        match self {
            Self::MpiLauncher => Duration::ZERO,
            Self::TrainersJobSet => TERMINATION_SLACK,
            Self::SuspendedRayCluster => OPERATOR_TIMEOUT,
        }
    }

    pub(super) fn replace(self, child: &JobRecord, ancestor: &Ancestor, cx: &mut Context) -> Action {
        let owner = &ancestor.name;
        let why = match self {
            Self::MpiLauncher => {
                format!("it requests more than MPIJob {owner} does now. The operator creates it again")
            }
            Self::SuspendedRayCluster => {
                format!("{owner} was stopped during an upgrade, and resumes with its new cluster")
            }
            Self::TrainersJobSet if child.digest.progress.owns_volume_claims => {
                let message = format!(
                    "Trainer has not resumed JobSet {0}, which cannot follow an edit of its TrainJob or runtime. Undo \
                     the edit, or save what its volumes hold and delete it with them: kubectl delete jobset {0} -n {1}",
                    child.meta.name, child.meta.namespace
                );
                let job = cx.store.jobs.with_uid(&ancestor.uid).unwrap_or(child);
                return cx.warn(job, Event::new("FailedToResume", message).warning());
            }
            Self::TrainersJobSet => {
                format!(
                    "Trainer has not resumed it. It cannot follow an edit of TrainJob {owner}, so Trainer creates it \
                     again"
                )
            }
        };
        let event = child.event(Event::new("Deleted", format!("Deleted, since {why}")));
        Action::send(Request::delete(child.watched_kind(), &child.meta), &child.meta).with_events([event])
    }
}

/// The MPI operator makes the launcher Job while the MPIJob is pending, and passes no later change of its containers on.
/// A launcher that is too large would have its MPIJob evicted after each start. It is replaced once for each eviction.
fn is_outdated_launcher(child: &JobRecord, ancestor: &Ancestor, store: &Store) -> bool {
    child.meta.controller().is_some_and(|owner| {
        owner.job_kind().is_some_and(|kind| kind.keeps_outdated_launcher) && owner.uid == ancestor.uid
    }) && !child.has_ended()
        && store.workloads.owned_by(&ancestor.uid).any(|(_, stored)| {
            let eviction =
                stored.true_condition(EVICTED).filter(|eviction| eviction.reason == EvictionReason::PodsExceedQuota);
            eviction.is_some_and(|eviction| child.meta.created_at() < eviction.last_transition_time.0)
                && child.digest.exceeds_its_pod_set(&stored.spec)
        })
}

/// Whether it is a JobSet from before the admission that is still suspended although its TrainJob is started. Trainer
/// makes the JobSet while the TrainJob is pending. After an edit of the TrainJob or its runtime, the API server refuses
/// each update of that JobSet.
fn is_left_suspended(child: &JobRecord, ancestor: &Ancestor, store: &Store) -> bool {
    child.digest.is_suspended
        && !child.has_ended()
        && store
            .parent(child)
            .is_some_and(|parent| parent.digest.kind.keeps_outdated_job_set && !parent.digest.is_suspended)
        && store.workloads.owned_by(&ancestor.uid).any(|(_, stored)| {
            let admitted = stored.true_condition(ADMITTED).filter(|_| stored.may_run());
            admitted.is_some_and(|admitted| child.meta.created_at() < admitted.last_transition_time.0)
        })
}

/// Whether it is the old RayCluster of a RayService that is being upgraded.
fn is_being_replaced(child: &JobRecord, store: &Store) -> bool {
    let parent = store.parent(child).filter(|parent| parent.digest.kind.children() == Some(child.digest.kind));
    parent
        .and_then(|parent| parent.digest.progress.newest_child.as_deref())
        .is_some_and(|newest| *newest != *child.meta.name)
}
