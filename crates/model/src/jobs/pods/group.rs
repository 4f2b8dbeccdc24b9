//! The Workload of a group of pods that no set owns.

use berth_api::json::{annotation_path, label_path};
use berth_api::keys;
use berth_api::problem::Problems;
use berth_api::resources::Workload;
use serde_json::Value;

use super::{GROUP_SIZE, QueuedPod};
use crate::catalog::{Catalog, Priority};
use crate::jobs::workload::{assemble, checked, pod_set};
use crate::jobs::{JobDigest, POD, PodSource, Reading};

/// `roles` has a pod for each role, with the number of its like. `members` are named by their names and UIDs.
pub fn group_workload(
    roles: &[(Value, u32)],
    members: &[((&str, &str), &JobDigest, &QueuedPod)],
    priority: Priority,
    catalog: &Catalog,
) -> Result<Workload, Problems> {
    let (rules, mut problems, mut pod_sets) = (catalog.settings.rules(), Problems::default(), Vec::new());
    for (pod, count) in roles {
        let (sources, found) = Reading::of(POD, pod, &catalog.training_runtimes);
        problems.append(found);
        let sources = sources.into_iter().map(|source| PodSource { count: *count, ..source });
        pod_sets.extend(sources.map(|source| pod_set(POD, source, rules, &mut problems)));
    }
    pod_sets.sort_by(|a, b| a.name.cmp(&b.name));
    let mut workload = assemble(POD, roles.first().map_or(&Value::Null, |(pod, _)| pod), pod_sets, priority, catalog);
    let metadata = &mut workload.metadata;
    metadata.name = members.iter().find_map(|(.., pod)| Some(pod.group.as_ref()?.name.to_string()));
    metadata.annotations.get_or_insert_default().insert(keys::IS_GROUP.to_owned(), "true".to_owned());
    metadata.owner_references =
        Some(members.iter().map(|(identity, ..)| POD.owner_reference(*identity, false)).collect());
    let mut agreed = |path, value: &dyn Fn(&JobDigest, &QueuedPod) -> Option<String>| {
        let mut values = members.iter().filter_map(|((name, _), job, pod)| Some((name, value(job, pod)?)));
        let (first, agreed) = values.next()?;
        if let Some((other, value)) = values.find(|(_, value)| *value != agreed) {
            let why =
                format_args!("on pod {other} differs from {agreed:?} on pod {first}; give the whole group one value");
            problems.invalid(path, &value, why);
        }
        Some(agreed)
    };
    agreed(label_path(keys::QUEUE), &|job, _| Some(job.queue.clone().unwrap_or_default()));
    agreed(annotation_path(GROUP_SIZE), &|_, pod| Some(pod.group.as_ref()?.size.to_string()));
    let copied = catalog.settings.integrations.label_keys_to_copy.iter();
    let copied = copied
        .filter_map(|key| Some((key.clone(), agreed(label_path(key), &|job, _| job.labels().get(key).cloned())?)));
    metadata.labels = Some(copied.collect());
    checked(workload, problems, rules)
}
