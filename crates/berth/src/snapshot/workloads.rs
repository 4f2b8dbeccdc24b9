//! Workloads as arrivals: those that run come first, with what is left of their time, and then the line.

use std::collections::HashMap;

use berth_api::keys;
use berth_api::resources::API_VERSION;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::scrub::{each, only, pod_template, tidy};
use super::{dispensable, list};
use crate::session::Session;

fn named<'a>(list: &'a Value, field: &str, name: &Value) -> &'a Value {
    list.as_array().into_iter().flatten().find(|own| own[field] == *name).unwrap_or(&Value::Null)
}

/// Since when the condition is true.
fn since(workload: &Value, type_: &str) -> Option<Timestamp> {
    let condition = named(&workload["status"]["conditions"], "type", &json!(type_));
    condition["lastTransitionTime"].as_str().filter(|_| condition["status"] == "True")?.parse().ok()
}

/// `setup` has the flavors.
pub(super) fn read(session: &Session, setup: &[Value], now: Timestamp) -> anyhow::Result<Vec<Value>> {
    let flavors = Vec::from_iter(setup.iter().filter(|own| own["kind"] == "ResourceFlavor"));
    let deadline =
        |job: Value| Some((job["metadata"]["uid"].to_string(), job["spec"]["activeDeadlineSeconds"].as_i64()?));
    let deadlines = dispensable("the deadlines of Jobs", list(session, ("batch/v1", "jobs"), &[], deadline))?;
    let deadlines = HashMap::<_, _>::from_iter(deadlines);
    let mut ranked = list(session, (API_VERSION, "workloads"), &[], |workload| {
        let rank = (since(&workload, "QuotaReserved").is_none(), workload["metadata"]["creationTimestamp"].to_string());
        since(&workload, "Finished").is_none().then(|| (rank, arrival(&workload, (&flavors, &deadlines), now)))
    })?;
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(ranked.into_iter().map(|(_, workload)| workload).collect())
}

fn arrival(workload: &Value, (flavors, deadlines): (&[&Value], &HashMap<String, i64>), now: Timestamp) -> Value {
    let (status, mut spec) =
        (&workload["status"], only(&workload["spec"], &["queueName", "priority", "priorityClassRef", "active"]));
    spec["podSets"] = each(&workload["spec"]["podSets"], |pods| pod_set(pods, status, flavors));
    let mut annotations = only(&workload["metadata"]["annotations"], &[keys::ADMISSION_GATES]);
    annotations[keys::SIMULATE_AT] = json!(if status["admission"].is_null() { "1s" } else { "0s" });
    let earlier = status["accumulatedPastExecutionTimeSeconds"].as_i64().unwrap_or(0);
    let total = workload["spec"]["maximumExecutionTimeSeconds"].as_i64().map(|limit| limit.saturating_sub(earlier));
    if let Some(limit) = total.or(deadlines.get(&workload["metadata"]["labels"][keys::JOB_UID].to_string()).copied()) {
        let running = since(workload, "Admitted").map_or(0, |start| now.duration_since(start).as_secs().max(0));
        let left = limit.saturating_sub(running).clamp(1, i32::MAX.into());
        (spec["maximumExecutionTimeSeconds"], annotations[keys::SIMULATE_RUN]) =
            (json!(left), json!(format!("{left}s")));
    }
    let mut metadata = only(&workload["metadata"], &["name", "namespace"]);
    metadata["annotations"] = annotations;
    json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": metadata, "spec": spec})
}

/// Pods that run keep their number and their flavor's nodes.
fn pod_set(pods: &Value, status: &Value, flavors: &[&Value]) -> Value {
    let given = named(&status["admission"]["podSetAssignments"], "name", &pods["name"]);
    let done = named(&status["reclaimablePods"], "name", &pods["name"])["count"].as_u64().unwrap_or(0);
    let count =
        pods["count"].as_u64().unwrap_or(1).saturating_sub(done).min(given["count"].as_u64().unwrap_or(u64::MAX));
    let mut template = pod_template(&pods["template"]);
    let is_given = |flavor: &&&Value| {
        given["flavors"].as_object().is_some_and(|own| own.values().any(|name| *name == flavor["metadata"]["name"]))
    };
    let labels =
        flavors.iter().filter(is_given).filter_map(|flavor| flavor["spec"]["nodeLabels"].as_object()).flatten();
    for (key, value) in labels {
        json_patch::merge(&mut template, &json!({"spec": {"nodeSelector": {key: value}}}));
    }
    let least = pods["minCount"].as_u64().filter(|least| given.is_null() && *least <= count);
    tidy(
        json!({"name": pods["name"], "count": count, "minCount": least, "topologyRequest": pods["topologyRequest"], "template": template}),
    )
}
