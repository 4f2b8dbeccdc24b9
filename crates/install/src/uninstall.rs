//! What must be undone on each job and pod so that it can run once no controller is left.

use berth_api::json::{annotation, controller_of, has_gate, namespace_of};
use berth_api::keys;
use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_model::catalog::Catalog;
use berth_model::jobs::{JobDigest, JobKind, POD};
use json_patch::PatchOperation;
use serde_json::Value;

const GATES: [&str; 3] = [keys::ADMISSION_GATE, keys::TOPOLOGY_GATE, keys::ELASTIC];

/// Removes Kueue's finalizers. Returns whether there were any.
pub fn drop_finalizers(object: &mut Value) -> bool {
    let Some(names) = object.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) else { return false };
    names.extract_if(.., |name| *name == RESOURCE_IN_USE_FINALIZER || *name == keys::MANAGED).count() > 0
}

/// Removes Kueue's scheduling gates from a pod, or from every pod template of a job. Returns whether there were any.
pub fn drop_gates(part: &mut Value) -> bool {
    let is_kueue_gate = |gate: &mut Value| GATES.iter().any(|name| gate["name"] == *name);
    let drop_from_field = |(name, value): (&String, &mut Value)| match value {
        Value::Array(gates) if name == "schedulingGates" => gates.extract_if(.., is_kueue_gate).count() > 0,
        other => drop_gates(other),
    };
    match part {
        Value::Object(fields) => fields.iter_mut().map(drop_from_field).filter(|has_changed| *has_changed).count() > 0,
        Value::Array(items) => items.iter_mut().map(drop_gates).filter(|has_changed| *has_changed).count() > 0,
        _ => false,
    }
}

/// Removes the gate that a pod got for exceeding the number of pods that its job was admitted with. Returns whether the
/// pod had that gate. Kueue removes the same gate only from the pods of elastic jobs, so those pods keep it.
pub fn drop_surplus_gate(pod: &mut Value) -> bool {
    let is_elastic = annotation(pod, keys::FIRST_SLICE).is_some();
    let gates = pod.pointer_mut("/spec/schedulingGates").and_then(Value::as_array_mut).filter(|_| !is_elastic);
    gates.is_some_and(|gates| gates.extract_if(.., |gate| gate["name"] == keys::ELASTIC).count() > 0)
}

/// The next step toward releasing a job, with its JSON patch.
#[derive(Debug, PartialEq)]
pub enum ReleaseStep {
    /// The job runs, and no controller would remove the gates from its future pods. It must be suspended, because its
    /// templates can change only then.
    Suspend(Vec<PatchOperation>),
    /// A patch for the status subresource. The templates cannot change while the job has a start time.
    ClearStartTime(Vec<PatchOperation>),
    /// Wait until the job's pods have stopped.
    Wait,
    /// The job stays suspended while its templates lose their gates or get their tolerations.
    EditTemplates(Vec<PatchOperation>),
    Resume(Vec<PatchOperation>),
}

/// Whether the job is controlled by a parent of a kind that can be queued. The parent suspends and resumes it.
pub fn is_child(job: &Value) -> bool {
    controller_of(job).and_then(JobKind::of_object).is_some_and(|kind| kind != POD)
}

/// A patch that gives a pending job or pod the tolerations of every flavor that it could have been admitted to.
fn missing_tolerations(job: &Value, digest: &JobDigest, catalog: &Catalog) -> Vec<PatchOperation> {
    let queue = (namespace_of(job), digest.queue.as_deref().unwrap_or_default());
    digest.tolerations_patch(|template| catalog.possible_tolerations(queue, template))
}

/// The same patch for a pod. Empty unless the pod is waiting for admission.
pub fn missing_pod_tolerations(pod: &Value, catalog: &Catalog) -> Vec<PatchOperation> {
    if !has_gate(pod, keys::ADMISSION_GATE) {
        return Vec::new();
    }
    missing_tolerations(pod, &JobDigest::read(POD, pod, catalog), catalog)
}

/// Whether the future pods of a Deployment or another pod parent would lack a toleration that Berth adds to each pod.
pub fn relies_on_flavor_tolerations(kind: &'static JobKind, set: &Value, catalog: &Catalog) -> bool {
    !missing_tolerations(set, &JobDigest::read(kind, set, catalog), catalog).is_empty()
}

