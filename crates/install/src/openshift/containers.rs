//! The containers of an object that a hardware profile applies to, as JSON pointers.

use berth_api::json::{at, escape_key, items, name_of, put_item};
use serde_json::{Value, json};

const LLM_CONTAINER: &str = "main";
const LLM_TEMPLATE: &str = "/spec/template";
/// Older predictors are named after their framework.
const PREDICTORS: [&str; 11] = [
    "model",
    "huggingface",
    "lightgbm",
    "onnx",
    "paddle",
    "pmml",
    "pytorch",
    "sklearn",
    "tensorflow",
    "triton",
    "xgboost",
];

fn named(object: &Value, pod: &str, name: &str) -> Option<String> {
    let list = format!("{pod}/containers");
    items(at(object, &list)).position(|container| container["name"] == name).map(|index| format!("{list}/{index}"))
}

fn first(object: &Value, pod: &str) -> Option<String> {
    Some(format!("{pod}/containers/0")).filter(|first| at(object, first).is_object())
}

fn named_or_first(object: &Value, pod: &str, name: &str) -> Option<String> {
    named(object, pod, name).or_else(|| first(object, pod))
}

pub(super) fn of(object: &Value) -> Vec<String> {
    match object["kind"].as_str().unwrap_or_default() {
        "Notebook" => named_or_first(object, "/spec/template/spec", name_of(object)).into_iter().collect(),
        "InferenceService" => {
            let mut known = PREDICTORS.iter().map(|field| format!("/spec/predictor/{field}"));
            let known = known.find(|pointer| at(object, pointer).is_object());
            known.or_else(|| named_or_first(object, "/spec/predictor", "kserve-container")).into_iter().collect()
        }
        "LLMInferenceService" => {
            let pods = [LLM_TEMPLATE, "/spec/worker", "/spec/prefill/template", "/spec/prefill/worker"];
            pods.iter().filter_map(|pod| named(object, pod, LLM_CONTAINER)).collect()
        }
        "PyTorchJob" => {
            let roles = object["spec"]["pytorchReplicaSpecs"].as_object().into_iter().flatten();
            let pods = roles.map(|(role, _)| format!("/spec/pytorchReplicaSpecs/{}/template/spec", escape_key(role)));
            pods.filter_map(|pod| named_or_first(object, &pod, "pytorch")).collect()
        }
        "RayJob" => of_ray(object, "/spec/rayClusterSpec"),
        _ => of_ray(object, "/spec"),
    }
}

/// A Ray head that has workers only coordinates them, so the profile, with its GPUs, does not apply to the head.
fn of_ray(object: &Value, cluster: &str) -> Vec<String> {
    let groups = 0..items(&at(object, cluster)["workerGroupSpecs"]).count();
    let head = groups.is_empty().then(|| format!("{cluster}/headGroupSpec/template/spec"));
    let workers = groups.map(|group| format!("{cluster}/workerGroupSpecs/{group}/template/spec"));
    workers.chain(head).filter_map(|pod| first(object, &pod)).collect()
}

/// An LLMInferenceService may leave its container to a preset. This adds an empty container, which KServe merges with
/// the preset's by name, so that the profile has a container to fill in.
pub(super) fn ensure_main_container(object: &mut Value) {
    if object["kind"] == "LLMInferenceService" && named(object, LLM_TEMPLATE, LLM_CONTAINER).is_none() {
        put_item(object, &format!("{LLM_TEMPLATE}/containers"), json!({"name": LLM_CONTAINER}));
    }
}
