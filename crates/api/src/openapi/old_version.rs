//! The schemas of v1beta1, as differences from those of v1beta2.

use serde_json::{Value, json};

use super::remove;
use crate::conversion::{POD_PRIORITY_SOURCE, WORKLOAD_PRIORITY_SOURCE};
use crate::resources::{LocalQueueAdmissionFairSharingStatus, Taint};

const IGNORED: &str = "Accepted for old clients, but not kept.";
const LIST_KEYS: [&str; 2] = ["x-kubernetes-list-type", "x-kubernetes-list-map-keys"];

pub(super) fn rewrite(kind: &str, root: &mut Value) {
    let mut schema = Editor(root);
    match kind {
        "AdmissionCheck" => admission_check(&mut schema),
        "ClusterQueue" => cluster_queue(&mut schema),
        "Cohort" => past_usage(&mut schema),
        "LocalQueue" => local_queue(&mut schema),
        "MultiKueueCluster" => multikueue_cluster(&mut schema),
        "MultiKueueConfig" => {
            schema.take("spec.quotaManagement");
            schema.loosen("spec.clusters.[]", &["maxLength"]);
            schema.at("spec.clusters")["x-kubernetes-list-type"] = "set".into();
        }
        "ProvisioningRequestConfig" => schema.loosen("spec.podSetUpdates.nodeSelector", &LIST_KEYS),
        "Workload" => {
            workload_spec(&mut schema);
            workload_status(&mut schema);
        }
        "WorkloadPriorityClass" => schema.loosen("description", &["maxLength"]),
        _ => {}
    }
    if let Some(conditions) = root.pointer_mut("/properties/status/properties/conditions") {
        remove(conditions, "maxItems");
    }
}

fn admission_check(schema: &mut Editor) {
    schema.loosen("spec.controllerName", &["minLength", "maxLength"]);
    *schema.at("spec.retryDelayMinutes") =
        json!({"description": IGNORED, "type": "integer", "format": "int64", "default": 15});
}

fn cluster_queue(schema: &mut Editor) {
    schema.rename("spec.cohortName", "spec.cohort");
    schema.take("spec.concurrentAdmissionPolicy");
    *schema.at("spec.admissionChecks") = json!({
        "description": "AdmissionChecks that apply on every flavor. They replace admissionChecksStrategy.",
        "type": "array",
        "items": {"type": "string", "maxLength": 316},
    });
    schema.loosen("spec.admissionChecksStrategy", &["required"]);
    schema.loosen("spec.admissionChecksStrategy.admissionChecks", &["minItems", "maxItems"]);
    schema.loosen("spec.admissionChecksStrategy.admissionChecks", &LIST_KEYS);
    schema.loosen("spec.admissionChecksStrategy.admissionChecks.[].name", &["minLength"]);
    schema.loosen("spec.admissionChecksStrategy.admissionChecks.[].onFlavors", &["maxItems", LIST_KEYS[0]]);
    schema.loosen("spec.admissionScope.admissionMode", &["enum"]);
    schema.at("spec.flavorFungibility.whenCanBorrow")["enum"] = json!(["MayStopSearch", "TryNextFlavor", "Borrow"]);
    schema.at("spec.flavorFungibility.whenCanPreempt")["enum"] = json!(["MayStopSearch", "TryNextFlavor", "Preempt"]);
    past_usage(schema);
    *schema.at("status.pendingWorkloadsStatus") = json!({
        "description": IGNORED,
        "type": "object",
        "required": ["lastChangeTime"],
        "properties": {
            "lastChangeTime": {"type": "string", "format": "date-time"},
            "clusterQueuePendingWorkload": {"type": "array", "items": {
                "type": "object",
                "required": ["name", "namespace"],
                "properties": {"name": {"type": "string"}, "namespace": {"type": "string"}},
            }},
        },
    });
}

fn past_usage(schema: &mut Editor) {
    let usage = schema.at("status.fairSharing.admissionFairSharingStatus");
    *usage = super::of::<LocalQueueAdmissionFairSharingStatus>();
    usage["description"] = IGNORED.into();
}

