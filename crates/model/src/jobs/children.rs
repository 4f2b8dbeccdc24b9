//! Decides whether a new object is part of the queued job that owns it, or only names that job as its owner.
//!
//! A child that is part of the job runs on the job's quota. Any other child is queued separately, by default in its
//! owner's LocalQueue.

use berth_api::config::Settings;
use berth_api::json::{annotation, controller_of, label, put_annotation, put_label, text};
use berth_api::keys;
use serde_json::Value;

use super::kinds::redis_cleanup;
use super::reader::JobReader;
use super::webhook::is_gated_by_parent;
use super::{JobKind, POD, PodPhase, asks_for_queue, queue};

/// The owners of an object that has a queued ancestor.
pub struct Owners {
    /// The object's controller.
    pub parent: Value,
    /// The topmost ancestor that is queued.
    pub queued: Value,
}

/// Whether a pod or a template has the pod set label, which an admission adds.
fn has_pod_set(pod: &Value) -> bool {
    label(pod, keys::POD_SET).is_some()
}

fn has_finished(kind: &JobKind, job: &Value) -> bool {
    if kind == POD {
        return PodPhase::of(job).has_ended();
    }
    (kind.progress)(job, &(kind.pod_sets)(&mut JobReader::alone(job))).outcome.is_some()
}

impl Owners {
    /// Whether the queued ancestor's Workload includes the quota for this new child.
    fn cover(&self, kind: &JobKind, child: &Value) -> bool {
        let parent = JobKind::of_object(&self.parent);
        if parent.is_some_and(|parent| has_finished(parent, &self.parent)) {
            return false;
        }
        // An AppWrapper may wrap anything, and it is not known what an external framework creates.
        if JobKind::of_object(&self.queued).is_none_or(|top| top.wraps_any_kind) {
            return true;
        }
        // The pods of a pod parent are gated individually, so a child that gets here is not such a pod.
        let Some(parent) = parent.filter(|parent| !parent.gates_its_pods()) else {
            return false;
        };
        match (parent.kind, kind.kind) {
            // A Spark driver makes its executors from an admitted template.
            ("Pod", _) => has_pod_set(child),
            ("Job", "Pod") => {
                let spec = &self.parent["spec"];
                has_pod_set(child) || !(spec["suspend"] == true || has_pod_set(&spec["template"]))
            }
            _ => parent.creates(kind),
        }
    }
}

fn controller_uid(job: &Value) -> Option<&str> {
    text(&controller_of(job)?["uid"])
}

/// Whether the object has its own Workload, although a queued job owns it. The annotation must name the object's
/// controller, because operators copy a job's annotations to its children.
pub fn is_queued_separately(job: &Value, settings: &Settings) -> bool {
    annotation(job, keys::QUEUED_SEPARATELY).is_some_and(|owner| Some(owner) == controller_uid(job))
        && asks_for_queue(job, settings)
}

/// Mutates a new child of a queued job, and returns whether the child runs on that job's quota.
pub fn prepare_child(kind: &JobKind, child: &mut Value, owners: &Owners, settings: &Settings) -> bool {
    let is_parent_deleted = !owners.parent["metadata"]["deletionTimestamp"].is_null();
    if redis_cleanup(kind, child).is_some_and(|is_labelled| is_labelled || is_parent_deleted) {
        // The cleanup Job inherits the gates of the cluster's head. It runs after the admission has ended, when nothing
        // would remove them.
        if let Some(gates) = child.pointer_mut("/spec/template/spec/schedulingGates").and_then(Value::as_array_mut) {
            gates.retain(|gate| gate["name"] != keys::TOPOLOGY_GATE && gate["name"] != keys::ELASTIC);
        }
        return true;
    }
    let can_be_queued = kind.is_enabled(settings) && !kind.is_exempt(child) && !is_gated_by_parent(child);
    if !can_be_queued || owners.cover(kind, child) {
        return true;
    }
    let owner = controller_uid(child).unwrap_or_default().to_owned();
    put_annotation(child, "", keys::QUEUED_SEPARATELY, &owner);
    if let Some(inherited) = queue(&owners.queued).filter(|_| queue(child).is_none()) {
        put_label(child, "", keys::QUEUE, inherited);
    }
    false
}
