//! Removes an earlier admission from the child Jobs of a JobSet.
//!
//! When a JobSet resumes, its operator adds the node selectors, tolerations and gates of its templates to those of its
//! Jobs, and removes nothing. The pods would then select the nodes of two flavors, or have a gate that is never
//! removed.

use berth_api::keys;

use super::topology::UNCONSTRAINED;
use super::{AdmittedWorkload, JobDigest, StopStep};
use crate::pod::{PodSetInfo, toleration};
use crate::provisioning;

/// Part of the key of the node selector that the operator gives a Job for exclusive placement.
const JOB_SET_DOMAIN: &str = "jobset.sigs.k8s.io/";
const ADMISSION_ANNOTATIONS: [&str; 3] = [UNCONSTRAINED, provisioning::CONSUMES, provisioning::CLASS];

impl JobDigest {
    /// The next step in clearing a child Job, before this job starts under the `admitted` Workload. None if the child
    /// has nothing left over that the new admission would not add again.
    pub fn clear_child_job(&self, child: &Self, admitted: &AdmittedWorkload) -> Option<StopStep> {
        let makes_pods = child.progress.outcome.is_none() && child.progress.ending_since.is_none();
        let child_pods = child.pod_sets.first().filter(|_| makes_pods)?;
        let present = &child_pods.template.info;
        let name = present.labels.get(keys::POD_SET)?;
        let pods = self.pod_sets.iter().find(|pods| *pods.name == **name)?;
        let (_, injected) = admitted.inject(pods, pods.template.info.clone()).ok()?;
        let has_leftovers = without_admissions(present, &injected, admitted) != *present;
        if !child.is_suspended {
            // The operator updates a Job only when it resumes it, so the operator must suspend the Job first.
            let is_elsewhere =
                injected.node_selector.iter().any(|(key, value)| present.node_selector.get(key) != Some(value));
            return (has_leftovers || is_elsewhere).then_some(StopStep::Wait);
        }
        if !has_leftovers {
            return None;
        }
        if let Some(operations) = child.clear_start_time_patch() {
            return Some(StopStep::StartTime(operations));
        }
        let mut cleared = without_admissions(present, &pods.template.info, admitted);
        // Once the pod set's label and the Workload's annotation are gone, the Job counts as cleared, even if another
        // webhook puts its own selector back.
        cleared.labels.remove(keys::POD_SET);
        cleared.annotations.remove(keys::POD_WORKLOAD);
        Some(StopStep::Restore(child_pods.changes(&cleared)))
    }
}

/// `present` without whatever an admission may have added, except for what `wanted` has too. If both have a key, the
/// operator replaces its value. Any node selector may come from an admission, since nothing records what an admission
/// check has added.
fn without_admissions(present: &PodSetInfo, wanted: &PodSetInfo, admitted: &AdmittedWorkload) -> PodSetInfo {
    let mut kept = present.clone();
    kept.node_selector.retain(|key, _| wanted.node_selector.contains_key(key) || key.contains(JOB_SET_DOMAIN));
    kept.annotations
        .retain(|key, _| wanted.annotations.contains_key(key) || !ADMISSION_ANNOTATIONS.contains(&key.as_str()));
    kept.scheduling_gates.retain(|gate| wanted.scheduling_gates.contains(gate) || gate.name != keys::TOPOLOGY_GATE);
    kept.tolerations.retain(|old| {
        let is_same = |other| toleration(other) == toleration(old);
        wanted.tolerations.iter().any(is_same)
            || !admitted.flavors.values().flat_map(|flavor| &flavor.tolerations).any(is_same)
    });
    kept
}
