//! Takes an earlier admission out of the Jobs of a JobSet.
//!
//! When a JobSet resumes, its operator adds its templates' node selectors, tolerations and gates to those of its Jobs,
//! and removes nothing. The pods would then ask for the nodes of two flavors, or have a gate that nobody lifts.

use berth_api::keys;

use super::topology::UNCONSTRAINED;
use super::{AdmittedWorkload, JobDigest, StopStep};
use crate::pod::{PodSetInfo, toleration};
use crate::provisioning;

/// In the node selector that the operator gives a Job for exclusive placement.
const JOB_SET_DOMAIN: &str = "jobset.sigs.k8s.io/";
const ADMISSION_ANNOTATIONS: [&str; 3] = [UNCONSTRAINED, provisioning::CONSUMES, provisioning::CLASS];

impl JobDigest {
    /// The next step in clearing one of its Jobs, before it starts with that grant. None if the Job has nothing left that
    /// the grant would not give it again.
    pub fn clear_child_job(&self, child: &Self, grant: &AdmittedWorkload) -> Option<StopStep> {
        let makes_pods = child.progress.outcome.is_none() && child.progress.ending_since.is_none();
        let child_pods = child.pod_sets.first().filter(|_| makes_pods)?;
        let present = &child_pods.template.steering;
        let name = present.labels.get(keys::POD_SET)?;
        let pods = self.pod_sets.iter().find(|pods| *pods.name == **name)?;
        let (_, admitted) = grant.steer(pods, pods.template.steering.clone()).ok()?;
        let has_leftovers = without_admissions(present, &admitted, grant) != *present;
        if !child.is_suspended {
            // The operator changes a Job only as it resumes it, so it must not miss the suspension.
            let is_elsewhere =
                admitted.node_selector.iter().any(|(key, value)| present.node_selector.get(key) != Some(value));
            return (has_leftovers || is_elsewhere).then_some(StopStep::Wait);
        }
        if !has_leftovers {
            return None;
        }
        if let Some(operations) = child.clear_start_time_patch() {
            return Some(StopStep::StartTime(operations));
        }
        let mut cleared = without_admissions(present, &pods.template.steering, grant);
        // Without the pod set's label and the Workload's annotation, the Job counts as cleared even if another webhook puts its own selector back.
        cleared.labels.remove(keys::POD_SET);
        cleared.annotations.remove(keys::POD_WORKLOAD);
        Some(StopStep::Restore(child_pods.changes(&cleared)))
    }
}

/// `present` without what an admission may have added, unless `wanted` has that too. The operator replaces the value of
/// a key that both have. Any selector may be an admission's, since nothing says what an admission check has added.
fn without_admissions(present: &PodSetInfo, wanted: &PodSetInfo, grant: &AdmittedWorkload) -> PodSetInfo {
    let mut kept = present.clone();
    kept.node_selector.retain(|key, _| wanted.node_selector.contains_key(key) || key.contains(JOB_SET_DOMAIN));
    kept.annotations
        .retain(|key, _| wanted.annotations.contains_key(key) || !ADMISSION_ANNOTATIONS.contains(&key.as_str()));
    kept.scheduling_gates.retain(|gate| wanted.scheduling_gates.contains(gate) || gate.name != keys::TOPOLOGY_GATE);
    kept.tolerations.retain(|old| {
        let is_same = |other| toleration(other) == toleration(old);
        wanted.tolerations.iter().any(is_same)
            || !grant.flavors.values().flat_map(|flavor| &flavor.tolerations).any(is_same)
    });
    kept
}
