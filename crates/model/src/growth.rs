//! Scaling up an elastic job. The engine schedules only the added pods, and their admission is then merged with the
//! admission of the running pods.

use std::sync::Arc;

use berth_engine::{Admission, AssignedResource, Assignment, NodeConstraints, Placement, PodSet};

use crate::digest::SpecDigest;

/// The Workload slice that is admitted, and the quota that it holds.
pub struct RunningSlice<'a> {
    pub spec: &'a SpecDigest,
    pub held: Admission,
}

impl RunningSlice<'_> {
    fn of(&self, pods: &PodSet) -> Option<&Assignment> {
        self.held.pod_sets.get(self.spec.pod_set_index(&pods.name)?)
    }

    /// The pods that the new slice adds. They must get the same flavors as the running pods.
    pub fn growth(&self, new_slice: &[PodSet]) -> Arc<[PodSet]> {
        let added = |pods: &PodSet| {
            let Some(held) = self.of(pods) else { return pods.clone() };
            let count = pods.count.saturating_sub(held.count);
            let flavors = held.resources.iter().map(|merged| merged.flavor.clone()).collect();
            let constraints = Arc::new(NodeConstraints { flavors, ..(*pods.constraints).clone() });
            PodSet { count, min_count: count, constraints, shared: Box::default(), ..pods.clone() }
        };
        new_slice.iter().map(added).collect()
    }

    /// The admission for the whole new slice, given the admission for the added pods.
    pub fn grown(&self, new_slice: &[PodSet], added: &Admission) -> Admission {
        let joined = |(pods, added): (&PodSet, &Assignment)| {
            let Some(held) = self.of(pods) else { return added.clone() };
            let kept = held.count.min(pods.count);
            let merged = |new: &AssignedResource| {
                let old = held.resources.iter().find(|old| old.resource == new.resource).map_or(0, |old| old.amount);
                let still_has = old.checked_div(held.count.into()).unwrap_or(0).saturating_mul(kept.into());
                AssignedResource { amount: new.amount.saturating_add(still_has), ..new.clone() }
            };
            // Kueue assigns a flavor even to a request of zero, and the job's templates still select that flavor's
            // nodes.
            let is_left_over = |old: &&AssignedResource| {
                old.amount == 0 && added.resources.iter().all(|new| new.resource != old.resource)
            };
            let left_over = held.resources.iter().filter(is_left_over).cloned();
            Assignment {
                count: kept.saturating_add(added.count),
                resources: added.resources.iter().map(merged).chain(left_over).collect(),
                placement: joined_placement(held, kept, added).map(Arc::new),
            }
        };
        Admission { pod_sets: new_slice.iter().zip(&added.pod_sets).map(joined).collect() }
    }
}

/// None unless the running pods have a topology assignment. Placement needs a scheduling gate, which cannot be added to
/// the templates of a running job.
fn joined_placement(held: &Assignment, kept: u32, added: &Assignment) -> Option<Placement> {
    let (old, mut left) = (held.placement.as_deref()?, kept);
    let mut domains = old.domains.clone();
    domains.retain_mut(|(_, pods)| {
        *pods = left.min(*pods);
        left -= *pods;
        *pods > 0
    });
    let new = added.placement.as_deref().filter(|new| new.levels == old.levels);
    for (values, pods) in new.iter().flat_map(|new| &new.domains) {
        match domains.iter_mut().find(|(known, _)| known == values) {
            Some((_, there)) => *there = there.saturating_add(*pods),
            None => domains.push((values.clone(), *pods)),
        }
    }
    Some(Placement { levels: old.levels.clone(), domains }).filter(|joined| !joined.domains.is_empty())
}
