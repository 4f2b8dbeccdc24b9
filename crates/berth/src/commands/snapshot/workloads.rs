//! Turns Workloads into arrivals for the simulator. Running Workloads arrive first, with their remaining time. Pending
//! Workloads follow.

use std::collections::HashMap;
use std::sync::Arc;

use berth_api::json::annotation;
use berth_api::keys;
use berth_api::resources::API_VERSION;
use berth_model::dependencies::{After, CONDITION, job_key};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::scrub::{keep_fields, map_items, pod_template, without_empty_fields};
use super::{list, optional};
use crate::cluster::client::ApiClient;
use crate::cluster::fields::JsonFields;
use crate::cluster::resource::{WORKLOAD, namespaced};

fn named<'a>(list: &'a Value, field: &str, name: &Value) -> &'a Value {
    list.as_array().into_iter().flatten().find(|item| item[field] == *name).unwrap_or(&Value::Null)
}

/// When a condition became true. None if it is not true.
fn since(workload: &Value, type_: &str) -> Option<Timestamp> {
    let condition = named(&workload["status"]["conditions"], "type", &json!(type_));
    condition["lastTransitionTime"].as_str().filter(|_| condition["status"] == "True")?.parse().ok()
}

/// `setup` is the rest of the snapshot, from which the ResourceFlavors are taken.
pub(super) fn read(client: &ApiClient, setup: &[Value], now: Timestamp) -> anyhow::Result<Vec<Value>> {
    let flavors = Vec::from_iter(setup.iter().filter(|object| object["kind"] == "ResourceFlavor"));
    let deadline =
        |job: Value| Some((job["metadata"]["uid"].to_string(), job["spec"]["activeDeadlineSeconds"].as_i64()?));
    let deadlines =
        optional("the deadlines of Jobs", list(client, namespaced("batch/v1", "Job", "jobs"), &[], deadline))?;
    let deadlines = HashMap::<_, _>::from_iter(deadlines);
    let mut names = HashMap::new();
    let mut ranked = list(client, WORKLOAD, &[], |workload| {
        for owner in workload.owners() {
            let job = format!("{}/{}", owner.text_at("/kind").to_ascii_lowercase(), owner.text_at("/name"));
            names.insert(job_key(workload.namespace(), &job), format!("workload/{}", workload.name()));
        }
        let rank = (since(&workload, "QuotaReserved").is_none(), workload["metadata"]["creationTimestamp"].to_string());
        since(&workload, "Finished")
            .is_none()
            .then(|| (rank, arrival(&workload, (&flavors, &deadlines), now), dependencies(&workload)))
    })?;
    ranked.sort_by(|(a, ..), (b, ..)| a.cmp(b));
    // The snapshot has no jobs, so a Workload waits for the Workloads of those that it names.
    let mut workloads = Vec::from_iter(ranked.into_iter().map(|(_, mut workload, dependencies)| {
        if let Some((after, record)) = dependencies {
            let unmet = after.unmet_as(&record, |job| names.get(&job_key(workload.namespace(), job)).cloned());
            workload["metadata"]["annotations"][keys::AFTER] = json!(unmet);
        }
        workload
    }));
    // Limits and rankings need to know only which jobs have the same user.
    let mut numbers = HashMap::new();
    for user in workloads.iter_mut().filter_map(|workload| workload["metadata"]["annotations"].get_mut(keys::USER)) {
        let next = numbers.len() + 1;
        *user = json!(format!("user-{}", numbers.entry(user.to_string()).or_insert(next)));
    }
    Ok(workloads)
}

/// Whether the Workload has never had quota.
fn is_new(workload: &Value) -> bool {
    workload["status"]["admission"].is_null()
        && named(&workload["status"]["conditions"], "type", &json!("Admitted")).is_null()
}

/// What a Workload that has yet to run waits for, and the record of what is met.
fn dependencies(workload: &Value) -> Option<(Arc<After>, String)> {
    let after = After::read(annotation(workload, keys::AFTER).filter(|_| is_new(workload))?)?;
    Some((after, named(&workload["status"]["conditions"], "type", &json!(CONDITION)).text_at("/message").to_owned()))
}

fn arrival(workload: &Value, (flavors, deadlines): (&[&Value], &HashMap<String, i64>), now: Timestamp) -> Value {
    let (status, mut spec) =
        (&workload["status"], keep_fields(&workload["spec"], &["queueName", "priority", "priorityClassRef", "active"]));
    spec["podSets"] = map_items(&workload["spec"]["podSets"], |pods| pod_set(pods, status, flavors));
    let mut annotations =
        keep_fields(&workload["metadata"]["annotations"], &[keys::ADMISSION_GATES, keys::USER, keys::TRIAL_RUN]);
    if !is_new(workload) {
        annotations[keys::TRIAL_RUN] = json!("false");
    }
    annotations[keys::SIMULATE_AT] = json!(if status["admission"].is_null() { "1s" } else { "0s" });
    let earlier = status["accumulatedPastExecutionTimeSeconds"].as_i64().unwrap_or(0);
    let total = workload["spec"]["maximumExecutionTimeSeconds"].as_i64().map(|limit| limit.saturating_sub(earlier));
    if let Some(limit) = total.or(deadlines.get(&workload["metadata"]["labels"][keys::JOB_UID].to_string()).copied()) {
        let running = since(workload, "Admitted").map_or(0, |start| now.duration_since(start).as_secs().max(0));
        let left = limit.saturating_sub(running).clamp(1, i32::MAX.into());
        (spec["maximumExecutionTimeSeconds"], annotations[keys::SIMULATE_RUN]) =
            (json!(left), json!(format!("{left}s")));
    }
    let mut metadata = keep_fields(&workload["metadata"], &["name", "namespace"]);
    metadata["annotations"] = annotations;
    json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": metadata, "spec": spec})
}

/// A pod set for the simulator. An admitted one keeps its admitted count, and is pinned to its flavor's nodes.
fn pod_set(pods: &Value, status: &Value, flavors: &[&Value]) -> Value {
    let given = named(&status["admission"]["podSetAssignments"], "name", &pods["name"]);
    let done = named(&status["reclaimablePods"], "name", &pods["name"])["count"].as_u64().unwrap_or(0);
    let count =
        pods["count"].as_u64().unwrap_or(1).saturating_sub(done).min(given["count"].as_u64().unwrap_or(u64::MAX));
    let mut template = pod_template(&pods["template"]);
    let is_given = |flavor: &&&Value| {
        given["flavors"]
            .as_object()
            .is_some_and(|assigned| assigned.values().any(|name| *name == flavor["metadata"]["name"]))
    };
    let labels =
        flavors.iter().filter(is_given).filter_map(|flavor| flavor["spec"]["nodeLabels"].as_object()).flatten();
    for (key, value) in labels {
        json_patch::merge(&mut template, &json!({"spec": {"nodeSelector": {key: value}}}));
    }
    let least = pods["minCount"].as_u64().filter(|least| given.is_null() && *least <= count);
    without_empty_fields(
        json!({"name": pods["name"], "count": count, "minCount": least, "topologyRequest": pods["topologyRequest"], "template": template}),
    )
}
