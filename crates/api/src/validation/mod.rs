//! Defaults and validation of the resources of `kueue.x-k8s.io`.
//!
//! An object is checked first against its schema, and then against the rules of its kind. On an update, a problem that
//! the old object already had is not reported, so that an invalid object can still be repaired and deleted.

mod cluster_queue;
mod defaults;
mod gates;
mod pod_set;
mod quota;
mod reservation;
mod resource_flavor;
pub mod schema;
mod small_kinds;
mod webhooks;
mod workload;
mod workload_status;

use rustc_hash::FxHashSet;
use serde_json::Value;

pub use self::defaults::{RESOURCE_IN_USE_FINALIZER, apply_defaults};
pub use self::gates::validate_admission_gates;
pub use self::reservation::read_reservation;
use self::schema::{Origin, Schema};
pub use self::webhooks::{WEBHOOKS, Webhook};
use crate::conversion::convert;
use crate::problem::{FieldPath, Problems};
use crate::resources::{
    API_VERSION, AdmissionCheck, ClusterQueue, Cohort, LocalQueue, MultiKueueConfig, OLD_API_VERSION, OLD_VERSION,
    ObjectMeta, Resource, ResourceFlavor, Topology, VERSION, Workload,
};
use crate::{names, selector};

/// The feature gates that affect defaulting and validation. Each field's comment names its gate. The defaults are
/// Kueue's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValidationRules {
    /// `AdmissionGatedBy`
    pub admission_gated_by: bool,
    /// `ConcurrentAdmission`
    pub concurrent_admission: bool,
    /// `ElasticJobsViaWorkloadSlices`
    pub elastic_jobs: bool,
    /// `PartialAdmission`
    pub partial_admission: bool,
    /// `WorkloadValidationForPodSetMetadata`
    pub pod_set_metadata: bool,
    /// `PriorityBoost`
    pub priority_boost: bool,
    /// `TASValidateWorkloadSliceSize`
    pub slice_size: bool,
    /// `TopologyAwareScheduling`
    pub topology_aware_scheduling: bool,
}

impl Default for ValidationRules {
    fn default() -> Self {
        Self {
            admission_gated_by: true,
            concurrent_admission: false,
            elastic_jobs: true,
            partial_admission: true,
            pod_set_metadata: true,
            priority_boost: false,
            slice_size: true,
            topology_aware_scheduling: true,
        }
    }
}

/// Checks the rules of one kind. The second argument is the old object, on an update.
type Check<T> = fn(&T, Option<&T>, ValidationRules, &mut Problems);

/// Validates a v1beta2 object for the validating webhook.
///
/// Required fields and bounds are not checked again. The API server has already checked them against the version in
/// which the object was sent, and that version may be looser.
pub fn validate(kind: &str, object: &Value, old: Option<&Value>, rules: ValidationRules) -> Problems {
    only_new_problems(object, old, |object, old| {
        let mut problems = Schema::of(kind, VERSION).check(object, Origin::ApiServer);
        problems.append(check_rules(kind, object, old, rules));
        problems
    })
}

/// Reads an object in either version as if it were created in a cluster, with every default and every check.
pub fn read<T: Resource>(mut object: Value, rules: ValidationRules) -> Result<T, Problems> {
    let version = if object["apiVersion"] == OLD_API_VERSION { OLD_VERSION } else { VERSION };
    let schema = Schema::of(T::KIND, version);
    apply_defaults(T::KIND, &mut object, rules);
    schema.fill_defaults(&mut object);
    let mut problems = schema.check(&object, Origin::File);
    schema.drop_undecodable(&mut object);
    let object = match convert(object, API_VERSION) {
        Ok(object) => object,
        Err(error) => {
            problems.add(FieldPath::default(), error);
            return Err(problems);
        }
    };
    problems.append(check_rules(T::KIND, &object, None, rules));
    let typed = decode::<T>(&object, &mut problems);
    if let Some(typed) = &typed {
        check_metadata(typed.metadata(), &mut problems);
    }
    deduplicated(problems).or(typed.unwrap_or_default())
}

/// Also checks required fields and bounds, since a Workload may not have been to the API server yet.
pub fn validate_workload(workload: &Workload, old: Option<&Workload>, rules: ValidationRules) -> Problems {
    validate_typed(workload, old, rules, Origin::Controller, workload::check)
}

pub fn validate_cluster_queue(queue: &ClusterQueue, old: Option<&ClusterQueue>, rules: ValidationRules) -> Problems {
    validate_typed(queue, old, rules, Origin::ApiServer, cluster_queue::check)
}