/// None if the job needs no change. `has_workload` is whether the job owns an unfinished Workload. A child job only has
/// its gates removed: its parent's operator suspends and resumes it and adds gates to it, but never removes them.
pub fn next_step(kind: &'static JobKind, job: &Value, has_workload: bool, catalog: &Catalog) -> Option<ReleaseStep> {
    if !kind.is_suspendable() {
        return None;
    }
    let follows_parent = !has_workload && is_child(job);
    let (digest, mut ungated) = (JobDigest::read(kind, job, catalog), job.clone());
    let is_gated = ungated.get_mut("spec").is_some_and(drop_gates);
    let is_ending = digest.progress.outcome.is_some() || !job["metadata"]["deletionTimestamp"].is_null();
    if is_ending || !(is_gated || has_workload || digest.queue.is_some()) {
        return None;
    }
    match (is_gated, digest.is_suspended) {
        (false, false) => None,
        (false, true) if follows_parent => None,
        (true, false) if follows_parent => Some(ReleaseStep::Wait),
        (false, true) => {
            let tolerations = missing_tolerations(job, &digest, catalog);
            Some(match digest.clear_start_time_patch() {
                _ if tolerations.is_empty() => ReleaseStep::Resume(digest.suspend_patch(false)),
                Some(operations) => ReleaseStep::ClearStartTime(operations),
                None if digest.progress.is_active => ReleaseStep::Wait,
                None if kind.changes_only_while_suspended => ReleaseStep::EditTemplates(tolerations),
                None => ReleaseStep::Resume([digest.suspend_patch(false), tolerations].concat()),
            })
        }
        (true, false) => Some(ReleaseStep::Suspend(digest.suspend_patch(true))),
        (true, true) => Some(match digest.clear_start_time_patch() {
            Some(operations) => ReleaseStep::ClearStartTime(operations),
            None if digest.progress.is_active => ReleaseStep::Wait,
            None => ReleaseStep::EditTemplates(vec![berth_api::json::patch::set("/spec", &ungated["spec"])]),
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(metadata: Value, is_suspended: bool) -> Value {
        json!({"metadata": metadata, "spec": {"suspend": is_suspended, "template": {"spec": {"containers": []}}}})
    }

    #[test]
    fn only_a_job_that_a_queue_holds_is_resumed() {
        let step = |job: &Value| next_step(JobKind::named("job").unwrap(), job, false, &Catalog::default());
        let labels = json!({keys::QUEUE: "main"});
        let parent = json!([{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "controller": true}]);
        assert!(matches!(step(&job(json!({"labels": labels}), true)), Some(ReleaseStep::Resume(_))));
        assert_eq!(step(&job(json!({"labels": labels}), false)), None);
        assert_eq!(step(&job(json!({}), true)), None);
        assert_eq!(step(&job(json!({"labels": labels, "ownerReferences": parent}), true)), None);
    }

    #[test]
    fn a_child_is_ungated_once_its_parent_has_suspended_it() {
        let parent = json!([{"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "controller": true}]);
        let [running, suspended] = [false, true].map(|is_suspended| {
            let mut child = job(json!({"ownerReferences": parent}), is_suspended);
            child["spec"]["template"]["spec"]["schedulingGates"] = json!([{"name": keys::TOPOLOGY_GATE}]);
            next_step(JobKind::named("job").unwrap(), &child, false, &Catalog::default())
        });
        assert!(matches!((running, suspended), (Some(ReleaseStep::Wait), Some(ReleaseStep::EditTemplates(_)))));
    }

    /// The queue `main` has a flavor for CPUs and two for GPUs. Each tolerates the taint of its own name.
    fn tainted_pools() -> Catalog {
        let mut catalog = Catalog::default();
        let mut enter = |kind, (namespace, name): (&str, &str), spec| {
            let object = json!({"apiVersion": berth_api::resources::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
            catalog.enter(kind, (namespace, name), object).unwrap();
        };
        for name in ["plain", "t4", "a100"] {
            enter("ResourceFlavor", ("", name), json!({"tolerations": [{"key": name, "operator": "Exists"}]}));
        }
        let group = |resource: &str, flavors: &[&str]| {
            let flavor = |name| json!({"name": name, "resources": [{"name": resource, "nominalQuota": 1}]});
            json!({"coveredResources": [resource], "flavors": Value::from_iter(flavors.iter().map(flavor))})
        };
        let groups = [group("cpu", &["plain"]), group("nvidia.com/gpu", &["t4", "a100"])];
        enter("ClusterQueue", ("", "shared"), json!({"resourceGroups": groups}));
        enter("LocalQueue", ("team", "main"), json!({"clusterQueue": "shared"}));
        catalog
    }

    #[test]
    fn a_waiting_job_starts_with_the_tolerations_of_the_flavors_that_it_could_have_got() {
        let tolerated = |limits: Value| {
            let mut job = job(json!({"namespace": "team", "labels": {keys::QUEUE: "main"}}), true);
            job["spec"]["template"]["spec"] =
                json!({"containers": [{"resources": {"limits": limits}}], "tolerations": [{"key": "mine"}]});
            let step = next_step(JobKind::named("job").unwrap(), &job, true, &tainted_pools());
            let Some(ReleaseStep::Resume(patch)) = step else { panic!("it is not resumed: {step:?}") };
            json_patch::patch(&mut job, &patch).unwrap();
            let tolerations = berth_api::json::items(&job["spec"]["template"]["spec"]["tolerations"]);
            Vec::from_iter(tolerations.filter_map(|toleration| toleration["key"].as_str())).join(" ")
        };
        assert_eq!(tolerated(json!({"nvidia.com/gpu": 0})), "mine plain");
        assert_eq!(tolerated(json!({"nvidia.com/gpu": 1})), "mine plain t4 a100");
        assert_eq!(tolerated(json!({"nvidia.com/mig-1g.5gb": 1})), "mine plain t4 a100");
    }

    #[test]
    fn the_pod_of_an_elastic_job_keeps_its_gate_for_kueue() {
        let spec = json!({"schedulingGates": [{"name": keys::ELASTIC}, {"name": keys::TOPOLOGY_GATE}]});
        let mut elastic = json!({"metadata": {"annotations": {keys::FIRST_SLICE: "job-train"}}, "spec": spec});
        let mut surplus = json!({"spec": spec});
        assert!(!drop_surplus_gate(&mut elastic) && drop_surplus_gate(&mut surplus));
        assert_eq!(surplus["spec"]["schedulingGates"], json!([{"name": keys::TOPOLOGY_GATE}]));
    }

    #[test]
    fn the_gates_of_others_stay() {
        let gates = |names: &[&str]| json!([{"spec": {"schedulingGates": Value::from_iter(names.iter().map(|name| json!({"name": name})))}}]);
        let mut templates = gates(&[keys::ADMISSION_GATE, "example.com/quota", keys::TOPOLOGY_GATE]);
        assert!(drop_gates(&mut templates) && !drop_gates(&mut templates));
        assert_eq!(templates, gates(&["example.com/quota"]));
    }
}
