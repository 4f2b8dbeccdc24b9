//! Tells whoever makes a group's pods that some must be made again.

use super::conditions::{AWAITS_REPLACEMENTS, EVICTED, Occasion};
use super::owner::{Owner, OwnerPods};
use super::workload::{Facts, Step};

pub(super) fn follow_absences(Facts { now, workload, owner, is_absence_in_doubt, .. }: &Facts) -> Option<Step> {
    let stored = workload.status.condition(AWAITS_REPLACEMENTS);
    let mut conditions = Vec::from_iter(stored.cloned());
    if *is_absence_in_doubt {
        return Some(Step::Absences(conditions));
    }
    let Owner::Pods(OwnerPods { census, .. }) = owner else { return None };
    let (reason, message) = match (census.has_absences, workload.holds(EVICTED)) {
        (true, Some(eviction)) => (&*eviction.reason, &*eviction.message),
        // Pods that an eviction took are still missing for that reason after the next admission.
        (true, None) if workload.is(AWAITS_REPLACEMENTS) => return None,
        (true, None) => ("PodsFailed", "Some of its pods are missing; make new ones in their place"),
        (false, _) => ("PodsReady", "None of its pods is missing"),
    };
    stored.map_or(census.has_absences, |before| before.reason != reason).then(|| {
        let occasion = Occasion { now: *now, generation: workload.meta.generation };
        occasion.set(&mut conditions, (AWAITS_REPLACEMENTS, census.has_absences), reason, message);
        Step::Absences(conditions)
    })
}
