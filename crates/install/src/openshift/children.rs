//! The StatefulSets, Deployments and LeaderWorkerSets through which workbenches and model servers are queued.
//!
//! Their controllers differ in which labels they hand down, and write all labels anew with each update.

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

/// By its singular or its plural, in any case.
pub fn parent_kind_named(name: &str) -> Option<OptionalKind> {
    let name = name.split('.').next()?;
    PARENT_KINDS.into_iter().find(|kind| [kind.name, kind.plural].iter().any(|own| own.eq_ignore_ascii_case(name)))
}

/// The kind and the name of what a set is a part of.
pub fn parent_of(set: &Value) -> Option<(OptionalKind, &str)> {
    let owner = controller_of(set)?;
    let name = text(&owner["name"]).filter(|name| names::dns_subdomain(name).is_ok())?;
    Some((PARENT_KINDS.into_iter().find(|kind| kind.is_of(owner))?, name))
}

/// Whether it may change its queue: it is new, or none of its pods is ready.
pub fn has_no_ready_pods(old: Option<&Value>) -> bool {
    old.is_none_or(|old| old["status"]["readyReplicas"].as_u64().unwrap_or(0) == 0)
}

/// A set at rest gets the labels of its whole. One that runs keeps those that it has, so that nothing restarts.
pub fn inherit_labels(set: &mut Value, old: Option<&Value>, parent: Option<&Value>) {
    let holders = if at(set, TEMPLATE).is_object() { &["", TEMPLATE][..] } else { &[""] };
    for key in [QUEUE, PRIORITY_CLASS] {
        let given = |holder: &Value| label(holder, key).filter(|value| !value.is_empty()).map(str::to_owned);
        let inherited = [parent, Some(&*set), Some(at(set, TEMPLATE)), old].into_iter().flatten().find_map(given);
        for holder in holders {
            let wanted =
                if has_no_ready_pods(old) { inherited.clone() } else { old.and_then(|old| given(at(old, holder))) };
            match (wanted, set.pointer_mut(&format!("{holder}/metadata/labels"))) {
                (Some(value), _) => put_label(set, holder, key, &value),
                (None, Some(Value::Object(labels))) => drop(labels.remove(key)),
                (None, _) => {}
            }
        }
    }
}
