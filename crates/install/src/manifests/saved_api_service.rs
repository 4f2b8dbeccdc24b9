//! The ConfigMap in which an APIService is saved while no replica serves it.

use berth_api::json::name_of;
use serde_json::{Value, json};

use super::{api_service_names, object};

const PREFIX: &str = "berth-saved-";
const KEY: &str = "apiservice.json";

/// The labels and annotations are saved too, because Helm and GitOps tools recognize their objects by them.
pub fn config_map(service: &Value, namespace: &str) -> Value {
    let mut saved = json!({"apiVersion": service["apiVersion"], "kind": service["kind"], "spec": service["spec"]});
    let kept = ["name", "labels", "annotations"].into_iter();
    saved["metadata"] = kept.filter_map(|field| Some((field, service["metadata"].get(field)?.clone()))).collect();
    let name = format!("{PREFIX}{}", name_of(service));
    object("v1", "ConfigMap", Some(namespace), &name, json!({"data": {KEY: saved.to_string()}}))
}

/// The APIService that [`config_map`] saved. None for any other ConfigMap.
pub fn read(config_map: &Value) -> Option<Value> {
    let service: Value = serde_json::from_str(config_map["data"][KEY].as_str()?).ok()?;
    let name = name_of(config_map).strip_prefix(PREFIX)?;
    (name == name_of(&service) && api_service_names().iter().any(|known| known == name)).then_some(service)
}
