//! An elastic job that grows is judged by what it adds, and then given all that it has.

use std::sync::Arc;

use berth_engine::{Admission, AssignedResource, Assignment, NodeConstraints, Placement, PodSet};

use crate::digest::SpecDigest;

/// What the Workload that runs holds.
pub struct RunningSlice<'a> {
    pub spec: &'a SpecDigest,
    pub held: Admission,
}

impl RunningSlice<'_> {
    fn of(&self, pods: &PodSet) -> Option<&Assignment> {
        self.held.pod_sets.get(self.spec.pod_set_index(&pods.name)?)
    }

    /// The pods that `whole` has more, which must take the flavors of those that run.
    pub fn growth(&self, whole: &[PodSet]) -> Arc<[PodSet]> {
        let added = |pods: &PodSet| {
            let Some(held) = self.of(pods) else { return pods.clone() };
            let count = pods.count.saturating_sub(held.count);
            let flavors = held.resources.iter().map(|grant| grant.flavor.clone()).collect();
            let constraints = Arc::new(NodeConstraints { flavors, ..(*pods.constraints).clone() });
            PodSet { count, min_count: count, constraints, ..pods.clone() }
        };
        whole.iter().map(added).collect()
    }

    /// The admission for `whole`, given that for its growth.
    pub fn grown(&self, whole: &[PodSet], added: &Admission) -> Admission {
        let joined = |(pods, added): (&PodSet, &Assignment)| {
            let Some(held) = self.of(pods) else { return added.clone() };
            let kept = held.count.min(pods.count);
            let grant = |more: &AssignedResource| {
                let had = held.resources.iter().find(|had| had.resource == more.resource).map_or(0, |had| had.amount);
                let still_has = had.checked_div(held.count.into()).unwrap_or(0).saturating_mul(kept.into());
                AssignedResource { amount: more.amount.saturating_add(still_has), ..more.clone() }
            };
            // Kueue gives a flavor to a request of zero, and the job's templates still select that flavor's nodes.
            let is_left_over = |had: &&AssignedResource| {
                had.amount == 0 && added.resources.iter().all(|more| more.resource != had.resource)
            };
            let left_over = held.resources.iter().filter(is_left_over).cloned();
            Assignment {
                count: kept.saturating_add(added.count),
                resources: added.resources.iter().map(grant).chain(left_over).collect(),
                placement: joined_placement(held, kept, added).map(Arc::new),
            }
        };
        Admission { pod_sets: whole.iter().zip(&added.pod_sets).map(joined).collect() }
    }
}

/// None unless every pod has a place: the templates of a job that runs cannot be given the gate that placing needs.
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
