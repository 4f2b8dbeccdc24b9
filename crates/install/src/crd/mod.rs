//! The CustomResourceDefinitions of `kueue.x-k8s.io`, and that of Berth's `Reservation`.
//!
//! They hold types, defaults and bounds, which differ between the versions. Names, quantities and rules that span
//! fields are left to the webhook, which gives plainer messages and costs the API server less than CEL.

mod columns;

use berth_api::config::WEBHOOK_SERVICE;
use berth_api::conversion::CONVERTED_KINDS;
use berth_api::openapi;
use berth_api::openapi::format::TextFormat;
use berth_api::resources::{GROUP, OLD_VERSION, RESOURCES, Reservation, Resource, ResourceInfo, VERSION, Workload};
use berth_api::validation::WEBHOOKS;
use serde_json::{Value, json};

pub const CONVERSION_PATH: &str = "/convert";

/// All the CRDs, for a controller that runs in `namespace`.
pub fn definitions(namespace: &str) -> Vec<Value> {
    let reservation = of_group(&Reservation::INFO, Reservation::GROUP, &[Reservation::VERSION]);
    RESOURCES.iter().map(|resource| definition(resource, namespace)).chain([reservation]).collect()
}

fn of_group(resource: &ResourceInfo, group: &str, versions: &[&str]) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", resource.plural)},
        "spec": {
            "group": group,
            "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": resource.kind,
                "listKind": format!("{}List", resource.kind),
                "plural": resource.plural,
                "singular": resource.kind.to_lowercase(),
                "shortNames": resource.short_names,
            },
            "versions": Value::from_iter(versions.iter().map(|name| version(resource, name))),
        },
    })
}

fn definition(resource: &ResourceInfo, namespace: &str) -> Value {
    let mut definition = of_group(resource, GROUP, &[OLD_VERSION, VERSION]);
    if CONVERTED_KINDS.contains(&resource.kind) {
        definition["spec"]["conversion"] = json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": ["v1"],
                "clientConfig": {"service": {"namespace": namespace, "name": WEBHOOK_SERVICE, "path": CONVERSION_PATH}},
            },
        });
    }
    definition
}

fn version(resource: &ResourceInfo, name: &str) -> Value {
    let mut version = json!({
        "name": name,
        "served": true,
        "storage": name != OLD_VERSION,
        "schema": {"openAPIV3Schema": published_schema(resource, name)},
        "additionalPrinterColumns": columns::of(resource.kind, name),
    });
    if resource.has_status {
        version["subresources"] = json!({"status": {}});
    }
    if name == OLD_VERSION {
        version["deprecated"] = true.into();
    } else if resource.kind == Workload::KIND {
        version["selectableFields"] = json!([{"jsonPath": ".status.admission.clusterQueue"}]);
    }
    version
}

fn published_schema(resource: &ResourceInfo, version: &str) -> Value {
    let mut root = openapi::of_resource(resource, version);
    let webhook_sees_status = WEBHOOKS.iter().any(|webhook| webhook.kind == resource.kind && webhook.validates_status);
    for (name, field) in root["properties"].as_object_mut().into_iter().flatten() {
        remove_custom_formats(field, name == "status" && !webhook_sees_status);
    }
    root["properties"]["apiVersion"] = json!({"type": "string", "description": "The API group and version."});
    root["properties"]["kind"] = json!({"type": "string", "description": "The kind of object."});
    root["properties"]["metadata"] = json!({"type": "object"});
    root
}

/// Removes Berth's custom string formats, which the API server does not know. With `as_patterns`, for fields that no
/// webhook checks, each format is replaced by a pattern.
fn remove_custom_formats(node: &mut Value, as_patterns: bool) {
    if let Some(format) = node.get("format").and_then(Value::as_str).and_then(TextFormat::named) {
        openapi::remove(node, "format");
        if as_patterns {
            node["pattern"] = format.pattern().into();
        }
    }
    openapi::children(node).for_each(|child| remove_custom_formats(child, as_patterns));
}

#[cfg(test)]
mod tests;
