//! The CustomResourceDefinition of the `Kueue` resource.

use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::settings::framework_name;
use super::{KUEUE, KUEUE_NAME};

const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const SUBDOMAIN: &str = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const WEIGHT: &str = r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$";

pub fn definition() -> Value {
    let root = object(
        "How Berth queues jobs on OpenShift.",
        &["spec"],
        json!({
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec(),
            "status": status(),
        }),
    );
    let named = format!("self.metadata.name == '{KUEUE_NAME}'");
    let root = with_cel_rule(root, &named, &format!("there is only one Kueue resource; name it {KUEUE_NAME}"));
    let column = |kind: &str| json!({"name": kind, "type": "string", "jsonPath": format!(".status.conditions[?(@.type==\"{kind}\")].status")});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", KUEUE.plural, KUEUE.group)},
        "spec": {
            "group": KUEUE.group,
            "scope": "Cluster",
            "names": {"kind": KUEUE.name, "listKind": "KueueList", "plural": KUEUE.plural, "singular": "kueue"},
            "versions": [{
                "name": KUEUE.versions[0],
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [column("Available"), column("Degraded")],
                "schema": {"openAPIV3Schema": root},
            }],
        },
    })
}

fn spec() -> Value {
    let level =
        |description| with_default(choice(description, &["", "Normal", "Debug", "Trace", "TraceAll"]), "Normal");
    let unread = json!({"type": "object", "nullable": true, "description": "Not read.", "x-kubernetes-preserve-unknown-fields": true});
    object(
        "What is asked for.",
        &["config"],
        json!({
            "managementState": choice("Not read.", &["", "Managed", "Unmanaged", "Force", "Removed"]),
            "logLevel": level("Above Normal, every request is logged."),
            "operatorLogLevel": level("The same as logLevel; the higher of the two counts."),
            "observedConfig": unread,
            "unsupportedConfigOverrides": unread,
            "config": config(),
        }),
    )
}

fn config() -> Value {
    let label_policy = choice("QueueName queues jobs with a queue label, and None all.", &["", "QueueName", "None"]);
    let preemption = choice("How the queues of a cohort preempt one another.", &["", "Classical", "FairSharing"]);
    object(
        "These take the place of the same settings in the Configuration file.",
        &["integrations"],
        json!({
            "integrations": integrations(),
            "workloadManagement": object("Which jobs are queued.", &["labelPolicy"], json!({"labelPolicy": label_policy})),
            "gangScheduling": gang_scheduling(),
            "preemption": object("The rules of preemption.", &["preemptionPolicy"], json!({"preemptionPolicy": preemption})),
            "resources": object("How requests count as quota.", &[], json!({"deviceClassMappings": device_class_mappings()})),
            "multiKueue": object("Sending jobs to other clusters.", &[], json!({"externalFrameworks": external_frameworks(1)})),
            "admissionFairSharing": admission_fair_sharing(),
        }),
    )
}

fn integrations() -> Value {
    let names = Vec::from_iter(JOB_KINDS.iter().map(|kind| framework_name(kind)));
    let mut frameworks = list("The kinds of job that are queued.", (1, names.len()), choice("A kind.", &names));
    frameworks["x-kubernetes-list-type"] = "set".into();
    let key = string("The key of a label.", 317, &format!("^({SUBDOMAIN}/)?[a-z0-9]([-a-z0-9_.]{{0,61}}[a-z0-9])?$"));
    let keys =
        list("Labels that a Workload gets from its job.", (0, 64), object("A label.", &["key"], json!({"key": key})));
    object(
        "What Berth queues.",
        &["frameworks"],
        json!({"frameworks": frameworks, "externalFrameworks": external_frameworks(0), "labelKeysToCopy": keys}),
    )
}

fn external_frameworks(min: usize) -> Value {
    let fields = json!({
        "group": string("Its API group.", 253, &format!("^{SUBDOMAIN}$")),
        "resource": string("Its name in the plural and in lower case.", 63, LABEL),
        "version": string("Its API version.", 63, LABEL),
    });
    let kind = object("A kind of job.", &["group", "resource", "version"], fields);
    keyed_by(list("Kinds whose Workloads another controller makes.", (min, 32), kind), &["group"])
}

fn gang_scheduling() -> Value {
    let strategy = json!({
        "timeReference": choice("What decides its position in the queue. The default is Eviction.", &["", "Eviction", "Creation"]),
        "retryLimit": integer("How often it is queued again. The default is forever.", 1, 200),
        "backoffBaseSeconds": integer("The first pause, which doubles each time. The default is 60.", 30, 3600),
        "backoffMaxSeconds": integer("The longest pause. The default is 3600.", 30, 7200),
    });
    let mut strategy = with_cel_rule(
        object("What becomes of a job that has timed out.", &[], strategy),
        "!has(self.backoffBaseSeconds) || !has(self.backoffMaxSeconds) || self.backoffBaseSeconds <= self.backoffMaxSeconds",
        "backoffBaseSeconds must not be above backoffMaxSeconds",
    );
    strategy["minProperties"] = 1.into();
    let by_workload = json!({
        "admission": choice("Sequential admits no job until the last one's pods are ready.", &["", "Parallel", "Sequential"]),
        "timeoutSeconds": with_default(integer("How long its pods may take to get ready.", 30, 86_400), 1800),
        "recoveryTimeoutSeconds": integer("How long they may be unready later. 0 is forever; the default is timeoutSeconds.", 0, 86_400),
        "requeuingStrategy": strategy,
    });
    let fields = json!({
        "policy": choice("With None, no job is evicted for that.", &["", "ByWorkloadDefaults", "ByWorkload", "None"]),
        "byWorkload": object("The rules under the policy ByWorkload.", &["admission"], by_workload),
    });
    with_cel_rule(
        object("Evicts a job whose pods do not all get ready.", &["policy"], fields),
        "has(self.byWorkload) == (self.policy == 'ByWorkload')",
        "byWorkload goes with the policy ByWorkload; write both or neither",
    )
}

