//! The parts of a job's Workload that depend on its kind: the name, the owner reference and the pod sets.

use berth_api::config::Settings;
use berth_api::names::short_hash;
use berth_api::problem::Problems;
use berth_api::resources::PodSet;
use berth_api::validation::ValidationRules;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::reader::{JobReader, PodSetSource};
use super::{JobKind, topology};
use crate::catalog::Catalog;
use crate::pod;

/// Leaves room for a dash and five digits in a name of 253 characters.
const MAX_PREFIX: usize = 247;
/// Likewise in a label's 63 characters.
const MAX_SHORT_PREFIX: usize = 57;

/// The name that Kueue gives the Workload of a job. `extra` distinguishes the slices of an elastic job.
pub fn workload_name(kind: &JobKind, (name, uid): (&str, &str), extra: Option<&str>) -> String {
    let hash = short_hash(&Vec::from_iter([kind.kind, kind.group, name, uid].into_iter().chain(extra)).join("\n"));
    joined(&format!("{}-{name}", kind.kind.to_ascii_lowercase()), MAX_PREFIX, &hash)
}

/// The name that Kueue gives a Workload's variant for one flavor.
pub fn variant_name((parent, uid): (&str, &str), flavor: &str) -> String {
    let hash = short_hash(&["Workload", berth_api::resources::GROUP, parent, uid, flavor].join("\n"));
    joined(
        &format!("{}-variant-{flavor}", parent.rsplit_once('-').map_or(parent, |(prefix, _)| prefix)),
        MAX_PREFIX,
        &hash,
    )
}

/// One of those names as it is under the gate `ShortWorkloadNames`.
pub fn shortened(name: &str) -> String {
    name.rsplit_once('-').map_or_else(|| name.to_owned(), |(prefix, hash)| joined(prefix, MAX_SHORT_PREFIX, hash))
}

/// One of those names as these settings have it.
pub fn configured_name(name: String, settings: &Settings) -> String {
    if settings.features().short_workload_names { shortened(&name) } else { name }
}

fn joined(prefix: &str, most: usize, hash: &str) -> String {
    // In a DNS name, a dot must not come before a dash.
    format!("{}-{hash}", prefix.chars().take(most).collect::<String>().trim_end_matches('.'))
}

impl JobKind {
    /// The pod sets of the job's Workload. For a pod that stands for several, `count` is their number.
    pub(crate) fn workload_pod_sets(
        &self,
        job: &Value,
        count: Option<u32>,
        catalog: &Catalog,
        problems: &mut Problems,
    ) -> Vec<PodSet> {
        let (sources, found) = JobReader::of(self, job, &catalog.training_runtimes);
        problems.append(found);
        let sources = sources.into_iter().map(|source| PodSetSource { count: count.unwrap_or(source.count), ..source });
        sources.map(|source| pod_set(self, source, catalog.settings.rules(), problems)).collect()
    }

    pub fn owner_reference(&self, (name, uid): (&str, &str), is_controller: bool) -> OwnerReference {
        let (api_version, flag) = (self.api_version(), is_controller.then_some(true));
        let (kind, name, uid) = (self.kind.to_owned(), name.to_owned(), uid.to_owned());
        OwnerReference { api_version, kind, name, uid, controller: flag, block_owner_deletion: flag }
    }

    /// The name of the Workload for one pod group of a pod parent.
    pub fn group_name(&self, (name, uid): (&str, &str), index: u32) -> String {
        let name = if self.has_group_per_replica { &format!("{name}-{index}") } else { name };
        workload_name(self, (name, uid), None)
    }

    /// Finds the index of a pod parent's group from the name of its Workload.
    pub fn group_index(&self, (parent, groups): ((&str, &str), u32), workload: &str) -> Option<u32> {
        (0..groups).find(|index| {
            !self.has_group_per_replica || shortened(&self.group_name(parent, *index)) == shortened(workload)
        })
    }
}

fn pod_set(kind: &JobKind, source: PodSetSource, rules: ValidationRules, problems: &mut Problems) -> PodSet {
    let topology_request = rules.topology_aware_scheduling.then(|| topology::request(&source, problems)).flatten();
    let mut template =
        if source.omits_metadata { json!({"spec": source.template["spec"]}) } else { source.template.into_owned() };
    if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !kind.controller_labels.contains(&key.as_str()));
    }
    pod::without_repeated_variables(&mut template);
    let count = |count: u32| i32::try_from(count).unwrap_or(i32::MAX);
    PodSet {
        name: source.name.to_string(),
        template,
        count: count(source.count),
        min_count: source.min_count.filter(|_| rules.partial_admission).map(count),
        topology_request,
    }
}
