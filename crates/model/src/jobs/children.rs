//! Which new objects are a part of the queued job that owns them, and which only name it as their owner.
//!
//! A part runs on its owner's quota. Any other child is queued separately, by default in its owner's LocalQueue.

use berth_api::config::Settings;
use berth_api::json::{annotation, controller_of, label, put_annotation, put_label, text};
use berth_api::keys;
use serde_json::Value;

use super::kinds::redis_cleanup;
use super::reading::Reading;
use super::webhook::is_gated_by_parent;
use super::{JobKind, POD, PodPhase, asks_for_queue, queue};

/// The owners of an object that has a queued ancestor.
pub struct Owners {
    /// Its controller.
    pub parent: Value,
    /// The topmost that is queued.
    pub queued: Value,
}

/// Whether it has the label that an admission gives to pods and their templates.
fn has_pod_set(pod: &Value) -> bool {
    label(pod, keys::POD_SET).is_some()
}

fn has_finished(kind: &JobKind, job: &Value) -> bool {
    if kind == POD {
        return PodPhase::of(job).has_ended();
    }
    (kind.progress)(job, &(kind.pod_sets)(&mut Reading::alone(job))).outcome.is_some()
}

impl Owners {
    /// Whether the queued owner's Workload asks for the quota of this new child.
    fn declare(&self, kind: &JobKind, child: &Value) -> bool {
        let parent = JobKind::of_object(&self.parent);
        if parent.is_some_and(|parent| has_finished(parent, &self.parent)) {
            return false;
        }
        // An AppWrapper may wrap anything, and what an external framework makes is not known.
        if JobKind::of_object(&self.queued).is_none_or(|top| top.kind == "AppWrapper") {
            return true;
        }
        // The pods of a queued set are gated one by one, so a child that gets here is none of them.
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
            _ => (parent.creates)(kind.kind),
        }
    }
}

fn controller_uid(job: &Value) -> Option<&str> {
    text(&controller_of(job)?["uid"])
}

/// Whether the object has a Workload of its own, although a queued job owns it. The annotation names that owner, since
/// operators copy a job's annotations to the children that are a part of it.
pub fn is_queued_separately(job: &Value, settings: &Settings) -> bool {
    annotation(job, keys::QUEUED_SEPARATELY).is_some_and(|owner| Some(owner) == controller_uid(job))
        && asks_for_queue(job, settings)
}

/// Changes a new child of a queued job as its role requires, and says whether it runs on that job's quota.
pub fn prepare_child(kind: &JobKind, child: &mut Value, owners: &Owners, settings: &Settings) -> bool {
    let is_parent_deleted = !owners.parent["metadata"]["deletionTimestamp"].is_null();
    if redis_cleanup(kind, child).is_some_and(|is_labelled| is_labelled || is_parent_deleted) {
        // It has the gates of the cluster's head, and runs when there is no admission left to lift them by.
        if let Some(gates) = child.pointer_mut("/spec/template/spec/schedulingGates").and_then(Value::as_array_mut) {
            gates.retain(|gate| gate["name"] != keys::TOPOLOGY_GATE && gate["name"] != keys::ELASTIC);
        }
        return true;
    }
    let can_be_queued = kind.is_enabled(settings) && !kind.is_exempt(child) && !is_gated_by_parent(child);
    if !can_be_queued || owners.declare(kind, child) {
        return true;
    }
    let owner = controller_uid(child).unwrap_or_default().to_owned();
    put_annotation(child, "", keys::QUEUED_SEPARATELY, &owner);
    if let Some(inherited) = queue(&owners.queued).filter(|_| queue(child).is_none()) {
        put_label(child, "", keys::QUEUE, inherited);
    }
    false
}
