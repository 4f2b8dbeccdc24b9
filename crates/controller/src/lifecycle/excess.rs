//! Compares the pods that exist with the quota that their Workload holds.

use std::collections::BTreeMap;

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Name, PODS, PodSet, is_accelerator};

/// Pods that are charged the same.
pub(crate) struct SimilarPods {
    /// Their place among the Workload's pod sets. None if they name no pod set of it.
    pub(crate) pod_set: Option<usize>,
    /// For one pod.
    pub(crate) charge: Vec<AssignedResource>,
    pub(crate) running: u32,
    /// Deleted, and still in their grace period.
    pub(crate) stopping: u32,
}

/// What pods use beyond the quota that their Workload holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Excess {
    pub(crate) running: Vec<AssignedResource>,
    /// What the pods that are stopping add to that.
    pub(crate) stopping: Vec<AssignedResource>,
}

impl Excess {
    /// Quota that one pod set leaves unused covers the pods of another.
    pub(crate) fn of(held: Option<&Admission>, pods: &[SimilarPods]) -> Self {
        let mut sums = BTreeMap::<(&Name, &Name), [Amount; 2]>::new();
        for grant in held.into_iter().flat_map(Admission::resources) {
            let [running, _] = sums.entry((&grant.flavor, &grant.resource)).or_default();
            *running = running.saturating_sub(grant.amount);
        }
        for similar in pods {
            for grant in &similar.charge {
                let sum = sums.entry((&grant.flavor, &grant.resource)).or_default();
                for (sum, count) in sum.iter_mut().zip([similar.running, similar.stopping]) {
                    *sum = sum.saturating_add(grant.amount.saturating_mul(count.into()));
                }
            }
        }
        let mut excess = Self::default();
        for ((flavor, resource), [running, stopping]) in sums {
            let grant = |amount| {
                (amount > 0).then(|| AssignedResource { flavor: flavor.clone(), resource: resource.clone(), amount })
            };
            excess.running.extend(grant(running));
            excess.stopping.extend(grant(stopping.saturating_add(running.min(0))));
        }
        excess
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.stopping.is_empty()
    }
}

/// In the form in which the engine holds quota.
pub(crate) fn assignment(grants: &[AssignedResource]) -> Assignment {
    Assignment { count: 0, resources: grants.to_vec(), placement: None }
}

/// Tells the running pods that an admission is for from those that it is not for.
pub(crate) struct PodSlots<'a> {
    /// For each pod set, how many more pods it takes.
    vacant: Vec<u32>,
    /// The Workload's pod sets as they would be charged today, so that a change of the Configuration or of the queue
    /// makes no pod too large. It is empty if that cannot be worked out.
    templates: &'a [PodSet],
}

impl<'a> PodSlots<'a> {
    pub(crate) fn new(held: Option<&Admission>, templates: &'a [PodSet]) -> Self {
        Self {
            vacant: held.iter().flat_map(|held| &held.pod_sets).map(|assignment| assignment.count).collect(),
            templates,
        }
    }

    /// Gives one of the pods a place, and says whether there was one. A pod without a pod set takes any that suits it.
    ///
    /// Unless `must_fit`, the pod may be larger than its template in all but accelerators. Admission webhooks add
    /// sidecars to a job's pods, and would do so again after each restart.
    pub(crate) fn take(&mut self, pods: &SimilarPods, must_fit: bool) -> bool {
        let compared = || {
            pods.charge.iter().filter(|asked| &*asked.resource != PODS && (must_fit || is_accelerator(&asked.resource)))
        };
        let fits = |template: &PodSet| {
            compared().all(|asked| {
                template.requests.iter().any(|(resource, most)| *resource == asked.resource && *most >= asked.amount)
            })
        };
        let suits =
            |place: usize| pods.pod_set.is_none_or(|own| own == place) && self.templates.get(place).is_none_or(fits);
        let found = self.vacant.iter_mut().enumerate().find(|(place, vacant)| **vacant > 0 && suits(*place));
        found.map(|(_, vacant)| *vacant -= 1).is_some()
    }
}
