//! Caches the validation of Jobs and Workloads, since that is expensive and large inputs repeat themselves.

use std::sync::Arc;

use berth_api::problem::Problems;
use berth_engine::Name;
use berth_model::digest::PodSetDigest;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::WorkloadInfo;

/// The most entries in each of the two maps.
const MAX_CACHED: usize = 50_000;

/// A submission without its name and its times.
pub(super) type Validated = (Arc<WorkloadInfo>, Arc<[PodSetDigest]>);

/// An object is split into its pods and the rest. If both parts have passed validation before, even in different
/// objects, the object is not validated again.
#[derive(Default)]
pub(super) struct ValidationCache {
    info: FxHashMap<Vec<u8>, Arc<WorkloadInfo>>,
    pods: FxHashMap<Vec<u8>, Arc<[PodSetDigest]>>,
    namespaces: FxHashSet<Name>,
}

impl ValidationCache {
    /// Validates the object with `check`, unless the result is cached. `pods_field` is the field of the spec that
    /// describes the pods. If it is empty, the whole spec does.
    pub(super) fn checked(
        &mut self,
        object: Value,
        pods_field: &str,
        check: impl FnOnce(Value) -> Result<WorkloadInfo, Problems>,
    ) -> Result<Validated, Problems> {
        let (info_key, pods_key) = cache_keys(&object, pods_field);
        let mut name_problems = Problems::default();
        berth_schema::check_names(&object, &mut name_problems);
        let Self { info, pods, .. } = self;
        if let Some((info, pod_sets)) =
            info.get(&info_key).zip(pods.get(&pods_key)).filter(|_| name_problems.is_empty())
        {
            return Ok((info.clone(), pod_sets.clone()));
        }
        let checked = Arc::new(check(object)?);
        let pod_sets = pods.get(&pods_key).unwrap_or(&checked.spec.pod_sets).clone();
        info.extend((info.len() < MAX_CACHED).then(|| (info_key, checked.clone())));
        pods.extend((pods.len() < MAX_CACHED).then(|| (pods_key, pod_sets.clone())));
        Ok((checked, pod_sets))
    }

    /// Interns the name of a namespace.
    pub(super) fn namespace(&mut self, name: &str) -> Name {
        let shared = self.namespaces.get(name).cloned().unwrap_or_else(|| name.into());
        self.namespaces.insert(shared.clone());
        shared
    }
}

/// Serializes the object as two keys: everything except its pods, names and times; and everything that its pods depend
/// on.
fn cache_keys(object: &Value, pods_field: &str) -> (Vec<u8>, Vec<u8>) {
    fn write(text: &mut Vec<u8>, key: &str, value: &Value) {
        // Writing JSON to memory cannot fail.
        drop(serde_json::to_writer(text, &(key, value)));
    }
    let fields = |value| Value::as_object(value).into_iter().flatten();
    let (mut info, mut pods) = (Vec::with_capacity(256), Vec::with_capacity(512));
    for (key, value) in fields(object) {
        match (key.as_str(), value) {
            ("spec", Value::Object(spec)) if !pods_field.is_empty() => {
                spec.iter()
                    .for_each(|(key, value)| write(if key == pods_field { &mut pods } else { &mut info }, key, value));
            }
            ("spec", _) => {
                write(&mut pods, key, value);
                write(&mut info, key, &value["template"]["spec"]["priorityClassName"]);
                write(&mut info, key, &value["activeDeadlineSeconds"]);
            }
            ("metadata", Value::Object(metadata)) => {
                for (key, value) in metadata
                    .iter()
                    .filter(|(key, value)| !(["name", "namespace"].contains(&key.as_str()) && value.is_string()))
                {
                    if key == "annotations" && value.is_object() {
                        let others = fields(value)
                            .filter(|(key, value)| !(key.starts_with("berth.dev/simulate-") && value.is_string()));
                        others.for_each(|(key, value)| {
                            [&mut info, &mut pods].into_iter().for_each(|text| write(text, key, value))
                        });
                    } else {
                        write(&mut info, key, value);
                    }
                }
            }
            _ => write(&mut info, key, value),
        }
        info.push(b'\n');
    }
    (info, pods)
}
