//! A Workload's pods as ResourceQuotas count them, with the defaults that they get in their namespace.

use berth_engine::Name;

use super::Catalog;
use crate::digest::{PodSetDigest, SpecDigest};
use crate::resource_quota::QuotaPods;

impl Catalog {
    /// Groups a Workload's pods into stages, whose pods exist at the same time. The job starts with the first stage,
    /// and each pod set that `starts_late` is a stage of its own. `counts` has the number of pods in each pod set.
    pub fn quota_pods_by_stage(
        &self,
        (namespace, spec): (&str, &SpecDigest),
        counts: &[u32],
        starts_late: impl Fn(&Name) -> bool,
    ) -> Vec<Vec<QuotaPods>> {
        let mut stages = vec![Vec::new()];
        for (pod_set, count) in spec.pod_sets.iter().zip(counts).filter(|(_, count)| **count > 0) {
            let pods = self.quota_pods(namespace, pod_set, *count);
            if starts_late(&pod_set.name) { stages.push(vec![pods]) } else { stages[0].push(pods) }
        }
        stages
    }

    /// `count` pods of a pod set, with the defaults that they get in the namespace.
    pub(crate) fn quota_pods(&self, namespace: &str, pods: &PodSetDigest, count: u32) -> QuotaPods {
        let template = &pods.template;
        let default_class = || Some(self.priority(None, None).ok()?.class?.name);
        QuotaPods {
            count,
            each: self.quota_usage(namespace, &template.resources),
            facts: template.scope_facts,
            priority_class: template.priority_class.clone().or_else(default_class),
        }
    }
}