fn local_queue(schema: &mut Editor) {
    schema.rename("status.flavorsUsage", "status.flavorUsage");
    let (text, name) = (json!({"type": "string"}), json!({"type": "string", "format": "dns-subdomain"}));
    *schema.at("status.flavors") = json!({
        "description": IGNORED,
        "type": "array",
        "maxItems": 64,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": {
            "name": name,
            "resources": {"type": "array", "items": text, "maxItems": 64, "x-kubernetes-list-type": "set"},
            "nodeLabels": {"type": "object", "additionalProperties": text, "maxProperties": 8},
            "nodeTaints": {"type": "array", "items": super::of::<Taint>(), "maxItems": 8},
            "topology": {"type": "object", "required": ["name", "levels"], "properties": {
                "name": name,
                "levels": {"type": "array", "items": text, "minItems": 1, "maxItems": 16},
            }},
        }},
    });
}

fn multikueue_cluster(schema: &mut Editor) {
    schema.rename("spec.clusterSource.kubeConfig", "spec.kubeConfig");
    schema.rename("spec.clusterSource.clusterProfileRef", "spec.clusterProfileRef");
    schema.take("spec.clusterSource");
    schema.at("spec")["required"] = json!(["kubeConfig"]);
    schema.loosen("spec.kubeConfig.location", &["minLength", "maxLength"]);
}

fn workload_spec(schema: &mut Editor) {
    schema.rename("spec.priorityClassRef.name", "spec.priorityClassName");
    schema.take("spec.priorityClassRef");
    *schema.at("spec.priorityClassSource") = json!({
        "description": "The kind of class that priorityClassName names. Without it the name is dropped.",
        "type": "string",
        "default": "",
        "enum": [WORKLOAD_PRIORITY_SOURCE, POD_PRIORITY_SOURCE, ""],
    });
    // Conversion drops a name that has no source, so the webhook could not check this rule.
    schema.at("spec")["anyOf"] = json!([{"required": ["priority"]}, {"not": {"required": ["priorityClassName"]}}]);
    schema.at("spec")["required"] = json!(["podSets"]);
    schema.take("spec.preemptionGates");
    schema.take("spec.podSets.[].topologyRequest.podsetSliceRequiredTopologyConstraints");
    for (_, field) in schema.at("spec.podSets.[].topologyRequest")["properties"].as_object_mut().into_iter().flatten() {
        remove(field, "maxLength");
    }
}

fn workload_status(schema: &mut Editor) {
    // The misspelling is part of the API.
    schema.rename("status.accumulatedPastExecutionTimeSeconds", "status.accumulatedPastExexcutionTimeSeconds");
    schema.take("status.preemptionGates");
    schema.loosen("status.admissionChecks.[].name", &["minLength"]);
    schema.loosen("status.clusterName", &["maxLength"]);
    schema.loosen("status.nominatedClusterNames.[]", &["maxLength"]);
    schema.loosen("status.schedulingStats.evictions", &["maxItems"]);
    schema.loosen("status.unhealthyNodes", &["maxItems", LIST_KEYS[0], LIST_KEYS[1]]);
    schema.loosen("status.unhealthyNodes.[].name", &["maxLength"]);
    schema.at("status.admission")["required"] = json!(["clusterQueue", "podSetAssignments"]);

    let mut assignment = Editor(schema.at("status.admission.podSetAssignments.[]"));
    assignment.loosen("delayedTopologyRequest", &["enum"]);
    assignment.loosen("topologyAssignment.levels.[]", &["maxLength"]);
    assignment.take("topologyAssignment.slices");
    assignment.at("topologyAssignment")["required"] = json!(["levels", "domains"]);
    *assignment.at("topologyAssignment.domains") = json!({
        "description": "The domains to which pods go.",
        "type": "array",
        "items": {"type": "object", "required": ["values", "count"], "properties": {
            "values": {
                "description": "The domain's label value at each level.",
                "type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 16,
            },
            "count": {"description": "How many pods go there.", "type": "integer", "format": "int32", "minimum": 1},
        }},
    });
}

/// Addresses fields by dotted paths, in which `[]` stands for the items of a list.
struct Editor<'a>(&'a mut Value);

impl Editor<'_> {
    fn at(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self.0, |node, step| match step {
            "[]" => &mut node["items"],
            field => &mut node["properties"][field],
        })
    }

    fn take(&mut self, path: &str) -> Option<Value> {
        let (parent, field) = path.rsplit_once('.')?;
        remove(&mut self.at(parent)["properties"], field)
    }

    fn rename(&mut self, from: &str, to: &str) {
        *self.at(to) = self.take(from).unwrap_or_default();
    }

    /// Removes keywords, such as bounds, from the schema of a field.
    fn loosen(&mut self, path: &str, keywords: &[&str]) {
        for keyword in keywords {
            remove(self.at(path), keyword);
        }
    }
}
