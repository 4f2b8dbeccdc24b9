//! Maintains the condition `WaitingForReplacementPods`, which tells a pod group's creator to create pods again.

use super::conditions::{ConditionSetter, EVICTED, WAITING_FOR_REPLACEMENT_PODS};
use super::owner::{Owner, OwnerPods};
use super::workload::{ObservedWorkload, WorkloadAction};

pub(super) fn update_replacement_condition(
    ObservedWorkload { now, workload, owner, .. }: &ObservedWorkload,
) -> Option<WorkloadAction> {
    let Owner::Pods(OwnerPods { summary, .. }) = owner else { return None };
    let stored = workload.status.condition(WAITING_FOR_REPLACEMENT_PODS);
    let (reason, message) = match (summary.has_missing_pods, workload.true_condition(EVICTED)) {
        (true, Some(eviction)) => (&*eviction.reason, &*eviction.message),
        // If an eviction deleted the pods, the condition keeps the eviction's reason after the next admission.
        (true, None) if workload.is(WAITING_FOR_REPLACEMENT_PODS) => return None,
        (true, None) => ("PodsFailed", "Some of its pods are missing; create new pods to replace them"),
        (false, _) => ("PodsReady", "None of its pods is missing"),
    };
    stored.map_or(summary.has_missing_pods, |before| before.reason != reason).then(|| {
        let mut conditions = Vec::from_iter(stored.cloned());
        let setter = ConditionSetter { now: *now, generation: workload.meta.generation };
        setter.set(&mut conditions, (WAITING_FOR_REPLACEMENT_PODS, summary.has_missing_pods), reason, message);
        WorkloadAction::ApplyReplacementCondition(conditions)
    })
}