fn device_class_mappings() -> Value {
    let expression =
        json!({"expression": {"type": "string", "description": "In CEL.", "minLength": 1, "maxLength": 1024}});
    let selector =
        json!({"type": choice("Its language.", &["CEL"]), "cel": object("The test.", &["expression"], expression)});
    let counter = json!({
        "name": string("Its name.", 63, LABEL),
        "driver": string("The driver that publishes it.", 253, &format!("^{SUBDOMAIN}$")),
        "deviceSelector": object("The devices that have it.", &["type", "cel"], selector),
    });
    let source = json!({
        "type": choice("Its kind.", &["Counter"]),
        "counter": object("A counter of partitioned devices.", &["name", "driver", "deviceSelector"], counter),
    });
    let source = object("What is counted.", &["type", "counter"], source);
    let mapping = json!({
        "name": qualified("The resource's name in quotas.", 253),
        "deviceClassNames": list("The classes that count as it.", (1, 8), qualified("A DeviceClass.", 253)),
        "sources": list("What is charged for a device in place of 1.", (1, 1), source),
    });
    let mapping = object("One resource.", &["name", "deviceClassNames"], mapping);
    with_cel_rule(
        keyed_by(list("The resources that stand for claimed devices.", (1, 16), mapping), &["name"]),
        "self.all(own, own.deviceClassNames.all(class, self.exists_one(any, class in any.deviceClassNames)))",
        "a device class is in two mappings; keep it in one",
    )
}

fn admission_fair_sharing() -> Value {
    let weight = json!({
        "name": qualified("A resource.", 317),
        "weight": string("A number of 0 or more, in quotes. For bytes, one of 0.0001 or more is per GiB.", 32, WEIGHT),
    });
    let weights = list("What each resource counts.", (1, 16), object("One resource.", &["name", "weight"], weight));
    let custom = json!({
        "usageHalfLifeTimeSeconds": integer("After this long, usage counts half.", 1, 31_536_000),
        "usageSamplingIntervalSeconds": with_default(integer("How often usage is stored.", 1, 3600), 300),
        "resourceWeights": keyed_by(weights, &["name"]),
    });
    let fields = json!({
        "configuration": choice("Default has a half-life of 30 minutes, and no weights.", &["Default", "Custom"]),
        "custom": object("The rules under the configuration Custom.", &["usageHalfLifeTimeSeconds"], custom),
    });
    with_cel_rule(
        object(
            "Lets the LocalQueue go first that has used least. Without it, that is off.",
            &["configuration"],
            fields,
        ),
        "has(self.custom) == (self.configuration == 'Custom')",
        "custom goes with the configuration Custom; write both or neither",
    )
}

/// The status has every field that the Kueue operator's CRD has, so that nothing which that operator stored is pruned.
fn status() -> Value {
    let [text, long, short] = [
        json!({"type": "string"}),
        json!({"type": "integer", "format": "int64"}),
        json!({"type": "integer", "format": "int32"}),
    ];
    let condition = json!({
        "type": text, "status": choice("Whether it holds.", &["True", "False", "Unknown"]), "reason": text, "message": text,
        "lastTransitionTime": {"type": "string", "format": "date-time"},
    });
    let condition = object("A condition.", &["type", "status", "lastTransitionTime"], condition);
    let keys = ["group", "resource", "namespace", "name"];
    let generation =
        json!({"group": text, "resource": text, "namespace": text, "name": text, "lastGeneration": long, "hash": text});
    let fields = json!({
        "conditions": keyed_by(json!({"type": "array", "items": condition}), &["type"]),
        "generations": keyed_by(json!({"type": "array", "items": object("Not written.", &keys, generation)}), &keys),
        "observedGeneration": long, "readyReplicas": short, "latestAvailableRevision": short, "version": text,
    });
    object("Whether it is in force.", &[], fields)
}

fn object(description: &str, required: &[&str], fields: Value) -> Value {
    let mut schema = json!({"type": "object", "description": description});
    schema["properties"] = fields;
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

fn list(description: &str, (min, max): (usize, usize), items: Value) -> Value {
    let mut schema = json!({"type": "array", "description": description, "minItems": min, "maxItems": max});
    schema["items"] = items;
    schema
}

fn keyed_by(mut list: Value, keys: &[&str]) -> Value {
    list["x-kubernetes-list-type"] = "map".into();
    list["x-kubernetes-list-map-keys"] = keys.into();
    list
}

fn choice(description: &str, values: &[&str]) -> Value {
    json!({"type": "string", "description": description, "enum": values})
}

fn integer(description: &str, min: u32, max: u32) -> Value {
    json!({"type": "integer", "format": "int32", "description": description, "minimum": min, "maximum": max})
}

fn string(description: &str, max_length: usize, pattern: &str) -> Value {
    json!({"type": "string", "description": description, "maxLength": max_length, "pattern": pattern})
}

fn qualified(description: &str, max_length: usize) -> Value {
    string(description, max_length, &format!("^({SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?$"))
}

fn with_default(mut schema: Value, value: impl Into<Value>) -> Value {
    schema["default"] = value.into();
    schema
}

fn with_cel_rule(mut schema: Value, rule: &str, message: &str) -> Value {
    schema["x-kubernetes-validations"] = json!([{"rule": rule, "message": message}]);
    schema
}
