//! The StatefulSets, Deployments and LeaderWorkerSets through which workbenches and model servers are queued. Each is
//! the child of a Notebook, an InferenceService or an LLMInferenceService.
//!
//! The parents' controllers differ in which labels they pass on to a child, and rewrite all its labels with each
//! update.

use berth_api::json::{at, controller_of, label, put_label, text};
use berth_api::keys::{PRIORITY_CLASS, QUEUE};
use berth_api::names;
use serde_json::Value;

use super::{INFERENCE_SERVICE, LLM_INFERENCE_SERVICE, NOTEBOOK, OptionalKind};

pub const MUTATE_PATH: &str = "/mutate-openshift-part";
pub(crate) const PARENT_KINDS: [OptionalKind; 3] = [NOTEBOOK, INFERENCE_SERVICE, LLM_INFERENCE_SERVICE];
/// What KServe adds to a model server's name for its Deployment.
pub const DEPLOYMENT_SUFFIXES: [&str; 2] = ["-predictor", "-kserve"];
const TEMPLATE: &str = "/spec/template";

/// The parent kind with this singular or plural name, in any letter case.
pub fn parent_kind_named(name: &str) -> Option<OptionalKind> {
    let name = name.split('.').next()?;
    PARENT_KINDS.into_iter().find(|kind| [kind.name, kind.plural].iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The kind and the name of the workbench or model server that controls `child`.
pub fn parent_of(child: &Value) -> Option<(OptionalKind, &str)> {
    let owner = controller_of(child)?;
    let name = text(&owner["name"]).filter(|name| names::dns_subdomain(name).is_ok())?;
    Some((PARENT_KINDS.into_iter().find(|kind| kind.is_of(owner))?, name))
}

/// Whether the child may change its queue: it is new, or none of its pods is ready.
pub fn has_no_ready_pods(old: Option<&Value>) -> bool {
    old.is_none_or(|old| old["status"]["readyReplicas"].as_u64().unwrap_or(0) == 0)
}

/// A child with no ready pods gets its parent's queue label and priority label. A running child keeps the labels that
/// it had, so that no pod restarts.
pub fn inherit_labels(child: &mut Value, old: Option<&Value>, parent: Option<&Value>) {
    let pointers = if at(child, TEMPLATE).is_object() { &["", TEMPLATE][..] } else { &[""] };
    for key in [QUEUE, PRIORITY_CLASS] {
        let given = |object: &Value| label(object, key).filter(|value| !value.is_empty()).map(str::to_owned);
        let inherited = [parent, Some(&*child), Some(at(child, TEMPLATE)), old].into_iter().flatten().find_map(given);
        for pointer in pointers {
            let wanted =
                if has_no_ready_pods(old) { inherited.clone() } else { old.and_then(|old| given(at(old, pointer))) };
            match (wanted, child.pointer_mut(&format!("{pointer}/metadata/labels"))) {
                (Some(value), _) => put_label(child, pointer, key, &value),
                (None, Some(Value::Object(labels))) => drop(labels.remove(key)),
                (None, _) => {}
            }
        }
    }
}
