//! Stores the import of one pod.
//!
//! Berth stops a queued pod that has no admitted Workload. So the pod is labelled last, once the controller has shown
//! that it knows the admission. If the command is interrupted before that, the Workload expires.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use berth_api::json::{label, namespace_of, true_condition};
use berth_api::keys;
use jiff::Timestamp;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::plan::Import;
use crate::cluster::client::{ApiClient, ApiErrorExt, ApiErrorKind};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{POD, WORKLOAD};

const ADMISSION_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const EXPIRY: Duration = Duration::from_secs(600);

pub(super) fn import(
    client: &ApiClient,
    pod: &Value,
    import: &Import,
    labels: &[(String, String)],
) -> anyhow::Result<()> {
    let (mut workload, mut patch) = (json!(import.workload), import.pod_patch.clone());
    for (key, value) in labels {
        workload["metadata"]["labels"][key] = json!(value);
        patch["metadata"]["labels"][key] = json!(value);
    }
    // The controller makes the pod its owner, and removes both annotations.
    workload["metadata"]["ownerReferences"] = Value::Null;
    workload["metadata"]["annotations"][keys::PODS_EXPECTED_UNTIL] = json!(format!("{:.0}", Timestamp::now() + EXPIRY));
    workload["metadata"]["annotations"][keys::ADMISSION_GATES] = json!("berth.dev/import");
    let path = WORKLOAD.path_of(&workload)?;
    match client.find::<Value>(&path)? {
        Some(earlier) => ensure!(
            label(&earlier, keys::JOB_UID) == label(&workload, keys::JOB_UID)
                && earlier["spec"]["queueName"] == workload["spec"]["queueName"],
            "{} exists with another queue or for another pod; delete it",
            WORKLOAD.title(&earlier)
        ),
        None => {
            _ = client.write(&WORKLOAD.collection_path(Some(namespace_of(pod))), &Mutation::Create(workload), false)?
        }
    }
    if let Err(error) = admit(client, &path, import) {
        _ = client.write(&path, &Mutation::Delete(DeleteParams::default()), false);
        return Err(error);
    }
    // A patch that has failed may still have been stored, and deleting the Workload would then stop the pod.
    client.write(&POD.path_of(pod)?, &Mutation::Merge(patch), false).map(drop)
}

/// Stores the admission, and waits for the controller to set `Admitted`.
fn admit(client: &ApiClient, path: &str, import: &Import) -> anyhow::Result<()> {
    let deadline = Instant::now() + ADMISSION_TIMEOUT;
    while Instant::now() < deadline {
        let stored: Value = client.get(path)?;
        if true_condition(&stored, "Admitted").is_some() {
            return Ok(());
        }
        if stored["status"]["admission"].is_null() {
            let (now, message) = (format!("{:.0}", Timestamp::now()), "Its pod was running before it was imported");
            let check = |name| json!({"name": name, "state": "Ready", "message": message, "lastTransitionTime": now});
            let reserved = json!({"type": "QuotaReserved", "status": "True", "reason": "Imported", "message": message, "lastTransitionTime": now});
            let status = json!({
                "admission": import.admission,
                "conditions": [reserved],
                "admissionChecks": Value::from_iter(import.required_checks.iter().map(check)),
            });
            let patch =
                json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "status": status});
            match client.write(&format!("{path}/status"), &Mutation::Merge(patch), false) {
                Err(error) if error.api_kind() != Some(ApiErrorKind::Conflict) => return Err(error),
                _ => {}
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    bail!("Berth has not confirmed its admission within {} s; run berth doctor", ADMISSION_TIMEOUT.as_secs())
}
