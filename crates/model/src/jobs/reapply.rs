//! Keeps the admission in the templates of a running job when its manifest is applied again.
//!
//! `kubectl apply` replaces whole lists in a custom resource, such as Ray's worker groups with their templates, and any
//! tolerations. Pods that were created afterwards would leave their flavor's nodes. The webhook restores the admission,
//! so that the operator sees no change. If the controller did it afterwards, KubeRay would upgrade a RayService, and
//! Spark would start over.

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

/// An update of a running job that removes labels, selectors, tolerations or gates from its templates.
pub struct Reapplication {
    new: JobDigest,
    old: JobDigest,
}

impl Reapplication {
    /// None for any other update, and for a job that another job owns, since the owner manages its templates.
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
        let names = self.old.pod_sets.iter().map(|pods| pods.template.info.annotations.get(keys::POD_WORKLOAD));
        names.flatten().next().map(String::as_str)
    }

    /// Restores what the admission had added. Without the Workload, that cannot be told apart from the job's own
    /// values, so everything is restored.
    pub fn mend(&self, job: &mut Value, workload: Option<&SpecDigest>) {
        // A patch that does not fit leaves the job as it was.
        json_patch::patch(job, &self.operations(workload)).ok();
    }

    fn operations(&self, workload: Option<&SpecDigest>) -> Vec<PatchOperation> {
        let empty = PodSetInfo::default();
        let restored = |pods: &JobPodSet| {
            let old = self.old.pod_sets.iter().find(|old| old.name == pods.name);
            let original = workload.and_then(|spec| spec.pod_sets.get(spec.pod_set_index(&pods.name)?));
            let old = old.map_or(&empty, |old| &old.template.info);
            with_admission(&pods.template.info, old, original.map_or(&empty, |original| &original.template.info))
        };
        if self.new.pod_sets.iter().all(|pods| restored(pods) == pods.template.info) {
            return Vec::new();
        }
        self.new.pod_sets.iter().flat_map(|pods| pods.changes(&restored(pods))).collect()
    }
}

/// `new`, plus whatever `old` has in addition to the job's `original` template.
fn with_admission(new: &PodSetInfo, old: &PodSetInfo, original: &PodSetInfo) -> PodSetInfo {
    let keep = |new: &mut Labels, old: &Labels, original: &Labels| {
        for (key, value) in old.iter().filter(|(key, _)| !original.contains_key(*key)) {
            new.entry(key.clone()).or_insert_with(|| value.clone());
        }
    };
    let mut info = new.clone();
    // Labels and annotations are restored only if the whole template was replaced. A user may remove a single label.
    if !new.labels.contains_key(keys::POD_SET) {
        keep(&mut info.labels, &old.labels, &original.labels);
        keep(&mut info.annotations, &old.annotations, &original.annotations);
    }
    keep(&mut info.node_selector, &old.node_selector, &original.node_selector);
    let tolerations =
        old.tolerations.iter().filter(|old| !original.tolerations.contains(old) && !new.tolerations.contains(old));
    info.tolerations.extend(tolerations.cloned());
    let gates = old.scheduling_gates.iter().filter(|gate| {
        [keys::ELASTIC, keys::TOPOLOGY_GATE].contains(&gate.name.as_str()) && !new.scheduling_gates.contains(gate)
    });
    info.scheduling_gates.extend(gates.cloned());
    info
}
