//! Keeps an admission in the templates of a running job when its manifest is applied again.
//!
//! `kubectl apply` replaces each list of a custom resource whole: Ray's worker groups with their templates, and any
//! tolerations. Pods that were made afterwards would leave their flavor. Mending this in the webhook, and not afterwards,
//! means that the operator sees no change. KubeRay would upgrade a RayService for it, and Spark would start over.

use berth_api::json::controller_of;
use berth_api::keys;
use berth_engine::Labels;
use json_patch::PatchOperation;
use serde_json::Value;

use super::digest::JobPodSet;
use super::{JobDigest, JobKind};
use crate::catalog::Catalog;
use crate::digest::SpecDigest;
use crate::pod::PodSetInfo;

/// An update of a running job that takes labels, selectors, tolerations or gates out of its templates.
pub struct Reapplication {
    new: JobDigest,
    old: JobDigest,
}

impl JobKind {
    /// Whether its templates can change while it runs. The webhook must then see its updates.
    pub fn has_mutable_templates(&self) -> bool {
        matches!(self.group, "ray.io" | "kubeflow.org" | "sparkoperator.k8s.io")
    }
}

impl Reapplication {
    /// None for any other update. The templates of a job that another job owns are that job's business.
    pub fn of(kind: &'static JobKind, job: &Value, old: &Value, catalog: &Catalog) -> Option<Self> {
        if controller_of(job).and_then(JobKind::of_object).is_some() || kind.is_suspended(job) || kind.is_suspended(old)
        {
            return None;
        }
        let [new, old] = [job, old].map(|job| JobDigest::read(kind, job, catalog));
        Some(Self { new, old }).filter(|update| {
            update.old.was_admitted() && update.new.fault.is_none() && !update.operations(None).is_empty()
        })
    }

    /// The name of the Workload under which the job was started.
    pub fn workload(&self) -> Option<&str> {
        let names = self.old.pod_sets.iter().map(|pods| pods.template.steering.annotations.get(keys::POD_WORKLOAD));
        names.flatten().next().map(String::as_str)
    }

    /// Puts back what the admission had added. Without the Workload to tell that from the job's own, it puts back all.
    pub fn mend(&self, job: &mut Value, workload: Option<&SpecDigest>) {
        // A patch that does not fit leaves the job as it was.
        json_patch::patch(job, &self.operations(workload)).ok();
    }

    fn operations(&self, workload: Option<&SpecDigest>) -> Vec<PatchOperation> {
        let nothing = PodSetInfo::default();
        let mended = |pods: &JobPodSet| {
            let old = self.old.pod_sets.iter().find(|old| old.name == pods.name);
            let asked = workload.and_then(|spec| spec.pod_sets.get(spec.pod_set_index(&pods.name)?));
            let old = old.map_or(&nothing, |old| &old.template.steering);
            with_admission(&pods.template.steering, old, asked.map_or(&nothing, |asked| &asked.template.steering))
        };
        if self.new.pod_sets.iter().all(|pods| mended(pods) == pods.template.steering) {
            return Vec::new();
        }
        self.new.pod_sets.iter().flat_map(|pods| pods.changes(&mended(pods))).collect()
    }
}

/// `new`, with what `old` has beyond what the job `asked` for itself.
fn with_admission(new: &PodSetInfo, old: &PodSetInfo, asked: &PodSetInfo) -> PodSetInfo {
    let keep = |new: &mut Labels, old: &Labels, asked: &Labels| {
        for (key, value) in old.iter().filter(|(key, _)| !asked.contains_key(*key)) {
            new.entry(key.clone()).or_insert_with(|| value.clone());
        }
    };
    let mut steering = new.clone();
    // Labels and annotations are lost only with the whole template. A user may remove a single one.
    if !new.labels.contains_key(keys::POD_SET) {
        keep(&mut steering.labels, &old.labels, &asked.labels);
        keep(&mut steering.annotations, &old.annotations, &asked.annotations);
    }
    keep(&mut steering.node_selector, &old.node_selector, &asked.node_selector);
    let tolerations =
        old.tolerations.iter().filter(|old| !asked.tolerations.contains(old) && !new.tolerations.contains(old));
    steering.tolerations.extend(tolerations.cloned());
    let gates = old.scheduling_gates.iter().filter(|gate| {
        [keys::ELASTIC, keys::TOPOLOGY_GATE].contains(&gate.name.as_str()) && !new.scheduling_gates.contains(gate)
    });
    steering.scheduling_gates.extend(gates.cloned());
    steering
}
