//! Finds the pods of a job that a MultiKueue manager has sent to a worker. They are read through the manager's Berth.

use berth_api::aggregated::{self, REPORTS};
use berth_api::json::{at, items_mut};
use berth_api::resources::AdmissionCheck;
use berth_model::jobs::waits_for_admission;
use serde_json::Value;

use crate::cluster::client::ApiClient;
use crate::cluster::job::Job;
use crate::cluster::job_pods::pods_of;

/// The field that is added to a pod on a worker. It names the job.
pub(super) const SENT_FOR: &str = "sentFor";

pub(super) fn report_path(client: &ApiClient) -> String {
    format!("{}/pods", aggregated::collection(Some(client.namespace()), REPORTS))
}

/// The job's pods, wherever they run. `current` is the job as it is now.
pub(super) fn pods_anywhere(client: &ApiClient, job: &Job, current: &Value) -> anyhow::Result<Vec<Value>> {
    let is_sent = job
        .kind
        .and_then(|kind| kind.managed_by)
        .is_some_and(|(field, _)| at(current, field) == AdmissionCheck::MULTIKUEUE);
    let local = if is_sent { Vec::new() } else { pods_of(client, current)? };
    if !is_sent && (local.is_empty() || !local.iter().all(waits_for_admission)) {
        return Ok(local);
    }
    let path = format!("{}?{}", report_path(client), serde_urlencoded::to_string([("job", job.title())])?);
    let mut answer = match client.get::<Value>(&path) {
        Ok(answer) if is_sent || answer["pods"][0].is_object() => answer,
        Err(error) if is_sent => return Err(error),
        _ => return Ok(local),
    };
    let mut pods = Vec::from_iter(items_mut(&mut answer, "/pods").map(Value::take));
    pods.iter_mut().for_each(|pod| pod[SENT_FOR] = job.title().into());
    pods.sort_by_cached_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
    Ok(pods)
}