pub fn validate_cohort(cohort: &Cohort, old: Option<&Cohort>, rules: ValidationRules) -> Problems {
    validate_typed(cohort, old, rules, Origin::ApiServer, small_kinds::cohort)
}

fn validate_typed<T: Resource>(
    object: &T,
    old: Option<&T>,
    rules: ValidationRules,
    origin: Origin,
    check: Check<T>,
) -> Problems {
    only_new_problems(object, old, |object, old| {
        let json = serde_json::to_value(object).unwrap_or_default();
        let mut problems = Schema::of(T::KIND, VERSION).check(&json, origin);
        check(object, old, rules, &mut problems);
        problems
    })
}

fn only_new_problems<T>(object: &T, old: Option<&T>, find: impl Fn(&T, Option<&T>) -> Problems) -> Problems {
    let mut problems = find(object, old);
    if let Some(old) = old
        && !problems.is_empty()
    {
        let inherited: FxHashSet<_> = find(old, None).iter().map(ToString::to_string).collect();
        problems.retain(|problem| !inherited.contains(&problem.to_string()));
    }
    deduplicated(problems)
}

/// The schema and the kind's rules can report the same problem.
fn deduplicated(mut problems: Problems) -> Problems {
    let mut seen = FxHashSet::default();
    problems.retain(|problem| seen.insert(problem.to_string()));
    problems
}

fn check_rules(kind: &str, object: &Value, old: Option<&Value>, rules: ValidationRules) -> Problems {
    fn run<T: Resource>(check: Check<T>, object: &Value, old: Option<&Value>, rules: ValidationRules) -> Problems {
        let mut problems = Problems::default();
        if let Some(object) = decode(object, &mut problems) {
            let old = old.and_then(|old| decode(old, &mut Problems::default()));
            check(&object, old.as_ref(), rules, &mut problems);
        }
        problems
    }
    match kind {
        AdmissionCheck::KIND => run(small_kinds::admission_check, object, old, rules),
        ClusterQueue::KIND => run(cluster_queue::check, object, old, rules),
        Cohort::KIND => run(small_kinds::cohort, object, old, rules),
        LocalQueue::KIND => run(small_kinds::local_queue, object, old, rules),
        MultiKueueConfig::KIND => run(small_kinds::multikueue_config, object, old, rules),
        ResourceFlavor::KIND => run(resource_flavor::check, object, old, rules),
        Topology::KIND => run(small_kinds::topology, object, old, rules),
        Workload::KIND => run(workload::check, object, old, rules),
        _ => Problems::default(),
    }
}

fn decode<T: Resource>(object: &Value, problems: &mut Problems) -> Option<T> {
    T::deserialize(object).ok().or_else(|| {
        // The schema check has reported the fields that cannot be decoded. The other fields can still be checked.
        let mut readable = object.clone();
        Schema::of(T::KIND, VERSION).drop_undecodable(&mut readable);
        let decoded = serde_path_to_error::deserialize(readable);
        decoded.map_err(|error| problems.add(FieldPath::new(error.path().to_string()), error.inner())).ok()
    })
}

/// The API server's rules for the metadata of any object.
fn check_metadata(metadata: &ObjectMeta, problems: &mut Problems) {
    let path = FieldPath::new("metadata");
    match &metadata.name {
        Some(name) => check_text(names::dns_subdomain, name, path.field("name"), problems),
        None if metadata.generate_name.is_none() => problems.add(path.field("name"), "is required"),
        None => {}
    }
    if let Some(namespace) = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty()) {
        check_text(names::dns_label, namespace, path.field("namespace"), problems);
    }
    if let Some(labels) = &metadata.labels {
        problems.append(selector::validate_labels(labels, &path.field("labels")));
    }
    if let Some(annotations) = &metadata.annotations {
        pod_set::check_annotations(annotations, &path.field("annotations"), problems);
    }
}

fn check_text(rule: fn(&str) -> Result<(), &'static str>, text: &str, path: FieldPath, problems: &mut Problems) {
    if let Err(why) = rule(text) {
        problems.invalid(path, text, why);
    }
}

const LISTED_TWICE: &str = "is listed more than once";

/// The index and the value of each item that equals an earlier item.
fn duplicates<T: Copy + Eq + std::hash::Hash>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
    let mut seen = FxHashSet::default();
    items.into_iter().enumerate().filter(move |(_, item)| !seen.insert(*item))
}

#[cfg(test)]
mod tests;
