//! Compares the pods that exist with the quota that their Workload holds.

use std::collections::BTreeMap;

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Name, PODS, PodSet, is_accelerator};

/// Pods of one pod set that have the same requests and flavors.
pub(crate) struct SimilarPods {
    /// The index of their pod set in the Workload. None if the pods name none of its pod sets.
    pub(crate) pod_set: Option<usize>,
    /// What one of the pods is charged.
    pub(crate) charge: Vec<AssignedResource>,
    pub(crate) running: u32,
    /// Deleted, and still in their grace period.
    pub(crate) stopping: u32,
}

/// What pods use beyond the quota that their Workload holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Excess {
    pub(crate) running: Vec<AssignedResource>,
    /// The further excess that terminating pods add.
    pub(crate) stopping: Vec<AssignedResource>,
}

impl Excess {
    /// Quota that one pod set leaves unused covers the pods of another.
    pub(crate) fn of(held: Option<&Admission>, pods: &[SimilarPods]) -> Self {
        let mut sums = BTreeMap::<(&Name, &Name), [Amount; 2]>::new();
        for assigned in held.into_iter().flat_map(Admission::resources) {
            let [running, _] = sums.entry((&assigned.flavor, &assigned.resource)).or_default();
            *running = running.saturating_sub(assigned.amount);
        }
        for similar in pods {
            for assigned in &similar.charge {
                let sum = sums.entry((&assigned.flavor, &assigned.resource)).or_default();
                for (sum, count) in sum.iter_mut().zip([similar.running, similar.stopping]) {
                    *sum = sum.saturating_add(assigned.amount.saturating_mul(count.into()));
                }
            }
        }
        let mut excess = Self::default();
        for ((flavor, resource), [running, stopping]) in sums {
            let assigned = |amount| {
                (amount > 0).then(|| AssignedResource { flavor: flavor.clone(), resource: resource.clone(), amount })
            };
            excess.running.extend(assigned(running));
            excess.stopping.extend(assigned(stopping.saturating_add(running.min(0))));
        }
        excess
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.stopping.is_empty()
    }
}

/// Wraps amounts as a pod set assignment, the form in which the engine holds quota.
pub(crate) fn assignment(resources: &[AssignedResource]) -> Assignment {
    Assignment { count: 0, resources: resources.to_vec(), placement: None }
}

/// Matches running pods to the pod counts of an admission, to find the pods that the admission does not cover.
pub(crate) struct PodSlots<'a> {
    /// For each pod set, how many more pods it takes.
    vacant: Vec<u32>,
    /// The Workload's pod sets under the current Configuration and queue, so that a change of either does not make a
    /// pod look too large. Empty if they cannot be computed.
    templates: &'a [PodSet],
}

impl<'a> PodSlots<'a> {
    pub(crate) fn new(held: Option<&Admission>, templates: &'a [PodSet]) -> Self {
        Self {
            vacant: held.iter().flat_map(|held| &held.pod_sets).map(|assignment| assignment.count).collect(),
            templates,
        }
    }

    /// Takes a slot for one of `pods`, and returns whether one was free. A pod that names no pod set takes any slot
    /// that it fits.
    ///
    /// Unless `must_fit` is set, only accelerators are compared with the template. Admission webhooks add sidecars to a
    /// job's pods, and would add them again after each restart.
    pub(crate) fn take(&mut self, pods: &SimilarPods, must_fit: bool) -> bool {
        let compared = || {
            pods.charge.iter().filter(|asked| &*asked.resource != PODS && (must_fit || is_accelerator(&asked.resource)))
        };
        let fits = |template: &PodSet| {
            compared().all(|asked| {
                template.requests.iter().any(|(resource, most)| *resource == asked.resource && *most >= asked.amount)
            })
        };
        let suits = |index: usize| {
            pods.pod_set.is_none_or(|named| named == index) && self.templates.get(index).is_none_or(fits)
        };
        let found = self.vacant.iter_mut().enumerate().find(|(index, vacant)| **vacant > 0 && suits(*index));
        found.map(|(_, vacant)| *vacant -= 1).is_some()
    }
}
